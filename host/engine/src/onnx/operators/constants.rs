//! Operators that run only in the clear: the arithmetic of shapes.

use super::reductions::reduce;
use crate::onnx::call::{self, Call};
use crate::onnx::error::{Result, invalid, require};
use crate::onnx::value::{Known, Value, sized};
use crate::tensor::DType;

pub fn shape<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let shape = call.input(0)?.shape();
    let (rank, ends) = (shape.len() as i64, [call.int("start", 0), call.int("end", i64::MAX)]);
    let [start, end] = ends.map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
    let part = shape.get(start..end).unwrap_or_default();
    Ok(Known::new(DType::I64, &[part.len()], part.iter().map(|&size| size as f64)).into())
}

pub fn size<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    Ok(Known::new(DType::I64, &[], [sized(&call.input(0)?.shape())? as f64]).into())
}

pub fn fill<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let shape = call
        .known(0)?
        .values
        .iter()
        .map(|&size| call::size(size as i64))
        .collect::<Result<Vec<_>>>()?;
    let given = call
        .node
        .attribute("value")
        .and_then(|value| value.tensor.as_ref())
        .map(|value| value.read())
        .transpose()?;
    let (dtype, value) =
        given.map_or((DType::F32, None), |given| (given.dtype(), given.values().next()));
    Ok(Known::new(dtype, &shape, vec![value.unwrap_or(0.0); sized(&shape)?]).into())
}

pub fn range<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let number = |place| {
        call.known(place)?
            .values
            .first()
            .copied()
            .ok_or_else(|| invalid!("its input {place} is empty"))
    };
    let (start, end, step) = (number(0)?, number(1)?, number(2)?);
    require!(step != 0.0, "its step is 0");
    let len = call::size(((end - start) / step).ceil().max(0.0) as i64)?;
    Ok(Known::new(call.known(0)?.dtype, &[len], (0..len).map(|i| start + i as f64 * step)).into())
}

pub fn product<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    reduce(call, |x, axes| Ok(x.known()?.reduce(axes, 1.0, |x, y| x * y).into()))
}

pub fn remainder<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    match call.int("fmod", 0) {
        0 => fold(call, |x, y| (x % y + y) % y),
        _ => fold(call, |x, y| x % y),
    }
}

pub fn map<'p>(call: &Call<'_, 'p>, function: fn(f64) -> f64) -> Result<Value<'p>> {
    Ok(call.known(0)?.map(function).into())
}

fn fold<'p>(call: &Call<'_, 'p>, function: fn(f64, f64) -> f64) -> Result<Value<'p>> {
    (1..call.inputs.len())
        .try_fold(call.known(0)?.clone(), |x, place| x.zip(call.known(place)?, function))
        .map(Value::from)
}
