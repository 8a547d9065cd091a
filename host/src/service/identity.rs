//! The Ed25519 key by which a host is known.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::sign::CertifiedKey;
use zeroize::Zeroizing;

use super::{IdentityKey, KeyError};

/// What precedes the 32 bytes of an Ed25519 key in DER (RFC 8410).
const PUBLIC_PREFIX: [u8; 12] = *b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const SECRET_PREFIX: [u8; 16] =
    *b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

impl IdentityKey {
    pub(super) fn der(&self) -> Vec<u8> {
        [&PUBLIC_PREFIX[..], &self.0].concat()
    }

    pub(super) fn from_der(der: &[u8]) -> Option<Self> {
        der.strip_prefix(&PUBLIC_PREFIX)?.try_into().ok().map(Self)
    }
}

/// A host's private key. `Debug` shows only the public one.
pub struct Identity {
    pkcs8: Zeroizing<Vec<u8>>,
    public: IdentityKey,
    pub(super) signer: Arc<CertifiedKey>,
}

impl Identity {
    /// A fresh key.
    pub fn random(rng: &mut impl rand::CryptoRng) -> Self {
        let mut pkcs8 = Zeroizing::new([&SECRET_PREFIX[..], &[0; 32]].concat());
        rng.fill_bytes(&mut pkcs8[SECRET_PREFIX.len()..]);
        Self::from_pkcs8(pkcs8).expect("any 32 bytes are a key")
    }

    /// Reads PKCS #8 in PEM, which is also what `openssl genpkey -algorithm ed25519` writes.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        let der = PrivatePkcs8KeyDer::from_pem_slice(text.trim().as_bytes());
        let der = Zeroizing::new(der.map_err(|_| KeyError::Private)?);
        Self::from_pkcs8(der.secret_pkcs8_der().to_vec().into()).ok_or(KeyError::Private)
    }

    /// The private key, as PKCS #8 in PEM.
    pub fn to_pem(&self) -> Zeroizing<String> {
        let text = pem_rfc7468::encode_string("PRIVATE KEY", Default::default(), &self.pkcs8);
        text.expect("the label is valid").into()
    }

    /// The key that the other hosts must be told.
    pub fn public(&self) -> IdentityKey {
        self.public
    }

    fn from_pkcs8(pkcs8: Zeroizing<Vec<u8>>) -> Option<Self> {
        let pair = Ed25519KeyPair::from_pkcs8(&pkcs8).ok()?;
        let public = IdentityKey(pair.public_key().as_ref().try_into().ok()?);
        let der = PrivateKeyDer::Pkcs8(pkcs8.as_slice().into());
        let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&der).ok()?;
        let signer = Arc::new(CertifiedKey::new(vec![public.der().into()], key));
        Some(Self { pkcs8, public, signer })
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({})", self.public)
    }
}
