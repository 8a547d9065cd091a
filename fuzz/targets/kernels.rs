//! The kernels of every instruction set that this CPU has, against `hushsum-core`.

#![no_main]

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use hushsum_core::Bound;
use hushsum_core::dtype::DType;
use hushsum_core::encode::{Encoder, Scale};
use hushsum_core::mask::{Cipher, Seed};
use hushsum_core::report::{Part, SegmentKey};
use hushsum_core::ring::Ring;
use hushsum_engine::kernel::{Backend, Dither, Isa, Kernels, Options, Tally};
use hushsum_fuzz::pick;

static CPUS: LazyLock<Vec<Kernels>> = LazyLock::new(|| {
    let options =
        |isa| Options { backend: Backend::Cpu, threads: NonZeroUsize::new(1), isa: Some(isa) };
    Isa::available().map(|isa| Kernels::new(options(isa)).unwrap()).collect()
});

#[derive(Arbitrary, Debug)]
enum Work {
    Mask { seeds: u8, key: [u8; 32] },
    Add { piece: u8 },
    Tags { key: [u8; 32], first: u16, size: u16 },
    Encode(Encoding),
    Matmul([u8; 3]),
    Project { shares: u8, key: [u8; 32] },
    Aes { seeds: u8, key: [u8; 32], first: u32 },
}

#[derive(Arbitrary, Debug)]
struct Encoding {
    dtype: u8,
    prescale: i16,
    clip: f32,
    spare_bits: u8,
    weight: Option<u32>,
    dither: Option<u8>,
}

libfuzzer_sys::fuzz_target!(|input: (u8, Work, u8, &[u8])| {
    let (ring, work, repeats, pattern) = input;
    // Repeats reach the wide loops from a short input. Whole words, and one byte out of line.
    let padded = [&[0], &pattern.repeat(1 + usize::from(repeats % 8))[..]].concat();
    let (ring, data) =
        (*pick(&Ring::ALL, ring).unwrap(), &padded[1..][..(padded.len() - 1) / 8 * 8]);
    match work {
        Work::Mask { seeds, key } => mask((Cipher::ChaCha20, 0), ring, seeds % 40, key, data),
        Work::Aes { seeds, key, first } => {
            mask((Cipher::Aes, first / 2), ring, seeds % 40, key, data)
        }
        Work::Add { piece } => add(ring, piece, data),
        Work::Tags { key, first, size } => {
            tags(key, first.into(), usize::from(size % 2048) + 1, &padded)
        }
        Work::Encode(encoding) => _ = encode(ring, encoding, data),
        Work::Matmul(shape) => matmul(shape.map(|size| usize::from(size % 40)), data),
        Work::Project { shares, key } => project(usize::from(shares % 40), key, data),
    }
});

fn mask((cipher, first): (Cipher, u32), ring: Ring, count: u8, key: [u8; 32], vector: &[u8]) {
    let seeds = Vec::from_iter((0..count).map(|i| Seed::from_bytes(key.map(|byte| byte ^ i))));
    let mut expected = vector.to_vec();
    seeds.iter().for_each(|seed| cipher.add_mask(seed, ring, first, &mut expected));
    for kernels in &*CPUS {
        let mut found = vector.to_vec();
        kernels.mask_with(cipher, ring, &seeds, first, &mut found).unwrap();
        assert_eq!(found, expected, "{}", kernels.isa());
    }
}

fn add(ring: Ring, piece: u8, addend: &[u8]) {
    let start = Vec::from_iter(addend.iter().rev().copied());
    let pieces = Vec::from_iter(addend.chunks((usize::from(piece) + 1) * ring.bytes()));
    let mut expected = start.clone();
    ring.add(&mut expected, addend);
    for kernels in &*CPUS {
        let mut found = start.clone();
        kernels.add(ring, &mut found, &pieces).unwrap();
        assert_eq!(found, expected, "{}", kernels.isa());
    }
}

fn tags(key: [u8; 32], first: u32, size: usize, data: &[u8]) {
    let (key, segments) = (SegmentKey::from_bytes(key), Vec::from_iter(data.chunks(size).take(40)));
    let tag = |(index, bytes): (u32, &&[u8])| key.one_time(Part::Segment(index)).tag(bytes).0;
    let expected = Vec::from_iter((first..).zip(&segments).map(tag));
    for kernels in &*CPUS {
        let found = Vec::from_iter(kernels.tags(&key, first, &segments).iter().map(|tag| tag.0));
        assert_eq!(found, expected, "{}", kernels.isa());
    }
}

fn encode(ring: Ring, encoding: Encoding, values: &[u8]) -> Option<()> {
    let Encoding { dtype, prescale, clip, spare_bits, weight, dither } = encoding;
    let (dtype, clip) = (*pick(&DType::ALL, dtype)?, Bound::new(clip).ok()?);
    let most = clip.most_frac_bits(weight.unwrap_or(1).max(1), ring.max_magnitude())?;
    // A task's prescale and a round's shift reach no further.
    let scale = Scale::new(dtype, prescale % (4096 + 128), clip, most - i16::from(spare_bits % 64));
    let (encoder, seed) = (Encoder::new(scale, weight), Seed::from_bytes([1; 32]));
    let first = usize::from(dither.unwrap_or(0));
    let mut random = vec![0; 4 * (first + values.len() / dtype.bytes())];
    seed.add_mask(Ring::Z32, 0, &mut random);

    let (mut expected, mut tally) = (Vec::new(), Tally::default());
    for (value, &random) in values.chunks(dtype.bytes()).zip(&random.as_chunks().0[first..]) {
        let bits = value.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
        let encoded = encoder.encode(bits, dither.map(|_| u32::from_le_bytes(random)));
        expected.extend_from_slice(&encoded.word.to_le_bytes()[..ring.bytes()]);
        tally.clipped += u64::from(bool::from(encoded.clipped));
        tally.not_finite += u64::from(!bool::from(encoded.finite));
    }
    let dither = dither.map(|first| Dither { seed: &seed, first: first.into() });
    for kernels in &*CPUS {
        let mut words = vec![0; expected.len()];
        let found = kernels.encode(ring, &encoder, dither, values, &mut words).unwrap();
        assert_eq!((&words, found), (&expected, tally), "{}", kernels.isa());
    }
    Some(())
}

fn matmul(shape @ [rows, inner, columns]: [usize; 3], data: &[u8]) {
    let words = data.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let mut words = words.chain([u64::MAX]).cycle();
    let [a, b, start] = [rows * inner, inner * columns, rows * columns]
        .map(|len| Vec::from_iter(words.by_ref().take(len)));
    let expected = Vec::from_iter((0..rows * columns).map(|at| {
        let term =
            |k: usize| a[at / columns * inner + k].wrapping_mul(b[k * columns + at % columns]);
        (0..inner).map(term).fold(start[at], u64::wrapping_add)
    }));
    for kernels in &*CPUS {
        let mut found = start.clone();
        kernels.matmul(shape, &a, &b, &mut found).unwrap();
        assert_eq!(found, expected, "{}", kernels.isa());
    }
}

fn project(count: usize, key: [u8; 32], data: &[u8]) {
    let (seed, values) = (Seed::from_bytes(key), (data.len().saturating_sub(count) / 4).min(50));
    let shares =
        Vec::from_iter((0..count.min(data.len())).map(|start| &data[start..][..4 * values]));
    let mut matrix = vec![0; 256 * values.div_ceil(4)];
    seed.add_mask(Ring::Z32, 0, &mut matrix);
    let row = |share: &[u8], row: usize| {
        let term = |(column, &word): (usize, &[u8; 4])| {
            let bits = u32::from(matrix[256 * (column / 4) + row]) >> (2 * (column % 4));
            (bits & 1).wrapping_sub(bits >> 1 & 1).wrapping_mul(u32::from_le_bytes(word))
        };
        share.as_chunks().0.iter().enumerate().map(term).fold(0, u32::wrapping_add)
    };
    let expected =
        Vec::from_iter(shares.iter().map(|share| std::array::from_fn(|i| row(share, i))));
    for kernels in &*CPUS {
        assert_eq!(*kernels.project(&seed, &shares).unwrap(), expected, "{}", kernels.isa());
    }
}
