//! `hushsum handover`

use std::path::{Path, PathBuf};

use anyhow::Context;
use hushsum::config::read_text;
use hushsum::round::SecretKey;
use hushsum::round::handover::Handover;
use hushsum::service::{read_task, x25519};
use hushsum::workflow;
use hushsum_console::{Console, count};
use serde_json::{Value, json};
use zeroize::Zeroizing;

/// Give devices an aggregator's new key, with the consent of every aggregator
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum handover consent task-2.bin --key leader.pem --roster roster.txt -o leader.consent"
)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// As an aggregator whose key stays, agree to the new key in a task
    ///
    /// First ask that aggregator's operator whether the key is theirs; `hushsum inspect` shows it.
    #[command(
        after_help = "Example:\n  hushsum handover consent task-2.bin --key leader.pem --roster roster.txt -o leader.consent"
    )]
    Consent(Files),
    /// As the aggregator with the new key, join the others' consents into a ticket for each device
    #[command(
        after_help = "Example:\n  hushsum handover finish task-2.bin --old-key helper.pem --key helper-2.pem \\\n    \
        --roster roster.txt --consent leader.consent -o tickets.bin"
    )]
    Finish {
        #[command(flatten)]
        files: Files,
        /// The private key that is replaced
        #[arg(long, value_name = "FILE")]
        old_key: PathBuf,
        /// The consent of each other aggregator
        #[arg(long, value_name = "FILE", required = true)]
        consent: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Files {
    /// The task from `hushsum task renew --replace`
    task: PathBuf,
    /// This aggregator's private key in that task
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Its roster
    #[arg(long, value_name = "FILE")]
    roster: PathBuf,
    /// The new file
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let (Command::Consent(files) | Command::Finish { files, .. }) = &args.command;
    let Files { task, key, roster, out } = files;
    let handover = Handover::of(&read_task(task)?).with_context(|| task.display().to_string())?;
    let (key, (index, old, new)) = (secret_key(key)?, handover.keys());
    let (devices, what, next) = match &args.command {
        Command::Consent(_) => (
            workflow::write_consent(&handover, &key, roster, out)?,
            "consent",
            "give it to that aggregator's operator",
        ),
        Command::Finish { old_key, consent, .. } => {
            let (devices, warnings) = workflow::write_tickets(
                &handover,
                [&secret_key(old_key)?, &key],
                roster,
                consent,
                out,
            )?;
            console.warn_all(warnings);
            (devices, "tickets", "list it under the task's `tickets` in the leader's config")
        }
    };
    let [old, new] = [old, new].map(|key| hex::encode(key.0));
    console.say(format_args!(
        "Wrote the {what} for {} to {}",
        count(devices, "device"),
        out.display()
    ));
    console.row("aggregator", index);
    console.row("old key", &old);
    console.row("new key", &new);
    console.row("next", next);
    Ok(
        json!({ "out": out.to_string_lossy(), "devices": devices, "aggregator": index, "old_key": old, "new_key": new }),
    )
}

fn secret_key(path: &Path) -> anyhow::Result<SecretKey> {
    let read = || anyhow::Ok(x25519::from_pem(&Zeroizing::new(read_text(path)?))?);
    read().with_context(|| path.display().to_string())
}
