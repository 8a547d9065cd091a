//! An aggregator or a dealer of hushsum, with its store and its ports. Programs use it as
//! `hushsum::service::Server`.

mod error;
mod node;
mod peers;
mod server;
#[cfg(test)]
mod simulation;
#[cfg_attr(not(feature = "replicas"), allow(dead_code, reason = "replicas use the rest"))]
mod store;

use self::error::Error;
pub use self::server::{Listening, Server};
