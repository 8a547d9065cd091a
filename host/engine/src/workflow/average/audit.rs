//! The same sum in the clear, and what the secure one lost against it.

use serde::Serialize;

use super::Of;
use crate::Warning;
use crate::round::Task;
use crate::tensor::{DType, Tensor, Tensors};

/// A result is *coarse* if it is off by more than this share of itself, beyond its type's own rounding.
const TOLERANCE: f64 = 1e-4;

/// One that is off by no more than this counts only if half of its tensor is coarse: trained weights have
/// some values near zero.
const NEGLIGIBLE: f64 = 1e-6;

pub struct Audit {
    tensors: Vec<(Finding, Sum)>,
    /// Of the files counted so far.
    weight: u64,
    /// A power of two that keeps the sums of floats finite without rounding them.
    scale: f64,
}

/// One tensor's weighted sum.
enum Sum {
    Floats(Vec<f64>),
    Integers(Vec<i128>),
}

/// How one tensor fared.
#[derive(Debug, Default, Serialize)]
pub struct Finding {
    /// Its name.
    pub name: String,
    /// What one ring unit is worth.
    unit: f64,
    /// How many of its values were clipped, in all inputs.
    pub clipped: u64,
    nonzero: u64,
    /// Of those, how many were at most half a unit after their weight.
    rounded_to_zero: u64,
    /// Against the exact result.
    pub max_error: f64,
    /// As a share of the exact result's largest magnitude.
    pub max_relative_error: f64,
    /// The first coarse result that is not negligible, after the exact one.
    #[serde(skip)]
    pub(super) wrong: Option<[f64; 2]>,
    /// Whether half of the nonzero results are coarse.
    #[serde(skip)]
    is_coarse: bool,
}

impl Audit {
    pub fn new(task: &Task, units: Vec<f64>, weights: &[u32]) -> Self {
        let total: u64 = weights.iter().copied().map(u64::from).sum();
        let tensors = task.layout().entries().iter().zip(units).map(|(entry, unit)| {
            let sum = match entry.dtype.is_float() {
                true => Sum::Floats(vec![0.0; entry.values()]),
                false => Sum::Integers(vec![0; entry.values()]),
            };
            (Finding { name: entry.name.clone(), unit, ..Finding::default() }, sum)
        });

        Self {
            tensors: tensors.collect(),
            weight: 0,
            scale: 1.0 / total.next_power_of_two() as f64,
        }
    }

    /// `factor` is what a norm bound should scale the floats by.
    pub fn count(&mut self, tensors: &Tensors, weight: u32, factor: f64, clipped: &[u64]) {
        self.weight += u64::from(weight);
        for ((finding, sum), (tensor, clipped)) in
            self.tensors.iter_mut().zip(tensors.values().zip(clipped))
        {
            finding.clipped += clipped;
            match sum {
                Sum::Floats(sums) => {
                    let weight = f64::from(weight) * factor;
                    for (sum, value) in sums.iter_mut().zip(tensor.values()) {
                        *sum += weight * self.scale * value;
                        let magnitude = (weight * value).abs();
                        finding.nonzero += u64::from(magnitude > 0.0);
                        finding.rounded_to_zero +=
                            u64::from(magnitude > 0.0 && magnitude <= finding.unit / 2.0);
                    }
                }
                Sum::Integers(sums) => {
                    for (sum, value) in sums.iter_mut().zip(tensor.integers().into_iter().flatten())
                    {
                        *sum += i128::from(weight) * value;
                        finding.nonzero += u64::from(weight != 0 && value != 0);
                    }
                }
            }
        }
    }

    pub fn finish(self, result: &Tensors, rule: Of) -> Vec<Finding> {
        let Self { tensors, weight, scale } = self;
        let divisor = if rule == Of::Mean { weight } else { 1 };
        let judge = |((mut finding, sum), tensor): ((Finding, Sum), &Tensor)| {
            let mut largest = 0f64;
            let mut note = |exact: f64, error: f64| {
                finding.max_error = finding.max_error.max(error.abs());
                largest = largest.max(exact.abs());
            };
            match sum {
                Sum::Floats(sums) => {
                    let exact = sums.into_iter().map(|sum| sum / (scale * divisor as f64));
                    let (mut nonzero, mut coarse, [share, least]) =
                        (0u64, 0, rounding(tensor.dtype()));
                    for (exact, found) in exact.zip(tensor.values()) {
                        note(exact, found - exact);
                        let error = (found - exact).abs();
                        let is_coarse =
                            exact != 0.0 && error > (TOLERANCE + share) * exact.abs() + least;
                        (nonzero, coarse) =
                            (nonzero + u64::from(exact != 0.0), coarse + u64::from(is_coarse));
                        if is_coarse && error > NEGLIGIBLE {
                            finding.wrong.get_or_insert([exact, found]);
                        }
                    }
                    finding.is_coarse = coarse != 0 && 2 * coarse >= nonzero;
                }
                Sum::Integers(sums) => {
                    for (sum, found) in
                        sums.into_iter().zip(tensor.integers().into_iter().flatten())
                    {
                        // Within a half of the exact mean is as near as an integer gets.
                        let off = (found * i128::from(divisor) - sum) as f64 / divisor as f64;
                        note(sum as f64 / divisor as f64, if off.abs() <= 0.5 { 0.0 } else { off });
                    }
                }
            }
            // If the exact result is all zeros, any error is the whole of what came out.
            finding.max_relative_error = if largest > 0.0 {
                finding.max_error / largest
            } else {
                f64::from(finding.max_error > 0.0)
            };
            finding
        };
        tensors.into_iter().zip(result.values()).map(judge).collect()
    }
}

/// What rounding to a type can cost: a share of a value, and among subnormals at least so much.
fn rounding(dtype: DType) -> [f64; 2] {
    let bits = dtype.fraction_bits().unwrap_or(0);
    let least_exponent = 1 - (dtype.max_finite() >> bits) as i32 / 2;
    [0, least_exponent].map(|exponent| libm::scalbn(1.0, exponent - bits as i32))
}

impl Finding {
    /// Whether its values are too unlike in size for the ring.
    pub(super) fn is_too_coarse(&self) -> bool {
        self.is_coarse || self.wrong.is_some()
    }
}

pub fn warnings(findings: &[Finding]) -> impl Iterator<Item = Warning> {
    let clipped = findings.iter().filter(|finding| finding.clipped > 0);
    let lost = findings.iter().filter(|finding| 2 * finding.rounded_to_zero > finding.nonzero);
    let clipped =
        clipped.map(|it| Warning::Clipped { tensor: it.name.clone(), values: it.clipped });
    clipped.chain(lost.map(|it| Warning::PrecisionLost {
        tensor: it.name.clone(),
        percent: 100 * it.rounded_to_zero / it.nonzero,
        step: it.unit,
    }))
}
