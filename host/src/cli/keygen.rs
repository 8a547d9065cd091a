//! `hushsum keygen`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use hushsum::service::Identity;
use hushsum::tensor::OutputFile;
use serde_json::{Value, json};

use super::console::Console;

/// Make a host's key
///
/// It writes the private key, which only its owner can read, and prints the public key for the
/// session's config. `hushsum inspect` prints that again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum keygen -o alice.pem")]
pub struct Args {
    /// The new file of the private key
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
}

pub fn run(Args { out }: Args, console: &Console) -> anyhow::Result<Value> {
    let (identity, path) = (Identity::random(&mut rand::rng()), out.display().to_string());
    ensure!(out.symlink_metadata().is_err(), "{path}: this exists, and a key is never overwritten");
    let write = || {
        let mut file = OutputFile::create_private(&out)?;
        file.write_all(identity.to_pem().as_bytes())?;
        file.commit()
    };
    write().with_context(|| path.clone())?;
    console.say(identity.public());
    Ok(json!({ "public_key": identity.public().to_string(), "out": path }))
}
