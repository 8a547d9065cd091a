//! The one word in which a run says whether its checks have held, and if not, which failed first.

use serde::Serialize;

/// What a check is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Concern {
    /// A function is given a value for which it is not defined.
    Domain = 0,
    Overflow = 1,
    Precision = 2,
    /// An input comes from a run that failed.
    Inherited = 3,
}

/// A check that has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finding {
    pub concern: Concern,
    /// Its place in the program.
    pub node: usize,
}

impl Finding {
    pub fn word(self) -> i64 {
        4 * self.node as i64 + self.concern as i64
    }

    /// `None` if all checks have held.
    pub fn of(verdict: u64) -> Option<Self> {
        let concern = match verdict % 4 {
            0 => Concern::Domain,
            1 => Concern::Overflow,
            2 => Concern::Precision,
            _ => Concern::Inherited,
        };
        (verdict != 0).then_some(Self { concern, node: (verdict / 4) as usize })
    }
}
