//! The CPU kernels under Valgrind. It hides AVX-512 and VAES, so those kernels are not covered.

use std::hint::black_box;

use hushsum_core::Bound;
use hushsum_core::dtype::DType;
use hushsum_core::encode::Scale;

use super::valgrind::{errors_in, expect_valgrind, secret};
use super::*;

fn encode(kernels: &Kernels) {
    let (seed, weight, len) = (&secret(Seed::from_bytes([1; 32]), 1)[0], secret(3, 1)[0], 301);
    for (dtype, ring) in
        DType::ALL.into_iter().flat_map(|dtype| Ring::ALL.map(|ring| (dtype, ring)))
    {
        for choice in 0..8 {
            let mut scale = Scale::new(dtype, 0, Bound::ONE, 8);
            if choice & 4 != 0 {
                // As a scale that follows.
                (scale.clip_mantissa, scale.max_unclipped) = (0, secret(scale.max_unclipped, 1)[0]);
            }
            let encoder = Encoder::new(scale, (choice & 1 != 0).then_some(weight));
            let dither = (choice & 2 != 0).then_some(Dither { seed, first: 5 });
            let (values, words) =
                (secret(1, len * dtype.bytes()), &mut vec![0; len * ring.bytes()]);
            black_box((kernels.encode(ring, &encoder, dither, &values, words).unwrap(), &words));
        }
    }
}

fn mask_and_add(kernels: &Kernels) {
    for (ring, seeds, len) in
        Ring::ALL.into_iter().flat_map(|ring| [(ring, 1, 5003), (ring, 37, 11)])
    {
        let mut vector = secret(1, len * ring.bytes());
        for &cipher in Cipher::ALL {
            kernels
                .mask_with(cipher, ring, &secret(Seed::from_bytes([1; 32]), seeds), 3, &mut vector)
                .unwrap();
        }
        kernels.add(ring, &mut vector, &[&secret(1, len * ring.bytes())]).unwrap();
        black_box(vector);
    }
}

fn tags(kernels: &Kernels) {
    let (key, bytes) = (secret(SegmentKey::from_bytes([1; 32]), 1), secret(1, 40_000));
    for size in [64, 4096, 20_000] {
        black_box(kernels.tags(&key[0], 0, &Vec::from_iter(bytes.chunks(size))));
    }
}

fn products_and_planes(kernels: &Kernels) {
    for shape @ [rows, inner, columns] in [[1, 70, 1], [3, 3, 3], [37, 70, 41]] {
        let mut sum = secret(1, rows * columns);
        kernels
            .matmul(shape, &secret(1, rows * inner), &secret(1, inner * columns), &mut sum)
            .unwrap();
        black_box(sum);
        let [a, b] = [(rows, inner), (inner, columns)]
            .map(|(m, n)| ndarray::Array::from_shape_vec((m, n), secret(1, m * n)).unwrap());
        let mut sum = ndarray::Array2::default((rows, columns));
        kernels.matmul_wide(a.view(), b.view(), sum.view_mut(), &|| true).unwrap();
        black_box(sum);
    }
    kernels.bit_slice(black_box(&mut secret([Plane([1; _]); 64], 2)));
}

fn projections_and_noise(kernels: &Kernels) {
    let shares = secret(1, 19 * 400);
    black_box(
        kernels.project(&Seed::from_bytes([1; 32]), &Vec::from_iter(shares.chunks(400))).unwrap(),
    );
    for bits in secret([5, 6, 7], 3) {
        black_box(black_box(gaussian::Gaussian::new(1000)).draw(0, bits));
    }
}

#[test]
#[ignore = "needs Valgrind and a release build: .ci/run constant-time"]
fn valgrind_finds_no_use_of_a_secret_in_any_kernel() {
    expect_valgrind();
    for isa in Isa::available() {
        let options =
            Options { backend: Backend::Cpu, threads: NonZeroUsize::new(1), isa: Some(isa) };
        let kernels = Kernels::new(options).unwrap();
        let errors = [encode, mask_and_add, tags, products_and_planes, projections_and_noise]
            .map(|run| errors_in(|| run(&kernels)));
        assert_eq!(errors, [0; 5], "{isa}");
        println!("{isa}: no use of a secret");
    }
    let planted = usize::from(secret(1u8, 1)[0]);
    assert_ne!(errors_in(|| (0..planted).for_each(|i| _ = black_box(i))), 0, "a branch");
    assert_ne!(errors_in(|| _ = black_box(black_box(&[3u8; 256])[planted])), 0, "a look-up");
}
