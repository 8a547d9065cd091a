//! The way of one round: planned, opened, waited for, closed and applied.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use hushsum_engine::round::{self, Aggregate, Round, Rule};

use super::folder::Planned;
use super::{Event, Observer, Outcome, Training};
use crate::mark::Marks;
use crate::{Error, Phase, RoundStatus, now};

impl<R: Rule> Training<R> {
    /// Returns whether a round was applied. Any part of it can be repeated.
    pub(super) fn step(
        &mut self,
        open_rounds: usize,
        observer: Observer<'_>,
    ) -> Result<bool, Error> {
        if self.last_round.is_none() {
            self.take_over(observer)?;
        }
        if let Some(newest) = self.planned.last().cloned()
            && let Err(error) = self.open(&newest).and_then(|()| self.wait(&newest, observer))
        {
            return self.give_up(&newest, error, observer);
        }
        if self.planned.is_empty() || (self.planned.len() < open_rounds && !self.is_at_cap) {
            self.is_at_cap = false;
            return self.plan().map(|()| false);
        }
        let oldest = self.planned[0].clone();
        match self.finish(&oldest) {
            Err(error) if error.code() == "below-minimum" && self.planned.len() == 1 => Ok(false),
            Err(error) => self.give_up(&oldest, error, observer),
            Ok(()) => Ok(true),
        }
    }

    /// Abandons the rounds that no checkpoint here would apply, and finds the next free number.
    fn take_over(&mut self, observer: Observer<'_>) -> Result<(), Error> {
        let releases = |training: &Self| training.marks[0].map(|mark| mark.counts.releases);
        let (seen, now) = (releases(self), self.trade_marks().map(|()| releases(self))?);
        if seen
            .zip(now)
            .is_some_and(|(seen, now)| now.saturating_sub(seen) as usize > self.planned.len())
        {
            observer(Event::Trouble(
                "rounds were released that are not in this checkpoint: it is an older copy, or another training has run",
            ));
        }
        let aggregators = &self.collector.aggregators;
        let statuses = aggregators
            .iter()
            .map(|aggregator| aggregator.status())
            .collect::<Result<Vec<_>, _>>()?;
        for (index, (aggregator, status)) in aggregators.iter().zip(&statuses).enumerate() {
            if usize::from(status.aggregator) != index {
                let name = aggregator.name();
                return Err(Error::Setup(format!(
                    "{name} is the task's aggregator {}; list them in the task's order",
                    status.aggregator
                )));
            }
            if status.roster != statuses[0].roster {
                let (own, leaders) = (status.roster, statuses[0].roster);
                observer(Event::Trouble(&format!(
                    "{} has {own} devices on its roster, and the leader {leaders}",
                    aggregator.name()
                )));
            }
        }
        // Another training may have run while this one did not.
        let is_taken =
            |round: &&RoundStatus| round.phase == Phase::Abandoned && round.lost.is_none();
        let abandoned = statuses[0].rounds.iter().filter(is_taken);
        self.planned
            .retain(|planned| abandoned.clone().all(|round| round.round != planned.round.number()));
        let live = statuses
            .iter()
            .flat_map(|status| &status.rounds)
            .filter(|round| matches!(round.phase, Phase::Open | Phase::Frozen));
        let planned = || self.planned.iter().map(|planned| planned.round.number());
        for number in BTreeSet::from_iter(live.map(|round| round.round)) {
            if planned().all(|planned| planned != number) {
                self.collector.abandon(number)?;
                observer(Event::Trouble(&format!(
                    "round {number} was open but not planned here, so it is abandoned"
                )));
            }
        }
        self.last_round = statuses
            .iter()
            .filter_map(|status| status.last_round)
            .chain(planned())
            .chain(self.progress.applied)
            .max()
            .or(Some(0));
        Ok(())
    }

    /// Shows each aggregator its last mark, and keeps its next. It also learns which sums are saved here.
    fn trade_marks(&mut self) -> Result<(), Error> {
        for (aggregator, kept) in self.collector.aggregators.iter().zip(&mut self.marks) {
            let shown = Marks { mine: None, yours: *kept, collected: self.saved_round };
            *kept = aggregator.marks(shown)?.mine.or(*kept);
        }
        Ok(())
    }

    fn plan(&mut self) -> Result<(), Error> {
        let number = self.last_round.unwrap_or(0).checked_add(1);
        let number =
            number.ok_or_else(|| Error::Setup("the task has used its last round number".into()))?;
        let model = self.collector.task().layout().publish(self.model())?.digest();
        self.planned.push(Planned {
            round: Round::new(number, model, self.pace.shift, &self.pace.settings)?,
            at: now(),
        });
        self.last_round = Some(number);
        self.save_plan().inspect_err(|_| _ = self.planned.pop())
    }

    fn open(&mut self, Planned { round, .. }: &Planned) -> Result<(), Error> {
        match self.collector.aggregators[0].round(round.number()) {
            Err(error) if error.code() == "unknown-round" => {
                let model = self.collector.task().layout().publish(self.model())?;
                if model.digest() != round.model() {
                    return Err(error);
                }
                self.trade_marks()?;
                self.collector.open(round, model, self.pace.deadline.as_secs_f64().ceil() as u32)
            }
            known => known.map(drop),
        }
    }

    /// Until a round is ready to close.
    fn wait(
        &mut self,
        Planned { round, .. }: &Planned,
        observer: Observer<'_>,
    ) -> Result<(), Error> {
        let (leader, fields) = (&self.collector.aggregators[0], self.collector.task().fields());
        let wanted =
            self.pace.close_at.unwrap_or(u32::MAX).clamp(fields.min_devices, fields.max_devices);
        let (started, mut told, mut checks) = (Instant::now(), Vec::new(), 0);
        loop {
            let mut status = leader.round(round.number())?;
            // The leader's clock is asked once, since it may be set.
            let left = Duration::from_secs(status.seconds_left.into()).min(self.pace.deadline);
            self.clock.take_if(|(number, _)| *number != round.number());
            let (_, deadline) = *self.clock.get_or_insert((round.number(), Instant::now() + left));
            status.seconds_left =
                deadline.saturating_duration_since(Instant::now()).as_secs_f64().ceil() as u32;
            observer(Event::Waiting(&status));
            let (held, has_minimum) = (
                status.counted + status.waiting,
                status.counted + status.waiting >= fields.min_devices,
            );
            let has_all =
                u64::from(held) + u64::from(status.refused + status.rejected) >= status.roster;
            if status.phase != Phase::Open
                || status.counted >= wanted
                || (has_minimum && (has_all || status.seconds_left == 0))
            {
                return Ok(());
            }
            let is_too_small = status.roster < fields.min_devices.into();
            if (status.seconds_left == 0 || is_too_small) && self.is_stuck(&status)? {
                // The next round pins the rosters as they are now.
                return Err(round::Error::BelowMinimum {
                    count: held,
                    minimum: fields.min_devices,
                }
                .into());
            }
            if started.elapsed().as_secs() / 5 > checks {
                checks += 1;
                if self.loss_of(round.number())?.is_some() {
                    return Err(round::Error::Abandoned(round.number()).into());
                }
                let mut trouble = leader.status()?.trouble;
                trouble.extend((status.seconds_left == 0).then(|| {
                    format!("round {} is past its deadline, and waits for the task's minimum of {} devices", status.round, fields.min_devices)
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

    /// Whether a round that lacks its minimum would fare better as a new one.
    fn is_stuck(&self, status: &RoundStatus) -> Result<bool, Error> {
        let lost = status.refused + status.rejected;
        if status.roster_changed || lost == 0 {
            return Ok(status.roster_changed);
        }
        let others = self.collector.aggregators[1..].iter().map(|other| other.round(status.round));
        let is_hopeless = status.roster.saturating_sub(lost.into())
            < self.collector.task().fields().min_devices.into();
        Ok(is_hopeless
            || others.collect::<Result<Vec<_>, _>>()?.iter().any(|round| round.roster_changed))
    }

    /// Why some aggregator no longer has a round that the collector has not abandoned.
    fn loss_of(&self, number: u32) -> Result<Option<String>, Error> {
        for aggregator in &self.collector.aggregators {
            let cause = match aggregator.round(number) {
                Err(error) if error.code() == "unknown-round" => Some("it does not know it".into()),
                status => status?.lost,
            };
            if let Some(cause) = cause {
                return Ok(Some(format!("{} has lost it: {cause}", aggregator.name())));
            }
        }
        Ok(None)
    }

    fn finish(&mut self, Planned { round, at }: &Planned) -> Result<(), Error> {
        self.trade_marks()?;
        let aggregate = self.collector.close(round);
        // The budget is spent even if the sum is of no use.
        self.trade_marks()?;
        self.save_plan()?;
        let aggregate = aggregate?;
        let status = self.collector.aggregators[0].round(round.number())?;
        let before = self.rule.state();
        if let Err(error) = self.rule.apply(&mut self.model, &aggregate) {
            self.rule.restore(before)?;
            return Err(error.into());
        }
        drop(before);
        self.progress.history.push(self.outcome(&aggregate, &status, now().saturating_sub(*at)));
        self.planned.remove(0);
        (self.progress.applied, self.is_unsaved) = (Some(round.number()), true);
        self.save()?;
        // If this fails, the sum is only kept for longer.
        _ = self.trade_marks();
        Ok(())
    }

    fn outcome(&self, aggregate: &Aggregate, status: &RoundStatus, millis: u64) -> Outcome {
        let mean = |name: &str| {
            Some((name.into(), aggregate.metric(name)? / f64::from(aggregate.devices())))
        };
        Outcome {
            round: status.round,
            counted: aggregate.devices(),
            roster: status.roster,
            refused: status.refused,
            rejected: status.rejected,
            weight: aggregate.weight(),
            seconds: millis as f64 / 1e3,
            metrics: self.collector.task().metric_names().filter_map(|name| mean(&name)).collect(),
        }
    }

    /// Passes over a round that `error` shows can never be applied. Any other error is returned.
    fn give_up(
        &mut self,
        lost: &Planned,
        error: Error,
        observer: Observer<'_>,
    ) -> Result<bool, Error> {
        use round::Error::{BadShare, OutOfReach, Paillier, Tensor, TooLight, ZeroWeight};
        let is_final = matches!(
            error,
            Error::Round(
                ZeroWeight | TooLight(_) | Tensor(_) | BadShare(_) | Paillier(_) | OutOfReach
            )
        ) || matches!(
            error.code(),
            "unknown-round"
                | "round-conflict"
                | "not-open"
                | "abandoned"
                | "below-minimum"
                | "other-list"
                | "bad-list"
                | "not-admitted"
                | "second-verdict"
                | "unknown-check"
                | "budget-spent"
                | "damaged"
                | "not-released"
        );
        if !is_final {
            return Err(error);
        }
        let number = lost.round.number();
        let is_gone = matches!(error.code(), "abandoned" | "not-open" | "not-released");
        let loss = if is_gone { self.loss_of(number)? } else { None };
        self.planned.retain(|planned| planned.round.number() != number);
        self.last_round = None;
        self.save_plan()?;
        // A round leaves the plan before this training abandons it, so another must have.
        if error.code() == "abandoned" && loss.is_none() {
            return Err(Error::Setup(format!(
                "{error}; another training has taken this task over"
            )));
        }
        // A round that is left out for any other cause gives its place under the cap back.
        self.is_at_cap = error.code() == "budget-spent";
        if !self.is_at_cap {
            let cause = loss.unwrap_or_else(|| error.to_string());
            observer(Event::Trouble(&format!("round {number} is left out: {cause}")));
        }
        self.collector.abandon(number).map(|()| false)
    }
}
