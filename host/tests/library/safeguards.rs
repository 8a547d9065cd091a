//! The norm check and the noise, through whole rounds of the library.

use hushsum::kernel::Kernels;
use hushsum::round::{Device, Error, Layout, Plan, Privacy, Round, Simulation, Update};
use hushsum::tensor::{Tensor, Tensors};
use hushsum_core::report::Reply;
use hushsum_core::wire::Digest;
use rand::rngs::ChaCha8Rng;
use rand::seq::index::sample;
use rand::{RngExt, SeedableRng};

const MODEL: Digest = Digest([0; 32]);

fn vector(values: &[f64]) -> Tensors {
    Tensors::from([("w".into(), Tensor::new(&[values.len()], values).unwrap())])
}

fn bounded(min_devices: u32, max_devices: u32) -> Plan {
    Plan { norm_bound: Some(1.0), ..Plan::new(min_devices, max_devices) }
}

fn noisy(epsilon: f64, releases: u32, max_devices: u32) -> Plan {
    let privacy = Some(Privacy { epsilon, delta: 1e-5 });
    Plan { privacy, max_rounds: Some(releases), ..bounded(1, max_devices) }
}

fn start(values: usize, plan: &Plan, aggregators: u8) -> Result<Simulation, Error> {
    Simulation::new(Layout::of(&vector(&vec![0.0; values]))?, plan, aggregators, Kernels::default())
}

fn enroll(fleet: &mut Simulation, devices: usize) -> Vec<Device> {
    (0..devices).map(|_| fleet.enroll().unwrap()).collect()
}

fn send(
    fleet: &mut Simulation,
    device: &Device,
    round: &Round,
    values: &[f64],
    is_hostile: bool,
) -> Result<(), Error> {
    let send = if is_hostile { Simulation::send_hostile } else { Simulation::send };
    send(fleet, device, round, &Update::new(MODEL, &vector(values))).map(drop)
}

const SHAPES: [&str; 5] = [
    "dense",
    "one spike",
    "pairs that cancel",
    "dense, and entries of half the modulus",
    "random ring elements",
];
const NORMS: [f64; 9] = [0.5, 1.0, 1.15, 1.25, 1.35, 1.5, 1.75, 2.0, 3.0];

/// 1,000 words of about this `norm`, unless the shape makes them far longer.
fn words(shape: usize, norm: f64, rng: &mut ChaCha8Rng) -> Vec<f64> {
    let (mut words, places) = (vec![0.0; 1000], sample(rng, 1000, 8).into_vec());
    match shape {
        1 => words[places[0]] = if rng.random() { 1.0 } else { -1.0 },
        2 => (0..2 << rng.random_range(0..3)).for_each(|i| words[places[i]] = [1.0, -1.0][i % 2]),
        4 => return words.iter().map(|_| rng.random::<i32>().into()).collect(),
        _ => words.fill_with(|| rng.random_range(-1.0..1.0)),
    }
    let length = words.iter().map(|word| word * word).sum::<f64>().sqrt();
    words.iter_mut().for_each(|word| *word = (*word / length * norm).trunc());
    if shape == 3 {
        places[..2 * rng.random_range(1..=4)]
            .iter()
            .for_each(|&place| words[place] = 2f64.powi(31));
    }
    words
}

/// How many of `rounds * 100` reports pass, for each shape and norm.
fn acceptance(rounds: usize) -> [[usize; NORMS.len()]; SHAPES.len()] {
    let (mut fleet, rng) =
        (start(1000, &bounded(1, 100), 2).unwrap(), &mut ChaCha8Rng::seed_from_u64(1));
    let (devices, bound) = (enroll(&mut fleet, 100), f64::from(fleet.task().fields().norm_bound));
    let unit = fleet.task().norm_bound().unwrap() / bound;
    let mut passed = |shape, norm: f64| {
        let round = fleet.open(MODEL, 0).unwrap();
        for device in &devices {
            let values =
                Vec::from_iter(words(shape, norm * bound, rng).into_iter().map(|word| word * unit));
            send(&mut fleet, device, &round, &values, true).unwrap();
        }
        fleet.settle(&round).unwrap();
        let rejected = fleet.rejected(&round).unwrap().len();
        fleet.abandon(&round).map(|()| devices.len() - rejected).unwrap()
    };
    let table = std::array::from_fn(|shape| {
        NORMS.map(|norm| (0..rounds).map(|_| passed(shape, norm)).sum())
    });
    for (shape, row) in table.iter().enumerate() {
        for (norm, &passed) in NORMS.into_iter().zip(row) {
            match norm {
                _ if shape >= 3 || norm >= 2.0 => {
                    assert_eq!(passed, 0, "{} at {norm}", SHAPES[shape])
                }
                ..=1.0 => assert_eq!(passed, 100 * rounds, "{} at {norm}", SHAPES[shape]),
                _ => (),
            }
        }
    }
    table
}

#[test]
fn up_to_the_bound_nothing_fails_and_from_twice_the_bound_nothing_passes() {
    let [_, _, _, at_a_quarter_more, _, at_a_half_more, ..] = acceptance(1)[0];
    assert!(at_a_quarter_more > 65 && at_a_half_more < 10);
}

#[test]
#[ignore = "takes minutes, and prints the table of docs/safeguards.md"]
fn acceptance_by_norm() {
    println!("| update | {} |", NORMS.map(|norm| format!("{norm} B")).join(" | "));
    for (shape, row) in SHAPES.iter().zip(acceptance(100)) {
        println!("| {shape} | {} |", row.map(|passed| passed.to_string()).join(" | "));
    }
}

#[test]
fn a_round_goes_on_without_rejected_reports_and_its_minimum_counts_the_others() {
    for aggregators in 2..=4 {
        let mut fleet = start(2, &bounded(2, 3), aggregators).unwrap();
        let (devices, round) = (enroll(&mut fleet, 4), fleet.open(MODEL, 0).unwrap());
        send(&mut fleet, &devices[0], &round, &[0.5, 0.25], false).unwrap();
        send(&mut fleet, &devices[1], &round, &[2.0, 0.0], true).unwrap();
        assert!(matches!(fleet.close(&round), Err(Error::BelowMinimum { count: 1, minimum: 2 })));
        let again = send(&mut fleet, &devices[1], &round, &[0.0, 0.0], false);
        assert!(matches!(again, Err(Error::Reply(Reply::Refused))));

        // The rejected report has given its place under the maximum back.
        send(&mut fleet, &devices[2], &round, &[0.25, 0.25], false).unwrap();
        send(&mut fleet, &devices[3], &round, &[1e6, -1e3], true).unwrap();
        let aggregate = fleet.close(&round).unwrap();
        assert_eq!((aggregate.devices(), aggregate.sum().unwrap()), (2, vector(&[0.75, 0.5])));
        let mut hostile = [devices[1].id(), devices[3].id()];
        hostile.sort();
        assert_eq!(fleet.rejected(&round).unwrap(), hostile);
    }
}

#[test]
fn more_reports_than_one_check_holds_all_get_their_verdicts() {
    let mut fleet = start(3, &bounded(1, 1100), 2).unwrap();
    let (devices, round) = (enroll(&mut fleet, 1100), fleet.open(MODEL, 0).unwrap());
    for (index, device) in devices.iter().enumerate() {
        let tensors = vector(&[0.5, if index % 11 == 0 { 3.0 } else { 0.0 }, 0.0]);
        let update = Update::new(MODEL, &tensors);
        let report =
            device.hostile_report(fleet.task(), &round, &update, fleet.kernels(), &mut rand::rng());
        fleet.upload(report.unwrap().bytes).unwrap();
    }
    assert_eq!(fleet.close(&round).unwrap().sum().unwrap(), vector(&[500.0, 0.0, 0.0]));
}

#[test]
fn an_unchecked_task_takes_its_devices_word_as_far_as_honest_ones_reach() {
    let mut fleet = start(1, &Plan { unchecked: true, ..bounded(1, 10) }, 2).unwrap();
    let devices = enroll(&mut fleet, 2);
    let [within, beyond] = [1.75, 5.0].map(|value| {
        let round = fleet.open(MODEL, 0).unwrap();
        send(&mut fleet, &devices[0], &round, &[value], true).unwrap();
        send(&mut fleet, &devices[1], &round, &[0.0], false).unwrap();
        fleet.close(&round).and_then(|aggregate| aggregate.sum())
    });
    assert_eq!(within.unwrap(), vector(&[1.75]));
    assert!(matches!(beyond, Err(Error::OutOfReach)));
}

#[test]
fn each_aggregator_adds_the_whole_noise_once_and_a_shift_scales_it() {
    const VALUES: usize = 40_000;
    for (aggregators, shift) in [(2, 0), (3, 0), (4, 2)] {
        let mut fleet = start(VALUES, &noisy(2.0, 5, 10), aggregators).unwrap();
        let (device, round) = (fleet.enroll().unwrap(), fleet.open(MODEL, shift).unwrap());
        send(&mut fleet, &device, &round, &[0.0; VALUES], false).unwrap();
        let sum = fleet.close(&round).unwrap().sum().unwrap();
        assert_eq!(fleet.close(&round).unwrap().sum().unwrap(), sum);

        let sigma = Privacy { epsilon: 2.0, delta: 1e-5 }.multiplier(5) / f64::from(1 << shift);
        let standard =
            Vec::from_iter(sum["w"].values().map(|x| x / sigma / f64::from(aggregators).sqrt()));
        let mean = |term: &dyn Fn(usize) -> f64| (0..VALUES).map(term).sum::<f64>() / VALUES as f64;
        assert!(
            mean(&|i| standard[i]).abs() < 0.035
                && (mean(&|i| standard[i].powi(2)) - 1.0).abs() < 0.05
        );
        // The vector is cut into jobs, and none may repeat another's noise.
        assert!(mean(&|i| standard[i] * standard[(i + (1 << 14)) % VALUES]).abs() < 0.035);
    }
}

#[test]
fn a_task_stops_at_its_cap_and_an_abandoned_round_gives_its_place_back() {
    let mut fleet = start(1, &noisy(1.0, 2, 10), 2).unwrap();
    let device = fleet.enroll().unwrap();
    let [first, second] = [(); 2].map(|()| fleet.open(MODEL, 0).unwrap());
    assert!(matches!(fleet.open(MODEL, 0), Err(Error::BudgetSpent(2))));
    fleet.abandon(&second).unwrap();
    for round in [first, fleet.open(MODEL, 0).unwrap()] {
        send(&mut fleet, &device, &round, &[0.5], false).unwrap();
        fleet.close(&round).unwrap();
    }
    assert!(matches!(fleet.open(MODEL, 0), Err(Error::BudgetSpent(2))));
}

#[test]
fn abandoned_rounds_cannot_give_verdicts_without_end() {
    for (checked, most) in [(true, 10), (false, 100)] {
        let mut fleet = start(1, &Plan { checked, ..noisy(1.0, 2, 10) }, 2).unwrap();
        let abandon =
            |_: &u32| fleet.open(MODEL, 0).and_then(|round| fleet.abandon(&round)).is_ok();
        assert_eq!((0..100).take_while(abandon).count(), most);
    }
}

#[test]
fn the_accountant_agrees_with_opendp_and_with_dp_accounting() {
    let facts: serde_json::Value =
        serde_json::from_str(include_str!("../files/accountants.json")).unwrap();
    assert_eq!(facts["cases"].as_array().unwrap().len(), 24);
    for case in facts["cases"].as_array().unwrap() {
        let number = |name: &str| case[name].as_f64().unwrap();
        let (releases, multiplier) =
            (number("releases") as u32, number("sigma") / facts["bound"].as_f64().unwrap());
        let ours = Privacy::after(releases, multiplier, number("delta"));
        assert!((ours.epsilon / number("opendp") - 1.0).abs() < 1e-9, "{ours:?} {case}");
        assert!((ours.epsilon / number("dp_accounting") - 1.0).abs() < 1e-6, "{ours:?} {case}");
        assert!((ours.multiplier(releases) / multiplier - 1.0).abs() < 1e-9, "{case}");
    }
}

#[test]
fn a_plan_keeps_its_epsilon_and_wastes_little_of_it() {
    let (rng, mut made) = (&mut ChaCha8Rng::seed_from_u64(2), 0);
    for _ in 0..300 {
        let (epsilon, releases) =
            (10f64.powf(rng.random_range(-3.0..3.0)), 1 << rng.random_range(0..16));
        let norm_bound = Some(10f64.powf(rng.random_range(-9.0..9.0)));
        let plan = Plan { norm_bound, ..noisy(epsilon, releases, 1 << rng.random_range(0..30)) };
        match start(100, &plan, rng.random_range(2..=4)) {
            Ok(fleet) => {
                let (task, sigma) = (fleet.task(), f64::from(fleet.task().safeguards().sigma));
                let promised = task.privacy_after(releases).unwrap().epsilon;
                let with_less = Privacy::after(
                    releases,
                    (sigma - 2.0).max(0.0) / f64::from(task.fields().norm_bound),
                    1e-5,
                );
                assert!(promised <= epsilon && epsilon < with_less.epsilon, "{plan:?}");
                made += 1;
            }
            Err(error) => {
                assert!(matches!(error, Error::NoRoomForBound { .. }), "{plan:?}: {error}")
            }
        }
    }
    assert!((200..300).contains(&made), "{made}");
}

#[test]
fn noise_is_refused_without_all_that_it_rests_on() {
    for (plan, cause) in [
        (Plan { norm_bound: None, ..noisy(1.0, 1, 10) }, "needs a norm bound"),
        (Plan { max_rounds: None, ..noisy(1.0, 1, 10) }, "needs a cap"),
        (Plan { metrics: vec![("loss".into(), 1.0)], ..noisy(1.0, 1, 10) }, "no metrics"),
        (Plan { max_weight: Some(2), ..noisy(1.0, 1, 10) }, "no weights"),
        (noisy(f64::NAN, 1, 10), "epsilon must be positive"),
        (noisy(0.0, 1, 10), "epsilon must be positive"),
    ] {
        let error = start(4, &plan, 2).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_limit_of_zero_is_refused_and_not_raised() {
    let (layout, plan) = (Layout::of(&vector(&[0.0; 4])).unwrap(), Plan::new(1, 2));
    for plan in [Plan { max_rounds: Some(0), ..plan.clone() }, Plan { max_weight: Some(0), ..plan }]
    {
        let fleet = Simulation::new(layout.clone(), &plan, 2, Kernels::default());
        assert!(matches!(fleet, Err(Error::Plan(_))));
    }
}
