//! The Ed25519 key by which a host is known.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;
use zeroize::Zeroizing;

use crate::pkcs8::{self, ED25519};
use crate::{IdentityKey, KeyError};

/// A host's private key. `Debug` shows only the public one.
pub struct Identity {
    pkcs8: Zeroizing<Vec<u8>>,
    public: IdentityKey,
    pub(crate) signer: Arc<CertifiedKey>,
}

impl Identity {
    /// A fresh key.
    pub fn random(rng: &mut impl rand::CryptoRng) -> Self {
        let mut secret = Zeroizing::new([0; 32]);
        rng.fill_bytes(&mut *secret);
        Self::from_pkcs8(ED25519.private_der(&secret)).expect("any 32 bytes are a key")
    }

    /// Makes one in a new file that only its owner can read.
    pub fn generate(out: &Path) -> hushsum_engine::Result<Self> {
        let identity = Self::random(&mut rand::rng());
        hushsum_engine::files::write_key(out, identity.to_pem().as_bytes()).map(|()| identity)
    }

    /// Reads PKCS #8 in PEM, which is also what `openssl genpkey -algorithm ed25519` writes.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        pkcs8::from_pem(text).and_then(Self::from_pkcs8).ok_or(KeyError::Private)
    }

    /// The private key, as PKCS #8 in PEM.
    pub fn to_pem(&self) -> Zeroizing<String> {
        pkcs8::to_pem(&self.pkcs8)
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
        let signer = Arc::new(CertifiedKey::new(vec![ED25519.public_der(&public.0).into()], key));
        Some(Self { pkcs8, public, signer })
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({})", self.public)
    }
}
