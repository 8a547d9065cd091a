//! Infinities that every file has in the same places, as in a mask of 0 and -inf. No ring can hold one, so
//! they stay out of the round.

use std::collections::BTreeMap;

use crate::tensor::{DType, Tensor, Tensors};
use crate::{Result, bail};

/// For each tensor that has any, the sign of each value that is infinite, and 0 for the others.
pub struct Infinities(BTreeMap<String, Vec<i8>>);

impl Infinities {
    pub fn of(tensors: &Tensors) -> Self {
        let with_any = tensors.iter().filter(|(_, tensor)| tensor.values().any(f64::is_infinite));
        Self(
            with_any
                .map(|(name, tensor)| (name.clone(), tensor.values().map(sign).collect()))
                .collect(),
        )
    }

    /// Puts zeros in their places.
    pub fn take_out(&self, tensors: &mut Tensors) -> Result<()> {
        for (name, signs) in &self.0 {
            let mut pairs = tensors[name].values().zip(signs);
            if let Some(index) = pairs.position(|(value, &wanted)| sign(value) != wanted) {
                bail!(
                    Input,
                    "tensor {name:?}: the value at index {index} is infinite, but not alike in both files"
                );
            }
        }
        self.replace(tensors, |_, _| 0)
    }

    pub fn put_back(&self, tensors: &mut Tensors) -> Result<()> {
        self.replace(tensors, |dtype, sign| {
            (dtype.max_finite() + 1) | if sign < 0 { dtype.sign_bit() } else { 0 }
        })
    }

    fn replace(&self, tensors: &mut Tensors, bits: fn(DType, i8) -> u64) -> Result<()> {
        for (name, signs) in &self.0 {
            let (dtype, mut bytes) = (tensors[name].dtype(), tensors[name].bytes().to_vec());
            for (value, &sign) in
                bytes.chunks_mut(dtype.bytes()).zip(signs).filter(|(_, sign)| **sign != 0)
            {
                value.copy_from_slice(&bits(dtype, sign).to_le_bytes()[..dtype.bytes()]);
            }
            tensors.insert(name.clone(), Tensor::from_bytes(dtype, tensors[name].shape(), bytes)?);
        }
        Ok(())
    }
}

fn sign(value: f64) -> i8 {
    if value.is_infinite() { value.signum() as i8 } else { 0 }
}
