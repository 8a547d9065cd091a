//! The rules that all messages share: a version byte, then postcard in its one shortest form,
//! then nothing. Integers have a fixed width; only public list lengths are varints.

use core::fmt;

use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::Error;

/// The first byte of every message.
pub const VERSION: u8 = 1;

/// Writes `message` to the start of `buffer`, and returns that part.
pub fn encode<'b>(message: &impl Serialize, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
    let written = postcard::to_slice(&(VERSION, message), buffer);
    written.map(|bytes| &*bytes).map_err(|_| Error::BufferTooSmall)
}

/// Reads a message that fills `bytes` exactly.
pub fn decode<'a, T: Deserialize<'a> + Serialize>(bytes: &'a [u8]) -> Result<T, Error> {
    let (&version, body) = bytes.split_first().ok_or(Error::Malformed)?;
    if version != VERSION {
        return Err(Error::Version(version));
    }
    match take(body)? {
        (message, []) => Ok(message),
        _ => Err(Error::TrailingBytes),
    }
}

/// Postcard accepts padded varints, which would give one message several digests. So the value
/// must encode to the very bytes that it came from.
fn take<'a, T: Deserialize<'a> + Serialize>(bytes: &'a [u8]) -> Result<(T, &'a [u8]), Error> {
    let value = postcard::from_bytes(bytes).map_err(|_| Error::Malformed)?;
    let rest = postcard::serialize_with_flavor(&value, Expect(bytes));
    Ok((value, rest.map_err(|_| Error::Malformed)?))
}

/// An output that accepts only a prefix of these bytes, and returns the rest.
struct Expect<'a>(&'a [u8]);

impl<'a> Flavor for Expect<'a> {
    type Output = &'a [u8];

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0 = self.0.strip_prefix(bytes).ok_or(postcard::Error::SerializeBufferFull)?;
        Ok(())
    }

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<Self::Output> {
        Ok(self.0)
    }
}

/// A SHA-256 digest of public bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The first 8 bytes, which name a task or a round in a report's header.
    pub fn prefix(&self) -> [u8; 8] {
        core::array::from_fn(|i| self.0[i])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_hex(f, &self.0)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_hex(f, &self.0)
    }
}

pub(crate) fn write_hex(f: &mut fmt::Formatter<'_>, bytes: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
}

/// A field from a later version, at the end of a task or a round.
#[derive(Deserialize, Serialize)]
struct Extension<'a> {
    #[serde(with = "postcard::fixint::le")]
    id: u16,
    critical: bool,
    body: &'a [u8],
}

/// This version knows no extension, so it skips those that are safe to ignore.
pub(crate) fn check_extensions(mut bytes: &[u8]) -> Result<(), Error> {
    while !bytes.is_empty() {
        let (extension, rest) = take::<Extension<'_>>(bytes)?;
        if extension.critical {
            return Err(Error::CriticalExtension(extension.id));
        }
        bytes = rest;
    }
    Ok(())
}
