//! The encoder against exact rational arithmetic.

use hushsum_core::Bound;
use hushsum_core::dtype::{DType, Value};
use hushsum_core::encode::{Encoder, Scale};
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

#[derive(Clone, Copy, Debug)]
struct Setting {
    prescale: i16,
    clip: f32,
    frac_bits: i16,
    weight: Option<u32>,
}

const PLAIN: Setting = Setting { prescale: 0, clip: 8.0, frac_bits: 4, weight: None };

fn integer(value: impl Into<i128>) -> BigRational {
    BigRational::from_integer(value.into().into())
}

/// The value of `bits`, by way of the standard library and `half`; `None` if it is not finite.
fn exact_value(dtype: DType, bits: u64) -> Option<BigRational> {
    match dtype {
        DType::F16 => BigRational::from_float(half::f16::from_bits(bits as u16).to_f64()),
        DType::BF16 => BigRational::from_float(half::bf16::from_bits(bits as u16).to_f64()),
        DType::F32 => BigRational::from_float(f32::from_bits(bits as u32)),
        DType::F64 => BigRational::from_float(f64::from_bits(bits)),
        DType::I8 => Some(integer(bits as i8)),
        DType::I16 => Some(integer(bits as i16)),
        DType::I32 => Some(integer(bits as i32)),
        DType::I64 => Some(integer(bits as i64)),
        _ => Some(integer(bits)),
    }
}

impl Setting {
    fn encoder(self, dtype: DType) -> Encoder {
        let clip = Bound::new(self.clip).unwrap();
        Encoder::new(Scale::new(dtype, self.prescale, clip, self.frac_bits), self.weight)
    }

    fn encode<V: Value>(self, value: V) -> i64 {
        self.check(V::DTYPE, value.bits(), None);
        self.encoder(V::DTYPE).encode(value.bits(), None).word as i64
    }

    fn check(self, dtype: DType, bits: u64, dither: Option<u32>) {
        let found = self.encoder(dtype).encode(bits, dither);
        let value = exact_value(dtype, bits);
        assert_eq!(bool::from(found.finite), value.is_some(), "{dtype} {bits:#x}");
        let Some(value) = value else { return };

        let clip = BigRational::from_float(self.clip).unwrap();
        let magnitude = value.abs() * integer(2).pow(self.prescale.into());
        let clipped = magnitude > clip;
        let units = magnitude.min(clip)
            * integer(self.weight.unwrap_or(1))
            * integer(2).pow(self.frac_bits.into());
        let half = BigRational::one() / integer(2);
        let rounded = match dither {
            Some(dither) => (units + integer(dither) / integer(1u64 << 32)).floor(),
            None if units.fract() == half => (units * half).round() * integer(2),
            None => units.round(),
        };
        let expected = (rounded * value.signum()).to_i64().unwrap();
        let found = (found.word as i64, bool::from(found.clipped));
        assert_eq!(found, (expected, clipped), "{dtype} {bits:#x}, dither {dither:?}, {self:?}");
    }
}

#[test]
fn ties_go_to_the_even_unit_and_their_neighbours_do_not() {
    for (units, expected) in
        [(0.5, 0), (1.5, 2), (2.5, 2), (-0.5, 0), (-1.5, -2), (-2.5, -2), (126.5, 126)]
    {
        let tie: f64 = units / 16.0;
        assert_eq!([PLAIN.encode(tie), PLAIN.encode(tie as f32)], [expected; 2]);
        let (up, down) = (units.ceil() as i64, units.floor() as i64);
        assert_eq!([PLAIN.encode(tie.next_up()), PLAIN.encode((tie as f32).next_up())], [up; 2]);
        assert_eq!(
            [PLAIN.encode(tie.next_down()), PLAIN.encode((tie as f32).next_down())],
            [down; 2]
        );
    }
}

#[test]
fn a_tie_is_broken_by_a_bit_far_below_it() {
    let weighted =
        |weight, frac_bits| Setting { prescale: 0, clip: 1e30, frac_bits, weight: Some(weight) };
    // 641 * 6_700_417 = 2^32 + 1
    assert_eq!(weighted(641, -33).encode(6_700_417u32), 1);
    // 274_177 * 67_280_421_310_721 = 2^64 + 1
    assert_eq!(weighted(274_177, -65).encode(67_280_421_310_721u64), 1);
    assert_eq!(weighted(1 << 20, -65).encode(1u64 << 44), 0);
}

#[test]
fn the_weight_applies_before_the_only_rounding() {
    let setting = Setting { weight: Some(1000), frac_bits: 0, ..PLAIN };
    assert_eq!(setting.encode(0.0123f32), 12);
}

#[test]
fn two_equal_words_below_a_tie_do_not_cancel() {
    // Their product is 2^64 + 2^32 + 1, so the result is a half, 2^-33 and 2^-65.
    let (value, weight) = (0x1_0001_0001_u64 as f64 * 2f64.powi(-69), 0xffff_0001);
    let encoder =
        Encoder::new(Scale::new(DType::F64, 0, Bound::new(1.0).unwrap(), 4), Some(weight));
    assert_eq!(encoder.encode(value.to_bits(), None).word, 1);
}

#[test]
fn an_infinity_is_clipped_also_by_a_bound_just_beyond_its_type() {
    let encoder = Encoder::new(Scale::new(DType::F16, 0, Bound::new(65_536.0).unwrap(), 4), None);
    assert!(bool::from(encoder.encode(0x7c00, None).clipped));
}

#[test]
fn bulk_kernels_are_given_the_weight() {
    let scale = Scale::new(DType::F32, 0, Bound::new(1.0).unwrap(), 4);
    assert_eq!([None, Some(7)].map(|weight| Encoder::new(scale, weight).expose_weight()), [1, 7]);
}

#[test]
fn subnormals_and_zeros_are_exact() {
    let (least32, least64) = (f32::from_bits(1), f64::from_bits(1));
    assert_eq!([PLAIN.encode(least32), PLAIN.encode(-0.0f32), PLAIN.encode(-least64)], [0; 3]);
    let scaled = |prescale| Setting { prescale, frac_bits: 40, ..PLAIN };
    assert_eq!(scaled(109).encode(-3.0 * least32), -3);
    assert_eq!(scaled(109).encode(f32::MIN_POSITIVE.next_down()), (1 << 23) - 1);
    assert_eq!(scaled(109).encode(f32::MIN_POSITIVE), 1 << 23);
    assert_eq!(scaled(1034).encode(5.0 * least64), 5);
    assert_eq!(scaled(4000).encode(0.0f64), 0);
}

#[test]
fn the_clip_bound_itself_is_not_clipped_and_the_next_value_is() {
    for dtype in DType::ALL.into_iter().filter(|&dtype| dtype != DType::Bool) {
        for clip in [1.0, 0.1, 8191.0, f32::MAX, f32::MIN_POSITIVE] {
            for prescale in
                [0, 3, -3, 20, -20, -63, -64, 127, 140, 149, 152, -128, 1060, -1023, -1030]
            {
                let frac_bits = Bound::new(clip).unwrap().most_frac_bits(1, 1 << 62).unwrap();
                let setting = Setting { prescale, clip, frac_bits, weight: None };
                let edge = setting.encoder(dtype).scale().max_unclipped;
                for nudge in -1..=1 {
                    let bits =
                        edge.wrapping_add_signed(nudge) & u64::MAX >> (64 - 8 * dtype.bytes());
                    setting.check(dtype, bits, None);
                    setting.check(dtype, bits ^ dtype.sign_bit(), Some(u32::MAX));
                }
            }
        }
    }
}

#[test]
fn every_value_of_the_8_and_16_bit_types_is_exact() {
    let setting = Setting { prescale: -2, clip: 20.3, frac_bits: 1, weight: Some(3) };
    for dtype in [DType::I8, DType::U8, DType::F16, DType::BF16] {
        (0..1 << (8 * dtype.bytes())).for_each(|bits| setting.check(dtype, bits, None));
    }
}

#[test]
fn nans_and_infinities_are_flagged() {
    for value in [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert!(!bool::from(PLAIN.encoder(DType::F64).encode(value.bits(), None).finite));
        assert!(!bool::from(PLAIN.encoder(DType::F32).encode((value as f32).bits(), None).finite));
    }
    assert_eq!(
        [PLAIN.encode(f32::MAX), PLAIN.encode(f64::MIN), PLAIN.encode(i64::MIN)],
        [128, -128, -128]
    );
}

#[test]
fn stochastic_rounding_is_unbiased() {
    let encoder = PLAIN.encoder(DType::F32);
    for units in [0.0, 3.0 / 1024.0, -0.25, 5.75] {
        let value: f32 = units / 16.0;
        let sum: i64 =
            (0..1024).map(|i| encoder.encode(value.bits(), Some(i << 22)).word as i64).sum();
        assert_eq!(sum as f32, 1024.0 * units);
    }
}

#[test]
fn a_bound_is_positive_finite_and_normal() {
    for bad in [0.0, -1.0, f32::NAN, f32::INFINITY, f32::MIN_POSITIVE.next_down()] {
        assert!(Bound::new(bad).is_err());
    }
}

proptest! {
    #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_value_under_any_setting_is_exact(
        dtype in prop::sample::select(&DType::ALL[..12]),
        (bits, zeros) in (any::<u64>(), 0..64u32),
        clip in prop::num::f32::NORMAL | prop::num::f32::POSITIVE,
        weight in prop::option::of(prop_oneof![0..5u32, any::<u32>()]),
        (room_bits, below_clip) in (4..63u32, -2..50i16),
        dither in any::<Option<u32>>(),
    ) {
        let bits = (bits << zeros) >> (64 - 8 * dtype.bytes());
        let frac_bits = Bound::new(clip).unwrap().most_frac_bits(weight.unwrap_or(1).max(1), 1 << room_bits).unwrap();
        // A prescale that brings the value near the bound, where its bits matter.
        let size = exact_value(dtype, bits).map_or(0, |x| x.numer().bits() as i16 - x.denom().bits() as i16);
        let prescale = clip.log2() as i16 - size - below_clip;
        Setting { prescale, clip, frac_bits, weight }.check(dtype, bits, dither);
    }
}
