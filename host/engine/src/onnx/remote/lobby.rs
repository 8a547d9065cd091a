//! Where the requests of clients wait, until all parties take up the same one. Whatever a client does, the session
//! goes on.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use hushsum_core::mask::Seed;
use hushsum_core::ring::Ring;
use hushsum_core::wire::{self, Digest};
use parking_lot::{Condvar, Mutex};

use super::{Message, PIECE, describe, garbled};
use crate::kernel::{Kernels, SecretBytes, SecretWords};
use crate::mpc::{self, Channel, Party, Seat};
use crate::onnx::error::{Error, Result, invalid, require};

/// What a party first tells the others of a request. A digest follows, or else the cause.
const READY: u8 = 1;
const UNABLE: u8 = 0;

const HEARTBEAT: Duration = Duration::from_millis(250);

/// How a refusal starts that is no fault of its request.
pub const ENDED: &str = "its session has ended";

/// Random, and the same for all parties.
pub type Id = [u8; 16];

/// A request that a party has answered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Served {
    /// From its turn to its answer.
    pub time: Duration,
}

/// What a party does with each request.
pub trait Desk<R> {
    /// Gets ready without a message. All parties must come to the same digest.
    fn prepare(&mut self, request: &R) -> Result<Digest>;

    /// The outer error ends the session. The inner one refuses the request, and must come about at every party.
    fn answer(
        &mut self,
        party: &mut Party<'_>,
        id: Id,
        request: R,
        outbox: &Outbox,
    ) -> std::result::Result<Result<()>, mpc::Error>;
}

/// The way to a client. One that has gone changes nothing for the other parties.
pub struct Outbox(Sender<SecretBytes>);

impl Outbox {
    pub fn send(&self, message: Message<'_>) {
        _ = self.0.send(message.encode());
    }

    pub fn send_bytes(&self, bytes: &[u8]) {
        bytes.chunks(PIECE).for_each(|piece| self.send(Message::Words(piece)));
    }

    fn refuse(&self, cause: impl ToString) {
        self.send(Message::Refused(shortened(&cause.to_string())));
    }
}

pub struct Lobby<R> {
    state: Mutex<State<R>>,
    arrived: Condvar,
}

struct State<R> {
    waiting: VecDeque<Waiting<R>>,
    /// Why it takes no more.
    ending: Option<String>,
}

struct Waiting<R> {
    id: Id,
    request: R,
    outbox: Outbox,
    /// It closes once all in the outbox is sent.
    attended: Receiver<()>,
}

// Its lock guards only a queue, which a panic cannot leave half changed.
impl<R> std::panic::RefUnwindSafe for Lobby<R> {}

impl<R> Lobby<R> {
    pub fn new() -> Self {
        Self {
            state: Mutex::new(State { waiting: VecDeque::new(), ending: None }),
            arrived: Condvar::new(),
        }
    }

    /// Takes what has been `read` of a `client`, and returns once that is answered or the client has gone.
    pub fn attend(&self, client: &dyn Channel, read: Result<(Id, R)>) {
        let ((outbox, outgoing), (_attending, attended)) = (mpsc::channel(), mpsc::channel());
        let queue = |(id, request)| {
            let (state, outbox) = (&mut *self.state.lock(), Outbox(outbox));
            state.ending.as_ref().map_or(Ok(()), |ending| Err(invalid!("{ending}")))?;
            require!(
                state.waiting.iter().all(|other| other.id != id),
                "it has this request already"
            );
            // The client waits for this before it asks the first party.
            outbox.send(Message::Alive);
            state.waiting.push_back(Waiting { id, request, outbox, attended });
            self.arrived.notify_all();
            Ok(id)
        };
        match read.and_then(queue) {
            Err(error) => return turn_away(client, &error),
            Ok(id) => loop {
                let message = match outgoing.recv_timeout(HEARTBEAT) {
                    Ok(message) => message,
                    Err(RecvTimeoutError::Timeout) => Message::Alive.encode(),
                    Err(RecvTimeoutError::Disconnected) => break,
                };
                if client.send(message).is_err() {
                    self.state.lock().waiting.retain(|other| other.id != id);
                    break;
                }
            },
        }
        client.shutdown(Shutdown::Write);
    }

    /// Has the `desk` answer requests with the other parties, until the first party has had its `limit` or is closed.
    pub fn run(
        &self,
        party: &mut Party<'_>,
        limit: Option<u64>,
        log: &mut dyn FnMut(Result<Served>),
        desk: &mut dyn Desk<R>,
    ) -> std::result::Result<(), mpc::Error> {
        let mut served = Vec::new();
        let outcome = self.serve(party, limit, log, desk, &mut served);
        self.close(outcome.as_ref().err());
        served.iter().for_each(|attended| _ = attended.recv());
        outcome
    }

    /// Refuses all that wait, and all that come later.
    pub fn close(&self, cause: Option<&mpc::Error>) {
        let waiting = {
            let mut state = self.state.lock();
            state.ending.get_or_insert_with(|| ending(cause));
            std::mem::take(&mut state.waiting)
        };
        self.arrived.notify_all();
        for Waiting { outbox, attended, .. } in waiting {
            outbox.refuse(ending(cause));
            drop(outbox);
            _ = attended.recv();
        }
    }

    fn serve(
        &self,
        party: &mut Party<'_>,
        mut limit: Option<u64>,
        log: &mut dyn FnMut(Result<Served>),
        desk: &mut dyn Desk<R>,
        served: &mut Vec<Receiver<()>>,
    ) -> std::result::Result<(), mpc::Error> {
        loop {
            let next =
                if party.seat().is_first() && limit != Some(0) { self.next(party)? } else { None };
            let first_id = party.confer(next.as_ref().map_or(&[], |next| &next.id));
            let id = first_id
                .inspect_err(|error| {
                    next.iter().for_each(|next| next.outbox.refuse(ending(Some(error))))
                })?
                .swap_remove(0);
            if id.is_empty() {
                return Ok(());
            }
            limit = limit.map(|left| left.saturating_sub(1));
            let (started, waiting) = (Instant::now(), next.or_else(|| self.find(&id)));
            let stance = waiting.as_ref().ok_or_else(|| invalid!("the request has not reached it"));
            let stance =
                stance.and_then(|waiting| desk.prepare(&waiting.request)).map_err(|error| {
                    let shown = for_others(&error);
                    log(Err(error));
                    shown
                });
            let own = match &stance {
                Ok(digest) => [&[READY][..], &digest.0].concat(),
                Err(error) => [&[UNABLE][..], shortened(&error.to_string()).as_bytes()].concat(),
            };
            let Some(Waiting { id, request, outbox, attended }) = waiting else {
                party.confer(&own)?;
                continue;
            };
            served.retain(|attended| attended.try_recv() == Err(mpsc::TryRecvError::Empty));
            served.push(attended);

            let tell = |error: &mpc::Error| outbox.refuse(ending(Some(error)));
            let stances = party.confer(&own).inspect_err(tell)?;
            if stance.inspect_err(|error| outbox.refuse(error)).is_err() {
                continue;
            }
            let outcome = match check_agreement(&own, &stances) {
                Ok(()) => desk.answer(party, id, request, &outbox).inspect_err(tell)?,
                refusal => refusal,
            };
            log(outcome
                .inspect_err(|error| outbox.refuse(error))
                .map(|()| Served { time: started.elapsed() }));
        }
    }

    /// As the first party, waits for a request for as long as the session is sound and the lobby is open.
    fn next(&self, party: &Party<'_>) -> std::result::Result<Option<Waiting<R>>, mpc::Error> {
        loop {
            party.check()?;
            let is_idle = |state: &mut State<R>| state.waiting.is_empty() && state.ending.is_none();
            let mut state = self.state.lock();
            if !self.arrived.wait_while_for(&mut state, is_idle, HEARTBEAT).timed_out() {
                return Ok(state.waiting.pop_front());
            }
        }
    }

    fn find(&self, id: &[u8]) -> Option<Waiting<R>> {
        let waiting = &mut self.state.lock().waiting;
        waiting.remove(waiting.iter().position(|other| other.id == id)?)
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().ending.is_none()
    }
}

/// Tells a client why it is not served.
pub fn turn_away(client: &dyn Channel, error: &Error) {
    _ = client.send(Message::Refused(shortened(&error.to_string())).encode());
    client.shutdown(Shutdown::Write);
}

pub fn receive(client: &dyn Channel) -> Result<SecretBytes> {
    client.receive().map_err(|error| invalid!("the client's link failed: {}", describe(&error)))
}

/// The `len` words that a `client` has for the party in `seat`.
pub fn receive_share(client: &dyn Channel, seat: Seat, len: usize) -> Result<SecretWords> {
    let (mut share, mut filled) = (SecretWords::zeros(len), 0);
    while !seat.is_first() || filled < share.bytes().len() {
        match wire::decode(&receive(client)?) {
            Ok(Message::Words(bytes)) if seat.is_first() && !bytes.is_empty() => {
                share
                    .bytes_mut()
                    .get_mut(filled..filled + bytes.len())
                    .ok_or_else(garbled)?
                    .copy_from_slice(bytes);
                filled += bytes.len();
            }
            Ok(Message::Seed(seed)) if !seat.is_first() => {
                Kernels::on_one_core()
                    .mask(Ring::Z64, &[Seed::from_bytes(seed)], share.bytes_mut())
                    .map_err(mpc::Error::from)?;
                Ring::Z64.negate(share.bytes_mut());
                break;
            }
            _ => return Err(garbled().into()),
        }
    }
    Ok(share)
}

pub fn check_size(values: usize, most: usize) -> Result<usize> {
    require!(
        values <= most,
        "the request needs a tensor of {values} values, and its limit is {most}"
    );
    Ok(values)
}

fn ending(cause: Option<&mpc::Error>) -> String {
    cause.map_or(ENDED.into(), |cause| format!("{ENDED}: {cause}"))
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

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(4096)]
}
