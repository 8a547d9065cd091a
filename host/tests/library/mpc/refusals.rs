//! What is refused while a program is built, or before its run sends anything.

use hushsum::mpc::{Conv2d, Fixed, Share};

use super::*;

#[test]
fn shapes_that_do_not_fit_are_refused() {
    let program = Program::new(2, 16).unwrap();
    let shaped = |shape: &[usize]| {
        program.public(&tensor(shape, &vec![0.0; shape.iter().product()])).unwrap()
    };
    let (x, image) = (shaped(&[2, 3]), shaped(&[1, 4, 5, 5]));
    refused(x + shaped(&[2]), &["[2, 3]", "[2]", "broadcast"]);
    refused(x * shaped(&[3, 3]), &["[2, 3]", "[3, 3]"]);
    refused(x.matmul(x), &["3 columns", "2 rows"]);
    refused(x.matmul(2.0), &["scalar"]);
    refused(shaped(&[2, 1, 1]).matmul(shaped(&[3, 1, 1])), &["broadcast"]);
    refused(x.reshape(&[5]), &["reshape", "[5]"]);
    refused(x.reshape(&[usize::MAX, 2]), &["4,294,967,295"]);
    refused(x.permute(&[0]), &["order"]);
    refused(x.sum([2]), &["no axis 2"]);
    refused(x.mean([1, 1]), &["twice"]);
    refused(shaped(&[0]).mean([0]), &["zero"]);
    refused(shaped(&[0]).max([0]), &["no values"]);
    refused(x.slice(1, 2..4), &["2..4"]);
    refused(x.slice_by(1, .., 0), &["step"]);
    refused(Shared::concatenate(&[x, shaped(&[3, 3])], 1), &["join", "axis 1"]);
    refused(Shared::concatenate(&[], 0), &["nothing"]);
    refused(x.conv2d(x, Conv2d::default()), &["batch, channels"]);
    refused(image.conv2d(shaped(&[1, 3, 1, 1]), Conv2d::default()), &["4 channels"]);
    refused(image.conv2d(shaped(&[1, 4, 6, 1]), Conv2d::default()), &["do not fit"]);
    refused(image.conv2d(image, Conv2d { stride: [0, 1], ..Conv2d::default() }), &["at least 1"]);
    refused(shaped(&[70_000, 1]) * shaped(&[70_000]), &["4,294,967,295"]);
    refused(x / 0, &["zero"]);
    refused(x * 1e-9, &["1e-9", "rounds to 0"]);
    refused(x + f64::NAN, &["NaN"]);
    refused(
        x + Program::new(2, 16).unwrap().public(&vector(&[1.0])).unwrap(),
        &["different programs"],
    );
}

#[test]
fn bad_declarations_are_refused() {
    let program = Program::new(2, 16).unwrap();
    refused(Program::new(5, 16), &["2 to 4"]);
    refused(Program::new(2, 62), &["61"]);
    refused(program.input("x", 2, &[], 1.0), &["no party"]);
    refused(program.input("x", 0, &[], -1.0), &["\"x\"", "positive"]);
    refused(program.input("x", 0, &[], 1e14), &["\"x\"", "7.037e13"]);
    let x = program.input("x", 0, &[], 1.0).unwrap();
    refused(program.shared_input("x", &[], 1.0), &["twice"]);
    refused(x.reveal_to(2, "y"), &["no party"]);
    refused(x.reveal("y").and(x.keep("y")), &["twice"]);
}

#[test]
fn results_that_could_overflow_are_refused_until_a_tighter_bound_is_stated() {
    let program = Program::new(2, 16).unwrap();
    let x = program.input("x", 0, &[2], 2e7).unwrap();
    let product = || x.square().unwrap();
    refused(product().reveal("a"), &["a square", "7.037e13"]);
    refused(product().relu(), &["a square"]);
    refused(x + product(), &["a square"]);
    refused(product().reshape(&[1, 2]), &["a square"]);
    refused(product().within(2e14), &["a square"]);
    refused(x.matmul(x).unwrap().keep("b"), &["a matrix product", "8.000e14"]);
    let large = program.input("large", 0, &[2], 5e13).unwrap();
    refused((large + large).unwrap().keep("c"), &["a sum"]);
    refused(large.mean([0]), &["a mean"]);
    refused(large.lt((-large).unwrap()), &["a difference"]);

    product().within(1e9).unwrap().relu().unwrap().reveal("fine").unwrap();
    let outputs = run(&program, &[("x", vector(&[-31_000.5, 2.0]))]).unwrap();
    assert_eq!(numbers(&outputs[0]["fine"]), [961_031_000.25, 4.0]);
    // In a word, the second square is 0 again.
    for beyond in [31_622.8, 2f64.powi(24)] {
        refused(
            run(&program, &[("x", vector(&[beyond, 2.0]))]),
            &["a square", "overflows the range of 1.0e9"],
        );
    }
}

#[test]
fn a_wrong_input_is_refused_before_any_message_and_the_session_goes_on() {
    let (kernels, program) = (Kernels::default(), Program::new(2, 16).unwrap());
    let sum =
        program.input("x", 0, &[2], 4.0).unwrap() + program.shared_input("s", &[2], 4.0).unwrap();
    sum.unwrap().reveal("sum").unwrap();
    let (x, fixed) = (vector(&[4.0, -4.0]), |frac_bits, bound| {
        Fixed::encode(&vector(&[1.0, 2.0]), frac_bits, bound, &kernels).unwrap()
    });
    let split = |fixed, parties| Share::split(fixed, parties, &kernels, &mut rand::rng()).unwrap();
    let shares = split(fixed(16, 2.0), 2);

    let outputs = mpc::in_memory(2, &kernels, |party| {
        let own = Value::from(shares[party.seat().index()].clone());
        let wrong: [(&str, Value, &str); 10] = [
            ("x", vector(&[1.0]).into(), "shape is [1]"),
            ("x", vector(&[1.0, 4.001]).into(), "beyond its bound, 4"),
            ("x", vector(&[1.0, f64::NAN]).into(), "index 1 is NaN"),
            ("x", fixed(8, 4.0).into(), "8 and 16"),
            ("x", own.clone(), "one party's share"),
            ("s", x.clone().into(), "whole tensor"),
            ("s", shares[1].clone().into(), "party 1 of 2"),
            ("s", split(fixed(16, 2.0), 3).remove(0).into(), "party 0 of 3"),
            ("s", split(fixed(20, 2.0), 2).remove(0).into(), "20 and 16"),
            ("s", split(fixed(16, 8.0), 2).remove(0).into(), "allows 4"),
        ];
        let right = [("x", x.clone().into()), ("s", own)];
        if party.seat().is_first() {
            for (name, value, cause) in wrong {
                let inputs = right.clone().into_iter().chain([(name, value)]);
                refused(party.run(&program, inputs), &[&format!("{name:?}"), cause]);
            }
            refused(party.run(&program, NO_INPUTS), &["\"x\"", "not given"]);
            refused(party.run(&Program::new(3, 16)?, NO_INPUTS), &["for 3 parties"]);
            assert_eq!(party.traffic().bytes_sent, 0);
        }
        party.run(&program, right)
    });
    assert_eq!(numbers(&outputs.unwrap()[1]["sum"]), [5.0, -2.0]);
    refused(run(&program, &[]), &["not given"]);
}
