//! An aggregator's calls to the other aggregators and the dealer.

mod aggregator;
pub mod check_link;
mod dealer;

pub use self::aggregator::RemoteAggregator;
pub use self::dealer::RemoteDealer;
