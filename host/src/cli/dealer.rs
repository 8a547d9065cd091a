//! `hushsum dealer`

use anyhow::ensure;
use hushsum::mpc::{self, Host};
use hushsum_console::Console;
use hushsum_console::options::KernelArgs;
use serde_json::{Value, json};

use super::session::{self, HostArgs};

/// Be the dealer of a session between hosts
///
/// The dealer makes the randomness for products and comparisons. It sees no input, but together
/// with a party it could: give it an operator of its own. It stores nothing, and ends with the session.
/// The dealer of a task's norm check is run by `hushsum serve`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum dealer session.toml --identity dealer.pem")]
pub struct Args {
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let (member, kernels) = (args.host.read()?, args.kernels.open()?);
    ensure!(member.me == Host::Dealer, "this is the key of {}; run `hushsum party`", member.me);
    let network = session::connect(&member, member.listen()?, console)?;
    let spinner = console.spinner("dealing");
    let traffic = mpc::deal(network, &kernels).map_err(|error| member.explain(error))?;
    spinner.finish_and_clear();
    session::say_sent(console, traffic);
    Ok(json!({ "bytes_sent": traffic.bytes_sent }))
}
