//! Every operator: what it takes, and how it is made of the builder's arithmetic.

mod activations;
mod arithmetic;
mod constants;
mod convolution;
mod curves;
mod elementwise;
mod logic;
mod moving;
mod normalisations;
mod pooling;
mod reductions;
mod resize;
mod shaping;
mod table;
mod window;

pub use self::elementwise::within_type;
pub use self::normalisations::folded;
use self::table::OPERATORS;
use super::call::Call;
use super::error::Result;
use super::proto::{self, Node};
use super::value::Value;
use crate::mpc::Tolerance;

type One = for<'p> fn(&Call<'_, 'p>) -> Result<Value<'p>>;
type Many = for<'p> fn(&Call<'_, 'p>) -> Result<Vec<Value<'p>>>;

/// The one operator that is not ONNX's.
const STOP_GRADIENT: &str = "StopGradient";

pub struct Operator {
    name: &'static str,
    lower: Lower,
    /// With spaces between them. One that takes only some values has `=` and those, with `|` between.
    attributes: &'static str,
    /// The inputs that all hosts must know, also under private weights.
    pub settings: &'static [usize],
    /// Whether those may be secret instead of constant.
    has_secret_settings: bool,
    /// From this input on, none may be secret.
    constant_from: usize,
    pub role: Role,
}

/// Where an operator may stand in a graph.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The parties run it, and on integers it may leave their type's range.
    Arithmetic,
    /// The same, but it would round integers, so it is only for floats.
    Fractional,
    /// The parties run it, and its values are among those of its inputs.
    Choosing,
    /// The parties run it, and its values are true or false.
    Logical,
    /// It keeps all values, so after a curve the client can apply it.
    Reshaping,
    /// It drops values, which the client must not see. So it may follow only a curve that takes each value by
    /// itself, and then runs before that.
    Picking,
    /// At the end of a graph the client applies it, and its input must then be within this tolerance.
    Curve(Tolerance),
}

enum Lower {
    One(One),
    Many(Many),
}

const fn shared(name: &'static str, lower: One, attributes: &'static str) -> Operator {
    Operator {
        name,
        lower: Lower::One(lower),
        attributes,
        settings: &[],
        has_secret_settings: false,
        constant_from: usize::MAX,
        role: Role::Arithmetic,
    }
}

/// One with further outputs.
const fn several(name: &'static str, lower: Many, attributes: &'static str) -> Operator {
    Operator { lower: Lower::Many(lower), ..shared(name, shaping::identity, attributes) }
}

/// One that is only for constants.
const fn clear(name: &'static str, lower: One, attributes: &'static str) -> Operator {
    shared(name, lower, attributes).constant_from(0)
}

const fn curve(
    name: &'static str,
    lower: One,
    attributes: &'static str,
    tolerance: Tolerance,
) -> Operator {
    shared(name, lower, attributes).role(Role::Curve(tolerance))
}

impl Operator {
    const fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    const fn settings(self, settings: &'static [usize]) -> Self {
        Self { settings, ..self }
    }

    const fn or_secret(self) -> Self {
        Self { has_secret_settings: true, ..self }
    }

    const fn constant_from(self, constant_from: usize) -> Self {
        Self { constant_from, ..self }
    }
}

pub fn find(node: &Node) -> Option<&'static Operator> {
    let is_in_domain = if node.operator == STOP_GRADIENT {
        node.domain == "hushsum"
    } else {
        proto::is_standard(&node.domain)
    };
    OPERATORS.iter().find(|operator| operator.name == node.operator && is_in_domain)
}

impl Operator {
    pub fn lower<'p>(&self, call: &Call<'_, 'p>) -> Result<Vec<Value<'p>>> {
        match self.lower {
            Lower::One(lower) => Ok(vec![lower(call)?]),
            Lower::Many(lower) => lower(call),
        }
    }

    /// What is not supported about `node`, given the places of its `secret` inputs and of the last output
    /// that is used.
    pub fn faults(
        &self,
        (node, opset): (&Node, i64),
        secret: &[usize],
        last_output: usize,
    ) -> Vec<String> {
        if self.constant_from == 0 && !secret.is_empty() {
            return vec!["the operator is supported only on constants".into()];
        }
        let mut faults = Vec::new();
        for attribute in &node.attributes {
            let mut known = self
                .attributes
                .split_whitespace()
                .map(|known| known.split_once('=').unwrap_or((known, "")));
            let value = attribute
                .text
                .as_deref()
                .map_or(attribute.int.unwrap_or(0).to_string().into(), String::from_utf8_lossy);
            match known.find(|(name, _)| *name == attribute.name) {
                None => faults.push(format!("the attribute {:?} is not supported", attribute.name)),
                Some((name, choices))
                    if !choices.is_empty() && choices.split('|').all(|choice| choice != value) =>
                {
                    faults.push(format!(
                        "{name} = {} is not supported, only {}",
                        value.escape_debug(),
                        choices.replace('|', ", ")
                    ));
                }
                Some(_) => (),
            }
        }
        for &place in secret.iter().filter(|&place| {
            self.settings.contains(place) && !self.has_secret_settings
                || *place >= self.constant_from
        }) {
            faults.push(format!(
                "its input {:?} must be a constant, and it depends on the model's inputs",
                node.inputs[place]
            ));
        }
        if self.name == "Cast"
            && node.attribute("to").and_then(|to| proto::dtype(to.int?)).is_none()
        {
            faults.push("the type that it casts to is not supported".into());
        }
        let is_test = opset >= 7
            || node.attribute("is_test").is_some_and(|is_test| is_test.int.unwrap_or(0) != 0);
        let states_training =
            node.attribute("training_mode").is_some_and(|mode| mode.int.unwrap_or(0) != 0);
        if self.name == "BatchNormalization"
            && !states_training
            && (!is_test || super::graph::named(&node.outputs).count() > 1)
        {
            faults.push("it is in training mode, so call eval() before the export".into());
        }
        if last_output != 0 && matches!(self.lower, Lower::One(_)) {
            faults.push(format!(
                "its further output {:?} is not supported",
                node.outputs[last_output]
            ));
        }
        faults
    }
}
