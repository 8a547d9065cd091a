//! The client, which has the data and works out the loss.

use std::sync::{Arc, Weak};

use hushsum_core::ring::Ring;
use hushsum_core::wire::{self, Digest};
use rand::RngExt;

use super::Settings;
use super::pass::{UNSCALE, gradient_of};
use super::request::{self, Action, MAX_BYTES, Outline, Reply, Request, UNSCALING};
use crate::kernel::{Kernels, SecretWords};
use crate::mpc::{self, Channel, Fixed, Optimizer};
use crate::onnx::Model;
use crate::onnx::error::{Error, Result, invalid, require};
use crate::onnx::remote::calling::{self, Shares};
use crate::onnx::remote::lobby::{ENDED, Id};
use crate::onnx::remote::{Message, PIECE, encode, garbled};
use crate::tensor::{Tensor, Tensors};

/// The gradient of a loss is scaled to a norm just under 2 to this power.
const NORM_BITS: i32 = 3;
/// Inputs whose peak is under so many steps would keep fewer than four digits.
const FAINT_STEPS: f64 = 1e4;

type Connect = dyn Fn() -> Result<Vec<Box<dyn Channel>>> + Send + Sync;

/// A client's way to the parties of a training. It calls them anew for each request, so it outlasts their restart.
pub struct Trainer {
    settings: Settings,
    connect: Box<Connect>,
    kernels: Kernels,
    id: Id,
    pending: Vec<Weak<Id>>,
    steps: u64,
    round_trips: u64,
}

/// Stands for a forward pass. The parties forget that at the next step, or once this is dropped.
#[derive(Clone, Debug)]
pub struct Ticket {
    id: Arc<Id>,
    outputs: Outline,
}

impl Trainer {
    /// `connect` gives a new channel to each party, in order.
    pub fn new<C: Channel>(
        settings: Settings,
        connect: impl Fn() -> Result<Vec<C>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let connect = Box::new(move || {
            Ok(connect()?.into_iter().map(|link| Box::new(link) as Box<dyn Channel>).collect())
        });
        let (settings, kernels, id) = (settings.check()?, Kernels::default(), rand::rng().random());
        Ok(Self { settings, connect, kernels, id, pending: Vec::new(), steps: 0, round_trips: 0 })
    }

    /// Shares the first `weights` out, and lets every client run these `models`. If the parties have weights of these
    /// names and shapes already, those stay, and it returns `false`.
    pub fn start(&mut self, weights: &Tensors, models: &[Model]) -> Result<bool> {
        let graphs = models.iter().map(|model| Digest::of(&model.to_bytes())).collect();
        Ok(self.ask(Action::Start { graphs }, self.encode(weights)?)?.1.has_started)
    }

    /// Runs `model` on the parties' weights and these `inputs`, and returns its outputs as f64. `wanted` names the inputs
    /// and weights whose gradients a backward pass will work out.
    pub fn forward(
        &mut self,
        model: &Model,
        inputs: &Tensors,
        wanted: &[String],
    ) -> Result<(Tensors, Ticket)> {
        let (encoded, least) = (self.encode(inputs)?, FAINT_STEPS * self.step_size()?);
        let floats = inputs.values().filter(|tensor| tensor.dtype().is_float());
        let peak = floats.filter_map(|tensor| tensor.peak().ok()).fold(0.0, f64::max);
        require!(
            peak == 0.0 || peak >= least,
            "the inputs are all under {least:.1e}; scale them up, or state a smaller option `bound`"
        );
        self.pending.retain(|pass| pass.strong_count() != 0);
        let pending = self.pending.iter().filter_map(|pass| pass.upgrade().map(|id| *id)).collect();
        let (id, _, outputs) = self.ask(
            Action::Forward { graph: model.to_bytes(), wanted: wanted.into(), pending },
            encoded,
        )?;
        let id = Arc::new(id);
        self.pending.extend((!wanted.is_empty()).then(|| Arc::downgrade(&id)));
        let outline = model
            .outputs()
            .filter_map(|name| Some((name.into(), outputs.get(name)?.shape().into())))
            .collect();

        Ok((outputs, Ticket { id, outputs: outline }))
    }

    /// Takes the `gradients` of a loss by the outputs of a pass, of which any may be left out. Returns those by its
    /// inputs. The parties keep those by the weights, until they are [accepted](Self::accept).
    pub fn backward(&mut self, pass: &Ticket, gradients: &Tensors) -> Result<Tensors> {
        let norm = gradients.values().flat_map(Tensor::values).map(|x| x * x).sum::<f64>().sqrt();
        require!(norm.is_finite(), "the gradient of the loss is not finite");
        // A mean over many pixels has gradients far under the step.
        let shift = (NORM_BITS - libm::frexp(norm).1)
            .clamp(1 - UNSCALING.1.log2() as i32, UNSCALING.0.into());
        let (mut encoded, precision) = (Vec::new(), self.settings.precision()?);
        for (name, shape) in &pass.outputs {
            let scaled = match gradients.get(name) {
                Some(gradient) => times_power(gradient, shift)?,
                None => Tensor::new(shape, &vec![0.0; shape.iter().product()])?,
            };
            let fixed = encode(&scaled, None, precision, &self.kernels)
                .map_err(|fault| invalid!("the gradient of the loss {fault}"))?;
            encoded.push((gradient_of(name), fixed));
        }
        let unscale = Tensor::new(&[], &[libm::ldexp(1.0, -shift)])?;
        encoded.push((
            UNSCALE.into(),
            Fixed::encode(&unscale, UNSCALING.0, UNSCALING.1, &self.kernels)?,
        ));
        let (.., found) = self.ask(Action::Backward { pass: *pass.id }, encoded)?;
        found
            .into_iter()
            .map(|(name, gradient)| Ok((name, times_power(&gradient, -shift)?)))
            .collect()
    }

    /// Gives these `weights` their gradients from the backward `pass`. With `true`, that adds to the one they have.
    pub fn accept(&mut self, pass: &Ticket, weights: Vec<(String, bool)>) -> Result<()> {
        self.ask(Action::Accept { pass: *pass.id, weights }, Vec::new()).map(drop)
    }

    /// Has an optimizer move each group of weights. Those named in `afresh` first forget the state of their last
    /// optimizer. When it returns, every party has saved the step.
    pub fn step(
        &mut self,
        groups: Vec<(Optimizer, Vec<String>)>,
        afresh: Vec<String>,
    ) -> Result<()> {
        groups.iter().try_for_each(|(optimizer, _)| optimizer.check().map(drop))?;
        self.pending.clear();
        self.ask(Action::Step { groups, afresh }, Vec::new()).map(drop)
    }

    /// The weights as f64, for a client that may see them.
    pub fn weights(&mut self) -> Result<Tensors> {
        Ok(self.ask(Action::Reveal { gradients: false }, Vec::new())?.2)
    }

    /// The same for the gradients that they have.
    pub fn gradients(&mut self) -> Result<Tensors> {
        Ok(self.ask(Action::Reveal { gradients: true }, Vec::new())?.2)
    }

    /// The steps that the weights had taken at the parties' last answer.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// How often the parties have opened values to each other for this client.
    pub fn round_trips(&self) -> u64 {
        self.round_trips
    }

    fn step_size(&self) -> Result<f64> {
        Ok(libm::ldexp(1.0, -i32::from(self.settings.precision()?.0)))
    }

    fn encode(&self, tensors: &Tensors) -> Result<Vec<(String, Fixed)>> {
        let precision = self.settings.precision()?;
        let fixed =
            |(name, tensor): (&String, _)| match encode(tensor, None, precision, &self.kernels) {
                Ok(fixed) => Ok((name.clone(), fixed)),
                Err(fault) => Err(Error::Input { name: name.clone(), fault }),
            };
        tensors.iter().map(fixed).collect()
    }

    fn ask(&mut self, action: Action, given: Vec<(String, Fixed)>) -> Result<(Id, Reply, Tensors)> {
        let tensors = Vec::from_iter(
            given.iter().map(|(name, fixed)| (name.clone(), fixed.shape().to_vec())),
        );
        let (id, mut words) =
            (rand::rng().random(), SecretWords::zeros(request::values(&tensors)?));
        words
            .iter_mut()
            .zip(given.iter().flat_map(|(_, fixed)| fixed.words()))
            .for_each(|(word, own)| *word = *own);
        let request = mpc::encode(&Request {
            id,
            trainer: self.id,
            settings: self.settings,
            action,
            tensors,
        });
        let request =
            Vec::from_iter(request.chunks(PIECE).map(Message::Words).chain([Message::Done]));

        let (shares, links) =
            (Shares::of(words, self.settings.parties, &self.kernels)?, (self.connect)()?);
        require!(links.len() == self.settings.parties, "each party needs a channel");
        let answers = shares.send(&request, &Vec::from_iter(links.iter().map(Box::as_ref)), hear);
        let (mut answers, _) = answers.map_err(|error| match error {
            Error::Refused { party, cause } if cause.starts_with(ENDED) => {
                Error::Link { party, cause }
            }
            error => error,
        })?;
        let (reply, mut sum) = answers.remove(0);
        for (party, (own, share)) in (1..).zip(answers) {
            require!(own == reply, "party {party} answers otherwise than party 0");
            Ring::Z64.add(sum.bytes_mut(), share.bytes());
        }
        (self.steps, self.round_trips) = (reply.steps, self.round_trips + reply.round_trips);

        let (mut words, step) = (sum.iter().map(|&word| word as i64 as f64), self.step_size()?);
        let decode = |(name, shape): &(String, Vec<usize>)| {
            let values = Vec::from_iter(
                words.by_ref().take(shape.iter().product()).map(|units| units * step),
            );
            Ok((name.clone(), Tensor::new(shape, &values)?))
        };
        let tensors = reply.tensors.iter().map(decode).collect::<Result<_>>()?;
        Ok((id, reply, tensors))
    }
}

fn hear(party: usize, link: &dyn Channel) -> Result<(Reply, SecretWords)> {
    let mut bytes = Vec::new();
    let mut collect =
        |piece: &[u8]| (bytes.len() < MAX_BYTES).then(|| bytes.extend_from_slice(piece));
    calling::receive_pieces(party, link, &mut collect, &mut |_, _| None)?;
    let reply: Reply = wire::decode(&bytes).map_err(|_| calling::broken(party, &garbled()))?;
    let share = calling::receive(party, link, request::values(&reply.tensors)?, &mut |_, _| None)?;
    Ok((reply, share))
}

fn times_power(tensor: &Tensor, exponent: i32) -> Result<Tensor> {
    let factor = libm::ldexp(1.0, exponent);
    Ok(Tensor::new(tensor.shape(), &Vec::from_iter(tensor.values().map(|x| x * factor)))?)
}
