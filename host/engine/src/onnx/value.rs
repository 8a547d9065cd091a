//! A value in a graph, in the clear or on shares, and the operations that only move its numbers.

use std::sync::Arc;

use super::MAX_VALUES;
use super::error::{Result, invalid, require};
use crate::mpc::{self, Shared};
use crate::tensor::{DType, Tensor};

#[derive(Clone)]
pub enum Value<'p> {
    Known(Known),
    Secret(Shared<'p>),
}

/// A constant, or a result that has reached the client.
#[derive(Clone)]
pub struct Known {
    pub shape: Vec<usize>,
    /// Row-major.
    pub values: Arc<Vec<f64>>,
    pub dtype: DType,
    /// Whether it comes from private weights. Then the values are right only for their owner, so nothing
    /// else may depend on them.
    pub is_private: bool,
}

/// The values in `shape`, unless it is too large.
pub fn sized(shape: &[usize]) -> Result<usize> {
    let most = shape.iter().try_fold(1usize, |values, &size| values.checked_mul(size.max(1)));
    require!(
        shape.len() <= 64 && most.is_some_and(|most| most <= MAX_VALUES),
        "a tensor has at most 2^28 values and 64 dimensions, and not the shape {shape:?}"
    );
    Ok(shape.iter().product())
}

impl Known {
    pub fn new(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        Self {
            shape: shape.into(),
            values: Arc::new(values.into_iter().collect()),
            dtype,
            is_private: false,
        }
    }

    pub fn scalar(value: f64) -> Self {
        Self::new(DType::F64, &[], [value])
    }

    /// `values` along `axis`, in a shape that broadcasts against `rank` axes.
    pub fn along(axis: usize, rank: usize, values: Vec<f64>) -> Self {
        Self::new(DType::F64, &shape_along(axis, rank, values.len()), values)
    }

    pub fn with(&self, shape: Vec<usize>, values: Vec<f64>) -> Self {
        Self { shape, values: values.into(), ..*self }
    }

    /// Its largest magnitude. A NaN is larger than all.
    pub fn peak(&self) -> f64 {
        f64::from_bits(self.values.iter().map(|x| x.abs().to_bits()).max().unwrap_or(0))
    }

    pub fn to_tensor(&self) -> Result<Tensor> {
        Ok(Tensor::new(&self.shape, &self.values)?)
    }
}

impl From<&Tensor> for Known {
    fn from(tensor: &Tensor) -> Self {
        Self::new(tensor.dtype(), tensor.shape(), tensor.to_f64())
    }
}

impl From<Known> for Value<'_> {
    fn from(known: Known) -> Self {
        Self::Known(known)
    }
}

pub fn shape_along(axis: usize, rank: usize, len: usize) -> Vec<usize> {
    (0..rank).map(|at| if at == axis { len } else { 1 }).collect()
}

impl Value<'_> {
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Known(known) => known.shape.clone(),
            Self::Secret(shared) => shared.shape(),
        }
    }

    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    pub fn known(&self) -> Result<&Known> {
        let Self::Known(known) = self else { return Err(invalid!("it needs a constant")) };
        Ok(known)
    }

    /// The same, but what is worked out from a constant is not rounded to its type.
    pub fn unrounded(&self) -> Self {
        match self {
            Self::Known(known) => Known { dtype: DType::F64, ..known.clone() }.into(),
            secret => secret.clone(),
        }
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let old = self.shape();
        require!(sized(shape)? == sized(&old)?, "cannot reshape {old:?} to {shape:?}");
        Ok(match self {
            Self::Known(known) => Known { shape: shape.into(), ..known.clone() }.into(),
            Self::Secret(shared) => Self::Secret(shared.reshape(shape)?),
        })
    }

    /// Puts `sizes` in the place of some `axes`.
    pub fn regroup(&self, axes: std::ops::Range<usize>, sizes: &[usize]) -> Result<Self> {
        let mut shape = self.shape();
        shape.splice(axes, sizes.iter().copied());
        self.reshape(&shape)
    }

    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let old = self.shape();
        require!(
            axes.len() == old.len() && (0..old.len()).all(|axis| axes.contains(&axis)),
            "{axes:?} is no order of the axes of {old:?}"
        );
        Ok(match self {
            _ if axes.is_sorted() => self.clone(),
            Self::Known(known) => {
                let moved = known.view().permuted_axes(axes);
                known.with(moved.shape().into(), moved.iter().copied().collect()).into()
            }
            Self::Secret(shared) => Self::Secret(shared.permute(axes)?),
        })
    }

    /// Moves axis `from` so that it becomes axis `to`.
    pub fn move_axis(&self, from: usize, to: usize) -> Result<Self> {
        let mut axes = Vec::from_iter((0..self.rank()).filter(|&axis| axis != from));
        axes.insert(to, from);
        self.permute(&axes)
    }

    /// Makes `axis` `len` long, with what lay at `source(i)` at place `i`, or else zeros.
    pub fn take(
        &self,
        axis: usize,
        len: usize,
        source: impl Fn(usize) -> Option<usize>,
    ) -> Result<Self> {
        let (old, mut shape) = (self.shape(), self.shape());
        shape[axis] = len;
        let (count, places) = (sized(&shape)?, Vec::from_iter((0..len).map(source)));
        require!(
            places.iter().flatten().all(|&place| place < old[axis]),
            "it reads past axis {axis} of {old:?}"
        );
        Ok(match self {
            _ if places.iter().copied().eq((0..old[axis]).map(Some)) => self.clone(),
            Self::Known(known) => {
                let mut values = vec![0.0; count];
                mpc::take(&old, axis, &places, &known.values, &mut values);
                known.with(shape, values).into()
            }
            Self::Secret(shared) => Self::Secret(shared.take(axis, places)?),
        })
    }
}
