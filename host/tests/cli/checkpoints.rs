//! Models as PyTorch and Hugging Face save them.

use std::fs;

use hushsum::tensor::{Tensor, TensorFile};
use serde_json::json;

use crate::Folder;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files");
const SHARDS: [&str; 2] = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];
const INDEX: &str = "sharded/model.safetensors.index.json";

fn one(value: f32) -> Tensor {
    Tensor::new(&[1], &[value]).unwrap()
}

/// The folders `whole` and `sharded`, each with the tensors z and a.
fn two_models() -> Folder {
    let folder = Folder::new();
    ["whole", "sharded"].iter().for_each(|name| fs::create_dir(folder.path(name)).unwrap());
    folder.write("whole/model.safetensors", [("z", one(1.0)), ("a", one(2.0))]);
    folder.write(&format!("sharded/{}", SHARDS[0]), [("z", one(3.0))]);
    folder.write(&format!("sharded/{}", SHARDS[1]), [("a", one(6.0))]);
    index(&folder, json!({ "z": SHARDS[0], "a": SHARDS[1] }));
    folder
}

fn index(folder: &Folder, weight_map: serde_json::Value) {
    fs::write(folder.path(INDEX), json!({ "metadata": {}, "weight_map": weight_map }).to_string())
        .unwrap();
}

#[test]
fn a_state_dict_is_read_in_its_order_and_damage_shows() {
    let (folder, mut bytes) = (Folder::new(), fs::read(format!("{FILES}/torch.pt")).unwrap());
    fs::write(folder.path("a.pt"), &bytes).unwrap();
    folder.json("simulate a.pt a.pt -o mean.safetensors");
    let (mean, wanted) = (
        folder.read("mean.safetensors"),
        TensorFile::read(format!("{FILES}/torch.safetensors")).unwrap(),
    );
    assert_eq!((&mean.tensors, &mean.names()[..2]), (&wanted.tensors, &["0.weight", "0.bias"][..]));
    folder.refuses("simulate mean.safetensors -o a.pt", &["never overwritten"]);

    for len in (0..bytes.len()).step_by(7) {
        assert!(TensorFile::from_reader(&bytes[..len]).is_err(), "{len}");
    }
    let weight = wanted.tensors["0.weight"].bytes();
    let at = bytes.windows(weight.len()).position(|window| window == weight).unwrap();
    bytes[at] ^= 1;
    assert!(TensorFile::from_reader(&bytes[..]).unwrap_err().to_string().contains("checksum"));
}

#[test]
fn a_folder_or_an_index_is_the_whole_model() {
    let folder = two_models();
    for sharded in ["sharded", INDEX] {
        folder.json(&format!("simulate {sharded} whole -o mean.npz"));
        assert_eq!(
            (folder.read("mean.npz").names(), folder.values("mean.npz")),
            (vec!["z", "a"], vec![4.0, 2.0])
        );
        assert_eq!(
            folder.json(&format!("inspect {sharded}"))["tensors"].as_object().unwrap().len(),
            2
        );
    }
    folder.refuses("simulate whole sharded -o whole/model.safetensors", &["overwrite this input"]);
    folder.refuses(&format!("simulate whole -o sharded/{}", SHARDS[0]), &["never overwritten"]);
    folder.refuses("simulate . -o mean.npz", &["folder without model.safetensors"]);
    folder.write("whole/adapter_model.safetensors", [("lora", one(0.0))]);
    folder.refuses(
        "simulate whole -o mean.npz",
        &["model.safetensors and adapter_model.safetensors"],
    );
}

#[test]
fn a_part_is_never_taken_for_the_whole() {
    let folder = two_models();
    let (first, refuses) = (format!("sharded/{}", SHARDS[0]), |input: &str, cause| {
        folder.refuses(&format!("simulate {input} -o mean.npz"), &[cause]);
    });
    fs::copy(folder.path(&first), folder.path(SHARDS[0])).unwrap();
    refuses(SHARDS[0], "only one shard");
    assert_eq!(folder.json(&format!("inspect {first}"))["kind"], "tensors");

    fs::rename(folder.path(&first), folder.path("sharded/first")).unwrap();
    refuses("sharded", SHARDS[0]);
    index(&folder, json!({ "z": "first", "a": SHARDS[1] }));
    refuses("sharded/first", "only one shard");
    index(&folder, json!({ "z": "first", "y": "first", "a": SHARDS[1] }));
    refuses("sharded", "\"y\": the index lists it");
    index(&folder, json!({ "a": "first" }));
    refuses("sharded", "\"z\": the index does not list it");
    index(&folder, json!({ "z": "../whole/model.safetensors" }));
    refuses("sharded", "outside its folder");
}

#[test]
fn an_invite_is_checked_and_shows_no_key() {
    let folder = Folder::new();
    ["init a --port 0", "init b --port 0"].iter().for_each(|line| _ = folder.json(line));
    let (invite, path) = (
        "invite a/devices/device-0001.keys --leader http://me:word@leader.example:1",
        "a/devices/device-0001.invite",
    );
    folder.refuses(&format!("{invite} --task b/task.bin"), &["device-0001.keys"]);
    folder.json(&format!("{invite} --task a/task.bin"));
    folder.refuses(&format!("{invite} --task a/task.bin"), &["never overwritten"]);
    let (shown, text) =
        (folder.json(&format!("inspect {path}")), fs::read_to_string(folder.path(path)).unwrap());
    assert!(
        shown["kind"] == "invite"
            && !shown.to_string().contains("word")
            && shown.get("keys").is_none()
    );

    fs::write(folder.path("saved"), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    assert_eq!(folder.json("inspect saved"), shown);
    fs::write(folder.path("damaged"), text.replace(&hex::encode("bias"), &hex::encode("bial")))
        .unwrap();
    folder.refuses("inspect damaged", &["checksum"]);
}
