//! One operation on the tensors of one or two files, as all hosts must know it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::encoding::Form;
use super::plan::Plan;
use super::results::Reading;
use crate::mpc::{self, Audience, Floating, Program, Tolerance};
use crate::tensor::{DType, UNNAMED};
use crate::text::name_of;
use crate::{Context, Result, bail};

/// Of a floating operand that one party has, until the job knows how many fit.
pub const MOST_BITS: u8 = 61;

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
    pub form: Form,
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
    pub(super) frac_bits: Option<u8>,
    pub(super) reveal: Reveal,
    pub(super) operands: Vec<Operand>,
}

impl Job {
    /// Settles the form of each tensor that a party has whole.
    pub(super) fn new(
        operation: Operation,
        parties: usize,
        frac_bits: Option<u8>,
        reveal: Reveal,
        operands: Vec<Operand>,
    ) -> Result<Self> {
        let mut job = Self { operation, parties, frac_bits, reveal, operands };
        let matches = Vec::from_iter(
            job.matches()?
                .into_iter()
                .map(|names| Vec::from_iter(names.into_iter().map(String::from))),
        );
        for names in matches {
            let outlines = job.outlines(&names);
            let (floats, bits) = (job.floats(&outlines), Floating::bits_for(job.terms(&outlines)));
            for (operand, name) in job
                .operands
                .iter_mut()
                .zip(&names)
                .filter(|(operand, _)| floats && operand.owner.is_some())
            {
                let outline = operand.tensors.get_mut(name).expect("the names match");
                outline.form = Form::Floating(bits);
            }
        }
        Ok(job)
    }

    fn outlines(&self, names: &[impl AsRef<str>]) -> Vec<&Outline> {
        self.operands
            .iter()
            .zip(names)
            .map(|(operand, name)| &operand.tensors[name.as_ref()])
            .collect()
    }

    /// How many products are added up in each value of the result.
    fn terms(&self, outlines: &[&Outline]) -> usize {
        outlines[0]
            .shape
            .last()
            .copied()
            .filter(|_| self.operation == Operation::Matmul)
            .unwrap_or(1)
    }

    /// Whether the result's step follows its values.
    fn floats(&self, outlines: &[&Outline]) -> bool {
        let is_whole =
            outlines.iter().all(|outline| matches!(outline.form, Form::Fixed { frac_bits: 0, .. }));
        let has_floating = outlines.iter().any(|outline| matches!(outline.form, Form::Floating(_)));
        self.frac_bits.is_none() && (has_floating || self.reveal == Reveal::None && !is_whole)
    }

    /// The name of a tensor among the program's inputs.
    pub(super) fn input_name(operand: usize, tensor: &str) -> String {
        format!("{}/{tensor}", ["a", "b"][operand])
    }

    /// Checks all shapes and ranges.
    pub fn plan(&self) -> Result<Plan> {
        let (program, mut results) =
            (Program::new(self.parties, self.frac_bits.unwrap_or(0))?, BTreeMap::new());
        for names in self.matches()? {
            let named = names.iter().find(|name| **name != UNNAMED).unwrap_or(&names[0]);
            let labels: Vec<_> = self.operands.iter().map(|operand| &*operand.label).collect();
            let outline = self.add(&program, &names, named).at(match *named {
                UNNAMED => labels.join(" and "),
                name => format!("{}: tensor {name:?}", labels.join(" and ")),
            })?;
            program.name_latest(format!("result {named:?}"));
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

    /// Adds one result to the program. Returns its type, its shape, and how it is read.
    fn add(
        &self,
        program: &Program,
        names: &[&str],
        result: &str,
    ) -> Result<(DType, Vec<usize>, Reading)> {
        let outlines = self.outlines(names);
        let audience = match self.reveal {
            Reveal::All => Audience::All,
            Reveal::To(party) => Audience::Party(mpc::Seat::new(party, self.parties)?.index()),
            Reveal::None => Audience::Nobody,
        };
        let inputs = self.operands.iter().zip(names).zip(&outlines).enumerate();
        let inputs = inputs.map(|(index, ((operand, name), outline))| {
            (Self::input_name(index, name), operand.owner, *outline)
        });
        let (shape, reading) = match self.frac_bits {
            Some(frac_bits) => self.add_fixed(program, inputs, frac_bits, (result, audience))?,
            None => {
                let input = |(name, owner, outline): Input<'_>| {
                    Floating::input(program, &name, owner, &outline.shape, outline.form.units())
                };
                self.add_exact(
                    &inputs.map(input).collect::<Result<Vec<_>, _>>()?,
                    &outlines,
                    (result, audience),
                )?
            }
        };
        // A product may not fit the narrow types of its factors.
        let dtype = match outlines[..] {
            [only] => only.dtype,
            _ if outlines.iter().any(|outline| outline.dtype == DType::F64) => DType::F64,
            _ if outlines.iter().any(|outline| outline.dtype.is_float()) => DType::F32,
            _ => DType::I64,
        };
        Ok((dtype, shape, reading))
    }

    /// At the precision that is stated.
    fn add_fixed<'a>(
        &self,
        program: &Program,
        inputs: impl Iterator<Item = Input<'a>>,
        frac_bits: u8,
        (result, audience): (&str, Audience),
    ) -> Result<(Vec<usize>, Reading), mpc::Error> {
        let input = |(name, owner, Outline { shape, form, .. }): Input<'_>| {
            let bound =
                if let Form::Fixed { bound, .. } = *form { bound } else { program.widest() };
            program.declare(&name, owner, shape, (frac_bits, bound))
        };
        let inputs: Vec<_> = inputs.map(input).collect::<Result<_, _>>()?;
        let output = match self.operation {
            Operation::Matmul => inputs[0].matmul(inputs[1])?.within(program.widest()),
            Operation::Mul => (inputs[0] * inputs[1])?.within(program.widest()),
            Operation::Relu => inputs[0].relu(),
        }?;
        output.output(result, audience, Tolerance::Any)?;
        Ok((output.shape(), Reading::Stated { bound: output.bound() }))
    }

    /// Without rounding more than the operands are.
    fn add_exact(
        &self,
        inputs: &[Floating<'_>],
        outlines: &[&Outline],
        (result, audience): (&str, Audience),
    ) -> Result<(Vec<usize>, Reading), mpc::Error> {
        let is_matrix = self.operation == Operation::Matmul;
        if self.floats(outlines) {
            let filled = |index: usize| -> Result<Floating<'_>, mpc::Error> {
                match outlines[index].form {
                    Form::Floating(_) => Ok(inputs[index]),
                    Form::Fixed { .. } => inputs[index].filled(),
                }
            };
            let output = if self.operation == Operation::Relu {
                filled(0)?.relu()
            } else {
                filled(0)?.times(filled(1)?, is_matrix)
            }?;
            return output
                .output(result, audience)
                .map(|()| (output.mantissas().shape(), Reading::Floating));
        }
        let output = match self.operation {
            Operation::Relu => inputs[0].mantissas().relu(),
            _ => inputs[0].mantissas().exact_product(inputs[1].mantissas(), is_matrix),
        }?;
        output.output_exactly(result, audience)?;
        Ok((output.shape(), Reading::exact(outlines, self.terms(outlines))))
    }
}

/// An input's name, its owner and its outline.
type Input<'a> = (String, Option<usize>, &'a Outline);
