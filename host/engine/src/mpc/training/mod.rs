//! Weights that stay shared from step to step, with their optimizer and their checkpoints.

mod checkpoints;
mod optimizer;
mod weights;

pub use self::checkpoints::Checkpoints;
pub use self::optimizer::Optimizer;
pub use self::weights::Weights;
