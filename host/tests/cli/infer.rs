//! `infer` and `strip`, with parties on loopback. `.ci/run onnx` tests each operator.

use std::fs;
use std::path::Path;

use hushsum::mpc::Patience;
use hushsum::service::{Identity, call_parties};

use super::hosts::{Running, Session, keygen};
use super::*;

const FEATURES: &str = "decoder-inputs.safetensors";

fn add_models(folder: &Folder) {
    for file in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/models").read_dir().unwrap()
    {
        let file = file.unwrap();
        fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
    }
    let ramp = Vec::from_iter((0..64).map(|index| index as f32 / 8.0 - 1.0));
    folder.write("ramp.npy", [(UNNAMED, vector(&ramp))]);
}

fn with_models() -> Folder {
    let folder = Folder::new();
    add_models(&folder);
    folder
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let worst =
        found.iter().zip(expected).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap();
    assert!(worst <= tolerance, "{worst}");
}

#[track_caller]
fn assert_is_the_mask(folder: &Folder, file: &str) {
    assert_close(&folder.values(file), &folder.values("decoder-expected.safetensors"), 2e-3);
}

#[test]
fn a_split_u_net_from_both_exporters() {
    let folder = with_models();
    let values = folder.values(FEATURES).len() as f64;
    for model in ["decoder.onnx", "decoder-legacy.onnx"] {
        for options in ["", "--parties 3", "--private-weights", "--private-weights --parties 3"] {
            let report =
                folder.json(&format!("infer {model} {FEATURES} -o mask.safetensors {options}"));
            assert_is_the_mask(&folder, "mask.safetensors");
            assert_eq!(folder.read("mask.safetensors").tensors["mask"].shape(), [2, 2, 32, 32]);
            // Under private weights, each value's rounding error goes with it.
            let each = if options.contains("private") { 16.0 } else { 8.0 };
            assert!(number(&report["upload_bytes"]) < each * values + 500.0, "{report}");

            let layers = report["layers"].as_array().unwrap();
            let sum = |key: &str| layers.iter().map(|layer| number(&layer[key])).sum::<f64>();
            assert_eq!(layers.len(), 18 + usize::from(options.contains("private")));
            // The second skip connection is widened in the first layer's round trip, which counts for both.
            let shared = sum("round_trips") - number(&report["round_trips"]);
            assert!(options.contains("private") || shared == 1.0, "{report}");
            assert!(
                (0.99..1.0).contains(&(sum("bytes_sent") / number(&report["bytes_sent"]))),
                "{report}"
            );
        }
    }
}

#[test]
fn a_symbolic_batch_takes_any_size() {
    let folder = with_models();
    let first = |(name, tensor): (String, Tensor)| {
        let (shape, values) =
            ([&[1], &tensor.shape()[1..]].concat(), Vec::from_iter(tensor.values()));
        (name, Tensor::new(&shape, &values[..values.len() / 2]).unwrap())
    };
    TensorFile::from(Tensors::from_iter(folder.read(FEATURES).tensors.into_iter().map(first)))
        .write(folder.path("one.npz"))
        .unwrap();
    folder.json("infer decoder-legacy.onnx one.npz -o mask.npy");
    assert_close(
        &folder.values("mask.npy"),
        &folder.values("decoder-expected.safetensors")[..2048],
        2e-3,
    );
    folder.refuses(
        "infer decoder.onnx one.npz -o no.npy",
        &["input \"f1\" has the shape [1,", "wants [2,"],
    );
}

#[test]
fn inputs_go_by_name_by_file_or_in_order() {
    let (folder, a, b) = (with_models(), matrix(&[[1.0, 3.0]]), matrix(&[[2.0, 1.0]]));
    folder.write("named.npz", [("a", a.clone()), ("b", b.clone())]);
    folder.write("ordered.npz", [("arr_0", a.clone()), ("arr_1", b.clone())]);
    for (file, tensor) in [("a.npy", &a), ("1.npy", &a), ("b.npy", &b), ("2.npy", &b)] {
        folder.write(file, [(UNNAMED, tensor.clone())]);
    }
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let expected = [sigmoid(2.0), sigmoid(3.0), 0.5, -4.0, sigmoid(4.5), sigmoid(-4.5)];
    for inputs in [
        "named.npz",
        "ordered.npz",
        "b.npy a.npy",
        "1.npy 2.npy",
        "b=2.npy a=1.npy",
        "2.npy a=named.npz",
    ] {
        folder.json(&format!("infer heads.onnx {inputs} -o out.npz"));
        assert!(folder.read("out.npz").tensors.keys().eq(["chance", "logits", "shares"]));
        assert_close(&folder.values("out.npz"), &expected, 1e-5);
    }

    folder.write("labelled.npz", [("x", vector(&[1.0f32; 64])), ("label", vector(&[3i64]))]);
    let report = folder.json("infer growing.onnx labelled.npz -o out.npz");
    assert!(report["warnings"][0].as_str().unwrap().contains("\"label\" is no input"), "{report}");

    folder.write("tall.npy", [(UNNAMED, matrix(&[[1.0, 2.0], [3.0, 4.0]]))]);
    folder.write("nan.npy", [(UNNAMED, matrix(&[[1.0, f32::NAN]]))]);
    folder.write("typo.npz", [("a", a), ("B", b)]);
    for (inputs, parts) in [
        ("a.npy", &["input \"b\" is missing"][..]),
        ("typo.npz", &["input \"b\" is missing", "\"B\""]),
        ("a.npy tall.npy", &["input \"b\" has 2 for \"batch\""]),
        ("a.npy ramp.npy", &["input \"b\" has the shape [64]", "[batch, 2]"]),
        ("a.npy nan.npy", &["input \"b\" is refused"]),
        ("named.npz a.npy", &["input \"a\" is given twice"]),
        ("named.npz 1.npy", &["1.npy", "one too many"]),
        ("c=1.npy", &["no input \"c\""]),
        ("named.npz --bound 2.5", &["input \"a\" is refused"]),
    ] {
        folder.refuses(&format!("infer heads.onnx {inputs} -o no.npz"), parts);
    }
    folder.refuses("infer heads.onnx named.npz -o no.npy", &["no.npy"]);
    folder.refuses("infer heads.onnx named.npz -o named.npz", &["would overwrite"]);
}

#[test]
fn one_message_lists_all_that_is_unsupported() {
    let faults = [
        "\"curve\"",
        "Sin",
        "\"inner\"",
        "Atan",
        "\"power\"",
        "must be a constant",
        "\"zoom\"",
        "mode = tf_crop_and_resize",
    ];
    with_models().refuses("infer unsupported.onnx ramp.npy -o no.npy", &faults);
}

#[test]
fn what_is_no_model_is_refused() {
    let folder = with_models();
    let whole = fs::read(folder.path("decoder-legacy.onnx")).unwrap();
    fs::write(folder.path("cut.onnx"), &whole[..whole.len() / 2]).unwrap();
    for model in ["cut.onnx", "ramp.npy", FEATURES] {
        folder.refuses(&format!("infer {model} {FEATURES} -o no.npy"), &[model, "no ONNX model"]);
    }
}

#[test]
fn a_side_file_outside_the_folder_is_refused() {
    let folder = with_models();
    let (model, line) = (
        fs::read(folder.path("decoder.onnx")).unwrap(),
        format!("infer in/m.onnx {FEATURES} -o no.npy"),
    );
    fs::create_dir(folder.path("in")).unwrap();
    fs::copy(folder.path("decoder.onnx.data"), folder.path("weights.backup")).unwrap();
    // The same length, so that the file stays sound.
    let point_at = |location: &[u8; 17]| {
        let mut model = model.clone();
        for start in 0..model.len() - 17 {
            if model[start..].starts_with(b"decoder.onnx.data") {
                model[start..][..17].copy_from_slice(location);
            }
        }
        fs::write(folder.path("in/m.onnx"), model).unwrap();
    };
    for location in [b"../weights.backup", b"..\\weights.backup", b"/a/weights.backup"] {
        point_at(location);
        folder.refuses(&line, &["weights.backup", "outside the model's folder"]);
    }
    point_at(b"decoder.onnx.data");
    folder.refuses(&line, &["decoder.onnx.data", "missing"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../weights.backup", folder.path("in/decoder.onnx.data"))
            .unwrap();
        folder.refuses(&line, &["outside the model's folder"]);
    }
    fs::write(folder.path("zeros.data"), [0; 256]).unwrap();
    folder.refuses("infer overlapping.onnx ramp.npy -o no.npy", &["too many tensors overlap"]);
    folder.refuses("strip decoder.onnx -o decoder.onnx.data", &["would overwrite"]);
}

#[test]
fn the_check_names_the_first_layer_that_drifts() {
    let (folder, line) = (with_models(), "infer growing.onnx ramp.npy --check -o out.npy");
    folder.refuses(
        &format!("{line} --bound 10"),
        &["is the first to drift", "layer \"first\" (Mul) reaches 6.896e2", "bound of 10"],
    );
    folder.refuses(
        &format!("infer decoder.onnx {FEATURES} --check --bound 5e14 --frac-bits 5 -o out.npy"),
        &["is the first to drift", "5 fractional bits are too few"],
    );
    folder.refuses(
        &format!("infer decoder.onnx {FEATURES} --check --bound 1e17 --frac-bits 0 -o out.npy"),
        &["is the first to drift"],
    );
    folder.refuses(
        "infer growing.onnx ramp.npy --bound 10 -o out.npy",
        &["node \"second\" (Mul) overflows", "--bound"],
    );
    folder.refuses(
        "infer growing.onnx ramp.npy --bound 50 --private-weights -o out.npy",
        &["node \"first\"", "beyond its bound"],
    );
    folder.refuses(
        &format!("{line} --bound 1e13 --frac-bits 20"),
        &["with 20 fractional bits the bound is"],
    );

    let report = folder.json(line);
    assert!((number(&report["layers"][2]["peak"]) - 6.875 * 100.3 * 100.3).abs() < 0.1, "{report}");
    assert!((1e-13..1e-6).contains(&number(&report["layers"][2]["max_error"])), "{report}");
}

/// Three parties, of which the second has the weights, and one client.
fn serve(requests: u32) -> (Session, Vec<Running>) {
    let session = Session::new("");
    add_models(&session.folder);
    let client = keygen(&session.folder, "client.pem");
    session.save(
        "s.toml",
        session.config(&format!("operation = 'infer'\nweights = 1\nclients = ['{client}']")),
    );
    session.folder.json("strip decoder-legacy.onnx -o public.onnx");
    let first = format!("public.onnx --max-requests {requests}");
    let arguments = [&first, "decoder-legacy.onnx", "public.onnx", ""].into_iter().enumerate();
    let hosts = arguments
        .map(|(host, arguments)| {
            session.start_with(host, "s.toml", &format!("{host}.pem"), arguments)
        })
        .collect();
    (session, hosts)
}

#[test]
fn remote_parties_answer_request_after_request_and_outlive_bad_ones() {
    let ((session, hosts), ask) =
        (serve(3), format!("{FEATURES} -o mask.npy --config s.toml --identity client.pem"));
    let (folder, config) =
        (&session.folder, fs::read_to_string(session.folder.path("s.toml")).unwrap());
    folder.json(&format!("infer public.onnx {ask}"));
    assert_is_the_mask(folder, "mask.npy");

    folder
        .refuses(&format!("infer decoder-legacy.onnx {ask} --check"), &["the weights are private"]);
    session.save("other.toml", format!("bound = 100\n{config}"));
    folder.refuses(
        &format!("infer public.onnx {}", ask.replace("s.toml", "other.toml")),
        &["another model, other settings"],
    );
    let stranger = keygen(folder, "stranger.pem");
    session
        .save("other.toml", config.replace("clients = [", &format!("clients = ['{stranger}', ")));
    let as_stranger = format!("infer public.onnx {}", ask.replace("client.pem", "stranger.pem"));
    folder.refuses(&as_stranger, &["wrong key", &stranger]);
    folder.refuses(
        &as_stranger.replace("s.toml", "other.toml"),
        &["party 0", "does not have this client's key"],
    );

    fs::remove_file(folder.path("mask.npy")).unwrap();
    folder.json(&format!("infer public.onnx {ask}"));
    assert_is_the_mask(folder, "mask.npy");
    for host in hosts {
        let (code, log) = host.outcome();
        assert_eq!(code, Some(0), "{log}");
    }
}

/// Three parties that all have the same `arguments`, and one client.
fn serve_small(settings: &str, arguments: &str) -> (Session, Vec<Running>) {
    let session = Session::new("");
    add_models(&session.folder);
    let client = keygen(&session.folder, "client.pem");
    session.save(
        "s.toml",
        session.config(&format!("operation = 'infer'\n{settings}\nclients = ['{client}']")),
    );
    let start = |host| {
        session.start_with(
            host,
            "s.toml",
            &format!("{host}.pem"),
            if host == 3 { "" } else { arguments },
        )
    };
    let hosts = (0..4).map(start).collect();
    (session, hosts)
}

const AS_CLIENT: &str = "-o out.npz --config s.toml --identity client.pem";

#[test]
fn a_request_beyond_a_party_s_limit_is_refused_before_it_takes_memory() {
    let (session, _hosts) = serve_small("", "outer.onnx --max-values 100");
    let ask = |rows: usize| {
        let ones = |shape: &[usize]| Tensor::new(shape, &vec![1.0f32; rows]).unwrap();
        session.folder.write("in.npz", [("a", ones(&[rows, 1])), ("b", ones(&[1, rows]))]);
        format!("infer outer.onnx in.npz {AS_CLIENT}")
    };
    session.folder.refuses(&ask(51), &["102 values, and its limit is 100"]);
    session.folder.refuses(&ask(11), &["121 values, and its limit is 100"]);
    session.folder.json(&ask(10));
    assert_eq!(session.folder.values("out.npz"), [2.0; 100]);
}

#[test]
fn a_client_with_many_open_links_keeps_out_only_itself() {
    let other = Identity::random(&mut rand::rng());
    let session = Session::new("");
    add_models(&session.folder);
    let keys = format!("'{}', '{}'", keygen(&session.folder, "client.pem"), other.public());
    session.save("other.pem", other.to_pem().as_bytes());
    session.save(
        "s.toml",
        session.config(&format!("operation = 'infer'\ntimeout = 600\nclients = [{keys}]")),
    );
    let _hosts = [0, 1, 2, 3].map(|host| {
        session.start_with(
            host,
            "s.toml",
            &format!("{host}.pem"),
            if host == 3 { "" } else { "growing.onnx" },
        )
    });

    let _idle =
        [(); 8].map(|()| call_parties(&session.peers(), &other, Patience::default()).unwrap());
    let line = format!("infer growing.onnx ramp.npy {AS_CLIENT}");
    session.folder.json(&line);
    session.folder.refuses(&line.replace("client.pem", "other.pem"), &["8 requests open already"]);
}

#[test]
fn only_their_owner_hears_what_is_wrong_with_private_weights() {
    let (session, mut hosts) =
        serve_small("weights = 1\nbound = 50", "growing.onnx --max-requests 1");
    let refused = session.folder.run(&format!("infer growing.onnx ramp.npy {AS_CLIENT}"));
    let said = text(&refused.stderr);
    assert!(said.contains("its log says why") && !said.contains("first"), "{said}");
    let logs =
        Vec::from_iter(hosts.drain(..3).map(|host| host.outcome().1.contains("beyond its bound")));
    assert_eq!(logs, [false, true, false]);
}

#[test]
fn integer_weights_are_private_too_and_faint_ones_are_refused() {
    let folder = with_models();
    assert_eq!(
        folder.json("strip quantized.onnx -o public.onnx")["withheld"],
        serde_json::json!(["levels", "step"])
    );
    assert_eq!(folder.json("inspect public.onnx")["weights_withheld"], true);
    let line = "infer quantized.onnx ramp.npy --private-weights -o out.npy";
    let expected = Vec::from_iter(
        folder.values("ramp.npy").iter().zip(-32..).map(|(x, level)| x * f64::from(level) / 4096.0),
    );
    assert_eq!(text(&folder.run(line).stderr), "");
    assert_close(&folder.values("out.npy"), &expected, 1e-5);
    folder.refuses(&format!("{line} --bound 1e15 --frac-bits 0"), &["too small for the step"]);
}

#[test]
fn every_warning_is_in_the_json() {
    let folder = with_models();
    folder.write("more.npz", [("x", vector(&[1.0f32; 64])), ("label", vector(&[3i64]))]);
    let output = folder
        .run("infer growing.onnx more.npz -o out.npy --check --bound 200 --private-weights --json");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let warnings = report["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| format!("warning: {}", warning.as_str().unwrap()));
    assert_eq!(
        (Vec::from_iter(warnings), text(&output.stderr).lines().count()),
        (text(&output.stderr).lines().map(String::from).collect(), 2)
    );
}

#[test]
fn what_a_setting_is_worked_out_from_stays_public_with_a_warning() {
    let report = with_models().json("strip counting.onnx -o public.onnx");
    assert_eq!(report["withheld"], serde_json::json!([]));
    assert!(report["warnings"][0].as_str().unwrap().contains("\"w\" is not withheld"), "{report}");
}

#[test]
fn a_party_that_dies_while_idle_ends_the_session_by_name() {
    let (_session, mut hosts) = serve(1);
    hosts.iter_mut().take(3).for_each(|host| host.wait_for("ready for clients"));
    drop(hosts.remove(1));
    hosts.into_iter().for_each(|host| host.fails_with("party 1"));
}

#[test]
fn a_stripped_model_has_no_weights_and_says_so() {
    let folder = with_models();
    let report = folder.json("strip decoder.onnx -o public.onnx");
    let (public, weights) = (
        fs::read(folder.path("public.onnx")).unwrap(),
        fs::read(folder.path("decoder.onnx.data")).unwrap(),
    );
    assert!(report["withheld"].as_array().unwrap().len() >= 7 && public.len() < 4000, "{report}");
    assert!(weights.chunks(1024).all(|some| public.windows(8).all(|bytes| bytes != &some[..8])));
    folder.refuses(
        &format!("infer public.onnx {FEATURES} -o no.npy --private-weights"),
        &["withheld", "--config"],
    );
}

#[test]
fn mistakes_in_the_config_of_a_model_are_named() {
    let session = Session::new("");
    add_models(&session.folder);
    session.folder.json("strip heads.onnx -o public.onnx");
    let sound =
        format!("operation = 'Infer'\nclients = ['{}']", keygen(&session.folder, "client.pem"));
    for (job, parts) in [
        ("operation = 'infer'".into(), &["clients"][..]),
        (sound.replace("Infer", "inference"), &["line 1", "relu or infer"]),
        ("operation = 'infer'\nclients = []".into(), &["line 2", "each client"]),
        ("operation = 'infer'\nclients = ['client.pem']".into(), &["line 2"]),
        (format!("{sound}\nweights = 3"), &["line 3", "0 to 2, or \"public\""]),
        (format!("{sound}\nbound = 1e30"), &["line 3", "the bound is"]),
        (format!("{sound}\nreveal = 0"), &["reveal"]),
        (format!("{sound}\nweights = 0"), &["public.onnx", "withheld"]),
    ] {
        session.save("s.toml", session.config(&job));
        session.folder.refuses("party s.toml --identity 0.pem public.onnx", parts);
    }
    assert_eq!(session.folder.json("inspect s.toml")["owner"], 0);
}
