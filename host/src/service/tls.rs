//! TLS 1.3 with raw public keys (RFC 7250): no certificates, names or expiry, and no resumption.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme, version,
};

use super::{Identity, IdentityKey};

const HAS_TLS13: &str = "the provider has TLS 1.3";

/// For a link to the host with the key `peer`, and the one application protocol.
pub fn client(identity: &Identity, peer: IdentityKey, protocol: Vec<u8>) -> Arc<ClientConfig> {
    let pin = Pin::new(peer);
    let keys = AlwaysResolvesClientRawPublicKeys::new(identity.signer.clone());
    let mut config = ClientConfig::builder_with_provider(pin.provider.clone())
        .with_protocol_versions(&[&version::TLS13])
        .expect(HAS_TLS13)
        .dangerous()
        .with_custom_certificate_verifier(pin)
        .with_client_cert_resolver(Arc::new(keys));
    config.alpn_protocols = vec![protocol];
    config.resumption = Resumption::disabled();
    config.enable_sni = false;
    config.into()
}

/// For a link from the host with the key `peer`.
pub fn server(identity: &Identity, peer: IdentityKey, protocol: Vec<u8>) -> Arc<ServerConfig> {
    let pin = Pin::new(peer);
    let keys = AlwaysResolvesServerRawPublicKeys::new(identity.signer.clone());
    let mut config = ServerConfig::builder_with_provider(pin.provider.clone())
        .with_protocol_versions(&[&version::TLS13])
        .expect(HAS_TLS13)
        .with_client_cert_verifier(pin)
        .with_cert_resolver(Arc::new(keys));
    config.alpn_protocols = vec![protocol];
    config.send_tls13_tickets = 0;
    config.into()
}

/// Accepts one key, and only from a peer that signs the handshake with it.
#[derive(Debug)]
struct Pin {
    key: IdentityKey,
    provider: Arc<CryptoProvider>,
}

impl Pin {
    fn new(key: IdentityKey) -> Arc<Self> {
        Arc::new(Self { key, provider: aws_lc_rs::default_provider().into() })
    }

    fn check(&self, presented: &CertificateDer<'_>) -> Result<(), Error> {
        let refusal = CertificateError::ApplicationVerificationFailure;
        (**presented == self.key.der()).then_some(()).ok_or(refusal.into())
    }
}

/// The methods that the client's and the server's verifier have in common.
macro_rules! signature_methods {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.provider.signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(
                message,
                &self.key.der().into(),
                signature,
                algorithms,
            )
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(presented).map(|()| ServerCertVerified::assertion())
    }

    signature_methods!();
}

impl ClientCertVerifier for Pin {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(presented).map(|()| ClientCertVerified::assertion())
    }

    signature_methods!();
}
