//! A tensor or a parameter with all that a framework knows about it, in a form that can be stored.

mod file;
mod stored;

use std::collections::BTreeSet;

use hushsum_core::wire;
use serde::{Deserialize, Serialize};

pub use self::file::RecordFile;
use self::stored::Stored;
use super::{Error, Value};

/// A tensor or a parameter, whether plain, fixed-point or one party's share.
///
/// ```
/// # use hushsum_engine as hushsum;
/// use hushsum::{mpc::Record, tensor::Tensor};
///
/// let mut bias = Record::new(Tensor::new(&[2], &[0.5f32, -1.0])?);
/// bias.requires_grad = true;
/// bias.gradient = Some(Tensor::new(&[2], &[0f32; 2])?.into());
/// assert_eq!(Record::from_bytes(&bias.to_bytes())?, bias);
/// # Ok::<(), hushsum::mpc::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Whatever its owner knows it by; may be empty.
    pub id: String,
    /// Labels to find it by.
    pub tags: BTreeSet<String>,
    /// Free text.
    pub description: String,
    /// Whether it is trained.
    pub requires_grad: bool,
    /// The tensor itself.
    pub value: Value,
    /// Its gradient, which need not be in the same form.
    pub gradient: Option<Value>,
}

/// A record in postcard.
#[derive(Serialize, Deserialize)]
struct Wire<'a> {
    id: &'a str,
    tags: BTreeSet<&'a str>,
    description: &'a str,
    requires_grad: bool,
    value: Stored<'a>,
    gradient: Option<Stored<'a>>,
}

impl Record {
    /// A record with nothing but `value`.
    pub fn new(value: impl Into<Value>) -> Self {
        Self {
            id: String::new(),
            tags: BTreeSet::new(),
            description: String::new(),
            requires_grad: false,
            value: value.into(),
            gradient: None,
        }
    }

    /// Its one encoding.
    pub fn to_bytes(&self) -> Vec<u8> {
        let message = Wire {
            id: &self.id,
            tags: self.tags.iter().map(String::as_str).collect(),
            description: &self.description,
            requires_grad: self.requires_grad,
            value: Stored::of(&self.value),
            gradient: self.gradient.as_ref().map(Stored::of),
        };
        postcard::to_allocvec(&(wire::VERSION, message)).expect("every list has a known length")
    }

    /// Reads a record that fills `bytes` exactly.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let Wire { id, tags, description, requires_grad, value, gradient } = wire::decode(bytes)?;
        Ok(Self {
            id: id.into(),
            tags: tags.into_iter().map(String::from).collect(),
            description: description.into(),
            requires_grad,
            value: value.into_value()?,
            gradient: gradient.map(Stored::into_value).transpose()?,
        })
    }
}
