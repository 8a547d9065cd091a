//! What an aggregator keeps between steps, for one task.
//!
//! A store loads the records that a step asks for, and commits the step's writes all or not at
//! all, before the step's output is sent. The transaction must be serializable: what a step was
//! told includes counts, lists of reports, and that a record was absent.

use std::collections::BTreeSet;

use hushsum_core::keys::{DeviceId, PairKey};
use hushsum_core::link::Handle;
use hushsum_core::report::{Header, Nonce, Tag};
use hushsum_core::wire::Digest;

use super::message::{MemberList, SealedShare};
use super::{Error, Round};
use crate::kernel::SecretBytes;

/// The result of a step.
#[derive(Debug)]
#[must_use = "the writes must be committed before the output is used"]
pub struct Step<T = ()> {
    /// One atomic write.
    pub writes: Vec<Write>,
    /// What to answer.
    pub output: T,
}

impl<T> Step<T> {
    pub(super) fn unchanged(output: T) -> Self {
        Self { writes: Vec::new(), output }
    }
}

/// A change to the records.
#[derive(Debug)]
pub enum Write {
    /// Replace the task's record.
    Task(TaskRecord),
    /// Insert or replace a device.
    Device(DeviceRecord),
    /// Insert or replace a round.
    Round(RoundRecord),
    /// Insert or replace a report's record.
    Report(ReportRecord),
    /// Keep the verified bytes of the report with this round and device.
    Body(u32, DeviceId, Vec<u8>),
    /// Those bytes are no longer needed.
    DropBody(u32, DeviceId),
    /// Insert or replace a partial report, which is also looked up by its handle.
    Partial(PartialReport),
    /// Keep a verified segment and its tag, for the partial report with this round and device.
    Segment(u32, DeviceId, u32, Vec<u8>),
    /// That partial report, if there is one, and its segments are no longer needed.
    DropPartial(u32, DeviceId),
    /// Nothing is kept, but the operator should know: in this round, the device has used a nonce again.
    RepeatedNonce(u32, DeviceId),
    /// Insert or replace this aggregator's share of a device's verdict in a round.
    Verdict(VerdictShare),
    /// Keep this partial sum of this round, in place of the one that the step started from.
    Sum(u32, PartialSum),
    /// This round's remaining bodies, partial reports, verdict shares and partial sums are no longer needed.
    DropVectors(u32),
    /// Nothing of this round is needed any more.
    DropRound(u32),
    /// Keep this as the answer to every request for the round's share, once the round is released.
    Share(SealedShare),
    /// Keep this as the answer to every request for the round's tallies.
    Tallies(SealedShare),
    /// This round's share and tallies, if it has any, must never be given out.
    DropShares(u32),
    /// Insert or replace these rows of the [accounts](super::budget::Accounts), which all tasks share.
    Accounts(Vec<(DeviceId, Vec<u8>)>),
    /// Keep this as the task's [state of the noise](super::budget::Charge::state).
    Noise(SecretBytes),
}

/// The counters of a task. A new task has the default. All but the first and `open_rounds` are shared with
/// the tasks that it renews, and that renew it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskRecord {
    /// Rises with each change to the roster.
    pub roster_version: u64,
    /// No number up to this can be opened again, even after its round has been cleared.
    pub last_round: Option<u32>,
    /// How many rounds are neither released nor abandoned.
    pub open_rounds: u32,
    /// How many rounds this aggregator has released.
    pub releases: u32,
    /// And how many it has abandoned.
    pub abandoned: u32,
    /// How often it has given shares of verdicts out.
    pub reveals: u32,
}

impl TaskRecord {
    /// For a task whose rounds are dropped as they stand.
    pub fn without_open_rounds(self) -> Self {
        Self { abandoned: self.abandoned.saturating_add(self.open_rounds), open_rounds: 0, ..self }
    }
}

/// A device that is or was on the roster.
#[derive(Clone, Debug)]
pub struct DeviceRecord {
    /// Its id.
    pub id: DeviceId,
    /// Kept so that X25519 runs once for each device, not for each report.
    pub pair_key: PairKey,
    /// The roster versions at which it joined and left, by turns.
    pub changes: Vec<u64>,
}

impl DeviceRecord {
    /// Whether this `version` of the roster has it.
    pub fn on_roster(&self, version: u64) -> bool {
        self.changes.iter().filter(|&&change| change <= version).count() % 2 == 1
    }
}

/// A round that has been opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoundRecord {
    /// What the collector announced.
    pub round: Round,
    /// The roster as it was then, whatever happens to it later.
    pub roster_version: u64,
    /// How far it has come.
    pub phase: Phase,
}

impl RoundRecord {
    pub(super) fn expect_open(&self) -> Result<(), Error> {
        (self.phase == Phase::Open).then_some(()).ok_or(Error::NotOpen(self.round.number()))
    }

    pub(super) fn expect_number(&self, number: u32) -> Result<(), Error> {
        (self.round.number() == number).then_some(()).ok_or(Error::Inconsistent("another round"))
    }

    pub(super) fn moved_to(&self, phase: Phase) -> Write {
        Write::Round(Self { phase, ..self.clone() })
    }

    /// The writes that end the round in `phase`.
    pub(super) fn ended(&self, phase: Phase, task: &TaskRecord) -> Vec<Write> {
        let releases = task.releases.saturating_add(matches!(phase, Phase::Released(_)).into());
        let abandoned = task.abandoned.saturating_add((phase == Phase::Abandoned).into());
        let task = TaskRecord {
            open_rounds: task.open_rounds.saturating_sub(1),
            releases,
            abandoned,
            ..*task
        };
        let number = self.round.number();
        let writes = [self.moved_to(phase), Write::Task(task), Write::DropVectors(number)];
        writes
            .into_iter()
            .chain((phase == Phase::Abandoned).then_some(Write::DropShares(number)))
            .collect()
    }
}

/// How far a round has come. It never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It takes reports.
    Open,
    /// Its members are fixed; it can only be released over them, or abandoned.
    Frozen(MemberList),
    /// The share over these members is sealed and stored.
    Released(MemberList),
    /// It will release nothing.
    Abandoned,
}

/// The leader's record of a device's first complete report in a round.
#[derive(Clone, Debug)]
pub struct ReportRecord {
    /// The round's number.
    pub round: u32,
    /// The sender.
    pub device: DeviceId,
    /// The report's nonce.
    pub nonce: Nonce,
    /// The admission tag for each aggregator, the leader first.
    pub tags: Vec<Tag>,
    /// How far it has come.
    pub stage: Stage,
}

impl ReportRecord {
    pub(super) fn moved_to(&self, stage: Stage) -> Write {
        Write::Report(Self { stage, ..self.clone() })
    }
}

/// An aggregator's share of whether a device's report passed the norm check.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct VerdictShare {
    /// The round's number.
    pub round: u32,
    /// The sender.
    pub device: DeviceId,
    /// The name of the check that made it.
    pub check: Digest,
    /// The verdict is the exclusive or of all shares.
    pub share: bool,
    /// Whether the leader may have it. If so, the device is never checked again in this round.
    pub is_revealed: bool,
}

impl std::fmt::Debug for VerdictShare {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "VerdictShare({}, {})", self.round, self.device)
    }
}

/// The leader's record of a report whose frames are still arriving.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartialReport {
    /// The round's number.
    pub round: u32,
    /// The sender.
    pub device: DeviceId,
    /// What its frames name it by.
    pub handle: Handle,
    /// Its header, with the tag; from a radio, the [name](hushsum_core::link::radio::Opening::name) of its opening and
    /// zeros. Its frames then count as its segments.
    pub header: [u8; Header::LEN],
    /// The clock in that header.
    pub clock: u64,
    /// How many segments it has in all.
    pub segments: u32,
    /// The first segment that has not arrived.
    pub missing: u32,
    /// The segments after that one which have.
    pub later: BTreeSet<u32>,
    /// The nonces of the last reports that the device has begun in this round, as far as they have arrived.
    pub nonces: Vec<Nonce>,
}

/// The records that say where one device stands in one round.
#[derive(Clone, Copy, Debug)]
pub struct Standing<'a> {
    /// The round.
    pub round: &'a RoundRecord,
    /// The device's complete report.
    pub report: Option<&'a ReportRecord>,
    /// Its unfinished one.
    pub partial: Option<&'a PartialReport>,
    /// How many reports of the round are not refused.
    pub held: u32,
}

/// How far a report has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its bytes are verified and kept.
    Stored,
    /// Every aggregator accepts it.
    Admitted,
    /// Every aggregator has recorded its share of the norm check's verdict.
    Checking,
    /// It has passed the norm check.
    Checked,
    /// It is in a partial sum.
    Summed,
    /// Some aggregator does not accept it.
    Refused,
    /// It has failed the norm check.
    Rejected,
}

impl Stage {
    /// Whether the report will be in no sum.
    pub fn is_refused(self) -> bool {
        matches!(self, Self::Refused | Self::Rejected)
    }
}

/// The sum of some reports, still masked. A round may have several, which its release merges.
#[derive(Clone, PartialEq, Eq)]
pub struct PartialSum {
    /// How many reports are in it.
    pub count: u32,
    /// The vector, then the scalars.
    pub bytes: Vec<u8>,
}

impl std::fmt::Debug for PartialSum {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "PartialSum({} reports)", self.count)
    }
}
