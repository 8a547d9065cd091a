//! What every HTTP client here has in common: its errors, and waiting before it tries again.

use std::io::Read;
use std::time::{Duration, SystemTime};

use rand::RngExt;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder, Response};
use reqwest::{StatusCode, header, redirect};
use rustls::{AlertDescription, CertificateError};
use serde::{Deserialize, Serialize};

use super::{Error, Identity, IdentityKey, tls};
use crate::text::{printable, without_secrets};
use crate::trust;

/// For a request and an answer that are both short.
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The bytes that a poor link carries in a second.
const SLOWEST_LINK: u64 = 100_000;

/// The body of an error.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    pub error: String,
    pub message: String,
    /// Another host, if that is the one that is unavailable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        match error {
            Error::Unavailable { host, cause, .. } => {
                Self { host: Some(host.clone()), ..Self::new(error.code(), cause) }
            }
            _ => Self::new(error.code(), error),
        }
    }
}

impl Problem {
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

pub fn client() -> ClientBuilder {
    let builder = ClientBuilder::new().timeout(TIMEOUT).connect_timeout(CONNECT_TIMEOUT);
    builder.redirect(redirect::Policy::none()).pool_idle_timeout(TIMEOUT).tcp_keepalive(TIMEOUT)
}

/// For calls to the host that has the key `peer`.
pub fn pinned_client(identity: &Identity, peer: IdentityKey) -> Result<Client, Error> {
    let tls = rustls::ClientConfig::clone(&tls::client(identity, peer, tls::HTTP.into()));
    client()
        .no_proxy()
        .tls_backend_preconfigured(tls)
        .build()
        .map_err(|error| Error::Setup(error.to_string()))
}

/// The time for a request with so many bytes, either way.
pub fn time_to_carry(bytes: u64) -> Duration {
    TIMEOUT + Duration::from_secs(bytes / SLOWEST_LINK)
}

/// Any status but success is an error, which names `host`.
pub fn send(request: RequestBuilder, host: &str) -> Result<Response, Error> {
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
pub fn read(response: Response, limit: u64, host: &str) -> Result<Vec<u8>, Error> {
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

/// Pauses that grow from 20 ms to 10 s. They vary, so that a fleet does not return all at once.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    pub fn next(&mut self, asked: Option<Duration>) -> Duration {
        self.0 = (self.0 + 1).min(16);
        let own = Duration::from_millis(20).mul_f64(1.5f64.powi(self.0 as i32 - 1));
        let pause = own.max(asked.unwrap_or_default().min(Duration::from_secs(300)));
        pause.mul_f64(rand::rng().random_range(1.0..1.25))
    }
}
