//! Operators that divide by a deviation.

use super::reduce::fold;
use super::{Array, Call, Result};

/// Over the marked axes, which stay.
fn mean(x: &Array, marks: &[bool]) -> Result<Array> {
    let sums = fold(x, marks, 0.0, |a, b| a + b)?;
    Ok(sums.map(|sum| sum / (x.values.len() / sums.values.len()) as f64))
}

/// The mean and the variance.
fn moments(x: &Array, marks: &[bool]) -> Result<[Array; 2]> {
    let center = mean(x, marks)?;
    let spread = mean(&x.zip(&center, |x, center| (x - center) * (x - center))?, marks)?;
    Ok([center, spread])
}

fn standard(call: &Call, x: &Array, [center, spread]: &[Array; 2]) -> Result<Array> {
    let epsilon = call.float("epsilon", 1e-5);
    x.zip(center, |x, center| x - center)?.zip(spread, |x, spread| x / (spread + epsilon).sqrt())
}

/// With a scale and a bias from the second axis on. With `spatial` 0, they have the later axes too.
fn scaled(call: &Call, y: &Array) -> Result<Array> {
    let term = |index| call.input(index)?.aligned(1, y.rank());
    y.zip(&term(1)?, |y, scale| y * scale)?.zip(&term(2)?, |y, bias| y + bias)?.reshaped(y.shape())
}

pub fn batch(call: &Call) -> Result<Vec<Array>> {
    let (x, is_training) = (call.input(0)?, call.flag("training_mode"));
    let has_statistics = call.node.outputs.iter().skip(1).any(|name| !name.is_empty());
    ensure!(is_training || !has_statistics, "training is not supported in this opset");
    let running = [call.input(3)?.aligned(1, x.rank())?, call.input(4)?.aligned(1, x.rank())?];
    if !is_training {
        return Ok(vec![scaled(call, &standard(call, x, &running)?)?]);
    }
    let current = moments(x, &Vec::from_iter((0..x.rank()).map(|axis| axis != 1)))?;
    let (mut outputs, momentum) =
        (vec![scaled(call, &standard(call, x, &current)?)?], call.float("momentum", 0.9));
    for (old, new) in running.iter().zip(&current) {
        outputs.push(
            old.zip(new, |old, new| old * momentum + new * (1.0 - momentum))?
                .reshaped(call.input(3)?.shape())?,
        );
    }
    Ok(outputs)
}

/// `LayerNormalization` and `RMSNormalization`.
pub fn trailing(call: &Call) -> Result<Vec<Array>> {
    let (x, epsilon) = (call.input(0)?, call.float("epsilon", 1e-5));
    let first = call.axis(-1, x.rank())?;
    let marks = &Vec::from_iter((0..x.rank()).map(|axis| axis >= first));
    let found = match call.operator() {
        "RMSNormalization" => [x.map(|_| 0.0), mean(&x.map(|x| x * x), marks)?],
        _ => moments(x, marks)?,
    };
    let y = standard(call, x, &found)?.zip(call.input(1)?, |y, scale| y * scale)?;
    let y = call.optional(2).map_or(Ok(y.clone()), |bias| y.zip(bias, |y, bias| y + bias))?;
    let [center, spread] = found;
    Ok(vec![y, center, spread.map(|spread| 1.0 / (spread + epsilon).sqrt())])
}

/// `GroupNormalization`, and `InstanceNormalization` with a group for each channel.
pub fn groups(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    ensure!(x.rank() >= 2, "it has no channels");
    let count = call.int("num_groups").map_or(x.shape()[1], |count| count as usize);
    let grouped = x.reshaped(&[x.shape()[0], count, x.around(0)[2] / count.max(1)])?;
    let y = standard(call, &grouped, &moments(&grouped, &[false, false, true])?)?;
    match call.operator() == "GroupNormalization" && call.opset >= 21 {
        true => scaled(call, &y.reshaped(x.shape())?),
        false => scaled(call, &y)?.reshaped(x.shape()),
    }
}
