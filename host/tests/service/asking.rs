//! Evaluations, and sums that are no model's.

use std::time::Duration;

use hushsum::round::{Kind, Published, Question, Summands, Update};
use hushsum::service::{AggregatorLink, Error};
use hushsum::tensor::{Tensor, TensorFile, Tensors, UNNAMED};
use serde_json::{Value, json};

use crate::site::{PATIENCE, Process, Site, keys_file, until, vector};

fn ask(site: &Site, line: &str) -> Process {
    site.write("ask.log", "");
    site.spawn("ask", &mut site.command(&format!("{line} --json")))
}

fn answer(site: &Site, mut asking: Process) -> Value {
    assert!(asking.wait().success(), "{}", site.text("ask.log"));
    serde_json::from_str(site.text("ask.log").lines().last().unwrap()).unwrap()
}

fn unnamed<V: hushsum_core::dtype::Value>(values: &[V]) -> Tensors {
    Tensors::from([(UNNAMED.into(), Tensor::new(&[values.len()], values).unwrap())])
}

fn send(site: &Site, device: usize, values: Tensors) {
    let keys = keys_file(device);
    site.json(&format!("fetch --wait --keys {keys}"));
    site.write_tensors("own.npy", values);
    site.json(&format!("submit own.npy --base base.safetensors --keys {keys}"));
}

#[test]
fn a_sum_of_integers_is_exact_in_a_task_of_any_kind() {
    for options in [
        "",
        "--fixed-scales --clip 1",
        "--norm-bound 1 --unchecked",
        "--scheme paillier --key-bits 2048",
    ] {
        let site = Site::with_model(vector(vec![0.0; 3]), options);
        let _servers = Vec::from_iter(
            hushsum::service::Deployment::servers(&site.task).map(|host| site.serve(host)),
        );
        let asking = ask(&site, "sum collector.toml --name labels --shape 2,2 -o sum.npy");
        let asked = site.json("fetch --wait");
        assert!(
            asked["kind"] == "sum" && asked["name"] == "labels" && asked["values"] == 4,
            "{asked}"
        );
        site.write_tensors("own.npy", unnamed(&[1i64; 3]));
        site.refuses("submit own.npy --base base.safetensors", "of 4 integers");
        site.write_tensors("own.npy", unnamed(&[0.5f32; 4]));
        site.refuses("submit own.npy --base base.safetensors", "not all whole");
        send(&site, 0, unnamed(&[59i64, 1, -5, (1 << 60) + 1]));
        send(&site, 1, unnamed(&[1u8, 0, 0, 0]));
        send(&site, 2, unnamed(&[1f32, 0.0, 1.0, 2.0]));
        let expected = [61i64, 1, -4, (1 << 60) + 3];
        assert_eq!(answer(&site, asking)["sum"], json!(expected), "{options}");
        assert_eq!(
            TensorFile::read(site.path("sum.npy")).unwrap().tensors[UNNAMED],
            Tensor::new(&[2, 2], &expected).unwrap()
        );
    }
}

#[test]
fn a_sum_of_floats_finds_its_scale_and_one_of_integers_never_wraps() {
    let site = Site::with_model(vector(vec![0.0]), "--devices 2");
    let (_servers, asking) =
        (site.servers(), ask(&site, "sum collector.toml --name energy --floats"));
    let clients = [0, 1].map(|device| site.client(device));
    let report = |values: &Tensors| {
        for client in &clients {
            client
                .report(&client.fetch(PATIENCE).unwrap().unwrap().submission(values.clone()))
                .unwrap();
        }
    };
    report(&unnamed(&[3e-30f64]));
    until(|| {
        clients.iter().for_each(|client| assert!(client.fetch(Duration::ZERO).unwrap().is_none()));
        site.text("ask.log").contains("\"sum\"").then_some(())
    });
    let found = answer(&site, asking);
    assert!(
        found["repeats"] == 1 && (found["sum"][0].as_f64().unwrap() / 6e-30 - 1.0).abs() < 1e-12,
        "{found}"
    );

    site.refuses("sum collector.toml --name a --bound 3", "only in a task with a norm bound");
    site.refuses("sum collector.toml --name __metadata__ -o sum.safetensors", "__metadata__");
    let mut asking = ask(&site, "sum collector.toml --name huge");
    report(&unnamed(&[i64::MAX]));
    assert!(!asking.wait().success() && site.text("ask.log").contains("could reach 2^62"));
    assert_eq!(site.status("leader")["rounds"][2]["phase"], "abandoned");
}

#[test]
fn a_question_is_not_answered_again_with_one_device_fewer() {
    let site = Site::with_model(vector(vec![0.0]), "--devices 4 --min-devices 3");
    let _servers = site.servers();
    let sum = |name: &str, devices: usize| {
        let mut asking =
            ask(&site, &format!("sum collector.toml --name {name} --close-at {devices}"));
        (0..devices).for_each(|device| send(&site, device, unnamed(&[1i64])));
        asking.wait().success()
    };
    assert!(sum("a", 4) && !sum("a", 3));
    assert!(site.text("ask.log").contains("a second answer would give the difference away"));
    assert!(sum("a", 4) && sum("b", 3));
}

#[test]
fn under_noise_only_a_noisy_sum_is_asked_and_it_spends_the_budget() {
    let site =
        Site::with_model(vector(vec![0.0; 3]), "--norm-bound 1 --epsilon 500 --max-rounds 1");
    let _servers = site.servers();
    assert_eq!(site.task.core().scales(), None);
    site.refuses("sum collector.toml --name a", "nothing may go without noise");
    site.refuses(
        "evaluate collector.toml --model model.safetensors --metric loss",
        "nothing may go without noise",
    );
    site.refuses(
        "train collector.toml --model model.safetensors --evaluate loss",
        "nothing may go without noise",
    );
    let asking = ask(&site, "sum collector.toml --name a --shape 400 --bound 10");
    let histogram = |count| {
        unnamed(&Vec::from_iter((0..400).map(|place| if place == 0 { count } else { 0i64 })))
    };
    [10, 10, 1_000_000]
        .into_iter()
        .enumerate()
        .for_each(|(device, count)| send(&site, device, histogram(count)));
    let sum: Vec<f64> = serde_json::from_value(answer(&site, asking)["sum"].take()).unwrap();
    // Each of two aggregators adds the noise for a bound of 10 to 20.
    let least = 2f64.sqrt() * 10.0 * f64::from(site.task.safeguards().sigma)
        / f64::from(site.task.fields().norm_bound);
    let deviation = (sum[1..].iter().map(|noise| noise * noise).sum::<f64>() / 399.0).sqrt();
    assert!((0.8 * least..2.5 * least).contains(&deviation), "{deviation} for {least}");
    assert!((30.0 - 15.0 * least..40.0 + 15.0 * least).contains(&sum[0]), "{}", sum[0]);
    site.refuses("sum collector.toml --name b --bound 10", "cap of 1 rounds is spent");
}

#[test]
fn an_evaluation_weights_its_metrics_and_moves_no_model() {
    let site = Site::with_model(vector(vec![2.0]), "--devices 2");
    let _servers = site.servers();
    let asking =
        ask(&site, "evaluate collector.toml --model model.safetensors --metric loss,accuracy");
    for (device, options) in [
        "--weight 300 --metric loss=500,accuracy=0.5",
        "--weight 100 --metric accuracy=1,loss=100,spare=1",
    ]
    .iter()
    .enumerate()
    {
        let asked = site.json(&format!("fetch --wait --keys {}", keys_file(device)));
        assert!(
            asked["kind"] == "evaluate" && asked["metric_names"] == json!(["loss", "accuracy"]),
            "{asked}"
        );
        site.refuses("submit --base base.safetensors --metric loss=1", "\"accuracy\"");
        site.json(&format!(
            "submit --base base.safetensors {options} --keys {}",
            keys_file(device)
        ));
    }
    assert_eq!(answer(&site, asking)["metrics"], json!({ "loss": 400.0, "accuracy": 0.625 }));

    let training = site.train("--rounds 3 --evaluate w --evaluate-every 2");
    site.client(0).fetch(PATIENCE).unwrap().unwrap();
    let asking = ask(&site, "sum collector.toml --name a");
    until(|| site.collector().aggregators()[0].round(3).ok());
    (0..2).for_each(|device| send(&site, device, unnamed(&[21i64])));
    assert_eq!(answer(&site, asking)["sum"], json!([42]));
    let last = site.answer_all(2, |_, work| {
        let w = work.model["w"].values().sum::<f64>() as f32;
        match work.round.kind() {
            Kind::Evaluate => work.evaluation(&[("w", w)], 1),
            _ => work.submission(vector(vec![w + 1.0])),
        }
    });
    assert_eq!([site.trained(training), last], [vector(vec![5.0]), vector(vec![5.0])]);
    let csv = site.text("run/rounds.csv");
    assert_eq!(
        Vec::from_iter(csv.lines().map(|line| line.rsplit(',').next().unwrap())),
        ["evaluated_w", "", "4.0", "5.0"]
    );
}

#[test]
fn two_questions_that_are_open_at_once_do_not_differ_by_one_device_either() {
    let site = Site::with_model(vector(vec![0.0]), "--devices 4 --min-devices 3");
    let (_servers, collector, nothing) =
        (site.servers(), site.collector(), Published::new(Vec::new()));
    let (question, one) =
        (Question::sum(&site.task, "a", 1, Summands::Integers, 4).unwrap(), unnamed(&[1i64]));
    let frozen = [(1, 4), (2, 3)].map(|(number, devices)| {
        let round = question.round(number, nothing.digest(), 0, &[]).unwrap();
        collector.open(&round, nothing.clone(), 600).unwrap();
        (0..devices).for_each(|device| {
            _ = site
                .client(device)
                .submit(&site.task, &round, &Update::new(round.model(), &one))
                .unwrap()
        });
        AggregatorLink::close(&collector.aggregators()[0], number, 4)
            .map_err(|error| error.code().to_owned())
    });
    assert_eq!(frozen, [Ok(()), Err("second-answer".into())]);
}

#[test]
fn after_a_training_devices_stay_for_the_repeat_of_a_question() {
    let site = Site::with_model(vector(vec![0.0]), "--devices 1");
    let (_servers, training) = (site.servers(), site.train("--rounds 1"));
    site.answer_all(1, |_, work| work.submission(work.model.clone()));
    site.trained(training);
    let (collector, nothing) = (site.collector(), Published::new(Vec::new()));
    let ask = |question: Question, number| {
        let round = question.round(number, nothing.digest(), 0, &[]).unwrap();
        collector.open(&round, nothing.clone(), 600).map(|()| round).unwrap()
    };
    let (first, client) =
        (ask(Question::sum(&site.task, "a", 1, Summands::Floats, 1).unwrap(), 2), site.client(0));
    let receipt = client
        .report(&client.fetch(PATIENCE).unwrap().unwrap().submission(unnamed(&[2f64.powi(70)])))
        .unwrap();
    let Err(Error::Round(hushsum::round::Error::Misfit(fit))) = collector.close(&first) else {
        panic!("it fits")
    };
    assert!(!client.is_counted(&receipt, PATIENCE).unwrap());
    assert!(client.fetch_or_last(Duration::ZERO).unwrap().is_none());
    let second = ask(fit.repeat().unwrap(), 3);
    assert!(client.fetch(Duration::ZERO).unwrap().is_none());
    assert_eq!(
        collector.close(&second).unwrap().sum().unwrap()["a"],
        unnamed(&[2f64.powi(70)])[UNNAMED]
    );
    assert_eq!(client.fetch_or_last(Duration::ZERO).unwrap().unwrap().round.kind(), Kind::Done);
}
