//! A chip's own engines for cryptography. Each is checked by a known answer before it is trusted.
//!
//! They are plain functions, since a chip has each engine once. Each returns 0 if it has worked.

use crate::mask::{BLOCK, Block, Seed};
use crate::ring::Ring;
use crate::wire::{Digest, Hasher};
use crate::{Error, ct, wire};

/// Encrypts four `blocks` in place with AES-256, each by itself (ECB).
pub type Aes = extern "C" fn(key: &[u8; 32], blocks: &mut [u8; BLOCK]) -> i32;

/// Hashes `len` more `bytes` with SHA-256. Given a `digest`, it then writes that and starts afresh.
pub type Sha256 = extern "C" fn(bytes: *const u8, len: usize, digest: Option<&mut [u8; 32]>) -> i32;

/// Multiplies a `point` by a `secret` as in RFC 7748, clamping included.
pub type X25519 = extern "C" fn(product: &mut [u8; 32], secret: &[u8; 32], point: &[u8; 32]) -> i32;

/// Those that a [client](crate::client) can use.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Engines {
    /// For the masks, in a task that [allows](crate::task::Task::allows) AES.
    pub aes: Option<Aes>,
    /// For the model's digest and the packets' tags. No mask depends on it.
    pub sha256: Option<Sha256>,
}

/// The start of the SHA-256 of [`aes_of_counters`]' 64 bytes, under the key of the bytes 0 to 31.
static KNOWN_AES: [u8; 8] = [0xf2, 0x68, 0x01, 0x9f, 0x1c, 0x98, 0x75, 0x40];
/// The start of the SHA-256 of that key, followed by it without its first one, two and three bytes.
static KNOWN_SHA256: [u8; 8] = [0x76, 0x8e, 0xc3, 0xb7, 0xe7, 0x79, 0x98, 0x2b];

impl Engines {
    #[inline(always)]
    pub(crate) fn check(&self) -> Result<(), Error> {
        let is_sound = self.aes.is_none_or(knows_aes) && self.sha256.is_none_or(knows_sha256);
        is_sound.then_some(()).ok_or(Error::Engine)
    }
}

fn test_key() -> Seed {
    Seed(core::array::from_fn(|i| i as u8))
}

#[inline(never)]
fn knows_aes(aes: Aes) -> bool {
    let mut block = Block::default();
    aes_of_counters(aes, &test_key(), 0x0102_0304, &mut block)
        && Digest::of(block.bytes()).0.starts_with(&KNOWN_AES)
}

#[inline(never)]
fn knows_sha256(engine: Sha256) -> bool {
    let (bytes, mut digest) = (test_key(), [0; 32]);
    let mut hash = |piece: &[u8], is_last: bool| {
        engine(piece.as_ptr(), piece.len(), is_last.then_some(&mut digest))
    };
    // First it ends whatever a turn has left. Then come odd lengths at odd addresses, which some engines get wrong.
    let failures = hash(&[], true)
        | (0..4).fold(0, |failures, at| failures | hash(&bytes.0[at..], false))
        | hash(&[], true);
    failures == 0 && digest.starts_with(&KNOWN_SHA256)
}

/// Writes block `index` of the AES mask, and returns whether the engine seems to have run.
fn aes_of_counters(aes: Aes, seed: &Seed, index: u32, mask: &mut Block) -> bool {
    for (piece, place) in mask.bytes_mut().as_chunks_mut::<16>().0.iter_mut().zip(0..) {
        *piece = (4 * u128::from(index) + place).to_be_bytes();
    }
    let has_failed = aes(&seed.0, mask.bytes_mut()) != 0;
    // An engine without its clock leaves the counters or writes zeros, and either starts with 11 zeros.
    let pieces = mask.bytes().as_chunks::<16>().0;
    let idle = pieces.iter().fold(0, |idle, piece| idle | !ct::differ(piece, &[0; 11]));
    !has_failed && !ct::declassify(idle)
}

/// The AES mask from an engine. Only firmware that makes one links its code.
#[derive(Clone, Copy)]
pub(crate) struct Masker(Aes, fn(Aes, &Seed, Ring, u32, &mut Block) -> bool);

impl Masker {
    pub fn new(aes: Aes) -> Self {
        Self(aes, |aes, seed, ring, index, sum| {
            let mut mask = Block::default();
            let has_worked = aes_of_counters(aes, seed, index, &mut mask);
            ring.add(sum.bytes_mut(), mask.bytes());
            has_worked
        })
    }

    /// Returns whether it has worked.
    #[inline(always)]
    pub fn add_block(self, seed: &Seed, ring: Ring, index: u32, sum: &mut Block) -> bool {
        self.1(self.0, seed, ring, index, sum)
    }
}

/// SHA-256 on an engine, if there is one. A failure shows as a wrong digest.
pub(crate) struct Hash {
    engine: Option<Sha256>,
    hasher: Hasher,
}

impl Hash {
    #[inline(always)]
    pub fn new(engine: Option<Sha256>) -> Self {
        Self { engine, hasher: Hasher::new() }
    }
}

/// What HMAC needs of a hash.
pub(crate) trait Hashing {
    fn update(&mut self, bytes: &[u8]);
    /// Writes as much of the digest as fits, and starts afresh.
    fn finish_into(&mut self, output: &mut [u8]);
}

impl Hashing for Hasher {
    #[inline(always)]
    fn update(&mut self, bytes: &[u8]) {
        self.update(bytes);
    }

    #[inline(always)]
    fn finish_into(&mut self, output: &mut [u8]) {
        self.finish_into(output);
    }
}

impl Hashing for Hash {
    #[inline(never)]
    fn update(&mut self, bytes: &[u8]) {
        match self.engine {
            Some(engine) => _ = engine(bytes.as_ptr(), bytes.len(), None),
            None => self.hasher.update(bytes),
        }
    }

    #[inline(never)]
    fn finish_into(&mut self, output: &mut [u8]) {
        let Some(engine) = self.engine else { return self.hasher.finish_into(output) };
        let mut digest = Seed([0; _]);
        engine([0u8; 0].as_ptr(), 0, Some(&mut digest.0));
        wire::copy(output, &digest.0);
    }
}
