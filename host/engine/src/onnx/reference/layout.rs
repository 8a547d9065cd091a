//! Operators that rearrange whole arrays, or make one from a shape.

use super::array::{common, count};
use super::call::{self, axes, marked, sizes, unknown};
use super::{Array, Call, Result};
use crate::tensor::DType;

pub fn reshape(call: &Call) -> Result<Array> {
    let (x, mut wanted) = (call.input(0)?, call.integers(1)?);
    let free = wanted.iter().position(|&size| size == -1);
    for (axis, size) in wanted.iter_mut().enumerate() {
        if Some(axis) == free {
            *size = 1;
        } else if *size == 0 && !call.flag("allowzero") {
            *size = *x.shape().get(axis).ok_or("a size of 0 has no axis to copy")? as i64;
        }
    }
    let mut shape = sizes(&wanted)?;
    if let Some(axis) = free {
        shape[axis] = x.values.len().checked_div(count(&shape)?).ok_or("-1 could be any size")?;
    }
    x.reshaped(&shape)
}

pub fn flatten(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let last = call.int("axis").unwrap_or(1) == x.rank() as i64;
    let (rows, columns) = x.shape().split_at(if last { x.rank() } else { call.axis(1, x.rank())? });
    x.reshaped(&[count(rows)?, count(columns)?])
}

pub fn squeeze(call: &Call) -> Result<Array> {
    let (x, list) = (call.input(0)?, call.moved("axes", 13, 1));
    let mut shape = Vec::new();
    for (&size, named) in x.shape().iter().zip(marked(&list, x.rank())?) {
        ensure!(size == 1 || !named, "an axis of {size} cannot be squeezed");
        if size != 1 || !(named || list.is_empty()) {
            shape.push(size);
        }
    }
    x.reshaped(&shape)
}

pub fn unsqueeze(call: &Call) -> Result<Array> {
    let (x, list) = (call.input(0)?, call.moved("axes", 13, 1));
    let mut old = x.shape().iter().copied();
    let marks = marked(&list, x.rank() + list.len())?;
    let shape: Option<Vec<_>> =
        marks.iter().map(|&new| if new { Some(1) } else { old.next() }).collect();
    x.reshaped(&shape.ok_or("an axis is repeated")?)
}

pub fn transpose(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    Ok(match call.ints("perm") {
        [] => x.like(x.values.t()),
        order => x.permuted(&axes(order, x.rank(), x.rank())?),
    })
}

pub fn concat(call: &Call) -> Result<Array> {
    let first = call.input(0)?;
    let axis = call.axis(1, first.rank())?;
    let (mut shape, mut parts) = (first.shape().to_vec(), Vec::new());
    shape[axis] = 0;
    for index in 0..call.inputs.len() {
        let part = call.input(index)?;
        let fits = |other| other == axis || part.shape()[other] == shape[other];
        ensure!(part.rank() == shape.len() && (0..shape.len()).all(fits), "the shapes differ");
        shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
        parts.extend(Some(part.flat()).filter(|values| !values.is_empty()));
    }
    let (mut values, [rows, ..]) = (Vec::with_capacity(count(&shape)?), first.around(axis));
    for row in 0..rows {
        for part in &parts {
            let len = part.len() / rows;
            values.extend_from_slice(&part[row * len..][..len]);
        }
    }
    Array::new(first.dtype, &shape, values)
}

pub fn expand(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    Ok(x.like(x.spread(&common(x.shape(), &sizes(&call.integers(1)?)?)?)?))
}

/// `DepthToSpace` and `SpaceToDepth`. A size that the block does not divide fails at the first reshape.
pub fn blocks(call: &Call) -> Result<Array> {
    let (x, b) = (call.input(0)?, call::size(call.int("blocksize").unwrap_or(0).into())?);
    let &[n, c, h, w] = x.shape() else { return Err("it needs four axes".into()) };
    let area = count(&[b, b])?;
    ensure!(area > 0, "the block is empty");
    let (parts, order) = match (call.operator(), call.text("mode", "DCR")) {
        ("DepthToSpace", "DCR") => ([n, b, b, c / area, h, w], [0, 3, 4, 1, 5, 2]),
        ("DepthToSpace", "CRD") => ([n, c / area, b, b, h, w], [0, 1, 4, 2, 5, 3]),
        (_, "DCR") => ([n, c, h / b, b, w / b, b], [0, 3, 5, 1, 2, 4]),
        (_, "CRD") => ([n, c, h / b, b, w / b, b], [0, 1, 3, 5, 2, 4]),
        (_, other) => return unknown("mode", other),
    };
    x.reshaped(&parts)?.permuted(&order).reshaped(&match call.operator() {
        "DepthToSpace" => [n, c / area, h * b, w * b],
        _ => [n, c * area, h / b, w / b],
    })
}

pub fn shape(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let rank = x.rank() as i64;
    let bound = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let range = bound(call.int("start").unwrap_or(0))..bound(call.int("end").unwrap_or(rank));
    Array::new(DType::I64, &[range.len()], range.map(|axis| x.shape()[axis] as f64).collect())
}

pub fn size(call: &Call) -> Result<Array> {
    Array::new(DType::I64, &[], vec![call.input(0)?.values.len() as f64])
}

pub fn constant_of_shape(call: &Call) -> Result<Array> {
    let value = match call.node.attribute("value").and_then(|value| value.tensor.as_ref()) {
        Some(tensor) => Array::from(&tensor.read().map_err(|error| error.to_string())?),
        None => Array::new(DType::F32, &[], vec![0.0])?,
    };
    let &[fill] = value.flat() else { return Err("it needs a single value".into()) };
    let shape = sizes(&call.integers(0)?)?;
    Array::new(value.dtype, &shape, vec![fill; count(&shape)?])
}

pub fn range(call: &Call) -> Result<Array> {
    let term = |index| call.scalar(index)?.ok_or_else(|| format!("input {index} is missing"));
    let (start, limit, delta) = (term(0)?, term(1)?, term(2)?);
    ensure!(delta != 0.0, "the step is 0");
    let len = count(&[((limit - start) / delta).ceil() as usize])?;
    Array::new(call.input(0)?.dtype, &[len], (0..len).map(|i| start + i as f64 * delta).collect())
}
