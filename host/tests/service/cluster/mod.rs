//! Replicas behind nginx, on real PostgreSQL and S3 servers.

mod configuring;
mod failures;
mod neighbours;
mod races;
mod rig;
mod sharing;

use hushsum::round::Round;
use hushsum::service::Error;

use crate::site::{Site, until};

/// A replica may find another at work, and the balancer may find one gone.
fn close(site: &Site, round: &Round) -> Vec<usize> {
    until(|| match site.close(round) {
        Err(Error::Unavailable { .. }) => None,
        outcome => Some(outcome.unwrap()),
    })
}
