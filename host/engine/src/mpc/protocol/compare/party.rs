//! A party's side of a comparison.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{
    Comparison, FLIP, FLIP_WORDS, MASK, MASK_BITS, Outcome, Purpose, bit, bit_slice, merge_streams,
    triples_mut,
};
use crate::kernel::{Plane, Planes, SecretWords};
use crate::mpc::Error;
use crate::mpc::exchange::Opening;
use crate::mpc::protocol::{CHUNK, Randomness, Step, Supply};

/// A party's state between rounds. Planes come group by group, for each 512 values.
struct Circuit<'a> {
    comparison: Comparison,
    randomness: Randomness<'a>,
    /// The opened `c`.
    masked: SecretWords,
    /// Shares of the sign but for the borrow.
    top: SecretWords,
    /// Shares of "less" and "equal" for each span of digits, the lowest first.
    spans: SecretWords,
}

impl Comparison {
    pub fn start(self, mut x: SecretWords, randomness: Randomness<'_>) -> Step<'_> {
        randomness.stream(MASK).add_to(&mut x);
        Step::open([Opening::sum(x)], move |[masked], supply| {
            let (top, spans) = (self.planes(1), self.planes(2 * self.digits));
            let mut circuit = Circuit { comparison: self, randomness, masked, top, spans };
            circuit.compare_digits(supply)?;
            Ok(circuit.merge(0))
        })
    }
}

impl<'a> Circuit<'a> {
    fn compare_digits(&mut self, supply: &mut Supply<'_>) -> Result<(), Error> {
        let (comparison, first) = (self.comparison, Plane([supply.first(); Plane::WORDS]));
        let (digits, dealt_planes) = (comparison.digits, comparison.dealt_planes());
        let mut stream = self.randomness.stream(MASK_BITS);
        let mut spans = cast_slice_mut::<_, [Plane; 2]>(&mut self.spans).chunks_exact_mut(digits);
        let mut tops = cast_slice_mut::<_, Plane>(&mut self.top).iter_mut();

        for masked in self.masked.chunks(CHUNK) {
            let sliced = bit_slice(self.randomness.kernels, masked);
            let mut dealt = SecretWords::zeros(sliced.len() / 64 * dealt_planes);
            supply.fill(&mut stream, &mut dealt)?;
            let dealt = cast_slice::<_, Plane>(&dealt).chunks_exact(dealt_planes);
            let groups = cast_slice::<_, Planes>(&sliced).iter().zip(dealt);
            for (((c, r), spans), top) in groups.zip(&mut spans).zip(&mut tops) {
                *top = r[3 * digits] ^ (first & c[2 * digits]);
                for ((span, c), r) in spans.iter_mut().zip(c.as_chunks().0).zip(r.as_chunks().0) {
                    *span = compare_digit(*c, *r, first);
                }
            }
        }
        Ok(())
    }

    fn merge(mut self, level: u32) -> Step<'a> {
        let (comparison, [masks, products]) = (self.comparison, merge_streams(level));
        let (count, merges) = (comparison.spans(level), comparison.spans(level) / 2);
        if merges == 0 {
            return self.select();
        }
        let mut opening = self.randomness.stream(masks).take(comparison.words(3 * merges));
        let groups = cast_slice::<_, [Plane; 2]>(&self.spans).chunks_exact(count);
        let pairs = groups.flat_map(|spans| spans.as_chunks().0);
        for (masked, &[[less, equal], [_, gate]]) in triples_mut(&mut opening).iter_mut().zip(pairs)
        {
            *masked = [masked[0] ^ gate, masked[1] ^ less, masked[2] ^ equal];
        }

        Step::open([Opening::bits(opening)], move |[opened], supply| {
            let masks = self.randomness.stream(masks).take(opened.len());
            let mut dealt = comparison.planes(2 * merges);
            supply.fill(&mut self.randomness.stream(products), &mut dealt)?;
            let first = Plane([supply.first(); Plane::WORDS]);
            let mut gates = (cast_slice::<_, [Plane; 3]>(&opened).iter())
                .zip(cast_slice::<_, [Plane; 3]>(&masks))
                .zip(cast_slice::<_, [Plane; 2]>(&dealt))
                .map(|((e, a), ab)| {
                    // Beaver's product again, of the first input with each of the others.
                    [1, 2].map(|i| ab[i - 1] ^ (e[0] & (a[i] ^ (first & e[i]))) ^ (a[0] & e[i]))
                });

            let mut merged = comparison.planes(2 * comparison.spans(level + 1));
            let groups = cast_slice::<_, [Plane; 2]>(&self.spans).chunks_exact(count);
            let pairs = groups.flat_map(|spans| spans.chunks(2));
            for (merged, pair) in cast_slice_mut::<_, [Plane; 2]>(&mut merged).iter_mut().zip(pairs)
            {
                *merged = match pair.get(1).and_then(|high| Some((high[0], gates.next()?))) {
                    Some((less_high, [less, equal])) => [less_high ^ less, equal],
                    None => pair[0],
                };
            }
            self.spans = merged;
            Ok(self.merge(level + 1))
        })
    }

    fn select(self) -> Step<'a> {
        let Self { comparison, randomness, mut masked, mut top, spans } = self;
        let borrows = cast_slice::<_, [Plane; 2]>(&spans).iter().map(|[less, _]| *less);
        for (sign, borrow) in cast_slice_mut::<_, Plane>(&mut top).iter_mut().zip(borrows) {
            *sign = *sign ^ borrow;
        }
        randomness.stream(FLIP).xor_into(&mut top);

        Step::open([Opening::bits(top)], move |[flipped], supply| {
            let (mut masks, mut stream) = (randomness.stream(MASK), randomness.stream(FLIP_WORDS));
            let (width, first) = (comparison.flip_words(), supply.first());
            let mut dealt = SecretWords::zeros(width * masked.len().min(CHUNK));
            let signs = cast_slice::<_, Plane>(&flipped).chunks(CHUNK / Plane::VALUES);
            let len = masked.len();
            if (comparison.outcome, comparison.purpose) == (Outcome::Relu, Purpose::Piece) {
                let mut both = SecretWords::zeros(2 * len);
                both[..len].copy_from_slice(&masked);
                masked = both;
            }
            let (values, flags) = masked.split_at_mut(len);
            let mut flags = flags.chunks_mut(CHUNK);
            for (words, flipped) in values.chunks_mut(CHUNK).zip(signs) {
                supply.fill(&mut stream, &mut dealt[..width * words.len()])?;
                // `if flipped { a } else { b }`: the bit is public, but no branch could predict it.
                let pick =
                    |index, a: u64, b: u64| b ^ (bit(flipped, index).wrapping_neg() & (a ^ b));
                let write_signs = |words: &mut [u64]| {
                    for (index, (word, &s)) in
                        words.iter_mut().zip(dealt.iter().step_by(width)).enumerate()
                    {
                        *word = pick(index, (first & 1).wrapping_sub(s), s);
                    }
                };
                if comparison.outcome == Outcome::IsNegative {
                    write_signs(words);
                    continue;
                }
                flags.next().into_iter().for_each(write_signs);
                let masks = masks.take(words.len());
                let shares = dealt.as_chunks().0.iter().zip(masks.iter());
                for (index, (c, (&[s, s_r], &r))) in words.iter_mut().zip(shares).enumerate() {
                    let (x, s_x) =
                        ((*c & first).wrapping_sub(r), c.wrapping_mul(s).wrapping_sub(s_r));
                    *c = pick(index, s_x, x.wrapping_sub(s_x));
                }
            }
            Ok(Step::Done(masked))
        })
    }
}

/// Shares of `c < r` and of `c == r`, for a public digit and a shared one.
fn compare_digit([c_low, c_high]: [Plane; 2], r: [Plane; 3], first: Plane) -> [Plane; 2] {
    let ([r_low, r_high, r_both], low_clear, high_clear) = (r, !c_low, !c_high);
    // r_low & (r_high == c_high)
    let tied = r_both ^ (high_clear & r_low);
    let less = (high_clear & r_high) ^ (low_clear & tied);
    [less, tied ^ (low_clear & (r_high ^ (first & high_clear)))]
}
