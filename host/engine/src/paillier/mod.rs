//! Paillier's encryption, under which anyone can add numbers and only the key's owner read them.
//!
//! ```
//! # use hushsum_engine as hushsum;
//! use hushsum::paillier::PrivateKey;
//!
//! let rng = &mut hushsum::rand::rng();
//! let owner = PrivateKey::generate(2048, rng)?;
//! let (a, b) = (owner.public().encrypt(20, rng), owner.public().encrypt(-6, rng));
//! assert_eq!(owner.decrypt(&a.add(&b)?.multiply(3))?, 42);
//! # Ok::<(), hushsum::paillier::Error>(())
//! ```
//!
//! That spends a ciphertext on each number, as does an [`EncryptedNumber`], which python-paillier can
//! read. A [round](crate::round::Plan::paillier) packs a whole update into few.
//!
//! No branch, index or length depends on a prime, a plaintext or its randomness, except in a
//! [`Number`], which is for reading and printing.

mod ciphertext;
mod error;
mod half;
mod json;
mod number;
mod packing;
mod primes;
mod private;
mod public;
mod table;

pub use self::ciphertext::Ciphertext;
pub use self::error::Error;
pub use self::number::{EncryptedNumber, Number};
pub(crate) use self::packing::Packing;
pub use self::private::PrivateKey;
pub use self::public::PublicKey;

/// The size of a key for 128 bits of security.
pub const DEFAULT_BITS: u32 = 3072;

/// The sizes that a key may have.
pub const KEY_BITS: std::ops::RangeInclusive<u32> = 2048..=8192;

#[cfg(all(test, target_arch = "x86_64"))]
mod constant_time;
#[cfg(test)]
mod tests;
