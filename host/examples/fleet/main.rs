//! The collector of the example firmware, which `ffi/example/run` starts beside two real servers and
//! a relay. Its rule checks every sum against the devices' own updates, and it fails unless the loss
//! halves and each device ends with the last model. It leaves the first model and that one for `clear.c`.

mod cables;
mod device;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::ensure;
use clap::Parser;
use hushsum::round::{Aggregate, Error, Layout, Model, Rule, Sgd};
use hushsum::service::{Collector, Pace, Training, read_config};
use hushsum::tensor::{Tensor, TensorFile, Tensors};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use self::device::Trained;

const MODEL_BITS: u8 = 4;

#[derive(Parser)]
enum Command {
    /// Write the untrained model
    Model { file: PathBuf },
    /// Boot the device in each folder, and train with the collector.toml in this one
    Train { rounds: usize, rate: f32, relay: String, folders: Vec<PathBuf> },
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Model { file } => Ok(TensorFile::from(untrained()?).write(file)?),
        Command::Train { rounds, rate, relay, folders } => train(rounds, rate, relay, folders),
    }
}

fn untrained() -> anyhow::Result<Tensors> {
    let (mut tensors, rng) = (Tensors::new(), &mut ChaCha8Rng::seed_from_u64(1));
    for (layer, outputs, inputs) in [("hidden", 12, 60), ("output", 9, 12)] {
        let limit = (6.0 / (inputs + outputs) as f32).sqrt();
        let weights: Vec<_> =
            (0..outputs * inputs).map(|_| rng.random_range(-limit..limit)).collect();
        tensors.insert(format!("{layer}.weight"), Tensor::new(&[outputs, inputs], &weights)?);
        tensors.insert(format!("{layer}.bias"), Tensor::new(&[outputs], &vec![0f32; outputs])?);
    }
    Ok(tensors)
}

fn train(rounds: usize, rate: f32, relay: String, folders: Vec<PathBuf>) -> anyhow::Result<()> {
    let ((sender, updates), devices) = (mpsc::channel(), folders.len());
    std::thread::spawn(move || {
        if let Err(error) = cables::carry(&folders, &relay, &sender) {
            eprintln!("error: {error:#}");
            std::process::exit(1);
        }
    });

    let config = read_config("collector.toml".as_ref())?;
    let (collector, mut pace) = (Collector::new(&config, &config.tasks[0])?, Pace::default());
    (pace.settings, pace.model_bits) = (rate.to_le_bytes().into(), MODEL_BITS);
    let (rule, start) = (
        Checked { updates: &updates, published: Vec::new() },
        TensorFile::read("model.safetensors")?,
    );
    std::fs::write("first.bin", Layout::of(&start.tensors)?.publish(&start.tensors)?.bytes())?;
    let mut training =
        Training::resume(collector, "run".as_ref(), Some(start.tensors), rule, pace)?;

    println!("round  devices   loss  sum");
    let mut losses = Vec::new();
    while let Some(outcome) = training.advance(rounds, &mut |_| ())? {
        println!(
            "{:5}  {:7}  {:.3}  exact",
            outcome.round, outcome.counted, outcome.metrics["loss"]
        );
        losses.push(outcome.metrics["loss"]);
    }
    ensure!(losses[rounds - 1] < losses[0] / 2.0, "the loss has not halved");

    training.end()?;
    let last = training.task().layout().unpack(training.published()?.bytes())?;
    let last = Vec::from_iter(last.values().flat_map(Tensor::values).map(|x| x as f32));
    let mut holders = HashSet::new();
    while holders.len() < devices {
        let (device, Trained { weight, values, .. }) =
            updates.recv_timeout(Duration::from_secs(60))?;
        ensure!(weight != 0 || values == last, "a device ends with another model");
        holders.extend((weight == 0).then_some(device));
    }
    println!("each device holds the last model");
    Ok(std::fs::write("last.bin", training.published()?.bytes())?)
}

/// FedAvg, on a sum that has proved exact.
struct Checked<'a> {
    updates: &'a Receiver<(usize, Trained)>,
    /// The model that the devices have trained from.
    published: Vec<u8>,
}

impl Rule for Checked<'_> {
    fn apply(&mut self, model: &mut Model, sum: &Aggregate) -> Result<(), Error> {
        let mut updates = HashMap::new();
        while updates.len() < sum.devices() as usize {
            let (device, trained) = self
                .updates
                .recv_timeout(Duration::from_secs(60))
                .expect("each device shows its update");
            // A device answers a repeat without training again.
            let (number, attempt) = (sum.round().number(), sum.round().brief().attempt);
            if (number - u32::from(attempt)..=number).contains(&trained.round) {
                updates.insert(device, trained);
            }
        }
        let task = sum.task();
        self.published = task.publish(model.tensors(), MODEL_BITS, &self.published)?.bytes().into();
        let start = task.layout().unpack(&self.published)?;
        let expected = clear_sum(&task.units_in(sum.round())?, &start, updates.values());
        assert!(sum.sum()?.values().flat_map(Tensor::values).eq(expected), "the sum is not exact");
        model.apply(sum, &mut Sgd::new(1.0, 0.0))
    }
}

/// Works the sum out again in the clear, given what a ring unit is worth in each tensor.
fn clear_sum<'a>(
    units: &[f64],
    model: &Tensors,
    updates: impl Iterator<Item = &'a Trained>,
) -> Vec<f64> {
    let start = model
        .values()
        .zip(units)
        .flat_map(|(tensor, unit)| tensor.values().map(move |x| (x as f32, unit)));
    let start: Vec<_> = start.collect();
    let mut expected = vec![0.0; start.len()];
    for Trained { weight, values, .. } in updates {
        for ((sum, value), &(start, unit)) in expected.iter_mut().zip(values).zip(&start) {
            *sum += (f64::from(*weight) * f64::from(value - start) / unit).round_ties_even() * unit;
        }
    }
    expected.into_iter().map(|sum| (sum as f32).into()).collect()
}
