//! One model's training through the protocol.

use anyhow::ensure;
use hushsum_core::report::{Header, Reply};
use hushsum_core::wire::Digest;
use hushsum_engine::kernel::Kernels;
use hushsum_engine::round::{Device, Layout, Model, Plan, Sgd, Simulation, Update};
use hushsum_engine::tensor::{Tensor, TensorFile, Tensors};
use hushsum_engine::workflow::Servers;
use serde::Serialize;

use super::hostile::Hostile;
use super::network::Network;
use super::training::{Hands, Participant};

pub struct Fleet {
    pub servers: Simulation,
    pub model: Model,
    pub view: Option<ServerView>,
    optimizer: Sgd,
    devices: Vec<Device>,
}

/// What the collector learns of a round, beside the mean.
pub struct Tally {
    pub round: u32,
    pub counted: u32,
    pub rejected: u32,
    pub training_loss: Option<f64>,
}

/// The start of one update, and the words that stand for it in the report.
#[derive(Serialize)]
pub struct ServerView {
    pub update: Vec<f64>,
    pub received: Vec<u32>,
    pub report_bytes: usize,
}

impl Fleet {
    pub fn new(
        start: &Tensors,
        plan: &Plan,
        servers: &Servers,
        optimizer: Sgd,
        kernels: Kernels,
    ) -> anyhow::Result<Self> {
        let mut servers = servers.simulation(Layout::of(start)?, plan, kernels)?;
        let devices = (0..plan.max_devices).map(|_| servers.enroll()).collect::<Result<_, _>>()?;
        Ok(Self { servers, model: Model::new(start.clone()), view: None, optimizer, devices })
    }

    pub fn round(
        &mut self,
        hands: &Hands,
        participants: &[Participant],
        hostile: Hostile,
    ) -> anyhow::Result<Tally> {
        let published = TensorFile::from(self.model.tensors().clone()).to_safetensors()?;
        let (round, task) =
            (self.servers.open(Digest::of(&published), 0)?, self.servers.task().clone());

        let (network, fetched) =
            (Network::load(&TensorFile::from_reader(&*published)?.tensors), Digest::of(&published));
        for (&(device, seed), mut delta) in
            participants.iter().zip(hands.train(&network, participants))
        {
            let (rows, is_hostile) = (&hands.0[device], device < hostile.devices);
            if is_hostile {
                delta = hostile.poison(&delta, seed)?;
            }
            let metrics = [("loss", network.score(rows).loss as f32)];
            let update = Update {
                metrics: &metrics[..task.metric_names().count()],
                ..Update::new(fetched, &delta)
            };
            let update =
                update.weighted(if task.core().has_weights() { rows.len() as u32 } else { 1 });
            let make = if is_hostile { Device::hostile_report } else { Device::report };
            let report = make(
                &self.devices[device],
                &task,
                &round,
                &update,
                self.servers.kernels(),
                &mut rand::rng(),
            )?;
            self.view.get_or_insert_with(|| ServerView::of(&delta, &report.bytes));
            let reply = self.servers.upload(report.bytes)?;
            ensure!(reply == Reply::Stored, "the leader answered {reply:?}");
        }

        let aggregate = self.servers.close(&round)?;
        self.model.apply(&aggregate, &mut self.optimizer)?;
        Ok(Tally {
            round: round.number(),
            counted: aggregate.devices(),
            rejected: self.servers.rejected(&round)?.len() as u32,
            training_loss: aggregate
                .metric("loss")
                .map(|loss| loss / f64::from(aggregate.devices())),
        })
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
