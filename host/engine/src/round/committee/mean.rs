//! From a round's sum back to what the nodes have answered with.

use super::{METRIC, TENSOR, base_of};
use crate::Result;
use crate::round::Aggregate;
use crate::tensor::{Tensor, Tensors};

/// The weighted mean of the nodes' [`Answer`](super::Answer)s.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mean {
    /// Floats keep their type, and the mean of integers is an `f64`.
    pub tensors: Tensors,
    /// As `f64`.
    pub metrics: Tensors,
    /// The sum of the weights.
    pub weight: u64,
    /// That of one answer.
    pub note: String,
    /// Who is in it.
    pub nodes: Vec<u64>,
    /// Who is not, since their answer has other tensors or metrics than most.
    pub unlike: Vec<u64>,
}

impl Mean {
    pub(super) fn of(
        aggregate: &Aggregate,
        model: &Tensors,
        note: String,
        [nodes, unlike]: [Vec<u64>; 2],
    ) -> Result<Self> {
        let (weight, mut tensors, mut metrics) =
            (aggregate.usable_weight()?, Tensors::new(), Tensors::new());
        for sum in aggregate.tensors() {
            let (entry, values) = (&sum.entry, sum.values(weight));
            if let (Some(name), [2, shape @ ..]) =
                (entry.name.strip_prefix(METRIC), &entry.shape[..])
            {
                let values = Vec::from_iter(values);
                let (means, flags) = values.split_at(values.len() / 2);
                let means = means
                    .iter()
                    .zip(flags)
                    .map(|(&mean, &flag)| if flag == 0.0 { mean } else { f64::NAN });
                metrics.insert(name.into(), Tensor::new(shape, &Vec::from_iter(means))?);
                continue;
            }
            let mean = match base_of(entry, model) {
                Some(base) => {
                    let (constants, finite) = (base.not_finite(), base.finite());
                    let moved = finite.values().zip(values).map(|(base, change)| base + change);
                    let moved = Tensor::from_f64(entry.dtype, &entry.shape, moved)?;
                    moved.with_at(&constants, Some(base)).into_owned()
                }
                None if entry.dtype.is_float() => sum.mean(weight)?,
                None => Tensor::new(&entry.shape, &Vec::from_iter(values))?,
            };
            tensors.insert(entry.name.strip_prefix(TENSOR).unwrap_or(&entry.name).into(), mean);
        }
        Ok(Self { tensors, metrics, weight: weight.get(), note, nodes, unlike })
    }
}
