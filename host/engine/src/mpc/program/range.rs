//! Keeping values in range: what a program may take on trust, and the checks for the rest.
//!
//! Worst cases explode through a deep computation, so it goes by induction. If the operands are within the
//! limit, a product cannot wrap in 128 bits. A check on those wide values then shows that the result is
//! within the limit too.

use hushsum_core::Bound;
use serde::Serialize;

use super::Shared;
use super::node::{Check, Local, Op, Part};
use crate::mpc::algebra::Linear;
use crate::mpc::algebra::checking::ROWS;
use crate::mpc::fixed::{SAFE_RANGE, check_range, clip_at, real, units_of};
use crate::mpc::verdict::Concern;
use crate::mpc::{Error, Share};

/// Two values within this many units add up in the safe range.
pub const MAX_LIMIT: u128 = SAFE_RANGE / 2 - 1;
/// Wide values stay under this many units.
pub const WIDE_RANGE: u128 = (1 << 126) - (1 << 100);
/// So many values share their random sums.
const BLOCK: usize = 512;
/// A random sum of a block is hardly ever this many bits larger than its largest value.
const HEADROOM_BITS: i32 = 7;
/// The bits of a training's bound, in units.
const TRAINING_BITS: u8 = 45;
/// Comparing fewer values than this costs no less.
const FEW: usize = 256;
/// More units than a shift by each party alone can be off.
const SLACK: u128 = 8;

/// What a program relies on.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Trust {
    /// The bounds and the precision that its author has stated.
    Bounds,
    /// That whoever gets its results compares them with a run in the clear.
    Comparison,
    /// That its step is fine enough, as a training does. It checks the range as it runs.
    Precision,
    /// It checks range and precision as it runs.
    Nothing,
}

/// The values that a program is made for.
#[derive(Clone, Copy)]
pub struct Window {
    pub frac_bits: u8,
    pub bound: f64,
}

impl Window {
    /// If none is stated.
    pub const USUAL_BOUND: f64 = 1e6;
    /// With more, a weight's further bits would not fit.
    pub const MAX_FRAC_BITS: u8 = 57;

    /// The finest in which all values may reach `bound`. Single ones may be over a hundred times as large.
    pub fn up_to(bound: f64) -> Self {
        let frac_bits = 61 - HEADROOM_BITS - libm::frexp(bound).1;
        Self { frac_bits: frac_bits.clamp(0, Self::MAX_FRAC_BITS.into()) as u8, bound }
    }

    /// If none is stated for a training.
    pub const TRAINING_BOUND: f64 = 8192.0;

    /// It leaves room for a sum of two million products, such as the gradient of a filter is.
    pub fn for_training(bound: f64) -> Result<Self, Error> {
        if !(1.0..=1e7).contains(&bound) {
            return Err(Error::Setting(format!(
                "the bound of a training is 1 to 1e7, and not {bound}"
            )));
        }
        Ok(Self::for_training_at(TRAINING_BITS - libm::frexp(bound.next_down()).1 as u8))
    }

    /// Whether a training at its precision can take the `share` as it is.
    pub fn fits_training(share: &Share) -> bool {
        share.frac_bits() <= TRAINING_BITS
            && u128::from(share.units()) <= Self::for_training_at(share.frac_bits()).limit()
    }

    pub fn for_training_at(frac_bits: u8) -> Self {
        Self { frac_bits, bound: libm::ldexp(1.0, i32::from(TRAINING_BITS) - i32::from(frac_bits)) }
    }

    pub(super) fn limit(self) -> u128 {
        (libm::ldexp(self.bound, i32::from(self.frac_bits) + HEADROOM_BITS).ceil() as u128)
            .min(MAX_LIMIT)
    }
}

impl<'p> Shared<'p> {
    /// States that no magnitude in it is above `bound`, with the rounding so far counted in. Unless that is
    /// known already, the run checks each value, and ends with a [verdict](Error::is_verdict) if it is false.
    pub fn within(self, bound: f64) -> Result<Self, Error> {
        let units = units_of(clip_at(bound)?, self.program.frac_bits);
        if units >= self.units() {
            return self.checked();
        }
        check_range(self.what(), units, self.program.frac_bits)?;
        Ok(self.encoded()?.held_to(units.min(MAX_LIMIT), true))
    }

    /// Within the program's limit, unless that is for its author to show.
    pub(crate) fn confined(self) -> Self {
        if self.program.trust == Trust::Bounds {
            self
        } else {
            self.held_to(self.program.limit, false)
        }
    }

    /// Within a `limit` that is below the program's, and so leaves random sums no room.
    pub(super) fn lowered_to(self, limit: u128) -> Self {
        let below = Bound::new(
            (real(limit, self.program.frac_bits.wrapping_add_signed(self.finer)) as f32)
                .next_down(),
        )
        .ok();
        let lowered = self.edit(|node| {
            // Its owner can see for itself.
            if let (Op::Input { part: Part::Words { clip, .. }, .. }, Some(_), Some(below)) =
                (&mut node.op, node.owner, below)
                && node.bound > limit
            {
                (*clip, node.bound) = (below, limit);
            }
        });
        lowered.held_to(limit, limit < self.program.limit / 4 * 3)
    }

    pub(super) fn held_to(self, limit: u128, is_exact: bool) -> Self {
        let before = self.units();
        if before <= limit || self.read(|node| matches!(node.op, Op::Numbers(_))) {
            return self;
        }
        let check = (self.program.trust != Trust::Comparison).then_some(Check::Range {
            before,
            limit,
            is_exact,
        });
        self.edit(|node| node.checks.extend(check)).tighten(limit)
    }

    /// The run fails unless it has the same values as `other`.
    pub(crate) fn equal_to(self, other: Self) -> Result<Self, Error> {
        let gaps = (self - other)?;
        self.defined_unless(gaps.outside(self.program.word(0)?, gaps.units() + 1)?)
    }

    /// A copy whose use fails the run, unless there are no `strays`: flags for the values that it is not defined for.
    pub(super) fn defined_unless(self, strays: Self) -> Result<Self, Error> {
        let check = Check::Zero { count: strays.total()?.node, concern: Concern::Domain };
        let copy = self.program.push(
            self.what(),
            Op::Linear(Linear::Reshape),
            &[self],
            self.shape(),
            self.units(),
        )?;
        Ok(copy.edit(|node| {
            node.checks.extend((self.program.trust != Trust::Comparison).then_some(check))
        }))
    }

    /// Carries a [`Check::Range`] out: the result is 0 if it holds, and else positive.
    pub(super) fn count_beyond(
        self,
        before: u128,
        limit: u128,
        is_exact: bool,
    ) -> Result<Self, Error> {
        // In its word, a product that has wrapped can land in range again.
        let Some((bits, wide)) = self
            .read(|node| Some((node.narrowed_by()?, node.operands[0])))
            .filter(|_| !is_exact || before >= SAFE_RANGE)
        else {
            return self.summarised(before, is_exact)?.count_outside(limit);
        };
        let wide = self.program.at(wide);
        let rough = if is_exact { limit + limit / 2 + SLACK } else { limit };
        let count = wide
            .summarised(wide.units(), is_exact)?
            .count_outside((rough << bits).min(WIDE_RANGE))?;
        match is_exact {
            true => count.plus(self.summarised(rough + 1, true)?.count_outside(limit)?),
            false => Ok(count),
        }
    }

    /// Values of which one is almost surely as large as its own largest, and their bound.
    fn summarised(self, bound: u128, is_exact: bool) -> Result<Bounded<'p>, Error> {
        if is_exact || self.values() <= FEW {
            return Ok(Bounded(self, bound));
        }
        let ring = if self.is_wide() { u128::MAX / 2 } else { u64::MAX as u128 / 2 };
        Ok(Bounded(self.project(BLOCK, true)?, bound.saturating_mul(BLOCK as u128).min(ring)))
    }

    /// [`ROWS`] random sums for each `block` of its values.
    pub(super) fn project(self, block: usize, signed: bool) -> Result<Self, Error> {
        self.project_onto(ROWS, block, signed)
    }

    pub(super) fn project_onto(
        self,
        rows: usize,
        block: usize,
        signed: bool,
    ) -> Result<Self, Error> {
        let (block, is_wide) = (block.min(self.values()).max(1), self.is_wide());
        let shape = vec![self.values().div_ceil(block) * rows];
        Ok(self
            .local(Local::Project { block, rows, signed }, shape, 0)?
            .edit(|node| node.is_wide = is_wide))
    }

    /// For each value, 0 if it is within `limit` modulo 2^63, and else 1 or 2. `reach` is above the sum of
    /// both magnitudes, if that is known to be less.
    pub(super) fn outside(self, limit: Self, reach: u128) -> Result<Self, Error> {
        let side =
            |linear| limit.combine_words(linear, self, reach.min(SAFE_RANGE - 1))?.is_negative();
        side(Linear::Add)?.plus(side(Linear::Subtract)?)
    }
}

/// A tensor whose magnitudes are at most so many units.
struct Bounded<'p>(Shared<'p>, u128);

impl<'p> Bounded<'p> {
    /// A comparison sees 63 bits, so it takes a larger value from the top down. The limit holds to a
    /// millionth, and exactly for words.
    fn count_outside(self, limit: u128) -> Result<Shared<'p>, Error> {
        let (Self(values, mut bound), mut counts) = (self, Vec::new());
        loop {
            let (bits, is_wide) = (128 - bound.leading_zeros() as u8, values.is_wide());
            let shift = bits.saturating_sub(62 - u8::from(is_wide)).min(65);
            let is_fine = is_wide && limit >> shift >= 1 << 23;
            let part = match (shift, is_fine) {
                (0, _) => limit,
                (_, true) => (limit >> shift) - SLACK,
                _ => (limit >> shift) + SLACK,
            };
            let (window, reach) = (values.shifted(shift)?, (bound >> shift) + part + SLACK);
            counts.push(
                window.outside(values.program.word(part.min(MAX_LIMIT) as i64)?, reach)?.total()?,
            );
            if shift == 0 || is_fine {
                return Shared::stack(&counts)?.total();
            }
            bound = (part + SLACK) << shift;
        }
    }
}
