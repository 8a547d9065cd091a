//! One model's training through the protocol.

use anyhow::ensure;
use hushsum_core::report::{Header, Reply};
use hushsum_core::wire::Digest;

use hushsum_engine::round::{Device, Layout, Model, Plan, Published, Sgd, Simulation, Update};
use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_engine::workflow::Servers;
use serde::Serialize;

use super::Args;
use super::hostile::Hostile;
use super::network::Network;
use super::training::{Hands, Participant};

pub struct Fleet {
    pub servers: Simulation,
    pub model: Model,
    pub view: Option<ServerView>,
    optimizer: Sgd,
    devices: Vec<Device>,
    model_bits: u8,
    published: Option<Published>,
    /// The model that each device has fetched last.
    held: Vec<Option<Digest>>,
}

/// What a round has cost each device, and what the collector learns beside the mean.
pub struct Tally {
    pub sent: u64,
    pub fetched: u64,
    pub compact_error: Option<f64>,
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
        args: &Args,
    ) -> anyhow::Result<Self> {
        let mut servers = servers.simulation(Layout::of(start)?, plan, args.kernels.open()?)?;
        let devices = (0..plan.max_devices).map(|_| servers.enroll()).collect::<Result<_, _>>()?;
        Ok(Self {
            servers,
            model: Model::new(start.clone()),
            view: None,
            optimizer,
            devices,
            model_bits: args.model_bits,
            published: None,
            held: vec![None; plan.max_devices as usize],
        })
    }

    pub fn round(
        &mut self,
        hands: &Hands,
        participants: &[Participant],
        hostile: Hostile,
    ) -> anyhow::Result<Tally> {
        let task = self.servers.task().clone();
        let earlier = self.published.take().map_or(Vec::new(), |model| model.bytes().into());
        let published =
            self.published.insert(task.publish(self.model.tensors(), self.model_bits, &earlier)?);
        let (network, digest) =
            (Network::load(&task.layout().unpack(published.bytes())?), published.digest());

        let (mut updates, mut fetched) = (Vec::new(), 0);
        for (&(device, seed), delta) in participants.iter().zip(hands.train(&network, participants))
        {
            let (rows, is_hostile) = (&hands.0[device], device < hostile.devices);
            let delta = if is_hostile { hostile.poison(&delta, seed)? } else { delta };
            let weight = if task.core().has_weights() { rows.len() as u32 } else { 1 };
            updates.push((device, delta, weight, [("loss", network.score(rows).loss as f32)]));
            let held = self.held[device].replace(digest);
            fetched += published.patches().map_or(published.bytes().len() as u64, |patches| {
                patches.shortest(held.as_ref()).0.len
            });
        }

        let mut sent = 0;
        let aggregate =
            self.servers.ask(self.servers.training().clone(), digest, |servers, round| {
                for (device, delta, weight, metrics) in &updates {
                    let update = Update {
                        metrics: &metrics[..task.metric_names().count()],
                        ..Update::new(digest, delta)
                    };
                    let make = if *device < hostile.devices {
                        Device::hostile_report
                    } else {
                        Device::report
                    };
                    let report = make(
                        &self.devices[*device],
                        &task,
                        round,
                        &update.weighted(*weight),
                        servers.kernels(),
                        &mut rand::rng(),
                    )?;
                    self.view.get_or_insert_with(|| {
                        ServerView::of(delta, &report.bytes, task.core().bits())
                    });
                    sent += report.bytes.len() as u64;
                    let reply = servers.upload(report.bytes)?;
                    ensure!(reply == Reply::Stored, "the leader answered {reply:?}");
                }
                Ok(())
            })?;
        self.model.apply(&aggregate, &mut self.optimizer)?;
        Ok(Tally {
            sent: sent / updates.len() as u64,
            fetched: fetched / updates.len() as u64,
            compact_error: aggregate.compact_error(),
            counted: aggregate.devices(),
            rejected: self.servers.rejected(aggregate.round())?.len() as u32,
            training_loss: aggregate
                .metric("loss")
                .map(|loss| loss / f64::from(aggregate.devices())),
        })
    }
}

impl ServerView {
    const VALUES: usize = 6;

    fn of(update: &Tensors, report: &[u8], bits: Option<u32>) -> Self {
        let (bits, payload) = (bits.unwrap_or(32) as usize, &report[Header::LEN..]);
        let bit = |at: usize| u32::from(payload[at / 8] >> (at % 8) & 1);
        let words =
            (0..).map(|word| (0..bits).map(|place| bit(word * bits + place) << place).sum());
        Self {
            update: update.values().flat_map(Tensor::values).take(Self::VALUES).collect(),
            received: words.take(Self::VALUES).collect(),
            report_bytes: report.len(),
        }
    }
}
