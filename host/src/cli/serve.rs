//! `hushsum serve`

use std::path::PathBuf;

use hushsum::service::Server;
use hushsum_console::Console;
use hushsum_console::options::KernelArgs;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::signals::Signals;

/// Run an aggregator for all the tasks of a config, or the dealer of their norm checks
///
/// An aggregator follows changes to the config's tasks and to their rosters. Either stops cleanly on
/// SIGTERM or Ctrl-C. The log goes to standard error, with --json as one object on each line.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum serve leader.toml")]
pub struct Args {
    /// A TOML file, as `hushsum init` writes it
    config: PathBuf,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    super::log::start(console, false);
    let (config, kernels) = (args.config, args.kernels.open()?);
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        // A large roster takes minutes to load, and signals must be heard meanwhile.
        let (mut signals, (started, starting)) = (Signals::listen()?, oneshot::channel());
        std::thread::spawn(move || _ = started.send(Server::start(&config, kernels)));
        let server = tokio::select! {
            biased;
            server = starting => server??,
            () = signals.until_stop(|| ()) => return Ok(json!({})),
        };
        signals.until_stop(|| server.reload()).await;
        server.stop()?;
        Ok(json!({}))
    })
}
