//! Operators that take in whole axes.

use ndarray::Axis;

use super::call::marked;
use super::number::{greater, lesser, limits, plus, times};
use super::{Array, Call, Result};
use crate::tensor::DType;

/// Leaves one place in each marked axis.
pub fn fold(x: &Array, marks: &[bool], start: f64, f: impl Fn(f64, f64) -> f64) -> Result<Array> {
    (0..x.rank()).filter(|&axis| marks[axis]).try_fold(x.clone(), |x, axis| {
        let all = |_| (0..x.shape()[axis]).map(|i| (i, 1.0));
        x.along(axis, 1, start, all, |y, x, _| f(y, x))
    })
}

/// Drops the marked axes if `keepdims` is 0.
fn trimmed(call: &Call, y: Array, marks: &[bool]) -> Result<Array> {
    let kept = (0..y.rank()).filter(|&axis| !marks[axis] || call.int("keepdims") != Some(0));
    y.reshaped(&Vec::from_iter(kept.map(|axis| y.shape()[axis])))
}

pub fn reduce(call: &Call) -> Result<Array> {
    let (x, operator) = (call.input(0)?, call.operator());
    let list = call.moved("axes", if operator == "ReduceSum" { 13 } else { 18 }, 1);
    let marks = &match operator {
        "GlobalAveragePool" | "GlobalMaxPool" => (0..x.rank()).map(|axis| axis >= 2).collect(),
        _ if list.is_empty() => vec![!call.flag("noop_with_empty_axes"); x.rank()],
        _ => marked(&list, x.rank())?,
    };
    let (dtype, (least, greatest)) = (x.dtype, limits(x.dtype));
    let sum = |x: &Array| fold(x, marks, 0.0, |a, b| plus(dtype, a, b));
    let y = match operator {
        "ReduceMax" | "GlobalMaxPool" => fold(x, marks, least, greater)?,
        "ReduceMin" => fold(x, marks, greatest, lesser)?,
        "ReduceProd" => fold(x, marks, 1.0, |a, b| times(dtype, a, b))?,
        "ReduceSum" => sum(x)?,
        "ReduceL1" => sum(&x.map(f64::abs))?,
        "ReduceSumSquare" => sum(&x.map(|x| times(dtype, x, x)))?,
        _ => {
            // The mean of integers fits their type even where their sum does not.
            let sums = fold(x, marks, 0.0, |a, b| a + b)?;
            sums.map(|sum| sum / (x.values.len() / sums.values.len()) as f64)
        }
    };
    trimmed(call, y, marks)
}

/// `ArgMax` and `ArgMin`. A NaN wins, as in NumPy.
pub fn position(call: &Call) -> Result<Array> {
    let (x, last) = (call.input(0)?, call.flag("select_last_index"));
    let axis = call.axis(0, x.rank())?;
    ensure!(x.shape()[axis] > 0, "the axis is empty");
    let best = if call.operator() == "ArgMax" { greater } else { lesser };
    let places = x.values.map_axis(Axis(axis), |lane| {
        let best = lane.fold(lane[0], |a, &b| best(a, b));
        let mut ties = (0..lane.len()).filter(|&i| lane[i] == best || lane[i].is_nan());
        (if last { ties.next_back() } else { ties.next() }).unwrap_or(0) as f64
    });
    let y = Array { dtype: DType::I64, ..x.like(places.insert_axis(Axis(axis)).view()) };
    trimmed(call, y, &marked(&[axis as i64], x.rank())?)
}

pub fn softmax(call: &Call) -> Result<Array> {
    let (x, old) = (call.input(0)?, call.opset < 13);
    let axis = call.axis(if old { 1 } else { -1 }, x.rank())?;
    // Before opset 13, it takes in all of the later axes too.
    let marks = &Vec::from_iter((0..x.rank()).map(|other| other == axis || old && other > axis));
    let shifted = x.zip(&fold(x, marks, f64::NEG_INFINITY, greater)?, |x, top| x - top)?;
    let powers = shifted.map(libm::exp);
    let sums = fold(&powers, marks, 0.0, |a, b| a + b)?;
    match call.operator() {
        "Softmax" => powers.zip(&sums, |power, sum| power / sum),
        _ => shifted.zip(&sums.map(libm::log), |x, log| x - log),
    }
}
