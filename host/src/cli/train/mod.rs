//! `hushsum train`

mod history;
mod options;
mod watcher;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use hushsum::service::{Collector, End, Outcome, Training};
use hushsum::workflow::Source;
use hushsum::{Error, ErrorKind};
use hushsum_console::options::KernelArgs;
use hushsum_console::{Console, count, explain};
use hushsum_engine::files;
use serde_json::{Value, json};

use self::options::SettingArgs;
pub use self::watcher::Watcher;
use super::process::shell;

/// The exit status with which `--on-round` ends the training.
const STOP: i32 = 99;

/// As the collector, train a model: open rounds, close them, and apply their sums
///
/// After each round it saves a checkpoint, the model, a CSV and an SVG. The same command goes on from
/// there after a crash, and waits while an aggregator is down. Options that are left out then are
/// those of the checkpoint, but for --on-round.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum train collector.toml --model model.safetensors --rounds 100 --optimizer adam"
)]
pub struct Args {
    /// The collector's TOML file
    config: PathBuf,
    /// The model to start from; a checkpoint that began with another is refused
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The folder of the checkpoint and the results
    #[arg(short, long, value_name = "DIR", default_value = "run")]
    out: PathBuf,
    /// A shell command to run after each round, with HUSHSUM_ROUND and HUSHSUM_MODEL set. Its exit
    /// status 99 ends the training early, and any other but 0 is an error. A training that is
    /// resumed first runs it again for its last round
    #[arg(long, value_name = "CMD")]
    on_round: Option<String>,
    /// The file of the task, if the config has several
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingArgs,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(mut args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let mut collector = Collector::from_file(&args.config, args.task.as_deref())?;
    collector.kernels = args.kernels.open()?;
    if let Some(bytes) = collector.task().ciphertext_bytes() {
        console.watch(&mut collector.kernels, "decrypting", bytes);
    }
    let options = args.settings.options(args.model.take().map(Source::File));
    let (mut training, warnings) = Training::start(collector, &args.out, options)?;
    console.warn_all(warnings);
    console.say(options::describe(&training.settings()));

    let (before, watcher) =
        (training.history().len(), Watcher::new(console, training.pace().close_at));
    let end = training.run(&mut |event| watcher.show(event), |training| {
        let (done, last) =
            (training.history().len(), training.history().last().expect("a round has run"));
        watcher.clear();
        console.say(match done == before {
            true => format!(
                "Going on from the checkpoint in {}, after round {}",
                args.out.display(),
                last.round
            ),
            false => format!("{done:>4} of {}  {}", training.rounds(), line(last)),
        });
        args.conclude(training.history(), &training.model_path(), console)
            .map_err(|error| Error::new(ErrorKind::Input, format!("{error:#}")))
    })?;
    let early = match end {
        End::BudgetSpent => format!(
            "The task's cap of {} is spent. ",
            count(training.task().safeguards().max_rounds, "round")
        ),
        End::Stopped => "--on-round has ended the training. ".into(),
        _ => String::new(),
    };
    let model = training.model_path();
    console.say(format_args!(
        "{early}Wrote {}, with rounds.csv and rounds.svg beside it",
        model.display()
    ));
    Ok(json!({
        "model": model.to_string_lossy(),
        "stopped_early": end != End::Done,
        "budget_spent": training.is_budget_spent(),
        "history": training.history(),
    }))
}

impl Args {
    /// Writes the history and runs the user's command. Returns whether to go on.
    fn conclude(
        &self,
        history: &[Outcome],
        model: &Path,
        console: &Console,
    ) -> anyhow::Result<bool> {
        // On Windows a file that is open in a spreadsheet cannot be replaced; the next round tries again.
        for (name, bytes) in
            [("rounds.csv", history::csv(history)?), ("rounds.svg", history::svg(history)?.into())]
        {
            _ = files::write(&self.out.join(name), &bytes).inspect_err(|error| console.warn(error));
        }
        let (Some(line), Some(last)) = (&self.on_round, history.last()) else { return Ok(true) };
        let mut command = shell(line);
        command
            .env("HUSHSUM_ROUND", last.round.to_string())
            .env("HUSHSUM_MODEL", std::path::absolute(model)?);
        if console.is_json() {
            command.stdout(std::io::stderr());
        }
        match command.status().context("--on-round")? {
            status if status.success() => Ok(true),
            status if status.code() == Some(STOP) => Ok(false),
            status => bail!(
                "--on-round failed after round {} ({status}); the training can be resumed",
                last.round
            ),
        }
    }
}

fn line(outcome: &Outcome) -> String {
    let Outcome { round, counted, roster, seconds, .. } = outcome;
    let counts = [
        (outcome.refused, "refused"),
        (outcome.rejected, "rejected"),
        (outcome.clipped, "clipped"),
    ];
    let mut notes = String::from_iter(
        counts
            .iter()
            .filter(|(devices, _)| *devices != 0)
            .map(|(devices, what)| format!(", {devices} {what}")),
    );
    notes.extend((outcome.repeats != 0).then(|| format!(", {}", count(outcome.repeats, "repeat"))));
    notes.extend(outcome.bits.map(|bits| format!(", {bits:.0} bits")));
    notes.extend(
        outcome.compact_error.map(|error| format!(", error {} of the mean", explain::short(error))),
    );
    let means = |prefix: &str, means: &BTreeMap<String, f64>| {
        String::from_iter(
            means.iter().map(|(name, mean)| format!("  {prefix}{} {mean:.4}", name.escape_debug())),
        )
    };
    let (metrics, evaluation) =
        (means("", &outcome.metrics), means("evaluated ", &outcome.evaluation));
    format!(
        "round {round}: {counted} of {roster} devices{notes}  {seconds:.1} s{metrics}{evaluation}"
    )
}
