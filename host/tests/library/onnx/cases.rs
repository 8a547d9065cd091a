//! Models that a fixed step or a trusted bound gets wrong, and what exporters write.

use super::Attribute::{Int, Ints, Text};
use super::graph::code;
use super::*;

fn floats(shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_f64(DType::F64, shape, values.iter().copied()).unwrap()
}

fn vector(values: &[f64]) -> Tensor {
    Tensor::new(&[values.len()], values).unwrap()
}

fn integers(values: &[i64]) -> Tensor {
    Tensor::new(&[values.len()], values).unwrap()
}

fn with_x(values: &[f64]) -> Graph {
    Graph::new(18).input("x", vector(values))
}

/// Public weights, and private ones with two and with three parties.
fn all_settings() -> [Settings; 3] {
    [(2, None), (2, Some(0)), (3, Some(1))]
        .map(|(parties, owner)| Settings { owner, ..Settings::new(parties) })
}

/// Each value is right to a ten-thousandth of itself.
#[track_caller]
fn gives(graph: &Graph, expected: &[f64]) {
    for settings in all_settings() {
        let found = Vec::from_iter(ask(graph, DType::F64, settings).unwrap().values());
        let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-4 * b.abs());
        assert!(found.len() == expected.len() && is_close, "{settings:?}: {found:?}");
    }
}

#[track_caller]
fn refuses(graph: &Graph, parts: &[&str]) {
    for settings in all_settings() {
        let message = ask(graph, DType::F64, settings).unwrap_err().to_string();
        assert!(parts.iter().all(|part| message.contains(part)), "{settings:?}: {message}");
    }
}

/// The input times each factor in turn, with a ReLU after all but the last.
fn chain(x: &[f64], factors: &[f64]) -> Graph {
    let layer = |graph: Graph, (index, &factor): (usize, &f64)| {
        let graph = graph
            .constant(&format!("w{index}"), vector(&[factor]))
            .node(&format!("p{index} = Mul r{index} w{index}"));
        graph.node(&format!("r{} = Relu p{index}", index + 1))
    };
    let graph = factors.iter().enumerate().fold(with_x(x).node("r0 = Identity x"), layer);
    graph.node(&format!("y = Identity p{}", factors.len() - 1))
}

#[test]
fn large_and_small_values_keep_their_precision() {
    let quotient = |x, by| with_x(x).constant("w", vector(by)).node("y = Div x w");
    gives(&quotient(&[8e5, 3.0, 0.004], &[3e5, 1.2, 0.001]), &[8.0 / 3.0, 2.5, 4.0]);
    gives(&quotient(&[9e5], &[7e5]), &[9.0 / 7.0]);
    gives(&chain(&[50_000.0], &[30.0, 0.001]), &[1500.0]);
    for settings in all_settings() {
        let y = ask(&chain(&[3e-7], &[1000.0, 1000.0]), DType::F64, settings).unwrap();
        assert!((y.values().next().unwrap() - 0.3).abs() < 3e-4);
    }
}

#[test]
fn an_overflow_or_a_vanished_value_is_refused_by_name() {
    refuses(&chain(&[5e4], &[2.0, 1e5, 1e-5]), &["node \"p1\" (Mul) overflows", "option `bound`"]);
    refuses(
        &chain(&[1e-4], &[2.0, 1e-7, 1e6]),
        &["node \"p1\" (Mul) is too small", "option `bound`"],
    );
    refuses(&chain(&[1e-12], &[1e6]), &["input \"x\" is too small"]);
    // The first product is exactly 0 on shares, and too small for any noise to show in it.
    refuses(&chain(&[1e-12], &[1e-6, 1e6, 1e6]), &["too small"]);
    // In a word, this product is 0 again.
    refuses(
        &chain(&[2f64.powi(15); 2000], &[2f64.powi(15), 1e-3]),
        &["node \"p0\" (Mul) overflows"],
    );
    // The small value is hidden beside a large one until it is picked out.
    let picked =
        with_x(&[1.0, 1e-4]).constant("w", vector(&[1.0, 1e-7])).constant("at", integers(&[1]));
    for settings in all_settings() {
        assert!(
            ask(&picked.clone().node("p = Mul x w").node("y = Gather p at"), DType::F64, settings)
                .is_err()
        );
    }
}

#[test]
fn another_bound_is_the_way_out() {
    for (graph, bound, expected) in
        [(chain(&[5e4], &[1e5, 1e-3]), 1e10, 5e6), (chain(&[1e-6], &[1e-3]), 1.0, 1e-9)]
    {
        for owner in [None, Some(0)] {
            let y = ask(&graph, DType::F64, Settings { owner, bound, ..Settings::new(2) }).unwrap();
            assert!((y.values().next().unwrap() / expected - 1.0).abs() < 1e-3);
        }
    }
}

#[test]
fn true_zeros_are_no_vanished_values() {
    gives(&chain(&[0.0; 3], &[0.1, 0.3]), &[0.0; 3]);
    gives(&chain(&[-0.7, -3.1], &[0.1, 0.3, 0.7]), &[0.0; 2]);
}

#[test]
fn a_whole_tensor_may_reach_a_million() {
    gives(&chain(&[1000.1; 5000], &[999.0, 0.5]), &[1000.1 * 999.0 * 0.5; 5000]);
}

#[test]
fn what_would_change_a_node_s_meaning_is_refused() {
    let statistics = |graph: Graph| {
        graph.input("x", floats(&[2, 1], &[1.0, 3.0])).constant("one", vector(&[1.0]))
    };
    refuses(
        &statistics(Graph::new(9)).node("y a b c d = BatchNormalization x one one one one"),
        &["training mode"],
    );
    refuses(
        &statistics(Graph::new(6)).node("y = BatchNormalization x one one one one"),
        &["training mode"],
    );
    refuses(&statistics(Graph::new(6)).node("y = Dropout x"), &["training mode"]);
    let image = Graph::new(18)
        .input("x", floats(&[1, 1, 2], &[1.0, 2.0]))
        .constant("w", floats(&[1, 1, 2], &[1.0, 1.0]));
    refuses(
        &image.node_with(
            "y = ConvTranspose x w",
            &[("auto_pad", Text("SAME_UPPER")), ("strides", Ints(&[3]))],
        ),
        &["runtimes disagree"],
    );
    refuses(
        &with_x(&[1.0])
            .node_with("h = Cast x", &[("to", Int(code(DType::BF16)))])
            .node("y = Relu h"),
        &["cannot be cast to bf16"],
    );
}

#[test]
fn a_cast_to_f16_rounds() {
    let (half, single) = ([("to", Int(code(DType::F16)))], [("to", Int(code(DType::F32)))]);
    // With ties to even at both ends of the range, and the largest value.
    let tiny = 2f64.powi(-24);
    let x = [
        0.1,
        -1000.3,
        2049.0,
        2051.0,
        -2049.0,
        -2051.0,
        2.5 * tiny,
        3.5 * tiny,
        0.4 * tiny,
        65_519.0,
        0.0,
    ];
    let rounded = Vec::from_iter(Tensor::from_f64(DType::F16, &[x.len()], x).unwrap().values());
    let of_input = with_x(&x).node_with("h = Cast x", &half).node_with("y = Cast h", &single);
    let of_constant = with_x(&[0.0; 11])
        .constant("w", vector(&x))
        .node_with("h = Cast w", &half)
        .node("y = Add x h");
    for (graph, settings) in [of_input, of_constant]
        .iter()
        .flat_map(|graph| all_settings().map(|settings| (graph, settings)))
    {
        assert_eq!(Vec::from_iter(ask(graph, DType::F64, settings).unwrap().values()), rounded);
    }
    let too_large = with_x(&[65_520.0]).node_with("h = Cast x", &half).node("y = Relu h");
    let [public, private, _] = all_settings()
        .map(|settings| ask(&too_large, DType::F64, settings).unwrap_err().to_string());
    assert!(
        public.contains("not finite") && private.contains("\"h\" (Cast) overflows its type"),
        "{public}; {private}"
    );
}

#[test]
fn an_input_overrides_an_initializer_unless_the_weights_are_private() {
    let mut graph =
        with_x(&[2.0]).input("w", vector(&[5.0])).constant("w", vector(&[3.0])).node("y = Mul x w");
    let [public, private, _] = all_settings();
    assert_eq!(ask(&graph, DType::F64, public).unwrap(), vector(&[10.0]));
    assert!(
        ask(&graph, DType::F64, private).unwrap_err().to_string().contains("no input may replace")
    );
    graph.inputs.remove("w");
    gives(&graph, &[6.0]);
}

#[test]
fn a_final_softmax_may_be_masked() {
    let expected = [1.0 / (1.0 + 1f64.exp()), 1.0 / (1.0 + (-1f64).exp()), 0.0];
    for far in [-1e9, f32::MIN.into(), f64::NEG_INFINITY] {
        let logits = with_x(&[1.0, 2.0, 3.0]);
        gives(
            &logits
                .clone()
                .constant("m", vector(&[0.0, 0.0, far]))
                .node("s = Add x m")
                .node("y = Softmax s"),
            &expected,
        );
        let filled = logits
            .constant("m", Tensor::from_bytes(DType::Bool, &[3], vec![0, 0, 1]).unwrap())
            .constant("far", vector(&[far]));
        gives(&filled.clone().node("s = Where m far x").node("y = Softmax s"), &expected);
        refuses(&filled.node("s = Where m far x").node("y = Neg s"), &["too negative"]);
    }
    // If all are masked, their own values decide.
    gives(
        &with_x(&[1.0, 2.0])
            .constant("m", vector(&[-1e9; 2]))
            .node("s = Add x m")
            .node("y = Softmax s"),
        &expected[..2],
    );
}

#[test]
fn a_secret_may_mask_a_softmax_unless_it_hides_a_whole_row() {
    let expected = [1.0 / (1.0 + 1f64.exp()), 1.0 / (1.0 + (-1f64).exp()), 0.0];
    let ways =
        [["b = Greater hides zero", "s = Where b far x"], ["m = Mul hides far", "s = Add x m"]];
    for [first, second] in ways {
        let masked = |hides: [f64; 3]| {
            let graph = with_x(&[1.0, 2.0, 30.0]).input("hides", vector(&hides));
            let graph =
                graph.constant("zero", vector(&[0.0])).constant("far", vector(&[f32::MIN.into()]));
            graph.node(first).node(second).node("p = Softmax s").node("y = Sum p")
        };
        for settings in all_settings() {
            let y = ask(&masked([0.0, 0.0, 1.0]), DType::F64, settings).unwrap();
            assert!(y.values().zip(expected).all(|(y, wanted)| (y - wanted).abs() < 2e-7), "{y:?}");
        }
        let private = Settings { owner: Some(0), ..Settings::new(2) };
        let error = ask(&masked([1.0; 3]), DType::F64, private).unwrap_err().to_string();
        assert!(error.contains("not defined"), "{error}");
    }
}

#[test]
fn what_exporters_write_runs() {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let row = || Graph::new(18).input("x", floats(&[1, 2], &[0.5, -2.0]));
    gives(&row().node("s = Sigmoid x").node("y = Squeeze s"), &[sigmoid(0.5), sigmoid(-2.0)]);
    gives(
        &row().node("t = Tanh x").node("n = Shape t").node("y = Reshape t n"),
        &[0.5f64.tanh(), (-2f64).tanh()],
    );
    gives(&row().constant("two", vector(&[2.0])).node("y = Pow x two"), &[0.25, 4.0]);
    gives(&row().constant("five", integers(&[5])).node("y = Pow x five"), &[0.03125, -32.0]);

    let image =
        |shape: &[usize]| Graph::new(18).input("x", floats(shape, &[-1.0, -2.0, -3.0, -4.0]));
    gives(
        &image(&[1, 4, 1, 1])
            .node_with("y = DepthToSpace x", &[("blocksize", Int(2)), ("mode", Text("CRD"))]),
        &[-1.0, -2.0, -3.0, -4.0],
    );
    let padded = |pads: &[i64]| {
        let graph = image(&[1, 1, 2, 2])
            .constant("pads", integers(pads))
            .constant("low", vector(&[f64::NEG_INFINITY]));
        graph
            .node("p = Pad x pads low")
            .node_with("y = MaxPool p", &[("kernel_shape", Ints(&[2, 2]))])
    };
    gives(&padded(&[0, 0, 0, 0, 0, 0, 1, 1]), &[-1.0, -2.0, -3.0, -4.0]);
    refuses(&padded(&[0, 0, 0, 0, 0, 0, 2, 0]), &["wholly in the padding"]);
}

#[test]
fn integers_are_exact_or_refused() {
    let product =
        |x: Tensor| Graph::new(18).input("x", x.clone()).input("z", x).node("y = Mul x z");
    for settings in all_settings() {
        let large = (1 << 30) + 1;
        assert_eq!(
            ask(&product(integers(&[large, -3])), DType::I64, settings).unwrap(),
            integers(&[large * large, 9])
        );
        assert!(ask(&product(integers(&[1 << 32])), DType::I64, settings).is_err());
        let bytes = |x: u8| {
            let graph =
                Graph::new(18).input("x", Tensor::new(&[1], &[x]).unwrap()).node("p = Mul x x");
            ask(
                &graph.node_with("y = Cast p", &[("to", Int(code(DType::F64)))]),
                DType::F64,
                settings,
            )
        };
        assert_eq!(bytes(15).unwrap(), vector(&[225.0]));
        assert!(bytes(16).is_err(), "a u8 would wrap");
        let small =
            Graph::new(18).input("x", Tensor::new(&[2], &[12i8, 3]).unwrap()).node("p = Mul x x");
        let widened = small
            .node_with("q = Cast p", &[("to", Int(code(DType::I64)))])
            .constant("w", integers(&[0, 1_000_000]));
        assert!(
            ask(&widened.node("y = Add q w"), DType::I64, settings).is_err(),
            "a wrap is small beside the peak"
        );
    }
}

#[test]
fn rounding_errors_that_lean_one_way_are_noticed() {
    let (x, w) = ([1e-5, 1.002e-5].repeat(2048), [-1e3, 1e3].repeat(2048));
    let graph = with_x(&x).constant("w", vector(&w)).node("y = MatMul x w");
    for settings in all_settings() {
        assert!(ask(&graph, DType::F64, settings).is_err());
    }
}

#[test]
fn exact_ties_stand_and_near_ones_are_refused() {
    gives(&with_x(&[0.0, 1e-4, -2.1]).node("y = Sign x"), &[0.0, 1.0, -1.0]);
    for settings in all_settings() {
        assert!(
            ask(&with_x(&[1e-5, 1e-5 + 1e-12]).node("y = ArgMax x"), DType::I64, settings).is_err()
        );
    }
}

#[test]
fn a_small_bound_leaves_room_for_the_weights_of_a_long_sum() {
    let graph = with_x(&[1e-3; 4096]).constant("w", vector(&[2.0; 4096])).node("y = MatMul x w");
    let y = ask(&graph, DType::F64, Settings { owner: Some(0), bound: 10.0, ..Settings::new(2) });
    assert!((y.unwrap().values().next().unwrap() - 8.192).abs() < 1e-9);
}

#[test]
fn the_client_is_sent_only_the_values_that_a_curve_s_result_shows() {
    let graph = with_x(&[0.5; 100]).constant("at", integers(&[7]));
    for curve in ["s = Sigmoid x", "s = Softmax x"] {
        let picked = graph.clone().node(curve).node("y = Gather s at");
        let model = Model::from_bytes(picked.to_bytes(DType::F64)).unwrap();
        assert_eq!(
            onnx::in_memory(&model, &picked.inputs, Settings::new(2), &Kernels::default())
                .unwrap()
                .download_bytes,
            16
        );
    }
}

#[test]
fn a_large_product_with_public_weights_is_precise() {
    let wave = |side: usize, size: f64| {
        floats(&[side, side], &Vec::from_iter((0..side * side).map(|i| size * (i as f64).sin())))
    };
    for (size, line) in
        [(1e-6, "y = MatMul x w"), (0.3, "y = MatMul w x"), (900.0, "y = MatMul x w")]
    {
        let (x, w) = (wave(256, 77.0), wave(256, size));
        let [a, b] = if line.ends_with('w') { [&x, &w] } else { [&w, &x] }
            .map(|tensor| Vec::from_iter(tensor.values()));
        let y = ask(
            &Graph::new(18).input("x", x).constant("w", w).node(line),
            DType::F64,
            Settings::new(3),
        )
        .unwrap();
        let errors = y.values().enumerate().map(|(at, y)| {
            y - (0..256).map(|k| a[at / 256 * 256 + k] * b[k * 256 + at % 256]).sum::<f64>()
        });
        assert!(errors.map(f64::abs).all(|error| error < 1e-6 * size + 1e-9), "{size}");
    }
}
