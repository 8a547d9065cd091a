//! Worked examples, and inputs that other systems got wrong.

use hushsum::mpc::Conv2d;

use super::*;

#[track_caller]
fn gives<const N: usize>(
    inputs: [Tensor; N],
    compute: impl for<'p> Fn([Shared<'p>; N]) -> Result<Shared<'p>, Error>,
    expected: Tensor,
) {
    for parties in 2..=4 {
        let (result, _) = evaluate((parties, 16), inputs.clone(), &compute).unwrap();
        assert_eq!(result.shape(), expected.shape());
        assert_eq!(
            Vec::from_iter(result.values()),
            Vec::from_iter(expected.values()),
            "{parties} parties"
        );
    }
}

fn scalar(value: f64) -> Tensor {
    tensor(&[], &[value])
}

#[test]
fn zeros_times_two_are_zeros() {
    let zeros = || vector(&[0.0; 1000]);
    gives([zeros()], |[x]| x * 2, zeros());
    gives([zeros(), scalar(2.0)], |[x, y]| x * y, zeros());
}

#[test]
fn signs_and_fractions_survive_products_and_quotients() {
    gives([scalar(-1.5)], |[x]| x * 2, scalar(-3.0));
    gives([scalar(-1.5), scalar(2.0)], |[x, y]| x * y, scalar(-3.0));
    gives([scalar(-7.0)], |[x]| x / 2, scalar(-3.5));
    gives([scalar(-7.0)], |[x]| x / -2, scalar(3.5));
    gives([scalar(100.0)], |[x]| x / 10, scalar(10.0));
    gives([scalar(1.0)], |[x]| x.gt(0)? / 2, scalar(0.5));
    gives([scalar(1.0), scalar(0.0)], |[x, y]| x.gt(y)? / 2, scalar(0.5));
    gives([scalar(3.0)], |[x]| 1.0 - (0.5 * x)?, scalar(-0.5));
}

#[test]
fn the_mean_keeps_its_sign() {
    let x = || tensor(&[2, 3], &[1.0, 2.0, 3.0, 5.0, 6.0, 7.0]);
    gives([x()], |[x]| x.mean(0..2), scalar(4.0));
    gives([x()], |[x]| (-x)?.mean(0..2), scalar(-4.0));
    gives([x()], |[x]| x.mean([1]), vector(&[2.0, 6.0]));
    gives([x()], |[x]| x.max([0]), vector(&[5.0, 6.0, 7.0]));
}

#[test]
fn a_product_that_does_not_fit_a_word_is_right() {
    for (parties, frac_bits) in [(2, 28), (2, 32), (3, 32), (4, 55)] {
        let product = evaluate((parties, frac_bits), [scalar(3.3), scalar(-4.4)], |[x, y]| x * y);
        assert!((product.unwrap().0.values().next().unwrap() + 14.52).abs() < 1e-7);
    }
}

#[test]
fn values_at_the_very_edge_of_the_range_are_right() {
    let edge = ((1i64 << 24) - 1) << 38;
    let program = Program::new(3, 0).unwrap();
    let x = program.input("x", 1, &[4], edge as f64).unwrap();
    x.relu().unwrap().reveal("relu").unwrap();
    (x / (1 << 38)).unwrap().reveal("quotient").unwrap();
    let outputs = run(&program, &[("x", Tensor::new(&[4], &[edge, -edge, 0, -1 << 38]).unwrap())]);
    let outputs = &outputs.unwrap()[0];
    assert_eq!(numbers(&outputs["relu"]), [edge as f64, 0.0, 0.0, 0.0]);
    assert_eq!(numbers(&outputs["quotient"]), [16_777_215.0, -16_777_215.0, 0.0, -1.0]);
}

#[test]
fn public_numbers_can_use_the_whole_range() {
    gives([scalar(1.0)], |[x]| x + 6e13, scalar(6e13 + 1.0));
}

#[test]
fn comparisons_are_exact_next_to_zero_and_to_the_bound_at_every_width() {
    let (program, mut inputs) = (Program::new(2, 0).unwrap(), Vec::new());
    let names: Vec<_> = (1..62).map(|bits| bits.to_string()).collect();
    for (bits, name) in (1..62).zip(&names) {
        let most = (1i64 << bits) - (1 << (bits - 24).max(0));
        let values = [-most, 1 - most, -1, 0, 1, most - 1, most].repeat(20);
        let x = program.input(name, 1, &[values.len()], most as f64).unwrap();
        x.lt(0).unwrap().reveal(name).unwrap();
        inputs.push((&**name, Tensor::new(&[values.len()], &values).unwrap()));
    }
    let outputs = run(&program, &inputs).unwrap();
    for (name, x) in &inputs {
        let expected: Vec<f64> = x.values().map(|x| f64::from(x < 0.0)).collect();
        assert_eq!(numbers(&outputs[0][*name]), expected, "{name} bits");
    }
}

/// From `torch.nn.functional.conv2d`, which the random programs' oracle is not.
#[test]
fn a_convolution_matches_pytorch() {
    let counting = |shape: &[usize], from: i32| {
        let values: Vec<f64> = (from..).take(shape.iter().product()).map(f64::from).collect();
        tensor(shape, &values)
    };
    let settings = Conv2d { stride: [2, 1], padding: [1, 0, 1, 0], dilation: [1, 2], groups: 2 };
    gives(
        [counting(&[1, 2, 3, 4], 0), counting(&[2, 1, 2, 2], -3)],
        |[x, w]| x.conv2d(w, settings),
        tensor(&[1, 2, 2, 2], &[0.0, -1.0, -32.0, -38.0, 92.0, 99.0, 200.0, 210.0]),
    );
}

#[test]
fn a_large_convolution_is_the_same_in_bands() {
    let (ones, side) = (|shape: &[usize]| tensor(shape, &vec![1.0; shape.iter().product()]), 150);
    let taps = |at: usize| if at == 0 || at == side - 1 { 2.0 } else { 3.0 };
    let expected: Vec<_> =
        (0..side * side).map(|at| 4.0 * taps(at / side) * taps(at % side)).collect();
    gives(
        [ones(&[1, 4, side, side]), ones(&[5, 4, 3, 3])],
        |[x, w]| x.conv2d(w, Conv2d { padding: [1; 4], ..Conv2d::default() }),
        tensor(&[1, 5, side, side], &expected.repeat(5)),
    );
}

#[test]
fn independent_operations_share_their_round_trips() {
    let x = || [vector(&[1.0, -2.0]), vector(&[3.0, 0.5])];
    let rounds = |outcome: Result<(Tensor, u64), Error>| outcome.unwrap().1;
    // A product, its truncation, and the reveal.
    assert_eq!(rounds(evaluate((2, 16), x(), |[x, y]| x * y)), 3);
    let many = evaluate((3, 16), x(), |[x, y]| (0..500).try_fold(x, |sum, _| sum + (x * y)?));
    assert_eq!(many.unwrap(), (vector(&[1501.0, -502.0]), 3));
    assert_eq!(rounds(evaluate((2, 16), x(), |[x, y]| (x * 3)? - y)), 1);
    let relu = rounds(evaluate((2, 16), x(), |[x, _]| x.relu()));
    assert_eq!(rounds(evaluate((2, 16), x(), |[x, y]| x.relu()? + (x * y)?.square()?)), relu);
    assert_eq!(rounds(evaluate((2, 16), x(), |[x, y]| (x * y).map(|_| x))), 1, "dead code is free");
}

#[test]
fn shares_that_one_program_keeps_feed_the_next() {
    let (first, second) = (Program::new(3, 16).unwrap(), Program::new(3, 16).unwrap());
    first
        .input("x", 2, &[2], 4.0)
        .unwrap()
        .square()
        .unwrap()
        .within(9.0)
        .unwrap()
        .keep("y")
        .unwrap();
    (second.shared_input("y", &[2], 9.0).unwrap() / 2).unwrap().reveal_to(1, "z").unwrap();
    let outputs = mpc::in_memory(3, &Kernels::default(), |party| {
        let kept = party.run(&first, [("x", vector(&[3.0, -0.5]))])?;
        party.run(&second, kept)
    });
    let outputs = outputs.unwrap();
    assert_eq!(numbers(&outputs[1]["z"]), [4.5, 0.125]);
    assert!(outputs[0].is_empty() && outputs[2].is_empty());
}

#[test]
fn long_outputs_for_different_parties_share_a_round() {
    let program = Program::new(4, 8).unwrap();
    let values: Vec<f64> = (0..1_500_000).map(|i| f64::from(i % 1000)).collect();
    let x = program.input("x", 3, &[values.len()], 1000.0).unwrap();
    x.reveal_to(0, "whole").unwrap();
    x.slice(0, 5..10_000).unwrap().reveal("part").unwrap();
    x.slice(0, 1..).unwrap().reveal_to(2, "rest").unwrap();
    let outputs = run(&program, &[("x", vector(&values))]).unwrap();
    assert!(numbers(&outputs[0]["whole"]) == values && numbers(&outputs[2]["rest"]) == values[1..]);
    assert!(outputs.iter().all(|outputs| numbers(&outputs["part"]) == values[5..10_000]));
    assert_eq!(Vec::from_iter(outputs.iter().map(Values::len)), [2, 1, 2, 1]);
}

#[test]
#[ignore = "needs a GPU or lavapipe"]
fn gpu_serves_the_parties_and_the_dealer() {
    use hushsum::kernel::{Backend, Options};
    let kernels = Kernels::new(Options { backend: Backend::Gpu, ..Options::default() }).unwrap();
    let program = Program::new(2, 16).unwrap();
    let x = program.input("x", 0, &[2, 2], 4.0).unwrap();
    x.matmul(x.transpose().unwrap()).unwrap().reveal("y").unwrap();
    let x = tensor(&[2, 2], &[1.0, -2.0, 0.5, 3.0]);
    let outputs = mpc::in_memory(2, &kernels, |party| party.run(&program, [("x", x.clone())]));
    assert_eq!(numbers(&outputs.unwrap()[1]["y"]), [5.0, -5.5, -5.5, 9.25]);
    assert!(!kernels.matmul_shader_time().is_zero());
}
