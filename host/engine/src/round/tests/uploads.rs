//! What the leader takes, and what it answers.

use hushsum_core::report::Header;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;

#[test]
fn a_report_sent_three_times_at_once_counts_once() {
    let mut rig = Rig::new(2, Plan::new(2, 2));
    let round = rig.open();
    let bytes = rig.report(0, &round);
    let server = &mut rig.fleet.servers[0];
    let (aggregator, record) = (server.aggregator.clone(), server.rounds[&1].record.clone());
    let (leader, id) = (Leader::new(&aggregator).unwrap(), Header::peek(&bytes).unwrap().device);

    // All three are verified before the first is stored.
    let verified = [(); 3].map(|()| {
        let upload = leader.upload(&bytes, Some(&record), server.devices.get(&id)).unwrap();
        upload.verify(bytes.clone(), &Kernels::default()).unwrap()
    });
    for report in verified {
        let step = leader.store(&record, report, server.rounds[&1].reports.get(&id), 0);
        assert_eq!(server.commit(step.unwrap()).unwrap(), Reply::Stored);
    }
    rig.send_all([1], &round);
    assert_eq!(rig.close(&round), [0, 1]);
}

#[test]
fn a_resend_after_a_lost_answer_learns_the_reports_fate() {
    let mut rig = Rig::new(3, Plan::new(2, 3));
    let round = rig.open();
    let bytes = rig.report(0, &round);
    assert_eq!([rig.upload(&bytes), rig.upload(&bytes)], [Reply::Stored; 2]);
    rig.send_all([1], &round);
    rig.fleet.settle(&round).unwrap();
    assert_eq!([rig.upload(&bytes), rig.send(0, &round)], [Reply::Counted; 2]);

    // Stored, but not summed when the round froze.
    rig.send_all([2], &round);
    rig.fleet.freeze(&round).unwrap();
    assert_eq!(rig.close(&round), [0, 1]);
    assert_eq!([rig.upload(&bytes), rig.send(2, &round)], [Reply::Counted, Reply::Late]);
}

#[test]
fn ten_reboots_in_mid_report_do_not_lock_a_device_out() {
    let mut rig = Rig::new(1, Plan::new(1, 1));
    let round = rig.open();
    for reboot in 0..10 {
        assert_eq!(rig.upload(&rig.report(0, &round)[..35 * reboot]), Reply::BeginAgain);
    }
    rig.send_all([0], &round);
    assert_eq!(rig.close(&round), [0]);
}

#[test]
fn no_byte_of_a_report_can_be_changed_added_or_moved() {
    let mut rig = Rig::new(1, Plan::new(1, 1));
    let round = rig.open();
    let bytes = rig.report(0, &round);
    let mut forgeries = vec![[&bytes[..], &[0]].concat(), bytes.clone(), bytes.clone()];
    forgeries[1][Header::LEN..].rotate_left(80);
    forgeries[2][Header::LEN..].copy_from_slice(&rig.report(0, &round)[Header::LEN..]);
    forgeries.extend(
        (0..bytes.len()).map(|at| [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat()),
    );
    for forgery in forgeries {
        assert!(!matches!(rig.upload(&forgery), Reply::Stored | Reply::Counted));
    }
    assert!(rig.fleet.servers[0].rounds[&1].reports.is_empty());
    assert_eq!(rig.upload(&bytes), Reply::Stored);
}

#[test]
fn segments_verify_one_by_one_in_any_order() {
    let mut rig = Rig::new(1, Plan::new(1, 1));
    let round = rig.open();
    let (bytes, server, kernels) =
        (rig.report(0, &round), &rig.fleet.servers[0], rig.fleet.kernels());
    let (record, device) = (&server.rounds[&1].record, server.devices.values().next());
    let upload =
        server.leader().unwrap().upload(&bytes[..Header::LEN], Some(record), device).unwrap();
    for (index, tagged) in bytes[Header::LEN..].chunks(80).enumerate().rev() {
        let index = index as u32;
        assert_eq!(upload.verify_segment(index, tagged, kernels).unwrap(), &tagged[..64]);
        for (wrong, tagged) in [
            ((index + 1) % 3, tagged),
            (3, tagged),
            (u32::MAX, &tagged[64..]),
            (index, &tagged[1..]),
        ] {
            assert!(upload.verify_segment(wrong, tagged, kernels).is_err());
        }
    }
}

#[test]
fn a_device_with_the_previous_model_is_told_so_and_can_try_again() {
    let mut rig = Rig::new(1, Plan::new(1, 1));
    let round = rig.open();
    let previous = Digest([0; 32]);
    let refusal = rig.fleet.send(&rig.device(0), &round, &Update::new(previous, &one_hot(0)));
    assert!(matches!(refusal, Err(Error::Protocol(hushsum_core::Error::WrongModel))));

    for stale in [
        Round::new(1, previous, 0, &[]),
        Round::new(1, MODEL, 1, &[]),
        Round::new(1, MODEL, 0, b"just for you"),
    ] {
        assert_eq!(rig.send(0, &stale.unwrap()), Reply::WrongModel);
    }
    rig.send_all([0], &round);
    assert_eq!(rig.close(&round), [0]);
}

#[test]
fn each_other_refusal_has_its_own_answer() {
    let mut rig = Rig::new(2, Plan::new(1, 1));
    rig.enroll_with(&[1, 2]);
    let round = rig.open();
    let mut other_task = Rig::new(1, Plan::new(1, 1));
    let other_round = other_task.open();
    assert_eq!(rig.upload(&other_task.report(0, &other_round)), Reply::UnknownTask);
    assert_eq!(rig.send(2, &round), Reply::Refused);
    assert_eq!(rig.send(0, &Round::new(9, MODEL, 0, &[]).unwrap()), Reply::Late);
    assert_eq!([rig.send(0, &round), rig.send(1, &round)], [Reply::Stored, Reply::Full]);
    rig.fleet.abandon(&round).unwrap();
    assert_eq!(rig.send(0, &round), Reply::Late);
}

#[test]
fn a_device_that_another_roster_lacks_is_left_out_and_frees_its_place() {
    let mut rig = Rig::new(2, Plan::new(2, 3));
    rig.enroll_with(&[0, 1]);
    rig.enroll_with(&[0, 1, 2]);
    let round = rig.open();
    rig.send_all(0..3, &round);
    assert_eq!(rig.close(&round), [0, 1]);

    let round = rig.open();
    rig.send_all(0..3, &round);
    rig.fleet.settle(&round).unwrap();
    assert_eq!([rig.send(2, &round), rig.send(3, &round)], [Reply::Refused, Reply::Stored]);
    assert_eq!(rig.close(&round), [0, 1, 3]);
}

#[test]
fn a_round_keeps_the_roster_that_it_opened_with() {
    let mut rig = Rig::new(2, Plan::new(1, 5));
    let first = rig.open();
    rig.enroll_with(&[0, 1, 2]);
    let id = rig.device(0).id();
    for server in &mut rig.fleet.servers {
        server.commit(server.aggregator.retire(&server.task, &server.devices[&id])).unwrap();
    }
    let second = rig.open();
    let key = rig.keys[0].public();
    rig.fleet.servers.iter_mut().for_each(|server| server.enroll(&key).unwrap());
    let third = rig.open();
    for (round, expected) in [(first, &[0, 1][..]), (second, &[1, 2]), (third, &[0, 1, 2])] {
        (0..3).for_each(|device| _ = rig.send(device, &round));
        assert_eq!(rig.close(&round), expected);
    }
}

#[test]
fn late_devices_count_in_the_round_that_they_trained_for() {
    let mut rig = Rig::new(10, Plan::new(5, 10));
    let first = rig.open();
    rig.send_all(0..7, &first);
    let second = rig.fleet.open(Digest([2; 32]), 0).unwrap();
    rig.send_all(0..7, &second);
    rig.send_all(7..10, &first);
    assert!(rig.close(&first).into_iter().eq(0..10));
    assert!(rig.close(&second).into_iter().eq(0..7));
}

#[test]
fn under_loss_damage_and_repeats_exactly_the_acknowledged_devices_count() {
    for seed in 0..20 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut rig = Rig::new(12, Plan::new(1, 9));
        let rounds = [rig.open(), rig.open()];
        let mut acknowledged = [[false; 12]; 2];
        let mut in_flight = Vec::new();
        for _ in 0..80 {
            let (which, device) = (rng.random_range(0..2), rng.random_range(0..12));
            in_flight.push((which, device, rig.report(device, &rounds[which])));
            let (which, device, mut bytes) =
                in_flight[rng.random_range(0..in_flight.len())].clone();
            let at = rng.random_range(0..bytes.len());
            match rng.random_range(0..6) {
                0 => bytes.truncate(at),
                1 => bytes[at] ^= 0x10,
                2 => rig.fleet.settle(&rounds[which]).unwrap(),
                _ => (),
            }
            acknowledged[which][device] |=
                matches!(rig.upload(&bytes), Reply::Stored | Reply::Counted);
        }
        for (round, acknowledged) in rounds.iter().zip(acknowledged) {
            assert!(
                rig.close(round).into_iter().eq((0..12).filter(|&device| acknowledged[device])),
                "seed {seed}"
            );
        }
    }
}
