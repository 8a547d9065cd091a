//! One tensor, and conversions of its values.

use std::borrow::Cow;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use half::{bf16, f16};
use hushsum_core::Bound;
use hushsum_core::dtype::Value;
use hushsum_core::layout::MAX_VALUES;

use super::{DType, Error};

/// As in NumPy.
const MAX_RANK: usize = 64;

/// An array of numbers, row-major and little-endian. Clones share its values, and `Debug` shows none.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Arc<Vec<u8>>,
}

impl Tensor {
    /// A tensor of `values`.
    pub fn new<V: Value>(shape: &[usize], values: &[V]) -> Result<Self, Error> {
        let size = V::DTYPE.bytes();
        let mut bytes = vec![0; size * values.len()];
        for (bytes, value) in bytes.chunks_exact_mut(size).zip(values) {
            bytes.copy_from_slice(&value.bits().to_le_bytes()[..size]);
        }
        Self::from_bytes(V::DTYPE, shape, bytes)
    }

    /// A tensor of little-endian values.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Result<Self, Error> {
        match byte_len(dtype, shape)? == bytes.len() {
            true => Ok(Self { dtype, shape: shape.into(), bytes: bytes.into() }),
            false => Err(Error::Shape(shape.into())),
        }
    }

    /// Rounds `values` to the nearest of `dtype`. One beyond its range is an error.
    pub fn from_f64(
        dtype: DType,
        shape: &[usize],
        values: impl IntoIterator<Item = f64>,
    ) -> Result<Self, Error> {
        let bits = |value: f64| match dtype {
            DType::F16 => f16::from_f32(narrow_to_odd(value)).to_bits().into(),
            DType::BF16 => bf16::from_f32(narrow_to_odd(value)).to_bits().into(),
            DType::F32 => (value as f32).bits(),
            _ => value.bits(),
        };
        let values = values.into_iter();
        if !dtype.is_float() {
            let whole = |x: f64| if x.is_nan() { i128::MAX } else { x.round_ties_even() as i128 };
            return Self::from_integers(dtype, shape, values.map(whole));
        }
        let finite = |bits: &u64| bits & !dtype.sign_bit() <= dtype.max_finite();
        Self::from_bits(dtype, shape, values.map(|value| Some(bits(value)).filter(finite)))
    }

    pub(crate) fn from_integers(
        dtype: DType,
        shape: &[usize],
        values: impl Iterator<Item = i128>,
    ) -> Result<Self, Error> {
        let least = -i128::from(dtype.sign_bit());
        let count = if dtype == DType::Bool { 2 } else { 1 << (8 * dtype.bytes()) };
        let fits = |value| (least..least + count).contains(&value);
        Self::from_bits(dtype, shape, values.map(|value| fits(value).then_some(value as u64)))
    }

    fn from_bits(
        dtype: DType,
        shape: &[usize],
        values: impl Iterator<Item = Option<u64>>,
    ) -> Result<Self, Error> {
        let mut bytes = Vec::with_capacity(values.size_hint().0 * dtype.bytes() + 8);
        for (index, bits) in values.enumerate() {
            bytes.extend(bits.ok_or(Error::OutOfRange(index, dtype))?.to_le_bytes());
            bytes.truncate((index + 1) * dtype.bytes());
        }
        Self::from_bytes(dtype, shape, bytes)
    }

    /// Memory grows with the bytes that are really there, not with what a header claims.
    pub(super) fn read(dtype: DType, shape: &[usize], reader: impl Read) -> Result<Self, Error> {
        let len = byte_len(dtype, shape)?;
        let mut bytes = Vec::with_capacity(len.min(1 << 26));
        if reader.take(len as u64).read_to_end(&mut bytes)? < len {
            return Err(Error::Cut);
        }
        Self::from_bytes(dtype, shape, bytes)
    }

    /// The type of its values.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its dimensions; none for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its values as little-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Its values. Integers above 2^53 are rounded; all else is exact.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> {
        fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
            std::array::from_fn(|i| bytes[i])
        }
        self.bytes.chunks_exact(self.dtype.bytes()).map(|bytes| match self.dtype {
            DType::F16 => f16::from_le_bytes(array(bytes)).to_f64(),
            DType::BF16 => bf16::from_le_bytes(array(bytes)).to_f64(),
            DType::F32 => f32::from_le_bytes(array(bytes)).into(),
            DType::F64 => f64::from_le_bytes(array(bytes)),
            DType::I8 => i8::from_le_bytes(array(bytes)).into(),
            DType::I16 => i16::from_le_bytes(array(bytes)).into(),
            DType::I32 => i32::from_le_bytes(array(bytes)).into(),
            DType::I64 => i64::from_le_bytes(array(bytes)) as f64,
            DType::U8 | DType::Bool => bytes[0].into(),
            DType::U16 => u16::from_le_bytes(array(bytes)).into(),
            DType::U32 => u32::from_le_bytes(array(bytes)).into(),
            DType::U64 => u64::from_le_bytes(array(bytes)) as f64,
            other => unreachable!("{other} is newer than this crate"),
        })
    }

    /// All its [values](Self::values) at once, which is faster for the usual type of weights.
    #[cfg(feature = "onnx")]
    pub(crate) fn to_f64(&self) -> Vec<f64> {
        match self.dtype {
            DType::F32 => self
                .bytes
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| f32::from_le_bytes(bytes).into())
                .collect(),
            _ => self.values().collect(),
        }
    }

    /// Its exact values, if they are integers.
    pub fn integers(&self) -> Option<impl ExactSizeIterator<Item = i128>> {
        let sign = i128::from(self.dtype.sign_bit());
        let values = self.bytes.chunks_exact(self.dtype.bytes()).map(move |bytes| {
            let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | i128::from(byte));
            (bits ^ sign) - sign
        });
        (!self.dtype.is_float()).then_some(values)
    }

    /// Its largest magnitude, or an error for a NaN or an infinity. Not constant-time.
    pub fn peak(&self) -> Result<f64, Error> {
        // The bits of magnitudes order as the magnitudes do, with infinity and NaN on top.
        let peak =
            f64::from_bits(self.values().map(|value| value.abs().to_bits()).max().unwrap_or(0));
        match peak.is_finite() {
            true => Ok(peak),
            false => Err(Error::NotFinite(self.values().take_while(|x| x.is_finite()).count())),
        }
    }

    /// The places of its values that are not finite, as a mask's `-inf` is. Not constant-time.
    pub(crate) fn not_finite(&self) -> Vec<usize> {
        let is_finite = |all, &bytes| all & f32::from_le_bytes(bytes).is_finite();
        if self.dtype == DType::F32 && self.bytes.as_chunks().0.iter().fold(true, is_finite) {
            return Vec::new();
        }
        let places = self.values().enumerate().filter(|(_, value)| !value.is_finite());
        places.map(|(place, _)| place).collect()
    }

    /// With the values of `other`, which is of its type and shape, in these `places`; without one, zeros.
    pub(crate) fn with_at(&self, places: &[usize], other: Option<&Self>) -> Cow<'_, Self> {
        let (mut tensor, size) = (Cow::Borrowed(self), self.dtype.bytes());
        for bytes in places.iter().map(|place| place * size..(place + 1) * size) {
            let value = other.map_or(&[0; 8][..size], |other| &other.bytes[bytes.clone()]);
            Arc::make_mut(&mut tensor.to_mut().bytes)[bytes].copy_from_slice(value);
        }
        tensor
    }

    /// The difference from a `base` of its shape, in f64 if it is that or `is_wide`, and else in f32. That is exact
    /// for nearby values, and finer than a 32-bit word for any. It needs no memory if both are f32, and this
    /// one has no clone.
    pub(crate) fn minus(mut self, base: &Self, is_wide: bool) -> Self {
        if !is_wide && [self.dtype, base.dtype] == [DType::F32; 2] {
            let values = Arc::make_mut(&mut self.bytes).as_chunks_mut().0;
            for (own, &base) in values.iter_mut().zip(base.bytes.as_chunks().0) {
                *own = (f32::from_le_bytes(*own) - f32::from_le_bytes(base)).to_le_bytes();
            }
            return self;
        }
        let changes = self.values().zip(base.values()).map(|(own, base)| own - base);
        let (dtype, bytes) = match is_wide || self.dtype == DType::F64 {
            true => (DType::F64, Vec::from_iter(changes.map(f64::to_le_bytes)).into_flattened()),
            false => (
                DType::F32,
                Vec::from_iter(changes.map(|x| (x as f32).to_le_bytes())).into_flattened(),
            ),
        };
        Self { dtype, bytes: bytes.into(), shape: self.shape }
    }

    /// With zeros for the values that are not finite.
    pub(crate) fn finite(&self) -> Cow<'_, Self> {
        self.with_at(&self.not_finite(), None)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {:?})", self.dtype, self.shape)
    }
}

fn byte_len(dtype: DType, shape: &[usize]) -> Result<usize, Error> {
    count(shape)?.checked_mul(dtype.bytes()).ok_or(Error::Limit("it is too large for this machine"))
}

/// The values in `shape`, if it is within the limits.
pub fn count(shape: &[usize]) -> Result<usize, Error> {
    if shape.len() > MAX_RANK {
        return Err(Error::Limit("it has more than 64 dimensions"));
    }
    // Like NumPy, this counts the other dimensions of an empty tensor too.
    let bound = shape.iter().try_fold(1, |values: usize, &size| values.checked_mul(size.max(1)));
    bound
        .filter(|&values| values <= MAX_VALUES as usize)
        .map(|_| shape.iter().product())
        .ok_or(Error::Limit("it has more than 4,294,967,295 values"))
}

/// The least bound that `magnitude` is within, if it is a positive number in the range of `f32`.
pub fn bound_at_least(magnitude: f64) -> Option<Bound> {
    let near = magnitude as f32;
    Bound::new(if f64::from(near) < magnitude { near.next_up() } else { near }).ok()
}

/// Of the two `f32` around an inexact `value`, the odd one. Rounding that again to 16 bits gives
/// what one direct rounding would.
pub fn narrow_to_odd(value: f64) -> f32 {
    let near = value as f32;
    match f64::from(near).partial_cmp(&value) {
        Some(std::cmp::Ordering::Less) if near.to_bits() & 1 == 0 => near.next_up(),
        Some(std::cmp::Ordering::Greater) if near.to_bits() & 1 == 0 => near.next_down(),
        _ => near,
    }
}
