//! Federated training of the same fleet twice: through the protocol, and in the clear.

use anyhow::{Context, ensure};
use hushsum::kernel::Kernels;
use hushsum::round::{Device, Layout, Model, Optimizer, Plan, Sgd, Simulation, Update};
use hushsum::tensor::{Tensor, TensorFile, Tensors};
use hushsum_core::report::{Header, Reply};
use hushsum_core::wire::Digest;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use serde::Serialize;

use super::digits::{self, Digit};
use super::network::Network;

const AGGREGATORS: u8 = 2;

/// Far above any honest step, and the 32-bit ring has precision to spare.
const CLIP: f32 = 4.0;

const MOMENTUM: f64 = 0.7;

/// One round's results. Loss and accuracy are on the held-out rows.
#[derive(Clone, Copy, Serialize)]
pub struct Progress {
    pub round: u32,
    pub devices: u32,
    /// The mean of the devices' losses on their own rows, summed in secret like their updates.
    pub training_loss: f64,
    pub loss: f64,
    pub accuracy: f64,
    pub plaintext_loss: f64,
    pub plaintext_accuracy: f64,
}

/// The start of one update, and the words that stand for it in the report.
#[derive(Serialize)]
pub struct ServerView {
    pub update: Vec<f64>,
    pub received: Vec<u32>,
    pub report_bytes: usize,
}

/// A device that takes part in a round, and the seed of its shuffling.
type Participant = (usize, u64);

pub struct Training {
    pub fleet: Simulation,
    pub model: Model,
    pub held_out: Vec<Digit>,
    pub view: Option<ServerView>,
    optimizer: Sgd,
    plaintext: (Tensors, Sgd),
    devices: Vec<Device>,
    rows: Vec<Vec<Digit>>,
    /// Drives the learning only. Keys and nonces come from the operating system.
    rng: ChaCha8Rng,
}

impl Training {
    pub fn new(seed: u64, devices: u32, kernels: Kernels) -> anyhow::Result<Self> {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (training, held_out) = digits::load();
        let rows = digits::deal(training, devices as usize, &mut rng);
        let start = Network::random(&mut rng).save();
        let plan = Plan {
            max_weight: rows.iter().map(|rows| rows.len() as u32).max(),
            clip: Some(CLIP),
            metrics: vec![("loss".into(), 100.0)],
            ..Plan::new((devices / 2).max(2), devices)
        };
        let mut fleet = Simulation::new(Layout::of(&start)?, &plan, AGGREGATORS, kernels)?;
        let devices = rows.iter().map(|_| fleet.enroll()).collect::<Result<_, _>>()?;
        // With more devices each takes fewer steps, so the collector's grow, as far as is stable.
        let optimizer = Sgd::new((rows.len() as f64 / 20.0).min(4.0), MOMENTUM);
        let plaintext = (start.clone(), optimizer.clone());
        Ok(Self {
            fleet,
            model: Model::new(start),
            held_out,
            view: None,
            optimizer,
            plaintext,
            devices,
            rows,
            rng,
        })
    }

    pub fn round(&mut self) -> anyhow::Result<Progress> {
        let participants = self.draw_participants();
        let (round, devices, training_loss) = self.secure_round(&participants)?;
        self.plaintext_round(&participants)?;
        let [secure, plain] = [self.model.tensors(), &self.plaintext.0]
            .map(|model| Network::load(model).score(&self.held_out));
        Ok(Progress {
            round,
            devices,
            training_loss,
            loss: secure.loss,
            accuracy: secure.accuracy,
            plaintext_loss: plain.loss,
            plaintext_accuracy: plain.accuracy,
        })
    }

    /// A tenth to three tenths of the devices drop out, and at least one while two remain.
    fn draw_participants(&mut self) -> Vec<Participant> {
        let all: Vec<_> =
            (0..self.devices.len()).map(|device| (device, self.rng.random())).collect();
        let absent = (all.len() as f64 * self.rng.random_range(0.1..0.3)).ceil() as usize;
        all.sample(&mut self.rng, (all.len() - absent).max(2)).copied().collect()
    }

    fn train(&self, network: &Network, participants: &[Participant]) -> Vec<Tensors> {
        let train = |&(device, seed): &Participant| {
            network.delta(&self.rows[device], &mut ChaCha8Rng::seed_from_u64(seed))
        };
        participants.par_iter().map(train).collect()
    }

    /// Returns the round's number, its count of devices and their mean loss.
    fn secure_round(&mut self, participants: &[Participant]) -> anyhow::Result<(u32, u32, f64)> {
        let published = TensorFile::from(self.model.tensors().clone()).to_safetensors()?;
        let round = self.fleet.open(Digest::of(&published), 0)?;

        let (network, fetched) =
            (Network::load(&TensorFile::from_reader(&*published)?.tensors), Digest::of(&published));
        for (&(device, _), delta) in participants.iter().zip(self.train(&network, participants)) {
            let rows = &self.rows[device];
            let metrics = [("loss", network.score(rows).loss as f32)];
            let update = Update {
                metrics: &metrics,
                ..Update::new(fetched, &delta).weighted(rows.len() as u32)
            };
            let report = self.devices[device].report(
                self.fleet.task(),
                &round,
                &update,
                self.fleet.kernels(),
                &mut rand::rng(),
            )?;
            self.view.get_or_insert_with(|| ServerView::of(&delta, &report.bytes));
            let reply = self.fleet.upload(report.bytes)?;
            ensure!(reply == Reply::Stored, "the leader answered {reply:?}");
        }

        let aggregate = self.fleet.close(&round)?;
        self.model.apply(&aggregate, &mut self.optimizer)?;
        let loss = aggregate.metric("loss").context("the task has no loss")?;
        Ok((round.number(), aggregate.devices(), loss / f64::from(aggregate.devices())))
    }

    fn plaintext_round(&mut self, participants: &[Participant]) -> anyhow::Result<()> {
        let deltas = self.train(&Network::load(&self.plaintext.0), participants);
        let weights: Vec<f64> =
            participants.iter().map(|&(device, _)| self.rows[device].len() as f64).collect();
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

impl ServerView {
    const VALUES: usize = 6;

    fn of(update: &Tensors, report: &[u8]) -> Self {
        let words =
            report[Header::LEN..].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        Self {
            update: update.values().flat_map(Tensor::values).take(Self::VALUES).collect(),
            received: words.take(Self::VALUES).collect(),
            report_bytes: report.len(),
        }
    }
}
