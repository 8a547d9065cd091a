//! A whole deployment on real files, with seeded restores, flipped bits, crashes and steps of the clock.
//!
//! Device `i` reports a 1 in place `i`, and the model adds the sums up. So it shows who was counted.

mod deployment;
mod mishaps;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use hushsum_client::{Collector, Error, Event, Outcome, Pace, Training};
use hushsum_engine::round::{self, Aggregate, Model, Rule};
use parking_lot::Mutex;

use self::deployment::{CAP, DEVICES, Deployment, MINIMUM, Way, key, weights};

/// More than the task allows.
const ROUNDS: usize = CAP + 2;

struct AddUp;

impl Rule for AddUp {
    fn apply(&mut self, model: &mut Model, aggregate: &Aggregate) -> Result<(), round::Error> {
        let (before, sum) = (Vec::from_iter(model.tensors()["w"].values()), aggregate.sum()?);
        let sum = Vec::from_iter(sum["w"].values());
        *model.tensors_mut() = weights(|place| (before[place] + sum[place]) as f32);
        Ok(())
    }
}

/// Runs the collector until it ends or crashes. After each round its model must be right.
fn train(shared: &Arc<Mutex<Deployment>>) -> Result<usize, Error> {
    let (task, folder) = {
        let deployment = shared.lock();
        (deployment.task.clone(), deployment.path("run"))
    };
    let ways = [0, 1].map(|index| Box::new(Way(shared.clone(), index)) as _).into();
    let collector = Collector::over(round::Collector::new(task, key(102))?, ways);
    let pace = Pace { deadline: Duration::ZERO, ..Pace::default() };
    let mut training = Training::resume(collector, &folder, Some(weights(|_| 0.0)), AddUp, pace)?;
    loop {
        let sums = shared.lock().sums();
        let is_in = |place, outcome: &Outcome| sums[&outcome.round].contains(&place);
        let right = weights(|place| {
            training.history().iter().filter(|outcome| is_in(place, outcome)).count() as f32
        });
        assert_eq!(*training.model(), right);
        let mut note = |event: Event<'_>| {
            if let Event::Trouble(text) = event {
                shared.lock().troubles.push(text.into());
            }
        };
        if training.advance(ROUNDS, &mut note)?.is_none() {
            assert!(training.is_budget_spent());
            return Ok(training.history().len());
        }
    }
}

/// Returns how it ended, and what it met.
fn run(seed: u64) -> (Result<usize, String>, Vec<String>) {
    let shared = Arc::new(Mutex::new(Deployment::new(seed)));
    let mut tries = 0..8;
    let end = loop {
        let outcome = train(&shared);
        let mut deployment = shared.lock();
        match outcome {
            _ if deployment.revive_collector() => (),
            Ok(rounds) => break Ok(rounds),
            // Other devices may come next time.
            Err(error) if error.code() == "second-sum" && tries.next().is_some() => (),
            // As the error advises.
            Err(error) if deployment.remove_damaged_file(&error.to_string()) => (),
            Err(error) => break Err(error.to_string()),
        }
    };
    let deployment = shared.lock();
    let sums = deployment.sums();
    assert!(!deployment.repeats_a_sum());
    assert!(sums.len() <= CAP, "{} sums are over the budget", sums.len());
    assert!(sums.values().all(|sum| (MINIMUM..=DEVICES).contains(&sum.len())));
    for (forgotten, later) in deployment.forgotten_and_later_rounds_on_one_model() {
        let difference = sums[&forgotten].symmetric_difference(&sums[&later]).count();
        assert!(
            !(1..MINIMUM).contains(&difference),
            "rounds {forgotten} and {later} give a device away"
        );
    }
    if let Err(cause) = &end {
        let is_damage = deployment.has_flipped && cause.contains("damaged");
        assert!(is_damage || cause.contains("before a backup was restored"), "{cause}");
    }
    (end, deployment.mishaps.clone())
}

fn run_seeds(count: u64) -> BTreeSet<String> {
    let (mut met, mut ends, mut failed) = (BTreeSet::new(), BTreeMap::<_, u64>::new(), Vec::new());
    for seed in 0..count {
        let Ok((end, mishaps)) = std::panic::catch_unwind(|| run(seed)) else {
            failed.push(seed);
            continue;
        };
        *ends.entry(end).or_default() += 1;
        met.extend(mishaps);
    }
    println!("rounds in the model, or the error, and how often: {ends:?}");
    assert!(failed.is_empty(), "these seeds have failed: {failed:?}");
    assert!(ends[&Ok(CAP)] > count / 4, "too few trainings are whole");
    met
}

#[test]
fn no_mishap_gives_a_wrong_model_a_second_release_or_more_budget() {
    assert!(run_seeds(40).len() > 15);
}

#[test]
fn a_training_goes_on_when_the_leader_is_restored_just_after_a_misfit() {
    assert!([51, 437].into_iter().all(|seed| run(seed).0.is_ok()));
}

#[test]
#[ignore = "takes minutes: cargo test -p hushsum-server -- --ignored thousand"]
fn a_thousand_seeds_meet_every_kind_of_mishap() {
    let met = run_seeds(1000);
    let missing = Vec::from_iter(mishaps::all().filter(|kind| !met.contains(kind)));
    assert!(missing.is_empty(), "never met: {missing:?}");
}
