//! `hushsum status`

use std::path::PathBuf;

use anyhow::ensure;
use hushsum::Warning;
use hushsum::round::Kind;
use hushsum::round::budget::Statement;
use hushsum::service::{
    Absence, Absent, Budget, Error, Notice, Phase, Remote, RoundStatus, Status, read_config,
};
use hushsum_console::explain::short;
use hushsum_console::{Console, count};
use hushsum_engine::text::{name_of, printable};
use indicatif::HumanCount;
use serde_json::{Value, json};

/// How many devices or refusals are shown without `--all`.
const FEW: usize = 10;

/// Say where each round stands, who is missing, and why reports were refused
///
/// With a collector's config it asks every aggregator, and with an aggregator's only that one.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum status collector.toml")]
pub struct Args {
    /// The TOML file of the collector or of an aggregator
    config: PathBuf,
    /// List who is missing from this round [default: the newest]
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    /// List all of them, and not only the first
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let (config, mut tasks, mut has_answer) = (read_config(&args.config)?, Vec::new(), false);
    ensure!(!config.tasks.is_empty(), "{}: it has no [[task]]", args.config.display());
    for task in &config.tasks {
        let (remotes, mut aggregators) = (Remote::all(&config, task)?, Vec::new());
        let digest = remotes[0].task().digest();
        console.say(format_args!(
            "Task {} ({})",
            hex::encode(digest.prefix()),
            task.file.display()
        ));
        if remotes[0].task().is_checked() && remotes[0].task().privacy_after(0).is_some() {
            console.say(format_args!("  {}", Warning::CheckBesideNoise));
        }
        for remote in &remotes {
            let described = args.describe(remote, console).inspect_err(|error| console.warn(error));
            has_answer |= described.is_ok();
            aggregators
                .push(described.unwrap_or_else(|error| json!({ "error": error.to_string() })));
        }
        tasks.push(json!({ "digest": digest.to_string(), "aggregators": aggregators }));
    }
    ensure!(has_answer, "no aggregator answered");
    Ok(json!({ "tasks": tasks }))
}

impl Args {
    fn describe(&self, remote: &Remote, console: &Console) -> Result<Value, Error> {
        let status = remote.status()?;
        let Status { rounds, refusals, unknown, trouble, .. } = &status;
        console.say(format_args!(
            "\nOn the roster of {}: {}",
            remote.name(),
            count(status.roster, "device")
        ));
        trouble
            .iter()
            .for_each(|trouble| console.warn(format_args!("{}: {}", remote.name(), trouble)));
        status.budget.iter().for_each(|budget| console.say(spent(budget)));
        status.statement.iter().for_each(|statement| console.say(promise(statement)));
        status.notice.iter().for_each(|notice| console.say(standing(notice)));
        match rounds.is_empty() {
            true => console.say("  no round is kept"),
            false => console.table(
                [
                    "round",
                    "phase",
                    "counted",
                    "waiting",
                    "refused",
                    "rejected",
                    "roster",
                    "time left",
                    "for",
                ],
                rounds.iter().map(row),
            ),
        }
        for (round, cause) in
            rounds.iter().filter_map(|round| Some((round.round, round.lost.as_ref()?)))
        {
            console.say(format_args!("  round {round} was lost here: {}", printable(cause)));
        }
        let mut description = json!(status);
        let newest = rounds.last().map(|round| round.round);
        if let Some(number) = self.round.or(newest).filter(|_| status.aggregator == 0) {
            let absent = self.absent(remote, &remote.round(number)?, console)?;
            description["absent"] = json!({ "round": number, "devices": absent });
        }
        if !refusals.is_empty() {
            console.say("\n  Reports that were not taken, the latest first:");
            let shown = refusals.iter().take(if self.all { usize::MAX } else { FEW });
            let rows = shown.map(|refusal| {
                [printable(&refusal.device), refusal.round.to_string(), printable(&refusal.reason)]
            });
            console.table(["device", "round", "because"], rows);
        }
        if !unknown.is_empty() {
            console.say("\n  Devices that polled in vain, the latest first:");
            let shown = unknown.iter().take(if self.all { usize::MAX } else { FEW });
            console.table(
                ["device", "because"],
                shown.map(|it| [printable(&it.device), printable(&it.reason)]),
            );
        }
        Ok(description)
    }

    fn absent(
        &self,
        leader: &Remote,
        round: &RoundStatus,
        console: &Console,
    ) -> Result<Vec<Absent>, Error> {
        let mut absent = leader.absent(round.round, None)?;
        while self.all && (absent.len() as u64) < round.roster {
            match leader.absent(round.round, absent.last())? {
                more if more.is_empty() => break,
                more => absent.extend(more),
            }
        }
        let shown = &absent[..if self.all { absent.len() } else { absent.len().min(FEW) }];
        if !shown.is_empty() {
            let more = if shown.len() < absent.len() { "; --all lists more" } else { "" };
            console.say(format_args!("\n  Not in round {}{more}:", round.round));
            let reason = |absent: &Absent| match absent.reason {
                Absence::Unfinished => "its frames are still arriving",
                Absence::Refused => {
                    "another aggregator does not accept it, or its report is damaged or not valid"
                }
                Absence::Rejected => "its report failed the norm check",
                _ => "no report of it is held",
            };
            console.table(
                ["device", "because"],
                shown.iter().map(|absent| [printable(&absent.device), reason(absent).into()]),
            );
        }
        Ok(absent)
    }
}

fn standing(&Notice { kind, rounds, repeats, clipped, bits, .. }: &Notice) -> String {
    let state = match kind {
        Kind::Done => "is over after",
        Kind::Spent => "has spent its cap after",
        _ => "has had",
    };
    let last = bits.map_or(String::new(), |bits| {
        format!("; the last kept {bits:.0} bits, and {} clipped", count(clipped, "device"))
    });
    format!(
        "  the training {state} {} and {}{last}",
        count(rounds, "round"),
        count(repeats, "repeat")
    )
}

fn promise(Statement { unit, neighbours, holds_against, rho, .. }: &Statement) -> String {
    [
        format!("  promise: rho {} for {unit}", short(*rho)),
        format!("if {neighbours}"),
        format!("against {holds_against}"),
    ]
    .map(|line| printable(&line))
    .join("\n    ")
}

fn spent(budget: &Budget) -> String {
    let rounds = format!(
        "  spent: {} of {}",
        HumanCount(budget.rounds.into()),
        count(budget.max_rounds, "round")
    );
    match (budget.epsilon, budget.max_epsilon, budget.delta) {
        (Some(spent), Some(all), Some(delta)) => {
            format!("{rounds}, and epsilon {} of {} at delta {delta:e}", short(spent), short(all))
        }
        _ => rounds,
    }
}

fn row(round: &RoundStatus) -> [String; 9] {
    let [counted, waiting, refused, rejected, roster] = [
        round.counted.into(),
        round.waiting.into(),
        round.refused.into(),
        round.rejected.into(),
        round.roster,
    ]
    .map(|n| HumanCount(n).to_string());
    let left = if round.phase == Phase::Open {
        format!("{} s", round.seconds_left)
    } else {
        String::new()
    };
    [
        round.round.to_string(),
        name_of(&round.phase),
        counted,
        waiting,
        refused,
        rejected,
        roster,
        left,
        if round.attempt == 0 {
            name_of(&round.kind)
        } else {
            format!("{}, repeat {}", name_of(&round.kind), round.attempt)
        },
    ]
}
