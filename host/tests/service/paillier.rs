//! One aggregator, under Paillier.

use hushsum::round::Update;
use hushsum_core::report::Reply;

use crate::site::{PATIENCE, Site, code, ones, until, vector};

fn site(options: &str) -> Site {
    Site::new(500, &format!("--scheme paillier --key-bits 2048 {options}"))
}

#[test]
fn paillier_reports_and_their_sum_outlive_the_aggregator() {
    let site = site("--devices 5");
    let leader = site.serve("leader");
    let round = site.open(1);
    let receipts = [0, 4].map(|device| site.submit(device, &round).unwrap());
    until(|| (site.client(4).fate(&receipts[1]).unwrap() == Reply::Counted).then_some(()));
    assert_eq!(code(site.close(&round)), "below-minimum");
    site.submit(2, &round).unwrap();
    drop(leader);

    let leader = site.serve("leader");
    assert!(site.submit(0, &round).unwrap().is_repeat);
    assert_eq!(site.close(&round).unwrap(), [0, 2, 4]);
    drop(leader);
    let _leader = site.serve("leader");
    assert_eq!(site.close(&round).unwrap(), [0, 2, 4]);
}

#[test]
fn a_training_leaves_out_a_paillier_sum_that_overflows_and_goes_on() {
    let site = site("");
    let (_leader, training) = (site.serve("leader"), site.train("--rounds 1 --rule sum"));
    let first = site.client(0).fetch(PATIENCE).unwrap().unwrap().round;
    let huge = vector(vec![100.0; 500]);
    site.client(0).submit_hostile(&site.task, &first, &Update::new(first.model(), &huge)).unwrap();
    (1..3).for_each(|device| _ = site.submit(device, &first).unwrap());

    let second = site.client(0).fetch(PATIENCE).unwrap().unwrap().round;
    (0..3).for_each(|device| _ = site.submit(device, &second).unwrap());
    assert_eq!(ones(&site.trained(training)), [0, 1, 2]);
    assert!(site.text("train.log").contains("round 1 is left out: the sum has overflowed"));
}

#[test]
fn a_worker_refuses_a_task_with_the_aggregators_own_key() {
    let site = site("");
    site.json("paillier keygen -o own.json --key-bits 2048");
    site.json(
        "task new --scheme paillier --model model.safetensors --clip 1 --aggregator keys/leader.pem \
         --collector keys/collector.pem --paillier-key own.pub.json -o own.bin",
    );
    ["leader", "collector"]
        .iter()
        .for_each(|host| site.edit(&format!("{host}.toml"), "task.bin", "own.bin"));
    site.refuses(
        "train collector.toml --model model.safetensors",
        "this is not the Paillier key of own.bin",
    );
    site.edit("collector.toml", "keys/collector-paillier.json", "own.json");
    let _leader = site.serve("leader");
    site.open(1);
    site.refuses("fetch", "not the one that this worker was provisioned for");
    site.refuses(
        "submit model.safetensors --task own.bin",
        "not the one that this worker was provisioned for",
    );
}

#[test]
fn the_paillier_key_belongs_in_the_collectors_config_alone() {
    let (site, line) = (site(""), "paillier_key = \"keys/collector-paillier.json\"\n");
    site.edit("collector.toml", "keys/collector-identity", "keys/leader-identity");
    site.refuses("train collector.toml --model model.safetensors", "the identity of an aggregator");
    site.edit("collector.toml", line, "");
    site.refuses("train collector.toml --model model.safetensors", "needs `paillier_key`");
    site.edit("leader.toml", "roster =", &format!("{line}roster ="));
    site.refuses("serve leader.toml", "could read every update");
}
