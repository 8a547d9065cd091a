//! Values of a model that are not finite, and so never travel.

use crate::tensor::Tensors;
use crate::{Result, ensure};

/// Where the `base` is not finite, as a mask of `-inf` is, the model stays as it is, and zeros are sent. Returns
/// the base with zeros there too.
pub(crate) fn without_constants(tensors: &mut Tensors, base: &Tensors) -> Result<Tensors> {
    let mut finite = Tensors::new();
    for (name, tensor) in tensors {
        let places = base[name].not_finite();
        if !places.is_empty() {
            let is_kept = |(own, base): (f64, f64)| {
                base.is_finite() || own == base || own == 0.0 || own.is_nan()
            };
            ensure!(
                Input,
                tensor.values().zip(base[name].values()).all(is_kept),
                "tensor {name:?}: a value that is not finite in the model must stay as it is"
            );
            *tensor = tensor.with_at(&places, None).into_owned();
        }
        finite.insert(name.clone(), base[name].with_at(&places, None).into_owned());
    }
    Ok(finite)
}
