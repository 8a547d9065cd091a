//! A PC's report against a microcontroller's.

use hushsum_core::encode::Rounding;
use hushsum_core::mask::Cipher;
use hushsum_core::report::{Draft, Report as Streaming};
use hushsum_core::ring::Ring;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::kernel::{Isa, Options};

#[test]
fn the_bulk_kernels_and_the_streaming_core_send_the_same_bytes() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for case in 0..60 {
        let singles: Vec<f32> =
            (0..rng.random_range(0..3000)).map(|_| rng.random_range(-1.2..1.2)).collect();
        let doubles: Vec<f64> =
            (0..rng.random_range(0..70)).map(|_| rng.random_range(-1.2..1.2)).collect();
        let tensors = Tensors::from([
            ("a".into(), Tensor::new(&[singles.len()], &singles).unwrap()),
            ("b".into(), Tensor::new(&[], &[-5i64]).unwrap()),
            ("c".into(), Tensor::new(&[doubles.len()], &doubles).unwrap()),
        ]);
        let plan = Plan {
            ring: Ring::ALL[case % 3],
            rounding: Some([Rounding::Nearest, Rounding::Stochastic][case % 2]),
            max_weight: Some(7),
            metrics: vec![("loss".into(), 5.0), ("clipped".into(), 1e4)],
            ..Plan::new(1, 10)
        };
        let mut fleet = Simulation::new(
            Layout::of(&tensors).unwrap(),
            &plan,
            rng.random_range(2..=4),
            Kernels::default(),
        )
        .unwrap();
        let round = fleet.open(MODEL, rng.random_range(-1..=1)).unwrap();
        let (task, key) = (fleet.task(), SecretKey::random(rng));
        let credentials = || key.credentials(task.fields().aggregators).unwrap();
        let nonces = || ChaCha8Rng::seed_from_u64(2);

        let mut update =
            Update { metrics: &[("loss", 0.3)], ..Update::new(MODEL, &tensors).weighted(5) };
        update.options.segment_size = 64 << rng.random_range(0..8);
        let bulk = Device::new(credentials())
            .report(task, &round, &update, fleet.kernels(), &mut nonces())
            .unwrap();

        let (credentials, mut streamed) = (credentials(), Vec::new());
        let sink = &mut |bytes: &[u8]| streamed.extend_from_slice(bytes);
        let draft = Draft::new(
            &credentials,
            task.core(),
            task.layout().core(),
            &round,
            update.options,
            &mut nonces(),
        );
        let mut report = Streaming::begin(draft.unwrap(), sink);
        report.push(&singles, sink).unwrap();
        report.push(&[-5i64], sink).unwrap();
        report.push(&doubles, sink).unwrap();
        let clipped = report.clipped();
        report.finish(&[("clipped", clipped as f32), ("loss", 0.3)], sink).unwrap();

        assert!(bulk.bytes == streamed, "case {case}");
        assert_eq!(bulk.clipped.iter().sum::<u64>(), u64::from(clipped));
    }
}

#[test]
fn they_scale_alike_and_never_pass_the_norm_bound() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for case in 0..200 {
        let (bound, size) =
            (10f64.powf(rng.random_range(-6.0..6.0)), 10f64.powf(rng.random_range(-3.0..3.0)));
        let len = rng.random_range(0..9000) >> rng.random_range(0..12);
        let singles =
            Vec::from_iter((0..len).map(|_| (bound * size * rng.random_range(-1.0..1.0)) as f32));
        let doubles = [bound * size, -bound * size / 3.0];
        let tensors = Tensors::from([
            ("a".into(), Tensor::new(&[len], &singles).unwrap()),
            ("b".into(), Tensor::new(&[2], &doubles).unwrap()),
        ]);
        let rounding = Some([Rounding::Nearest, Rounding::Stochastic][case % 2]);
        let plan = Plan {
            norm_bound: Some(bound),
            rounding,
            ..Plan::new(1, 1 << rng.random_range(0..20))
        };
        let mut fleet =
            Simulation::new(Layout::of(&tensors).unwrap(), &plan, 2, Kernels::default()).unwrap();
        let (device, round) =
            (fleet.enroll().unwrap(), fleet.open(MODEL, rng.random_range(-1..=1)).unwrap());
        let (task, update, nonces) =
            (fleet.task().clone(), Update::new(MODEL, &tensors), || ChaCha8Rng::seed_from_u64(2));
        let bulk = device.report(&task, &round, &update, fleet.kernels(), &mut nonces()).unwrap();

        let draft = Draft::new(
            device.credentials(),
            task.core(),
            task.layout().core(),
            &round,
            update.options,
            &mut nonces(),
        );
        let mut streamed = Vec::new();
        let sink = &mut |bytes: &[u8]| streamed.extend_from_slice(bytes);
        let mut report = Streaming::begin(draft.unwrap(), sink);
        report.measure(&singles).and_then(|()| report.measure(&doubles)).unwrap();
        report.push(&singles, sink).and_then(|()| report.push(&doubles, sink)).unwrap();
        report.finish(&[], sink).unwrap();
        assert!(bulk.bytes == streamed, "case {case}");

        // It comes out as long as it was, or as the bound, but for the room that rounding needs.
        fleet.upload(streamed).unwrap();
        let (_, unit) = task.units(round.shift()).next().unwrap();
        let norm = |tensors: &Tensors| {
            tensors
                .values()
                .flat_map(Tensor::values)
                .map(|x| (x / unit).powi(2))
                .sum::<f64>()
                .sqrt()
        };
        let (sent, limit) = (
            norm(&fleet.close(&round).unwrap().sum().unwrap()),
            f64::from(task.fields().norm_bound),
        );
        let lost = norm(&tensors).min(limit) - sent;
        assert!(
            sent <= limit && lost.abs() < 3.0 * (len as f64).sqrt() + 8.0 + 1e-4 * limit,
            "case {case}"
        );
    }
}

/// The portable kernels use the encoder of `core`.
#[test]
fn every_instruction_set_weights_values_alike_at_a_scale_that_follows() {
    let rng = &mut ChaCha8Rng::seed_from_u64(3);
    let tensors =
        |values: &[f32]| Tensors::from([("a".into(), Tensor::new(&[999], values).unwrap())]);
    let plan = Plan { self_scaling: true, max_weight: Some(u32::MAX), ..Plan::new(1, 4) };
    let layout = Layout::of(&tensors(&[0.0; 999])).unwrap();
    let mut fleet = Simulation::new(layout, &plan, 2, Kernels::default()).unwrap();
    let device = fleet.enroll().unwrap().with_cipher(Cipher::ChaCha20);
    let all = Vec::from_iter(
        Isa::available()
            .map(|isa| Kernels::new(Options { isa: Some(isa), ..Options::default() }).unwrap()),
    );
    for case in 0..400 {
        // Every exponent, so that some values are over the limit; short mantissas make ties.
        let mut value = || {
            let bits = rng.random::<u32>() & u32::MAX << rng.random_range(0..24);
            Some(f32::from_bits(bits)).filter(|value| value.is_finite()).unwrap_or(0.0)
        };
        let tensors = tensors(&[(); 999].map(|()| value()));
        let weight =
            [rng.random(), 1 << 31, 3 << 30, u32::MAX][case % 4] >> rng.random_range(0..32);
        let update = Update::new(MODEL, &tensors).weighted(weight.max(1));
        let round = fleet.training().round(1, MODEL, rng.random(), &[]).unwrap();
        let mut reports = all.iter().map(|kernels| {
            device
                .report(fleet.task(), &round, &update, kernels, &mut ChaCha8Rng::seed_from_u64(0))
                .unwrap()
                .bytes
        });
        let portable = reports.next_back().unwrap();
        assert!(reports.all(|report| report == portable), "case {case}");
    }
}
