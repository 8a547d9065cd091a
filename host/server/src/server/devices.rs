//! The leader's routes for devices, which anyone may call.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use hushsum_client::http::{Problem, reply_code};
use hushsum_engine::framing::MAX_PACKET;
use hyper::body::Body as _;

use super::answer::refusal;
use super::front::{Front, read_more};
use super::gate::Pass;
use super::monitor;
use crate::Error;

pub fn router(front: Arc<Front>) -> Router {
    let health = async |State(front): State<Arc<Front>>| monitor::health(front.node.clone()).await;
    Router::new()
        .route("/v1/packets", post(packet))
        .route("/v1/reports", post(report))
        .route("/healthz", get(health))
        .with_state(front)
}

async fn packet(
    State(front): State<Arc<Front>>,
    Extension(pass): Extension<Arc<Pass>>,
    mut body: Body,
) -> Result<Response, Error> {
    let mut bytes = Vec::new();
    loop {
        if bytes.len() as u64 + body.size_hint().lower() > MAX_PACKET as u64 {
            return Err(Error::TooLarge(MAX_PACKET as u64));
        }
        if !read_more(&mut body, &mut bytes).await? {
            break;
        }
    }
    let answer = front.packet(bytes.into()).await?;
    pass.note_request();
    Ok(answer.map_or_else(|| StatusCode::NO_CONTENT.into_response(), IntoResponse::into_response))
}

async fn report(
    State(front): State<Arc<Front>>,
    Extension(pass): Extension<Arc<Pass>>,
    body: Body,
) -> Result<Response, Error> {
    let reply = front.report(body, &pass).await?;
    let (name, status) = reply_code(reply);
    front.node.metrics.replied(name);
    Ok(match status {
        200 => Json(serde_json::json!({ "reply": name })).into_response(),
        _ => refusal(status, Problem::new(name, hushsum_client::Error::Reply(reply))),
    })
}
