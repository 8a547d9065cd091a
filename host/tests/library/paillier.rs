//! Paillier through the library: single numbers, and packed rounds.

use std::sync::LazyLock;

use hushsum::kernel::Kernels;
use hushsum::paillier::{Ciphertext, EncryptedNumber, Error, Number, PrivateKey, PublicKey};
use hushsum::round::{self, Aggregate, Layout, Plan, Privacy, Simulation, Update};
use hushsum::tensor::{Tensor, Tensors};
use hushsum_core::encode::Rounding;
use hushsum_core::ring::Ring;
use hushsum_core::wire::Digest;
use num_bigint::BigUint;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;

const MODEL: Digest = Digest([0; 32]);

/// From `pheutil genpkey`.
const KEY_FILE: &str = include_str!("../files/paillier/key.json");

static KEY: LazyLock<PrivateKey> = LazyLock::new(|| PrivateKey::from_json(KEY_FILE).unwrap());
static OTHER: LazyLock<PrivateKey> =
    LazyLock::new(|| PrivateKey::generate(2048, &mut ChaCha20Rng::seed_from_u64(0)).unwrap());

fn encrypt(value: i128) -> Ciphertext {
    KEY.public().encrypt(value, &mut rand::rng())
}

fn number(text: &str) -> Result<EncryptedNumber, Error> {
    EncryptedNumber::encrypt(KEY.public(), &text.parse()?, &mut rand::rng())
}

fn sum(texts: &[&str]) -> Result<String, Error> {
    let sum = texts[1..].iter().try_fold(number(texts[0])?, |sum, text| sum.add(&number(text)?))?;
    Ok(EncryptedNumber::from_json(KEY.public(), &sum.to_json())?.decrypt(&KEY)?.to_string())
}

fn vector(values: &[f64]) -> Tensors {
    Tensors::from([("w".into(), Tensor::new(&[values.len()], values).unwrap())])
}

fn start(model: &Tensors, plan: &Plan) -> Result<Simulation, round::Error> {
    Simulation::with_paillier(Layout::of(model)?, plan, KEY.clone(), Kernels::default())
}

fn round(mut fleet: Simulation, updates: &[Update<'_>]) -> Aggregate {
    let devices = Vec::from_iter(updates.iter().map(|_| fleet.enroll().unwrap()));
    let round = fleet.open(MODEL, 0).unwrap();
    for (device, update) in devices.iter().zip(updates) {
        fleet.send(device, &round, update).unwrap();
    }
    fleet.close(&round).unwrap()
}

#[test]
fn three_times_the_greatest_value_carries_nothing_into_the_next_slot() {
    for (ring, sign) in Ring::ALL.into_iter().flat_map(|ring| [(ring, 1.0), (ring, -1.0)]) {
        // With this bound, three devices fill all but a 65,536th of the slot.
        let (max, values) = (21845.0 / 65536.0, 301);
        let pattern =
            Vec::from_iter((0..values).map(|place| f64::from(place % 2 == 0) * sign * max));
        let (tensors, plan) =
            (vector(&pattern), Plan { ring, clip: Some(max as f32), ..Plan::new(3, 3) });
        let fleet = start(&tensors, &plan).unwrap();
        let filled = 3.0 * fleet.task().fields().clip_units() as f64 / ring.max_magnitude() as f64;
        assert!(filled > 0.9999 || ring == Ring::Z16, "{filled}");
        let unit = fleet.task().units(0).next().unwrap().1;
        let sum = round(fleet, &[Update::new(MODEL, &tensors); 3]).sum().unwrap();
        for (found, sent) in sum["w"].values().zip(pattern) {
            let slack = if ring == Ring::Z16 && sent != 0.0 { 3.0 * unit } else { 0.0 };
            assert!((found - 3.0 * sent).abs() <= slack, "{found} for {sent} in {ring:?}");
        }
    }
}

#[test]
fn a_key_under_2048_bits_is_refused_wherever_it_comes_from() {
    for bits in [0, 128, 2047, 8193] {
        assert_eq!(PrivateKey::generate(bits, &mut rand::rng()).unwrap_err(), Error::KeySize(bits));
    }
    assert_eq!(PublicKey::from_bytes(&[0xff; 16]), Err(Error::KeySize(128)));
    let [p, q] = [u64::MAX - 58, u64::MAX - 82].map(u64::to_le_bytes);
    assert_eq!(PrivateKey::from_primes(&p, &q).unwrap_err(), Error::KeySize(128));
    let small = r#"{"kty": "DAJ", "alg": "PAI-GN1", "n": "_____________________w"}"#;
    assert_eq!(PublicKey::from_json(small), Err(Error::KeySize(128)));
}

#[test]
fn a_sum_that_overflows_is_an_error_and_never_zero() {
    assert_eq!(KEY.decrypt(&encrypt(i128::MAX).add(&encrypt(1)).unwrap()), Err(Error::Overflow));
    assert_eq!(KEY.decrypt(&encrypt(i128::MIN).multiply(2)), Err(Error::Overflow));
    assert_eq!(KEY.decrypt(&encrypt(i128::MIN)), Ok(i128::MIN));

    // A 2048-bit key has room for 1,920 bits, of which the fraction takes 128.
    let limit = BigUint::from(1u8) << 1791u32;
    let largest = (&limit - 1u8).to_string();
    assert_eq!(sum(&[&largest]), Ok(largest.clone()));
    assert_eq!(number(&limit.to_string()), Err(Error::TooLarge));
    for copies in 2..5 {
        assert_eq!(sum(&vec![&*largest; copies]), Err(Error::Overflow));
    }
    assert_eq!(sum(&["1e308", "5e-324"]), Err(Error::Overflow));

    let crowded = Plan { ring: Ring::Z16, ..Plan::new(2, 100_000) };
    assert!(matches!(start(&vector(&[0.0]), &crowded), Err(round::Error::NoRoom { .. })));
}

#[test]
fn a_ciphertext_out_of_range_or_under_another_key_is_refused() {
    let (key, n) = (KEY.public(), BigUint::from_bytes_le(&KEY.public().to_bytes()));
    for value in [BigUint::ZERO, n.clone(), &n * 3u8, &n * &n, &n * &n + 1u8, n.pow(3) + 1u8] {
        assert_eq!(Ciphertext::from_bytes(key, &value.to_bytes_le()), Err(Error::BadCiphertext));
    }
    let foreign = OTHER.public().encrypt(1, &mut rand::rng());
    assert_eq!(
        (encrypt(1).add(&foreign), KEY.decrypt(&foreign)),
        (Err(Error::OtherKey), Err(Error::OtherKey))
    );

    let ours = number("1").unwrap().to_json();
    assert_eq!(EncryptedNumber::from_json(OTHER.public(), &ours), Err(Error::OtherKey));
    // pheutil's numbers do not name their key, and those under the smaller one are in range for both.
    let mut keys = [&*KEY, &*OTHER];
    keys.sort_by_key(|key| BigUint::from_bytes_le(&key.public().to_bytes()));
    let value = BigUint::from_bytes_le(&keys[0].public().encrypt(1, &mut rand::rng()).to_bytes());
    let unnamed =
        EncryptedNumber::from_json(keys[1].public(), &format!(r#"{{"v": "{value}", "e": -32}}"#));
    assert_eq!(unnamed.unwrap().decrypt(keys[1]).unwrap_err(), Error::Overflow);
}

#[test]
fn numbers_add_exactly_whatever_their_exponents() {
    for (parts, expected) in [
        (&["0"][..], "0"),
        (&["1.5", "-4"], "-2.5"),
        (&["0.1", "0.2"], "0.30000000000000004"),
        (&["1e20", "1", "-1e20"], "1"),
        (&["1e-300", "3", "-3"], "1e-300"),
        (&["5e-324"], "5e-324"),
        (&["123456789012345678901234567890", "1"], "123456789012345678901234567891"),
        (&["-123456789012345678901234567890", "-0.75"], "-123456789012345678901234567891"),
    ] {
        assert_eq!(sum(parts).as_deref(), Ok(expected));
    }
    for text in ["", "nan", "inf", "1e999", "1,5", "two"] {
        assert_eq!(number(text), Err(Error::NotANumber), "{text}");
    }
    let with_exponent = |exponent: i32| {
        let value = BigUint::from_bytes_le(&encrypt(-3).to_bytes());
        EncryptedNumber::from_json(KEY.public(), &format!(r#"{{"v": {value}, "e": {exponent}}}"#))
    };
    assert_eq!(with_exponent(2).unwrap().decrypt(&KEY).unwrap().to_f64(), Some(-768.0));
    assert_eq!(
        with_exponent(600).unwrap().add(&number("1").unwrap()),
        Err(Error::Exponents(-32, 600))
    );
    assert!(matches!(with_exponent(i32::MIN), Err(Error::Json { .. })));
}

#[test]
fn a_key_survives_its_file_and_damage_is_named_without_a_secret() {
    let again = PrivateKey::from_json(&OTHER.to_json()).unwrap();
    assert_eq!(again.decrypt(&OTHER.public().encrypt(-7, &mut rand::rng())), Ok(-7));
    assert_eq!(PublicKey::from_json(&KEY.public().to_json()).as_ref(), Ok(KEY.public()));

    let file: serde_json::Value = serde_json::from_str(KEY_FILE).unwrap();
    let (p, q) = (file["p"].as_str().unwrap(), file["q"].as_str().unwrap());
    for (text, cause) in [
        (KEY_FILE.replace(p, q), "damaged"),
        (KEY_FILE.replace(p, "AQ"), "damaged"),
        (KEY_FILE.replace(p, &format!("{p}!")), "not base64url"),
        (KEY_FILE.replace(&format!("{q:?}"), "1234567890123456789"), "wrong type, at line 1"),
        (r#"{"kty": "DAJ",}"#.into(), "trailing comma at line 1"),
        (KEY_FILE.replace("PAI-GN1", "RSA"), "not PAI-GN1"),
        (KEY_FILE[..200].into(), "cut short"),
        (KEY.public().to_json(), "it is a public key"),
        (number("1").unwrap().to_json(), "it is an encrypted number"),
    ] {
        let message = PrivateKey::from_json(&text).unwrap_err().to_string();
        assert!(
            message.contains(cause) && !message.contains(&p[..8]) && !message.contains("12345"),
            "{message}"
        );
    }
    assert_eq!(format!("{:?}", *KEY), format!("PrivateKey(of {})", KEY.public().fingerprint()));

    let named_wrongly =
        KEY.public().to_json().replace(&KEY.public().fingerprint(), &OTHER.public().fingerprint());
    let with_small_factors = PublicKey::from_bytes(&[0xff; 256]).unwrap();
    for text in [named_wrongly, with_small_factors.to_json()] {
        assert_eq!(PublicKey::from_json(&text), Err(Error::BadKey));
    }
    // Half of this modulus's ciphertexts have no inverse.
    (0..12).for_each(|_| {
        assert_eq!(
            with_small_factors.encrypt(1, &mut rand::rng()).multiply(-1).key(),
            &with_small_factors
        )
    });
}

#[test]
fn a_paillier_task_refuses_a_norm_bound_and_noise_with_the_reason() {
    let privacy = Some(Privacy { epsilon: 1.0, delta: 1e-5 });
    for plan in
        [Plan { norm_bound: Some(1.0), ..Plan::new(2, 9) }, Plan { privacy, ..Plan::new(2, 9) }]
    {
        let refusal = start(&vector(&[0.0]), &plan).err().unwrap().to_string();
        assert!(refusal.contains("cannot check a norm under encryption"), "{refusal}");
    }
}

#[test]
fn equal_values_never_give_equal_ciphertexts_and_a_value_takes_under_9_bytes() {
    assert_ne!(encrypt(0), encrypt(0));
    let key = PublicKey::from_bytes(&[0xff; 384]).unwrap();
    let (plan, layout) = (
        Plan { paillier: Some(key), ..Plan::new(2, 1000) },
        Layout::of(&vector(&vec![0.0; 100_000])),
    );
    let [aggregator, collector] = [1, 2].map(|byte| hushsum_core::keys::PublicKey([byte; 32]));
    let task = plan.task(layout.unwrap(), &[aggregator], collector, &mut rand::rng()).unwrap();
    assert!(task.geometry(4096).unwrap().report() < 900_000);
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn sums_and_products_are_those_of_the_integers(a: i64, b: i64, factor: i32) {
        let found = encrypt(a.into()).add(&encrypt(b.into()))?.multiply(factor.into());
        let found = Ciphertext::from_bytes(KEY.public(), &found.to_bytes())?;
        prop_assert_eq!(KEY.decrypt(&found), Ok((i128::from(a) + i128::from(b)) * i128::from(factor)));
    }

    #[test]
    fn any_float_comes_back_as_it_was(bits: u64) {
        let value = f64::from_bits(bits);
        prop_assume!(value.is_finite());
        let encrypted = EncryptedNumber::encrypt(KEY.public(), &Number::try_from(value)?, &mut rand::rng())?;
        prop_assert_eq!(encrypted.decrypt(&KEY)?.to_f64(), Some(value));
    }

    #[test]
    fn a_packed_round_gives_the_very_sum_that_shares_give(
        ring in prop::sample::select(Ring::ALL.to_vec()),
        values in prop::collection::vec([-1.5..1.5f64, -1.5..1.5], 1..600),
        weights in [0..=9u32, 1..=9],
        losses in [-20.0..20.0f32, -20.0..20.0],
    ) {
        let tensors = [0, 1].map(|device| vector(&Vec::from_iter(values.iter().map(|pair| pair[device]))));
        let metrics = losses.map(|loss| [("loss", loss)]);
        let updates = [0, 1].map(|device| Update {
            metrics: &metrics[device],
            ..Update::new(MODEL, &tensors[device]).weighted(weights[device])
        });
        let plan = Plan {
            ring,
            rounding: Some(Rounding::Nearest),
            clip: Some(1.0),
            max_weight: Some(9),
            metrics: vec![("loss".into(), 10.0), ("clipped".into(), 1000.0)],
            ..Plan::new(2, 2)
        };
        let shares = Simulation::new(Layout::of(&tensors[0])?, &plan, 2, Kernels::default())?;
        let [packed, shared] = [start(&tensors[0], &plan)?, shares].map(|fleet| {
            let sum = round(fleet, &updates);
            (sum.sum().unwrap(), sum.weight(), sum.metric("loss"), sum.metric("clipped"))
        });
        prop_assert_eq!(packed, shared);
    }
}
