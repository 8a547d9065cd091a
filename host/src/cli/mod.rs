//! Arguments in, text out.

mod ask;
mod bench;
mod completions;
mod compute;
mod conformance;
mod dealer;
mod device;
mod fetch;
mod handover;
mod infer;
mod init;
mod inspect;
mod invite;
mod keygen;
mod layout;
mod local;
mod log;
mod paillier;
mod party;
mod process;
mod provision;
mod relay;
mod reveal;
mod serve;
mod session;
mod share;
mod signals;
mod simulate;
mod status;
mod strip;
mod submit;
mod task;
mod train;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use hushsum_console::Console;

/// Secure aggregation for federated learning: servers sum updates that none of them can see.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = "Example:\n  hushsum demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object on standard output, and nothing else there
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Demo(hushsum_demo::Args),
    Simulate(simulate::Args),
    Init(Box<init::Args>),
    Serve(serve::Args),
    Train(Box<train::Args>),
    Evaluate(ask::EvaluateArgs),
    Sum(ask::SumArgs),
    Status(status::Args),
    Fetch(fetch::Args),
    Submit(submit::Args),
    Invite(invite::Args),
    Relay(relay::Args),
    Task(task::Args),
    Layout(layout::Args),
    Provision(provision::Args),
    Handover(handover::Args),
    Paillier(paillier::Args),
    Compute(compute::Args),
    Infer(infer::Args),
    Strip(strip::Args),
    Keygen(keygen::Args),
    Party(party::Args),
    Dealer(dealer::Args),
    Share(share::Args),
    Reveal(reveal::Args),
    Inspect(inspect::Args),
    Conformance(conformance::Args),
    Bench(bench::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    LocalHost(local::child::Args),
}

/// Runs the `hushsum` command, as all that this process does, and returns its exit status. The first of the
/// `arguments` is its name.
///
/// To start more of itself, it runs this process's executable. That gets `leading` before the arguments.
pub fn command(arguments: Vec<OsString>, leading: &'static [&'static str]) -> u8 {
    _ = process::LEADING.set(leading);
    let Cli { command, json } = hushsum_console::parse(&arguments);
    let console = Console::start(json);
    // The usual 256 or 1,024 are fewer than a relay has lines.
    _ = rlimit::increase_nofile_limit(8192);
    #[cfg(unix)]
    if !matches!(command, Command::Serve(_)) {
        _ = hushsum_console::leave_no_file_half_written();
    }
    console.finish(match command {
        Command::Demo(args) => hushsum_demo::run(args, console),
        Command::Simulate(args) => simulate::run(args, console),
        Command::Init(args) => init::run(*args, console),
        Command::Serve(args) => serve::run(args, console),
        Command::Train(args) => train::run(*args, console),
        Command::Evaluate(args) => ask::evaluate(args, console),
        Command::Sum(args) => ask::sum(args, console),
        Command::Status(args) => status::run(args, console),
        Command::Fetch(args) => fetch::run(args, console),
        Command::Submit(args) => submit::run(args, console),
        Command::Invite(args) => invite::run(args, console),
        Command::Relay(args) => relay::run(args, console),
        Command::Task(args) => task::run(args, console),
        Command::Layout(args) => layout::run(args, console),
        Command::Provision(args) => provision::run(args, console),
        Command::Handover(args) => handover::run(args, console),
        Command::Paillier(args) => paillier::run(args, console),
        Command::Compute(args) => compute::run(args, console),
        Command::Infer(args) => infer::run(args, console),
        Command::Strip(args) => strip::run(args, console),
        Command::Keygen(args) => keygen::run(args, console),
        Command::Party(args) => party::run(args, console),
        Command::Dealer(args) => dealer::run(args, console),
        Command::Share(args) => share::run(args, console),
        Command::Reveal(args) => reveal::run(args, console),
        Command::Inspect(args) => inspect::run(args, console),
        Command::Conformance(args) => conformance::run(args, console),
        Command::Bench(args) => bench::run(args, console),
        Command::Completions(args) => completions::run(args, console),
        Command::LocalHost(args) => local::child::run(args, console),
    })
}
