//! The device's own check of the task's norm bound.

use zeroize::ZeroizeOnDrop;

use crate::task::Task;
use crate::{Error, ct};

/// Adds up the squares of an encoded update in constant time.
#[derive(ZeroizeOnDrop)]
pub struct NormCheck {
    /// The squared bound minus the squares so far.
    remaining: u64,
    /// A mask that stays set once `remaining` has been negative, as it may wrap later.
    exceeded: u32,
}

impl NormCheck {
    /// `None` for a task without a norm bound.
    pub fn new(task: &Task<'_>) -> Option<Self> {
        let bound = task.fields().norm_bound;
        (bound != 0).then(|| Self { remaining: ct::mul_wide(bound, bound), exceeded: 0 })
    }

    /// Counts one word of the 32-bit ring.
    pub fn add(&mut self, word: u32) {
        let negative = ct::top_bit(word);
        let magnitude = (word ^ negative).wrapping_sub(negative);
        self.remaining = self.remaining.wrapping_sub(ct::mul_wide(magnitude, magnitude));
        self.exceeded |= ct::top_bit(ct::halves(self.remaining)[1]);
    }

    /// Reveals whether the update is within the bound, and nothing more.
    pub fn finish(&self) -> Result<(), Error> {
        (!ct::declassify(self.exceeded)).then_some(()).ok_or(Error::NormExceeded)
    }
}
