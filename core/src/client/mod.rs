//! All that a device does, as a state machine with no I/O and no clock.
//!
//! A [`Client`] takes [`Turn`]s. In each it polls the leader, fetches and verifies the model, has it trained,
//! reports, and says how long to sleep. It asks for each tensor by name, and writes nothing to flash.
//!
//! ```
//! use hushsum_core::client::{Client, Config, Event, Room, Spec};
//! # use hushsum_core::{Error, keys::Credentials};
//! # fn now() -> u32 { 0 }
//! # fn send(packet: &[u8]) {}
//! # fn receive(packet: &mut [u8], millis: u32) -> Option<&[u8]> { None }
//! # fn train(trained: &mut [f32], model: &[f32]) -> f32 { 0.0 }
//! # fn sleep(millis: u32) {}
//!
//! fn run(keys: &Credentials, spec: Spec<'_>) -> Result<(), Error> {
//!     let (mut model, mut trained) = ([0f32; 64], [0f32; 64]);
//!     let (mut arena, mut packet) = ([0; 2048], [0; 180]);
//!     let mut client = Client::new(keys, &Config::new(spec, 180), arena.len())?;
//!     loop {
//!         let mut room = Room::new(&mut arena);
//!         let mut turn = client.turn(&mut room, now());
//!         let millis = loop {
//!             // An error ends the turn, and comes again as its outcome.
//!             _ = match turn.next(now(), &mut packet) {
//!                 Event::Send(len) => Ok(send(&packet[..len])),
//!                 Event::Wait(millis) => {
//!                     receive(&mut packet, millis).map_or(Ok(()), |it| turn.receive(it, now()))
//!                 }
//!                 Event::Model(_) => turn.store("weight", &mut model),
//!                 Event::Train(_) => turn.answer(1, &[("loss", train(&mut trained, &model))]),
//!                 Event::Values(_) => turn.give("weight", &trained, Some(&model)),
//!                 Event::Sleep { millis, .. } => break millis,
//!                 _ => Ok(()),
//!             };
//!         };
//!         sleep(millis);
//!     }
//! }
//! ```

mod config;
mod event;
mod giving;
mod line;
mod model;
mod reporting;
mod tensors;
mod turn;

pub use self::config::{Config, Spec};
pub use self::event::{Ask, Event, Outcome};
pub use self::turn::Turn;

use self::config::Setup;
use self::line::Line;
use crate::Error;
use crate::keys::Credentials;
use crate::report::Nonce;
use crate::task::{MAX_METRICS, Task};
use crate::wire::Digest;

/// A device between its turns.
pub struct Client<'c> {
    memory: Memory,
    setup: Setup<'c>,
    keys: Credentials,
}

/// The memory for one turn.
pub struct Room<'t> {
    arena: &'t mut [u8],
    task: Option<Task<'t>>,
}

impl<'t> Room<'t> {
    /// The `arena` holds the round and the packets that are under way. A larger one takes fewer round trips.
    pub fn new(arena: &'t mut [u8]) -> Self {
        Self { arena, task: None }
    }
}

impl<'c> Client<'c> {
    /// Refuses whatever could never work, with an arena of `arena_len` bytes. It keeps a copy of the `keys`.
    #[inline(always)]
    pub fn new(keys: &Credentials, config: &Config<'c>, arena_len: usize) -> Result<Self, Error> {
        keys.check()?;
        config.engines.check()?;
        let setup = Setup::new(config, arena_len)?;
        let memory = Memory {
            line: Line::default(),
            nonce: config.boot,
            pause: FIRST_PAUSE,
            wants_ticket: false,
            passed: None,
            held: None,
            answered: None,
            answer: Answer::default(),
        };
        Ok(Self { memory, setup, keys: keys.copy() })
    }

    /// Begins a turn. Its times are milliseconds of any clock, which may wrap.
    #[inline(always)]
    pub fn turn<'t>(&'t mut self, room: &'t mut Room<'t>, now: u32) -> Turn<'t> {
        Turn::new(self, room, now)
    }
}

/// The seconds between turns, until the leader has said.
const FIRST_PAUSE: u32 = 60;

/// What one turn leaves to the next. Losing it costs only time.
struct Memory {
    line: Line,
    /// That of the last poll.
    nonce: Nonce,
    pause: u32,
    wants_ticket: bool,
    /// The last round that it wants to hear no more of.
    passed: Option<[u8; 8]>,
    /// The digest of the model that was last stored, as this device has computed it.
    held: Option<Digest>,
    /// The task and the number of the round that `answer` is for.
    answered: Option<([u8; 8], u32)>,
    answer: Answer,
}

/// What a report has beside its tensors.
#[derive(Default, zeroize::ZeroizeOnDrop)]
struct Answer {
    weight: u32,
    /// Their bits, in the round's order.
    metrics: [u32; MAX_METRICS],
}
