//! How the vectors write bytes, names and refusals.

use std::fmt::Debug;
use std::ops::Deref;

use hex::FromHex;
use hushsum_core::dtype::DType;
use hushsum_core::layout::Role;
use hushsum_core::ring::{Element, Ring, Word};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub type Outcome<T = Value> = Result<T, Refusal>;

/// The protocol's name for an error.
pub struct Refusal(pub String);

impl Refusal {
    pub fn bad_case(error: serde_json::Error) -> Self {
        Self(format!("the case cannot be read: {error}"))
    }
}

impl From<hushsum_core::Error> for Refusal {
    fn from(error: hushsum_core::Error) -> Self {
        Self(name_of(error))
    }
}

/// `bad-share` for `BadShare(1)`: the variants are named as in the protocol.
pub fn name_of(variant: impl Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars().take_while(char::is_ascii_alphanumeric) {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('-');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// Bytes in hexadecimal: any number of them, or an array.
#[derive(Clone, Copy)]
pub struct Hex<T = Vec<u8>>(pub T);

/// A key, a seed or a digest.
pub type Key = Hex<[u8; 32]>;

impl<'de, T: FromHex<Error = hex::FromHexError>> Deserialize<'de> for Hex<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::from_hex(String::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
    }
}

impl<T> Deref for Hex<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A ring, a type or a role, by the name that the vectors give it.
#[derive(Clone, Copy)]
pub struct Named<T>(pub T);

pub trait HasNames: Copy {
    fn names() -> impl Iterator<Item = (Self, Value)>;
}

impl HasNames for Ring {
    fn names() -> impl Iterator<Item = (Self, Value)> {
        Self::ALL.into_iter().map(|ring| (ring, ring.bits().into()))
    }
}

impl HasNames for DType {
    fn names() -> impl Iterator<Item = (Self, Value)> {
        Self::ALL.into_iter().map(|dtype| (dtype, dtype.to_string().into()))
    }
}

impl HasNames for Role {
    fn names() -> impl Iterator<Item = (Self, Value)> {
        [Self::Trained, Self::Buffer].into_iter().map(|role| (role, name_of(role).into()))
    }
}

impl<'de, T: HasNames> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = Value::deserialize(deserializer)?;
        let found = T::names().find(|(_, name)| *name == given);
        found
            .map(|(found, _)| Self(found))
            .ok_or_else(|| D::Error::custom(format!("unknown: {given}")))
    }
}

/// Calls a function that is generic over the word of `ring`.
macro_rules! in_ring {
    ($ring:expr, $function:ident($($argument:expr),*)) => {
        match $ring {
            hushsum_core::ring::Ring::Z16 => $function::<u16>($($argument),*),
            hushsum_core::ring::Ring::Z32 => $function::<u32>($($argument),*),
            hushsum_core::ring::Ring::Z64 => $function::<u64>($($argument),*),
        }
    };
}
pub(super) use in_ring;

/// Little-endian numbers of `size` bytes each.
pub fn numbers(bytes: &[u8], size: usize) -> impl Iterator<Item = u64> {
    bytes
        .chunks(size)
        .map(|number| number.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
}

pub fn elements<W: Word>(bytes: &[u8]) -> Vec<Element<W>> {
    numbers(bytes, size_of::<W>()).map(|word| Element::from_signed(word as i64)).collect()
}

pub fn hex_of<W: Word>(elements: impl IntoIterator<Item = Element<W>>) -> String {
    let word = |element: Element<W>| hex::encode(&element.signed().to_le_bytes()[..size_of::<W>()]);
    elements.into_iter().map(word).collect()
}

/// Values that are given as their bytes, which may not be aligned.
pub fn values<V: bytemuck::Pod>(bytes: &[u8]) -> Vec<V> {
    bytes.chunks_exact(size_of::<V>()).map(bytemuck::pod_read_unaligned).collect()
}
