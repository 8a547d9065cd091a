//! Stands in for `gpu` in a build without that feature: no GPU is ever found.

use std::time::Duration;

use hushsum_core::encode::Encoder;
use hushsum_core::mask::Seed;
use hushsum_core::ring::Ring;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::{Dither, GpuError, Projection, Tally, Work};

pub const TILE_VALUES: usize = 1;

pub enum Accept {
    Hardware,
    Any,
}

pub enum Gpu {}

type Outcome<T = ()> = Result<T, GpuError>;

impl Gpu {
    pub fn open(_: Accept) -> Outcome<Self> {
        Err(GpuError::NotFound)
    }

    pub fn name(&self) -> &str {
        match *self {}
    }

    pub fn outruns(&self, _: Work, _: f64) -> bool {
        match *self {}
    }

    pub fn encode(
        &self,
        _: Ring,
        _: &Encoder,
        _: Option<Dither<'_>>,
        _: &[u8],
        _: &mut [u8],
    ) -> Outcome<Tally> {
        match *self {}
    }

    pub fn mask(&self, _: Ring, _: &[Seed], _: u32, _: &mut [u8], _: &dyn Fn(u64)) -> Outcome {
        match *self {}
    }

    pub fn add(&self, _: Ring, _: &mut [u8], _: &[u8]) -> Outcome {
        match *self {}
    }

    pub fn shares_at_once(&self, _: usize) -> usize {
        match *self {}
    }

    pub fn project(&self, _: &Seed, _: &[&[u8]], _: &mut [Projection]) -> Outcome {
        match *self {}
    }

    pub fn matmul_side(&self) -> usize {
        match *self {}
    }

    pub fn matmul(
        &self,
        _: ArrayView2<'_, u64>,
        _: ArrayView2<'_, u64>,
        _: ArrayViewMut2<'_, u64>,
    ) -> Outcome<Duration> {
        match *self {}
    }
}

pub fn contain<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    work()
}
