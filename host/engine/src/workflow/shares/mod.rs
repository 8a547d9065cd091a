//! Files of shares, and one operation on the tensors of files. For more, build an
//! [`mpc::Program`](crate::mpc::Program).

mod compute;
mod encoding;
mod files;
mod job;
mod party;
mod plan;
mod results;
mod splitting;

use smart_default::SmartDefault;

pub use self::compute::Computation;
use self::encoding::Stated;
pub use self::job::{Job, Operation, Reveal};
pub use self::party::{OperandConfig, OperationConfig, Part, Private};
pub use self::plan::Plan;
pub use self::splitting::{Split, reveal, share};
use super::Progress;

/// How tensors are turned into shares.
#[derive(Clone, SmartDefault)]
pub struct ShareOptions {
    /// 2 to 4; by default 2.
    #[default(2)]
    pub parties: u8,
    /// The fractional bits of fixed-point numbers. By default the precision follows the bound, or without one
    /// the values.
    pub frac_bits: Option<u8>,
    /// A public bound on magnitudes: one, or one for each file. It makes an operation cheaper.
    pub bound: Vec<f32>,
    /// Who is told how far it has come.
    pub progress: Progress,
}

impl ShareOptions {
    /// What is stated of file number `index`.
    fn precision(&self, index: usize) -> Stated {
        Stated {
            frac_bits: self.frac_bits,
            bound: self.bound.get(index).or(self.bound.first()).map(|&bound| bound.into()),
            is_summed: false,
        }
    }
}
