//! `hushsum paillier`

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hushsum::config::{decode_text, read_text};
use hushsum::paillier::{DEFAULT_BITS, EncryptedNumber, Error, Number, PrivateKey, PublicKey};
use hushsum_console::{Console, count};
use hushsum_engine::files;
use serde_json::{Value, json};
use zeroize::Zeroizing;

/// Make Paillier keys, and work on single numbers in the files of python-paillier's pheutil
///
/// A key also serves a task with --scheme paillier. These numbers do not: a round packs many values into
/// each ciphertext.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum paillier keygen -o collector.json\n  \
    hushsum paillier encrypt collector.pub.json 1.5 -o a.json\n  \
    hushsum paillier encrypt collector.pub.json -4 -o b.json\n  \
    hushsum paillier add collector.pub.json a.json b.json -o sum.json\n  \
    hushsum paillier decrypt collector.json sum.json")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a private key, which only its owner can read, and write the public key beside it
    #[command(after_help = "Example:\n  hushsum paillier keygen -o collector.json")]
    Keygen {
        /// The new file of the private key
        #[arg(short, long, value_name = "FILE")]
        out: PathBuf,
        /// The new file of the public key [default: for collector.json, collector.pub.json]
        #[arg(long, value_name = "FILE")]
        public: Option<PathBuf>,
        /// The key's size, 2048 to 8192
        #[arg(long = "key-bits", default_value_t = DEFAULT_BITS)]
        bits: u32,
    },
    /// Encrypt a number
    #[command(
        after_help = "Example:\n  hushsum paillier encrypt collector.pub.json -0.25 -o a.json"
    )]
    Encrypt {
        /// The file of the public key
        key: PathBuf,
        /// An integer or a float; `-` reads it from standard input, where other users cannot see it
        #[arg(allow_hyphen_values = true)]
        number: String,
        #[command(flatten)]
        out: Out,
    },
    /// Add encrypted numbers, exactly
    #[command(
        after_help = "Example:\n  hushsum paillier add collector.pub.json a.json b.json -o sum.json"
    )]
    Add {
        /// The file of the public key
        key: PathBuf,
        /// Files of encrypted numbers; `-` is standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        out: Out,
    },
    /// Decrypt a number, and print it
    #[command(after_help = "Example:\n  hushsum paillier decrypt collector.json sum.json")]
    Decrypt {
        /// The file of the private key
        key: PathBuf,
        /// The file of an encrypted number; `-` is standard input
        file: PathBuf,
    },
}

#[derive(clap::Args)]
struct Out {
    /// The file of the encrypted number [default: standard output]
    #[arg(short, long, alias = "output", value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(Args { command }: Args, console: &Console) -> anyhow::Result<Value> {
    match command {
        Command::Keygen { out, public, bits } => {
            let public = public.unwrap_or_else(|| out.with_extension("pub.json"));
            keygen([&out, &public], bits, console)
        }
        Command::Encrypt { key, number, out } => {
            let key = read(&key, PublicKey::from_json)?;
            let number: Number =
                if number == "-" { read(Path::new("-"), str::parse)? } else { number.parse()? };
            out.write(&EncryptedNumber::encrypt(&key, &number, &mut rand::rng())?, &[], console)
        }
        Command::Add { key, files, out } => {
            let key = read(&key, PublicKey::from_json)?;
            let mut sum = None::<EncryptedNumber>;
            for file in console.progress("adding", files.len() as u64).wrap_iter(files.iter()) {
                sum = Some(read(file, |text| {
                    let number = EncryptedNumber::from_json(&key, text)?;
                    sum.as_ref().map_or_else(|| Ok(number.clone()), |sum| sum.add(&number))
                })?);
            }
            out.write(&sum.context("there is nothing to add")?, &files, console)
        }
        Command::Decrypt { key, file } => {
            let key = read(&key, PrivateKey::from_json)?;
            let number =
                read(&file, |text| EncryptedNumber::from_json(key.public(), text)?.decrypt(&key))?;
            console.say(&number);
            Ok(json!({ "value": number.to_f64(), "text": number.to_string() }))
        }
    }
}

fn keygen([private, public]: [&Path; 2], bits: u32, console: &Console) -> anyhow::Result<Value> {
    let spinner = console.spinner("finding primes");
    let key = hushsum::workflow::write_paillier_keys(private, public, bits)?;
    drop(spinner);
    let fingerprint = key.public().fingerprint();
    console.say(format_args!("Wrote a Paillier key of {}", count(bits, "bit")));
    console.row("secret", private.display());
    console.row("public", public.display());
    console.row("fingerprint", &fingerprint);
    Ok(json!({
        "fingerprint": fingerprint,
        "key_bits": bits,
        "out": private.to_string_lossy(),
        "public_file": public.to_string_lossy(),
    }))
}

impl Out {
    fn write(
        &self,
        number: &EncryptedNumber,
        inputs: &[PathBuf],
        console: &Console,
    ) -> anyhow::Result<Value> {
        let text = number.to_json();
        match self.out.as_deref().filter(|path| *path != "-") {
            Some(path) => {
                files::check_out(path, inputs, "encrypted number", |path| {
                    let number = read_text(path).map(|text| serde_json::from_str::<Value>(&text));
                    matches!(number, Ok(Ok(number)) if number["v"].is_string())
                })?;
                files::write(path, format!("{text}\n").as_bytes())?
            }
            None => console.say(&text),
        }
        Ok(serde_json::from_str(&text)?)
    }
}

/// Errors name the file.
pub fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, Error>) -> anyhow::Result<T> {
    if path != "-" {
        let parsed = || anyhow::Ok(parse(&read_text(path)?)?);
        return parsed().with_context(|| path.display().to_string());
    }
    let mut bytes = Zeroizing::new(Vec::new());
    std::io::stdin().take(1 << 20).read_to_end(&mut bytes)?;
    parse(&Zeroizing::new(decode_text(&bytes)?)).context("standard input")
}
