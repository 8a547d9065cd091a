//! Tickets for an aggregator's new key, and what no party can do alone.

use hushsum::round::handover::{Handover, Tickets};
use hushsum::round::{Layout, Plan, SecretKey, Task};
use hushsum::tensor::Tensor;
use hushsum_core::Error;
use hushsum_core::keys::{Consent, Credentials, Ticket};
use hushsum_core::link::Exchange;
use hushsum_core::link::radio::{TicketFetch, TicketRequest};

fn key(byte: u8) -> SecretKey {
    SecretKey::from_bytes([byte; 32])
}

fn task() -> Task {
    task_of([1, 2, 3])
}

fn task_of(aggregators: [u8; 3]) -> Task {
    let layout = Layout::of(&[("w".into(), Tensor::new(&[1], &[1f32]).unwrap())].into()).unwrap();
    let plan = Plan { clip: Some(1.0), ..Plan::new(1, 4) };
    plan.task(
        layout,
        &aggregators.map(|byte| key(byte).public()),
        key(9).public(),
        &mut rand::rng(),
    )
    .unwrap()
}

fn with_new_key(task: &Task, index: u8, byte: u8) -> Task {
    task.with_new_key(index, key(byte).public(), &mut rand::rng()).unwrap()
}

fn device(task: &Task) -> Credentials {
    key(100).credentials(task.fields().aggregators).unwrap()
}

/// For the devices 100 and 101, of which the last to consent knows only the first.
fn tickets(task: &Task, [old, new]: [u8; 2], others: &[u8]) -> hushsum::Result<Tickets> {
    let (handover, roster) = (Handover::of(task)?, [100, 101].map(|byte| key(byte).public()));
    let consent =
        |(&other, known)| Ok((String::new(), handover.consent(&key(other), &roster[..known])?));
    let consents = others.iter().zip([2, 1]).map(consent).collect::<hushsum::Result<Vec<_>>>()?;
    Tickets::parse(&handover.tickets([&key(old), &key(new)], &roster, &consents)?.to_bytes())
}

fn ticket(tickets: &Tickets, task: &Task, keys: &Credentials) -> (Ticket, bool) {
    let request = TicketRequest {
        device: keys.id(),
        before: task.replacement().unwrap().0.before.prefix(),
        challenge: [0; _],
    };
    tickets.answer(&request).unwrap()
}

#[test]
fn tickets_lead_to_the_keys_of_a_new_device_and_the_lineage_stays() {
    let first = task();
    let second = with_new_key(&first, 1, 12);
    let third = with_new_key(&second.renewed(&mut rand::rng()), 0, 11);
    let (mut keys, mut all) = (device(&first), Vec::new());
    for (task, own, others) in [(&second, [2, 12], [1, 3]), (&third, [1, 11], [12, 3])] {
        let tickets = tickets(task, own, &others).unwrap();
        let (ticket, is_real) = ticket(&tickets, task, &keys);
        keys.redeem(&ticket).unwrap();
        assert!(is_real && keys.expose() == device(task).expose() && tickets.devices() == 1);
        assert_eq!((keys.redeem(&ticket), task.lineage()), (Err(Error::OldKeys), first.digest()));
        all.push(tickets);
    }
    // A task that renews none has the same keys.
    let unrelated = task_of([11, 12, 3]);
    assert!(all.iter().all(|tickets| tickets.check(&unrelated, &all).is_ok()));
    assert!(all[0].check(&unrelated, &[]).is_err() && all[1].check(&first, &all).is_err());
}

#[test]
fn firmware_has_room_for_a_task_after_any_number_of_replacements() {
    let first = task();
    let mut last = first.clone();
    for byte in 20..40 {
        let before = last.fields().aggregators.to_vec();
        last = with_new_key(&last, byte % 3, byte);
        assert_eq!((last.lineage(), last.replacement().unwrap().1), (first.digest(), before));
    }
    assert_eq!(last.bytes().len() - first.bytes().len(), 22 + 33 * 4);
}

#[test]
fn only_an_answer_to_its_own_request_is_taken_for_a_ticket() {
    let (keys, packet) = (device(&task()), &mut [0; 51]);
    let [(mut fetch, own), (_, other)] = [1, 2].map(|nonce| {
        let mut fetch = TicketFetch::new(&keys, &[nonce; _]);
        let len = fetch.transmit(packet).unwrap().unwrap();
        (fetch, TicketRequest::parse(&packet[..len]).unwrap().answer(&Ticket([nonce; _])))
    });
    assert!(other.chunks(51).all(|half| fetch.receive(half) == Err(Error::Stray)));
    own.chunks(51).rev().for_each(|half| fetch.receive(half).unwrap());
    assert_eq!((fetch.outcome(), fetch.ticket().0), (Some(Ok(())), [1; _]));
}

#[test]
fn no_ticket_counts_without_every_aggregator_or_after_any_change() {
    let (before, after) = (task(), with_new_key(&task(), 1, 12));
    let (replacement, public) = (after.replacement().unwrap().0, key(100).public());
    let pair = |byte| key(byte).pair_with_device(&public).unwrap();
    let consents = [(1, None), (2, Some(pair(12))), (3, None)]
        .map(|(own, new)| replacement.consent(&pair(own), new.as_ref()));
    let joined = |parties: usize| {
        let mut joined = Consent([0; _]);
        (0..3)
            .filter(|party| parties >> party & 1 != 0)
            .for_each(|party| joined.join(&consents[party]));
        replacement.ticket(&joined.0)
    };
    for parties in 0..8 {
        assert_eq!(device(&before).redeem(&joined(parties)).is_ok(), parties == 7);
    }
    for bit in 0..8 * Ticket::LEN {
        let (mut ticket, mut keys) = (joined(7), device(&before));
        ticket.0[bit / 8] ^= 1 << (bit % 8);
        assert!(keys.redeem(&ticket).is_err() && keys.expose() == device(&before).expose());
    }
    // The others together, and a thief of the old key, each lack a pad.
    for parties in [0b101, 0b010] {
        let mut seen = Consent(*joined(7).0.last_chunk().unwrap());
        (0..3u8)
            .filter(|party| parties >> party & 1 != 0)
            .for_each(|party| seen.join(&replacement.consent(&pair(party + 1), None)));
        assert_ne!(&seen.0[..32], pair(12).expose());
    }
}

#[test]
fn a_handover_names_what_it_lacks_and_a_stranger_gets_a_ticket_that_is_none() {
    let after = with_new_key(&task(), 1, 12);
    let cases = [
        (tickets(&task(), [2, 12], &[1, 3]), "no key was replaced"),
        (tickets(&after, [2, 12], &[1]), "aggregator 2 is missing"),
        (tickets(&after, [2, 12], &[1, 2]), "whose key stays"),
        (tickets(&after, [1, 12], &[1, 3]), "`old_key`"),
        (tickets(&after, [2, 13], &[1, 3]), "not the task's new key"),
    ];
    for (outcome, cause) in cases {
        assert!(outcome.err().unwrap().to_string().contains(cause), "{cause}");
    }
    let tickets = tickets(&after, [2, 12], &[1, 3]).unwrap();
    let mut stranger = key(101).credentials(task().fields().aggregators).unwrap();
    let ((decoy, is_real), (real, _)) =
        (ticket(&tickets, &after, &stranger), ticket(&tickets, &after, &device(&task())));
    assert!(
        !is_real
            && decoy.0[..33] == real.0[..33]
            && decoy.0[33..] != [0; 48]
            && stranger.redeem(&decoy).is_err()
    );
    let mut damaged = tickets.to_bytes();
    damaged[100] ^= 1;
    assert!(Tickets::parse(&damaged).is_err());
}
