//! The dealer's side of a comparison.

use bytemuck::{cast_slice, cast_slice_mut};
use hushsum_core::ring::Element;

use super::{
    Comparison, FLIP, FLIP_WORDS, MASK, MASK_BITS, Outcome, bit, bit_slice, merge_streams,
    triples_mut,
};
use crate::kernel::{Plane, Planes, SecretWords};
use crate::mpc::Error;
use crate::mpc::protocol::{Corrections, Randomness, chunks};

impl Comparison {
    pub fn deal(
        self,
        step: u32,
        randomness: &Randomness<'_>,
        corrections: &mut Corrections<'_>,
    ) -> Result<(), Error> {
        match step {
            0 => self.deal_digits(randomness, corrections),
            _ if step + 1 < self.rounds() => self.deal_merges(step - 1, randomness, corrections),
            _ => self.deal_flips(randomness, corrections),
        }
    }

    fn deal_digits(
        self,
        randomness: &Randomness<'_>,
        corrections: &mut Corrections<'_>,
    ) -> Result<(), Error> {
        let (mut masks, mut others) = (randomness.stream(MASK), randomness.others(MASK_BITS));
        for len in chunks(self.len) {
            let sliced = bit_slice(randomness.kernels, &masks.take(len));
            let mut dealt = SecretWords::zeros(sliced.len() / 64 * self.dealt_planes());
            let groups =
                cast_slice_mut::<_, Plane>(&mut dealt).chunks_exact_mut(self.dealt_planes());
            for (dealt, r) in groups.zip(cast_slice::<_, Planes>(&sliced)) {
                let (digits, top) = dealt.as_chunks_mut();
                for (digit, &[low, high]) in digits.iter_mut().zip(r.as_chunks().0) {
                    *digit = [low, high, low & high];
                }
                top[0] = r[2 * self.digits];
            }
            corrections.share_bits(&mut others, &mut dealt)?;
        }
        Ok(())
    }

    fn deal_merges(
        self,
        level: u32,
        randomness: &Randomness<'_>,
        corrections: &mut Corrections<'_>,
    ) -> Result<(), Error> {
        let [masks, products] = merge_streams(level);
        let (mut masks, mut others) = (randomness.stream(masks), randomness.others(products));
        for words in chunks(self.words(self.spans(level) / 2)) {
            let (mut masks, mut dealt) =
                (masks.take_bits(3 * words), SecretWords::zeros(2 * words));
            let products = cast_slice_mut::<_, [Plane; 2]>(&mut dealt).iter_mut();
            for (products, &mut [a, b, c]) in products.zip(triples_mut(&mut masks)) {
                *products = [a & b, a & c];
            }
            corrections.share_bits(&mut others, &mut dealt)?;
        }
        Ok(())
    }

    fn deal_flips(
        self,
        randomness: &Randomness<'_>,
        corrections: &mut Corrections<'_>,
    ) -> Result<(), Error> {
        let (mut masks, mut flips) = (randomness.stream(MASK), randomness.stream(FLIP));
        let mut others = randomness.others(FLIP_WORDS);
        for len in chunks(self.len) {
            let flips = flips.take_bits(len.div_ceil(Plane::VALUES) * Plane::WORDS);
            let flips = (0..len).map(|index| bit(cast_slice(&flips), index));
            let mut dealt = SecretWords::zeros(self.flip_words() * len);
            if self.outcome == Outcome::IsNegative {
                dealt.iter_mut().zip(flips).for_each(|(word, s)| *word = s);
            } else {
                let (masks, pairs) = (masks.take(len), dealt.as_chunks_mut().0.iter_mut());
                for ((pair, s), &r) in pairs.zip(flips).zip(masks.iter()) {
                    // A product of ring elements, which the compiler cannot turn into a branch.
                    *pair = [s, (Element::new(s) * Element::new(r)).word()];
                }
            }
            corrections.share(&mut others, &mut dealt)?;
        }
        Ok(())
    }
}
