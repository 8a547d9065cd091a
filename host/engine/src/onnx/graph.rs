//! What follows from a graph's wiring alone: what is needed, what is secret, what is a weight, what
//! can be folded, and what is not supported.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::error::{Error, Result, invalid, require};
use super::operators::{self, Operator, Role};
use super::proto::{self, Node, Port};

use crate::tensor::DType;

const MAX_NODES: usize = 1 << 16;
/// In a row, at the end of a graph.
const MAX_CURVES: usize = 4;

/// A constant that holds only zeros and values below this is a mask, and no weight.
const MASKED: f64 = -1e8;

#[derive(Clone)]
pub struct Graph {
    pub opset: i64,
    /// Those that lead to an output, in order.
    pub nodes: Vec<Node>,
    pub constants: BTreeMap<String, proto::Tensor>,
    pub weights: BTreeSet<String>,
    pub inputs: Vec<Port>,
    /// Constants that the model lists as inputs too, so that a client may give others.
    pub optional: Vec<Port>,
    pub outputs: Vec<Port>,
    /// What depends on the values of an input.
    pub secrets: HashSet<String>,
    /// The curves that the parties must work out, since something follows which the client cannot apply.
    pub inner_curves: BTreeSet<usize>,
    /// What is only ever added to the input of a Softmax.
    pub softmax_terms: HashSet<String>,
    /// The nodes, with batch normalisations folded in.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub node: usize,
    /// A batch normalisation of its result, which is folded into its weights.
    pub folded: Option<usize>,
}

impl Graph {
    pub fn new(graph: proto::Graph, opset: i64) -> Result<Self> {
        let proto::Graph { mut nodes, mut constants, inputs, outputs, .. } = graph;
        require!(nodes.len() <= MAX_NODES, "the model has over 65,536 nodes");
        nodes.retain_mut(|node| {
            as_constant(node).map(|constant| constants.push(constant)).is_none()
        });
        let mut constants = BTreeMap::from_iter(
            constants.into_iter().map(|constant| (constant.name.clone(), constant)),
        );
        // Older exporters list the weights among the inputs too.
        let (mut optional, inputs): (Vec<_>, _) =
            inputs.into_iter().partition(|input| constants.contains_key(&input.name));

        let mut needed =
            HashSet::<String>::from_iter(outputs.iter().map(|output| output.name.clone()));
        require!(needed.len() == outputs.len(), "two outputs have one name");
        nodes.reverse();
        nodes.retain(|node| {
            let is_needed = named(&node.outputs).any(|(_, name)| needed.contains(name));
            needed.extend(named(&node.inputs).filter(|_| is_needed).map(|(_, name)| name.into()));
            is_needed
        });
        nodes.reverse();
        constants.retain(|name, _| needed.contains(name));

        optional.retain(|input| needed.contains(&input.name));
        let (weights, secrets, inner_curves, softmax_terms, steps) = Default::default();
        let mut graph = Self {
            opset,
            nodes,
            constants,
            weights,
            inputs,
            optional,
            outputs,
            secrets,
            inner_curves,
            softmax_terms,
            steps,
        };
        let producers = graph.producers()?;
        graph.secrets = graph.find_secrets();
        (graph.inner_curves, graph.softmax_terms) =
            (graph.find_inner_curves(), graph.find_softmax_terms());
        graph.steps = graph.find_steps(&producers);
        graph.vet(&needed)?;
        Ok(graph)
    }

    /// Whether no secret in it is a float.
    pub fn is_integral(&self) -> bool {
        let makes_floats = |node: &Node| match &*node.operator {
            "Cast" => node
                .attribute("to")
                .and_then(|to| proto::dtype(to.int?))
                .is_none_or(DType::is_float),
            // A secret can pick floats.
            "Gather" => node.inputs.get(1).is_some_and(|indices| self.secrets.contains(indices)),
            "Where" => {
                node.inputs.first().is_some_and(|condition| self.secrets.contains(condition))
            }
            operator => operator == "CastLike",
        };
        let is_secret = |node: &&Node| node.outputs.iter().any(|name| self.secrets.contains(name));
        !self.inputs.is_empty()
            && self.inputs.iter().all(|input| input.dtype().is_some_and(|dtype| !dtype.is_float()))
            && !self.nodes.iter().filter(is_secret).any(makes_floats)
    }

    pub fn to_proto(&self) -> proto::Graph {
        proto::Graph {
            nodes: self.nodes.clone(),
            name: "graph".into(),
            constants: self.constants.values().cloned().collect(),
            inputs: [&self.inputs[..], &self.optional].concat(),
            outputs: self.outputs.clone(),
        }
    }

    /// The node that makes each value. Every value must be made once, before its use.
    fn producers(&self) -> Result<HashMap<String, usize>> {
        let (mut known, mut producers) =
            (HashSet::<&str>::from_iter(self.constants.keys().map(String::as_str)), HashMap::new());
        for Port { name, .. } in &self.inputs {
            require!(
                !name.is_empty() && known.insert(name),
                "two inputs have the name {name:?}, or one has none"
            );
        }
        for (index, node) in self.nodes.iter().enumerate() {
            for (_, name) in named(&node.inputs) {
                require!(
                    known.contains(name),
                    "{} takes {name:?}, which nothing before it makes",
                    node.describe()
                );
            }
            for (_, name) in named(&node.outputs) {
                require!(known.insert(name), "{} makes {name:?} a second time", node.describe());
                producers.insert(name.into(), index);
            }
        }
        match self.outputs.iter().find(|output| !known.contains(&*output.name)) {
            Some(output) => Err(invalid!("nothing makes the output {:?}", output.name)),
            None => Ok(producers),
        }
    }

    fn find_secrets(&self) -> HashSet<String> {
        let mut secrets = HashSet::from_iter(self.inputs.iter().map(|input| input.name.clone()));
        for node in &self.nodes {
            if values_read(node).any(|(_, name)| secrets.contains(name)) {
                secrets.extend(node.outputs.iter().cloned());
            }
        }
        secrets
    }

    fn find_softmax_terms(&self) -> HashSet<String> {
        let mut others =
            HashSet::<&str>::from_iter(self.outputs.iter().map(|output| &*output.name));
        let mut terms = HashSet::new();
        for node in self.nodes.iter().rev() {
            let is_term = named(&node.outputs).all(|(_, name)| !others.contains(name));
            let moves = operators::find(node)
                .is_some_and(|operator| matches!(operator.role, Role::Reshaping | Role::Picking));
            if node.operator != "Softmax"
                && !(is_term && (moves || ["Add", "Cast"].contains(&&*node.operator)))
            {
                others.extend(values_read(node).map(|(_, name)| name));
            }
            terms.extend(node.outputs.iter().filter(|_| is_term).cloned());
        }
        terms
    }

    fn find_inner_curves(&self) -> BTreeSet<usize> {
        let (mut after, mut inner) = (HashMap::<&str, Vec<usize>>::new(), BTreeSet::new());
        let role = |index: usize| operators::find(&self.nodes[index]).map(|operator| operator.role);
        for (index, node) in self.nodes.iter().enumerate() {
            let mut curves = Vec::from_iter(
                values_read(node).filter_map(|(_, name)| after.get(name)).flatten().copied(),
            );
            let is_elementwise = |&curve: &usize| !self.nodes[curve].operator.ends_with("Softmax");
            match role(index) {
                Some(Role::Curve(_))
                    if values_read(node).any(|(_, name)| self.secrets.contains(name)) =>
                {
                    // The one curve without a limit would magnify the error for the next.
                    inner.extend(
                        curves.iter().filter(|&&curve| self.nodes[curve].operator == "Exp"),
                    );
                    curves.push(index);
                }
                Some(Role::Reshaping) => (),
                Some(Role::Picking) if curves.iter().all(is_elementwise) => (),
                _ if ["Neg", "Cast", "CastLike"].contains(&&*node.operator) => (),
                _ => inner.extend(curves.drain(..)),
            }
            if curves.len() > MAX_CURVES {
                inner.extend(curves.drain(..));
            }
            after.extend(node.outputs.first().map(|name| (&**name, curves)));
        }
        inner
    }

    fn find_steps(&self, producers: &HashMap<String, usize>) -> Vec<Step> {
        let (mut uses, secrets) = (HashMap::<&str, usize>::new(), &self.secrets);
        let inputs = self.nodes.iter().flat_map(|node| named(&node.inputs)).map(|(_, name)| name);
        inputs
            .chain(self.outputs.iter().map(|output| &*output.name))
            .for_each(|name| *uses.entry(name).or_default() += 1);
        let absorber = |norm: &Node| {
            let input = norm.inputs.first().filter(|_| norm.operator == "BatchNormalization")?;
            let node = &self.nodes[*producers.get(input)?];
            let suits = ["Conv", "ConvTranspose", "Gemm"].contains(&&*node.operator)
                && uses[&**input] == 1
                && norm.attribute("training_mode").is_none_or(|mode| mode.int.unwrap_or(0) == 0)
                && [node, norm]
                    .iter()
                    .flat_map(|node| node.inputs.iter().skip(1))
                    .all(|name| !secrets.contains(name));
            suits.then_some(producers[input])
        };
        // A folded pair runs in the place of its second node, where all that it needs is there.
        let mut steps =
            Vec::from_iter((0..self.nodes.len()).map(|index| match absorber(&self.nodes[index]) {
                Some(node) => Step { node, folded: Some(index) },
                None => Step { node: index, folded: None },
            }));
        let absorbers = HashSet::<usize>::from_iter(
            steps.iter().filter(|step| step.folded.is_some()).map(|step| step.node),
        );
        steps.retain(|step| step.folded.is_some() || !absorbers.contains(&step.node));
        steps
    }

    fn vet(&self, needed: &HashSet<String>) -> Result<()> {
        let mut faults = Vec::new();
        for input in self.inputs.iter().filter(|input| input.dtype().is_none()) {
            faults.push(format!("input {:?} is no tensor of numbers", input.name));
        }
        for output in
            self.outputs.iter().filter(|output| output.kind.is_some() && output.dtype().is_none())
        {
            faults.push(format!("output {:?} is no tensor of numbers", output.name));
        }
        for (name, constant) in &self.constants {
            faults.extend(
                constant.outline().err().map(|error| format!("constant {name:?}: {error}")),
            );
        }
        for node in &self.nodes {
            let is_secret = |(_, name): &(usize, &str)| self.secrets.contains(*name);
            let secret =
                Vec::from_iter(values_read(node).filter(is_secret).map(|(place, _)| place));
            let used = named(&node.outputs)
                .filter(|(_, name)| needed.contains(*name))
                .map(|(place, _)| place)
                .max();
            let found = match operators::find(node) {
                Some(operator) => operator.faults((node, self.opset), &secret, used.unwrap_or(0)),
                None if proto::is_standard(&node.domain) => {
                    vec!["the operator is not supported".into()]
                }
                None => vec![format!("the domain {:?} is not supported", node.domain)],
            };
            faults.extend(found.into_iter().map(|fault| format!("{}: {fault}", node.describe())));
        }
        if faults.is_empty() { Ok(()) } else { Err(Error::Unsupported(faults)) }
    }

    /// Everyone must know what an operator's settings are worked out from.
    pub fn find_weights(&self) -> BTreeSet<String> {
        let mut public = HashSet::new();
        for node in self.nodes.iter().rev() {
            let settings =
                operators::find(node).map_or(&[][..], |operator: &Operator| operator.settings);
            let is_public = named(&node.outputs).any(|(_, name)| public.contains(name));
            public.extend(
                values_read(node)
                    .filter(|(place, name)| {
                        (is_public || settings.contains(place)) && !self.secrets.contains(*name)
                    })
                    .map(|(_, name)| name),
            );
        }
        // A lone integer is most likely part of a count, as in n - 1, whose reciprocal must stay exact.
        let is_weight = |(dtype, shape, _): (DType, Vec<usize>, _)| {
            dtype.is_float() || shape.iter().any(|&size| size != 1)
        };
        let is_mask = |tensor: crate::tensor::Tensor| {
            tensor.values().all(|x| x == 0.0 || x <= MASKED) && tensor.values().any(|x| x != 0.0)
        };
        let weights = self.constants.iter().filter(|(name, constant)| {
            constant.outline().is_ok_and(is_weight)
                && !public.contains(name.as_str())
                && !constant.read().is_ok_and(is_mask)
        });
        weights.map(|(name, _)| name.clone()).collect()
    }
}

/// Those that are not left out, with their places.
pub fn named(names: &[String]) -> impl Iterator<Item = (usize, &str)> {
    names.iter().map(String::as_str).enumerate().filter(|(_, name)| !name.is_empty())
}

/// The inputs of which more matters than their shape and type.
fn values_read(node: &Node) -> impl Iterator<Item = (usize, &str)> {
    named(&node.inputs).take(match &*node.operator {
        "Shape" | "Size" => 0,
        "CastLike" => 1,
        _ => usize::MAX,
    })
}

/// Takes the value out of a `Constant`.
fn as_constant(node: &mut Node) -> Option<proto::Tensor> {
    let ("Constant", true, [name], [attribute]) = (
        &*node.operator,
        proto::is_standard(&node.domain),
        &node.outputs[..],
        &mut node.attributes[..],
    ) else {
        return None;
    };
    let floats = attribute.floats.iter().copied().chain(attribute.float).collect();
    let ints = attribute.ints.iter().copied().chain(attribute.int).collect();
    let listed = proto::Tensor { floats, ints, ..Default::default() };
    let dims = vec![(listed.floats.len() + listed.ints.len()) as i64];
    let tensor = match &*attribute.name {
        "value" => *attribute.tensor.take()?,
        "value_float" => proto::Tensor { dtype: proto::FLOAT, ..listed },
        "value_floats" => proto::Tensor { dtype: proto::FLOAT, dims, ..listed },
        "value_int" => proto::Tensor { dtype: proto::INT64, ..listed },
        "value_ints" => proto::Tensor { dtype: proto::INT64, dims, ..listed },
        _ => return None,
    };
    Some(proto::Tensor { name: name.clone(), ..tensor })
}
