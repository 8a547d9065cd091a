//! A privacy budget for each device, and noise that is correlated over the rounds. `docs/privacy.md` has the proof.
//!
//! A task's safeguards state its promise, as if every device joined every round. Its [`Turns`] state a cheaper way
//! to keep the same promise, from which each aggregator works its own noise out.

mod accounts;
mod bound;
mod correlation;
mod spending;
mod statement;
mod terms;

pub use hushsum_core::task::OVER_BOUND;

pub use self::accounts::{Accounts, BOOK, Prices, Turn};
pub use self::bound::find_shift;
pub use self::spending::{Charge, Spending};
pub use self::statement::Statement;
pub(crate) use self::terms::{DROPPED_BITS, Promise, Terms};
pub use self::terms::{Fleet, Turns};
