//! Programs without bounds, which check themselves.

use hushsum::mpc::{Fixed, Party, Share};

use super::*;

type Step = for<'p> fn(Shared<'p>, Shared<'p>) -> Result<Shared<'p>, Error>;

/// What each party gets if party 0 has `x` and is revealed the result, and party 1 has `y`.
fn outcomes(parties: usize, [x, y]: [&[f64]; 2], step: Step) -> Vec<Result<Values, Error>> {
    let program = Program::checked(parties).unwrap();
    let [a, b] = [("x", 0, x), ("y", 1, y)]
        .map(|(name, owner, values)| program.private(name, owner, &[values.len()]).unwrap());
    step(a, b).unwrap().reveal_to(0, "z").unwrap();
    let play =
        |party: &mut Party<'_>| Ok(party.run(&program, [("x", vector(x)), ("y", vector(y))]));
    mpc::in_memory(parties, &Kernels::default(), play).unwrap()
}

#[track_caller]
fn gives(inputs: [&[f64]; 2], step: Step, expected: &[f64]) {
    for parties in 2..=4 {
        let found = numbers(&outcomes(parties, inputs, step).remove(0).unwrap()["z"]);
        assert!(
            found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-5 * b.abs()),
            "{found:?}"
        );
        assert_eq!(found.len(), expected.len());
    }
}

#[track_caller]
fn refuses(inputs: [&[f64]; 2], step: Step, parts: &[&str]) {
    for parties in 2..=4 {
        let mut outcomes = outcomes(parties, inputs, step);
        refused(outcomes.remove(0), parts);
        assert!(
            outcomes.into_iter().all(|others| others.unwrap().is_empty()),
            "only party 0 learns of it"
        );
    }
}

#[test]
fn precision_needs_no_bound() {
    gives([&[2e-5, 3e-5, 4e-5], &[1000.0, 2000.0, 3000.0]], |x, y| x * y, &[0.02, 0.06, 0.12]);
    gives([&[1e6], &[0.0]], |x, _| x * 1e-9, &[1e-3]);
    gives([&[9e5; 3000], &[1e-4; 3000]], |x, y| x.matmul(y), &[9e5 * 1e-4 * 3000.0]);
    gives([&[9e5; 3000], &[0.0]], |x, _| x.mean([0])? / 7, &[9e5 / 7.0]);
    gives([&[5e4, -1.0], &[30.0]], |x, y| (x * y)?.relu()? * 0.001, &[1500.0, 0.0]);
    gives([&[-0.3, -0.1], &[0.7]], |x, y| (x.relu()? * y)? * 0.3, &[0.0, 0.0]);
    gives([&[3e7], &[-2e7]], |x, y| (0..20).try_fold(x, |sum, _| (sum + y)? - y), &[3e7]);
}

#[test]
fn what_cannot_be_right_is_refused_and_only_the_receiver_knows() {
    refuses(
        [&[5e4], &[1e5]],
        |x, y| ((x * 0.5)? * y)? * 1e-6,
        &["a product (number 2 of its kind) overflows", "1.3e8"],
    );
    refuses([&[1e6; 3000], &[0.0]], |x, _| x.sum([0])? * 1e-6, &["a sum", "overflows"]);
    refuses([&[1e8], &[1e8]], |x, y| ((x + y)? + (x + y)?)? * 1e-6, &["a sum", "overflows"]);
    refuses([&[1e-6], &[1e-6]], |x, y| (x * y)? * 1e7, &["too small for the step of 5.8e-11"]);
    refuses([&[1e-12], &[1.0]], |x, _| x.relu(), &["input \"x\" is too small"]);
    refuses([&[1.0 + 1e-11], &[1.0]], |x, y| (x - y)? * 1e6, &["output \"z\" is too small"]);
    // Even in 128 bits, this sum is 0 again.
    refuses([&[2f64.powi(26); 256], &[2f64.powi(26); 256]], |x, y| x.matmul(y), &["overflows"]);
}

#[test]
fn a_bound_moves_the_values_that_fit() {
    let program = Program::checked_within(2, 1e12).unwrap();
    program.private("x", 0, &[1]).unwrap().square().unwrap().reveal("y").unwrap();
    assert_eq!(numbers(&run(&program, &[("x", vector(&[-1e6]))]).unwrap()[0]["y"]), [1e12]);
}

#[test]
fn a_failed_check_stays_in_kept_shares() {
    let [first, second] = [(); 2].map(|()| Program::checked(2).unwrap());
    first.private("x", 0, &[1]).unwrap().square().unwrap().keep("y").unwrap();
    (second.shared("y", &[1]).unwrap() + 1).unwrap().reveal("z").unwrap();
    let both = |x: f64| {
        let kept = run(&first, &[("x", vector(&[x]))]).unwrap();
        let shares = kept
            .iter()
            .map(|kept| if let Value::Share(share) = &kept["y"] { share } else { panic!() });
        let used = mpc::in_memory(2, &Kernels::default(), |party| {
            party.run(&second, kept[party.seat().index()].clone())
        });
        (Share::join(shares), used)
    };
    let (joined, used) = both(-3.0);
    assert_eq!(
        (numbers(&joined.unwrap().into()), numbers(&used.unwrap()[0]["z"])),
        (vec![9.0], vec![10.0])
    );
    let (joined, used) = both(1e6);
    refused(joined, &["overflowed or vanished"]);
    refused(used, &["\"y\"", "overflowed or vanished"]);
}

#[test]
fn a_failed_run_reveals_only_zeros() {
    let program = Program::checked(2).unwrap();
    program.private("x", 1, &[3]).unwrap().square().unwrap().keep("y").unwrap();
    let kept = run(&program, &[("x", vector(&[1e6, 2.0, 3.0]))]).unwrap();
    let [Value::Share(a), Value::Share(b)] = [&kept[0]["y"], &kept[1]["y"]] else { panic!() };
    assert!(a.expose().iter().zip(b.expose()).all(|(a, b)| a.wrapping_add(*b) == 0 && *a != 0));
}

#[test]
fn shares_that_hide_their_size_feed_any_program() {
    let kernels = Kernels::default();
    let feed = |program: &Program, values: &[f64]| {
        let shares =
            Share::split(Fixed::floating(&vector(values))?, 2, &kernels, &mut rand::rng())?;
        assert_eq!((shares[0].bound(), shares[0].frac_bits()), (f64::INFINITY, 0));
        let outputs = mpc::in_memory(2, &kernels, |party| {
            party.run(program, [("x", shares[party.seat().index()].clone())])
        });
        Ok::<_, Error>(numbers(&outputs?[0]["y"]))
    };
    let (checked, stated) = (Program::checked(2).unwrap(), Program::new(2, 16).unwrap());
    checked.shared("x", &[2]).unwrap().reveal("y").unwrap();
    stated.shared_input("x", &[2], 4.0).unwrap().reveal("y").unwrap();
    for values in [[0.0, 0.0], [-1e8, 0.5], [2f64.powi(-12), -2f64.powi(-30)]] {
        assert_eq!(feed(&checked, &values).unwrap(), values);
    }
    assert_eq!(feed(&stated, &[4.0, -0.25]).unwrap(), [4.0, -0.25]);
    refused(feed(&stated, &[4.001, 0.0]), &["input \"x\" overflows"]);
    refused(feed(&checked, &[1e300, 0.0]), &["input \"x\" overflows"]);
    refused(feed(&checked, &[1e-300, 0.0]), &["input \"x\" is too small"]);
}
