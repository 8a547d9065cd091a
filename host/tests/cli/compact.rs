//! `--bits` and `--model-bits`

use hushsum::tensor::UNNAMED;

use crate::{Folder, number, vector};

#[test]
fn simulate_sends_a_byte_a_value_and_says_how_large_the_error_is() {
    let (folder, values) = (Folder::new(), Vec::from_iter((0..20_000).map(|at| (at as f32).sin())));
    ["a.npy", "b.npy", "c.npy"]
        .iter()
        .for_each(|file| _ = folder.write(file, [(UNNAMED, vector(&values))]));
    let said = folder.json("simulate a.npy b.npy c.npy --bits 8 -o mean.npy");
    let errors = folder
        .values("mean.npy")
        .into_iter()
        .zip(&values)
        .map(|(a, &b)| (a - f64::from(b)).powi(2));
    let error = (errors.sum::<f64>() / 10_000.0).sqrt();
    assert!(number(&said["bytes_per_value"]) < 1.05, "{said}");
    assert!(
        error < 0.03 && (number(&said["compact_error"]) / error - 1.0).abs() < 0.1,
        "{error} {said}"
    );
    assert!(folder.json("simulate a.npy b.npy c.npy -o whole.npy")["compact_error"].is_null());
    folder.refuses("simulate a.npy b.npy --bits 3 -o no.npy", &["--bits", "4..=32"]);
    folder.refuses("simulate a.npy b.npy --bits 8 --ring 64 -o no.npy", &["--bits", "32-bit ring"]);
}

#[test]
fn a_task_has_room_for_as_many_devices_as_its_bits_bear() {
    let folder = Folder::new();
    folder.write("model.npy", [(UNNAMED, vector(&[0f32; 10_000]))]);
    folder.json("init trial --model model.npy --bits 6");
    let task = &folder.json("inspect trial/task.bin")["task"];
    assert!(task["bits"] == 6 && task["max_devices"] == 28, "{task}");
    let init = "init other --model model.npy --bits";
    folder
        .refuses(&format!("{init} 6 --max-devices 1000"), &["drown the mean", "--bits 9 or more"]);
    folder
        .refuses(&format!("{init} 12 --max-devices 10 --norm-bound 1"), &["weaken the norm check"]);
    folder.refuses(&format!("{init} 8 --update weights"), &["deltas"]);
    folder.refuses(&format!("{init} 8 --fixed-scales"), &["--fixed-scales"]);
}

#[test]
fn the_demo_learns_on_a_fraction_of_the_bytes() {
    let said = Folder::new().json("demo --bits 8 --model-bits 4");
    let plain = 4.0 * number(&said["values"]);
    assert!(
        number(&said["accuracy"]) > number(&said["plaintext_accuracy"]) - 0.02,
        "{}",
        said["accuracy"]
    );
    assert!(
        number(&said["bytes_sent"]) < 0.4 * plain && number(&said["bytes_fetched"]) < 0.22 * plain
    );
}
