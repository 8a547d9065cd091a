//! From a round's sum back to what the nodes have answered with.

use super::forms::{CHANGE, METRIC, VALUE, is_base};
use crate::round::Aggregate;
use crate::tensor::{Tensor, Tensors};
use crate::{Result, bail};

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
            let entry = &sum.entry;
            let as_f64 = || Tensor::new(&entry.shape, &Vec::from_iter(sum.values(weight)));
            if let Some(name) = entry.name.strip_prefix(METRIC) {
                metrics.insert(name.into(), as_f64()?);
            } else if let Some(name) = entry.name.strip_prefix(VALUE) {
                tensors.insert(
                    name.into(),
                    if entry.dtype.is_float() { sum.mean(weight)? } else { as_f64()? },
                );
            } else if let Some(name) = entry.name.strip_prefix(CHANGE) {
                let Some(base) = model.get(name).filter(|base| is_base(base, entry)) else {
                    bail!(
                        Damaged,
                        "the nodes have sent a change of {name:?}, which the model lacks"
                    );
                };
                let (constants, finite) = (base.not_finite(), base.finite());
                let moved =
                    finite.values().zip(sum.values(weight)).map(|(base, change)| base + change);
                let moved = Tensor::from_f64(entry.dtype, &entry.shape, moved)?;
                tensors.insert(name.into(), moved.with_at(&constants, Some(base)).into_owned());
            }
        }
        Ok(Self { tensors, metrics, weight: weight.get(), note, nodes, unlike })
    }
}
