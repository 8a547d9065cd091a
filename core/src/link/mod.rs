//! A device's talk with the leader, in small packets that may be lost, repeated or forged.
//!
//! A device [`Poll`]s for news, [`Fetch`]es the task, the round and the model, and [`Upload`]s its
//! report. Each is an [`Exchange`]: a state machine without I/O or a clock, which one loop drives. A [`Timer`]
//! says how long to wait. Where bytes and round trips count, use the three of [`radio`].
//!
//! ```
//! use hushsum_core::link::{Exchange, PACKET_SIZE};
//! # use hushsum_core::{Error, report::Reply};
//! # fn send(packet: &[u8]) {}
//! # fn receive_in_time(packet: &mut [u8]) -> Option<&[u8]> { None }
//!
//! fn run(exchange: &mut dyn Exchange) -> Result<Result<(), Reply>, Error> {
//!     let packet = &mut [0; PACKET_SIZE];
//!     loop {
//!         while let Some(len) = exchange.transmit(packet)? {
//!             send(&packet[..len]);
//!         }
//!         match receive_in_time(packet) {
//!             Some(answer) => _ = exchange.receive(answer),
//!             None => exchange.timeout()?,
//!         }
//!         if let Some(outcome) = exchange.outcome() {
//!             return Ok(outcome);
//!         }
//!     }
//! }
//! ```

mod answer;
mod fetch;
mod poll;
mod question;
pub mod radio;
mod request;
mod sending;
mod timer;
mod upload;
mod window;

pub use self::answer::{News, OpenRound};
pub use self::fetch::Fetch;
pub use self::poll::{Caller, Poll};
pub use self::timer::Timer;
pub use self::upload::Upload;
pub use self::{
    answer::Answer, answer::Progress, request::Frame, request::Handle, request::Request,
};
use crate::Error;
use crate::report::Reply;

/// Every packet fits in this many bytes, given segments of up to 128. A larger buffer makes for
/// larger chunks, and allows larger segments.
pub const PACKET_SIZE: usize = 180;

/// The time-outs without progress after which [`Exchange::timeout`] reports an error.
pub const MAX_TRIES: u8 = 16;

/// One errand of a device.
pub trait Exchange {
    /// Writes the next packet to send and returns its length, unless there is none for now.
    fn transmit(&mut self, packet: &mut [u8]) -> Result<Option<usize>, Error>;

    /// Takes a packet. An error says why it was ignored; nothing has then changed.
    fn receive(&mut self, packet: &[u8]) -> Result<(), Error>;

    /// Notes that no answer came in time, so that there is something to transmit again. After
    /// [`MAX_TRIES`] it returns an error, once; the exchange can still go on.
    fn timeout(&mut self) -> Result<(), Error>;

    /// How it ended, once it has: well, or with the leader's reason.
    fn outcome(&self) -> Option<Result<(), Reply>>;
}
