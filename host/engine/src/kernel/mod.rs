//! Bulk arithmetic on the CPU or the GPU, bit-identical to `hushsum_core`.
//!
//! Whatever computes takes [`Kernels`]. The default is the fastest choice.
//!
//! ```
//! # use hushsum_engine as hushsum;
//! use hushsum::kernel::{Backend, Kernels, Options};
//!
//! let one_core = Options { backend: Backend::Cpu, threads: 1.try_into().ok(), ..Options::default() };
//! assert_eq!(Kernels::new(one_core)?.gpu_name(), None);
//! # Ok::<(), hushsum::kernel::GpuError>(())
//! ```

// A vector is a byte slice of little-endian ring words, as it lies in a report.

mod cpu;
mod gaussian;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;
mod matmul;
mod plane;
mod project;
mod secret_vec;
mod wide;

use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::AddAssign;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use hushsum_core::encode::Encoder;
use hushsum_core::mask::{BLOCK, Cipher, Seed};
use hushsum_core::report::{SegmentKey, Tag};
use hushsum_core::ring::Ring;
use rand::CryptoRng;

use self::cpu::Cpu;
pub use self::cpu::Isa;
use self::gpu::{Accept, Gpu, TILE_VALUES};
pub(crate) use self::plane::{Plane, Planes};
pub use self::project::{Projection, ROWS};
pub(crate) use self::secret_vec::SecretWords;
pub use self::secret_vec::{SecretBytes, SecretVec};
pub(crate) use self::wide::Wide;

/// Opening a GPU takes most of a second, so the CPU must be facing clearly more than that.
const SECONDS_WORTH_OPENING: f64 = 1.5;

/// An open GPU still costs a round trip.
const SECONDS_WORTH_SENDING: f64 = 0.02;

/// With fewer seeds for each core, reading the sum back takes as long as the CPU would.
const SEEDS_WORTH_SENDING: usize = 8;

/// Why the GPU could not be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// No driver offers an adapter, or the feature `gpu` is off.
    #[error("no GPU was found (it needs a Vulkan, Metal or Direct3D 12 driver)")]
    NotFound,
    /// The driver's own account.
    #[error("the GPU failed: {0}")]
    Failed(String),
}

/// Where kernels run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The CPU, and a hardware GPU for mask sums, products and projections that repay opening it.
    /// If the GPU fails, a warning is logged and the CPU carries on.
    #[default]
    Auto,
    /// Only the CPU.
    Cpu,
    /// The best GPU there is, even a software one. Its failure is an error.
    Gpu,
}

/// How to set up [`Kernels`]. The default is the fastest choice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Where kernels run.
    pub backend: Backend,
    /// How many CPU threads they use; all cores if `None`.
    pub threads: Option<NonZeroUsize>,
    /// Which instructions they use; the fastest if `None`.
    pub isa: Option<Isa>,
}

/// What an encoder met.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Values beyond the clip bound.
    pub clipped: u64,
    /// NaNs and infinities, which count as clipped too. With any, the words must not be sent.
    pub not_finite: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.clipped += other.clipped;
        self.not_finite += other.not_finite;
    }
}

/// The random bits of stochastic rounding: value `i` takes the seed's 32-bit word `first + i`.
#[derive(Clone, Copy, Debug)]
pub struct Dither<'a> {
    /// The report's rounding seed.
    pub seed: &'a Seed,
    /// The place of the first value in the report.
    pub first: u32,
}

impl Dither<'_> {
    fn skip(self, values: usize) -> Self {
        Self { first: self.first + values as u32, ..self }
    }
}

/// A GPU may be faster than the CPU at one and not at the other.
#[derive(Clone, Copy)]
enum Work {
    Masks,
    Products,
    ExactProducts,
}

/// The kernels on one machine. Threads and the GPU start when they are first needed.
pub struct Kernels {
    backend: Backend,
    cpu: Cpu,
    gpu: OnceLock<Option<Gpu>>,
    gpu_failed: AtomicBool,
    shader_nanos: AtomicU64,
    progress: Box<dyn Fn(u64) + Send + Sync>,
}

impl Default for Kernels {
    fn default() -> Self {
        Self::unopened(Options::default())
    }
}

impl Kernels {
    /// Fails only for [`Backend::Gpu`], which opens the GPU now.
    pub fn new(options: Options) -> Result<Self, GpuError> {
        let mut kernels = Self::unopened(options);
        if options.backend == Backend::Gpu {
            kernels.gpu = Some(Gpu::open(Accept::Any)?).into();
        }
        Ok(kernels)
    }

    /// For small work beside that of other kernels.
    pub(crate) fn on_one_core() -> Self {
        Self::unopened(Options {
            backend: Backend::Cpu,
            threads: Some(NonZeroUsize::MIN),
            ..Options::default()
        })
    }

    fn unopened(Options { backend, threads, isa, .. }: Options) -> Self {
        Self {
            backend,
            cpu: Cpu::new(isa, threads),
            gpu: OnceLock::new(),
            gpu_failed: AtomicBool::new(false),
            shader_nanos: AtomicU64::new(0),
            progress: Box::new(|_| ()),
        }
    }

    /// Has `listener` told, from any thread, of each further number of bytes: of masks that were
    /// expanded, or of Paillier ciphertexts that were made or decrypted.
    pub fn on_progress(&mut self, listener: impl Fn(u64) + Send + Sync + 'static) {
        self.progress = Box::new(listener);
    }

    /// The CPU's instruction set.
    pub fn isa(&self) -> Isa {
        self.cpu.isa
    }

    /// The cipher whose masks they expand faster.
    pub fn faster_cipher(&self) -> Cipher {
        match self.backend {
            Backend::Gpu => Cipher::ChaCha20,
            _ => self.cpu.isa.faster_cipher(),
        }
    }

    /// The most CPU threads in use.
    pub fn threads(&self) -> usize {
        self.cpu.threads
    }

    /// The GPU's name, if one is in use.
    pub fn gpu_name(&self) -> Option<&str> {
        let is_faster = |gpu: &Gpu| {
            [Work::Masks, Work::Products]
                .iter()
                .any(|&work| gpu.outruns(work, self.cpu.measured_rate()))
        };
        self.open_gpu().filter(|gpu| self.backend == Backend::Gpu || is_faster(gpu)).map(Gpu::name)
    }

    /// Encodes little-endian `values` of the encoder's type into `words`.
    ///
    /// # Panics
    /// If the two do not hold the same number of values, or the dither would pass word 2^32.
    pub fn encode(
        &self,
        ring: Ring,
        encoder: &Encoder,
        dither: Option<Dither<'_>>,
        values: &[u8],
        words: &mut [u8],
    ) -> Result<Tally, GpuError> {
        let size = encoder.scale().dtype.bytes();
        assert_eq!(values.len(), count(ring, words) * size, "a word for each value");
        let first = dither.map_or(0, |dither| dither.first);
        assert!(first.checked_add(count(ring, words) as u32).is_some(), "under 2^32 dithers");
        let Some(gpu) = self.required_gpu() else {
            return Ok(self.cpu.encode(ring, encoder, dither, values, words));
        };
        let tiles =
            values.chunks(TILE_VALUES * size).zip(words.chunks_mut(TILE_VALUES * ring.bytes()));
        let mut tally = Tally::default();
        for (i, (values, words)) in tiles.enumerate() {
            let dither = dither.map(|dither| dither.skip(i * TILE_VALUES));
            tally += gpu::contain(|| gpu.encode(ring, encoder, dither, values, words))?;
        }
        Ok(tally)
    }

    /// Adds the ChaCha20 mask of every seed to `vector`.
    ///
    /// # Panics
    /// If `vector` is not whole words, or has 2^32 or more.
    pub fn mask(&self, ring: Ring, seeds: &[Seed], vector: &mut [u8]) -> Result<(), GpuError> {
        self.mask_with(Cipher::ChaCha20, ring, seeds, 0, vector)
    }

    /// The same for any `cipher`, from block `first` of the masks on. AES is always on the CPU.
    pub fn mask_with(
        &self,
        cipher: Cipher,
        ring: Ring,
        seeds: &[Seed],
        first: u32,
        vector: &mut [u8],
    ) -> Result<(), GpuError> {
        let len = count(ring, vector) * ring.bytes();
        let mut done = 0;
        if cipher == Cipher::ChaCha20
            && let Some(gpu) = self.gpu_for_masks(seeds.len(), len)
        {
            for tile in vector.chunks_mut(TILE_VALUES * ring.bytes()) {
                let first_block = first + (done / BLOCK) as u32;
                match gpu::contain(|| gpu.mask(ring, seeds, first_block, tile, &self.progress)) {
                    Ok(()) => done += tile.len(),
                    Err(error) if self.backend == Backend::Gpu => return Err(error),
                    Err(error) => {
                        self.give_up_gpu(&error);
                        break;
                    }
                }
            }
        }
        self.cpu.mask(
            (cipher, ring),
            seeds,
            first + (done / BLOCK) as u32,
            &mut vector[done..],
            &self.progress,
        );
        Ok(())
    }

    /// The sum of the seeds' ChaCha20 masks, each `values` words long.
    pub fn mask_sum(
        &self,
        ring: Ring,
        seeds: &[Seed],
        values: u32,
    ) -> Result<SecretBytes, GpuError> {
        let mut sum = SecretBytes::zeros(values as usize * ring.bytes());
        self.mask(ring, seeds, &mut sum)?;
        Ok(sum)
    }

    /// Adds to `sum` the vector that `pieces` make when joined, such as a report's segments.
    ///
    /// # Panics
    /// If a piece is not whole words, or the lengths differ.
    pub fn add(&self, ring: Ring, sum: &mut [u8], pieces: &[&[u8]]) -> Result<(), GpuError> {
        let words: usize = pieces.iter().map(|piece| count(ring, piece)).sum();
        assert_eq!(count(ring, sum), words, "vectors of one length");
        let Some(gpu) = self.required_gpu() else {
            self.cpu.add(ring, sum, pieces);
            return Ok(());
        };
        let mut addend = SecretBytes::zeros(sum.len());
        self.cpu.add(ring, &mut addend, pieces);
        let tile = TILE_VALUES * ring.bytes();
        let mut tiles = sum.chunks_mut(tile).zip(addend.chunks(tile));
        tiles.try_for_each(|(sum, addend)| gpu::contain(|| gpu.add(ring, sum, addend)))
    }

    /// Writes the top `bits` of each 32-bit word to `packed`, as a compact report has them. Always on the CPU.
    pub(crate) fn pack(&self, bits: u32, words: &[u8], packed: &mut [u8]) {
        self.cpu.pack(bits, words, packed);
    }

    /// Adds to `sum` what the [packed](Self::pack) `pieces` stand for when joined. Always on the CPU.
    pub(crate) fn add_packed(&self, bits: u32, sum: &mut [u8], pieces: &[&[u8]]) {
        self.cpu.add_packed(bits, sum, pieces);
    }

    /// The bits of the largest magnitude among little-endian `f32`. Always on the CPU.
    pub(crate) fn peak(&self, floats: &[u8]) -> u32 {
        self.cpu.peak(floats)
    }

    /// The tags of consecutive `segments`, of which the first has index `first`. Always on the CPU.
    pub fn tags(&self, key: &SegmentKey, first: u32, segments: &[&[u8]]) -> Vec<Tag> {
        self.cpu.tags(key, first, segments)
    }

    /// Adds a sample of the discrete Gaussian, drawn exactly, to each word of a `vector` in the 32-bit
    /// ring. Always on the CPU.
    pub(crate) fn add_noise(&self, sigma: NonZeroU32, vector: &mut [u8], rng: &mut impl CryptoRng) {
        self.cpu.add_noise(gaussian::Gaussian::new(sigma.get()), vector, rng);
    }

    /// Adds the masks from block `first_block` on. Always on the CPU, for pieces that fit its cache.
    pub(crate) fn add_masks_from(&self, seeds: &[Seed], first_block: u32, words: &mut [u64]) {
        self.cpu.mask(
            (Cipher::ChaCha20, Ring::Z64),
            seeds,
            first_block,
            bytemuck::cast_slice_mut(words),
            &|_| (),
        );
    }

    /// Turns each group of 512 words into its planes, the lowest bit first. Always on the CPU.
    pub(crate) fn bit_slice(&self, groups: &mut [Planes]) {
        self.cpu.bit_slice(groups);
    }

    /// Runs `jobs` that each take far longer than waking a core.
    pub(crate) fn on_all_cores<J: Send, T: Send>(
        &self,
        jobs: impl Iterator<Item = J>,
        run: impl Fn(J) -> T + Sync,
    ) -> Vec<T> {
        self.cpu.map(usize::MAX, jobs, run)
    }

    pub(crate) fn note_progress(&self, bytes: usize) {
        (self.progress)(bytes as u64);
    }

    /// Encoding and adding cost less than the transfer, so they go to the GPU only on demand.
    fn required_gpu(&self) -> Option<&Gpu> {
        self.open_gpu().filter(|_| self.backend == Backend::Gpu)
    }

    fn gpu_for_masks(&self, seeds: usize, len: usize) -> Option<&Gpu> {
        let seconds = seeds as f64 * len as f64 / self.cpu_rate();
        self.gpu_for(
            Work::Masks,
            if seeds < SEEDS_WORTH_SENDING * self.cpu.threads { 0.0 } else { seconds },
        )
    }

    /// Roughly the bytes of mask that all cores expand in a second.
    fn cpu_rate(&self) -> f64 {
        self.cpu.threads as f64 * self.cpu.isa.typical_rate()
    }

    /// The GPU, if it should take work that would cost the CPU about `seconds`.
    fn gpu_for(&self, work: Work, seconds: f64) -> Option<&Gpu> {
        if self.backend != Backend::Auto || seconds < SECONDS_WORTH_SENDING {
            return self.required_gpu();
        }
        if seconds >= SECONDS_WORTH_OPENING {
            self.gpu.get_or_init(|| match Gpu::open(Accept::Hardware) {
                Err(GpuError::NotFound) => None,
                opened => opened.inspect_err(|error| self.give_up_gpu(error)).ok(),
            });
        }
        self.open_gpu().filter(|gpu| gpu.outruns(work, self.cpu.measured_rate()))
    }

    fn open_gpu(&self) -> Option<&Gpu> {
        self.gpu.get()?.as_ref().filter(|_| !self.gpu_failed.load(Ordering::Relaxed))
    }

    fn give_up_gpu(&self, error: &GpuError) {
        if !self.gpu_failed.swap(true, Ordering::Relaxed) {
            log::warn!("{error}; carrying on with the CPU");
        }
    }
}

fn count(ring: Ring, vector: &[u8]) -> usize {
    let words = vector.len() / ring.bytes();
    assert!(vector.len().is_multiple_of(ring.bytes()), "a vector is whole words");
    assert!(u32::try_from(words).is_ok(), "a vector has under 2^32 words");
    words
}

#[cfg(all(test, target_arch = "x86_64"))]
mod constant_time;
#[cfg(all(test, feature = "gpu"))]
mod tests;
#[cfg(all(test, target_arch = "x86_64"))]
pub(crate) mod valgrind;
