//! Two aggregators on real stores, with seeded loss, repeats, reordering and restarts.
//!
//! Device `i` reports a 1 in place `i`, so a sum shows who was counted.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use hushsum_core::keys::Credentials;
use hushsum_core::link::{Answer, Exchange, PACKET_SIZE, Request, Upload};
use hushsum_core::report::{Header, Reply};
use hushsum_core::wire::Digest;
use hushsum_engine::round::message::{Message, Proposal, SealedShare};
use hushsum_engine::round::{Collector, Device, Layout, Plan, Round, Task, Update};
use hushsum_engine::tensor::{Tensor, Tensors};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::wire::{Pipe, Wire};
use super::*;
use crate::store::Sender;
use crate::store::tests::Place;

/// The other aggregator lacks the last one. In a checked task it has that one, which is hostile.
const DEVICES: usize = 7;
const MINIMUM: usize = 3;
const VALUES: usize = 60;
const SEGMENTS: usize = 4;
const MODEL: &[u8] = b"model";
const KEEP: Duration = Duration::from_secs(7200);

fn key(index: usize) -> SecretKey {
    SecretKey::from_bytes([index as u8 + 1; 32])
}

fn one_hot(place: usize) -> Tensors {
    let values: [f32; VALUES] = std::array::from_fn(|i| f32::from(i == place));
    Tensors::from([("w".into(), Tensor::new(&[VALUES], &values).unwrap())])
}

/// A report on its way.
struct Sending {
    device: usize,
    round: u32,
    bytes: Vec<u8>,
    upload: Upload<'static>,
    /// The frames that have reached the leader.
    arrived: BTreeSet<u32>,
}

struct World {
    places: [Place; 2],
    task: Task,
    keys: &'static [Credentials],
    leader: Option<Arc<Node>>,
    wire: Wire,
    clock: Arc<AtomicU64>,
    rng: ChaCha8Rng,
    rounds: Vec<Round>,
    sending: Vec<Sending>,
    /// Packets in the air, each with its report and whether it is for the leader.
    air: Vec<(usize, bool, Vec<u8>)>,
    /// The round and the device of each acknowledgement that the leader has sent.
    acknowledged: BTreeSet<(u32, usize)>,
    sums: BTreeMap<u32, Vec<usize>>,
}

impl World {
    fn new(seed: u64, is_checked: bool) -> Self {
        let (mut rng, aggregators) =
            (ChaCha8Rng::seed_from_u64(seed), [key(100).public(), key(101).public()]);
        let plan = Plan {
            clip: Some(1.0),
            norm_bound: is_checked.then_some(1.5),
            ..Plan::new(MINIMUM as u32, 100)
        };
        let task =
            plan.task(Layout::of(&one_hot(0)).unwrap(), &aggregators, key(102).public(), &mut rng);
        let mut world = Self {
            places: [Place::new(), Place::new()],
            task: task.unwrap(),
            keys: Vec::from_iter(
                (0..DEVICES).map(|index| key(index).credentials(&aggregators).unwrap()),
            )
            .leak(),
            leader: None,
            wire: Wire::new(seed),
            clock: Arc::new(AtomicU64::new(1 << 40)),
            rng,
            rounds: Vec::new(),
            sending: Vec::new(),
            air: Vec::new(),
            acknowledged: BTreeSet::new(),
            sums: BTreeMap::new(),
        };
        (0..2).for_each(|index| world.restart(index));
        world
    }

    fn restart(&mut self, index: usize) {
        let (wire, clock) = (self.wire.clone(), self.clock.clone());
        let slot = if index == 0 { &mut self.leader } else { &mut self.wire.0.lock().other };
        *slot = None;
        let store = self.places[index].open();
        let settings = Settings {
            keep: KEEP,
            poll: Duration::ZERO,
            partial_reports: 20,
            marks: PathBuf::from("nowhere"),
            marks_trouble: Some("it keeps none".into()),
            left_behind: Vec::new(),
        };
        let node = Node::new(store, key(100 + index), settings, Kernels::default(), move || {
            clock.load(Ordering::Relaxed)
        });
        let roster = String::from_iter(
            (0..if self.task.is_checked() { DEVICES } else { DEVICES - index })
                .map(|device| hex::encode(key(device).public().0) + "\n"),
        );
        let hosts = wire.hosts(index);
        node.serve(vec![(
            node.role(self.task.clone()).unwrap(),
            hosts,
            Roster::parse(&roster).unwrap(),
        )])
        .unwrap();
        *slot = Some(Arc::new(node));
    }

    /// The leader first.
    fn nodes(&self) -> [(Arc<Node>, Arc<Served>); 2] {
        [self.leader.clone(), self.wire.0.lock().other.clone()]
            .map(Option::unwrap)
            .map(|node| (node.clone(), node.tasks()[0].clone()))
    }

    fn open(&mut self) -> Result<(), Error> {
        let round = Round::new(self.rounds.len() as u32 + 1, Digest::of(MODEL), 0, &[])?;
        self.nodes()
            .iter()
            .rev()
            .try_for_each(|(node, served)| node.open(served, &round, 60, &mut { MODEL }))?;
        self.rounds.push(round);
        Ok(())
    }

    fn make(&mut self, device: usize, round: usize) {
        let (round, mut tensors) = (&self.rounds[round], one_hot(device));
        let is_hostile = self.task.is_checked() && device == DEVICES - 1;
        if is_hostile {
            tensors.insert("w".into(), Tensor::new(&[VALUES], &[1f32; VALUES]).unwrap());
        }
        let mut update = Update::new(round.model(), &tensors);
        (update.options.segment_size, update.options.clock) =
            (64, self.clock.fetch_add(1, Ordering::Relaxed));
        let sender = Device::new(Credentials::from_bytes(self.keys[device].expose()).unwrap());
        let make = if is_hostile { Device::hostile_report } else { Device::report };
        let bytes = make(&sender, &self.task, round, &update, &Kernels::default(), &mut self.rng)
            .unwrap()
            .bytes;
        let mut upload = Upload::new(&self.keys[device], vec![0; 1024].leak());
        assert_eq!(upload.write(&bytes), Ok(bytes.len()));
        upload.end();
        self.sending.push(Sending {
            device,
            round: round.number(),
            bytes,
            upload,
            arrived: BTreeSet::new(),
        });
    }

    fn transmit(&mut self, report: usize) {
        let (upload, packet, before) =
            (&mut self.sending[report].upload, &mut [0; PACKET_SIZE], self.air.len());
        while let Some(len) = upload.transmit(packet).unwrap() {
            self.air.push((report, true, packet[..len].into()));
        }
        if self.air.len() == before {
            _ = upload.timeout();
        }
    }

    fn deliver(&mut self, (report, is_for_leader, packet): (usize, bool, Vec<u8>)) {
        if !is_for_leader {
            _ = self.sending[report].upload.receive(&packet);
            return self.transmit(report);
        }
        let [(leader, _), _] = self.nodes();
        if let Ok(Request::Frame(frame)) = Request::peek(&packet) {
            self.sending[report].arrived.insert(frame.index);
        }
        let senders = [Node::sender(&Request::peek(&packet).unwrap()).unwrap()];
        if let Ok(Some(answer)) = leader
            .transact(Scope::Senders(&senders), |transaction| leader.take(transaction, &packet))
        {
            if let Ok(Answer::Reply(reply)) = Answer::peek(&answer) {
                self.note(report, reply);
            }
            self.air.push((report, false, answer));
        }
    }

    fn send_body(&mut self, report: usize) -> Reply {
        let ([(leader, _), _], bytes) = (self.nodes(), &self.sending[report].bytes);
        let reply = leader.begin_upload(bytes).unwrap().map(|(served, upload)| {
            let (header, mut intake, mut spool) =
                (*upload.header(), upload.in_pieces(), leader.store.spool());
            let first = intake.verify_next(&bytes[Header::LEN..][..200], &leader.kernels).unwrap();
            intake.verify_next(&bytes[Header::LEN + first..], &leader.kernels).unwrap();
            spool.push(bytes).unwrap();
            let (verified, body) = (intake.finish().unwrap(), spool.finish().unwrap());
            leader
                .transact(Scope::Senders(&[Sender::Device(header.device)]), |transaction| {
                    served.store(transaction, &header, verified, body)
                })
                .unwrap()
        });
        let (Ok(reply) | Err(reply)) = reply;
        self.note(report, reply);
        reply
    }

    fn note(&mut self, report: usize, reply: Reply) {
        if matches!(reply, Reply::Stored | Reply::Counted) {
            self.acknowledged.insert((self.sending[report].round, self.sending[report].device));
        }
    }

    fn due(&self, round: u32) -> Vec<usize> {
        (0..DEVICES - 1).filter(|&device| self.acknowledged.contains(&(round, device))).collect()
    }

    fn close(&mut self, round: &Round) -> Result<(), Error> {
        let (nodes, number) = (self.nodes(), round.number());
        nodes[0].0.close(&nodes[0].1, number)?;
        let shares = nodes.map(|(node, served)| {
            SealedShare::from_bytes(
                &node
                    .share(&served, number, crate::store::Blob::Share)
                    .unwrap()
                    .into_bytes(crate::store::Damage::Share)
                    .unwrap(),
            )
            .unwrap()
        });
        let sum = Collector::new(self.task.clone(), key(102))?
            .collect(round, &shares, &Kernels::default())?
            .sum()?;
        assert!(sum["w"].values().all(|count| count == 0.0 || count == 1.0));
        let counted = Vec::from_iter(
            (0..).zip(sum["w"].values()).filter(|(_, count)| *count == 1.0).map(|(place, _)| place),
        );
        // A report whose last frame to arrive did not ask is stored without an answer.
        let is_whole = |device| {
            self.sending.iter().any(|sent| {
                (sent.round, sent.device, sent.arrived.len()) == (number, device, SEGMENTS)
            })
        };
        let due = self.due(number);
        assert!(counted.len() >= MINIMUM && due.iter().all(|device| counted.contains(device)));
        assert!(
            counted
                .iter()
                .all(|&device| device < DEVICES - 1 && (due.contains(&device) || is_whole(device)))
        );
        assert_eq!(*self.sums.entry(number).or_insert(counted.clone()), counted);
        Ok(())
    }

    fn step(&mut self) {
        let (rounds, sending, air) = (self.rounds.len(), self.sending.len(), self.air.len());
        let mut recent =
            |len: usize, last: usize| self.rng.random_range(len.saturating_sub(last)..len.max(1));
        let (round, report, packet, device) =
            (recent(rounds, 2), recent(sending, 8), recent(air, 12), recent(DEVICES, DEVICES));
        match self.rng.random_range(0..400) {
            0..2 => _ = self.open(),
            2..8 => _ = self.close(&self.rounds[round].clone()),
            8 if self.rng.random_bool(0.3) => {
                let [(leader, served), _] = self.nodes();
                _ = leader.abandon(&served, round as u32 + 1);
            }
            9..13 => self.restart(device % 2),
            13..25 => {
                let [(leader, served), _] = self.nodes();
                _ = leader.settle(&served);
            }
            25..50 => self.make(device, round),
            50..56 if sending != 0 => _ = self.send_body(report),
            56..110 if sending != 0 => self.transmit(report),
            110..140 if air != 0 => _ = self.air.remove(packet),
            140..170 if air != 0 => self.deliver(self.air[packet].clone()),
            170.. if air != 0 => {
                let packet = self.air.remove(packet);
                self.deliver(packet);
            }
            _ => (),
        }
    }
}

#[test]
fn every_acknowledged_report_is_counted_once_or_its_device_can_learn_why_not() {
    run_worlds(false);
}

#[test]
fn wherever_a_check_breaks_no_device_gets_a_second_verdict_and_no_report_is_lost() {
    let (checks, judged) = run_worlds(true);
    assert!(judged > 50 && checks > judged + 50, "{checks} checks, of which {judged} were judged");
}

/// Returns how many checks began, and how many had their shares given out.
fn run_worlds(is_checked: bool) -> (usize, usize) {
    let (mut sums, mut by_frames, mut checks, mut judged) = (0, 0, 0, 0);
    for seed in 0..12 {
        let mut world = World::new(seed, is_checked);
        world.open().unwrap();
        world.wire.0.lock().loss = 0.25;
        (0..1200).for_each(|_| world.step());

        world.wire.0.lock().loss = 0.0;
        for round in world.rounds.clone() {
            let ([(leader, served), _], number) = (world.nodes(), round.number());
            match world.close(&round).as_ref().map_err(|error| error.code_and_status().0) {
                Ok(()) => sums += 1,
                Err("below-minimum") => {
                    assert!(world.due(number).len() < MINIMUM, "seed {seed}");
                    leader.abandon(&served, number).unwrap();
                }
                Err(code) => assert_eq!(code, "abandoned", "seed {seed}"),
            }
        }
        for report in 0..world.sending.len() {
            let Sending { device, round, ref upload, .. } = world.sending[report];
            by_frames += usize::from(upload.outcome() == Some(Ok(())));
            let is_in_sum = world.sums.get(&round).is_some_and(|sum| sum.contains(&device));
            match world.send_body(report) {
                Reply::Counted => assert!(is_in_sum, "seed {seed}"),
                reply => assert!(
                    !is_in_sum && matches!(reply, Reply::Late | Reply::Refused),
                    "seed {seed}"
                ),
            }
        }
        assert_eq!(world.nodes()[0].0.store.read().unwrap().partial_count().unwrap(), 0);
        let wire = world.wire.0.lock();
        checks += wire.checks;
        judged += HashSet::<&Digest>::from_iter(wire.revealed.values()).len();
    }
    assert!(
        sums > 20 && by_frames > 100,
        "{sums} sums and {by_frames} reports are too few to show much"
    );
    (checks, judged)
}

#[test]
fn what_is_old_is_cleared_and_its_round_numbers_stay_used() {
    let mut world = World::new(0, false);
    (0..2).for_each(|_| world.open().unwrap());
    for device in 0..MINIMUM {
        world.make(device, 0);
        world.send_body(device);
    }
    world.close(&world.rounds[0].clone()).unwrap();
    world.make(0, 1);
    world.transmit(MINIMUM);
    world.deliver(world.air[0].clone());

    let [(leader, served), _] = world.nodes();
    let after = |wait: Duration| {
        world.clock.fetch_add(wait.as_millis() as u64, Ordering::Relaxed);
        leader.tidy().unwrap();
        let status = leader.status(&served).unwrap();
        (leader.store.read().unwrap().partial_count().unwrap(), status.rounds.len(), status.roster)
    };
    let hour = Duration::from_secs(3600);
    assert_eq!([after(hour / 2), after(hour), after(hour)], [(1, 2, 7), (0, 2, 7), (0, 2, 7)]);
    leader.show_marks(&served, Marks { collected: Some(1), ..Marks::default() }, false).unwrap();
    assert_eq!(after(Duration::ZERO), (0, 1, 7));

    leader.serve(Vec::new()).unwrap();
    let (poll, packet) = (
        Request::Poll { device: world.keys[0].id(), layout: [0; 8], nonce: [0; 16] },
        &mut [0; PACKET_SIZE],
    );
    let len = poll.write(&key(100).pair_with_device(&key(0).public()).unwrap(), packet).unwrap();
    assert_eq!(
        Answer::peek(&leader.answer(&packet[..len]).unwrap()),
        Ok(Answer::Reply(Reply::UnknownTask))
    );
    assert_eq!([after(KEEP / 2), after(KEEP)], [(0, 1, 7), (0, 0, 0)]);

    drop((leader, served));
    world.restart(0);
    let [(leader, served), _] = world.nodes();
    for round in &world.rounds {
        assert_eq!(
            leader.open(&served, round, 1, &mut { MODEL }).unwrap_err().code_and_status().0,
            "round-conflict"
        );
    }
    assert_eq!(leader.status(&served).unwrap().roster, 7);
}

#[test]
fn a_verdict_that_was_given_out_is_remembered_across_a_restart() {
    let mut world = World::new(0, true);
    world.open().unwrap();
    world.make(0, 0);
    world.send_body(0);
    let [(leader, served), _] = world.nodes();
    while leader.settle(&served).unwrap() != 0 {}
    world.restart(1);

    let records = leader.store.read().unwrap();
    let report = records.report(served.id, 1, &world.keys[0].id()).unwrap().unwrap();
    let round = served.round(&*records, 1).unwrap().record;
    let members = served.leader().unwrap().members(&round, &[&report], 1).unwrap();
    let proposal = Proposal { task: world.task.digest(), matrix: [0; 32], members };
    let ([_, (other, served)], link) = (world.nodes(), &mut Pipe::broken());
    assert_eq!(
        other.follow(&served, &proposal, link).unwrap_err().code_and_status().0,
        "second-verdict"
    );
}
