//! The client of `core` against a leader in memory: whole rounds, and every slip of firmware.

mod engines;
mod nonces;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use hushsum::kernel::Kernels;
use hushsum::round::{
    Aggregate, Error as RoundError, Layout, Plan, Question, Ring, Round, Schedule, Simulation,
    Task, UpdateKind,
};
use hushsum::tensor::{Tensor, Tensors};
use hushsum_core::Error;
use hushsum_core::client::{Client, Event, Outcome};
use hushsum_core::frozen::Frozen;
use hushsum_core::keys::Credentials;
use hushsum_core::link::Request;
use hushsum_core::report::{Header, Quantization, Reply};
use hushsum_core::wire::Hasher;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::chip::{Chip, Quirk, config, in_memory};
use crate::radio_round::Setting;

const REPORTED: Option<Outcome> = Some(Outcome::Reported);
const IDLE: Option<Outcome> = Some(Outcome::Idle);

fn failed(error: Error) -> Option<Outcome> {
    Some(Outcome::Failed(error))
}

/// Two tensors have one length, and one has none.
fn model(seed: u64) -> Tensors {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut tensor = |(name, len): (&str, usize)| {
        let values = Vec::from_iter((0..len).map(|_| rng.random_range(-64..64) as f32 / 64.0));
        (name.into(), Tensor::new(&[len], &values).unwrap())
    };
    [("a.bias", 21), ("a.none", 0), ("a.weight", 333), ("b.bias", 21)].map(&mut tensor).into()
}

fn plan() -> Plan {
    let metrics = vec![("loss".into(), 1.0)];
    let mut plan =
        Plan { self_scaling: true, max_weight: Some(u32::MAX), metrics, ..Plan::new(1, 4) };
    plan.peaks.observe(&model(0)).unwrap();
    plan
}

fn simulation(plan: &Plan) -> Simulation {
    Simulation::new(Layout::of(&model(0)).unwrap(), plan, 2, Kernels::default()).unwrap()
}

fn open(leader: &mut Simulation, model: &Tensors) -> Round {
    leader.publish(leader.task().layout().publish(model).unwrap(), &[]).unwrap()
}

fn ready() -> (Simulation, Chip, Round) {
    let mut leader = simulation(&plan());
    let chip = Chip::enroll(&mut leader, 100);
    let round = open(&mut leader, &model(0));
    (leader, chip, round)
}

/// Answers a round and its repeats.
fn complete(
    leader: &mut Simulation,
    chip: &mut Chip,
    mut open: impl FnMut(&mut Simulation) -> Round,
    quirk: Quirk<'_>,
) -> Aggregate {
    loop {
        let round = open(leader);
        assert_eq!(chip.turn_with(&mut in_memory(leader), quirk), REPORTED);
        assert_eq!(chip.turn(&mut in_memory(leader)), IDLE);
        match leader.close(&round) {
            Err(RoundError::Misfit(_)) => continue,
            sum => return sum.unwrap(),
        }
    }
}

fn assert_near(sum: &Aggregate, tolerance: f64, expected: impl Fn(&str, usize) -> f64) {
    for (name, tensor) in sum.mean().unwrap() {
        for (at, value) in tensor.values().enumerate() {
            assert!((value - expected(&name, at)).abs() <= tolerance, "{name}[{at}] is {value}");
        }
    }
}

fn step(_: &str, at: usize) -> f64 {
    (at % 7) as f64 / 64.0
}

fn holds(chip: &Chip, model: &Tensors) -> bool {
    model.iter().all(|(name, tensor)| {
        tensor.values().eq(chip.arrays.model[name].iter().map(|&x| f64::from(x)))
    })
}

#[test]
fn every_kind_of_task_gets_the_update_in_packets_of_any_size_through_loss() {
    let sixteen = Vec::from_iter((0..16).map(|i| (format!("m{i}"), 1.0)));
    let fixed = Plan { self_scaling: false, max_weight: None, ..plan() };
    let plans = [
        (plan(), 1e-6),
        (Plan { bits: 12, ..plan() }, 1e-2),
        (Plan { ring: Ring::Z64, metrics: sixteen.clone(), ..plan() }, 1e-6),
        (Plan { clip: Some(1.0), max_weight: Some(9), ..plan() }, 1e-6),
        (Plan { metrics: sixteen, ..fixed.clone() }, 1e-6),
        (Plan { ring: Ring::Z16, ..fixed }, 1e-3),
    ];
    for (plan, tolerance) in plans {
        for size in [51, 52, 60, 98, 180, 1500] {
            let leader = &mut simulation(&plan);
            let mut chip = Chip::enroll(leader, size);
            chip.loss = 0.05;
            let sum = complete(
                leader,
                &mut chip,
                |leader| open(leader, &model(1)),
                &mut |event, turn, arrays| {
                    let Event::Train(_) = event else { return None };
                    arrays.trained = arrays.model.clone();
                    let values =
                        arrays.trained.values_mut().flat_map(|array| array.iter_mut().enumerate());
                    values.for_each(|(at, value)| *value += step("", at) as f32);
                    Some(turn.answer_with(7, &mut |_| Some(0.25)))
                },
            );
            assert_near(&sum, tolerance, step);
            assert!(holds(&chip, &model(1)));
            assert!(
                plan.metrics
                    .iter()
                    .all(|(name, _)| (sum.mean_metric(name).unwrap() - 0.25).abs() < 1e-6)
            );
        }
    }
}

#[test]
fn an_update_is_scaled_to_the_norm_bound() {
    let plan = Plan {
        self_scaling: false,
        max_weight: None,
        norm_bound: Some(0.25),
        unchecked: true,
        ..plan()
    };
    let leader = &mut simulation(&plan);
    let mut chip = Chip::enroll(leader, 180);
    let sum = complete(leader, &mut chip, |leader| open(leader, &model(1)), &mut |_, _, _| None);
    let norm = [21, 333, 21]
        .into_iter()
        .flat_map(|len| 0..len)
        .map(|at| step("", at).powi(2))
        .sum::<f64>()
        .sqrt();
    assert_near(&sum, 1e-4, |name, at| step(name, at) * 0.25 / norm);
}

#[test]
fn a_repeat_is_answered_without_training_and_a_known_model_is_not_fetched() {
    let leader = &mut simulation(&plan());
    let mut chip = Chip::enroll(leader, 100);
    let first = complete(leader, &mut chip, |leader| open(leader, &model(1)), &mut |_, _, _| None);
    (chip.step, chip.trainings) = (Box::new(|at| at as f32 * 1e6), 0);
    let sum =
        leader.ask::<RoundError>(leader.training().clone(), first.round().model(), |leader, _| {
            assert_eq!(chip.turn(&mut in_memory(leader)), REPORTED);
            Ok(())
        });
    assert!(sum.unwrap().round().brief().attempt > 0 && chip.trainings == 1);

    let mut fetched = |chip: &mut Chip| {
        let before = chip.traffic.down;
        complete(leader, chip, |leader| open(leader, &model(1)), &mut |_, _, _| None);
        assert!(holds(chip, &model(1)));
        chip.traffic.down - before > 4 * 375
    };
    assert!(!fetched(&mut chip));
    chip.arrays.model.get_mut("b.bias").unwrap()[20] += 1.0;
    assert!(fetched(&mut chip), "it has been trained in place");
}

#[test]
fn patches_reach_several_arrays() {
    let (leader, mut earlier, mut sizes) = (&mut simulation(&plan()), Vec::new(), Vec::new());
    let mut chip = Chip::enroll(leader, 180);
    for round in 0..3 {
        let published = leader.task().publish(&model(round), 4, &earlier).unwrap();
        earlier = published.bytes().into();
        let (round, before) = (leader.publish(published, &[]).unwrap(), chip.traffic.down);
        assert_eq!(chip.turn(&mut in_memory(leader)), REPORTED);
        assert!(holds(&chip, &leader.task().layout().unpack(&earlier).unwrap()));
        sizes.push(chip.traffic.down - before);
        leader.abandon(&round).unwrap();
    }
    assert!(sizes[0] < 4 * 375 && sizes[1] + 100 < sizes[0], "{sizes:?}");
}

#[test]
fn an_int8_device_takes_pieces_and_gives_codes() {
    let leader = &mut simulation(&plan());
    let mut chip = Chip::enroll(leader, 61);
    chip.config.in_pieces = true;
    chip.reboot();
    let mut codes = HashMap::<Vec<u8>, Vec<i8>>::new();
    let sum =
        complete(leader, &mut chip, |leader| open(leader, &model(1)), &mut |event, turn, _| {
            match event {
                Event::Piece { name, offset } => {
                    let (own, (values, rest)) =
                        (codes.entry(name.into()).or_default(), turn.piece().as_chunks());
                    assert!(offset == 4 * own.len() && rest.is_empty());
                    own.extend(
                        values.iter().map(|&value| (f32::from_le_bytes(value) * 64.0) as i8),
                    );
                    Some(Ok(()))
                }
                Event::Values(name) => {
                    let trained = Vec::from_iter(
                        codes[name].iter().zip((0..7).cycle()).map(|(code, step)| code + step),
                    );
                    Some(turn.give_quantized(
                        name,
                        &trained,
                        Some(&codes[name]),
                        Quantization { scale: 1.0 / 64.0, zero_point: 0 },
                    ))
                }
                _ => None,
            }
        });
    assert_near(&sum, 1e-6, step);
    assert!(
        model(1)["a.weight"]
            .values()
            .eq(codes[&b"a.weight"[..]].iter().map(|&code| f64::from(code) / 64.0))
    );
}

#[test]
fn a_task_of_weights_gets_them_from_the_same_firmware() {
    let leader = &mut simulation(&Plan { update: UpdateKind::Weights, ..plan() });
    let mut chip = Chip::enroll(leader, 180);
    let sum = complete(leader, &mut chip, |leader| open(leader, &model(1)), &mut |_, _, _| None);
    assert_near(&sum, 1e-6, |name, at| model(1)[name].values().nth(at).unwrap() + step(name, at));
}

#[test]
fn each_slip_of_firmware_ends_the_turn_with_its_own_error_and_no_report() {
    let slips: [(Error, Quirk<'_>); 8] = [
        (Error::Tensor, &mut |event, turn, arrays| {
            matches!(event, Event::Values(_))
                .then(|| turn.give("a.Bias", &arrays.trained["a.bias"], None))
        }),
        (Error::Length, &mut |event, turn, arrays| {
            let Event::Values(name) = event else { return None };
            Some(turn.give(name, &arrays.trained["a.weight"], Some(&arrays.model["a.weight"])))
        }),
        (Error::Base, &mut |event, turn, arrays| {
            matches!(event, Event::Values(_))
                .then(|| turn.give("a.bias", &arrays.trained["a.bias"], None))
        }),
        (Error::Length, &mut |event, turn, _| {
            matches!(event, Event::Model(_)).then(|| turn.store("a.bias", &mut [0f64; 21]))
        }),
        // One array for two tensors.
        (Error::WrongModel, &mut |event, turn, arrays| {
            (event == Event::Model(b"b.bias"))
                .then(|| turn.store("b.bias", arrays.model.get_mut("a.bias").unwrap()))
        }),
        (Error::MetricCount, &mut |event, turn, _| {
            matches!(event, Event::Train(_)).then(|| turn.answer(1, &[("Loss", 1.0)]))
        }),
        // Training goes on while it reports.
        (Error::Changed, &mut |event, _, arrays| {
            arrays.trained.get_mut("b.bias").unwrap()[20] +=
                f32::from(matches!(event, Event::Send(_)));
            None
        }),
        (Error::NotFinite, &mut |_, _, arrays| {
            arrays.trained.get_mut("b.bias").unwrap()[20] = f32::NAN;
            None
        }),
    ];
    for (error, slip) in slips {
        let (mut leader, mut chip, round) = ready();
        assert_eq!(chip.turn_with(&mut in_memory(&mut leader), slip), failed(error));
        assert_eq!(leader.reports(&round).unwrap(), 0);
        assert_eq!(chip.turn(&mut in_memory(&mut leader)), REPORTED, "after {error}");
    }
}

#[test]
fn a_device_without_data_sits_the_round_out_once() {
    let (mut leader, mut chip, round) = ready();
    chip.weight = 0;
    assert_eq!([(); 3].map(|()| chip.turn(&mut in_memory(&mut leader))), [IDLE; 3]);
    assert_eq!((chip.trainings, leader.reports(&round).unwrap()), (1, 0));
}

#[test]
fn a_sum_that_has_a_tensors_name_gets_no_tensor() {
    let (mut leader, mut chip, round) = ready();
    leader.abandon(&round).unwrap();
    let question =
        Question::sum(leader.task(), "a.bias", 21, hushsum::round::Summands::Floats, 1).unwrap();
    let outcome = leader.ask::<RoundError>(question, round.model(), |leader, round| {
        assert_eq!(chip.turn(&mut in_memory(leader)), IDLE);
        assert_eq!(leader.reports(round)?, 0);
        chip.reboot();
        let outcome = chip.turn_with(&mut in_memory(leader), &mut |event, turn, _| {
            (event == Event::Sum { name: b"a.bias", len: 21 })
                .then(|| turn.give("a.bias", &[2.5f64; 21], None))
        });
        assert_eq!(outcome, REPORTED);
        Ok(())
    });
    assert_near(&outcome.unwrap(), 1e-9, |_, _| 2.5);
}

#[test]
fn what_cannot_work_is_refused_at_the_start() {
    let mut frozen = Frozen::default();
    frozen.add("body", &[1, 2, 3]);
    frozen.add("stem", &[4]);
    let leader = &mut simulation(&Plan { frozen, ..plan() });
    let (mut good, keys) = (config(leader.task(), 51), leader.enroll().unwrap());
    good.frozen.add("stem", &[4]);
    good.frozen.add("body", &[1, 2, 3]);
    let least = good.spec.arena_len().unwrap() + 2 * 51;
    let start = |change: &dyn Fn(&mut hushsum_core::client::Config<'_>), arena| {
        let mut config = good;
        change(&mut config);
        Client::new(keys.credentials(), &config, arena).err()
    };
    assert_eq!(
        [start(&|_| (), least), start(&|_| (), least - 1)],
        [None, Some(Error::BufferTooSmall)]
    );
    assert_eq!(start(&|config| config.packet_size = 50, least), Some(Error::BufferTooSmall));
    assert_eq!(
        start(&|config| config.spec.names = &config.spec.names[..16], least),
        Some(Error::LayoutSize)
    );
    assert_eq!(start(&|config| config.frozen = Frozen::default(), least), Some(Error::WrongFrozen));
    assert_eq!(
        start(&|config| config.frozen.add("body", &[1, 2, 4]), least),
        Some(Error::WrongFrozen)
    );
}

#[test]
fn a_later_task_is_refused_if_it_is_weaker_or_for_other_firmware() {
    let mut frozen = Frozen::default();
    frozen.add("body", &[1]);
    let cases = [
        (plan(), Plan { bits: 12, ..plan() }, REPORTED),
        (Plan { min_devices: 2, ..plan() }, plan(), failed(Error::WeakerTask)),
        (plan(), Plan { update: UpdateKind::Gradient, ..plan() }, failed(Error::WrongUpdate)),
        (plan(), Plan { frozen, ..plan() }, failed(Error::WrongFrozen)),
    ];
    for (given, served, outcome) in cases {
        let leader = &mut simulation(&served);
        let keys =
            Credentials::from_bytes(leader.enroll().unwrap().credentials().expose()).unwrap();
        let mut chip = Chip::new(leader.task(), keys, config(simulation(&given).task(), 51));
        open(leader, &model(0));
        assert_eq!(chip.turn(&mut in_memory(leader)), outcome);
    }
}

#[test]
fn the_client_keeps_to_the_bytes_and_round_trips_of_a_compact_round_in_its_least_arena() {
    let traffic = Setting { burst: None, ..Setting::COMPACT }.traffic_of_client(5).unwrap();
    assert!(traffic.up + traffic.down <= 26_000 && traffic.round_trips <= 40);
}
