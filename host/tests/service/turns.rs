//! Each device's budget at real servers: through restarts, restores and other tasks.

use std::time::Duration;

use hushsum::round::{Error as RoundError, Round, Update};
use hushsum::service::{Error, read_task};
use hushsum::tensor::Tensor;

use crate::site::{Site, code, keys_file, until, vector};

const VALUES: usize = 3000;
const TASK: &str = "--norm-bound 1 --epsilon 8 --max-rounds 6 --per-round 2 --min-devices 2";

fn site() -> Site {
    Site::with_model(vector(vec![0.0; VALUES]), &format!("--devices 6 {TASK}"))
}

/// A round of these two devices. Returns its noise.
fn run(site: &Site, number: u32, devices: [usize; 2]) -> Vec<f64> {
    let (round, zeros) = (site.open(number), vector(vec![0.0; VALUES]));
    for device in devices {
        site.client(device)
            .submit(&site.task, &round, &Update::new(round.model(), &zeros))
            .unwrap();
    }
    site.collector()
        .close(&round)
        .unwrap()
        .sum()
        .unwrap()
        .values()
        .flat_map(Tensor::values)
        .collect()
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

fn rests_until(site: &Site, device: usize) -> Option<u32> {
    let client = site.client(device);
    assert_eq!(client.fetch(Duration::ZERO).unwrap().is_some(), client.rests_until().is_none());
    client.rests_until()
}

fn try_to_open(site: &Site, number: u32) -> Result<(), Error> {
    let model = site.model(number);
    site.collector().open(&Round::new(number, model.digest(), 0, &[]).unwrap(), model, 60)
}

#[test]
fn turns_and_the_noise_outlast_a_kill_and_a_later_task_gets_only_what_is_left() {
    let mut site = site();
    let servers = site.servers();
    let first = run(&site, 1, [0, 1]);
    drop(servers);

    let servers = site.servers();
    let round = site.open(2);
    assert_eq!([0, 2].map(|device| rests_until(&site, device)), [Some(4), None]);
    site.refuses(
        &format!("fetch --keys {} --task task.bin", keys_file(0)),
        "sits out until round 4",
    );
    // It reports all the same.
    _ = site.submit(0, &round);
    until(|| {
        (site.status("leader")["refusals"][0]["reason"] == "it was not its turn").then_some(())
    });
    let second = run(&site, 2, [2, 3]);
    assert!(correlation(&first, &second) < -0.15, "{}", correlation(&first, &second));
    let again = site.collector().close(&round).unwrap();
    assert!(again.devices() == 2 && again.sum().unwrap()["w"].values().eq(second));
    for (number, devices) in [(3, [4, 5]), (4, [0, 1])] {
        run(&site, number, devices);
    }
    let status = site.status("helper");
    assert!(status["budget"]["rounds"] == 4 && status["statement"]["turns"] == 2, "{status}");
    drop(servers);

    let keys =
        "--aggregator keys/leader.pem --aggregator keys/helper.pem --collector keys/collector.pem";
    std::fs::remove_file(site.path("task.bin")).unwrap();
    // In this one, a turn costs a third of the budget.
    let options = TASK.replace("--max-rounds 6", "--max-rounds 9");
    site.json(&format!(
        "task new --model model.safetensors {keys} --fleet 6 {options} -o task.bin"
    ));
    site.task = read_task(&site.path("task.bin")).unwrap();
    let _servers = site.servers();
    site.open(1);
    assert_eq!([0, 2].map(|device| rests_until(&site, device)), [Some(u32::MAX), None]);
}

#[test]
fn after_a_store_is_lost_every_device_pays_for_its_releases_also_in_another_task() {
    let mut site = site();
    drop(site.servers());
    ["leader", "helper"].iter().for_each(|host| site.copy_store(host, ["", "_empty"]));
    let empty = |site: &Site| {
        ["leader", "helper"].iter().for_each(|host| site.copy_store(host, ["_empty", ""]))
    };
    let servers = site.servers();
    let first = run(&site, 1, [0, 1]);
    drop(servers);
    empty(&site);

    let servers = site.servers();
    let second = run(&site, 2, [2, 3]);
    assert!(correlation(&first, &second).abs() < 0.1);
    run(&site, 3, [4, 5]);
    run(&site, 4, [0, 1]);
    // Each has had one turn of two, and may have had another.
    assert_eq!(code(try_to_open(&site, 5)), "budget-spent");
    drop(servers);

    // Nor does a new key forget that.
    std::fs::rename(site.path("keys/helper.pem"), site.path("old.pem")).unwrap();
    site.json("keygen --x25519 -o keys/helper.pem");
    site.json("task renew task.bin --replace old.pem --with keys/helper.pem -o next.bin");
    std::fs::rename(site.path("next.bin"), site.path("task.bin")).unwrap();
    drop(site.servers());
    std::fs::remove_dir_all(site.path("leader-marks")).unwrap();
    site.copy_store("leader", ["_empty", ""]);
    site.empty_store("helper");
    let keys =
        "--aggregator keys/leader.pem --aggregator keys/helper.pem --collector keys/collector.pem";
    std::fs::remove_file(site.path("task.bin")).unwrap();
    site.json(&format!("task new --model model.safetensors {keys} --fleet 6 {TASK} -o task.bin"));
    site.task = read_task(&site.path("task.bin")).unwrap();
    let _servers = site.servers();
    assert_eq!(code(try_to_open(&site, 1)), "budget-spent");
}

#[test]
fn a_training_finds_its_bound_goes_on_without_half_of_its_fleet_and_is_evaluated() {
    let options =
        "--devices 4 --per-round 2 --min-devices 2 --epsilon 1e6 --max-rounds 9 --metric loss=2";
    let site = Site::with_model(vector(vec![0.0; 4]), options);
    let _servers = site.servers();

    let mut training =
        site.train("--rounds 4 --deadline 2s --evaluate accuracy=1 --evaluate-every 4");
    std::thread::scope(|scope| {
        for device in 0..2 {
            let (client, delta) = (site.client(device), vector(vec![0.02; 4]));
            scope.spawn(move || {
                while let Some(work) = client.fetch(Duration::from_secs(60)).unwrap() {
                    let metrics = [(work.task.metrics_to_give(&work.round).remove(0), 0.5)];
                    let update = Update {
                        metrics: &[(&metrics[0].0, metrics[0].1)],
                        ..Update::new(work.round.model(), &delta)
                    };
                    match client.submit(&work.task, &work.round, &update) {
                        Ok(_) | Err(Error::Round(RoundError::Reply(_)) | Error::Reply(_)) => (),
                        Err(error) => panic!("{error}"),
                    }
                }
            });
        }
    });
    assert!(training.wait().success());
    let checkpoint =
        hushsum::tensor::TensorFile::read(site.path("run/checkpoint.safetensors")).unwrap();
    let progress = checkpoint.metadata.values().find(|text| text.contains("history")).unwrap();
    let progress: serde_json::Value = serde_json::from_str(progress).unwrap();
    let history = progress["content"]["history"].as_array().unwrap();
    let bounds = Vec::from_iter(history.iter().map(|round| round["norm_bound"].as_f64().unwrap()));
    assert_eq!(bounds, [1.0, 0.5, 0.25, 0.125]);
    let [loss, accuracy] = [&history[3]["metrics"]["loss"], &history[3]["evaluation"]["accuracy"]]
        .map(|it| it.as_f64().unwrap());
    assert!((loss - 0.5).abs() < 0.2 && (accuracy - 0.5).abs() < 0.2, "{loss} {accuracy}");
}
