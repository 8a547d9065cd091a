//! Tags, and the cutting of a payload into tagged segments.
//!
//! A tag is that of RFC 8439's AEAD over an empty message, with the bytes as associated data.

use poly1305::Poly1305;
use poly1305::universal_hash::{KeyInit, UniversalHash};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::Error;
use crate::mask::{self, BLOCK};
use crate::secret::secret;

/// A segment's tag or an admission tag. It has no `==`, which could leak where it differs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tag(pub [u8; Self::LEN]);

impl Tag {
    /// Its size in bytes.
    pub const LEN: usize = 16;

    /// Compares with the `received` bytes in constant time.
    pub fn verify(&self, received: &[u8]) -> Result<(), Error> {
        bool::from(self.0.ct_eq(received)).then_some(()).ok_or(Error::Tag)
    }
}

impl core::fmt::Debug for Tag {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str("Tag(..)")
    }
}

/// The part of a report that a tag covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The header.
    Header,
    /// The segment with this index.
    Segment(u32),
}

secret! {
    /// Authenticates one report to the leader.
    SegmentKey
}

impl SegmentKey {
    /// The Poly1305 key of one part.
    pub fn one_time(&self, part: Part) -> OneTimeKey {
        let mut nonce = [0; 12];
        if let Part::Segment(index) = part {
            nonce[0] = 1;
            nonce[4..8].copy_from_slice(&index.to_le_bytes());
        }
        let mut block = Zeroizing::new([0; BLOCK]);
        mask::write_chacha_block(&self.0, &nonce, 0, &mut block);
        OneTimeKey(core::array::from_fn(|i| block[i]))
    }
}

secret! {
    /// A Poly1305 key, which must tag one run of bytes only.
    OneTimeKey
}

impl OneTimeKey {
    /// The tag of `bytes`.
    pub fn tag(&self, bytes: &[u8]) -> Tag {
        let mut mac = self.mac();
        mac.update_padded(bytes);
        close(mac, bytes.len() as u64)
    }

    fn mac(&self) -> Poly1305 {
        Poly1305::new((&self.0).into())
    }
}

/// Adds the AEAD's last block: the lengths of the associated data and of the empty message.
fn close(mut mac: Poly1305, len: u64) -> Tag {
    mac.update_padded(&len.to_le_bytes());
    Tag(mac.finalize().into())
}

/// Passes a payload on in blocks, with a tag after each segment.
pub(super) struct SegmentWriter {
    key: SegmentKey,
    size: u32,
    index: u32,
    written: u32,
    mac: Poly1305,
}

impl SegmentWriter {
    pub fn new(key: SegmentKey, size: u32) -> Self {
        let mac = key.one_time(Part::Segment(0)).mac();
        Self { key, size, index: 0, written: 0, mac }
    }

    /// Every `block` but the payload's last must be whole.
    pub fn write(&mut self, block: &[u8], sink: &mut dyn FnMut(&[u8])) {
        self.mac.update_padded(block);
        self.written += block.len() as u32;
        sink(block);
        if self.written == self.size {
            self.end_segment(sink);
        }
    }

    /// Tags what was written since the last tag, if anything.
    pub fn end_segment(&mut self, sink: &mut dyn FnMut(&[u8])) {
        if self.written != 0 {
            self.index += 1;
            let next = self.key.one_time(Part::Segment(self.index)).mac();
            let mac = core::mem::replace(&mut self.mac, next);
            sink(&close(mac, core::mem::take(&mut self.written).into()).0);
        }
    }
}
