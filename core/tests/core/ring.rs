//! Ring arithmetic and sharing: over the whole 8-bit ring, and at random in the wider ones.

use std::convert::Infallible;

use hushsum_core::Error;
use hushsum_core::mask::Seed;
use hushsum_core::ring::{Element, Ring, Word};
use hushsum_core::{share, wire};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng, TryCryptoRng, TryRng};
use subtle::{ConditionallySelectable, ConstantTimeEq};

/// Checks every operation on one pair against wide integers.
fn check_pair<W: Word + Into<u64>>(a: i64, b: i64) {
    let modulus = 1i128 << (8 * size_of::<W>());
    let residue = |x: i128| x.rem_euclid(modulus) as u64;
    let word = |x: Element<W>| -> u64 { x.word().into() };
    let (x, y) = (Element::<W>::from_signed(a), Element::<W>::from_signed(b));
    let (a, b) = (i128::from(a), i128::from(b));

    assert_eq!(word(x + y), residue(a + b));
    assert_eq!(word(x - y), residue(a - b));
    assert_eq!(word(x * y), residue(a * b));
    assert_eq!(word(-x), residue(-a));
    assert_eq!(i128::from(x.signed()), (a + modulus / 2).rem_euclid(modulus) - modulus / 2);
    assert_eq!(bool::from(x.ct_eq(&y)), residue(a) == residue(b));
    assert_eq!(word(Element::conditional_select(&x, &y, 0.into())), residue(a));
    assert_eq!(word(Element::conditional_select(&x, &y, 1.into())), residue(b));
}

#[test]
fn every_pair_of_the_8_bit_ring_computes_as_integers_do() {
    for a in 0..256 {
        (0..256).for_each(|b| check_pair::<u8>(a, b));
    }
}

#[test]
fn wider_rings_compute_as_integers_do() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let edges = [0, 1, -1, 1 << 15, 1 << 31, (1 << 32) - 1, 1 << 32, i64::MIN, i64::MAX];
    let values: Vec<i64> = edges.into_iter().chain(rng.random_iter().take(100)).collect();
    for &a in &values {
        for &b in &values {
            check_pair::<u16>(a, b);
            check_pair::<u32>(a, b);
            check_pair::<u64>(a, b);
        }
    }
}

#[test]
fn vectors_wrap_word_by_word() {
    for ring in Ring::ALL {
        let vector = |words: [i64; 3]| -> Vec<u8> {
            words.iter().flat_map(|word| word.to_le_bytes()[..ring.bytes()].to_vec()).collect()
        };
        let max = ring.max_magnitude() as i64;
        let mut sum = vector([-1, max, 255]);
        ring.add(&mut sum, &vector([1, 1, 1]));
        assert!(ring.signed(&sum).eq([0, -max - 1, 256]));
        ring.negate(&mut sum);
        assert!(ring.signed(&sum).eq([0, -max - 1, -256]));
    }
}

/// Hands out the bytes of a number, so that a test can go through all randomness.
struct Scripted(u32);

impl TryRng for Scripted {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        unreachable!("sharing draws bytes")
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        unreachable!("sharing draws bytes")
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for byte in bytes {
            (*byte, self.0) = (self.0 as u8, self.0 >> 8);
        }
        Ok(())
    }
}

impl TryCryptoRng for Scripted {}

/// Over all randomness, the shares add up to `secret`, and with any one share withheld each
/// possible view occurs exactly once: the view is uniform, whatever the secret.
fn check_perfect_sharing(secret: u8, parties: usize) {
    let views = 1usize << (8 * (parties - 1));
    let mut seen = vec![vec![false; views]; parties];
    for randomness in 0..views as u32 {
        let shares =
            share::split(Element::new(secret), parties, &mut Scripted(randomness)).unwrap();
        assert_eq!(share::join(&shares).unwrap().word(), secret);
        for (withheld, seen) in seen.iter_mut().enumerate() {
            let others = shares.iter().enumerate().filter(|&(party, _)| party != withheld);
            let view = others.fold(0, |view, (_, share)| view << 8 | usize::from(share.word()));
            assert!(!std::mem::replace(&mut seen[view], true));
        }
    }
}

#[test]
fn two_or_three_shares_hide_every_8_bit_secret_perfectly() {
    for secret in 0..=255 {
        check_perfect_sharing(secret, 2);
        check_perfect_sharing(secret, 3);
    }
}

#[test]
fn four_shares_hide_an_8_bit_secret_perfectly() {
    check_perfect_sharing(0xa7, 4);
}

fn check_seeded_sharing<W: Word>(parties: usize, len: usize) {
    let rng = &mut ChaCha8Rng::seed_from_u64(len as u64);
    let secret: Vec<Element<W>> = (0..len).map(|_| Element::random(rng)).collect();
    let seeds: Vec<_> = (1..parties).map(|_| Seed::random(rng)).collect();
    let mut sum = secret.clone();
    share::split_with_seeds(&mut sum, &seeds).unwrap();
    for seed in &seeds {
        assert!(len < 16 || !bool::from(sum.ct_eq(&secret)), "a share is still missing");
        let mut share = secret.clone();
        share::expand(seed, &mut share);
        sum.iter_mut().zip(share).for_each(|(sum, share)| *sum += share);
    }
    assert!(bool::from(sum.ct_eq(&secret)));
}

#[test]
fn shares_from_seeds_add_up_to_the_secret() {
    for parties in 2..=4 {
        for len in [0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 200] {
            check_seeded_sharing::<u8>(parties, len);
            check_seeded_sharing::<u16>(parties, len);
            check_seeded_sharing::<u32>(parties, len);
            check_seeded_sharing::<u64>(parties, len);
        }
    }
}

#[test]
fn explicit_shares_are_fresh_and_join_to_the_secret() {
    let (secret, rng) = (Element::new(12_345u64), &mut ChaCha8Rng::seed_from_u64(0));
    let [first, second] = [(); 2].map(|()| share::split(secret, 3, rng).unwrap());
    assert_ne!(first[2].word(), second[2].word());
    assert_eq!(share::join(&first).map(Element::word), Ok(12_345));
}

#[test]
fn sharing_needs_two_to_four_parties() {
    let one = Element::new(1u32);
    for parties in [0, 1, 5] {
        assert_eq!(share::split(one, parties, &mut Scripted(0)).unwrap_err(), Error::Parties);
        assert_eq!(share::join(&vec![one; parties]).unwrap_err(), Error::Parties);
    }
    assert_eq!(share::split_with_seeds(&mut [one], &[]), Err(Error::Parties));
}

#[test]
fn a_mask_is_the_keystream_of_rfc_8439() {
    // Appendix A.1, test vectors 1 and 2: blocks 0 and 1 under a key and a nonce of zeros.
    let mut share = [Element::new(0u32); 17];
    share::expand(&Seed::from_bytes([0; 32]), &mut share);
    assert_eq!((-share[0]).word().to_le_bytes(), [0x76, 0xb8, 0xe0, 0xad]);
    assert_eq!((-share[16]).word().to_le_bytes(), [0x9f, 0x07, 0xe7, 0xbe]);
}

#[test]
fn seeds_of_00_and_of_61_give_different_masks() {
    let [zeros, letters] = [0x00, 0x61].map(|byte| {
        let mut mask = [0; 256];
        Seed::from_bytes([byte; 32]).add_mask(Ring::Z32, 0, &mut mask);
        mask
    });
    assert!(Ring::Z32.signed(&zeros).zip(Ring::Z32.signed(&letters)).all(|(a, b)| a != b));
}

#[test]
fn an_element_is_as_long_on_the_wire_whatever_its_value() {
    for value in [0u32, 1, 300, u32::MAX] {
        let mut buffer = [0; 16];
        let bytes = wire::encode(&Element::new(value), &mut buffer).unwrap();
        assert_eq!(bytes[1..], value.to_le_bytes());
        assert_eq!(wire::decode::<Element<u32>>(bytes).unwrap().word(), value);
    }
}
