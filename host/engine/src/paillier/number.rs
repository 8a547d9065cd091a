//! python-paillier's numbers: an encrypted integer times a public power of 16.

use std::fmt;
use std::str::FromStr;

use num_bigint::{BigInt, Sign};
use rand::CryptoRng;
use zeroize::Zeroizing;

use super::{Ciphertext, Error, PrivateKey, PublicKey};

/// `pheutil` gives every number this exponent, unless it needs a lower one. So the exponent says
/// nothing of a magnitude above 1.4e-23.
const USUAL_EXPONENT: i32 = -32;

/// No key has room for more decimal digits.
pub(super) const MAX_DIGITS: usize = 5000;

/// A number in the clear: any integer or any finite `f64`, or an exact sum of them.
#[derive(Clone)]
pub struct Number {
    mantissa: BigInt,
    exponent: i32,
}

/// A [`Number`] in one ciphertext, with a public exponent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncryptedNumber {
    pub(super) mantissa: Ciphertext,
    pub(super) exponent: i32,
}

impl EncryptedNumber {
    /// Encrypts `number`, without rounding it.
    pub fn encrypt(
        key: &PublicKey,
        number: &Number,
        rng: &mut impl CryptoRng,
    ) -> Result<Self, Error> {
        let mut word = Zeroizing::new(number.mantissa.to_signed_bytes_le());
        if word.len() > key.capacity() {
            return Err(Error::TooLarge);
        }
        word.resize(key.capacity(), if number.mantissa.sign() == Sign::Minus { 0xff } else { 0 });
        Ok(Self { mantissa: key.encrypt_word(&word, rng), exponent: number.exponent })
    }

    /// The exact sum, which has the lower of the two exponents.
    pub fn add(&self, other: &Self) -> Result<Self, Error> {
        let (low, high) =
            if self.exponent <= other.exponent { (self, other) } else { (other, self) };
        let bits = 4 * high.exponent.abs_diff(low.exponent);
        if bits as usize >= 8 * self.mantissa.key().capacity() - 1 {
            return Err(Error::Exponents(low.exponent, high.exponent));
        }
        Ok(Self { mantissa: low.mantissa.add(&high.mantissa.shift(bits))?, exponent: low.exponent })
    }

    /// Decrypts it. A sum that is too large to have been encrypted is an error.
    pub fn decrypt(&self, key: &PrivateKey) -> Result<Number, Error> {
        let mut word = Zeroizing::new(vec![0; key.public().capacity()]);
        key.decrypt_word(&self.mantissa, &mut word)?;
        Ok(Number { mantissa: BigInt::from_signed_bytes_le(&word), exponent: self.exponent })
    }
}

impl Number {
    /// The nearest `f64`, unless that would be infinite.
    pub fn to_f64(&self) -> Option<f64> {
        // 1/16 is 625/10^4, and reading a decimal rounds correctly.
        let places = self.exponent.min(0).unsigned_abs();
        let digits = (&self.mantissa << (4 * self.exponent.max(0))) * BigInt::from(625).pow(places);
        format!("{digits}e-{}", 4 * places).parse().ok().filter(|value: &f64| value.is_finite())
    }

    fn of_integer(integer: BigInt) -> Self {
        Self { mantissa: integer << (-4 * USUAL_EXPONENT), exponent: USUAL_EXPONENT }
    }
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self::of_integer(integer.into())
    }
}

impl TryFrom<f64> for Number {
    type Error = Error;

    fn try_from(value: f64) -> Result<Self, Error> {
        let (fraction, bits) = libm::frexp(value);
        let lowest_bit = bits - f64::MANTISSA_DIGITS as i32;
        let exponent = lowest_bit.div_euclid(4).min(USUAL_EXPONENT);
        let significand = BigInt::from(libm::scalbn(fraction, f64::MANTISSA_DIGITS as i32) as i64);
        let mantissa = significand << (lowest_bit - 4 * exponent);
        value.is_finite().then_some(Self { mantissa, exponent }).ok_or(Error::NotANumber)
    }
}

/// An integer is read exactly, and anything else as an `f64`.
impl FromStr for Number {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if text.len() > MAX_DIGITS {
            return Err(Error::TooLarge);
        }
        let float = || text.parse::<f64>().map_err(|_| Error::NotANumber)?.try_into();
        text.parse().map(Self::of_integer).or_else(|_| float())
    }
}

/// A whole number is written exactly, and any other as the nearest `f64` or the nearest integer,
/// whichever is nearer.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction_bits = 4 * u64::from(self.exponent.min(0).unsigned_abs());
        let is_whole = self.mantissa.trailing_zeros().is_none_or(|zeros| zeros >= fraction_bits);
        match self.to_f64().filter(|value| !is_whole && value.abs() < 2f64.powi(53)) {
            Some(value) => write!(f, "{value:?}"),
            None => {
                let halves = &self.mantissa << (4 * self.exponent.max(0) + 1) >> fraction_bits;
                write!(f, "{}", (halves + 1) >> 1)
            }
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Number(..)")
    }
}
