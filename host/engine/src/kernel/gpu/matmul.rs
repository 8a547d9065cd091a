//! The matrix product on the GPU, one tile of the result at a time.

use std::time::{Duration, Instant};

use ndarray::{ArrayView2, ArrayViewMut2, Axis};
use wgpu::{Buffer, ComputePipeline};

use super::device::Device;
use super::{Gpu, GpuError};
use crate::kernel::SecretWords;

/// The side of a workgroup's square, as in the shader.
pub const GROUP_SIDE: usize = 64;

pub fn compile(device: &Device, has_u64: bool) -> Result<ComputePipeline, GpuError> {
    let words = if has_u64 { include_str!("word64.wgsl") } else { include_str!("word32.wgsl") };
    device.compile(&[words, include_str!("matmul.wgsl")].concat())
}

impl Gpu {
    /// The side of a tile. The largest fills a binding of 128 MiB.
    pub fn matmul_side(&self) -> usize {
        1 << (self.speed.multiply_adds_per_dispatch().max(1).ilog2() / 3)
            .clamp(GROUP_SIDE.ilog2(), 12)
    }

    /// Multiplies zeros, for the time that it takes.
    pub(super) fn multiply_blanks(&self, side: usize) -> Result<(), GpuError> {
        let ([a, b, sum], receipt) =
            ([(); 3].map(|()| self.device.zeros(8 * side * side)), self.device.receipt());
        let grid = [(side / GROUP_SIDE) as u32; 2];
        self.device.dispatch(&receipt, &self.matmul, &[side as u32; 3], &[&a, &b, &sum], grid)?;
        self.device.read(&receipt, &self.device.zeros(0), |_| ())
    }

    /// Adds `a * b` to `sum`, which is at most a tile. Returns the time in the shader.
    pub fn matmul(
        &self,
        a: ArrayView2<'_, u64>,
        b: ArrayView2<'_, u64>,
        mut sum: ArrayViewMut2<'_, u64>,
    ) -> Result<Duration, GpuError> {
        let ((rows, columns), side) = (sum.dim(), self.matmul_side());
        let (product, receipt) = (self.device.zeros(8 * rows * columns), self.device.receipt());
        let grid = [columns, rows].map(|len| len.div_ceil(GROUP_SIDE) as u32);
        let mut busy = Duration::ZERO;
        for (a, b) in a.axis_chunks_iter(Axis(1), side).zip(b.axis_chunks_iter(Axis(0), side)) {
            let params = [rows, a.ncols(), columns].map(|len| len as u32);
            let (a, b) = (self.upload(a), self.upload(b));
            self.device.finish_uploads()?;
            let started = Instant::now();
            let queued =
                self.device.dispatch(&receipt, &self.matmul, &params, &[&a, &b, &product], grid)?;
            self.device.wait(queued)?;
            busy += started.elapsed();
        }
        self.device.read(&receipt, &product, |product| {
            for (mut sum, product) in sum.rows_mut().into_iter().zip(product.chunks(8 * columns)) {
                for (sum, &word) in sum.iter_mut().zip(product.as_chunks().0) {
                    *sum = sum.wrapping_add(u64::from_le_bytes(word));
                }
            }
            busy
        })
    }

    fn upload(&self, matrix: ArrayView2<'_, u64>) -> Buffer {
        if let Some(words) = matrix.to_slice() {
            return self.device.upload(bytemuck::cast_slice(words));
        }
        let mut words = SecretWords::zeros(matrix.len());
        ArrayViewMut2::from_shape(matrix.dim(), &mut words).expect("sized for it").assign(&matrix);
        self.device.upload(bytemuck::cast_slice(&words))
    }
}
