//! Each curve against its stated error, over its whole range.

use std::f64::consts::{PI, SQRT_2};

use hushsum::rand::rngs::ChaCha20Rng;
use hushsum::rand::{RngExt, SeedableRng};

use super::*;

type Curve = for<'p> fn(Shared<'p>) -> Result<Shared<'p>, Error>;

/// A training has no twins, which would refuse results that are tiny beside their error.
fn programs() -> [Program; 3] {
    [Program::training(2), Program::training_within(3, 1e6), Program::new(2, 35)]
        .map(Result::unwrap)
}

fn step(program: &Program) -> f64 {
    0.5f64.powi(program.frac_bits().into())
}

/// Pairs each input, as the program has rounded it, with its result.
fn apply(program: Program, x: &Tensor, curve: Curve) -> Result<Vec<(f64, f64)>, Error> {
    let bound = mpc::Fixed::bound_for(x)?;
    curve(program.input("x", 1, x.shape(), bound)?)?.reveal("y")?;
    let found = numbers(&run(&program, &[("x", x.clone())])?[0]["y"]);
    Ok(x.values()
        .map(|x| (x / step(&program)).round_ties_even() * step(&program))
        .zip(found)
        .collect())
}

fn line(low: f64, high: f64, count: usize) -> Vec<f64> {
    (0..count).map(|i| low + (high - low) * i as f64 / (count - 1) as f64).collect()
}

/// Evenly in the exponent, with each power of two and its neighbours.
fn sizes(low: i32, high: i32, count: usize) -> Vec<f64> {
    let powers =
        (low..high).flat_map(|bits| [0.999_999, 1.0, 1.000_001].map(|x| x * 2f64.powi(bits)));
    line(low.into(), high.into(), count).into_iter().map(f64::exp2).chain(powers).collect()
}

#[track_caller]
fn holds(inputs: &[f64], curve: Curve, truth: impl Fn(f64) -> f64, [absolute, relative]: [f64; 2]) {
    for program in programs() {
        let step = step(&program);
        for (x, found) in apply(program, &vector(inputs), curve).unwrap() {
            let allowed = absolute + relative * truth(x).abs() + 2.0 * step;
            assert!(
                (found - truth(x)).abs() <= allowed,
                "{found} for {} at {x}, in steps of {step:e}",
                truth(x)
            );
        }
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// By Simpson's rule.
fn erf(x: f64) -> f64 {
    let end = x.clamp(-6.0, 6.0);
    let term = |i: i32| (-(end * f64::from(i) / 2000.0).powi(2)).exp() * [2.0, 4.0][i as usize % 2];
    ((0..=2000).map(term).sum::<f64>() - (term(0) + term(2000)) / 2.0) * end / 3000.0 / PI.sqrt()
}

#[test]
fn activations_are_within_their_error_everywhere() {
    let (x, error) =
        ([line(-24.0, 24.0, 1501), vec![-8000.0, 8000.0, 1e-9, -1e-9]].concat(), [5e-8, 0.0]);
    holds(&x, |x| x.sigmoid(), sigmoid, error);
    holds(&x, |x| x.tanh(), f64::tanh, error);
    holds(&x, |x| x.erf(), erf, error);
    holds(&x, |x| x.gelu(), |x| x * (1.0 + erf(x / SQRT_2).clamp(-1.0, 1.0)) / 2.0, error);
    holds(
        &x,
        |x| x.gelu_tanh(),
        |x| x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()) / 2.0,
        error,
    );
    holds(&x, |x| x.silu(), |x| x * sigmoid(x), error);
    holds(&x, |x| x.softplus(), |x| x.max(0.0) + (-x.abs()).exp().ln_1p(), error);
}

#[test]
fn a_sigmoid_is_a_probability() {
    let found =
        apply(Program::training(2).unwrap(), &vector(&line(-30.0, 30.0, 6000)), |x| x.sigmoid());
    assert!(found.unwrap().iter().all(|(_, y)| (0.0..=1.0).contains(y)));
}

#[test]
fn roots_and_quotients_are_precise_at_any_size() {
    // Few values and many take different ways.
    for count in [50, 700] {
        let (x, error) = (sizes(-24, 12, count), [0.0, 1e-7]);
        holds(&[&x[..], &[0.0]].concat(), |x| x.sqrt(), f64::sqrt, error);
        holds(&x, |x| x.rsqrt()?.within(5e3), |x| x.sqrt().recip(), error);
        holds(&x, |x| x.log(), f64::ln, [1e-7, 0.0]);
        let signed = Vec::from_iter(
            sizes(-12, 12, count).iter().zip([1.0, -1.0].iter().cycle()).map(|(x, sign)| x * sign),
        );
        holds(&signed, |x| x.reciprocal()?.within(5e3), f64::recip, error);
    }
    holds(&[line(-15.9, 8.0, 900), vec![0.0]].concat(), |x| x.exp(), f64::exp, [0.0, 1e-7]);
    let large =
        apply(Program::checked(2).unwrap(), &vector(&[18.0, -1e6, 1.0]), |x| x.exp()).unwrap();
    assert!(large.iter().all(|(x, y)| (y - x.exp()).abs() <= 1e-7 * x.exp() + 1e-9), "{large:?}");
}

#[test]
fn a_quotient_of_large_values_keeps_its_digits() {
    let program = Program::checked(3).unwrap();
    let [x, y] =
        [("x", 0), ("y", 2)].map(|(name, owner)| program.private(name, owner, &[3]).unwrap());
    x.divide(y).unwrap().reveal("z").unwrap();
    let outputs =
        run(&program, &[("x", vector(&[8e5, 3.0, 0.004])), ("y", vector(&[3e5, -1.2, 0.001]))])
            .unwrap();
    assert!(
        numbers(&outputs[0]["z"])
            .iter()
            .zip([8.0 / 3.0, -2.5, 4.0])
            .all(|(z, wanted)| (z - wanted).abs() < 1e-6)
    );
}

#[test]
fn softmax_and_normalisation_hold_at_any_spread() {
    let mut rng = ChaCha20Rng::seed_from_u64(1);
    let spreads = [0.0, 1e-3, 0.1, 1.0, 8.0, 100.0];
    let x = tensor(
        &[6, 300],
        &Vec::from_iter((0..1800).map(|i| 5.0 + spreads[i / 300] * rng.random_range(-1.0..1.0))),
    );
    let check =
        |curve: Curve, truth: fn(&[f64], f64) -> f64, [absolute, relative]: [f64; 2], gain: f64| {
            for program in programs() {
                let step = step(&program);
                for row in apply(program, &x, curve).unwrap().chunks(300) {
                    let inputs = Vec::from_iter(row.iter().map(|(x, _)| *x));
                    for &(x, found) in row {
                        let wanted = truth(&inputs, x);
                        assert!(
                            (found - wanted).abs()
                                <= absolute + relative * wanted.abs() + gain * step,
                            "{found} for {wanted}, in steps of {step:e}"
                        );
                    }
                }
            }
        };
    fn mean(row: &[f64], of: impl Fn(f64) -> f64) -> f64 {
        row.iter().map(|&x| of(x)).sum::<f64>() / row.len() as f64
    }
    check(
        |x| x.softmax(1),
        |row, x| 1.0 / mean(row, |other| (other - x).exp()) / 300.0,
        [2e-7, 0.0],
        2.0,
    );
    check(
        |x| x.log_softmax(1),
        |row, x| -(mean(row, |other| (other - x).exp()) * 300.0).ln(),
        [2e-7, 0.0],
        4.0,
    );
    check(
        |x| x.normalise_rms([1], 1e-6),
        |row, x| x / (mean(row, |x| x * x) + 1e-6).sqrt(),
        [0.0, 2e-7],
        2.0,
    );
    // The mean is rounded, and that is divided by the deviation too.
    let standard = |row: &[f64], x| {
        let centre = mean(row, |x| x);
        (x - centre) / (mean(row, |x| (x - centre).powi(2)) + 1e-5).sqrt()
    };
    check(|x| x.standardise([1], 1e-5), standard, [0.0, 2e-7], 320.0);
}

#[test]
fn secret_indices_pick_rows_of_any_table() {
    for (rows, parties) in [(1, 2), (2, 3), (16, 2), (17, 4), (1000, 2)] {
        let (program, table) =
            (Program::checked(parties).unwrap(), tensor(&[rows, 2], &line(-3.0, 5.0, 2 * rows)));
        let places = [0, rows - 1, rows / 2, rows.isqrt() % rows];
        let indices = tensor(
            &[2, 2],
            &places.map(|place| place as f64 - if place == rows / 2 { rows as f64 } else { 0.0 }),
        );
        let secret = program.private("indices", 0, &[2, 2]).unwrap();
        secret.rows_of(&table).unwrap().reveal("public").unwrap();
        secret
            .rows_of(program.private("table", 1, &[rows, 2]).unwrap())
            .unwrap()
            .reveal("private")
            .unwrap();
        let outputs = run(&program, &[("indices", indices), ("table", table.clone())]).unwrap();
        let wanted = places
            .map(|place| [0, 1].map(|column| table.values().nth(2 * place + column).unwrap()));
        for found in outputs[0].values() {
            assert_eq!(found.shape(), [2, 2, 2]);
            assert!(
                numbers(found).iter().zip(wanted.as_flattened()).all(|(a, b)| (a - b).abs() < 1e-9)
            );
        }
    }
}

#[test]
fn what_a_curve_cannot_give_is_refused() {
    let refuses = |x: &[f64], curve: Curve, parts: &[&str]| {
        refused(apply(Program::checked(2).unwrap(), &vector(x), curve), parts)
    };
    refuses(&[1.0, 0.0], |x| x.reciprocal(), &["a quotient", "not defined"]);
    refuses(&[1.0, -1e-3], |x| x.sqrt(), &["a root", "not defined"]);
    refuses(&[1.0, 0.0], |x| x.rsqrt(), &["not defined"]);
    refuses(&[1.0, 0.0], |x| x.log(), &["a logarithm", "not defined"]);
    refuses(&[1.0, 3.0], |x| x.rows_of(&vector(&[1.0; 3])), &["an embedding", "not defined"]);
    refuses(&[-4.0], |x| x.rows_of(&vector(&[1.0; 3])), &["an embedding", "not defined"]);
    refuses(&[1.0, 19.0], |x| x.exp(), &["an exponential", "overflows"]);
    refuses(&[1e5], |x| x.exp(), &["an exponential", "overflows"]);
    refuses(&[1e-9], |x| x.reciprocal(), &["a reciprocal", "overflows"]);
    // The curve's own error would be all that is left of these.
    refuses(&[1e-6, 2e-6], |x| x.tanh()? * 1e6, &["too small"]);
    refuses(&[-15.0, -16.0], |x| x.sigmoid(), &["too small"]);
    refused(
        apply(Program::new(2, 8).unwrap(), &vector(&[1.0]), |x| x.tanh()),
        &["16 to 52 fractional bits"],
    );
    refuses(&[1.0, 2.0], |x| x.standardise([0], 0.0), &["epsilon"]);
}
