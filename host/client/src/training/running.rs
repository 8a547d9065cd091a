//! What `hushsum train` does: a training from its options to its last round.

use std::path::{Path, PathBuf};

use hushsum_engine::files::training::RESULTS;
use hushsum_engine::round::{Question, Role, Rule};
use hushsum_engine::workflow::Range;
use hushsum_engine::{Context, Error, ErrorKind, Result, Warning, ensure};

use super::{Event, Observer, Outcome, TrainOptions, Training, TrainingFolder};
use crate::Collector;

/// Why a training has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// It has had all its rounds.
    Done,
    /// The caller has stopped it.
    Stopped,
    /// The task's cap on releases is spent.
    BudgetSpent,
}

impl Training<Box<dyn Rule + Send>> {
    /// Begins a training in the folder `out`, or goes on from the checkpoint there. Nothing is sent yet.
    pub fn start(
        collector: Collector,
        out: &Path,
        mut options: TrainOptions,
    ) -> Result<(Self, Vec<Warning>)> {
        let task = collector.task();
        let start =
            options.model.as_ref().map(|model| model.read_for(task.layout())).transpose()?;
        if let Some((start, name)) = start.as_ref().zip(options.model.take()) {
            task.layout().publish(&start.tensors).at(name)?;
        }
        TrainingFolder::expect_room_for_results(out)?;
        let mut folder = TrainingFolder::open(out)?;
        options.inherit(&folder.settings(task))?;
        let (rule, pace, rounds) =
            (options.rule(task)?, options.pace(), options.rounds.unwrap_or(TrainOptions::ROUNDS));
        folder.more_settings.insert("rounds".into(), rounds.to_string());

        if let Some(metrics) = &options.evaluate {
            if !metrics.is_empty() {
                Question::evaluate(task, metrics, 1).at("option `evaluate`")?;
            }
            folder.more_settings.insert("evaluate".into(), metrics.join(","));
            folder
                .more_settings
                .insert("evaluate-every".into(), options.evaluate_every.unwrap_or(1).to_string());
        }
        ensure!(
            Options,
            options.evaluate.is_some() || options.evaluate_every.is_none(),
            "option `evaluate_every` needs option `evaluate`"
        );
        let (fewest, most) = (task.fields().min_devices, task.fields().max_devices);
        let out_of_range = pace.close_at.filter(|devices| !(fewest..=most).contains(devices));
        let warnings = [
            out_of_range.map(|_| Warning::CloseAtOutOfRange { fewest, most }),
            task.max_rounds().filter(|&cap| cap < rounds).map(|cap| Warning::RoundsOverCap { cap }),
        ];
        let training = Self::resume_in(collector, folder, start, rule, pace)?;
        Ok((training, warnings.into_iter().flatten().collect()))
    }

    /// How many rounds the model is to have in all.
    pub fn rounds(&self) -> u32 {
        self.settings()
            .get("rounds")
            .and_then(|rounds| rounds.parse().ok())
            .unwrap_or(TrainOptions::ROUNDS)
    }

    /// Where it writes the model.
    pub fn model_path(&self) -> PathBuf {
        self.folder.path.join(RESULTS[0])
    }

    /// Runs all rounds that are left. After each it writes the model, has it evaluated if that is due, and asks
    /// `goes_on`. A training that is resumed first does so again for its last round, since a crash may have come
    /// between. At last it tells the devices of the [end](Self::end).
    pub fn run(
        &mut self,
        observer: Observer<'_>,
        mut goes_on: impl FnMut(&Self) -> Result<bool>,
    ) -> Result<End> {
        let rounds = self.rounds() as usize;
        let end = loop {
            if !self.history().is_empty() {
                self.write_model(observer)?;
                self.evaluate_if_due(observer)?;
                if !goes_on(self)? {
                    break End::Stopped;
                }
            }
            if self.advance(rounds, observer)?.is_none() {
                break if self.is_budget_spent() { End::BudgetSpent } else { End::Done };
            }
        };
        if let Err(error) = self.abandon_open_rounds() {
            observer(Event::Warning(Warning::RoundLeftOpen { cause: error.to_string() }));
        }
        if end == End::BudgetSpent && self.history().is_empty() {
            let cause = "the task's cap of rounds is spent already, so nothing was trained; make a new task";
            return Err(Error::new(ErrorKind::Refused, cause));
        }
        if let Err(error) = self.end() {
            observer(Event::Warning(Warning::EndUntold { cause: error.to_string() }));
        }
        Ok(end)
    }

    /// Sets the [`config`](crate::Pace::config) of the rounds to come. Any that are open with another, as after
    /// an interrupt, are abandoned.
    pub fn configure(&mut self, config: &str) -> Result<()> {
        if self.planned.iter().any(|planned| planned.round.config() != config) {
            self.abandon_open_rounds()?;
        }
        self.pace.config = config.into();
        Ok(())
    }

    /// Runs one more round with this `config`, and writes the model.
    pub fn round(&mut self, config: &str, observer: Observer<'_>) -> Result<&Outcome> {
        self.configure(config)?;
        let has_moved = self.advance(self.history().len() + 1, observer)?.is_some();
        ensure!(Refused, has_moved, "the task's cap of rounds is spent; make a new task");
        self.write_model(observer)?;
        Ok(self.history().last().expect("a round has moved the model"))
    }

    fn write_model(&self, observer: Observer<'_>) -> Result<()> {
        self.model_file().write(self.model_path())?;
        self.full_buffer().into_iter().for_each(|warning| observer(Event::Warning(warning)));
        Ok(())
    }

    /// An evaluation that is refused does not stop the training.
    fn evaluate_if_due(&mut self, observer: Observer<'_>) -> Result<()> {
        let (mut options, done) = (TrainOptions::default(), self.history().len() as u32);
        options.take(&self.settings(), &["evaluate", "evaluate-every"])?;
        let metrics = options.evaluate.unwrap_or_default();
        let is_due =
            done.is_multiple_of(options.evaluate_every.unwrap_or(1)) || done == self.rounds();
        if metrics.is_empty()
            || !is_due
            || self.history().last().is_some_and(|last| !last.evaluation.is_empty())
        {
            return Ok(());
        }
        match self.evaluate(&metrics, observer) {
            Err(error) if matches!(error.kind(), ErrorKind::Refused | ErrorKind::Damaged) => {
                observer(Event::Trouble(&format!("the evaluation is left out: {error}")));
                Ok(())
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    /// In format 1 only the devices know what they clip, but a mean at the bound shows that all of them do.
    fn full_buffer(&self) -> Option<Warning> {
        let is_full = |Range { entry, clip, .. }: &Range<'_>| {
            entry.role == Role::Buffer
                && self.model()[&entry.name].peak().is_ok_and(|peak| peak >= 0.999 * clip)
        };
        let Range { entry, clip, .. } = self.task().ranges().find(is_full)?;
        Some(Warning::BufferFull { tensor: entry.name.clone(), clip })
    }
}
