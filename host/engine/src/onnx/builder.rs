//! Arithmetic on values. What is all known is worked out at once, and the rest joins a program.

use std::cell::RefCell;

use ndarray::Axis;

use super::error::{Error, Result, invalid, require};
use super::value::{Known, Value, sized};
use crate::mpc::{self, Conv2d, Program, Shared, broadcast};
use crate::tensor::{DType, Tensor};

/// Weights are often smaller than activations, so a private factor has up to so many more fractional bits.
const FINER_BITS: u8 = 4;
/// It gives bits up so that a long sum of its products cannot wrap, but only down to this many.
const USUAL_BITS: u8 = 38;
/// Constants are held as `f64`, whose integers end here.
const MAX_INTEGER: f64 = ((1u64 << 53) - 1) as f64;

pub struct Builder<'p> {
    pub program: &'p Program,
    /// No input or private weight may be larger.
    pub bound: f64,
    /// The party that alone has the weights.
    pub owner: Option<usize>,
    /// The private weights that the program takes, by their names in it; `None` unless it `has_weights`.
    pub weights: RefCell<Vec<(String, Option<Tensor>)>>,
    pub has_weights: bool,
}

type Product<'a, 'p> =
    &'a dyn Fn(Shared<'p>, Shared<'p>) -> std::result::Result<Shared<'p>, mpc::Error>;

impl<'p> Builder<'p> {
    /// For a program without private weights.
    pub fn public(program: &'p Program, bound: f64) -> Self {
        Self { program, bound, owner: None, weights: Default::default(), has_weights: false }
    }

    pub fn secret(&self, value: &Value<'p>) -> Result<Shared<'p>> {
        self.operand(value, (self.program.frac_bits(), self.bound))
    }

    /// Private weights join the program at this precision and within this bound.
    fn operand(&self, value: &Value<'p>, (frac_bits, bound): (u8, f64)) -> Result<Shared<'p>> {
        let known = match value {
            Value::Secret(shared) => return Ok(*shared),
            Value::Known(known) => known,
        };
        let bound = if known.dtype.is_float() { bound } else { bound.min(MAX_INTEGER) };
        let Some(owner) = self.owner.filter(|_| known.is_private) else {
            exact(known.clone())?;

            return Ok(self.program.numbers(&known.shape, known.values.clone())?);
        };
        let weights = self.has_weights.then(|| {
            let tensor = known.to_tensor()?;
            match tensor.peak().map_err(|error| Error::Weights(error.into()))? <= bound {
                true => Ok(tensor),
                false => Err(Error::Weights(mpc::Error::BeyondBound(bound))),
            }
        });
        let name = format!("weights/{}", self.weights.borrow().len());
        let shared = self.program.declare(&name, Some(owner), &known.shape, (frac_bits, bound))?;
        self.weights.borrow_mut().push((name, weights.transpose()?));
        Ok(shared)
    }

    pub fn add(&self, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
        self.pair(x, y, |x, y| x + y, &|x, y| x + y)
    }

    pub fn subtract(&self, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
        self.pair(x, y, |x, y| x - y, &|x, y| x - y)
    }

    pub fn maximum(&self, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
        self.pair(x, y, f64::max, &|x, y| x.maximum(y))
    }

    pub fn minimum(&self, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
        self.pair(x, y, f64::min, &|x, y| x.minimum(y))
    }

    /// 1 where `x` is larger, and else 0.
    pub fn greater(&self, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
        self.pair(x, y, |x, y| (x > y).into(), &|x, y| x.gt(y))
    }

    pub fn abs(&self, x: &Value<'p>) -> Result<Value<'p>> {
        Ok(match x {
            Value::Known(x) => x.map(f64::abs).into(),
            Value::Secret(x) => Value::Secret(x.abs()?),
        })
    }

    pub fn relu(&self, x: &Value<'p>) -> Result<Value<'p>> {
        Ok(match x {
            Value::Known(x) => x.map(|x| x.max(0.0)).into(),
            Value::Secret(x) => Value::Secret(x.relu()?),
        })
    }

    pub fn multiply(&self, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
        sized(&broadcast(&x.shape(), &y.shape())?)?;
        match (x, y) {
            (Value::Known(x), Value::Known(y)) => exact(x.zip(y, |x, y| x * y)?),
            _ => self.product(x, y, 1, &|x, y| x * y),
        }
    }

    pub fn times(&self, x: &Value<'p>, factor: f64) -> Result<Value<'p>> {
        if factor == 1.0 {
            Ok(x.clone())
        } else {
            self.multiply(&x.unrounded(), &Known::scalar(factor).into())
        }
    }

    /// Over the last two axes of both; the others are broadcast.
    pub fn matmul(&self, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
        let terms = x.shape().last().copied().unwrap_or(0);
        match (x, y) {
            (Value::Known(x), Value::Known(y)) => Ok(x.matmul(y)?.into()),
            _ => self.product(x, y, terms, &|x, y| x.matmul(y)),
        }
    }

    pub fn convolve(
        &self,
        x: &Value<'p>,
        filters: &Value<'p>,
        settings: Conv2d,
    ) -> Result<Value<'p>> {
        let terms = filters.shape().iter().skip(1).product();
        match (x, filters) {
            (Value::Known(x), Value::Known(filters)) => Ok(x.convolve(filters, settings)?.into()),
            _ => self.product(x, filters, terms, &|x, filters| x.conv2d(filters, settings)),
        }
    }

    /// Over `axes`, which stay with the size 1.
    pub fn sum(&self, x: &Value<'p>, axes: &[usize]) -> Result<Value<'p>> {
        Self::reduce(
            x,
            axes,
            |x| x.reduce(axes, 0.0, |x, y| x + y),
            |x| x.sum(axes.iter().copied()),
        )
    }

    pub fn mean(&self, x: &Value<'p>, axes: &[usize]) -> Result<Value<'p>> {
        let count = axes.iter().map(|&axis| x.shape()[axis]).product::<usize>() as f64;
        require!(count != 0.0, "there is no mean of no values");
        let clear = |x: &Known| {
            let sums = Known { dtype: DType::F64, ..x.clone() }.reduce(axes, 0.0, |x, y| x + y);
            Known { dtype: x.dtype, ..sums }.map(|sum| sum / count)
        };
        Self::reduce(x, axes, clear, |x| x.mean(axes.iter().copied()))
    }

    pub fn max(&self, x: &Value<'p>, axes: &[usize]) -> Result<Value<'p>> {
        require!(axes.iter().all(|&axis| x.shape()[axis] != 0), "there is no largest of no values");
        Self::reduce(
            x,
            axes,
            |x| x.reduce(axes, f64::NEG_INFINITY, f64::max),
            |x| x.max(axes.iter().copied()),
        )
    }

    fn reduce(
        x: &Value<'p>,
        axes: &[usize],
        clear: impl FnOnce(&Known) -> Known,
        shared: impl FnOnce(Shared<'p>) -> std::result::Result<Shared<'p>, mpc::Error>,
    ) -> Result<Value<'p>> {
        let mut shape = x.shape();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        match x {
            Value::Known(x) => Ok(clear(x).into()),
            Value::Secret(x) => Value::Secret(shared(*x)?).reshape(&shape),
        }
    }

    pub fn concatenate(&self, parts: &[&Value<'p>], axis: usize) -> Result<Value<'p>> {
        let mut shape = parts[0].shape();
        require!(
            parts.iter().all(|part| part.rank() == shape.len()),
            "its inputs differ in their ranks"
        );
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        sized(&shape)?;
        let Ok(known) = parts.iter().map(|part| part.known()).collect::<Result<Vec<_>>>() else {
            let parts = parts.iter().map(|part| self.secret(part)).collect::<Result<Vec<_>>>()?;
            return Ok(Value::Secret(Shared::concatenate(&parts, axis)?));
        };
        let joined =
            ndarray::concatenate(Axis(axis), &Vec::from_iter(known.iter().map(|part| part.view())));
        let joined = joined.map_err(|_| invalid!("its inputs differ in more than axis {axis}"))?;
        let is_private = known.iter().any(|part| part.is_private);
        Ok(Known { is_private, ..known[0].with(shape, joined.iter().copied().collect()) }.into())
    }

    fn pair(
        &self,
        x: &Value<'p>,
        y: &Value<'p>,
        clear: fn(f64, f64) -> f64,
        shared: Product<'_, 'p>,
    ) -> Result<Value<'p>> {
        sized(&broadcast(&x.shape(), &y.shape())?)?;
        Ok(match (x, y) {
            (Value::Known(x), Value::Known(y)) => exact(x.zip(y, clear)?)?,
            _ => Value::Secret(shared(self.secret(x)?, self.secret(y)?)?),
        })
    }

    /// Each value of the result is a sum of so many `terms`.
    fn product(
        &self,
        x: &Value<'p>,
        y: &Value<'p>,
        terms: usize,
        product: Product<'_, 'p>,
    ) -> Result<Value<'p>> {
        let most =
            self.program.frac_bits() + if self.program.frac_bits() == 0 { 0 } else { FINER_BITS };
        let fitting = (USUAL_BITS..=most)
            .rev()
            .find(|&bits| self.program.widest_factor(bits, terms) >= self.bound);
        let frac_bits = fitting.unwrap_or(most.min(USUAL_BITS));
        let precision = (frac_bits, self.bound.min(self.program.widest_factor(frac_bits, terms)));
        let result = product(self.operand(x, precision)?, self.operand(y, precision)?)?;
        sized(&result.shape())?;
        Ok(Value::Secret(result))
    }
}

/// Refuses a constant that has been worked out with too few digits for its integers.
fn exact<'p>(known: Known) -> Result<Value<'p>> {
    match known.dtype.is_float() || known.peak() <= MAX_INTEGER {
        true => Ok(known.into()),
        false if known.is_private => Err(Error::Weights(mpc::Error::BeyondBound(MAX_INTEGER))),
        false => Err(invalid!("an integer constant is beyond 2^53")),
    }
}
