//! A training with compact reports and models.

use hushsum::round::{Digest, Update};
use hushsum::service::Work;
use hushsum::tensor::{Tensor, TensorFile, Tensors};

use crate::site::{PATIENCE, Site, keys_file};

fn matrix(value: impl FnMut(usize) -> f32) -> Tensors {
    Tensors::from([(
        "w".into(),
        Tensor::new(&[50, 40], &Vec::from_iter((0..2000).map(value))).unwrap(),
    )])
}

fn target(at: usize) -> f32 {
    (at as f32).sin()
}

#[test]
fn an_int8_model_trains_at_8_bits_up_and_4_down_across_a_restart() {
    let codes = Tensor::new(&[50, 40], &[100i8; 2000]).unwrap();
    let model = Tensors::from([
        ("w".into(), codes),
        ("w_scale".into(), Tensor::new(&[], &[0.01f32]).unwrap()),
    ]);
    let site = Site::with_model(model, "--devices 3 --bits 8");
    let (_servers, clients) = (site.servers(), [0, 1, 2].map(|device| site.client(device)));
    let (mut held, mut last, mut master) = (None, None::<Digest>, Tensors::new());
    for (rounds, options) in [(4, "--model-bits 4"), (12, "")] {
        let mut training = site.train(&format!("--rounds {rounds} {options}"));
        while training.0.try_wait().unwrap().is_none() {
            for client in &clients {
                let Ok(Some(Work { task, round, model, .. })) = client.fetch(PATIENCE / 1000)
                else {
                    continue;
                };
                if last != Some(round.model()) {
                    held = last.replace(round.model());
                }
                let patches = round.patches().unwrap();
                assert_eq!(
                    patches.shortest(held.as_ref()).0.len,
                    if held.is_some() { 1069 } else { 2069 }
                );
                let now = Vec::from_iter(model["w"].values());
                let update = matrix(|at| (target(at) - now[at] as f32) / 2.0);
                client.submit(&task, &round, &Update::new(round.model(), &update)).unwrap();
            }
        }
        master = site.trained(training);
    }
    assert!(site.text("train.log").contains("of the mean"));
    let is_near = |model: &Tensors, most| {
        model["w"].values().enumerate().all(|(at, x)| (x - f64::from(target(at))).abs() < most)
    };
    for keys in [keys_file(0), keys_file(1)] {
        // The second time, the file is there already.
        assert_eq!(site.json(&format!("fetch -o last.npz --keys {keys}"))["kind"], "done");
        let fetched = TensorFile::read(site.path("last.npz")).unwrap().tensors;
        assert!(is_near(&master, 0.02) && is_near(&fetched, 0.03) && fetched != master);
    }
}
