//! `hushsum train`

mod history;
mod inherit;
mod pace;
mod rule;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use hushsum::config::{Config, TaskConfig};
use hushsum::round::Rule;
use hushsum::service::{Collector, Event, Outcome, Training, TrainingFolder, read_config};
use hushsum::tensor::TensorFile;
use hushsum_core::layout::Role;
use serde_json::{Value, json};

use self::pace::PaceArgs;
use self::rule::RuleArgs;
use super::console::{Console, count};
use super::files;
use super::process::shell;
use super::task::explain::Range;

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
    pace: PaceArgs,
    #[command(flatten)]
    rule: RuleArgs,
    #[command(flatten)]
    kernels: super::options::KernelArgs,
}

pub fn run(mut args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let mut training = args.resume(console)?;
    let rounds = args.pace.rounds();
    let model = args.out.join("model.safetensors");
    let mut goes_on = true;
    if let Some(last) = training.history().last() {
        console.say(format_args!(
            "Going on from the checkpoint in {}, after round {}",
            args.out.display(),
            last.round
        ));
        // A crash may have come between the checkpoint and these.
        goes_on = args.conclude(&training, &model, console)?;
    }
    while goes_on {
        let (done, progress, mut newest) =
            (training.history().len(), console.progress("reports", 1), 0);
        let observer = &mut |event: Event<'_>| match event {
            Event::Waiting(round) => {
                if std::mem::replace(&mut newest, round.round) != round.round {
                    progress.set_message(format!("round {} waits for reports", round.round));
                }
                progress.set_length(args.pace.close_at().map_or(round.roster, u64::from));
                progress.set_position((round.counted + round.waiting).into());
            }
            Event::Trouble(trouble) => console.warn(trouble),
            _ => (),
        };
        let Some(outcome) = training.advance(rounds as usize, observer)? else { break };
        drop(progress);
        console.say(format_args!("{:>4} of {}  {}", done + 1, rounds, line(outcome)));
        goes_on = args.conclude(&training, &model, console)?;
    }
    if let Err(error) = training.abandon_open_rounds() {
        console.warn(format_args!("a round is left open: {error}"));
    }
    let is_spent = training.is_budget_spent();
    ensure!(
        !(is_spent && training.history().is_empty()),
        "the task's cap of rounds is spent already, so nothing was trained; make a new task"
    );
    let early = match goes_on {
        true if is_spent => format!(
            "The task's cap of {} is spent. ",
            count(training.task().safeguards().max_rounds.into(), "round")
        ),
        true => String::new(),
        false => "--on-round has ended the training. ".into(),
    };
    console.say(format_args!(
        "{early}Wrote {}, with rounds.csv and rounds.svg beside it",
        model.display()
    ));
    Ok(
        json!({ "model": model.to_string_lossy(), "stopped_early": !goes_on || is_spent, "budget_spent": is_spent, "history": training.history() }),
    )
}

impl Args {
    fn resume(&mut self, console: &'static Console) -> anyhow::Result<Training<Box<dyn Rule>>> {
        let config = read_config(&self.config)?;
        let mut collector = Collector::new(&config, self.task(&config)?)?;
        collector.kernels = self.kernels.open()?;
        if let Some(bytes) = super::scheme::ciphertext_bytes(collector.task()) {
            console.watch(&mut collector.kernels, "decrypting", bytes);
        }
        let (task, start) =
            (collector.task(), self.model.as_deref().map(TensorFile::read).transpose()?);
        if let Some((start, path)) = start.as_ref().zip(self.model.as_ref()) {
            task.layout().publish(&start.tensors).with_context(|| path.display().to_string())?;
        }
        TrainingFolder::expect_room_for_results(&self.out)?;
        let mut folder = TrainingFolder::open(&self.out)?;
        self.pace.inherit(&folder.settings(task))?;
        self.rule.inherit(&folder.settings(task))?;
        folder.keep_setting("rounds", self.pace.rounds());
        let limits = task.fields().min_devices..=task.fields().max_devices;
        if self.pace.close_at().is_some_and(|devices| !limits.contains(&devices)) {
            console.warn(format_args!(
                "--close-at: this task's rounds have {} to {} devices",
                limits.start(),
                limits.end()
            ));
        }
        if let cap @ 1.. = task.safeguards().max_rounds
            && cap < self.pace.rounds()
        {
            console.warn(format_args!(
                "--rounds: this task stops at its cap of {}",
                count(cap.into(), "round")
            ));
        }
        let (rule, description) = self.rule.rule(task)?;
        console.say(description);
        Ok(Training::resume_in(collector, folder, start, rule, self.pace.pace())?)
    }

    fn task<'c>(&self, config: &'c Config) -> anyhow::Result<&'c TaskConfig> {
        let path = self.config.display();
        match (&self.task, &config.tasks[..]) {
            (None, [only]) => Ok(only),
            (None, []) => bail!("{path}: it has no [[task]]"),
            (None, _) => bail!("{path}: it has several tasks; pick one with --task"),
            (Some(file), tasks) => {
                let wanted = files::read_task(file)?.digest();
                let is_wanted = |task: &&TaskConfig| {
                    files::read_task(&task.file).is_ok_and(|task| task.digest() == wanted)
                };
                tasks
                    .iter()
                    .find(is_wanted)
                    .with_context(|| format!("{path}: it does not list {}", file.display()))
            }
        }
    }

    /// Writes the results so far and runs the user's command. Returns whether to go on.
    fn conclude(
        &self,
        training: &Training<impl Rule>,
        model: &Path,
        console: &Console,
    ) -> anyhow::Result<bool> {
        let history = training.history();
        training.model_file().write(model)?;
        // On Windows a file that is open in a spreadsheet cannot be replaced; the next round tries again.
        for (name, bytes) in
            [("rounds.csv", history::csv(history)?), ("rounds.svg", history::svg(history)?.into())]
        {
            _ = files::write(&self.out.join(name), &bytes)
                .inspect_err(|error| console.warn(format_args!("{error:#}")));
        }
        warn_of_full_buffers(training, console);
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

/// Only the devices know what they clip, but a mean at the bound shows that all of them do.
fn warn_of_full_buffers(training: &Training<impl Rule>, console: &Console) {
    let is_full = |Range { entry, clip, .. }: &Range<'_>| {
        entry.role == Role::Buffer
            && training.model()[&entry.name].peak().is_ok_and(|peak| peak >= 0.999 * clip)
    };
    if let Some(Range { entry, clip, .. }) = Range::all(training.task()).find(is_full) {
        console.warn(format_args!("buffer {:?} has reached its bound of {clip:e}; go on under a task with more room for it", entry.name));
    }
}

fn line(
    Outcome { round, counted, roster, refused, rejected, seconds, metrics, .. }: &Outcome,
) -> String {
    let refused = if *refused == 0 { String::new() } else { format!(", {refused} refused") };
    let rejected = if *rejected == 0 { String::new() } else { format!(", {rejected} rejected") };
    let metrics = String::from_iter(
        metrics.iter().map(|(name, mean)| format!("  {} {mean:.4}", name.escape_debug())),
    );
    format!(
        "round {round}: {counted} of {roster} devices{refused}{rejected}  {seconds:.1} s{metrics}"
    )
}
