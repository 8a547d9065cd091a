//! The matrix product modulo 2^64, on whichever back end suits its size.

use std::sync::atomic::Ordering;
use std::time::Duration;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::cpu::MULTIPLY_ADDS_PER_MASK_BYTE;
use super::{Backend, Gpu, GpuError, Kernels, Work, gpu};

/// If a matrix is thinner than this, moving it takes as long as the CPU would to multiply it.
const SIDE_WORTH_SENDING: usize = 256;

impl Kernels {
    /// Adds to `sum` the product of a `rows` by `inner` matrix and an `inner` by `columns` one,
    /// modulo 2^64. All are row-major.
    ///
    /// # Panics
    /// If a slice does not have the size of its matrix.
    pub fn matmul(
        &self,
        [rows, inner, columns]: [usize; 3],
        a: &[u64],
        b: &[u64],
        sum: &mut [u64],
    ) -> Result<(), GpuError> {
        const SIZES: &str = "each slice has the size of its matrix";
        let lens = [rows * inner, inner * columns, rows * columns];
        assert_eq!([a.len(), b.len(), sum.len()], lens, "{SIZES}");
        self.matmul_while(
            ArrayView2::from_shape((rows, inner), a).expect(SIZES),
            ArrayView2::from_shape((inner, columns), b).expect(SIZES),
            ArrayViewMut2::from_shape((rows, columns), sum).expect(SIZES),
            &|| true,
        )
    }

    /// How long the GPU has worked on matrix products so far, without the transfers.
    pub fn matmul_shader_time(&self) -> Duration {
        Duration::from_nanos(self.shader_nanos.load(Ordering::Relaxed))
    }

    /// Leaves the rest undone soon after `wanted` turns false. Every row must be contiguous.
    pub(crate) fn matmul_while(
        &self,
        a: ArrayView2<'_, u64>,
        b: ArrayView2<'_, u64>,
        sum: ArrayViewMut2<'_, u64>,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), GpuError> {
        if a.is_empty() || b.is_empty() {
            return Ok(());
        }
        let Some(gpu) = self.gpu_for(Work::Products, self.seconds_to_gain(a, b, 1)) else {
            self.cpu.matmul(a, b, sum, wanted);
            return Ok(());
        };
        self.matmul_on(gpu, a, b, sum, wanted)
    }

    /// The CPU's time for their product, or 0 if that is not worth so many `transfers` of them.
    pub(super) fn seconds_to_gain(
        &self,
        a: ArrayView2<'_, u64>,
        b: ArrayView2<'_, u64>,
        transfers: usize,
    ) -> f64 {
        if a.nrows().min(a.ncols()).min(b.ncols()) < transfers * SIDE_WORTH_SENDING {
            return 0.0;
        }
        a.len() as f64 * b.ncols() as f64 / MULTIPLY_ADDS_PER_MASK_BYTE as f64 / self.cpu_rate()
    }

    pub(super) fn matmul_on(
        &self,
        gpu: &Gpu,
        a: ArrayView2<'_, u64>,
        b: ArrayView2<'_, u64>,
        mut sum: ArrayViewMut2<'_, u64>,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), GpuError> {
        let (side, mut failed) = (gpu.matmul_side(), false);
        let bands = a.axis_chunks_iter(Axis(0), side).zip(sum.axis_chunks_iter_mut(Axis(0), side));
        for (a, mut band) in bands {
            let tiles =
                b.axis_chunks_iter(Axis(1), side).zip(band.axis_chunks_iter_mut(Axis(1), side));
            for (b, mut tile) in tiles.take_while(|_| wanted()) {
                match (!failed).then(|| gpu::contain(|| gpu.matmul(a, b, tile.view_mut()))) {
                    Some(Ok(busy)) => {
                        self.shader_nanos.fetch_add(busy.as_nanos() as u64, Ordering::Relaxed);
                        continue;
                    }
                    Some(Err(error)) if self.backend == Backend::Gpu => return Err(error),
                    Some(Err(error)) => self.give_up_gpu(&error),
                    None => {}
                }
                failed = true;
                self.cpu.matmul(a, b, tile, wanted);
            }
        }
        Ok(())
    }
}
