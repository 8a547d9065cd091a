//! Certificates, for HTTPS, MQTT and PostgreSQL: whom to trust, and what one that is refused lacks.

use std::error::Error as AnyError;
use std::path::Path;
use std::sync::Arc;

use hushsum_engine::config::read_text;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};

/// Whether a server's certificate must name the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Names {
    Checked,
    Ignored,
}

/// Those in a file of PEM; at least one.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    certificates_in(&read_text(path).map_err(|error| error.to_string())?)
}

pub(crate) fn certificates_in(text: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = Result::<Vec<_>, _>::from_iter(CertificateDer::pem_slice_iter(text.as_bytes()));
    all.ok().filter(|all| !all.is_empty()).ok_or("this holds no certificate in PEM".into())
}

/// Reads a private key in PEM.
pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    let text = read_text(path).map_err(|error| error.to_string())?;
    PrivateKeyDer::from_pem_slice(text.as_bytes())
        .map_err(|_| "this holds no unencrypted private key in PEM".into())
}

/// For a server whose certificate one of the `trusted` has signed, or is one of them.
pub fn client(
    trusted: Vec<CertificateDer<'static>>,
    names: Names,
) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let (provider, mut roots) = (aws_lc_rs::default_provider(), RootCertStore::empty());
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier =
        Verifier { trusted, roots, names, algorithms: provider.signature_verification_algorithms };
    let builder =
        ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    builder
        .expect("the provider has those")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
}

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    names: Names,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    /// A plain `openssl req -x509` makes a certificate that is its own authority, and has no
    /// subjectAltName. The usual rules refuse both, but trusting that very certificate is stricter.
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, is_trusted) =
            (ParsedCertificate::try_from(presented)?, self.trusted.contains(presented));
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            chain,
            now,
            self.algorithms.all,
        ) {
            // Its dates are checked before this.
            Err(error)
                if is_trusted
                    && matches!(detail(&error), Some(webpki::Error::CaUsedAsEndEntity)) => {}
            outcome => outcome?,
        }
        match verify_server_name(&parsed, name) {
            Err(error)
                if self.names == Names::Checked && !(is_trusted && names_no_host(&error)) =>
            {
                Err(error)
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, presented, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, presented, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn detail(error: &Error) -> Option<&webpki::Error> {
    match error {
        Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

fn names_no_host(error: &Error) -> bool {
    use CertificateError::NotValidForNameContext;
    matches!(error, Error::InvalidCertificate(NotValidForNameContext { presented, .. }) if presented.is_empty())
}

/// The failure of TLS among the causes of `error`.
pub fn tls_cause<'a>(error: &'a (dyn AnyError + 'static)) -> Option<&'a Error> {
    // An I/O error passes the one that it wraps over, when it is asked for its source.
    let cause = |&error: &&'a (dyn AnyError + 'static)| match error.downcast_ref::<std::io::Error>()
    {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    };
    std::iter::successors(Some(error), cause).find_map(|error| error.downcast_ref())
}

/// What a server's certificate lacks, if that is the cause of `error`. Trying again cannot help.
pub fn explain(error: &(dyn AnyError + 'static)) -> Option<String> {
    let error = tls_cause(error)?;
    let Error::InvalidCertificate(fault) = error else { return None };
    Some(match (fault, detail(error)) {
        (CertificateError::UnknownIssuer, _) | (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            "its certificate is not trusted here; name it, or the one that signed it, as the certificate to trust".into()
        }
        _ if names_no_host(error) => {
            "its certificate lacks a subjectAltName; make it with -addext subjectAltName=DNS:HOST".into()
        }
        _ => explain_own(error),
    })
}

/// The same for a certificate that this host would show.
pub fn explain_own(error: &Error) -> String {
    match detail(error) {
        Some(webpki::Error::UnsupportedCertVersion) => {
            "its certificate is of version 1; sign it with an extension, such as a subjectAltName"
                .into()
        }
        _ => error.to_string(),
    }
}
