//! Rounds that move no model: evaluations, and sums of anything.

use std::time::Instant;

use backon::BackoffBuilder;
use hushsum_engine::interrupt::sleep;
use hushsum_engine::round::{self, Aggregate, Kind, Published, Question, Summands};
use hushsum_engine::tensor::{Tensor, Tensors};

use crate::training::Observer;
use crate::waiting::Watch;
use crate::{Collector, Error, Event, Outcome, Pace, Phase, http, now};

impl Collector {
    /// Has the devices try `model` out, and returns the weighted means of these `metrics`. Each answers
    /// [`Work`](crate::Work) of the kind [`Evaluate`](Kind::Evaluate).
    pub fn evaluate(
        &self,
        model: &Tensors,
        metrics: &[String],
        pace: &Pace,
        observer: Observer<'_>,
    ) -> Result<Outcome, Error> {
        self.evaluate_published(
            self.task().publish(model, pace.model_bits, &[])?,
            metrics,
            pace,
            observer,
        )
    }

    pub(crate) fn evaluate_published(
        &self,
        model: Published,
        metrics: &[String],
        pace: &Pace,
        observer: Observer<'_>,
    ) -> Result<Outcome, Error> {
        let question = |devices| Question::evaluate(self.task(), metrics, devices);
        self.ask(question, model, pace, observer).map(|(_, outcome)| outcome)
    }

    /// Sums a tensor of this `shape` over the devices, which know by its `name` what to send. The sum is of `i64`
    /// or of `f64`.
    pub fn sum(
        &self,
        name: &str,
        shape: &[usize],
        summands: Summands,
        pace: &Pace,
        observer: Observer<'_>,
    ) -> Result<(Tensor, Outcome), Error> {
        let values = shape.iter().fold(1, |values: usize, &size| values.saturating_mul(size));
        let question = |devices| {
            Question::sum(self.task(), name, values.try_into().unwrap_or(0), summands, devices)
        };
        // Before a release is spent on it.
        Tensor::new(&vec![1; shape.len()], &[0u8]).map_err(round::Error::from)?;
        let (aggregate, outcome) =
            self.ask(question, Published::new(Vec::new()), pace, observer)?;
        let flat = &aggregate.sum()?[name];
        Ok((
            Tensor::from_bytes(flat.dtype(), shape, flat.bytes().into())
                .map_err(round::Error::from)?,
            outcome,
        ))
    }

    /// Asks the `question` for so many devices, and again until its scales fit.
    fn ask(
        &self,
        question: impl Fn(u32) -> Result<Question, round::Error>,
        model: Published,
        pace: &Pace,
        observer: Observer<'_>,
    ) -> Result<(Aggregate, Outcome), Error> {
        question(1)?;
        let (mut last, roster) = patiently(observer, |observer| self.make_way(observer))?;
        let (mut question, mut watch, started) =
            (question(pace.devices(roster))?, Watch::default(), now());
        let mut conflicts = 0..3;
        loop {
            let number = next_number(last)?;
            let round = question
                .round(number, model.digest(), 0, &pace.settings)?
                .with_patches(model.patches())?
                .with_config(&pace.config)?;
            let summed = patiently(observer, |_| self.open(&round, model.clone(), pace.seconds()))
                .and_then(|()| {
                    patiently(observer, |observer| {
                        loop {
                            self.wait(&round, pace, &mut watch, observer)?;
                            match self.close_if_it_fits(&round) {
                                // Some of the reports that were waiting have been refused.
                                Err(error) if error.code() == "below-minimum" => (),
                                summed => return summed,
                            }
                        }
                    })
                });
            let status = patiently(observer, |_| self.aggregators[0].round(number));
            let error = match summed {
                Ok(sum) => {
                    let outcome = Outcome::new(
                        &sum,
                        &status?,
                        question.attempt().into(),
                        now().saturating_sub(started),
                    );
                    return Ok((sum, outcome));
                }
                // A training has just taken the number, so devices answer anew under the next.
                Err(error) if error.code() == "round-conflict" => {
                    let later = patiently(observer, |_| self.aggregators[0].status())?
                        .last_round
                        .max(Some(number));
                    (question, last) = (question.afresh(), later);
                    if conflicts.next().is_none() {
                        return Err(error);
                    }
                    continue;
                }
                Err(error) => error,
            };
            patiently(observer, |_| self.abandon(number))?;
            let Error::Round(round::Error::Misfit(fit)) = error else { return Err(error) };
            fit.misfit.iter().for_each(|misfit| observer(Event::Repeat(number, misfit)));
            (question, last, watch.repeat_at) =
                (fit.repeat()?, Some(number), status.ok().map(|status| status.counted));
        }
    }

    /// Abandons any earlier question that is still open. Returns the last round's number, and the size of the roster.
    fn make_way(&self, observer: Observer<'_>) -> Result<(Option<u32>, u64), Error> {
        let statuses = self
            .aggregators
            .iter()
            .map(|aggregator| aggregator.status())
            .collect::<Result<Vec<_>, _>>()?;
        let live = statuses.iter().flat_map(|status| &status.rounds);
        let mut live = Vec::from_iter(live.filter(|it| {
            matches!(it.phase, Phase::Open | Phase::Frozen) && it.kind != Kind::Train
        }));
        live.sort_by_key(|round| round.round);
        live.dedup_by_key(|round| round.round);
        for round in live {
            self.abandon(round.round)?;
            observer(Event::Trouble(&format!(
                "round {} was left open, so it is abandoned",
                round.round
            )));
        }
        Ok((statuses.iter().filter_map(|status| status.last_round).max(), statuses[0].roster))
    }
}

pub(crate) fn next_number(last: Option<u32>) -> Result<u32, Error> {
    last.unwrap_or(0)
        .checked_add(1)
        .ok_or_else(|| Error::Setup("the task has used its last round number".into()))
}

/// Tries again for as long as a host is unavailable, and says so once that has lasted a second.
fn patiently<T>(
    observer: Observer<'_>,
    mut attempt: impl FnMut(Observer<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    let (mut pauses, mut since, mut has_told) =
        (http::pauses(http::LONGEST_PAUSE).build(), None, false);
    loop {
        match attempt(observer) {
            Err(error @ Error::Unavailable { .. }) => {
                if since.get_or_insert_with(Instant::now).elapsed().as_secs() >= 1
                    && !std::mem::replace(&mut has_told, true)
                {
                    observer(Event::Trouble(&format!("{error}; trying again")));
                }
                sleep(http::as_asked(pauses.next().unwrap_or_default(), &error))?;
            }
            outcome => return outcome,
        }
    }
}
