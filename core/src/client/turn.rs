//! From a poll to the sleep after it.

use core::mem;

use super::config::Setup;
use super::model::{self, Model, Wanted};
use super::reporting::{self, Reporting};
use super::tensors::Cursor;
use super::{Ask, Client, Event, Memory, Outcome, Room};
use crate::brief::{Brief, Kind};
use crate::keys::Credentials;
use crate::layout::Role;
use crate::link::radio::{Fetch, Poll, Stranger, TicketFetch, Upload};
use crate::link::{Caller, Exchange};
use crate::report::{Contents, Draft, MetricValues, Reply, Report, ReportOptions};
use crate::round::Round;
use crate::task::{OVER_BOUND, Task, UpdateKind};
use crate::wire::{self, Digest, Hasher};
use crate::{Error, ct};

/// A leader that is away should cost a battery little. Once it has answered, an exchange tries for longer.
const POLLS: u8 = 5;

const SEGMENT_SIZE: u32 = 4096;

/// One poll, and all that follows from it.
#[repr(C)] // A Cortex-M0 reaches the small fields in one instruction.
pub struct Turn<'t> {
    setup: &'t Setup<'t>,
    memory: &'t mut Memory,
    /// What is not yet in use.
    arena: &'t mut [u8],
    /// The tensor that the last event has asked for, until it is given.
    wanted: Option<(&'t [u8], Role)>,
    /// Whether the next turn goes on from this one.
    is_hurried: bool,
    work: Work<'t>,
    stage: Stage<'t>,
}

/// What has been learnt so far.
struct Work<'t> {
    caller: Option<Caller<'t>>,
    place: Option<&'t mut Option<Task<'t>>>,
    task: Option<&'t Task<'t>>,
    clock: u64,
    /// The round's digest and length, until there are its bytes.
    announced: (Digest, usize),
    bytes: &'t [u8],
    round: Option<(Round, &'t [u8], Brief<'t>)>,
}

#[allow(clippy::large_enum_variant, reason = "there is no heap")]
enum Stage<'t> {
    Rekeying(TicketFetch, &'t mut Credentials),
    Polling(Poll<'t>, Option<Stranger>),
    /// The task, and then the round.
    Fetching(Fetch<'t>),
    Storing(Model<'t>),
    /// Firmware has been asked to train or to evaluate.
    Asking,
    Answered,
    Reporting(Reporting<'t>),
    Over(Outcome),
}

type Offer<'o, 't> = &'o mut dyn FnMut(&mut Reporting<'t>, Role, UpdateKind) -> Result<(), Error>;

impl<'t> Turn<'t> {
    #[inline(always)]
    pub(super) fn new(client: &'t mut Client<'_>, room: &'t mut Room<'t>, now: u32) -> Self {
        let Client { memory, setup, keys } = client;
        memory.line.restart();
        let (caller, stage) = if mem::take(&mut memory.wants_ticket) {
            (None, Stage::Rekeying(TicketFetch::new(keys, &memory.nonce), keys))
        } else {
            next_nonce(&mut memory.nonce, now);
            let caller = Caller { credentials: keys, nonce: memory.nonce };
            // An engine may have lost its clock while the chip slept.
            let stage = match setup.engines.check() {
                Ok(()) => Stage::Polling(Poll::by(caller, &setup.spec.layout, setup.radio), None),
                Err(error) => Stage::Over(error.into()),
            };
            (Some(caller), stage)
        };
        let (place, announced) = (Some(&mut room.task), (Digest([0; _]), 0));
        let work = Work { caller, place, task: None, clock: 0, announced, bytes: &[], round: None };
        Self { setup, memory, arena: room.arena, wanted: None, is_hurried: false, work, stage }
    }

    /// What to do `now`. The `packet` has room for the longest, and gets any that is to be sent.
    pub fn next(&mut self, now: u32, packet: &mut [u8]) -> Event<'t> {
        let outcome = match self.advance(now, packet) {
            Ok(event) => return event,
            Err(outcome) => outcome,
        };
        self.end(outcome);
        let seconds = if self.is_hurried { 0 } else { self.memory.pause };
        Event::Sleep { millis: seconds.min(u32::MAX / 2000) * 1000 + 100, outcome }
    }

    /// The bytes of the [piece](Event::Piece) that has come: whole values, little-endian, at any address.
    pub fn piece(&mut self) -> &[u8] {
        match &mut self.stage {
            Stage::Storing(model) if self.setup.in_pieces && self.wanted.take().is_some() => {
                model.piece()
            }
            _ => &[],
        }
    }

    /// Takes a `packet` that has arrived. An error says why it was ignored, and does not end the turn.
    pub fn receive(&mut self, packet: &[u8], now: u32) -> Result<(), Error> {
        let exchange: &mut dyn Exchange = match &mut self.stage {
            Stage::Rekeying(fetch, _) => fetch,
            Stage::Polling(poll, stranger) => {
                *stranger = poll.stranger(packet).or(*stranger);
                poll
            }
            Stage::Fetching(fetch) => fetch,
            Stage::Storing(model) => model.fetch().ok_or(Error::Stray)?,
            Stage::Reporting(reporting) => &mut reporting.upload,
            _ => return Err(Error::Stray),
        };
        exchange.receive(packet).map(|()| self.memory.line.answered(now))
    }

    /// Answers a request to train or to evaluate. The `weight` is how much this device counts, such as its number
    /// of examples; a task without weights counts all alike. With 0, or with no answer, it sits the round out.
    /// Give every metric that it has: only those that the round names are sent.
    pub fn answer(&mut self, weight: u32, metrics: &[(&str, f32)]) -> Result<(), Error> {
        let named = |wanted: &[u8]| metrics.iter().find(|(name, _)| name.as_bytes() == wanted);
        self.answer_with(weight, &mut |wanted| named(wanted).map(|&(_, value)| value))
    }

    /// The same with a function that gives the metrics.
    pub fn answer_with(&mut self, weight: u32, metrics: MetricValues<'_>) -> Result<(), Error> {
        let outcome = self.note_answer(weight, metrics);
        self.check(outcome)
    }

    fn note_answer(&mut self, weight: u32, metrics: MetricValues<'_>) -> Result<(), Error> {
        let (Stage::Asking, Some(task), Some((round, ..))) =
            (&self.stage, self.work.task, &self.work.round)
        else {
            return Err(Error::Ended);
        };
        // That a device stays away is public.
        if !ct::declassify(weight) {
            return Ok(());
        }
        let (contents, answer) = (self.work.contents(self.setup)?, &mut self.memory.answer);
        answer.weight = if contents.max_weight() == 0 { 1 } else { weight };
        for (slot, metric) in answer.metrics.iter_mut().zip(contents.metrics()) {
            if metric.name != OVER_BOUND.as_bytes() {
                *slot = metrics(metric.name).ok_or(Error::MetricCount)?.to_bits();
            }
        }
        self.memory.answered = Some((task.digest.prefix(), round.number()));
        self.stage = Stage::Answered;
        Ok(())
    }

    #[inline(never)]
    pub(super) fn store_bytes(&mut self, name: &[u8], array: &mut [u8]) -> Result<(), Error> {
        let outcome = match (self.wanted.take_if(|(wanted, _)| *wanted == name), &mut self.stage) {
            (Some(_), Stage::Storing(model)) if !self.setup.in_pieces => model.store(array),
            (None, Stage::Storing(_) | Stage::Over(_)) => Ok(()),
            _ => Err(Error::Ended),
        };
        self.check(outcome)
    }

    #[inline(never)]
    pub(super) fn offer(&mut self, name: &[u8], take: Offer<'_, 't>) -> Result<(), Error> {
        let outcome = match (self.wanted.take_if(|(wanted, _)| *wanted == name), &mut self.stage) {
            (Some((_, role)), Stage::Reporting(reporting)) => {
                take(reporting, role, self.setup.update)
            }
            (None, Stage::Reporting(_) | Stage::Over(_)) => Ok(()),
            _ => Err(Error::Ended),
        };
        self.check(outcome)
    }

    /// Ends the turn with an `error` of firmware's own, so that it is not lost.
    pub fn fail(&mut self, error: Error) {
        self.end(error.into());
    }

    fn check(&mut self, outcome: Result<(), Error>) -> Result<(), Error> {
        outcome.inspect_err(|&error| self.fail(error))
    }

    #[inline(never)]
    fn end(&mut self, outcome: Outcome) {
        if matches!(self.stage, Stage::Over(_)) {
            return;
        }
        // Only what the link has spoilt is worth sending again.
        if matches!(outcome, Outcome::Failed(error) if error != Error::NoAnswer) {
            self.memory.answered = None;
        }
        (self.wanted, self.stage) = (None, Stage::Over(outcome));
    }

    fn advance(&mut self, now: u32, packet: &mut [u8]) -> Result<Event<'t>, Outcome> {
        if self.wanted.is_some() {
            return Err(if self.work.kind().is_sum() { self.pass() } else { Error::Tensor.into() });
        }
        loop {
            let (exchange, most_silences): (&mut dyn Exchange, _) = match &mut self.stage {
                Stage::Rekeying(fetch, _) => (fetch, POLLS),
                // It is believed only if no true answer comes.
                Stage::Polling(poll, stranger) => {
                    (poll, if stranger.is_some() { 1 } else { POLLS })
                }
                Stage::Fetching(fetch) => (fetch, u8::MAX),
                Stage::Storing(model) => {
                    match model.advance(&self.work.wanted(self.setup)?, self.memory)? {
                        model::Need::Link => (model.fetch().ok_or(Error::Ended)?, u8::MAX),
                        model::Need::Tensor(name, offset) => {
                            self.wanted = Some((name, Role::Trained));
                            return Ok(if self.setup.in_pieces {
                                Event::Piece { name, offset }
                            } else {
                                Event::Model(name)
                            });
                        }
                        model::Need::Nothing(window) => {
                            self.arena = window;
                            return self.ask();
                        }
                    }
                }
                Stage::Asking => return Err(self.pass()),
                Stage::Answered => {
                    self.begin_report()?;
                    continue;
                }
                Stage::Reporting(reporting) => {
                    match reporting.advance(&self.memory.answer, &self.memory.nonce)? {
                        reporting::Need::Link => (&mut reporting.upload, u8::MAX),
                        reporting::Need::Tensor(tensor) => {
                            self.wanted = Some((tensor.name, tensor.role));
                            return Ok(match self.work.kind().is_sum() {
                                true => Event::Sum { name: tensor.name, len: tensor.len },
                                false => Event::Values(tensor.name),
                            });
                        }
                    }
                }
                Stage::Over(outcome) => return Err(*outcome),
            };
            match self.memory.line.drive(exchange, most_silences, now, packet) {
                Ok(Some(event)) => return Ok(event),
                Ok(None) => {
                    if let Some(event) = self.after_exchange()? {
                        return Ok(event);
                    }
                }
                Err(outcome) => return Err(self.explain(outcome)),
            }
        }
    }

    /// Gives a poll that has failed its own cause.
    fn explain(&mut self, outcome: Outcome) -> Outcome {
        match (&self.stage, outcome) {
            (Stage::Polling(..), Outcome::Refused(Reply::Refused))
            | (Stage::Polling(_, Some(Stranger::NotOnRoster)), Outcome::Failed(Error::NoAnswer)) => {
                Error::NotOnRoster.into()
            }
            (Stage::Polling(_, Some(Stranger::OtherLeader)), Outcome::Failed(Error::NoAnswer)) => {
                self.seek_ticket()
            }
            _ => outcome,
        }
    }

    /// The next turn fetches it, since this one has lent the keys out.
    fn seek_ticket(&mut self) -> Outcome {
        (self.memory.wants_ticket, self.is_hurried) = (true, true);
        Outcome::Idle
    }

    /// It will hear no more of this round.
    fn pass(&mut self) -> Outcome {
        self.memory.passed = Some(self.work.announced.0.prefix());
        Outcome::Idle
    }

    #[inline(never)]
    fn after_exchange(&mut self) -> Result<Option<Event<'t>>, Outcome> {
        match &mut self.stage {
            Stage::Rekeying(..) => return self.redeem().map(Some),
            Stage::Polling(..) => self.take_news()?,
            Stage::Fetching(fetch) => {
                let bytes = fetch.take_buffer();
                if self.work.task.is_none() {
                    self.take_task(bytes)?
                } else {
                    self.take_round(bytes)?
                }
            }
            Stage::Storing(_) => (),
            _ => return Err(Outcome::Reported),
        }
        Ok(None)
    }

    #[inline(never)]
    fn redeem(&mut self) -> Result<Event<'t>, Outcome> {
        let Stage::Rekeying(fetch, keys) = &mut self.stage else { return Err(Error::Ended.into()) };
        keys.redeem(fetch.ticket())?;
        let copy =
            mem::take(&mut self.arena).get_mut(..Credentials::LEN).ok_or(Error::BufferTooSmall)?;
        wire::copy(copy, keys.expose());
        self.is_hurried = true;
        self.end(Outcome::Idle);
        Ok(Event::Keys(copy))
    }

    #[inline(never)]
    fn take_news(&mut self) -> Result<(), Outcome> {
        let Stage::Polling(poll, _) = &self.stage else { return Err(Error::Ended.into()) };
        let news = poll.news().ok_or(Error::Malformed)?;
        self.memory.pause = news.poll_after;
        let round =
            news.round.as_ref().filter(|round| Some(round.digest.prefix()) != self.memory.passed);
        let round = round.ok_or(Outcome::Idle)?;
        match round.reply {
            None | Some(Reply::Late) => (),
            Some(Reply::Stored | Reply::Counted) => return Err(Outcome::Idle),
            Some(reply) => {
                return Err(round.rests_until().map_or(Outcome::Refused(reply), Outcome::Resting));
            }
        }
        (self.work.clock, self.work.announced) = (news.clock, (round.digest, round.len as usize));
        match news.task == self.setup.task {
            true => self.take_task(self.setup.spec.task),
            false => Ok(self.fetch(&news.task, news.task_len as usize)?),
        }
    }

    #[inline(never)]
    fn fetch(&mut self, digest: &Digest, len: usize) -> Result<(), Error> {
        let (caller, radio) = (self.work.caller.as_ref().ok_or(Error::Ended)?, self.setup.radio);
        let buffer = self.arena.split_off_mut(..len).ok_or(Error::BufferTooSmall)?;
        self.stage = Stage::Fetching(Fetch::of_start(caller, radio, digest, 0, len, buffer));
        Ok(())
    }

    #[inline(never)]
    fn take_task(&mut self, bytes: &'t [u8]) -> Result<(), Outcome> {
        let (place, caller) = self.work.place.take().zip(self.work.caller).ok_or(Error::Ended)?;
        let task = &*place.insert(Task::parse(bytes)?);
        match self.setup.check(task, caller.credentials) {
            Err(Error::WrongAggregators) => return Err(self.seek_ticket()),
            outcome => outcome?,
        }
        self.work.task = Some(task);
        let (digest, len) = self.work.announced;
        Ok(self.fetch(&digest, len)?)
    }

    #[inline(never)]
    fn take_round(&mut self, bytes: &'t [u8]) -> Result<(), Outcome> {
        self.work.bytes = bytes;
        let (round, _, brief) = &*self.work.round.insert(Round::parse_with_brief(bytes)?);
        let (memory, task) = (&mut *self.memory, self.work.task.ok_or(Error::Ended)?);
        let asked = round.number().saturating_sub(brief.attempt.into())..=round.number();
        let is_answered = memory.held.as_ref() == Some(&round.model)
            && memory
                .answered
                .is_some_and(|(of, number)| of == task.digest.prefix() && asked.contains(&number));
        if !is_answered || brief.kind.is_notice() {
            memory.answered = None;
        }
        if brief.kind.is_sum() {
            memory.answer.weight = 1;
        }
        self.stage = match brief.kind.is_sum() || memory.answered.is_some() {
            true => Stage::Answered,
            false => Stage::Storing(Model::new(self.setup, mem::take(&mut self.arena))),
        };
        Ok(())
    }

    /// The model has been verified.
    fn ask(&mut self) -> Result<Event<'t>, Outcome> {
        let (round, settings, brief) = self.work.round.as_ref().ok_or(Error::Ended)?;
        let ask = Ask { round: round.number(), settings };
        if !brief.kind.is_notice() {
            self.work.contents(self.setup)?;
        }
        self.stage = Stage::Asking;
        Ok(match brief.kind {
            Kind::Train => Event::Train(ask),
            Kind::Evaluate => Event::Evaluate(ask),
            _ => Event::Finished,
        })
    }

    #[inline(never)]
    fn begin_report(&mut self) -> Result<(), Error> {
        let (
            Work {
                caller: Some(caller),
                task: Some(task),
                round: Some((round, _, brief)),
                clock,
                ..
            },
            setup,
        ) = (&self.work, self.setup)
        else {
            return Err(Error::Ended);
        };
        let (model, start) = match brief.kind {
            Kind::Train => (self.memory.held, Cursor::new(&setup.spec, false)),
            Kind::Evaluate => (self.memory.held, Cursor::of_sum(&[], 0)),
            _ => (Some(round.model), Cursor::of_sum(brief.names, brief.values as usize)),
        };
        let len = reporting::most_at_once(
            &setup.spec.layout,
            self.work.contents(setup)?.metrics().count(),
        );
        let (outbox, window) =
            mem::take(&mut self.arena).split_at_mut_checked(len).ok_or(Error::BufferTooSmall)?;
        let upload = Upload::new(caller.credentials, setup.radio, window)?;
        let (model, weight) = (model.ok_or(Error::WrongModel)?, self.memory.answer.weight);
        let options = ReportOptions { model, weight, segment_size: SEGMENT_SIZE, clock: *clock };
        let draft = Draft::without_nonce(
            caller.credentials,
            task,
            setup.spec.layout,
            (round, Some(brief)),
            options,
        )?;
        self.stage =
            Stage::Reporting(Reporting::new(Report::unstarted(draft), upload, outbox, start));
        if let Stage::Reporting(reporting) = &mut self.stage {
            reporting.report.prepare(setup.engines.aes);
        }
        Ok(())
    }
}

impl<'t> Work<'t> {
    fn kind(&self) -> Kind {
        self.round.as_ref().map_or(Kind::Train, |(.., brief)| brief.kind)
    }

    #[inline(never)]
    fn contents(&self, setup: &Setup<'t>) -> Result<Contents<'t>, Error> {
        let (task, (round, _, brief)) = self.task.zip(self.round.as_ref()).ok_or(Error::Ended)?;
        let mut contents = Contents::plain(task, &setup.spec.layout, round.shift());
        if round.has_brief() {
            contents.follow(brief)?;
        }
        Ok(contents)
    }

    fn wanted(&self, setup: &'t Setup<'t>) -> Result<Wanted<'_, 't>, Error> {
        let (caller, (round, ..)) =
            self.caller.as_ref().zip(self.round.as_ref()).ok_or(Error::Ended)?;
        Ok(Wanted { setup, caller, round: self.bytes, digest: &round.model })
    }
}

/// No two polls of one boot have the same.
#[inline(never)]
fn next_nonce(nonce: &mut [u8; 16], now: u32) {
    let mut hasher = Hasher::new();
    hasher.update(nonce);
    hasher.update(&now.to_le_bytes());
    hasher.finish_into(nonce);
}
