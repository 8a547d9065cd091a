//! Fixed-point numbers, their shares, and the Beaver steps with every party in turn.

use std::num::NonZeroU64;

use hushsum_core::dtype::{DType, Float};
use hushsum_core::mask::Seed;
use hushsum_core::mpc::{self, Divisor, Draw, Product, Seat, Tape, Triple, Truncation};
use hushsum_core::ring::{Element, Ring, Word};
use hushsum_core::{Bound, Error, share};
use serde::Deserialize;
use serde_json::json;

use super::forms::{Hex, Key, Named, Outcome, Refusal, elements, hex_of, in_ring, values};

#[derive(Deserialize)]
pub struct Numbers {
    dtype: Named<DType>,
    values: Hex,
    frac_bits: u8,
    bound: Hex<[u8; 4]>,
}

pub fn fixed(case: Numbers) -> Outcome {
    let (bound, len) = (Bound::try_from(*case.bound)?, case.values.len() / case.dtype.0.bytes());
    let mut words = vec![Element::default(); len];
    match case.dtype.0 {
        DType::F32 => {
            mpc::fixed::encode(&values::<f32>(&case.values), case.frac_bits, bound, &mut words)
        }
        _ => mpc::fixed::encode(&values::<f64>(&case.values), case.frac_bits, bound, &mut words),
    }?;
    Ok(json!({ "words": hex_of(words) }))
}

#[derive(Deserialize)]
pub struct Words {
    dtype: Named<DType>,
    words: Hex,
    frac_bits: u8,
}

pub fn unfixed(case: Words) -> Outcome {
    fn decode<F: Float + bytemuck::Pod>(case: &Words) -> Outcome {
        let mut values = vec![F::default(); case.words.len() / 8];
        mpc::fixed::decode(&elements(&case.words), case.frac_bits, &mut values)?;
        Ok(json!({ "values": hex::encode(bytemuck::cast_slice(&values)) }))
    }
    if case.dtype.0 == DType::F32 { decode::<f32>(&case) } else { decode::<f64>(&case) }
}

#[derive(Deserialize)]
pub struct Sharing {
    ring: Named<Ring>,
    secret: Hex,
    seeds: Vec<Key>,
}

pub fn share(case: Sharing) -> Outcome {
    fn split<W: Word>(case: &Sharing) -> Outcome {
        let seeds = Vec::from_iter(case.seeds.iter().map(|seed| Seed::from_bytes(seed.0)));
        let mut shares = vec![elements::<W>(&case.secret); 1 + seeds.len()];
        share::split_with_seeds(&mut shares[0], &seeds)?;
        shares[1..].iter_mut().zip(&seeds).for_each(|(words, seed)| share::expand(seed, words));
        Ok(json!({ "shares": Vec::from_iter(shares.into_iter().map(hex_of)) }))
    }
    in_ring!(case.ring.0, split(&case))
}

/// What a product and a division share.
#[derive(Deserialize)]
pub struct Joint<Sizes> {
    ring: Named<Ring>,
    seeds: Vec<Key>,
    operation: u32,
    x: Vec<Hex>,
    #[serde(flatten)]
    sizes: Sizes,
}

#[derive(Deserialize)]
pub struct Factor {
    rows: usize,
    inner: usize,
    columns: usize,
    y: Vec<Hex>,
}

pub fn product(case: Joint<Factor>) -> Outcome {
    fn multiply<W: Word>(case: &Joint<Factor>) -> Outcome {
        let product = match case.sizes {
            Factor { rows, inner: 0, columns, .. } => Product::Elementwise { len: rows * columns },
            Factor { rows, inner, columns, .. } => Product::Matrix { rows, inner, columns },
        };
        let [x_len, y_len, len] = product.lengths();
        case.transcript::<W, _>(
            [x_len + y_len, len, len],
            |draws, correction| Triple::<W>::deal(draws, product, correction),
            |draw, seat, x, opening| {
                let y = case.sizes.y.get(seat.index()).ok_or(Error::Length)?;
                Triple::new(draw, seat, product).mask(x, &elements(y), opening)
            },
            mpc::MaskedTriple::combine,
        )
    }
    in_ring!(case.ring.0, multiply(&case))
}

#[derive(Deserialize)]
pub struct Denominator {
    divisor: Hex<[u8; 8]>,
}

pub fn division(case: Joint<Denominator>) -> Outcome {
    fn divide<W: Word>(case: &Joint<Denominator>) -> Outcome {
        let divisor = NonZeroU64::new(u64::from_le_bytes(*case.sizes.divisor));
        let divisor = Divisor::new(divisor.ok_or_else(|| Refusal("divisor".into()))?);
        let len = case.x.first().map_or(0, |x| x.len() / size_of::<W>());
        case.transcript::<W, _>(
            [len, 2 * len, len],
            |draws, correction| Truncation::<W>::deal(draws, divisor, correction),
            |draw, seat, x, opening| Truncation::new(draw, seat, divisor).mask(x, opening),
            mpc::MaskedTruncation::combine,
        )
    }
    in_ring!(case.ring.0, divide(&case))
}

/// Each party's draw for this operation.
pub fn draws(seeds: &[Key], operation: u32) -> Result<Vec<Draw>, Error> {
    let draw = |seed: &Key| {
        let mut tape = Tape::new(Seed::from_bytes(seed.0));
        (0..operation).try_for_each(|_| tape.draw().map(drop)).and_then(|()| tape.draw())
    };
    seeds.iter().map(draw).collect()
}

impl<Sizes> Joint<Sizes> {
    /// Takes the words in an opening, the correction and a result.
    fn transcript<W: Word, Masked>(
        &self,
        [opening_len, correction_len, len]: [usize; 3],
        deal: impl Fn(&[Draw], &mut [u8]) -> Result<(), Error>,
        mask: impl Fn(Draw, Seat, &[Element<W>], &mut [u8]) -> Result<Masked, Error>,
        combine: impl Fn(Masked, &[u8], &[u8], &mut [Element<W>]) -> Result<(), Error>,
    ) -> Outcome {
        let [mut opened, mut correction] =
            [opening_len, correction_len].map(|len| vec![0; len * size_of::<W>()]);
        deal(&draws(&self.seeds, self.operation)?, &mut correction)?;
        let (mut openings, mut waiting, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for (index, draw) in draws(&self.seeds, self.operation)?.into_iter().enumerate() {
            let (seat, mut opening) = (Seat::new(index, self.seeds.len())?, vec![0; opened.len()]);
            let x = elements(self.x.get(index).ok_or(Error::Length)?);
            waiting.push((seat, mask(draw, seat, &x, &mut opening)?));
            mpc::open::<W>(&mut opened, &opening)?;
            openings.push(hex::encode(opening));
        }
        for (seat, masked) in waiting {
            let mut result = vec![Element::default(); len];
            combine(masked, &opened, if seat.is_last() { &correction } else { &[] }, &mut result)?;
            results.push(hex_of(result));
        }
        Ok(
            json!({ "correction": hex::encode(correction), "openings": openings, "results": results }),
        )
    }
}
