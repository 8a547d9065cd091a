//! The same round with one aggregator.

use hushsum_core::report::{Binding, Header};
use hushsum_core::ring::Ring;
use num_bigint::BigUint;

use super::*;
use crate::paillier::{self, Ciphertext, PrivateKey};

const SEGMENT: u32 = 1024;

fn private_key() -> PrivateKey {
    PrivateKey::from_json(include_str!("../../../../tests/files/paillier/key.json")).unwrap()
}

fn rig(devices: usize, plan: Plan) -> Rig {
    let layout = Layout::of(&one_hot(0)).unwrap();
    let fleet =
        Simulation::with_paillier(layout, &plan, private_key(), Kernels::default()).unwrap();
    let mut rig = Rig { fleet, keys: Vec::new() };
    (0..devices).for_each(|_| rig.enroll_with(&[0]));
    rig
}

/// A report of `device` with right tags, whose one ciphertext has been through `change`.
fn forged(
    rig: &Rig,
    device: usize,
    round: &Round,
    change: impl FnOnce(&[u8]) -> Vec<u8>,
) -> Vec<u8> {
    let (task, kernels, tensors) = (rig.fleet.task(), rig.fleet.kernels(), one_hot(device));
    let mut update = Update::new(MODEL, &tensors);
    update.options.segment_size = SEGMENT;
    let mut report =
        rig.device(device).report(task, round, &update, kernels, &mut rand::rng()).unwrap().bytes;
    let (header, geometry) = (Header::peek(&report).unwrap(), task.geometry(SEGMENT).unwrap());
    let binding = Binding { task: task.digest(), round: round.digest(), nonce: header.nonce };
    let keys = binding.keys(&rig.fleet.servers[0].devices[&header.device].pair_key, 0);

    let mut mask = vec![0; geometry.payload as usize];
    keys.vector_seed().add_mask(Ring::Z64, 0, &mut mask);
    let mut ciphertext = report[Header::LEN..][..mask.len()].to_vec();
    Ring::Z64.negate(&mut mask);
    Ring::Z64.add(&mut ciphertext, &mask);
    let mut ciphertext = change(&ciphertext);
    ciphertext.resize(mask.len(), 0);
    keys.vector_seed().add_mask(Ring::Z64, 0, &mut ciphertext);

    let (start, at) = (report[..Header::LEN - 16].to_vec(), report.len() - mask.len());
    report[at..].copy_from_slice(&ciphertext);
    body::assemble(&mut report, &start, geometry, &keys.segment_key(), kernels);
    report
}

#[test]
fn a_paillier_round_has_the_same_roster_minimum_and_single_report() {
    let mut rig = rig(4, Plan::new(3, 10));
    rig.enroll_with(&[]);
    let round = rig.open();
    rig.send_all([0, 2, 2], &round);
    assert_eq!(rig.send(4, &round), Reply::Refused);
    assert!(matches!(rig.fleet.close(&round), Err(Error::BelowMinimum { count: 2, minimum: 3 })));
    rig.send_all([3], &round);
    assert_eq!(rig.close(&round), [0, 2, 3]);
    assert_eq!(rig.send(1, &round), Reply::Late);
}

#[test]
fn the_collector_cannot_read_a_workers_report_on_its_way() {
    let (mut rig, key) = (rig(1, Plan::new(1, 10)), private_key());
    let round = rig.open();
    let read = |bytes: &[u8]| key.decrypt(&Ciphertext::from_bytes(key.public(), bytes)?);
    let report = forged(&rig, 0, &round, |unmasked| {
        // With the aggregator's help it can.
        assert_eq!(read(unmasked), Ok(1 << rig.fleet.task().fields().frac_bits));
        unmasked.into()
    });
    assert!(read(&report[Header::LEN..][..512]).is_err());
    assert_eq!(rig.upload(&report), Reply::Stored);
    assert_eq!(rig.close(&round), [0]);
}

#[test]
fn a_report_with_a_ciphertext_out_of_range_is_left_out() {
    let (mut rig, n) =
        (rig(7, Plan::new(2, 10)), BigUint::from_bytes_le(&private_key().public().to_bytes()));
    let round = rig.open();
    let invalid = [BigUint::ZERO, n.clone(), &n * 5u8, &n * &n, &n * &n + 1u8];
    for (device, value) in invalid.iter().enumerate() {
        assert_eq!(
            rig.upload(&forged(&rig, device + 1, &round, |_| value.to_bytes_le())),
            Reply::Stored
        );
    }
    rig.send_all([0, 6], &round);
    rig.fleet.settle(&round).unwrap();
    assert_eq!([1, 6].map(|device| rig.send(device, &round)), [Reply::Refused, Reply::Counted]);
    assert_eq!(rig.close(&round), [0, 6]);
}

#[test]
fn a_paillier_sum_that_no_honest_workers_could_make_is_an_error() {
    let (key, rng) = (private_key().public().clone(), &mut rand::rng());
    let mut rig = rig(2, Plan::new(2, 10));
    let most = i128::from(rig.fleet.task().fields().clip_units());
    let other_key = paillier::PublicKey::from_bytes(&[&[0xff; 255][..], &[0x80]].concat()).unwrap();
    for (ciphertext, is_refused) in [
        (key.encrypt(2 * most, rng), false),
        (key.encrypt(2 * most + 1, rng), true),
        (key.encrypt((-2 * most - 1) << 64, rng), true),
        (other_key.encrypt(0, rng), true),
    ] {
        let round = rig.open();
        rig.upload(&forged(&rig, 0, &round, |_| ciphertext.to_bytes()));
        rig.send_all([1], &round);
        let outcome = rig.fleet.close(&round);
        assert_eq!(matches!(outcome, Err(Error::Paillier(paillier::Error::Overflow))), is_refused);
        assert_eq!(outcome.is_ok(), !is_refused);
    }
}

#[test]
fn a_device_takes_part_only_in_the_scheme_and_a_worker_only_in_the_task_of_its_keys() {
    let mut rig = rig(1, Plan::new(1, 10));
    let (round, tensors, task) = (rig.open(), one_hot(0), rig.fleet.task());
    let (leader, collector) = (task.fields().aggregators[0], *task.fields().collector);
    let remake = |paillier, aggregators: &[_]| {
        let plan = Plan { paillier, ..Plan::new(1, 10) };
        plan.task(task.layout().clone(), aggregators, collector, &mut rand::rng()).unwrap()
    };
    let aggregators_own_key = remake(paillier::PublicKey::from_bytes(&[0xff; 256]).ok(), &[leader]);
    let shares = remake(None, &[leader, SecretKey::from_bytes([99; 32]).public()]);
    let report = |device: &Device, task| {
        device.report(
            task,
            &round,
            &Update::new(MODEL, &tensors),
            &Kernels::default(),
            &mut rand::rng(),
        )
    };
    let (worker, device) = (rig.device(0), Device::provision(&rig.keys[0], &shares).unwrap());
    assert!(report(&worker, task).is_ok() && report(&device, &shares).is_ok());
    assert!(matches!(report(&worker, &aggregators_own_key), Err(Error::WrongTask)));
    assert!(matches!(report(&worker, &shares), Err(Error::WrongTask)));
    assert!(matches!(report(&device, task), Err(Error::WrongScheme)));
    // Nor does firmware, with either keys, send what one mask alone would hide.
    for keys in [worker.credentials(), device.credentials()] {
        assert_eq!(keys.check_task(task.core()), Err(hushsum_core::Error::WrongAggregators));
    }
}
