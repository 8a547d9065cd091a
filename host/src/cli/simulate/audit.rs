//! The same sum in the clear, in `f64`, and what the secure one lost against it.

use hushsum::round::Task;
use hushsum::tensor::Tensors;
use serde::Serialize;

use super::Rule;
use crate::cli::console::{Console, count};

/// Warnings of one kind beyond this many are only counted.
const SHOWN_WARNINGS: usize = 5;

pub struct Audit {
    findings: Vec<Finding>,
    /// Each tensor's weighted sum, times `scale`.
    sums: Vec<Vec<f64>>,
    /// A power of two that keeps the sums finite without rounding them.
    scale: f64,
    divisor: f64,
}

/// How one tensor fared.
#[derive(Default, Serialize)]
pub struct Finding {
    pub name: String,
    /// What one ring unit is worth.
    unit: f64,
    clipped: u64,
    nonzero: u64,
    /// Of those, how many were at most half a unit after their weight.
    rounded_to_zero: u64,
    pub max_error: f64,
    /// As a share of the exact result's largest magnitude.
    pub relative_error: f64,
}

pub struct Findings {
    pub tensors: Vec<Finding>,
}

impl Audit {
    pub fn new(task: &Task, weights: &[u32], rule: Rule) -> Self {
        let total: u64 = weights.iter().copied().map(u64::from).sum();
        let scale = 1.0 / total.next_power_of_two() as f64;
        let (findings, sums) = task
            .units(0)
            .map(|(entry, unit)| {
                (
                    Finding { name: entry.name.clone(), unit, ..Finding::default() },
                    vec![0.0; entry.values()],
                )
            })
            .unzip();
        let divisor = scale * if rule == Rule::Mean { total as f64 } else { 1.0 };
        Self { findings, sums, scale, divisor }
    }

    pub fn count(&mut self, tensors: &Tensors, weight: u32, clipped: &[u64]) {
        let tensors = tensors.values().zip(clipped);
        for ((finding, sums), (tensor, clipped)) in
            self.findings.iter_mut().zip(&mut self.sums).zip(tensors)
        {
            finding.clipped += clipped;
            let (weight, scaled_weight) = (f64::from(weight), f64::from(weight) * self.scale);
            for (sum, value) in sums.iter_mut().zip(tensor.values()) {
                *sum += scaled_weight * value;
                let magnitude = (weight * value).abs();
                finding.nonzero += u64::from(magnitude > 0.0);
                finding.rounded_to_zero +=
                    u64::from(magnitude > 0.0 && magnitude <= finding.unit / 2.0);
            }
        }
    }

    pub fn finish(mut self, result: &Tensors) -> Findings {
        for ((finding, sums), tensor) in
            self.findings.iter_mut().zip(&self.sums).zip(result.values())
        {
            let mut largest = 0f64;
            for (sum, found) in sums.iter().zip(tensor.values()) {
                let exact = sum / self.divisor;
                let exact = if tensor.dtype().is_float() { exact } else { exact.round_ties_even() };
                finding.max_error = finding.max_error.max((found - exact).abs());
                largest = largest.max(exact.abs());
            }
            // If the exact result is all zeros, any error is the whole of what came out.
            finding.relative_error = if largest > 0.0 {
                finding.max_error / largest
            } else {
                f64::from(finding.max_error > 0.0)
            };
        }
        Findings { tensors: self.findings }
    }
}

impl Findings {
    pub fn clipped(&self) -> u64 {
        self.tensors.iter().map(|finding| finding.clipped).sum()
    }

    pub fn worst(&self, measure: impl Fn(&Finding) -> f64) -> &Finding {
        let worst = self.tensors.iter().max_by(|a, b| measure(a).total_cmp(&measure(b)));
        worst.expect("a layout has a tensor")
    }

    pub fn warn(&self, console: &Console) {
        self.warn_of(console, "had values clipped", |finding| {
            (finding.clipped > 0).then(|| format!("{} clipped", count(finding.clipped, "value")))
        });
        self.warn_of(console, "lose precision in the same way", |Finding { unit, nonzero, rounded_to_zero, .. }| {
            (2 * rounded_to_zero > *nonzero).then(|| {
                format!(
                    "precision is lost: {}% of its nonzero values round to zero or to noise, as the ring's \
                     step is {unit:.1e}; try a wider --ring, a smaller --clip or a smaller --max-devices",
                    100 * rounded_to_zero / nonzero,
                )
            })
        });
    }

    fn warn_of(
        &self,
        console: &Console,
        the_rest: &str,
        fault: impl Fn(&Finding) -> Option<String>,
    ) {
        let mut faults =
            self.tensors.iter().filter_map(|finding| Some((&finding.name, fault(finding)?)));
        for (name, fault) in faults.by_ref().take(SHOWN_WARNINGS) {
            console.warn(format_args!("tensor {name:?}: {fault}"));
        }
        if let more @ 1.. = faults.count() {
            console
                .warn(format_args!("{more} more of the tensors {the_rest}; --json lists them all"));
        }
    }
}
