//! The servers of the example firmware, which `ffi/example/run` starts: the real aggregators and
//! collector, at the far end of serial links that lose packets. It checks every sum against the
//! devices' own updates, and fails unless the loss halves.

mod device;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, bail, ensure};
use clap::Parser;
use hushsum::kernel::Kernels;
use hushsum::round::{Aggregate, Model, Round, Schedule, Sgd, Simulation, Task};
use hushsum::service::x25519;
use hushsum::tensor::{Tensor, TensorFile, Tensors};
use hushsum_core::link::Request;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use self::device::{Device, Event, Trained};

const ROUNDS: u32 = 6;
const LEARNING_RATE: f32 = 0.05;
const LOSS: f64 = 0.1;

/// Only so that a hung device ends the run.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Parser)]
enum Command {
    /// Write the untrained model
    Model { file: PathBuf },
    /// Boot the device in each folder, and train with the task and the keys in this one
    Train { folders: Vec<PathBuf> },
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Model { file } => Ok(TensorFile::from(untrained()?).write(file)?),
        Command::Train { folders } => train(&folders),
    }
}

fn untrained() -> anyhow::Result<Tensors> {
    let (mut tensors, rng) = (Tensors::new(), &mut ChaCha8Rng::seed_from_u64(1));
    for (layer, outputs, inputs) in [("hidden", 12, 64), ("output", 10, 12)] {
        let limit = (6.0 / (inputs + outputs) as f32).sqrt();
        let weights: Vec<_> =
            (0..outputs * inputs).map(|_| rng.random_range(-limit..limit)).collect();
        tensors.insert(format!("{layer}.weight"), Tensor::new(&[outputs, inputs], &weights)?);
        tensors.insert(format!("{layer}.bias"), Tensor::new(&[outputs], &vec![0f32; outputs])?);
    }
    Ok(tensors)
}

fn train(folders: &[PathBuf]) -> anyhow::Result<()> {
    let (sender, events) = mpsc::channel();
    let boot = |(index, folder)| Device::boot(index, folder, sender.clone());
    let devices = folders.iter().cloned().enumerate().map(boot).collect::<Result<_, _>>()?;
    let mut fleet =
        Fleet { servers: servers()?, devices, events, rng: ChaCha8Rng::seed_from_u64(2) };
    let mut model = Model::new(TensorFile::read("model.safetensors")?.tensors);

    println!("round   loss  packets  lost  sum");
    let mut losses = Vec::new();
    for _ in 0..ROUNDS {
        let published = fleet.servers.task().layout().publish(model.tensors())?;
        let round = fleet.servers.publish(published, &LEARNING_RATE.to_le_bytes())?;
        let Tally { packets, lost, updates } = fleet.serve(&round)?;
        let sum = fleet.servers.close(&round)?;
        check(fleet.servers.task(), model.tensors(), updates.values(), &sum)?;
        model.apply(&sum, &mut Sgd::new(1.0, 0.0))?;

        let loss = sum.metric("loss").context("the task has no loss")? / f64::from(sum.devices());
        println!("{:5}  {loss:.3}  {packets:7}  {lost:4}  exact", round.number());
        losses.push(loss);
    }
    ensure!(losses[losses.len() - 1] < losses[0] / 2.0, "the loss has not halved");
    Ok(())
}

fn servers() -> anyhow::Result<Simulation> {
    let key =
        |role| anyhow::Ok(x25519::from_pem(&std::fs::read_to_string(format!("{role}.pem"))?)?);
    let task = Task::from_file_bytes(&std::fs::read("task.bin")?)?;
    let aggregators = vec![key("leader")?, key("helper")?];
    let mut servers =
        Simulation::with_keys(task, aggregators, key("collector")?, Kernels::default())?;
    let roster = std::fs::read_to_string("devices/roster.txt")?;
    for key in
        roster.lines().filter_map(|line| line.split('#').next()).filter(|key| !key.is_empty())
    {
        servers.enroll_key(&x25519::public_key(key)?)?;
    }
    Ok(servers)
}

struct Fleet {
    servers: Simulation,
    devices: Vec<Device>,
    events: Receiver<(usize, Event)>,
    rng: ChaCha8Rng,
}

#[derive(Default)]
struct Tally {
    packets: u32,
    lost: u32,
    updates: HashMap<usize, Trained>,
}

impl Fleet {
    /// Carries packets until every device has reported. In the second round, the first device
    /// loses power in mid-report.
    fn serve(&mut self, round: &Round) -> anyhow::Result<Tally> {
        let (mut tally, deadline) = (Tally::default(), Instant::now() + PATIENCE);
        let (all, mut power_cut) = (self.devices.len(), round.number() == 2);
        while self.servers.reports(round)? < all as u32 || tally.updates.len() < all {
            let left = deadline.checked_duration_since(Instant::now());
            let next = left.and_then(|left| self.events.recv_timeout(left).ok());
            let (index, event) = next.context("the round is stuck")?;
            let name = self.devices[index].name();
            match event {
                Event::Packet(packet) if power_cut && index == 0 && is_halfway(&packet) => {
                    println!("       ({name} loses power in mid-report)");
                    self.devices[index].reboot()?;
                    power_cut = false;
                }
                Event::Packet(packet) => self.carry(index, &packet, &mut tally)?,
                Event::Trained(trained) if trained.round == round.number() => {
                    _ = tally.updates.insert(index, trained)
                }
                Event::Trained(_) => {}
                Event::Said(line) => println!("       ({name}: {line})"),
                Event::Stopped => bail!("{name} has stopped"),
            }
        }
        Ok(tally)
    }

    fn carry(&mut self, device: usize, packet: &[u8], tally: &mut Tally) -> anyhow::Result<()> {
        let mut arrives = || {
            let is_lost = self.rng.random_bool(LOSS);
            (tally.packets, tally.lost) = (tally.packets + 1, tally.lost + u32::from(is_lost));
            !is_lost
        };
        let clock = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
        let schedule = Schedule { clock, poll_after: 0, seconds_left: PATIENCE.as_secs() as u32 };
        if arrives()
            && let Ok(Some(answer)) = self.servers.receive(packet, schedule)
            && arrives()
        {
            self.devices[device].send(&answer)?;
        }
        Ok(())
    }
}

fn is_halfway(packet: &[u8]) -> bool {
    matches!(Request::peek(packet), Ok(Request::Frame(frame)) if frame.index == 14)
}

/// Works the sum out again in the clear. A few devices' sum is small enough to be exact as an `f32`.
fn check<'a>(
    task: &Task,
    model: &Tensors,
    updates: impl Iterator<Item = &'a Trained>,
    sum: &Aggregate,
) -> anyhow::Result<()> {
    let clip = f64::from(task.fields().clip.get());
    let start = task
        .units(0)
        .flat_map(|(entry, unit)| model[&entry.name].values().map(move |x| (x as f32, unit)));
    let start: Vec<_> = start.collect();
    let mut expected = vec![0.0; start.len()];
    for Trained { weight, values, .. } in updates {
        for ((sum, value), (start, unit)) in expected.iter_mut().zip(values).zip(&start) {
            let delta = f64::from(value - start).clamp(-clip, clip);
            *sum += (f64::from(*weight) * delta / unit).round_ties_even() * unit;
        }
    }
    ensure!(sum.sum()?.values().flat_map(Tensor::values).eq(expected), "the sum is not exact");
    Ok(())
}
