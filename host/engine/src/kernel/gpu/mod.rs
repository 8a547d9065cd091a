//! The kernels on the GPU, one tile at a time. A call that fails leaves its output untouched.

mod device;
mod matmul;
mod project;
mod trial;

use std::panic::{AssertUnwindSafe, catch_unwind};

use hushsum_core::encode::Encoder;
use hushsum_core::mask::{BLOCK, Seed};
use hushsum_core::ring::Ring;
use wgpu::{Buffer, ComputePipeline, SubmissionIndex};
use zeroize::Zeroizing;

pub use self::device::Accept;
use self::device::{Device, Receipt};
use self::trial::Speed;
use super::{Dither, GpuError, SecretBytes, Tally};

/// The values in a tile. At 8 bytes each, every buffer and dispatch is within wgpu's defaults.
pub const TILE_VALUES: usize = 1 << 22;

/// As in the shaders.
const WORKGROUP: usize = 256;

/// 4 GiB of keystream, however fast the GPU.
const DISPATCH_BLOCKS: usize = 1 << 26;

/// 8 MiB of seeds.
const DISPATCH_SEEDS: usize = 1 << 18;

/// Enough to fill a large GPU a few times over.
const WANTED_INVOCATIONS: usize = 1 << 20;

/// Shorter runs of seeds spend their time on atomics; lavapipe cuts much longer loops short.
const SEEDS_PER_RUN: (usize, usize) = (16, 1024);

pub struct Gpu {
    pub device: Device,
    pub speed: Speed,
    mask: ComputePipeline,
    add: ComputePipeline,
    encode: ComputePipeline,
    matmul: ComputePipeline,
    project: ComputePipeline,
}

impl Gpu {
    /// Only one that gives known answers.
    pub fn open(accept: Accept) -> Result<Self, GpuError> {
        contain(|| {
            let device = Device::open(accept)?;
            let gpu = Self {
                speed: Speed::default(),
                mask: device.compile(include_str!("mask.wgsl"))?,
                add: device.compile(include_str!("add.wgsl"))?,
                encode: device.compile(include_str!("encode.wgsl"))?,
                matmul: matmul::compile(&device, device.has_u64)?,
                project: device.compile(include_str!("project.wgsl"))?,
                device,
            };
            gpu.check_answers()?;
            Ok(Self { speed: gpu.measure()?, ..gpu })
        })
    }

    pub fn name(&self) -> &str {
        &self.device.name
    }

    /// As with a driver that compiles it wrongly.
    #[cfg(test)]
    pub fn with_faulty_masks(self) -> Result<Self, GpuError> {
        let mask = self.device.compile(&include_str!("mask.wgsl").replace("7u);", "9u);"))?;
        Ok(Self { mask, ..self })
    }

    /// As on a GPU without 64-bit integers.
    #[cfg(test)]
    pub fn without_u64(self) -> Result<Self, GpuError> {
        Ok(Self { matmul: matmul::compile(&self.device, false)?, ..self })
    }

    pub fn encode(
        &self,
        ring: Ring,
        encoder: &Encoder,
        dither: Option<Dither<'_>>,
        values: &[u8],
        words: &mut [u8],
    ) -> Result<Tally, GpuError> {
        let scale = encoder.scale();
        // The zero that pads an odd count is neither clipped nor invalid.
        let pairs = (words.len() / ring.bytes()).div_ceil(2);
        let first_dither = dither.map_or(0, |dither| dither.first % 16);
        let receipt = self.device.receipt();
        let random = match dither {
            Some(Dither { seed, first }) => {
                let len = 4 * (first_dither as usize + 2 * pairs);
                self.expand(
                    &receipt,
                    Ring::Z32,
                    std::slice::from_ref(seed),
                    first / 16,
                    len,
                    &|_| (),
                )?
            }
            None => self.device.zeros(0),
        };
        let wide = [scale.dtype.sign_bit(), scale.max_unclipped, scale.dtype.max_finite()];
        let narrow = [
            scale.dtype.bytes() as u32,
            scale.dtype.fraction_bits().unwrap_or(0),
            scale.exponent as u32,
            scale.clip_mantissa,
            scale.clip_exponent as u32,
            encoder.expose_weight(),
            ring.bits(),
            pairs as u32,
            dither.is_some().into(),
            first_dither,
        ];
        let params = Zeroizing::new(
            [wide.map(|x| [x as u32, (x >> 32) as u32]).as_flattened(), &narrow].concat(),
        );
        let (input, output) =
            (self.device.upload(values), self.device.zeros(8 + 2 * pairs * ring.bytes()));
        self.device.dispatch(
            &receipt,
            &self.encode,
            &params,
            &[&input, &output, &random],
            [workgroups(pairs), 1],
        )?;
        self.device.read(&receipt, &output, |output| {
            words.copy_from_slice(&output[8..][..words.len()]);
            let count = |i: usize| u32::from_le_bytes(output.as_chunks().0[i]).into();
            Tally { clipped: count(0), not_finite: count(1) }
        })
    }

    /// The masks are summed on the GPU and added while they are read back, which saves sending
    /// the vector there.
    pub fn mask(
        &self,
        ring: Ring,
        seeds: &[Seed],
        first_block: u32,
        vector: &mut [u8],
        progress: &dyn Fn(u64),
    ) -> Result<(), GpuError> {
        let receipt = self.device.receipt();
        let masks = self.expand(&receipt, ring, seeds, first_block, vector.len(), progress)?;
        self.device.read(&receipt, &masks, |masks| ring.add(vector, masks))
    }

    pub fn add(&self, ring: Ring, sum: &mut [u8], addend: &[u8]) -> Result<(), GpuError> {
        let (total, addend) = (self.device.upload(sum), self.device.upload(addend));
        let (grid, receipt) = ([workgroups(sum.len().div_ceil(8)), 1], self.device.receipt());
        self.device.dispatch(&receipt, &self.add, &[ring.bits()], &[&addend, &total], grid)?;
        self.device.read(&receipt, &total, |total| sum.copy_from_slice(&total[..sum.len()]))
    }

    fn expand(
        &self,
        receipt: &Receipt,
        ring: Ring,
        seeds: &[Seed],
        first_block: u32,
        len: usize,
        progress: &dyn Fn(u64),
    ) -> Result<Buffer, GpuError> {
        let blocks = len.div_ceil(BLOCK);
        let sum = self.device.zeros(blocks * BLOCK);
        let mut running = None;
        let budget = (self.speed.mask_bytes_per_dispatch() / BLOCK).min(DISPATCH_BLOCKS);
        for batch in seeds.chunks((budget / blocks).clamp(1, DISPATCH_SEEDS)) {
            let queued = self.queue_masks(receipt, ring, batch, first_block, &sum)?;
            // One batch waits behind the one that runs: the GPU never idles, and memory is bounded.
            if let Some(earlier) = running.replace(queued) {
                self.device.wait(earlier)?;
            }
            progress((batch.len() * len) as u64);
        }
        Ok(sum)
    }

    fn queue_masks(
        &self,
        receipt: &Receipt,
        ring: Ring,
        seeds: &[Seed],
        first_block: u32,
        sum: &Buffer,
    ) -> Result<SubmissionIndex, GpuError> {
        let (blocks, mut keys) =
            (sum.size() as usize / BLOCK, SecretBytes::zeros(32 * seeds.len()));
        for (key, seed) in keys.as_chunks_mut().0.iter_mut().zip(seeds) {
            *key = *seed.expose();
        }
        // A short vector has too few blocks to fill the GPU, so the seeds are split too.
        let per_run =
            (seeds.len() * blocks / WANTED_INVOCATIONS).clamp(SEEDS_PER_RUN.0, SEEDS_PER_RUN.1);
        let params = [ring.bits(), first_block, blocks as u32, seeds.len() as u32, per_run as u32];
        let grid = [workgroups(blocks), seeds.len().div_ceil(per_run) as u32];
        self.device.dispatch(receipt, &self.mask, &params, &[&self.device.upload(&keys), sum], grid)
    }
}

/// wgpu panics on some driver failures, and those too must end in a fallback or a message.
pub fn contain<T>(work: impl FnOnce() -> Result<T, GpuError>) -> Result<T, GpuError> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(GpuError::Failed("its driver could not go on".into())))
}

fn workgroups(invocations: usize) -> u32 {
    invocations.div_ceil(WORKGROUP) as u32
}
