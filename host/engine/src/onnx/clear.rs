//! Arithmetic in the clear: for constants, and for what the client applies last.

use ndarray::{ArrayView2, ArrayViewD, ArrayViewMut2, Axis, Zip};

use super::error::{Result, invalid, require};
use super::value::{Known, Value, sized};
use crate::mpc::{Conv2d, broadcast};
use crate::tensor::{DType, narrow_to_odd};

const FITS: &str = "the values fill their shape";

/// What `dtype` keeps of `x`. Shapes are often worked out in `f32`, and then rounded down.
pub fn narrow(dtype: DType, x: f64) -> f64 {
    match dtype {
        DType::F32 => (x as f32).into(),
        DType::F16 => half::f16::from_f32(narrow_to_odd(x)).into(),
        DType::BF16 => half::bf16::from_f32(narrow_to_odd(x)).into(),
        DType::Bool => f64::from(x != 0.0),
        DType::I64 | DType::U64 => x.trunc(),
        _ if dtype.is_float() => x,
        _ => {
            let (least, count) = (-(dtype.sign_bit() as f64), 256f64.powi(dtype.bytes() as i32));
            (x.trunc() - least).rem_euclid(count) + least
        }
    }
}

impl Known {
    pub fn view(&self) -> ArrayViewD<'_, f64> {
        ArrayViewD::from_shape(&self.shape[..], &self.values).expect(FITS)
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        self.with(
            self.shape.clone(),
            self.values.iter().map(|&x| narrow(self.dtype, function(x))).collect(),
        )
    }

    /// Broadcasts both, and keeps the type of this one.
    pub fn zip(&self, other: &Self, function: impl Fn(f64, f64) -> f64) -> Result<Self> {
        let shape = broadcast(&self.shape, &other.shape)?;
        let mut values = vec![0.0; sized(&shape)?];
        Zip::from(ndarray::ArrayViewMutD::from_shape(&shape[..], &mut values).expect(FITS))
            .and_broadcast(self.view())
            .and_broadcast(other.view())
            .for_each(|z, &x, &y| *z = narrow(self.dtype, function(x, y)));
        Ok(Self { is_private: self.is_private || other.is_private, ..self.with(shape, values) })
    }

    /// Folds each of `axes` into one value.
    pub fn reduce(&self, axes: &[usize], start: f64, function: impl Fn(f64, f64) -> f64) -> Self {
        let mut array = self.view().into_owned();
        for &axis in axes {
            array = array
                .fold_axis(Axis(axis), start, |&sum, &x| function(sum, x))
                .insert_axis(Axis(axis));
        }
        self.with(array.shape().into(), array.iter().map(|&x| narrow(self.dtype, x)).collect())
    }

    /// Over the last two axes of both; the others are broadcast.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let ([x_batch @ .., rows, inner], [y_batch @ .., other_inner, columns]) =
            (&self.shape[..], &other.shape[..])
        else {
            return Err(invalid!("a matrix product cannot take a scalar"));
        };
        require!(
            inner == other_inner,
            "cannot multiply the matrices {:?} and {:?}",
            self.shape,
            other.shape
        );
        // Which matrix of an operand goes with each place in the batch.
        let numbers = |batch: &[usize]| {
            Self::new(DType::F64, batch, (0..batch.iter().product()).map(|i: usize| i as f64))
        };
        let (firsts, seconds) = (
            numbers(x_batch).zip(&numbers(y_batch), |x, _| x)?,
            numbers(x_batch).zip(&numbers(y_batch), |_, y| y)?,
        );
        let shape = [&firsts.shape[..], &[*rows, *columns]].concat();
        let mut values = vec![0.0; sized(&shape)?];
        for ((sum, &x), &y) in
            values.chunks_mut((rows * columns).max(1)).zip(&*firsts.values).zip(&*seconds.values)
        {
            let x =
                ArrayView2::from_shape((*rows, *inner), &self.values[x as usize * rows * inner..])
                    .expect(FITS);
            let y = ArrayView2::from_shape(
                (*inner, *columns),
                &other.values[y as usize * inner * columns..],
            )
            .expect(FITS);
            ArrayViewMut2::from_shape((*rows, *columns), sum).expect(FITS).assign(&x.dot(&y));
        }
        Ok(Self { is_private: self.is_private || other.is_private, ..self.with(shape, values) })
    }

    /// One matrix product for each tap of the `filters`.
    pub fn convolve(&self, filters: &Self, settings: Conv2d) -> Result<Self> {
        let shape @ [batch, outputs, height, width] =
            settings.shape(&self.shape, &filters.shape)?;
        let (Conv2d { stride, padding, dilation, groups }, inputs) = (settings, filters.shape[1]);
        let mut sum = Self::new(
            DType::F64,
            &[batch, groups, outputs / groups, height * width],
            vec![0.0; sized(&shape)?],
        );
        for tap in (0..filters.shape[2]).flat_map(|y| (0..filters.shape[3]).map(move |x| [y, x])) {
            let (mut pixels, mut weights) =
                (Value::from(self.clone()), Value::from(filters.clone()));
            for axis in 0..2 {
                let source = |i: usize| {
                    (i * stride[axis] + tap[axis] * dilation[axis]).checked_sub(padding[axis])
                };
                pixels = pixels.take(2 + axis, shape[2 + axis], |i| {
                    source(i).filter(|&at| at < self.shape[2 + axis])
                })?;
                weights = weights.take(2 + axis, 1, |_| Some(tap[axis]))?;
            }
            let (weights, pixels) = (
                weights.reshape(&[groups, outputs / groups, inputs])?,
                pixels.reshape(&[batch, groups, inputs, height * width])?,
            );
            sum = sum.zip(&weights.known()?.matmul(pixels.known()?)?, |sum, term| sum + term)?;
        }
        Ok(Self { shape: shape.into(), dtype: self.dtype, ..sum })
    }
}
