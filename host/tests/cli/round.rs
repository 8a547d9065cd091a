//! `demo`, `simulate` and `bench`.

use hushsum_core::mask::{Cipher, Seed};
use hushsum_core::ring::Ring;
use hushsum_core::wire::Digest;

use super::*;

#[test]
fn the_demo_learns_as_well_as_in_the_clear() {
    let folder = Folder::new();
    let result = folder.json("demo --out run/1");
    let (secure, plain) = (number(&result["accuracy"]), number(&result["plaintext_accuracy"]));
    assert!(secure >= 0.95 && plain >= 0.95 && (secure - plain).abs() <= 0.01, "{secure} {plain}");
    let history = result["history"].as_array().unwrap();
    assert!(history.iter().all(|round| round["counted"].as_u64() < result["devices"].as_u64()));
    assert!(
        number(&history[0]["training_loss"])
            > 5.0 * number(&history[history.len() - 1]["training_loss"])
    );
    assert_eq!(folder.read("run/1/model.safetensors").tensors["output.bias"].shape(), [10]);
    let svg = std::fs::read_to_string(folder.0.path().join("run/1/curves.svg")).unwrap();
    assert!(svg.starts_with("<svg") && svg.contains("secure") && svg.contains("in the clear"));
}

#[test]
fn the_demos_seed_fixes_the_learning_and_never_the_masks() {
    let folder = Folder::new();
    let [first, again, other] =
        [1, 1, 2].map(|seed| folder.json(&format!("demo --seed {seed} --devices 2 --rounds 1")));
    assert!(first["history"] == again["history"] && first["history"] != other["history"]);
    assert_eq!(first["server_view"]["update"], again["server_view"]["update"]);
    assert_ne!(first["server_view"]["received"], again["server_view"]["received"]);
    assert!(text(&folder.run("demo --rounds 2").stdout).contains("server sees"));
}

#[test]
fn tensors_match_by_name_across_formats() {
    let folder = Folder::new();
    folder.write("1.npz", [("a", vector(&[1f32])), ("b", vector(&[10f32]))]);
    let header = r#"{"b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},"a":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}}"#;
    let reversed =
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), vector(&[20f32, 2.0]).bytes()]
            .concat();
    std::fs::write(folder.0.path().join("2.bin"), reversed).unwrap();
    for (options, a, b) in [
        ("--rule sum", 3f32, 30f32),
        ("--weights 1,3", 1.75, 17.5),
        ("--rule sum --weights 2,0 --ring 64 --aggregators 4", 2.0, 20.0),
    ] {
        let result = folder.json(&format!("simulate 1.npz 2.bin -o out.safetensors {options}"));
        assert_eq!(
            folder.read("out.safetensors").tensors,
            Tensors::from([("a".into(), vector(&[a])), ("b".into(), vector(&[b]))])
        );
        assert_eq!((number(&result["max_error"]), number(&result["clipped"])), (0.0, 0.0));
    }
}

#[test]
fn a_checkpoint_keeps_its_names_shapes_types_and_metadata() {
    let folder = Folder::new();
    std::fs::copy(
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files/torch.safetensors"),
        folder.0.path().join("m"),
    )
    .unwrap();
    folder.json("simulate m m m m m -o out.safetensors");
    assert_eq!(folder.read("out.safetensors"), folder.read("m"));
}

#[test]
fn an_unnamed_tensor_matches_a_lone_one_and_mixed_types_widen() {
    let folder = Folder::new();
    folder
        .write("1.npy", [(UNNAMED, vector(&[1f32]))])
        .write("2.safetensors", [("w", vector(&[2f64]))]);
    let result = folder.json("simulate 1.npy 2.safetensors -o out.npy");
    assert_eq!(folder.read("out.npy").tensors[UNNAMED], vector(&[1.5f64]));
    assert!(result["warnings"][0].as_str().unwrap().contains("becomes f64"));
}

#[test]
fn clipping_is_told_and_spares_integers() {
    let folder = Folder::new();
    folder.write("1.npz", [("w", vector(&[0.5f32, 1.0, 2.0, 9.0])), ("steps", vector(&[100i64]))]);
    let result = folder.json("simulate 1.npz -o out.npz --clip 8");
    assert_eq!((number(&result["clipped"]), number(&result["max_error"])), (1.0, 1.0));
    let tensors = folder.read("out.npz").tensors;
    assert_eq!(
        [&tensors["w"], &tensors["steps"]],
        [&vector(&[0.5f32, 1.0, 2.0, 8.0]), &vector(&[100i64])]
    );
    assert!(
        text(&folder.run("simulate 1.npz -o out.npz --clip 8").stderr)
            .contains("\"w\": 1 value clipped")
    );
}

#[test]
fn lost_precision_gets_a_warning() {
    let folder = Folder::new();
    folder.write(
        "u.npz",
        [("tiny", vector(&[1e-5f32, -1.1e-5, 0.0, 0.0, 0.0])), ("zeros", vector(&[0f32; 3]))],
    );
    let line = format!("simulate {} -o out.npz --ring 16 --max-devices 1000", "u.npz ".repeat(20));
    let warnings = folder.json(&format!("{line} --clip 1"))["warnings"].take();
    assert_eq!(warnings.as_array().unwrap().len(), 1);
    assert!(
        warnings[0].as_str().unwrap().starts_with("tensor \"tiny\": precision is lost: 100%"),
        "{warnings}"
    );
    assert_eq!(folder.json(&line)["warnings"], serde_json::json!([]));
}

#[test]
fn a_large_counter_is_exact_and_at_fixed_scales_widens_the_ring_unless_one_was_chosen() {
    let folder = Folder::new();
    folder
        .write("1.npz", [("n", vector(&[0i64]))])
        .write("2.npz", [("n", vector(&[(1i64 << 58) + 2]))]);
    for (flag, ring) in [("", 32.0), ("--fixed-scales", 64.0)] {
        let result = folder.json(&format!("simulate 1.npz 2.npz -o out.npz {flag}"));
        assert_eq!((number(&result["ring"]), number(&result["max_error"])), (ring, 0.0));
        assert_eq!(folder.read("out.npz").tensors["n"], vector(&[(1i64 << 57) + 1]));
    }
    folder.refuses(
        "simulate 1.npz 2.npz -o x.npz --ring 32 --fixed-scales",
        &["2.npz", "\"n\"", "overflow"],
    );
}

#[test]
fn an_upload_is_barely_larger_than_the_update() {
    let folder = Folder::new();
    folder.write("1.npy", [(UNNAMED, vector(&[1f32; 10_000]))]);
    let result = folder.json("simulate 1.npy 1.npy -o out.npy");
    // A header, the values, their tallies, an admission tag, and ten segment tags.
    assert_eq!(result["bytes_sent"], 2 * (81 + 40_000 + 20 + 16 + 160));
    assert!(number(&result["bytes_per_value"]) <= 4.1);
}

#[test]
fn bad_input_is_named_and_writes_nothing() {
    let folder = Folder::new();
    let one = || vector(&[1f32, 1.0]);
    folder
        .write("good", [("a", one()), ("b", one())])
        .write("lacks", [("a", one())])
        .write("shape", [("a", one()), ("b", Tensor::new(&[2, 1], &[1f32, 1.0]).unwrap())])
        .write("ints", [("a", one()), ("b", vector(&[1, 1]))])
        .write("nan", [("a", one()), ("b", vector(&[1.0, f32::NAN]))])
        .write("inf", [("a", vector(&[f32::INFINITY]))])
        .write("big", [("h", Tensor::from_f64(DType::F16, &[], [60000.0]).unwrap())])
        .write("none", []);
    let good = std::fs::read(folder.0.path().join("good")).unwrap();
    std::fs::write(folder.0.path().join("cut"), &good[..good.len() - 1]).unwrap();
    std::fs::write(folder.0.path().join("csv"), "1.0,2.0,3.0\n4.0,5.0,6.0\n").unwrap();
    for (arguments, parts) in [
        ("good lacks", &["lacks: tensor \"b\" is missing"][..]),
        ("lacks good", &["lacks: tensor \"b\" is missing"]),
        ("good shape", &["shape: tensor \"b\"", "[2, 1]", "[2]"]),
        ("good ints", &["ints: tensor \"b\"", "i32", "f32"]),
        ("good nan", &["nan: tensor \"b\": the value at index 1 is NaN"]),
        ("inf --clip 1", &["inf: tensor \"a\": the value at index 0", "infinite"]),
        ("good cut", &["cut: tensor \"b\"", "cut short"]),
        ("good csv", &["csv: this is not a safetensors"]),
        ("good absent", &["absent: "]),
        ("none", &["none: the file holds no values"]),
        ("big big --rule sum", &["\"h\"", "does not fit its type, f16"]),
        ("good good --weights 0,0", &["all weights are 0"]),
        ("good good --weights 1", &["1 number for 2 files"]),
        ("good good --weights -1,2", &["whole number"]),
        ("good good --max-devices 1", &["overflow"]),
        ("good --ring 16 --max-devices 5000", &["overflow", "16-bit", "5000 devices"]),
        ("good --ring 16 --max-devices 4000000000", &["overflow"]),
        ("good --clip -1", &["positive"]),
        ("good --clip nan", &["positive"]),
        ("good --aggregators 1", &["--aggregators"]),
    ] {
        folder.refuses(&format!("simulate -o out {arguments}"), parts);
    }
    folder.refuses("simulate good -o out.npy", &["out.npy", "one tensor"]);
    folder.refuses("simulate good -o absent/out", &["absent/out"]);
    folder.refuses("simulate good -o new/", &["not the name of a file"]);
    folder.refuses("demo --out good", &["good"]);

    let failure: Value =
        serde_json::from_slice(&folder.run("simulate nan -o out --json").stdout).unwrap();
    assert!(failure["error"].as_str().unwrap().starts_with("nan: "));
    let misuse: Value =
        serde_json::from_slice(&folder.run("simulate good -o out --ring 8 --json").stdout).unwrap();
    assert!(misuse["error"].as_str().unwrap().contains("--ring"));
}

fn check_mask_sum(backend: &str, cipher: Cipher, flag: &str) {
    let mut sum = [0; 4 * 1001];
    for i in 0..5 {
        cipher.add_mask(
            &Seed::from_bytes(std::array::from_fn(|at| if at == 0 { i } else { 0 })),
            Ring::Z32,
            0,
            &mut sum,
        );
    }
    let result = Folder::new().json(&format!(
        "bench mask-sum --devices 5 --values 1001 --repeat 2 --backend {backend} {flag}"
    ));
    assert_eq!(result["checksum"], Digest::of(&sum).to_string());
    assert_eq!(
        (&result["backend"], result["run_seconds"].as_array().unwrap().len()),
        (&backend.into(), 2)
    );
}

fn check_bench_round(backend: &str) {
    for ring in [16, 32, 64] {
        // Long enough for a share of several sealed chunks.
        let result = Folder::new().json(&format!(
            "bench round --devices 3 --values 600000 --ring {ring} --backend {backend}"
        ));
        assert!(number(&result["max_error"]) < if ring == 16 { 2e-4 } else { 1e-7 });
        assert_eq!(result["backend"], backend);
    }
}

#[test]
fn the_benchmarks_do_the_real_work() {
    check_mask_sum("cpu", Cipher::ChaCha20, "");
    check_mask_sum("cpu", Cipher::Aes, "--cipher AES");
    check_bench_round("cpu");
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_runs_the_benchmarks_and_the_demo() {
    check_mask_sum("gpu", Cipher::ChaCha20, "");
    check_bench_round("gpu");
    let [cpu, gpu] = ["cpu", "gpu"]
        .map(|backend| Folder::new().json(&format!("demo --rounds 3 --backend {backend}")));
    assert_eq!(cpu["history"], gpu["history"]);
}

#[test]
#[cfg(target_os = "linux")]
fn asking_for_a_gpu_that_is_not_there_is_an_error() {
    let folder = Folder::new();
    let mut command = folder.command("bench mask-sum --devices 1 --values 1 --backend gpu");
    let output =
        command.env("VK_DRIVER_FILES", "none").env("VK_ICD_FILENAMES", "none").output().unwrap();
    assert!(output.status.code() == Some(1) && text(&output.stderr).contains("no GPU was found"));
}

#[test]
fn bench_matmul_prints_one_checksum_for_every_instruction_set() {
    let checksum =
        |options| Folder::new().json(&format!("bench matmul {options}"))["checksum"].clone();
    assert_eq!(checksum("--size 70 --repeat 2"), checksum("--size 70 --isa portable"));
    assert_ne!(checksum("--size 70"), checksum("--size 71"));
}
