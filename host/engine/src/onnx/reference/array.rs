//! Arrays, and the few ways in which the operators make one from another.

use ndarray::{ArcArray, ArrayD, ArrayViewD, IxDyn, Zip};

use super::{Result, number};
use crate::onnx::MAX_VALUES;
use crate::tensor::{DType, Tensor};

const MAX_RANK: usize = 64;

/// A tensor of any type, with its values as f64.
#[derive(Clone)]
pub struct Array {
    pub dtype: DType,
    pub values: ArcArray<f64, IxDyn>,
}

/// An empty axis counts as 1, so that the loops over the other axes are bounded too.
fn extent(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| size.max(1).saturating_mul(product))
}

/// The number of values in a shape, if an array may have that shape.
pub fn count(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, "an array has more than {MAX_RANK} axes");
    ensure!(extent(shape) <= MAX_VALUES, "an array of shape {shape:?} is too large");
    Ok(shape.iter().product())
}

/// Refuses to take `steps` steps for each value of a shape, if that would run for minutes.
pub fn affordable(shape: &[usize], steps: usize) -> Result<()> {
    let work = extent(shape) as u128 * steps as u128;
    ensure!(work <= (MAX_VALUES as u128) << 10, "it takes too much arithmetic");
    Ok(())
}

/// The shape that both broadcast to.
pub fn common(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*size == other || *size == 1 || other == 1, "{a:?} and {b:?} do not broadcast");
        *size = if other == 1 { *size } else { other };
    }
    count(&shape).map(|_| shape)
}

impl From<&Tensor> for Array {
    fn from(tensor: &Tensor) -> Self {
        // Only an empty tensor with absurd sizes is refused, and it stays empty.
        let values = ArcArray::from_shape_vec(tensor.shape(), tensor.to_f64());
        Self { dtype: tensor.dtype(), values: values.unwrap_or_else(|_| ArcArray::zeros(&[0][..])) }
    }
}

impl Array {
    /// Each value as `dtype` would hold it: floats round to nearest even, and overflow to infinity.
    pub fn rounded(mut self) -> Self {
        self.values.mapv_inplace(|x| number::held(self.dtype, x));
        self
    }

    pub(super) fn new(dtype: DType, shape: &[usize], values: Vec<f64>) -> Result<Self> {
        count(shape)?;
        let values = ArcArray::from_shape_vec(shape, values).map_err(|error| error.to_string())?;
        Ok(Self { dtype, values })
    }

    /// Within the limits and in row-major order, as all of the methods below assume.
    pub(super) fn checked(&self) -> Result<Self> {
        count(self.shape())?;
        Ok(if self.values.is_standard_layout() {
            self.clone()
        } else {
            self.like(self.values.view())
        })
    }

    /// A row-major copy of the view, with the type of `self`.
    pub(super) fn like(&self, view: ArrayViewD<f64>) -> Self {
        Self { dtype: self.dtype, values: view.as_standard_layout().into_owned().into_shared() }
    }

    pub(super) fn shape(&self) -> &[usize] {
        self.values.shape()
    }

    pub(super) fn rank(&self) -> usize {
        self.values.ndim()
    }

    pub(super) fn flat(&self) -> &[f64] {
        self.values.as_slice().unwrap_or_default()
    }

    pub(super) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        count(shape)?;
        let values = self.values.clone().into_shape_with_order(shape);
        let values = values.map_err(|_| format!("{:?} does not fill {shape:?}", self.shape()))?;
        Ok(Self { dtype: self.dtype, values })
    }

    /// With axes of 1 added, so that it broadcasts from `axis` on against an array of that rank.
    pub(super) fn aligned(&self, axis: usize, rank: usize) -> Result<Self> {
        let mut shape = self.shape().to_vec();
        shape.resize(self.rank().max(rank.saturating_sub(axis)), 1);
        self.reshaped(&shape)
    }

    pub(super) fn spread(&self, shape: &[usize]) -> Result<ArrayViewD<'_, f64>> {
        let view = self.values.broadcast(shape);
        view.ok_or_else(|| format!("{:?} does not broadcast to {shape:?}", self.shape()))
    }

    pub(super) fn permuted(&self, order: &[usize]) -> Self {
        self.like(self.values.view().permuted_axes(order))
    }

    pub(super) fn map(&self, f: impl Fn(f64) -> f64) -> Self {
        Self { dtype: self.dtype, values: self.values.mapv(f).into_shared() }
    }

    /// Broadcasts both.
    pub(super) fn zip(&self, other: &Self, f: impl Fn(f64, f64) -> f64) -> Result<Self> {
        let shape = common(self.shape(), other.shape())?;
        let mut values = ArrayD::zeros(&shape[..]);
        let all = Zip::from(&mut values).and(self.spread(&shape)?).and(other.spread(&shape)?);
        all.for_each(|y, &a, &b| *y = f(a, b));
        Ok(Self { dtype: self.dtype, values: values.into_shared() })
    }

    /// The number of places before the axis, along it, and after it.
    pub(super) fn around(&self, axis: usize) -> [usize; 3] {
        let shape = self.shape();
        [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
    }

    /// Gives the axis `len` places. Place `i` begins as `start`, and `fold` takes into it the value at each
    /// place that `sources(i)` names, with the weight that it names.
    pub(super) fn along<I: IntoIterator<Item = (usize, f64)>>(
        &self,
        axis: usize,
        len: usize,
        start: f64,
        sources: impl Fn(usize) -> I,
        fold: impl Fn(f64, f64, f64) -> f64,
    ) -> Result<Self> {
        let (mut shape, [_, size, inner], x) =
            (self.shape().to_vec(), self.around(axis), self.flat());
        shape[axis] = len;
        let mut values = vec![start; count(&shape)?];
        for (outer, block) in values.chunks_mut((len * inner).max(1)).enumerate() {
            for (i, row) in block.chunks_mut(inner).enumerate() {
                for (source, weight) in sources(i) {
                    for (y, &x) in row.iter_mut().zip(&x[(outer * size + source) * inner..]) {
                        *y = fold(*y, x, weight);
                    }
                }
            }
        }
        Self::new(self.dtype, &shape, values)
    }

    /// Gives the axis `len` places, where place `i` is a copy of place `source(i)`.
    pub(super) fn pick(
        &self,
        axis: usize,
        len: usize,
        source: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        self.along(axis, len, 0.0, |i| [(source(i), 1.0)], |_, x, _| x)
    }
}
