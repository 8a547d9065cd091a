//! What a round's tallies say: whether each scale fitted, and which would fit better.

use std::fmt;

use hushsum_core::report::{TALLIES, levels};
use hushsum_core::ring::Ring;
use hushsum_core::task::Scales;

use super::compact::{FEW_DEVICES, Step};
use super::shape::Place;
use super::{Error, Question, Round, Shape, Task};

/// After so many rounds in a row whose scales did not fit, the collector stops.
pub const MAX_ATTEMPTS: u8 = 8;

/// The most devices whose tallies a 32-bit word has room for.
pub(crate) const MOST_NARROW_DEVICES: u32 = 1 << 15;

/// With more devices, a 32-bit word leaves a scale too little room to move in.
pub(crate) const MOST_IN_32_BITS: u32 = 4096;

/// With this many bits, rounding moves a mean by at most 0.025% of the mean of the devices' peaks.
const LEAST_BITS: f64 = 12.0;

/// No float, prescale and weight together are further from a ring's limit, in bits.
const FURTHEST: u64 = 1 << 13;

/// How much of a ring a section should use. Both are in bits under the point at which its sum could wrap.
#[derive(Clone, Copy)]
pub(super) struct Window {
    /// Where it is put, so that it can grow.
    pub headroom: f64,
    /// Below this it has lost too much precision.
    depth: f64,
    /// The ring units that the error of compact reports takes, and that lower the point.
    reserved: u64,
}

impl Window {
    /// One buffer can hold values of very unlike sizes, so it `needs_range`.
    pub fn new(ring: Ring, needs_range: bool, devices: u32) -> Self {
        let (headroom, depth): (f64, f64) = match ring {
            Ring::Z64 if needs_range => (10.0, 22.0),
            Ring::Z64 => (14.0, 34.0),
            _ => (6.0, 20.0),
        };
        let available = f64::from(ring.bits() - 2) - f64::from(devices.max(1)).log2();
        let depth = depth.min(available - LEAST_BITS);
        Self { headroom: headroom.min(depth / 2.0), depth, reserved: 0 }
    }

    /// The exponent that leaves the headroom, if so many `devices` have this `weight` and this `peak`.
    pub fn exponent(self, ring: Ring, devices: u32, weight: u32, peak: f64) -> i32 {
        let fleet = f64::from(devices.max(1)).log2() + f64::from(weight.max(1)).log2().ceil();
        let room = (ring.max_magnitude() as f64 + 1.0 - self.reserved as f64).log2();
        (room - self.headroom - fleet).floor() as i32 - libm::frexp(peak).1
    }

    /// A compact report has few bits to spare, but the peaks of many devices together change little.
    pub fn compact(step: Step, devices: u32) -> Self {
        let (whole, spare) =
            (Self::new(Ring::Z32, false, devices), f64::from(step.bits.saturating_sub(8)) / 3.0);
        let headroom = (spare + if devices < FEW_DEVICES { 1.0 } else { 0.5 }).min(whole.headroom);
        Self {
            headroom,
            depth: (headroom + 3.0 + spare).min(whole.depth),
            reserved: step.room(devices),
        }
    }
}

/// Why a round's sum is not released.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misfit {
    /// The first tensor, metric or sum that did not fit, as a message names it.
    pub section: String,
    /// What was wrong with it.
    pub cause: Cause,
}

/// See [`Misfit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// So many devices had a value beyond the ring.
    Clipped(u32),
    /// The devices' values together could have wrapped the ring.
    TooLarge,
    /// The values kept too few bits.
    TooSmall,
    /// No devices could have sent such tallies.
    False,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let section = &self.section;
        match self.cause {
            Cause::Clipped(devices) => {
                write!(
                    f,
                    "{section} was too large for its scale on {}",
                    crate::text::count(devices, "device")
                )
            }
            Cause::TooLarge => write!(f, "{section} was too large for its scale"),
            Cause::TooSmall => write!(f, "{section} was too small for its scale"),
            Cause::False => {
                write!(f, "{section} had false tallies, so a device is hostile or faulty")
            }
        }
    }
}

/// The collector's reading of a round's tallies.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// If there is one, the round must be abandoned.
    pub misfit: Option<Misfit>,
    /// What to ask next: after a misfit its repeat, and else the same question afresh.
    pub next: Question,
    /// The tensor that the most devices have clipped to a stated bound, and their number.
    pub clipped: Option<(String, u32)>,
    /// For each section whose scale follows it, the greatest magnitude that its sum can have.
    pub(super) reaches: Vec<Option<u64>>,
    /// The scales that suit these very values best.
    pub(super) best: Question,
    /// For each section whose scale follows it, the bits by which its sum could have been larger.
    pub(super) slacks: Vec<f64>,
}

impl Fit {
    /// After a misfit, the question that repeats the round; or the error that there have been too many.
    pub fn repeat(self) -> Result<Question, Error> {
        match self.misfit {
            Some(misfit) if self.next.attempt() >= MAX_ATTEMPTS => {
                Err(Error::NoProgress(misfit.to_string()))
            }
            _ => Ok(self.next),
        }
    }

    /// `tallies` are the 64-bit sums over so many `devices`. Integers that do not fit are an error, as they
    /// have no scale to change.
    pub(crate) fn of(
        task: &Task,
        round: &Round,
        shape: &Shape,
        tallies: &[u8],
        devices: u32,
    ) -> Result<Self, Error> {
        let mut words = tallies.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let mut fit = Self {
            misfit: None,
            next: Question::of(task, round),
            clipped: None,
            reaches: Vec::new(),
            best: Question::of(task, round),
            slacks: Vec::new(),
        };
        let mut changes = Vec::new();
        for (place, subject) in shape.sections.iter().zip(task.subjects(round)) {
            let mut own = [0; TALLIES];
            for (tally, word) in
                own[..place.tallies.len() / place.ring.bytes()].iter_mut().zip(&mut words)
            {
                *tally = word & u64::MAX >> (64 - place.ring.bits());
            }
            if place.scales != Some(Scales::Following) {
                let count = own[0].min(devices.into()) as u32;
                // Under noise that count would be mostly noise.
                if task.safeguards().sigma == 0
                    && count > fit.clipped.as_ref().map_or(0, |(_, most)| *most)
                {
                    fit.clipped = Some((subject.name.into(), count));
                }
                fit.reaches.push(None);
                changes.push(0.0);
                continue;
            }
            let window = match place.step {
                Some(step) => Window::compact(step, devices),
                None => Window::new(place.ring, subject.needs_range, devices),
            };
            let reading = Reading::of(place.ring, own, devices, window.reserved);
            fit.slacks.push(reading.and_then(|it| it.slack).unwrap_or(f64::INFINITY));
            let (cause, change) = reading.map_or((Some(Cause::False), 0.0), |it| it.judge(window));
            let cause = match cause {
                Some(Cause::Clipped(_) | Cause::TooLarge) if subject.is_exact => {
                    return Err(Error::IntegerOverflow(subject.to_string()));
                }
                Some(Cause::TooSmall) if subject.is_exact => None,
                cause => cause,
            };
            fit.misfit =
                fit.misfit.or(cause.map(|cause| Misfit { section: subject.to_string(), cause }));
            fit.reaches.push(Some(reading.map_or(0, |it| it.reach.min(u64::MAX.into()) as u64)));
            changes.push(if subject.is_exact { 0.0 } else { change });
        }
        fit.best.adjust(changes.iter().map(|change| change.floor() as i32), false);
        // A repeat will have the same values. The next round may not, so scales grow finer only slowly.
        let is_repeated = fit.misfit.is_some();
        let slowed = |(change, place): (f64, &Place)| match place.step {
            _ if change <= 0.0 || is_repeated => change.floor() as i32,
            Some(_) => ((change + 1.0) / 2.0).floor() as i32,
            None => (change / 2.0).floor() as i32,
        };
        fit.next.adjust(changes.into_iter().zip(&shape.sections).map(slowed), is_repeated);
        Ok(fit)
    }
}

/// One section's tallies, if honest devices could have sent them.
#[derive(Clone, Copy)]
struct Reading {
    clipped: u32,
    /// A bound on the sum of the weighted peaks that were within the ring, in ring units.
    reach: u128,
    /// The bits between that sum and the point at which it could wrap; `None` if all values were zeros. Only
    /// the mean logarithm is known of peaks far from the ring, so it may be too high.
    slack: Option<f64>,
    could_wrap: bool,
}

impl Reading {
    fn of(
        ring: Ring,
        [over, excess, level, faint, shortfall]: [u64; TALLIES],
        devices: u32,
        reserved: u64,
    ) -> Option<Self> {
        let (levels, others) =
            (levels(ring), u64::from(devices).checked_sub(over)?.checked_sub(faint)?);
        let is_sum_of =
            |sum: u64, count: u64, least: u64| (count * least..=count * FURTHEST).contains(&sum);
        if level > others << levels
            || !is_sum_of(excess, over, 1)
            || !is_sum_of(shortfall, faint, u64::from(levels) + 1)
        {
            return None;
        }
        // A device may use half of what the sum has room for.
        let log_of_sum = |count: u64, logs: f64| {
            (count != 0).then(|| (count as f64).log2() + logs / count as f64)
        };
        let classes = [
            log_of_sum(over, excess as f64),
            (level != 0).then(|| (level as f64).log2() - f64::from(levels)),
            log_of_sum(faint, -(shortfall as f64)),
        ];
        let add_logs = |a: f64, b: f64| a.max(b) + (1.0 + (-(a - b).abs()).exp2()).log2();
        let room = ring.max_magnitude().saturating_sub(reserved).max(1);
        let top = 1.0 + (room as f64 / ring.max_magnitude() as f64).log2();
        let slack = classes.into_iter().flatten().reduce(add_logs).map(|log| top - log);
        let reach = (2 * u128::from(level) + u128::from(faint)) << (ring.bits() - 3 - levels);
        Some(Self { clipped: over as u32, reach, slack, could_wrap: reach > room.into() })
    }

    /// What was wrong, and by how many bits the scale should grow.
    fn judge(self, window: Window) -> (Option<Cause>, f64) {
        let Some(slack) = self.slack else { return (None, 0.0) };
        let change = slack - window.headroom;
        match self.clipped {
            0 if self.could_wrap => (Some(Cause::TooLarge), change.min(-1.0)),
            0 => ((slack > window.depth).then_some(Cause::TooSmall), change),
            1 => (Some(Cause::Clipped(1)), change),
            // The largest of them lies above their mean logarithm.
            devices => (Some(Cause::Clipped(devices)), change - 2.0),
        }
    }
}
