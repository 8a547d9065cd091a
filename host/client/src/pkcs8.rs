//! Keys on Curve25519 in DER and PEM (RFC 8410), as OpenSSL reads and writes them.

use pkcs8::der::asn1::{BitStringRef, OctetStringRef};
use pkcs8::der::{Decode, Encode, pem};
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use zeroize::Zeroizing;

pub struct Algorithm(AlgorithmIdentifierRef<'static>);

pub const X25519: Algorithm = Algorithm::new("1.3.101.110");
pub const ED25519: Algorithm = Algorithm::new("1.3.101.112");

const FITS: &str = "a key is short";

impl Algorithm {
    const fn new(oid: &str) -> Self {
        Self(AlgorithmIdentifierRef { oid: ObjectIdentifier::new_unwrap(oid), parameters: None })
    }

    pub fn public_der(self, key: &[u8; 32]) -> Vec<u8> {
        let subject_public_key = BitStringRef::from_bytes(key).expect(FITS);
        SubjectPublicKeyInfoRef { algorithm: self.0, subject_public_key }.to_der().expect(FITS)
    }

    pub fn private_der(self, key: &[u8; 32]) -> Zeroizing<Vec<u8>> {
        let inner =
            Zeroizing::new(OctetStringRef::new(key).and_then(|key| key.to_der()).expect(FITS));
        PrivateKeyInfoRef::new(self.0, OctetStringRef::new(&inner).expect(FITS))
            .to_der()
            .expect(FITS)
            .into()
    }

    pub fn public_key(self, der: &[u8]) -> Option<[u8; 32]> {
        let info =
            SubjectPublicKeyInfoRef::from_der(der).ok().filter(|info| info.algorithm == self.0)?;
        info.subject_public_key.as_bytes()?.try_into().ok()
    }

    pub fn private_key(self, der: &[u8]) -> Option<[u8; 32]> {
        let info = PrivateKeyInfoRef::from_der(der).ok().filter(|info| info.algorithm == self.0)?;
        <&OctetStringRef>::from_der(info.private_key.as_bytes()).ok()?.as_bytes().try_into().ok()
    }
}

pub fn to_pem(private_der: &[u8]) -> Zeroizing<String> {
    pem::encode_string("PRIVATE KEY", Default::default(), private_der).expect(FITS).into()
}

pub fn from_pem(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let der = Zeroizing::new(PrivatePkcs8KeyDer::from_pem_slice(text.trim().as_bytes()).ok()?);
    Some(der.secret_pkcs8_der().to_vec().into())
}
