//! The collector, with its links to the aggregators.

use crate::config::{Config, TaskConfig};
use crate::kernel::Kernels;
use crate::round::message::SealedShare;
use crate::round::{self, Aggregate, Published, Round, Task};
use crate::service::mark::Marks;
use crate::service::{Error, Remote, RoundStatus, Status, files};
use crate::store::Damage;

/// An aggregator, as the collector sees it.
pub trait Called: Send + Sync {
    fn name(&self) -> &str;
    fn status(&self) -> Result<Status, Error>;
    fn round(&self, number: u32) -> Result<RoundStatus, Error>;
    fn marks(&self, shown: Marks) -> Result<Marks, Error>;
    fn open(&self, round: &Round, model: Option<Published>, seconds: u32) -> Result<(), Error>;
    /// `count` is about how many reports the round has.
    fn close(&self, number: u32, count: u32) -> Result<(), Error>;
    fn abandon(&self, number: u32) -> Result<(), Error>;
    fn share(&self, number: u32) -> Result<SealedShare, Error>;
}

/// The collector, who owns the model, and opens and closes rounds. Every call can be repeated after a failure.
/// [`Training`](crate::service::Training) is the loop around them.
pub struct Collector {
    collector: round::Collector,
    remotes: Vec<Remote>,
    /// The same; but a seeded simulation has its own, without sockets.
    pub(in crate::service) aggregators: Vec<Box<dyn Called>>,
    /// What decrypts a Paillier task's sums.
    pub kernels: Kernels,
}

impl Collector {
    /// For one of the tasks of a collector's `config`. Nothing is sent yet.
    pub fn new(config: &Config, task: &TaskConfig) -> Result<Self, Error> {
        let (key, aggregators) = (files::secret_key(config)?, Remote::all(config, task)?);
        let (file, served) = (task.file.display(), aggregators[0].task());
        let paillier = task.paillier_key.as_deref().map(files::paillier_key).transpose()?;
        let is_own_key = *served.fields().collector == key.public();
        let collector =
            round::Collector::with_keys(served.clone(), key, paillier).map_err(|_| {
                match task.paillier_key.as_ref() {
                    _ if !is_own_key => Error::in_file(
                        &config.key,
                        format!("this is not the collector's key of {file}"),
                    ),
                    Some(path) => {
                        Error::in_file(path, format!("this is not the Paillier key of {file}"))
                    }
                    None => Error::in_file(
                        &task.file,
                        "its [[task]] needs `paillier_key`, the file of the private key",
                    ),
                }
            })?;
        let identity = files::identity(&config.identity)?.public();
        match task.aggregators.iter().all(|host| host.identity != identity) {
            true => {
                let called =
                    aggregators.iter().map(|remote| Box::new(remote.clone()) as _).collect();
                Ok(Self { remotes: aggregators, ..Self::calling(collector, called) })
            }
            false => Err(Error::in_file(&config.identity, "this is the identity of an aggregator")),
        }
    }

    pub(in crate::service) fn calling(
        collector: round::Collector,
        aggregators: Vec<Box<dyn Called>>,
    ) -> Self {
        Self { collector, remotes: Vec::new(), aggregators, kernels: Kernels::default() }
    }

    /// The task.
    pub fn task(&self) -> &Task {
        self.collector.task()
    }

    /// The leader, and then the others.
    pub fn aggregators(&self) -> &[Remote] {
        &self.remotes
    }

    /// Opens `round` on its `model`, and tells devices that it has `seconds` to run.
    pub fn open(&self, round: &Round, model: Published, seconds: u32) -> Result<(), Error> {
        // The leader comes last, so that no report arrives before the others can vet it.
        self.aggregators[1..].iter().try_for_each(|other| other.open(round, None, seconds))?;
        self.aggregators[0].open(round, Some(model), seconds)
    }

    /// Closes a round over every report that is acknowledged and accepted, and collects its sum.
    /// Below the task's minimum it stays open.
    pub fn close(&self, round: &Round) -> Result<Aggregate, Error> {
        let (leader, number) = (&self.aggregators[0], round.number());
        let status = leader.round(number)?;
        leader.close(number, status.counted.saturating_add(status.waiting))?;
        let shares = self.aggregators.iter().map(|aggregator| aggregator.share(number));
        use round::Error::{AboveMaximum, BelowMinimum, ShareSet};
        match self.collector.collect(round, &shares.collect::<Result<Vec<_>, _>>()?, &self.kernels)
        {
            // Each aggregator has checked the list that its share names.
            Err(ShareSet | BelowMinimum { .. } | AboveMaximum { .. }) => {
                Err(Error::Damaged(Damage::Share))
            }
            outcome => Ok(outcome?),
        }
    }

    /// Ends a round at every aggregator that has it and has not released it.
    pub fn abandon(&self, number: u32) -> Result<(), Error> {
        let outcomes =
            Vec::from_iter(self.aggregators.iter().map(|aggregator| aggregator.abandon(number)));
        outcomes.into_iter().try_for_each(|outcome| match outcome {
            Err(error) if matches!(error.code(), "unknown-round" | "released") => Ok(()),
            outcome => outcome,
        })
    }
}
