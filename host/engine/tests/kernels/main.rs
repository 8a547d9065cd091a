//! Every back end against `hushsum_core`, bit for bit.

mod vectors;

use std::num::NonZeroUsize;

use hushsum_core::Bound;
use hushsum_core::dtype::DType;
use hushsum_core::encode::{Encoder, Scale};
use hushsum_core::mask::{Cipher, Seed};
use hushsum_core::report::{Part, SegmentKey};
use hushsum_core::ring::{Element, Ring};
use hushsum_engine::kernel::{Backend, Dither, Isa, Kernels, Options, Tally};
use rand::rngs::ChaCha8Rng;
use rand::{Rng, RngExt, SeedableRng};

fn cpus() -> Vec<Kernels> {
    let options = |isa, threads| Options {
        backend: Backend::Cpu,
        threads: NonZeroUsize::new(threads),
        isa: Some(isa),
    };
    Isa::available()
        .flat_map(|isa| [1, 3].map(|threads| Kernels::new(options(isa, threads)).unwrap()))
        .collect()
}

fn gpu() -> Vec<Kernels> {
    vec![Kernels::new(Options { backend: Backend::Gpu, ..Options::default() }).unwrap()]
}

fn name(kernels: &Kernels) -> String {
    kernels.gpu_name().map_or(format!("{} x{}", kernels.isa(), kernels.threads()), String::from)
}

/// Lengths on both sides of each power of two up to `max`, which covers every vector width,
/// block, tile, job and workgroup.
fn lengths(max: usize) -> impl Iterator<Item = usize> {
    (0..=5).chain((3..=max.ilog2()).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]))
}

fn bytes(rng: &mut ChaCha8Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill_bytes(&mut bytes);
    bytes
}

fn check_mask(backends: &[Kernels], ring: Ring, seeds: usize, values: usize) {
    check_mask_from(backends, (Cipher::ChaCha20, 0), ring, seeds, values);
}

fn check_mask_from(
    backends: &[Kernels],
    (cipher, first): (Cipher, u32),
    ring: Ring,
    seeds: usize,
    values: usize,
) {
    let rng = &mut ChaCha8Rng::seed_from_u64((seeds + values) as u64);
    let seeds: Vec<_> = (0..seeds).map(|_| Seed::random(rng)).collect();
    // One byte in, so that nothing is aligned.
    let start = bytes(rng, 1 + values * ring.bytes());
    let mut expected = start.clone();
    seeds.iter().for_each(|seed| cipher.add_mask(seed, ring, first, &mut expected[1..]));
    for kernels in backends {
        let mut vector = start.clone();
        kernels.mask_with(cipher, ring, &seeds, first, &mut vector[1..]).unwrap();
        assert!(
            vector == expected,
            "{}: {ring:?}, {} seeds of {values} from block {first}",
            name(kernels),
            seeds.len()
        );
    }
}

fn mask_matches(backends: &[Kernels]) {
    for ring in Ring::ALL {
        lengths(1 << 16).for_each(|values| check_mask(backends, ring, 3, values));
        lengths(512).for_each(|seeds| check_mask(backends, ring, seeds, 37));
        check_mask(backends, ring, 600, 1000);
        check_mask(backends, ring, 30, 50_001);
    }
}

fn check_add(backends: &[Kernels], ring: Ring, values: usize, piece: usize) {
    let rng = &mut ChaCha8Rng::seed_from_u64(values as u64);
    let (start, addend) = (bytes(rng, values * ring.bytes()), bytes(rng, values * ring.bytes()));
    let mut expected = start.clone();
    ring.add(&mut expected, &addend);
    for kernels in backends {
        let mut sum = start.clone();
        kernels.add(ring, &mut sum, &addend.chunks(piece).collect::<Vec<_>>()).unwrap();
        assert!(sum == expected, "{}: {ring:?}, {values} values", name(kernels));
    }
}

fn add_matches(backends: &[Kernels]) {
    for ring in Ring::ALL {
        lengths(1 << 12).for_each(|values| check_add(backends, ring, values, 192));
        // Enough for the portable path to use its threads.
        check_add(backends, ring, 1_500_001, 4096);
        check_add(backends, ring, 1_500_001, usize::MAX);
    }
}

/// Random bits seldom hit anything of note, so most values here sit at the clip edge, at the
/// ends of the format, or in range with a short mantissa, which makes ties.
fn telling_value(rng: &mut ChaCha8Rng, scale: &Scale) -> u64 {
    let dtype = scale.dtype;
    let nudge = rng.random_range(-2..=2);
    let in_range = match dtype.fraction_bits() {
        Some(bits) => scale
            .max_unclipped
            .saturating_sub(rng.random_range(0..72 << bits) >> rng.random_range(0..6)),
        None => rng.random_range(0..=scale.max_unclipped) >> rng.random_range(0..40),
    };
    let magnitude = match rng.random_range(0..10) {
        0 => rng.random(),
        1 => scale.max_unclipped.wrapping_add_signed(nudge),
        2 => dtype.max_finite().wrapping_add_signed(nudge),
        3 => rng.random::<u64>() >> rng.random_range(40..64),
        4 | 5 => in_range,
        6 => in_range & u64::MAX << rng.random_range(0..8 * dtype.bytes()) | 1,
        _ => in_range & u64::MAX << rng.random_range(0..8 * dtype.bytes()),
    };
    let bits = match rng.random() {
        true if dtype.is_float() => magnitude ^ dtype.sign_bit(),
        true => magnitude.wrapping_neg(),
        false => magnitude,
    };
    bits & u64::MAX >> (64 - 8 * dtype.bytes())
}

fn check_encode(backends: &[Kernels], rng: &mut ChaCha8Rng, dtype: DType, ring: Ring, len: usize) {
    let clip = Bound::new([1.0, 0.1, 8191.0, 3e-20][rng.random_range(0..4)]).unwrap();
    let weight =
        [None, Some(0), Some(1), Some(3), Some(60_000), Some(u32::MAX)][rng.random_range(0..6)];
    let frac_bits = clip.most_frac_bits(weight.unwrap_or(1).max(1), ring.max_magnitude()).unwrap();
    let prescale = [0, -7, 12, -30, -62, 130, -140, 1050, -1020][rng.random_range(0..9)];
    let encoder = Encoder::new(
        Scale::new(dtype, prescale, clip, frac_bits - rng.random_range(0..12)),
        weight,
    );
    let (seed, first) = (Seed::random(rng), rng.random_range(0..40));
    let dither = rng.random_bool(0.4).then_some(Dither { seed: &seed, first });
    let mut random = vec![0; 4 * (first as usize + len)];
    seed.add_mask(Ring::Z32, 0, &mut random);

    let (mut values, mut expected, mut tally) = (vec![], Vec::<u8>::new(), Tally::default());
    for &random in &random.as_chunks().0[first as usize..] {
        let bits = telling_value(rng, encoder.scale());
        let encoded = encoder.encode(bits, dither.map(|_| u32::from_le_bytes(random)));
        values.extend(&bits.to_le_bytes()[..dtype.bytes()]);
        expected.extend(&encoded.word.to_le_bytes()[..ring.bytes()]);
        tally.clipped += u64::from(bool::from(encoded.clipped));
        tally.not_finite += u64::from(!bool::from(encoded.finite));
    }
    for kernels in backends {
        let mut words = vec![0xaa; expected.len()];
        let found = kernels.encode(ring, &encoder, dither, &values, &mut words).unwrap();
        let case = format!(
            "{}: {len} to {ring:?}, weight {weight:?}, {:?}",
            name(kernels),
            encoder.scale()
        );
        assert!(words == expected, "{case}");
        assert_eq!(found, tally, "{case}");
    }
}

fn encode_matches(backends: &[Kernels]) {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for ring in Ring::ALL {
        for dtype in DType::ALL {
            for len in lengths(1024).chain([1000; 20]) {
                check_encode(backends, rng, dtype, ring, len);
            }
        }
        for len in [16_383, 16_384, 16_385, 300_000, 300_001] {
            check_encode(backends, rng, DType::F32, ring, len);
        }
    }
}

#[test]
fn cpu_mask_matches_core() {
    mask_matches(&cpus());
}

#[test]
fn cpu_aes_mask_matches_core() {
    let backends = cpus();
    for ring in Ring::ALL {
        let check = |first, seeds, values| {
            check_mask_from(&backends, (Cipher::Aes, first), ring, seeds, values)
        };
        lengths(1 << 16).for_each(|values| check(0, 3, values));
        lengths(512).for_each(|seeds| check(0, seeds, 37));
        check(7, 30, 50_001);
        // Each start within a run of 256 counters, and a carry into each byte of a counter.
        (0..=64).for_each(|first| check(first, 2, 2100));
        [14, 22, 30].into_iter().for_each(|bits| check((1 << bits) - 70, 2, 5000));
    }
}

#[test]
fn cpu_add_matches_core() {
    add_matches(&cpus());
}

#[test]
fn cpu_encode_matches_core() {
    encode_matches(&cpus());
}

/// About one case in ten takes AVX2's encoder for `f32`.
#[test]
fn cpu_encode_matches_core_in_the_commonest_case() {
    let (backends, rng) = (cpus(), &mut ChaCha8Rng::seed_from_u64(3));
    (0..3000).for_each(|case| check_encode(&backends, rng, DType::F32, Ring::Z32, case % 499));
}

#[test]
fn cpu_tags_match_core() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    // Bytes of 0xff drive every limb to its largest.
    for data in [bytes(rng, (1 << 20) + 1), vec![0xff; (1 << 20) + 1], vec![0; (1 << 20) + 1]] {
        let key = SegmentKey::from_bytes(rng.random());
        // From 8 KiB on, a table takes whole strides of up to 1 KiB, and leaves a rest.
        let all = (0..800).chain(8150..9400).chain(lengths(1 << 20));
        let segments: Vec<_> = all.map(|len| &data[..len]).collect();
        let expected: Vec<_> = (7..)
            .zip(&segments)
            .map(|(i, bytes)| key.one_time(Part::Segment(i)).tag(bytes).0)
            .collect();
        for kernels in cpus() {
            let tags: Vec<_> = kernels.tags(&key, 7, &segments).iter().map(|tag| tag.0).collect();
            assert!(tags == expected, "{}", name(&kernels));
        }
    }
}

fn check_matmul(backends: &[Kernels], shape @ [rows, inner, columns]: [usize; 3]) {
    let rng = &mut ChaCha8Rng::seed_from_u64((rows + inner + columns) as u64);
    // Words of all ones make every carry ripple.
    let mut words =
        |len| (0..len).map(|_| if rng.random_ratio(1, 4) { !0 } else { rng.random() }).collect();
    let [a, b, start]: [Vec<u64>; 3] =
        [rows * inner, inner * columns, rows * columns].map(&mut words);
    let expected: Vec<u64> = (0..rows * columns)
        .map(|at| {
            let term = |k| {
                Element::new(a[at / columns * inner + k])
                    * Element::new(b[k * columns + at % columns])
            };
            (0..inner).map(term).fold(Element::new(start[at]), |sum, term| sum + term).word()
        })
        .collect();
    for kernels in backends {
        let mut sum = start.clone();
        kernels.matmul(shape, &a, &b, &mut sum).unwrap();
        assert!(sum == expected, "{}: {shape:?}", name(kernels));
    }
}

fn matmul_matches(backends: &[Kernels]) {
    for len in lengths(1 << 11).chain([6, 11, 12, 13, 95, 96, 97]) {
        for shape in [[len, 5, 19], [7, len, 19], [7, 5, len], [len, 9, 1], [1, len, 1]] {
            check_matmul(backends, shape);
        }
    }
    // Cut by rows and by columns among the threads, and past a tile of the GPU on every side.
    for shape in
        [[301, 300, 299], [100, 261, 1031], [4100, 70, 1], [1, 4100, 1030], [1030, 2, 4100]]
    {
        check_matmul(backends, shape);
    }
}

#[test]
fn cpu_matmul_matches_core() {
    matmul_matches(&cpus());
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_matmul_matches_core() {
    matmul_matches(&gpu());
}

#[test]
#[cfg(target_arch = "aarch64")]
fn cpu_has_neon() {
    assert_eq!(Kernels::default().isa().to_string(), "neon");
    let has_aes = std::arch::is_aarch64_feature_detected!("aes");
    assert_eq!(Kernels::default().faster_cipher() == Cipher::Aes, has_aes);
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_mask_matches_core() {
    mask_matches(&gpu());
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_add_matches_core() {
    add_matches(&gpu());
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_encode_matches_core() {
    encode_matches(&gpu());
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_takes_more_than_one_binding_or_dispatch_holds() {
    let gpu = gpu();
    let past_128_mib = (1 << 24) + 3;
    check_mask(&gpu, Ring::Z64, 2, past_128_mib);
    check_add(&gpu, Ring::Z64, past_128_mib, 1 << 20);
    for ring in Ring::ALL {
        check_mask(&gpu, ring, (1 << 18) + 17, 9);
    }
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    for _ in 0..4 {
        check_encode(&gpu, rng, DType::F64, Ring::Z16, (1 << 22) + 3);
    }
}

fn check_project(backends: &[Kernels], shares: usize, values: usize) {
    let rng = &mut ChaCha8Rng::seed_from_u64((shares + values) as u64);
    let (seed, mut matrix) = (Seed::random(rng), vec![0; 256 * values.div_ceil(4)]);
    seed.add_mask(Ring::Z32, 0, &mut matrix);
    let entry = |row: usize, column: usize| {
        let bits = u32::from(matrix[256 * (column / 4) + row]) >> (2 * (column % 4));
        (bits & 1).wrapping_sub(bits >> 1 & 1)
    };
    // Many shares repeat a few, so that the plain product stays quick. None is aligned.
    let distinct = Vec::from_iter(
        (0..shares.min(if values > 10_000 { 1 } else { 7 })).map(|_| bytes(rng, 1 + 4 * values)),
    );
    let products = Vec::from_iter(distinct.iter().map(|share| {
        let mut product = [0u32; 256];
        for (column, &word) in share[1..].as_chunks().0.iter().enumerate() {
            for (row, sum) in product.iter_mut().enumerate() {
                *sum = sum.wrapping_add(entry(row, column).wrapping_mul(u32::from_le_bytes(word)));
            }
        }
        product
    }));
    let all = Vec::from_iter(distinct.iter().map(|share| &share[1..]).cycle().take(shares));
    for kernels in backends {
        let found = kernels.project(&seed, &all).unwrap();
        assert!(
            found.iter().eq(products.iter().cycle().take(shares)),
            "{}: {shares} of {values}",
            name(kernels)
        );
    }
}

fn project_matches(backends: &[Kernels]) {
    lengths(1 << 11)
        .chain([11, 12, 13, 1535, 1536, 1537])
        .for_each(|values| check_project(backends, 3, values));
    lengths(1 << 7).for_each(|shares| check_project(backends, shares, 29));
    check_project(backends, 70, 9001);
}

#[test]
fn cpu_projection_matches_the_specification() {
    project_matches(&cpus());
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_projection_matches_the_specification() {
    project_matches(&gpu());
    // Past one dispatch's columns, and past its shares.
    check_project(&gpu(), 2, (1 << 18) + 5);
    check_project(&gpu(), (1 << 14) + 1, 5);
}
