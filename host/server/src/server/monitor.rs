//! The routes for health and metrics.

use std::sync::Arc;

use axum::http::header;
use axum::routing::get;
use axum::{Extension, Router};

use super::answer::blocking;
use super::gate::{Gate, Pass};
use crate::Error;
use crate::node::Node;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn health(node: Arc<Node>) -> Result<&'static str, Error> {
    blocking(move || node.health()).await.map(|()| "ok\n")
}

/// `crowd` is the gate of the devices.
pub fn router(node: Arc<Node>, crowd: Arc<Gate>) -> Router {
    let scraped = node.clone();
    let metrics = async move |Extension(pass): Extension<Arc<Pass>>| {
        pass.note_request();
        let text = blocking(move || Ok(scraped.scrape(crowd.connections()))).await;
        text.map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
    };
    Router::new()
        .route("/healthz", get(async move || health(node).await))
        .route("/metrics", get(metrics))
}
