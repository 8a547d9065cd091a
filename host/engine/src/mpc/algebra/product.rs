//! The products that a Beaver triple can be made for: any map that is linear in both operands.

use ndarray::{ArrayView2, ArrayViewMut2, Zip};
use serde::{Deserialize, Serialize};

use super::linear::Term;
use super::{CHECKED, Conv2d, broadcast, view, view_mut};
use crate::kernel::{Kernels, Wide};
use crate::mpc::error::ensure_shape;
use crate::mpc::{Error, Network};
use crate::tensor;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ProductKind {
    Elementwise,
    /// Over the last two axes; the others are broadcast.
    Matrix,
    Convolution(Conv2d),
}

/// A product, with the shapes of its operands.
#[derive(Clone, Serialize, Deserialize)]
pub struct Product {
    pub kind: ProductKind,
    pub x: Vec<usize>,
    pub y: Vec<usize>,
}

/// Does the matrix products of a session, and breaks off when the session does.
#[derive(Clone, Copy)]
pub struct Multiplier<'a> {
    pub kernels: &'a Kernels,
    pub network: &'a Network,
}

/// What products of words are added up in: a word, or for exact products of signed words a wide value.
pub trait Total: Term {
    fn plus_product(self, x: u64, y: u64) -> Self;

    fn add_matmul(
        multiplier: Multiplier<'_>,
        a: ArrayView2<'_, u64>,
        b: ArrayView2<'_, u64>,
        sum: ArrayViewMut2<'_, Self>,
    ) -> Result<(), Error>;
}

impl Total for u64 {
    fn plus_product(self, x: u64, y: u64) -> Self {
        self.wrapping_add(x.wrapping_mul(y))
    }

    fn add_matmul(
        Multiplier { kernels, network }: Multiplier<'_>,
        a: ArrayView2<'_, u64>,
        b: ArrayView2<'_, u64>,
        sum: ArrayViewMut2<'_, Self>,
    ) -> Result<(), Error> {
        kernels.matmul_while(a, b, sum, &|| network.check().is_ok())?;
        Ok(network.check()?)
    }
}

impl Total for Wide {
    fn plus_product(self, x: u64, y: u64) -> Self {
        self.plus(Self::product(x, y))
    }

    fn add_matmul(
        Multiplier { kernels, network }: Multiplier<'_>,
        a: ArrayView2<'_, u64>,
        b: ArrayView2<'_, u64>,
        sum: ArrayViewMut2<'_, Self>,
    ) -> Result<(), Error> {
        kernels.matmul_wide(a, b, sum, &|| network.check().is_ok())?;
        Ok(network.check()?)
    }
}

impl Product {
    /// Checks the operands' shapes, and gives the result's.
    pub fn shape(&self) -> Result<Vec<usize>, Error> {
        let Self { kind, x, y } = self;
        tensor::count(x).and(tensor::count(y))?;
        let shape = match kind {
            ProductKind::Elementwise => broadcast(x, y)?,
            ProductKind::Convolution(conv) => conv.shape(x, y)?.into(),
            ProductKind::Matrix => {
                let ([x_batch @ .., rows, x_inner], [y_batch @ .., y_inner, columns]) =
                    (x.as_slice(), y.as_slice())
                else {
                    return Err(Error::Shape("a matrix product cannot take a scalar".into()));
                };
                ensure_shape!(
                    x_inner == y_inner,
                    "cannot multiply the matrices {x:?} and {y:?}: \
                     the first has {x_inner} columns, and the second {y_inner} rows"
                );
                let batch = broadcast(x_batch, y_batch).map_err(|_| {
                    Error::Shape(format!(
                        "the batches of {x:?} and {y:?} cannot be broadcast together"
                    ))
                });
                [batch?, vec![*rows, *columns]].concat()
            }
        };
        tensor::count(&shape)?;
        Ok(shape)
    }

    /// How many products of two values are added up in each value of the result.
    pub fn terms(&self) -> usize {
        match self.kind {
            ProductKind::Elementwise => 1,
            ProductKind::Matrix => self.x[self.x.len() - 1],
            ProductKind::Convolution(_) => self.y[1..].iter().product(),
        }
    }

    /// The most that the magnitudes of a `factor` add up to in one value of the result, if it is the filters of a
    /// convolution or a matrix.
    pub fn weight(&self, factor: &[f64], factor_first: bool) -> Option<f64> {
        let rows = factor.chunks(self.terms().max(1)).map(|row| row.iter().map(|x| x.abs()).sum());
        match (self.kind, factor_first, &self.y[..]) {
            (ProductKind::Convolution(_), false, _) | (ProductKind::Matrix, true, _) => {
                rows.reduce(f64::max)
            }
            (ProductKind::Matrix, false, &[_, columns]) => {
                let mut sums = vec![0.0; columns];
                factor
                    .chunks(columns.max(1))
                    .for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x.abs()));
                sums.into_iter().reduce(f64::max)
            }
            _ => None,
        }
    }

    /// The values in `x`, `y` and the result.
    pub fn lengths(&self) -> [usize; 3] {
        [&self.x, &self.y, &self.shape().expect(CHECKED)].map(|shape| shape.iter().product())
    }

    /// Adds the product of `x` and `y` to `sum`.
    pub fn add<T: Total>(
        &self,
        multiplier: Multiplier<'_>,
        x: &[u64],
        y: &[u64],
        sum: &mut [T],
    ) -> Result<(), Error> {
        if x.is_empty() || y.is_empty() {
            return Ok(());
        }
        let shape = self.shape()?;
        match self.kind {
            ProductKind::Elementwise => {
                Zip::from(view_mut(&shape, sum))
                    .and_broadcast(view(&self.x, x))
                    .and_broadcast(view(&self.y, y))
                    .for_each(|sum, &x, &y| *sum = sum.plus_product(x, y));
                Ok(())
            }
            ProductKind::Matrix => self.add_matrices(multiplier, x, y, &shape, sum),
            ProductKind::Convolution(conv) => {
                conv.add(multiplier, view(&self.x, x), view(&self.y, y), view_mut(&shape, sum))
            }
        }
    }

    fn add_matrices<T: Total>(
        &self,
        multiplier: Multiplier<'_>,
        x: &[u64],
        y: &[u64],
        shape: &[usize],
        sum: &mut [T],
    ) -> Result<(), Error> {
        let (batch, inner, columns) =
            (&shape[..shape.len() - 2], self.terms(), shape[shape.len() - 1]);
        let multiply = |x: &[u64], y: &[u64], sum: &mut [T]| {
            let rows = x.len() / inner;
            T::add_matmul(
                multiplier,
                ArrayView2::from_shape((rows, inner), x).expect(CHECKED),
                ArrayView2::from_shape((inner, columns), y).expect(CHECKED),
                ArrayViewMut2::from_shape((rows, columns), sum).expect(CHECKED),
            )
        };
        // Against a single matrix, the whole batch is one tall one.
        if y.len() == inner * columns {
            return multiply(x, y, sum);
        }
        let rows = shape[shape.len() - 2];
        let pairs = matrices(&self.x, x, batch).zip(matrices(&self.y, y, batch));
        pairs
            .zip(sum.chunks_exact_mut(rows * columns))
            .try_for_each(|((x, y), sum)| multiply(x, y, sum))
    }
}

/// The matrix of an operand for each place in `batch`, to which it is broadcast.
fn matrices<'a>(
    shape: &'a [usize],
    words: &'a [u64],
    batch: &'a [usize],
) -> impl Iterator<Item = &'a [u64]> {
    let (own_batch, matrix) = shape.split_at(shape.len() - 2);
    let len = matrix[0] * matrix[1];
    (0..batch.iter().product()).map(move |mut place: usize| {
        let (mut start, mut stride) = (0, len);
        for (&own, &size) in own_batch.iter().rev().zip(batch.iter().rev()) {
            start += place % size % own * stride;
            (place, stride) = (place / size, stride * own);
        }
        &words[start..start + len]
    })
}
