//! `hushsum completions`

use clap::CommandFactory;
use clap_complete::Shell;
use hushsum_console::Console;
use serde_json::{Value, json};

use super::Cli;

/// Print the script that lets a shell complete commands and options
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum completions bash > ~/.local/share/bash-completion/completions/hushsum\n  \
    hushsum completions zsh > ~/.zfunc/_hushsum\n  \
    hushsum completions fish > ~/.config/fish/completions/hushsum.fish"
)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(Args { shell }: Args, console: &Console) -> anyhow::Result<Value> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "hushsum", &mut script);
    let script = String::from_utf8(script)?;
    console.say(script.trim_end());
    Ok(json!({ "script": script }))
}
