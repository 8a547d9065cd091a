//! The public key by which a host is known.

use std::fmt;
use std::str::FromStr;

/// Why a key could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum KeyError {
    #[error("this is no unencrypted Ed25519 private key in PEM; `hushsum keygen` makes one")]
    Private,
    #[error("this is no unencrypted X25519 key in PEM; `hushsum keygen --x25519` makes one")]
    X25519,
    #[error("a public key is 64 hexadecimal digits, as `hushsum keygen` prints them")]
    Public,
}

/// A host's public key, written as 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct IdentityKey(pub [u8; 32]);

impl FromStr for IdentityKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        hex::FromHex::from_hex(text.trim()).map(Self).map_err(|_| KeyError::Public)
    }
}

impl fmt::Display for IdentityKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for IdentityKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<'de> serde::Deserialize<'de> for IdentityKey {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
