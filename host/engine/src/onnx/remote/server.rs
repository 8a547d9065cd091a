//! A party that runs one model for client after client.

use hushsum_core::wire::{self, Digest};

use super::lobby::{self, Desk, Id, Lobby, Outbox, Served};
use super::{Message, Request, garbled, upload_len};
use crate::kernel::SecretWords;
use crate::mpc::{self, Channel, Cost, Party, Saved, Seat, Share, Value, Values};
use crate::onnx::error::{Error, Result, require};
use crate::onnx::plan::{Plan, input_names, requested};
use crate::onnx::{MAX_VALUES, Model, Settings};

/// One party's side. Call [`attend`](Self::attend) on a thread for each client, beside one call of
/// [`run`](Self::run). Over TLS, `service::accept_clients` does the first.
///
/// ```no_run
/// # use hushsum_engine as hushsum;
/// use hushsum::mpc::{Channel, Party};
/// use hushsum::onnx::{Model, Server, Settings};
///
/// fn answer_one(mut party: Party<'_>, client: impl Channel) -> Result<(), Box<dyn std::error::Error>> {
///     let server = Server::new(Model::read("decoder.onnx")?, Settings::new(2), party.seat())?;
///     std::thread::scope(|scope| {
///         scope.spawn(|| server.attend(&client));
///         server.run(&mut party, Some(1), &mut |served| println!("{served:?}"))
///     })?;
///     party.finish()?;
///     Ok(())
/// }
/// ```
pub struct Server {
    model: Model,
    settings: Settings,
    seat: Seat,
    /// A request that needs a larger tensor is refused. By default [`MAX_VALUES`].
    pub max_values: usize,
    /// Whether a client may have every layer's result. By default only under public weights, since
    /// those results show much of the weights.
    pub allows_traces: bool,
    lobby: Lobby<(Request, SecretWords)>,
}

impl Server {
    /// For the party in `seat`.
    pub fn new(model: Model, settings: Settings, seat: Seat) -> Result<Self> {
        let Settings { parties, owner, .. } = settings.check()?;
        require!(seat.parties() == parties, "{}", mpc::Error::PartyCount(parties, seat.parties()));
        if !model.has_weights() && owner.is_none_or(|owner| owner == seat.index()) {
            return Err(Error::Withheld);
        }
        Ok(Self {
            model,
            settings,
            seat,
            max_values: MAX_VALUES,
            allows_traces: owner.is_none(),
            lobby: Lobby::new(),
        })
    }

    /// Takes one request from a `client`, and returns once that is answered or the client has gone.
    pub fn attend(&self, client: &dyn Channel) {
        self.lobby.attend(client, self.read(client));
    }

    /// Tells a client why it is not served.
    pub fn turn_away(client: &dyn Channel, error: &Error) {
        lobby::turn_away(client, error);
    }

    fn read(&self, client: &dyn Channel) -> Result<(Id, (Request, SecretWords))> {
        let Ok(Message::Request(request)) = wire::decode(&lobby::receive(client)?) else {
            return Err(garbled().into());
        };
        require!(
            self.allows_traces || !request.is_traced,
            "the weights are private, so it shows no layer but the last"
        );
        let (_, shapes) = requested(&self.model, &request.shapes, self.settings)?;
        lobby::check_size(
            shapes.iter().map(|shape| shape.iter().product::<usize>()).sum(),
            self.max_values,
        )?;
        let share = lobby::receive_share(client, self.seat, upload_len(&shapes, self.settings))?;
        Ok((request.id, (request, share)))
    }

    /// Answers requests with the other parties. The first party ends the session after `limit` requests, and
    /// without one it ends only when a host fails. `log` hears of each answer, or why there was none.
    ///
    /// # Panics
    /// If `party` is in another seat, or the server has run before.
    pub fn run(
        &self,
        party: &mut Party<'_>,
        limit: Option<u64>,
        log: &mut dyn FnMut(Result<Served>),
    ) -> std::result::Result<(), mpc::Error> {
        assert_eq!(party.seat(), self.seat, "the server is for another seat");
        assert!(self.lobby.is_open(), "a server runs once");
        self.lobby.run(party, limit, log, &mut Inference { server: self, plan: None })
    }
}

struct Inference<'s> {
    server: &'s Server,
    /// The last one serves again while the shapes stay.
    plan: Option<Plan>,
}

impl Desk<(Request, SecretWords)> for Inference<'_> {
    fn prepare(&mut self, (request, _): &(Request, SecretWords)) -> Result<Digest> {
        let &Server { ref model, settings, seat, max_values, .. } = self.server;
        let fits =
            |plan: &Plan| (&plan.shapes, plan.is_traced) == (&request.shapes, request.is_traced);
        let is_owner = settings.owner == Some(seat.index());
        let make = || {
            Plan::for_shapes(model, request.shapes.clone(), settings, request.is_traced, is_owner)
        };
        let plan = self.plan.take().filter(fits).map_or_else(make, Ok)?;
        let program = &self.plan.insert(plan).program;
        require!(
            program.digest() == request.program,
            "it has another model, other settings or another release than the client"
        );
        lobby::check_size(program.largest(), max_values).map(|_| request.program)
    }

    fn answer(
        &mut self,
        party: &mut Party<'_>,
        id: Id,
        (_, share): (Request, SecretWords),
        outbox: &Outbox,
    ) -> std::result::Result<Result<()>, mpc::Error> {
        let plan = self.plan.as_ref().expect("it is prepared");
        let mut inputs = Values::from_iter(
            plan.weights.iter().map(|(name, tensor)| (name.clone(), tensor.clone().into())),
        );
        let (mut words, frac_bits, bound) = (&share[..], plan.window.frac_bits, plan.widest);
        for (index, shape) in plan.input_shapes.iter().enumerate() {
            for name in
                input_names(index).into_iter().take(1 + usize::from(plan.settings.owner.is_some()))
            {
                let own;
                (own, words) = words.split_at(shape.iter().product());
                inputs.insert(
                    name,
                    Share::from_words(id, party.seat(), shape, (frac_bits, bound), own)?.into(),
                );
            }
        }
        drop(share);

        let is_first = party.seat().is_first();
        let mut tell = |index, Cost { time, bytes, round_trips }| {
            if is_first && index < plan.layers.len() {
                outbox.send(Message::Layer {
                    index,
                    micros: time.as_micros() as u64,
                    bytes,
                    round_trips,
                });
            }
        };
        let (mut outputs, mut verdict) =
            (party.run_observed(&plan.program, inputs, &mut Saved::new(), &mut tell)?, None);
        for index in 0..plan.kept.len() {
            let Some(Value::Share(share)) = outputs.remove(&index.to_string()) else {
                unreachable!("the plan keeps it")
            };
            outbox.send_bytes(bytemuck::cast_slice(share.expose()));
            verdict = share.verdict();
        }
        verdict.iter().for_each(|word| outbox.send_bytes(&word.to_le_bytes()));
        outbox.send(Message::Done);
        Ok(Ok(()))
    }
}
