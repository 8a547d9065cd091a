//! Arithmetic value by value, and casts.

use crate::mpc::Shared;
use crate::onnx::builder::Builder;
use crate::onnx::call::{self, Call};
use crate::onnx::error::{Result, invalid, require};
use crate::onnx::value::{Known, Value};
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
    operands(call).and_then(|[x, y]| call.multiply(&x, &y))
}

pub fn divide<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    match operands(call)? {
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
            && exponent.fract() == 0.0
            && (1.0..=MAX_POWER).contains(&exponent),
        "on shares, its exponent must be one whole number from 1 to {MAX_POWER}"
    );
    let mut power = x.clone();
    for bit in (0..(exponent as u32).ilog2()).rev() {
        power = call.multiply(&power, &power)?;
        if exponent as u32 >> bit & 1 == 1 {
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

/// `Where`, with a constant condition.
pub fn select<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let side = |place, is_taken: bool| {
        let (condition, keep) =
            (
                call.known(0)?,
                move |x, condition| if (condition != 0.0) == is_taken { x } else { 0.0 },
            );
        match call.input(place)? {
            Value::Known(x) => Ok(x.zip(condition, keep)?.into()),
            x => call.multiply(x, &condition.map(|condition| keep(1.0, condition)).into()),
        }
    };
    add_or_mask(call, &side(1, true)?, &side(2, false)?)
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
        DType::F16 => {
            let rounded = shared.rounded_to_half()?;
            rounded
                .map(Value::Secret)
                .ok_or_else(|| invalid!("a cast to f16 needs 24 to 44 fractional bits"))
        }
        _ if !from.is_float() && !to.is_float() && to != DType::Bool => Ok(x.clone()),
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
