//! The kernels on the CPU: this file cuts the work for the cores, and the others do a piece.

mod add;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "SIMD intrinsics")]
mod avx2;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "SIMD intrinsics")]
mod avx512;
mod bit_slice;
mod encode;
mod isa;
mod mask;
mod matmul;
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code, reason = "SIMD intrinsics")]
mod neon;
mod portable;
mod radix26;
mod simd;
#[cfg(target_arch = "x86_64")]
mod ssse3;
mod tag;

use std::num::NonZeroUsize;
use std::sync::{Mutex, OnceLock, PoisonError};

use hushsum_core::encode::Encoder;
use hushsum_core::mask::{BLOCK, Seed};
use hushsum_core::report::{Part, SegmentKey, Tag};
use hushsum_core::ring::Ring;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::add::Add;
use self::bit_slice::BitSlice;
use self::encode::Encode;
pub use self::isa::Isa;
use self::mask::{MAX_TILE, Mask};
use self::matmul::{MAX_TILE_COLUMNS, MatMul, TILE_ROWS};
use self::tag::Tagging;
use super::{Dither, Planes, SecretBytes, Tally};

/// On less work, waking other cores and moving the data between caches costs about what it saves.
const MIN_PARALLEL_SECONDS: f64 = 0.002;

/// The most bytes of a vector that one job covers.
const JOB_BYTES: usize = 32 * MAX_TILE;

/// The seeds in one pass over a job's bytes; they stay in the first-level cache.
const PASS_SEEDS: usize = 256;

/// The values that one job encodes.
const JOB_VALUES: usize = 1 << 14;

/// Roughly how many steps of a matrix product take as long as one byte of mask.
pub const MULTIPLY_ADDS_PER_MASK_BYTE: usize = 3;

pub struct Cpu {
    pub isa: Isa,
    pub threads: usize,
    pool: OnceLock<Option<ThreadPool>>,
}

impl Cpu {
    pub fn new(isa: Option<Isa>, threads: Option<NonZeroUsize>) -> Self {
        let threads = threads.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
        Self { isa: isa.unwrap_or_else(Isa::fastest), threads, pool: OnceLock::new() }
    }

    fn is_parallel(&self, bytes: usize) -> bool {
        self.threads > 1 && bytes as f64 >= MIN_PARALLEL_SECONDS * self.isa.typical_rate()
    }

    /// Runs every job, on all cores if the work is worth it. It costs about as much as `bytes` of mask.
    fn map<J: Send, T: Send>(
        &self,
        bytes: usize,
        jobs: impl Iterator<Item = J>,
        run: impl Fn(J) -> T + Sync,
    ) -> Vec<T> {
        let start = || {
            let pool = ThreadPoolBuilder::new().num_threads(self.threads).build();
            pool.inspect_err(|error| log::warn!("using one thread: {error}")).ok()
        };
        match self.is_parallel(bytes).then(|| self.pool.get_or_init(start)) {
            Some(Some(pool)) => {
                let jobs: Vec<J> = jobs.collect();
                pool.install(|| jobs.into_par_iter().map(&run).collect())
            }
            _ => jobs.map(run).collect(),
        }
    }

    pub fn encode(
        &self,
        ring: Ring,
        encoder: &Encoder,
        dither: Option<Dither<'_>>,
        values: &[u8],
        words: &mut [u8],
    ) -> Tally {
        let bytes = 8 * words.len() / ring.bytes();
        let jobs = values
            .chunks(JOB_VALUES * encoder.scale().dtype.bytes())
            .zip(words.chunks_mut(JOB_VALUES * ring.bytes()))
            .enumerate();
        let tallies = self.map(bytes, jobs, |(job, (values, words))| {
            let count = words.len() / ring.bytes();
            let random = dither.map(|dither| {
                let Dither { seed, first } = dither.skip(job * JOB_VALUES);
                let (first_block, skipped) = (first / 16, 4 * (first % 16) as usize);
                let mut vector = SecretBytes::zeros(skipped + 4 * count);
                let seeds = std::slice::from_ref(seed);
                self.isa.run(Mask { ring: Ring::Z32, seeds, first_block, vector: &mut vector });
                (vector, skipped)
            });
            let dither = random.as_ref().map(|(vector, skipped)| &vector[*skipped..]);
            self.isa.run(Encode { ring, encoder, values, dither, words })
        });
        tallies.into_iter().fold(Tally::default(), |mut total, tally| {
            total += tally;
            total
        })
    }

    /// `progress` hears of the bytes of mask that each job expanded.
    pub fn mask(
        &self,
        ring: Ring,
        seeds: &[Seed],
        first_block: u32,
        vector: &mut [u8],
        progress: &(dyn Fn(u64) + Sync),
    ) {
        let bytes = vector.len().saturating_mul(seeds.len());
        let run = |seeds: &[Seed], first_block, vector: &mut [u8]| {
            for seeds in seeds.chunks(PASS_SEEDS) {
                self.isa.run(Mask { ring, seeds, first_block, vector });
                progress((seeds.len() * vector.len()) as u64);
            }
        };
        // Several jobs for each thread, so that all finish at about the same time.
        let wanted = 8 * self.threads;
        if vector.len() >= wanted * MAX_TILE || seeds.len() < wanted {
            let part =
                (vector.len() / wanted).next_multiple_of(MAX_TILE).clamp(MAX_TILE, JOB_BYTES);
            let parts = vector.chunks_mut(part).zip((first_block..).step_by(part / BLOCK));
            self.map(bytes, parts, |(part, first_block)| run(seeds, first_block, part));
        } else {
            // A short vector cannot occupy every core, so the jobs take seeds of their own.
            let (len, total) = (vector.len(), Mutex::new(vector));
            self.map(bytes, seeds.chunks(seeds.len().div_ceil(wanted)), |seeds| {
                let mut sum = SecretBytes::zeros(len);
                run(seeds, first_block, &mut sum);
                let sum_so_far = &mut total.lock().unwrap_or_else(PoisonError::into_inner);
                self.isa.run(Add { ring, sum: sum_so_far, addend: &sum });
            });
        }
    }

    pub fn add(&self, ring: Ring, mut sum: &mut [u8], pieces: &[&[u8]]) {
        let bytes = sum.len() / 2;
        let jobs = pieces.iter().flat_map(|piece| piece.chunks(JOB_BYTES)).map(|addend| {
            let part;
            (part, sum) = std::mem::take(&mut sum).split_at_mut(addend.len());
            Add { ring, sum: part, addend }
        });
        self.map(bytes, jobs, |job| self.isa.run(job));
    }

    /// Each job packs the operand that is not cut, so there is only one for each thread.
    pub fn matmul(
        &self,
        a: ArrayView2<'_, u64>,
        b: ArrayView2<'_, u64>,
        mut sum: ArrayViewMut2<'_, u64>,
        wanted: &(dyn Fn() -> bool + Sync),
    ) {
        let bytes = a.len().saturating_mul(b.ncols()) / MULTIPLY_ADDS_PER_MASK_BYTE;
        let jobs = if self.is_parallel(bytes) { self.threads } else { 1 };
        let run = |(a, b, sum)| self.isa.run(MatMul { a, b, sum, wanted });
        if a.nrows() >= b.ncols() {
            let rows = a.nrows().div_ceil(jobs).next_multiple_of(TILE_ROWS);
            let bands =
                a.axis_chunks_iter(Axis(0), rows).zip(sum.axis_chunks_iter_mut(Axis(0), rows));
            self.map(bytes, bands.map(|(a, sum)| (a, b.view(), sum)), run);
        } else {
            let len = b.ncols().div_ceil(jobs).next_multiple_of(MAX_TILE_COLUMNS);
            let bands =
                b.axis_chunks_iter(Axis(1), len).zip(sum.axis_chunks_iter_mut(Axis(1), len));
            self.map(bytes, bands.map(|(b, sum)| (a.view(), b, sum)), run);
        }
    }

    pub fn bit_slice(&self, groups: &mut [Planes]) {
        self.isa.run(BitSlice(groups));
    }

    pub fn tags(&self, key: &SegmentKey, first: u32, segments: &[&[u8]]) -> Vec<Tag> {
        let bytes = segments.iter().map(|segment| segment.len()).sum();
        self.map(bytes, segments.iter().zip(first..), |(bytes, index)| {
            self.isa.tag(Tagging { key: &key.one_time(Part::Segment(index)), bytes })
        })
    }
}
