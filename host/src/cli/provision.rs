//! `hushsum provision`

use std::path::PathBuf;

use clap::value_parser;
use hushsum::round::PublicKey;
use hushsum::service::read_task;
use hushsum::workflow::{self, ProvisionOptions, Trust};
use hushsum_console::{Console, count, explain};
use serde_json::{Value, json};

use super::task::public_key;

/// Make the keys of new devices, and their roster
///
/// Each device gets a file with its pair keys, which only its owner can read: flash it, and then
/// delete it. roster.txt has the public keys, for every aggregator's operator. The keys serve every
/// task with the same aggregators, in the same order; but those for a Paillier task serve only that one.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("trusted").args(["task", "aggregator"]).required(true),after_help = "Example:\n  hushsum provision --count 100 --task task.bin -o devices")]
pub struct Args {
    /// How many devices
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(workflow::MAX_DEVICES)))]
    count: u32,
    /// The task whose aggregators they will trust
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    /// Or each of those aggregators, the leader first: a public key, or a file with one
    #[arg(long, value_name = "KEY", value_parser = public_key)]
    aggregator: Vec<PublicKey>,
    /// Write each device's keys as a C header, and not as raw bytes
    #[arg(long)]
    c: bool,
    /// A new or empty folder
    #[arg(short, long, value_name = "DIR", default_value = "devices")]
    out: PathBuf,
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let task = args.task.as_deref().map(read_task).transpose()?;
    let aggregators = task.as_ref().map_or(&*args.aggregator, |task| task.fields().aggregators);
    let trust = task.as_ref().map_or(Trust::Aggregators(aggregators), Trust::Task);
    let options = ProvisionOptions { c: args.c, progress: console.stages() };
    let written = workflow::provision(args.count, trust, &args.out, &options)?;

    console.say(format_args!(
        "Wrote the keys of {} to {}",
        count(args.count, "device"),
        args.out.display()
    ));
    let last = written.names[1..].last().map_or(String::new(), |last| format!(" to {last}"));
    console.row("secret", format_args!("{}{last}", written.names[0]));
    console.row("public", "roster.txt");
    task.iter().for_each(|task| explain::trust(task, console));
    Ok(json!({
        "devices": args.count,
        "aggregator_count": aggregators.len(),
        "paillier_key": task.as_ref().and_then(explain::key_to_json),
        "out": args.out.to_string_lossy(),
        "roster_file": written.roster.to_string_lossy(),
    }))
}
