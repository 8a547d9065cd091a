//! A budget for each device, and correlated noise, through the real protocol.

use hushsum::kernel::Kernels;
use hushsum::round::budget::{Accounts, Fleet, OVER_BOUND, Statement, Turn, find_shift};
use hushsum::round::record::TaskRecord;
use hushsum::round::{
    Aggregate, Device, Digest, Error, Layout, Plan, Privacy, Question, Reply, Round, Simulation,
    Summands, Update,
};
use hushsum::tensor::{Tensor, Tensors};
use hushsum_core::client::{Event, Outcome};
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::chip::{Chip, in_memory};

const MODEL: Digest = Digest([1; 32]);

fn vector(values: &[f32]) -> Tensors {
    Tensors::from([("w".into(), Tensor::new(&[values.len()], values).unwrap())])
}

fn plan(devices: u32, per_round: u32, rounds: u32, epsilon: f64) -> Plan {
    Plan {
        norm_bound: Some(1.0),
        max_rounds: Some(rounds),
        privacy: Some(Privacy { epsilon, delta: 1e-5 }),
        fleet: Some(Fleet { devices, per_round, questions: 2 }),
        ..Plan::new(1, devices)
    }
}

fn simulation(plan: &Plan, values: usize) -> Simulation {
    Simulation::new(Layout::of(&vector(&vec![0.0; values])).unwrap(), plan, 2, Kernels::default())
        .unwrap()
}

fn start(plan: &Plan, values: usize) -> (Simulation, Vec<Device>) {
    let mut fleet = simulation(plan, values);
    let devices = Vec::from_iter((0..plan.fleet.unwrap().devices).map(|_| fleet.enroll().unwrap()));
    (fleet, devices)
}

/// Those of the first devices in this `order` whose turn it is.
fn with_turn(
    fleet: &Simulation,
    round: &Round,
    devices: &[Device],
    order: impl IntoIterator<Item = usize>,
) -> Vec<usize> {
    let has_turn = |&at: &usize| fleet.turn(&devices[at].id(), round).unwrap() == Turn::Now;
    order
        .into_iter()
        .filter(has_turn)
        .take(fleet.task().most_devices(round.kind()) as usize)
        .collect()
}

fn values(sum: &Aggregate) -> Vec<f64> {
    sum.sum().unwrap().values().flat_map(Tensor::values).collect()
}

fn deviation(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let len = values.len() as f64;
    (values.map(|value| value * value).sum::<f64>() / len).sqrt()
}

/// Multiplies by the statement's matrix, which leaves independent noise.
fn whiten(statement: &Statement, values: &[f64]) -> Vec<f64> {
    let c = |lag: usize| match lag {
        0 => 1.0,
        _ => statement
            .buffers
            .iter()
            .map(|[decay, weight]| weight * decay.powi(lag as i32 - 1))
            .sum(),
    };
    (0..values.len()).map(|t| (0..=t).map(|s| c(t - s) * values[s]).sum()).collect()
}

#[test]
fn in_any_order_of_arrival_every_round_is_full_and_no_device_comes_too_often_or_too_soon() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    for case in 0..12 {
        let (per_round, rounds) = (rng.random_range(1..4), rng.random_range(1..20));
        let (mut fleet, devices) =
            start(&plan(rng.random_range(per_round..20), per_round, rounds, 8.0), 4);
        let (turns, mut order) = (fleet.task().turns().unwrap(), Vec::from_iter(0..devices.len()));
        let mut visits = vec![Vec::new(); devices.len()];
        for place in 0..rounds {
            let round = fleet.open(MODEL, 0).unwrap();
            if case % 2 == 0 {
                order.shuffle(rng);
            }
            let chosen = with_turn(&fleet, &round, &devices, order.clone());
            for &at in &chosen {
                fleet.send(&devices[at], &round, &Update::new(MODEL, &vector(&[0.0; 4]))).unwrap();
                visits[at].push(place);
            }
            assert_eq!(fleet.close(&round).unwrap().devices(), per_round);
        }
        for own in visits {
            assert!(
                own.len() as u32 <= turns.turns
                    && own.windows(2).all(|it| it[1] - it[0] >= turns.spacing)
            );
        }
        assert!(matches!(fleet.open(MODEL, 0), Err(Error::BudgetSpent(_))));
    }
}

#[test]
fn a_report_out_of_turn_is_refused_a_full_round_takes_no_more_and_only_one_is_open() {
    let (mut fleet, devices) = start(&plan(8, 2, 8, 8.0), 4);
    let send = |fleet: &mut Simulation, at: usize, round: &Round| {
        fleet.send(&devices[at], round, &Update::new(MODEL, &vector(&[0.0; 4])))
    };
    let first = fleet.open(MODEL, 0).unwrap();
    assert!(matches!(fleet.open(MODEL, 0), Err(Error::TooManyRounds(1))));
    [0, 1].into_iter().for_each(|at| _ = send(&mut fleet, at, &first).unwrap());
    assert!(matches!(send(&mut fleet, 2, &first), Err(Error::Reply(Reply::Full))));
    fleet.close(&first).unwrap();

    let second = fleet.open(MODEL, 0).unwrap();
    assert_eq!(fleet.turn(&devices[0].id(), &second).unwrap(), Turn::In(3));
    [0, 2].into_iter().for_each(|at| _ = send(&mut fleet, at, &second).unwrap());
    assert_eq!(fleet.close(&second).unwrap().devices(), 1);

    // Rounds that nobody comes to bring the turns nearer, and cost no device anything.
    for wait in [Turn::In(2), Turn::In(1), Turn::Now, Turn::Now, Turn::Now] {
        let round = fleet.open(MODEL, 0).unwrap();
        send(&mut fleet, 3, &round).unwrap();
        assert_eq!(fleet.turn(&devices[0].id(), &round).unwrap(), wait);
        assert_eq!(fleet.turn(&devices[3].id(), &round).unwrap(), Turn::Now);
        fleet.abandon(&round).unwrap();
    }
}

#[test]
fn no_round_opens_that_too_few_devices_could_join() {
    let mut fleet = simulation(&Plan { min_devices: 2, ..plan(8, 2, 8, 8.0) }, 4);
    let (devices, round) =
        ([(); 3].map(|()| fleet.enroll().unwrap()), fleet.open(MODEL, 0).unwrap());
    devices[..2].iter().for_each(|device| {
        _ = fleet.send(device, &round, &Update::new(MODEL, &vector(&[0.0; 4]))).unwrap()
    });
    fleet.close(&round).unwrap();
    assert!(matches!(
        fleet.open(MODEL, 0),
        Err(Error::TooFewTurns { able: 1, resting: 2, minimum: 2 })
    ));
}

#[test]
fn the_noise_is_what_the_statement_says_and_most_of_it_cancels_also_over_idle_rounds() {
    const VALUES: usize = 4000;
    let (mut fleet, devices) = start(&plan(20, 1, 40, 8.0), VALUES);
    let (statement, estimate) = (fleet.task().statement().unwrap(), fleet.task().noise(1).unwrap());
    let mut sums = Vec::new();
    for place in 0..40 {
        let round = fleet.open(MODEL, 0).unwrap();
        if place == 38 {
            fleet.abandon(&round).unwrap();
            sums.push(vec![0.0; VALUES]);
            continue;
        }
        let at = with_turn(&fleet, &round, &devices, 0..20)[0];
        fleet.send(&devices[at], &round, &Update::new(MODEL, &vector(&[0.0; VALUES]))).unwrap();
        sums.push(values(&fleet.close(&round).unwrap()));
    }
    let series =
        Vec::from_iter((0..VALUES).map(|at| Vec::from_iter(sums.iter().map(|sum| sum[at]))));
    let white = Vec::from_iter(series.iter().map(|own| whiten(&statement, own)));
    let sigma = 2f64.sqrt() * statement.sigma / f64::from(statement.bound);
    for place in (0..40).filter(|&place| place != 38) {
        assert!(
            (deviation(white.iter().map(|own| own[place])) / sigma - 1.0).abs() < 0.07,
            "{place}"
        );
    }
    let with_last = white.iter().map(|own| own[39] * own[37]).sum::<f64>() / VALUES as f64;
    assert!(with_last.abs() < 0.1 * sigma * sigma);

    let squares =
        (1..=40).map(|until| deviation(series.iter().map(|own| own[..until].iter().sum())).powi(2));
    let lasting = (squares.sum::<f64>() / 820.0).sqrt();
    assert!(
        (lasting / estimate.deviation_of_mean - 1.0).abs() < 0.07 && lasting < 0.4 * sigma,
        "{lasting} {sigma}"
    );
}

#[test]
fn the_mechanism_is_chosen_by_its_error_and_a_round_for_all_gets_no_more_noise_than_without_turns()
{
    let deviation =
        |plan: &Plan| simulation(plan, 7850).task().noise(100).unwrap().deviation_of_mean;
    let (few, all) = (plan(6000, 100, 300, 8.0), plan(100, 100, 300, 8.0));
    let plain = deviation(&Plan { fleet: None, ..all.clone() });
    assert!(deviation(&few) < plain / 25.0 && deviation(&all) < plain * 1.03);
    assert!(!simulation(&plan(6000, 100, 1, 8.0), 4).task().turns().unwrap().is_correlated());
}

/// The epsilon that planted devices show, with a doubt of under 1e-6. Each sends 1 or -1 in a value of its own, in
/// every round that takes it. The auditor's test is the best one, and it is credited with the other aggregator's noise.
fn audit(plan: &Plan) -> f64 {
    const DEVICES: usize = 48;
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let mut scores = Vec::new();
    for _ in 0..60 {
        let (mut fleet, devices) = start(plan, DEVICES);
        let (statement, signs) = (
            fleet.task().statement().unwrap(),
            [(); DEVICES].map(|()| *[-1.0, 1.0].choose(rng).unwrap()),
        );
        let (mut sums, mut visits) = (vec![Vec::new(); DEVICES], vec![Vec::new(); DEVICES]);
        while let Ok(round) = fleet.open(MODEL, 0) {
            let chosen = with_turn(&fleet, &round, &devices, 0..DEVICES);
            for &at in &chosen {
                let update = vector(&Vec::from_iter(
                    (0..DEVICES).map(|own| if own == at { signs[at] } else { 0.0 }),
                ));
                fleet.send(&devices[at], &round, &Update::new(MODEL, &update)).unwrap();
            }
            for (at, sum) in values(&fleet.close(&round).unwrap()).into_iter().enumerate() {
                sums[at].push(sum);
                visits[at].push(f64::from(chosen.contains(&at)));
            }
        }
        for at in 0..DEVICES {
            let (seen, expected) = (whiten(&statement, &sums[at]), whiten(&statement, &visits[at]));
            let length = expected.iter().map(|it| it * it).sum::<f64>().sqrt();
            scores.push(
                f64::from(signs[at]) * seen.iter().zip(&expected).map(|(a, b)| a * b).sum::<f64>()
                    / length,
            );
        }
    }
    let count = scores.len() as f64;
    let mean = scores.iter().sum::<f64>() / count;
    let ratio = mean / deviation(scores.iter().map(|score| score - mean));
    let distance = 2.0 * 2f64.sqrt() * (ratio - 5.0 * ((1.0 + ratio * ratio / 2.0) / count).sqrt());
    Privacy::of_rho(distance * distance / 2.0, 1e-5).epsilon
}

#[test]
fn an_audit_finds_no_more_than_the_stated_epsilon_and_catches_half_the_noise_or_one_turn_too_many()
{
    const STATED: f64 = 40.0;
    let multiplier = |plan: &Plan| {
        let statement = simulation(plan, 48).task().statement().unwrap();
        statement.sigma / f64::from(statement.bound)
    };
    // A task of so many rounds, with this `share` of the right task's noise.
    let faulty = |rounds, share: f64| {
        let (wanted, mut epsilon) = (share * multiplier(&plan(48, 12, 8, STATED)), STATED);
        (0..12).for_each(|_| epsilon *= multiplier(&plan(48, 12, rounds, epsilon)) / wanted);
        plan(48, 12, rounds, epsilon)
    };
    let found = [plan(48, 12, 8, STATED), faulty(8, 0.5), faulty(12, 1.0)].map(|plan| audit(&plan));
    println!("epsilon {STATED} is stated; the audit finds {found:.1?}");
    assert!(
        (0.5 * STATED..=STATED).contains(&found[0]) && found[1] > STATED && found[2] > STATED,
        "{found:?}"
    );
}

#[test]
fn metrics_get_their_share_of_noise_and_keep_their_mean() {
    let metrics = Vec::from_iter((0..16).map(|at| (format!("m{at}"), 4.0)));
    let (mut fleet, devices) =
        start(&Plan { metrics: metrics.clone(), ..plan(1, 1, 100, 1000.0) }, 4);
    let given = Vec::from_iter(metrics.iter().map(|(name, _)| (name.as_str(), -2.5)));
    let mut errors = Vec::new();
    while let Ok(round) = fleet.open(MODEL, 0) {
        fleet
            .send(
                &devices[0],
                &round,
                &Update { metrics: &given, ..Update::new(MODEL, &vector(&[0.0; 4])) },
            )
            .unwrap();
        let sum = fleet.close(&round).unwrap();
        errors.extend(given.iter().map(|(name, _)| sum.mean_metric(name).unwrap() + 2.5));
    }
    // Two aggregators; 100 turns of 16 metrics, each of which can move by 8.
    let expected =
        (2.0 * 1600.0 * 64.0 / (2.0 * fleet.task().statement().unwrap().rho_of_metrics)).sqrt();
    assert!((deviation(errors.iter().copied()) / expected - 1.0).abs() < 0.1);
    assert!(errors.iter().sum::<f64>().abs() < 5.0 * 40.0 * expected);
}

#[test]
fn a_device_answers_two_questions_with_noise_of_their_own_and_the_training_loses_no_round() {
    let (mut fleet, devices) = start(&plan(4, 2, 2, 1e5), 2000);
    let task = fleet.task().clone();
    let unbounded = Question::evaluate(&task, &["loss".into()], 4).unwrap_err();
    assert!(unbounded.to_string().contains("its bound"));
    assert!(matches!(Question::sum(&task, "n", 1, Summands::Integers, 4), Err(Error::NeedsNoise)));

    let question = Question::evaluate(&task, &["accuracy=1".into(), "loss=4".into()], 4).unwrap();
    let ask = |fleet: &mut Simulation, question: &Question, update: &Update<'_>| {
        fleet.ask(question.clone(), MODEL, |fleet, round| {
            devices.iter().try_for_each(|device| fleet.send(device, round, update).map(drop))
        })
    };
    let none = Tensors::new();
    let answer =
        Update { metrics: &[("accuracy", 0.75), ("loss", 1e9)], ..Update::new(MODEL, &none) };
    let sum = ask(&mut fleet, &question, &answer).unwrap();
    let [accuracy, loss] = ["accuracy", "loss"].map(|name| sum.mean_metric(name).unwrap());
    assert!(
        sum.devices() == 4
            && accuracy != 0.75
            && (accuracy - 0.75).abs() < 0.15
            && (3.4..8.6).contains(&loss),
        "{accuracy} {loss}"
    );

    let zeros = vector(&[0.0; 2000]);
    let question = Question::sum(&task, "n", 2000, Summands::Within(1.0), 4).unwrap();
    let sum = ask(&mut fleet, &question, &Update::new(MODEL, &zeros)).unwrap();
    let bound = f64::from(task.fields().norm_bound) * task.units_in(sum.round()).unwrap()[0];
    let expected = 2f64.sqrt() * 2.0 * bound / task.statement().unwrap().rho_of_questions.sqrt();
    assert!((deviation(values(&sum).into_iter()) / expected - 1.0).abs() < 0.1);
    assert!(matches!(
        ask(&mut fleet, &question, &Update::new(MODEL, &zeros)),
        Err(Error::DevicesSpent { able: 0, .. })
    ));

    for pair in devices.chunks(2) {
        let round = fleet.open(MODEL, 0).unwrap();
        pair.iter().for_each(|device| {
            _ = fleet.send(device, &round, &Update::new(MODEL, &zeros)).unwrap()
        });
        assert_eq!(fleet.close(&round).unwrap().devices(), 2);
    }
}

#[test]
fn the_bound_finds_the_median_from_far_above_and_below_and_then_stays() {
    for median in [0.004, 300.0] {
        let plan = Plan { metrics: vec![(OVER_BOUND.into(), 1.0)], ..plan(60, 20, 45, 400.0) };
        let ((mut fleet, devices), mut history, mut shifts) =
            (start(&plan, 4), Vec::new(), Vec::new());
        for _ in 0..45 {
            shifts.push(find_shift(fleet.task(), history.iter().copied()));
            let round = fleet.open(MODEL, *shifts.last().unwrap()).unwrap();
            for at in with_turn(&fleet, &round, &devices, 0..60) {
                let norm = median * (0.7 + (at % 20) as f32 / 32.0);
                fleet
                    .send(&devices[at], &round, &Update::new(MODEL, &vector(&[norm / 2.0; 4])))
                    .unwrap();
            }
            history.push((fleet.close(&round).unwrap().mean_metric(OVER_BOUND).unwrap(), 20));
        }
        let is_near = |&shift: &i8| (f32::from(shift) + median.log2()).abs() < 2.0;
        let changes = shifts[25..].windows(2).filter(|pair| pair[0] != pair[1]).count();
        assert!(shifts[25..].iter().all(is_near) && changes <= 4, "{shifts:?}");
    }
}

#[test]
fn firmware_is_told_to_sit_out_before_it_trains_counts_itself_and_is_evaluated_under_noise() {
    for bits in [32, 12] {
        let metrics = vec![("loss".into(), 1.0), (OVER_BOUND.into(), 1.0)];
        let mut fleet = simulation(&Plan { metrics, bits, ..plan(2, 1, 4, 1e6) }, 40);
        let mut chips = [(); 2].map(|()| Chip::enroll(&mut fleet, 51));
        chips[1].step = Box::new(|_| 3.0);
        let model = fleet.task().publish(&vector(&[0.0; 40]), 32, &[]).unwrap();
        for (at, over_bound) in [-1.0, 1.0].into_iter().enumerate() {
            let round = fleet.publish(model.clone(), &[]).unwrap();
            if at == 1 {
                assert_eq!(
                    (chips[0].turn(&mut in_memory(&mut fleet)), chips[0].trainings),
                    (Some(Outcome::Resting(3)), 1)
                );
            }
            assert_eq!(chips[at].turn(&mut in_memory(&mut fleet)), Some(Outcome::Reported));
            let sum = fleet.close(&round).unwrap();
            let [loss, found] = ["loss", OVER_BOUND].map(|name| sum.mean_metric(name).unwrap());
            assert!((loss - 0.5).abs() < 0.2 && (found - over_bound).abs() < 0.2, "{loss} {found}");
        }
        let question = Question::evaluate(fleet.task(), &["a=1".into(), "b=8".into()], 1).unwrap();
        let sum = fleet.ask::<Error>(question, model.digest(), |fleet, _| {
            let outcome = chips[0].turn_with(&mut in_memory(fleet), &mut |event, turn, _| {
                matches!(event, Event::Evaluate(_))
                    .then(|| turn.answer(30, &[("a", -0.5), ("b", 6.0)]))
            });
            assert_eq!(outcome, Some(Outcome::Reported));
            Ok(())
        });
        let [a, b] = ["a", "b"].map(|name| sum.as_ref().unwrap().mean_metric(name).unwrap());
        assert!((a + 0.5).abs() < 0.3 && (b - 6.0).abs() < 2.4, "{a} {b}");
    }
}

#[test]
fn a_second_loss_is_charged_for_all_that_was_counted_afresh_and_a_second_try_only_once() {
    let task = simulation(&plan(1, 1, 1000, 8.0), 4).task().clone();
    let debt = |releases, debts: &[(u32, f64)]| {
        let record = TaskRecord { releases, ..TaskRecord::default() };
        Accounts::recover(None, [0; _], &record, task.prices().unwrap(), debts).unwrap().unwrap()
    };
    let question = task.statement().unwrap().rho_of_questions / 2.0;
    assert!((debt(4, &[(2, 0.0)]).1 - debt(4, &[]).1 - 2.0 * question).abs() < 1e-12);
    assert_eq!(debt(4, &[(4, 0.5)]), debt(4, &[]));
}

#[test]
fn a_device_with_turns_takes_no_task_without() {
    let with = plan(4, 2, 4, 8.0);
    let [with, without] = [with.clone(), Plan { fleet: None, ..with }]
        .map(|plan| simulation(&plan, 4).task().clone());
    assert!(without.check_floor(&with).is_ok());
    assert!(with.check_floor(&without).unwrap_err().to_string().contains("no turns"));
}
