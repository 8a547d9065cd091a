//! A command destroys nothing that it did not make, and leaves nothing behind.

use std::fs;

use super::*;

#[test]
fn no_result_takes_the_place_of_an_input_a_key_or_a_share() {
    let folder = with_x();
    folder.json("keygen --x25519 -o key.pem");
    folder.json("keygen --x25519 -o other.pem");
    folder.json("provision --count 1 --aggregator key.pem --aggregator other.pem -o devices");
    folder.json("share x.npy -o .");
    let shares = "x.share0.safetensors x.share1.safetensors";
    for (command, input) in [
        ("simulate x.npy xt.npy", "./x.npy"),
        ("compute matmul x.npy xt.npy", "xt.npy"),
        (&format!("reveal {shares}"), "x.share1.safetensors"),
    ] {
        for out in [input, "key.pem", "devices/device-0001.keys", "x.share0.safetensors"] {
            let before = fs::read(folder.path(out)).unwrap();
            folder.refuses(&format!("{command} -o {out}"), &[out, "overwrit"]);
            assert_eq!(fs::read(folder.path(out)).unwrap(), before);
        }
        // An earlier result makes way.
        folder.json(&format!("{command} -o result.npy"));
    }
}

#[cfg(unix)]
#[test]
fn junk_is_refused_without_being_loaded() {
    let folder = Folder::new();
    fs::File::create(folder.path("junk")).unwrap().set_len(2 << 30).unwrap();
    // In kilobytes: too little memory to hold it.
    let line = format!("ulimit -d 1000000; exec {} inspect junk", env!("CARGO_BIN_EXE_hushsum"));
    let output = Command::new("sh").args(["-c", &line]).current_dir(&folder.0).output().unwrap();
    assert!(text(&output.stderr).contains("this is no file of tensors"), "{output:?}");
}

#[test]
fn escape_codes_in_names_are_shown_as_text() {
    let folder = Folder::new();
    let mut file = TensorFile::from(Tensors::from([("a\x1b[2J".into(), vector(&[1f32]))]));
    file.metadata.insert("b\x1b[2J".into(), "c\x1b[2J".into());
    file.write(folder.path("d\x1b[2J")).unwrap();
    for line in [
        "inspect d\x1b[2J",
        "inspect missing\x1b[2J",
        "simulate d\x1b[2J d\x1b[2J -o e\x1b[2J",
        "task new --model d\x1b[2J --freeze \x1b[2J",
    ] {
        let output = folder.run(line);
        let shown = [text(&output.stdout), text(&output.stderr)].concat();
        assert!(shown.contains("[2J") && !shown.contains('\x1b'), "{shown:?}");
    }
}
