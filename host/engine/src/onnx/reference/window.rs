//! Convolutions and pools.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, Array3, s};

use super::array::{affordable, count};
use super::call::{size, sizes, unknown};
use super::number::{greater, limits};
use super::product::matrix;
use super::{Array, Call, Result};
use crate::onnx::MAX_VALUES;

/// How windows slide along one axis: of the input, or for `ConvTranspose` of the output.
struct Slide {
    len: i64,
    windows: i64,
    kernel: i64,
    stride: i64,
    dilation: i64,
    before: i64,
    after: i64,
}

impl Slide {
    /// One for each axis of the kernel.
    fn all(call: &Call, x: &Array, kernel: &[usize]) -> Result<Vec<Self>> {
        let rank = kernel.len();
        ensure!(rank > 0 && x.rank() == rank + 2, "the kernel does not fit the input");
        count(kernel)?;
        // Each value must fit an i32, so that nothing overflows.
        let list = |name, len, least: i64| {
            let list = call.ints(name);
            let fits = list.len() == len && list.iter().all(|x| (least..1 << 31).contains(x));
            ensure!(list.is_empty() || fits, "{name} is not valid");
            Ok(if fits { list.to_vec() } else { vec![least; len] })
        };
        let (strides, dilations) = (list("strides", rank, 1)?, list("dilations", rank, 1)?);
        let (pads, extra) = (list("pads", 2 * rank, 0)?, list("output_padding", rank, 0)?);
        // onnxruntime also takes the batch and the channels in front.
        let whole = call.ints("output_shape").len() == rank + 2;
        let wanted = list("output_shape", if whole { rank + 2 } else { rank }, 0)?;
        let mode = call.text("auto_pad", "NOTSET");
        let slide = |k: usize| {
            let (n, kernel) = (x.shape()[k + 2] as i64, kernel[k] as i64);
            ensure!(kernel > 0, "the kernel is empty");
            let (stride, dilation) = (strides[k], dilations[k]);
            let (span, same) = ((kernel - 1) * dilation + 1, mode.starts_with("SAME"));
            let halves = |total: i64| {
                let (small, large) = (total.max(0) / 2, (total.max(0) + 1) / 2);
                if mode == "SAME_UPPER" { (small, large) } else { (large, small) }
            };
            let (before, after) = match mode {
                "NOTSET" | "" => (pads[k], pads[k + rank]),
                "VALID" | "SAME_UPPER" | "SAME_LOWER" => (0, 0),
                other => return unknown("padding", other),
            };
            let (len, windows, (before, after)) = if call.operator() == "ConvTranspose" {
                let full = (n - 1) * stride + span + extra[k];
                let given = (!call.ints("output_shape").is_empty())
                    .then(|| wanted[wanted.len() - rank + k]);
                match given.or(same.then_some(n * stride)) {
                    Some(len) => (len, n, halves(full - len)),
                    None => (full - before - after, n, (before, after)),
                }
            } else if same {
                let windows = (n + stride - 1) / stride;
                (n, windows, halves((windows - 1) * stride + span - n))
            } else if call.flag("ceil_mode") && mode != "VALID" {
                let windows = (n + before + after - span + stride - 1).div_euclid(stride) + 1;
                // The last window may not start after the input.
                (n, windows - i64::from((windows - 1) * stride >= n + before), (before, after))
            } else {
                (n, (n + before + after - span).div_euclid(stride) + 1, (before, after))
            };
            count(&[size(len.into())?]).and(count(&[size(windows.into())?]))?;
            Ok(Self { len, windows, kernel, stride, dilation, before, after })
        };
        (0..rank).map(slide).collect()
    }

    /// The place under a tap of a window. It may be in the padding, or beyond.
    fn place(&self, window: i64, tap: i64) -> i64 {
        window * self.stride + tap * self.dilation - self.before
    }
}

/// One axis after another: both a maximum and a mean over a box can be taken so.
pub fn pool(call: &Call) -> Result<Array> {
    let (mut x, padding) = (call.input(0)?.clone(), call.flag("count_include_pad"));
    for (k, slide) in Slide::all(call, &x, &sizes(call.ints("kernel_shape"))?)?.iter().enumerate() {
        let (axis, len) = (k + 2, slide.windows as usize);
        let [outer, _, inner] = x.around(axis);
        affordable(&[outer, len, inner], (slide.kernel as usize).saturating_mul(16))?;
        let under = |i: usize, range: Range<i64>| {
            (0..slide.kernel)
                .map(move |tap| slide.place(i as i64, tap))
                .filter(move |at| range.contains(at))
        };
        let sources = |i, weight| under(i, 0..slide.len).map(move |at| (at as usize, weight));
        x = if call.operator() == "MaxPool" {
            x.along(axis, len, limits(x.dtype).0, |i| sources(i, 1.0), |y, x, _| greater(y, x))?
        } else {
            let counted =
                if padding { -slide.before..slide.len + slide.after } else { 0..slide.len };
            let sources = |i| sources(i, 1.0 / under(i, counted.clone()).count() as f64);
            x.along(axis, len, 0.0, sources, |y, x, weight| y + weight * x)?
        };
    }
    Ok(x)
}

/// Calls `each` with one band of the windows after another, few enough for a matrix of `rows` rows to stay in
/// the cache. It also gets a row for each tap, with the place in a channel that the tap has in each window.
/// A place in the padding is `usize::MAX`.
fn bands(
    slides: &[Slide],
    rows: usize,
    mut each: impl FnMut(Range<usize>, &[Vec<usize>]) -> Result<()>,
) -> Result<()> {
    let windows = slides.iter().map(|slide| slide.windows as usize).product();
    let width = (MAX_VALUES.min(1 << 19) / rows).clamp(1, 512);
    for start in (0..windows).step_by(width) {
        let band = start..(start + width).min(windows);
        let (mut table, mut later) = (vec![vec![0_usize; band.len()]], windows);
        for slide in slides {
            later /= slide.windows as usize;
            let here =
                Vec::from_iter(band.clone().map(|window| (window / later) as i64 % slide.windows));
            let extend = |row: &[usize], tap| {
                Vec::from_iter(row.iter().zip(&here).map(|(&base, &window)| {
                    let at = slide.place(window, tap);
                    let inside = base != usize::MAX && (0..slide.len).contains(&at);
                    if inside { base * slide.len as usize + at as usize } else { usize::MAX }
                }))
            };
            table = table
                .iter()
                .flat_map(|row| (0..slide.kernel).map(|tap| extend(row, tap)))
                .collect();
        }
        each(band, &table)?;
    }
    Ok(())
}

/// `Conv` and `ConvTranspose`. One gathers values into patches, and the other adds patches up.
pub fn conv(call: &Call) -> Result<Array> {
    let (x, w, forward) = (call.input(0)?, call.input(1)?, call.operator() == "Conv");
    let &[first, depth, ref kernel @ ..] = w.shape() else {
        return Err("the weights have too few axes".into());
    };
    let stated = sizes(call.ints("kernel_shape"))?;
    ensure!(stated.is_empty() || stated == kernel, "kernel_shape differs from the weights");
    let (slides, groups) =
        (Slide::all(call, x, kernel)?, size(call.int("group").unwrap_or(1).into())?);
    ensure!(
        (1..=first).contains(&groups) && first % groups == 0,
        "the groups do not divide the channels"
    );
    let second = depth.saturating_mul(groups);
    let (batch, (channels, filters)) =
        (x.shape()[0], if forward { (second, first) } else { (first, second) });
    ensure!(x.shape()[1] == channels, "the weights do not fit the input's channels");
    let lens = slides.iter().map(|slide| if forward { slide.windows } else { slide.len } as usize);
    let shape = Vec::from_iter([batch, filters].into_iter().chain(lens));
    let total = count(&shape)?;
    // Each group of each image is a product of its own, with weights of `height` by `rows`.
    let (height, rows) = (first / groups, depth * count(kernel)?);
    let (from, to) = (count(&x.shape()[2..])?, count(&shape[2..])?);
    affordable(if forward { &shape } else { x.shape() }, rows)?;
    let mut y = Array3::zeros((batch * groups, filters / groups, to));
    if total > 0 && !x.values.is_empty() {
        bands(&slides, rows, |band, table| {
            let mut patches = Array2::zeros((rows, band.len()));
            for (part, mut y) in y.outer_iter_mut().enumerate() {
                let w = matrix(w.flat(), part % groups, height, rows)?;
                let x = matrix(x.flat(), part, channels / groups, from)?;
                if !forward {
                    general_mat_mul(1.0, &w.t(), &x.slice(s![.., band.clone()]), 0.0, &mut patches);
                }
                for (row, mut patch) in patches.outer_iter_mut().enumerate() {
                    let (channel, places) = (row / table.len(), &table[row % table.len()]);
                    let pairs = patch.as_slice_mut().unwrap_or_default().iter_mut().zip(places);
                    if forward {
                        let x = x.row(channel).to_slice().unwrap_or_default();
                        pairs.for_each(|(value, &at)| *value = x.get(at).copied().unwrap_or(0.0));
                    } else {
                        let y = y.row_mut(channel).into_slice().unwrap_or_default();
                        pairs.filter(|&(_, &at)| at < to).for_each(|(value, &at)| y[at] += *value);
                    }
                }
                if forward {
                    general_mat_mul(1.0, &w, &patches, 0.0, &mut y.slice_mut(s![.., band.clone()]));
                }
            }
            Ok(())
        })?;
    }
    let mut y = Array::new(x.dtype, &shape, y.into_raw_vec_and_offset().0)?;
    if let Some(bias) = call.optional(2) {
        ensure!(bias.shape() == [filters], "it needs a bias for each channel");
        y.values += &bias.aligned(1, shape.len())?.values;
    }
    Ok(y)
}
