//! A party that trains one network, for client after client.

use std::path::Path;

use hushsum_core::wire::{self, Digest};

use super::Settings;
use super::desk::{Call, Training};
use super::request::{self, MAX_BYTES, Request};
use crate::mpc::{self, Channel, Checkpoints, Party, Seat};
use crate::onnx::error::{Result, invalid, require};
use crate::onnx::remote::Message;
use crate::onnx::remote::lobby::{self, Id, Lobby};
use crate::onnx::{MAX_VALUES, Served};

/// One party's side. Call [`attend`](Self::attend) on a thread for each request, beside one call of
/// [`run`](Self::run). Over TLS, `service::accept_trainers` does the first.
pub struct Server {
    pub(super) settings: Settings,
    seat: Seat,
    pub(super) checkpoints: Option<Checkpoints>,
    /// A request that needs a larger tensor is refused. By default [`MAX_VALUES`].
    pub max_values: usize,
    pub(super) lobby: Lobby<Call>,
}

impl Server {
    /// For the party in `seat`. It keeps its shares in the folder `checkpoints`, or without one only in memory.
    pub fn new(settings: Settings, seat: Seat, checkpoints: Option<&Path>) -> Result<Self> {
        require!(
            seat.parties() == settings.check()?.parties,
            "{}",
            mpc::Error::PartyCount(settings.parties, seat.parties())
        );
        let checkpoints = checkpoints.map(|folder| Checkpoints::open(folder, seat)).transpose()?;
        Ok(Self { settings, seat, checkpoints, max_values: MAX_VALUES, lobby: Lobby::new() })
    }

    /// Takes one request from a `client`, and returns once that is answered or the client has gone. Only one that
    /// `may_see` the weights is shown them, or may run other graphs than those that the training began with.
    pub fn attend(&self, client: &dyn Channel, may_see: bool) {
        self.lobby.attend(client, self.read(client, may_see));
    }

    /// Finds the last whole step with the other parties, and tells it to `ready`. Then it answers requests, as
    /// [`onnx::Server::run`](crate::onnx::Server::run) does.
    pub fn run(
        &self,
        party: &mut Party<'_>,
        limit: Option<u64>,
        ready: impl FnOnce(Option<u64>),
        log: &mut dyn FnMut(Result<Served>),
    ) -> std::result::Result<(), mpc::Error> {
        assert_eq!(party.seat(), self.seat, "the server is for another seat");
        let mut training =
            Training::resume(self, party).inspect_err(|error| self.lobby.close(Some(error)))?;
        ready(training.steps());
        self.lobby.run(party, limit, log, &mut training)
    }

    fn read(&self, client: &dyn Channel, may_see: bool) -> Result<(Id, Call)> {
        let (mut bytes, foreign) = (Vec::new(), || {
            invalid!("it trains a network, and this is no request of its release for that")
        });
        loop {
            match wire::decode(&lobby::receive(client)?) {
                Ok(Message::Words(piece)) if !piece.is_empty() => bytes.extend_from_slice(piece),
                Ok(Message::Done) => break,
                _ => return Err(foreign()),
            }
            require!(bytes.len() <= MAX_BYTES, "the request has over 256 MiB beside its tensors");
        }
        let request: Request = wire::decode(&bytes).map_err(|_| foreign())?;
        require!(
            request.settings == self.settings,
            "it has another bound or number of parties than the client"
        );
        let len = lobby::check_size(request::values(&request.tensors)?, self.max_values)?;
        let share = lobby::receive_share(client, self.seat, len)?;
        Ok((request.id, Call { request, digest: Digest::of(&bytes), share, may_see }))
    }
}
