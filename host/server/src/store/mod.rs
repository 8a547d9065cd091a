//! An aggregator's durable state, behind one interface: in SQLite for one process, or in PostgreSQL and
//! an object store for replicas. Times are in milliseconds since 1970.

mod columns;
mod damage;
mod jobs;
#[cfg(feature = "replicas")]
mod postgres;
mod spool;
mod sqlite;
#[cfg(test)]
pub mod tests;

use std::io::{self, Read, Seek};

use hushsum_core::keys::{DeviceId, PublicKey};
use hushsum_core::link::Handle;
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::{
    DeviceRecord, PartialReport, ReportRecord, RoundRecord, Stage, TaskRecord, VerdictShare, Write,
};

pub use self::damage::Damage;
pub use self::jobs::{Board, JobId, Lease, Progress, Work};
#[cfg(feature = "replicas")]
pub use self::postgres::Postgres;
pub use self::spool::{Spool, Staged};
pub use self::sqlite::Sqlite;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the disk is full")]
    Full,
    #[error("another server is using it")]
    InUse,
    #[error("it has schema {0}, from a later version of hushsum, and was left untouched")]
    Newer(u32),
    #[error(
        "it was made with another `key`; each aggregator, and each new key, needs a store of its own"
    )]
    OtherKey,
    #[error("the lease has passed to another replica")]
    LeaseLost,
    #[error(transparent)]
    Damaged(Damage),
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => error.downcast().unwrap_or_else(|error| Self::Failed(error.to_string())),
        }
    }
}

/// A task's name within one store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId(i64);

pub struct StoredTask {
    pub record: TaskRecord,
    /// How many devices are on its roster now.
    pub devices: u64,
    /// The digest of the text that the roster was last made to match.
    pub roster: Option<Digest>,
    /// Since when it has not been served.
    pub retired: Option<u64>,
    /// The first of the tasks that renew one another.
    pub lineage: Digest,
    /// The last round whose sum the collector has saved.
    pub collected: Option<u32>,
}

#[derive(Clone)]
pub struct StoredRound {
    pub record: RoundRecord,
    /// How many devices are on the roster that it pinned.
    pub devices: u64,
    /// The reports that have come, and those of them that are summed, refused or rejected.
    pub reports: u32,
    pub summed: u32,
    pub refused: u32,
    pub rejected: u32,
    pub deadline: u64,
    /// From its opening to its deadline.
    pub seconds: Option<u32>,
    /// Why this aggregator has abandoned it by itself.
    pub lost: Option<String>,
    /// Whether somebody has the lease to close it.
    pub is_closing: bool,
}

impl StoredRound {
    pub fn held(&self) -> u32 {
        self.reports.saturating_sub(self.refused).saturating_sub(self.rejected)
    }

    /// Never more than it had at its opening, wherever the clock has been set.
    pub fn seconds_left(&self, now: u64) -> u32 {
        self.deadline
            .saturating_sub(now)
            .div_ceil(1000)
            .min(self.seconds.unwrap_or(u32::MAX).into()) as u32
    }

    pub fn waiting(&self) -> u32 {
        self.held().saturating_sub(self.summed)
    }
}

/// The long bytes of a round, apart from its reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blob {
    /// The partial sum of one lane.
    Sum(JobId),
    Model,
    /// The sealed share, as a message.
    Share,
    /// The same of the tallies, in a round that is held.
    Tallies,
    /// What the collector has last said of its training, as JSON. It is kept under round [`OF_TASK`].
    Notice,
    /// So is the model of that notice, after its digest.
    Latest,
    /// And the secret state of its correlated noise.
    Noise,
}

/// The round under which a task's own blobs are kept. They outlast any real round of that number.
pub const OF_TASK: u32 = 0;

pub trait Source: Read + Seek + Send {}
impl<T: Read + Seek + Send> Source for T {}

pub struct BlobReader {
    pub len: u64,
    pub source: Box<dyn Source>,
    checksum: Option<u32>,
}

impl BlobReader {
    /// A model or a share is read from the `source`, and checked by whoever gets it.
    pub fn into_bytes(mut self, damage: Damage) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len as usize];
        self.source.read_exact(&mut bytes)?;
        damage::verify(bytes, self.checksum, damage)
    }
}

/// What a transaction may write, and so which others must wait for it.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Anything. No other transaction runs meanwhile, so it must be short.
    All,
    /// The new and the partial reports of these senders.
    Senders(&'a [Sender]),
    /// What belongs to a job. It fails unless the lease is still held.
    Job(&'a dyn Lease),
}

/// A device, or the one whose partial report has a handle.
#[derive(Clone, Copy, Debug)]
pub enum Sender {
    Device(DeviceId),
    Handle(Handle),
}

/// A round, a device, and that device's report in the round.
pub type Caller = (Option<StoredRound>, Option<DeviceRecord>, Option<ReportRecord>);

pub trait Store: Send + Sync {
    /// Each call sees at least what was committed before this one. Drop it soon.
    fn read(&self) -> Result<Box<dyn Records + '_>>;

    /// A transaction at the time `now`. Dropped without a commit, it changes nothing.
    fn write(&self, now: u64, scope: Scope<'_>) -> Result<Box<dyn Transaction + '_>>;

    /// `None` if there is no such work, or somebody else has it.
    fn lease(&self, task: TaskId, work: Work) -> Result<Option<Box<dyn Lease + '_>>>;

    /// `None` if the store is one process's.
    fn board(&self) -> Option<&dyn Board>;

    /// For bytes that a later transaction will [`attach`](Transaction::attach).
    fn spool(&self) -> Spool;

    fn stage(&self, bytes: &[u8]) -> Result<Staged> {
        let mut spool = self.spool();
        spool.push(bytes).and_then(|()| spool.finish())
    }

    /// Does now whatever would be slow in attaching `bytes`, for a transaction that holds all others up.
    fn set_aside(&self, bytes: Staged) -> Result<Staged> {
        Ok(bytes)
    }

    /// Frees some of the room of what has been dropped, and erases what is left of pair keys.
    fn sweep(&self) -> Result<()> {
        Ok(())
    }

    /// Leaves the store tidy for a stop. Nothing is lost without this.
    fn flush(&self) -> Result<()> {
        Ok(())
    }
}

/// Lists are in the order of their ids or numbers, and go on `after` an id. Those for some `ids` are in
/// any order, and leave out what is not there.
pub trait Records {
    /// Whether devices may store `more` bytes, if any one step can take `needed` bytes of the disk.
    fn has_room(&self, more: u64, needed: u64) -> Result<bool>;

    fn tasks(&self) -> Result<Vec<TaskId>>;
    fn task(&self, task: TaskId) -> Result<StoredTask>;
    /// What another aggregator of the task's lineage has left here.
    fn mark(&self, task: TaskId, aggregator: u8) -> Result<Option<Vec<u8>>>;
    /// Rows of the privacy budgets, which all tasks share.
    fn accounts_of(&self, ids: &[DeviceId]) -> Result<Vec<(DeviceId, Vec<u8>)>>;

    fn device(&self, task: TaskId, id: &DeviceId) -> Result<Option<DeviceRecord>>;
    fn devices_of(&self, task: TaskId, ids: &[DeviceId]) -> Result<Vec<DeviceRecord>>;
    fn devices(
        &self,
        task: TaskId,
        after: Option<DeviceId>,
        most: usize,
    ) -> Result<Vec<DeviceRecord>>;

    fn round(&self, task: TaskId, number: u32) -> Result<Option<StoredRound>>;
    /// Those that are neither released nor abandoned.
    fn live_rounds(&self, task: TaskId) -> Result<Vec<StoredRound>>;
    /// The `most` that ended last, not after `until`.
    fn ended_rounds(&self, task: TaskId, until: u64, most: usize) -> Result<Vec<StoredRound>>;

    fn caller(&self, task: TaskId, round: u32, device: &DeviceId) -> Result<Caller>;
    fn report(&self, task: TaskId, round: u32, device: &DeviceId) -> Result<Option<ReportRecord>>;
    fn reports_of(&self, task: TaskId, round: u32, ids: &[DeviceId]) -> Result<Vec<ReportRecord>>;
    fn reports(
        &self,
        task: TaskId,
        round: u32,
        stage: Stage,
        after: Option<DeviceId>,
        most: usize,
    ) -> Result<Vec<ReportRecord>>;
    /// Some of a lane's reports that still have their bodies; those of one batch come together.
    fn waiting(
        &self,
        task: TaskId,
        round: u32,
        lane: JobId,
        most: usize,
    ) -> Result<Vec<ReportRecord>>;
    /// In the order of `ids`; `None` unless all are there.
    fn bodies(&self, task: TaskId, round: u32, ids: &[DeviceId]) -> Result<Option<Vec<Vec<u8>>>>;
    /// The lanes of a round that has not ended, each with the count of its partial sum.
    fn lanes(&self, task: TaskId, round: u32) -> Result<Vec<(JobId, u32)>>;

    fn verdicts_of(&self, task: TaskId, round: u32, ids: &[DeviceId]) -> Result<Vec<VerdictShare>>;

    fn partial(&self, task: TaskId, round: u32, device: &DeviceId)
    -> Result<Option<PartialReport>>;
    fn partial_with(&self, handle: &Handle) -> Result<Option<(TaskId, PartialReport)>>;
    /// In all tasks together.
    fn partial_count(&self) -> Result<u64>;
    /// Whether any has not grown since `until`.
    fn has_idle_partials(&self, until: u64) -> Result<bool>;
    fn segments(&self, task: TaskId, partial: &PartialReport) -> Result<Vec<Vec<u8>>>;

    fn blob_len(&self, task: TaskId, round: u32, blob: Blob) -> Result<Option<u64>>;
    fn blob(&self, task: TaskId, round: u32, blob: Blob) -> Result<Option<BlobReader>>;
}

/// It reads its own writes, but for long bytes. After an error it must be dropped.
pub trait Transaction: Records {
    /// Fails unless `lease` is still held, which it then is until the transaction ends.
    fn fence(&mut self, lease: &dyn Lease) -> Result<()>;
    /// Waits until no other transaction that has called this is under way, and has those wait in turn.
    fn count_alone(&mut self) -> Result<()>;

    /// Refuses a store that belongs to another key, unless that is one of those that `key` has `replaced`.
    fn claim(&mut self, key: &PublicKey, replaced: &[PublicKey]) -> Result<()>;
    /// The task with this digest, which is served from now on, and has the counts of its `lineage`.
    fn serve(&mut self, task: &Digest, lineage: &Digest) -> Result<TaskId>;
    fn retire(&mut self, task: TaskId) -> Result<()>;
    /// Drops a task's rounds, and some or all of its devices. Its round numbers stay used, and its budget
    /// spent.
    fn clear(&mut self, task: TaskId) -> Result<()>;
    fn set_roster(&mut self, task: TaskId, text: Option<Digest>) -> Result<()>;
    fn set_collected(&mut self, task: TaskId, round: Option<u32>) -> Result<()>;
    fn set_mark(&mut self, task: TaskId, aggregator: u8, mark: &[u8]) -> Result<()>;

    /// Sums and shares are not among the `writes`: they are staged beforehand, and attached.
    fn apply(&mut self, task: TaskId, writes: Vec<Write>) -> Result<()>;
    /// Takes the place of any earlier one.
    fn attach(&mut self, task: TaskId, round: u32, blob: Blob, bytes: Staged) -> Result<()>;
    fn attach_body(
        &mut self,
        task: TaskId,
        round: u32,
        device: DeviceId,
        body: Staged,
    ) -> Result<()>;
    /// It is so many `seconds` from now.
    fn set_deadline(&mut self, task: TaskId, round: u32, seconds: u32) -> Result<()>;
    fn set_lost(&mut self, task: TaskId, round: u32, cause: &str) -> Result<()>;
    /// Drops some or all of the partial reports that have not grown since `until`.
    fn drop_idle_partials(&mut self, until: u64) -> Result<()>;

    /// Once this returns, the writes outlast a power cut.
    fn commit(self: Box<Self>) -> Result<()>;
}

fn misuse(what: &str) -> Error {
    Error::Failed(format!("the store was asked to write {what}"))
}
