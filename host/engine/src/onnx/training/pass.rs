//! A model as two programs: its forward pass, and its backward pass.

use super::Settings;
use super::request::{Outline, UNSCALING};
use crate::mpc::{Program, Shared, Weights};
use crate::onnx::Model;
use crate::onnx::builder::Builder;
use crate::onnx::error::{Error, Result, invalid, require};
use crate::onnx::lowering::{Slot, lower};
use crate::onnx::value::Value;
use crate::tensor::DType;

/// What the name of an output starts with that replaces a weight.
pub const NEXT: &str = "next/";

/// Tensors go by their names in the model. In the backward pass, so do their gradients.
pub struct Pass {
    pub forward: Program,
    pub backward: Program,
    /// Those that go to the client.
    pub outputs: Outline,
}

/// The input of a backward pass that is the gradient of an `output`.
pub fn gradient_of(output: &str) -> String {
    format!("\0{output}")
}

/// No output is without a name.
pub const UNSCALE: &str = "\0";

impl Pass {
    /// For `inputs` of these shapes, and for the gradients of those inputs and weights that are `wanted`.
    pub fn new(
        model: &Model,
        inputs: &Outline,
        weights: &Weights,
        wanted: &[String],
        settings: Settings,
    ) -> Result<Self> {
        model.has_weights().then_some(()).ok_or(Error::Withheld)?;
        let (graph, program) = (&*model.graph, settings.program()?);
        let shape_of = |name: &str| {
            let given = inputs.iter().find(|(own, _)| own == name).map(|(_, shape)| &shape[..]);
            match (given, weights.get(name).map(|share| share.shape())) {
                (Some(shape), None) | (None, Some(shape)) => Ok(shape.to_vec()),
                _ => Err(Error::Input {
                    name: name.into(),
                    fault: "must be either given or a weight".into(),
                }),
            }
        };
        let shapes = model.inputs().map(shape_of).collect::<Result<Vec<_>>>()?;
        model.check_shapes(&shapes)?;

        let (mut slots, mut sources) = (Vec::new(), Vec::new());
        for (port, shape) in graph.inputs.iter().zip(&shapes) {
            let input = program.shared(&port.name, shape)?;
            slots.push(Slot::new(Value::Secret(input), port.dtype().unwrap_or(DType::F64)));
            sources.extend(wanted.contains(&port.name).then_some((&port.name, input)));
            program.name_latest(format!("input {:?}", port.name));
        }
        require!(
            sources.len() == wanted.len(),
            "a gradient is wanted for what is no input of the model"
        );
        let builder = Builder::public(&program, program.widest());
        let results = lower(graph, &builder, slots, |step, _| {
            program.name_latest(graph.nodes[step.node].describe())
        })?;

        let mut outputs = Vec::new();
        for (name, slot) in model.outputs().zip(results) {
            let result = builder.secret(&slot.value)?;
            result.keep(name)?;
            program.name_latest(format!("output {name:?}"));
            match name.strip_prefix(NEXT).map(|weight| weights.get(weight)) {
                None => outputs.push((name, result)),
                Some(Some(weight)) if weight.shape() == result.shape() => (),
                Some(_) => return Err(invalid!("output {name:?} fits no weight")),
            }
        }

        let (cut, mut seeds) = (program.cut(), Vec::new());
        for &(name, result) in &outputs {
            seeds.push([result, program.shared(&gradient_of(name), &result.shape())?]);
        }
        let unscale = program.declare(UNSCALE, None, &[], UNSCALING)?;
        let found =
            Shared::backward(&seeds, &Vec::from_iter(sources.iter().map(|(_, input)| *input)))?;
        for ((name, _), gradient) in sources.into_iter().zip(found) {
            // The client undoes the scaling of its own gradients.
            if weights.get(name).is_some() { (gradient * unscale)? } else { gradient }
                .keep(name)?;
            program.name_latest(format!("the gradient of {name:?}"));
        }
        let outputs =
            outputs.into_iter().map(|(name, result)| (name.into(), result.shape())).collect();
        let [forward, backward] = program.split(cut);
        Ok(Self { forward, backward, outputs })
    }
}
