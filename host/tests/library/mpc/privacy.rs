//! What the parties see of each other.

use std::collections::HashSet;

use hushsum::mpc::{Conv2d, Share};

use super::wiring::overhear;
use super::*;

/// A chi-square test of each of the 8 bytes of a word. With 255 degrees of freedom, uniform words
/// pass 450 about once in 10^12 times.
fn is_uniform(words: &[u64]) -> bool {
    assert!(words.len() >= 256 * 30, "the test needs enough words");
    (0..8).all(|byte| {
        let (mut counts, expected) = ([0.0; 256], words.len() as f64 / 256.0);
        words.iter().for_each(|word| counts[usize::from(word.to_le_bytes()[byte])] += 1.0);
        counts.iter().map(|count| (count - expected).powi(2) / expected).sum::<f64>() < 450.0
    })
}

fn pairwise(a: &[u64], b: &[u64], combine: fn(u64, u64) -> u64) -> Vec<u64> {
    a.iter().zip(b).map(|(&a, &b)| combine(a, b)).collect()
}

/// Whether all that two runs opened looks uniform: each party's words, what they add up to as
/// words and as bits, and how that differs between the runs. A mask that served twice, in one run
/// or in both, shows as a repeat or as a small difference.
fn gives_nothing_away(runs: &[[Vec<u64>; 2]; 2]) -> bool {
    let opened = |combine| runs.each_ref().map(|[ours, theirs]| pairwise(ours, theirs, combine));
    let ([sums, more_sums], [bits, more_bits]) = (opened(u64::wrapping_add), opened(|a, b| a ^ b));
    let changes =
        [pairwise(&sums, &more_sums, u64::wrapping_sub), pairwise(&bits, &more_bits, |a, b| a ^ b)];
    let is_fresh = |words: &Vec<u64>| HashSet::<&u64>::from_iter(words).len() == words.len();
    let views = runs.iter().flatten().chain([&sums, &bits]).chain(&changes);
    views.into_iter().all(|words| is_uniform(words) && is_fresh(words))
}

type Step = for<'p> fn(Shared<'p>, Shared<'p>) -> Result<Shared<'p>, Error>;

/// Two runs of `step`, on inputs as far from uniform as can be.
fn overhear_twice(step: Step, dealer_seed: Option<u8>) -> [[Vec<u64>; 2]; 2] {
    let (program, shape) = (Program::new(2, 16).unwrap(), [1, 1, 100, 100]);
    let [x, y] =
        [("x", 0), ("y", 1)].map(|(name, owner)| program.input(name, owner, &shape, 8.0).unwrap());
    step(x, y).unwrap().keep("z").unwrap();
    [0.0, 3.0].map(|value| {
        let inputs = ["x", "y"].map(|name| (name, tensor(&shape, &[value; 10_000])));
        let (outputs, sent) = overhear(&program, &inputs, dealer_seed);
        outputs.unwrap();
        sent
    })
}

const STEPS: [Step; 8] = [
    // Too large for a word.
    |x, y| ((x + y)? * 1e4)?.matmul(((x - y)? * 1e4)?),
    |x, y| (x * y)? + (y * x)?,
    |x, y| x.matmul(y),
    |x, y| x.conv2d(y, Conv2d::default()),
    |x, _| x.square(),
    |x, _| x / 3,
    |x, _| x.relu(),
    |x, y| x.lt(y),
];

#[test]
fn opened_values_are_uniform() {
    for (index, step) in STEPS.into_iter().enumerate() {
        assert!(gives_nothing_away(&overhear_twice(step, None)), "step {index}");
    }
}

#[test]
fn the_same_check_fails_when_a_triple_is_reused() {
    for (index, step) in STEPS.into_iter().enumerate() {
        let runs = overhear_twice(step, Some(7));
        assert!(runs.iter().flatten().all(|words| is_uniform(words)), "one run alone looks fine");
        assert!(!gives_nothing_away(&runs), "step {index}");
    }
}

#[test]
fn a_revealed_or_kept_sum_hides_its_terms() {
    let program = Program::new(2, 16).unwrap();
    let [x, y] = [("x", 0), ("y", 1)]
        .map(|(name, owner)| program.input(name, owner, &[10_000], 8.0).unwrap());
    (x + y).unwrap().reveal("sum").unwrap();
    x.keep("x").unwrap();
    let (outputs, sent) =
        overhear(&program, &["x", "y"].map(|name| (name, vector(&[1.0; 10_000]))), None);
    let outputs = outputs.unwrap();
    assert!(
        numbers(&outputs["sum"]) == [2.0; 10_000] && sent.iter().all(|words| is_uniform(words))
    );
    let Value::Share(kept) = &outputs["x"] else { panic!("a share was kept") };
    assert!(
        is_uniform(&pairwise(kept.expose(), &sent[0], u64::wrapping_sub))
            && is_uniform(kept.expose())
    );
}

#[test]
fn an_output_for_one_party_reaches_no_other() {
    let program = Program::new(2, 16).unwrap();
    program.input("x", 0, &[5], 1.0).unwrap().reveal_to(0, "x").unwrap();
    let (_, [from_first, from_second]) = overhear(&program, &[("x", vector(&[1.0; 5]))], None);
    assert_eq!((from_first.len(), from_second.len()), (0, 5));
}

#[test]
fn any_shares_but_all_are_uniform() {
    let (kernels, zeros) = (Kernels::default(), vector(&[0.0; 10_000]));
    let fixed = mpc::Fixed::encode(&zeros, 16, 1.0, &kernels).unwrap();
    let shares = Share::split(fixed, 4, &kernels, &mut rand::rng()).unwrap();
    for subset in 1..15 {
        let members = shares.iter().filter(|share| subset >> share.seat().index() & 1 == 1);
        let add = |sum: Vec<u64>, share: &Share| pairwise(&sum, share.expose(), u64::wrapping_add);
        assert!(is_uniform(&members.fold(vec![0; 10_000], add)));
    }
    assert!(!format!("{shares:?}").contains(&shares[0].expose()[0].to_string()));
}

/// With magnitudes under `4^digits`, the circuit works in the ring of `2 * digits + 1` bits. The
/// first words that are opened tell which mask each value met.
#[test]
fn comparison_is_right_for_every_value_and_every_mask_of_a_small_ring() {
    for digits in 1..=3 {
        let (most, ring) = ((1i64 << (2 * digits)) - 1, 2 << (2 * digits));
        // At 36 tries for each mask, one in 10^11 runs misses a pair.
        let values: Vec<f64> = (-most..=most).flat_map(|x| vec![x as f64; 36 * ring]).collect();
        let program = Program::new(2, 0).unwrap();
        let x = program.input("x", 1, &[values.len()], most as f64).unwrap();
        x.relu().unwrap().reveal_to(0, "relu").unwrap();
        x.lt(0).unwrap().reveal_to(0, "negative").unwrap();
        let (outputs, [ours, theirs]) = overhear(&program, &[("x", vector(&values))], None);
        let outputs = outputs.unwrap();

        assert!(numbers(&outputs["relu"]).into_iter().eq(values.iter().map(|x| x.max(0.0))));
        assert!(
            numbers(&outputs["negative"])
                .into_iter()
                .eq(values.iter().map(|&x| f64::from(x < 0.0)))
        );
        for opened in pairwise(&ours, &theirs, u64::wrapping_add).chunks(values.len()).take(2) {
            let pairs = values.iter().zip(opened).map(|(&x, &c)| (x as i64, c % ring as u64));
            assert_eq!(HashSet::<_>::from_iter(pairs).len(), (2 * most as usize + 1) * ring);
        }
    }
}
