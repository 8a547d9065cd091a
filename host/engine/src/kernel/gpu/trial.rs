//! What a GPU must show before it is used: known answers, and its speed.

use std::time::Instant;

use hushsum_core::Bound;
use hushsum_core::dtype::DType;
use hushsum_core::encode::{Encoder, Scale};
use hushsum_core::mask::{Cipher, Seed};
use hushsum_core::ring::Ring;
use ndarray::Array2;

use super::matmul::GROUP_SIDE;
use super::{Gpu, GpuError};
use crate::kernel::cpu::{Cpu, MULTIPLY_ADDS_PER_MASK_BYTE};
use crate::kernel::wide::GPU_HANDICAP;
use crate::kernel::{Dither, ROWS, Work};

/// Windows ends a dispatch after 2 s.
const DISPATCH_SECONDS: f64 = 0.1;

/// Long enough to outweigh a round trip.
const TRIAL_SECONDS: f64 = 0.01;

/// In a second.
#[derive(Clone, Copy, Default)]
pub struct Speed {
    pub mask_bytes: f64,
    pub multiply_adds: f64,
}

impl Speed {
    pub fn mask_bytes_per_dispatch(self) -> usize {
        (self.mask_bytes * DISPATCH_SECONDS) as usize
    }

    pub fn multiply_adds_per_dispatch(self) -> usize {
        (self.multiply_adds * DISPATCH_SECONDS) as usize
    }
}

impl Gpu {
    /// Whether it is faster at this `work` than a CPU that expands `cpu_rate` bytes of mask a second.
    pub fn outruns(&self, work: Work, cpu_rate: f64) -> bool {
        let products = cpu_rate * MULTIPLY_ADDS_PER_MASK_BYTE as f64;
        match work {
            Work::Masks => self.speed.mask_bytes > cpu_rate,
            Work::Products => self.speed.multiply_adds > products,
            Work::ExactProducts => self.speed.multiply_adds > products * GPU_HANDICAP as f64,
        }
    }

    /// Runs each shader on a little noise, as the CPU does. This also has the driver compile them.
    pub fn check_answers(&self) -> Result<(), GpuError> {
        let agree = |is_same: bool, what: &str| match is_same {
            true => Ok(()),
            false => Err(GpuError::Failed(format!("it gives a wrong answer for {what}"))),
        };
        let (cpu, seeds) =
            (Cpu::new(None, 1.try_into().ok()), [1, 2].map(|byte| Seed::from_bytes([byte; 32])));
        let mut noise = Array2::<u64>::zeros((20, 20));
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(noise.as_slice_mut().expect("it is new"));
        cpu.mask((Cipher::ChaCha20, Ring::Z64), &seeds, 0, bytes, &|_| ());
        let bytes = bytes.to_vec();
        for ring in [Ring::Z16, Ring::Z32, Ring::Z64] {
            let (mut got, mut right) = (bytes.clone(), bytes.clone());
            self.mask(ring, &seeds, 5, &mut got, &|_| ())?;
            cpu.mask((Cipher::ChaCha20, ring), &seeds, 5, &mut right, &|_| ());
            agree(got == right, "a mask")?;
            self.add(ring, &mut got, &bytes)?;
            cpu.add(ring, &mut right, &[&bytes]);
            agree(got == right, "a sum")?;
        }

        let encoder = Encoder::new(Scale::new(DType::F32, 0, Bound::ONE, 20), Some(3));
        for dither in [None, Some(Dither { seed: &seeds[0], first: 3 })] {
            let (mut got, mut right) = (bytes.clone(), bytes.clone());
            let tally = self.encode(Ring::Z32, &encoder, dither, &bytes, &mut got)?;
            agree(
                tally == cpu.encode(Ring::Z32, &encoder, dither, &bytes, &mut right)
                    && got == right,
                "an encoding",
            )?;
        }

        let (mut got, mut right) = (noise.clone(), noise.clone());
        self.matmul(noise.view(), noise.view(), got.view_mut())?;
        cpu.matmul(noise.view(), noise.view(), right.view_mut(), &|| true);
        agree(got == right, "a product")?;

        let mut got = [[0; ROWS]];
        self.project(&seeds[0], &[&bytes], &mut got)?;
        agree(got[..] == cpu.project(0, &seeds[0], &[&bytes])[..], "a projection")
    }

    pub(super) fn measure(&self) -> Result<Speed, GpuError> {
        const MASK_LEN: usize = 1 << 20;
        let mask_bytes = rate([1, 4, 16, 64, 256, 1024], |seeds| {
            let (receipt, sum) = (self.device.receipt(), self.device.zeros(MASK_LEN));
            let batch = vec![Seed::from_bytes([0; 32]); seeds];
            self.queue_masks(&receipt, Ring::Z32, &batch, 0, &sum)?;
            self.device.read(&receipt, &self.device.zeros(0), |_| seeds * MASK_LEN)
        })?;
        let sides = [1, 2, 4, 8, 16, 32].map(|groups| groups * GROUP_SIDE);
        let multiply_adds = rate(sides, |side| self.multiply_blanks(side).map(|()| side.pow(3)))?;
        Ok(Speed { mask_bytes, multiply_adds })
    }
}

/// The best rate of `work`, which returns its amount, at growing `sizes` until it takes a while.
fn rate(
    sizes: [usize; 6],
    work: impl Fn(usize) -> Result<usize, GpuError>,
) -> Result<f64, GpuError> {
    let mut best = 0f64;
    // A driver may be slow to wake, so the first run ends nothing.
    work(sizes[0])?;
    for size in sizes {
        let started = Instant::now();
        let (amount, seconds) = (work(size)?, started.elapsed().as_secs_f64());
        best = best.max(amount as f64 / seconds);
        if seconds > TRIAL_SECONDS {
            break;
        }
    }
    Ok(best)
}
