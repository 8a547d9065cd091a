//! The operations that both `hushsum-core` and the kernels have.

use hushsum_core::dtype::DType;
use hushsum_core::encode::{Encoder, Scale};
use hushsum_core::mask::{Cipher, Seed};
use hushsum_core::ring::{Element, Ring, Word};
use hushsum_core::{Bound, Error};
use serde::Deserialize;
use serde_json::json;

use super::Engine;
use super::forms::{Hex, Key, Named, Outcome, elements, hex_of, in_ring, numbers};
use crate::kernel::Dither;

#[derive(Deserialize)]
pub struct Vectors {
    ring: Named<Ring>,
    a: Hex,
    b: Hex,
}

pub fn ring(Vectors { ring: Named(ring), a, b }: Vectors, engine: Engine<'_>) -> Outcome {
    fn pairwise<W: Word>(a: &[u8], b: &[u8]) -> [String; 2] {
        let pairs = || elements::<W>(a).into_iter().zip(elements(b));
        [hex_of(pairs().map(|(a, b)| a - b)), hex_of(pairs().map(|(a, b)| a * b))]
    }
    let (mut sum, mut negation) = (a.to_vec(), a.to_vec());
    match engine {
        Engine::Core => ring.add(&mut sum, &b),
        Engine::Kernels(kernels) => kernels.add(ring, &mut sum, &[&b])?,
    }
    ring.negate(&mut negation);
    let [difference, product] = in_ring!(ring, pairwise(&a, &b));
    let [sum, negation] = [sum, negation].map(hex::encode);
    Ok(json!({ "sum": sum, "difference": difference, "product": product, "negation": negation }))
}

#[derive(Deserialize)]
pub struct Matrices {
    rows: usize,
    inner: usize,
    columns: usize,
    a: Hex,
    b: Hex,
}

pub fn matmul(Matrices { rows, inner, columns, a, b }: Matrices, engine: Engine<'_>) -> Outcome {
    let ([a, b], mut product) =
        ([a, b].map(|bytes| Vec::from_iter(numbers(&bytes, 8))), vec![0; rows * columns]);
    if [a.len(), b.len()] != [rows * inner, inner * columns] {
        return Err(Error::Length.into());
    }
    match engine {
        Engine::Kernels(kernels) => kernels.matmul([rows, inner, columns], &a, &b, &mut product)?,
        Engine::Core => {
            for (at, sum) in product.iter_mut().enumerate() {
                let term = |k| {
                    Element::new(a[at / columns * inner + k])
                        * Element::new(b[k * columns + at % columns])
                };
                *sum = (0..inner).fold(Element::default(), |sum, k| sum + term(k)).word();
            }
        }
    }
    Ok(json!({ "product": hex_of(product.into_iter().map(Element::new)) }))
}

#[derive(Deserialize)]
pub struct Masking {
    ring: Named<Ring>,
    seeds: Vec<Key>,
    vector: Hex,
}

pub fn mask(
    cipher: Cipher,
    Masking { ring: Named(ring), seeds, vector: Hex(mut vector) }: Masking,
    engine: Engine<'_>,
) -> Outcome {
    let seeds = Vec::from_iter(seeds.iter().map(|seed| Seed::from_bytes(seed.0)));
    match engine {
        Engine::Core => seeds.iter().for_each(|seed| cipher.add_mask(seed, ring, 0, &mut vector)),
        Engine::Kernels(kernels) => kernels.mask_with(cipher, ring, &seeds, 0, &mut vector)?,
    }
    Ok(json!({ "vector": hex::encode(vector) }))
}

#[derive(Deserialize)]
pub struct Encoding {
    ring: Named<Ring>,
    dtype: Named<DType>,
    values: Hex,
    prescale: i16,
    clip: Hex<[u8; 4]>,
    frac_bits: i16,
    weight: Option<u32>,
    rounding_seed: Option<Key>,
}

pub fn encode(case: Encoding, engine: Engine<'_>) -> Outcome {
    let Encoding { ring: Named(ring), dtype: Named(dtype), values, .. } = case;
    let scale = Scale::new(dtype, case.prescale, Bound::try_from(*case.clip)?, case.frac_bits);
    let (encoder, seed) =
        (Encoder::new(scale, case.weight), case.rounding_seed.map(|seed| Seed::from_bytes(*seed)));
    let len = values.len() / dtype.bytes();
    let (mut words, mut clipped, mut not_finite) = (vec![0; len * ring.bytes()], 0, 0);
    if let Engine::Kernels(kernels) = engine {
        let dither = seed.as_ref().map(|seed| Dither { seed, first: 0 });
        let tally = kernels.encode(ring, &encoder, dither, &values, &mut words)?;
        (clipped, not_finite) = (tally.clipped, tally.not_finite);
    } else {
        let mut dithers = vec![0; 4 * len];
        seed.iter().for_each(|seed| seed.add_mask(Ring::Z32, 0, &mut dithers));
        let given = numbers(&values, dtype.bytes()).zip(numbers(&dithers, 4));
        for (word, (bits, dither)) in words.chunks_mut(ring.bytes()).zip(given) {
            let encoded = encoder.encode(bits, seed.is_some().then_some(dither as u32));
            word.copy_from_slice(&encoded.word.to_le_bytes()[..ring.bytes()]);
            clipped += u64::from(encoded.clipped.unwrap_u8());
            not_finite += u64::from((!encoded.finite).unwrap_u8());
        }
    }
    if not_finite != 0 {
        return Err(Error::NotFinite.into());
    }
    Ok(json!({ "words": hex::encode(words), "clipped": clipped }))
}
