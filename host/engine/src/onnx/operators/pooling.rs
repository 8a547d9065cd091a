//! Pools and reductions. A pool takes its axes one after another, which saves most of its comparisons.

use super::window::Window;
use crate::onnx::call::{self, Call};
use crate::onnx::error::{Result, require};
use crate::onnx::value::{Known, Value, sized};

fn windows(call: &Call<'_, '_>) -> Result<Vec<Window>> {
    let shape = call.input(0)?.shape();
    require!(call.node.attribute("kernel_shape").is_some(), "it lacks kernel_shape");
    let windows = Window::sliding(
        call,
        &shape,
        &call.sizes("kernel_shape", shape.len().saturating_sub(2), 1)?,
    )?;
    windows.iter().try_for_each(|window| sized(&[window.outputs, window.taps]).map(drop))?;
    Ok(windows)
}

/// For each output of `window`, what lies under its taps, along a new axis after `axis`.
fn unfold<'p>(
    x: &Value<'p>,
    axis: usize,
    window: Window,
    place: impl Fn(usize, usize) -> Option<usize>,
) -> Result<Value<'p>> {
    let Window { outputs, taps, .. } = window;
    x.take(axis, outputs * taps, |i| place(i / taps, i % taps))?
        .regroup(axis..axis + 1, &[outputs, taps])
}

pub fn max<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let mut x = call.input(0)?.clone();
    for (axis, window) in (2..).zip(windows(call)?) {
        // In the padding, a tap repeats one that is not.
        let inside = (0..window.outputs)
            .map(|output| (0..window.taps).find_map(|tap| window.place(output, tap)));
        let inside = Vec::from_iter(inside);
        require!(!inside.contains(&None), "a window lies wholly in the padding");
        let mut field =
            unfold(&x, axis, window, |output, tap| window.place(output, tap).or(inside[output]))?;
        while let rivals @ 2.. = field.shape()[axis + 1] {
            let part = |first: usize, len| field.take(axis + 1, len, |i| Some(first + i));
            let winners = call.maximum(&part(0, rivals / 2)?, &part(rivals / 2, rivals / 2)?)?;
            field = if rivals % 2 == 0 {
                winners
            } else {
                call.concatenate(&[&winners, &part(rivals - 1, 1)?], axis + 1)?
            };
        }
        x = field.regroup(axis + 1..axis + 2, &[])?;
    }
    Ok(x)
}

pub fn average<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (mut x, mut counts) = (call.input(0)?.clone(), Known::scalar(1.0));
    for (axis, window) in (2..).zip(windows(call)?) {
        let unfolded = unfold(&x, axis, window, |output, tap| window.place(output, tap))?;
        x = call.sum(&unfolded, &[axis + 1])?.regroup(axis + 1..axis + 2, &[])?;
        let is_counted = |output, tap| match call.int("count_include_pad", 0) {
            0 => window.place(output, tap).is_some(),
            _ => {
                window.padded_place(output, tap)
                    < window.len + window.padding[0] + window.padding[1]
            }
        };
        let count = |output| (0..window.taps).filter(|&tap| is_counted(output, tap)).count() as f64;
        counts = counts.zip(
            &Known::along(axis, x.rank(), (0..window.outputs).map(count).collect()),
            |a, b| a * b,
        )?;
    }
    require!(!counts.values.contains(&0.0), "a window lies wholly in the padding");
    // A division is exact to the last bit, where a small reciprocal would keep few bits.
    let most = counts.values.iter().copied().fold(1.0, f64::max);
    let mean = call.divide(&x, most as usize)?;
    match counts.values.iter().all(|&count| count == most) {
        true => Ok(mean),
        false => call.multiply(&mean, &counts.map(|count| most / count).into()),
    }
}

pub fn global_average<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let x = call.input(0)?;
    mean_over(call, x, &Vec::from_iter(2..x.rank()))
}

pub fn mean<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    reduce(call, |x, axes| mean_over(call, x, axes))
}

pub fn sum<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    reduce(call, |x, axes| call.sum(x, axes))
}

fn mean_over<'p>(call: &Call<'_, 'p>, x: &Value<'p>, axes: &[usize]) -> Result<Value<'p>> {
    call.divide(&call.sum(x, axes)?, axes.iter().map(|&axis| x.shape()[axis]).product())
}

/// `reduction` keeps its axes, with the size 1.
pub fn reduce<'p>(
    call: &Call<'_, 'p>,
    reduction: impl FnOnce(&Value<'p>, &[usize]) -> Result<Value<'p>>,
) -> Result<Value<'p>> {
    let (x, given) = (call.input(0)?, call.ints("axes", 1)?.filter(|axes| !axes.is_empty()));
    if given.is_none() && call.int("noop_with_empty_axes", 0) != 0 {
        return Ok(x.clone());
    }
    let axes = call::axes(given, x.rank())?;
    let (reduced, stays) =
        (reduction(x, &axes)?, |axis: &usize| call.int("keepdims", 1) != 0 || !axes.contains(axis));
    reduced.reshape(&Vec::from_iter((0..x.rank()).filter(stays).map(|axis| reduced.shape()[axis])))
}
