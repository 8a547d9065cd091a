//! From what a device has trained to what its task wants.

use hushsum_core::layout::Role;
use hushsum_core::task::UpdateKind;

use super::{Source, norm};
use crate::round::{Layout, Round, Task, Update};
use crate::tensor::{Tensor, TensorFile, Tensors};
use crate::{Context, Result, Warning, bail, ensure};

/// Twice as far, in squares.
const FAR: f64 = 4.0;

/// What a device has made of a round's model.
#[derive(Clone, Debug)]
pub struct Submission {
    /// The trained model, or in a task of gradients the gradient.
    pub trained: Source,
    /// The model that it was trained from. Only a task of weights can do without.
    pub base: Option<Source>,
    /// `trained` is already the trained model minus `base`.
    pub is_delta: bool,
    /// `trained` is the trained model, even if it is nearer to zero than to `base`.
    pub is_model: bool,
    /// How much it counts; a task with weights needs it. With 0 the device abstains.
    pub weight: Option<u32>,
    /// The value of each of the task's metrics.
    pub metric: Vec<(String, f32)>,
}

/// A [`Submission`] as its task wants it.
#[non_exhaustive]
pub struct Prepared {
    /// The task.
    pub task: Task,
    /// The round.
    pub round: Round,
    /// The update's norm and the bound, if the report will scale it down.
    pub scaled: Option<[f64; 2]>,
    /// What the device's user should know.
    pub warnings: Vec<Warning>,
    tensors: Tensors,
    weight: u32,
    metrics: Vec<(String, f32)>,
}

impl Submission {
    /// Without a weight or metrics.
    pub fn new(trained: Source, base: Option<Source>) -> Self {
        Self { trained, base, is_delta: false, is_model: false, weight: None, metric: Vec::new() }
    }

    /// Checks it, and subtracts the base where the task wants a delta. `find_round` is given the base, and
    /// says which round that is for.
    pub fn prepare(
        &self,
        layout: &Layout,
        find_round: impl FnOnce(Option<&TensorFile>) -> Result<(Task, Round)>,
    ) -> Result<Prepared> {
        let Self { ref trained, is_delta, is_model, .. } = *self;
        let mut tensors = read(trained, layout)?.tensors;
        let base = self.base.as_ref().map(|base| read(base, layout)).transpose()?;
        let ((task, round), mut warnings) = (find_round(base.as_ref())?, Vec::new());
        let kind = task.fields().update;
        ensure!(Options, !(is_delta && is_model), "option `is_delta` rules out option `is_model`");
        ensure!(
            Options,
            !is_delta || kind == UpdateKind::Delta,
            "option `is_delta`: this task takes no deltas"
        );
        ensure!(
            Options,
            !is_model || kind != UpdateKind::Gradient,
            "option `is_model`: this task takes gradients"
        );
        ensure!(
            Options,
            base.is_some() || kind == UpdateKind::Weights,
            "an update counts only for the model that it was made from; give the fetched one with option `base`"
        );
        if let Some((TensorFile { tensors: base, .. }, name)) = base.zip(self.base.as_ref()) {
            ensure!(
                Input,
                layout.publish(&base).at(name)?.digest() == round.model(),
                "{name}: this is not the model of round {}; fetch that, and train again",
                round.number()
            );
            let [from_zero, from_model] = squared_distances(&tensors, &base, layout);
            let is_a_change = is_delta || kind == UpdateKind::Gradient;
            if is_a_change && from_zero > FAR * from_model {
                warnings.push(Warning::ModelSentAsChange { input: trained.to_string() });
            }
            let advice = match kind {
                UpdateKind::Delta => "say which it is, with option `is_delta` or option `is_model`",
                _ => "this task takes whole models, so give option `is_model` if it is one",
            };
            ensure!(
                Input,
                is_a_change || is_model || from_model <= FAR * from_zero,
                "{trained}: this looks like a change to the model, and not like a trained one; {advice}"
            );
            if kind == UpdateKind::Delta && !is_delta {
                subtract(layout, &mut tensors, &base)?;
            }
        }
        let weight = match (task.fields().max_weight, self.weight) {
            (_, Some(0)) => 0,
            (0, None | Some(1)) => 1,
            (0, Some(_)) => bail!(Options, "option `weight`: this task has no weights"),
            (most, None) => bail!(Options, "this task needs option `weight`, from 0 to {most}"),
            (most, Some(weight)) if weight > most => {
                bail!(Options, "option `weight`: this task's maximum is {most}")
            }
            (_, Some(weight)) => weight,
        };

        let bound = task.norm_bound().map(|bound| libm::scalbn(bound, -i32::from(round.shift())));
        let scaled = bound
            .map(|bound| [norm(layout.entries().iter().map(|entry| &tensors[&entry.name])), bound]);
        let scaled = scaled.filter(|[norm, bound]| norm > bound && norm.is_finite());
        for (name, metric) in task.metric_names().zip(task.core().metrics()) {
            let bound = metric.bound.get();
            if self.metric.iter().any(|(given, value)| *given == name && value.abs() > bound) {
                warnings.push(Warning::MetricClipped { metric: name.into(), bound });
            }
        }
        Ok(Prepared {
            task,
            round,
            scaled,
            warnings,
            tensors,
            weight,
            metrics: self.metric.clone(),
        })
    }
}

impl Prepared {
    /// Has `send` report it, over any transport.
    pub fn with_update<T>(&self, send: impl FnOnce(&Update<'_>) -> T) -> T {
        let metrics = &Vec::from_iter(self.metrics.iter().map(|(name, value)| (&**name, *value)));
        send(&Update {
            metrics,
            ..Update::new(self.round.model(), &self.tensors).weighted(self.weight)
        })
    }
}

/// Refuses what lacks any of the layout's tensors.
fn read(source: &Source, layout: &Layout) -> Result<TensorFile> {
    let file = source.read_for(layout)?;
    layout.entries().iter().try_for_each(|entry| entry.find(&file.tensors).map(drop)).at(source)?;
    Ok(file)
}

/// Of the trained `tensors`: from zero, where a change lies, and from `model`, where a trained one does.
fn squared_distances(tensors: &Tensors, model: &Tensors, layout: &Layout) -> [f64; 2] {
    let trained = layout.entries().iter().filter(|entry| entry.role == Role::Trained);
    let pairs =
        trained.flat_map(|entry| tensors[&entry.name].values().zip(model[&entry.name].values()));
    pairs.fold([0.0; 2], |[a, b], (value, model)| [a + value * value, b + (value - model).powi(2)])
}

/// In f64, where the difference of two nearby floats is exact. Buffers travel as their values.
fn subtract(layout: &Layout, tensors: &mut Tensors, base: &Tensors) -> Result<()> {
    for entry in layout.entries().iter().filter(|entry| entry.role == Role::Trained) {
        let delta = tensors[&entry.name]
            .values()
            .zip(base[&entry.name].values())
            .map(|(value, base)| value - base);
        tensors.insert(entry.name.clone(), Tensor::new(&entry.shape, &Vec::from_iter(delta))?);
    }
    Ok(())
}
