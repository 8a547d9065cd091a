//! A whole training through the library alone: two servers, three devices and the collector.

use std::error::Error;
use std::time::Duration;

use hushsum::kernel::Kernels;
use hushsum::service::{
    Collector, DeviceClient, LeaderLink, Server, TrainOptions, Training, Trial, TrialOptions,
};
use hushsum::tensor::{Tensor, Tensors};
use hushsum::workflow::Source;

fn model(w: f64) -> Tensors {
    Tensors::from([("w".into(), Tensor::new(&[1], &[w]).expect("the shape fits"))])
}

/// Moves the model halfway to this device's own `data`, in each round until the training is over.
fn take_part(device: &DeviceClient, data: f64) -> hushsum::Result<()> {
    while let Some(work) = device.fetch(Duration::MAX)? {
        let w: f64 = work.model["w"].values().sum();
        // A change is not taken for a trained model.
        let slip = device.report(&work.submission(model((data - w) / 2.0)));
        println!("refused: {}", slip.expect_err("this is a change"));
        let receipt = device.report(&work.submission(model((data + w) / 2.0)))?;
        receipt.warnings.iter().for_each(|warning| println!("warning: {warning}"));
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let (at, start) = (|name: &str| folder.path().join(name), Source::named("w", model(10.0)));
    let mut options =
        TrialOptions { model: Some(start.clone()), port: 0, ..TrialOptions::default() };
    options.task.min_devices = Some(2);
    let trial = Trial::write(folder.path(), options)?;
    trial.warnings.iter().for_each(|warning| println!("warning: {warning}"));
    let _leader = Server::start(&at("leader.toml"), Kernels::default())?;
    let _helper = Server::start(&at("helper.toml"), Kernels::default())?;

    for (keys, data) in trial.devices.names.iter().zip([10.0, 11.0, 12.0]) {
        let leader = LeaderLink::new(&trial.deployment.leader_url(), None)?;
        let device = DeviceClient::open(leader, &at("devices").join(keys), &at("task.bin"))?;
        std::thread::spawn(move || {
            take_part(&device, data).inspect_err(|error| eprintln!("{error}"))
        });
    }

    let collector = Collector::from_file(&at("collector.toml"), None)?;
    let options = TrainOptions { model: Some(start), rounds: Some(3), ..TrainOptions::default() };
    let (mut training, warnings) = Training::start(collector, &at("run"), options)?;
    warnings.iter().for_each(|warning| println!("warning: {warning}"));
    training.run(&mut |_| (), |training| {
        println!("w = {}", training.model()["w"].values().sum::<f64>());
        Ok(true)
    })?;
    Ok(())
}
