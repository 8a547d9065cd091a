//! `compute`, which starts its own processes.

use super::*;

#[test]
fn a_product_across_processes() {
    let folder = with_x();
    for parties in 2..=4 {
        let result = folder
            .json(&format!("compute matmul x.npy xt.npy -o z.npy --parties {parties} --bound 4"));
        assert_is_x_times_its_transpose(&folder.values("z.npy"));
        assert_eq!(folder.read("z.npy").tensors[UNNAMED].dtype(), DType::F32);
        assert_eq!(result["round_trips"], 2);
        // Two matrices are opened to all and one to party 0, and the dealer sends one.
        let words = 9 * (parties - 1) * (2 * parties + 1) + 9;
        assert!((8 * words..8 * words + 2500).contains(&result["bytes_sent"].as_u64().unwrap()));
        folder.json(&format!("compute matmul x.npy xt.npy -o z.npy --parties {parties}"));
        assert_is_x_times_its_transpose(&folder.values("z.npy"));
    }
    let output = folder.run("compute MatMul x.npy xt.npy -o z.npy");
    assert!(
        text(&output.stdout).contains(" bytes") && text(&output.stdout).contains("round trips")
    );
}

#[test]
fn files_of_several_tensors_match_by_name_and_keep_fitting_types() {
    let folder = Folder::new();
    folder.write("a", [("w", matrix(&[[1.5, -2.0], [0.0, 4.0]])), ("n", vector(&[-100i8, 7]))]);
    folder.write("b", [("n", vector(&[200u8])), ("w", vector(&[2f64, 0.25]))]);
    folder.json("compute mul a b -o z");
    let product = folder.read("z").tensors;
    assert_eq!(product["n"], vector(&[-20_000i64, 1400]));
    assert_eq!(product["w"], Tensor::new(&[2, 2], &[3.0, -0.5, 0.0, 1.0]).unwrap());

    folder.json("compute relu a -o z --parties 3");
    let relu = folder.read("z").tensors;
    assert_eq!([&relu["n"], &relu["w"]], [&vector(&[0i8, 7]), &matrix(&[[1.5, 0.0], [0.0, 4.0]])]);
}

#[test]
fn precision_and_bounds_are_the_users_to_state() {
    let folder = Folder::new();
    folder.write("a", [("x", vector(&[3.3]))]).write("b", [("y", vector(&[4.4]))]);
    for options in ["--frac-bits 32", "--frac-bits 29 --bound 3.3,4.4"] {
        folder.json(&format!("compute mul a b -o z {options}"));
        assert!((folder.values("z")[0] - 14.52).abs() < 1e-7);
    }
    folder.refuses(
        "compute mul a b -o y --frac-bits 58",
        &["overflows the range of 8", "--frac-bits"],
    );
    folder.refuses("compute mul a b -o y --bound 4", &["b: tensor \"y\"", "beyond its bound, 4"]);

    folder.write("small", [("x", vector(&[1e-3f32]))]);
    assert!(
        folder.json("compute mul small small -o z --frac-bits 16 --bound 2e-3")["warnings"]
            .to_string()
            .contains("under 4 bits")
    );
    folder.write("tiny", [("x", vector(&[1e-7f32, -2e-7]))]);
    let warnings = folder.json("compute relu tiny -o z --frac-bits 16")["warnings"].to_string();
    assert!(warnings.contains("2 of its 2 nonzero values round to 0"), "{warnings}");
    folder.refuses(
        "compute relu tiny -o y --bound 4",
        &["tiny: tensor", "too small for a bound of 4"],
    );
    folder.write("c", [("x", vector(&[1.0, 1e-5]))]).write("d", [("x", vector(&[1e-5, 1.0]))]);
    folder.refuses("compute matmul c d -o y --bound 4", &["too small for the bounds"]);
}

#[test]
fn precision_follows_the_data() {
    let folder = Folder::new();
    let compute = |operation: &str, a: &[f64], b: &[f64]| {
        folder.write("a", [("x", vector(a))]).write("b", [("x", vector(b))]);
        format!("compute {operation} a {} -o z", if b.is_empty() { "" } else { "b" })
    };
    for (operation, a, b, expected) in [
        ("mul", &[2e-5, 3e-5, 4e-5][..], &[1000.0, 2000.0, 3000.0][..], &[0.02, 0.06, 0.12][..]),
        ("mul", &[1e6, -1e-5, 0.0], &[1e6, 1e-5, 3.0], &[1e12, -1e-10, 0.0]),
        ("mul", &[1e-150], &[-3e-100], &[-3e-250]),
        ("mul", &[0.1, 0.0], &[0.0, 0.3], &[0.0, 0.0]),
        ("matmul", &[1e100, 2e100], &[3e50, -1e50], &[1e150]),
        ("matmul", &[1e6, 1e-5], &[1e-5, 1e6], &[20.0]),
        ("matmul", &[1.5, -1.5], &[3.0, 3.0], &[0.0]),
        ("matmul", &[0.1, 1e-30], &[0.0, 0.0], &[0.0]),
        ("relu", &[-1e6, 1e-5], &[], &[0.0, 1e-5]),
        ("relu", &[-0.1], &[], &[0.0]),
    ] {
        for parties in [2, 3] {
            folder.json(&format!("{} --parties {parties}", compute(operation, a, b)));
            let found = folder.values("z");
            assert!(
                found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-6 * b.abs()),
                "{found:?}"
            );
        }
    }
    std::fs::remove_file(folder.path("z")).unwrap();
    folder.refuses(
        &compute("mul", &[1.0, 1e-30], &[0.0, 1.0]),
        &["result \"x\" is too small beside"],
    );
    folder.refuses(&compute("relu", &[-1.0, 1e-30], &[]), &["too small beside"]);
    folder.refuses(
        &compute("matmul", &[1.0, 1e-20, -3e-20], &[0.0, 1.0, 1.0]),
        &["too small beside"],
    );
    for operation in ["mul", "matmul"] {
        folder.refuses(
            &(compute(operation, &[1.0, 1e-9], &[0.0, 1.0]) + " --bound 1"),
            &["too small for the bounds"],
        );
    }
    for size in [1e200, 1e-200] {
        folder.refuses(
            &compute("mul", &[size], &[size]),
            &["too large or too small for its type, f64"],
        );
    }
    folder
        .write("a", [("x", vector(&[1e-30f32]))])
        .refuses("compute mul a a -o z", &["for its type, f32"]);
}

#[test]
fn equal_values_under_a_bound_do_not_all_round_one_way() {
    let (folder, mut a) = (Folder::new(), vec![3.04e-6; 16_384]);
    a[0] = 0.5;
    folder
        .write("a", [("x", vector(&a))])
        .write("b", [("x", vector(&[1.0; 16_384]))])
        .json("compute matmul a b -o z --bound 1");
    assert!((folder.values("z")[0] / a.iter().sum::<f64>() - 1.0).abs() < 2e-4);
}

#[test]
fn random_operands_of_many_sizes_are_right() {
    use rand::{RngExt, SeedableRng};
    let (folder, rng) = (Folder::new(), &mut rand::rngs::ChaCha8Rng::seed_from_u64(0));
    // Each has values within a factor of a million, somewhere from 1e-40 to 1e40.
    let mut draw =
        |len: usize| {
            let size = 10f64.powf(rng.random_range(-40.0..40.0));
            Vec::from_iter((0..len).map(|_| {
                size * rng.random_range(-1.0..1.0) * 10f64.powf(rng.random_range(-3.0..3.0))
            }))
        };
    let pairs =
        Vec::from_iter((0..60).map(|index| [(); 2].map(|()| draw([1, 3, 40, 5000][index % 4]))));
    for (side, file) in ["a", "b"].into_iter().enumerate() {
        let tensors =
            pairs.iter().enumerate().map(|(index, pair)| (index.to_string(), vector(&pair[side])));
        TensorFile::from(Tensors::from_iter(tensors)).write(folder.path(file)).unwrap();
    }
    folder.json("compute mul a b -o products --parties 3");
    folder.json("compute matmul a b -o sums");
    let [products, sums] = ["products", "sums"].map(|file| folder.read(file).tensors);
    for (index, [a, b]) in pairs.iter().enumerate() {
        let (terms, name) =
            (Vec::from_iter(a.iter().zip(b).map(|(a, b)| a * b)), index.to_string());
        let allowed = 1e-9 * terms.iter().fold(0.0, |peak, x| x.abs().max(peak));
        let mut found = products[&name].values().chain(sums[&name].values());
        assert!(
            terms
                .iter()
                .copied()
                .chain([terms.iter().sum()])
                .all(|x| (x - found.next().unwrap()).abs() <= allowed),
            "{name}"
        );
    }
}

#[test]
fn products_of_integers_are_exact_as_far_as_their_type_reaches() {
    let folder = Folder::new();
    let (a, b) = ([40_000, 3_037_000_499, 1 << 61, 0], [40_001, 3_037_000_499, -4, 7i64]);
    folder.write("a", [("x", vector(&a))]).write("b", [("x", vector(&b))]);
    for parties in [2, 3] {
        folder.json(&format!("compute mul a b -o z --parties {parties}"));
        assert_eq!(folder.read("z").tensors["x"], vector(&[0, 1, 2, 3].map(|i| a[i] * b[i])));
    }
    folder.refuses("compute mul a a -o y", &["too large or too small for its type, i64"]);
    folder.write("c", [("x", vector(&[-300_000_001i64; 100]))]).json("compute matmul c c -o z");
    assert_eq!(
        folder.read("z").tensors["x"],
        Tensor::new(&[], &[100 * 300_000_001i64.pow(2)]).unwrap()
    );
    // Even in 128 bits, this sum is 0 again.
    folder
        .write("d", [("x", vector(&[1i64 << 61; 64]))])
        .refuses("compute matmul d d -o y", &["overflows"]);
}

#[test]
fn bad_input_is_named_and_leaves_no_output() {
    let folder = with_x();
    folder
        .write("v.npy", [(UNNAMED, vector(&[1f32, 2.0]))])
        .write("nan", [("w", vector(&[0.0, f32::NAN]))]);
    folder.write("two", [("a", vector(&[1f32])), ("b", vector(&[1f32]))]).write("none", []);
    folder.json("share x.npy");
    for (line, parts) in [
        ("matmul x.npy v.npy -o z", &["x.npy and v.npy", "3 columns", "2 rows"][..]),
        ("mul x.npy v.npy -o z", &["[3, 3]", "[2]"]),
        ("mul x.npy -o z", &["mul takes 2 files"]),
        ("relu x.npy x.npy -o z", &["relu takes 1 file"]),
        ("relu nan -o z", &["nan: tensor \"w\"", "index 1 is NaN"]),
        ("relu none -o z", &["none", "no tensor"]),
        ("relu absent -o z", &["absent"]),
        ("mul two x.npy -o z", &["x.npy: tensor \"a\" is missing"]),
        ("relu two -o z.npy", &["z.npy", "one tensor"]),
        ("relu x.npy -o nowhere/z", &["nowhere/z"]),
        ("relu x.share0.safetensors -o z", &["one party's share"]),
        ("relu x.npy -o z --parties 5", &["--parties"]),
        ("relu x.npy -o z --bound -1", &["positive"]),
    ] {
        folder.refuses(&format!("compute {line}"), parts);
    }
}

#[test]
fn all_parties_can_send_hundreds_of_megabytes_at_once() {
    let (folder, x) =
        (Folder::new(), Vec::from_iter((0..5_000_000).map(|i| (i % 201) as i16 - 100)));
    folder.write("x.npy", [(UNNAMED, vector(&x))]);
    let result =
        folder.json("compute mul x.npy x.npy -o z.npy --parties 3 --frac-bits 16 --bound 128");
    assert!(number(&result["bytes_sent"]) > 3.0 * 240e6);
    assert!(folder.values("z.npy").into_iter().eq(x.iter().map(|&x| f64::from(x * x))));
}
