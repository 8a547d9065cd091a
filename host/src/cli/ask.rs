//! `hushsum evaluate` and `hushsum sum`

use std::path::PathBuf;
use std::time::Duration;

use hushsum::config::parse_duration;
use hushsum::round::Summands;
use hushsum::service::{Collector, Event, Outcome, Pace};
use hushsum::tensor::{Tensor, TensorFile, Tensors};
use hushsum::workflow::Source;
use hushsum_console::options::{self, KernelArgs};
use hushsum_console::{Console, count};
use hushsum_engine::{Context, files};
use serde_json::{Value, json};

use super::train::Watcher;

/// A longer sum is only written to its file.
const MOST_SHOWN: usize = 1000;

/// As the collector, have the devices try a model out, and print the means of their metrics
///
/// The model stays as it is. Each device's metrics count by its weight.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum evaluate collector.toml --model run/model.safetensors --metric loss,accuracy"
)]
pub struct EvaluateArgs {
    /// The model, with the task's tensors
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// What each device must report. Under noise, give its bound too: accuracy=1
    #[arg(long, value_name = "NAME[=BOUND]", value_delimiter = ',', required = true)]
    metric: Vec<String>,
    #[command(flatten)]
    round: RoundArgs,
}

/// As the collector, sum counts, histograms or totals over the devices
///
/// Each device answers with one tensor of that many values. A sum of integers is exact.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum sum collector.toml --name labels --shape 10")]
pub struct SumArgs {
    /// Tells the devices what to send, in up to 64 bytes
    #[arg(long)]
    name: String,
    /// The size of each dimension
    #[arg(long, value_name = "N,N,..", value_delimiter = ',', default_value = "1")]
    shape: Vec<usize>,
    /// The values need not be whole
    #[arg(long)]
    floats: bool,
    /// In a task with noise: the Euclidean norm that one device's values stay within. The noise grows with it
    #[arg(long, value_name = "B", value_parser = options::norm_bound, allow_negative_numbers = true)]
    bound: Option<f64>,
    /// Write the sum to this .npy, .npz or safetensors file
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    round: RoundArgs,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct RoundArgs {
    /// The collector's TOML file
    config: PathBuf,
    /// The file of the task, if the config has several
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    /// Close the round once it has counted this many devices [default: all]
    #[arg(long, value_name = "N", value_parser = options::at_least_one())]
    close_at: Option<u32>,
    /// Or after this long, if it has the task's minimum [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    deadline: Option<Duration>,
    #[command(flatten)]
    kernels: KernelArgs,
}

impl RoundArgs {
    fn ask<T>(
        &self,
        console: &'static Console,
        ask: impl FnOnce(&Collector, &Pace, &mut dyn FnMut(Event<'_>)) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut collector = Collector::from_file(&self.config, self.task.as_deref())?;
        collector.kernels = self.kernels.open()?;
        let mut pace = Pace { close_at: self.close_at, ..Pace::default() };
        pace.deadline = self.deadline.unwrap_or(pace.deadline);
        let watcher = Watcher::new(console, self.close_at);
        ask(&collector, &pace, &mut |event| watcher.show(event))
    }
}

pub fn evaluate(args: EvaluateArgs, console: &'static Console) -> anyhow::Result<Value> {
    let (source, metrics) = (
        Source::File(args.model),
        Vec::from_iter(args.metric.iter().map(|name| name.trim().into())),
    );
    let outcome = args.round.ask(console, |collector, pace, observer| {
        let (layout, model) =
            (collector.task().layout(), source.read_for(collector.task().layout())?.tensors);
        layout.publish(&model).at(&source)?;
        Ok(collector.evaluate(&model, &metrics, pace, observer)?)
    })?;
    let Outcome { round, counted, weight, repeats, metrics, .. } = outcome;
    console.say(format_args!(
        "Round {round} has the means of {}, of weight {weight} in all",
        count(counted, "device")
    ));
    metrics.iter().for_each(|(name, mean)| {
        console.say(format_args!("  {} {}", name.escape_debug(), *mean as f32))
    });
    Ok(
        json!({ "round": round, "counted": counted, "weight": weight, "repeats": repeats, "metrics": metrics }),
    )
}

pub fn sum(args: SumArgs, console: &'static Console) -> anyhow::Result<Value> {
    let SumArgs { name, shape, out, .. } = args;
    if let Some(out) = &out {
        files::check_out_tensors(out, [])?;
        TensorFile::from(Tensors::from([(name.clone(), Tensor::new(&[], &[0i64])?)]))
            .check_writable(out)?;
    }
    let values = shape.iter().fold(1, |values: usize, &size| values.saturating_mul(size));
    anyhow::ensure!(
        out.is_some() || console.is_json() || values <= MOST_SHOWN,
        "a sum of over 1,000 values needs --out"
    );
    let summands = args
        .bound
        .map_or(if args.floats { Summands::Floats } else { Summands::Integers }, Summands::Within);
    let (sum, outcome) = args.round.ask(console, |collector, pace, observer| {
        Ok(collector.sum(&name, &shape, summands, pace, observer)?)
    })?;
    let shown = (out.is_none() || values <= MOST_SHOWN).then(|| match sum.integers() {
        Some(integers) => Value::from_iter(integers.map(|value| value as i64)),
        None => sum.values().collect(),
    });
    console.say(format_args!(
        "Round {} has the sum {name:?} over {}",
        outcome.round,
        count(outcome.counted, "device")
    ));
    shown.iter().for_each(|values| console.say(format_args!("  {values}")));
    if let Some(out) = &out {
        TensorFile::from(Tensors::from([(name.clone(), sum)])).write(out)?;
        console.say(format_args!("Wrote it to {}", out.display()));
    }
    Ok(json!({
    "round": outcome.round,
    "counted": outcome.counted,
    "repeats": outcome.repeats,
    "name": name,
    "shape": shape,
    "sum": shown,
    "out": out.as_ref().map(|out| out.to_string_lossy()),
    }))
}
