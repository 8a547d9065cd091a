//! The collector's side of [patches](hushsum_core::patch): a model rounded to 8 bits a value, and the ways to it.

use hushsum_core::layout::Role;
use hushsum_core::patch::{GROUP, Grid, MAX_CODE, Patcher, TYPES};
use hushsum_core::task::UpdateKind;
use hushsum_core::wire::Digest;

use super::{Entry, Error, Layout, Published, Task};
use crate::tensor::{Tensor, Tensors};

/// Biases and gains suffer most from rounding. They stay whole if they are at most one in so many values.
const VECTORS_KEPT: u64 = 32;

/// The largest magnitude of a difference.
const MAX_STEPS: f64 = 7.0;

impl Task {
    /// The `model` as devices get it, which with 32 `bits` is [exact](Layout::publish). With 8, its trained values are rounded so
    /// that devices can fetch a byte for each. With 4, those who hold the `earlier` published bytes need only half a byte.
    /// Each rounding starts from `model` itself, so its errors do not add up.
    pub fn publish(&self, model: &Tensors, bits: u8, earlier: &[u8]) -> Result<Published, Error> {
        match bits {
            32 => self.layout().publish(model),
            4 | 8 if self.fields().update == UpdateKind::Weights => Err(Error::Plan(
                "option `model_bits` would round the training's progress away in a task of weights",
            )),
            4 | 8 => self.layout().publish_compact(model, (bits == 4).then_some(earlier)),
            _ => Err(Error::Plan("option `model_bits` is 4, 8 or 32")),
        }
    }
}

impl Layout {
    fn publish_compact(&self, model: &Tensors, earlier: Option<&[u8]>) -> Result<Published, Error> {
        let mut bytes = self.publish(model)?.into_bytes();
        let earlier = earlier.filter(|earlier| earlier.len() == bytes.len());
        let apply = |patch: &[u8], bytes: &mut [u8]| Patcher::new(bytes, true).push(patch);
        let Some(earlier) = earlier else {
            let whole = self.patch(model, None)?;
            apply(&whole, &mut bytes)?;
            return Ok(Published::new(bytes).with_patches(&whole, None));
        };
        let difference = self.patch(model, Some(earlier))?;
        bytes.copy_from_slice(earlier);
        apply(&difference, &mut bytes)?;
        // These values are on a grid already, so they are kept exactly.
        let whole = self.patch(&self.unpack(&bytes)?, None)?;
        Ok(Published::new(bytes).with_patches(&whole, Some((Digest::of(earlier), &difference))))
    }

    fn patch(&self, model: &Tensors, mut earlier: Option<&[u8]>) -> Result<Vec<u8>, Error> {
        let is_vector = |entry: &&Entry| entry.role == Role::Trained && entry.shape.len() < 2;
        let vectors: u64 =
            self.entries().iter().filter(is_vector).map(|entry| entry.values() as u64).sum();
        let keeps_vectors = vectors * VECTORS_KEPT <= self.values().into();
        let mut patch = Vec::new();
        for entry in self.entries() {
            let tensor = entry.find(model)?;
            let base =
                earlier.as_mut().and_then(|earlier| earlier.split_off(..tensor.bytes().len()));
            let is_rounded = entry.role == Role::Trained && !(keeps_vectors && is_vector(&entry));
            match is_rounded.then(|| codes(tensor, base)).flatten() {
                Some(run) => patch.extend(run),
                None => {
                    for bytes in tensor.bytes().chunks(u32::MAX as usize) {
                        patch.extend(head(0, bytes.len()).chain(bytes.iter().copied()));
                    }
                }
            }
        }
        Ok(patch)
    }
}

fn head(kind: usize, count: usize) -> impl Iterator<Item = u8> {
    [kind as u8].into_iter().chain((count as u32).to_le_bytes())
}

/// The run for `tensor`; `None` if a value is not finite, or too large for any grid.
fn codes(tensor: &Tensor, mut base: Option<&[u8]>) -> Option<Vec<u8>> {
    let (dtype, mut values) = (tensor.dtype(), tensor.values());
    let kind = 1 + TYPES.iter().position(|&it| it == dtype)? + base.map_or(0, |_| TYPES.len());
    let (mut run, mut group) =
        (Vec::from_iter(head(kind, values.len())), Vec::with_capacity(GROUP));
    while values.len() != 0 {
        group.clear();
        group.extend(values.by_ref().take(GROUP));
        let exponent = fit(&group, MAX_CODE.into())?.max(*Grid::exponents(dtype).start());
        let grid = Grid::new(dtype, exponent)?;
        group.iter_mut().for_each(|value| *value = libm::scalbn(*value, -exponent));
        let Some(base) = &mut base else {
            run.extend(((exponent << 3) as i16).to_le_bytes());
            run.extend(group.iter().map(|code| code.round_ties_even() as i8 as u8));
            continue;
        };
        let held = base.split_off(..group.len() * dtype.bytes())?.chunks(dtype.bytes());
        group.iter_mut().zip(held).for_each(|(code, held)| *code -= f64::from(grid.code(held)));
        let shift = fit(&group, MAX_STEPS)?.max(0);
        let half = |change: &f64| libm::scalbn(*change, -shift).round_ties_even() as i8 as u8 & 15;
        run.extend(((exponent << 3 | shift) as i16).to_le_bytes());
        run.extend(group.chunks(2).map(|pair| half(&pair[0]) | pair.get(1).map_or(0, half) << 4));
    }
    Some(run)
}

/// The least power of two under which the `values` round to no more than `most`.
fn fit(values: &[f64], most: f64) -> Option<i32> {
    let peak = values
        .iter()
        .try_fold(0f64, |peak, value| value.is_finite().then(|| peak.max(value.abs())))?;
    Some(if peak == 0.0 { i32::MIN } else { libm::frexp(peak / (most + 0.5)).1 })
}
