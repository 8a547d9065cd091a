//! Operations that each party applies to its own shares, without a message.

use std::rc::Rc;

use ndarray::{Axis, Slice};
use serde::Serialize;

use super::{view, view_mut};
use crate::kernel::SecretWords;

#[derive(Clone, Serialize)]
pub enum Linear {
    Add,
    Subtract,
    Sum { axis: usize },
    Reshape,
    Permute(Vec<usize>),
    Slice { axis: usize, start: usize, end: usize, step: isize },
    Concatenate { axis: usize },
    Take { axis: usize, places: Vec<Option<usize>> },
}

impl Linear {
    /// Takes each operand with its shape, and gives a result of `shape`.
    pub fn apply(
        &self,
        mut operands: Vec<(&[usize], Rc<SecretWords>)>,
        shape: &[usize],
    ) -> Rc<SecretWords> {
        if let Self::Reshape = self {
            return operands.remove(0).1;
        }
        let operands: Vec<_> = operands.iter().map(|(shape, words)| view(shape, words)).collect();
        let mut words = SecretWords::zeros(shape.iter().product());
        let (x, mut result) = (operands[0].view(), view_mut(shape, &mut words));
        match *self {
            Self::Add => {
                result.assign(&x);
                result.zip_mut_with(&operands[1], |z, &y| *z = z.wrapping_add(y));
            }
            Self::Subtract => {
                result.assign(&x);
                result.zip_mut_with(&operands[1], |z, &y| *z = z.wrapping_sub(y));
            }
            Self::Sum { axis } => sum(x.shape(), axis, x.to_slice().unwrap_or(&[]), &mut words),
            Self::Take { axis, ref places } => {
                take(x.shape(), axis, places, x.to_slice().unwrap_or(&[]), &mut words)
            }
            Self::Reshape => unreachable!("it moves no word"),
            Self::Permute(ref axes) => result.assign(&x.permuted_axes(axes.as_slice())),
            Self::Slice { axis, start, end, step } => {
                result.assign(&x.slice_axis(Axis(axis), Slice::from(start..end).step_by(step)));
            }
            Self::Concatenate { axis } => {
                for operand in &operands {
                    let (mut part, rest) = result.split_at(Axis(axis), operand.len_of(Axis(axis)));
                    part.assign(operand);
                    result = rest;
                }
            }
        }
        Rc::new(words)
    }
}

/// Copies what lies at each of `places` along `axis` of `x`, and leaves the rest of `taken` as it is.
pub fn take<T: Copy>(
    shape: &[usize],
    axis: usize,
    places: &[Option<usize>],
    x: &[T],
    taken: &mut [T],
) {
    if x.is_empty() || taken.is_empty() {
        return;
    }
    let inner: usize = shape[axis + 1..].iter().product();
    for (taken, block) in
        taken.chunks_exact_mut(places.len() * inner).zip(x.chunks_exact(shape[axis] * inner))
    {
        for (row, place) in taken.chunks_exact_mut(inner).zip(places) {
            match (row, *place) {
                ([only], Some(place)) => *only = block[place],
                (row, Some(place)) => row.copy_from_slice(&block[place * inner..][..inner]),
                (_, None) => (),
            }
        }
    }
}

/// Reads `x` once, in order, whichever the axis.
fn sum(shape: &[usize], axis: usize, x: &[u64], sums: &mut [u64]) {
    if x.is_empty() {
        return;
    }
    let inner: usize = shape[axis + 1..].iter().product();
    for (sums, block) in sums.chunks_exact_mut(inner).zip(x.chunks_exact(shape[axis] * inner)) {
        for row in block.chunks_exact(inner) {
            sums.iter_mut().zip(row).for_each(|(sum, &x)| *sum = sum.wrapping_add(x));
        }
    }
}
