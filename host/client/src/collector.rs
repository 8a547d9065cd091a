//! The collector, with its links to the aggregators.

use std::path::Path;

use hushsum_engine::config::{Config, TaskConfig};
use hushsum_engine::kernel::Kernels;
use hushsum_engine::round::message::SealedShare;
use hushsum_engine::round::{self, Aggregate, Published, Round, Task};

use crate::mark::Marks;
use crate::{Error, Notice, Remote, RoundStatus, Status, files};

/// The collector's link to one aggregator. [`Remote`] is the one over TLS; implement it for a transport of
/// your own. Every call must be safe to repeat.
pub trait AggregatorLink: Send + Sync {
    /// What errors call the aggregator.
    fn name(&self) -> &str;
    /// Where the task stands there.
    fn status(&self) -> Result<Status, Error>;
    /// Where one round stands there.
    fn round(&self, number: u32) -> Result<RoundStatus, Error>;
    /// Shows it marks, and returns those that it shows.
    fn marks(&self, shown: Marks) -> Result<Marks, Error>;
    /// Opens a round. Only the leader gets the `model`.
    fn open(&self, round: &Round, model: Option<Published>, seconds: u32) -> Result<(), Error>;
    /// Has the leader close a round of about `count` reports.
    fn close(&self, number: u32, count: u32) -> Result<(), Error>;
    /// Ends a round without a sum.
    fn abandon(&self, number: u32) -> Result<(), Error>;
    /// Its share of the tallies of a closed round that is [held](round::Shape::is_held).
    fn tallies(&self, round: &Round) -> Result<SealedShare, Error>;
    /// Has it release the share of such a round.
    fn accept(&self, number: u32) -> Result<(), Error>;
    /// Its share of a released round's sum.
    fn share(&self, round: &Round) -> Result<SealedShare, Error>;
    /// Gives the leader the latest `model`, for any device to fetch.
    fn announce(&self, notice: &Notice, model: Published) -> Result<(), Error>;
}

/// The collector, who owns the model, and opens and closes rounds. Every call can be repeated after a failure.
/// [`Training`](crate::Training) is the loop around them.
pub struct Collector {
    collector: round::Collector,
    remotes: Vec<Remote>,
    /// The same, unless the caller has given its own.
    pub(crate) aggregators: Vec<Box<dyn AggregatorLink>>,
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
                Ok(Self { remotes: aggregators, ..Self::over(collector, called) })
            }
            false => Err(Error::in_file(&config.identity, "this is the identity of an aggregator")),
        }
    }

    /// For the only task of the file `config`, or for the one that is in the file `task`.
    pub fn from_file(config: &Path, task: Option<&Path>) -> Result<Self, Error> {
        let (fault, config) = (|cause| Error::in_file(config, cause), files::read_config(config)?);
        let listed = match (task, &config.tasks[..]) {
            (None, [only]) => only,
            (None, []) => return Err(fault("it has no [[task]]".into())),
            (None, _) => {
                return Err(fault("it has several tasks; pick one with option `task`".into()));
            }
            (Some(file), tasks) => {
                let wanted = files::read_task(file)?.digest();
                let found = tasks.iter().find(|task| {
                    files::read_task(&task.file).is_ok_and(|task| task.digest() == wanted)
                });
                found.ok_or_else(|| fault(format!("it does not list {}", file.display())))?
            }
        };
        Self::new(&config, listed)
    }

    /// A collector over links of your own, the leader's first.
    pub fn over(collector: round::Collector, aggregators: Vec<Box<dyn AggregatorLink>>) -> Self {
        Self { collector, remotes: Vec::new(), aggregators, kernels: Kernels::default() }
    }

    /// The task.
    pub fn task(&self) -> &Task {
        self.collector.task()
    }

    /// The leader, and then the others; none [over](Self::over) links of your own.
    pub fn aggregators(&self) -> &[Remote] {
        &self.remotes
    }

    /// Opens `round` on its `model`, and tells devices that it has `seconds` to run.
    pub fn open(&self, round: &Round, model: Published, seconds: u32) -> Result<(), Error> {
        // The leader comes last, so that no report arrives before the others can vet it.
        self.aggregators[1..].iter().try_for_each(|other| other.open(round, None, seconds))?;
        self.aggregators[0].open(round, Some(model), seconds)
    }

    /// Closes a round over every report that is acknowledged and accepted, and collects its sum. Below the task's
    /// minimum it stays open, and one whose scales do not [fit](round::Error::Misfit) is abandoned.
    pub fn close(&self, round: &Round) -> Result<Aggregate, Error> {
        let outcome = self.close_if_it_fits(round);
        if let Err(Error::Round(round::Error::Misfit(_) | round::Error::IntegerOverflow(_))) =
            outcome
        {
            self.abandon(round.number())?;
        }
        outcome
    }

    /// Leaves it to the caller to abandon the round.
    pub(crate) fn close_if_it_fits(&self, round: &Round) -> Result<Aggregate, Error> {
        let (leader, number) = (&self.aggregators[0], round.number());
        let status = leader.round(number)?;
        leader.close(number, status.counted.saturating_add(status.waiting))?;
        if self.task().shape(round)?.is_held() {
            let shares = self.aggregators.iter().map(|aggregator| aggregator.tallies(round));
            let fit = self
                .collector
                .judge(round, &shares.collect::<Result<Vec<_>, _>>()?, &self.kernels)
                .map_err(of_shares)?;
            if fit.misfit.is_some() {
                return Err(round::Error::Misfit(fit.into()).into());
            }
            // The leader comes last: if another refuses, the round can still be abandoned.
            self.aggregators.iter().rev().try_for_each(|aggregator| aggregator.accept(number))?;
        }
        let shares = self.aggregators.iter().map(|aggregator| aggregator.share(round));
        self.collector
            .collect(round, &shares.collect::<Result<Vec<_>, _>>()?, &self.kernels)
            .map_err(of_shares)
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

fn of_shares(error: round::Error) -> Error {
    use round::Error::{AboveMaximum, BelowMinimum, ShareSet};
    match error {
        // Each aggregator has checked the list that its share names.
        ShareSet | BelowMinimum { .. } | AboveMaximum { .. } => Error::DamagedShare,
        error => error.into(),
    }
}
