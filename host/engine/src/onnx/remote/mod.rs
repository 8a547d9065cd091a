//! A client and the parties that run a model for it, over any channels.

pub(super) mod calling;
mod client;
pub(super) mod lobby;
mod server;

use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::{io, thread};

use hushsum_core::wire::Digest;
use serde::{Deserialize, Serialize};

pub(super) use self::client::encode;
pub use self::client::{Answer, ask};
pub use self::lobby::Served;
pub use self::server::Server;
use super::error::Result;
use super::{Model, Plan, Settings};
use crate::kernel::{Kernels, SecretBytes};
use crate::mpc::{self, MemoryChannel, Seat};
use crate::tensor::Tensors;

/// The bytes in a full `Words`.
pub(super) const PIECE: usize = 64 << 10;

/// One message between a client and a party.
#[derive(Serialize, Deserialize)]
pub enum Message<'a> {
    /// From the client, first.
    Request(Request),
    /// From the client to each party but the first: its share is minus this seed's mask.
    Seed([u8; 32]),
    /// The next words of a share: from the client to the first party, or from any party back.
    Words(#[serde(with = "serde_bytes")] &'a [u8]),
    /// From a party once it has the request, and whenever it has had nothing else to say for a while.
    Alive,
    /// From the first party: what a layer has cost, once it is done.
    Layer { index: usize, micros: u64, bytes: u64, round_trips: u64 },
    /// From a party, last: it has sent its whole share.
    Done,
    /// Or else why not.
    Refused(&'a str),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    id: lobby::Id,
    program: Digest,
    is_traced: bool,
    shapes: Vec<Vec<usize>>,
}

impl Message<'_> {
    fn encode(&self) -> SecretBytes {
        mpc::encode(self)
    }
}

/// The words of a request's inputs. With private weights, what rounding has taken from each follows it.
fn upload_len(shapes: &[Vec<usize>], settings: Settings) -> usize {
    shapes
        .iter()
        .map(|shape| shape.iter().product::<usize>() << u8::from(settings.owner.is_some()))
        .sum()
}

pub(super) fn garbled() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it broke the protocol")
}

fn describe(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "it has stalled".into(),
        io::ErrorKind::UnexpectedEof => "it has died or closed the connection".into(),
        _ => error.to_string(),
    }
}

/// Runs `model` once, with a thread for each party and the dealer.
pub fn in_memory(
    model: &Model,
    inputs: &Tensors,
    settings: Settings,
    kernels: &Kernels,
) -> Result<Answer> {
    let (plan, public) =
        (Plan::new(model, inputs, settings)?, settings.owner.map(|_| model.without_weights()));
    let server = |seat| {
        let model = public.as_ref().filter(|_| settings.owner != Some(seat)).unwrap_or(model);
        Server::new(
            model.clone(),
            settings,
            Seat::new(seat, settings.parties).map_err(mpc::Error::from)?,
        )
    };
    let servers = (0..settings.parties).map(server).collect::<Result<Vec<_>>>()?;
    let (near, far): (Vec<_>, Vec<_>) =
        servers.iter().map(|_| MemoryChannel::pair().into()).unzip();
    let near: Vec<MemoryChannel> = near;
    // The parties would wait for a request that never comes.
    let upload = client::Upload::new(&plan, inputs, kernels)?;
    let owners_error = OnceLock::new();
    let answer = thread::scope(|scope| {
        let client = scope.spawn(|| upload.send(&plan, inputs, &near, &|_, _| ()));
        let attend = |(server, far): (_, _)| {
            scope.spawn(move || Server::attend(server, far as &MemoryChannel))
        };
        let attendants = Vec::from_iter(servers.iter().zip(&far).map(attend));
        let served = mpc::in_memory(settings.parties, kernels, |party| {
            let is_owner = settings.owner == Some(party.seat().index());
            let log = &mut |outcome: Result<_>| {
                _ = outcome.err().filter(|_| is_owner).map(|error| owners_error.set(error))
            };
            servers[party.seat().index()].run(party, Some(1), log)
        });
        let answer = client.join().unwrap_or_else(|panic| resume_unwind(panic));
        // A scope alone would not wait for their thread-locals to be freed.
        attendants
            .into_iter()
            .for_each(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        served.map_err(Into::into).and(answer)
    });
    let answer = owners_error.into_inner().map_or(answer, Err)?;
    settings.owner.map_or(Ok(()), |_| answer.verify(&plan, inputs)).map(|()| answer)
}
