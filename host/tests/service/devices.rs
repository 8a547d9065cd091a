//! How a device protects itself, and an operator its devices.

use crate::site::{Site, keys_file, vector};

#[test]
fn a_weight_of_0_abstains_and_does_not_fill_the_minimum() {
    let site = Site::new(1, "--devices 3 --min-devices 3 --max-weight 7");
    let (_servers, round) = (site.servers(), site.open(1));
    let answers = [(0, 7), (1, 0), (2, 0)].map(|(device, weight)| {
        site.take_part(device, vector(vec![0.5]), &format!("--weight {weight}"))
    });
    assert_eq!(crate::site::code(site.collector().close(&round).map(drop)), "below-minimum");
    assert_eq!(answers.map(|answer| answer["reply"] == "abstained"), [false, true, true]);
}

#[test]
fn a_device_refuses_a_weaker_task_and_takes_a_stronger_one() {
    const NOISE: &str = "--norm-bound 1 --unchecked --max-rounds 3 --epsilon";
    let site =
        Site::with_model(vector(vec![0.0; 40]), &format!("--devices 6 --min-devices 5 {NOISE} 4"));
    let keys =
        "--aggregator keys/leader.pem --aggregator keys/helper.pem --collector keys/collector.pem";
    let mut served = "task.bin".to_owned();
    for (index, (options, refusal)) in [
        ("--clip 1 --min-devices 1".into(), Some("its minimum of devices is lower")),
        ("--clip 1 --min-devices 5".into(), Some("it has less noise, or none")),
        (format!("--min-devices 5 {NOISE} 8"), Some("it has less noise, or none")),
        (format!("--min-devices 6 {NOISE} 2"), None),
    ]
    .into_iter()
    .enumerate()
    {
        let file = format!("next-{index}.bin");
        site.json(&format!("task new --model model.safetensors {options} {keys} -o {file}"));
        for host in ["leader", "helper", "collector"] {
            site.edit(&format!("{host}.toml"), &served, &file);
        }
        served = file;
        let (_servers, _training) = (site.servers(), site.train(&format!("--out run-{index}")));
        match refusal {
            Some(cause) => site.refuses("fetch --wait", cause),
            None => _ = site.take_part(0, site.one_hot(0), ""),
        }
    }
}

#[test]
fn an_operator_serves_no_task_below_its_floors() {
    let site = Site::new(40, "--min-devices 2");
    let config = site.text("leader.toml");
    for (floor, cause) in [
        ("min_devices = 3", "its minimum of devices is 2"),
        ("min_aggregators = 3", "its aggregators number 2"),
        ("max_epsilon = 8", "it has no noise"),
    ] {
        site.configure(&format!("[floors]\n{floor}"));
        site.refuses("serve leader.toml", cause);
        site.write("leader.toml", &config);
    }
    site.configure("[floors]\nmin_devices = 2\nmin_aggregators = 2");
    site.serve("leader");
}

#[test]
fn a_delta_is_not_taken_for_a_model() {
    let site = Site::with_model(vector(vec![0.7]), "--devices 1 --clip 1");
    let (_servers, training) = (site.servers(), site.train("--rounds 1"));
    site.json("fetch --wait");
    site.write_tensors("small.safetensors", vector(vec![0.001]));
    site.refuses("submit small.safetensors --base base.safetensors", "--is-delta or --is-model");
    site.json("submit small.safetensors --base base.safetensors --is-model");
    assert!((site.trained(training)["w"].values().sum::<f64>() - 0.001).abs() < 1e-6);
}

#[test]
fn an_update_counts_only_in_a_round_on_its_own_model() {
    let site = Site::new(1, "--devices 1");
    let (_servers, _round) = (site.servers(), site.open(1));
    site.write_tensors("old.safetensors", vector(vec![0.5]));
    let submit = format!("submit old.safetensors --is-delta --keys {}", keys_file(0));
    site.refuses(&submit, "give the fetched one with --base");
    site.refuses(&format!("{submit} --base model.safetensors"), "not the model of round 1");
}
