//! A device spends most of a report's time here. It is a crate of its own because Cargo sets the
//! optimisation level by crate: unrolled, this keeps the cipher in registers and takes a quarter
//! fewer instructions, while all other code is built for size. Use it through `hushsum-core`.

#![no_std]

use chacha20::cipher::StreamCipherCore;
use chacha20::variants::Ietf;
use chacha20::{ChaChaCore, KeyIvInit, R20};
use zeroize::Zeroize;

/// Adds block `index` of ChaCha20 to `sum`, modulo 2^32. All words are little-endian in memory.
#[inline(never)]
pub fn add(sum: &mut [u32; 16], key: &[u32; 8], nonce: &[u32; 3], index: u32) {
    let (key, nonce) = (key.map(u32::to_ne_bytes), nonce.map(u32::to_ne_bytes));
    let (key, nonce) = (key.as_flattened().as_chunks().0[0], nonce.as_flattened().as_chunks().0[0]);
    let mut cipher = ChaChaCore::<R20, Ietf>::new(&key.into(), &nonce.into());
    let mut keystream = [0; 64];
    cipher.set_block_pos(index);
    cipher.write_keystream_block((&mut keystream).into());
    for (sum, word) in sum.iter_mut().zip(keystream.as_chunks().0) {
        *sum = u32::from_le(*sum).wrapping_add(u32::from_le_bytes(*word)).to_le();
    }
    // On a microcontroller, wiping would force both out of the registers into memory.
    if cfg!(target_os = "none") {
        core::mem::forget(cipher);
    } else {
        keystream.zeroize();
    }
}
