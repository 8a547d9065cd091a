//! Activations that are made of comparisons and products.

use crate::onnx::call::Call;
use crate::onnx::error::{Result, invalid, require};
use crate::onnx::value::{Known, Value};

fn number<'p>(value: f64) -> Value<'p> {
    Known::scalar(value).into()
}

pub fn leaky_relu<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    sloped(call, &number(call.float("alpha", 0.01)))
}

pub fn prelu<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (rank, slope) = (call.input(0)?.rank(), call.input(1)?);
    // Before opset 7, a vector has a slope for each channel.
    let after = if call.opset < 7 && slope.rank() == 1 { rank.saturating_sub(2) } else { 0 };
    sloped(call, &slope.regroup(slope.rank()..slope.rank(), &vec![1; after])?)
}

fn sloped<'p>(call: &Call<'_, 'p>, slope: &Value<'p>) -> Result<Value<'p>> {
    let (x, positive) = (call.input(0)?, call.relu(call.input(0)?)?);
    call.add(&positive, &call.multiply(&call.subtract(x, &positive)?, slope)?)
}

pub fn clip<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let limit = |name, place, default| match call.setting(name, place)?.as_deref() {
        None => Ok(default),
        Some(&[limit]) if !limit.is_nan() => Ok(limit),
        Some(_) => Err(invalid!("its {name} must be one number")),
    };
    let high = limit("max", 2, f64::INFINITY)?;
    between(call, call.input(0)?, limit("min", 1, f64::NEG_INFINITY)?.min(high), high)
}

fn between<'p>(call: &Call<'_, 'p>, x: &Value<'p>, low: f64, high: f64) -> Result<Value<'p>> {
    let (x, widest) = match x {
        Value::Known(x) => return Ok(x.map(|x| x.clamp(low, high)).into()),
        Value::Secret(x) => (Value::Secret(x.confined()), call.program.widest()),
    };
    // Both comparisons are of x itself, so they share their round trips.
    let above = |limit: f64| call.relu(&call.subtract(&x, &number(limit))?);
    let mut clipped = x.clone();
    if low > -widest {
        clipped = call.add(&above(low)?, &number(low))?;
    }
    if high < widest {
        clipped = call.subtract(&clipped, &above(high)?)?;
    }
    Ok(clipped)
}

pub fn hard_sigmoid<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let line = call.add(
        &call.times(call.input(0)?, call.float("alpha", 0.2))?,
        &number(call.float("beta", 0.5)),
    )?;
    between(call, &line, 0.0, 1.0)
}

pub fn hard_swish<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, line) =
        (call.input(0)?, call.add(&call.times(call.input(0)?, 1.0 / 6.0)?, &number(0.5))?);
    call.multiply(x, &between(call, &line, 0.0, 1.0)?)
}

pub fn sign<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let x = call.input(0)?;
    call.subtract(&call.greater(x, &number(0.0))?, &call.greater(&number(0.0), x)?)
}

pub fn thresholded_relu<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let x = call.input(0)?;
    call.multiply(x, &call.greater(x, &number(call.float("alpha", 1.0)))?)
}

pub fn shrink<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, border, bias) = (call.input(0)?, call.float("lambd", 0.5), call.float("bias", 0.0));
    require!(border >= 0.0, "its lambd is negative");
    let high =
        call.multiply(&call.subtract(x, &number(bias))?, &call.greater(x, &number(border))?)?;
    call.add(
        &high,
        &call.multiply(&call.add(x, &number(bias))?, &call.greater(&number(-border), x)?)?,
    )
}
