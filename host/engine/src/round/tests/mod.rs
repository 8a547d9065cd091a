//! Rounds with faults. Device `i` reports a 1 in place `i`, so a sum shows who was counted: a 2 is
//! a replay, a 0 a lost report, and noise a disagreement between the aggregators.

mod check;
mod ciphers;
mod closing;
mod compact;
mod device;
mod frames;
mod link;
mod paillier;
mod polls;
mod uploads;

use hushsum_core::keys::SecretKey;
use hushsum_core::report::Reply;
use hushsum_core::wire::Digest;

use super::*;
use crate::kernel::Kernels;
use crate::tensor::{Tensor, Tensors};

const MODEL: Digest = Digest([1; 32]);
const VALUES: usize = 40;

struct Rig {
    fleet: Simulation,
    keys: Vec<SecretKey>,
}

impl Rig {
    /// Three aggregators, and `devices` on every roster.
    fn new(devices: usize, plan: Plan) -> Self {
        let layout = Layout::of(&one_hot(0)).unwrap();
        let fleet = Simulation::new(layout, &plan, 3, Kernels::default()).unwrap();
        let mut rig = Self { fleet, keys: Vec::new() };
        (0..devices).for_each(|_| rig.enroll_with(&[0, 1, 2]));
        rig
    }

    fn enroll_with(&mut self, aggregators: &[usize]) {
        let key = SecretKey::from_bytes([self.keys.len() as u8 + 1; 32]);
        aggregators.iter().for_each(|&i| self.fleet.servers[i].enroll(&key.public()).unwrap());
        self.keys.push(key);
    }

    fn open(&mut self) -> Round {
        self.fleet.open(MODEL, 0).unwrap()
    }

    fn device(&self, device: usize) -> Device {
        Device::provision(&self.keys[device], self.fleet.task()).unwrap()
    }

    /// A fresh report, in three segments.
    fn report(&self, device: usize, round: &Round) -> Vec<u8> {
        let tensors = one_hot(device);
        let mut update = Update::new(round.model(), &tensors);
        update.options.segment_size = 64;
        let (task, kernels) = (self.fleet.task(), self.fleet.kernels());
        self.device(device).report(task, round, &update, kernels, &mut rand::rng()).unwrap().bytes
    }

    fn upload(&mut self, bytes: &[u8]) -> Reply {
        self.fleet.upload(bytes.into()).unwrap()
    }

    fn send(&mut self, device: usize, round: &Round) -> Reply {
        self.upload(&self.report(device, round))
    }

    fn send_all(&mut self, devices: impl IntoIterator<Item = usize>, round: &Round) {
        devices.into_iter().for_each(|device| assert_eq!(self.send(device, round), Reply::Stored));
    }

    /// Closes the round, and returns the devices in its sum.
    fn close(&mut self, round: &Round) -> Vec<usize> {
        counted(&self.fleet.close(round).unwrap())
    }
}

fn one_hot(place: usize) -> Tensors {
    let values: [f32; VALUES] = std::array::from_fn(|i| f32::from(i == place));
    Tensors::from([("w".into(), Tensor::new(&[VALUES], &values).unwrap())])
}

fn counted(aggregate: &Aggregate) -> Vec<usize> {
    let sum: Vec<f64> = aggregate.sum().unwrap()["w"].values().collect();
    assert!(sum.iter().all(|&count| count == 0.0 || count == 1.0), "{sum:?}");
    let counted: Vec<_> = (0..VALUES).filter(|&i| sum[i] == 1.0).collect();
    assert_eq!(counted.len(), aggregate.devices() as usize);
    counted
}
