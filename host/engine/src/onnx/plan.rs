//! From a model and its inputs' shapes to a program on shares.

use std::collections::HashMap;

use super::Model;
use super::builder::Builder;
use super::call::Call;
use super::error::{Error, Result, invalid, require};
use super::graph::{Graph, Step, named};
use super::operators::{self, normalisation};
use super::proto::Node;
use super::value::{Known, Value};
use crate::kernel::Kernels;
use crate::mpc::{Fixed, Program};
use crate::tensor::{DType, Tensor, Tensors};

/// What all hosts and the client must agree on, beside the model.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Settings {
    /// 2 to 4.
    pub parties: usize,
    /// The precision of inputs, activations and private weights.
    pub frac_bits: u8,
    /// No input, activation or private weight may be larger. Activations cannot be checked: beyond the
    /// bound, results can be wrong without an error.
    pub bound: f64,
    /// The party that alone has the weights; `None` if they are public.
    pub owner: Option<usize>,
}

impl Settings {
    /// Public weights, 20 fractional bits, and a bound of a million.
    pub fn new(parties: usize) -> Self {
        Self { parties, frac_bits: 20, bound: 1e6, owner: None }
    }

    /// Refuses a bound that leaves no room for a product at this precision.
    pub fn check(self) -> Result<Self> {
        let Self { parties, frac_bits, bound, owner } = self;
        require!(owner.is_none_or(|owner| owner < parties), "the weights' owner is no party");
        require!(frac_bits <= 30, "a model can have at most 30 fractional bits");
        let (least, most) = (
            libm::ldexp(1.0, -i32::from(frac_bits)),
            libm::ldexp(1.0, 61 - 2 * i32::from(frac_bits)),
        );
        require!(
            (least..=most).contains(&bound),
            "with {frac_bits} fractional bits the bound is {least:.1e} to {most}, and not {bound}; each bit less allows four times as much"
        );
        Ok(self)
    }
}

/// A node of the graph whose result is secret.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layer {
    /// The node's name, or that of its output if it has none.
    pub name: String,
    /// Its operator, and any that is folded into it.
    pub operator: String,
    /// The shape of its first result.
    pub shape: Vec<usize>,
    /// The names of its results in the graph.
    pub(super) results: Vec<String>,
}

/// A model as a program, for inputs of certain shapes.
pub struct Plan {
    pub(super) model: Model,
    pub(super) settings: Settings,
    pub(super) shapes: Vec<Vec<usize>>,
    pub(super) is_traced: bool,
    pub(super) program: Program,
    pub(super) layers: Vec<Layer>,
    /// What the client is sent, in order: each output, and in a traced plan then each layer's results.
    pub(super) kept: Vec<Kept>,
    /// Only their owner has them.
    pub(super) weights: Vec<(String, Fixed)>,
}

pub(super) struct Kept {
    /// Its name in the graph. In the program, it is its place in the list.
    pub name: String,
    pub shape: Vec<usize>,
    pub bound: f64,
}

impl Plan {
    /// The client's plan for `inputs`, of which any that the model does not name are passed over.
    pub fn new(model: &Model, inputs: &Tensors, settings: Settings) -> Result<Self> {
        Self::for_shapes(model, shapes(model, inputs)?, settings, false, None)
    }

    /// The same, with the client getting every layer's result too, for [`Drift`](super::Drift).
    pub fn traced(model: &Model, inputs: &Tensors, settings: Settings) -> Result<Self> {
        model.has_weights().then_some(()).ok_or(Error::Withheld)?;
        Self::for_shapes(model, shapes(model, inputs)?, settings, true, None)
    }

    /// In the order in which they are run.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// With an `encoder`, it keeps the private weights.
    pub(super) fn for_shapes(
        model: &Model,
        shapes: Vec<Vec<usize>>,
        settings: Settings,
        is_traced: bool,
        encoder: Option<&Kernels>,
    ) -> Result<Self> {
        let (settings, graph) = (settings.check()?, &*model.graph);
        model.check_shapes(&shapes)?;
        if !model.has_weights() && (settings.owner.is_none() || encoder.is_some()) {
            return Err(Error::Withheld);
        }
        let program = Program::new(settings.parties, settings.frac_bits)?;
        let builder = Builder::new(&program, settings, encoder);
        let declare = |(index, shape): (usize, &Vec<usize>)| {
            program.shared_input(&input_name(index), shape, settings.bound)
        };
        let inputs = shapes
            .iter()
            .enumerate()
            .map(|input| Ok(Value::Secret(declare(input)?)))
            .collect::<Result<_>>()?;

        let (mut layers, mut traced) = (Vec::new(), Vec::new());
        let outputs = evaluate(graph, &builder, inputs, |step, results| {
            let secret = results.iter().filter(|(_, value)| matches!(value, Value::Secret(_)));
            let Some((_, first)) = secret.clone().next() else { return };
            let (node, results) = (
                &graph.nodes[step.node],
                secret.clone().map(|(name, _)| name.to_string()).collect(),
            );
            let operator =
                [&*node.operator, if step.folded.is_some() { "+BatchNorm" } else { "" }].concat();
            layers.push(Layer {
                name: node.label().into(),
                operator,
                shape: first.shape(),
                results,
            });
            traced.extend(
                secret.filter(|_| is_traced).map(|(name, value)| (name.to_string(), value.clone())),
            );
            if builder.has_faint_weights.take() {
                log::warn!(
                    "{}: its private weights are too small to be within 1% with {} fractional bits",
                    node.describe(),
                    settings.frac_bits
                );
            }
            program.end_section();
        })?;

        let mut kept = Vec::new();
        for (name, value) in
            graph.outputs.iter().map(|output| output.port.name.clone()).zip(outputs).chain(traced)
        {
            let shared = builder.secret(&value)?;
            shared.keep(&kept.len().to_string())?;
            kept.push(Kept { name, shape: shared.shape(), bound: shared.bound() });
        }
        let weights = builder
            .weights
            .into_inner()
            .into_iter()
            .filter_map(|(name, fixed)| Some((name, fixed?)))
            .collect();
        Ok(Self {
            model: model.clone(),
            settings,
            shapes,
            is_traced,
            program,
            layers,
            kept,
            weights,
        })
    }

    /// Applies any last operator to what the parties gave for output number `index`.
    pub(super) fn finish(&self, index: usize, mut result: Known) -> Result<Tensor> {
        let (graph, output) = (&*self.model.graph, &self.model.graph.outputs[index]);
        if let Some(last) = output.last {
            let (builder, node) = (self.clear_builder(), &graph.nodes[last]);
            let call = Call {
                builder: &builder,
                opset: graph.opset,
                node,
                inputs: vec![Some(result.into())],
                folded: None,
            };
            result = in_node(node, lower(&call))?[0].known()?.clone();
        }
        let tensor = Tensor::from_f64(
            output.port.dtype().unwrap_or(DType::F32),
            &result.shape,
            result.values.iter().copied(),
        );
        Ok(tensor.map_err(|error| error.in_tensor(&output.port.name))?)
    }

    /// For values that are all known, so that nothing joins the program.
    pub(super) fn clear_builder(&self) -> Builder<'_> {
        let settings = Settings { owner: None, ..self.settings };
        Builder::new(&self.program, settings, None)
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Plan({} layers)", self.layers.len())
    }
}

pub fn input_name(index: usize) -> String {
    format!("input/{index}")
}

/// The model's own among `inputs`, in its order.
pub fn ordered<'t>(model: &Model, inputs: &'t Tensors) -> Result<Vec<&'t Tensor>> {
    let missing = |name: &str| {
        let (wanted, given) =
            (Vec::from_iter(model.inputs()), Vec::from_iter(inputs.keys().take(20)));
        Error::Input {
            name: name.into(),
            fault: format!("is missing: the model takes {wanted:?}, and was given {given:?}"),
        }
    };
    model.inputs().map(|name| inputs.get(name).ok_or_else(|| missing(name))).collect()
}

fn shapes(model: &Model, inputs: &Tensors) -> Result<Vec<Vec<usize>>> {
    Ok(ordered(model, inputs)?.into_iter().map(|tensor| tensor.shape().into()).collect())
}

/// Takes every step, shows its results to `observer`, and returns the source of each output.
pub fn evaluate<'p>(
    graph: &Graph,
    builder: &Builder<'p>,
    inputs: Vec<Value<'p>>,
    mut observer: impl FnMut(Step, &[(&str, Value<'p>)]),
) -> Result<Vec<Value<'p>>> {
    let nodes =
        |step: &Step| [step.node].into_iter().chain(step.folded).map(|index| &graph.nodes[index]);
    let mut last_uses = HashMap::new();
    for (place, step) in graph.steps.iter().enumerate() {
        last_uses.extend(
            nodes(step).flat_map(|node| named(&node.inputs)).map(|(_, name)| (name, place)),
        );
    }
    last_uses.extend(graph.outputs.iter().map(|output| (&*output.source, usize::MAX)));

    let mut values = HashMap::<&str, Value<'p>>::from_iter(
        graph.inputs.iter().map(|input| &*input.name).zip(inputs),
    );
    // Constants are read where they are used, so that few are in memory as f64 at once.
    let find = |values: &HashMap<&str, Value<'p>>, name: &str| match graph.constants.get(name) {
        None => Ok(values.get(name).filter(|_| !name.is_empty()).cloned()),
        Some(constant) => {
            let tensor = constant.read().map_err(|error| invalid!("constant {name:?}: {error}"))?;
            let is_private = builder.settings.owner.is_some() && graph.weights.contains(name);
            Ok(Some(Known { is_private, ..Known::from(&tensor) }.into()))
        }
    };
    for (place, step) in graph.steps.iter().enumerate() {
        let call = |index: usize, folded| -> Result<Call<'_, 'p>> {
            let node = &graph.nodes[index];
            let inputs =
                node.inputs.iter().map(|name| find(&values, name)).collect::<Result<_>>()?;
            Ok(Call { builder, opset: graph.opset, node, inputs, folded })
        };
        let (node, norm) = (&graph.nodes[step.node], step.folded.map(|index| &graph.nodes[index]));
        let fold = |index| {
            in_node(&graph.nodes[index], call(index, None).and_then(|call| normalisation(&call)))
        };
        let folded = step.folded.map(fold).transpose()?;
        let results = in_node(node, call(step.node, folded).and_then(|call| lower(&call)))?;
        let results = Vec::from_iter(
            norm.unwrap_or(node)
                .outputs
                .iter()
                .map(String::as_str)
                .zip(results)
                .filter(|(name, _)| last_uses.contains_key(name)),
        );
        observer(*step, &results);
        for (_, name) in nodes(step)
            .flat_map(|node| named(&node.inputs))
            .filter(|(_, name)| last_uses[name] == place)
        {
            values.remove(name);
        }
        values.extend(results);
    }
    let source =
        |name: &str| find(&values, name)?.ok_or_else(|| invalid!("nothing makes {name:?}"));
    graph.outputs.iter().map(|output| source(&output.source)).collect()
}

fn lower<'p>(call: &Call<'_, 'p>) -> Result<Vec<Value<'p>>> {
    let operator =
        operators::find(call.node).expect("a model has only operators that are supported");
    operator.lower(call)?.into_iter().map(|result| call.bounded(result)).collect()
}

fn in_node<T>(node: &Node, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|cause| Error::InNode { node: node.describe(), cause: cause.into() })
}
