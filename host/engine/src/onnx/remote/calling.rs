//! A client's side of one request: it shares words out, and hears every party's answer.

use std::net::Shutdown;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{io, thread};

use hushsum_core::mask::Seed;
use hushsum_core::ring::Ring;
use hushsum_core::wire;

use super::{Message, PIECE, describe, garbled};
use crate::kernel::{Kernels, SecretWords};
use crate::mpc::{self, Channel, Cost};
use crate::onnx::error::{Error, Result};

/// The first party's share, and the others' seeds.
pub struct Shares {
    words: SecretWords,
    seeds: Vec<Seed>,
}

impl Shares {
    pub fn of(mut words: SecretWords, parties: usize, kernels: &Kernels) -> Result<Self> {
        let seeds = Vec::from_iter((1..parties).map(|_| Seed::random(&mut rand::rng())));
        kernels.mask(Ring::Z64, &seeds, words.bytes_mut()).map_err(mpc::Error::from)?;
        Ok(Self { words, seeds })
    }

    /// Sends each party the `request` and its share. Returns what it can `hear` from each, and the bytes that it sent.
    pub fn send<T: Send>(
        &self,
        request: &[Message<'_>],
        channels: &[&dyn Channel],
        hear: impl Fn(usize, &dyn Channel) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, u64)> {
        let (failure, sent) = (OnceLock::new(), AtomicU64::new(0));
        let tell = |party: usize, messages: &[Message<'_>]| {
            // A party that refuses stops reading, so what it says counts for more than a failure to send.
            _ = request.iter().chain(messages).map(Message::encode).try_for_each(|message| {
                sent.fetch_add(message.len() as u64, Ordering::Relaxed);
                channels[party].send(message)
            });
        };
        // The first party starts the run, so it is asked last, and no party ever waits for a client.
        (1..)
            .zip(&self.seeds)
            .for_each(|(party, seed)| tell(party, &[Message::Seed(*seed.expose())]));
        for (party, channel) in channels.iter().enumerate().skip(1) {
            match wire::decode(&channel.receive().map_err(|error| broken(party, &error))?) {
                Ok(Message::Alive) => (),
                other => return Err(unexpected(party, other.ok())),
            }
        }
        let talk = |party: usize| {
            if party == 0 {
                tell(0, &Vec::from_iter(self.words.bytes().chunks(PIECE).map(Message::Words)));
            }
            let reply = hear(party, channels[party]).map_err(|error| {
                _ = failure.set(error);
                channels.iter().for_each(|channel| channel.shutdown(Shutdown::Both));
            });
            reply.ok()
        };
        let replies = thread::scope(|scope| {
            let threads =
                Vec::from_iter((0..channels.len()).map(|party| scope.spawn(move || talk(party))));
            let join = |thread: thread::ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            Vec::from_iter(threads.into_iter().filter_map(join))
        });
        failure.into_inner().map_or(Ok((replies, sent.into_inner())), Err)
    }
}

/// A party's share of `len` words. `layer` hears of each layer's cost, and gives `None` if there is no such layer.
pub fn receive(
    party: usize,
    channel: &dyn Channel,
    len: usize,
    layer: &mut dyn FnMut(usize, Cost) -> Option<()>,
) -> Result<SecretWords> {
    let mut share = SecretWords::zeros(len);
    let mut rest = share.bytes_mut();
    let mut fill =
        |bytes: &[u8]| rest.split_off_mut(..bytes.len()).map(|part| part.copy_from_slice(bytes));
    receive_pieces(party, channel, &mut fill, layer)?;
    if rest.is_empty() { Ok(share) } else { Err(broken(party, &garbled())) }
}

/// Hands on each `piece` of bytes, until the party is done.
pub fn receive_pieces(
    party: usize,
    channel: &dyn Channel,
    piece: &mut dyn FnMut(&[u8]) -> Option<()>,
    layer: &mut dyn FnMut(usize, Cost) -> Option<()>,
) -> Result<()> {
    loop {
        let is_welcome =
            match wire::decode(&channel.receive().map_err(|error| broken(party, &error))?) {
                Ok(Message::Alive) => Some(()),
                Ok(Message::Layer { index, micros, bytes, round_trips }) => {
                    layer(index, Cost { time: Duration::from_micros(micros), bytes, round_trips })
                }
                Ok(Message::Words(bytes)) => piece(bytes),
                Ok(Message::Done) => return Ok(()),
                other => return Err(unexpected(party, other.ok())),
            };
        is_welcome.ok_or_else(|| broken(party, &garbled()))?;
    }
}

pub fn broken(party: usize, error: &io::Error) -> Error {
    Error::Link { party, cause: describe(error) }
}

fn unexpected(party: usize, message: Option<Message<'_>>) -> Error {
    match message {
        Some(Message::Refused(cause)) => {
            Error::Refused { party, cause: cause.replace(char::is_control, " ") }
        }
        _ => broken(party, &garbled()),
    }
}
