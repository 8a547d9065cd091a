//! From what a device has trained to what its task wants.

use hushsum_core::layout::Role;
use hushsum_core::task::UpdateKind;

use super::{Source, norm};
use crate::round::{self, Error, Kind, Layout, Ring, Round, Task, Update};
use crate::tensor::{DType, Tensor, TensorFile, Tensors};
use crate::{Context, Result, Warning, bail, ensure};

/// Twice as far, in squares.
const FAR: f64 = 4.0;

/// What a device has made of a round's model.
#[derive(Clone, Debug)]
pub struct Submission {
    /// The trained model, or in a task of gradients the gradient, or the device's part of a sum. An evaluation
    /// needs none.
    pub trained: Option<Source>,
    /// What was fetched for the round. Only a training in a task of weights can do without.
    pub base: Option<Source>,
    /// `trained` is already the trained model minus `base`.
    pub is_delta: bool,
    /// `trained` is the trained model, even if it is nearer to zero than to `base`.
    pub is_model: bool,
    /// How much it counts. By default 1, but a task with a greatest weight needs it. With 0 the device abstains.
    pub weight: Option<u32>,
    /// The value of each metric that the round asks for.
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
        Self {
            trained: Some(trained),
            base,
            is_delta: false,
            is_model: false,
            weight: None,
            metric: Vec::new(),
        }
    }

    /// Checks it, and subtracts the base where the task wants a delta. `find_round` is given the base, and
    /// says which round that is for.
    pub fn prepare(
        mut self,
        layout: &Layout,
        find_round: impl FnOnce(Option<&TensorFile>) -> Result<(Task, Round)>,
    ) -> Result<Prepared> {
        let base = self.base.as_ref().map(|base| base.read_for(layout)).transpose()?;
        let ((task, round), mut warnings) = (find_round(base.as_ref())?, Vec::new());
        let (kind, number) = (round.kind(), round.number());
        ensure!(
            Refused,
            !kind.is_notice(),
            "option `base` is {}, for which no round wants a report",
            if kind == Kind::Latest {
                "the latest model"
            } else {
                "the final model of a training that is over"
            }
        );
        ensure!(
            Options,
            base.is_some() || (kind == Kind::Train && task.fields().update == UpdateKind::Weights),
            "an update counts only for the model that it was made from; give the fetched one with option `base`"
        );
        let base = base.map(|base| base.tensors);
        if let Some((base, name)) = base.as_ref().zip(self.base.as_ref()).filter(|_| !kind.is_sum())
        {
            ensure!(
                Input,
                layout.digest_of(base).at(name)? == round.model(),
                "{name}: this is not the model of round {number}; fetch that, and train again"
            );
        }
        let tensors = match (self.trained.take(), round.sum_name()) {
            _ if kind == Kind::Evaluate => Tensors::new(),
            (None, _) if self.weight == Some(0) => Tensors::new(),
            (None, _) => {
                bail!(Options, "round {number} is no evaluation, so it needs the file to report")
            }
            (Some(values), Some(_)) => summands(&values, &round).at(&values)?,
            (Some(trained), None) => self.update(trained, base.as_ref(), &task, &mut warnings)?,
        };
        let weight = match (task.contents(&round)?.max_weight(), self.weight) {
            (_, Some(0)) => 0,
            (0, None | Some(1)) => 1,
            (0, Some(_)) if kind.is_sum() => {
                bail!(Options, "option `weight`: a sum has no weights")
            }
            (0, Some(_)) => bail!(Options, "option `weight`: this task has no weights"),
            (most, None) if kind == Kind::Train && task.max_weight().is_some() => {
                bail!(Options, "this task needs option `weight`, from 0 to {most}")
            }
            (most, Some(weight)) if weight > most => {
                bail!(Options, "option `weight`: this task's maximum is {most}")
            }
            (_, weight) => weight.unwrap_or(1),
        };
        let bound = match kind {
            Kind::Train => {
                task.norm_bound().map(|bound| libm::scalbn(bound, -i32::from(round.shift())))
            }
            Kind::NoisySum => Some(f64::from(task.fields().norm_bound) * task.units_in(&round)?[0]),
            _ => None,
        };
        let scaled = bound.map(|bound| [norm(tensors.values()), bound]);
        let scaled = scaled.filter(|[norm, bound]| norm > bound && norm.is_finite());
        if kind == Kind::Train && task.core().scales().is_none() {
            for (name, metric) in task.metric_names().zip(task.core().metrics()) {
                let bound = metric.bound.get();
                if self.metric.iter().any(|(given, value)| *given == name && value.abs() > bound) {
                    warnings.push(Warning::MetricClipped { metric: name.into(), bound });
                }
            }
        }
        // The collector picks what to evaluate, so a device may offer more.
        let (mut metrics, wanted) = (self.metric.clone(), task.metrics_in(&round));
        metrics.retain(|(name, _)| kind == Kind::Train || wanted.contains(name));
        if weight != 0 {
            let given = Vec::from_iter(metrics.iter().map(|(name, value)| (&**name, *value)));
            round::metrics(&wanted, &given, (0, 0.0))?;
            if let Some((name, _)) = given.iter().find(|(_, value)| !value.is_finite()) {
                bail!(Input, "metric {name:?} is NaN or infinite");
            }
            let unfit = tensors.iter().find(|(_, tensor)| !tensor.not_finite().is_empty());
            unfit.map_or(Ok(()), |(name, _)| Err(Error::NotFinite(name.clone())))?;
        }
        Ok(Prepared { task, round, scaled, warnings, tensors, weight, metrics })
    }

    /// The layout's tensors, as a round of training wants them.
    fn update(
        &self,
        source: Source,
        base: Option<&Tensors>,
        task: &Task,
        warnings: &mut Vec<Warning>,
    ) -> Result<Tensors> {
        let (is_delta, is_model, layout) = (self.is_delta, self.is_model, task.layout());
        let (mut tensors, trained) = (read(&source, layout)?, &source.to_string());
        // Unless the caller has kept a clone, the delta can now take the place of the model.
        drop(source);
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
        if let Some(base) = base {
            let base = match task.core().scales() {
                Some(_) => &without_constants(&mut tensors, base).at(trained)?,
                None => base,
            };
            let [from_zero, from_model] = squared_distances(&tensors, base, layout);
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
                is_a_change || is_model || from_model <= FAR * from_zero || from_zero.is_nan(),
                "{trained}: this looks like a change to the model, and not like a trained one; {advice}"
            );
            if kind == UpdateKind::Delta && !is_delta {
                subtract(task, &mut tensors, base);
            }
        }
        Ok(tensors)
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

/// The layout's tensors and no others. It refuses what lacks any.
fn read(source: &Source, layout: &Layout) -> Result<Tensors> {
    let mut tensors = source.read_for(layout)?.tensors;
    layout.entries().iter().try_for_each(|entry| entry.find(&tensors).map(drop)).at(source)?;
    Ok(layout.entries().iter().filter_map(|entry| tensors.remove_entry(&entry.name)).collect())
}

/// Where the `base` is not finite, as a mask of `-inf` is, the model stays as it is, and zeros are sent. Returns
/// the base with zeros there too.
fn without_constants(tensors: &mut Tensors, base: &Tensors) -> Result<Tensors> {
    let mut finite = Tensors::new();
    for (name, tensor) in tensors {
        let places = base[name].not_finite();
        if !places.is_empty() {
            let is_kept = |(own, base): (f64, f64)| {
                base.is_finite() || own == base || own == 0.0 || own.is_nan()
            };
            ensure!(
                Input,
                tensor.values().zip(base[name].values()).all(is_kept),
                "tensor {name:?}: a value that is not finite in the model must stay as it is"
            );
            *tensor = tensor.with_at(&places, None).into_owned();
        }
        finite.insert(name.clone(), base[name].with_at(&places, None).into_owned());
    }
    Ok(finite)
}

/// A device's part of a sum, as the integers or the floats that its `round` wants.
fn summands(source: &Source, round: &Round) -> Result<Tensors> {
    let convert = |(name, tensor): (&String, &Tensor)| {
        let tensor = match (round.brief().integers, tensor.dtype().is_float()) {
            (true, true) => {
                ensure!(
                    Input,
                    tensor.values().all(|value| value.fract() == 0.0),
                    "the sum is of integers, and these are not all whole"
                );
                Tensor::from_f64(DType::I64, tensor.shape(), tensor.values())?
            }
            (false, false) => Tensor::from_f64(DType::F64, tensor.shape(), tensor.values())?,
            _ => tensor.clone(),
        };
        Ok((name.clone(), tensor))
    };
    source.read()?.tensors.iter().map(convert).collect()
}

/// Of the trained `tensors`: from zero, where a change lies, and from `model`, where a trained one does.
fn squared_distances(tensors: &Tensors, model: &Tensors, layout: &Layout) -> [f64; 2] {
    let trained = layout.entries().iter().filter(|entry| entry.role == Role::Trained);
    let pairs =
        trained.flat_map(|entry| tensors[&entry.name].values().zip(model[&entry.name].values()));
    pairs.fold([0.0; 2], |[a, b], (value, model)| [a + value * value, b + (value - model).powi(2)])
}

/// Buffers travel as their values.
fn subtract(task: &Task, tensors: &mut Tensors, base: &Tensors) {
    let is_wide = task.fields().ring == Ring::Z64;
    for entry in task.layout().entries().iter().filter(|entry| entry.role == Role::Trained) {
        let trained = tensors.remove_entry(&entry.name);
        tensors.extend(trained.map(|(name, own)| (name, own.minus(&base[&entry.name], is_wide))));
    }
}
