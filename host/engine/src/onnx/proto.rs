//! The fields of ONNX's protobuf messages that matter here, under their numbers in `onnx.proto`.

use prost::Message;
use prost::bytes::Bytes;

use super::error::{Result, require};
use super::value::sized;
use crate::tensor::{self, DType};

#[derive(Clone, PartialEq, Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opsets: Vec<Opset>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Opset {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub constants: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<Port>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<Port>,
}

/// An input or an output that is left out has an empty name.
#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, optional, tag = "2")]
    pub float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub int: Option<i64>,
    #[prost(bytes = "vec", optional, tag = "4")]
    pub text: Option<Vec<u8>>,
    #[prost(message, optional, boxed, tag = "5")]
    pub tensor: Option<Box<Tensor>>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    #[prost(int32, tag = "20")]
    pub kind: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub dtype: i32,
    #[prost(float, repeated, tag = "4")]
    pub floats: Vec<f32>,
    /// Also the bits of any narrower type.
    #[prost(int32, repeated, tag = "5")]
    pub narrow: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub ints: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "9")]
    pub raw: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub doubles: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub unsigned: Vec<u64>,
    #[prost(string, tag = "12")]
    pub doc: String,
    #[prost(message, repeated, tag = "13")]
    pub external: Vec<Entry>,
    /// 1 for a side file.
    #[prost(int32, tag = "14")]
    pub location: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

/// An input or an output of a graph.
#[derive(Clone, PartialEq, Message)]
pub struct Port {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Kind {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorKind>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorKind {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dims: Vec<Dim>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dim {
    #[prost(int64, optional, tag = "1")]
    pub size: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub symbol: Option<String>,
}

pub const FLOAT: i32 = 1;
pub const INT64: i32 = 7;

/// The `doc` of a weight whose values are left out.
pub const WITHHELD: &str = "withheld by hushsum";

pub fn dtype(number: i64) -> Option<DType> {
    use DType::*;
    let types = [
        (1, F32),
        (2, U8),
        (3, I8),
        (4, U16),
        (5, I16),
        (6, I32),
        (7, I64),
        (9, Bool),
        (10, F16),
        (11, F64),
        (12, U32),
        (13, U64),
        (16, BF16),
    ];
    types.into_iter().find(|(known, _)| *known == number).map(|(_, dtype)| dtype)
}

pub fn is_standard(domain: &str) -> bool {
    ["", "ai.onnx"].contains(&domain)
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// Its own name, or else that of its first output.
    pub fn label(&self) -> &str {
        self.outputs.first().filter(|_| self.name.is_empty()).unwrap_or(&self.name)
    }

    /// For messages.
    pub fn describe(&self) -> String {
        format!("node {:?} ({})", self.label(), self.operator.escape_debug())
    }
}

impl Port {
    pub fn tensor(&self) -> Option<&TensorKind> {
        self.kind.as_ref()?.tensor.as_ref()
    }

    pub fn dtype(&self) -> Option<DType> {
        dtype(self.tensor()?.dtype.into())
    }
}

impl Tensor {
    pub fn is_withheld(&self) -> bool {
        self.doc == WITHHELD
    }

    /// Its type, its shape, and the bytes of its values.
    pub fn outline(&self) -> Result<(DType, Vec<usize>, usize)> {
        let dtype = dtype(self.dtype.into());
        let dtype = dtype.ok_or_else(|| {
            super::error::invalid!("the type number {} is not supported", self.dtype)
        })?;
        let shape =
            Vec::from_iter(self.dims.iter().map(|&size| size.try_into().unwrap_or(usize::MAX)));
        let len = sized(&shape)? * dtype.bytes();
        Ok((dtype, shape, len))
    }

    /// One that is withheld reads as zeros.
    pub fn read(&self) -> Result<tensor::Tensor> {
        let (dtype, shape, len) = self.outline()?;
        let low_bytes = |bits: u64| bits.to_le_bytes().into_iter().take(dtype.bytes());
        let bytes: Vec<u8> = match dtype {
            _ if self.is_withheld() => vec![0; len],
            _ if !self.raw.is_empty() => self.raw.to_vec(),
            DType::F32 => self.floats.iter().flat_map(|x| x.to_le_bytes()).collect(),
            DType::F64 => self.doubles.iter().flat_map(|x| x.to_le_bytes()).collect(),
            DType::I64 => self.ints.iter().flat_map(|x| x.to_le_bytes()).collect(),
            DType::U32 | DType::U64 => self.unsigned.iter().copied().flat_map(low_bytes).collect(),
            _ => self.narrow.iter().flat_map(|&x| low_bytes(x as u64)).collect(),
        };
        require!(bytes.len() == len, "its values do not fill its shape, {shape:?}");
        Ok(tensor::Tensor::from_bytes(dtype, &shape, bytes)?)
    }
}
