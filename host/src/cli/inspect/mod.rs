//! `hushsum inspect`

mod files;
mod messages;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::ValueEnum;
use hushsum::config::{DealerConfig, MAX_ROSTER_MIB, decode_text, roster};
use hushsum::onnx::Model;
use hushsum::service::session::Config;
use hushsum::service::{Identity, Invite, x25519};
use hushsum::tensor::{self, TensorFile};
use hushsum_console::Console;
use hushsum_core::wire::VERSION;
use hushsum_engine::files::{read_up_to, start_of};
use hushsum_engine::text::without_secrets;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use self::messages::Kind;

/// A report or a sealed share of about 60 million values.
const MAX_MESSAGE_MIB: u64 = 256;

/// Describe a file of tensors or shares, an ONNX model, a key, a config or a message
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum inspect model.share0.safetensors")]
pub struct Args {
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Also print secrets: a private key, a seed, the first values of each tensor or share
    #[arg(long)]
    secrets: bool,
    /// Read it as this message: if it could be several, or is a request or an answer
    #[arg(long = "as", value_name = "KIND", value_enum, ignore_case = true)]
    kind: Option<Kind>,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let description = args.describe().with_context(|| args.file.display().to_string())?;
    print(console, &description, 0);
    Ok(description)
}

impl Args {
    fn describe(&self) -> anyhow::Result<Value> {
        let read = |mib| read_up_to(&self.file, mib).map(Zeroizing::new);
        if let Some(kind) = self.kind {
            return kind.describe(&read(MAX_MESSAGE_MIB)?, self.secrets);
        }
        // A pipe can be read only once.
        let piped = (!self.file.is_file() && !self.file.is_dir())
            .then(|| read(MAX_MESSAGE_MIB))
            .transpose()?;
        let tensors = match &piped {
            Some(bytes) => TensorFile::from_reader(bytes.as_slice()),
            None if self.file.is_dir() || self.file.to_string_lossy().ends_with(".index.json") => {
                Ok(TensorFile::read(&self.file)?)
            }
            None => TensorFile::read_alone(&self.file).map_err(|error| error.cause),
        };
        let foreign = match tensors {
            Err(tensor::Error::Foreign(guess)) => guess,
            file => return Ok(files::tensors(file?.try_into()?, self.secrets)),
        };
        if self.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) {
            return Ok(files::model(&Model::read(&self.file)?));
        }
        let unknown = || format!("this is no file of tensors, key, config or message: {foreign}");
        let bytes = match piped {
            Some(bytes) => bytes,
            None => {
                read(limit_in_mib(&Zeroizing::new(start_of(&self.file)?))).with_context(unknown)?
            }
        };
        if bytes.first() == Some(&VERSION) {
            return self.message(&bytes);
        }
        match decode_text(&bytes) {
            Ok(text) if text.contains("\"hushsum_invite\"") => {
                let Invite { leader, task, keys, .. } = Invite::parse(&Zeroizing::new(text))?;
                let (leader, device, task) =
                    (without_secrets(&leader), keys.id().to_string(), task.digest().to_string());
                Ok(json!({ "kind": "invite", "leader": leader, "device": device, "task": task }))
            }
            Ok(text) if text.contains("-----BEGIN") => match x25519::from_pem(&text) {
                Ok(key) => Ok(files::x25519_key(&key, self.secrets)),
                Err(_) if let Ok(key) = x25519::public_key(&text) => {
                    Ok(json!({ "kind": "x25519-public-key", "public_key": hex::encode(key.0) }))
                }
                Err(_) => Ok(files::identity(&Identity::from_pem(&text)?, self.secrets)),
            },
            Ok(text) if text.trim_start().starts_with('{') && text.contains("\"kty\"") => {
                files::paillier_key(&Zeroizing::new(text), self.secrets)
            }
            Ok(text) if text.trim_start().starts_with('{') && text.contains("\"v\"") => {
                let number: Value = serde_json::from_str(&text)?;
                Ok(
                    json!({ "kind": "paillier-number", "exponent": number["e"], "key": number["key"] }),
                )
            }
            Ok(text) if text.to_lowercase().contains("[[task]]") => {
                Ok(files::server_config(&hushsum::config::Config::parse(&text, Path::new(""))?))
            }
            Ok(text) if text.to_lowercase().contains("deals_to") => {
                let config = DealerConfig::parse(&text, Path::new(""))?;
                Ok(files::dealer_config(&config.context("`deals_to` must come before any table")?))
            }
            Ok(text) if text.contains("dealer") || text.contains("[[party]]") => {
                Ok(files::config(&Config::parse(&text)?))
            }
            Ok(text) if roster(&text).next().is_some_and(|first| first.is_ok()) => {
                let keys = roster(&text).map(|line| line.map(|(_, key)| key.0));
                Ok(
                    json!({ "kind": "roster", "devices": keys.collect::<Result<HashSet<_>, _>>()?.len() }),
                )
            }
            _ => bail!(unknown()),
        }
    }

    /// A message does not name its kind, so each is tried. Only the first reading is shown:
    /// another might print a secret as one of its public fields.
    fn message(&self, bytes: &[u8]) -> anyhow::Result<Value> {
        // Almost any bytes are some frame or chunk, so a packet is read only on request.
        let kinds = Kind::value_variants()
            .iter()
            .filter(|kind| ![Kind::Request, Kind::Answer].contains(kind));
        let mut readings = kinds.filter_map(|kind| kind.describe(bytes, self.secrets).ok());
        let mut first =
            readings.next().context("it starts like a message, but is cut or damaged")?;
        let others: Vec<_> = readings.map(|reading| reading["kind"].clone()).collect();
        if !others.is_empty() {
            first["could_also_be"] = json!(others);
        }
        Ok(first)
    }
}

/// The most that a file with this `start` can have, if it is anything that is known here.
fn limit_in_mib(start: &[u8]) -> u64 {
    match decode_text(start) {
        _ if start.first() == Some(&VERSION) => MAX_MESSAGE_MIB,
        Ok(text) if text.contains("\"hushsum_invite\"") => MAX_MESSAGE_MIB,
        Ok(text) if matches!(roster(&text).next(), Some(Ok(_))) => MAX_ROSTER_MIB,
        _ => 1,
    }
}

/// Prints an object as an outline. Text from the file is escaped, so it cannot drive a terminal.
fn print(console: &Console, object: &Value, indent: usize) {
    let escape = |text: &str| text.escape_debug().to_string().replace("\\'", "'");
    for (key, value) in object.as_object().into_iter().flatten() {
        let key = format!("{:indent$}{}:", "", escape(key));
        match value {
            Value::Null => {}
            Value::Object(fields) if fields.is_empty() => {}
            Value::Object(_) => {
                console.say(key);
                print(console, value, indent + 2);
            }
            Value::String(text) => console.say(format_args!("{key} {}", escape(text))),
            other => {
                let text = other.to_string().replace(char::is_control, "?");
                console.say(format_args!("{key} {text}"));
            }
        }
    }
}
