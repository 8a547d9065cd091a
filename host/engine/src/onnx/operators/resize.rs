//! `Resize` and the older `Upsample`, one axis after another.

use crate::onnx::call::{self, Call};
use crate::onnx::error::{Result, invalid, require};
use crate::onnx::value::{Known, Value, sized};
use crate::tensor::DType;

#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    old: usize,
    new: usize,
    /// It need not be `new / old`.
    scale: f64,
}

pub fn resize<'p>(call: &Call<'_, 'p>) -> Result<Value<'p>> {
    let mut x = call.input(0)?.clone();
    for stretch in stretches(call, &x.shape())?
        .into_iter()
        .filter(|stretch| (stretch.new, stretch.scale) != (stretch.old, 1.0))
    {
        require!(stretch.old != 0 && stretch.new != 0, "axis {} is or becomes empty", stretch.axis);
        x = match call.text("mode") {
            Some("linear" | "cubic") if !call.dtype().is_float() => {
                return Err(invalid!("it cannot interpolate integers"));
            }
            Some("linear" | "cubic") => interpolate(call, &x, stretch)?,
            _ => x.take(stretch.axis, stretch.new, |i| Some(nearest(call, stretch, i)))?,
        };
    }
    Ok(x)
}

fn stretches(call: &Call<'_, '_>, shape: &[usize]) -> Result<Vec<Stretch>> {
    let axes = call::axes(call.ints("axes", usize::MAX)?, shape.len())?;
    let given = |place| {
        Ok::<_, crate::onnx::Error>(
            call.setting(if place == 1 { "scales" } else { "" }, place)?
                .filter(|values| !values.is_empty()),
        )
    };
    let (values, are_sizes) = match (given(if call.opset < 11 { 1 } else { 2 })?, given(3)?) {
        (Some(scales), None) => (scales, false),
        (None, Some(sizes)) => (sizes, true),
        _ => return Err(invalid!("it needs either scales or sizes")),
    };
    require!(
        values.len() == axes.len() && values.iter().all(|&value| value > 0.0 && value.is_finite()),
        "it needs a positive scale or size for each of {} axes",
        axes.len()
    );
    let ratios = || axes.iter().zip(&values).map(|(&axis, size)| size / shape[axis] as f64);
    let common = match call.text("keep_aspect_ratio_policy") {
        Some("not_larger") => ratios().reduce(f64::min),
        Some("not_smaller") => ratios().reduce(f64::max),
        _ => None,
    };
    let stretch = |(&axis, &value): (&usize, &f64)| {
        let old = shape[axis] as f64;
        let (new, scale) = match common {
            // As a product of two f32, ten times 0.7 is 7.
            _ if !are_sizes => (f64::from((old * value) as f32).floor(), value),
            Some(scale) => ((old * scale).round(), scale),
            None => (value, value / old),
        };
        Ok(Stretch { axis, old: shape[axis], new: call::size(new as i64)?, scale })
    };
    axes.iter().zip(&values).map(stretch).collect()
}

/// Where in the input the output's place `i` lies.
fn source(call: &Call<'_, '_>, Stretch { old, new, scale, .. }: Stretch, i: usize) -> f64 {
    let ([old, new, i], default) = (
        [old, new, i].map(|n| n as f64),
        if call.opset < 11 { "asymmetric" } else { "half_pixel" },
    );
    match call.text("coordinate_transformation_mode").unwrap_or(default) {
        "asymmetric" => i / scale,
        "align_corners" | "pytorch_half_pixel" if new == 1.0 => 0.0,
        "align_corners" => i * (old - 1.0) / (new - 1.0),
        "half_pixel_symmetric" => (old - new / scale) / 2.0 + (i + 0.5) / scale - 0.5,
        _ => (i + 0.5) / scale - 0.5,
    }
}

fn nearest(call: &Call<'_, '_>, stretch: Stretch, i: usize) -> usize {
    // Scales are f32, so more digits would only push a place off a whole number or a half.
    let place = f64::from(source(call, stretch, i) as f32);
    // Opset 10 does not say how to round, so this follows onnxruntime.
    let default = match (call.opset, stretch.scale < 1.0) {
        (11.., _) => "round_prefer_floor",
        (_, true) => "ceil",
        (_, false) => "floor",
    };
    let place = match call.text("nearest_mode").unwrap_or(default) {
        "floor" => place.floor(),
        "ceil" => place.ceil(),
        "round_prefer_ceil" => (place + 0.5).floor(),
        _ => (place - 0.5).ceil(),
    };
    (place as usize).min(stretch.old - 1)
}

/// What a neighbour weighs at this `distance`: a triangle, or the cubic of Keys.
fn kernel(call: &Call<'_, '_>, distance: f64) -> f64 {
    let a = call.float("cubic_coeff_a", -0.75);
    match (call.text("mode"), distance) {
        (Some("linear"), _) => (1.0 - distance).max(0.0),
        (_, ..1.0) => 1.0 + distance * distance * ((a + 2.0) * distance - a - 3.0),
        (_, ..2.0) => a * (distance - 1.0) * (distance - 2.0) * (distance - 2.0),
        _ => 0.0,
    }
}

/// Each output is a mean under the kernel, which antialiasing widens.
fn interpolate<'p>(call: &Call<'_, 'p>, x: &Value<'p>, stretch: Stretch) -> Result<Value<'p>> {
    let Stretch { axis, old, new, scale } = stretch;
    let radius = if call.int("antialias", 0) != 0 { scale.recip().max(1.0) } else { 1.0 };
    let reach = if call.text("mode") == Some("cubic") { 2.0 * radius } else { radius };
    let (taps, last) = (2 * call::size(reach.ceil() as i64)?, (old - 1) as f64);
    let (mut places, mut weights) = (Vec::with_capacity(sized(&[new, taps])?), Vec::new());
    for centre in (0..new).map(|i| source(call, stretch, i)) {
        let near = (0..taps).map(|tap| centre.floor() + (tap + 1) as f64 - (taps / 2) as f64);
        let weight = |place: f64| match call.int("exclude_outside", 0) != 0
            && !(0.0..=last).contains(&place)
        {
            true => 0.0,
            false => kernel(call, (place - centre).abs() / radius),
        };
        let total: f64 = near.clone().map(weight).sum();
        places.extend(near.clone().map(|place| place.clamp(0.0, last) as usize));
        weights.extend(near.map(|place| weight(place) / total));
    }
    let unfolded =
        x.take(axis, new * taps, |i| Some(places[i]))?.regroup(axis..axis + 1, &[new, taps])?;
    let shape = [&[new, taps][..], &vec![1; x.rank() - axis - 1]].concat();
    let terms =
        call.multiply(&unfolded.unrounded(), &Known::new(DType::F64, &shape, weights).into())?;
    call.sum(&terms, &[axis + 1])?.regroup(axis + 1..axis + 2, &[])
}
