//! Tensors of 8-bit integers that stand for floats, by way of the scales beside them.

use ndarray::{ArrayD, Axis, IxDyn};

use super::{DType, Error, Tensor, Tensors};

/// How exporters end the names of the codes, the scales and the zero points.
const ENDINGS: [[&str; 3]; 4] = [
    ["", "_scale", "_zero_point"],
    ["", ".scale", ".zero_point"],
    ["_quantized", "_scale", "_zero_point"],
    ["._data", "._scale", "._zeropoint"],
];

/// Puts `scale * (code - zero point)` as f32 in the place of each such tensor that is `wanted`, and drops its scales
/// and zero points. Returns their names.
pub(crate) fn dequantize(
    tensors: &mut Tensors,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<String>, Error> {
    let mut names = Vec::from_iter(tensors.keys().cloned());
    names.retain(|name| {
        matches!(tensors[name].dtype(), DType::I8 | DType::U8)
            && !name.ends_with("point")
            && wanted(name)
    });
    let mut done = Vec::new();
    for name in names {
        let beside = |[codes, scales, zeros]: [&str; 3]| {
            let stem = name.strip_suffix(codes)?;
            let scales = [stem, scales].concat();
            tensors.get(&scales)?.dtype().is_float().then(|| [scales, [stem, zeros].concat()])
        };
        let Some([scales, zeros]) = ENDINGS.into_iter().find_map(beside) else { continue };
        let codes = &tensors[&name];
        let spread = |own: &Tensor| {
            spread(own, codes.shape())
                .ok_or_else(|| Error::Scales(own.shape().into()).in_tensor(&name))
        };
        let (factors, offsets) =
            (spread(&tensors[&scales])?, tensors.get(&zeros).map(spread).transpose()?);
        let offsets = offsets.into_iter().flatten().chain(std::iter::repeat(0.0));
        let values = codes
            .values()
            .zip(factors)
            .zip(offsets)
            .map(|((code, factor), zero)| factor * (code - zero));
        let floats = Tensor::from_f64(DType::F32, codes.shape(), values)
            .map_err(|error| error.in_tensor(&name))?;
        tensors.retain(|other, _| *other != scales && *other != zeros);
        tensors.insert(name.clone(), floats);
        done.push(name);
    }
    Ok(done)
}

/// Repeats each of the `scales` over its block of a tensor of this `shape`. Their axes are the tensor's first.
fn spread(scales: &Tensor, shape: &[usize]) -> Option<ArrayD<f64>> {
    let mut own = if scales.values().len() == 1 { Vec::new() } else { scales.shape().to_vec() };
    let fits = |(&count, &size): (&usize, &usize)| count != 0 && size % count == 0;
    if own.len() > shape.len()
        || !own.iter().zip(shape).all(fits)
        || (own.len() == 1 && shape.len() > 1 && own[0] != shape[0])
    {
        return None;
    }
    own.resize(shape.len(), 1);
    let mut spread = ArrayD::from_shape_vec(IxDyn(&own), scales.values().collect()).ok()?;
    for (axis, (&count, &size)) in own.iter().zip(shape).enumerate() {
        spread =
            spread.select(Axis(axis), &Vec::from_iter((0..size).map(|at| at / (size / count))));
    }
    Some(spread.as_standard_layout().into_owned())
}
