//! The projection of the norm check: many shares times one random matrix.

use hushsum_core::mask::Seed;

use super::cpu::PROJECTED_BYTE_COST;
use super::{Backend, GpuError, Kernels, SecretVec, Work, gpu};

/// The rows of the matrix.
pub const ROWS: usize = 256;

/// A share times the matrix, modulo 2^32.
pub type Projection = [u32; ROWS];

impl Kernels {
    /// Multiplies each of the `shares`, which are in the 32-bit ring, by the matrix that `seed`
    /// expands to. Its entries are -1, 0, 0 or 1; `docs/protocol.md` has their layout. Sixteen
    /// shares cost the CPU little more than one.
    ///
    /// # Panics
    /// If the shares differ in length, or are not under 2^32 whole words.
    pub fn project(
        &self,
        seed: &Seed,
        shares: &[&[u8]],
    ) -> Result<SecretVec<Projection>, GpuError> {
        let len = shares.first().map_or(0, |share| share.len());
        assert!(shares.iter().all(|share| share.len() == len), "shares of one length");
        assert!(len.is_multiple_of(4) && u32::try_from(len / 4).is_ok(), "under 2^32 whole words");
        let cost = len.saturating_mul(shares.len().max(8) * PROJECTED_BYTE_COST);
        if let Some(gpu) = self.gpu_for(Work::Products, cost as f64 / self.cpu_rate()) {
            let mut sums = SecretVec::zeros(shares.len());
            let at_once = gpu.shares_at_once(len / 4);
            let mut tiles = shares.chunks(at_once).zip(sums.chunks_mut(at_once));
            match gpu::contain(|| {
                tiles.try_for_each(|(shares, sums)| gpu.project(seed, shares, sums))
            }) {
                Ok(()) => return Ok(sums),
                Err(error) if self.backend == Backend::Gpu => return Err(error),
                Err(error) => self.give_up_gpu(&error),
            }
        }
        Ok(self.cpu.project(cost, seed, shares))
    }
}
