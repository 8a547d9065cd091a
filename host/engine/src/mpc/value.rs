//! What goes into a program and what comes out.

use std::collections::BTreeMap;

use super::{Error, Fixed, Share};
use crate::tensor::{DType, Tensor};

/// Values by name.
pub type Values = BTreeMap<String, Value>;

/// A tensor in one of its three forms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// As a model or a file has it.
    Plain(Tensor),
    /// Encoded, or revealed by a program.
    Fixed(Fixed),
    /// One party's share.
    Share(Share),
}

impl Value {
    /// Its dimensions.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Plain(tensor) => tensor.shape(),
            Self::Fixed(fixed) => fixed.shape(),
            Self::Share(share) => share.shape(),
        }
    }

    /// The plain tensor. A share has none.
    pub fn to_tensor(&self) -> Result<Tensor, Error> {
        match self {
            Self::Plain(tensor) => Ok(tensor.clone()),
            Self::Fixed(fixed) => fixed.decode(),
            Self::Share(_) => Err(Error::IsShare),
        }
    }

    /// Sets the type that a fixed-point tensor or a share will decode to. A plain one is left as it is.
    pub fn decoding_to(mut self, dtype: DType) -> Self {
        if let Self::Fixed(fixed) | Self::Share(Share { of: fixed, .. }) = &mut self {
            fixed.dtype = dtype;
        }
        self
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Plain(tensor)
    }
}

impl From<Fixed> for Value {
    fn from(fixed: Fixed) -> Self {
        Self::Fixed(fixed)
    }
}

impl From<Share> for Value {
    fn from(share: Share) -> Self {
        Self::Share(share)
    }
}
