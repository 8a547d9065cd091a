//! Arguments in, text out.

mod bench;
mod console;
mod demo;
mod options;
mod simulate;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::console::Console;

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
    Demo(demo::Args),
    Simulate(simulate::Args),
    Bench(bench::Args),
}

pub fn main() -> ExitCode {
    let Cli { command, json } = Cli::try_parse().unwrap_or_else(|error| refuse(&error));
    let console = Console::start(json);
    console.finish(match command {
        Command::Demo(args) => demo::run(args, console),
        Command::Simulate(args) => simulate::run(args, console),
        Command::Bench(args) => bench::run(args, console),
    })
}

/// A script that asks for JSON gets it for a wrong command line too.
fn refuse(error: &clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        let text = error.to_string();
        let cause = text.trim_start_matches("error: ").split("\n\n").next();
        _ = writeln!(
            std::io::stdout(),
            "{}",
            serde_json::json!({ "error": cause, "warnings": [] })
        );
    }
    error.exit()
}
