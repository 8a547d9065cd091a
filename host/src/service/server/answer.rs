//! What all routes share: errors as responses, and work that blocks.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::service::Error;
use crate::service::http::Problem;

/// Marks a response as a refusal at this limit.
#[derive(Clone, Copy)]
pub struct Limit(pub &'static str);

pub fn problem(status: u16, error: &str, message: String) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(Problem { error: error.into(), message })).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (code, status) = self.code();
        // A stranger is not told whether a device or a report is known.
        let message = if status == 403 { Self::Forbidden.to_string() } else { self.to_string() };
        let mut response = problem(status, code, message);
        let seconds = match self {
            Self::Busy(limit) => {
                response.extensions_mut().insert(Limit(limit));
                if matches!(limit, "partial reports" | "disk space") { 10 } else { 1 }
            }
            Self::Store(_) => 5,
            // The caller's own pauses suit a host that restarts.
            Self::Unavailable { .. } => 0,
            _ => return response,
        };
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(seconds));
        response
    }
}

/// The work goes on if the caller leaves.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|_| Err(Error::Setup("the work was broken off".into())))
}
