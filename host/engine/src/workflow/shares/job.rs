//! One operation on the tensors of one or two files, as all hosts must know it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::mpc::{self, Party, Program, Traffic, Values};
use crate::tensor::{DType, Tensor, TensorFile, Tensors, UNNAMED};
use crate::text::name_of;
use crate::{Context, Result, Warning, bail};

/// What is computed of the operands A and B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    /// The matrix product of A and B, batched as in NumPy
    Matmul,
    /// A times B, value by value, broadcast as in NumPy
    Mul,
    /// A, with 0 for each negative value
    Relu,
}

impl Operation {
    /// In lower case.
    pub fn name(self) -> String {
        name_of(&self)
    }

    /// How many it takes.
    pub fn operands(self) -> usize {
        if self == Self::Relu { 1 } else { 2 }
    }
}

/// Who gets the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reveal {
    /// Every party.
    All,
    /// Only this party.
    To(usize),
    /// Each party keeps a share.
    None,
}

/// What is public about a tensor.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outline {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bound: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Operand {
    /// What messages call it, such as the name of its file.
    pub label: String,
    /// The party that has it whole, unless each has a share.
    pub owner: Option<usize>,
    pub tensors: BTreeMap<String, Outline>,
}

/// An operation, with what is public about its operands.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub(super) operation: Operation,
    pub(super) parties: usize,
    pub(super) frac_bits: u8,
    pub(super) reveal: Reveal,
    pub(super) operands: Vec<Operand>,
}

/// A job that has passed its checks.
pub struct Plan {
    program: Program,
    results: BTreeMap<String, Outline>,
}

impl Job {
    /// The name of a tensor among the program's inputs.
    pub(super) fn input_name(operand: usize, tensor: &str) -> String {
        format!("{}/{tensor}", ["a", "b"][operand])
    }

    /// Checks all shapes and ranges.
    pub fn plan(&self) -> Result<Plan> {
        let (program, mut results) = (Program::new(self.parties, self.frac_bits)?, BTreeMap::new());
        for names in self.matches()? {
            let named = names.iter().find(|name| **name != UNNAMED).unwrap_or(&names[0]);
            let labels: Vec<_> = self.operands.iter().map(|operand| &*operand.label).collect();
            let outline = self.add(&program, &names, named).at(match *named {
                UNNAMED => labels.join(" and "),
                name => format!("{}: tensor {name:?}", labels.join(" and ")),
            })?;
            results.insert(named.to_string(), outline);
        }
        Ok(Plan { program, results })
    }

    /// Two only tensors match whatever they are called. Any others match by name.
    fn matches(&self) -> Result<Vec<Vec<&str>>> {
        if self.operands.iter().all(|operand| operand.tensors.len() == 1) {
            let only = self.operands.iter().flat_map(|operand| operand.tensors.keys());
            return Ok(vec![only.map(String::as_str).collect()]);
        }
        for (has, lacks) in self.operands.iter().zip(self.operands.iter().rev()) {
            if let Some(name) = has.tensors.keys().find(|name| !lacks.tensors.contains_key(*name)) {
                bail!(
                    Input,
                    "{}: tensor {name:?} is missing (compared with {})",
                    lacks.label,
                    has.label
                );
            }
        }
        Ok(self.operands[0].tensors.keys().map(|name| vec![&**name; self.operands.len()]).collect())
    }

    /// Adds one result to the program, and outlines it.
    fn add(&self, program: &Program, names: &[&str], result: &str) -> Result<Outline> {
        let (mut inputs, mut dtypes) = (Vec::new(), Vec::new());
        for (index, (operand, name)) in self.operands.iter().zip(names).enumerate() {
            let (Outline { dtype, shape, bound }, name) =
                (&operand.tensors[*name], Self::input_name(index, name));
            inputs.push(match operand.owner {
                Some(owner) => program.input(&name, owner, shape, *bound)?,
                None => program.shared_input(&name, shape, *bound)?,
            });
            dtypes.push(*dtype);
        }
        let output = match self.operation {
            Operation::Matmul => inputs[0].matmul(inputs[1]),
            Operation::Mul => inputs[0] * inputs[1],
            Operation::Relu => inputs[0].relu(),
        }?;
        match self.reveal {
            Reveal::All => output.reveal(result),
            Reveal::To(party) => output.reveal_to(party, result),
            Reveal::None => output.keep(result),
        }
        .at({
            let bounds: Vec<_> =
                inputs.iter().map(|input| (input.bound() as f32).to_string()).collect();
            format!("with the bounds {}", bounds.join(" and "))
        })?;
        // A product may not fit the narrow types of its factors.
        let dtype = match dtypes[..] {
            [dtype] => dtype,
            _ if dtypes.contains(&DType::F64) => DType::F64,
            _ if dtypes.iter().any(|dtype| dtype.is_float()) => DType::F32,
            _ => DType::I64,
        };
        Ok(Outline { dtype, shape: output.shape(), bound: output.bound() })
    }
}

impl Plan {
    /// Checks, before any work is spent, that the revealed results could be written.
    pub fn check_writable(&self, path: &Path) -> Result<()> {
        let empty = |(name, &Outline { dtype, .. }): (&String, _)| {
            Tensor::from_bytes(dtype, &[0], Vec::new()).map(|tensor| (name.clone(), tensor))
        };
        let tensors: Tensors = self.results.iter().map(empty).collect::<Result<_, _>>()?;
        Ok(TensorFile::from(tensors).check_writable(path)?)
    }

    /// The results that keep hardly any precision.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let frac_bits = self.program.frac_bits();
        self.results.iter().filter_map(move |(name, &Outline { dtype, bound, .. })| {
            let is_coarse =
                dtype.is_float() && frac_bits > 0 && bound * 2f64.powi(frac_bits.into()) < 16.0;
            is_coarse.then(|| Warning::CoarseResult { tensor: name.clone(), bound, frac_bits })
        })
    }

    /// Runs the whole session as `party`.
    pub fn run(
        &self,
        mut party: Party<'_>,
        inputs: Values,
    ) -> Result<(Values, Traffic), mpc::Error> {
        let outputs = party.run(&self.program, inputs)?.into_iter().map(|(name, value)| {
            let dtype = self.results[&name].dtype;
            (name, value.decoding_to(dtype))
        });
        Ok((outputs.collect(), party.finish()?))
    }
}
