//! The published answers, on the crates that the protocol takes its primitives from.

use poly1305::universal_hash::KeyInit;
use serde::Deserialize;
use serde_json::json;

use super::forms::{Hex, Key, Outcome, Refusal};

#[derive(Deserialize)]
pub struct Keystream {
    key: Key,
    nonce: Hex<[u8; 12]>,
    counter: u32,
    len: usize,
}

pub fn chacha20(Keystream { key, nonce, counter, len }: Keystream) -> Outcome {
    let block = |index| {
        let mut block = [0; 16];
        hushsum_keystream::add(&mut block, &bytemuck::cast(*key), &bytemuck::cast(*nonce), index);
        bytemuck::cast::<_, [u8; 64]>(block)
    };
    let keystream = (counter..=u32::MAX).flat_map(block).take(len);
    Ok(json!({ "keystream": hex::encode(Vec::from_iter(keystream)) }))
}

#[derive(Deserialize)]
pub struct Tagged {
    key: Key,
    message: Hex,
}

pub fn poly1305(Tagged { key, message }: Tagged) -> Outcome {
    Ok(
        json!({ "tag": hex::encode(poly1305::Poly1305::new(&key.0.into()).compute_unpadded(&message)) }),
    )
}

#[derive(Deserialize)]
pub struct Derivation {
    salt: Hex,
    ikm: Hex,
    info: Hex,
    len: usize,
}

/// A test in `hushsum-core` ties its own short HKDF to this crate.
pub fn hkdf(Derivation { salt, ikm, info, len }: Derivation) -> Outcome {
    let mut okm = vec![0; len];
    let expanded = hkdf::Hkdf::<sha2::Sha256>::new(Some(&salt), &ikm).expand(&info, &mut okm);
    expanded.map_err(|error| Refusal(error.to_string()))?;
    Ok(json!({ "okm": hex::encode(okm) }))
}

#[derive(Deserialize)]
pub struct Agreement {
    secret: Key,
    public: Key,
}

pub fn x25519(Agreement { secret, public }: Agreement) -> Outcome {
    Ok(json!({ "shared": hex::encode(x25519_dalek::x25519(*secret, *public)) }))
}
