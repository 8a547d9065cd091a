//! Convolutions over any number of axes, and transposed ones, all as convolutions over two.

use super::arithmetic::fold;
use super::window::Window;
use crate::mpc::Conv2d;
use crate::onnx::call::{Call, size};
use crate::onnx::error::{Result, require};
use crate::onnx::value::{Value, shape_along};

pub fn conv<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, filters) = (call.input(0)?, call.input(1)?);
    let windows = Window::sliding(call, &x.shape(), &taps(call, filters)?)?;
    let (filters, bias) = fold(call, filters.clone(), 0, call.optional(2).cloned())?;
    add_bias(call, convolve(call, x, &filters, &windows)?, bias)
}

/// The outputs at one place modulo the stride depend on only some taps. So each such *phase* is a
/// channel of an ordinary convolution, which multiplies no zeros, and the phases are then interleaved.
pub fn transposed<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let (x, filters) = (call.input(0)?, call.input(1)?);
    let (windows, groups) =
        (Window::stated(call, &x.shape(), &taps(call, filters)?)?, groups(call)?);
    let (inputs, outputs) = (filters.shape()[0], filters.shape()[1]);
    require!(
        inputs == x.shape()[1] && inputs.is_multiple_of(groups),
        "the filters {:?}, in {groups} groups, do not fit the input {:?}",
        filters.shape(),
        x.shape()
    );
    let filters = filters
        .regroup(0..1, &[groups, inputs / groups])?
        .move_axis(2, 1)?
        .regroup(0..2, &[groups * outputs])?;
    let (mut filters, bias) = fold(call, filters, 0, call.optional(2).cloned())?;

    let mut plain = Vec::new();
    for (axis, window) in (2..).zip(&windows) {
        let (Window { stride, dilation, .. }, taps) =
            (*window, window.reach().div_ceil(window.stride));
        let source = |i: usize| {
            let offset = i / taps + (taps - 1 - i % taps) * stride;
            (offset.is_multiple_of(dilation) && offset < window.reach())
                .then_some(offset / dilation)
        };
        let channels = filters.shape()[0];
        filters =
            filters.take(axis, stride * taps, source)?.regroup(axis..axis + 1, &[stride, taps])?;
        filters = filters.move_axis(axis, 1)?.regroup(0..2, &[channels * stride])?;
        plain.push(Window::plain(window.len, taps, taps - 1));
    }
    let mut y = convolve(call, x, &filters, &plain)?;
    for (index, (window, (before, len))) in
        windows.iter().zip(crops(call, &windows)?).enumerate().rev()
    {
        let (axis, channels, whole) =
            (2 + index, y.shape()[1], plain[index].outputs * window.stride);
        y = y.regroup(1..2, &[channels / window.stride, window.stride])?.move_axis(2, axis + 1)?;
        let source =
            |i: usize| usize::try_from(i as i64 + before).ok().filter(|&place| place < whole);
        y = y.regroup(axis..axis + 2, &[whole])?.take(axis, len, source)?;
    }
    add_bias(call, y, bias)
}

/// For each axis of a transposed convolution, where its output starts in the whole result, and its length.
fn crops(call: &Call<'_, '_>, windows: &[Window]) -> Result<Vec<(i64, usize)>> {
    let (extras, wanted) =
        (call.sizes("output_padding", windows.len(), 0)?, call.ints("output_shape", usize::MAX)?);
    // It may begin with the batch and the channels.
    let wanted =
        wanted.as_deref().map(|wanted| &wanted[wanted.len().saturating_sub(windows.len())..]);
    require!(
        wanted.is_none_or(|wanted| wanted.len() == windows.len()),
        "output_shape lacks an axis"
    );
    let crop = |(axis, window): (usize, &Window)| {
        let whole = (window.stride * (window.len - 1) + window.reach() + extras[axis]) as i64;
        let side = call.text("auto_pad").filter(|side| side.starts_with("SAME"));
        let Some(len) =
            wanted.map(|wanted| wanted[axis]).or(side.map(|_| (window.len * window.stride) as i64))
        else {
            let [before, after] = window.padding.map(|padding| padding as i64);
            return Ok((before, size(whole - before - after)?));
        };
        require!(
            side.is_none() || whole >= size(len)? as i64,
            "runtimes disagree on auto_pad with a stride above the kernel; state pads and output_padding"
        );
        let excess = (whole - size(len)? as i64).max(0);
        Ok((if side == Some("SAME_UPPER") { excess / 2 } else { excess - excess / 2 }, size(len)?))
    };
    windows.iter().enumerate().map(crop).collect()
}

fn taps(call: &Call<'_, '_>, filters: &Value<'_>) -> Result<Vec<usize>> {
    let taps = Vec::from_iter(filters.shape().into_iter().skip(2));
    let agrees = call.node.attribute("kernel_shape").is_none()
        || call.sizes("kernel_shape", taps.len(), 1)? == taps;
    require!(agrees, "kernel_shape is not that of the filters, {:?}", filters.shape());
    Ok(taps)
}

fn groups(call: &Call<'_, '_>) -> Result<usize> {
    Ok(call.sizes("group", 1, 1)?[0])
}

fn convolve<'p>(
    call: &Call<'_, 'p>,
    x: &Value<'p>,
    filters: &Value<'p>,
    windows: &[Window],
) -> Result<Value<'p>> {
    match *windows {
        [down, across] => {
            let padding = [down.padding[0], across.padding[0], down.padding[1], across.padding[1]];
            let (stride, dilation) =
                ([down.stride, across.stride], [down.dilation, across.dilation]);
            call.convolve(x, filters, Conv2d { stride, padding, dilation, groups: groups(call)? })
        }
        [across] => {
            let (x, filters) = (x.regroup(2..2, &[1])?, filters.regroup(2..2, &[1])?);
            convolve(call, &x, &filters, &[Window::plain(1, 1, 0), across])?.regroup(2..3, &[])
        }
        // The first axis's taps join the channels, and its outputs the batch.
        _ => {
            let (first @ Window { outputs, taps, .. }, [batch, channels]) =
                (windows[0], [0, 1].map(|axis| x.shape()[axis]));
            let x = x
                .take(2, outputs * taps, |i| first.place(i / taps, i % taps))?
                .regroup(2..3, &[outputs, taps])?;
            let x = x.move_axis(2, 1)?.regroup(0..4, &[batch * outputs, channels * taps])?;
            let filters = filters.regroup(1..3, &[filters.shape()[1] * taps])?;
            convolve(call, &x, &filters, &windows[1..])?
                .regroup(0..1, &[batch, outputs])?
                .move_axis(1, 2)
        }
    }
}

fn add_bias<'p>(call: &Call<'_, 'p>, y: Value<'p>, bias: Option<Value<'p>>) -> Result<Value<'p>> {
    let Some(bias) = bias else { return Ok(y) };
    call.add(&y, &bias.reshape(&shape_along(1, y.rank(), y.shape()[1]))?)
}
