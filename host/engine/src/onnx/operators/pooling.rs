//! Pools. A pool takes its axes one after another, which saves most of its comparisons.

use super::window::Window;
use crate::onnx::call::Call;
use crate::onnx::error::{Result, require};
use crate::onnx::value::{Known, Value, sized};
use crate::tensor::DType;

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
    // In this order, and between neighbours, the first of equal values wins. It gets the gradient, as in PyTorch.
    for (index, (window, is_open)) in
        windows(call)?.into_iter().zip(unmasked(call)?).enumerate().rev()
    {
        let axis = 2 + index;
        let place = |output, tap| window.place(output, tap).filter(|&place| is_open[place]);
        // In the padding, a tap repeats one that is not.
        let inside =
            (0..window.outputs).map(|output| (0..window.taps).find_map(|tap| place(output, tap)));
        let inside = Vec::from_iter(inside);
        require!(!inside.contains(&None), "a window lies wholly in the padding");
        let mut field =
            unfold(&x, axis, window, |output, tap| place(output, tap).or(inside[output]))?;
        while let rivals @ 2.. = field.shape()[axis + 1] {
            let part = |first: usize, len| field.take(axis + 1, len, |i| Some(first + 2 * i));
            let winners = call.maximum(&part(0, rivals / 2)?, &part(1, rivals / 2)?)?;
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
        x = call.sum(&unfolded.unrounded(), &[axis + 1])?.regroup(axis + 1..axis + 2, &[])?;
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
    call.multiply(&x, &counts.map(f64::recip).into())
}

/// For each axis after the channels, which places are not under the mask that a `Pad` has left.
fn unmasked(call: &Call<'_, '_>) -> Result<Vec<Vec<bool>>> {
    let shape = call.input(0)?.shape();
    let Some(mask) = call.mask.take() else {
        return Ok(shape.iter().skip(2).map(|&len| vec![true; len]).collect());
    };
    let mask =
        mask.zip(&Known::new(DType::F64, &shape, vec![0.0; sized(&shape)?]), |mask, _| mask)?;
    let loses = |&mask: &f64| mask == 0.0 || mask < -2.0 * call.program.widest();
    require!(
        mask.values.iter().all(loses),
        "a constant before it is beyond the bound, but too small for a mask"
    );
    let places = |axis: usize| {
        let others = Vec::from_iter((0..shape.len()).filter(|&other| other != axis));
        Vec::from_iter(
            mask.reduce(&others, f64::NEG_INFINITY, f64::max)
                .values
                .iter()
                .map(|&mask| mask == 0.0),
        )
    };
    let places = Vec::from_iter((2..shape.len()).map(places));
    let counts = places.iter().map(|places| places.iter().filter(|&&is_open| is_open).count());
    require!(
        shape.iter().copied().take(2).chain(counts).product::<usize>()
            == mask.values.iter().filter(|&&mask| mask == 0.0).count(),
        "its input may be masked only in whole rows and columns"
    );
    Ok(places)
}
