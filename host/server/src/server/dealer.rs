//! The dealer of norm checks. It has no store, so it can be restarted at any time.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::routing::{get, post};
use axum::{Extension, Router};
use hushsum_client::{IdentityKey, files, tls};
use hushsum_engine::config::{DealerConfig, Limits};
use hushsum_engine::kernel::Kernels;
use hushsum_engine::mpc::norm::{Dealer, Order};
use hushsum_engine::round::message::Message;

use super::Listening;
use super::answer::blocking;
use super::gate::Room;
use super::life::{Life, Ports};
use super::listener::Port;
use crate::Error;

/// An order for four aggregators has under 200 bytes.
const MAX_ORDER: usize = 1024;

pub fn serve(config: DealerConfig, kernels: Kernels, life: Life) -> Result<(), Error> {
    let identity = files::identity(&config.identity)?;
    let dealer = Arc::new((Dealer::new(&mut rand::rng()), kernels));
    let deal = async move |Extension(caller): Extension<IdentityKey>, order: Body| {
        let order =
            to_bytes(order, MAX_ORDER).await.map_err(|_| Error::TooLarge(MAX_ORDER as u64))?;
        let order = Order::from_bytes(&order)?;
        let deal = move || dealer.0.deal(&order, &caller.0, &dealer.1).map(|deal| deal.to_bytes());
        let unsound = || {
            Error::BadRequest(
                "an order names 2 to 4 aggregators, the caller once, and 1 to 1,024 reports".into(),
            )
        };
        blocking(move || deal().ok_or_else(unsound)).await
    };
    let router = Router::new().route("/v1/deals", post(deal));
    let tls = tls::server_for(&identity, move |key| config.deals_to.contains(&key), &[tls::HTTP]);

    let room = Room::claim(Limits::default());
    let start = async |ports: &mut Ports| {
        let hosts = ports.open(config.listen, Port::for_few(router, Some(tls), room)).await?;
        let mut listening = Listening { hosts, devices: None, monitor: None };
        if let Some(address) = config.monitor {
            let router = Router::new().route("/healthz", get(async || "ok\n"));
            listening.monitor = Some(ports.open(address, Port::for_few(router, None, room)).await?);
        }
        Ok(listening)
    };
    life.run(start)
}
