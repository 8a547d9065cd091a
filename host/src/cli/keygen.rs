//! `hushsum keygen`

use std::path::PathBuf;

use hushsum::service::{Identity, x25519};
use hushsum_console::Console;
use serde_json::{Value, json};

/// Make a server's key
///
/// It writes the private key, which only its owner can read, and prints the public key for a task or
/// a config. `hushsum inspect` prints that again.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum keygen -o alice.pem\n  hushsum keygen --x25519 -o leader.pem"
)]
pub struct Args {
    /// The new file of the private key
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// For an aggregator or a collector of a task [default: Ed25519, the identity by which hosts know each other]
    #[arg(long)]
    x25519: bool,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let public = match args.x25519 {
        true => hex::encode(x25519::generate(&args.out)?.0),
        false => Identity::generate(&args.out)?.public().to_string(),
    };
    console.say(&public);
    console.note(if args.x25519 {
        "This X25519 key is for an aggregator or a collector."
    } else {
        "This Ed25519 key is a host's identity. A task needs keys from --x25519."
    });
    Ok(json!({ "public_key": public, "out": args.out.to_string_lossy() }))
}
