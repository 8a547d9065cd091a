//! Operators that only move values, and so cost no message.

use super::elementwise::add_or_mask;
use crate::onnx::call::{self, Call};
use crate::onnx::error::{Result, invalid, require};

use crate::onnx::value::{Known, Value};

fn needed(call: &Call<'_, '_>, name: &str, place: usize) -> Result<Vec<i64>> {
    call.ints(name, place)?.ok_or_else(|| invalid!("it lacks its {name}"))
}

pub fn identity<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    call.input(0).cloned()
}

pub fn dropout<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let is_set =
        |setting: Option<Vec<f64>>, default| setting.map_or(default, |values| values != [0.0]);
    let ratio = call.setting("ratio", 1)?;
    if !is_set(call.setting("", 2)?, call.opset < 7 && call.int("is_test", 0) == 0)
        || !is_set(ratio.clone(), true)
    {
        return identity(call);
    }
    require!(call.program.is_training(), "it is in training mode; call eval() before the export");
    let chance = ratio.and_then(|ratio| ratio.first().copied()).unwrap_or(0.5);
    Ok(Value::Secret(call.secret(call.input(0)?)?.dropout(chance)?))
}

pub fn stop_gradient<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    super::curves::map(call, |x| x, crate::mpc::Shared::detach)
}

pub fn reshape<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, given) = (call.input(0)?, needed(call, "shape", 1)?);
    let (old, copies_zeros) = (x.shape(), call.int("allowzero", 0) == 0);
    let size = |(axis, &size): (usize, &i64)| match (size, old.get(axis)) {
        (0, Some(&same)) if copies_zeros => Ok(same),
        (-1, _) => Ok(1),
        _ => call::size(size),
    };
    let mut shape = given.iter().enumerate().map(size).collect::<Result<Vec<_>>>()?;
    if let Some(open) = given.iter().position(|&size| size == -1) {
        shape[open] = old.iter().product::<usize>() / crate::onnx::value::sized(&shape)?.max(1);
    }
    x.reshape(&shape).map_err(|_| invalid!("cannot reshape {old:?} to {given:?}"))
}

pub fn flatten<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    flatten_at(call.input(0)?, call.int("axis", 1))
}

/// A matrix whose columns start at `axis`.
pub fn flatten_at<'p>(x: &Value<'p>, axis: i64) -> Result<Value<'p>> {
    let shape = x.shape();
    let (rows, columns) = shape.split_at(call::axis(axis, shape.len() + usize::from(axis >= 0))?);
    x.reshape(&[rows.iter().product(), columns.iter().product()])
}

pub fn squeeze<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, given) = (call.input(0)?, call.ints("axes", 1)?.filter(|axes| !axes.is_empty()));
    let (shape, is_named, axes) = (x.shape(), given.is_some(), call::axes(given, x.rank())?);
    require!(
        !is_named || axes.iter().all(|&axis| shape[axis] == 1),
        "the axes {axes:?} of {shape:?} do not have the size 1"
    );
    let stays = |axis: &usize| shape[*axis] != 1 || !axes.contains(axis);
    x.reshape(&Vec::from_iter((0..shape.len()).filter(stays).map(|axis| shape[axis])))
}

pub fn unsqueeze<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, given) = (call.input(0)?, needed(call, "axes", 1)?);
    let (mut shape, rank) = (x.shape(), (x.rank() + given.len()).min(64));
    let mut axes = call::axes(Some(given), rank)?;
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    x.reshape(&shape)
}

pub fn transpose<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let x = call.input(0)?;
    let order =
        call.ints("perm", usize::MAX)?.unwrap_or_else(|| (0..x.rank() as i64).rev().collect());
    x.permute(&call::axes(Some(order), x.rank())?)
}

pub fn concat<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let axis = call::axis(call.int("axis", 0), call.input(0)?.rank())?;
    call.concatenate(&Vec::from_iter(call.inputs.iter().flatten()), axis)
}

pub fn split<'p>(call: &Call<'_, 'p>) -> Result<Vec<Value<'p>>> {
    let (x, parts) = (call.input(0)?, call.node.outputs.len());
    let axis = call::axis(call.int("axis", 0), x.rank())?;
    require!(
        call.int("num_outputs", parts as i64) == parts as i64,
        "num_outputs is not the number of its outputs"
    );
    let (len, mut start) = (x.shape()[axis], 0);
    let lens: Vec<usize> = match call.ints("split", 1)? {
        Some(lens) => lens.into_iter().map(call::size).collect::<Result<_>>()?,
        None => (0..parts)
            .map(|part| len.saturating_sub(part * len.div_ceil(parts)).min(len.div_ceil(parts)))
            .collect(),
    };
    require!(
        lens.len() == parts && lens.iter().sum::<usize>() == len,
        "cannot split {len} into {parts} parts of {lens:?}"
    );
    let part = |len| {
        start += len;
        x.take(axis, len, |i| Some(start - len + i))
    };
    lens.into_iter().map(part).collect()
}

pub fn slice<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (mut x, starts, ends) =
        (call.input(0)?.clone(), needed(call, "starts", 1)?, needed(call, "ends", 2)?);
    let axes = call::axes(
        call.ints("axes", 3)?.or_else(|| Some((0..starts.len() as i64).collect())),
        x.rank(),
    )?;
    let steps = call.ints("steps", 4)?.unwrap_or_else(|| vec![1; axes.len()]);
    require!(
        [&starts, &ends, &steps].iter().all(|list| list.len() == axes.len()) && !steps.contains(&0),
        "each axis needs a start, an end, and a step that is not 0"
    );
    for (index, axis) in axes.into_iter().enumerate() {
        let (len, step) = (x.shape()[axis] as i128, i128::from(steps[index]));
        let [start, end] = [starts[index], ends[index]]
            .map(i128::from)
            .map(|at| if at < 0 { at + len } else { at });
        let (start, end) = match step > 0 {
            true => (start.clamp(0, len), end.clamp(0, len)),
            false => (start.max(0).min(len - 1), end.clamp(-1, len - 1)),
        };
        let count = ((end - start + step - step.signum()) / step).max(0) as usize;
        x = x.take(axis, count, |i| Some((start + i as i128 * step) as usize))?;
    }
    Ok(x)
}

pub fn pad<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (mut x, pads, mode) =
        (call.input(0)?.clone(), needed(call, "pads", 1)?, call.text("mode").unwrap_or("constant"));
    let (axes, rank) = (call::axes(call.ints("axes", 3)?, x.rank())?, x.rank());
    require!(pads.len() == 2 * axes.len(), "it needs two pads for each of {} axes", axes.len());
    pads.iter().try_for_each(|pad| call::size(pad.saturating_abs()).map(drop))?;
    let filler = call
        .setting("value", 2)?
        .and_then(|value| value.first().copied())
        .filter(|&value| value != 0.0 && mode == "constant");
    let mut borders = Known::scalar(0.0);
    for (index, &axis) in axes.iter().enumerate() {
        // A negative pad cuts, and what is left is what gets mirrored or repeated.
        let (old, before, after) = (x.shape()[axis] as i64, pads[index], pads[axes.len() + index]);
        let (cut, kept, len) = (
            (-before).max(0),
            old + before.min(0) + after.min(0),
            call::size(old + before + after)?,
        );
        require!(
            kept > 0 || mode == "constant" || len == 0,
            "there is nothing to repeat along axis {axis}"
        );
        let source = |i: usize| {
            let (place, period) = (i as i64 - before.max(0), (2 * kept - 2).max(1));
            let place = match mode {
                "edge" => place.clamp(0, kept - 1),
                "wrap" => place.rem_euclid(kept),
                "reflect" => place.rem_euclid(period).min(period - place.rem_euclid(period)),
                _ => place,
            };
            (0..kept).contains(&place).then_some((cut + place) as usize)
        };
        x = x.take(axis, len, source)?;
        if let Some(filler) = filler {
            let border = (0..len).map(|i| if source(i).is_some() { 0.0 } else { filler });
            borders = borders.zip(&Known::along(axis, rank, border.collect()), |old, new| {
                if new == 0.0 { old } else { new }
            })?;
        }
    }
    if filler.is_some() { add_or_mask(call, &x, &borders.into()) } else { Ok(x) }
}
