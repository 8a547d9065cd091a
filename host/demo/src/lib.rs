//! `hushsum demo`: a fleet learns to read digits, in secret and in the clear.

mod digits;
mod fleet;
mod hostile;
mod network;
mod plot;
mod training;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use hushsum_console::options::{self, KernelArgs, NoiseArgs, SchemeArgs};
use hushsum_console::{Console, count, explain};
use hushsum_engine::files;
use hushsum_engine::round::{Layout, Scheme};
use hushsum_engine::tensor::{OutputFile, TensorFile};
use hushsum_engine::workflow::{NormBound, Servers};
use serde_json::{Value, json};

use self::fleet::ServerView;
use self::hostile::Attack;
use self::training::{Progress, Training};

/// Watch a fleet learn handwritten digits while no server sees an update
///
/// Simulated devices train a small network through the real protocol, beside the same run in the
/// clear. Some drop out of each round.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum demo --devices 50 --rounds 60 --out digits\n  \
    hushsum demo --bits 8 --model-bits 4\n  hushsum demo --hostile 3 --norm-bound auto\n  hushsum demo --devices 500 --epsilon 8\n  \
    hushsum demo --scheme paillier --rounds 10")]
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
    scheme: SchemeArgs,
    /// Send only so many bits of each value, from 4 to 32
    #[arg(long, value_name = "B", default_value = "32", value_parser = options::bits())]
    bits: u8,
    /// Round the model that devices fetch to 8 bits a value, or send a difference of 4
    #[arg(long, value_name = "BITS", default_value = "32", value_parser = PossibleValuesParser::new(["4", "8", "32"]).try_map(|bits| bits.parse::<u8>()))]
    model_bits: u8,
    /// Make this many of the devices hostile: they bypass the encoder's limits, and never drop out
    #[arg(long, value_name = "N", default_value = "0")]
    hostile: u32,
    /// What they send
    #[arg(long, value_enum, default_value = "huge", ignore_case = true, requires = "hostile")]
    attack: Attack,
    /// Have the aggregators check updates against this norm, or with --epsilon only if --checked or
    /// --hostile is given; `auto` takes it from a public sample [default: none, or with --epsilon auto]
    #[arg(long, value_name = "auto|B", value_parser = options::norm_bound_or_auto, allow_negative_numbers = true)]
    norm_bound: Option<NormBound>,
    #[command(flatten)]
    noise: NoiseArgs,
    #[command(flatten)]
    kernels: KernelArgs,
}

/// Runs it, and returns what `--json` prints.
pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    ensure!(
        args.hostile <= args.devices - 2,
        "--hostile must leave two honest devices of the {}",
        args.devices
    );
    let is_defended = args.norm_bound.is_some() || args.noise.noise().is_some();
    ensure!(
        is_defended || args.attack != Attack::Flip,
        "--attack flip slips under a norm bound, so give --norm-bound"
    );
    ensure!(
        is_defended || args.hostile == 0 || args.bits == 32,
        "--hostile with --bits needs --norm-bound"
    );
    ensure!(
        args.hostile == 0 || args.scheme.scheme == Scheme::Shares,
        "--hostile: Paillier has no defence to show"
    );
    let mut training = Training::new(
        &args,
        &Servers::new(args.scheme.options(None), is_defended, &console.stages())?,
    )?;
    let (model_path, plot_path) = (args.out.join("model.safetensors"), args.out.join("curves.svg"));
    let is_from_a_demo = |path: &Path| {
        let ours = Layout::of(training.secure.model.tensors()).ok();
        TensorFile::read(path).is_ok_and(|earlier| Layout::of(&earlier.tensors).ok() == ours)
    };
    files::check_out(&model_path, [], "model of an earlier demo", is_from_a_demo)?;
    files::check_out(&plot_path, [], "plot of an earlier demo", |_| model_path.exists())?;
    std::fs::create_dir_all(&args.out)
        .with_context(|| format!("cannot make the folder {}", args.out.display()))?;

    let at_plot = || plot_path.display().to_string();
    let mut plot_file = OutputFile::create(&plot_path).with_context(at_plot)?;
    TensorFile::default().check_writable(&model_path)?;

    let task = training.secure.servers.task().clone();
    let values = task.layout().values();
    console.say(format_args!(
        "{} hold {} of the UCI digits (Alpaydin and Kaynak, CC BY 4.0).\n\
         They train {} through {}, and are scored on {} others.\n",
        count(args.devices, "device"),
        count(digits::TRAINING_ROWS, "row"),
        count(values, "parameter"),
        explain::servers(&task),
        training.held_out.len(),
    ));
    if args.hostile != 0 {
        let what =
            if args.attack == Attack::Huge { "huge updates" } else { "their updates backwards" };
        console.row("hostile", format_args!("{} of them, which send {what}", args.hostile));
    }
    let safeguards = explain::safeguards(&task, task.fields().min_devices, console);
    console.warn_all(task.noise_warnings(task.fields().min_devices));
    let names = args.names(is_defended);
    if args.hostile != 0 || is_defended {
        console.say("");
    }
    let rejected = if is_defended { " rejected" } else { "" };
    let heads = String::from_iter(names.iter().map(|name| format!("{name:>19}")));
    console.say(format_args!("{:1$}{heads}", "", 14 + rejected.len()));
    console
        .say(format_args!("round  counted{rejected}{}", "     loss  accuracy".repeat(names.len())));
    let progress = console.progress("training", args.rounds.into());
    let mut history = Vec::new();
    for _ in 0..args.rounds {
        let at = training.round()?;
        let Progress { round, counted, rejected, .. } = at;
        let rejected = if is_defended { format!(" {rejected:8}") } else { String::new() };
        let scores = String::from_iter(
            at.scores().map(|[loss, accuracy]| format!(" {loss:8.4} {accuracy:9.3}")),
        );
        console.say(format_args!("{round:5} {counted:8}{rejected}{scores}"));
        history.push(at);
        progress.inc(1);
    }
    drop(progress);

    plot_file.write_all(plot::curves(&history, &names)?.as_bytes()).with_context(at_plot)?;
    TensorFile::from(training.secure.model.tensors().clone()).write(&model_path)?;
    plot_file.commit().with_context(at_plot)?;

    let (last, view) = history.last().zip(training.secure.view).context("no round was run")?;
    show(&view, args.scheme.scheme, console);
    let each = |bytes: fn(&Progress) -> u64| {
        history.iter().map(bytes).sum::<u64>() / u64::from(args.rounds)
    };
    let (sent, fetched) = (each(|at| at.sent), each(|at| at.fetched));
    if (args.bits, args.model_bits) != (32, 32) {
        let error = last.compact_error.map_or(String::new(), |error| {
            format!(" The last mean's error was {} times its norm.", explain::short(error))
        });
        console.say(format_args!(
            "\nIn a round a device sent {} and fetched {}, where the model has {}.{error}",
            count(sent, "byte"),
            count(fetched, "byte"),
            count(4 * u64::from(values), "byte")
        ));
    }
    let undefended = last
        .undefended_accuracy
        .map_or(String::new(), |accuracy| format!(" and {accuracy:.3} without the defence"));
    console.say(format_args!(
        "\nAccuracy {:.3}, against {:.3} in the clear{}{undefended}. Wrote {} and {}",
        last.accuracy,
        last.plaintext_accuracy,
        if args.hostile == 0 { "" } else { " with no attack" },
        model_path.display(),
        plot_path.display(),
    ));
    Ok(json!({
        "accuracy": last.accuracy,
        "plaintext_accuracy": last.plaintext_accuracy,
        "undefended_accuracy": last.undefended_accuracy,
        "hostile": args.hostile,
        "rejected": history.iter().map(|at| u64::from(at.rejected)).sum::<u64>(),
        "safeguards": safeguards,
        "loss": last.loss,
        "plaintext_loss": last.plaintext_loss,
        "scheme": explain::scheme(&task),
        "seed": args.seed,
        "devices": args.devices,
        "rounds": args.rounds,
        "values": values,
    "bytes_sent": sent,
    "bytes_fetched": fetched,
        "model": model_path.to_string_lossy(),
        "plot": plot_path.to_string_lossy(),
        "server_view": view,
        "history": history,
    }))
}

impl Args {
    /// Of the runs, in the order of [`Progress::scores`].
    fn names(&self, is_defended: bool) -> Vec<&'static str> {
        match (self.hostile, is_defended) {
            (0, _) if self.noise.noise().is_some() => vec!["with noise", "in the clear"],
            (0, _) => vec!["secure", "in the clear"],
            (_, false) => vec!["attacked", "clean"],
            (_, true) => vec!["defended", "clean", "attacked"],
        }
    }
}

fn show(view: &ServerView, scheme: Scheme, console: &Console) {
    console.say(format_args!(
        "\nThe start of one update, in a report of {}:",
        count(view.report_bytes, "byte")
    ));
    console.row(
        "device has",
        view.update.iter().map(|value| format!("{value:10.5}")).collect::<String>(),
    );
    console.row(
        "server sees",
        view.received.iter().map(|word| format!("  {word:08x}")).collect::<String>(),
    );
    console.say(match scheme {
        Scheme::Shares => "Each aggregator can take off only its own mask, and what is left is just as random.",
        _ => {
            "The aggregator adds ciphertexts that it cannot read, and the collector gets only their sum.\n\
             The two together could read an update."
        }
    });
}
