//! What sample updates say about a task: its scales, and what those would lose.

use hushsum_core::Bound;
use hushsum_core::layout::Role;
use hushsum_core::task::UpdateKind;

use super::{Range, Source};
use crate::round::{Entry, Layout, Peaks, Plan, Scales, Task};
use crate::tensor::{Tensor, Tensors};
use crate::{Context, Error, ErrorKind, Result, Warning};

/// The Euclidean norm to which devices scale a longer update down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NormBound {
    /// The [median](median_norm) of the samples' norms.
    Auto,
    /// In the model's units.
    Given(f64),
}

/// How far later values may exceed the samples. A buffer drifts as training goes on.
const TRAINED_HEADROOM: f64 = 4.0;
const BUFFER_HEADROOM: f64 = 16.0;

/// Without a sample, an update is first taken to be this share of its tensor's peak, and that of a tensor of
/// zeros to reach so far. A wrong guess costs one repeat.
const USUAL_SHARE: f64 = 1.0 / 16.0;
const USUAL_UPDATE: f64 = 1.0 / 8.0;

/// The peaks for a `plan`: bounds with room to grow, or where scales follow the values, first guesses. The model
/// is a sample too, of every tensor that travels as its value.
pub fn peaks(
    layout: &Layout,
    (model, name): (&Tensors, &Source),
    samples: &[Source],
    plan: &Plan,
    buffer_clip: Option<f32>,
) -> Result<Peaks> {
    let (mut peaks, scales) = (Peaks::default(), plan.scales());
    let mut observe = |name: &String, tensor: &Tensor| {
        let tensor = if scales.is_some() { tensor.finite().into_owned() } else { tensor.clone() };
        peaks.observe(&Tensors::from([(name.clone(), tensor)]))
    };
    for entry in layout.entries() {
        if entry.role == Role::Buffer || plan.update == UpdateKind::Weights {
            observe(&entry.name, &model[&entry.name]).at(name)?;
        }
    }
    for source in samples {
        read(layout, source)?
            .iter()
            .try_for_each(|(name, tensor)| observe(name, tensor))
            .at(source)?;
    }
    let buffer_clip = buffer_clip.map(Bound::new).transpose().at("option `buffer_clip`")?;
    for Entry { name, role, .. } in layout.entries().iter().filter(|entry| entry.dtype.is_float()) {
        match (role, scales, buffer_clip) {
            (Role::Buffer, _, Some(clip)) => peaks.set(name, clip.get().into()),
            (Role::Buffer, None, None) => peaks.widen(name, BUFFER_HEADROOM),
            (Role::Buffer, Some(_), None) => (),
            (Role::Trained, Some(Scales::Following), _) if peaks.of(name) == 0.0 => {
                let share = model[name].finite().peak()? * USUAL_SHARE;
                peaks.set(name, if share > 0.0 { share } else { USUAL_UPDATE });
            }
            (Role::Trained, Some(Scales::Following), _) => (),
            (Role::Trained, ..) => peaks.widen(name, TRAINED_HEADROOM),
        }
    }
    Ok(peaks)
}

pub fn norm_bound(bound: NormBound, layout: &Layout, samples: &[Source]) -> Result<f64> {
    if let NormBound::Given(bound) = bound {
        return Ok(bound);
    }
    let norms = samples.iter().map(|source| Ok(norm(read(layout, source)?.values())));
    let median = median_norm(norms.collect::<Result<_>>()?);
    median.ok_or(Error::new(
        ErrorKind::Options,
        "option `norm_bound` auto needs option `sample`, with finite updates that are not zeros",
    ))
}

/// Names each tensor of which the task would clip some values, or round most to zero.
pub fn warnings(task: &Task, samples: &[Source]) -> Result<Vec<Warning>> {
    let mut warnings = Vec::new();
    let mut counts = vec![[0u64; 3]; task.layout().entries().len()];
    for source in samples {
        let sample = read(task.layout(), source)?;
        for ([nonzero, lost, clipped], Range { entry, clip, step }) in
            counts.iter_mut().zip(task.ranges())
        {
            let values = sample.get(&entry.name).into_iter().flat_map(Tensor::values);
            for magnitude in values.map(f64::abs).filter(|&x| x != 0.0) {
                *nonzero += 1;
                *lost += u64::from(magnitude <= step / 2.0);
                *clipped += u64::from(magnitude > clip);
            }
        }
    }
    for ([nonzero, lost, clipped], Range { entry, clip, step }) in
        counts.into_iter().zip(task.ranges())
    {
        let tensor = || entry.name.clone();
        if clipped != 0 && task.norm_bound().is_none() {
            warnings.push(Warning::SampleClipped { tensor: tensor(), values: clipped, clip });
        }
        if 2 * lost > nonzero {
            warnings.push(Warning::SampleTooFine { tensor: tensor(), lost, nonzero, step });
        }
    }
    Ok(warnings)
}

/// The layout's tensors, though buffers may be missing. Any others are frozen.
pub fn read(layout: &Layout, source: &Source) -> Result<Tensors> {
    let mut tensors = source.read_for(layout)?.tensors;
    let is_needed =
        |entry: &&Entry| entry.role == Role::Trained || tensors.contains_key(&entry.name);
    for entry in layout.entries().iter().filter(is_needed) {
        entry.find(&tensors).at(source)?;
    }
    tensors
        .retain(|name, _| layout.entries().binary_search_by(|entry| entry.name.cmp(name)).is_ok());
    Ok(tensors)
}

/// The Euclidean norm of all values together.
pub fn norm<'a>(tensors: impl Iterator<Item = &'a Tensor> + Clone) -> f64 {
    let values = || tensors.clone().flat_map(Tensor::values);
    // Measured against the peak, no square overflows.
    let peak = values().fold(f64::MIN_POSITIVE, |peak, x| peak.max(x.abs()));
    peak * values().map(|x| (x / peak).powi(2)).sum::<f64>().sqrt()
}

/// What [`NormBound::Auto`] stands for, given the norms of sample updates: half of those keep their length.
pub fn median_norm(mut norms: Vec<f64>) -> Option<f64> {
    norms.sort_by(f64::total_cmp);
    norms.get(norms.len() / 2).copied().filter(|norm| (1e-37..1e38).contains(norm))
}
