//! Smooth functions. In the clear they serve for constants, and for what a client applies last.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::shaping::flatten_at;
use crate::mpc::{self, Shared};
use crate::onnx::call::{self, Call};
use crate::onnx::error::Result;
use crate::onnx::value::{Known, Value};
use crate::tensor::DType;

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

pub fn map<'p>(
    call: &Call<'_, 'p>,
    clear: impl Fn(f64) -> f64,
    shared: impl FnOnce(Shared<'p>) -> std::result::Result<Shared<'p>, mpc::Error>,
) -> Result<Value<'p>> {
    Ok(match call.input(0)? {
        Value::Known(x) => x.map(clear).into(),
        Value::Secret(x) => Value::Secret(shared(*x)?),
    })
}

pub fn gelu<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let cubic = |x: f64| FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x);
    match call.text("approximate") {
        Some("tanh") => map(call, |x| x * sigmoid(2.0 * cubic(x)), Shared::gelu_tanh),
        _ => map(call, |x| x * libm::erfc(-x * FRAC_1_SQRT_2) / 2.0, Shared::gelu),
    }
}

pub fn swish<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let alpha = call.float("alpha", 1.0);
    map(
        call,
        |x| x * sigmoid(alpha * x),
        |x| if alpha == 1.0 { x.silu() } else { x * (x * alpha)?.sigmoid()? },
    )
}

/// `x` where it is positive, and else `alpha * (e^x - 1)`; all times `gamma`.
pub fn elu<'p>(call: &Call<'_, 'p>, [alpha, gamma]: [f32; 2]) -> Result<Value<'p>> {
    let (alpha, gamma) = (call.float("alpha", alpha), call.float("gamma", gamma));
    map(
        call,
        |x| gamma * if x > 0.0 { x } else { alpha * libm::expm1(x) },
        |x| {
            let positive = x.relu()?;
            (positive + (((x - positive)?.exp()? - 1)? * alpha)?)? * gamma
        },
    )
}

/// And `LogSoftmax`.
pub fn softmax<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (input, is_log) = (call.input(0)?, call.node.operator == "LogSoftmax");
    // Before opset 13, it is over all axes from that one on.
    let arranged = |x: &Value<'p>| match call.opset {
        ..13 => Ok((flatten_at(x, call.int("axis", 1))?, 1)),
        _ => call::axis(call.int("axis", -1), x.rank()).map(|axis| (x.clone(), axis)),
    };
    let result = match arranged(input)? {
        (Value::Known(x), axis) => {
            let logarithms = log_softmax(&x, axis)?;
            if is_log { logarithms } else { logarithms.map(libm::exp) }.into()
        }
        (Value::Secret(x), axis) if is_log => Value::Secret(x.log_softmax(axis)?),
        (Value::Secret(x), axis) => {
            let public = call
                .mask
                .take()
                .map(|mask| call.secret(&mask.map(|mask| (mask != 0.0).into()).into()));
            let masks = match (call.masked.take(), public.transpose()?) {
                (Some(secret), Some(public)) => Some((secret + public)?),
                (secret, public) => secret.or(public),
            };
            let arrange = |masks: Shared<'p>| {
                call.secret(&arranged(&Value::Secret(masks.spread(&input.shape())?))?.0)
            };
            Value::Secret(x.softmax_without(axis, masks.map(arrange).transpose()?)?)
        }
    };
    result.reshape(&input.shape())
}

fn log_softmax(x: &Known, axis: usize) -> Result<Known> {
    let x = Known { dtype: DType::F64, ..x.clone() };
    let below_peak = x.zip(&x.reduce(&[axis], f64::NEG_INFINITY, f64::max), |x, peak| x - peak)?;
    let totals = below_peak.map(libm::exp).reduce(&[axis], 0.0, |x, y| x + y);
    below_peak.zip(&totals, |x, total| x - libm::log(total))
}
