//! Secure aggregation for federated learning: devices mask their updates, independent servers
//! sum them, and only the sum is ever revealed.
//!
//! [`round`] has the roles and an example. They work on [`tensor`]s, and leave the bulk
//! arithmetic to [`kernel`]. The part that runs on a microcontroller is [`hushsum_core`].

pub mod kernel;
pub mod round;
pub mod tensor;

pub use hushsum_core;
