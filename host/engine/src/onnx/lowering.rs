//! A walk through a graph that adds each node to a program.

use std::collections::HashMap;

use super::builder::Builder;
use super::call::Call;
use super::error::{Result, in_node, invalid, require};
use super::graph::{Graph, Step, named};
use super::operators::{self, Role, within_type};
use super::proto::Node;
use super::value::{Known, Value, sized};
use crate::mpc::{Shared, Tolerance};
use crate::tensor::DType;

/// A value, and what travels with it.
#[derive(Clone)]
pub struct Slot<'p> {
    /// After a curve, only its shape is right.
    pub value: Value<'p>,
    pub dtype: DType,
    mask: Option<Known>,
    masked: Option<Shared<'p>>,
    /// After a curve: what the client is sent, and what it does to that.
    pub last: Option<(Shared<'p>, Ending)>,
}

/// What the client does to an output.
#[derive(Clone)]
pub struct Ending {
    pub tolerance: Tolerance,
    /// It adds this first.
    mask: Option<Known>,
    /// Nodes, each with its further inputs.
    nodes: Vec<(usize, Vec<Option<Known>>)>,
    /// Whether those take each value by itself, so that the parties can move the values first.
    is_elementwise: bool,
}

impl<'p> Slot<'p> {
    pub fn new(value: Value<'p>, dtype: DType) -> Self {
        Self {
            dtype: value.known().map_or(dtype, |known| known.dtype),
            value,
            mask: None,
            masked: None,
            last: None,
        }
    }

    pub fn is_masked(&self) -> bool {
        self.mask.is_some() || self.masked.is_some()
    }
}

impl Ending {
    pub fn apply(&self, graph: &Graph, builder: &Builder<'_>, result: Known) -> Result<Known> {
        let masked = self
            .mask
            .as_ref()
            .map_or(Ok(result.clone()), |mask| result.zip(mask, |x, mask| x + mask))?;
        self.nodes.iter().try_fold(masked, |x, (node, further)| {
            let (node, x) = (&graph.nodes[*node], Known { dtype: DType::F64, ..x });
            let inputs = [Some(x)]
                .iter()
                .chain(further)
                .map(|input| input.clone().map(Value::from))
                .collect();
            Ok(in_node(node, operator(node).lower(&Call::new(builder, graph.opset, node, inputs)))?
                [0]
            .known()?
            .clone())
        })
    }
}

const NO_MASK: &str =
    "a constant that is too negative for the bound may come only just before MaxPool or Softmax";

fn operator(node: &Node) -> &'static operators::Operator {
    operators::find(node).expect("a model has only operators that are supported")
}

/// Takes every step, shows `observer` its results, and returns the outputs.
pub fn lower<'p>(
    graph: &Graph,
    builder: &Builder<'p>,
    inputs: Vec<Slot<'p>>,
    mut observer: impl FnMut(Step, &[(&str, Slot<'p>)]),
) -> Result<Vec<Slot<'p>>> {
    let nodes =
        |step: &Step| [step.node].into_iter().chain(step.folded).map(|index| &graph.nodes[index]);
    let mut last_uses = HashMap::new();
    for (place, step) in graph.steps.iter().enumerate() {
        last_uses.extend(
            nodes(step).flat_map(|node| named(&node.inputs)).map(|(_, name)| (name, place)),
        );
    }
    let read = last_uses.clone();
    last_uses.extend(graph.outputs.iter().map(|output| (&*output.name, usize::MAX)));
    let mut slots = HashMap::<&str, Slot<'p>>::from_iter(
        graph.inputs.iter().map(|input| &*input.name).zip(inputs),
    );
    // Constants are read where they are used, so that few are in memory as f64 at once.
    let find = |slots: &HashMap<&str, Slot<'p>>, name: &str| match graph.constants.get(name) {
        None => Ok(slots.get(name).filter(|_| !name.is_empty()).cloned()),
        Some(constant) => {
            let tensor = constant.read().map_err(|error| invalid!("constant {name:?}: {error}"))?;
            let is_private = builder.owner.is_some() && graph.weights.contains(name);
            Ok(Some(Slot::new(Known { is_private, ..Known::from(&tensor) }.into(), tensor.dtype())))
        }
    };
    for (place, step) in graph.steps.iter().enumerate() {
        let call = |index: usize| -> Result<(Call<'_, 'p>, Vec<Option<Slot<'p>>>)> {
            let node = &graph.nodes[index];
            let inputs: Vec<_> =
                node.inputs.iter().map(|name| find(&slots, name)).collect::<Result<_>>()?;
            let values = inputs.iter().map(|slot| Some(slot.as_ref()?.value.clone())).collect();
            let dtypes = inputs
                .iter()
                .map(|slot| slot.as_ref().map_or(DType::F64, |slot| slot.dtype))
                .collect();
            Ok((Call { dtypes, ..Call::new(builder, graph.opset, node, values) }, inputs))
        };
        let (node, norm) = (&graph.nodes[step.node], step.folded.map(|index| &graph.nodes[index]));
        let fold = |index| {
            in_node(&graph.nodes[index], call(index).and_then(|(call, _)| operators::folded(&call)))
        };
        let (folded, outputs) = (step.folded.map(fold).transpose()?, &norm.unwrap_or(node).outputs);
        let is_read = outputs.iter().any(|name| read.contains_key(&**name));
        let results = call(step.node).and_then(|(call, inputs)| {
            let is_softmax_term = outputs.iter().all(|name| graph.softmax_terms.contains(name));
            let is_inner = builder.program.is_training() || graph.inner_curves.contains(&step.node);
            take_step(
                Call { folded, is_softmax_term, ..call },
                step.node,
                &inputs,
                [is_read, is_inner],
            )
        });
        let results = outputs.iter().map(String::as_str).zip(in_node(node, results)?);
        let results = Vec::from_iter(results.filter(|(name, _)| last_uses.contains_key(name)));
        observer(*step, &results);
        for (_, name) in nodes(step)
            .flat_map(|node| named(&node.inputs))
            .filter(|(_, name)| last_uses[name] == place)
        {
            slots.remove(name);
        }
        slots.extend(results);
    }
    let output = |name: &str| {
        let slot = find(&slots, name)?.ok_or_else(|| invalid!("nothing makes {name:?}"))?;
        require!(!slot.is_masked(), "output {name:?}: {NO_MASK}");
        Ok(slot)
    };
    graph.outputs.iter().map(|port| output(&port.name)).collect()
}

/// A result that no other node reads is only an output. A curve that `is_inner` is not left to the client.
fn take_step<'p>(
    call: Call<'_, 'p>,
    index: usize,
    inputs: &[Option<Slot<'p>>],
    [is_read, is_inner]: [bool; 2],
) -> Result<Vec<Slot<'p>>> {
    let (name, operator, dtype) = (&*call.node.operator, operator(call.node), call.dtype());
    let is_cast = name.starts_with("Cast");
    let first = inputs.first().cloned().flatten().filter(|_| !["Shape", "Size"].contains(&name));
    if let Some(Slot { value: value @ Value::Secret(shared), mask, masked, last, .. }) = &first {
        let ending = match (last.clone(), operator.role) {
            (None, Role::Curve(tolerance)) if !is_inner && masked.is_none() => {
                let source =
                    mask.as_ref().map_or(Ok(*shared), |mask| without_masked(&call, value, mask))?;
                Some((
                    source,
                    Ending {
                        tolerance,
                        mask: mask.clone(),
                        nodes: Vec::new(),
                        is_elementwise: mask.is_none(),
                    },
                ))
            }
            (last, _) => last,
        };
        if let Some((mut source, mut ending)) = ending {
            require!(
                !is_cast || dtype.is_float(),
                "the result of a curve cannot be cast to {dtype}"
            );
            let is_moved = matches!(operator.role, Role::Reshaping | Role::Picking);
            let value = if is_moved { operator.lower(&call)?.remove(0) } else { value.clone() };
            if is_moved && ending.is_elementwise {
                source = call.secret(&value)?;
            } else {
                require!(operator.role != Role::Picking, "it cannot follow a masked curve");
                let like = |place| Known::new(call.dtypes[place], &[], [0.0]);
                let further = (1..inputs.len()).map(|place| {
                    Some(call.optional(place)?.known().map_or(like(place), Known::clone))
                });
                ending.nodes.push((index, further.collect()));
                ending.is_elementwise &= !name.ends_with("Softmax");
            }
            return Ok(vec![Slot {
                value,
                dtype,
                mask: None,
                masked: None,
                last: Some((source, ending)),
            }]);
        }
        // The client rounds an output to its type anyway.
        if ["Identity", "Dropout"].contains(&name)
            || is_cast && dtype.is_float() && (!is_read || dtype.bytes() >= 4)
        {
            let value = if is_cast { value.clone() } else { operator.lower(&call)?.remove(0) };
            return Ok(vec![Slot {
                value,
                dtype,
                mask: mask.clone(),
                masked: *masked,
                last: None,
            }]);
        }
    }
    let mut masks =
        inputs.iter().flatten().filter_map(|slot| slot.mask.clone()).filter(|_| first.is_some());
    let mask = masks.next();
    require!(
        masks.next().is_none() && (mask.is_none() || ["Add", "MaxPool", "Softmax"].contains(&name)),
        "{NO_MASK}"
    );
    call.mask.set(mask);
    if first.is_some() {
        call.masked.set(masked(&call, inputs)?);
    }
    let is_secret = inputs.iter().flatten().any(|slot| matches!(slot.value, Value::Secret(_)));
    require!(
        dtype.is_float() || operator.role != Role::Fractional || !is_secret,
        "on shares it is only for floats, and not for {dtype}"
    );
    let finish = |value| {
        let Value::Secret(mut shared) = value else { return Ok(Slot::new(value, dtype)) };
        match call.owner {
            // A product checks its own operands.
            None if call.program.is_training() => (),
            // The client's run in the clear shows if that is false.
            None => shared = shared.confined(),
            Some(_) if !dtype.is_float() && operator.role == Role::Arithmetic => {
                shared = within_type(shared, dtype, call.program.widest())?
            }
            Some(_) => (),
        }
        Ok(Slot {
            mask: call.mask.take(),
            masked: call.masked.take(),
            ..Slot::new(Value::Secret(shared), dtype)
        })
    };
    operator.lower(&call)?.into_iter().map(finish).collect()
}

/// Where secrets have masked the values of the `inputs`, moved as the operator moves those.
fn masked<'p>(call: &Call<'_, 'p>, inputs: &[Option<Slot<'p>>]) -> Result<Option<Shared<'p>>> {
    let (all, operator) = (
        Vec::from_iter(inputs.iter().flatten().filter_map(|slot| slot.masked)),
        operator(call.node),
    );
    match (&all[..], &*call.node.operator, operator.role) {
        ([], ..) => Ok(None),
        (&[flags], "Add" | "Softmax", _) if call.opset >= 7 => Ok(Some(flags)),
        (&[first, second], "Add", _) if call.opset >= 7 => Ok(Some(first.select(1, second)?)),
        (&[flags], _, Role::Reshaping | Role::Picking)
            if (1..inputs.len())
                .all(|place| call.optional(place).is_none_or(|input| input.known().is_ok())) =>
        {
            let mut inputs = call.inputs.clone();
            inputs[0] = Some(Value::Secret(flags.spread(&call.input(0)?.shape())?));
            let moved = operator.lower(&Call::new(call.builder, call.opset, call.node, inputs))?;
            call.secret(&moved[0]).map(Some)
        }
        _ => Err(invalid!("{NO_MASK}")),
    }
}

/// The input of a curve, with zeros where the `mask` alone decides the result.
fn without_masked<'p>(call: &Call<'_, 'p>, x: &Value<'p>, mask: &Known) -> Result<Shared<'p>> {
    /// Below minus this, an exponential is 0.
    const UNDERFLOW: f64 = 746.0;
    if !["Softmax", "Sigmoid"].contains(&&*call.node.operator) {
        require!(call.node.operator == "LogSoftmax", "{NO_MASK}");
        return call.secret(x);
    }
    // Scaled down so, a mask gives 0 only where no values in range could make up for it.
    let (zeros, scale) = (
        Known::new(DType::F64, &x.shape(), vec![0.0; sized(&x.shape())?]),
        UNDERFLOW / (3.0 * call.program.widest()),
    );
    let alone = Call::new(
        call.builder,
        call.opset,
        call.node,
        vec![Some(zeros.zip(mask, |_, mask| mask * scale)?.into())],
    );
    let is_needed =
        operator(call.node).lower(&alone)?[0].known()?.map(|result| (result != 0.0).into());
    call.secret(&call.multiply(x, &is_needed.into())?)
}
