//! Results are the right ones, in the right order, or there are none.

use super::*;

#[test]
fn simulate_keeps_the_order_of_its_input() {
    let folder = Folder::new();
    let numbered = Vec::from_iter((0..12).map(|index| format!("arr_{index}")));
    for names in [numbered, ["weight", "bias", "alpha"].map(String::from).into()] {
        let mut file = TensorFile::from(Tensors::from_iter(
            names.iter().map(|name| (name.clone(), vector(&[1f32]))),
        ));
        file.set_order(&names);
        for format in ["npz", "safetensors"] {
            ["a", "b"]
                .iter()
                .for_each(|name| file.write(folder.path(&format!("{name}.{format}"))).unwrap());
            folder.json(&format!("simulate a.{format} b.{format} -o mean.{format}"));
            // As a reader that knows nothing of hushsum finds them.
            let text = String::from_utf8_lossy(
                &std::fs::read(folder.path(&format!("mean.{format}"))).unwrap(),
            )
            .into_owned();
            let end = if format == "npz" { ".npy" } else { "\":{" };
            assert!(
                names.iter().map(|name| text.find(&format!("{name}{end}")).unwrap()).is_sorted(),
                "{text}"
            );
        }
    }
}

#[test]
fn a_mask_of_infinities_comes_through_if_all_agree_on_it() {
    let (folder, mask) = (Folder::new(), [0.0, f32::NEG_INFINITY]);
    for (file, mask, weight) in [("a", mask, 1f32), ("b", mask, 2.0), ("other", [0.0; 2], 2.0)] {
        folder.write(file, [("mask", vector(&mask)), ("w", vector(&[weight]))]);
    }
    folder.json("simulate a b -o mean");
    assert_eq!(folder.values("mean"), [0.0, f64::NEG_INFINITY, 1.5]);
    folder.refuses("simulate a other -o unlike", &["\"mask\"", "not alike"]);
}

#[test]
fn small_doubles_survive_beside_large_ones() {
    let (folder, values) = (Folder::new(), [2.5e9, 3.1e4, 57.0, 0.42]);
    folder.write("a", [("x", vector(&values))]).write("b", [("x", vector(&values))]);
    folder.json("simulate a b -o mean");
    let mean = folder.values("mean");
    assert!(mean.iter().zip(values).all(|(found, right)| (found - right).abs() < 1e-8), "{mean:?}");
}

#[test]
fn no_flipped_bit_of_a_share_is_revealed_as_a_value() {
    let folder = Folder::new();
    folder.write("x", [("x", vector(&[1.5f32]))]).json("share x --parties 2 -o .");
    let sound = [0, 1]
        .map(|party| std::fs::read(folder.path(&format!("x.share{party}.safetensors"))).unwrap());
    for (party, sound) in sound.iter().enumerate() {
        for place in (0..sound.len()).rev().step_by(7) {
            let mut bytes = sound.clone();
            bytes[place] ^= 4;
            std::fs::write(folder.path("damaged"), bytes).unwrap();
            if folder
                .run(&format!("reveal damaged x.share{}.safetensors -o back", 1 - party))
                .status
                .success()
            {
                assert_eq!(folder.values("back"), [1.5], "byte {place}");
            }
        }
    }
    folder.json("reveal x.share0.safetensors x.share1.safetensors -o back");
}

#[test]
fn epsilon_does_not_turn_the_check_on_and_delta_follows_the_fleet() {
    let folder = Folder::new();
    folder.write("model", [("w", vector(&[0f32; 8]))]);
    let task = |options| {
        folder.json(&format!(
            "task new --model model --norm-bound 1 --epsilon 8 --max-rounds 9 {options}"
        ))
    };
    let (alone, both) = (task("--max-devices 100000"), task("--checked"));
    assert_eq!([&alone["safeguards"]["checked"], &both["safeguards"]["checked"]], [false, true]);
    assert_eq!(alone["safeguards"]["noise"]["delta"], 1e-7);
    assert!(both["warnings"].to_string().contains("epsilon holds against the collector"));
}
