//! What each device has spent with one aggregator, in all of its tasks.
//!
//! A store keeps one row of bytes for each device, and one more, the *book*, for all. The book has a *stream* for
//! each lineage: its rounds of training, in the order of their release. A stream begins anew after a restore.

use hushsum_core::keys::DeviceId;
use hushsum_core::wire::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Terms, Turns};
use crate::round::record::TaskRecord;
use crate::round::{Error, Kind, Task};

/// The row of the book. No key has this id.
pub const BOOK: DeviceId = DeviceId([0; _]);

/// When a device can take part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// In this round.
    Now,
    /// So many rounds later.
    In(u32),
    /// Its budget has no room for it.
    Never,
}

/// What rounds of a task cost at most. They must outlast the store, and the task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    turn: f64,
    turns: u32,
    spacing: u32,
    question: f64,
    questions: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stream {
    lineage: [u8; 8],
    /// The lineage's releases when it began.
    pub epoch: u32,
    /// Those that it knows of.
    releases: u32,
    /// The place after that of its last round of training, and the rounds that had been abandoned by then.
    pub place: u32,
    abandoned: u32,
    /// The rho that any device may have spent in releases that were lost.
    debt: f64,
}

#[derive(Default, Serialize, Deserialize)]
struct Account {
    rho: f64,
    streams: Vec<Visits>,
}

/// One device in one stream.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Visits {
    stream: ([u8; 8], u32),
    turns: u32,
    /// The first place for its next turn.
    next: u32,
    questions: u32,
}

/// The book, as one task sees it at one moment.
#[derive(Clone, Debug)]
pub struct Accounts {
    task: Task,
    record: TaskRecord,
    pub(super) own: Stream,
    others: Vec<Stream>,
}

impl Task {
    /// `None` unless it has [turns](Self::turns).
    pub fn prices(&self) -> Option<Prices> {
        let terms = self.terms()?;
        let Turns { turns, spacing, questions, .. } = terms.turns;
        Some(Prices {
            turn: terms.dearest_turn(),
            turns,
            spacing,
            question: price_of_question(terms),
            questions,
        })
    }
}

impl Accounts {
    /// From the task's `record` and the row of the [`BOOK`]; `None` unless the task has [turns](Task::turns).
    pub fn read(
        task: &Task,
        record: &TaskRecord,
        book: Option<&[u8]>,
    ) -> Result<Option<Self>, Error> {
        if task.terms().is_none() {
            return Ok(None);
        }
        let (mut others, lineage) = (streams(book)?, task.lineage().prefix());
        let own = others.extract_if(.., |stream| stream.lineage == lineage).next();
        Ok(Some(Self {
            task: task.clone(),
            record: *record,
            own: own.unwrap_or(Stream { lineage, ..Stream::default() }),
            others,
        }))
    }

    /// If a `lineage` has had more releases than the `book` knows of, nobody knows who was in them. This returns a
    /// book in which every device has paid for them, and that debt. `record` has the lineage's counts, and
    /// `debts` those that were noted outside the store, each with the lineage's releases at the time.
    pub fn recover(
        book: Option<&[u8]>,
        lineage: [u8; 8],
        record: &TaskRecord,
        prices: Prices,
        debts: &[(u32, f64)],
    ) -> Result<Option<(Vec<u8>, f64)>, Error> {
        let mut streams = streams(book)?;
        let known =
            streams.extract_if(.., |stream| stream.lineage == lineage).next().unwrap_or_default();
        let Some(lost @ 1..) = record.releases.checked_sub(known.releases) else { return Ok(None) };
        let places = lost.saturating_add(record.abandoned.saturating_sub(known.abandoned));
        // Each earlier loss among them had turns and questions counted afresh.
        let earlier = debts.iter().filter(|(releases, _)| *releases < record.releases);
        let streams_lost =
            1 + earlier.clone().filter(|(releases, _)| *releases > known.releases).count() as u32;
        let most = |in_one: u32| lost.min(in_one.saturating_mul(streams_lost));
        let turns = most(prices.turns)
            .min(places.div_ceil(prices.spacing.max(1)).saturating_add(streams_lost - 1));
        let debt =
            f64::from(turns) * prices.turn + f64::from(most(prices.questions)) * prices.question;
        let TaskRecord { releases, abandoned, .. } = *record;
        let place = known.place.saturating_add(lost);
        streams.push(Stream {
            lineage,
            epoch: releases,
            releases,
            place,
            abandoned,
            debt: known.debt.max(earlier.map(|(_, rho)| rho).sum()) + debt,
        });
        Ok(Some((encode(&streams), debt)))
    }

    pub(super) fn task(&self) -> &Task {
        &self.task
    }

    pub(super) fn terms(&self) -> &Terms {
        self.task.terms().expect("it has been read for one with terms")
    }

    /// How many of the task's rounds of training are used. One that is abandoned while devices sit out counts, or
    /// they could wait for ever.
    pub fn rounds(&self) -> u32 {
        let Stream { place, abandoned, .. } = self.own;
        let idle =
            self.record.abandoned.saturating_sub(abandoned).min(self.terms().turns.spacing - 1);
        if place == 0 { 0 } else { place.saturating_add(idle) }
    }

    /// Whether releases were lost, in any task.
    pub fn has_debts(&self) -> bool {
        self.debt() != 0.0
    }

    fn debt(&self) -> f64 {
        self.others.iter().fold(self.own.debt, |debt, stream| debt + stream.debt)
    }

    /// Refuses a round of this `kind` once the task has had all.
    pub fn check_cap(&self, kind: Kind) -> Result<(), Error> {
        let cap = self.terms().promise.rounds;
        match self.own.releases == self.record.releases {
            true if kind == Kind::Train && self.rounds() >= cap => Err(Error::BudgetSpent(cap)),
            true => Ok(()),
            false => Err(Error::Overtaken),
        }
    }

    /// Refuses a round of this `kind` unless enough devices could join it. `roster` has the row of each, and is
    /// read only as far as that takes.
    pub fn check_opening<E: From<Error>>(
        &self,
        kind: Kind,
        roster: impl Iterator<Item = Result<Option<Vec<u8>>, E>>,
    ) -> Result<(), E> {
        self.check_cap(kind)?;
        let (minimum, mut able, mut resting, mut spent) = (self.task.fields().min_devices, 0, 0, 0);
        for row in roster {
            *match self.turn(kind, row?.as_deref()) {
                Turn::Now => &mut able,
                Turn::In(_) => &mut resting,
                Turn::Never => &mut spent,
            } += 1;
            if able == minimum {
                return Ok(());
            }
        }
        Err(match spent != 0 && able + resting < minimum {
            true => Error::DevicesSpent { able: able + resting, minimum },
            false => Error::TooFewTurns { able, resting, minimum },
        }
        .into())
    }

    /// For the device that has this `row`, or none yet.
    pub fn turn(&self, kind: Kind, row: Option<&[u8]>) -> Turn {
        self.visit(kind, row).map_or_else(|turn| turn, |_| Turn::Now)
    }

    /// That device's row once it has been in a released round; `None` if it is not its turn.
    pub fn charged(&self, kind: Kind, row: Option<&[u8]>) -> Option<Vec<u8>> {
        self.visit(kind, row).ok().map(|account| encode(&account))
    }

    fn visit(&self, kind: Kind, row: Option<&[u8]>) -> Result<Account, Turn> {
        // Nobody knows what a damaged one had left.
        let mut account: Account =
            row.map_or(Some(Account::default()), decode).ok_or(Turn::Never)?;
        let (terms, stream, place) =
            (self.terms(), (self.own.lineage, self.own.epoch), self.rounds());
        let known = account.streams.extract_if(.., |visits| visits.stream == stream).next();
        let (mut visits, mut wait) = (known.unwrap_or(Visits { stream, ..Visits::default() }), 0);
        let is_allowed = if kind == Kind::Train {
            let is_allowed = visits.turns < terms.turns.turns && visits.next < terms.promise.rounds;
            account.rho += terms.cost(visits.turns + 1) - terms.cost(visits.turns);
            wait = visits.next.saturating_sub(place);
            (visits.turns, visits.next) =
                (visits.turns + 1, place.saturating_add(terms.turns.spacing));
            is_allowed
        } else {
            (account.rho, visits.questions) =
                (account.rho + price_of_question(terms), visits.questions + 1);
            visits.questions <= terms.turns.questions
        };
        account.streams.push(visits);
        match wait {
            _ if !(is_allowed && account.rho + self.debt() <= terms.promise.rho) => {
                Err(Turn::Never)
            }
            0 => Ok(account),
            wait => Err(Turn::In(wait)),
        }
    }

    /// The book once a round of this `kind` is released.
    pub(super) fn book_after(&self, kind: Kind) -> Vec<u8> {
        let mut own = Stream { releases: self.own.releases + 1, ..self.own };
        if kind == Kind::Train {
            (own.place, own.abandoned) = (self.rounds() + 1, self.record.abandoned);
        }
        encode(&[&self.others[..], &[own]].concat())
    }

    /// Names the state of the noise after so many `rounds`.
    pub(super) fn name(&self, rounds: u32) -> Digest {
        Digest::of(&encode(&(self.own.lineage, self.own.epoch, rounds)))
    }
}

fn price_of_question(terms: &Terms) -> f64 {
    terms.share(terms.turns.questions_share) / f64::from(terms.turns.questions.max(1))
}

fn streams(book: Option<&[u8]>) -> Result<Vec<Stream>, Error> {
    book.map_or(Some(Vec::new()), decode)
        .ok_or(Error::Inconsistent("the book of privacy budgets is damaged"))
}

fn encode(row: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_allocvec(row).expect("every list has a known length");
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn decode<T: DeserializeOwned>(row: &[u8]) -> Option<T> {
    let (bytes, checksum) = row.split_last_chunk()?;
    postcard::from_bytes(bytes).ok().filter(|_| crc32fast::hash(bytes).to_le_bytes() == *checksum)
}
