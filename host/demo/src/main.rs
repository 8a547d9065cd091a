//! `hushsum demo` by itself, which compiles in a fraction of the time that the whole command takes.

use hushsum_console::Console;

#[derive(clap::Parser)]
struct Cli {
    #[command(flatten)]
    args: hushsum_demo::Args,
    /// Print one JSON object on standard output, and nothing else there
    #[arg(long)]
    json: bool,
}

fn main() -> std::process::ExitCode {
    let Cli { args, json } = hushsum_console::parse(&Vec::from_iter(std::env::args_os()));
    let console = Console::start(json);
    #[cfg(unix)]
    let _ = hushsum_console::leave_no_file_half_written();
    console.finish(hushsum_demo::run(args, console)).into()
}
