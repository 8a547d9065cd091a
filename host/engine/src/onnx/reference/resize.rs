//! `Resize` and `Upsample`, one axis after another.

use super::call::{axes, sizes, unknown};
use super::{Array, Call, Result};

/// A place this near to a half counts as a half, as in onnxruntime.
const TIE: f64 = 1e-6;

/// What becomes of one axis.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    old: f64,
    len: usize,
    scale: f64,
}

fn stretches(call: &Call, shape: &[usize]) -> Result<Vec<Stretch>> {
    let input = |index| call.optional(index).map_or(Vec::new(), |scales| scales.flat().to_vec());
    let scales = match (call.opset, call.node.attribute("scales")) {
        (..7, _) => vec![1.0, 1.0, call.float("height_scale", 0.0), call.float("width_scale", 0.0)],
        (..9, Some(scales)) => scales.floats.iter().map(|&scale| scale.into()).collect(),
        _ => input(if is_old(call) { 1 } else { 2 }),
    };
    let (lens, list) = (sizes(&call.integers(3).unwrap_or_default())?, call.ints("axes"));
    let axes = axes(list, if list.is_empty() { shape.len() } else { list.len() }, shape.len())?;
    let given = (scales.len(), lens.len());
    ensure!(
        [(axes.len(), 0), (0, axes.len())].contains(&given),
        "it needs a scale or a size for each axis"
    );
    ensure!(scales.iter().all(|&scale| scale as f32 > 0.0), "a scale is not positive");
    let ratios = lens.iter().zip(&axes).map(|(&len, &axis)| len as f64 / shape[axis] as f64);
    let shared = match call.text("keep_aspect_ratio_policy", "stretch") {
        "stretch" => None,
        "not_larger" => ratios.reduce(f64::min),
        "not_smaller" => ratios.reduce(f64::max),
        other => return unknown("policy", other),
    };
    let stretch = |(k, &axis): (usize, &usize)| {
        let old = shape[axis] as f64;
        // The products are in f32, so that 10 * 0.7 is 7.
        let (scale, len) = match (scales.get(k), shared) {
            (Some(&scale), _) => (f64::from(scale as f32), (scale as f32 * old as f32) as usize),
            (_, Some(scale)) => (scale, (scale as f32 * old as f32).round() as usize),
            _ => (lens[k] as f64 / old, lens[k]),
        };
        Stretch { axis, old, len, scale }
    };
    Ok(axes.iter().enumerate().map(stretch).collect())
}

/// These have no attributes for the coordinates, and do as onnxruntime does.
fn is_old(call: &Call) -> bool {
    call.opset < 11 || call.operator() == "Upsample"
}

/// Where in the input a place of the output lies. `round` comes in where onnxruntime rounds to f32.
fn origin(mode: &str, stretch: Stretch, round: fn(f64) -> f64) -> Result<Box<dyn Fn(f64) -> f64>> {
    let (old, len, scale) = (stretch.old, stretch.len as f64, round(stretch.scale));
    Ok(match mode {
        "pytorch_half_pixel" | "align_corners" if len <= 1.0 => Box::new(|_| 0.0),
        "half_pixel" | "pytorch_half_pixel" => {
            Box::new(move |i| round(round((i + 0.5) / scale) - 0.5))
        }
        "half_pixel_symmetric" => {
            let offset = round(old / 2.0 * round(1.0 - round(len / round(scale * old))));
            Box::new(move |i| round(offset + (i + 0.5) / scale - 0.5))
        }
        "align_corners" => Box::new(move |i| round(round(i * (old - 1.0)) / (len - 1.0))),
        "asymmetric" => Box::new(move |i| round(i / scale)),
        other => return unknown("coordinate mode", other),
    })
}

pub fn resize(call: &Call) -> Result<Array> {
    let mut x = call.input(0)?.clone();
    let default = if is_old(call) { "asymmetric" } else { "half_pixel" };
    let coordinates = call.text("coordinate_transformation_mode", default);
    for stretch in stretches(call, x.shape())? {
        let Stretch { axis, old, len, scale } = stretch;
        ensure!(old > 0.0 || len == 0, "an empty axis cannot grow");
        let inside = move |at: f64| at.min(old - 1.0) as usize;
        x = match call.text("mode", "nearest") {
            "nearest" => {
                let default = match is_old(call) {
                    true if scale < 1.0 => "ceil",
                    true => "floor",
                    false => "round_prefer_floor",
                };
                let whole: fn(f64) -> f64 = match call.text("nearest_mode", default) {
                    "round_prefer_floor" => |at| (at - 0.5 - TIE).ceil(),
                    "round_prefer_ceil" => |at| (at + 0.5 + TIE).floor(),
                    "floor" => f64::floor,
                    "ceil" => f64::ceil,
                    other => return unknown("nearest mode", other),
                };
                // In f32, so that a place on the line between two falls as in onnxruntime.
                let origin = origin(coordinates, stretch, |x| (x as f32).into())?;
                if scale == 1.0 {
                    x
                } else {
                    x.pick(axis, len, |i| inside(whole(origin(i as f64))))?
                }
            }
            mode @ ("linear" | "bilinear" | "cubic") => {
                let (is_cubic, a) = (mode == "cubic", call.float("cubic_coeff_a", -0.75));
                let weigh = move |d: f64| match is_cubic {
                    false => 1.0 - d,
                    true if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
                    true => ((a * d - 5.0 * a) * d + 8.0 * a) * d - 4.0 * a,
                };
                let origin = origin(coordinates, stretch, |x| x)?;
                let reach = if call.flag("antialias") { scale.recip().max(1.0) } else { 1.0 };
                let (exclude, side) =
                    (call.flag("exclude_outside"), if is_cubic { 2.0 * reach } else { reach });
                let sources = |i| {
                    let center = origin(i as f64);
                    // Weights of 0 are left out, since they would turn an infinity into NaN.
                    let taps = ((center - side).ceil() as i64..=(center + side).floor() as i64)
                        .map(move |at| (at as f64, weigh((at as f64 - center).abs() / reach)))
                        .filter(move |&(at, weight)| {
                            weight != 0.0 && (!exclude || (0.0..old).contains(&at))
                        });
                    let total: f64 = taps.clone().map(|(_, weight)| weight).sum();
                    taps.map(move |(at, weight)| (inside(at), weight / total))
                };
                if scale == 1.0 {
                    x
                } else {
                    x.along(axis, len, 0.0, sources, |y, x, weight| y + weight * x)?
                }
            }
            other => return unknown("mode", other),
        };
    }
    Ok(x)
}
