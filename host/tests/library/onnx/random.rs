//! Random graphs with values of many sizes, against float64.

use std::ops::RangeInclusive;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::Attribute::{Int, Ints};
use super::*;

const WHOLE: RangeInclusive<f64> = 1e-8..=1e8;
/// If every value is 0 or in here, a refusal must be rare.
const USUAL: RangeInclusive<f64> = 1e-5..=1e6;

type Matrix = Vec<Vec<f64>>;
type Rule = fn(f64, f64) -> f64;

/// A graph that grows by a node at a time, and knows each result.
#[derive(Clone)]
struct Growing {
    graph: Graph,
    results: Vec<Matrix>,
    sizes: RangeInclusive<f64>,
    is_usual: bool,
}

fn tensor(matrix: &Matrix) -> Tensor {
    Tensor::new(&[matrix.len(), matrix[0].len()], &matrix.concat()).unwrap()
}

/// Broadcasts both.
fn zip(x: &Matrix, y: &Matrix, rule: Rule) -> Matrix {
    let at = |matrix: &Matrix, row: usize, column: usize| {
        matrix[row % matrix.len()][column % matrix[0].len()]
    };
    let row = |row| {
        (0..x[0].len().max(y[0].len()))
            .map(|column| rule(at(x, row, column), at(y, row, column)))
            .collect()
    };
    (0..x.len().max(y.len())).map(row).collect()
}

impl Growing {
    /// Its values are of one size, of a few, or of all.
    fn draw(&mut self, [rows, columns]: [usize; 2], rng: &mut ChaCha8Rng) -> Matrix {
        let (low, high) = (self.sizes.start().ln(), self.sizes.end().ln());
        let (centre, spread) =
            (rng.random_range(low..high), *[1.0, 1.0, 5.0, 40.0].choose(rng).unwrap());
        let exponents = low.max(centre - spread)..high.min(centre + spread);
        let mut value =
            || rng.random_range(exponents.clone()).exp() * if rng.random() { 1.0 } else { -1.0 };
        self.noted(Vec::from_iter((0..rows).map(|_| (0..columns).map(|_| value()).collect())))
    }

    fn noted(&mut self, matrix: Matrix) -> Matrix {
        self.is_usual &= matrix.iter().flatten().all(|x| *x == 0.0 || USUAL.contains(&x.abs()));
        matrix
    }

    /// A weight, or now and then another input.
    fn operand(
        mut self,
        shape: [usize; 2],
        may_be_secret: bool,
        rng: &mut ChaCha8Rng,
    ) -> (Self, String, Matrix) {
        let (matrix, name) = (self.draw(shape, rng), format!("w{}", self.results.len()));
        self.graph = match may_be_secret && rng.random_ratio(1, 5) {
            true => self.graph.input(&name, tensor(&matrix)),
            false => self.graph.constant(&name, tensor(&matrix)),
        };
        (self, name, matrix)
    }

    fn push(mut self, call: &str, attributes: &[(&str, Attribute<'_>)], result: Matrix) -> Self {
        self.graph = self.graph.node_with(&format!("t{} = {call}", self.results.len()), attributes);
        let result = self.noted(result);
        self.results.push(result);
        self
    }

    fn grow(self, rng: &mut ChaCha8Rng) -> Self {
        let last = self.results.len() - 1;
        let (x, [rows, columns]) =
            (self.results[last].clone(), [self.results[last].len(), self.results[last][0].len()]);
        let rules: [(_, Rule); 6] = [
            ("Add", |x, y| x + y),
            ("Sub", |x, y| x - y),
            ("Mul", |x, y| x * y),
            ("Mul", |x, y| x * y),
            ("Max", f64::max),
            ("Div", |x, y| x / y),
        ];
        match rng.random_range(0..12) {
            0..3 => {
                let width = *[1, 2, 3, 8, 20].choose(rng).unwrap();
                let (grown, name, w) = self.operand([columns, width], true, rng);
                let dot = |row: &Vec<f64>, column: usize| {
                    row.iter().zip(&w).map(|(x, w)| x * w[column]).sum()
                };
                grown.push(
                    &format!("MatMul t{last} {name}"),
                    &[],
                    x.iter()
                        .map(|row| (0..width).map(|column| dot(row, column)).collect())
                        .collect(),
                )
            }
            3..7 => {
                let ((operator, rule), width) =
                    (*rules.choose(rng).unwrap(), *[1, columns, columns].choose(rng).unwrap());
                let (grown, name, w) = self.operand([1, width], operator != "Div", rng);
                grown.push(&format!("{operator} t{last} {name}"), &[], zip(&x, &w, rule))
            }
            7 => {
                let alike = Vec::from_iter(
                    (0..=last).filter(|&index| self.results[index][0].len() == columns),
                );
                let (other, (operator, rule)) =
                    (*alike.choose(rng).unwrap(), *rules[..5].choose(rng).unwrap());
                let result = zip(&x, &self.results[other], rule);
                self.push(&format!("{operator} t{last} t{other}"), &[], result)
            }
            8 => {
                let means =
                    x.iter().map(|row| vec![row.iter().sum::<f64>() / columns as f64]).collect();
                self.push(&format!("ReduceMean t{last}"), &[("axes", Ints(&[1]))], means)
            }
            9 => {
                let column = rng.random_range(0..columns);
                let graph = self
                    .graph
                    .constant(&format!("at{last}"), Tensor::new(&[1], &[column as i64]).unwrap());
                let picked = (0..rows).map(|row| vec![x[row][column]]).collect();
                Self { graph, ..self }.push(
                    &format!("Gather t{last} at{last}"),
                    &[("axis", Int(1))],
                    picked,
                )
            }
            _ => self.push(&format!("Relu t{last}"), &[], zip(&x, &vec![vec![0.0]], f64::max)),
        }
    }

    /// Every other graph is kept among the usual values, which few would be by chance.
    fn new(seed: u64) -> Self {
        let (rng, stays_usual) = (&mut ChaCha8Rng::seed_from_u64(seed), seed.is_multiple_of(2));
        let mut grown = Self {
            graph: Graph::new(13),
            results: Vec::new(),
            sizes: if stays_usual { USUAL } else { WHOLE },
            is_usual: true,
        };
        let x = grown.draw([rng.random_range(1..4), *[1, 2, 5, 16].choose(rng).unwrap()], rng);
        (grown.graph, grown.results) = (grown.graph.input("t0", tensor(&x)), vec![x]);
        for _ in 0..rng.random_range(1..=6) {
            let mut tries = (0..50).map(|_| grown.clone().grow(rng));
            grown = tries.find(|grown| grown.is_usual || !stays_usual).unwrap_or(grown);
        }
        let (last, x) = (grown.results.len() - 1, grown.results[grown.results.len() - 1].clone());
        let endings: [(_, Rule); 3] = [
            ("Tanh", |x, _| x.tanh()),
            ("Sigmoid", |x, _| 1.0 / (1.0 + (-x).exp())),
            ("Identity", |x, _| x),
        ];
        let (operator, rule) = endings[rng.random_range(0..12).min(2)];
        let y = grown.noted(zip(&x, &x, rule));
        Self {
            graph: grown.graph.node(&format!("y = {operator} t{last}")),
            results: vec![y],
            ..grown
        }
    }
}

/// `HUSHSUM_GRAPHS` sets their number.
#[test]
fn random_graphs_are_right_or_refused() {
    let graphs = std::env::var("HUSHSUM_GRAPHS").map_or(600, |text| text.parse().unwrap());
    // For public and private weights, and unusual and usual values: how many ran, and how many were refused.
    let (mut counts, mut worst) = ([[[0; 2]; 2]; 2], 0f64);
    for seed in 0..graphs {
        let (grown, is_private) = (Growing::new(seed), seed / 2 % 2 == 1);
        let settings = Settings {
            owner: is_private.then_some(1),
            ..Settings::new(if seed % 7 == 0 { 3 } else { 2 })
        };
        let [ran, refused] = &mut counts[usize::from(is_private)][usize::from(grown.is_usual)];
        *ran += 1;
        match ask(&grown.graph, DType::F64, settings) {
            Ok(y) => {
                let expected = grown.results[0].concat();
                let peak = expected.iter().fold(0.0, |peak, x| x.abs().max(peak));
                let error =
                    y.values().zip(expected).fold(0.0, |error, (a, b)| (a - b).abs().max(error));
                assert!(
                    error <= 1e-3 * peak,
                    "seed {seed}: off by {error:e}, at a peak of {peak:e}"
                );
                worst = worst.max(error / peak);
            }
            Err(error) => {
                let parts = [
                    "overflows",
                    "too small",
                    "is off by",
                    "beyond its bound",
                    "do not fit the settings",
                ];
                assert!(
                    parts.iter().any(|part| error.to_string().contains(part)),
                    "seed {seed}: {error}"
                );
                *refused += 1;
                if grown.is_usual {
                    println!("seed {seed}: {error}");
                }
            }
        }
    }
    println!("the worst error is {worst:.1e} of a peak");
    for (weights, [[all, refused], [usual, usual_refused]]) in
        ["public", "private"].into_iter().zip(counts)
    {
        println!(
            "{weights} weights: refused {usual_refused} of {usual} with usual values, and {refused} of {all} others"
        );
        assert!(50 * usual_refused < usual && 0 < refused && refused < all);
    }
}
