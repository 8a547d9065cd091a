//! `hushsum provision`

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::value_parser;
use hushsum::round::PublicKey;
use hushsum::service::read_task;
use hushsum::workflow::{self, Batch, Image, ImageFormat, ProvisionOptions, Trust};
use hushsum_console::{Console, count, explain};
use hushsum_engine::files;
use serde_json::{Value, json};

use super::task::public_key;

/// Make the keys of new devices, and their roster
///
/// Each device gets a file with its pair keys, which only its owner can read: flash it, and then
/// delete it. roster.txt has the public keys, for every aggregator's operator. The keys serve every
/// task with the same aggregators, in the same order; but those for a Paillier task serve only that one.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("trusted").args(["task", "aggregator"]).required(true),after_help = "Example:\n  hushsum provision --count 100 --task task.bin -o devices\n  \
    hushsum provision --serials batch.txt --task task.bin --image hex --keys-at 0xfe000 --counter-at 0xff000")]
pub struct Args {
    /// How many devices
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(workflow::MAX_DEVICES)), required_unless_present = "serials")]
    count: Option<u32>,
    /// Or a file with one serial number on each line, by which their files are named
    #[arg(long, value_name = "FILE", conflicts_with = "count")]
    serials: Option<PathBuf>,
    /// The task whose aggregators they will trust
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    /// Or each of those aggregators, the leader first: a public key, or a file with one
    #[arg(long, value_name = "KEY", value_parser = public_key)]
    aggregator: Vec<PublicKey>,
    /// Write each device's keys as a C header, and not as raw bytes
    #[arg(long)]
    c: bool,
    /// Write an image to flash, with the keys and a fresh counter
    #[arg(long, value_enum, ignore_case = true, requires_all = ["keys_at", "counter_at"])]
    image: Option<Format>,
    /// The address of the keys in flash
    #[arg(long, value_name = "ADDRESS", value_parser = number, requires = "image")]
    keys_at: Option<u32>,
    /// That of the counter, in another page
    #[arg(long, value_name = "ADDRESS", value_parser = number, requires = "image")]
    counter_at: Option<u32>,
    /// For UF2, the chip: rp2040, rp2350, nrf52840, or its family's id
    #[arg(long, value_parser = family, requires = "image")]
    family: Option<u32>,
    /// A new or empty folder, or that of an earlier batch
    #[arg(short, long, value_name = "DIR", default_value = "devices")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Intel HEX
    Hex,
    Uf2,
}

fn number(text: &str) -> Result<u32, &'static str> {
    let text = text.to_lowercase().replace('_', "");
    let digits = text.strip_prefix("0x").ok_or("it must be hexadecimal, and start with 0x")?;
    u32::from_str_radix(digits, 16).or(Err("it must have up to 8 hexadecimal digits"))
}

fn family(text: &str) -> Result<u32, &'static str> {
    match text.to_lowercase().as_str() {
        "rp2040" => Ok(0xe48b_ff56),
        // Its family for absolute addresses, which no partition table moves.
        "rp2350" => Ok(0xe48b_ff57),
        "nrf52840" => Ok(0xada5_2840),
        id => {
            number(id).or(Err("it must be rp2040, rp2350, nrf52840, or an id such as 0x68ed2b88"))
        }
    }
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let task = args.task.as_deref().map(read_task).transpose()?;
    let aggregators = task.as_ref().map_or(&*args.aggregator, |task| task.fields().aggregators);
    let trust = task.as_ref().map_or(Trust::Aggregators(aggregators), Trust::Task);
    let format = match (args.image, args.family) {
        (None, _) => None,
        (Some(Format::Hex), None) => Some(ImageFormat::Hex),
        (Some(Format::Uf2), Some(family)) => Some(ImageFormat::Uf2(family)),
        _ => bail!("--image uf2 needs --family, and --image hex takes none"),
    };
    let image = format
        .zip(args.keys_at.zip(args.counter_at))
        .map(|(format, (keys_at, counter_at))| Image { format, keys_at, counter_at });
    let read = |path: &PathBuf| {
        files::read_up_to(path, 256)
            .and_then(|bytes| files::decode_text(&bytes))
            .with_context(|| path.display().to_string())
    };
    let serials = args.serials.as_ref().map(read).transpose()?;
    let batch = serials.as_deref().map_or(Batch::Count(args.count.unwrap_or(0)), Batch::Serials);
    let options = ProvisionOptions { c: args.c, image, progress: console.stages() };
    let written = workflow::provision(batch, trust, &args.out, &options)?;

    console.say(format_args!(
        "Wrote the keys of {} to {}",
        count(written.names.len(), "device"),
        args.out.display()
    ));
    let last = written.names[1..].last().map_or(String::new(), |last| format!(" to {last}"));
    console.row("secret", format_args!("{}{last}", written.names[0]));
    console.row("public", "roster.txt");
    task.iter().for_each(|task| explain::trust(task, console));
    Ok(json!({
        "devices": written.names.len(),
    "first": written.names[0],
    "last": written.names.last(),
        "aggregator_count": aggregators.len(),
        "paillier_key": task.as_ref().and_then(explain::key_to_json),
        "out": args.out.to_string_lossy(),
        "roster_file": written.roster.to_string_lossy(),
    }))
}
