//! Random programs against plain fixed-point arithmetic. Every step is revealed, and checked
//! against the integers that its own operands turned out to be.

use hushsum::mpc::Conv2d;
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::*;

/// A tensor in ring units.
struct Plain {
    shape: Vec<usize>,
    units: Vec<i128>,
}

impl Plain {
    /// Reads as if broadcast to the shape that `place` is in.
    fn at(&self, place: &[usize]) -> i128 {
        let place = &place[place.len() - self.shape.len()..];
        self.units[self.shape.iter().zip(place).fold(0, |at, (size, i)| at * size + i % size)]
    }
}

fn places(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |starts, &size| {
        starts.iter().flat_map(|start| (0..size).map(|i| [&start[..], &[i]].concat())).collect()
    })
}

/// The exact value at a place, from all earlier tensors, as a numerator and a denominator.
type Oracle = Box<dyn Fn(&[Plain], &[usize]) -> (i128, i128)>;

struct Builder<'p> {
    program: &'p Program,
    rng: ChaCha8Rng,
    steps: Vec<(Shared<'p>, &'static str, Oracle)>,
    inputs: Vec<(String, Tensor)>,
    one: i128,
}

impl<'p> Builder<'p> {
    fn push(
        &mut self,
        what: &'static str,
        (result, shape): (Result<Shared<'p>, Error>, Vec<usize>),
        oracle: impl Fn(&[Plain], &[usize]) -> (i128, i128) + 'static,
    ) {
        let result = match result {
            Err(Error::Range { .. }) => return,
            result => result.unwrap(),
        };
        assert_eq!(result.shape(), shape, "{what}");
        // Results come back as f64, which must hold them exactly.
        let fits =
            result.bound() * (self.one as f64) < 2e15 && shape.iter().product::<usize>() < 3000;
        if fits && result.reveal(&self.steps.len().to_string()).is_ok() {
            self.steps.push((result, what, Box::new(oracle)));
        }
    }

    /// A new secret or public tensor, of few distinct values so that some are equal.
    fn fresh(&mut self, shape: Vec<usize>) -> usize {
        let step = *[self.one, 1, (self.one / 3) | 1].choose(&mut self.rng).unwrap();
        let units: Vec<i128> =
            places(&shape).iter().map(|_| self.rng.random_range(-5..=5) * step).collect();
        let values =
            tensor(&shape, &Vec::from_iter(units.iter().map(|&x| x as f64 / self.one as f64)));
        let (index, owner) = (self.steps.len(), self.rng.random_range(0..=self.program.parties()));
        let result = match owner == self.program.parties() {
            true => self.program.public(&values),
            false => self.program.input(
                &index.to_string(),
                owner,
                &shape,
                (5 * step) as f64 / self.one as f64,
            ),
        };
        self.inputs.push((index.to_string(), values));
        let plain = Plain { shape: shape.clone(), units };
        self.push("input", (result, shape), move |_, place| (plain.at(place), 1));
        index
    }

    fn sizes(&mut self, rank: usize) -> Vec<usize> {
        (0..rank)
            .map(|_| *[0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 7].choose(&mut self.rng).unwrap())
            .collect()
    }

    /// Another shape, and what the two broadcast to.
    fn partner(&mut self, shape: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let rank = self.rng.random_range(0..2);
        let mut both = self.sizes(rank);
        both.extend(shape.iter().map(|&size| if size == 1 { 3 } else { size }));
        let mut partner = both[self.rng.random_range(0..=both.len())..].to_vec();
        partner.iter_mut().filter(|_| self.rng.random_ratio(1, 4)).for_each(|size| *size = 1);
        let size =
            |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |at| shape[at]);
        let both = (1..=shape.len().max(partner.len())).rev().map(|back| match size(shape, back) {
            1 => size(&partner, back),
            size => size,
        });
        (partner.clone(), both.collect())
    }

    fn get(&self, index: usize) -> Shared<'p> {
        self.steps[index].0
    }

    fn binary(&mut self, i: usize) {
        let (partner, shape) = self.partner(&self.get(i).shape());
        let old = (0..self.steps.len()).rev().find(|&j| self.get(j).shape() == partner);
        let j = old.filter(|_| self.rng.random()).unwrap_or_else(|| self.fresh(partner));
        let (i, j) = if self.rng.random() { (i, j) } else { (j, i) };
        let (x, y, one) = (self.get(i), self.get(j), self.one);
        type Rule = fn(i128, i128, i128) -> (i128, i128);
        let (what, result, rule): (_, _, Rule) = match self.rng.random_range(0..12) {
            0 => ("add", x + y, |x, y, _| (x + y, 1)),
            1 => ("subtract", x - y, |x, y, _| (x - y, 1)),
            2 => ("lt", x.lt(y), |x, y, one| (one * i128::from(x < y), 1)),
            3 => ("le", x.le(y), |x, y, one| (one * i128::from(x <= y), 1)),
            4 => ("gt", x.gt(y), |x, y, one| (one * i128::from(x > y), 1)),
            5 => ("ge", x.ge(y), |x, y, one| (one * i128::from(x >= y), 1)),
            6 => ("eq", x.eq(y), |x, y, one| (one * i128::from(x == y), 1)),
            7 => ("maximum", x.maximum(y), |x, y, _| (x.max(y), 1)),
            8 => ("minimum", x.minimum(y), |x, y, _| (x.min(y), 1)),
            _ => ("multiply", x * y, |x, y, one| (x * y, one)),
        };
        self.push(what, (result, shape), move |all, at| rule(all[i].at(at), all[j].at(at), one));
    }

    fn unary(&mut self, i: usize) {
        let (x, one, divisor) =
            (self.get(i), self.one, *[-7, -1, 2, 3, 1000].choose(&mut self.rng).unwrap());
        type Rule = fn(i128, i128, i128) -> (i128, i128);
        let (what, result, rule): (_, _, Rule) = match self.rng.random_range(0..4) {
            0 => ("negate", -x, |x, _, _| (-x, 1)),
            1 => ("square", x.square(), |x, one, _| (x * x, one)),
            2 => ("relu", x.relu(), |x, _, _| (x.max(0), 1)),
            _ => ("divide", x / divisor, |x, _, divisor| (x, divisor)),
        };
        self.push(what, (result, x.shape()), move |all, at| {
            rule(all[i].at(at), one, divisor.into())
        });
    }

    fn reduce(&mut self, i: usize) {
        let (x, old) = (self.get(i), self.get(i).shape());
        let (axes, kept): (Vec<_>, Vec<_>) = (0..old.len()).partition(|_| self.rng.random());
        type Rule = fn(Vec<i128>) -> (i128, i128);
        let choices = if old.contains(&0) { 1 } else { 3 };
        let (what, result, rule): (_, _, Rule) = match self.rng.random_range(0..choices) {
            0 => ("sum", x.sum(axes), |x| (x.iter().sum(), 1)),
            1 => ("mean", x.mean(axes), |x| (x.iter().sum(), x.len() as i128)),
            _ => ("max", x.max(axes), |x| (x.into_iter().max().unwrap(), 1)),
        };
        let (shape, sources) = (kept.iter().map(|&axis| old[axis]).collect(), places(&old));
        self.push(what, (result, shape), move |all, at| {
            let here = |from: &&Vec<usize>| kept.iter().map(|&axis| &from[axis]).eq(at);
            rule(sources.iter().filter(here).map(|from| all[i].at(from)).collect())
        });
    }

    fn rearrange(&mut self, i: usize) {
        let (x, mut shape) = (self.get(i), self.get(i).shape());
        let axis = self.rng.random_range(0..shape.len().max(1));
        match self.rng.random_range(0..if shape.is_empty() { 2 } else { 4 }) {
            0 => {
                let flat = vec![shape.iter().product()];
                self.push("reshape", (x.reshape(&flat), flat), move |all, at| {
                    (all[i].units[at[0]], 1)
                });
            }
            1 => {
                let mut axes = Vec::from_iter(0..shape.len());
                axes.shuffle(&mut self.rng);
                let result = (x.permute(&axes), axes.iter().map(|&axis| shape[axis]).collect());
                self.push("permute", result, move |all, at| {
                    let mut from = at.to_vec();
                    axes.iter().zip(at).for_each(|(&axis, &i)| from[axis] = i);
                    (all[i].at(&from), 1)
                });
            }
            2 => {
                let end = self.rng.random_range(shape[axis] / 2..=shape[axis]);
                let start = self.rng.random_range(0..=end / 2);
                let step = *[1, 2, -1, -3, isize::MIN].choose(&mut self.rng).unwrap();
                let mut picked = Vec::from_iter(start..end);
                picked.sort_by_key(|&i| i as isize * step.signum());
                let picked = Vec::from_iter(picked.into_iter().step_by(step.unsigned_abs()));
                shape[axis] = picked.len();
                self.push("slice", (x.slice_by(axis, start..end, step), shape), move |all, at| {
                    (all[i].at(&with(at, axis, picked[at[axis]])), 1)
                });
            }
            _ => {
                let (len, j) = (shape[axis], self.fresh(with(&shape, axis, 2)));
                let result =
                    (Shared::concatenate(&[self.get(j), x], axis), with(&shape, axis, len + 2));
                self.push("concatenate", result, move |all, at| match at[axis].checked_sub(2) {
                    Some(rest) => (all[i].at(&with(at, axis, rest)), 1),
                    None => (all[j].at(at), 1),
                });
            }
        }
    }

    fn matmul(&mut self, i: usize) {
        let (old, one) = (self.get(i).shape(), self.one);
        let Some(&inner) = old.last() else { return };
        let rows = old.len().checked_sub(2).map(|at| old[at]);
        let columns = self.rng.random_ratio(3, 4).then(|| self.sizes(1)[0]);
        let batch = &old[..old.len().saturating_sub(2)];
        let (partner, batch) =
            if columns.is_some() { self.partner(batch) } else { (vec![], batch.into()) };
        let j = self.fresh(partner.into_iter().chain([inner]).chain(columns).collect());
        let (rank, shape) = (batch.len(), batch.into_iter().chain(rows).chain(columns).collect());
        self.push("matmul", (self.get(i).matmul(self.get(j)), shape), move |all, at| {
            let (row, column) = at[rank..].split_at(rows.iter().len());
            let term = |k| {
                all[i].at(&[&at[..rank], row, &[k]].concat())
                    * all[j].at(&[&at[..rank], &[k], column].concat())
            };
            ((0..inner).map(term).sum(), one)
        });
    }

    fn conv(&mut self) {
        let [batch, groups, inputs, outputs, height, width, s0, s1, d0, d1] =
            [(); 10].map(|()| self.rng.random_range(1..=3usize));
        let padding = [(); 4].map(|()| self.rng.random_range(0..3));
        let settings = Conv2d { stride: [s0, s1], padding, dilation: [d0, d1], groups };
        let image =
            [(height - 1) * d0, (width - 1) * d1].map(|reach| reach + self.rng.random_range(1..5));
        let i = self.fresh(vec![batch, groups * inputs, image[0], image[1]]);
        let j = self.fresh(vec![groups * outputs, inputs, height, width]);
        let rows = (image[0] + padding[0] + padding[2] - (height - 1) * d0).div_ceil(s0);
        let columns = (image[1] + padding[1] + padding[3] - (width - 1) * d1).div_ceil(s1);
        let (shape, one) = (vec![batch, groups * outputs, rows, columns], self.one);
        let taps = places(&[inputs, height, width]);
        self.push("conv", (self.get(i).conv2d(self.get(j), settings), shape), move |all, at| {
            let terms = taps.iter().filter_map(|tap| {
                let y =
                    (at[2] * s0 + tap[1] * d0).checked_sub(padding[0]).filter(|&y| y < image[0])?;
                let x =
                    (at[3] * s1 + tap[2] * d1).checked_sub(padding[1]).filter(|&x| x < image[1])?;
                let channel = at[1] / outputs * inputs + tap[0];
                Some(
                    all[i].at(&[at[0], channel, y, x])
                        * all[j].at(&[at[1], tap[0], tap[1], tap[2]]),
                )
            });
            (terms.sum(), one)
        });
    }
}

fn with(place: &[usize], axis: usize, value: usize) -> Vec<usize> {
    let mut place = place.to_vec();
    place[axis] = value;
    place
}

#[test]
fn random_programs_match_plain_fixed_point_arithmetic() {
    let mut checked = std::collections::BTreeMap::<_, usize>::new();
    for seed in 0..150 {
        let frac_bits = [16, 0, 5, 24, 12][seed % 5];
        let (program, one) = (Program::new(2 + seed % 3, frac_bits).unwrap(), 1 << frac_bits);
        let rng = ChaCha8Rng::seed_from_u64(seed as u64);
        let mut builder = Builder { program: &program, rng, steps: vec![], inputs: vec![], one };
        for rank in [0, 2, 3, 1] {
            let shape = builder.sizes(rank);
            builder.fresh(shape);
        }
        for _ in 0..30 {
            let operand = builder.rng.random_range(0..builder.steps.len());
            match builder.rng.random_range(0..20) {
                0..7 => builder.binary(operand),
                7..10 => builder.unary(operand),
                10..13 => builder.reduce(operand),
                13..16 => builder.rearrange(operand),
                16..19 => builder.matmul(operand),
                _ => builder.conv(),
            }
        }

        let inputs = Vec::from_iter(builder.inputs.iter().map(|(name, x)| (&**name, x.clone())));
        let (outputs, mut all) = (run(&program, &inputs).unwrap().remove(seed % 2), Vec::new());
        for (index, (_, what, oracle)) in builder.steps.iter().enumerate() {
            let value = &outputs[&index.to_string()];
            let units: Vec<_> = numbers(value).iter().map(|x| (x * one as f64) as i128).collect();
            for (place, &result) in places(value.shape()).iter().zip(&units) {
                let (exact, divisor) = oracle(&all, place);
                let right = (result * divisor - exact).abs() < divisor.abs();
                assert!(right, "seed {seed}, {what} at {place:?}: {result} for {exact}/{divisor}");
            }
            *checked.entry(*what).or_default() += units.len();
            all.push(Plain { shape: value.shape().into(), units });
        }
    }
    assert!(checked.len() == 24 && checked.values().all(|&values| values > 200), "{checked:?}");
}
