//! How the collector waits for a round's reports.

use std::time::{Duration, Instant};

use hushsum_engine::interrupt::sleep;
use hushsum_engine::round::{self, Kind, Round};

use crate::training::Observer;
use crate::{Collector, Error, Event, Pace, Phase, RoundStatus};

/// What waiting remembers from one try to the next.
#[derive(Default)]
pub(crate) struct Watch {
    /// The newest round, and its deadline by a clock that nobody can set.
    pub clock: Option<(u32, Instant)>,
    /// How many devices were in the last round whose scales did not fit. Its repeat waits for no more.
    pub repeat_at: Option<u32>,
}

impl Collector {
    /// Until a round is ready to close.
    pub(crate) fn wait(
        &self,
        round: &Round,
        pace: &Pace,
        watch: &mut Watch,
        observer: Observer<'_>,
    ) -> Result<(), Error> {
        let (leader, fields) = (&self.aggregators[0], self.task().fields());
        let wanted = pace
            .close_at
            .into_iter()
            .chain(watch.repeat_at.filter(|_| round.brief().attempt != 0))
            .min();
        let wanted = wanted
            .unwrap_or(u32::MAX)
            .clamp(fields.min_devices, self.task().most_devices(round.kind()));
        let has_rests = round.kind() == Kind::Train
            && self.task().turns().is_some_and(|turns| turns.spacing > 1);
        let mut last_report = (0, Instant::now());
        let (started, mut told, mut checks) = (Instant::now(), Vec::new(), 0);
        loop {
            let mut status = leader.round(round.number())?;
            // The leader's clock is asked once, since it may be set.
            let left = Duration::from_secs(status.seconds_left.into()).min(pace.deadline);
            watch.clock.take_if(|(number, _)| *number != round.number());
            let (_, deadline) = *watch.clock.get_or_insert((round.number(), Instant::now() + left));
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
            if held != last_report.0 {
                last_report = (held, Instant::now());
            }
            let is_deserted = has_rests && last_report.1.elapsed() >= pace.deadline;
            if is_deserted
                || ((status.seconds_left == 0 || is_too_small) && self.is_stuck(&status)?)
            {
                // The next round pins the rosters as they are now, and is the turn of more devices.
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
            )?;
        }
    }

    /// Whether a round that lacks its minimum would fare better as a new one.
    fn is_stuck(&self, status: &RoundStatus) -> Result<bool, Error> {
        let lost = status.refused + status.rejected;
        if status.roster_changed || lost == 0 {
            return Ok(status.roster_changed);
        }
        let others = self.aggregators[1..].iter().map(|other| other.round(status.round));
        let is_hopeless =
            status.roster.saturating_sub(lost.into()) < self.task().fields().min_devices.into();
        Ok(is_hopeless
            || others.collect::<Result<Vec<_>, _>>()?.iter().any(|round| round.roster_changed))
    }

    /// Why some aggregator no longer has a round that the collector has not abandoned.
    pub(crate) fn loss_of(&self, number: u32) -> Result<Option<String>, Error> {
        for aggregator in &self.aggregators {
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
}
