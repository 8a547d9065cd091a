//! How a training finds its norm bound, from a noisy count of the devices that were above it.

use super::terms::DROPPED_BITS;
use crate::round::Task;

/// Further out, the noise must have misled it.
const MOST_HALVINGS: i8 = 40;

/// How often to halve the task's bound, so that about half of the devices scale their updates down. `history` has
/// each round's mean of [`OVER_BOUND`](hushsum_core::task::OVER_BOUND), and its number of devices.
///
/// Each change leaves some correlated noise in the model for good. So it waits for evidence, and for twice as much
/// each time that it has turned back.
pub fn find_shift(task: &Task, history: impl Iterator<Item = (f64, u32)>) -> i8 {
    let sigma = task.terms().map_or(0.0, |terms| terms.sigma_of_metrics());
    // A bound of 1 is 2^30 units.
    let of_sum = libm::scalbn(sigma, DROPPED_BITS as i32 - 30)
        * (task.fields().aggregators.len() as f64).sqrt();
    let (mut shift, mut last, mut patience, mut evidence) = (0i8, 0, 1.0, 0f64);
    for (mean, devices) in history {
        evidence += mean;
        if evidence.abs() > patience * (0.75 + of_sum / f64::from(devices.max(1))) {
            let step = if evidence > 0.0 { -1 } else { 1 };
            patience *= if step == -last { 2.0 } else { 1.0 };
            (shift, last, evidence) =
                ((shift + step).clamp(-MOST_HALVINGS, MOST_HALVINGS), step, 0.0);
        }
    }
    shift
}
