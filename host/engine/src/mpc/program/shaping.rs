//! Operations that only move values.

use std::ops::{Bound, RangeBounds};
use std::rc::Rc;

use super::Shared;
use super::node::{Op, Public};
use crate::kernel::SecretWords;
use crate::mpc::Error;
use crate::mpc::algebra::Linear;
use crate::mpc::error::ensure_shape;
use crate::tensor;

impl<'p> Shared<'p> {
    /// The same values, in row-major order, in another shape.
    pub fn reshape(self, shape: &[usize]) -> Result<Self, Error> {
        let old = self.checked()?.shape();
        let fits = tensor::count(shape)? == old.iter().product::<usize>();
        ensure_shape!(fits, "cannot reshape {old:?} to {shape:?}");
        self.rearrange(Linear::Reshape, shape.into())
    }

    /// Exchanges the last two axes. A vector or a scalar stays as it is.
    pub fn transpose(self) -> Result<Self, Error> {
        let mut axes: Vec<_> = (0..self.shape().len()).collect();
        if let [.., rows, columns] = axes.as_mut_slice() {
            std::mem::swap(rows, columns);
        }
        self.permute(&axes)
    }

    /// Puts the axes in this order.
    pub fn permute(self, axes: &[usize]) -> Result<Self, Error> {
        let old = self.checked()?.shape();
        let all = self.falling_axes(axes.iter().copied())?.len() == old.len();
        ensure_shape!(all, "{axes:?} is no order of the axes of {old:?}");
        self.rearrange(Linear::Permute(axes.into()), axes.iter().map(|&axis| old[axis]).collect())
    }

    /// The part within `range` along `axis`.
    pub fn slice(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self, Error> {
        self.slice_by(axis, range, 1)
    }

    /// Every `step`th of that part; from its end backwards if `step` is negative.
    pub fn slice_by(
        self,
        axis: usize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self, Error> {
        self.checked()?.falling_axes([axis])?;
        let mut shape = self.shape();
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => shape[axis],
        };
        let inside = start <= end && end <= shape[axis];
        ensure_shape!(inside, "{start}..{end} is not within axis {axis} of {shape:?}");
        ensure_shape!(step != 0, "a slice cannot have a step of 0");
        shape[axis] = (end - start).div_ceil(step.unsigned_abs());
        // A step beyond the end means the same as one that just reaches it.
        let reach = (end - start).max(1) as isize;
        self.rearrange(Linear::Slice { axis, start, end, step: step.clamp(-reach, reach) }, shape)
    }

    /// What lies at each of `places` along `axis`, or else zeros. They must be within it.
    pub(crate) fn take(self, axis: usize, places: Vec<Option<usize>>) -> Result<Self, Error> {
        let mut shape = self.checked()?.shape();
        shape[axis] = places.len();
        self.rearrange(Linear::Take { axis, places }, shape)
    }

    /// Joins `parts` along `axis`. They must agree on every other axis.
    pub fn concatenate(parts: &[Self], axis: usize) -> Result<Self, Error> {
        ensure_shape!(!parts.is_empty(), "there is nothing to concatenate");
        let (first, mut shape) = (parts[0], parts[0].checked()?.shape());
        first.falling_axes([axis])?;
        for &part in &parts[1..] {
            let other = first.and(part)?[1].shape();
            let fits = other.len() == shape.len()
                && (0..shape.len()).all(|at| at == axis || shape[at] == other[at]);
            ensure_shape!(fits, "cannot join {:?} and {other:?} along axis {axis}", first.shape());
            shape[axis] += other[axis];
        }
        let bound = parts.iter().map(|part| part.units()).max().unwrap_or(0);
        first.program.push("a value", Op::Linear(Linear::Concatenate { axis }), parts, shape, bound)
    }

    /// A public tensor is rearranged at once, so that it stays public.
    pub(super) fn rearrange(self, linear: Linear, shape: Vec<usize>) -> Result<Self, Error> {
        let old = self.shape();
        if matches!(linear, Linear::Reshape) && shape == old {
            return Ok(self);
        }
        let moved = |words: &[u64]| {
            Rc::unwrap_or_clone(linear.apply(
                vec![(&old, Rc::new(SecretWords::copy_of(words)))],
                &shape,
                false,
            ))
        };
        match self.op() {
            Op::Public(words) => {
                return self.program.push_public(Public::new(moved(words.words())), shape);
            }
            Op::Numbers(numbers) => {
                let bits = moved(bytemuck::cast_slice(&numbers.values));
                return self.program.numbers(&shape, bytemuck::cast_slice(&bits).to_vec().into());
            }
            _ => (),
        }
        let owner = self.read(|node| node.owner);
        let moved =
            self.program.push("a value", Op::Linear(linear), &[self], shape, self.units())?;
        Ok(Self { finer: self.finer, ..moved.edit(|node| node.owner = owner) })
    }

    /// Checks `axes`, and sorts them so that removing one does not move the next.
    pub(super) fn falling_axes(
        self,
        axes: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<usize>, Error> {
        let (shape, mut checked) = (self.shape(), Vec::new());
        for axis in axes {
            ensure_shape!(axis < shape.len(), "the shape {shape:?} has no axis {axis}");
            ensure_shape!(!checked.contains(&axis), "axis {axis} is named twice");
            checked.push(axis);
        }
        checked.sort_unstable_by(|a, b| b.cmp(a));
        Ok(checked)
    }
}
