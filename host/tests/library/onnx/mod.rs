//! Models through the library. The commands' tests and `.ci/run onnx` cover the rest.

mod cases;
#[path = "../../common/graph.rs"]
mod graph;
mod random;
mod training;

use std::thread;

use hushsum::kernel::{Kernels, SecretBytes};
use hushsum::mpc::{self, Channel, MemoryChannel, Seat};
use hushsum::onnx::{self, Error, Model, Plan, Server, Settings};
use hushsum::tensor::{DType, Tensor, TensorFile, Tensors};

use self::graph::{Attribute, Graph};

fn file(name: &str) -> String {
    format!("{}/tests/files/models/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The output, for a client that has no private weights and so cannot compare. No party may notice a refusal.
fn ask(graph: &Graph, dtype: DType, settings: Settings) -> Result<Tensor, Error> {
    let (model, kernels) = (Model::from_bytes(graph.to_bytes(dtype))?, &Kernels::default());
    let shown = if settings.owner.is_some() { model.without_weights() } else { model.clone() };
    let plan = Plan::new(&shown, &graph.inputs, settings)?;
    let server = |seat| {
        let model = if settings.owner == Some(seat) { &model } else { &shown };
        Server::new(model.clone(), settings, Seat::new(seat, settings.parties).unwrap()).unwrap()
    };
    let servers = &Vec::from_iter((0..settings.parties).map(server));
    thread::scope(|scope| {
        let connect = || {
            let attend = |server| {
                let [near, far] = MemoryChannel::pair();
                scope.spawn(move || Server::attend(server, &far));
                near
            };
            let serve = |party: &mut mpc::Party<'_>| {
                servers[party.seat().index()].run(party, Some(1), &mut drop)
            };
            scope.spawn(move || mpc::in_memory(settings.parties, kernels, serve).unwrap());
            Ok(servers.iter().map(attend).collect())
        };
        Ok(onnx::ask(&plan, &graph.inputs, kernels, connect, |_, _| ())?
            .outputs
            .remove("y")
            .unwrap())
    })
}

fn growing(value: f32) -> (Model, Tensors) {
    let input = Tensor::new(&[64], &[value; 64]).unwrap();
    (Model::read(file("growing.onnx")).unwrap(), Tensors::from([("x".into(), input)]))
}

#[test]
fn a_model_runs_in_memory_for_any_parties_and_any_owner() {
    let model = Model::read(file("decoder.onnx")).unwrap();
    let [inputs, expected] = ["inputs", "expected"].map(|name| {
        TensorFile::read(file(&format!("decoder-{name}.safetensors"))).unwrap().tensors
    });
    for (parties, owner) in [(2, None), (2, Some(1)), (4, None), (4, Some(2))] {
        let mut settings = Settings::new(parties);
        settings.owner = owner;
        let answer = onnx::in_memory(&model, &inputs, settings, &Kernels::default()).unwrap();
        assert_eq!(answer.outputs["mask"].shape(), expected["mask"].shape());
        assert!(
            answer.outputs["mask"]
                .values()
                .zip(expected["mask"].values())
                .all(|(a, b)| (a - b).abs() < 2e-3)
        );
    }
}

#[test]
fn a_weight_beyond_the_bound_is_named_and_ends_the_run() {
    let ((model, inputs), mut settings) = (growing(0.001), Settings::new(3));
    (settings.owner, settings.bound) = (Some(1), 50.0);
    let error = onnx::in_memory(&model, &inputs, settings, &Kernels::default()).unwrap_err();
    assert!(
        matches!(error, Error::InNode { .. }) && error.to_string().contains("node \"first\""),
        "{error}"
    );
}

#[test]
fn what_a_party_is_sent_shows_nothing_of_the_input() {
    let (model, inputs) = growing(0.0);
    let plan = Plan::new(&model, &inputs, Settings::new(2)).unwrap();
    let upload = || {
        let (near, far): (Vec<_>, Vec<MemoryChannel>) =
            [(); 2].map(|()| MemoryChannel::pair().into()).into_iter().unzip();
        let listen = move || {
            let share = |party: usize| {
                far[party].receive().and_then(|_request| far[party].receive()).unwrap().to_vec()
            };
            let (seed, mut alive) = (share(1), SecretBytes::zeros(2));
            alive.copy_from_slice(&[1, 3]);
            far[1].send(alive).unwrap();
            [share(0), seed]
        };
        let (listener, near): (_, Vec<MemoryChannel>) = (std::thread::spawn(listen), near);
        let outcome = onnx::ask(&plan, &inputs, &Kernels::default(), || Ok(near), |_, _| ());
        assert!(matches!(outcome, Err(Error::Link { .. })));
        listener.join().unwrap()
    };
    let (first, second) = (upload(), upload());
    assert_eq!([first[0].len(), first[1].len()], [4 + 8 * 64, 2 + 32]);
    // The input is all zeros, and a tenth of random bytes is far more than chance allows to be zero or equal.
    assert!(first[0].iter().filter(|&&byte| byte == 0).count() < 50);
    assert!(first[0].iter().zip(&second[0]).filter(|(a, b)| a == b).count() < 50);
    assert_ne!(first[1], second[1]);
}
