//! Tags, and the cutting of a payload into tagged segments.
//!
//! A tag is that of RFC 8439's AEAD over an empty message, with the bytes as associated data.

use core::mem::ManuallyDrop;

use poly1305::Poly1305;
use poly1305::universal_hash::{KeyInit, UniversalHash};
use serde::{Deserialize, Serialize};

use crate::mask::{BLOCK, Block, Seed};
use crate::secret::secret;
use crate::{Error, ct, wire};

/// A segment's tag or an admission tag. It has no `==`, which could leak where it differs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tag(pub [u8; Self::LEN]);

impl Tag {
    /// Its size in bytes.
    pub const LEN: usize = 16;

    /// Compares with the `received` bytes in constant time.
    pub fn verify(&self, received: &[u8]) -> Result<(), Error> {
        let same = received.len() == Self::LEN && !ct::declassify(ct::differ(&self.0, received));
        same.then_some(()).ok_or(Error::Tag)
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

/// Authenticates one report to the leader. It is wiped when dropped.
#[derive(Clone, Debug)]
pub struct SegmentKey(pub(super) Seed);

impl SegmentKey {
    /// Takes the key's bytes. Wiping any copy is up to the caller.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(Seed(bytes))
    }

    /// The key's bytes.
    pub fn expose(&self) -> &[u8; 32] {
        self.0.expose()
    }

    /// The Poly1305 key of one part.
    #[inline(never)]
    pub fn one_time(&self, part: Part) -> OneTimeKey {
        let nonce = match part {
            Part::Header => [0; 3],
            Part::Segment(index) => [1, index, 0].map(u32::to_le),
        };
        let mut block = Block::default();
        block.add_keystream(&self.0, &nonce, 0);
        OneTimeKey(block.key())
    }
}

secret! {
    /// A Poly1305 key, which must tag one run of bytes only.
    #[repr(align(4))]
    OneTimeKey
}

impl OneTimeKey {
    /// The tag of `bytes`.
    pub fn tag(&self, bytes: &[u8]) -> Tag {
        let (mut mac, mut block) = (Mac::new(self), Block::default());
        for piece in bytes.chunks(BLOCK) {
            let len = wire::copy(block.bytes_mut(), piece);
            mac.update(&mut block, len);
        }
        mac.finish(&mut block)
    }
}

/// A tag in the making.
#[repr(C)]
pub(super) struct Mac {
    len: usize,
    poly: Poly1305,
}

impl Mac {
    #[inline(never)]
    pub fn new(key: &OneTimeKey) -> Self {
        Self { poly: Poly1305::new((&key.0).into()), len: 0 }
    }

    /// Takes the first `len` bytes of `block`, and pads them there. All but the last must be whole.
    #[inline(never)]
    pub fn update(&mut self, block: &mut Block, len: usize) {
        let len = len.min(BLOCK);
        if len != BLOCK {
            block.bytes_mut()[len..].fill(0);
        }
        self.len += len;
        let pieces = poly1305::Block::slice_as_chunks(block.bytes()).0;
        self.poly.update(&pieces[..len.div_ceil(poly1305::BLOCK_SIZE)]);
    }

    #[inline(never)]
    pub fn finish(&mut self, scratch: &mut Block) -> Tag {
        // The AEAD's last block: the lengths of the associated data and of the empty message.
        scratch.bytes_mut()[..8].copy_from_slice(&(self.len as u64).to_le_bytes());
        self.update(scratch, 8);
        self.len = 0;
        Tag(self.poly.clone().finalize().into())
    }
}

/// Passes a report on in blocks, with a tag after the header and after each segment.
#[repr(C)]
pub(super) struct Tagger {
    size: usize,
    /// 0 for the header, and then one more than the segment's index.
    part: u32,
    pub key: SegmentKey,
    mac: Mac,
}

impl Tagger {
    /// Its key is still to be set.
    #[inline(always)]
    pub fn new(segment_size: u32) -> Self {
        Self {
            size: segment_size as usize,
            part: 0,
            key: SegmentKey(Seed([0; _])),
            mac: Mac::new(&ManuallyDrop::new(OneTimeKey([0; _]))),
        }
    }

    /// Sends the first `len` bytes of `block`, and spoils it. A block must be whole, unless it is
    /// the `last` of the header or of the payload.
    #[inline(never)]
    pub fn write(
        &mut self,
        block: &mut Block,
        len: usize,
        last: bool,
        sink: &mut dyn FnMut(&[u8]),
    ) {
        if self.mac.len == 0 {
            let part = self.part.checked_sub(1).map_or(Part::Header, Part::Segment);
            self.mac = Mac::new(&self.key.one_time(part));
        }
        self.mac.update(block, len);
        sink(&block.bytes()[..len.min(BLOCK)]);
        if last || (self.mac.len == self.size && self.part != 0) {
            self.part += 1;
            sink(&self.mac.finish(block).0);
        }
    }
}
