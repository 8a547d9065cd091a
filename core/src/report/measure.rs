//! The first pass over an update, for a task with a norm bound.

use super::stream::{dequantize, difference};
use super::{Quantization, Report};
use crate::Error;
use crate::dtype::Float;

impl Report<'_> {
    /// Measures the next values, before the first push. Once all the layout's have been measured, the
    /// pushes scale the same values down to the task's norm bound; a shorter update stays as it is.
    /// In a task without a bound this does nothing.
    #[inline(never)]
    pub fn measure<F: Float>(&mut self, values: &[F]) -> Result<(), Error> {
        self.measure_each(values.len(), &mut values.iter().copied())
    }

    /// The same for what [`push_difference`](Self::push_difference) sends.
    pub fn measure_difference<F: Float>(&mut self, values: &[F], base: &[F]) -> Result<(), Error> {
        let passes = !self.draft.contents.has_scalars();
        let subtract = |pair| difference(pair, passes);
        self.measure_each(common_len(values, base), &mut values.iter().zip(base).map(subtract))
    }

    /// The same for what [`push_quantized`](Self::push_quantized) sends.
    pub fn measure_quantized(
        &mut self,
        values: &[i8],
        Quantization { scale, zero_point }: Quantization,
    ) -> Result<(), Error> {
        let mut floats = values.iter().map(|&value| dequantize(scale, value, zero_point));
        self.measure_each(values.len(), &mut floats)
    }

    /// The same for what [`push_quantized_difference`](Self::push_quantized_difference) sends.
    pub fn measure_quantized_difference(
        &mut self,
        values: &[i8],
        base: &[i8],
        scale: f32,
    ) -> Result<(), Error> {
        let mut floats = values.iter().zip(base).map(|(&a, &b)| dequantize(scale, a, b));
        self.measure_each(common_len(values, base), &mut floats)
    }

    #[inline(never)]
    fn measure_each<F: Float>(
        &mut self,
        len: usize,
        values: &mut dyn Iterator<Item = F>,
    ) -> Result<(), Error> {
        if self.failure.is_none() && self.draft.norm_bound() != 0 && len != 0 {
            self.failure = self.add_squares(len, values).err();
        }
        self.failure.map_or(Ok(()), Err)
    }

    fn add_squares<F: Float>(
        &mut self,
        len: usize,
        values: &mut dyn Iterator<Item = F>,
    ) -> Result<(), Error> {
        let left = (self.draft.values() - self.measured) as usize;
        if len > left || self.has_pushed() {
            return Err(Error::Length);
        }
        let scale = self.draft.measuring_scale(F::DTYPE)?;
        values.for_each(|value| self.squares.add(scale.nearest(value)));
        self.measured += len as u32;
        if len == left {
            self.draft.scale_to_bound(&self.squares);
        }
        Ok(())
    }
}

/// More than any layout has, if they differ.
fn common_len<V>(values: &[V], base: &[V]) -> usize {
    if values.len() == base.len() { values.len() } else { usize::MAX }
}
