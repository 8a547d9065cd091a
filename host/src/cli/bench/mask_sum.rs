//! `hushsum bench mask-sum`

use std::time::Instant;

use hushsum::kernel::{Backend, SecretBytes};
use hushsum_console::options::{self, KernelArgs};
use hushsum_console::{Console, count};
use hushsum_core::mask::{Cipher, Seed};
use hushsum_core::ring::Ring;
use hushsum_core::wire::Digest;
use serde_json::{Value, json};

/// Time an aggregator's hot kernel: expand a seed for each device, and add the masks up
///
/// Seed i is i as 32 little-endian bytes, and the checksum is the SHA-256 of the sum, so every back
/// end prints the same one.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum bench mask-sum --devices 1000 --values 1048576 --threads 1"
)]
pub struct Args {
    /// Seeds
    #[arg(long, value_name = "N", value_parser = options::at_least_one())]
    devices: u32,
    /// Words in each mask
    #[arg(long, value_name = "D", value_parser = options::at_least_one())]
    values: u32,
    /// Bits in a word
    #[arg(long, value_name = "BITS", default_value = "32", value_parser = options::ring())]
    ring: Ring,
    /// What expands the seeds
    #[arg(long, default_value = "chacha20", value_parser = super::cipher(), ignore_case = true)]
    cipher: Cipher,
    /// Do the work this many times, and report the median
    #[arg(long, value_name = "K", default_value = "1", value_parser = options::at_least_one())]
    repeat: u32,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let Args { devices, values, ring, cipher, repeat, .. } = args;
    let is_on_gpu = args.kernels.options().backend == Backend::Gpu;
    anyhow::ensure!(
        cipher == Cipher::ChaCha20 || !is_on_gpu,
        "the GPU has no AES; use --backend cpu"
    );
    let vector = u64::from(values) * ring.bytes() as u64;
    super::check_memory(vector + 32 * u64::from(devices))?;
    let bytes = vector.saturating_mul(devices.into());
    let seeds: Vec<_> = (0..devices).map(numbered_seed).collect();

    let started = Instant::now();
    let mut kernels = args.kernels.open()?;
    let open_seconds = started.elapsed().as_secs_f64();
    let progress = console.progress("summing", bytes.saturating_mul(repeat.into()));
    if !progress.is_hidden() {
        let listener = progress.clone();
        kernels.on_progress(move |bytes| listener.inc(bytes));
    }
    let (mut runs, mut checksum) = (Vec::new(), None);
    for _ in 0..repeat {
        let started = Instant::now();
        let mut sum = SecretBytes::zeros(vector as usize);
        kernels.mask_with(cipher, ring, &seeds, 0, &mut sum)?;
        runs.push(started.elapsed().as_secs_f64());
        let digest = Digest::of(&sum);
        anyhow::ensure!(*checksum.get_or_insert(digest) == digest, "two runs gave different sums");
    }
    progress.finish_and_clear();

    let (seconds, checksum) = (
        super::median(runs.clone()),
        checksum.map(|digest| digest.to_string()).unwrap_or_default(),
    );
    let name = format!("{cipher:?}").to_lowercase();
    let (rate, (backend, device)) = (bytes as f64 / seconds / 1e9, options::backend_used(&kernels));
    console.say(format_args!(
        "mask-sum of {}, each {} of {} bits, with {name}",
        count(devices, "seed"),
        count(values, "word"),
        ring.bits()
    ));
    console.row("back end", format_args!("{backend} ({device})"));
    console.row("time", format_args!("{seconds:.4} s, the median of {}", count(repeat, "run")));
    console.row("rate", format_args!("{rate:.2} GB/s"));
    console.row("checksum", &checksum);
    Ok(json!({
        "devices": devices,
        "values": values,
        "ring": ring.bits(),
        "cipher": name,
        "backend": backend,
        "processor": device,
        "bytes": bytes,
        "open_seconds": open_seconds,
        "seconds": seconds,
        "run_seconds": runs,
        "gb_per_s": rate,
        "checksum": checksum,
    }))
}

fn numbered_seed(number: u32) -> Seed {
    let mut bytes = [0; 32];
    bytes[..4].copy_from_slice(&number.to_le_bytes());
    Seed::from_bytes(bytes)
}
