//! The masks of some reports, which may be under different ciphers.

use hushsum_core::mask::{Cipher, Seed};
use hushsum_core::report::ReportKeys;
use hushsum_core::ring::Ring;

use super::{Error, Task};
use crate::kernel::Kernels;

/// Their seeds, by cipher.
#[derive(Default)]
pub(super) struct Masks(Vec<(Cipher, Vec<Seed>)>);

impl Masks {
    pub fn of(cipher: Cipher, seeds: impl Iterator<Item = Seed>) -> Self {
        Self(vec![(cipher, seeds.collect())])
    }

    /// Takes the mask of the report that has these `keys`.
    pub fn push(&mut self, keys: &ReportKeys<'_>) {
        let known = self.0.iter().position(|(cipher, _)| *cipher == keys.cipher());
        let at = known.unwrap_or_else(|| {
            self.0.push((keys.cipher(), Vec::new()));
            self.0.len() - 1
        });
        let seeds = &mut self.0[at].1;
        // Left to grow by itself, the vector would leave its old seeds unwiped.
        if seeds.len() == seeds.capacity() {
            let mut larger = Vec::with_capacity(2 * seeds.len() + 16);
            larger.extend_from_slice(seeds);
            *seeds = larger;
        }
        seeds.push(keys.vector_seed());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds them all to `words`, from block `first` on.
    pub fn add_to(
        &self,
        ring: Ring,
        first: u32,
        words: &mut [u8],
        kernels: &Kernels,
    ) -> Result<(), Error> {
        for (cipher, seeds) in &self.0 {
            kernels.mask_with(*cipher, ring, seeds, first, words)?;
        }
        Ok(())
    }

    /// The same for a block or two, where a kernel would make a whole tile.
    pub fn add_to_few(&self, ring: Ring, first: u32, words: &mut [u8]) {
        for (cipher, seeds) in &self.0 {
            seeds.iter().for_each(|seed| cipher.add_mask(seed, ring, first, words));
        }
    }
}

impl Task {
    /// No message names a report's cipher: it is the one under which the report's `keys` make a right tag.
    pub(super) fn find_cipher<'a>(
        &self,
        keys: impl Fn() -> ReportKeys<'a>,
        is_right: impl Fn(&ReportKeys<'_>) -> bool,
    ) -> Option<ReportKeys<'a>> {
        let allowed = Cipher::ALL.iter().filter(|&&cipher| self.core().allows(cipher));
        allowed.map(|&cipher| keys().under(cipher)).find(is_right)
    }
}
