//! Values modulo 2^128, and the matrix product that gives them.

use bytemuck::{Pod, Zeroable};
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::{GpuError, Kernels, SecretVec, SecretWords, Work};

/// So many sums stay in registers.
const COLUMNS: usize = 4;
/// The columns of one job, which takes far longer than waking a core.
const JOB_COLUMNS: usize = 16 * COLUMNS;
/// With fewer multiply-adds, one core does them all.
const PARALLEL_WORK: usize = 1 << 22;
/// A GPU multiplies words modulo 2^64, so it takes each as limbs. Sums of `LIMB_TERMS` of their products fit a word.
const LIMBS: usize = 3;
const LIMB_BITS: usize = 22;
const LIMB_TERMS: usize = 1 << (63 - 2 * LIMB_BITS);
/// An exact product takes the CPU about three times as long as one of words, and a GPU nine times.
pub(super) const GPU_HANDICAP: usize = 3;

/// A value modulo 2^128. Unlike a `u128`, it fits any two words.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Wide([u64; 2]);

impl Wide {
    #[inline(always)]
    pub fn new(value: u128) -> Self {
        Self([value as u64, (value >> 64) as u64])
    }

    #[inline(always)]
    pub fn get(self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }

    #[inline(always)]
    pub fn plus(self, value: u128) -> Self {
        Self::new(self.get().wrapping_add(value))
    }

    /// The exact product of two signed words.
    #[inline(always)]
    pub fn product(x: u64, y: u64) -> u128 {
        i128::from(x as i64).wrapping_mul((y as i64).into()) as u128
    }

    pub fn all(words: &[u64]) -> &[Self] {
        bytemuck::cast_slice(words)
    }

    pub fn all_mut(words: &mut [u64]) -> &mut [Self] {
        bytemuck::cast_slice_mut(words)
    }
}

impl Kernels {
    /// Adds the exact product of two matrices of signed words to `sum`, unless `wanted` turns false on the
    /// way. Every row must be contiguous.
    pub(crate) fn matmul_wide(
        &self,
        a: ArrayView2<'_, u64>,
        b: ArrayView2<'_, u64>,
        mut sum: ArrayViewMut2<'_, Wide>,
        wanted: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), GpuError> {
        if a.is_empty() || b.is_empty() {
            return Ok(());
        }
        let seconds =
            (LIMBS * LIMBS / GPU_HANDICAP) as f64 * self.seconds_to_gain(a, b, GPU_HANDICAP);
        if let Some(gpu) = self.gpu_for(Work::ExactProducts, seconds) {
            return multiply_by_limbs(a, b, sum, |a, b, part| {
                self.matmul_on(gpu, a, b, part, wanted)
            });
        }
        let is_large = a.len().saturating_mul(b.ncols()) >= PARALLEL_WORK;
        let jobs = b
            .axis_chunks_iter(Axis(1), JOB_COLUMNS)
            .zip(sum.axis_chunks_iter_mut(Axis(1), JOB_COLUMNS));
        let run = |(b, sum)| {
            if wanted() {
                multiply(a, b, sum);
            }
        };
        match is_large {
            true => drop(self.on_all_cores(jobs, run)),
            false => jobs.for_each(run),
        }
        Ok(())
    }
}

/// An exact product through products of words, which `add_product` adds to its last argument.
pub(super) fn multiply_by_limbs(
    a: ArrayView2<'_, u64>,
    b: ArrayView2<'_, u64>,
    mut sum: ArrayViewMut2<'_, Wide>,
    add_product: impl Fn(
        ArrayView2<'_, u64>,
        ArrayView2<'_, u64>,
        ArrayViewMut2<'_, u64>,
    ) -> Result<(), GpuError>,
) -> Result<(), GpuError> {
    const SIZES: &str = "each buffer has the size of its matrix";
    let mut part = SecretWords::zeros(sum.len());
    for (a, b) in
        a.axis_chunks_iter(Axis(1), LIMB_TERMS).zip(b.axis_chunks_iter(Axis(0), LIMB_TERMS))
    {
        let [of_a, of_b] = [limbs(a), limbs(b)];
        for (i, j) in (0..LIMBS * LIMBS).map(|pair| (pair / LIMBS, pair % LIMBS)) {
            part.fill(0);
            add_product(
                ArrayView2::from_shape(a.dim(), &of_a[i]).expect(SIZES),
                ArrayView2::from_shape(b.dim(), &of_b[j]).expect(SIZES),
                ArrayViewMut2::from_shape(sum.dim(), &mut part).expect(SIZES),
            )?;
            for (sum, &part) in sum.iter_mut().zip(part.iter()) {
                *sum = sum.plus((i128::from(part as i64) as u128) << ((i + j) * LIMB_BITS));
            }
        }
    }
    Ok(())
}

/// The lowest first. Only the last is signed.
fn limbs(words: ArrayView2<'_, u64>) -> [SecretWords; LIMBS] {
    std::array::from_fn(|place| {
        let mask = if place + 1 == LIMBS { u64::MAX } else { (1 << LIMB_BITS) - 1 };
        let mut limbs = SecretWords::zeros(words.len());
        for (limb, &word) in limbs.iter_mut().zip(words) {
            *limb = (word as i64 >> (place * LIMB_BITS)) as u64 & mask;
        }
        limbs
    })
}

fn multiply(a: ArrayView2<'_, u64>, b: ArrayView2<'_, u64>, mut sum: ArrayViewMut2<'_, Wide>) {
    const ROWS: &str = "rows are contiguous";
    /// The steps of a panel, which stays in the first-level cache.
    const DEPTH: usize = 512;
    let mut packed =
        SecretVec::<[u64; COLUMNS]>::zeros(b.nrows().min(DEPTH) * b.ncols().div_ceil(COLUMNS));
    for (a, b) in a.axis_chunks_iter(Axis(1), DEPTH).zip(b.axis_chunks_iter(Axis(0), DEPTH)) {
        let depth = b.nrows();
        for (step, row) in b.rows().into_iter().enumerate() {
            for (panel, words) in row.to_slice().expect(ROWS).chunks(COLUMNS).enumerate() {
                packed[panel * depth + step]
                    .iter_mut()
                    .zip(words)
                    .for_each(|(to, word)| *to = *word);
            }
        }
        for (a, sum) in a.rows().into_iter().zip(sum.rows_mut()) {
            let (a, sum) = (a.to_slice().expect(ROWS), sum.into_slice().expect(ROWS));
            for (sum, panel) in sum.chunks_mut(COLUMNS).zip(packed.chunks_exact(depth)) {
                sum.iter_mut().zip(dots(a, panel)).for_each(|(sum, dot)| *sum = sum.plus(dot));
            }
        }
    }
}

#[inline(never)]
fn dots(row: &[u64], panel: &[[u64; COLUMNS]]) -> [u128; COLUMNS] {
    let mut sums = [0u128; COLUMNS];
    for (&x, ys) in row.iter().zip(panel) {
        for (sum, &y) in sums.iter_mut().zip(ys) {
            *sum = sum.wrapping_add(Wide::product(x, y));
        }
    }
    sums
}
