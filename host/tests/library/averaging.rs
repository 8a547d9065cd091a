//! Whole rounds through the library, against known answers.

use hushsum::kernel::Kernels;
use hushsum::round::{Aggregate, Device, Error, Layout, Model, Plan, Sgd, Simulation, Update};
use hushsum::tensor::{DType, Tensor, Tensors};
use hushsum_core::dtype::Value;
use hushsum_core::ring::Ring;
use hushsum_core::task::UpdateKind;
use hushsum_core::wire::Digest;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const MODEL: Digest = Digest([0; 32]);

fn named<V: Value>(name: &str, values: &[V]) -> (String, Tensor) {
    (name.into(), Tensor::new(&[values.len()], values).unwrap())
}

fn vector<V: Value>(values: &[V]) -> Tensors {
    Tensors::from([named("w", values)])
}

fn values(tensors: &Tensors, name: &str) -> Vec<f64> {
    tensors[name].values().collect()
}

fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let close = found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close, "{found:?} is not within {tolerance:e} of {expected:?}");
}

/// A simulation with the plan's minimum of devices.
struct Fleet {
    simulation: Simulation,
    devices: Vec<Device>,
}

impl Fleet {
    fn new(model: &Tensors, plan: &Plan) -> Result<Self, Error> {
        let mut simulation = Simulation::new(Layout::of(model)?, plan, 2, Kernels::default())?;
        let devices =
            (0..plan.min_devices).map(|_| simulation.enroll()).collect::<Result<_, _>>()?;
        Ok(Self { simulation, devices })
    }

    fn round<'a>(
        &mut self,
        shift: i8,
        updates: impl IntoIterator<Item = Update<'a>>,
    ) -> Result<Aggregate, Error> {
        let round = self.simulation.open(MODEL, shift)?;
        for (device, update) in self.devices.iter().zip(updates) {
            self.simulation.send(device, &round, &update)?;
        }
        self.simulation.close(&round)
    }
}

fn plain(updates: &[Tensors]) -> impl Iterator<Item = Update<'_>> {
    updates.iter().map(|tensors| Update::new(MODEL, tensors))
}

/// A plan that is scaled to these very updates.
fn fitted(updates: &[Tensors]) -> Plan {
    let mut plan = Plan::new(updates.len() as u32, updates.len() as u32);
    updates.iter().for_each(|update| plan.peaks.observe(update).unwrap());
    plan
}

fn mean(updates: &[Tensors]) -> Tensors {
    Fleet::new(&updates[0], &fitted(updates))
        .unwrap()
        .round(0, plain(updates))
        .unwrap()
        .mean()
        .unwrap()
}

#[test]
fn two_clients_fit_one_line_as_pytorch_does() {
    let clients = [[([1.0, 1.0], 1.0), ([0.0, 1.0], 1.0)], [([1.0, 0.0], 0.0), ([0.0, 0.0], 0.0)]];
    let train = |start: &[f64], rows: &[([f64; 2], f64); 2]| {
        let mut p = [start[0], start[1], start[2]];
        for _ in 0..5 {
            let errors =
                rows.map(|(x, y)| (p[0] * x[0] + p[1] * x[1] + p[2] - y, [x[0], x[1], 1.0]));
            p = std::array::from_fn(|i| {
                p[i] - 0.01 * errors.iter().map(|(error, x)| 2.0 * error * x[i]).sum::<f64>()
            });
        }
        p
    };
    for update in [UpdateKind::Weights, UpdateKind::Delta, UpdateKind::Gradient] {
        let mut model = Model::new(vector(&[0.25, -0.5, 0.125]));
        let mut fleet = Fleet::new(model.tensors(), &Plan { update, ..Plan::new(2, 2) }).unwrap();
        for _ in 0..10 {
            let start = values(model.tensors(), "w");
            let updates = clients.map(|rows| {
                let end = train(&start, &rows);
                vector(&[0, 1, 2].map(|i| match update {
                    UpdateKind::Weights => end[i],
                    UpdateKind::Delta => end[i] - start[i],
                    _ => start[i] - end[i],
                }))
            });
            model
                .apply(&fleet.round(0, plain(&updates)).unwrap(), &mut Sgd::new(1.0, 0.0))
                .unwrap();
        }
        assert_close(
            &values(model.tensors(), "w"),
            &[0.224_897_886_7, 0.113_781_693_2, 0.347_745_145_2],
            1e-7,
        );
    }
}

#[test]
fn many_updates_at_the_clip_bound_do_not_wrap() {
    assert_eq!(mean(&vec![vector(&[2.0f32]); 8200]), vector(&[2.0f32]));
}

#[test]
fn large_weights_work_or_are_refused_with_the_task() {
    let updates = vec![vector(&[8191.0f32]); 10];
    let plan = Plan { max_weight: Some(60_000), ..fitted(&updates) };
    let weighted = plain(&updates).map(|update| update.weighted(60_000));
    let aggregate = Fleet::new(&updates[0], &plan).unwrap().round(0, weighted).unwrap();
    assert_eq!((aggregate.weight(), aggregate.mean().unwrap()), (600_000, updates[0].clone()));

    let crowded = Plan { ring: Ring::Z16, max_devices: 5000, ..plan };
    assert!(matches!(Fleet::new(&updates[0], &crowded), Err(Error::NoRoom { .. })));
}

#[test]
fn a_clipped_value_is_told_to_the_device_and_counted_for_the_collector() {
    let update = vector(&[0.5f32, 1.0, 2.0, 9.0]);
    let plan = Plan { clip: Some(8.0), metrics: vec![("clipped".into(), 4.0)], ..Plan::new(1, 1) };
    let Fleet { mut simulation, devices } = Fleet::new(&update, &plan).unwrap();
    let round = simulation.open(MODEL, 0).unwrap();
    assert_eq!(
        simulation.send(&devices[0], &round, &Update::new(MODEL, &update)).unwrap().clipped,
        [1]
    );
    let aggregate = simulation.close(&round).unwrap();
    assert_eq!(
        (aggregate.mean().unwrap(), aggregate.metric("clipped")),
        (vector(&[0.5f32, 1.0, 2.0, 8.0]), Some(1.0))
    );
}

#[test]
fn metrics_are_summed_by_name_and_without_weights() {
    let tensors = vector(&[1.0f32]);
    let metrics = vec![("loss".into(), 10.0), ("steps".into(), 1000.0)];
    let mut fleet =
        Fleet::new(&tensors, &Plan { max_weight: Some(9), metrics, ..Plan::new(2, 2) }).unwrap();
    let update = |metrics| Update { metrics, ..Update::new(MODEL, &tensors).weighted(9) };
    let reports =
        [update(&[("loss", 0.25), ("steps", 7.0)]), update(&[("steps", 5.0), ("loss", -1.0)])];
    let aggregate = fleet.round(0, reports).unwrap();
    assert_eq!(
        ["loss", "steps", "other"].map(|name| aggregate.metric(name)),
        [Some(-0.75), Some(12.0), None]
    );
    assert!(
        matches!(fleet.round(0, [update(&[("loss", 0.0)])]), Err(Error::MissingMetric(name)) if name == "steps")
    );
    assert!(
        matches!(fleet.round(0, [update(&[("lose", 0.0)])]), Err(Error::UnknownMetric(name)) if name == "lose")
    );
}

#[test]
fn devices_of_no_weight_abstain() {
    let updates = vec![vector(&[1.0f32]); 2];
    let mut fleet =
        Fleet::new(&updates[0], &Plan { max_weight: Some(5), ..fitted(&updates) }).unwrap();
    let outcome =
        fleet.round(0, plain(&updates).zip([5, 0]).map(|(update, weight)| update.weighted(weight)));
    assert!(matches!(outcome, Err(Error::BelowMinimum { count: 1, minimum: 2 })));
}

#[test]
fn a_bad_update_is_refused_before_anything_counts() {
    let good = vector(&[1.0f32, 1.0]);
    let Fleet { mut simulation, devices } = Fleet::new(&good, &Plan::new(1, 2)).unwrap();
    let round = simulation.open(MODEL, 0).unwrap();
    for (bad, cause) in [
        (vector(&[1.0, f32::NAN]), "holds a NaN or an infinity"),
        (vector(&[f64::INFINITY, 1.0]), "holds a NaN or an infinity"),
        (vector(&[1.0f32]), "has shape [1], where [2] is expected"),
        (vector(&[1, 1]), "has type i32, where f32 is expected"),
        (Tensors::new(), "is missing"),
    ] {
        let error = simulation.send(&devices[0], &round, &Update::new(MODEL, &bad)).unwrap_err();
        assert_eq!(error.to_string(), format!("tensor \"w\" {cause}"));
    }
    assert!(matches!(simulation.close(&round), Err(Error::BelowMinimum { count: 0, .. })));
    simulation.send(&devices[0], &round, &Update::new(MODEL, &good)).unwrap();
    assert_eq!(simulation.close(&round).unwrap().sum().unwrap(), good);
}

#[test]
fn a_counter_and_tiny_weights_share_a_task() {
    let update =
        |steps: i64, weight: f32| Tensors::from([named("steps", &[steps]), named("w", &[weight])]);
    let mean = mean(&[update(100, 1.234_567e-4), update(104, 0.765_431e-4)]);
    assert_eq!(mean["steps"], named("", &[102i64]).1);
    assert_close(&values(&mean, "w"), &[0.999_999e-4], 1e-11);
}

#[test]
fn integers_get_the_exact_mean_rounded_to_even() {
    assert_eq!(mean(&[1i64, 2, 2].map(|x| vector(&[x, -x]))), vector(&[2i64, -2]));
    assert_eq!(
        mean(&[vector(&[0i8, 1, -1, -2, 127]), vector(&[1i8, 2, -2, -3, 127])]),
        vector(&[0i8, 2, -2, -2, 127])
    );

    let beyond_f64 = [vector(&[(1i64 << 60) + 1]), vector(&[(1i64 << 60) + 5])];
    assert!(matches!(
        Fleet::new(&beyond_f64[0], &fitted(&beyond_f64)),
        Err(Error::IntegerTooLarge { .. })
    ));
    let mut fleet =
        Fleet::new(&beyond_f64[0], &Plan { ring: Ring::Z64, ..fitted(&beyond_f64) }).unwrap();
    assert_eq!(
        fleet.round(0, plain(&beyond_f64)).unwrap().mean().unwrap(),
        vector(&[(1i64 << 60) + 3])
    );
}

#[test]
fn zeros_in_the_sample_never_set_a_scale() {
    let update = |small: f32, later: f32, steps: i64| {
        Tensors::from([
            named("small", &[small]),
            named("later", &[later]),
            named("steps", &[steps]),
        ])
    };
    let sample = [update(1e-7, 0.0, 0)];
    let mut fleet = Fleet::new(&sample[0], &fitted(&sample)).unwrap();
    let mean = fleet.round(0, plain(&[update(1e-7, 1.1e-3, 5000)])).unwrap().mean().unwrap();
    assert_close(&values(&mean, "later"), &[1.1e-3], 1e-9);
    assert_eq!(values(&mean, "steps"), [5000.0]);
}

#[test]
fn the_ends_of_the_float_range_survive() {
    for value in [f64::MAX, 1e300, 1e-300, f64::from_bits(3)] {
        let found =
            values(&mean(&[vector(&[value * 0.99, 0.0]), vector(&[value * 0.99, 0.0])]), "w");
        assert_close(&found, &[value * 0.99, 0.0], value * 1e-8);
    }
    for largest in [vector(&[f32::MIN]), vector(&[f64::MAX])].map(|update| [update]) {
        let mut fleet =
            Fleet::new(&largest[0], &Plan { max_devices: 1000, ..fitted(&largest) }).unwrap();
        let aggregate = fleet.round(0, plain(&largest)).unwrap();
        assert_eq!(aggregate.mean().unwrap(), largest[0]);
    }
}

#[test]
fn a_clip_for_deltas_spares_the_buffers() {
    let update = [Tensors::from([named("w", &[1.0]), named("bn.running_var", &[0.5, 25.0])])];
    let mut fleet = Fleet::new(&update[0], &Plan { clip: Some(0.01), ..fitted(&update) }).unwrap();
    let mean = fleet.round(0, plain(&update)).unwrap().mean().unwrap();
    assert_close(&values(&mean, "w"), &[0.01], 1e-8);
    assert_eq!(values(&mean, "bn.running_var"), [0.5, 25.0]);
}

#[test]
fn a_round_of_only_very_light_devices_is_an_error_and_not_zeros() {
    let update = [vector(&[0.5f32])];
    let plan = Plan { ring: Ring::Z16, max_weight: Some(60_000), ..Plan::new(1, 2) };
    let aggregate = Fleet::new(&update[0], &plan).unwrap().round(0, plain(&update)).unwrap();
    assert!(matches!(aggregate.mean(), Err(Error::TooLight(1))));
}

#[test]
fn updates_below_one_unit_of_a_16_bit_task_still_count() {
    let updates = vec![vector(&[1e-3f32; 5000]); 20];
    let plan = Plan { ring: Ring::Z16, clip: Some(1.0), ..Plan::new(20, 1000) };
    let mean =
        Fleet::new(&updates[0], &plan).unwrap().round(0, plain(&updates)).unwrap().mean().unwrap();
    // The dither is fresh each time; this allows eleven standard deviations.
    assert_close(&[values(&mean, "w").iter().sum::<f64>() / 5000.0], &[1e-3], 2e-4);
}

#[test]
fn a_shift_magnifies_trained_tensors_and_leaves_buffers() {
    let update =
        [Tensors::from([named("w", &[2f64.powi(-40), 0.5]), named("bn.running_mean", &[0.5])])];
    let mean = Fleet::new(&update[0], &Plan::new(1, 1))
        .unwrap()
        .round(20, plain(&update))
        .unwrap()
        .mean()
        .unwrap();
    assert_eq!(values(&mean, "w"), [2f64.powi(-40), 2f64.powi(-20)]);
    assert_eq!(values(&mean, "bn.running_mean"), [0.5]);
}

#[test]
fn a_variance_is_the_plain_mean_under_momentum_and_no_older_round_overwrites_it() {
    let state = |w: f64, variance: f64| {
        Tensors::from([named("w", &[w]), named("bn.running_var", &[variance])])
    };
    let (mut model, mut optimizer) = (Model::new(state(0.0, 1.0)), Sgd::new(1.0, 0.5));
    let mut fleet = Fleet::new(model.tensors(), &Plan::new(2, 2)).unwrap();
    let [first, second, third] = [0.25, 0.5, 1.0 / 64.0].map(|variance| {
        fleet.round(0, plain(&[state(-0.5, variance / 2.0), state(-1.0, variance * 1.5)])).unwrap()
    });
    for (aggregate, expected) in [
        (first, state(-0.75, 0.25)),
        (third, state(-1.875, 1.0 / 64.0)),
        (second, state(-3.1875, 1.0 / 64.0)),
    ] {
        model.apply(&aggregate, &mut optimizer).unwrap();
        assert_eq!(model.tensors(), &expected);
    }

    let mut new_task = Fleet::new(model.tensors(), &Plan::new(1, 1)).unwrap();
    model.apply(&new_task.round(0, plain(&[state(0.0, 0.75)])).unwrap(), &mut optimizer).unwrap();
    assert_eq!(values(model.tensors(), "bn.running_var"), [0.75]);
}

#[test]
fn an_update_that_has_diverged_keeps_its_direction_in_every_float_type() {
    for (dtype, bound, size) in
        [(DType::F16, 1e-3, 1024.0), (DType::BF16, 1.0, 2f64.powi(100)), (DType::F32, 1.0, 1e37)]
    {
        let update = Tensors::from([(
            "w".into(),
            Tensor::from_f64(dtype, &[3], [3.0 * size, 1e-7, -4.0 * size]).unwrap(),
        )]);
        let mut fleet =
            Fleet::new(&vector(&[0f64; 3]), &Plan { norm_bound: Some(bound), ..Plan::new(1, 10) })
                .unwrap();
        let mean = fleet.round(0, plain(&[update])).unwrap().mean().unwrap();
        assert_close(&values(&mean, "w"), &[0.6 * bound, 0.0, -0.8 * bound], 2e-6 * bound);
    }
}

#[test]
fn a_norm_bound_shortens_long_updates_and_leaves_short_ones_and_zeros() {
    let mut fleet =
        Fleet::new(&vector(&[0f32; 2]), &Plan { norm_bound: Some(0.5), ..Plan::new(1, 10) })
            .unwrap();
    for (shift, update, expected) in [
        (0, [0.0, 0.0], [0.0, 0.0]),
        (0, [0.1, -0.2], [0.1, -0.2]),
        (0, [300.0, -400.0], [0.3, -0.4]),
        (0, [3e200, -4e200], [0.3, -0.4]),
        (1, [300.0, -400.0], [0.15, -0.2]),
    ] {
        let mean = fleet.round(shift, plain(&[vector::<f64>(&update)])).unwrap().mean().unwrap();
        assert_close(&values(&mean, "w"), &expected, if update[0] == 0.0 { 0.0 } else { 1e-6 });
    }
    assert!(matches!(
        fleet.round(0, plain(&[vector(&[1.0, f32::INFINITY])])),
        Err(Error::NotFinite(_))
    ));
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_weighted_sum_is_within_a_unit_for_each_device(
        reports in (1..40usize).prop_flat_map(|len| prop::collection::vec((1..500u32, prop::collection::vec(-1.0..1.0f64, len)), 1..6)),
        ring in prop::sample::select(&Ring::ALL[..]),
        magnitude in -60..60,
    ) {
        let scaled = |values: &[f64]| values.iter().map(|x| x * 2f64.powi(magnitude)).collect::<Vec<_>>();
        let updates: Vec<_> = reports.iter().map(|(_, values)| vector(&scaled(values))).collect();
        let mut fleet = Fleet::new(&updates[0], &Plan { ring, max_weight: Some(500), ..fitted(&updates) }).unwrap();
        let weighted = plain(&updates).zip(&reports).map(|(update, (weight, _))| update.weighted(*weight));
        let sum = fleet.round(0, weighted).unwrap().sum().unwrap();

        let exact = (0..reports[0].1.len()).map(|i| reports.iter().map(|(weight, values)| f64::from(*weight) * values[i]).sum());
        let unit = fleet.simulation.task().units(0).next().unwrap().1;
        let tolerance = reports.len() as f64 * unit + 1e-11 * 2f64.powi(magnitude);
        assert_close(&values(&sum, "w"), &scaled(&exact.collect::<Vec<_>>()), tolerance);
    }
}
