//! Sums, means and extremes over whole axes.

use crate::onnx::call::{self, Call};
use crate::onnx::error::Result;
use crate::onnx::value::{Known, Value};
use crate::tensor::DType;

pub fn global_average<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    call.mean(call.input(0)?, &Vec::from_iter(2..call.input(0)?.rank()))
}

pub fn global_max<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    call.max(call.input(0)?, &Vec::from_iter(2..call.input(0)?.rank()))
}

pub fn min<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    reduce(call, |x, axes| match x {
        Value::Known(x) => Ok(x.reduce(axes, f64::INFINITY, f64::min).into()),
        _ => call.times(&call.max(&call.times(x, -1.0)?, axes)?, -1.0),
    })
}

/// `reduction` keeps its axes, with the size 1.
pub fn reduce<'p>(
    call: &Call<'_, 'p>,
    reduction: impl FnOnce(&Value<'p>, &[usize]) -> Result<Value<'p>>,
) -> Result<Value<'p>> {
    let (x, given) = (call.input(0)?, call.ints("axes", 1)?.filter(|axes| !axes.is_empty()));
    let is_over_none = given.is_none() && call.int("noop_with_empty_axes", 0) != 0;
    let axes = if is_over_none { Vec::new() } else { call::axes(given, x.rank())? };
    without(call, &reduction(x, &axes)?, &axes)
}

fn without<'p>(call: &Call<'_, 'p>, reduced: &Value<'p>, axes: &[usize]) -> Result<Value<'p>> {
    let (shape, stays) =
        (reduced.shape(), |axis: &usize| call.int("keepdims", 1) != 0 || !axes.contains(axis));
    reduced.reshape(&Vec::from_iter((0..shape.len()).filter(stays).map(|axis| shape[axis])))
}

/// Where `sign` times the input is largest.
pub fn place_of_max<'p>(call: &Call<'_, 'p>, sign: f64) -> Result<Value<'p>> {
    let x = call.times(&call.input(0)?.unrounded(), sign)?;
    let (axis, is_last) =
        (call::axis(call.int("axis", 0), x.rank())?, call.int("select_last_index", 0) != 0);
    // The places score their number, or minus that, and all but the winners lose more than the difference.
    let (len, order) = (x.shape()[axis], if is_last { 1.0 } else { -1.0 });
    let scores = Known::along(axis, x.rank(), (0..len).map(|place| order * place as f64).collect());
    let losses = call.times(&call.greater(&call.max(&x, &[axis])?, &x)?, len as f64)?;
    let place = call.times(&call.max(&call.subtract(&scores.into(), &losses)?, &[axis])?, order)?;
    match without(call, &place, &[axis])? {
        Value::Known(place) => Ok(Known { dtype: DType::I64, ..place }.into()),
        place => Ok(place),
    }
}
