//! Scales that follow the updates, through real servers.

use std::sync::Mutex;

use hushsum::round::{Error as RoundError, Question, Round, Update};
use hushsum::service::{Error, Work};
use hushsum::tensor::{Tensor, Tensors};
use hushsum::workflow::Submission;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::site::{PATIENCE, Site, code, keys_file, until, vector};

fn named<V: hushsum_core::dtype::Value>(name: &str, values: &[V]) -> (String, Tensor) {
    (name.into(), Tensor::new(&[values.len()], values).unwrap())
}

fn delta(work: &Work, tensors: Tensors, weight: u32) -> Submission {
    Submission { is_delta: true, weight: Some(weight), ..work.submission(tensors) }
}

fn history(site: &Site) -> Vec<Value> {
    let log = site.text("train.log");
    serde_json::from_str::<Value>(log.lines().last().unwrap()).unwrap()["history"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn updates_that_jump_by_a_million_give_the_plain_mean_and_are_trained_once() {
    const ROUNDS: usize = 6;
    let (names, weights) = (["a", "b", "c"], [1, 70, 60_000]);
    for seed in 0..3 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut draw = || {
            let sizes = names.map(|_| if rng.random() { 1e3 } else { 1e-3 });
            weights
                .map(|_| sizes.map(|size| [(); 20].map(|()| size * rng.random_range(-1.0..1.0f64))))
        };
        let updates = [(); ROUNDS].map(|()| draw());
        let site = Site::with_model(names.map(|name| named(name, &[0.5f64; 20])).into(), "");
        let (_servers, training) =
            (site.servers(), site.train(&format!("--rounds {ROUNDS} --json")));
        let seen = weights.map(|_| Mutex::new(Vec::new()));
        let last = site.answer_all(3, |device, work| {
            let mut seen = seen[device].lock().unwrap();
            let update = names
                .iter()
                .zip(updates[seen.len()][device])
                .map(|(name, values)| named(name, &values));
            seen.push(work.model.clone());
            delta(work, update.collect(), weights[device])
        });
        assert_eq!(site.trained(training), last);
        assert!(history(&site).iter().filter(|outcome| outcome["repeats"] != 0).count() >= 3);

        let mut models = seen[0].lock().unwrap().clone();
        models.push(last);
        assert_eq!(models.len(), ROUNDS + 1);
        for (pair, update) in models.windows(2).zip(&updates) {
            for (tensor, name) in names.into_iter().enumerate() {
                let mean = |place: usize| {
                    (0..3).map(|it| f64::from(weights[it]) * update[it][tensor][place]).sum::<f64>()
                        / 60_071.0
                };
                let peak = (0..20).map(mean).fold(0.0, |peak, x| x.abs().max(peak));
                let moved = pair[1][name]
                    .values()
                    .zip(pair[0][name].values())
                    .map(|(after, before)| after - before);
                assert!(
                    moved
                        .enumerate()
                        .all(|(place, moved)| (moved - mean(place)).abs() < 1e-3 * peak),
                    "seed {seed}, {name}"
                );
            }
        }
    }
}

#[test]
fn buffers_counters_masks_and_metrics_come_out_as_in_the_clear() {
    let model = |w: [f32; 2], variance: [f32; 2], batches: i64| {
        Tensors::from([
            named("large", &w[..1]),
            named("small", &w[1..]),
            named("bn.running_var", &variance),
            named("bn.num_batches_tracked", &[batches]),
            named("mask", &[0.0, f32::NEG_INFINITY]),
        ])
    };
    let site = Site::with_model(model([0.0; 2], [1.0; 2], 0), "--devices 2 --metric loss,accuracy");
    let (_servers, training) = (site.servers(), site.train("--rounds 1 --json"));
    let last = site.answer_all(2, |device, work| {
        let (variance, batches, weight, accuracy) =
            [(455.0, 3_000_000_000, 300, 0.5), (1803.0, 3_000_000_004, 100, 1.0)][device];
        let metric = vec![("loss".into(), 500.0), ("accuracy".into(), accuracy)];
        Submission {
            metric,
            weight: Some(weight),
            is_model: true,
            ..work.submission(model([5.0, 2e-7], [variance, 1e-6], batches))
        }
    });
    assert_eq!(site.trained(training), last);
    let expected = model([5.0, 2e-7], [792.0, 1e-6], 3_000_000_001);
    for name in ["large", "bn.num_batches_tracked", "mask"] {
        assert_eq!(last[name], expected[name], "{name}");
    }
    for name in ["small", "bn.running_var"] {
        assert!(
            last[name]
                .values()
                .zip(expected[name].values())
                .all(|(a, b)| (a / b - 1.0).abs() < 1e-3),
            "{name}"
        );
    }
    assert_eq!(
        history(&site)[0]["metrics"],
        serde_json::json!({ "loss": 500.0, "accuracy": 0.625 })
    );
}

#[test]
fn a_sample_or_a_greatest_weight_that_is_far_off_costs_only_a_repeat() {
    let sample = tempfile::Builder::new().suffix(".npz").tempfile().unwrap();
    // As LoRA's first step has it: nothing reaches A while B is zero.
    let update = |a: f32, b: f32| {
        Tensors::from([named("lora_A", &[a, -a / 3.0]), named("lora_B", &[b, b / 7.0])])
    };
    hushsum::tensor::TensorFile::from(update(1e-9, 1e-6)).write(sample.path()).unwrap();
    let site = Site::with_model(
        update(0.0, 0.0),
        &format!("--max-weight 60000 --sample {}", sample.path().display()),
    );
    let (_servers, _training) = (site.servers(), site.train("--rounds 1"));
    let last = site.answer_all(3, |_, work| delta(work, update(1e-2, 1e-4), 100));
    for (name, expected) in update(1e-2, 1e-4) {
        assert!(
            last[&name].values().zip(expected.values()).all(|(a, b)| (a / b - 1.0).abs() < 1e-4),
            "{name}"
        );
    }
}

#[test]
fn the_rule_sum_adds_counts_up() {
    let site = Site::with_model([named("counts", &[0i64; 3]), named("same", &[7i64])].into(), "");
    let (_servers, _training) = (site.servers(), site.train("--rounds 1 --rule sum"));
    let counts = [[20i64, 1, 0], [20, 0, 0], [21, 0, 1]];
    let last = site.answer_all(3, |device, work| {
        work.submission([named("counts", &counts[device]), named("same", &[7i64])].into())
    });
    assert_eq!(last, [named("counts", &[61i64, 1, 1]), named("same", &[7i64])].into());
}

#[test]
fn fetch_sends_the_kept_update_again_and_every_view_shows_the_repeat() {
    let site = Site::with_model(vector(vec![0.0; 2]), "--devices 2");
    let (_servers, training) = (site.servers(), site.train("--rounds 1"));
    (0..2).for_each(|device| _ = site.take_part(device, vector(vec![3e8, -1e8]), ""));
    let kept = site.path(&(keys_file(0) + ".update"));
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&kept.metadata().unwrap().permissions()) & 0o077,
        0
    );
    let fetch =
        |device| site.json(&format!("fetch --wait -o {device}.npz --keys {}", keys_file(device)));
    std::thread::scope(|scope| {
        (0..2).for_each(|device| _ = scope.spawn(move || assert_eq!(fetch(device)["kind"], "done")))
    });
    assert_eq!(site.trained(training), vector(vec![3e8, -1e8]));
    assert!(!kept.exists());

    let log = site.text("train.log");
    assert!(
        log.contains("Round 1 is asked again, as tensor \"w\" was too large")
            && log.contains("1 repeat, "),
        "{log}"
    );
    let (csv, status) = (site.text("run/rounds.csv"), site.status("leader"));
    assert!(
        csv.contains("seconds,repeats,clipped,bits\n2,2,2,0,0,2,") && csv.contains(",1,0,2"),
        "{csv}"
    );
    assert!(
        status["notice"]["repeats"] == 1
            && status["notice"]["bits"].as_f64() > Some(20.0)
            && status["rounds"][1]["attempt"] == 1,
        "{status}"
    );
    let metrics = site.monitor("GET /metrics").text().to_owned();
    assert!(
        metrics.contains("hushsum_rounds_repeated_total 1")
            && metrics.contains("hushsum_bits_kept{")
            && metrics.contains("hushsum_clipped_devices{"),
        "{metrics}"
    );
}

#[test]
fn a_device_that_is_late_for_its_round_counts_in_the_repeat() {
    let site = Site::with_model(vector(vec![0.0]), "--min-devices 2");
    let (_servers, training) = (site.servers(), site.train("--rounds 1 --close-at 2"));
    let clients = [0, 1, 2].map(|device| site.client(device));
    let work = clients[2].fetch(PATIENCE).unwrap().unwrap();
    let report = |device: usize, value| {
        clients[device].report(&delta(&work, vector(vec![value]), 1)).unwrap().round
    };
    assert_eq!([report(0, 1e9), report(1, 1e9)], [1, 1]);
    until(|| site.collector().aggregators()[0].round(2).ok());
    assert_eq!([report(2, 3e9), report(0, 1e9)], [2, 2]);
    assert_eq!(site.trained(training), vector(vec![2e9]));
}

#[test]
fn with_several_rounds_open_a_misfit_loses_no_precision() {
    let site = Site::with_model(vector(vec![0.0]), "--devices 2");
    let (_servers, _training) = (site.servers(), site.train("--rounds 3 --open-rounds 2"));
    assert_eq!(
        site.answer_all(2, |_, work| delta(work, vector(vec![2f32.powi(40)]), 1)),
        vector(vec![3.0 * 2f32.powi(40)])
    );
}

#[test]
fn under_a_stated_bound_the_collector_sees_how_many_devices_clipped() {
    let site = Site::new(2, "");
    let (_servers, training) = (site.servers(), site.train("--rounds 1 --rule sum --json"));
    site.answer_all(3, |device, work| delta(work, vector(vec![device as f32 + 0.5, 0.0]), 1));
    assert_eq!(site.trained(training), vector(vec![2.5, 0.0]));
    assert!(history(&site)[0]["clipped"] == 2 && site.status("leader")["notice"]["clipped"] == 2);
}

#[test]
fn a_sum_that_did_not_fit_is_never_given_out_and_only_such_a_round_is_repeated() {
    let site = Site::with_model(vector(vec![0.0; 3]), "");
    let (_servers, collector, model) = (site.servers(), site.collector(), site.model(0));
    let run = |round: &Round, value: f32| {
        collector.open(round, model.clone(), 600).unwrap();
        let update = vector(vec![value; 3]);
        (0..3).for_each(|device| {
            _ = site
                .client(device)
                .submit(&site.task, round, &Update::new(model.digest(), &update))
                .unwrap()
        });
    };
    let shares = |round: &Round| {
        Vec::from_iter(
            collector
                .aggregators()
                .iter()
                .map(|it| code(hushsum::service::AggregatorLink::share(it, round))),
        )
    };
    let first = Question::train(&site.task, 3).round(1, model.digest(), 0, &[]).unwrap();
    run(&first, 1e12);
    hushsum::service::AggregatorLink::close(&collector.aggregators()[0], 1, 3).unwrap();
    assert_eq!(shares(&first), ["not-released"; 2]);
    let Err(Error::Round(RoundError::Misfit(fit))) = collector.close(&first) else {
        panic!("it fits")
    };
    assert_eq!(shares(&first), ["not-released"; 2]);
    assert_eq!(
        code(hushsum::service::AggregatorLink::accept(&collector.aggregators()[1], 1)),
        "abandoned"
    );

    let question = fit.repeat().unwrap();
    let second = question.round(2, model.digest(), 0, &[]).unwrap();
    run(&second, 1e12);
    assert!(
        (collector.close(&second).unwrap().mean().unwrap()["w"].peak().unwrap() / 1e12 - 1.0).abs()
            < 1e-5
    );
    let third = question.repeating(&second).round(3, model.digest(), 0, &[]).unwrap();
    assert_eq!(code(collector.open(&third, model.clone(), 600)), "not-repeatable");
}

#[test]
fn a_device_that_spoils_every_round_stops_the_training_by_name_after_eight() {
    for (hides_its_size, cause) in
        [(false, "tensor \"w\" was too"), (true, "beyond what its devices could have sent")]
    {
        let site = Site::with_model(vector(vec![0.0; 8]), "--devices 2");
        let (_servers, mut training) = (site.servers(), site.train("--rounds 1"));
        for round in 0..8 {
            // A new client has forgotten its last update.
            let (honest, hostile) = (site.client(0), site.client(1));
            let work = hostile.fetch(PATIENCE).unwrap().unwrap();
            let (zeros, own) = (
                vector(vec![0.0; 8]),
                vector(vec![if round % 2 == 0 && !hides_its_size { 1e20 } else { 0.001 }; 8]),
            );
            honest.report(&delta(&work, zeros, 1)).unwrap();
            let update = Update::new(work.round.model(), &own);
            match hides_its_size {
                true => hostile.submit_hostile(&work.task, &work.round, &update).unwrap(),
                false => hostile.submit(&work.task, &work.round, &update).unwrap(),
            };
        }
        assert!(!training.wait().success());
        let log = site.text("train.log");
        assert!(
            log.lines()
                .last()
                .is_some_and(|last| last.contains("8 rounds in a row were of no use")
                    && last.contains(cause)),
            "{log}"
        );
    }
}

#[test]
fn devices_that_drown_the_others_precision_are_noticed_and_a_nan_is_never_sent() {
    let site = Site::with_model(vector(vec![0.0]), "--devices 4 --min-devices 3");
    let (_servers, training) = (site.servers(), site.train("--rounds 1 --close-at 3"));
    let work = site.client(3).fetch(PATIENCE).unwrap().unwrap();
    let refusal = site.client(3).report(&delta(&work, vector(vec![f32::NAN]), 1)).unwrap_err();
    assert!(refusal.to_string().contains("\"w\" holds a NaN"));
    site.answer_all(3, |device, work| delta(work, vector(vec![[1e15, -1e15, 1.0][device]]), 1));
    site.trained(training);
    assert!(site.text("train.log").contains("tensor \"w\" has kept only 0.0 bits"));
}
