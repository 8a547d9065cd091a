//! Reports of few bits a value: their error, and the settings that are refused.

use hushsum::kernel::Kernels;
use hushsum::round::{Aggregate, Digest, Error, Layout, Plan, Privacy, Ring, Simulation, Update};
use hushsum::tensor::{Tensor, Tensors};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const MODEL: Digest = Digest([0; 32]);
const VALUES: usize = 40_000;

fn vector(len: usize, value: impl FnMut(usize) -> f64) -> Tensors {
    Tensors::from([(
        "w".into(),
        Tensor::new(&[len], &Vec::from_iter((0..len).map(value))).unwrap(),
    )])
}

fn fleet(model: &Tensors, plan: &Plan) -> Result<Simulation, Error> {
    Simulation::new(Layout::of(model).unwrap(), plan, 2, Kernels::default())
}

fn sum(plan: &Plan, updates: &[(Tensors, u32)]) -> Aggregate {
    let mut fleet = fleet(&updates[0].0, plan).unwrap();
    let devices = Vec::from_iter(updates.iter().map(|_| fleet.enroll().unwrap()));
    let sum = fleet.ask(fleet.training().clone(), MODEL, |fleet, round| {
        let send = |(device, (update, weight)): (_, &(_, _))| {
            fleet.send(device, round, &Update::new(MODEL, update).weighted(*weight)).map(drop)
        };
        devices.iter().zip(updates).try_for_each(send)
    });
    sum.unwrap()
}

fn following(bits: u8, devices: u32) -> Plan {
    Plan { self_scaling: true, bits, max_weight: Some(u32::MAX), ..Plan::new(1, devices) }
}

fn root_mean_square(values: impl Iterator<Item = f64>) -> f64 {
    (values.map(|value| value * value).sum::<f64>() / VALUES as f64).sqrt()
}

#[test]
fn a_weighted_mean_has_no_bias_and_the_error_that_is_stated() {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    for (bits, devices, size) in
        [(4, 3, 1.0), (6, 12, 1e-7), (8, 40, 1e5), (12, 5, 0.3), (20, 5, 1.0)]
    {
        // Most values are far below a step, so plain rounding would lose them.
        let mut update = || {
            vector(VALUES, |at| size * if at % 2 == 0 { rng.random_range(0.5..1.0) } else { 0.003 })
        };
        let updates = Vec::from_iter((0..devices).map(|device| (update(), 100 + 50 * device)));
        let total = f64::from(updates.iter().map(|(_, weight)| weight).sum::<u32>());
        let mut exact = vec![0.0; VALUES];
        for (update, weight) in &updates {
            exact
                .iter_mut()
                .zip(update["w"].values())
                .for_each(|(mean, x)| *mean += x * f64::from(*weight) / total);
        }
        let found = sum(&following(bits, devices), &updates);
        let errors =
            Vec::from_iter(found.mean().unwrap()["w"].values().zip(&exact).map(|(a, b)| a - b));
        let spread = root_mean_square(errors.iter().copied());
        for parity in 0..2 {
            let bias = errors.iter().skip(parity).step_by(2).sum::<f64>() / (VALUES / 2) as f64;
            assert!(
                bias.abs() < 6.0 * spread / ((VALUES / 2) as f64).sqrt(),
                "{bits} bits: {bias} of {spread}"
            );
        }
        let (stated, real) =
            (found.compact_error().unwrap(), spread / root_mean_square(exact.into_iter()));
        assert!((stated / real - 1.0).abs() < 0.1, "{bits} bits: {stated} and {real}");
    }
}

#[test]
fn whole_words_are_the_default_and_8_bits_send_a_quarter() {
    let zeros = vector(VALUES, |_| 0.0);
    let [whole, compact] = [Plan::new(1, 1).bits, 8]
        .map(|bits| fleet(&zeros, &following(bits, 10)).unwrap().task().clone());
    assert_eq!(whole.compact_error(10), None);
    let [whole, compact] = [whole, compact].map(|task| task.geometry(1 << 20).unwrap().report());
    assert_eq!(whole - compact, 3 * VALUES as u64);
}

#[test]
fn buffers_stay_exact_and_a_tensor_that_nobody_changed_does_not_drift() {
    let mut update = vector(100, |_| 0.25);
    update.insert("still".into(), Tensor::new(&[9], &[0f32; 9]).unwrap());
    update.insert("steps".into(), Tensor::new(&[], &[123_456_789i64]).unwrap());
    update.insert("x.running_var".into(), Tensor::new(&[2], &[0.7f32, 1e-3]).unwrap());
    let mut mean = sum(&following(6, 3), &vec![(update.clone(), 1); 3]).mean().unwrap();
    assert_ne!(mean.remove("w"), update.remove("w"));
    assert_eq!(mean, update);
}

#[test]
fn the_error_adds_to_the_noise_and_takes_none_away() {
    let privacy = Some(Privacy { epsilon: 8.0, delta: 1e-5 });
    let plan = Plan { norm_bound: Some(1.0), max_rounds: Some(1), privacy, ..Plan::new(20, 20) };
    let [whole, compact] = [32, 10].map(|bits| {
        let sum = sum(&Plan { bits, ..plan.clone() }, &vec![(vector(VALUES, |_| 0.0), 1); 20]);
        (
            root_mean_square(sum.mean().unwrap()["w"].values()),
            sum.task().compact_error(20).unwrap_or(0.0),
        )
    });
    assert!(compact.1 > 0.1 * whole.0);
    assert!((compact.0 / whole.0.hypot(compact.1) - 1.0).abs() < 0.03, "{whole:?} {compact:?}");
}

#[test]
fn the_norm_check_passes_updates_at_the_bound_and_rejects_twice_that() {
    let (honest, hostile) = (vector(400, |_| 0.05), vector(400, |_| 0.1));
    let plan = |bits| Plan { norm_bound: Some(1.0), bits, ..Plan::new(3, 8) };
    let Err(Error::TooFewBits { enough: Some(bits), fault, .. }) = fleet(&honest, &plan(8)) else {
        panic!()
    };
    assert!(fault.contains("norm check") && bits < 20 && fleet(&honest, &plan(bits - 1)).is_err());

    let mut fleet = fleet(&honest, &plan(bits)).unwrap();
    let devices = [(); 8].map(|()| fleet.enroll().unwrap());
    let round = fleet.open(MODEL, 0).unwrap();
    for pair in devices.chunks(2) {
        fleet.send(&pair[0], &round, &Update::new(MODEL, &honest)).unwrap();
        fleet.send_hostile(&pair[1], &round, &Update::new(MODEL, &hostile)).unwrap();
    }
    let sum = fleet.close(&round).unwrap();
    assert_eq!((sum.devices(), fleet.rejected(&round).unwrap().len()), (4, 4));
    assert!(sum.mean().unwrap()["w"].values().all(|mean| (mean - 0.05).abs() < 0.01));
}

#[test]
fn a_setting_that_would_drown_the_mean_is_refused_with_the_bits_that_would_do() {
    let model = vector(VALUES, |_| 0.0);
    for (bits, most) in [(4, 3), (5, 7), (6, 28), (7, 113), (8, 455)] {
        assert!(fleet(&model, &following(bits, most)).is_ok());
        let refusal = fleet(&model, &following(bits, most + 1)).err();
        assert!(
            matches!(refusal, Some(Error::TooFewBits { enough: Some(enough), .. }) if enough == bits + 1),
            "{refusal:?}"
        );
    }
    let stated = Plan { self_scaling: true, bits: 8, clip: Some(1.0), ..Plan::new(10, 1000) };
    let bounded = Plan { norm_bound: Some(1.0), unchecked: true, bits: 8, ..Plan::new(10, 10) };
    for plan in [stated, bounded] {
        assert!(matches!(fleet(&model, &plan), Err(Error::TooFewBits { enough: Some(_), .. })));
    }
    let narrow = following(8, 10);
    for plan in [
        Plan { ring: Ring::Z64, ..narrow.clone() },
        Plan { self_scaling: false, ..narrow },
        following(3, 1),
        following(33, 1),
    ] {
        assert!(
            fleet(&model, &plan).is_err_and(|error| error.to_string().contains("option `bits`"))
        );
    }
}
