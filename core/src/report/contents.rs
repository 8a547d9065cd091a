//! What the reports of one round hold. Devices and servers both work it out here.

use crate::brief::{Brief, Kind};
use crate::layout::{Layout, Role, Span};
use crate::mask::BLOCK;
use crate::ring::Ring;
use crate::task::{Metric, Metrics, Scales, Task, TaskFields, prescales_are_valid};
use crate::wire::Reader;
use crate::{Error, SELF_SCALING};

/// A run of values at one scale: a tensor, a sum, or in format 2 a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Section {
    /// The number of its values.
    pub len: u32,
    /// A metric and an exact sum are buffers.
    pub role: Role,
    /// Where it is summed.
    pub ring: Ring,
    /// The power of two that multiplies it before the task's fractional bits do.
    pub prescale: i16,
    /// `None` if it is only clipped, as in format 1.
    pub scales: Option<Scales>,
}

impl Section {
    /// The number of words that follow its values.
    pub fn tallies(&self) -> usize {
        match self.scales {
            None => 0,
            Some(Scales::Stated) => 1,
            Some(Scales::Following) => super::TALLIES,
        }
    }
}

/// The sections of a round's reports, and what follows them.
#[derive(Clone, Copy, Debug)]
#[repr(C)] // See `Output`.
pub struct Contents<'a> {
    pub(super) task: &'a Task<'a>,
    /// Empty in an evaluation or a sum.
    spans: &'a [Span],
    pub(super) values: u32,
    shift: i8,
    /// A build with fixed scales has no room for it.
    asked: [Asked<'a>; SELF_SCALING as usize],
}

/// What a brief can change.
#[derive(Clone, Copy, Debug)]
struct Asked<'a> {
    /// `None` in a plain round of format 1.
    kind: Option<Kind>,
    /// Whether it is an evaluation under noise, which has no weight, and clips its metrics as the task's values.
    is_bounded: bool,
    prescales: &'a [u8],
    metrics: &'a [u8],
}

impl<'a> Contents<'a> {
    /// For a round that has no brief. The task must have been checked against the layout.
    #[inline(always)]
    pub fn plain(task: &'a Task<'a>, layout: &Layout<'a>, shift: i8) -> Self {
        let (kind, TaskFields { prescales, metrics, .. }) =
            (task.scales().map(|_| Kind::Train), *task.fields());
        Self {
            task,
            spans: layout.spans(),
            values: layout.values(),
            shift,
            asked: [Asked { kind, is_bounded: false, prescales, metrics }; _],
        }
    }

    /// Follows a round's `brief`, unless that takes no reports or does not suit the task.
    #[inline(never)]
    pub fn follow(&mut self, brief: &Brief<'a>) -> Result<(), Error> {
        let asked = self.asked.first_mut().ok_or(Error::WrongRound)?;
        let suits = match brief.kind {
            Kind::Train => asked.kind.is_some() && brief.prescales.len() == asked.prescales.len(),
            Kind::NoisySum => {
                self.task.fields().norm_bound != 0
                    && self.task.check_norm_bound(brief.values).is_ok()
            }
            kind => !kind.is_notice(),
        };
        if !(suits && prescales_are_valid(brief.prescales)) {
            return Err(Error::WrongRound);
        }
        (asked.kind, asked.prescales) = (Some(brief.kind), brief.prescales);
        if brief.kind != Kind::Train {
            (self.spans, self.values) = (&[], brief.values);
            asked.is_bounded = brief.kind == Kind::Evaluate && brief.integers;
            asked.metrics = if brief.kind == Kind::Evaluate { brief.names } else { &[] };
        }
        Ok(())
    }

    #[inline(always)]
    fn kind(&self) -> Option<Kind> {
        self.asked.first()?.kind
    }

    /// Whether the weight and the metrics follow the vector as scalars. Otherwise they end the vector.
    #[inline(always)]
    pub fn has_scalars(&self) -> bool {
        self.kind().is_none()
    }

    #[inline(always)]
    pub(super) fn scalar_bytes(&self) -> usize {
        if self.has_scalars() { 8 * self.task.scalars() } else { 0 }
    }

    /// Tensor number `index`, or the values of a sum.
    #[inline(always)]
    pub(super) fn span(&self, index: usize) -> Option<Span> {
        match self.kind() {
            Some(Kind::Sum) if index == 0 => Some(Span { len: self.values, role: Role::Buffer }),
            Some(Kind::NoisySum) if index == 0 => {
                Some(Span { len: self.values, role: Role::Trained })
            }
            _ => self.spans.get(index).copied(),
        }
    }

    /// Section number `index`.
    #[cfg_attr(feature = "self-scaling", inline(never))]
    #[cfg_attr(not(feature = "self-scaling"), inline(always))]
    pub fn section(&self, index: usize) -> Option<Section> {
        let (ring, span) = (self.task.fields().ring, self.span(index));
        if self.has_scalars() {
            let Span { len, role } = span?;
            let prescale = self.task.prescale(index, role, self.shift)?;
            return Some(Section { len, role, ring, prescale, scales: None });
        }
        let prescale = i16::from_le_bytes(*self.asked.first()?.prescales.as_chunks().0.get(index)?);
        let Span { len, role } = span.unwrap_or(Span { len: 1, role: Role::Buffer });
        let (ring, shift, scales) = match role {
            Role::Trained => (ring, self.shift, self.task.scales()),
            Role::Buffer if self.asked.first()?.is_bounded => (ring, 0, Some(Scales::Stated)),
            Role::Buffer => (Ring::Z64, 0, Some(Scales::Following)),
        };
        Some(Section { len, role, ring, prescale: prescale.wrapping_add(shift.into()), scales })
    }

    /// Tells `each` section where it starts in the vector, and returns the vector's bytes. Words of another
    /// ring than those before them start a new block.
    #[inline(never)]
    pub fn lay_out(&self, each: &mut dyn FnMut(Section, u64)) -> u64 {
        let (mut end, mut last) = (0u64, Ring::Z64);
        let mut place = |ring: Ring, words: u64| {
            let start =
                if ring == last { end } else { (end + BLOCK as u64 - 1) & !(BLOCK as u64 - 1) };
            (end, last) = (start + words * ring.bytes() as u64, ring);
            start
        };
        let mut index = 0;
        while let Some(section) = self.section(index) {
            each(section, place(section.ring, u64::from(section.len) + section.tallies() as u64));
            index += 1;
        }
        if self.ends_in_weight() {
            place(Ring::Z64, 1);
        }
        end
    }

    /// Whether the vector's last word is the weight.
    pub fn ends_in_weight(&self) -> bool {
        !self.has_scalars() && self.max_weight() != 0
    }

    /// The metrics, in order.
    #[inline(always)]
    pub fn metrics(&self) -> impl Iterator<Item = Metric<'a>> + use<'a> {
        Metrics(Reader::new(
            self.asked.first().map_or(self.task.fields().metrics, |asked| asked.metrics),
        ))
    }

    /// The greatest weight of a report; 0 if it has none.
    #[inline(always)]
    pub fn max_weight(&self) -> u32 {
        match self.kind() {
            Some(Kind::Evaluate) if self.asked.first().is_some_and(|asked| !asked.is_bounded) => {
                u32::MAX
            }
            Some(Kind::Sum | Kind::NoisySum) => 0,
            _ => self.task.fields().max_weight,
        }
    }

    /// The task's norm bound, unless that does not apply to this round; then 0.
    #[inline(always)]
    pub fn norm_bound(&self) -> u32 {
        match self.kind() {
            Some(Kind::Evaluate | Kind::Sum) => 0,
            _ => self.task.fields().norm_bound,
        }
    }
}
