//! The number formats in which values arrive.

use core::fmt;

use serde::{Deserialize, Serialize};
use zeroize::DefaultIsZeroes;

/// The type of a tensor's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "named as in safetensors")]
#[non_exhaustive]
pub enum DType {
    F16,
    BF16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Bool,
}

impl DType {
    /// Every type.
    pub const ALL: [Self; 13] = {
        use DType::*;
        [F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool]
    };

    /// The size of a value in bytes.
    pub const fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// The width of a float's stored fraction; `None` for an integer.
    pub const fn fraction_bits(self) -> Option<u32> {
        match self {
            Self::F16 => Some(10),
            Self::BF16 => Some(7),
            Self::F32 => Some(23),
            Self::F64 => Some(52),
            _ => None,
        }
    }

    /// Whether this is a floating-point type. `Bool` counts as an integer.
    pub const fn is_float(self) -> bool {
        self.fraction_bits().is_some()
    }

    /// The sign bit of a value; 0 for an unsigned type.
    pub const fn sign_bit(self) -> u64 {
        match self {
            Self::U8 | Self::U16 | Self::U32 | Self::U64 | Self::Bool => 0,
            _ => 1 << (8 * self.bytes() - 1),
        }
    }

    /// The bits of the largest finite magnitude.
    pub const fn max_finite(self) -> u64 {
        match self.fraction_bits() {
            Some(fraction_bits) => self.sign_bit() - (1 << fraction_bits) - 1,
            None => u64::MAX,
        }
    }

    /// What a float adds to its exponent; 0 for an integer.
    pub(crate) const fn bias(self) -> i32 {
        match self {
            Self::F16 => 15,
            Self::BF16 | Self::F32 => 127,
            Self::F64 => 1023,
            _ => 0,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Bool => return f.write_str("bool"),
            Self::BF16 => "bf",
            _ if self.is_float() => "f",
            _ if self.sign_bit() != 0 => "i",
            _ => "u",
        };
        write!(f, "{kind}{}", 8 * self.bytes())
    }
}

/// A number that a report can take.
pub trait Value: Copy {
    /// Its format.
    const DTYPE: DType;

    /// Its bit pattern, padded with zeros.
    fn bits(self) -> u64;
}

macro_rules! values {
    ($($value:ty: $dtype:ident as $unsigned:ty),*) => {$(
        impl Value for $value {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn bits(self) -> u64 {
                <$unsigned>::from_ne_bytes(self.to_ne_bytes()).into()
            }
        }
    )*};
}
values!(
    f32: F32 as u32, f64: F64 as u64,
    i8: I8 as u8, i16: I16 as u16, i32: I32 as u32, i64: I64 as u64,
    u8: U8 as u8, u16: U16 as u16, u32: U32 as u32, u64: U64 as u64
);

/// `f32` or `f64`.
pub trait Float: Value + DefaultIsZeroes {
    /// The number with this bit pattern.
    fn with_bits(bits: u64) -> Self;
}

impl Float for f32 {
    fn with_bits(bits: u64) -> Self {
        Self::from_bits(bits as u32)
    }
}

impl Float for f64 {
    fn with_bits(bits: u64) -> Self {
        Self::from_bits(bits)
    }
}
