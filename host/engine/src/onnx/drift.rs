//! A run on shares against the same run in the clear, by an interpreter that shares no code with the lowering.

use std::collections::HashMap;

use super::error::{Error, Result, in_node, invalid, require};
use super::graph::named;
use super::plan::ordered;
use super::reference::{self, Array};
use super::{Answer, Plan};
use crate::mpc::Concern;
use crate::tensor::Tensors;

/// An output may be off by this share of its largest value.
const OUTPUT_TOLERANCE: f64 = 1.0 / 1024.0;
/// A layer has drifted once its error is above this share of its largest value.
const LAYER_TOLERANCE: f64 = 0.01;
/// And above this, so that a layer of zeros may round.
const SLACK: f64 = 1e-5;
/// A layer whose peak is under so many steps may be what spoilt an output.
const FAINT_STEPS: f64 = 1e5;

/// How one layer fared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Drift {
    /// Its largest magnitude in the clear.
    pub peak: f64,
    /// Its largest error on shares.
    pub max_error: f64,
    /// Whether that is over a hundredth of the peak, and over 1e-5.
    pub is_large: bool,
}

impl Drift {
    /// For each layer of a [traced](Plan::traced) `plan`, given its `inputs` and its `answer`.
    pub fn of(plan: &Plan, inputs: &Tensors, answer: &Answer) -> Result<Vec<Self>> {
        let layers = plan.layers.iter().enumerate();
        let layers = layers
            .flat_map(|(index, layer)| layer.results.iter().map(move |name| (&**name, index)));
        let traces = &answer.numbers[plan.model.outputs().len().min(answer.numbers.len())..];
        require!(
            plan.is_traced && layers.clone().count() == traces.len(),
            "the answer is not that of a traced plan"
        );
        let traces = HashMap::<&str, _>::from_iter(
            layers.zip(traces).map(|((name, index), trace)| (name, (index, trace))),
        );
        let mut drifts = vec![Self::default(); plan.layers.len()];
        run_in_clear(plan, inputs, |name, clear| {
            let Some(&(index, trace)) = traces.get(name) else { return };
            let Self { peak, max_error, .. } = drifts[index];
            let (peak, max_error) = (
                peak.max(peak_of(clear)),
                max_error.max(error_of(clear, &trace.shape, &trace.values)),
            );
            let is_large =
                max_error.is_infinite() || max_error > (LAYER_TOLERANCE * peak).max(SLACK);
            drifts[index] = Self { peak, max_error, is_large };
        })?;
        Ok(drifts)
    }
}

impl Answer {
    /// Refuses it unless each output is within 0.1% of its peak from a run in the clear. That needs the
    /// weights. [`ask`](super::ask) does this itself if they are public and the plan is not traced.
    pub fn verify(&self, plan: &Plan, inputs: &Tensors) -> Result<()> {
        plan.model.has_weights().then_some(()).ok_or(Error::Withheld)?;
        require!(self.numbers.len() == plan.kept.len(), "the answer is not that of this plan");
        let mut peaks = HashMap::new();
        let expected =
            run_in_clear(plan, inputs, |name, clear| _ = peaks.insert(name, peak_of(clear)))?;
        for ((output, found), clear) in plan.model.outputs().zip(&self.numbers).zip(expected) {
            let (peak, error) = (peak_of(&clear), error_of(&clear, &found.shape, &found.values));
            require!(peak.is_finite(), "output {output:?} is not finite, even in the clear");
            // Integers are exact, as far as an f64 can tell.
            if error
                > peak * if clear.dtype.is_float() { OUTPUT_TOLERANCE } else { 4.0 * f64::EPSILON }
            {
                return Err(cause(plan, &peaks)
                    .unwrap_or(Error::Differs { output: output.into(), share: error / peak }));
            }
        }
        Ok(())
    }
}

/// The first layer that is out of range, or else the faintest.
fn cause(plan: &Plan, peaks: &HashMap<&str, f64>) -> Option<Error> {
    let inputs = plan.model.inputs().map(|name| (format!("input {name:?}"), peaks[name]));
    let layers = plan.layers.iter().filter_map(|layer| {
        let peak = layer.results.iter().map(|name| peaks[&**name]).reduce(f64::max)?;
        Some((format!("node {:?} ({})", layer.name, layer.operator), peak))
    });
    let places = Vec::from_iter(inputs.chain(layers));
    let beyond = places.iter().find(|(_, peak)| *peak > plan.program.widest());
    let faint = places.iter().filter(|(_, peak)| {
        (f64::MIN_POSITIVE..FAINT_STEPS * plan.step()).contains(peak) && plan.step() < 1.0
    });
    let faintest = faint.min_by(|(_, a), (_, b)| a.total_cmp(b));
    let found = beyond
        .map(|place| (Concern::Overflow, place))
        .or(faintest.map(|place| (Concern::Precision, place)));
    found.map(|(concern, (place, peak))| plan.blame(concern, place.clone(), Some(*peak)))
}

/// A NaN must not be passed over.
fn larger(largest: f64, next: f64) -> f64 {
    if next.is_nan() { f64::INFINITY } else { largest.max(next.abs()) }
}

fn peak_of(clear: &Array) -> f64 {
    clear.values.iter().copied().fold(0.0, larger)
}

fn error_of(clear: &Array, shape: &[usize], values: &[f64]) -> f64 {
    let errors = clear.values.iter().zip(values).map(|(clear, found)| clear - found);
    if clear.values.shape() == shape { errors.fold(0.0, larger) } else { f64::INFINITY }
}

/// Shows `observer` every secret value, and returns the outputs.
fn run_in_clear<'p>(
    plan: &'p Plan,
    inputs: &Tensors,
    mut observer: impl FnMut(&'p str, &Array),
) -> Result<Vec<Array>> {
    let (graph, mut arrays) = (&*plan.model.graph, HashMap::new());
    for (port, tensor) in graph.inputs.iter().zip(ordered(&plan.model, inputs)?) {
        let array = Array { dtype: port.dtype().unwrap_or(tensor.dtype()), ..tensor.into() };
        observer(&port.name, &array);
        arrays.insert(&*port.name, array);
    }
    let reads = graph
        .nodes
        .iter()
        .enumerate()
        .flat_map(|(index, node)| named(&node.inputs).map(move |(_, name)| (name, index)));
    let last_uses = HashMap::<&str, usize>::from_iter(
        reads.chain(graph.outputs.iter().map(|port| (&*port.name, usize::MAX))),
    );
    let find = |arrays: &HashMap<&str, Array>, name: &str| match graph.constants.get(name) {
        Some(constant) => constant.read().map(|tensor| Some(Array::from(&tensor))),
        None => Ok(arrays.get(name).filter(|_| !name.is_empty()).cloned()),
    };
    for (index, node) in graph.nodes.iter().enumerate() {
        let inputs: Vec<_> =
            node.inputs.iter().map(|name| find(&arrays, name)).collect::<Result<_>>()?;
        let results = reference::run(node, graph.opset, &inputs)
            .map_err(|cause| invalid!("it cannot be run in the clear: {cause}"));
        named(&node.inputs)
            .filter(|(_, name)| last_uses[name] == index)
            .for_each(|(_, name)| _ = arrays.remove(name));
        for (name, result) in node.outputs.iter().zip(in_node(node, results)?) {
            // Sizes are worked out in the types that the model names, and secrets as precisely as can be.
            let is_secret = graph.secrets.contains(name);
            is_secret.then(|| observer(name, &result));
            arrays.insert(name, if is_secret { result } else { result.rounded() });
        }
    }
    let output = |name: &str| {
        find(&arrays, name)?.ok_or_else(|| invalid!("nothing makes {name:?} in the clear"))
    };
    graph.outputs.iter().map(|port| output(&port.name)).collect()
}
