//! The way of one round: planned, opened, waited for, closed and applied.

use std::collections::BTreeSet;

use hushsum_engine::Warning;
use hushsum_engine::interrupt::sleep;
use hushsum_engine::round::budget::{OVER_BOUND, find_shift};
use hushsum_engine::round::{self, Fit, Kind, MAX_ATTEMPTS, Question, Rule};

use super::folder::Planned;
use super::{Event, Observer, Outcome, Training};
use crate::asking::next_number;
use crate::mark::{Counts, Marks};
use crate::{Error, Notice, Phase, RoundStatus, now};

/// With fewer bits, a tensor has hardly been trained.
const FEW_BITS: f64 = 4.0;

/// Trainings bear an error of some times their mean, since it has no bias.
const DROWNED: f64 = 7.0;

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
            && let Err(error) = self.open(&newest).and_then(|()| {
                self.collector.wait(&newest.round, &self.pace, &mut self.watch, observer)
            })
        {
            return self.give_up(&newest, error, observer);
        }
        if self.planned.is_empty() || (self.planned.len() < open_rounds && !self.is_at_cap) {
            self.is_at_cap = false;
            return self.plan(observer).map(|()| false);
        }
        let oldest = self.planned[0].clone();
        match self.finish(&oldest, observer) {
            Err(Error::Round(round::Error::Misfit(fit))) => {
                self.repeat(&oldest, *fit, observer).map(|()| false)
            }
            Err(error) if error.code() == "below-minimum" && self.planned.len() == 1 => Ok(false),
            Err(error) => self.give_up(&oldest, error, observer),
            Ok(()) => Ok(true),
        }
    }

    /// Abandons the rounds that no checkpoint here would apply, and finds the next free number.
    fn take_over(&mut self, observer: Observer<'_>) -> Result<(), Error> {
        let counts = |training: &Self| training.marks[0].map(|mark| mark.counts);
        let (seen, now) = (counts(self), self.trade_marks().map(|()| counts(self))?);
        let aggregators = &self.collector.aggregators;
        let statuses = aggregators
            .iter()
            .map(|aggregator| aggregator.status())
            .collect::<Result<Vec<_>, _>>()?;
        let of_others = |seen: Counts| {
            let released = statuses[0].rounds.iter().filter(|round| round.phase == Phase::Released);
            released
                .filter(|round| {
                    round.kind != Kind::Train && u64::from(round.round) >= seen.next_round
                })
                .count()
        };
        if seen.zip(now).is_some_and(|(seen, now)| {
            now.releases.saturating_sub(seen.releases) as usize
                > self.planned.len() + of_others(seen)
        }) {
            observer(Event::Trouble(
                "rounds were released that are not in this checkpoint: it is an older copy, or another training has run",
            ));
        }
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
    pub(super) fn trade_marks(&mut self) -> Result<(), Error> {
        for (aggregator, kept) in self.collector.aggregators.iter().zip(&mut self.marks) {
            let shown = Marks { mine: None, yours: *kept, collected: self.saved_round };
            *kept = aggregator.marks(shown)?.mine.or(*kept);
        }
        Ok(())
    }

    fn plan(&mut self, observer: Observer<'_>) -> Result<(), Error> {
        // An evaluation or a sum may have taken a number since the last round.
        let (status, task) = (self.collector.aggregators[0].status()?, self.collector.task());
        if let Some(question) =
            status.rounds.iter().find(|round| round.kind != Kind::Train && round.seconds_left != 0)
        {
            // Devices see only the newest round, so this one waits its turn.
            observer(Event::Waiting(question));
            sleep(std::time::Duration::from_millis(100))?;
            return Ok(());
        }
        let number = next_number(self.last_round.max(status.last_round))?;
        let (model, patches) = self.published().map(|model| (model.digest(), model.patches()))?;
        let question = self.progress.question.clone();
        let question =
            question.unwrap_or_else(|| Question::train(task, self.pace.devices(status.roster)));
        let counts =
            self.history().iter().filter_map(|it| Some((*it.metrics.get(OVER_BOUND)?, it.counted)));
        let shift = self.pace.shift.saturating_add(find_shift(task, counts));
        let round = |question: Question| {
            question
                .round(number, model, shift, &self.pace.settings)?
                .with_patches(patches)?
                .with_config(&self.pace.config)
        };
        let repeat = self.to_repeat.take().filter(|earlier| earlier.number() == number - 1);
        let round = match repeat {
            Some(earlier) if earlier.model() == model => round(question.repeating(&earlier))?,
            _ => round(question)?,
        };
        self.planned.push(Planned { round, at: now() });
        self.last_round = Some(number);
        self.save_plan().inspect_err(|_| _ = self.planned.pop())
    }

    fn open(&mut self, Planned { round, .. }: &Planned) -> Result<(), Error> {
        match self.collector.aggregators[0].round(round.number()) {
            Err(error) if error.code() == "unknown-round" => {
                let model = self.published()?;
                if (model.digest(), model.patches()) != (round.model(), round.patches()) {
                    return Err(error);
                }
                self.trade_marks()?;
                self.collector.open(round, model, self.pace.seconds())?;
            }
            known if known.as_ref().is_ok_and(|known| known.kind != Kind::Train) => {
                return Err(round::Error::RoundConflict(round.number()).into());
            }
            known => known.map(drop)?,
        }
        // Not before a round has opened, or a training that may not run would displace the last one's model.
        if self.is_announced { Ok(()) } else { self.announce(Kind::Latest) }
    }

    fn finish(
        &mut self,
        Planned { round, at }: &Planned,
        observer: Observer<'_>,
    ) -> Result<(), Error> {
        self.trade_marks()?;
        let aggregate = self.collector.close_if_it_fits(round);
        // The budget is spent even if the sum is of no use.
        self.trade_marks()?;
        self.save_plan()?;
        let aggregate = aggregate?;
        let status = self.collector.aggregators[0].round(round.number())?;
        let published = (self.pace.model_bits == 4).then(|| self.published()).transpose()?;
        let before = self.rule.state();
        if let Err(error) = self.rule.apply(&mut self.model, &aggregate) {
            self.rule.restore(before)?;
            return Err(error.into());
        }
        drop(before);
        self.earlier = published.map_or(Vec::new(), |model| model.bytes().into());
        let (repeats, since) = self.repeats.take().unwrap_or((0, *at));
        let repeats = repeats.max(round.brief().attempt.into());
        self.progress.history.push(Outcome::new(
            &aggregate,
            &status,
            repeats,
            now().saturating_sub(since),
        ));
        (self.progress.question, self.useless) = (Some(aggregate.fit().next.clone()), 0);
        self.planned.remove(0);
        (self.progress.applied, self.is_unsaved) = (Some(round.number()), true);
        self.save()?;
        // If these fail, the sum is only kept for longer, and the model is announced with the next round.
        self.is_announced = false;
        _ = self.trade_marks().and_then(|()| self.announce(Kind::Latest));
        if let Some((tensor, bits)) = aggregate.fewest_bits().filter(|&(_, bits)| bits < FEW_BITS) {
            observer(Event::Warning(Warning::FewBits { tensor, bits, round: round.number() }));
        }
        if let Some(error) = aggregate.compact_error().filter(|&error| error > DROWNED) {
            observer(Event::Warning(Warning::MeanDrowned { error, round: round.number() }));
        }
        Ok(())
    }

    /// Abandons a round whose scales did not fit, and the later ones, which have the same. The newest is repeated.
    fn repeat(
        &mut self,
        Planned { round, at }: &Planned,
        fit: Fit,
        observer: Observer<'_>,
    ) -> Result<(), Error> {
        let misfit = fit.misfit.expect("it is why the round has no sum");
        // A leader that has just been restored no longer knows the round.
        self.watch.repeat_at =
            self.collector.aggregators[0].round(round.number()).ok().map(|status| status.counted);
        self.progress.question = Some(fit.next.afresh());
        self.to_repeat = self.planned.last().map(|newest| newest.round.clone());
        self.repeats.get_or_insert((0, *at)).0 += 1;
        // If this is cut short, taking over again ends what is left of them.
        let last_round = self.last_round.take();
        self.abandon_open_rounds()?;
        (self.last_round, self.is_at_cap) = (last_round, false);
        self.count_useless(&misfit)?;
        observer(Event::Repeat(round.number(), &misfit));
        Ok(())
    }

    /// One device can spoil every round, so the training does not try for ever.
    fn count_useless(&mut self, cause: &dyn ToString) -> Result<(), Error> {
        self.useless += 1;
        if self.useless < MAX_ATTEMPTS {
            return Ok(());
        }
        self.useless = 0;
        self.abandon_open_rounds().and(Err(round::Error::NoProgress(cause.to_string()).into()))
    }

    /// Gives the leader the model, for any device to fetch.
    pub(super) fn announce(&mut self, kind: Kind) -> Result<(), Error> {
        let (model, history) = (self.published()?, self.history());
        let notice = Notice {
            kind,
            round: self.progress.applied.unwrap_or(0),
            model: model.digest().0,
            patches: model.patches(),
            rounds: history.len() as u32,
            repeats: history.iter().map(|outcome| outcome.repeats).sum(),
            clipped: history.last().map_or(0, |last| last.clipped),
            bits: history.last().and_then(|last| last.bits),
        };
        self.collector.aggregators[0].announce(&notice, model).map(|()| self.is_announced = true)
    }

    /// Passes over a round that `error` shows can never be applied. Any other error is returned.
    fn give_up(
        &mut self,
        lost: &Planned,
        error: Error,
        observer: Observer<'_>,
    ) -> Result<bool, Error> {
        use round::Error::{
            BadShare, IntegerOverflow, OutOfReach, Paillier, Tensor, TooLight, ZeroWeight,
        };
        let is_spoilt = matches!(
            error,
            Error::Round(
                ZeroWeight
                    | TooLight(_)
                    | Tensor(_)
                    | Paillier(_)
                    | OutOfReach
                    | IntegerOverflow(_)
            )
        );
        let is_final = is_spoilt
            || matches!(error, Error::Round(BadShare(_)))
            || matches!(
                error.code(),
                "unknown-round"
                    | "round-conflict"
                    | "not-repeatable"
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
        let loss = if is_gone { self.collector.loss_of(number)? } else { None };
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
        if self.is_at_cap && self.task().turns().is_some() {
            observer(Event::Trouble(&error.to_string()));
        } else if !self.is_at_cap {
            let cause = loss.unwrap_or_else(|| error.to_string());
            observer(Event::Trouble(&format!("round {number} is left out: {cause}")));
        }
        self.collector.abandon(number)?;
        if is_spoilt {
            self.count_useless(&error)?;
        }
        Ok(false)
    }
}
