//! A training's client and parties. PyTorch judges its gradients, in the Python package's tests.

use hushsum::mpc::Optimizer;
use hushsum::onnx::training::{Settings, Trainer};
use hushsum::rand::rngs::ChaCha20Rng;
use hushsum::rand::seq::IndexedRandom;
use hushsum::rand::{RngExt, SeedableRng};

use super::*;

fn named(name: &str, values: &[f64]) -> Tensors {
    Tensors::from([(name.into(), Tensor::new(&[values.len()], values).unwrap())])
}

fn is_close(tensors: &Tensors, name: &str, expected: [f64; 2]) -> bool {
    tensors[name].values().zip(expected).all(|(found, wanted)| (found - wanted).abs() < 1e-6)
}

/// `y = w * x`
fn model() -> Model {
    let blank = Tensor::new(&[2], &[0.0; 2]).unwrap();
    let graph = Graph::new(18).input("w", blank.clone()).input("x", blank).node("y = Mul w x");
    Model::from_bytes(graph.to_bytes(DType::F64)).unwrap()
}

/// Returns the gradient by `x`.
fn take_step(trainer: &mut Trainer) -> Result<Tensors, Error> {
    trainer.start(&named("w", &[1.0, -2.0]), &[model()])?;
    let (_, pass) =
        trainer.forward(&model(), &named("x", &[3.0, 0.5]), &["w".into(), "x".into()])?;
    let by_inputs = trainer.backward(&pass, &named("y", &[1.0, 4.0]))?;
    trainer.accept(&pass, vec![("w".into(), false)])?;
    trainer.step(vec![(Optimizer::sgd(0.5, 0.0), vec!["w".into()])], Vec::new())?;
    Ok(by_inputs)
}

#[test]
fn a_client_gets_the_gradient_by_its_input_and_the_weights_move() {
    let mut trainer = Trainer::local(Settings::new(3), None).unwrap();
    assert!(is_close(&take_step(&mut trainer).unwrap(), "x", [1.0, -8.0]));
    assert!(is_close(&trainer.gradients().unwrap(), "w", [3.0, 2.0]));
    assert!(is_close(&trainer.weights().unwrap(), "w", [-0.5, -3.0]));
}

#[test]
fn running_statistics_are_saved_without_a_step() {
    let (folder, blank) = (tempfile::tempdir().unwrap(), Tensor::new(&[2], &[0.0; 2]).unwrap());
    let graph = Graph::new(18).input("w", blank.clone()).input("x", blank).node("y = Neg x");
    let graph = graph.node("next/w = Add w x").output("next/w");
    let model = Model::from_bytes(graph.to_bytes(DType::F64)).unwrap();
    let open = || Trainer::local(Settings::new(2), Some(folder.path())).unwrap();
    let mut trainer = open();
    trainer.start(&named("w", &[1.0, 2.0]), &[]).unwrap();
    trainer.forward(&model, &named("x", &[3.0, 0.5]), &[]).unwrap();
    drop(trainer);
    assert!(is_close(&open().weights().unwrap(), "w", [4.0, 2.5]));
}

#[test]
fn requests_in_any_order_with_any_names_and_shapes_leave_the_parties_running() {
    let mut rng = ChaCha20Rng::seed_from_u64(1);
    let mut trainer = Trainer::local(Settings::new(2), None).unwrap();
    let (mut passes, mut answered) = (Vec::new(), [0; 5]);
    assert!(trainer.weights().unwrap_err().to_string().contains("holds no weights"));
    take_step(&mut trainer).unwrap();
    for _ in 0..400 {
        let lists: [&[&str]; 7] = [&["w"], &["w"], &["w", "x"], &["x"], &["w", "w"], &["y"], &[]];
        let names =
            Vec::from_iter(lists.choose(&mut rng).unwrap().iter().map(|&name| name.to_owned()));
        let values: [&[f64]; 6] = [&[1.0, -1.0], &[0.5, 2.0], &[0.0; 2], &[9e5; 2], &[1.0; 3], &[]];
        let (values, kind) = (*values.choose(&mut rng).unwrap(), rng.random_range(0..5));
        let outcome = match (kind, passes.iter().rev().nth(rng.random_range(0..3) / 2)) {
            (0, _) => trainer
                .forward(&model(), &named("x", values), &names)
                .map(|(_, pass)| passes.push(pass)),
            (1, Some(pass)) => trainer.backward(pass, &named("y", values)).map(drop),
            (2, Some(pass)) => {
                trainer.accept(pass, names.into_iter().map(|name| (name, rng.random())).collect())
            }
            (3, _) if rng.random_bool(0.3) => {
                trainer.step(vec![(Optimizer::adam(0.1), names.clone())], names)
            }
            (4, _) => trainer.start(&named("w", values), &[]).map(drop),
            _ => continue,
        };
        assert!(!matches!(outcome, Err(Error::Link { .. })), "{outcome:?}");
        answered[kind] += usize::from(outcome.is_ok());
    }
    assert!(!answered.contains(&0), "{answered:?}");
    take_step(&mut trainer).unwrap();
}
