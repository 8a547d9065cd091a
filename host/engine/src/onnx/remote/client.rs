//! The client of a model: it encodes the inputs, and decodes the outputs.

use hushsum_core::ring::Ring;
use rand::RngExt;

use super::calling::{self, Shares};
use super::{Message, Request, upload_len};
use crate::kernel::{Kernels, SecretWords};
use crate::mpc::{self, Channel, Cost, Finding, Fixed, MAX_MESSAGE};
use crate::onnx::error::{Error, Result, require};
use crate::onnx::plan::{Kept, Plan, ordered};
use crate::onnx::value::Known;
use crate::tensor::{DType, Tensor, Tensors};

/// What a client gets.
#[non_exhaustive]
pub struct Answer {
    /// By name, in the types that the model declares.
    pub outputs: Tensors,
    /// Of each of the plan's layers, as the first party saw it.
    pub costs: Vec<Cost>,
    /// The bytes of the client's messages to all parties.
    pub upload_bytes: u64,
    /// And of their shares of the outputs.
    pub download_bytes: u64,
    /// The outputs before they are rounded to those types, and in a traced plan then each layer's results.
    pub(in crate::onnx) numbers: Vec<Known>,
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Answer").field("outputs", &self.outputs).finish_non_exhaustive()
    }
}

type Progress<'a> = &'a (dyn Fn(usize, Cost) + Sync);

/// Has the parties run `plan` on `inputs`. Once those are found sound, `connect` gives a channel to each
/// party, in order. `progress` hears of each layer that is done.
pub fn ask<C: Channel>(
    plan: &Plan,
    inputs: &Tensors,
    kernels: &Kernels,
    connect: impl FnOnce() -> Result<Vec<C>>,
    progress: impl Fn(usize, Cost) + Sync,
) -> Result<Answer> {
    Upload::new(plan, inputs, kernels)?.send(plan, inputs, &connect()?, &progress)
}

pub struct Upload {
    request: Message<'static>,
    shares: Shares,
}

impl Upload {
    pub fn new(plan: &Plan, inputs: &Tensors, kernels: &Kernels) -> Result<Self> {
        let (settings, rng) = (plan.settings, &mut rand::rng());
        let (mut words, mut filled) =
            (SecretWords::zeros(upload_len(&plan.input_shapes, settings)), 0);
        for ((port, tensor), shape) in plan
            .model
            .graph
            .inputs
            .iter()
            .zip(ordered(&plan.model, inputs)?)
            .zip(&plan.input_shapes)
        {
            let fail = |fault| Error::Input { name: port.name.clone(), fault };
            if tensor.shape() != shape {
                return Err(fail(format!(
                    "has the shape {:?}, and the plan is for {shape:?}",
                    tensor.shape()
                )));
            }
            let fixed = encode(tensor, port.dtype(), (plan.window.frac_bits, plan.widest), kernels)
                .map_err(fail)?;
            words[filled..][..fixed.words().len()].copy_from_slice(fixed.words());
            filled += fixed.words().len();
            if settings.owner.is_some() {
                let (rests, scale) =
                    (words[filled..].iter_mut().zip(tensor.values()), plan.step().recip());
                rests.for_each(|(rest, x)| *rest = mpc::rounded_off(x * scale) as u64);
                filled += fixed.words().len();
            }
        }

        let (program, shapes) = (plan.program.digest(), plan.shapes.clone());
        let request = Message::Request(Request {
            id: rng.random(),
            program,
            is_traced: plan.is_traced,
            shapes,
        });
        require!(
            request.encode().len() <= MAX_MESSAGE,
            "the shapes of the inputs take over 64 KiB"
        );
        Ok(Self { request, shares: Shares::of(words, settings.parties, kernels)? })
    }

    pub fn send(
        self,
        plan: &Plan,
        inputs: &Tensors,
        channels: &[impl Channel],
        progress: Progress<'_>,
    ) -> Result<Answer> {
        require!(channels.len() == plan.settings.parties, "each party needs a channel");
        let len = plan.kept.iter().map(|kept| kept.shape.iter().product::<usize>()).sum::<usize>()
            + usize::from(plan.settings.owner.is_some());
        let channels = Vec::from_iter(channels.iter().map(|channel| channel as &dyn Channel));
        let (replies, upload_bytes) =
            self.shares.send(&[self.request], &channels, |party, channel| {
                let mut costs =
                    vec![Cost::default(); if party == 0 { plan.layers.len() } else { 0 }];
                let share = calling::receive(party, channel, len, &mut |index, cost| {
                    costs
                        .get_mut(index)
                        .map(|slot| *slot = cost)
                        .inspect(|()| progress(index, cost))
                })?;
                Ok((share, costs))
            })?;

        let mut sum = SecretWords::zeros(len);
        replies.iter().for_each(|(share, ..)| Ring::Z64.add(sum.bytes_mut(), share.bytes()));
        let numbers = decode(plan, &sum)?;
        let download_bytes = (replies.len() * sum.bytes().len()) as u64;
        let answer = Answer {
            outputs: Tensors::new(),
            costs: replies[0].1.clone(),
            upload_bytes,
            download_bytes,
            numbers,
        };
        if plan.settings.owner.is_none() && !plan.is_traced {
            answer.verify(plan, inputs)?;
        }
        Ok(Answer { outputs: typed(plan, &answer.numbers, &sum)?, ..answer })
    }
}

/// An error is what is wrong with the input.
pub fn encode(
    tensor: &Tensor,
    dtype: Option<DType>,
    (frac_bits, bound): (u8, f64),
    kernels: &Kernels,
) -> std::result::Result<Fixed, String> {
    if let Some(dtype) = dtype.filter(|&dtype| !dtype.is_float() && dtype != tensor.dtype()) {
        let typed = Tensor::from_f64(dtype, tensor.shape(), tensor.values());
        if !typed.is_ok_and(|typed| typed.values().eq(tensor.values())) {
            return Err(format!("holds a value that is no {dtype}, as the model wants"));
        }
    }
    Fixed::encode(tensor, frac_bits, bound, kernels).map_err(|error| match error {
        mpc::Error::BeyondBound(_) if frac_bits != 0 => {
            format!("is refused: {error}; state a larger option `bound`")
        }
        _ => format!("is refused: {error}"),
    })
}

/// Each tensor's words, and then any verdict.
fn split<'w>(plan: &Plan, mut words: &'w [u64]) -> (Vec<&'w [u64]>, Option<Finding>) {
    let tensors = Vec::from_iter(
        plan.kept.iter().filter_map(|kept| words.split_off(..kept.shape.iter().product())),
    );
    (tensors, words.first().copied().and_then(Finding::of))
}

fn decode(plan: &Plan, words: &[u64]) -> Result<Vec<Known>> {
    let (tensors, finding) = split(plan, words);
    finding.map_or(Ok(()), |Finding { concern, node }| {
        Err(plan.blame(concern, plan.program.name_of(node), None))
    })?;
    let decode = |(kept, words): (&Kept, &[u64])| {
        let numbers = Known::new(
            DType::F64,
            &kept.shape,
            words.iter().map(|&word| word as i64 as f64 * plan.step()),
        );
        // With public weights, the run in the clear says more than this could.
        if plan.settings.owner.is_some() && numbers.peak() > kept.bound {
            return Err(Error::BeyondBound(kept.name.clone()));
        }
        match &kept.ending {
            Some(ending) => ending.apply(&plan.model.graph, &plan.clear_builder(), numbers),
            None => Ok(numbers),
        }
    };
    plan.kept.iter().zip(tensors).map(decode).collect()
}

/// The outputs in the types that the model declares.
fn typed(plan: &Plan, numbers: &[Known], words: &[u64]) -> Result<Tensors> {
    let outputs = plan.model.graph.outputs.iter().zip(numbers).zip(split(plan, words).0).map(
        |((port, numbers), words)| {
            let dtype = port.dtype().unwrap_or(DType::F32);
            let tensor = match plan.window.frac_bits == 0
                && !dtype.is_float()
                && words.len() == numbers.values.len()
            {
                // An f64 would round large integers.
                true => Tensor::from_integers(
                    dtype,
                    &numbers.shape,
                    words.iter().map(|&word| (word as i64).into()),
                ),
                false => Tensor::from_f64(dtype, &numbers.shape, numbers.values.iter().copied()),
            };
            Ok((port.name.clone(), tensor.map_err(|error| error.in_tensor(&port.name))?))
        },
    );
    outputs.collect()
}
