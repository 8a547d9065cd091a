//! `hushsum bench`

mod mask_sum;
mod matmul;
mod round;
mod service;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use hushsum::round::Plan;
use hushsum_console::Console;
use hushsum_core::mask::Cipher;
use serde_json::Value;

/// Measure this machine
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum bench mask-sum --devices 1000 --values 1048576")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    MaskSum(mask_sum::Args),
    Round(round::Args),
    Matmul(matmul::Args),
    Service(service::Args),
    #[command(hide = true)]
    Sink,
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    match args.command {
        Command::MaskSum(args) => mask_sum::run(args, console),
        Command::Round(args) => round::run(args, console),
        Command::Matmul(args) => matmul::run(args, console),
        Command::Service(args) => service::run(args, console),
        Command::Sink => service::sink(),
    }
}

/// Refuses work that is far beyond this machine's memory with a message, where the allocator
/// would abort.
fn check_memory(bytes: u64) -> anyhow::Result<()> {
    let available =
        usize::try_from(bytes).is_ok_and(|bytes| Vec::<u8>::new().try_reserve_exact(bytes).is_ok());
    anyhow::ensure!(
        available,
        "this needs about {} of memory, which is not there",
        indicatif::HumanBytes(bytes)
    );
    Ok(())
}

/// The middle of at least one sample.
fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

/// For a round of so many `devices`, whose values are within 1.
fn plan(devices: u32, is_following: bool) -> Plan {
    Plan {
        self_scaling: is_following,
        max_weight: is_following.then_some(1),
        ..Plan::new(devices, devices)
    }
}

fn cipher() -> impl TypedValueParser<Value = Cipher> {
    PossibleValuesParser::new(["aes", "chacha20"])
        .map(|name| if name.eq_ignore_ascii_case("aes") { Cipher::Aes } else { Cipher::ChaCha20 })
}
