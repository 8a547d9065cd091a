//! Between hosts, TLS 1.3 with raw public keys (RFC 7250): no certificates, names or expiry, and no
//! resumption. For devices, ordinary HTTPS.

use std::io;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, DistinguishedName,
    Error, ServerConfig, SignatureScheme, StreamOwned, version,
};

use crate::pkcs8::ED25519;
use crate::session::handshake;
use crate::{Identity, IdentityKey, files, http, trust};

/// The application protocol of a round's hosts.
pub const HTTP: &[u8] = b"http/1.1";

const HAS_TLS13: &str = "the provider has TLS 1.3";

/// For a link to the host with the key `peer`, and the one application protocol.
pub fn client(identity: &Identity, peer: IdentityKey, protocol: Vec<u8>) -> Arc<ClientConfig> {
    let pin = Pin::new(move |key| key == peer);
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
    server_for(identity, move |key| key == peer, &[&protocol])
}

/// For links from the hosts whose keys it `accepts`.
pub fn server_for(
    identity: &Identity,
    accepts: impl Fn(IdentityKey) -> bool + Send + Sync + 'static,
    protocols: &[&[u8]],
) -> Arc<ServerConfig> {
    let pin = Pin::new(accepts);
    let keys = AlwaysResolvesServerRawPublicKeys::new(identity.signer.clone());
    let mut config = ServerConfig::builder_with_provider(pin.provider.clone())
        .with_protocol_versions(&[&version::TLS13])
        .expect(HAS_TLS13)
        .with_client_cert_verifier(pin)
        .with_cert_resolver(Arc::new(keys));
    config.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
    config.send_tls13_tickets = 0;
    config.into()
}

/// With a `chain` of certificates and its `key`, both in PEM.
pub fn https(chain: &Path, key: &Path) -> Result<Arc<ServerConfig>, super::Error> {
    use super::Error;
    let certificates = files::certificates(chain)?;
    let secret = trust::private_key(key).map_err(|cause| Error::in_file(key, cause))?;
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder =
        builder.with_safe_default_protocol_versions().expect(HAS_TLS13).with_no_client_auth();
    let mut config = builder
        .with_single_cert(certificates, secret)
        .map_err(|error| Error::in_file(key, trust::explain_own(&error)))?;
    config.alpn_protocols = vec![HTTP.into()];
    Ok(config.into())
}

/// The key that a peer has `presented`.
pub fn identity_in(presented: &CertificateDer<'_>) -> Option<IdentityKey> {
    ED25519.public_key(presented).map(IdentityKey)
}

/// Accepts certain keys, and each only from a peer that signs the handshake with it.
struct Pin {
    accepts: Box<dyn Fn(IdentityKey) -> bool + Send + Sync>,
    provider: Arc<CryptoProvider>,
}

impl Pin {
    fn new(accepts: impl Fn(IdentityKey) -> bool + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            accepts: Box::new(accepts),
            provider: aws_lc_rs::default_provider().into(),
        })
    }

    fn check(&self, presented: &CertificateDer<'_>) -> Result<IdentityKey, Error> {
        let key = identity_in(presented).filter(|&key| (self.accepts)(key));
        key.ok_or(CertificateError::ApplicationVerificationFailure.into())
    }
}

impl std::fmt::Debug for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Pin")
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
            presented: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.provider.signature_verification_algorithms;
            let key = ED25519.public_der(&self.check(presented)?.0).into();
            verify_tls13_signature_with_raw_key(message, &key, signature, algorithms)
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
        self.check(presented).map(|_| ServerCertVerified::assertion())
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
        self.check(presented).map(|_| ClientCertVerified::assertion())
    }

    signature_methods!();
}

/// A connection to the host at `address`, on which each read and write may take `patience`.
pub fn dial(
    address: &str,
    tls: Arc<ClientConfig>,
    patience: Duration,
) -> io::Result<StreamOwned<ClientConnection, TcpStream>> {
    let socket = handshake::prepare(handshake::connect(address, http::CONNECT_TIMEOUT)?, patience)?;
    let name = ServerName::from(socket.peer_addr()?.ip());
    Ok(StreamOwned::new(ClientConnection::new(tls, name).map_err(io::Error::other)?, socket))
}
