//! Files of shares, and one operation on the tensors of files. For more, build an
//! [`mpc::Program`](crate::mpc::Program).

mod compute;
pub(super) mod files;
mod job;
mod party;
mod splitting;

use smart_default::SmartDefault;

pub use self::compute::Computation;
pub use self::job::{Job, Operation, Plan, Reveal};
pub use self::party::{OperandConfig, OperationConfig, Part, Private};
pub use self::splitting::{Split, reveal, share};
use super::Progress;

/// How tensors are turned into shares.
#[derive(Clone, SmartDefault)]
pub struct ShareOptions {
    /// 2 to 4; by default 2.
    #[default(2)]
    pub parties: u8,
    /// The fractional bits of the fixed-point numbers; by default 16.
    #[default(16)]
    pub frac_bits: u8,
    /// A public bound on magnitudes: one, or one for each file. By default the next power of two above each
    /// tensor.
    pub bound: Vec<f32>,
    /// Who is told how far it has come.
    pub progress: Progress,
}

impl ShareOptions {
    /// The fractional bits and the bound of file number `index`.
    fn precision(&self, index: usize) -> (u8, Option<f64>) {
        (self.frac_bits, self.bound.get(index).or(self.bound.first()).map(|&bound| bound.into()))
    }
}
