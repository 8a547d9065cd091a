//! `hushsum bench matmul`

use std::time::Instant;

use hushsum_console::options::{self, KernelArgs};
use hushsum_console::{Console, count};
use hushsum_core::mask::Seed;
use hushsum_core::ring::Ring;
use hushsum_core::wire::Digest;
use serde_json::{Value, json};

/// Time the kernel behind products of shares: two square matrices, modulo 2^64
///
/// The matrices are always the same, and the checksum is the SHA-256 of their product, so every
/// back end prints the same one.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum bench matmul --size 1024 --threads 1")]
pub struct Args {
    /// Rows and columns of each matrix
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..65536))]
    size: u32,
    /// Do the work this many times, and report the median
    #[arg(long, value_name = "K", default_value = "1", value_parser = options::at_least_one())]
    repeat: u32,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(Args { size, repeat, kernels }: Args, console: &Console) -> anyhow::Result<Value> {
    super::check_memory(3 * 8 * u64::from(size * size))?;
    let (kernels, side) = (kernels.open()?, size as usize);
    let [mut a, mut b, mut product] = [(); 3].map(|()| vec![0u64; side * side]);
    for (matrix, byte) in [(&mut a, 1), (&mut b, 2)] {
        kernels.mask(
            Ring::Z64,
            &[Seed::from_bytes([byte; 32])],
            bytemuck::cast_slice_mut(matrix),
        )?;
    }

    let progress = console.progress("multiplying", repeat.into());
    let (mut runs, mut shader_runs, mut checksum) = (Vec::new(), Vec::new(), None);
    for _ in 0..repeat {
        product.fill(0);
        let (started, busy) = (Instant::now(), kernels.matmul_shader_time());
        kernels.matmul([side; 3], &a, &b, &mut product)?;
        runs.push(started.elapsed().as_secs_f64());
        shader_runs.push((kernels.matmul_shader_time() - busy).as_secs_f64());
        let digest = Digest::of(bytemuck::cast_slice(&product));
        anyhow::ensure!(
            *checksum.get_or_insert(digest) == digest,
            "two runs gave different products"
        );
        progress.inc(1);
    }
    progress.finish_and_clear();

    let rate = |seconds: f64| f64::from(size).powi(3) / seconds / 1e9;
    let (seconds, checksum) = (super::median(runs.clone()), checksum.map(|sum| sum.to_string()));
    let shader_rate = Some(super::median(shader_runs)).filter(|&seconds| seconds > 0.0).map(rate);
    let (backend, device) = options::backend_used(&kernels);
    console.say(format_args!("product of two {size} x {size} matrices, modulo 2^64"));
    console.row("back end", format_args!("{backend} ({device})"));
    console.row("time", format_args!("{seconds:.4} s, the median of {}", count(repeat, "run")));
    console.row("rate", format_args!("{:.2} G multiply-adds/s", rate(seconds)));
    if let Some(rate) = shader_rate {
        console
            .row("in the shader", format_args!("{rate:.2} G multiply-adds/s, without transfers"));
    }
    console.row("checksum", checksum.as_deref().unwrap_or_default());
    Ok(json!({
        "size": size,
        "backend": backend,
        "processor": device,
        "seconds": seconds,
        "run_seconds": runs,
        "g_per_s": rate(seconds),
        "shader_g_per_s": shader_rate,
        "checksum": checksum,
    }))
}
