//! The `hushsum` command.

fn main() -> std::process::ExitCode {
    hushsum::command(std::env::args_os().collect(), &[]).into()
}
