//! Operators that copy chosen places of an array.

use ndarray::ArrayViewD;

use super::array::count;
use super::call::{axes, place, size, sizes, unknown};
use super::{Array, Call, Result};

pub fn split(call: &Call) -> Result<Vec<Array>> {
    let (x, parts) = (call.input(0)?, call.node.outputs.len());
    let axis = call.axis(0, x.rank())?;
    let (mut lens, whole) = (sizes(&call.moved("split", 13, 1))?, x.shape()[axis]);
    if lens.is_empty() && parts > 0 {
        ensure!(call.opset >= 18 || whole % parts == 0, "{whole} places do not split evenly");
        let each = whole.div_ceil(parts);
        lens = (0..parts).map(|part| each.min(whole.saturating_sub(part * each))).collect();
    }
    let total = lens.iter().fold(0, |sum, len| len.saturating_add(sum));
    ensure!(lens.len() == parts && total == whole, "the parts do not fit the axis or the outputs");
    let mut end = 0;
    let part = |len| {
        end += len;
        x.pick(axis, len, |i| end - len + i)
    };
    lens.into_iter().map(part).collect()
}

pub fn slice(call: &Call) -> Result<Array> {
    let mut x = call.input(0)?.clone();
    let (starts, ends) = (call.moved("starts", 10, 1), call.moved("ends", 10, 2));
    let steps = call.integers(4).unwrap_or_else(|_| vec![1; starts.len()]);
    ensure!(
        ends.len() == starts.len() && steps.len() == starts.len(),
        "its lists differ in length"
    );
    for (k, axis) in
        axes(&call.moved("axes", 10, 3), starts.len(), x.rank())?.into_iter().enumerate()
    {
        let (n, step) = (x.shape()[axis] as i64, steps[k]);
        ensure!(step != 0, "a step is 0");
        let last = if step > 0 { n } else { n - 1 };
        let bound = |at: i64, first| (if at < 0 { at + n } else { at }).max(first).min(last);
        let (start, end) = (bound(starts[k], 0), bound(ends[k], if step > 0 { 0 } else { -1 }));
        let len = (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
        x = x.pick(axis, len as usize, |i| (start + i as i64 * step) as usize)?;
    }
    Ok(x)
}

pub fn pad(call: &Call) -> Result<Array> {
    let (mut x, pads) = (call.input(0)?.clone(), call.moved("pads", 11, 1));
    let fill =
        if call.opset < 11 { call.float("value", 0.0) } else { call.scalar(2)?.unwrap_or(0.0) };
    let list = call.integers(3).unwrap_or_default();
    let axes = axes(&list, if list.is_empty() { x.rank() } else { list.len() }, x.rank())?;
    ensure!(pads.len() == 2 * axes.len(), "it needs two pads for each axis");
    let mode = call.text("mode", "constant");
    // From a place relative to the `n` that are kept, to one of those.
    let source: fn(i64, i64) -> i64 = match mode {
        "constant" => |at, _| at,
        "edge" => |at, n| at.clamp(0, n - 1),
        "wrap" => |at, n| at.rem_euclid(n),
        "reflect" => |at, n| n - 1 - (at.rem_euclid((2 * n - 2).max(1)) - (n - 1)).abs(),
        other => return unknown("mode", other),
    };
    for (k, &axis) in axes.iter().enumerate() {
        let (n, before, after) = (x.shape()[axis] as i64, pads[k], pads[k + axes.len()]);
        ensure!(i32::try_from(before).and(i32::try_from(after)).is_ok(), "a pad is too large");
        let (len, kept) = (size((n + before + after).into())?, n + before.min(0) + after.min(0));
        ensure!(kept > 0 || len == 0 || mode == "constant", "nothing is left to pad with");
        let sources = |i| {
            let at = source(i as i64 - before.max(0), kept);
            (0..kept).contains(&at).then(|| ((at - before.min(0)) as usize, 1.0))
        };
        if (before, after) != (0, 0) {
            x = x.along(axis, len, fill, sources, |_, x, _| x)?;
        }
    }
    Ok(x)
}

pub fn tile(call: &Call) -> Result<Array> {
    let (mut x, repeats) = (call.input(0)?.clone(), sizes(&call.integers(1)?)?);
    ensure!(repeats.len() == x.rank(), "it needs a count for each axis");
    for (axis, times) in repeats.into_iter().enumerate().filter(|&(_, times)| times != 1) {
        let n = x.shape()[axis];
        x = x.pick(axis, n.saturating_mul(times), |i| i % n)?;
    }
    Ok(x)
}

pub fn gather(call: &Call) -> Result<Array> {
    let x = call.input(0)?;
    let (axis, shape) = (call.axis(0, x.rank())?, x.shape());
    let places = call.integers(1)?.into_iter().map(|index| place(index, shape[axis]));
    let places: Vec<_> = places.collect::<Result<_>>()?;
    let shape = [&shape[..axis], call.input(1)?.shape(), &shape[axis + 1..]].concat();
    x.pick(axis, places.len(), |i| places[i])?.reshaped(&shape)
}

pub fn gather_elements(call: &Call) -> Result<Array> {
    let (x, shape) = (call.input(0)?, call.input(1)?.shape());
    let (axis, data) = (call.axis(0, x.rank())?, ArrayViewD::from_shape(x.shape(), x.flat()));
    ensure!(shape.len() == x.rank(), "the indices do not fit the data");
    let (data, mut values) = (data.map_err(|error| error.to_string())?, Vec::new());
    for (mut at, index) in ndarray::indices(shape).into_iter().zip(call.integers(1)?) {
        at[axis] = place(index, x.shape()[axis])?;
        values.push(*data.get(at).ok_or("the indices do not fit the data")?);
    }
    Array::new(x.dtype, shape, values)
}

pub fn gather_nd(call: &Call) -> Result<Array> {
    let (x, batch) = (call.input(0)?, size(call.int("batch_dims").unwrap_or(0).into())?);
    let (&depth, lead) = call.input(1)?.shape().split_last().ok_or("the indices have no axes")?;
    let fits = batch <= lead.len() && depth > 0 && batch + depth <= x.rank();
    ensure!(fits && lead[..batch] == x.shape()[..batch], "the indices do not fit the data");
    let (indexed, rest) = x.shape()[batch..].split_at(depth);
    let (shape, each, len) = ([lead, rest].concat(), count(&lead[batch..])?, count(rest)?);
    let mut values = Vec::with_capacity(count(&shape)?);
    for (i, tuple) in call.integers(1)?.chunks(depth).enumerate() {
        let mut row = i / each;
        for (&index, &n) in tuple.iter().zip(indexed) {
            row = row * n + place(index, n)?;
        }
        values.extend_from_slice(&x.flat()[row * len..][..len]);
    }
    Array::new(x.dtype, &shape, values)
}
