//! The norm check under any reports and any leader.
//!
//! With an honest leader, a report within the bound is summed, and one from twice the bound is not.
//! With any other, the second aggregator gives out shares of one check only for each device.

#![no_main]

use std::collections::HashMap;
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use hushsum_core::keys::{PairKey, SecretKey};
use hushsum_core::report::Nonce;
use hushsum_core::wire::Digest;
use hushsum_engine::mpc::norm::{Dealer, Order};
use hushsum_engine::round::message::{Message, Nonces, Opening, Proposal, Reveal};
use hushsum_engine::round::record::DeviceRecord;
use hushsum_engine::round::{Device, Error, Layout, Link, Plan, Round, Simulation, Task, Update};
use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_fuzz::{Damage, Hosts, pick};

const DEVICES: usize = 4;
const VALUES: usize = 6;

#[derive(Arbitrary, Debug)]
struct Input {
    /// Each value of each device: a word, and how far it is shifted down.
    updates: [[(i32, u8); VALUES]; DEVICES],
    /// None, for an honest leader.
    steps: Vec<Step>,
}

#[derive(Arbitrary, Debug)]
enum Step {
    /// One of the leader's messages is damaged, or one of the dealer's.
    Check {
        devices: Vec<u8>,
        message: u8,
        damage: Damage,
    },
    Reveal {
        check: u8,
        devices: Vec<u8>,
    },
}

struct Fixture {
    hosts: Hosts,
    task: Task,
    devices: Vec<(Device, [PairKey; 2])>,
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let hosts = Hosts::default();
    let plan = Plan { norm_bound: Some(1.0), ..Plan::new(1, DEVICES as u32) };
    let mut devices = Vec::from_iter((0..DEVICES).map(|index| {
        let key = SecretKey::from_bytes([index as u8 + 1; 32]);
        let pairs =
            hosts.aggregators.each_ref().map(|own| own.pair_with_device(&key.public()).unwrap());
        (Device::new(key.credentials(&hosts.public()).unwrap()), pairs)
    }));
    devices.sort_by_key(|(device, _)| device.id());
    Fixture { task: hosts.task(Layout::of(&vector([0.0; VALUES])).unwrap(), &plan), hosts, devices }
});

fn vector(values: [f64; VALUES]) -> Tensors {
    Tensors::from([("w".into(), Tensor::new(&[VALUES], &values).unwrap())])
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (mut fleet, (_, unit)) =
        (FIXTURE.hosts.serve(&FIXTURE.task), FIXTURE.task.units(0).next().unwrap());
    for (index, server) in fleet.servers().iter_mut().enumerate() {
        for (device, pairs) in &FIXTURE.devices {
            let record =
                DeviceRecord { id: device.id(), pair_key: pairs[index].clone(), changes: vec![0] };
            server.devices.insert(record.id, record);
        }
    }
    let round = fleet.open(Digest([1; 32]), 0).unwrap();
    let updates = input
        .updates
        .map(|words| words.map(|(word, shift)| f64::from(word >> (shift % 32)) * unit));
    for ((device, _), values) in FIXTURE.devices.iter().zip(updates) {
        fleet.send_hostile(device, &round, &Update::new(round.model(), &vector(values))).unwrap();
    }
    if input.steps.is_empty() {
        honest(fleet, &round, updates)
    } else {
        hostile(fleet, input.steps)
    }
});

fn honest(mut fleet: Simulation, round: &Round, updates: [[f64; VALUES]; DEVICES]) {
    let (outcome, rejected, mut sum) =
        (fleet.close(round), fleet.rejected(round).unwrap(), [0.0; VALUES]);
    for ((device, _), values) in FIXTURE.devices.iter().zip(updates) {
        let norm = values.iter().map(|x| x * x).sum::<f64>().sqrt();
        match rejected.contains(&device.id()) {
            true => assert!(norm > 1.0),
            false => {
                assert!(norm < 2.0);
                sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
            }
        }
    }
    assert_eq!(
        outcome.ok().map(|aggregate| aggregate.sum().unwrap()),
        (rejected.len() < DEVICES).then(|| vector(sum))
    );
}

fn hostile(mut fleet: Simulation, steps: Vec<Step>) {
    let ([leader, other], kernels) =
        (fleet.servers().first_chunk_mut().unwrap(), &Default::default());
    let (stored, dealer) = (leader.round(1).unwrap(), Dealer::new(&mut rand::rng()));
    let reports = Vec::from_iter(stored.reports.values());
    let chosen = |choices: Vec<u8>| {
        Vec::from_iter(choices.into_iter().take(5).map(|choice| *pick(&reports, choice).unwrap()))
    };
    let (mut checks, mut given) = (Vec::new(), HashMap::new());
    for step in steps.into_iter().take(20) {
        match step {
            Step::Check { devices, message, damage } => {
                let members =
                    leader.leader().unwrap().members(&stored.record, &chosen(devices), 1).unwrap();
                let next =
                    Proposal { task: FIXTURE.task.digest(), matrix: [0; 32], members }.to_bytes();
                let deal = |reports, nonces: &[Nonce]| {
                    let order = Order {
                        reports,
                        parties: vec![([0; 32], nonces[0]), ([1; 32], nonces[1])],
                    };
                    let deal = dealer.deal(&order, &[1; 32], kernels).unwrap();
                    checks.push(deal.name);
                    Message::from_bytes(
                        &if message == u8::MAX { damage } else { Damage::None }
                            .to(&deal.to_bytes()),
                    )
                };
                _ = other.follow(&mut Echo { next, until_damage: message, damage }, deal, kernels);
            }
            Step::Reveal { check, devices } => {
                let Some(&check) = pick(&checks, check) else { continue };
                let devices = Vec::from_iter(chosen(devices).iter().map(|report| report.device));
                let Ok(shares) =
                    other.reveal(&Reveal { round: 1, check, devices: devices.clone() })
                else {
                    continue;
                };
                for (device, share) in devices.into_iter().zip(shares.0) {
                    assert_eq!(*given.entry(device).or_insert((check, share)), (check, share));
                }
            }
        }
    }
}

/// A leader whose own openings are zeros.
struct Echo {
    next: Vec<u8>,
    until_damage: u8,
    damage: Damage,
}

impl Link for Echo {
    type Error = Error;

    fn send(&mut self, message: Vec<u8>) -> Result<(), Error> {
        self.next = match Opening::from_bytes(&message) {
            Ok(_) => message,
            Err(_) => Nonces(Nonces::from_bytes(&message)?.0.repeat(2)).to_bytes(),
        };
        Ok(())
    }

    fn receive(&mut self) -> Result<Vec<u8>, Error> {
        self.until_damage = self.until_damage.wrapping_sub(1);
        Ok(if self.until_damage == u8::MAX { self.damage } else { Damage::None }.to(&self.next))
    }
}
