//! What a training remembers.

use std::fs;

use hushsum::tensor::{DType, Tensor, TensorFile, Tensors};

use crate::site::{Site, vector};

/// With one device that sends `delta` in each of `rounds`.
fn train(site: &Site, options: &str, rounds: usize, delta: &Tensors) -> Vec<f64> {
    let training = site.train(options);
    (0..rounds).for_each(|_| _ = site.take_part(0, delta.clone(), ""));
    site.trained(training)["w"].values().collect()
}

#[test]
fn steps_too_small_for_bf16_add_up_also_across_a_restart() {
    let model = Tensors::from([("w".into(), Tensor::from_f64(DType::BF16, &[1], [1.0]).unwrap())]);
    let site = Site::with_model(model, "--devices 1 --clip 1");
    let (_servers, step) = (site.servers(), vector(vec![0.003]));
    train(&site, "--rounds 1", 1, &step);
    // The bf16 that is nearest to 1.03.
    assert_eq!(train(&site, "--rounds 10", 9, &step), [1.03125]);
}

#[test]
fn a_resumed_training_keeps_its_optimizer_or_says_what_changes() {
    let site = Site::new(1, "--devices 1");
    let (_servers, step) = (site.servers(), vector(vec![1.0]));
    train(&site, "--rounds 1 --optimizer sgd --lr 0.01 --momentum 0", 1, &step);
    assert!((train(&site, "--rounds 2", 1, &step)[0] - 0.02).abs() < 1e-6);
    assert!(!site.text("train.log").contains("changes"));
    assert!((train(&site, "--rounds 3 --lr 0.5", 1, &step)[0] - 0.52).abs() < 1e-6);
    assert!(site.text("train.log").contains("lr from 0.01 to 0.5"));
}

#[test]
fn another_starting_model_is_refused() {
    let site = Site::new(2, "--devices 1");
    let (_servers, training) = (site.servers(), site.train("--rounds 1"));
    site.json("fetch --wait");
    drop(training);
    site.write_tensors("model.safetensors", vector(vec![5.0, 5.0]));
    let mut training = site.train("--rounds 1");
    assert!(
        !training.wait().success() && site.text("train.log").contains("began with another model")
    );
}

#[test]
fn a_damaged_checkpoint_is_refused_and_the_one_before_is_there() {
    let site = Site::new(1, "--devices 1");
    let (_servers, step, last) =
        (site.servers(), vector(vec![0.5]), site.path("run/checkpoint.safetensors"));
    train(&site, "--rounds 2", 2, &step);
    let mut bytes = fs::read(&last).unwrap();
    *bytes.last_mut().unwrap() ^= 0x40;
    fs::write(&last, bytes).unwrap();
    site.refuses("train collector.toml --rounds 2", "does not match its checksum; move it away");
    fs::remove_file(last).unwrap();
    assert_eq!(train(&site, "--rounds 2", 1, &step), [1.0]);
}

#[test]
fn tensors_keep_their_order_and_the_model_its_metadata() {
    let names = Vec::from_iter((0..12).map(|index| format!("arr_{index}")));
    let tensors = Tensors::from_iter(
        names.iter().map(|name| (name.clone(), Tensor::new(&[1], &[1f32]).unwrap())),
    );
    let (mut model, file) =
        (TensorFile::from(tensors.clone()), tempfile::NamedTempFile::new().unwrap());
    model.set_order(&names);
    model.metadata.insert("format".into(), "pt".into());
    model.write(file.path()).unwrap();
    let site = Site::init(&format!("--model {} --clip 1 --devices 1", file.path().display()));
    let (_servers, training) = (site.servers(), site.train("--rounds 1"));
    site.json("fetch --wait -o base.npz");
    site.take_part(0, tensors, "");
    site.trained(training);
    let [fetched, trained] = ["base.npz", "run/model.safetensors"]
        .map(|file| TensorFile::read(site.path(file)).unwrap());
    assert!(fetched.names() == names && trained.names() == names);
    assert_eq!(trained.metadata["format"], "pt");
}

#[test]
fn no_other_command_writes_over_a_training() {
    let site = Site::new(1, "--devices 1");
    let _servers = site.servers();
    train(&site, "--rounds 1", 1, &vector(vec![0.5]));
    site.refuses("demo --rounds 1 --out run", "belongs to a training");
    site.refuses(
        "simulate base.safetensors delta.safetensors -o run/checkpoint.safetensors",
        "belongs to a training",
    );
    site.open(2);
    site.refuses("fetch -o devices/device-0001.keys", "never overwritten");
    assert_eq!(
        TensorFile::read(site.path("run/model.safetensors")).unwrap().tensors,
        vector(vec![0.5])
    );
}

#[test]
fn escape_codes_in_a_name_reach_neither_the_terminal_nor_the_table() {
    let site = Site::new(1, "--devices 1 --metric a\x1b[2J=1");
    let (_servers, training) = (site.servers(), site.train("--rounds 1"));
    site.take_part(0, vector(vec![0.5]), "--metric a\x1b[2J=0.5");
    site.trained(training);
    for text in ["run/rounds.csv", "run/rounds.svg", "train.log"].map(|file| site.text(file)) {
        assert!(text.contains("[2J") && !text.contains('\x1b'), "{text}");
    }
}
