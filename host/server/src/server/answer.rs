//! What all routes share: errors as responses, and work that blocks.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use hushsum_client::Error::{Round, Unavailable};
use hushsum_client::http::Problem;

use crate::Error;
use crate::error::Limit;

pub fn refusal(status: u16, problem: Problem) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(problem)).into_response()
}

// One at a limit has that `Limit` among its extensions.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = self.code_and_status().1;
        // A stranger is not told whether a device or a report is known.
        let told = if status == 403 { &Self::Forbidden } else { &self };
        let mut response = refusal(status, told.into());
        if let Self::Busy(limit) = self {
            response.extensions_mut().insert(limit);
        }
        let seconds = match self {
            _ if !matches!(status, 429 | 503) => return response,
            Self::Busy(Limit::PartialReports | Limit::DiskSpace) => 10,
            Self::Store(_) => 5,
            // The caller's own pauses suit a host that restarts.
            Self::Service(Unavailable { .. } | Round(_)) => 0,
            _ => 1,
        };
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(seconds));
        response
    }
}

/// So that every refusal has a name.
pub fn with_fallbacks(router: Router) -> Router {
    let refuse = |status, message: &'static str| {
        async move || refusal(status, Problem::new("unknown-route", message))
    };
    router
        .method_not_allowed_fallback(refuse(405, "this route takes another method"))
        .fallback(refuse(404, "this port has no such route"))
}

/// The work goes on if the caller leaves.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|_| Err(Error::setup("the work was broken off")))
}
