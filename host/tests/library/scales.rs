//! Scales that follow the updates, with every role in this process.

use hushsum::kernel::Kernels;
use hushsum::round::{Digest, Error, Layout, Plan, Question, Ring, Rounding, Simulation, Update};
use hushsum::tensor::{DType, Tensor, Tensors};
use hushsum::workflow::{self, Keys, Source, TaskOptions};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

const MODEL: Digest = Digest([0; 32]);
const NAMES: [&str; 3] = ["a", "b.running_var", "c"];

fn tensors(dtype: DType, mut value: impl FnMut(usize) -> f64) -> Tensors {
    let tensor = |(index, name): (usize, &str)| {
        (name.into(), Tensor::from_f64(dtype, &[9], (0..9).map(|_| value(index))).unwrap())
    };
    NAMES.into_iter().enumerate().map(tensor).collect()
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_jump_in_size_gives_the_weighted_mean_within_a_thousandth_of_its_peak(
        seed: u64,
        weights in prop::collection::vec(prop_oneof![1..100u32, 1..=u32::MAX], 1..12),
        powers in prop::collection::vec([-12..=12, -12..=12, -12..=12], 4),
        ring in prop::sample::select(vec![Ring::Z32, Ring::Z64]),
        rounding in prop::sample::select(vec![Rounding::Nearest, Rounding::Stochastic]),
        dtype in prop::sample::select(vec![DType::F32, DType::F64, DType::BF16]),
    ) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (max_weight, rounding) = (Some(u32::MAX), Some(rounding));
        let plan = Plan { self_scaling: true, max_weight, ring, rounding, ..Plan::new(1, 1000) };
        let layout = Layout::of(&tensors(DType::F64, |_| 0.0))?;
        let mut fleet = Simulation::new(layout, &plan, 2, Kernels::default())?;
        let devices = Vec::from_iter(weights.iter().map(|_| fleet.enroll().unwrap()));
        let total: f64 = weights.iter().copied().map(f64::from).sum();
        for powers in powers {
            let mut draw = || tensors(dtype, |index| 10f64.powi(powers[index]) * rng.random_range(-1.0..1.0));
            let updates = Vec::from_iter(weights.iter().map(|_| draw()));
            let sum = fleet.ask(fleet.training().clone(), MODEL, |fleet, round| {
                for ((device, update), &weight) in devices.iter().zip(&updates).zip(&weights) {
                    fleet.send(device, round, &Update::new(MODEL, update).weighted(weight))?;
                }
                Ok::<_, Error>(())
            })?;
            prop_assert!(sum.round().brief().attempt <= 2);
            for (name, found) in sum.mean()? {
                let mut exact = [0.0; 9];
                for (update, &weight) in updates.iter().zip(&weights) {
                    let share = f64::from(weight) / total;
                    exact.iter_mut().zip(update[&name].values()).for_each(|(mean, x)| *mean += share * x);
                }
                let peak = exact.iter().fold(0.0, |peak, x| x.abs().max(peak));
                prop_assert!(found.values().zip(exact).all(|(a, b)| (a - b).abs() <= 1e-3 * peak), "{name}");
            }
        }
    }
}

#[test]
fn one_outlier_among_hundreds_is_neither_clipped_nor_drowns_the_next_round() {
    let plan = Plan { self_scaling: true, ..Plan::new(300, 1000) };
    let mut fleet = Simulation::new(
        Layout::of(&tensors(DType::F64, |_| 0.0)).unwrap(),
        &plan,
        2,
        Kernels::default(),
    )
    .unwrap();
    let devices = Vec::from_iter((0..300).map(|_| fleet.enroll().unwrap()));
    for outlier in [1e6, 1e-3] {
        let sum = fleet.ask(fleet.training().clone(), MODEL, |fleet, round| {
            devices.iter().enumerate().try_for_each(|(index, device)| {
                let update = tensors(DType::F64, |_| if index == 0 { outlier } else { 1e-3 });
                fleet.send(device, round, &Update::new(MODEL, &update)).map(drop)
            })
        });
        let exact = (outlier + 0.299) / 300.0;
        assert!(
            sum.unwrap().mean().unwrap().values().flat_map(Tensor::values).all(|mean| (mean
                / exact
                - 1.0)
                .abs()
                < 1e-3)
        );
    }
}

#[test]
fn under_paillier_the_tallies_come_first_too() {
    let key =
        hushsum::paillier::PrivateKey::generate(2048, &mut ChaCha8Rng::seed_from_u64(1)).unwrap();
    let (plan, update) = (
        Plan { self_scaling: true, ..Plan::new(2, 2) },
        tensors(DType::F32, |index| [-2f64.powi(40), 3.0, 2f64.powi(-40)][index]),
    );
    let mut fleet =
        Simulation::with_paillier(Layout::of(&update).unwrap(), &plan, key, Kernels::default())
            .unwrap();
    let workers = [(); 2].map(|()| fleet.enroll().unwrap());
    let sum = fleet
        .ask(Question::train(fleet.task(), 2), MODEL, |fleet, round| {
            workers.iter().try_for_each(|worker| {
                fleet.send(worker, round, &Update::new(MODEL, &update)).map(drop)
            })
        })
        .unwrap();
    assert_eq!((sum.round().brief().attempt, sum.mean().unwrap()), (1, update));
}

#[test]
fn an_upload_of_10000_values_in_20_tensors_grows_by_under_3_percent() {
    let zeros = |name: String, len| (name, Tensor::new(&[len], &vec![0f32; len]).unwrap());
    let plain = Tensors::from_iter((0..20).map(|index| zeros(format!("{index}.weight"), 500)));
    let mut with_batch_norm =
        Tensors::from_iter((0..16).map(|index| zeros(format!("{index}.weight"), 622)));
    with_batch_norm.extend(
        ["0.running_mean", "0.running_var", "4.running_mean", "4.running_var"]
            .map(|name| zeros(name.into(), 12)),
    );
    for model in [plain, with_batch_norm] {
        let [fixed, following] = [true, false].map(|fixed_scales| {
            let keys = Keys::complete(hushsum::round::Scheme::Shares, Vec::new(), None, None, true)
                .unwrap();
            let options = TaskOptions {
                fixed_scales,
                metric: vec![("loss".into(), Some(10.0))],
                ..TaskOptions::default()
            };
            let (task, _) =
                workflow::new_task(&Source::named("the model", model.clone()), keys, &options)
                    .unwrap();
            assert_eq!(task.layout().values(), 10_000);
            task.geometry(4096).unwrap().report()
        });
        println!("{following} bytes for {fixed}");
        assert!(fixed < following && 100 * following <= 103 * fixed);
    }
}
