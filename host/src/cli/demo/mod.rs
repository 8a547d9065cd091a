//! `hushsum demo`

mod digits;
mod network;
mod plot;
mod training;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;

use clap::value_parser;
use hushsum::tensor::{OutputFile, TensorFile};
use serde_json::{Value, json};

use self::training::{Progress, ServerView, Training};
use super::console::{Console, count};
use super::options::KernelArgs;

/// Watch a fleet learn handwritten digits while no server sees an update
///
/// Simulated devices train a small network through the real protocol, beside the same run in the
/// clear. Some drop out of each round.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum demo --devices 50 --rounds 60 --out digits")]
pub struct Args {
    /// Fixes the first model, the split of the data and the dropouts; never the keys
    #[arg(long, value_name = "S", default_value = "0")]
    seed: u64,
    /// Devices to deal the 1,437 training rows to
    #[arg(long, value_name = "N", default_value = "20", value_parser = value_parser!(u32).range(2..=i64::from(digits::TRAINING_ROWS)))]
    devices: u32,
    /// Rounds of training
    #[arg(long, value_name = "R", default_value = "40", value_parser = value_parser!(u32).range(1..=100_000))]
    rounds: u32,
    /// The folder for model.safetensors and curves.svg
    #[arg(short, long, value_name = "DIR", default_value = "hushsum-demo")]
    out: PathBuf,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let mut training = Training::new(args.seed, args.devices, args.kernels.open()?)?;
    let (model_path, plot_path) = (args.out.join("model.safetensors"), args.out.join("curves.svg"));
    std::fs::create_dir_all(&args.out)
        .with_context(|| format!("cannot make the folder {}", args.out.display()))?;

    let at_plot = || plot_path.display().to_string();
    let mut plot_file = OutputFile::create(&plot_path).with_context(at_plot)?;
    TensorFile::default().check_writable(&model_path)?;

    let values = training.fleet.task().layout().values();
    console.say(format_args!(
        "{} hold {} of the UCI digits (Alpaydin and Kaynak, CC BY 4.0).\n\
         They train {} through two aggregators, and are scored on {} others.\n",
        count(args.devices.into(), "device"),
        count(digits::TRAINING_ROWS.into(), "row"),
        count(values.into(), "parameter"),
        training.held_out.len(),
    ));
    console.say("                      secure           in the clear");
    console.say("round  devices     loss  accuracy     loss  accuracy");
    let progress = console.progress("training", args.rounds.into());
    let mut history = Vec::new();
    for _ in 0..args.rounds {
        let at = training.round()?;
        let Progress { round, devices, loss, accuracy, plaintext_loss, plaintext_accuracy, .. } =
            at;
        console.say(format_args!("{round:5} {devices:8} {loss:8.4} {accuracy:9.3} {plaintext_loss:8.4} {plaintext_accuracy:9.3}"));
        history.push(at);
        progress.inc(1);
    }
    drop(progress);

    plot_file.write_all(plot::curves(&history)?.as_bytes()).with_context(at_plot)?;
    TensorFile::from(training.model.tensors().clone()).write(&model_path)?;
    plot_file.commit().with_context(at_plot)?;

    let (last, view) = history.last().zip(training.view).context("no round was run")?;
    show(&view, console);
    console.say(format_args!(
        "\nAccuracy {:.3}, against {:.3} in the clear. Wrote {} and {}",
        last.accuracy,
        last.plaintext_accuracy,
        model_path.display(),
        plot_path.display(),
    ));
    Ok(json!({
        "accuracy": last.accuracy,
        "plaintext_accuracy": last.plaintext_accuracy,
        "loss": last.loss,
        "plaintext_loss": last.plaintext_loss,
        "seed": args.seed,
        "devices": args.devices,
        "rounds": args.rounds,
        "values": values,
        "model": model_path.to_string_lossy(),
        "plot": plot_path.to_string_lossy(),
        "server_view": view,
        "history": history,
    }))
}

fn show(view: &ServerView, console: &Console) {
    console.say(format_args!(
        "\nThe start of one update, in a report of {}:",
        count(view.report_bytes as u64, "byte")
    ));
    console.row(
        "device has",
        view.update.iter().map(|value| format!("{value:10.5}")).collect::<String>(),
    );
    console.row(
        "server sees",
        view.received.iter().map(|word| format!("  {word:08x}")).collect::<String>(),
    );
    console
        .say("Each aggregator can take off only its own mask, and what is left is just as random.");
}
