//! `hushsum fetch`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use hushsum::config::parse_duration;
use hushsum::round::Kind;
use hushsum::service::Work;
use hushsum::tensor::TensorFile;
use hushsum_console::{Console, count};
use hushsum_engine::files;
use hushsum_engine::text::name_of;
use serde_json::{Value, json};

use super::device::{self, DeviceArgs};

/// As a device, get the model of the round that wants its report
///
/// The file has the task's tensors, without frozen ones. Keep it for `hushsum submit --base`.
/// Once the training is over, it has the final model. If the last round is repeated, this sends the
/// last update again, and goes on waiting.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum fetch --wait -o base.safetensors --leader http://127.0.0.1:7402 \\\n    \
    --keys device-0001.keys --task task.bin"
)]
pub struct Args {
    /// The file of the model. One that is there already may save some or all of the download
    #[arg(short, long, value_name = "FILE", default_value = "base.safetensors")]
    out: PathBuf,
    /// Wait until there is such a round, or only for this long
    #[arg(long, value_name = "TIME", num_args = 0..=1, value_parser = parse_duration)]
    wait: Option<Option<Duration>>,
    /// Get the newest model, whether or not a round wants a report
    #[arg(long, conflicts_with = "wait")]
    latest: bool,
    #[command(flatten)]
    device: DeviceArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    files::check_out_tensors(&args.out, [])?;
    let client = args.device.client()?;
    TensorFile::read(&args.out).iter().for_each(|earlier| client.hold(&earlier.tensors));
    let (wait, spinner) = (device::time_to_wait(args.wait), console.spinner("waiting"));
    let hint = if args.wait.is_none() { "; --wait waits for one" } else { "" };
    let work = match args.latest {
        true => client.latest()?.context("no training has begun under this task")?,
        false => client.fetch_or_last(wait)?.with_context(|| match client.rests_until() {
            None => format!("no round wants a report from this device{hint}"),
            Some(u32::MAX) => "this device has no privacy budget left for the open round".into(),
            Some(round) => format!(
                "to save its privacy budget, this device sits out until round {round}{hint}"
            ),
        })?,
    };
    drop(spinner);

    work.to_file().write(&args.out)?;
    let Work { task, round, seconds_left, .. } = work;
    let (number, out, metrics) = (round.number(), args.out.display(), task.metrics_to_give(&round));
    console.say(match (round.kind(), round.sum_name()) {
        (_, Some(name)) => format!(
            "Round {number} wants {} for the sum {name:?}; submit them with --base {out}",
            count(round.brief().values, "value")
        ),
        (Kind::Evaluate, _) => format!(
            "Wrote the model to {out}; round {number} wants only the metrics {metrics:?} of it"
        ),
        (Kind::Latest, _) => format!("Wrote the latest model to {out}"),
        (Kind::Done, _) => format!("The training is over. Wrote its model to {out}"),
        (Kind::Spent, _) => {
            format!("The task's cap on rounds is spent. Wrote the last model to {out}")
        }
        _ => format!("Wrote the model of round {number} to {out}"),
    });
    Ok(json!({
        "kind": round.kind(),
        "round": number,
        "name": round.sum_name(),
        "values": round.kind().is_sum().then_some(round.brief().values),
        "out": args.out.to_string_lossy(),
        "seconds_left": seconds_left,
        "settings": hex::encode(round.settings()),
        "config": serde_json::from_str::<Value>(round.config()).ok(),
        "update": name_of(&task.fields().update),
        "max_weight": std::num::NonZero::new(task.fields().max_weight),
        "metric_names": metrics,
    }))
}
