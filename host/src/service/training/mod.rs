//! The collector's loop, which goes on where it stopped after a crash of any host.

mod folder;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use self::folder::{Checkpoint, Folder, Planned};
use super::http::Backoff;
use super::{Error, Owner, Phase, Remote, RoundStatus, now};
use crate::round::{self, Aggregate, Model, Round, Rule, Task};
use crate::tensor::Tensors;

/// When rounds close, and what they announce.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pace {
    /// A round is ready once it has counted this many devices, or has heard from all. By default all.
    pub devices: Option<u32>,
    /// Or after this long, if it has the task's minimum. By default ten minutes.
    pub deadline: Duration,
    /// With more than 1, a round that is ready stays open for late devices until that many are. At most 8.
    pub open_rounds: u8,
    /// See [`RoundFields`](hushsum_core::round::RoundFields).
    pub shift: i8,
    /// For the devices' application: up to 64 bytes.
    pub settings: Vec<u8>,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            devices: None,
            deadline: Duration::from_secs(600),
            open_rounds: 1,
            shift: 0,
            settings: Vec::new(),
        }
    }
}

/// One round that moved the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Its number in the task.
    pub round: u32,
    /// The devices in its sum.
    pub devices: u32,
    /// Those on the leader's roster.
    pub roster: u64,
    /// Those that another aggregator refused.
    pub refused: u32,
    /// The sum of the weights.
    pub weight: u64,
    /// From its opening to its sum.
    pub seconds: f64,
    /// The devices' mean of each metric, without weights.
    pub metrics: BTreeMap<String, f64>,
}

/// What happens while a round runs.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The newest round, each time that the leader has been asked.
    Waiting(&'a RoundStatus),
    /// Something that a person may want to mend. Training goes on.
    Trouble(&'a str),
}

/// A model in training, with its checkpoint in a folder.
///
/// ```no_run
/// use hushsum::round::{Aggregate, Error, Model, Rule};
/// use hushsum::service::{Owner, Pace, Training, read_config};
/// use hushsum::tensor::TensorFile;
///
/// /// Takes the sum for the next model.
/// struct Replace;
///
/// impl Rule for Replace {
///     fn apply(&mut self, model: &mut Model, aggregate: &Aggregate) -> Result<(), Error> {
///         model.tensors_mut().extend(aggregate.sum()?);
///         Ok(())
///     }
/// }
///
/// let config = read_config("collector.toml".as_ref())?;
/// let (owner, start) = (Owner::new(&config, &config.tasks[0])?, TensorFile::read("model.safetensors")?);
/// let mut training = Training::resume(owner, "run".as_ref(), Some(start.tensors), Replace, Pace::default())?;
/// while let Some(outcome) = training.advance(10, &mut |_| ())? {
///     println!("round {} had {} devices", outcome.round, outcome.devices);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Training<R> {
    owner: Owner,
    folder: Folder,
    model: Model,
    rule: R,
    pace: Pace,
    history: Vec<Outcome>,
    /// The rounds that it means to apply, oldest first. Each is saved before it is opened.
    planned: Vec<Planned>,
    /// The highest number that has been used, once the aggregators have been asked.
    last_round: Option<u32>,
    /// A round that is in the model and not yet in the checkpoint.
    unsaved: Option<u32>,
}

type Observer<'a> = &'a mut dyn FnMut(Event<'_>);

impl<R: Rule> Training<R> {
    /// Goes on from the checkpoint in `folder`, and else begins with the model `start`. A checkpoint
    /// from an earlier task will do, if it has this task's tensors.
    pub fn resume(
        owner: Owner,
        folder: &Path,
        start: Option<Tensors>,
        mut rule: R,
        pace: Pace,
    ) -> Result<Self, Error> {
        Round::new(0, owner.task().digest(), pace.shift, &pace.settings)?;
        let folder = Folder::lock(folder, owner.task().digest())?;
        let Checkpoint { model, state, history, applied } = match (folder.checkpoint()?, start) {
            (Some(checkpoint), _) => checkpoint,
            (None, Some(model)) => {
                Checkpoint { model, state: rule.state(), history: Vec::new(), applied: None }
            }
            (None, None) => {
                return Err(folder
                    .fault("there is no checkpoint here yet, so a model is needed to start from"));
            }
        };
        owner.task().layout().publish(&model)?;
        rule.restore(state).map_err(|error| folder.fault(error))?;
        let mut planned = folder.planned()?;
        planned.retain(|planned| Some(planned.round.number()) > applied);
        let training = Self {
            owner,
            folder,
            model: Model::new(model),
            rule,
            pace,
            history,
            planned,
            last_round: None,
            unsaved: None,
        };
        if training.history.is_empty() {
            training.folder.save(training.model(), training.rule.state(), &[], None)?;
        }
        Ok(training)
    }

    /// The task.
    pub fn task(&self) -> &Task {
        self.owner.task()
    }

    /// The model so far.
    pub fn model(&self) -> &Tensors {
        self.model.tensors()
    }

    /// The rounds so far, also those before a restart.
    pub fn history(&self) -> &[Outcome] {
        &self.history
    }

    /// Runs until one more round has moved the model and is saved; `None` if the history has `rounds`
    /// already. While a host is unavailable, it waits.
    pub fn advance(
        &mut self,
        rounds: usize,
        observer: Observer<'_>,
    ) -> Result<Option<&Outcome>, Error> {
        self.save()?;
        let Some(left @ 1..) = rounds.checked_sub(self.history.len()) else { return Ok(None) };
        let (mut backoff, mut failing_since, mut told) = (Backoff::default(), None, String::new());
        loop {
            match self.step(left.min(self.pace.open_rounds.clamp(1, 8).into()), observer) {
                Ok(true) => return Ok(self.history.last()),
                Ok(false) => (backoff, failing_since) = Default::default(),
                Err(error @ Error::Unavailable { retry_after, .. }) => {
                    let trouble = format!("{error}; trying again");
                    if failing_since.get_or_insert_with(Instant::now).elapsed().as_secs() >= 1
                        && trouble != told
                    {
                        observer(Event::Trouble(&trouble));
                        told = trouble;
                    }
                    sleep(backoff.next(retry_after));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Ends the rounds that are still open, as after an early stop.
    pub fn abandon_open_rounds(&mut self) -> Result<(), Error> {
        self.save()?;
        self.folder.plan(&[])?;
        self.planned.drain(..).try_for_each(|planned| self.owner.abandon(planned.round.number()))
    }

    /// Returns whether a round was applied. Any part of it can be repeated.
    fn step(&mut self, open_rounds: usize, observer: Observer<'_>) -> Result<bool, Error> {
        if self.last_round.is_none() {
            self.take_over(observer)?;
        }
        if let Some(newest) = self.planned.last().cloned()
            && let Err(error) = self.open(&newest).and_then(|()| self.wait(&newest, observer))
        {
            return self.give_up(&newest, error, observer);
        }
        if self.planned.len() < open_rounds {
            return self.plan().map(|()| false);
        }
        let oldest = self.planned[0].clone();
        match self.finish(&oldest) {
            Err(error) if error.code().0 == "below-minimum" && self.planned.len() == 1 => Ok(false),
            Err(error) => self.give_up(&oldest, error, observer),
            Ok(()) => Ok(true),
        }
    }

    /// Abandons the rounds that no checkpoint here would apply, and finds the next free number.
    fn take_over(&mut self, observer: Observer<'_>) -> Result<(), Error> {
        let aggregators = self.owner.aggregators();
        let statuses = aggregators.iter().map(Remote::status).collect::<Result<Vec<_>, _>>()?;
        for (index, (aggregator, status)) in aggregators.iter().zip(&statuses).enumerate() {
            if usize::from(status.aggregator) != index {
                let name = aggregator.name();
                return Err(Error::Setup(format!(
                    "{name} is the task's aggregator {}; list them in the task's order",
                    status.aggregator
                )));
            }
            if status.devices != statuses[0].devices {
                let (own, leaders) = (status.devices, statuses[0].devices);
                observer(Event::Trouble(&format!(
                    "{} has {own} devices on its roster, and the leader {leaders}",
                    aggregator.name()
                )));
            }
        }
        let live = statuses
            .iter()
            .flat_map(|status| &status.rounds)
            .filter(|round| matches!(round.phase, Phase::Open | Phase::Frozen));
        let planned = || self.planned.iter().map(|planned| planned.round.number());
        for number in BTreeSet::from_iter(live.map(|round| round.number)) {
            if planned().all(|planned| planned != number) {
                self.owner.abandon(number)?;
                observer(Event::Trouble(&format!(
                    "round {number} was open but not planned here, so it is abandoned"
                )));
            }
        }
        self.last_round = statuses
            .iter()
            .filter_map(|status| status.last_round)
            .chain(planned())
            .max()
            .or(Some(0));
        Ok(())
    }

    fn plan(&mut self) -> Result<(), Error> {
        let number = self.last_round.unwrap_or(0).checked_add(1);
        let number =
            number.ok_or_else(|| Error::Setup("the task has used its last round number".into()))?;
        let model = self.owner.task().layout().publish(self.model())?.digest();
        self.planned.push(Planned {
            round: Round::new(number, model, self.pace.shift, &self.pace.settings)?,
            at: now(),
        });
        self.last_round = Some(number);
        self.folder.plan(&self.planned).inspect_err(|_| _ = self.planned.pop())
    }

    fn open(&mut self, Planned { round, .. }: &Planned) -> Result<(), Error> {
        match self.owner.aggregators()[0].round(round.number()) {
            Err(error) if error.code().0 == "unknown-round" => {
                let model = self.owner.task().layout().publish(self.model())?;
                if model.digest() != round.model() {
                    return Err(error);
                }
                self.owner.open(round, model, self.pace.deadline.as_secs_f64().ceil() as u32)
            }
            known => known.map(drop),
        }
    }

    /// Until a round is ready to close.
    fn wait(&self, Planned { round, .. }: &Planned, observer: Observer<'_>) -> Result<(), Error> {
        let (leader, fields) = (&self.owner.aggregators()[0], self.owner.task().fields());
        let wanted =
            self.pace.devices.unwrap_or(u32::MAX).clamp(fields.min_devices, fields.max_devices);
        let (started, mut told, mut checks) = (Instant::now(), Vec::new(), 0);
        loop {
            let status = leader.round(round.number())?;
            observer(Event::Waiting(&status));
            let (held, has_minimum) = (
                status.counted + status.waiting,
                status.counted + status.waiting >= fields.min_devices,
            );
            let has_all = u64::from(held) + u64::from(status.refused) >= status.devices;
            if status.phase != Phase::Open
                || status.counted >= wanted
                || (has_minimum && (has_all || status.seconds_left == 0))
            {
                return Ok(());
            }
            let is_hopeless =
                status.devices - u64::from(status.refused) < fields.min_devices.into();
            if status.seconds_left == 0
                && (status.roster_changed || (status.refused != 0 && is_hopeless))
            {
                // The next round pins the rosters as they are now.
                return Err(round::Error::BelowMinimum {
                    count: held,
                    minimum: fields.min_devices,
                }
                .into());
            }
            if started.elapsed().as_secs() / 5 > checks {
                checks += 1;
                let mut trouble = leader.status()?.trouble;
                trouble.extend((status.seconds_left == 0).then(|| {
                    format!("round {} is past its deadline, and waits for the task's minimum of {} devices", status.number, fields.min_devices)
                }));
                trouble
                    .iter()
                    .filter(|line| !told.contains(*line))
                    .for_each(|line| observer(Event::Trouble(line)));
                told = trouble;
            }
            sleep(
                (started.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_secs(1)),
            );
        }
    }

    fn finish(&mut self, Planned { round, at }: &Planned) -> Result<(), Error> {
        let aggregate = self.owner.close(round)?;
        let status = self.owner.aggregators()[0].round(round.number())?;
        let before = self.rule.state();
        if let Err(error) = self.rule.apply(&mut self.model, &aggregate) {
            self.rule.restore(before)?;
            return Err(error.into());
        }
        drop(before);
        self.history.push(self.outcome(&aggregate, &status, now().saturating_sub(*at)));
        self.planned.remove(0);
        self.unsaved = Some(round.number());
        self.save()
    }

    fn save(&mut self) -> Result<(), Error> {
        if self.unsaved.is_some() {
            self.folder.save(self.model(), self.rule.state(), &self.history, self.unsaved)?;
        }
        self.unsaved = None;
        Ok(())
    }

    fn outcome(&self, aggregate: &Aggregate, status: &RoundStatus, millis: u64) -> Outcome {
        let mean = |name: &str| {
            Some((name.into(), aggregate.metric(name)? / f64::from(aggregate.devices())))
        };
        Outcome {
            round: status.number,
            devices: aggregate.devices(),
            roster: status.devices,
            refused: status.refused,
            weight: aggregate.weight(),
            seconds: millis as f64 / 1e3,
            metrics: self.owner.task().metric_names().filter_map(|name| mean(&name)).collect(),
        }
    }

    /// Passes over a round that `error` shows can never be applied. Any other error is returned.
    fn give_up(
        &mut self,
        lost: &Planned,
        error: Error,
        observer: Observer<'_>,
    ) -> Result<bool, Error> {
        use round::Error::{BadShare, Tensor, TooLight, ZeroWeight};
        let is_final =
            matches!(error, Error::Round(ZeroWeight | TooLight(_) | Tensor(_) | BadShare(_)))
                || matches!(
                    error.code().0,
                    "unknown-round"
                        | "round-conflict"
                        | "not-open"
                        | "abandoned"
                        | "below-minimum"
                        | "other-list"
                        | "bad-list"
                        | "not-admitted"
                );
        if !is_final {
            return Err(error);
        }
        let number = lost.round.number();
        self.planned.retain(|planned| planned.round.number() != number);
        self.last_round = None;
        self.folder.plan(&self.planned)?;
        // A round leaves the plan before this training abandons it, so another must have.
        if error.code().0 == "abandoned" {
            return Err(Error::Setup(format!(
                "{error}; another training has taken this task over"
            )));
        }
        observer(Event::Trouble(&format!("round {number} is left out: {error}")));
        self.owner.abandon(number).map(|()| false)
    }
}
