//! Batch, layer, RMS, group and instance normalisation.

use super::arithmetic::normalise;
use crate::onnx::call::{self, Call};
use crate::onnx::error::{Result, require};
use crate::onnx::value::{Known, Value, shape_along};
use crate::tensor::DType;

/// What a `BatchNormalization` multiplies each channel by, and then adds to it.
pub fn folded(call: &Call<'_, '_>) -> Result<[Known; 2]> {
    let [gain, bias, mean, variance] =
        [call.known(1)?, call.known(2)?, call.known(3)?, call.known(4)?];
    require!(
        gain.shape.len() == 1
            && [bias, mean, variance].iter().all(|other| other.shape == gain.shape),
        "its statistics must be vectors of one length"
    );
    let (epsilon, wide) =
        (call.float("epsilon", 1e-5), Known { dtype: DType::F64, ..gain.clone() });
    let scale = wide.zip(variance, |gain, variance| gain / (variance + epsilon).sqrt())?;
    let shift =
        scale.zip(mean, |scale, mean| -scale * mean)?.zip(bias, |shift, bias| shift + bias)?;
    Ok([scale, shift])
}

pub fn batch<'p>(call: &Call<'_, 'p>) -> Result<Vec<Value<'p>>> {
    let (x, [gain, bias, mean, variance]) =
        (call.input(0)?, [1, 2, 3, 4].map(|place| for_channels(call, place)));
    if call.int("training_mode", 0) != 0 {
        let [y, statistics @ ..] =
            standardised(call, x, &Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1)))?;
        let (mut results, momentum) =
            (vec![affine(call, &y, &gain?, Some(&bias?))?], call.float("momentum", 0.9));
        for (running, new) in [mean?, variance?].iter().zip(statistics) {
            let blend =
                call.add(&call.times(running, momentum)?, &call.times(&new, 1.0 - momentum)?)?;
            results.push(blend.reshape(&x.shape()[1..2])?);
        }
        return Ok(results);
    }
    if (1..5).all(|place| call.known(place).is_ok()) {
        return Ok(vec![normalise(call, x, &folded(call)?)?]);
    }
    let scale = call.multiply(&gain?, &inverse_deviation(call, &variance?)?)?;
    Ok(vec![affine(call, &call.subtract(x, &mean?)?, &scale, Some(&bias?))?])
}

pub fn layer<'p>(call: &Call<'_, 'p>) -> Result<Vec<Value<'p>>> {
    let [y, mean, variance] = standardised(call, call.input(0)?, &last_axes(call)?)?;
    Ok(vec![
        affine(call, &y, call.input(1)?, call.optional(2))?,
        mean,
        inverse_deviation(call, &variance)?,
    ])
}

pub fn rms<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (axes, epsilon) = (last_axes(call)?, call.float("epsilon", 1e-5));
    let y = match &call.input(0)?.unrounded() {
        Value::Secret(x) => Value::Secret(x.normalise_rms(axes, epsilon)?),
        x => {
            call.multiply(x, &inverse_deviation(call, &call.mean(&call.multiply(x, x)?, &axes)?)?)?
        }
    };
    affine(call, &y, call.input(1)?, None)
}

pub fn instance<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, gain, bias) = (call.input(0)?, for_channels(call, 1)?, for_channels(call, 2)?);
    affine(call, &standardised(call, x, &Vec::from_iter(2..x.rank()))?[0], &gain, Some(&bias))
}

pub fn group<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, groups) = (call.input(0)?, call.sizes("num_groups", 1, 1)?[0]);
    let shape = x.shape();
    require!(
        shape.get(1).is_some_and(|channels| channels.is_multiple_of(groups)),
        "{groups} groups do not fit the shape {shape:?}"
    );
    let grouped = x.reshape(&[shape[0], groups, shape[1..].iter().product::<usize>() / groups])?;
    let [y, ..] = standardised(call, &grouped, &[2])?;
    // Before opset 21, each group has one gain.
    if call.opset < 21 {
        let [gain, bias] = [1, 2].map(|place| call.input(place)?.reshape(&[groups, 1]));
        return affine(call, &y, &gain?, Some(&bias?))?.reshape(&shape);
    }
    affine(call, &y.reshape(&shape)?, &for_channels(call, 1)?, Some(&for_channels(call, 2)?))
}

/// With its mean and variance, which keep the `axes` with the size 1.
fn standardised<'p>(call: &Call<'_, 'p>, x: &Value<'p>, axes: &[usize]) -> Result<[Value<'p>; 3]> {
    if let Value::Secret(x) = x {
        return Ok(x.with_statistics(axes, call.float("epsilon", 1e-5))?.map(Value::Secret));
    }
    let mean = call.mean(&x.unrounded(), axes)?;
    let gaps = call.subtract(&x.unrounded(), &mean)?;
    let variance = call.mean(&call.multiply(&gaps, &gaps)?, axes)?;
    Ok([call.multiply(&gaps, &inverse_deviation(call, &variance)?)?, mean, variance])
}

fn inverse_deviation<'p>(call: &Call<'_, 'p>, variance: &Value<'p>) -> Result<Value<'p>> {
    Ok(
        match call.add(&variance.unrounded(), &Known::scalar(call.float("epsilon", 1e-5)).into())? {
            Value::Known(sum) => sum.map(|sum| sum.sqrt().recip()).into(),
            Value::Secret(sum) => Value::Secret(sum.rsqrt()?),
        },
    )
}

fn affine<'p>(
    call: &Call<'_, 'p>,
    x: &Value<'p>,
    gain: &Value<'p>,
    bias: Option<&Value<'p>>,
) -> Result<Value<'p>> {
    let scaled = call.multiply(x, gain)?;
    let y = bias.map_or(Ok(scaled.clone()), |bias| call.add(&scaled, bias))?;
    require!(y.shape() == x.shape(), "its gain or its bias does not fit the shape {:?}", x.shape());
    Ok(y)
}

/// The input at `place`, which has a value for each channel of the first.
fn for_channels<'p>(call: &Call<'_, 'p>, place: usize) -> Result<Value<'p>> {
    let (shape, vector) = (call.input(0)?.shape(), call.input(place)?);
    require!(
        shape.get(1..2) == Some(&vector.shape()),
        "{:?} does not fit the channels of {shape:?}",
        vector.shape()
    );
    vector.reshape(&shape_along(1, shape.len(), shape[1]))
}

fn last_axes(call: &Call<'_, '_>) -> Result<Vec<usize>> {
    let rank = call.input(0)?.rank();
    Ok((call::axis(call.int("axis", -1), rank)?..rank).collect())
}
