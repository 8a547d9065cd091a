//! `task new`, `layout` and `provision`.

use hushsum::round::Task;
use hushsum::service::x25519;
use hushsum_core::keys::{Credentials, DeviceId};

use super::*;

const KEYS: &str = "--aggregator leader.pem --aggregator helper.pem --collector owner.pem";

fn project() -> Folder {
    let folder = Folder::new();
    let model = |scale: f32| {
        [
            ("bn.running_var", vector(&[300.0f32, 1.0])),
            ("bn.steps", vector(&[100i64])),
            ("body.weight", vector(&[scale; 5])),
            ("head.bias", vector(&[0f32; 2])),
            ("head.weight", vector(&[scale, -2.0 * scale, 0.0])),
        ]
    };
    folder.write("model", model(1.0)).write("update", model(1e-5));
    for role in ["leader", "helper", "owner"] {
        folder.json(&format!("keygen --x25519 -o {role}.pem"));
    }
    folder
}

fn read_task(folder: &Folder, file: &str) -> Task {
    Task::from_file_bytes(&std::fs::read(folder.path(file)).unwrap()).unwrap()
}

#[test]
fn by_default_a_task_asks_for_no_scale_and_clips_nothing() {
    let folder = project();
    for (devices, ring) in [(4096, 32), (4097, 64)] {
        let json =
            folder.json(&format!("task new --model model --metric loss --max-devices {devices}"));
        assert!(
            json["warnings"] == serde_json::json!([])
                && json["scales"] == "following"
                && json["ring"] == ring,
            "{json}"
        );
        assert!(json["tensors"].as_array().unwrap().iter().all(|tensor| tensor["clip"].is_null()));
    }
    assert_eq!(folder.json("task new --model model --clip 1")["scales"], "stated");
    folder.refuses(
        "task new --model model --ring 32 --max-devices 40000",
        &["no room for 40000 devices"],
    );
}

#[test]
fn a_task_at_fixed_scales_fits_its_samples_and_says_what_it_chose() {
    let folder = project();
    let line = "task new --model model --fixed-scales --sample update --freeze body.* --metric loss=10,acc=1 --max-devices 4096";
    let json = folder.json(&format!("{line} {KEYS} -o task"));
    assert_eq!(json["warnings"], serde_json::json!([]));
    assert_eq!(
        [&json["values"], &json["value_bits"], &json["min_devices"]].map(number),
        [8.0, 18.0, 10.0]
    );
    let clip = |tensor: usize| number(&json["tensors"][tensor]["clip"]);
    assert!((16.0 * 300.0..32.0 * 300.0).contains(&clip(0)), "a buffer has the model's scale");
    assert_eq!((number(&json["tensors"][1]["step"]), clip(2)), (1.0, 1.0), "zeros set no scale");
    assert!((8e-5..16e-5).contains(&clip(3)));

    let task = read_task(&folder, "task");
    assert_eq!(json["digest"], task.digest().to_string());
    assert_eq!(Vec::from_iter(task.metric_names()), ["loss", "acc"]);
    assert_eq!(
        folder.json("inspect task")["task"]["collector"],
        folder.json("inspect owner.pem")["public_key"]
    );

    let explained = folder.run(line);
    assert!(
        ["18.0 bits", "10 to 4,096 devices", "head.weight"]
            .iter()
            .all(|part| text(&explained.stdout).contains(part))
    );
    folder.refuses(&format!("{line} {KEYS} -o task"), &["task: this exists"]);
}

#[test]
fn a_task_that_would_lose_its_samples_warns() {
    let folder = project();
    let warnings = |flags| {
        folder.json(&format!("task new --model model --freeze bn.* {flags}"))["warnings"]
            .to_string()
    };
    let lost = warnings("--sample update --ring 16 --clip 1");
    assert!(lost.contains("head.weight") && lost.contains("lose their precision"), "{lost}");
    assert!(
        warnings("--sample model --clip 1").contains("1 of the samples' values would be clipped")
    );
    assert!(warnings("--fixed-scales --sample model").contains("its own sample"));
    assert!(warnings("--buffer *").contains("no tensor is trained"));
    assert!(warnings("--fixed-scales").contains("without --sample or --clip"));
    assert!(warnings("--update weights --max-devices 2").contains("fewer than 3 devices"));
}

#[test]
fn a_task_that_cannot_be_is_refused_with_its_cause() {
    let folder = project();
    folder.write("short", [("head.bias", vector(&[0f32]))]).json("keygen -o party.pem");
    let zeros = "0".repeat(64);
    let cases: [(&str, &[&str]); 11] = [
        ("--ring 16 --max-devices 10000", &["overflow", "wider ring"]),
        ("--min-devices 2000", &["minimum"]),
        ("--sample short", &["short", "\"body.weight\" is missing"]),
        ("--freeze haed.*", &["--freeze \"haed.*\" matches no tensor"]),
        ("--freeze *", &["leaves no tensor"]),
        ("--fixed-scales --metric loss", &["\"loss\"", "give its clip"]),
        ("-o task", &["--aggregator", "--collector"]),
        ("--aggregator leader.pem", &["2 to 4 times"]),
        ("--aggregator leader.pem --aggregator leader.pem", &["a key of their own"]),
        ("--collector party.pem", &["party.pem", "keygen --x25519"]),
        (&format!("--collector {zeros}"), &["low order"]),
    ];
    for (flags, parts) in cases {
        folder.refuses(&format!("task new --model model {flags}"), parts);
    }
}

#[test]
fn a_public_key_may_be_digits_or_a_file_as_editors_save_it() {
    let folder = project();
    let public = |role| {
        folder.json(&format!("inspect {role}.pem"))["public_key"].as_str().unwrap().to_owned()
    };
    let utf16 = format!("\u{feff}{}\r\n", public("helper").to_uppercase());
    std::fs::write(
        folder.path("helper.txt"),
        Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();
    // The first public key of RFC 7748, section 6.1.
    let pem = "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VuAyEAhSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo=\n-----END PUBLIC KEY-----\n";
    std::fs::write(folder.path("owner.pub"), pem).unwrap();
    let keys =
        format!("--aggregator {} --aggregator helper.txt --collector owner.pub", public("leader"));
    folder.json(&format!("task new --model model {keys} -o task"));
    let task = &folder.json("inspect task")["task"];
    assert_eq!(task["aggregators"], serde_json::json!([public("leader"), public("helper")]));
    assert_eq!(
        task["collector"],
        "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a"
    );
}

#[test]
fn a_model_and_its_task_give_the_same_header_but_for_the_floor_and_the_spec() {
    let folder = project();
    let roles = "--freeze body.weight --buffer head.bias";
    let metrics = String::from_iter((0..16).map(|i| format!(" --metric {i:032}=1")));
    let more = [folder.json("keygen --x25519 -o c.pem"), folder.json("keygen --x25519 -o d.pem")];
    let more = String::from_iter(
        more.map(|key| format!(" --aggregator {}", key["out"].as_str().unwrap())),
    );
    folder.json(&format!("task new --model model {roles} {KEYS}{more}{metrics} -o task"));
    folder.json("layout --c task -o layout.h");
    let header = std::fs::read_to_string(folder.path("layout.h")).unwrap();
    let floor = header
        .split_inclusive("\n\n")
        .find(|part| part.contains("hushsum_floor model_floor"))
        .unwrap();
    assert!(floor.contains("= {10u, 0u,"), "{floor}");
    let spec = header
        .split_inclusive("\n\n")
        .find(|part| part.contains("hushsum_spec model_spec"))
        .unwrap();
    assert_eq!(
        text(&folder.run(&format!("layout --c model {roles}")).stdout),
        header.replace(floor, "").replace(spec, "")
    );
    for line in
        ["MODEL_SIZE 36u", "MODEL_HEAD_WEIGHT_OFFSET 24u", "{MODEL_HEAD_BIAS_LEN, HUSHSUM_BUFFER}"]
    {
        assert!(header.contains(line), "{header}");
    }
    // The length of the prescales takes up to two bytes more, and 100 are left for extensions.
    let largest = read_task(&folder, "task").bytes().len() + 2 + 100;
    assert!(header.contains(&format!("MODEL_TASK_SIZE {largest}u")), "{largest} {header}");

    folder.json("layout --c model -o layout.h");
    folder.refuses(
        "layout --c task -o leader.pem",
        &["is no earlier layout, so it is never overwritten"],
    );
    folder.refuses("layout task --freeze head.*", &["fixed its layout"]);
    folder.refuses("layout --c model --prefix 2x", &["--prefix"]);
}

#[test]
fn a_tensor_name_stays_text_in_the_header() {
    let folder = Folder::new();
    let names = ["a.b", "a_b", "A-B-2", "*/ int x = 1; /*", "line\n#error??/", "größe", ""];
    folder.write("model", names.map(|name| (name, vector(&[1f32]))));
    let header = folder.json("layout --c model")["c"].as_str().unwrap().to_owned();
    assert!(header.is_ascii() && !header.contains("??"));
    let code = String::from_iter(
        header.split("/*").map(|part| part.split_once("*/").map_or(part, |(_, code)| code)),
    );
    assert!(!code.contains("int x") && !code.contains("#error") && !code.contains("*/"), "{code}");
    let defined = code.lines().filter_map(|line| line.strip_prefix("#define ")?.split(' ').next());
    assert_eq!(std::collections::HashSet::<_>::from_iter(defined).len(), 5 + 3 * names.len());
}

#[test]
fn a_tensor_name_stays_text_in_the_rust_module() {
    let folder = project();
    folder.write(
        "odd",
        ["a\"; fn x() {} //", "line\n*/", "gr\0ße"].map(|name| (name, vector(&[1f32]))),
    );
    folder.json(&format!("task new --model odd {KEYS} -o task"));
    let module = folder.json("layout --rust task")["rust"].as_str().unwrap().to_owned();
    let texts = module.lines().filter_map(|line| Some(line.split_once("_NAME: &str = ")?.1));
    assert_eq!(
        Vec::from_iter(texts),
        [r#""a\"; fn x() {} //";"#, r#""gr\u{fffd}\u{df}e";"#, r#""line\n*/";"#]
    );
    assert!(
        module.is_ascii()
            && !module.lines().any(|line| line.starts_with("///") && line.contains("*/"))
    );
    folder.refuses("layout --rust odd", &["needs a task"]);
}

#[test]
fn a_task_names_its_frozen_tensors_as_the_file_has_them() {
    let folder = project();
    folder.json(&format!("task new --model model --freeze body.* {KEYS} -o task"));
    let check = |values: [f32; 5]| {
        let mut frozen = hushsum_core::frozen::Frozen::default();
        frozen.add("body.weight", values.map(f32::to_le_bytes).as_flattened());
        frozen.check(read_task(&folder, "task").core())
    };
    assert_eq!(
        [[1.0; 5], [1.0, 1.0, 1.0, 1.0, 1.5]].map(check),
        [Ok(()), Err(hushsum_core::Error::WrongFrozen)]
    );
}

#[test]
fn provisioned_keys_are_private_and_match_the_roster() {
    let folder = project();
    folder.json(&format!("task new --model model {KEYS} -o task"));
    folder.json("provision --count 3 --task task");
    let helper =
        x25519::from_pem(&std::fs::read_to_string(folder.path("helper.pem")).unwrap()).unwrap();
    let roster = std::fs::read_to_string(folder.path("devices/roster.txt")).unwrap();
    assert_eq!(roster.lines().count(), 4);
    for (line, number) in roster.lines().skip(1).zip(1..) {
        let (public, path) = (
            x25519::public_key(&line[..64]).unwrap(),
            folder.path(&format!("devices/device-000{number}.keys")),
        );
        let stored = std::fs::read(&path).unwrap();
        assert_eq!(Credentials::from_bytes(&stored).unwrap().id(), DeviceId::of(&public));
        assert_eq!(&stored[114..146], helper.pair_with_device(&public).unwrap().expose());
        #[cfg(unix)]
        assert!(is_private(&path) && is_private(&folder.path("helper.pem")));
    }
    let described = folder.json("inspect devices/device-0001.keys");
    assert!(
        described["secret"].is_null() && roster.contains(described["device"].as_str().unwrap())
    );

    folder.refuses("provision --count 1 --task task -o .", &["this is not empty"]);
    folder.refuses("provision --count 1 --task model -o more", &["model: this is no file from"]);
    folder.refuses("provision --count 0 --task task -o more", &["--count"]);
    let weak = format!("--aggregator leader.pem --aggregator {}", "0".repeat(64));
    folder.refuses(&format!("provision --count 1 {weak} -o more"), &["low order"]);
}
