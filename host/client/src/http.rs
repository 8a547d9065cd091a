//! What every HTTP client here has in common: its errors, and waiting before it tries again.

use std::io::Read;
use std::time::{Duration, SystemTime};

use backon::ExponentialBuilder;
use hushsum_engine::text::{printable, without_secrets};
use rand::RngExt;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder, Response};
use reqwest::{Method, StatusCode, header, redirect};
use rustls::{AlertDescription, CertificateError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use crate::error::{code_and_status, reply_code};
use crate::{Error, Identity, IdentityKey, tls, trust};

/// For a request and an answer that are both short.
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The bytes that a poor link carries in a second.
const SLOWEST_LINK: u64 = 100_000;

/// The body of an error.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    /// Its name in the protocol.
    pub error: String,
    /// For people.
    pub message: String,
    /// Another host, if that is the one that is unavailable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Problem {
    /// About this host itself.
    pub fn new(code: &str, message: impl ToString) -> Self {
        Self { error: code.into(), message: message.to_string(), host: None }
    }

    /// What `host` has said, and whether it may pass by itself.
    pub fn into_error(self, host: &str, may_pass: bool, retry_after: Option<Duration>) -> Error {
        let message = self.message.replace(char::is_control, " ");
        if !may_pass {
            return Error::Refused { host: host.into(), code: printable(&self.error), message };
        }
        let host = self.host.as_deref().unwrap_or(host).replace(char::is_control, " ");
        Error::Unavailable { host, cause: message, retry_after }
    }
}

pub(crate) fn client() -> ClientBuilder {
    let builder = ClientBuilder::new().timeout(TIMEOUT).connect_timeout(CONNECT_TIMEOUT);
    builder.redirect(redirect::Policy::none()).pool_idle_timeout(TIMEOUT).tcp_keepalive(TIMEOUT)
}

/// Requests to one host, over TLS with both keys pinned.
#[derive(Clone)]
pub struct Calls {
    client: Client,
    url: String,
    /// Its role and its address, for errors.
    pub name: String,
}

impl Calls {
    /// To the paths below `url`, at the host that has the key `peer`.
    pub fn new(
        identity: &Identity,
        peer: IdentityKey,
        name: String,
        url: String,
    ) -> Result<Self, Error> {
        let tls = rustls::ClientConfig::clone(&tls::client(identity, peer, tls::HTTP.into()));
        let client = client().no_proxy().tls_backend_preconfigured(tls).build();
        Ok(Self { client: client.map_err(|error| Error::Setup(error.to_string()))?, url, name })
    }

    /// Begins a request.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, [&self.url, path].concat())
    }

    /// Returns up to `limit` bytes of the answer.
    pub fn send(&self, request: RequestBuilder, limit: u64) -> Result<Vec<u8>, Error> {
        read(send(request, &self.name)?, limit, &self.name)
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let bytes = self.send(request, 1 << 20)?;
        serde_json::from_slice(&bytes).map_err(|error| unavailable(&self.name, &error))
    }
}

/// The time for a request with so many bytes, either way.
pub fn time_to_carry(bytes: u64) -> Duration {
    TIMEOUT + Duration::from_secs(bytes / SLOWEST_LINK)
}

/// Any status but success is an error, which names `host`.
pub(crate) fn send(request: RequestBuilder, host: &str) -> Result<Response, Error> {
    let response = request.send().map_err(|error| unavailable(host, &error))?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let text = |name| response.headers().get(name)?.to_str().ok().map(str::trim);
    if let Some(target) = text(header::LOCATION).filter(|_| status.is_redirection()) {
        // Following it could hand a report to whoever is on the path.
        let target =
            without_secrets(target.trim_end_matches("/v1/packets").trim_end_matches("/v1/reports"));
        return Err(Error::Setup(format!(
            "{host} has moved to {target} (HTTP {status}); give that address"
        )));
    }
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    // A date goes by the server's own clock.
    let until = |end: SystemTime| {
        end.duration_since(date(header::DATE).unwrap_or_else(SystemTime::now)).ok()
    };
    let retry_after =
        text(header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
    let retry_after = retry_after.or_else(|| until(date(header::RETRY_AFTER)?));
    let may_pass = status.is_server_error()
        || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_EARLY, StatusCode::TOO_MANY_REQUESTS]
            .contains(&status);
    let problem = serde_json::from_slice(&read(response, 4096, host).unwrap_or_default());
    let problem = problem.unwrap_or(Problem::new(
        "",
        format_args!("HTTP {status}, from a proxy or another program"),
    ));
    Err(problem.into_error(host, may_pass, retry_after))
}

/// The body, of which no more than `limit` bytes are read.
pub(crate) fn read(response: Response, limit: u64, host: &str) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::with_capacity(response.content_length().unwrap_or(0).min(limit) as usize);
    response.take(limit).read_to_end(&mut bytes).map_err(|error| unavailable(host, &error))?;
    Ok(bytes)
}

/// The innermost cause says the most. A certificate that is refused stays so, and is no passing failure.
pub fn unavailable(host: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    use rustls::Error::{AlertReceived, InvalidCertificate};
    let root = std::iter::successors(Some(error), |error| error.source()).last();
    let cause = match (trust::tls_cause(error), trust::explain(error)) {
        (Some(AlertReceived(AlertDescription::AccessDenied)), _) => {
            "it does not accept this identity".into()
        }
        (Some(InvalidCertificate(CertificateError::ApplicationVerificationFailure)), _) => {
            "it has another identity than the config's".into()
        }
        (_, Some(lack)) => return Error::Setup(format!("{host}: {lack}")),
        _ => root.unwrap_or(error).to_string(),
    };
    Error::Unavailable { host: host.into(), cause, retry_after: None }
}

/// The pauses between tries, which grow from 20 ms to `longest`. Each is up to twice that long, so that a
/// fleet does not return all at once.
pub fn pauses(longest: Duration) -> ExponentialBuilder {
    let growing =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(20)).with_factor(1.5);
    growing.with_max_delay(longest).with_jitter().without_max_times()
}

/// The longest of those pauses for a device or the collector.
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A `pause`, or up to five minutes if the `error` has a host's wish for longer.
pub(crate) fn as_asked(pause: Duration, error: &Error) -> Duration {
    let Error::Unavailable { retry_after: Some(asked), .. } = error else { return pause };
    pause.max(Duration::from_secs(300).min(*asked).mul_f64(rand::rng().random_range(1.0..1.25)))
}
