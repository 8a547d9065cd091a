//! `hushsum init`

use std::path::PathBuf;

use clap::value_parser;
use hushsum::service::{Deployment, TrainOptions, Trial, TrialOptions};
use hushsum::workflow::{MAX_DEVICES, ProvisionOptions, Source};
use hushsum_console::options::SchemeArgs;
use hushsum_console::{Console, count};
use serde_json::{Value, json};

use super::task::{Choices, explain};

/// Write the keys and configs of a deployment on this machine, and say how to start it
///
/// It has two aggregators or under Paillier one, a collector, a task, some devices and for a norm check a
/// dealer, all on loopback. Whoever can read the folder has every key, so it is for trying things out;
/// docs/operating.md has the real thing.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum init local --model model.safetensors")]
pub struct Args {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A safetensors, .pt, .npy or .npz file, or a Hugging Face folder [default: a line, as torch.nn.Linear(2, 1) with the metric loss]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// How many devices get keys
    #[arg(long, value_name = "N", default_value_t = TrialOptions::default().devices, value_parser = value_parser!(u32).range(1..=i64::from(MAX_DEVICES)))]
    devices: u32,
    /// Write the layout and the devices' keys as C headers, for firmware
    #[arg(long)]
    c: bool,
    /// The first of six ports, or 0 for any that are free
    #[arg(long, default_value_t = TrialOptions::default().port, value_parser = value_parser!(u16).range(..=i64::from(Deployment::LAST_PORT)))]
    port: u16,
    #[command(flatten)]
    scheme: SchemeArgs,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let Args { ref folder, model, devices, port, c, .. } = args;
    let (servers, task, keys) = (
        args.scheme.options(None),
        args.choices.options(),
        ProvisionOptions { c, image: None, progress: console.stages() },
    );
    let model = model.map(Source::File);
    let Trial { deployment, task, devices: written, warnings, .. } = Trial::write(
        folder,
        TrialOptions { model, devices, port, servers, task, keys, ..TrialOptions::default() },
    )?;
    console.warn_all(warnings);

    let explained = explain::explain(&task, Some(&folder.join("task.bin")), console);
    let (url, first) = (deployment.leader_url(), &written.names[0]);
    let servers = Deployment::servers(&task);
    let train = format!(
        "hushsum train collector.toml --model model.safetensors --rounds {}",
        task.max_rounds().unwrap_or(TrainOptions::ROUNDS)
    );
    let start =
        Vec::from_iter(servers.map(|host| format!("hushsum serve {host}.toml")).chain([train]));
    console.say(format_args!(
        "\nIn {}, start each of these in a terminal of its own:\n",
        folder.display()
    ));
    start.iter().for_each(|command| console.say(format_args!("  {command}")));
    if args.c {
        console.say(format_args!(
            "\nThen carry the packets of a board that has layout.h and devices/{first}:\n"
        ));
        console.say(format_args!(
            "  hushsum relay --leader {url} --serial /dev/ttyUSB0    # or --listen PORT"
        ));
    } else {
        console.say(format_args!(
            "\nThen in each round, for each of the {}:\n",
            count(args.devices, "device")
        ));
        console.say(format_args!(
            "  export HUSHSUM_LEADER={url} HUSHSUM_TASK=task.bin HUSHSUM_KEYS=devices/{first}"
        ));
        console.say("  hushsum fetch --wait -o base.safetensors");
        console.say("  cp base.safetensors trained.safetensors    # or train it");
        let metrics = task
            .metric_names()
            .filter(|name| name != hushsum::round::budget::OVER_BOUND)
            .filter(|name| name != "clipped")
            .map(|name| format!(" --metric {}=0", name.escape_debug()));
        console.say(format_args!(
            "  hushsum submit trained.safetensors --base base.safetensors{}{}",
            if task.max_weight().is_some() { " --weight 1" } else { "" },
            String::from_iter(metrics)
        ));
    }
    console.say("\n`hushsum status collector.toml` says where things stand.");
    Ok(json!({
        "out": folder.to_string_lossy(),
        "leader": url,
        "port": deployment.port,
        "commands": start,
        "task": explained,
    }))
}
