//! The dealer of norm checks, who learns only how many reports there are.

use hkdf::Hkdf;
use hushsum_core::mask::Seed;
use hushsum_core::wire::Digest;
use hushsum_core::{MAX_PARTIES, MIN_PARTIES};
use rand::CryptoRng;
use sha2::Sha256;

use super::{Deal, MAX_REPORTS, Material, Order};
use crate::kernel::{Kernels, SecretVec};

/// Answers each aggregator by itself, and keeps nothing: all shares derive from the order, which
/// holds everyone's fresh nonce, and from a secret that ends with this value.
#[derive(Debug)]
pub struct Dealer(Seed);

impl Dealer {
    /// Draws its secret.
    pub fn new(rng: &mut impl CryptoRng) -> Self {
        Self(Seed::random(rng))
    }

    /// The share of the party with `identity`, which the transport must have authenticated. `None`
    /// unless the order has 2 to 4 parties, that one exactly once, and 1 to [`MAX_REPORTS`] reports.
    pub fn deal(&self, order: &Order, identity: &[u8; 32], kernels: &Kernels) -> Option<Deal> {
        let (parties, reports) = (order.parties.len(), order.reports as usize);
        let mut seats = (0..parties).filter(|&seat| order.parties[seat].0 == *identity);
        let (Some(seat), None, MIN_PARTIES..=MAX_PARTIES, 1..=MAX_REPORTS) =
            (seats.next(), seats.next(), parties, reports)
        else {
            return None;
        };
        let order = postcard::to_allocvec(order).expect("every list has a known length");
        let keys = Hkdf::<Sha256>::from_prk(self.0.expose()).expect("it is as long as a digest");
        let derive = |label: &[u8; 4], seat: usize| {
            let mut key = [0; 32];
            keys.expand_multi_info(&[label, &[seat as u8], &order], &mut key).expect("it is short");
            key
        };
        let seed = |seat| Seed::from_bytes(derive(b"seed", seat));
        let share = match seat + 1 < parties {
            true => seed(seat).expose().into(),
            false => {
                correction(&seed(seat), &Vec::from_iter((0..seat).map(seed)), reports, kernels)
            }
        };
        Some(Deal { name: Digest(derive(b"name", 0)), share })
    }
}

/// The last party's share, when the dealer draws from its `own` seed and the `others` have theirs.
pub fn correction(own: &Seed, others: &[Seed], reports: usize, kernels: &Kernels) -> Vec<u8> {
    let mut materials = Material::expand(own, reports, kernels);
    materials.iter_mut().for_each(Material::correlate);
    for seed in others {
        let shares = Material::expand(seed, reports, kernels);
        materials.iter_mut().zip(&*shares).for_each(|(material, share)| material.subtract(share));
    }
    materials.bytes().into()
}

impl Material {
    pub(super) fn expand(seed: &Seed, reports: usize, kernels: &Kernels) -> SecretVec<Self> {
        let mut materials = SecretVec::<Self>::zeros(reports);
        kernels.add_masks_from(
            std::slice::from_ref(seed),
            0,
            bytemuck::cast_slice_mut(&mut materials),
        );
        materials
    }

    /// Overwrites each word that is not random with what it should be.
    fn correlate(&mut self) {
        self.sum_of_squares = 0;
        for lift in &mut self.lifts {
            let mask = u64::from(lift.mask as u32);
            // Hidden from the compiler, so that the product with it cannot become a branch.
            let top_bit = std::hint::black_box(mask >> 31);
            (lift.mask, lift.top_bit) = (mask.into(), top_bit.into());
            lift.top_bit_times_mask = top_bit.wrapping_mul(mask).into();
            self.sum_of_squares = self.sum_of_squares.wrapping_add(mask.wrapping_mul(mask).into());
        }
        self.mask_bits = self.mask;
        for merge in &mut self.merges {
            let [first, second, third] = merge.masks;
            merge.products = [first & second, first & third];
        }
    }
}
