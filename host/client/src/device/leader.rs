//! The way from a device or a relay to the leader's HTTP port.

use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use hushsum_core::link::Request;
use hushsum_engine::text::without_secrets;
use reqwest::Url;
use reqwest::blocking::{Body, Client};
use rustls::pki_types::CertificateDer;

use crate::trust::{self, Names};
use crate::{Error, files, http};

/// A chunk of 1 MiB, and its framing.
pub(crate) const MAX_ANSWER: usize = (1 << 20) + hushsum_core::link::Answer::CHUNK_OVERHEAD;

/// The bytes in a second below which a transfer is given up.
const SLOWEST_LINK: u64 = 10_000;

/// The leader's HTTP port for devices.
#[derive(Clone)]
pub struct LeaderLink {
    client: Client,
    name: String,
    url: String,
}

/// The URL may hold a proxy's password.
impl std::fmt::Debug for LeaderLink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "LeaderLink({})", self.name)
    }
}

impl LeaderLink {
    /// `url` is `http://HOST:PORT`, `https://…` or just `HOST:PORT`. HTTPS trusts the certificates in
    /// the PEM file `ca`, and else the system's.
    pub fn new(url: &str, ca: Option<&Path>) -> Result<Self, Error> {
        Self::trusting(url, ca.map(files::certificates).transpose()?)
    }

    pub(super) fn trusting(
        url: &str,
        ca: Option<Vec<CertificateDer<'static>>>,
    ) -> Result<Self, Error> {
        let url = url.trim();
        let parsed =
            Url::parse(&if url.contains("://") { url.into() } else { format!("http://{url}") });
        let parsed = parsed.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed = parsed.ok_or_else(|| {
            Error::Setup(format!(
                "{:?} is no URL such as http://192.0.2.1:7402",
                without_secrets(url)
            ))
        })?;

        let mut builder = http::client();
        if let Some(ca) = ca {
            builder = builder
                .tls_backend_preconfigured(trust::client(ca, Names::Checked).with_no_client_auth());
        } else if parsed.scheme() == "http" {
            // Loading the system's would cost time, and fail where there are none.
            builder = builder.tls_certs_only([]);
        }
        if matches!(parsed.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            builder = builder.no_proxy();
        }
        Ok(Self {
            client: builder.build().map_err(|error| Error::Setup(error.to_string()))?,
            name: format!("the leader at {}", parsed.origin().ascii_serialization()),
            url: parsed.as_str().trim_end_matches('/').into(),
        })
    }

    /// Hands a device's packet over, and returns the answer, which is empty if none was asked for. That to a
    /// radio may be [several packets](hushsum_core::link::radio::packets).
    pub fn exchange(&self, packet: &[u8]) -> Result<Vec<u8>, Error> {
        self.exchange_within(packet, http::TIMEOUT)
    }

    /// The time that the answer's bytes take comes on top of the `patience`.
    pub(crate) fn exchange_within(
        &self,
        packet: &[u8],
        patience: Duration,
    ) -> Result<Vec<u8>, Error> {
        let len = match Request::peek(packet) {
            Ok(Request::Fetch { len, .. }) => u64::from(len).min(MAX_ANSWER as u64),
            Ok(Request::Burst(burst)) => burst.answer_len() as u64,
            _ => 0,
        };
        let request = self.client.post(format!("{}/v1/packets", self.url)).body(packet.to_vec());
        let request = request.timeout(time_for(len, patience));
        http::read(http::send(request, &self.name)?, MAX_ANSWER as u64, &self.name)
    }

    /// Sends a report as one body. Only HTTPS vouches for the outcome.
    pub(crate) fn upload(
        &self,
        report: impl AsRef<[u8]> + Send + 'static,
        patience: Duration,
    ) -> Result<(), Error> {
        let len = report.as_ref().len() as u64;
        let request = self.client.post(format!("{}/v1/reports", self.url));
        let request = request.timeout(time_for(len, patience));
        http::send(request.body(Body::sized(Cursor::new(report), len)), &self.name).map(drop)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }
}

/// For one request. Even without any `patience`, an answer gets a second.
fn time_for(bytes: u64, patience: Duration) -> Duration {
    patience.clamp(Duration::from_secs(1), http::TIMEOUT)
        + Duration::from_secs(bytes / SLOWEST_LINK)
}
