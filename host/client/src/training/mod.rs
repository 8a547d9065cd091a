//! The collector's loop, which goes on where it stopped after a crash of any host.

mod checkpoint;
mod folder;
mod options;
mod outcome;
mod resuming;
mod running;
mod saved;
mod steps;

use std::time::{Duration, Instant};

use backon::BackoffBuilder;
use hushsum_engine::Warning;
use hushsum_engine::interrupt::sleep;
use hushsum_engine::round::{Kind, Misfit, Model, Published, Round, Rule, Settings, Task};
use hushsum_engine::tensor::{TensorFile, Tensors};

use smart_default::SmartDefault;

use self::checkpoint::Progress;
use self::folder::{Planned, TrainingFolder};
pub use self::options::{CloseAt, OptimizerKind, TrainOptions};
pub use self::outcome::Outcome;
pub use self::running::End;
use self::saved::Saved;
use super::mark::Mark;
use super::{Collector, Error, RoundStatus};
use crate::http;
use crate::waiting::Watch;

/// When rounds close, and what they announce.
#[derive(Clone, Debug, SmartDefault)]
pub struct Pace {
    /// A round is ready once it has counted this many devices, or has heard from all. By default all.
    pub close_at: Option<u32>,
    /// Or after this long, if it has the task's minimum. By default ten minutes.
    #[default(Duration::from_mins(10))]
    pub deadline: Duration,
    /// With more than 1, a round that is ready stays open for late devices until that many are. At most 8,
    /// and 1 in a task with turns.
    #[default(1)]
    pub open_rounds: u8,
    /// See [`RoundFields`](hushsum_core::round::RoundFields).
    pub shift: i8,
    /// For the devices' application: up to 64 bytes.
    pub settings: Vec<u8>,
    /// For devices that are PCs; see [`Round::with_config`]. A checkpoint does not keep it.
    pub config: String,
    /// How devices get the model; see [`Task::publish`]. The collector's own stays exact. By default 32.
    #[default(32)]
    pub model_bits: u8,
}

impl Pace {
    /// How many devices of a `roster` a round will have.
    pub(crate) fn devices(&self, roster: u64) -> u32 {
        roster.min(self.close_at.unwrap_or(u32::MAX).into()) as u32
    }

    pub(crate) fn seconds(&self) -> u32 {
        self.deadline.as_secs_f64().ceil() as u32
    }
}

/// What happens while a round runs.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The newest round, each time that the leader has been asked.
    Waiting(&'a RoundStatus),
    /// Something that a person may want to mend. Training goes on.
    Trouble(&'a str),
    /// The round of this number did not fit its scales, and is asked again at better ones.
    Repeat(u32, &'a Misfit),
    /// What the training has noticed of the model or of its end.
    Warning(Warning),
}

/// A model in training, with its checkpoint in a folder. [`start`](Self::start) and [`run`](Self::run) do
/// what `hushsum train` does. With a rule of your own:
///
/// ```no_run
/// use hushsum::round::{Aggregate, Error, Model, Rule};
/// use hushsum::service::{Collector, Pace, Training, read_config};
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
/// let (collector, start) = (Collector::new(&config, &config.tasks[0])?, TensorFile::read("model.safetensors")?);
/// let mut training = Training::resume(collector, "run".as_ref(), Some(start.tensors), Replace, Pace::default())?;
/// while let Some(outcome) = training.advance(10, &mut |_| ())? {
///     println!("round {} had {} devices", outcome.round, outcome.counted);
/// }
/// training.end()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Training<R> {
    collector: Collector,
    folder: TrainingFolder,
    model: Model,
    /// With differences, the model as it was published before its last step.
    earlier: Vec<u8>,
    rule: R,
    pace: Pace,
    progress: Progress,
    /// The last round of this task that is in the checkpoint.
    saved_round: Option<u32>,
    /// Whether the checkpoint lacks anything.
    is_unsaved: bool,
    /// Each aggregator's latest, which shows it if its store goes back in time.
    marks: Vec<Option<Mark>>,
    /// What the observer has yet to be told.
    notes: Vec<String>,
    /// The rounds that it means to apply, oldest first. Each is saved before it is opened.
    planned: Vec<Planned>,
    /// The highest number that has been used, once the aggregators have been asked.
    last_round: Option<u32>,
    watch: Watch,
    /// The round that the next one repeats.
    to_repeat: Option<Round>,
    /// How often the coming round has been asked in vain, and since when.
    repeats: Option<(u32, u64)>,
    /// How many rounds in a row did not fit, or had a sum that could not be used.
    useless: u8,
    /// Whether the leader has the model as it is now.
    is_announced: bool,
    /// Whether the task's cap leaves room for no round beyond those planned.
    is_at_cap: bool,
}

pub(crate) type Observer<'a> = &'a mut dyn FnMut(Event<'_>);

impl<R: Rule> Training<R> {
    /// The task.
    pub fn task(&self) -> &Task {
        self.collector.task()
    }

    /// The model so far.
    pub fn model(&self) -> &Tensors {
        self.model.tensors()
    }

    /// The same, with the metadata and the order of the file that it began with.
    pub fn model_file(&self) -> TensorFile {
        TensorFile { tensors: self.model().clone(), metadata: self.progress.metadata.clone() }
    }

    /// When its rounds close.
    pub fn pace(&self) -> &Pace {
        &self.pace
    }

    /// What its rule and its pace are set to.
    pub fn settings(&self) -> Settings {
        self.progress.settings.clone().unwrap_or_default()
    }

    /// The rounds so far, also those before a restart.
    pub fn history(&self) -> &[Outcome] {
        &self.progress.history
    }

    /// Whether it has ended because the task's cap on releases is spent.
    pub fn is_budget_spent(&self) -> bool {
        self.is_at_cap && self.planned.is_empty()
    }

    /// Runs until one more round has moved the model and is saved; `None` if the history has `rounds`
    /// already, or the task's cap is spent. While a host is unavailable, it waits.
    pub fn advance(
        &mut self,
        rounds: usize,
        observer: Observer<'_>,
    ) -> Result<Option<&Outcome>, Error> {
        self.notes.drain(..).for_each(|note| observer(Event::Trouble(&note)));
        self.save()?;
        let Some(left @ 1..) = rounds.checked_sub(self.history().len()) else { return Ok(None) };
        let fresh = || (http::pauses(http::LONGEST_PAUSE).build(), None);
        let ((mut pauses, mut failing_since), mut told) = (fresh(), String::new());
        while !self.is_budget_spent() {
            let open_rounds = self.task().turns().map_or(self.pace.open_rounds.clamp(1, 8), |_| 1);
            match self.step(left.min(open_rounds.into()), observer) {
                Ok(true) => return Ok(self.history().last()),
                Ok(false) => (pauses, failing_since) = fresh(),
                Err(error @ Error::Unavailable { .. }) => {
                    let trouble = format!("{error}; trying again");
                    if failing_since.get_or_insert_with(Instant::now).elapsed().as_secs() >= 1
                        && trouble != told
                    {
                        observer(Event::Trouble(&trouble));
                        told = trouble;
                    }
                    sleep(http::as_asked(pauses.next().unwrap_or_default(), &error))?;
                }
                Err(error) if error.code() == "second-sum" => {
                    // A missing device may still come, but one too many cannot leave.
                    if self.watch.clock.is_none_or(|(_, deadline)| deadline <= Instant::now()) {
                        return self.abandon_open_rounds().and(Err(error));
                    }
                    if std::mem::replace(&mut told, error.to_string()) != told {
                        observer(Event::Trouble(&told));
                    }
                    sleep(pauses.next().unwrap_or_default())?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Has the devices try the model so far, and saves the means of these `metrics` with the last round.
    pub fn evaluate(
        &mut self,
        metrics: &[String],
        observer: Observer<'_>,
    ) -> Result<Outcome, Error> {
        let outcome =
            self.collector.evaluate_published(self.published()?, metrics, &self.pace, observer)?;
        if let Some(last) = self.progress.history.last_mut() {
            (last.evaluation, self.is_unsaved) = (outcome.metrics.clone(), true);
        }
        _ = self.trade_marks();
        self.save().map(|()| outcome)
    }

    /// Tells the devices that the training is over, so that they take its model and stop. It can still go on later.
    pub fn end(&mut self) -> Result<(), Error> {
        self.announce(if self.is_budget_spent() { Kind::Spent } else { Kind::Done })
    }

    /// Ends the rounds that are still open, as after an early stop.
    pub fn abandon_open_rounds(&mut self) -> Result<(), Error> {
        self.save()?;
        self.folder.plan(self.task(), &self.marks, &[])?;
        self.planned
            .drain(..)
            .try_for_each(|planned| self.collector.abandon(planned.round.number()))
    }

    /// The model so far, as devices get it.
    pub fn published(&self) -> Result<Published, Error> {
        Ok(self.task().publish(self.model(), self.pace.model_bits, &self.earlier)?)
    }

    fn save(&mut self) -> Result<(), Error> {
        if self.is_unsaved {
            let progress = Saved::new(self.task(), &self.marks, &self.progress);
            let checkpoint =
                checkpoint::to_file(&self.model, &self.earlier, &self.rule.state(), &progress);
            self.folder.save(checkpoint, self.saved_round != self.progress.applied)?;
        }
        (self.is_unsaved, self.saved_round) = (false, self.progress.applied);
        Ok(())
    }

    fn save_plan(&self) -> Result<(), Error> {
        self.folder.plan(self.task(), &self.marks, &self.planned)
    }
}
