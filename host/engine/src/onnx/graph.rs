//! What follows from a graph's wiring alone: what is needed, what is secret, what is a weight, what
//! can be folded, and what is not supported.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::error::{Error, Result, invalid, require};
use super::operators::{self, Operator};
use super::proto::{self, Node, Port};
use crate::tensor::DType;

const MAX_NODES: usize = 1 << 16;

/// The client applies these, if they come last.
const LAST: [&str; 3] = ["Sigmoid", "Softmax", "LogSoftmax"];

#[derive(Clone)]
pub struct Graph {
    pub opset: i64,
    /// Those that lead to an output, in order.
    pub nodes: Vec<Node>,
    pub constants: BTreeMap<String, proto::Tensor>,
    pub weights: BTreeSet<String>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Output>,
    /// What the parties run.
    pub steps: Vec<Step>,
}

#[derive(Clone)]
pub struct Output {
    pub port: Port,
    /// What the client is sent for it.
    pub source: String,
    /// The node that the client applies to that.
    pub last: Option<usize>,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub node: usize,
    /// A batch normalisation of its result, which is folded into its weights.
    pub folded: Option<usize>,
}

impl Graph {
    pub fn new(graph: proto::Graph, opset: i64) -> Result<Self> {
        let proto::Graph { mut nodes, mut constants, mut inputs, outputs, .. } = graph;
        require!(nodes.len() <= MAX_NODES, "the model has over 65,536 nodes");
        nodes.retain_mut(|node| {
            as_constant(node).map(|constant| constants.push(constant)).is_none()
        });
        let mut constants = BTreeMap::from_iter(
            constants.into_iter().map(|constant| (constant.name.clone(), constant)),
        );
        // Older exporters list the weights among the inputs too.
        inputs.retain(|input| !constants.contains_key(&input.name));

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

        let outputs = outputs
            .into_iter()
            .map(|port| Output { source: port.name.clone(), port, last: None })
            .collect();
        let mut graph = Self {
            opset,
            nodes,
            constants,
            weights: BTreeSet::new(),
            inputs,
            outputs,
            steps: Vec::new(),
        };
        let producers = graph.producers()?;
        let secrets = graph.secrets();
        graph.find_last_nodes(&producers, &secrets);
        graph.steps = graph.find_steps(&producers, &secrets);
        graph.vet(&secrets, &needed)?;
        graph.weights = graph.find_weights();
        Ok(graph)
    }

    pub fn to_proto(&self) -> proto::Graph {
        proto::Graph {
            nodes: self.nodes.clone(),
            name: "graph".into(),
            constants: self.constants.values().cloned().collect(),
            inputs: self.inputs.clone(),
            outputs: self.outputs.iter().map(|output| output.port.clone()).collect(),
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
        match self.outputs.iter().find(|output| !known.contains(&*output.source)) {
            Some(output) => Err(invalid!("nothing makes the output {:?}", output.source)),
            None => Ok(producers),
        }
    }

    /// All that depends on the values of an input.
    fn secrets(&self) -> HashSet<String> {
        let mut secrets = HashSet::from_iter(self.inputs.iter().map(|input| input.name.clone()));
        for node in &self.nodes {
            if values_read(node).any(|(_, name)| secrets.contains(name)) {
                secrets.extend(node.outputs.iter().cloned());
            }
        }
        secrets
    }

    fn find_last_nodes(&mut self, producers: &HashMap<String, usize>, secrets: &HashSet<String>) {
        for output in self.outputs.iter_mut().filter(|output| secrets.contains(&output.port.name)) {
            let mut name = &output.port.name;
            while let Some(&index) = producers.get(name) {
                let node = &self.nodes[index];
                let ([input], [_], true) =
                    (&node.inputs[..], &node.outputs[..], proto::is_standard(&node.domain))
                else {
                    break;
                };
                if LAST.contains(&&*node.operator) {
                    (output.source, output.last) = (input.clone(), Some(index));
                }
                if node.operator != "Identity" {
                    break;
                }
                name = input;
            }
        }
    }

    fn find_steps(
        &self,
        producers: &HashMap<String, usize>,
        secrets: &HashSet<String>,
    ) -> Vec<Step> {
        let mut uses = HashMap::<&str, usize>::new();
        self.outputs.iter().for_each(|output| *uses.entry(&output.source).or_default() += 1);
        let is_run = Vec::from_iter(self.nodes.iter().rev().map(|node| {
            let is_run = named(&node.outputs).any(|(_, name)| uses.contains_key(name));
            named(&node.inputs)
                .filter(|_| is_run)
                .for_each(|(_, name)| *uses.entry(name).or_default() += 1);
            is_run
        }));
        let absorber = |norm: &Node| {
            let input = norm.inputs.first().filter(|_| norm.operator == "BatchNormalization")?;
            let node = &self.nodes[*producers.get(input)?];
            let suits = ["Conv", "ConvTranspose", "Gemm"].contains(&&*node.operator)
                && uses[&**input] == 1
                && node
                    .inputs
                    .iter()
                    .skip(1)
                    .all(|name| name.is_empty() || !secrets.contains(name));
            suits.then_some(producers[input])
        };
        let run = (0..self.nodes.len())
            .zip(is_run.into_iter().rev())
            .filter_map(|(index, is_run)| is_run.then_some(index));
        // A folded pair runs in the place of its second node, where all that it needs is there.
        let mut steps = Vec::from_iter(run.map(|index| match absorber(&self.nodes[index]) {
            Some(node) => Step { node, folded: Some(index) },
            None => Step { node: index, folded: None },
        }));
        let absorbers = HashSet::<usize>::from_iter(
            steps.iter().filter(|step| step.folded.is_some()).map(|step| step.node),
        );
        steps.retain(|step| step.folded.is_some() || !absorbers.contains(&step.node));
        steps
    }

    fn vet(&self, secrets: &HashSet<String>, needed: &HashSet<String>) -> Result<()> {
        let mut faults = Vec::new();
        for input in
            self.inputs.iter().filter(|input| !input.dtype().is_some_and(|dtype| dtype.is_float()))
        {
            let found = input.dtype().map_or(String::new(), |dtype| format!(", but of {dtype}"));
            faults.push(format!("input {:?} is no tensor of floats{found}", input.name));
        }
        for output in self
            .outputs
            .iter()
            .filter(|output| output.port.kind.is_some() && output.port.dtype().is_none())
        {
            faults.push(format!("output {:?} is no tensor of numbers", output.port.name));
        }
        for (name, constant) in &self.constants {
            faults.extend(
                constant.outline().err().map(|error| format!("constant {name:?}: {error}")),
            );
        }
        let by_parties = HashSet::<usize>::from_iter(
            self.steps.iter().flat_map(|step| [step.node].into_iter().chain(step.folded)),
        );
        for (index, node) in self.nodes.iter().enumerate() {
            let is_secret =
                |(_, name): &(usize, &str)| by_parties.contains(&index) && secrets.contains(*name);
            let secret =
                Vec::from_iter(values_read(node).filter(is_secret).map(|(place, _)| place));
            let used = named(&node.outputs)
                .filter(|(_, name)| needed.contains(*name))
                .map(|(place, _)| place)
                .max();
            let found = match operators::find(node) {
                Some(_) if LAST.contains(&&*node.operator) && !secret.is_empty() => {
                    vec!["only the client can apply it, so it must come last".into()]
                }
                Some(operator) => operator.faults(node, &secret, used.unwrap_or(0)),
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
    fn find_weights(&self) -> BTreeSet<String> {
        let mut public = HashSet::new();
        for node in self.nodes.iter().rev() {
            let settings =
                operators::find(node).map_or(&[][..], |operator: &Operator| operator.settings);
            let is_public = named(&node.outputs).any(|(_, name)| public.contains(name));
            public.extend(
                values_read(node)
                    .filter(|(place, _)| is_public || settings.contains(place))
                    .map(|(_, name)| name),
            );
        }
        // A lone integer is most likely part of a count, as in n - 1, whose reciprocal must stay exact.
        let is_weight = |(dtype, shape, _): (DType, Vec<usize>, _)| {
            dtype.is_float() || shape.iter().any(|&size| size != 1)
        };
        let weights = self.constants.iter().filter(|(name, constant)| {
            constant.outline().is_ok_and(is_weight) && !public.contains(name.as_str())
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
