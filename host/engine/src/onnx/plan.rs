//! From a model and its inputs' shapes to a program on shares.

use super::builder::Builder;
use super::error::{Error, Result, require};
use super::lowering::{Ending, Slot, lower};
use super::value::Value;
use super::{Model, Settings};
use crate::mpc::{Audience, Concern, Program, Tolerance, Trust, Window};
use crate::tensor::{DType, Tensor, Tensors};

/// Integers need no fractional bits, so they may take the whole word.
const INTEGERS: Window = Window { frac_bits: 0, bound: 2.28e18 };

/// A node of the graph whose result is secret. With private weights, a last one stands for the checks.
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
    /// With any optional inputs that are given.
    pub(super) model: Model,
    pub(super) settings: Settings,
    pub(super) window: Window,
    /// No input may be larger.
    pub(super) widest: f64,
    /// As a request has them.
    pub(super) shapes: Vec<Vec<usize>>,
    pub(super) input_shapes: Vec<Vec<usize>>,
    pub(super) is_traced: bool,
    pub(super) program: Program,
    pub(super) layers: Vec<Layer>,
    /// What the client is sent, in order: each output, and in a traced plan then each layer's results.
    pub(super) kept: Vec<Kept>,
    /// Only their owner has them.
    pub(super) weights: Vec<(String, Tensor)>,
    /// What errors call the layers that can overflow their types: casts, and those of integers.
    narrow: Vec<String>,
}

pub(super) struct Kept {
    /// Its name in the graph. In the program, it is its place in the list.
    pub name: String,
    pub shape: Vec<usize>,
    pub bound: f64,
    pub ending: Option<Ending>,
}

impl Plan {
    /// The client's plan for `inputs`, of which any that the model does not name are passed over.
    pub fn new(model: &Model, inputs: &Tensors, settings: Settings) -> Result<Self> {
        Self::for_inputs(model, inputs, settings, false, false)
    }

    /// The same, with the client getting every layer's result too, for [`Drift`](super::Drift).
    pub fn traced(model: &Model, inputs: &Tensors, settings: Settings) -> Result<Self> {
        model.has_weights().then_some(()).ok_or(Error::Withheld)?;
        Self::for_inputs(model, inputs, settings, true, false)
    }

    /// In the order in which they are run.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub(crate) fn for_inputs(
        model: &Model,
        inputs: &Tensors,
        settings: Settings,
        is_traced: bool,
        is_owner: bool,
    ) -> Result<Self> {
        let mut shapes = Vec::from_iter(
            ordered(model, inputs)?.into_iter().map(|tensor| tensor.shape().to_vec()),
        );
        let given = model
            .optional_inputs()
            .enumerate()
            .filter_map(|(place, name)| Some((place, inputs.get(name)?.shape().to_vec())));
        let (places, further): (Vec<_>, Vec<_>) = given.unzip();
        if !places.is_empty() {
            shapes.extend([places].into_iter().chain(further));
        }
        Self::for_shapes(model, shapes, settings, is_traced, is_owner)
    }

    /// The weights' owner keeps them in it.
    pub(super) fn for_shapes(
        model: &Model,
        shapes: Vec<Vec<usize>>,
        settings: Settings,
        is_traced: bool,
        is_owner: bool,
    ) -> Result<Self> {
        let (settings, (model, input_shapes)) =
            (settings.check()?, requested(model, &shapes, settings)?);
        if !model.has_weights() && (settings.owner.is_none() || is_owner) {
            return Err(Error::Withheld);
        }
        let (graph, Settings { parties, bound, owner, .. }) = (&*model.graph, settings);
        let window = if graph.is_integral() {
            INTEGERS
        } else {
            Window { frac_bits: settings.precision(), bound }
        };
        let program = Program::with(
            parties,
            window,
            if owner.is_some() { Trust::Nothing } else { Trust::Comparison },
        )?;
        let widest =
            if window.bound == Window::USUAL_BOUND { program.widest() } else { window.bound };
        let builder = Builder {
            program: &program,
            bound: widest,
            owner,
            weights: Default::default(),
            has_weights: is_owner,
        };

        let mut inputs = Vec::new();
        for (index, (port, shape)) in graph.inputs.iter().zip(&input_shapes).enumerate() {
            let [name, rests] = input_names(index);
            let (mut input, dtype) =
                (program.shared_input(&name, shape, widest)?, port.dtype().unwrap_or(DType::F64));
            if owner.is_some() && dtype.is_float() {
                input = input.rounded_by(program.shared_input(&rests, shape, widest)?)?;
            }
            inputs.push(Slot::new(Value::Secret(input), dtype));
            program.name_latest(format!("input {:?}", port.name));
        }
        let (mut layers, mut traced, mut narrow) = (Vec::new(), Vec::new(), Vec::new());
        let outputs = lower(graph, &builder, inputs, |step, results| {
            let secret = results
                .iter()
                .filter(|(_, slot)| matches!(slot.value, Value::Secret(_)) && slot.last.is_none());
            let Some((_, first)) = secret.clone().next() else { return };
            let (node, shown) =
                (&graph.nodes[step.node], secret.filter(|(_, slot)| !slot.is_masked()));
            let operator =
                [&*node.operator, if step.folded.is_some() { "+BatchNorm" } else { "" }].concat();
            let results = shown.clone().map(|(name, _)| name.to_string()).collect();
            layers.push(Layer {
                name: node.label().into(),
                operator,
                shape: first.value.shape(),
                results,
            });
            traced.extend(
                shown
                    .filter(|_| is_traced)
                    .map(|(name, slot)| (name.to_string(), slot.clone(), Tolerance::Any)),
            );
            narrow.extend(
                (!first.dtype.is_float() || node.operator.starts_with("Cast"))
                    .then(|| node.describe()),
            );
            program.name_latest(node.describe());
            program.end_section();
        })?;
        if owner.is_some() {
            layers.push(Layer {
                name: "checks".into(),
                operator: "Check".into(),
                shape: Vec::new(),
                results: Vec::new(),
            });
        }

        let outputs = graph
            .outputs
            .iter()
            .zip(outputs)
            .map(|(port, slot)| (port.name.clone(), slot, Tolerance::Peak));
        let mut kept = Vec::new();
        for (name, slot, tolerance) in outputs.chain(traced) {
            let (source, ending) = slot.last.unzip();
            let shared = source.map_or_else(|| builder.secret(&slot.value), Ok)?;
            shared.output(
                &kept.len().to_string(),
                Audience::Nobody,
                ending.as_ref().map_or(tolerance, |ending| ending.tolerance),
            )?;
            program.name_latest(format!("output {name:?}"));
            kept.push(Kept { name, shape: shared.shape(), bound: shared.bound(), ending });
        }
        let weights = builder
            .weights
            .into_inner()
            .into_iter()
            .filter_map(|(name, tensor)| Some((name, tensor?)))
            .collect();
        Ok(Self {
            model,
            settings,
            window,
            widest,
            shapes,
            input_shapes,
            is_traced,
            program,
            layers,
            kept,
            weights,
            narrow,
        })
    }

    /// What a failed check means to the client.
    pub(super) fn blame(&self, concern: Concern, place: String, peak: Option<f64>) -> Error {
        match concern {
            Concern::Domain => Error::Undefined { place },
            Concern::Precision => Error::Vanished { place, step: self.step() },
            _ if self.narrow.contains(&place) => {
                Error::Wraps { place, limit: self.program.widest() }
            }
            _ => Error::Overflow { place, bound: self.window.bound, peak },
        }
    }

    pub(super) fn step(&self) -> f64 {
        libm::ldexp(1.0, -i32::from(self.window.frac_bits))
    }

    /// For values that are all known, so that nothing joins the program.
    pub(super) fn clear_builder(&self) -> Builder<'_> {
        Builder::public(&self.program, self.window.bound)
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Plan({} layers)", self.layers.len())
    }
}

/// In the program: the input, and what rounding has taken from it.
pub fn input_names(index: usize) -> [String; 2] {
    ["input", "rounded"].map(|what| format!("{what}/{index}"))
}

/// The model with the optional inputs that a request's `shapes` name, and the shape of each of its inputs.
pub fn requested(
    model: &Model,
    shapes: &[Vec<usize>],
    settings: Settings,
) -> Result<(Model, Vec<Vec<usize>>)> {
    let mut shapes = shapes.to_vec();
    let places = if shapes.len() > model.inputs().len() {
        shapes.remove(model.inputs().len())
    } else {
        Vec::new()
    };
    // In place of one layer's weights, a client could put what lays those of the others bare.
    require!(
        places.is_empty() || settings.owner.is_none(),
        "with private weights, no input may replace a constant of the model"
    );
    let model = model.taking(&places)?;
    model.check_shapes(&shapes)?;
    Ok((model, shapes))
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
