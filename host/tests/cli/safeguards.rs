//! The norm bound and the noise, in `demo`, `simulate` and `task new`.

use super::*;

fn warns(result: &Value, part: &str) -> bool {
    result["warnings"].to_string().contains(part)
}

#[test]
fn three_hostile_devices_ruin_the_demo_unless_norms_are_checked() {
    let folder = Folder::new();
    let result = folder.json("demo --hostile 3 --norm-bound auto");
    let lost = |run: &str| number(&result["plaintext_accuracy"]) - number(&result[run]);
    assert!(lost("undefended_accuracy") > 0.3 && lost("accuracy") < 0.02, "{}", lost("accuracy"));
    assert_eq!(result["rejected"], 3 * 40);
    let svg = std::fs::read_to_string(folder.path("hushsum-demo/curves.svg")).unwrap();
    assert!(["clean", "attacked", "defended"].iter().all(|name| svg.contains(name)));

    let attacked = folder.json("demo --hostile 3 --rounds 5");
    assert!(
        attacked["rejected"] == 0
            && attacked["accuracy"] == result["history"][4]["undefended_accuracy"]
    );
    let flipped = folder.json("demo --hostile 3 --norm-bound auto --attack flip --rounds 10");
    assert!(number(&flipped["rejected"]) < 15.0);
}

#[test]
fn the_demo_learns_under_noise_only_with_a_crowd() {
    let folder = Folder::new();
    let crowd = folder.json("demo --devices 500 --epsilon 8");
    assert!(number(&crowd["accuracy"]) > 0.75 && !warns(&crowd, "swamp"), "{}", crowd["accuracy"]);
    assert!((7.99..=8.0).contains(&number(&crowd["safeguards"]["noise"]["epsilon"])));
    let few = folder.json("demo --epsilon 8 --rounds 5");
    assert!(number(&few["accuracy"]) < 0.5 && warns(&few, "swamp"));
}

#[test]
fn simulate_scales_honest_files_and_rejects_hostile_ones() {
    let folder = Folder::new();
    for (file, values) in [
        ("short", [0.2f32, 0.0]),
        ("long", [30.0, 40.0]),
        ("sly", [0.0, 1.0]),
        ("huge", [0.0, 9.0]),
    ] {
        folder.write(&format!("{file}.npy"), [(UNNAMED, vector(&values))]);
    }
    let result = folder.json(
        "simulate short.npy long.npy sly.npy huge.npy -o mean.npy --norm-bound 1 --hostile 2",
    );
    assert!(
        result["rejected_files"] == serde_json::json!(["huge.npy"])
            && result["counted"] == 3
            && result["scaled"] == 1
    );
    let mean = folder.values("mean.npy");
    assert!(
        (mean[0] - 0.8 / 3.0).abs() < 1e-6
            && (mean[1] - 0.6).abs() < 1e-6
            && number(&result["max_error"]) < 1e-6
    );

    let noisy =
        folder.json("simulate short.npy long.npy -o noisy.npy --norm-bound 1 --epsilon 0.01");
    assert!(number(&noisy["max_error"]) > 0.01 && warns(&noisy, "swamp"));
}

#[test]
fn a_task_says_how_large_its_noise_will_be_and_whom_it_needs() {
    let folder = Folder::new();
    folder
        .write("model.npz", [("w", vector(&[0f32; 400]))])
        .write("step.npz", [("w", vector(&[0.1f32; 400]))]);
    let task = |fewest: u64| {
        let options = "--sample step.npz --norm-bound auto --epsilon 8 --max-rounds 40";
        folder.json(&format!("task new --model model.npz {options} --min-devices {fewest}"))
    };
    let safeguards = task(10)["safeguards"].take();
    let near = |value: &Value, expected: f64| (number(value) / expected - 1.0).abs() < 1e-3;
    assert!(
        near(&safeguards["norm_bound"], 2.0) && near(&safeguards["noise"]["sigma"], 2.0 * 8.066)
    );
    assert!(near(&safeguards["noise"]["deviation_of_mean"], 2.0 * 8.066 * 2f64.sqrt() / 10.0));
    let needed = safeguards["noise"]["devices_needed"].as_u64().unwrap();
    assert!(warns(&task(needed - 1), "swamp") && task(needed)["warnings"] == serde_json::json!([]));
}

#[test]
fn an_operator_can_read_the_promise_from_the_tasks_file() {
    let folder = Folder::new();
    let made = folder.json("init site --port 0 --norm-bound 1.5 --epsilon 8 --max-rounds 40");
    let read = &folder.json("inspect site/task.bin")["safeguards"];
    assert_eq!(read, &made["task"]["safeguards"]);
    assert!((7.9..=8.0).contains(&number(&read["noise"]["epsilon"])) && read["max_rounds"] == 40);
}

#[test]
fn safeguards_that_cannot_hold_are_refused_with_their_cause() {
    let folder = Folder::new();
    folder
        .write("m.npz", [("w", vector(&[0f32; 4]))])
        .write("counted.npz", [("w", vector(&[0f32])), ("steps", vector(&[1i64]))])
        .write(
            "norms.npz",
            ["w", "a.running_var", "b.running_var"].map(|name| (name, vector(&[1f32]))),
        );
    let new = "task new --model m.npz";
    let frozen = "task new --model norms.npz --norm-bound 1 --freeze *.running_var";
    for (line, cause) in [
        (format!("{new} --epsilon 1 --max-rounds 5 --per-round 20"), "needs --fleet"),
        (
            format!("{new} --epsilon 1 --max-rounds 5 --per-round 20 --fleet 19"),
            "at most the maximum and the fleet",
        ),
        (format!("{new} --epsilon 1 --norm-bound 1"), "--max-rounds"),
        (format!("{new} --epsilon 0 --norm-bound 1 --max-rounds 5"), "--epsilon"),
        (format!("{new} --epsilon 1 --delta 1 --norm-bound 1 --max-rounds 5"), "below 1"),
        (format!("{new} --epsilon 1 --norm-bound 1 --max-rounds 5 --metric loss"), "give its clip"),
        (
            format!("{new} --epsilon 0.000001 --delta 1e-30 --norm-bound 1 --max-rounds 1000000"),
            "a larger epsilon",
        ),
        (format!("{new} --norm-bound auto"), "--sample"),
        (format!("{new} --norm-bound -1"), "positive"),
        (format!("{new} --norm-bound 1 --ring 64"), "32-bit ring"),
        (format!("{new} --norm-bound 1 --max-weight 5"), "--max-weight"),
        ("task new --model counted.npz --norm-bound 1".into(), "public data and freeze \"steps\""),
        (
            "task new --model norms.npz --norm-bound 1 --freeze *.running_var".into(),
            "never seen data, and would stay so; use GroupNorm",
        ),
        ("task new --model norms.npz --norm-bound 1".into(), "freeze \"*.running_var\"\n"),
        ("simulate counted.npz -o out.npz --norm-bound 1".into(), "\"steps\" holds integers"),
        ("simulate m.npz -o out.npz --norm-bound 1 --hostile 1".into(), "one honest file"),
        ("simulate m.npz -o out.npz --epsilon 1".into(), "--norm-bound"),
        ("demo --hostile 19".into(), "two honest devices"),
        ("demo --hostile 1 --attack flip".into(), "--norm-bound"),
    ] {
        folder.refuses(&line, &[cause]);
    }
    folder.write("norms.npz", [("w", vector(&[1f32])), ("a.running_var", vector(&[0.7f32]))]);
    folder.json(frozen);
}

#[test]
fn a_dealer_s_config_can_be_inspected() {
    let folder = Folder::new();
    folder.json("init local --norm-bound 1");
    let config = folder.json("inspect local/dealer.toml");
    assert_eq!(config["kind"], "dealer-config");
    assert_eq!(config["deals_to"].as_array().unwrap().len(), 2);
}
