//! A party that runs one model for client after client. Whatever a client does, the session goes on.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use hushsum_core::mask::Seed;
use hushsum_core::ring::Ring;
use hushsum_core::wire;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Message, PIECE, Request, describe, garbled, upload_len};
use crate::kernel::{Kernels, SecretBytes, SecretWords};
use crate::mpc::{self, Channel, Cost, Party, Seat, Share, Value, Values};
use crate::onnx::error::{Error, Result, invalid, require};
use crate::onnx::plan::{Plan, input_names, requested};
use crate::onnx::{MAX_VALUES, Model, Settings};

/// What a party first tells the others of a request. The program's digest follows, or else the cause.
const READY: u8 = 1;
const UNABLE: u8 = 0;

const HEARTBEAT: Duration = Duration::from_millis(250);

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
    /// `None` once the server has ended.
    waiting: Mutex<Option<VecDeque<Waiting>>>,
    arrived: Condvar,
}

/// A request that a party has answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Served {
    /// From its turn to its answer.
    pub time: Duration,
}

struct Waiting {
    request: Request,
    share: SecretWords,
    outbox: Sender<SecretBytes>,
    /// It closes once all in the outbox is sent.
    attended: Receiver<()>,
}

// Its lock guards only a queue, which a panic cannot leave half changed.
impl std::panic::RefUnwindSafe for Server {}

impl Server {
    /// For the party in `seat`.
    pub fn new(model: Model, settings: Settings, seat: Seat) -> Result<Self> {
        let Settings { parties, owner, .. } = settings.check()?;
        require!(seat.parties() == parties, "{}", mpc::Error::PartyCount(parties, seat.parties()));
        if !model.has_weights() && owner.is_none_or(|owner| owner == seat.index()) {
            return Err(Error::Withheld);
        }
        let (waiting, allows_traces) = (Mutex::new(Some(VecDeque::new())), owner.is_none());
        Ok(Self {
            model,
            settings,
            seat,
            max_values: MAX_VALUES,
            allows_traces,
            waiting,
            arrived: Condvar::new(),
        })
    }

    /// Takes one request from a `client`, and returns once that is answered or the client has gone.
    pub fn attend(&self, client: &dyn Channel) {
        let ((outbox, outgoing), (_attending, attended)) = (mpsc::channel(), mpsc::channel());
        let queue = |(request, share): (Request, _)| {
            let (id, mut waiting) = (request.id, self.waiting());
            let waiting = waiting.as_mut().ok_or_else(|| invalid!("its session has ended"))?;

            require!(
                waiting.iter().all(|other| other.request.id != id),
                "it has this request already"
            );
            // The client waits for this before it asks the first party.
            _ = outbox.send(Message::Alive.encode());
            waiting.push_back(Waiting { request, share, outbox, attended });
            self.arrived.notify_all();
            Ok(id)
        };
        match self.read(client).and_then(queue) {
            Err(error) => return Self::turn_away(client, &error),
            Ok(id) => loop {
                let message = match outgoing.recv_timeout(HEARTBEAT) {
                    Ok(message) => message,
                    Err(RecvTimeoutError::Timeout) => Message::Alive.encode(),
                    Err(RecvTimeoutError::Disconnected) => break,
                };
                if client.send(message).is_err() {
                    self.waiting()
                        .iter_mut()
                        .for_each(|waiting| waiting.retain(|other| other.request.id != id));
                    break;
                }
            },
        }
        client.shutdown(Shutdown::Write);
    }

    /// Tells a client why it is not served.
    pub fn turn_away(client: &dyn Channel, error: &Error) {
        _ = client.send(refusal(error));
        client.shutdown(Shutdown::Write);
    }

    fn check_size(&self, values: usize) -> Result<usize> {
        let most = self.max_values;
        require!(
            values <= most,
            "the request needs a tensor of {values} values, and its limit is {most}"
        );
        Ok(values)
    }

    fn read(&self, client: &dyn Channel) -> Result<(Request, SecretWords)> {
        let receive = || {
            client
                .receive()
                .map_err(|error| invalid!("the client's link failed: {}", describe(&error)))
        };
        let Ok(Message::Request(request)) = wire::decode(&receive()?) else {
            return Err(garbled().into());
        };
        require!(
            self.allows_traces || !request.is_traced,
            "the weights are private, so it shows no layer but the last"
        );
        let (_, shapes) = requested(&self.model, &request.shapes, self.settings)?;
        self.check_size(shapes.iter().map(|shape| shape.iter().product::<usize>()).sum())?;
        let (mut share, mut filled) = (SecretWords::zeros(upload_len(&shapes, self.settings)), 0);
        while !self.seat.is_first() || filled < share.bytes().len() {
            match wire::decode(&receive()?) {
                Ok(Message::Words(bytes)) if self.seat.is_first() && !bytes.is_empty() => {
                    share
                        .bytes_mut()
                        .get_mut(filled..filled + bytes.len())
                        .ok_or_else(garbled)?
                        .copy_from_slice(bytes);
                    filled += bytes.len();
                }
                Ok(Message::Seed(seed)) if !self.seat.is_first() => {
                    Kernels::on_one_core()
                        .mask(Ring::Z64, &[Seed::from_bytes(seed)], share.bytes_mut())
                        .map_err(mpc::Error::from)?;
                    Ring::Z64.negate(share.bytes_mut());
                    break;
                }
                _ => return Err(garbled().into()),
            }
        }
        Ok((request, share))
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
        assert!(self.waiting().is_some(), "a server runs once");
        let mut served = Vec::new();
        let outcome = self.serve(party, limit, log, &mut served);
        let cause = outcome
            .as_ref()
            .map_or_else(|error| invalid!("{error}"), |()| invalid!("its session has ended"));
        for Waiting { outbox, attended, .. } in
            self.waiting().take().into_iter().flatten().collect::<Vec<_>>()
        {
            _ = outbox.send(refusal(&cause));
            served.push(attended);
        }
        served.iter().for_each(|attended| _ = attended.recv());
        outcome
    }

    fn serve(
        &self,
        party: &mut Party<'_>,
        mut limit: Option<u64>,
        log: &mut dyn FnMut(Result<Served>),
        served: &mut Vec<Receiver<()>>,
    ) -> std::result::Result<(), mpc::Error> {
        let mut cached = None;
        loop {
            let next = if self.seat.is_first() && limit != Some(0) {
                Some(self.next(party)?)
            } else {
                None
            };
            let id =
                party.confer(next.as_ref().map_or(&[], |next| &next.request.id))?.swap_remove(0);
            if id.is_empty() {
                return Ok(());
            }
            limit = limit.map(|left| left.saturating_sub(1));
            let (started, waiting) = (Instant::now(), next.or_else(|| self.find(&id)));
            let plan = waiting.as_ref().ok_or_else(|| invalid!("the request has not reached it"));
            let plan = plan.and_then(|waiting| self.plan(&waiting.request, &mut cached));
            let plan = plan.map_err(|error| {
                let shown = for_others(&error);
                log(Err(error));
                shown
            });
            let own = match &plan {
                Ok(plan) => [&[READY][..], &plan.program.digest().0].concat(),
                Err(error) => [&[UNABLE][..], shortened(&error.to_string()).as_bytes()].concat(),
            };
            let Some(Waiting { request, share, outbox, attended }) = waiting else {
                party.confer(&own)?;

                continue;
            };
            served.retain(|attended| attended.try_recv() == Err(mpsc::TryRecvError::Empty));
            served.push(attended);

            let refuse = |error: &Error| _ = outbox.send(refusal(error));
            let tell = |error: &mpc::Error| refuse(&invalid!("{error}"));
            let stances = party.confer(&own).inspect_err(tell)?;
            let Ok(plan) = plan.inspect_err(refuse) else { continue };
            let agreement = check_agreement(&own, &stances).inspect_err(refuse);
            if agreement.is_ok() {
                answer(party, plan, (request.id, share), &outbox).inspect_err(tell)?;
            }
            log(agreement.map(|()| Served { time: started.elapsed() }));
        }
    }

    /// As the first party, waits for a request for as long as the session is sound.
    fn next(&self, party: &Party<'_>) -> std::result::Result<Waiting, mpc::Error> {
        loop {
            party.check()?;
            let is_empty =
                |waiting: &mut Option<VecDeque<_>>| waiting.as_ref().is_none_or(VecDeque::is_empty);
            let mut waiting = self.waiting();
            self.arrived.wait_while_for(&mut waiting, is_empty, HEARTBEAT);
            if let Some(next) = waiting.as_mut().and_then(VecDeque::pop_front) {
                return Ok(next);
            }
        }
    }

    fn find(&self, id: &[u8]) -> Option<Waiting> {
        let mut waiting = self.waiting();
        let place = waiting.as_ref()?.iter().position(|other| other.request.id == id)?;
        waiting.as_mut()?.remove(place)
    }

    /// The last one serves again while the shapes stay.
    fn plan<'c>(&self, request: &Request, cached: &'c mut Option<Plan>) -> Result<&'c Plan> {
        let plan = match cached
            .take()
            .filter(|plan| (&plan.shapes, plan.is_traced) == (&request.shapes, request.is_traced))
        {
            Some(plan) => plan,
            None => {
                let is_owner = self.settings.owner == Some(self.seat.index());
                Plan::for_shapes(
                    &self.model,
                    request.shapes.clone(),
                    self.settings,
                    request.is_traced,
                    is_owner,
                )?
            }
        };
        let plan = cached.insert(plan);
        require!(
            plan.program.digest() == request.program,
            "it has another model, other settings or another release than the client"
        );
        self.check_size(plan.program.largest()).map(|_| &*plan)
    }

    fn waiting(&self) -> MutexGuard<'_, Option<VecDeque<Waiting>>> {
        self.waiting.lock()
    }
}

fn answer(
    party: &mut Party<'_>,
    plan: &Plan,
    (id, share): ([u8; 16], SecretWords),
    outbox: &Sender<SecretBytes>,
) -> std::result::Result<(), mpc::Error> {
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
    // A client that has gone changes nothing for the other parties.
    let (send, is_first) =
        (|message: Message<'_>| _ = outbox.send(message.encode()), party.seat().is_first());
    let mut outputs = party.run_observed(
        &plan.program,
        inputs,
        &mut |index, Cost { time, bytes, round_trips }| {
            if is_first && index < plan.layers.len() {
                send(Message::Layer { index, micros: time.as_micros() as u64, bytes, round_trips });
            }
        },
    )?;
    let mut verdict = None;
    for index in 0..plan.kept.len() {
        let Some(Value::Share(share)) = outputs.remove(&index.to_string()) else {
            unreachable!("the plan keeps it")
        };
        bytemuck::cast_slice(share.expose()).chunks(PIECE).map(Message::Words).for_each(send);
        verdict = share.verdict();
    }
    verdict.iter().for_each(|word| send(Message::Words(&word.to_le_bytes())));
    send(Message::Done);
    Ok(())
}

/// Takes what this party and each other have said of a request.
fn check_agreement(own: &[u8], stances: &[Vec<u8>]) -> Result<()> {
    match stances.iter().enumerate().find(|(_, stance)| *stance != own) {
        None => Ok(()),
        Some((party, stance)) => Err(match stance.split_first() {
            Some((&UNABLE, cause)) => invalid!(
                "party {party} cannot run it: {}",
                String::from_utf8_lossy(cause).replace(char::is_control, " ")
            ),
            _ => invalid!("party {party} was asked for something else"),
        }),
    }
}

/// What is wrong with private weights says something of them.
fn for_others(error: &Error) -> Error {
    match error {
        Error::InNode { cause, .. } if matches!(**cause, Error::Weights(_)) => for_others(cause),
        Error::Weights(_) => invalid!("its weights do not fit the settings, and its log says why"),
        _ => invalid!("{error}"),
    }
}

fn refusal(error: &Error) -> SecretBytes {
    Message::Refused(shortened(&error.to_string())).encode()
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(4096)]
}
