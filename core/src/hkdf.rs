//! HKDF over SHA-256 (RFC 5869), for outputs of up to 32 bytes, where each half is one HMAC.
//!
//! The tests check it against the `hkdf` crate, whose own copies of the hash's code and state do not
//! fit a microcontroller's budget of flash and stack.

use core::mem::ManuallyDrop;

use crate::engines::{Hash, Hashing, Sha256};
use crate::mask::{Block, Seed};
use crate::wire::{self, Hasher, VERSION};

/// HKDF-Extract of all the `parts`, without a salt.
pub fn extract(parts: &[&[u8]], output: &mut [u8; 32]) {
    hmac(&[], None, parts, output);
}

/// HKDF-Expand, whose info is `label`, the version and `context`. Labels have one length, so no two
/// inputs run together.
#[inline(always)]
pub fn expand(key: &[u8; 32], label: &[u8; 16], context: &[&[u8]], output: &mut [u8]) {
    hmac(key, Some(label), context, output);
}

/// The same on an `engine`, if there is one.
#[inline(never)]
pub fn expand_on(
    engine: Option<Sha256>,
    key: &[u8; 32],
    label: &[u8; 16],
    context: &[&[u8]],
    output: &mut [u8],
) {
    hmac_with(&mut *ManuallyDrop::new(Hash::new(engine)), key, Some(label), context, output);
}

#[inline(never)]
fn hmac(key: &[u8], label: Option<&[u8; 16]>, parts: &[&[u8]], output: &mut [u8]) {
    hmac_with(&mut *ManuallyDrop::new(Hasher::new()), key, label, parts, output);
}

/// Finishing takes the key out of the `hasher`, which so needs no wiping.
#[inline(always)]
fn hmac_with(
    hasher: &mut impl Hashing,
    key: &[u8],
    label: Option<&[u8; 16]>,
    parts: &[&[u8]],
    output: &mut [u8],
) {
    let mut inner = Seed([0; 32]);
    push_padded_key(hasher, key, 0x36);
    if let Some(label) = label {
        hasher.update(label);
        hasher.update(&[VERSION]);
    }
    parts.iter().for_each(|part| hasher.update(part));
    if label.is_some() {
        hasher.update(&[1]); // The number of the block.
    }
    hasher.finish_into(&mut inner.0);
    push_padded_key(hasher, key, 0x5c);
    hasher.update(&inner.0);
    hasher.finish_into(output);
}

#[inline(never)]
fn push_padded_key(hasher: &mut impl Hashing, key: &[u8], pad: u8) {
    let mut block = Block::default();
    wire::copy(block.bytes_mut(), key);
    block.bytes_mut().iter_mut().for_each(|byte| *byte ^= pad);
    hasher.update(block.bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_halves_match_the_hkdf_crate_at_every_length() {
        let bytes: Vec<u8> = (0..200).collect();
        for len in 0..bytes.len() {
            let (first, second) = bytes[..len].split_at(len / 3);
            let (key, theirs) = ::hkdf::Hkdf::<sha2::Sha256>::extract(None, &bytes[..len]);
            let (mut extracted, mut ours, mut expected) = ([0; 32], [0; 32], [0; 32]);
            extract(&[first, second], &mut extracted);
            assert_eq!(extracted[..], key[..]);

            let info = [b"a sixteen label.\x01", first, second];
            theirs.expand_multi_info(&info, &mut expected[..len % 33]).unwrap();
            expand(&extracted, b"a sixteen label.", &[first, second], &mut ours[..len % 33]);
            assert_eq!(ours, expected);
        }
    }
}
