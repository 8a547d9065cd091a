//! The rules that all messages share: a version byte, then postcard in its one shortest form,
//! then nothing. Integers have a fixed width; only public list lengths are varints.

use core::fmt;
use core::mem::ManuallyDrop;

use bytemuck::{Pod, Zeroable};
use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{Bound, Error, SELF_SCALING};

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
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, Pod, Zeroable)]
#[repr(transparent)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The digest of `bytes`.
    #[inline(never)]
    pub fn of(bytes: &[u8]) -> Self {
        // The bytes are public, so there is nothing to wipe.
        let mut hasher = ManuallyDrop::new(Hasher::new());
        hasher.update(bytes);
        hasher.finish()
    }

    /// The first 8 bytes, which name a task or a round in a report's header.
    pub fn prefix(&self) -> [u8; 8] {
        core::array::from_fn(|i| self.0[i])
    }
}

/// Works out a [`Digest`] of bytes that come in pieces.
#[derive(Clone, Debug)]
pub struct Hasher(Sha256);

// None of this is inlined, so that firmware has one copy of SHA-256's buffering and padding.
impl Hasher {
    /// Starts on new bytes.
    #[inline(never)]
    pub fn new() -> Self {
        Self(Sha256::new())
    }

    /// Takes the next bytes.
    #[inline(never)]
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The digest of all the bytes. The hasher then starts afresh.
    pub fn finish(&mut self) -> Digest {
        let mut digest = Digest([0; _]);
        self.finish_into(&mut digest.0);
        digest
    }

    /// The same, cut to the length of `output`.
    #[inline(never)]
    pub fn finish_into(&mut self, output: &mut [u8]) {
        copy(output, &self.0.finalize_reset());
    }
}

impl Default for Hasher {
    fn default() -> Self {
        Self::new()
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

/// Reads postcard field by field, for the messages that a microcontroller takes: a derived decoder
/// would keep several copies of a message on its stack. Once a field is missing or invalid, all
/// later ones read as zeros, and [`end`](Self::end) says so.
#[derive(Clone)]
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    broken: bool,
}

impl<'a> Reader<'a> {
    /// Starts on a whole message.
    pub fn message(bytes: &'a [u8]) -> Result<Self, Error> {
        match bytes {
            [VERSION, rest @ ..] => Ok(Self::new(rest)),
            [version, ..] => Err(Error::Version(*version)),
            [] => Err(Error::Malformed),
        }
    }

    pub fn new(rest: &'a [u8]) -> Self {
        Self { rest, broken: false }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline(never)]
    pub fn take(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at_checked(len).unwrap_or_default();
        self.broken |= taken.len() != len;
        self.rest = rest;
        taken
    }

    pub fn rest(&mut self) -> &'a [u8] {
        core::mem::take(&mut self.rest)
    }

    pub fn array<T: Pod>(&mut self) -> T {
        *self.borrow()
    }

    /// Up to 32 bytes, where they lie.
    pub fn borrow<T: Pod>(&mut self) -> &'a T {
        const { assert!(size_of::<T>() <= 32 && align_of::<T>() == 1) };
        let zeros = bytemuck::from_bytes(&[0; 32][..size_of::<T>()]);
        bytemuck::try_from_bytes(self.take(size_of::<T>())).unwrap_or(zeros)
    }

    /// An unsigned integer of up to 4 bytes.
    #[inline(never)]
    pub fn int(&mut self, bytes: usize) -> u32 {
        self.take(bytes).iter().rfold(0, |int, &byte| int << 8 | u32::from(byte))
    }

    pub fn u64(&mut self) -> u64 {
        u64::from(self.int(4)) | u64::from(self.int(4)) << 32
    }

    /// An enum's variant, given all of them in order.
    #[inline(always)]
    pub fn choice<T: Copy, const N: usize>(&mut self, variants: &'static [T; N]) -> T {
        variants[self.below(N).min(N - 1)]
    }

    /// A choice of two, in less code.
    #[inline(always)]
    pub fn flag(&mut self) -> bool {
        self.below(2) != 0
    }

    #[inline(never)]
    fn below(&mut self, limit: usize) -> usize {
        let byte = self.int(1) as usize;
        self.require(byte < limit);
        if self.broken { 0 } else { byte }
    }

    pub fn bound(&mut self) -> Bound {
        let bound = Bound::new(f32::from_bits(self.int(4)));
        self.require(bound.is_ok());
        bound.unwrap_or(Bound::ONE)
    }

    /// A list of items of `size` bytes, after their number as a varint.
    #[inline(never)]
    pub fn list(&mut self, size: usize) -> &'a [u8] {
        let (mut count, mut shift) = (0usize, 0);
        loop {
            let byte = self.int(1);
            count |= ((byte & 0x7f) << shift) as usize;
            self.require(byte != 0 || shift == 0);
            shift += 7;
            // No list is so long that it needs a fourth byte.
            if byte < 0x80 || shift == 21 {
                self.require(byte < 0x80);
                return self.take(count * size);
            }
        }
    }

    pub fn require(&mut self, valid: bool) {
        self.broken |= !valid;
    }

    /// Checks that every field was there, and that nothing follows.
    pub fn end(&self) -> Result<(), Error> {
        match self.rest {
            _ if self.broken => Err(Error::Malformed),
            [] => Ok(()),
            _ => Err(Error::TrailingBytes),
        }
    }
}

/// Copies as many bytes as both have.
#[inline(never)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) -> usize {
    let len = to.len().min(from.len());
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
    len
}

/// For as many bytes as both have.
#[inline(never)]
pub(crate) fn xor(to: &mut [u8], from: &[u8]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to ^= *from);
}

/// Writes `parts` one after another to the start of `buffer`, and returns their length.
pub(crate) fn join(buffer: &mut [u8], parts: &[&[u8]]) -> Result<usize, Error> {
    parts.iter().try_fold(0, |len, part| {
        let to = buffer.get_mut(len..len + part.len()).ok_or(Error::BufferTooSmall)?;
        Ok(len + copy(to, part))
    })
}

/// The id of the critical extension that makes a task one of format 2, and that holds a round's brief.
pub const SCALING: u16 = 5;

/// The id of the critical extension that holds the [bits](crate::task::Task::bits) of a task's reports.
pub const COMPACT: u16 = 7;

/// The id of the extension that gives each device a privacy budget of its own.
pub const TURNS: u16 = 10;

/// The bytes of the first of some checked `extensions` that has this `id`.
#[inline(never)]
pub(crate) fn extension(extensions: &[u8], id: u16) -> Option<&[u8]> {
    let mut reader = Reader::new(extensions);
    while !reader.is_empty() {
        let (found, _, own) = (reader.int(2), reader.flag(), reader.list(1));
        if found == id.into() {
            return Some(own);
        }
    }
    None
}

/// An extension is a field from a later version, at the end of a task or a round: an id, whether it
/// is critical, and bytes. It skips those that are safe to ignore. `found` gets the bytes of [`SCALING`] and, if it
/// has room for that, of [`COMPACT`]. A build with fixed scales refuses both.
#[inline(never)]
pub(crate) fn find_extensions<'a>(
    bytes: &'a [u8],
    found: &mut [Option<&'a [u8]>],
) -> Result<(), Error> {
    let mut reader = Reader::new(bytes);
    while !reader.is_empty() {
        let (id, critical, own) = (reader.int(2) as u16, reader.flag(), reader.list(1));
        if critical && !reader.broken {
            let place = found.get_mut(usize::from(id == COMPACT));
            let place = place.filter(|_| SELF_SCALING && matches!(id, SCALING | COMPACT));
            reader.require(place.ok_or(Error::CriticalExtension(id))?.replace(own).is_none());
        }
    }
    reader.end()
}
