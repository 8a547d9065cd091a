//! Comparisons, and choices by their results.

use super::elementwise::{add_or_mask, operands};
use crate::mpc::{self, Shared, broadcast};
use crate::onnx::call::Call;
use crate::onnx::error::Result;
use crate::onnx::value::{Known, Value, sized};
use crate::tensor::DType;

pub fn compare<'p>(
    call: &Call<'_, 'p>,
    clear: fn(&f64, &f64) -> bool,
    shared: fn(Shared<'p>, Shared<'p>) -> std::result::Result<Shared<'p>, mpc::Error>,
) -> Result<Value<'p>> {
    let [x, y] = operands(call)?;
    sized(&broadcast(&x.shape(), &y.shape())?)?;
    Ok(match (&x, &y) {
        (Value::Known(x), Value::Known(y)) => {
            Known { dtype: DType::Bool, ..x.zip(y, |x, y| clear(&x, &y).into())? }.into()
        }
        _ => Value::Secret(shared(call.secret(&x)?.confined(), call.secret(&y)?.confined())?),
    })
}

/// No share is: what would make one is refused.
pub fn is_nan<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    Ok(match call.input(0)? {
        Value::Known(x) => Known { dtype: DType::Bool, ..x.map(|x| x.is_nan().into()) },
        x => Known::new(DType::Bool, &x.shape(), vec![0.0; sized(&x.shape())?]),
    }
    .into())
}

/// `Where`.
pub fn select<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (condition, sides) = (call.input(0)?, [call.input(1)?, call.input(2)?]);
    let shape = broadcast(&condition.shape(), &broadcast(&sides[0].shape(), &sides[1].shape())?)?;
    sized(&shape)?;
    let condition = match condition {
        Value::Known(condition) => condition,
        Value::Secret(condition) => return select_secretly(call, *condition, sides),
    };
    for (side, is_taken) in sides.into_iter().zip([true, false]) {
        let is_whole =
            !condition.is_private && condition.values.iter().all(|&x| (x != 0.0) == is_taken);
        if let (Value::Secret(side), true) = (side, is_whole) {
            return Ok(Value::Secret(side.spread(&shape)?));
        }
    }
    let side = |x: &Value<'p>, is_taken: bool| {
        let keep = move |x, condition| if (condition != 0.0) == is_taken { x } else { 0.0 };
        match x {
            Value::Known(x) => Ok(x.zip(condition, keep)?.into()),
            x => call.multiply(x, &condition.map(|condition| keep(1.0, condition)).into()),
        }
    };
    add_or_mask(call, &side(sides[0], true)?, &side(sides[1], false)?)
}

/// What is too negative in a public side becomes 0, and is marked as masked.
fn select_secretly<'p>(
    call: &Call<'_, 'p>,
    condition: Shared<'p>,
    sides: [&Value<'p>; 2],
) -> Result<Value<'p>> {
    let is_low = |x: f64| x < -call.program.widest();
    let masks = sides.map(|side| {
        side.known().ok().filter(|side| !side.is_private && side.values.iter().any(|&x| is_low(x)))
    });
    let choose = |[yes, no]: [Value<'p>; 2]| {
        Ok::<_, crate::onnx::Error>(condition.select(call.secret(&yes)?, call.secret(&no)?)?)
    };
    if masks.iter().any(Option::is_some) {
        let flags = masks.map(|mask| {
            mask.map_or(Known::scalar(0.0), |mask| mask.map(|x| is_low(x).into())).into()
        });
        call.masked.set(Some(choose(flags)?));
    }
    let rest = |side: usize| {
        masks[side].map_or(sides[side].clone(), |mask| {
            mask.map(|x| if is_low(x) { 0.0 } else { x }).into()
        })
    };
    choose([rest(0), rest(1)]).map(Value::Secret)
}

/// Whether each value is not 0.
pub fn truth(x: Shared<'_>) -> Result<Shared<'_>> {
    Ok((x.lt(0)? + x.gt(0)?)?)
}
