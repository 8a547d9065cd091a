//! The X25519 key of an aggregator or a collector, in the files that OpenSSL also reads and writes.

use hushsum_core::keys::{PublicKey, SecretKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivatePkcs8KeyDer, SubjectPublicKeyInfoDer};
use zeroize::Zeroizing;

use super::KeyError;

/// What precedes the 32 bytes of an X25519 key in DER (RFC 8410).
const PUBLIC_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x6e\x03\x21\x00";
const SECRET_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x6e\x04\x22\x04\x20";

/// The private key, as PKCS #8 in PEM.
pub fn to_pem(key: &SecretKey) -> Zeroizing<String> {
    let der = Zeroizing::new([SECRET_PREFIX, key.expose()].concat());
    let text = pem_rfc7468::encode_string("PRIVATE KEY", Default::default(), &der);
    text.expect("the label is valid").into()
}

/// Reads a private key in PEM, as `openssl genpkey -algorithm x25519` writes it too.
pub fn from_pem(text: &str) -> Result<SecretKey, KeyError> {
    let der = PrivatePkcs8KeyDer::from_pem_slice(text.trim().as_bytes());
    let der = Zeroizing::new(der.map_err(|_| KeyError::X25519)?);
    after(SECRET_PREFIX, der.secret_pkcs8_der()).map(SecretKey::from_bytes)
}

/// Reads a public key: 64 hexadecimal digits, or either half of the key in PEM.
pub fn public_key(text: &str) -> Result<PublicKey, KeyError> {
    if !text.contains("-----BEGIN") {
        return hex::FromHex::from_hex(text.trim()).map(PublicKey).map_err(|_| KeyError::Public);
    }
    match SubjectPublicKeyInfoDer::from_pem_slice(text.trim().as_bytes()) {
        Ok(der) => after(PUBLIC_PREFIX, &der).map(PublicKey),
        Err(_) => from_pem(text).map(|key| key.public()),
    }
}

fn after(prefix: &[u8], der: &[u8]) -> Result<[u8; 32], KeyError> {
    der.strip_prefix(prefix).and_then(|key| key.try_into().ok()).ok_or(KeyError::X25519)
}
