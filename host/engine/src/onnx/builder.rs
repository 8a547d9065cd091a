//! Arithmetic on values. What is all known is worked out at once, and the rest joins a program.

use std::cell::{Cell, RefCell};

use ndarray::Axis;

use super::Settings;
use super::error::{Error, Result, invalid, require};
use super::value::{Known, Value, sized};
use crate::kernel::Kernels;
use crate::mpc::{self, Conv2d, Fixed, Program, Shared, broadcast};

/// The largest value of a public factor keeps this many bits, where the range has room for them.
const FACTOR_BITS: i32 = 26;

/// Private weights whose largest keeps fewer bits than this get a warning.
const FAINT_BITS: i32 = 7;

pub struct Builder<'p> {
    pub program: &'p Program,
    pub settings: Settings,
    /// The private weights that the program takes, by their names in it; `None` for one who only needs
    /// the program.
    pub weights: RefCell<Vec<(String, Option<Fixed>)>>,
    /// For the weights' owner, what encodes them.
    pub encoder: Option<&'p Kernels>,
    /// Set once it has encoded weights of which little is left.
    pub has_faint_weights: Cell<bool>,
}

type Product<'a, 'p> =
    &'a dyn Fn(Shared<'p>, Shared<'p>) -> std::result::Result<Shared<'p>, mpc::Error>;

impl<'p> Builder<'p> {
    pub fn new(program: &'p Program, settings: Settings, encoder: Option<&'p Kernels>) -> Self {
        Self {
            program,
            settings,
            weights: RefCell::default(),
            encoder,
            has_faint_weights: false.into(),
        }
    }
    pub fn secret(&self, value: &Value<'p>) -> Result<Shared<'p>> {
        let (known, Settings { frac_bits, bound, owner, .. }) = match value {
            Value::Secret(shared) => return Ok(*shared),
            Value::Known(known) => (known, self.settings),
        };
        let Some(owner) = owner.filter(|_| known.is_private) else {
            return Ok(self.program.public(&known.to_tensor()?)?);
        };
        let encode = |kernels| {
            let peak = known.values.iter().fold(0.0, |peak, x| x.abs().max(peak));
            if peak > 0.0 && peak < libm::ldexp(1.0, FAINT_BITS - i32::from(frac_bits)) {
                self.has_faint_weights.set(true);
            }
            Fixed::encode(&known.to_tensor()?, frac_bits, bound, kernels).map_err(Error::Weights)
        };
        let name = format!("weights/{}", self.weights.borrow().len());
        let shared = self.program.input(&name, owner, &known.shape, bound)?;
        self.weights.borrow_mut().push((name, self.encoder.map(encode).transpose()?));
        Ok(shared)
    }

    /// Takes the user's word that it is within the bound on activations.
    pub fn bounded(&self, value: Value<'p>) -> Result<Value<'p>> {
        match value {
            Value::Secret(shared) => Ok(Value::Secret(shared.within(self.settings.bound)?)),
            known => Ok(known),
        }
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

    pub fn relu(&self, x: &Value<'p>) -> Result<Value<'p>> {
        Ok(match x {
            Value::Known(x) => x.map(|x| x.max(0.0)).into(),
            Value::Secret(x) => Value::Secret(x.relu()?),
        })
    }

    pub fn multiply(&self, x: &Value<'p>, y: &Value<'p>) -> Result<Value<'p>> {
        sized(&broadcast(&x.shape(), &y.shape())?)?;
        match (x, y) {
            (Value::Known(x), Value::Known(y)) => Ok(x.zip(y, |x, y| x * y)?.into()),
            _ => self.product(x, y, 1, &|x, y| x * y),
        }
    }

    pub fn times(&self, x: &Value<'p>, factor: f64) -> Result<Value<'p>> {
        if factor == 1.0 { Ok(x.clone()) } else { self.multiply(x, &Known::scalar(factor).into()) }
    }

    /// The sum of `x * weights` over `axis`, which goes. It is rounded once.
    pub fn weighted_sum(&self, x: &Value<'p>, weights: Known, axis: usize) -> Result<Value<'p>> {
        match x {
            Value::Known(x) => {
                Value::from(x.zip(&weights, |x, y| x * y)?.reduce(&[axis], 0.0, |x, y| x + y))
                    .regroup(axis..axis + 1, &[])
            }
            // No partial sum is used by itself, so only the whole one must be in range.
            _ => self.product(x, &weights.into(), x.shape()[axis], &|x, y| {
                (x * y)?.within(self.widest())?.sum([axis])
            }),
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
        let shape = Vec::from_iter(
            x.shape()
                .into_iter()
                .enumerate()
                .map(|(axis, size)| if axes.contains(&axis) { 1 } else { size }),
        );
        match x {
            Value::Known(x) => Ok(x.reduce(axes, 0.0, |x, y| x + y).into()),
            Value::Secret(x) => {
                Value::Secret(x.sum(axes.iter().copied())?.within(self.widest())?).reshape(&shape)
            }
        }
    }

    /// By a positive integer.
    pub fn divide(&self, x: &Value<'p>, divisor: usize) -> Result<Value<'p>> {
        require!(divisor != 0, "there is no mean of no values");
        Ok(match x {
            Value::Known(x) => x.map(|x| x / divisor as f64).into(),
            Value::Secret(x) => Value::Secret((*x / divisor as i64)?),
        })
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

    /// The largest magnitude that a share can be divided or compared at.
    fn widest(&self) -> f64 {
        libm::ldexp(1.0, 61 - i32::from(self.settings.frac_bits))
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
            (Value::Known(x), Value::Known(y)) => x.zip(y, clear)?.into(),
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
        let result = match (x, y) {
            (Value::Secret(x), Value::Known(y)) if !y.is_private => {
                self.scale(*x, y, terms, product)?
            }
            (Value::Known(x), Value::Secret(y)) if !x.is_private => {
                self.scale(*y, x, terms, &|y, x| product(x, y))?
            }
            _ => product(self.secret(x)?, self.secret(y)?)?,
        };
        sized(&result.shape())?;
        self.bounded(Value::Secret(result))
    }

    /// A public factor is made of integers, with as many bits as the range has room for, and the product is
    /// divided by as much. So a small factor loses nothing to the activations' precision.
    fn scale(
        &self,
        x: Shared<'p>,
        factor: &Known,
        terms: usize,
        product: Product<'_, 'p>,
    ) -> Result<Shared<'p>> {
        require!(
            factor.values.iter().all(|value| value.is_finite()),
            "a constant holds a NaN or an infinity"
        );
        let (peak, exponent) =
            (factor.values.iter().fold(0.0, |peak, x| x.abs().max(peak)), |x| libm::frexp(x).1);
        let worst = self.settings.bound.min(x.bound() * peak * terms as f64);
        let bits = (exponent(self.widest()) - 1 - exponent(worst))
            .min(FACTOR_BITS - exponent(peak))
            .clamp(0, 61);
        let mut integers =
            Vec::from_iter(factor.values.iter().map(|x| (x * (1u64 << bits) as f64).round()));
        let spare =
            integers.iter().fold(1 << bits, |set, &integer| set | integer as i64).trailing_zeros();
        integers.iter_mut().for_each(|integer| *integer /= (1u64 << spare) as f64);

        let (integers, divisor) = (
            factor.with(factor.shape.clone(), integers).to_tensor()?,
            1i64 << (bits as u32 - spare),
        );
        let scaled = product(x, self.program.public(&integers)?)?;
        Ok((scaled.within(self.settings.bound * divisor as f64)? / divisor)?)
    }
}
