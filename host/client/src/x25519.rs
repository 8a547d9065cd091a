//! The X25519 key of an aggregator or a collector, in the files that OpenSSL also reads and writes.

use std::path::Path;

use hushsum_core::keys::{PublicKey, SecretKey};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use zeroize::Zeroizing;

use crate::KeyError;
use crate::pkcs8::{self, X25519};

/// Makes a key in a new file that only its owner can read.
pub fn generate(out: &Path) -> hushsum_engine::Result<PublicKey> {
    let key = SecretKey::random(&mut rand::rng());
    hushsum_engine::files::write_key(out, to_pem(&key).as_bytes()).map(|()| key.public())
}

/// The private key, as PKCS #8 in PEM.
pub fn to_pem(key: &SecretKey) -> Zeroizing<String> {
    pkcs8::to_pem(&X25519.private_der(key.expose()))
}

/// Reads a private key in PEM, as `openssl genpkey -algorithm x25519` writes it too.
pub fn from_pem(text: &str) -> Result<SecretKey, KeyError> {
    let key = pkcs8::from_pem(text).and_then(|der| X25519.private_key(&der));
    key.map(SecretKey::from_bytes).ok_or(KeyError::X25519)
}

/// Reads a public key: 64 hexadecimal digits, or either half of the key in PEM.
pub fn public_key(text: &str) -> Result<PublicKey, KeyError> {
    if !text.contains("-----BEGIN") {
        return hex::FromHex::from_hex(text.trim()).map(PublicKey).map_err(|_| KeyError::Public);
    }
    match SubjectPublicKeyInfoDer::from_pem_slice(text.trim().as_bytes()) {
        Ok(der) => X25519.public_key(&der).map(PublicKey).ok_or(KeyError::X25519),
        Err(_) => from_pem(text).map(|key| key.public()),
    }
}
