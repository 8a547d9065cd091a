//! `hushsum invite`

use std::path::PathBuf;

use hushsum::service::{Invite, read_task};
use hushsum_console::{Console, count};
use hushsum_engine::files;
use serde_json::{Value, json};

use super::device::LeaderArgs;

/// Pack the leader's address, the task and a device's keys into one file, for a client in Python
///
/// Each invite is written beside its keys, and ends in .invite. It is as secret as they are.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum invite devices/*.keys --task task.bin --leader https://leader.example.org"
)]
pub struct Args {
    /// Devices' files from `hushsum provision`
    #[arg(value_name = "KEYS", required = true)]
    keys: Vec<PathBuf>,
    /// The task's file
    #[arg(long, value_name = "FILE", env = "HUSHSUM_TASK")]
    task: PathBuf,
    #[command(flatten)]
    leader: LeaderArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let (task, LeaderArgs { leader, ca }) = (read_task(&args.task)?, args.leader);
    let paths = Vec::from_iter(args.keys.iter().map(|keys| keys.with_extension("invite")));
    paths.iter().try_for_each(|path| files::expect_new(path, "an invite"))?;
    let invites = Invite::all(&leader, ca.as_deref(), &task, &args.keys)?;
    for (invite, path) in
        console.progress("inviting", paths.len() as u64).wrap_iter(invites.iter().zip(&paths))
    {
        invite.write(path)?;
    }
    console.say(format_args!(
        "Wrote {}, starting with {}",
        count(paths.len(), "invite"),
        paths[0].display()
    ));
    Ok(json!({ "invites": Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())) }))
}
