//! News, and fetching what they name.

use hushsum_core::Error as Refusal;
use hushsum_core::link::{Exchange, Fetch, PACKET_SIZE, Poll};
use hushsum_core::report::Draft;

use super::link::{Link, options};
use super::*;

fn model(byte: u8) -> Published {
    Published::new((0..1000u32).map(|i| byte.wrapping_add((i / 8) as u8)).collect())
}

#[test]
fn a_device_that_knows_only_its_keys_finds_the_task_the_round_and_the_model() {
    let mut rig = Rig::new(1, Plan::new(1, 2));
    let (device, mut link) = (rig.credentials(0), Link::new(1));
    (link.loss, link.mischief) = (0.2, 0.3);
    link.schedule = Schedule { clock: 7, poll_after: 8, seconds_left: 9 };
    assert_eq!(link.poll(&mut rig.fleet, &device).unwrap().round, None);

    let (round, fleet) = (rig.fleet.publish(model(1), &[5; 64]).unwrap(), &mut rig.fleet);
    let news = link.poll(fleet, &device).unwrap();
    let open = news.round.unwrap();
    assert_eq!((news.clock, news.poll_after, open.seconds_left), (7, 8, 9));
    assert_eq!((open.number, open.reply), (round.number(), None));
    let task = link.fetch(fleet, &device, news.task, 0..news.task_len.into()).unwrap();
    assert_eq!(task, fleet.task().bytes());
    assert_eq!(link.fetch(fleet, &device, open.digest, 0..open.len.into()).unwrap(), round.bytes());
    let pieces = [0..1, 1..1, 1..333, 333..open.model_len];
    let pieces = pieces.map(|range| link.fetch(fleet, &device, round.model(), range).unwrap());
    assert_eq!(pieces.concat(), model(1).bytes());

    assert_eq!(link.fetch(fleet, &device, round.model(), 990..1001), Err(Reply::Late));
    assert_eq!(link.fetch(fleet, &device, round.model(), u64::MAX - 1..u64::MAX), Err(Reply::Late));
    assert_eq!(link.fetch(fleet, &device, MODEL, 0..1), Err(Reply::Late));
    assert!(link.sent.iter().chain(&link.answers).all(|packet| packet.len() <= PACKET_SIZE));
    let in_the_clear = |window: &[u8]| window.iter().all(|&byte| byte == window[0] && byte != 0);
    assert!(!link.answers.concat().windows(8).any(in_the_clear));
}

#[test]
fn the_news_say_what_became_of_a_report() {
    let mut rig = Rig::new(2, Plan::new(1, 1));
    let round = rig.open();
    let reply = |rig: &mut Rig, device| {
        let device = rig.credentials(device);
        Link::new(1).poll(&mut rig.fleet, &device).unwrap().round.map(|open| open.reply)
    };
    rig.send_all([0], &round);
    assert_eq!(
        [reply(&mut rig, 0), reply(&mut rig, 1)],
        [Reply::Stored, Reply::Full].map(|r| Some(Some(r)))
    );
    rig.fleet.settle(&round).unwrap();
    assert_eq!(reply(&mut rig, 0), Some(Some(Reply::Counted)));
    rig.enroll_with(&[0, 1, 2]);
    assert_eq!(reply(&mut rig, 2), None, "it joined after the round opened");
}

#[test]
fn a_device_that_trained_from_the_previous_model_is_told_so_and_catches_up() {
    let mut rig = Rig::new(1, Plan::new(1, 2));
    let (device, mut link, task) = (rig.credentials(0), Link::new(1), rig.fleet.task().clone());
    let values: Vec<f32> = (0..VALUES).map(|i| f32::from(i == 0)).collect();
    let old = rig.fleet.publish(model(1), &[]).unwrap();
    rig.fleet.abandon(&old).unwrap();
    let new = rig.fleet.publish(model(2), &[]).unwrap();
    let mut send = |fleet: &mut Simulation, round: &Round| {
        link.report(fleet, (&device, round, options(round, 64, 0)), &values, 1024)
    };

    // By its own check, if it has the new round; otherwise by the leader.
    let stale = options(&old, 64, 0);
    let draft =
        Draft::new(&device, task.core(), task.layout().core(), &new, stale, &mut rand::rng());
    assert_eq!(draft.err(), Some(Refusal::WrongModel));
    assert_eq!(send(&mut rig.fleet, &old), Err(Reply::Late));
    let mixed_up = Round::new(new.number(), old.model(), 0, &[]).unwrap();
    assert_eq!(send(&mut rig.fleet, &mixed_up), Err(Reply::WrongModel));

    let open = Link::new(2).poll(&mut rig.fleet, &device).unwrap().round.unwrap();
    let fetched = Link::new(3).fetch(&mut rig.fleet, &device, open.digest, 0..open.len.into());
    assert_eq!(send(&mut rig.fleet, &Round::parse(fetched.unwrap()).unwrap()), Ok(()));
    assert_eq!(rig.close(&new), [0]);
}

#[test]
fn only_a_device_on_the_roster_gets_anything() {
    let mut rig = Rig::new(2, Plan::new(1, 2));
    rig.enroll_with(&[1, 2]);
    let (retired, stranger, task) =
        (rig.credentials(1), rig.credentials(2), rig.fleet.task().clone());
    let leader = &mut rig.fleet.servers[0];
    leader.commit(leader.aggregator.retire(&leader.task, &leader.devices[&retired.id()])).unwrap();
    let mut link = Link::new(1);
    assert_eq!(link.poll(&mut rig.fleet, &retired), Err(Reply::Refused));
    assert_eq!(link.fetch(&mut rig.fleet, &retired, task.digest(), 0..1), Err(Reply::Refused));

    let (old_refusal, mut byte) = (link.answers.last().unwrap().clone(), [0]);
    let poll = Poll::new(&retired, &task.layout().core(), &mut rand::rng()).unwrap();
    let mut again = Fetch::new(poll.caller(), task.digest(), 0, &mut byte);
    again.transmit(&mut [0; PACKET_SIZE]).unwrap();
    assert_eq!(again.receive(&old_refusal), Err(Refusal::Tag));

    let mut poll = Poll::new(&stranger, &task.layout().core(), &mut rand::rng()).unwrap();
    link.step(&mut rig.fleet, &mut poll);
    let ignored = rig.fleet.receive(link.sent.last().unwrap(), link.schedule);
    assert!(matches!(ignored, Err(Error::UnknownDevice(id)) if id == stranger.id()));

    let (device, other) =
        (rig.credentials(0), Layout::of(&[("v".into(), one_hot(0)["w"].clone())].into()).unwrap());
    let mut poll = Poll::new(&device, &other.core(), &mut rand::rng()).unwrap();
    assert_eq!(link.run(&mut rig.fleet, &mut poll), Err(Reply::UnknownTask));
}

#[test]
fn no_bit_of_a_packet_can_change_and_no_old_news_are_taken() {
    let mut rig = Rig::new(1, Plan::new(1, 2));
    let (round, device, mut link, task) =
        (rig.open(), rig.credentials(0), Link::new(1), rig.fleet.task().clone());
    link.poll(&mut rig.fleet, &device).unwrap();
    link.fetch(&mut rig.fleet, &device, task.digest(), 0..10).unwrap();
    let unfinished = &rig.report(0, &round)[..81 + 80];
    assert_eq!(rig.stream(&mut link, 0, unfinished), Err(Reply::BeginAgain));
    let variants = |packet: &[u8]| {
        let flip = |bit: usize| {
            Vec::from_iter(
                packet.iter().zip(0..).map(|(byte, i)| byte ^ u8::from(i == bit / 8) << (bit % 8)),
            )
        };
        let cuts = (0..packet.len()).map(|len| packet[..len].to_vec());
        Vec::from_iter((0..8 * packet.len()).map(flip).chain(cuts).chain([[packet, &[0]].concat()]))
    };
    assert_eq!(link.sent.len(), 4);
    for forged in link.sent.iter().flat_map(|packet| variants(packet)) {
        assert!(rig.fleet.receive(&forged, link.schedule).is_err(), "{forged:?}");
    }

    let (mut poll, packet) = (
        Poll::new(&device, &task.layout().core(), &mut rand::rng()).unwrap(),
        &mut [0; PACKET_SIZE],
    );
    let len = poll.transmit(packet).unwrap().unwrap();
    let answer = rig.fleet.receive(&packet[..len], link.schedule).unwrap().unwrap();
    for wrong in variants(&answer).iter().chain(&link.answers).chain([&packet[..len].to_vec()]) {
        assert!(poll.receive(wrong).is_err() && poll.outcome().is_none());
    }
    assert_eq!((poll.receive(&answer), poll.outcome()), (Ok(()), Some(Ok(()))));
}
