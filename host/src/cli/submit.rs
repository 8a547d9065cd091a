//! `hushsum submit`

use std::path::PathBuf;
use std::time::Duration;

use hushsum::config::parse_duration;
use hushsum::round::Task;
use hushsum::workflow::{Source, Submission};
use hushsum_console::Console;
use hushsum_console::explain::short;
use hushsum_console::options::KernelArgs;
use serde_json::{Value, json};

use super::device::{self, DeviceArgs};

/// As a device, mask or encrypt an update and report it
///
/// It returns once the leader has made a report from this device durable. Only a device's first
/// report in a round counts. The update is kept beside the keys, for `hushsum fetch` to send again if
/// the round is repeated.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum submit trained.safetensors --base base.safetensors --weight 120 --metric loss=0.4"
)]
pub struct Args {
    /// The trained model, or in a task of gradients the gradient, or this device's part of a sum. An
    /// evaluation needs none
    #[arg(required_unless_present = "base")]
    file: Option<PathBuf>,
    /// The fetched model that it was trained from, which also picks the round. Only a task of weights
    /// can do without
    #[arg(long, value_name = "MODEL")]
    base: Option<PathBuf>,
    /// FILE is already trained minus model
    #[arg(long)]
    is_delta: bool,
    /// FILE is the trained model, even if it is nearer to zero than to the fetched one
    #[arg(long, conflicts_with = "is_delta")]
    is_model: bool,
    /// How much the update counts, such as its number of examples. With 0 the device abstains [default: 1,
    /// but a task with --max-weight needs it]
    #[arg(long, value_name = "N")]
    weight: Option<u32>,
    /// The value of one of the round's metrics
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = metric)]
    metric: Vec<(String, f32)>,
    /// Wait until the other aggregators have accepted it too, or only for this long
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true, value_parser = parse_duration)]
    wait: Option<Option<Duration>>,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let Args { file, base, is_delta, is_model, weight, metric, .. } = args;
    let mut client = args.device.client()?;
    client.kernels = args.kernels.open()?;
    if let Some(bytes) = client.task().and_then(Task::ciphertext_bytes) {
        console.watch(&mut client.kernels, "encrypting", bytes);
    }
    let (trained, base) = (file.map(Source::File), base.map(Source::File));
    let prepared =
        client.prepare(Submission { trained, base, is_delta, is_model, weight, metric })?;
    console.warn_all(&prepared.warnings);
    if let Some([norm, bound]) = prepared.scaled.map(|norms| norms.map(short)) {
        console.say(format_args!(
            "Scaling the update down from a norm of {norm} to the bound of {bound}"
        ));
    }
    let (spinner, receipt) = (console.spinner("reporting"), client.send(&prepared)?);
    console.warn_all(&receipt.warnings);
    let has_others = prepared.task.fields().aggregators.len() > 1;
    if args.wait.is_some() && !receipt.abstained && has_others {
        console.say("The leader has stored the report; waiting for the other aggregators");
    }
    let state = match client.is_counted(&receipt, device::time_to_wait(args.wait))? {
        _ if receipt.abstained => "abstained",
        true => "counted",
        false => "stored",
    };
    drop(spinner);
    let (round, which) =
        (receipt.round, if receipt.is_repeat { "earlier report" } else { "report" });
    console.say(match receipt.abstained {
        true => format!("With a weight of 0, this device abstains from round {round}"),
        false => format!("The {which} for round {round} is {state}"),
    });
    Ok(json!({
        "round": round,
        "reply": state,
        "repeat": receipt.is_repeat,
        "report_bytes": receipt.size,
        "clipped": receipt.clipped.iter().sum::<u64>(),
    }))
}

fn metric(text: &str) -> Result<(String, f32), &'static str> {
    let (name, value) = text.rsplit_once('=').ok_or("give its value too, as in loss=0.4")?;
    let value = value.trim().parse().ok().filter(|value: &f32| value.is_finite());
    Ok((name.trim().into(), value.ok_or("its value must be a finite number")?))
}
