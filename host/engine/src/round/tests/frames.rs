//! Reports as frames.

use hushsum_core::Error as Refusal;
use hushsum_core::link::{Exchange, Frame, Handle, MAX_TRIES, PACKET_SIZE, Request, Upload};
use hushsum_core::report::Header;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::link::{Link, options};
use super::*;

/// Three devices stream random multiples of 1/1024, whose sum must be exact.
fn stream_three(link: &mut Link, values: usize, segment_size: u32, window: usize) {
    let tensors = |values: &[f32]| {
        Tensors::from([("w".into(), Tensor::new(&[values.len()], values).unwrap())])
    };
    let (rng, mut expected) = (&mut ChaCha8Rng::seed_from_u64(1), vec![0.0; values]);
    let layout = Layout::of(&tensors(&expected)).unwrap();
    let mut fleet = Simulation::new(layout, &Plan::new(3, 3), 2, Kernels::default()).unwrap();
    let keys = [(); 3].map(|()| SecretKey::random(rng));
    keys.iter().for_each(|key| fleet.enroll_key(&key.public()).unwrap());
    let round = fleet.open(MODEL, 0).unwrap();
    for key in keys {
        let device = key.credentials(fleet.task().fields().aggregators).unwrap();
        let update: Vec<f32> =
            (0..values).map(|_| rng.random_range(-1024..=1024) as f32 / 1024.0).collect();
        expected.iter_mut().zip(&update).for_each(|(sum, value)| *sum += value);
        let report = (&device, &round, options(&round, segment_size, 0));
        assert_eq!(link.report(&mut fleet, report, &update, window), Ok(()));
    }
    assert_eq!(fleet.close(&round).unwrap().sum().unwrap(), tensors(&expected));
}

#[test]
fn a_tenth_of_the_packets_lost_each_way_leaves_the_sum_exact() {
    let mut link = Link::new(1);
    link.loss = 0.1;
    stream_three(&mut link, 16_353, 128, 1024);
    let (frames, sent) = (3 * 512, link.sent.len());
    assert!(
        (frames * 11 / 10..frames * 13 / 10).contains(&sent),
        "only what was lost is resent: {sent}"
    );
    assert!(link.sent.iter().chain(&link.answers).all(|packet| packet.len() <= PACKET_SIZE));
}

#[test]
fn any_window_and_length_outlast_loss_replays_and_damage() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for seed in 0..150 {
        let mut link = Link::new(seed);
        (link.loss, link.mischief, link.packet_size) = (0.15, 0.3, 256);
        let segment_size = 64 * rng.random_range(1..=3);
        let window =
            (segment_size as usize + 16) * rng.random_range(1..40) + rng.random_range(0..80);
        // Some payloads end with a whole segment, and some with a single word.
        let values = 16 * rng.random_range(1..100) - rng.random_range(3..=5);
        stream_three(&mut link, values, segment_size, window);
    }
}

#[test]
fn frames_of_192_bytes_take_under_4_8_bytes_a_value() {
    let mut link = Link::new(1);
    link.packet_size = 221;
    stream_three(&mut link, 4800, 192, 1024);
    assert!(link.sent.iter().map(Vec::len).sum::<usize>() <= 3 * 4800 * 48 / 10);
}

#[test]
fn frames_may_come_in_any_order() {
    let mut rig = Rig::new(6, Plan::new(1, 6));
    let (round, rng) = (rig.open(), &mut ChaCha8Rng::seed_from_u64(3));
    for device in 0..6 {
        let (credentials, mut window, mut packet) =
            (rig.credentials(device), [0; 1024], [0; PACKET_SIZE]);
        let mut upload = Upload::new(&credentials, &mut window);
        upload.write(&rig.report(device, &round)).unwrap();
        upload.end();
        Link::new(0).step(&mut rig.fleet, &mut upload);
        let frames = std::iter::from_fn(|| {
            upload.transmit(&mut packet).unwrap().map(|len| packet[..len].to_vec())
        });
        let mut frames: Vec<_> = frames.collect();
        frames.shuffle(rng);
        assert_eq!(frames.len(), 3);
        frames.iter().for_each(|frame| _ = rig.fleet.receive(frame, Schedule::default()).unwrap());
    }
    assert_eq!(rig.close(&round), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn frames_far_ahead_of_a_gap_are_not_kept() {
    let tensors = Tensors::from([("w".into(), Tensor::new(&[20_000], &[0f32; 20_000]).unwrap())]);
    let mut fleet =
        Simulation::new(Layout::of(&tensors).unwrap(), &Plan::new(1, 1), 2, Kernels::default())
            .unwrap();
    let key = SecretKey::from_bytes([1; 32]);
    fleet.enroll_key(&key.public()).unwrap();
    let (round, pair) = (
        fleet.open(MODEL, 0).unwrap(),
        fleet.servers[0].devices.values().next().unwrap().pair_key.clone(),
    );
    let update = Update { options: options(&round, 64, 0), ..Update::new(MODEL, &tensors) };
    let device = Device::new(key.credentials(fleet.task().fields().aggregators).unwrap());
    let report = device
        .report(fleet.task(), &round, &update, fleet.kernels(), &mut rand::rng())
        .unwrap()
        .bytes;
    let (header, segments) = report.split_first_chunk().unwrap();

    let frame = |(index, tagged)| {
        Request::Frame(Frame { handle: Handle::of(&pair, header), index, asks: false, tagged })
    };
    let all_but_the_first = (0..).zip(segments.chunks(80)).skip(1).map(frame);
    for request in [Request::Begin { header, asked: 0 }].into_iter().chain(all_but_the_first) {
        let packet = &mut [0; PACKET_SIZE];
        let len = request.write(&pair, packet).unwrap();
        fleet.receive(&packet[..len], Schedule::default()).unwrap();
    }
    assert_eq!(fleet.servers[0].rounds[&1].partials[&device.id()].1.len(), 1023);
}

#[test]
fn a_device_that_reboots_ten_times_in_mid_report_is_counted_once() {
    let mut rig = Rig::new(1, Plan::new(1, 2));
    let (round, device, mut link) = (rig.open(), rig.credentials(0), Link::new(1));
    for reboots in 0..=10 {
        // The leader's clock even runs backwards.
        link.schedule.clock = 100 - reboots;
        let clock = link.poll(&mut rig.fleet, &device).unwrap().clock;
        let report = rig.report_at(0, &round, clock);
        let (len, outcome) = match reboots {
            10 => (report.len(), Ok(())),
            _ => (Header::LEN + 80 * (reboots as usize % 3), Err(Reply::BeginAgain)),
        };
        assert_eq!(rig.stream(&mut link, 0, &report[..len]), outcome);
        assert_eq!(
            rig.fleet.servers[0].handles.len(),
            usize::from(reboots < 10),
            "its quota is one"
        );
    }
    for packet in &link.sent {
        _ = rig.fleet.receive(packet, link.schedule);
    }
    assert_eq!(rig.close(&round), [0]);
}

#[test]
fn a_replayed_header_does_not_displace_a_later_report() {
    let mut rig = Rig::new(1, Plan::new(1, 2));
    let (round, device, mut link) = (rig.open(), rig.credentials(0), Link::new(1));
    for clock in [4, 5] {
        let abandoned = rig.report_at(0, &round, clock);
        assert_eq!(rig.stream(&mut link, 0, &abandoned[..Header::LEN]), Err(Reply::BeginAgain));
    }
    let (report, mut window, old) = (rig.report_at(0, &round, 6), [0; 80], link.sent.clone());
    let mut upload = Upload::new(&device, &mut window);
    link.write(&mut rig.fleet, &mut upload, &report[..200]);
    old.iter().for_each(|packet| _ = rig.fleet.receive(packet, link.schedule).unwrap());
    link.write(&mut rig.fleet, &mut upload, &report[200..]);
    upload.end();
    assert_eq!(link.run(&mut rig.fleet, &mut upload), Ok(()));
    assert_eq!(rig.close(&round), [0]);
}

#[test]
fn a_lost_acknowledgement_is_asked_for_again() {
    let mut rig = Rig::new(1, Plan::new(1, 2));
    let (round, device, mut link, mut window) =
        (rig.open(), rig.credentials(0), Link::new(1), [0; 1024]);
    let mut upload = Upload::new(&device, &mut window);
    upload.write(&rig.report(0, &round)).unwrap();
    upload.end();
    link.step(&mut rig.fleet, &mut upload);
    let packet = &mut [0; PACKET_SIZE];
    while let Some(len) = upload.transmit(packet).unwrap() {
        rig.fleet.receive(&packet[..len], link.schedule).unwrap();
    }
    assert_eq!((rig.fleet.reports(&round).unwrap(), upload.outcome()), (1, None));
    assert_eq!(link.run(&mut rig.fleet, &mut upload), Ok(()));

    let after_a_reboot = rig.report_at(0, &round, 9);
    assert_eq!(rig.stream(&mut link, 0, &after_a_reboot), Ok(()));
    assert_eq!(rig.close(&round), [0]);
}

#[test]
fn a_device_hears_why_its_upload_ended() {
    type Mishap = fn(&mut Rig, &Round);
    let forget: Mishap = |rig, _| {
        let leader = &mut rig.fleet.servers[0];
        leader.handles.clear();
        leader.rounds.values_mut().for_each(|stored| stored.partials.clear());
    };
    let damage: Mishap = |rig, _| {
        let partials = rig.fleet.servers[0]
            .rounds
            .values_mut()
            .flat_map(|stored| stored.partials.values_mut());
        partials
            .flat_map(|(_, segments)| segments.values_mut())
            .for_each(|segment| segment[0] ^= 1);
    };
    let cases: [(Mishap, _); 4] = [
        (forget, Reply::BeginAgain),
        (damage, Reply::BeginAgain),
        (|rig, round| rig.send_all([1], round), Reply::Full),
        (|rig, round| rig.fleet.abandon(round).unwrap(), Reply::Late),
    ];
    for (mishap, reply) in cases {
        let mut rig = Rig::new(2, Plan::new(1, 1));
        let (round, device, mut link, mut window) =
            (rig.open(), rig.credentials(0), Link::new(1), [0; 80]);
        let (report, mut upload) = (rig.report(0, &round), Upload::new(&device, &mut window));
        link.write(&mut rig.fleet, &mut upload, &report[..200]);
        mishap(&mut rig, &round);
        link.write(&mut rig.fleet, &mut upload, &report[200..]);
        upload.end();
        assert_eq!(link.run(&mut rig.fleet, &mut upload), Err(reply));
    }
}

#[test]
fn a_link_that_drops_every_frame_is_given_up_on_and_can_be_resumed() {
    let mut rig = Rig::new(1, Plan::new(1, 1));
    let (round, device, mut window) = (rig.open(), rig.credentials(0), [0; 1024]);
    let (mut upload, packet, mut link) =
        (Upload::new(&device, &mut window), &mut [0; PACKET_SIZE], Link::new(1));
    upload.write(&rig.report(0, &round)).unwrap();
    upload.end();
    for tries in 1..=MAX_TRIES {
        // The header is answered each time, but that is no progress.
        link.step(&mut rig.fleet, &mut upload);
        while upload.transmit(packet).unwrap().is_some() {}
        assert_eq!(
            upload.timeout(),
            if tries < MAX_TRIES { Ok(()) } else { Err(Refusal::NoAnswer) }
        );
    }
    assert_eq!(link.run(&mut rig.fleet, &mut upload), Ok(()));
}

#[test]
fn a_short_window_or_packet_is_an_error_that_loses_nothing() {
    let mut rig = Rig::new(1, Plan::new(1, 1));
    let (round, device, mut window) = (rig.open(), rig.credentials(0), [0; 1024]);
    let (report, mut link) = (rig.report(0, &round), Link::new(1));
    assert_eq!(
        Upload::new(&device, &mut window[..79]).write(&report),
        Err(Refusal::BufferTooSmall)
    );

    let mut upload = Upload::new(&device, &mut window);
    upload.write(&report).unwrap();
    upload.end();
    for _ in 0..2 {
        assert_eq!(upload.transmit(&mut [0; 92]), Err(Refusal::BufferTooSmall));
        link.step(&mut rig.fleet, &mut upload);
    }
    assert_eq!((upload.outcome(), link.sent.len()), (Some(Ok(())), 4));
}
