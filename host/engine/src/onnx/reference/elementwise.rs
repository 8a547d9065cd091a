//! Operators that work on each value alone.

use std::f64::consts::{PI, SQRT_2};

use libm::{erf, exp, expm1, log1p, tanh};
use ndarray::Zip;

use super::array::common;
use super::call::unknown;
use super::number::{greater, lesser, modulo, plus, power, times};
use super::{Array, Call, Result, proto};
use crate::tensor::DType;

pub fn unary(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let alpha = |default| call.float("alpha", default);
    Ok(match call.operator() {
        "Identity" | "StopGradient" => x.clone(),
        "IsNaN" => Array { dtype: DType::Bool, ..x.map(|x| x.is_nan().into()) },
        "Dropout" => {
            let training = call.scalar(2)?.is_some_and(|mode| mode != 0.0);
            ensure!(!training || call.scalar(1)? == Some(0.0), "training is not supported");
            x.clone()
        }
        "Neg" => x.map(|x| -x),
        "Abs" => x.map(f64::abs),
        "Sign" => x.map(|x| if x == 0.0 { 0.0 } else { x.signum() }),
        "Not" => x.map(|x| (x == 0.0).into()),
        "Floor" => x.map(f64::floor),
        "Ceil" => x.map(f64::ceil),
        "Sqrt" => x.map(f64::sqrt),
        "Reciprocal" => x.map(f64::recip),
        "Exp" => x.map(exp),
        "Log" => x.map(libm::log),
        "Erf" => x.map(erf),
        "Gelu" if call.text("approximate", "none") == "tanh" => {
            x.map(|x| 0.5 * x * (1.0 + tanh((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3)))))
        }
        "Gelu" => x.map(|x| 0.5 * x * (1.0 + erf(x / SQRT_2))),
        "Swish" => {
            let alpha = alpha(1.0);
            x.map(|x| x / (1.0 + exp(-alpha * x)))
        }
        "Tanh" => x.map(tanh),
        "Sigmoid" => x.map(|x| 1.0 / (1.0 + exp(-x))),
        "Softplus" => x.map(|x| greater(x, 0.0) + log1p(exp(-x.abs()))),
        "Softsign" => x.map(|x| x / (1.0 + x.abs())),
        "Relu" => x.map(|x| greater(x, 0.0)),
        "HardSwish" => x.map(|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
        "HardSigmoid" => {
            let (alpha, beta) = (alpha(0.2), call.float("beta", 0.5));
            x.map(|x| (alpha * x + beta).clamp(0.0, 1.0))
        }
        "LeakyRelu" => {
            let alpha = alpha(0.01);
            x.map(|x| if x < 0.0 { alpha * x } else { x })
        }
        "ThresholdedRelu" => {
            let alpha = alpha(1.0);
            x.map(|x| if x > alpha { x } else { 0.0 })
        }
        "Elu" => {
            let alpha = alpha(1.0);
            x.map(|x| if x < 0.0 { alpha * expm1(x) } else { x })
        }
        "Selu" => {
            let (alpha, gamma) = (alpha(1.673_263_2), call.float("gamma", 1.050_701));
            x.map(|x| gamma * if x < 0.0 { alpha * expm1(x) } else { x })
        }
        "Shrink" => {
            let (bias, lambda) = (call.float("bias", 0.0), call.float("lambd", 0.5));
            x.map(|x| match x {
                _ if x < -lambda => x + bias,
                _ if x > lambda => x - bias,
                _ => 0.0,
            })
        }
        "Clip" => {
            // A bound that is left out lets infinities through.
            let bound = |name, index, none: f32| match call.opset {
                ..11 => Ok(call.float(name, none)),
                _ => call.scalar(index).map(|bound| bound.unwrap_or(none.into())),
            };
            let (low, high) =
                (bound("min", 1, f32::NEG_INFINITY)?, bound("max", 2, f32::INFINITY)?);
            x.map(|x| lesser(greater(x, low), high))
        }
        other => return unknown("operator", other),
    })
}

pub fn binary(call: &Call) -> Result<Array> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    let b = &match (call.opset, call.operator()) {
        (..7, "PRelu") if b.rank() == 1 => b.aligned(1, a.rank())?,
        (..7, _) if call.flag("broadcast") && call.int("axis").is_some() => {
            b.aligned(call.axis(0, a.rank())?, a.rank())?
        }
        _ => b.clone(),
    };
    let dtype = a.dtype;
    let test = |holds: fn(f64, f64) -> bool| {
        Ok(Array { dtype: DType::Bool, ..a.zip(b, |a, b| holds(a, b).into())? })
    };
    match call.operator() {
        "Div" | "Mod" if !dtype.is_float() && b.flat().contains(&0.0) => {
            Err("it divides an integer by zero".into())
        }
        "Add" => a.zip(b, |a, b| a + b),
        "Sub" => a.zip(b, |a, b| a - b),
        "Mul" => a.zip(b, |a, b| times(dtype, a, b)),
        "Div" => a.zip(b, |a, b| a / b),
        "Pow" => a.zip(b, |a, b| power(dtype, a, b)),
        "Mod" if call.flag("fmod") => a.zip(b, |a, b| a % b),
        "Mod" => a.zip(b, modulo),
        "PRelu" => a.zip(b, |a, b| if a < 0.0 { times(dtype, a, b) } else { a }),
        "And" => test(|a, b| a != 0.0 && b != 0.0),
        "Or" => test(|a, b| a != 0.0 || b != 0.0),
        "Xor" => test(|a, b| (a != 0.0) != (b != 0.0)),
        "Equal" => test(|a, b| a == b),
        "Less" => test(|a, b| a < b),
        "Greater" => test(|a, b| a > b),
        "LessOrEqual" => test(|a, b| a <= b),
        "GreaterOrEqual" => test(|a, b| a >= b),
        other => unknown("operator", other),
    }
}

pub fn variadic(call: &Call) -> Result<Array> {
    let (mut y, terms) = (call.input(0)?.clone(), call.inputs.len());
    for index in 1..terms {
        y = match call.operator() {
            "Max" => y.zip(call.input(index)?, greater),
            "Min" => y.zip(call.input(index)?, lesser),
            _ => y.zip(call.input(index)?, |a, b| plus(y.dtype, a, b)),
        }?;
    }
    Ok(if call.operator() == "Mean" { y.map(|sum| sum / terms as f64) } else { y })
}

pub fn choose(call: &Call) -> Result<Array> {
    let (condition, yes, no) = (call.input(0)?, call.input(1)?, call.input(2)?);
    let shape = common(condition.shape(), &common(yes.shape(), no.shape())?)?;
    let mut y = yes.like(yes.spread(&shape)?);
    let all = Zip::from(&mut y.values).and(condition.spread(&shape)?).and(no.spread(&shape)?);
    all.for_each(|y, &condition, &no| *y = if condition != 0.0 { *y } else { no });
    Ok(y)
}

pub fn cast(call: &Call) -> Result<Array> {
    let dtype = match call.operator() {
        "Cast" => call.int("to").and_then(proto::dtype).ok_or("the type is not supported")?,
        _ => call.input(1)?.dtype,
    };
    let y = Array { dtype, ..call.input(0)?.clone() };
    Ok(if matches!(dtype, DType::F16 | DType::BF16) { y.rounded() } else { y })
}
