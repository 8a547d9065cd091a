//! Gradients, optimizers and checkpoints. The tests of the Python package compare each operator with PyTorch.

use std::fs;
use std::path::Path;

use hushsum::mpc::{Checkpoints, Optimizer, Party, Weights};

use super::*;

fn start(party: &mut Party<'_>, values: &[f64]) -> Result<Weights, Error> {
    let program = Program::training(party.seat().parties())?;
    program.private("w", 0, &[values.len()])?.keep("w")?;
    Weights::new(party.run(&program, [("w", vector(values))])?)
}

fn step(
    party: &mut Party<'_>,
    weights: &mut Weights,
    gradient: &[f64],
    optimizer: Optimizer,
) -> Result<(), Error> {
    let gradients = start(party, gradient)?.shares();
    weights.step(party, &gradients, optimizer)
}

fn reveal(party: &mut Party<'_>, weights: &Weights) -> Result<Vec<f64>, Error> {
    let (program, shares) = (Program::training(party.seat().parties())?, weights.shares());
    program.shared("w", shares["w"].shape())?.reveal("w")?;
    Ok(numbers(&party.run(&program, shares)?["w"]))
}

fn session<T: Send>(
    play: impl Fn(&mut Party<'_>) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    mpc::in_memory(2, &Kernels::default(), play)
}

#[test]
fn gradients_agree_with_differences_when_the_loss_is_on_shares_too() {
    fn loss<'p>(x: Shared<'p>, w: Shared<'p>) -> Result<Shared<'p>, Error> {
        let hidden = x.matmul(w)?.standardise([1], 1e-5)?.gelu()?;
        let mixed = (hidden.slice_by(1, .., -2)?.softmax(0)? * hidden.slice(1, ..2)?.sigmoid()?)?;
        (mixed.sum([0, 1])? + hidden.log_softmax(1)?.mean([0, 1])?)? / 3
    }
    let wave =
        |len: usize, rate: f64| Vec::from_iter((0..len).map(|i| (rate * (i * i + 1) as f64).sin()));
    let (x, w, direction) = (tensor(&[3, 5], &wave(15, 0.7)), wave(20, 1.3), wave(20, 2.9));
    let at = |distance: f64| {
        let program = Program::training(3).unwrap();
        let (xs, ws) =
            (program.private("x", 0, &[3, 5]).unwrap(), program.private("w", 2, &[5, 4]).unwrap());
        let (loss, unused) = (loss(xs, ws).unwrap(), program.private("x2", 0, &[2]).unwrap());
        let gradients = loss.gradients(&[ws, unused]).unwrap();
        [("loss", loss), ("w", gradients[0]), ("unused", gradients[1])]
            .into_iter()
            .for_each(|(name, it)| it.reveal(name).unwrap());
        let w = Vec::from_iter(w.iter().zip(&direction).map(|(w, d)| w + distance * d));
        run(&program, &[("x", x.clone()), ("w", tensor(&[5, 4], &w))]).unwrap().remove(1)
    };
    let slope: f64 = numbers(&at(0.0)["w"]).iter().zip(&direction).map(|(g, d)| g * d).sum();
    let difference = (numbers(&at(2e-3)["loss"])[0] - numbers(&at(-2e-3)["loss"])[0]) / 4e-3;
    assert!(slope.abs() > 0.01 && (slope - difference).abs() < 1e-4, "{slope} and {difference}");
    assert_eq!(numbers(&at(0.0)["unused"]), [0.0; 2]);

    let checked = Program::checked(2).unwrap();
    let x = checked.private("x", 0, &[1]).unwrap();
    refused(x.gradients(&[x]), &["Program::training"]);
}

#[test]
fn adam_follows_gradients_of_any_size() {
    let sizes = [0.0, 1e-7, -1e-5, 1e-3, -1.0, 300.0];
    let gradient = |step: i32| sizes.map(|size| size * (1.0 + f64::from(step * step % 5)));
    let found = session(|party| {
        let mut weights = start(party, &[0.5; 6])?;
        (0..8).try_for_each(|number| {
            step(party, &mut weights, &gradient(number), Optimizer::adam(0.01))
        })?;
        reveal(party, &weights)
    });
    for (place, found) in found.unwrap()[0].iter().enumerate() {
        let (mut w, mut m, mut v) = (0.5, 0.0, 0.0);
        for t in 1..=8 {
            let g = gradient(t - 1)[place];
            (m, v) = (0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g);
            w -= 0.01 * m / (1.0 - 0.9f64.powi(t)) / ((v / (1.0 - 0.999f64.powi(t))).sqrt() + 1e-8);
        }
        // A gradient of 1e-7 is only some hundred steps.
        let allowed = if place == 1 { 3e-3 } else { 3e-5 };
        assert!((found - w).abs() < allowed, "{found} for {w}, with gradients of {}", sizes[place]);
    }
}

#[test]
fn weights_of_any_length_step_and_an_overflow_moves_none() {
    let long = Vec::from_iter((0..140_000).map(|i| f64::from(i % 101)));
    let found = session(|party| {
        let mut weights = start(party, &long)?;
        step(party, &mut weights, &long, Optimizer::sgd(0.25, 0.5))?;
        let (before, huge) = (weights.clone(), [&long[1..], &[1e6]].concat());
        refused(
            step(party, &mut weights, &huge, Optimizer::sgd(100.0, 0.5)),
            &["the optimizer's step overflows"],
        );
        assert_eq!(weights, before);
        step(party, &mut weights, &long, Optimizer::sgd(0.25, 0.5))?;
        refused(
            step(party, &mut weights, &[1.0], Optimizer::adam(0.1)),
            &["has the shape [140000]"],
        );
        refused(step(party, &mut weights, &long, Optimizer::adam(f64::NAN)), &["a setting is"]);
        reveal(party, &weights)
    });
    assert!(found.unwrap()[1].iter().zip(&long).all(|(found, w)| (found - 0.375 * w).abs() < 1e-8));
}

fn files(folder: &Path, party: usize) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| {
            path.file_name().unwrap().to_str().unwrap().starts_with(&format!("party{party}-"))
        })
        .collect()
}

/// Takes a step from the last checkpoint, and returns the steps and the weight after it.
fn resume_and_step(folder: &Path) -> Result<(u64, f64), Error> {
    let play = |party: &mut Party<'_>| {
        let checkpoints = Checkpoints::open(folder, party.seat())?;
        let mut weights = match checkpoints.resume(party)? {
            Some((weights, note)) => {
                assert_eq!(note, "a note");
                weights
            }
            None => start(party, &[0.0])?,
        };
        step(party, &mut weights, &[-1.0], Optimizer::sgd(1.0, 0.5))?;
        checkpoints.save(party, &weights, "a note")?;
        Ok((weights.steps(), reveal(party, &weights)?[0]))
    };
    Ok(session(play)?[0])
}

#[test]
fn parties_resume_at_the_last_step_that_all_have_saved() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let contents = |party| {
        Vec::from_iter(
            files(folder, party).into_iter().map(|path| (fs::read(&path).unwrap(), path)),
        )
    };
    let restore = |files: &[(Vec<u8>, std::path::PathBuf)]| {
        files.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap())
    };
    assert_eq!(resume_and_step(folder).unwrap(), (1, 1.0));
    let first = [0, 1].map(contents);
    assert_eq!(resume_and_step(folder).unwrap(), (2, 2.5), "the momentum is kept");

    // Party 1 was killed before it had written the second step, so neither has deleted the first.
    let stale = contents(0);
    files(folder, 1).into_iter().for_each(|path| fs::remove_file(path).unwrap());
    first.iter().for_each(|files| restore(files));
    assert_eq!(resume_and_step(folder).unwrap(), (2, 2.5));
    assert_eq!([0, 1].map(|party| files(folder, party).len()), [1, 1]);

    // Shares from two tries at one step do not go together.
    let second = contents(0);
    fs::remove_file(&second[0].1).unwrap();
    restore(&stale);
    refused(resume_and_step(folder), &["none in common", "party 0 has step 2, party 1 has step 2"]);
    fs::remove_file(&stale[0].1).unwrap();
    refused(resume_and_step(folder), &["party 0 has none"]);

    let (mut damaged, path) = second[0].clone();
    *damaged.last_mut().unwrap() ^= 1;
    fs::write(path, damaged).unwrap();
    refused(resume_and_step(folder), &["checksum"]);
    restore(&second);
    assert_eq!(resume_and_step(folder).unwrap(), (3, 4.25));

    let seat = mpc::Seat::new(0, 2).unwrap();
    let _held = Checkpoints::open(folder, seat).unwrap();
    refused(Checkpoints::open(folder, seat), &["another training is using it"]);
}
