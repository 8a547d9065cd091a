//! The end of a training, and the latest model.

use std::time::Duration;

use hushsum::round::Kind;
use hushsum::tensor::TensorFile;

use crate::site::{PATIENCE, Site, keys_file, until, vector};

#[test]
fn a_device_gets_the_latest_model_at_any_time_and_the_last_one_for_good() {
    let site = Site::with_model(vector(vec![1.0]), "--devices 2 --min-devices 1");
    let fetched = |options: &str| {
        let kind = site.json(&format!("fetch {options} --keys {}", keys_file(1)))["kind"].clone();
        (
            kind.as_str().unwrap().to_owned(),
            TensorFile::read(site.path("base.safetensors")).unwrap().tensors,
        )
    };
    site.edit("leader.toml", "keep = \"1d\"", "keep = 0");
    let servers = site.servers();
    site.refuses("fetch --latest", "no training has begun");
    let training = site.train("--rounds 2 --close-at 1");
    until(|| site.client(1).latest().unwrap());
    assert_eq!(fetched("--latest"), ("latest".into(), vector(vec![1.0])));
    site.take_part(0, vector(vec![0.5]), "");
    site.wait_for("train", "1 of 2");
    assert_eq!(fetched("--latest"), ("latest".into(), vector(vec![1.5])));
    site.take_part(0, vector(vec![0.5]), "");
    site.trained(training);

    drop(servers);
    let _servers = site.servers();
    until(|| site.status("leader")["rounds"].as_array().unwrap().is_empty().then_some(()));
    assert_eq!(fetched(""), ("done".into(), vector(vec![2.0])));
    site.refuses("submit base.safetensors --base base.safetensors", "a training that is over");
    assert!(site.client(1).fetch(Duration::MAX).unwrap().is_none());

    let training = site.train("--rounds 3");
    until(|| site.client(1).latest().unwrap().filter(|latest| latest.round.kind() == Kind::Latest));
    site.take_part(0, vector(vec![0.5]), "");
    site.trained(training);
    assert_eq!(fetched("--latest"), ("done".into(), vector(vec![2.5])));
}

#[test]
fn devices_learn_that_the_budget_is_spent_and_no_later_training_displaces_the_model() {
    let site = Site::with_model(vector(vec![1.0]), "--max-rounds 1");
    let (_servers, training) = (site.servers(), site.train("--rounds 5"));
    assert_eq!(
        site.answer_all(3, |_, work| work.submission(vector(vec![1.25]))),
        vector(vec![1.25])
    );
    site.trained(training);
    site.refuses("train collector.toml --model model.safetensors -o other", "spent already");
    let last = site.client(0).fetch_or_last(PATIENCE).unwrap().unwrap();
    assert_eq!((last.round.kind(), last.model), (Kind::Spent, vector(vec![1.25])));
}

#[test]
fn a_retired_device_does_not_get_the_latest_model() {
    let site = Site::with_model(vector(vec![1.0]), "");
    let (_servers, _training) = (site.servers(), site.train("--rounds 1"));
    until(|| site.client(2).latest().unwrap());
    let roster = site.text("devices/roster.txt");
    site.write("devices/roster.txt", Vec::from_iter(roster.lines().take(3)).join("\n"));
    until(|| site.client(2).latest().err());
    assert!(site.client(0).latest().unwrap().is_some());
}
