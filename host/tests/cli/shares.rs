//! `share` and `reveal`.

use hushsum::mpc::{Record, RecordFile};

use super::*;

#[test]
fn a_file_comes_back_from_its_shares_with_all_that_it_knew() {
    let (folder, mut file) = (Folder::new(), RecordFile::default());
    let mut weight = Record::new(Tensor::from_f64(DType::BF16, &[2], [0.5, -3.25]).unwrap());
    (weight.id, weight.description, weight.requires_grad) =
        ("17".into(), "first layer".into(), true);
    (weight.tags, weight.gradient) = (["#fc1".into()].into(), Some(vector(&[0f32, 0.0]).into()));
    file.records =
        [("w".into(), weight), ("steps".into(), Record::new(vector(&[123_456i64])))].into();
    file.metadata.insert("format".into(), "pt".into());
    TensorFile::try_from(file).unwrap().write(folder.path("m.safetensors")).unwrap();

    let result = folder.json("share m.safetensors --parties 3 -o new/dir");
    assert_eq!(number(&result["max_error"]), 0.0);
    let paths = [2, 0, 1].map(|party| format!("new/dir/m.share{party}.safetensors"));
    folder.json(&format!("reveal {} -o back", paths.join(" ")));
    assert_eq!(folder.read("back"), folder.read("m.safetensors"));
    #[cfg(unix)]
    assert!(paths.iter().all(|path| is_private(&folder.path(path))));
}

#[test]
fn only_all_shares_of_one_sharing_are_joined() {
    let folder = with_x();
    folder.write("other", [("w", vector(&[1f32]))]);
    for options in [
        "x.npy -o a",
        "x.npy -o b",
        "x.npy -o c --frac-bits 20",
        "x.npy -o f --frac-bits 16",
        "other -o d",
    ] {
        folder.json(&format!("share {options}"));
    }
    for (second, cause) in [
        ("b/x.share1.safetensors", "different sharings"),
        ("c/x.share1.safetensors", "different sharings"),
        ("d/other.share1.safetensors", "is missing"),
        ("a/x.share0.safetensors", "party 0's share is given twice"),
        ("", "party 1's share is missing"),
        ("x.npy", "x.npy: tensor \"arr_0\": it is a whole tensor"),
    ] {
        folder.refuses(&format!("reveal a/x.share0.safetensors {second} -o z"), &[cause]);
    }
    folder.refuses(
        "reveal f/x.share0.safetensors c/x.share1.safetensors -o z",
        &["16 and 20 fractional bits"],
    );
    folder.refuses("share x.npy -o a", &["x.share0.safetensors", "never overwritten"]);
    folder.refuses(
        "reveal a/x.share0.safetensors a/x.share1.safetensors -o ./a/x.share1.safetensors",
        &["overwrite"],
    );
    folder.refuses("share a/x.share0.safetensors", &["one party's share"]);
    folder.refuses("share x.npy --bound 2 -o e", &["x.npy", "beyond its bound"]);
    folder.refuses("share x.npy --frac-bits 61 --bound 4", &["x.npy", "fewer fractional bits"]);
}

#[test]
fn a_share_tells_nothing_of_its_secret_s_size() {
    let folder = Folder::new();
    let describe = |peak: f32, options: &str| {
        let (name, values) = (format!("{peak:e}{}", options.len()), [peak, 0.0 - peak / 3.0]);
        folder
            .write("x", [("x", vector(&values)), ("n", vector(&[peak.min(1e9) as i32]))])
            .json(&format!("share x -o {name} {options}"));
        if options.is_empty() {
            folder.json(&format!(
                "reveal {name}/x.share0.safetensors {name}/x.share1.safetensors -o back"
            ));
            assert_eq!(folder.read("back"), folder.read("x"));
        }
        let mut shown = folder.json(&format!("inspect {name}/x.share0.safetensors"));
        ["x", "n"].iter().for_each(|name| shown["tensors"][name]["sharing"] = Value::Null);
        shown
    };
    let usual = describe(37.0, "");
    assert!([0.0, 1e-30, 1e30].into_iter().all(|peak| describe(peak, "") == usual));
    assert_eq!(describe(37.0, "--frac-bits 16"), describe(1.0, "--frac-bits 16"));
}
