//! The devices' side of the leader's HTTP port.

mod client;
mod exchanges;
mod fetching;
mod invite;
mod kept;
mod leader;
mod rekeying;
mod relay;
mod reporting;

pub use self::client::{DeviceClient, Receipt, Work};
pub use self::invite::Invite;
pub use self::leader::LeaderLink;
pub use self::relay::Relay;
