//! An aggregator on a store: it loads records, takes a step of `round` and commits the writes.
//! There are no sockets here, so that seeded simulations can drive it.

mod budget;
mod check;
mod closing;
mod damage;
mod ledger;
mod marks;
mod metrics;
mod notices;
mod packets;
mod releasing;
mod reports;
mod roster;
mod rounds;
mod settling;
mod status;
mod strangers;
mod upkeep;

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hushsum_client::mark::{Counts, Marks};
use hushsum_client::{IdentityKey, Refusal, Unknown};
use hushsum_core::keys::{DeviceId, PublicKey, SecretKey};
use hushsum_core::report::Nonce;
use hushsum_core::wire::Digest;
use hushsum_engine::kernel::Kernels;
use hushsum_engine::mpc::norm::Deal;
use hushsum_engine::round::handover::Tickets;
use hushsum_engine::round::message::{MemberList, Members, Reveal, Verdicts};
use hushsum_engine::round::record::DeviceRecord;
use hushsum_engine::round::{self, Aggregator, Leader, Link, Shape};
use parking_lot::Mutex;

pub use self::metrics::Metrics;
pub use self::roster::Roster;
use crate::Error;
use crate::error::Limit;
use crate::store::{Blob, Records, Scope, Store, StoredRound, TaskId, Transaction};

/// How long to wait before asking again whether another replica has done its part.
const GLANCE: Duration = Duration::from_millis(20);

/// How many rows are loaded at once.
const PAGE: usize = 4096;

pub type Batches = Box<dyn Iterator<Item = Result<Members, Error>> + Send>;

/// Another aggregator, as the leader sees it.
pub trait Other: Send + Sync {
    fn marks(&self, shown: Marks) -> Result<Marks, Error>;
    fn vet(&self, batch: &Members) -> Result<Verdicts, Error>;
    /// A new connection, for one norm check.
    fn check(&self) -> Result<Box<dyn Link<Error = Error>>, Error>;
    fn reveal(&self, request: &Reveal) -> Result<Verdicts, Error>;
    fn release(&self, list: MemberList, batches: Batches) -> Result<(), Error>;
}

/// The dealer, as one aggregator sees it.
pub trait Dealing: Send + Sync {
    fn deal(&self, reports: u32, nonces: &[Nonce]) -> Result<Deal, Error>;
}

pub struct Settings {
    pub keep: Duration,
    pub poll: Duration,
    pub partial_reports: u32,
    /// The folder for its marks.
    pub marks: PathBuf,
    /// Why it can only read there.
    pub marks_trouble: Option<String>,
    /// What each task has spent in the store that this one has taken the place of.
    pub left_behind: Vec<(Digest, Counts)>,
}

pub struct Node {
    pub store: Box<dyn Store>,
    pub kernels: Kernels,
    pub metrics: Metrics,
    key: SecretKey,
    pub settings: Settings,
    clock: Box<dyn Fn() -> u64 + Send + Sync>,
    tasks: Mutex<Arc<[Arc<Served>]>>,
    /// Held while `tasks` is being brought up to date.
    changing: Mutex<()>,
    /// The devices that it has lately failed to know. Anyone can claim an id, so they are kept apart from refusals.
    strangers: Mutex<VecDeque<Unknown>>,
    /// Why the last write failed, until one works.
    store_trouble: Mutex<Option<String>>,
    /// Why the config's last change did not take effect.
    pub config_trouble: Mutex<Option<String>>,
    /// If it has a broker: whether it is subscribed there, or why not.
    pub broker: Mutex<Option<Result<(), String>>>,
}

/// A task that is being served.
pub struct Served {
    pub id: TaskId,
    pub aggregator: Aggregator,
    lineage: Digest,
    hosts: Mutex<Arc<Hosts>>,
    /// Held by whatever has vectors in memory, so that there are never more than two.
    vector_work: Mutex<()>,
    /// Each norm check that it follows holds one. The second is for when the first one's leader has died.
    checks: [Mutex<()>; 2],
    /// The digest of the roster's text in this process's files, once the store has had that.
    roster: Mutex<Option<Digest>>,
    /// The last round whose stored model it has checked.
    sound_model: Mutex<Option<u32>>,
    refusals: Mutex<VecDeque<Refusal>>,
    /// Why the waiting reports could not be summed.
    trouble: Mutex<Option<String>>,
}

/// Who else takes part in a task.
pub struct Hosts {
    pub collector: IdentityKey,
    pub leader: IdentityKey,
    /// Only the leader has links to them.
    pub others: Vec<Box<dyn Other>>,
    pub dealer: Option<Box<dyn Dealing>>,
    /// For the devices that lack an aggregator's latest key.
    pub tickets: Vec<Tickets>,
}

impl Node {
    pub fn new(
        store: Box<dyn Store>,
        key: SecretKey,
        settings: Settings,
        kernels: Kernels,
        clock: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self {
            store,
            kernels,
            metrics: Metrics::default(),
            key,
            settings,
            clock: Box::new(clock),
            tasks: Mutex::default(),
            changing: Mutex::default(),
            strangers: Mutex::default(),
            store_trouble: Mutex::default(),
            config_trouble: Mutex::default(),
            broker: Mutex::default(),
        }
    }

    pub fn tasks(&self) -> Arc<[Arc<Served>]> {
        self.tasks.lock().clone()
    }

    pub fn task(&self, digest: &Digest) -> Result<Arc<Served>, Error> {
        let tasks = self.tasks();
        tasks
            .iter()
            .find(|served| served.aggregator.task().digest() == *digest)
            .cloned()
            .ok_or(Error::UnknownTask)
    }

    /// Runs `work` in a transaction, and commits that unless it fails.
    pub fn transact<T>(
        &self,
        scope: Scope<'_>,
        work: impl FnOnce(&mut dyn Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut transaction = self.store.write((self.clock)(), scope)?;
        let output = work(&mut *transaction)?;
        transaction.commit()?;
        Ok(output)
    }

    /// Makes the server unhealthy if `error` is the store's. Call it where an error ends.
    pub fn note_failure(&self, error: &Error) {
        let Error::Store(cause) = error else { return };
        self.metrics.failed("store");
        if self.store_trouble.lock().replace(cause.clone()).is_none() {
            tracing::error!(cause, "the store has failed");
        }
    }

    pub fn last_failure(&self) -> Option<Error> {
        self.store_trouble.lock().clone().map(Error::Store)
    }

    pub fn health(&self) -> Result<(), Error> {
        self.last_failure().map_or(Ok(()), Err)?;
        let records = &*self.store.read()?;
        records.tasks()?;
        self.tasks().iter().filter(|served| served.leader().is_ok()).try_for_each(|served| {
            served.expect_room(records, served.aggregator.task().plain_shape().sum_len() as u64)
        })
    }
}

impl Served {
    pub fn hosts(&self) -> Arc<Hosts> {
        self.hosts.lock().clone()
    }

    pub fn leader(&self) -> Result<Leader<'_>, Error> {
        Leader::new(&self.aggregator).ok_or(Error::Forbidden)
    }

    /// The start of its digest, for logs and metrics.
    pub fn name(&self) -> String {
        hex::encode(self.aggregator.task().digest().prefix())
    }

    fn round(&self, records: &dyn Records, number: u32) -> Result<StoredRound, Error> {
        match records.round(self.id, number)?.ok_or(round::Error::UnknownRound(number))? {
            round if round.record.round.number() == number => Ok(round),
            _ => Err(Error::Store("a round is damaged".into())),
        }
    }

    fn shape(&self, round: &StoredRound) -> Result<Arc<Shape>, Error> {
        Ok(self.aggregator.task().shape(&round.record.round)?)
    }

    /// Whether it has sealed its share of a round that is held.
    fn has_tallies(&self, records: &dyn Records, number: u32) -> Result<bool, Error> {
        Ok(records.blob_len(self.id, number, Blob::Tallies)?.is_some())
    }

    /// Those of `ids` that have a record.
    fn devices(
        &self,
        records: &dyn Records,
        ids: impl IntoIterator<Item = DeviceId>,
    ) -> Result<HashMap<DeviceId, DeviceRecord>, Error> {
        let mut devices = HashMap::new();
        for page in Vec::from_iter(ids).chunks(PAGE) {
            devices.extend(
                records.devices_of(self.id, page)?.into_iter().map(|device| (device.id, device)),
            );
        }
        Ok(devices)
    }

    /// Reports must not fill the disk, since only a new sum lets their bodies go.
    fn expect_room(&self, records: &dyn Records, more: u64) -> Result<(), Error> {
        let vector = more.max(self.aggregator.task().plain_shape().sum_len() as u64);
        records.has_room(more, 2 * vector)?.then_some(()).ok_or(Error::Busy(Limit::DiskSpace))
    }

    /// Its key in the first task of the lineage.
    fn first_key(&self) -> PublicKey {
        self.aggregator.task().first_aggregators()[usize::from(self.aggregator.index())]
    }

    /// Returns whether that is news.
    fn note_refusal(&self, device: DeviceId, round: u32, reason: &str) -> bool {
        note(&self.refusals, Refusal { device: device.to_string(), round, reason: reason.into() })
    }
}

/// Keeps the last hundred that differ. Returns whether this one is new.
fn note<T: PartialEq>(latest: &Mutex<VecDeque<T>>, item: T) -> bool {
    let mut latest = latest.lock();
    let is_new = !latest.contains(&item);
    if is_new {
        latest.truncate(99);
        latest.push_front(item);
    }
    is_new
}

fn ids(batch: &Members) -> impl Iterator<Item = DeviceId> {
    batch.members.iter().map(|member| member.device)
}

#[cfg(test)]
mod tests;
#[cfg(test)]
pub mod wire;
