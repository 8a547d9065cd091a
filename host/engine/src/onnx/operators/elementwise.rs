//! Arithmetic value by value, and casts.

use crate::mpc::{Shared, broadcast};
use crate::onnx::builder::Builder;
use crate::onnx::call::{self, Call};
use crate::onnx::error::{Result, invalid, require};
use crate::onnx::value::{Known, Value, sized};
use crate::tensor::DType;

const MAX_POWER: f64 = 64.0;

/// Before opset 7, the second one starts at the axis that the node names.
pub fn operands<'p>(call: &Call<'_, 'p>) -> Result<[Value<'p>; 2]> {
    let (x, y) = (call.input(0)?, call.input(1)?);
    let after = match call.node.attribute("axis").filter(|_| call.int("broadcast", 0) != 0) {
        Some(_) => x.rank().saturating_sub(call::axis(call.int("axis", 0), x.rank())? + y.rank()),
        None => 0,
    };
    Ok([x.clone(), y.regroup(y.rank()..y.rank(), &vec![1; after])?])
}

pub fn add<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let [x, y] = operands(call)?;
    add_or_mask(call, &x, &y)
}

/// What is too negative in a public term becomes the result's mask.
pub fn add_or_mask<'p>(call: &Call<'_, 'p>, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
    let ((secret @ Value::Secret(_), Value::Known(term))
    | (Value::Known(term), secret @ Value::Secret(_))) = (x, y)
    else {
        return call.add(x, y);
    };
    let widest = call.program.widest();
    if term.is_private || !term.values.iter().any(|&x| x < -widest) {
        return call.add(x, y);
    }
    let part = |is_mask| term.map(|x| if (x < -widest) == is_mask { x } else { 0.0 });
    let mask = Known { dtype: DType::F64, ..part(true) };
    call.mask
        .set(Some(call.mask.take().map_or(Ok(mask.clone()), |old| old.zip(&mask, |x, y| x + y))?));
    call.add(secret, &part(false).into())
}

pub fn subtract<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    match operands(call)? {
        [x @ Value::Secret(_), Value::Known(y)] if y.dtype.is_float() => {
            add_or_mask(call, &x, &y.map(|y| -y).into())
        }
        [x, y] => call.subtract(&x, &y),
    }
}

pub fn negate<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    call.multiply(call.input(0)?, &Known::scalar(-1.0).into())
}

pub fn multiply<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let [x, y] = operands(call)?;
    // As in `(1 - attention_mask) * -3.4e38`.
    if let (Value::Secret(flags), Value::Known(factor))
    | (Value::Known(factor), Value::Secret(flags)) = (&x, &y)
        && call.is_softmax_term
        && !factor.is_private
        && factor.values.iter().all(|&x| x < -call.program.widest())
    {
        let (flags, shape) = (
            flags.gt(0.5).and_then(|sure| sure.equal_to(*flags))?,
            broadcast(&x.shape(), &y.shape())?,
        );
        call.masked.set(Some(flags));
        return sized(&shape).and_then(|_| Ok(Value::Secret((flags * 0)?.spread(&shape)?)));
    }
    call.multiply(&x, &y)
}

pub fn divide<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    match operands(call)? {
        [x, Value::Secret(y)] => {
            sized(&broadcast(&x.shape(), &y.shape())?)?;
            Ok(Value::Secret(call.secret(&x)?.divide(y)?))
        }
        [Value::Known(x), y] => Ok(x.zip(y.known()?, |x, y| x / y)?.into()),
        [x, y] => call.multiply(&x, &y.unrounded().known()?.map(f64::recip).into()),
    }
}

pub fn power<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let [x, exponents] = operands(call)?;
    let exponents = exponents.known()?;
    if let Value::Known(x) = x {
        return Ok(x.zip(exponents, libm::pow)?.into());
    }
    let exponent = exponents.values.first().copied().unwrap_or(1.0);
    require!(
        exponents.values.iter().all(|&other| other == exponent)
            && (exponent.abs() == 0.5
                || exponent.fract() == 0.0 && (1.0..=MAX_POWER).contains(&exponent.abs())),
        "on shares, its exponent must be one number: 0.5 or a whole one from 1 to {MAX_POWER}, or minus that"
    );
    require!(
        call.dtype().is_float() || exponent >= 1.0,
        "on shares, that exponent is only for floats"
    );
    let (base, times) = (call.secret(&x)?, exponent.abs().ceil() as u32);
    let x = Value::Secret(match exponent {
        0.5 => base.sqrt()?,
        -0.5 => base.rsqrt()?,
        ..0.0 => base.reciprocal()?,
        _ => base,
    });
    let mut power = x.clone();
    for bit in (0..times.ilog2()).rev() {
        power = call.multiply(&power, &power)?;
        if times >> bit & 1 == 1 {
            power = call.multiply(&power, &x)?;
        }
    }
    call.add(&power, &exponents.map(|_| 0.0).into())
}

/// Combines any number of inputs.
pub fn fold<'p>(
    call: &Call<'_, 'p>,
    combine: fn(&Builder<'p>, &Value<'p>, &Value<'p>) -> Result<Value<'p>>,
) -> Result<Value<'p>> {
    (1..call.inputs.len())
        .try_fold(call.input(0)?.clone(), |x, place| combine(call, &x, call.input(place)?))
}

pub fn mean<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    call.times(&fold(call, Builder::add)?, 1.0 / call.inputs.len() as f64)
}

pub fn cast<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, from, to) = (call.input(0)?, call.dtypes[0], call.dtype());
    let shared = match x {
        Value::Known(x) => return Ok(Known { dtype: to, ..x.clone() }.map(|x| x).into()),
        Value::Secret(shared) => *shared,
    };
    let is_exact = from == to || from.bytes() == 1 && to != DType::Bool;
    match to {
        _ if is_exact => Ok(x.clone()),
        DType::F32 | DType::F64 => Ok(x.clone()),
        DType::Bool => super::logic::truth(shared).map(Value::Secret),
        DType::F16 => {
            let rounded = shared.rounded_to_half()?;
            rounded
                .map(Value::Secret)
                .ok_or_else(|| invalid!("a cast to f16 needs 24 to 44 fractional bits"))
        }
        _ if !from.is_float() && !to.is_float() => Ok(x.clone()),
        _ => Err(invalid!("a share of {from} cannot be cast to {to}")),
    }
}

/// A type of integers would wrap where shares do not, so the run must show that they are within it.
pub fn within_type(x: Shared<'_>, dtype: DType, widest: f64) -> Result<Shared<'_>> {
    let half = libm::ldexp(1.0, 8 * dtype.bytes() as i32 - 1);
    let centres = match (dtype.sign_bit() != 0, half < widest / 4.0) {
        (true, true) => vec![0.0, -1.0],
        (true, false) => vec![],
        (false, true) => vec![half, half - 1.0],
        // The limit is the tighter upper end, so only the sign is left.
        (false, false) => return Ok((x + (x.lt(0)? * 2)?.within(1.0)?)?),
    };
    centres.into_iter().try_fold(x, |x, centre| Ok(((x - centre)?.within(half)? + centre)?))
}
