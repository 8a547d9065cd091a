//! The kernels on the CPU: this file cuts the work for the cores, and the others do a piece.

mod add;
mod aes;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "SIMD intrinsics")]
mod avx2;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "SIMD intrinsics")]
mod avx512;
mod bit_slice;
mod compact;
mod encode;
mod halves;
mod isa;
mod mask;
mod matmul;
#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code, reason = "SIMD intrinsics")]
mod neon;
mod peak;
mod portable;
mod project;
mod radix26;
mod simd;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "SIMD intrinsics")]
mod ssse3;
mod tag;
mod tag_table;

use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::time::Instant;

use hushsum_core::encode::Encoder;
use hushsum_core::mask::{BLOCK, Cipher, Seed};
use hushsum_core::report::{Part, SegmentKey, Tag};
use hushsum_core::ring::Ring;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use parking_lot::Mutex;
use rand::rngs::ChaCha20Rng;
use rand::{CryptoRng, SeedableRng};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::add::Add;
use self::bit_slice::BitSlice;
use self::compact::{AddPacked, GROUP, Pack};
use self::encode::Encode;
pub use self::isa::Isa;
use self::mask::{MAX_TILE, Mask};
use self::matmul::{MAX_TILE_COLUMNS, MatMul, TILE_ROWS};
use self::project::{COLUMN_BYTES, Project, STEP};
use self::tag::Tagging;
use super::gaussian::Gaussian;
use super::{Dither, Planes, Projection, SecretBytes, SecretVec, Tally};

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

/// Roughly how many bytes of mask take as long as projecting one byte of a share, and as its noise.
pub const PROJECTED_BYTE_COST: usize = 2;
const NOISY_BYTE_COST: usize = 64;

/// The columns and the shares that one job projects. Its matrix stays in the second-level cache.
const JOB_COLUMNS: usize = 128 * STEP;
const JOB_SHARES: usize = 64;

pub struct Cpu {
    pub isa: Isa,
    pub threads: usize,
    pool: OnceLock<Option<ThreadPool>>,
    measured_rate: OnceLock<f64>,
}

impl Cpu {
    pub fn new(isa: Option<Isa>, threads: Option<NonZeroUsize>) -> Self {
        let threads = threads.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
        Self {
            isa: isa.unwrap_or_else(Isa::fastest),
            threads,
            pool: OnceLock::new(),
            measured_rate: OnceLock::new(),
        }
    }

    /// The bytes of ChaCha20 that its threads together expand in a second. The first call takes some milliseconds.
    pub fn measured_rate(&self) -> f64 {
        *self.measured_rate.get_or_init(|| {
            let (seeds, vector) = (
                Vec::from_iter((0..32).map(|byte| Seed::from_bytes([byte; 32]))),
                &mut vec![0; self.threads * JOB_BYTES],
            );
            let seconds = |_| {
                let start = Instant::now();
                self.map(usize::MAX, vector.chunks_mut(JOB_BYTES), |vector| {
                    self.isa.run(Mask { ring: Ring::Z32, seeds: &seeds, first_block: 0, vector })
                });
                start.elapsed().as_secs_f64()
            };
            let least = (0..3).map(seconds).fold(f64::INFINITY, f64::min);
            (seeds.len() * vector.len()) as f64 / least
        })
    }

    fn is_parallel(&self, bytes: usize) -> bool {
        self.threads > 1 && bytes as f64 >= MIN_PARALLEL_SECONDS * self.isa.typical_rate()
    }

    /// Runs every job, on all cores if the work is worth it. It costs about as much as `bytes` of mask.
    pub fn map<J: Send, T: Send>(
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
            self.isa.encode(Encode { ring, encoder, values, dither, words })
        });
        tallies.into_iter().fold(Tally::default(), |mut total, tally| {
            total += tally;
            total
        })
    }

    /// `progress` hears of the bytes of mask that each job expanded.
    pub fn mask(
        &self,
        (cipher, ring): (Cipher, Ring),
        seeds: &[Seed],
        first_block: u32,
        vector: &mut [u8],
        progress: &(dyn Fn(u64) + Sync),
    ) {
        let bytes = vector.len().saturating_mul(seeds.len());
        let run = |seeds: &[Seed], first_block, vector: &mut [u8]| {
            for seeds in seeds.chunks(PASS_SEEDS) {
                self.isa.mask(cipher, Mask { ring, seeds, first_block, vector });
                progress((seeds.len() * vector.len()) as u64);
            }
        };
        // Several jobs for each thread, so that all finish at about the same time.
        let wanted = 8 * self.threads;
        // AES has a key to expand and a run to prepare, for each seed in each part.
        let least = if cipher == Cipher::ChaCha20 { MAX_TILE } else { 4 * aes::RUN };
        if vector.len() >= wanted * least || seeds.len() < wanted {
            let part = (vector.len() / wanted).next_multiple_of(least).clamp(least, JOB_BYTES);
            let parts = vector.chunks_mut(part).zip((first_block..).step_by(part / BLOCK));
            self.map(bytes, parts, |(part, first_block)| run(seeds, first_block, part));
        } else {
            // A short vector cannot occupy every core, so the jobs take seeds of their own.
            let (len, total) = (vector.len(), Mutex::new(vector));
            self.map(bytes, seeds.chunks(seeds.len().div_ceil(wanted)), |seeds| {
                let mut sum = SecretBytes::zeros(len);
                for (part, first_block) in
                    sum.chunks_mut(JOB_BYTES).zip((first_block..).step_by(JOB_BYTES / BLOCK))
                {
                    run(seeds, first_block, part);
                }
                let sum_so_far = &mut total.lock();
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

    pub fn pack(&self, bits: u32, words: &[u8], packed: &mut [u8]) {
        self.isa.run(Pack { bits, words: words.as_chunks().0, packed });
    }

    pub fn add_packed(&self, bits: u32, sum: &mut [u8], pieces: &[&[u8]]) {
        let (mut sum, group) = (sum.as_chunks_mut().0, bits as usize);
        let mut add = |packed: &[u8]| {
            let words = sum
                .split_off_mut(..sum.len().min(packed.len().div_ceil(group) * GROUP))
                .unwrap_or_default();
            self.isa.run(AddPacked { bits, sum: words, packed });
        };
        // The group that lies across the end of a piece.
        let mut split = Vec::with_capacity(group);
        for piece in pieces {
            let (start, rest) = piece.split_at(piece.len().min((group - split.len()) % group));
            split.extend_from_slice(start);
            if split.len() == group {
                add(&split);
                split.clear();
            }
            let (groups, rest) = rest.split_at(rest.len() / group * group);
            add(groups);
            split.extend_from_slice(rest);
        }
        add(&split);
    }

    pub fn peak(&self, floats: &[u8]) -> u32 {
        self.isa.run(peak::Peak(floats.as_chunks().0))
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
        let run = |(a, b, sum)| self.isa.matmul(MatMul { a, b, sum, wanted });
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

    /// It costs about as much as `bytes` of mask.
    pub fn project(&self, bytes: usize, seed: &Seed, shares: &[&[u8]]) -> SecretVec<Projection> {
        let (columns, total) = (
            shares.first().map_or(0, |share| share.len() / 4),
            Mutex::new(SecretVec::<Projection>::zeros(shares.len())),
        );
        let starts = |len: usize, step| (0..len).step_by(step);
        let jobs = starts(shares.len(), JOB_SHARES)
            .flat_map(|share| starts(columns, JOB_COLUMNS).map(move |column| (share, column)));
        self.map(bytes, jobs, |(first_share, column)| {
            let len = JOB_COLUMNS.min(columns - column);
            let mut matrix = vec![0; COLUMN_BYTES * len.next_multiple_of(STEP)];
            // A column takes one block of the mask.
            let (seeds, vector) =
                (std::slice::from_ref(seed), &mut matrix[..COLUMN_BYTES * len.next_multiple_of(4)]);
            self.isa.run(Mask { ring: Ring::Z32, seeds, first_block: column as u32, vector });

            let shares = shares[first_share..].iter().take(JOB_SHARES);
            let shares = &Vec::from_iter(shares.map(|share| &share[4 * column..][..4 * len]));
            let mut sums = SecretVec::zeros(shares.len());
            self.isa.run(Project { matrix: &mut matrix, shares, sums: &mut sums });
            let mut total = total.lock();
            let sum = bytemuck::cast_slice_mut(&mut total[first_share..][..sums.len()]);
            self.isa.run(Add { ring: Ring::Z32, sum, addend: sums.bytes() });
        });
        total.into_inner()
    }

    pub fn add_noise(&self, gaussian: Gaussian, vector: &mut [u8], rng: &mut impl CryptoRng) {
        let bytes = vector.len().saturating_mul(NOISY_BYTE_COST);
        let jobs =
            vector.as_chunks_mut().0.chunks_mut(JOB_VALUES).map(|words| (words, Seed::random(rng)));
        self.map(bytes, jobs, |(words, seed)| {
            gaussian.add_to(words, &mut ChaCha20Rng::from_seed(*seed.expose()))
        });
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
