//! Operators that repeat values or pick them by index.

use crate::mpc::broadcast;
use crate::onnx::call::{self, Call};
use crate::onnx::error::{Result, invalid, require};
use crate::onnx::value::{Value, sized};

fn place(index: f64, len: usize) -> Result<usize> {
    call::axis(index as i64, len).map_err(|_| invalid!("there is no index {index} among {len}"))
}

fn sizes(call: &Call<'_, '_>, input: usize) -> Result<Vec<usize>> {
    call.known(input)?.values.iter().map(|&size| call::size(size as i64)).collect()
}

pub fn gather<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, indices) = (call.input(0)?, call.input(1)?);
    let axis = call::axis(call.int("axis", 0), x.rank())?;
    let Some(indices) = indices.known().ok().filter(|indices| !indices.is_private) else {
        return gather_secretly(call, x, axis, indices);
    };
    let len = x.shape()[axis];
    let places =
        indices.values.iter().map(|&index| place(index, len)).collect::<Result<Vec<_>>>()?;
    x.take(axis, places.len(), |i| Some(places[i]))?.regroup(axis..axis + 1, &indices.shape)
}

fn gather_secretly<'p>(
    call: &Call<'_, 'p>,
    x: &Value<'p>,
    axis: usize,
    indices: &Value<'p>,
) -> Result<Value<'p>> {
    require!(!call.dtypes[1].is_float(), "its indices must be integers");
    let (shape, depth) = (x.shape(), indices.rank());
    sized(&[&indices.shape()[..], &[shape[axis]]].concat())?;
    sized(&[&shape[..axis], &indices.shape(), &shape[axis + 1..]].concat())?;
    let rows = Value::Secret(call.secret(indices)?.rows_of(call.secret(&x.move_axis(axis, 0)?)?)?);
    rows.permute(&Vec::from_iter(
        (depth..depth + axis).chain(0..depth).chain(depth + axis..rows.rank()),
    ))
}

pub fn gather_elements<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, indices) = (call.input(0)?, call.known(1)?);
    let (shape, axis) = (x.shape(), call::axis(call.int("axis", 0), x.rank())?);
    let fits = |own: usize| own == axis || indices.shape[own] <= shape[own];
    require!(
        indices.shape.len() == shape.len() && (0..shape.len()).all(fits),
        "the indices {:?} do not fit the shape {shape:?}",
        indices.shape
    );
    let source = |(mut rest, &index): (usize, &f64)| {
        let (mut source, mut stride) = (0, 1);
        for (own, (&len, &count)) in shape.iter().zip(&indices.shape).enumerate().rev() {
            source += stride * if own == axis { place(index, len)? } else { rest % count };
            (rest, stride) = (rest / count, stride * len);
        }
        Ok(source)
    };
    let sources = indices.values.iter().enumerate().map(source).collect::<Result<Vec<_>>>()?;
    let flat = x.regroup(0..shape.len(), &[shape.iter().product()])?;
    flat.take(0, sources.len(), |i| Some(sources[i]))?.regroup(0..1, &indices.shape)
}

pub fn gather_nd<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, indices, batch) =
        (call.input(0)?, call.known(1)?, call::size(call.int("batch_dims", 0))?);
    let (shape, (&depth, outer)) = (
        x.shape(),
        indices.shape.split_last().ok_or_else(|| invalid!("its indices are a scalar"))?,
    );
    require!(
        depth != 0 && batch + depth <= shape.len() && outer.get(..batch) == Some(&shape[..batch]),
        "the indices {:?} do not fit the shape {shape:?}",
        indices.shape
    );
    let in_batch: usize = outer[batch..].iter().product();
    let row = |(number, index): (usize, &[f64])| {
        index
            .iter()
            .zip(&shape[batch..])
            .try_fold(number / in_batch, |row, (&index, &len)| Ok(row * len + place(index, len)?))
    };
    let rows = indices.values.chunks(depth).enumerate().map(row).collect::<Result<Vec<_>>>()?;
    let flat = x.regroup(0..batch + depth, &[shape[..batch + depth].iter().product()])?;
    flat.take(0, rows.len(), |i| Some(rows[i]))?.regroup(0..1, outer)
}

pub fn expand<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, shape) = (call.input(0)?, broadcast(&call.input(0)?.shape(), &sizes(call, 1)?)?);
    repeat(x.regroup(0..0, &vec![1; shape.len() - x.rank()])?, &shape)
}

pub fn tile<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, times) = (call.input(0)?, sizes(call, 1)?);
    require!(times.len() == x.rank(), "it needs a count for each of {} axes", x.rank());
    repeat(
        x.clone(),
        &Vec::from_iter(x.shape().iter().zip(times).map(|(size, times)| size * times)),
    )
}

fn repeat<'p>(x: Value<'p>, shape: &[usize]) -> Result<Value<'p>> {
    x.shape()
        .into_iter()
        .enumerate()
        .try_fold(x, |x, (axis, old)| x.take(axis, shape[axis], |i| Some(i % old)))
}

pub fn depth_to_space<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, [batch, channels, height, width], side) = blocks(call)?;
    let (depth, is_channel_first) =
        (channels / sized(&[side, side])?, call.text("mode") == Some("CRD"));
    let blocks = match is_channel_first {
        true => x.reshape(&[batch, depth, side, side, height, width])?.permute(&[0, 1, 4, 2, 5, 3]),
        false => {
            x.reshape(&[batch, side, side, depth, height, width])?.permute(&[0, 3, 4, 1, 5, 2])
        }
    };
    blocks?.reshape(&[batch, depth, height * side, width * side])
}

pub fn space_to_depth<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, [batch, channels, height, width], side) = blocks(call)?;
    let order =
        if call.text("mode") == Some("CRD") { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    let blocks =
        x.reshape(&[batch, channels, height / side, side, width / side, side])?.permute(&order)?;
    blocks.reshape(&[batch, channels * side * side, height / side, width / side])
}

fn blocks<'c, 'p>(call: &'c Call<'_, 'p>) -> Result<(&'c Value<'p>, [usize; 4], usize)> {
    let x = call.input(0)?;
    let shape =
        x.shape().try_into().map_err(|shape| invalid!("it takes four axes, and not {shape:?}"))?;
    Ok((x, shape, call.sizes("blocksize", 1, 1)?[0]))
}
