//! Our ChaCha20, AES and Poly1305 kernels in turn with the crates that `core` uses, on one core.

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::time::Instant;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher};
use hushsum::kernel::{Backend, GpuError, Kernels, Options};
use hushsum_core::mask::{Cipher, Seed};
use hushsum_core::report::{Part, SegmentKey};
use hushsum_core::ring::Ring;

const BYTES: usize = 1 << 19;
const SEEDS: usize = 16;

fn seconds(work: &mut impl FnMut()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn row(label: &str, bytes: usize, mut ours: impl FnMut(), mut theirs: impl FnMut()) {
    let turns = if std::env::args().any(|argument| argument == "--quick") { 1 } else { 501 };
    let mut times: Vec<_> =
        (0..turns).map(|_| (seconds(&mut ours), seconds(&mut theirs))).collect();
    times.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    let (ours, theirs) = times[turns / 2];
    let [ours, theirs] = [ours, theirs].map(|seconds| bytes as f64 / seconds / 1e9);
    println!("| {label} | {ours:.1} GB/s | {theirs:.1} GB/s | {:.1} |", ours / theirs);
}

fn main() -> Result<(), GpuError> {
    let kernels = Kernels::new(Options {
        backend: Backend::Cpu,
        threads: NonZeroUsize::new(1),
        ..Options::default()
    })?;
    let (mut sum, mut stream) = (vec![1; BYTES], vec![1; BYTES]);
    println!("| work; crate | hushsum | crate | ratio |\n|---|---|---|---|");

    let seeds = vec![Seed::from_bytes([1; 32]); SEEDS];
    let ours =
        || kernels.mask(Ring::Z32, &seeds, black_box(&mut sum)).expect("the CPU cannot fail");
    let theirs = || {
        for seed in &seeds {
            ChaCha20::new(seed.expose().into(), &[0; 12].into())
                .apply_keystream(black_box(&mut stream));
        }
    };
    row("mask-sum; `chacha20`'s keystream", SEEDS * BYTES, ours, theirs);

    let ours = || {
        kernels
            .mask_with(Cipher::Aes, Ring::Z32, &seeds, 0, black_box(&mut sum))
            .expect("it cannot fail")
    };
    let theirs = || {
        for seed in &seeds {
            let blocks = aes::Block::slice_as_chunks_mut(black_box(&mut stream)).0;
            aes::Aes256Enc::new(seed.expose().into()).encrypt_blocks(blocks);
        }
    };
    row("mask-sum; `aes`, with no counters and no sum", SEEDS * BYTES, ours, theirs);

    let key = SegmentKey::from_bytes([1; 32]);
    for kib in [4, 64] {
        let segments: Vec<_> = stream.chunks(kib << 10).collect();
        let ours = || drop(black_box(kernels.tags(&key, 0, &segments)));
        let theirs = || {
            for (bytes, index) in segments.iter().zip(0..) {
                black_box(key.one_time(Part::Segment(index)).tag(bytes));
            }
        };
        row(&format!("tags of {kib} KiB segments; `poly1305`"), BYTES, ours, theirs);
    }
    Ok(())
}
