//! Federated training of the same devices side by side: through the protocol, and in the clear with
//! all of them honest. Under an attack and a defence, a third run lacks the defence.

use anyhow::Context;
use hushsum_engine::round::{Optimizer, Plan, Sgd};
use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_engine::workflow::{self, NormBound, Servers};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use serde::Serialize;

use super::Args;
use super::digits::{self, Digit};
use super::fleet::{Fleet, Tally};
use super::hostile::Hostile;
use super::network::Network;

/// Far above any honest step, and the 32-bit ring has precision to spare.
pub const CLIP: f32 = 4.0;

const MOMENTUM: f64 = 0.7;

/// Shorter steps let the noise of many rounds cancel.
const NOISY_RATE: f64 = 0.2;

/// How many held-out rows, which no device has, stand in for a public sample.
const PUBLIC_ROWS: usize = 120;

/// One round's results. Loss and accuracy are on the held-out rows.
#[derive(Clone, Copy, Serialize)]
pub struct Progress {
    pub round: u32,
    pub counted: u32,
    pub rejected: u32,
    /// The bytes of a device's reports, repeats included, and of its model.
    #[serde(skip)]
    pub sent: u64,
    #[serde(skip)]
    pub fetched: u64,
    pub compact_error: Option<f64>,
    /// The mean of the devices' losses on their own rows, summed in secret like their updates. A task
    /// with noise has none.
    pub training_loss: Option<f64>,
    pub loss: f64,
    pub accuracy: f64,
    pub plaintext_loss: f64,
    pub plaintext_accuracy: f64,
    pub undefended_loss: Option<f64>,
    pub undefended_accuracy: Option<f64>,
}

impl Progress {
    /// The loss and the accuracy of each run: the secure one, the plaintext one, and any undefended one.
    pub fn scores(&self) -> impl Iterator<Item = [f64; 2]> {
        let undefended = self.undefended_loss.zip(self.undefended_accuracy).map(<[f64; 2]>::from);
        [[self.loss, self.accuracy], [self.plaintext_loss, self.plaintext_accuracy]]
            .into_iter()
            .chain(undefended)
    }
}

/// A device that takes part in a round, and the seed of its shuffling.
pub type Participant = (usize, u64);

/// Each device's rows.
pub struct Hands(pub Vec<Vec<Digit>>);

impl Hands {
    pub fn train(&self, network: &Network, participants: &[Participant]) -> Vec<Tensors> {
        let train = |&(device, seed): &Participant| {
            network.delta(&self.0[device], &mut ChaCha8Rng::seed_from_u64(seed))
        };
        participants.par_iter().map(train).collect()
    }
}

pub struct Training {
    pub secure: Fleet,
    pub undefended: Option<Fleet>,
    pub held_out: Vec<Digit>,
    plaintext: (Tensors, Sgd),
    hands: Hands,
    hostile: Hostile,
    rounds: u32,
    /// Drives the learning only. Keys, nonces and noise come from the operating system.
    rng: ChaCha8Rng,
}

impl Training {
    pub fn new(args: &Args, servers: &Servers) -> anyhow::Result<Self> {
        let mut rng = ChaCha8Rng::seed_from_u64(args.seed);
        let (training, held_out) = digits::load();
        let hands = Hands(digits::deal(training, args.devices as usize, &mut rng));
        let network = Network::random(&mut rng);
        let (start, noise) = (network.save(), args.noise.noise());
        let norm_bound = match args.norm_bound.or(noise.map(|_| NormBound::Auto)) {
            Some(NormBound::Auto) => {
                Some(typical_norm(&network, &held_out[..PUBLIC_ROWS], args.devices)?)
            }
            Some(NormBound::Given(bound)) => Some(bound),
            None => None,
        };

        // Few bits need scales that follow, and those would give an attack away.
        let bits = if args.hostile == 0 { args.bits } else { 32 };
        let plain = Plan {
            max_weight: hands.0.iter().map(|rows| rows.len() as u32).max(),
            clip: (bits == 32).then_some(CLIP),
            self_scaling: bits != 32,
            bits,
            metrics: vec![("loss".into(), 100.0)],
            ..Plan::new(((args.devices - args.hostile) / 2).max(2), args.devices)
        };
        let mut defended = norm_bound.map(|_| Plan {
            norm_bound,
            checked: args.hostile != 0,
            bits: args.bits,
            max_rounds: noise.map(|_| args.rounds),
            metrics: if noise.is_some() { Vec::new() } else { plain.metrics.clone() },
            ..Plan::new(plain.min_devices, plain.max_devices)
        });
        defended
            .iter_mut()
            .zip(noise)
            .try_for_each(|(plan, noise)| noise.add_to(plan, args.devices))?;
        // With more devices each takes fewer steps, so the collector's grow, as far as is stable.
        let rate = (f64::from(args.devices) / 20.0).min(4.0);
        let fleet = |plan: &Plan| {
            let rate = if plan.privacy.is_some() { rate * NOISY_RATE } else { rate };
            Fleet::new(&start, plan, servers, Sgd::new(rate, MOMENTUM), args)
        };
        Ok(Self {
            secure: fleet(defended.as_ref().unwrap_or(&plain))?,
            undefended: (args.hostile != 0 && defended.is_some())
                .then(|| fleet(&plain))
                .transpose()?,
            held_out,
            hands,
            hostile: Hostile {
                devices: args.hostile as usize,
                attack: args.attack,
                bound: norm_bound.unwrap_or(0.0),
            },
            plaintext: (start, Sgd::new(rate, MOMENTUM)),
            rounds: 0,
            rng,
        })
    }

    pub fn round(&mut self) -> anyhow::Result<Progress> {
        let participants = self.draw_participants();
        self.rounds += 1;
        let Tally { sent, fetched, compact_error, counted, rejected, training_loss } =
            self.secure.round(&self.hands, &participants, self.hostile)?;
        if let Some(fleet) = &mut self.undefended {
            fleet.round(&self.hands, &participants, self.hostile)?;
        }
        self.plaintext_round(&participants)?;
        let score = |model| Network::load(model).score(&self.held_out);
        let (secure, plain) = (score(self.secure.model.tensors()), score(&self.plaintext.0));
        let undefended = self.undefended.as_ref().map(|fleet| score(fleet.model.tensors()));
        Ok(Progress {
            round: self.rounds,
            sent,
            fetched,
            compact_error,
            counted,
            rejected,
            training_loss,
            loss: secure.loss,
            accuracy: secure.accuracy,
            plaintext_loss: plain.loss,
            plaintext_accuracy: plain.accuracy,
            undefended_loss: undefended.map(|score| score.loss),
            undefended_accuracy: undefended.map(|score| score.accuracy),
        })
    }

    /// A tenth to three tenths of the honest devices drop out, and at least one while two remain.
    fn draw_participants(&mut self) -> Vec<Participant> {
        let all: Vec<_> =
            (0..self.hands.0.len()).map(|device| (device, self.rng.random())).collect();
        let (hostile, honest) = all.split_at(self.hostile.devices);
        let absent = (honest.len() as f64 * self.rng.random_range(0.1..0.3)).ceil() as usize;
        honest
            .sample(&mut self.rng, (honest.len() - absent).max(2))
            .chain(hostile)
            .copied()
            .collect()
    }

    fn plaintext_round(&mut self, participants: &[Participant]) -> anyhow::Result<()> {
        let deltas = self.hands.train(&Network::load(&self.plaintext.0), participants);
        let weights: Vec<f64> =
            participants.iter().map(|&(device, _)| self.hands.0[device].len() as f64).collect();
        let total: f64 = weights.iter().sum();
        let (model, optimizer) = &mut self.plaintext;
        for (name, tensor) in model {
            let mut values: Vec<f64> = tensor.values().collect();
            let mut gradient = vec![0.0; values.len()];
            for (delta, weight) in deltas.iter().zip(&weights) {
                gradient
                    .iter_mut()
                    .zip(delta[name].values())
                    .for_each(|(sum, value)| *sum -= value * weight / total);
            }
            optimizer.step(name, &mut values, &gradient);
            *tensor = Tensor::from_f64(tensor.dtype(), tensor.shape(), values)?;
        }
        Ok(())
    }
}

/// The median norm of the updates that devices would make from `public` rows, if they had as many each
/// as the real ones have on average.
fn typical_norm(network: &Network, public: &[Digit], devices: u32) -> anyhow::Result<f64> {
    let (rng, each) =
        (&mut ChaCha8Rng::seed_from_u64(0), (digits::TRAINING_ROWS / devices) as usize);
    let norms = (0..15).map(|_| {
        let rows = Vec::from_iter((0..each).filter_map(|_| public.choose(rng).cloned()));
        workflow::norm(network.delta(&rows, rng).values())
    });
    workflow::median_norm(norms.collect()).context("the sample's updates are zeros")
}
