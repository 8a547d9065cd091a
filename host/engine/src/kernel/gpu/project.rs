//! The projection of the norm check on the GPU, which also expands the matrix.

use hushsum_core::mask::Seed;
use hushsum_core::ring::Ring;

use super::{Gpu, GpuError, TILE_VALUES};
use crate::kernel::{Projection, ROWS, SecretBytes};

/// The columns of one dispatch, whose matrix takes 16 MiB.
const PROJECTED_COLUMNS: usize = 1 << 18;

/// Long enough to outweigh the atomics at its end, and short enough to fill a large GPU.
const GROUPS_PER_RUN: usize = 256;

impl Gpu {
    /// How many shares of `values` words one call may have: they fit a binding, and a short dispatch.
    pub fn shares_at_once(&self, values: usize) -> usize {
        let words = (self.speed.multiply_adds_per_dispatch() / ROWS).min(4 * TILE_VALUES);
        (words / values.clamp(1024, PROJECTED_COLUMNS)).max(1)
    }

    /// Writes `sums`.
    pub fn project(
        &self,
        seed: &Seed,
        shares: &[&[u8]],
        sums: &mut [Projection],
    ) -> Result<(), GpuError> {
        let (len, padded) = (shares[0].len(), shares.len().next_multiple_of(4));
        let output = self.device.zeros(padded * size_of::<Projection>());
        let receipt = self.device.receipt();
        for start in (0..len).step_by(4 * PROJECTED_COLUMNS) {
            let bytes = (len - start).min(4 * PROJECTED_COLUMNS);
            let groups = bytes.div_ceil(16);
            let mut tile = SecretBytes::zeros(padded * 16 * groups);
            for (row, share) in tile.chunks_mut(16 * groups).zip(shares) {
                row[..bytes].copy_from_slice(&share[start..][..bytes]);
            }
            // A column takes one block of the mask.
            let (seeds, first_block) = (std::slice::from_ref(seed), (start / 4) as u32);
            let matrix =
                self.expand(&receipt, Ring::Z32, seeds, first_block, ROWS * groups, &|_| ())?;
            let queued = self.device.dispatch(
                &receipt,
                &self.project,
                &[groups as u32, GROUPS_PER_RUN as u32],
                &[&matrix, &self.device.upload(&tile), &output],
                [groups.div_ceil(GROUPS_PER_RUN) as u32, (padded / 4) as u32],
            )?;
            self.device.wait(queued)?;
        }
        let sums: &mut [u8] = bytemuck::cast_slice_mut(sums);
        self.device.read(&receipt, &output, |output| sums.copy_from_slice(&output[..sums.len()]))
    }
}
