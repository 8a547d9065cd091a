//! Operations that each party applies to its own shares, without a message.

use std::rc::Rc;

use bytemuck::Pod;
use ndarray::{Axis, Slice};
use serde::Serialize;

use super::{view, view_mut};
use crate::kernel::{SecretWords, Wide};

#[derive(Clone, Serialize)]
pub enum Linear {
    Add,
    Subtract,
    Sum {
        axis: usize,
    },
    Reshape,
    Permute(Vec<usize>),
    Slice {
        axis: usize,
        start: usize,
        end: usize,
        step: isize,
    },
    Concatenate {
        axis: usize,
    },
    Take {
        axis: usize,
        places: Vec<Option<usize>>,
    },
    /// Adds each value to the place that a `Take` would have had it from.
    Scatter {
        axis: usize,
        places: Vec<Option<usize>>,
    },
}

/// A word or a wide value.
pub trait Term: Pod {
    fn added(self, other: Self) -> Self;
    fn negated(self) -> Self;
}

impl Term for u64 {
    fn added(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    fn negated(self) -> Self {
        self.wrapping_neg()
    }
}

impl Term for Wide {
    fn added(self, other: Self) -> Self {
        self.plus(other.get())
    }

    fn negated(self) -> Self {
        Self::new(self.get().wrapping_neg())
    }
}

impl Linear {
    /// Takes each operand with its shape, and gives a result of `shape`.
    pub fn apply(
        &self,
        mut operands: Vec<(&[usize], Rc<SecretWords>)>,
        shape: &[usize],
        are_wide: bool,
    ) -> Rc<SecretWords> {
        if let Self::Reshape = self {
            return operands.remove(0).1;
        }
        let mut words = SecretWords::zeros(shape.iter().product::<usize>() << u8::from(are_wide));
        match are_wide {
            true => self.fill::<Wide>(&operands, shape, Wide::all_mut(&mut words)),
            false => self.fill::<u64>(&operands, shape, &mut words),
        }
        Rc::new(words)
    }

    fn fill<T: Term>(
        &self,
        operands: &[(&[usize], Rc<SecretWords>)],
        shape: &[usize],
        zeros: &mut [T],
    ) {
        let values = |place: usize| bytemuck::cast_slice::<_, T>(&operands[place].1);
        let (old, operand) = (operands[0].0, |place: usize| view(operands[place].0, values(place)));
        let (x, mut result) = (operand(0), view_mut(shape, zeros));
        match *self {
            Self::Add => {
                result.assign(&x);
                result.zip_mut_with(&operand(1), |z, &y| *z = z.added(y));
            }
            Self::Subtract => {
                result.assign(&x);
                result.zip_mut_with(&operand(1), |z, &y| *z = z.added(y.negated()));
            }
            Self::Sum { axis } => scatter(old, axis, |_| Some(0), values(0), zeros),
            Self::Scatter { axis, ref places } => {
                scatter(old, axis, |at| places[at], values(0), zeros)
            }
            Self::Take { axis, ref places } => take(old, axis, places, values(0), zeros),
            Self::Reshape => unreachable!("it moves no word"),
            Self::Permute(ref axes) => result.assign(&x.permuted_axes(axes.as_slice())),
            Self::Slice { axis, start, end, step } => {
                result.assign(&x.slice_axis(Axis(axis), Slice::from(start..end).step_by(step)));
            }
            Self::Concatenate { axis } => {
                for operand in (0..operands.len()).map(operand) {
                    let (mut part, rest) = result.split_at(Axis(axis), operand.len_of(Axis(axis)));
                    part.assign(&operand);
                    result = rest;
                }
            }
        }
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

/// Adds what lies at each place along `axis` of `x` to its `target` in `sums`. It reads `x` once, in order.
fn scatter<T: Term>(
    shape: &[usize],
    axis: usize,
    target: impl Fn(usize) -> Option<usize>,
    x: &[T],
    sums: &mut [T],
) {
    if x.is_empty() || sums.is_empty() {
        return;
    }
    let (blocks, inner): (usize, usize) =
        (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
    for (sums, block) in
        sums.chunks_exact_mut(sums.len() / blocks).zip(x.chunks_exact(shape[axis] * inner))
    {
        for (place, row) in block.chunks_exact(inner).enumerate() {
            match (row, target(place)) {
                (&[only], Some(target)) => sums[target] = sums[target].added(only),
                (row, Some(target)) => sums[target * inner..]
                    .iter_mut()
                    .zip(row)
                    .for_each(|(sum, &x)| *sum = sum.added(x)),
                (_, None) => (),
            }
        }
    }
}
