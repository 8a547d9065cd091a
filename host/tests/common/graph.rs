//! Small ONNX models, written as protobuf.

use hushsum::tensor::{DType, Tensor, Tensors};

pub enum Attribute<'a> {
    Int(i64),
    Ints(&'a [i64]),
    Text(&'a str),
}

/// A model, and inputs for it.
#[derive(Clone)]
pub struct Graph {
    opset: i64,
    fields: Vec<u8>,
    pub inputs: Tensors,
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

fn number(field: u64, value: i64) -> Vec<u8> {
    [varint(field << 3), varint(value as u64)].concat()
}

fn nested(field: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

pub fn code(dtype: DType) -> i64 {
    use DType::*;
    let codes = [
        (F32, 1),
        (U8, 2),
        (I8, 3),
        (I32, 6),
        (I64, 7),
        (Bool, 9),
        (F16, 10),
        (F64, 11),
        (BF16, 16),
    ];
    codes.into_iter().find(|(known, _)| *known == dtype).unwrap().1
}

fn port(name: &str, dtype: DType) -> Vec<u8> {
    [nested(1, name), nested(2, nested(1, number(1, code(dtype))))].concat()
}

impl Graph {
    pub fn new(opset: i64) -> Self {
        Self { opset, fields: Vec::new(), inputs: Tensors::new() }
    }

    pub fn input(mut self, name: &str, tensor: Tensor) -> Self {
        self.fields.extend(nested(11, port(name, tensor.dtype())));
        self.inputs.insert(name.into(), tensor);
        self
    }

    /// Beside `y`.
    #[allow(dead_code, reason = "only one of the test programs trains")]
    pub fn output(mut self, name: &str) -> Self {
        self.fields.extend(nested(12, port(name, DType::F64)));
        self
    }

    pub fn constant(mut self, name: &str, tensor: Tensor) -> Self {
        let dims = tensor.shape().iter().flat_map(|&size| number(1, size as i64)).collect();
        let fields =
            [dims, number(2, code(tensor.dtype())), nested(8, name), nested(9, tensor.bytes())];
        self.fields.extend(nested(5, fields.concat()));
        self
    }

    /// As in `y = Add a b`. The node has the name of its first output.
    pub fn node(self, line: &str) -> Self {
        self.node_with(line, &[])
    }

    pub fn node_with(mut self, line: &str, attributes: &[(&str, Attribute<'_>)]) -> Self {
        let (outputs, call) = line.split_once(" = ").unwrap();
        let mut words = call.split(' ');
        let mut fields = vec![nested(4, words.next().unwrap())];
        fields.extend(
            words.map(|name| nested(1, name)).chain(outputs.split(' ').map(|name| nested(2, name))),
        );
        for (name, attribute) in attributes {
            let value = match attribute {
                Attribute::Int(int) => number(3, *int),
                Attribute::Ints(ints) => ints.iter().flat_map(|&int| number(8, int)).collect(),
                Attribute::Text(text) => nested(4, text),
            };
            fields.push(nested(5, [nested(1, name), value].concat()));
        }
        self.fields.extend(nested(1, fields.concat()));
        self
    }

    /// With the one output `y`.
    pub fn to_bytes(&self, dtype: DType) -> Vec<u8> {
        let graph = [&self.fields[..], &nested(12, port("y", dtype))].concat();
        [number(1, 8), nested(7, graph), nested(8, number(2, self.opset))].concat()
    }
}
