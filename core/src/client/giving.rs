//! How firmware hands its tensors over.
//!
//! In answer to an event it may offer them all, in any order. The turn takes the one that it has asked for, and
//! passes over the others.

use core::ops::Range;

use bytemuck::Pod;

use super::Turn;
use super::reporting::Given;
use crate::Error;
use crate::dtype::{DType, Float};
use crate::layout::Role;
use crate::report::Quantization;
use crate::task::UpdateKind;

impl Turn<'_> {
    /// Offers the array in which the model's tensor of this `name` is kept, in the type of the model's file.
    pub fn store<V: Pod>(&mut self, name: impl AsRef<[u8]>, array: &mut [V]) -> Result<(), Error> {
        self.store_bytes(name.as_ref(), bytemuck::cast_slice_mut(array))
    }

    /// Offers the `trained` values of a tensor or a sum. A task of deltas needs the model's as the `base` of each
    /// trained tensor; one of weights does not use that, and one of gradients refuses it.
    pub fn give<F: Float + Pod>(
        &mut self,
        name: impl AsRef<[u8]>,
        trained: &[F],
        base: Option<&[F]>,
    ) -> Result<(), Error> {
        self.offer(name.as_ref(), &mut |reporting, role, update| {
            let base = base_for(trained, base, role, update)?;
            reporting.take(&Given {
                len: trained.len(),
                size: size_of::<F>(),
                arrays: [trained, base.unwrap_or_default()].map(bytemuck::cast_slice),
                form: &[F::DTYPE as u8],
                feed: &|report, at, sink| match (
                    cut(trained, &at),
                    base.map(|base| cut(base, &at)),
                    sink,
                ) {
                    (values, None, None) => report.measure(values),
                    (values, None, Some(sink)) => report.push(values, sink),
                    (values, Some(base), None) => report.measure_difference(values, base),
                    (values, Some(base), Some(sink)) => report.push_difference(values, base, sink),
                },
            })
        })
    }

    /// The same for 8-bit values, and a base that is quantized alike.
    pub fn give_quantized(
        &mut self,
        name: impl AsRef<[u8]>,
        trained: &[i8],
        base: Option<&[i8]>,
        quantization: Quantization,
    ) -> Result<(), Error> {
        let (scale, [a, b, c, d]) = (quantization.scale, quantization.scale.to_le_bytes());
        self.offer(name.as_ref(), &mut |reporting, role, update| {
            let base = base_for(trained, base, role, update)?.filter(|_| role == Role::Trained);
            reporting.take(&Given {
                len: trained.len(),
                size: 1,
                arrays: [trained, base.unwrap_or_default()].map(bytemuck::cast_slice),
                form: &[DType::I8 as u8, quantization.zero_point as u8, a, b, c, d],
                feed: &|report, at, sink| match (
                    cut(trained, &at),
                    base.map(|base| cut(base, &at)),
                    sink,
                ) {
                    (values, None, None) => report.measure_quantized(values, quantization),
                    (values, None, Some(sink)) => report.push_quantized(values, quantization, sink),
                    (values, Some(base), None) => {
                        report.measure_quantized_difference(values, base, scale)
                    }
                    (values, Some(base), Some(sink)) => {
                        report.push_quantized_difference(values, base, scale, sink)
                    }
                },
            })
        })
    }

    /// The same for the integers of a buffer or a sum.
    pub fn give_integers(&mut self, name: impl AsRef<[u8]>, values: &[i64]) -> Result<(), Error> {
        self.offer(name.as_ref(), &mut |reporting, _, _| {
            reporting.take(&Given {
                len: values.len(),
                size: 8,
                arrays: [bytemuck::cast_slice(values), &[]],
                form: &[DType::I64 as u8],
                feed: &|report, at, sink| {
                    sink.map_or(Ok(()), |sink| report.push(cut(values, &at), sink))
                },
            })
        })
    }
}

fn cut<'a, V>(values: &'a [V], at: &Range<usize>) -> &'a [V] {
    values.get(at.clone()).unwrap_or_default()
}

/// The base, if the report needs it.
#[inline(always)]
fn base_for<'a, V>(
    trained: &[V],
    base: Option<&'a [V]>,
    role: Role,
    update: UpdateKind,
) -> Result<Option<&'a [V]>, Error> {
    match (update, base, role) {
        (_, Some(base), _) if base.len() != trained.len() => Err(Error::Length),
        (UpdateKind::Delta, None, Role::Trained)
        | (UpdateKind::Gradient, Some(_), Role::Trained) => Err(Error::Base),
        (UpdateKind::Weights, _, Role::Trained) => Ok(None),
        _ => Ok(base),
    }
}
