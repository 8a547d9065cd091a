//! Calls from one host of a round to another.

mod aggregator;
pub(super) mod check_link;
mod collector;
mod dealer;

pub use self::aggregator::Remote;
#[cfg(test)]
#[cfg(test)]
pub(super) use self::collector::Called;
pub use self::collector::Collector;
pub(super) use self::dealer::RemoteDealer;
