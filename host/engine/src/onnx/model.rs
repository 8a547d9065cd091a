//! A model that has passed every check which needs no shapes.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prost::Message;

use super::error::{Error, Result, invalid, require};
use super::graph::Graph;
use super::value::sized;
use super::{file, proto};

/// Later ones than the last may mean something new.
const OPSETS: std::ops::RangeInclusive<i64> = 6..=29;

/// More floats than this are hardly a setting, so a model that keeps them in the open gets a warning.
const MAX_SETTING: usize = 8;

/// An ONNX model whose operators can all run on shares. Clones share its weights.
#[derive(Clone)]
pub struct Model {
    pub(super) graph: Arc<Graph>,
    ir_version: i64,
    side_files: Vec<PathBuf>,
}

impl Model {
    /// Reads a file, and its side files from the same folder or one below.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(file::read(path.as_ref())?, path.as_ref().parent())
    }

    /// Reads a model that has no side files.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::parse(bytes, None)
    }

    fn parse(bytes: Vec<u8>, folder: Option<&Path>) -> Result<Self> {
        let model =
            proto::Model::decode(prost::bytes::Bytes::from(bytes)).map_err(|_| Error::NotOnnx)?;
        let graph = model.graph.filter(|graph| !graph.outputs.is_empty()).ok_or(Error::NotOnnx)?;
        let opset = model
            .opsets
            .iter()
            .find(|opset| proto::is_standard(&opset.domain))
            .map(|opset| opset.version);
        let opset =
            opset.ok_or_else(|| invalid!("the model names no opset of the standard operators"))?;
        require!(
            OPSETS.contains(&opset),
            "the model has opset {opset}; export it with one from {} to {}",
            OPSETS.start(),
            OPSETS.end()
        );
        let mut graph = Graph::new(graph, opset)?;
        let mut loaded = BTreeMap::new();
        for constant in graph.constants.values_mut() {
            file::load_side_file(constant, folder, &mut loaded)?;
        }
        graph.weights = graph.find_weights();
        Ok(Self {
            graph: graph.into(),
            ir_version: model.ir_version,
            side_files: loaded.into_keys().collect(),
        })
    }

    /// As one ONNX file, without whatever leads to no output, and without notes or metadata.
    pub fn to_bytes(&self) -> Vec<u8> {
        let opsets = vec![proto::Opset { domain: String::new(), version: self.graph.opset }];
        proto::Model { ir_version: self.ir_version, graph: Some(self.graph.to_proto()), opsets }
            .encode_to_vec()
    }

    /// The same graph for those who may not see its weights: these keep only their names, types and shapes.
    pub fn without_weights(&self) -> Self {
        let mut graph = Graph::clone(&self.graph);
        for (name, constant) in
            graph.constants.iter().filter(|(name, _)| !graph.weights.contains(*name))
        {
            if constant.outline().is_ok_and(|(dtype, shape, _)| {
                dtype.is_float() && shape.iter().product::<usize>() > MAX_SETTING
            }) {
                log::warn!(
                    "{name:?} is not withheld, since it is a mask, or a shape, a limit or the like is worked out from it"
                );
            }
        }
        for (name, constant) in
            graph.constants.iter_mut().filter(|(name, _)| self.graph.weights.contains(*name))
        {
            let (dims, doc) = (constant.dims.clone(), proto::WITHHELD.into());
            *constant = proto::Tensor {
                name: name.clone(),
                dims,
                dtype: constant.dtype,
                doc,
                ..Default::default()
            };
        }
        Self { graph: graph.into(), ..self.clone() }
    }

    /// Those that were read with it.
    pub fn side_files(&self) -> &[PathBuf] {
        &self.side_files
    }

    /// Whether none of its weights is withheld.
    pub fn has_weights(&self) -> bool {
        !self.graph.constants.values().any(proto::Tensor::is_withheld)
    }

    /// The names of its weights: all constants but lone integers, masks of minus infinity, and those from which a shape, a scale of `Resize`,
    /// a limit of `Clip` or the like is worked out.
    pub fn weights(&self) -> impl Iterator<Item = &str> {
        self.graph.weights.iter().map(String::as_str)
    }

    /// The names of its inputs, in order.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &str> {
        self.graph.inputs.iter().map(|input| input.name.as_str())
    }

    /// The names of the constants that it lists as inputs too. Given a tensor of such a name, it takes that.
    pub fn optional_inputs(&self) -> impl ExactSizeIterator<Item = &str> {
        self.graph.optional.iter().map(|input| input.name.as_str())
    }

    /// With the optional inputs in these `places`, which rise, as further inputs.
    pub(super) fn taking(&self, places: &[usize]) -> Result<Self> {
        if places.is_empty() {
            return Ok(self.clone());
        }
        let optional = &self.graph.optional;
        require!(
            places.is_sorted_by(|a, b| a < b) && places[places.len() - 1] < optional.len(),
            "the model has no such optional input"
        );
        let (names, mut proto) = (
            HashSet::<&str>::from_iter(places.iter().map(|&place| &*optional[place].name)),
            self.graph.to_proto(),
        );
        proto.constants.retain(|constant| !names.contains(&*constant.name));
        let mut graph = Graph::new(proto, self.graph.opset)?;
        graph.weights = graph.find_weights();
        Ok(Self { graph: graph.into(), ..self.clone() })
    }

    /// The names of its outputs, in order.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &str> {
        self.graph.outputs.iter().map(|output| output.name.as_str())
    }

    /// Checks a shape for each input against those that the model declares.
    pub(super) fn check_shapes(&self, shapes: &[Vec<usize>]) -> Result<()> {
        require!(
            shapes.len() == self.graph.inputs.len(),
            "the model has {} inputs",
            self.graph.inputs.len()
        );
        let (mut symbols, mut values) = (BTreeMap::new(), 0);
        for (input, shape) in self.graph.inputs.iter().zip(shapes) {
            let fail = |fault| Error::Input { name: input.name.clone(), fault };
            values += sized(shape).map_err(|error| fail(format!("is too large: {error}")))?;
            let Some(proto::Shape { dims }) =
                input.tensor().and_then(|tensor| tensor.shape.as_ref())
            else {
                continue;
            };
            // Some tools write -1 for any size.
            let fixed = |dim: &proto::Dim| dim.size.and_then(|size| usize::try_from(size).ok());
            if dims.len() != shape.len()
                || dims
                    .iter()
                    .zip(shape)
                    .any(|(dim, &size)| fixed(dim).is_some_and(|fixed| fixed != size))
            {
                let dims = dims.iter().map(|dim| match (fixed(dim), &dim.symbol) {
                    (Some(size), _) => size.to_string(),
                    (None, symbol) => symbol.as_deref().unwrap_or("any").escape_debug().to_string(),
                });
                return Err(fail(format!(
                    "has the shape {shape:?}, and the model wants [{}]",
                    Vec::from_iter(dims).join(", ")
                )));
            }
            for (dim, &size) in dims.iter().zip(shape) {
                let Some(symbol) =
                    dim.symbol.as_deref().filter(|symbol| !["", "?"].contains(symbol))
                else {
                    continue;
                };
                let (earlier, other) = *symbols.entry(symbol).or_insert((size, &input.name));
                if earlier != size {
                    return Err(fail(format!(
                        "has {size} for {symbol:?}, and input {other:?} has {earlier}"
                    )));
                }
            }
        }
        sized(&[values]).map(drop)
    }
}

#[cfg(fuzzing)]
impl Model {
    /// Small values in the shapes that it declares, with 2 for any size that is open.
    pub fn sample_inputs(&self) -> Option<crate::tensor::Tensors> {
        let sample = |input: &proto::Port| {
            let size = |dim: &proto::Dim| dim.size.map_or(Some(2), |size| size.try_into().ok());
            let shape: Vec<_> =
                input.tensor()?.shape.as_ref()?.dims.iter().map(size).collect::<Option<_>>()?;
            let values = Vec::from_iter(
                (0..sized(&shape).ok()?).map(|index| (index * 7 % 11) as f32 / 4.0 - 1.0),
            );
            Some((input.name.clone(), crate::tensor::Tensor::new(&shape, &values).ok()?))
        };
        self.graph.inputs.iter().map(sample).collect()
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Model({} nodes)", self.graph.nodes.len())
    }
}
