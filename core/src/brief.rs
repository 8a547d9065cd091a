//! The brief: what a round asks for, if that is not an update at the task's own scales.

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::task::{check_metrics, prescales_are_valid};
use crate::wire::Reader;

/// The most bytes in the name of a sum.
pub const MAX_NAME: usize = 64;

/// What a round is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Devices train the model, and send their update and the task's metrics.
    #[default]
    Train,
    /// Devices try the model, and send only the metrics that the brief names.
    Evaluate,
    /// Devices send values that are no model's, such as counts.
    Sum,
    /// The same within the task's norm bound, and with its noise.
    NoisySum,
    /// A notice: this is the latest model, and the training goes on.
    Latest,
    /// A notice: the training has had all its rounds, and this is its model.
    Done,
    /// A notice: the task's cap on rounds is spent, and this is the last model.
    Spent,
}

impl Kind {
    const ALL: [Self; 7] = {
        use Kind::*;
        [Train, Evaluate, Sum, NoisySum, Latest, Done, Spent]
    };

    /// Whether the round only names a model, and takes no reports.
    pub fn is_notice(self) -> bool {
        matches!(self, Self::Latest | Self::Done | Self::Spent)
    }

    /// Whether it is a sum of either kind.
    pub fn is_sum(self) -> bool {
        matches!(self, Self::Sum | Self::NoisySum)
    }
}

/// A brief's fields, in their order on the wire. A round without a brief has the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Brief<'a> {
    /// What the round is for.
    pub kind: Kind,
    /// How many rounds just before this one asked the same, at scales that did not fit. A device that still
    /// has its answer to one of those sends that again.
    pub attempt: u8,
    /// How many values a sum has; else 0.
    #[serde(with = "postcard::fixint::le")]
    pub values: u32,
    /// Whether a sum's values are integers; or whether an evaluation is *bounded*, as under noise.
    pub integers: bool,
    /// A sum's name; or an evaluation's metrics, written as in a task.
    pub names: &'a [u8],
    /// They take the place of the task's: one for each tensor or for the sum, and one for each metric.
    pub prescales: &'a [u8],
}

impl<'a> Brief<'a> {
    /// Checks all that needs no task.
    #[inline(always)]
    pub(crate) fn read(&mut self, bytes: &'a [u8]) -> Result<(), Error> {
        let mut reader = Reader::new(bytes);
        *self = Self {
            kind: reader.choice(&Kind::ALL),
            attempt: reader.int(1) as u8,
            values: reader.int(4),
            integers: reader.flag(),
            names: reader.list(1),
            prescales: reader.list(1),
        };
        let Self { kind, values, integers, names, prescales, .. } = *self;
        reader.require(prescales_are_valid(prescales) && kind.is_sum() == (values != 0));
        reader.require(matches!(kind, Kind::Evaluate | Kind::Sum) || !integers);
        reader.require(match kind {
            Kind::Train => names.is_empty() && !prescales.is_empty(),
            Kind::Evaluate => check_metrics(names)
                .is_ok_and(|metrics| metrics != 0 && 2 * usize::from(metrics) == prescales.len()),
            Kind::Sum | Kind::NoisySum => {
                (1..=MAX_NAME).contains(&names.len()) && prescales.len() == 2
            }
            _ => names.is_empty() && prescales.is_empty(),
        });
        reader.end().map_err(|_| Error::Malformed)
    }
}
