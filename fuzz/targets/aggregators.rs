//! Two aggregators under any sequence of good, damaged, repeated and forged messages.
//!
//! Device `i` reports a 1 in place `i`. So a sum must be exactly the devices that were told
//! "stored" and that both aggregators know, and no round may be released over two lists.

#![no_main]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use hushsum_core::keys::{PairKey, SecretKey};
use hushsum_core::link::{Answer, Frame, Handle, Request};
use hushsum_core::report::{Binding, Header, Reply, Tag};
use hushsum_core::wire::Digest;
use hushsum_engine::round::message::{Member, MemberList, Members};
use hushsum_engine::round::record::{DeviceRecord, Phase};
use hushsum_engine::round::{Device, Layout, Plan, Round, Schedule, Simulation, Task, Update};
use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_fuzz::{Damage, Hosts, pick};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

/// The first five are on both rosters, the sixth only on the leader's, and the last on none.
const DEVICES: usize = 7;
const KNOWN: [usize; 2] = [6, 5];
const LIMITS: std::ops::RangeInclusive<usize> = 2..=4;
const VALUES: usize = 40;
const SEGMENT: usize = 64;

#[derive(Arbitrary, Debug)]
enum Step {
    Open,
    /// A device makes a report, which is sent only by later steps.
    Make {
        device: u8,
        round: u8,
        clock: u8,
    },
    Body {
        report: u8,
        damage: Damage,
    },
    Begin {
        report: u8,
        damage: Damage,
    },
    Frame {
        report: u8,
        index: u8,
        damage: Damage,
    },
    Poll {
        device: u8,
        damage: Damage,
    },
    Fetch {
        device: u8,
        round: u8,
        offset: u64,
        len: u32,
    },
    Settle {
        round: u8,
    },
    Close {
        round: u8,
    },
    Abandon {
        round: u8,
    },
    /// A hostile leader asks the other aggregator for a share over any reports that it has seen.
    Forge {
        round: u8,
        reports: Vec<u8>,
        sorted: bool,
        tag: Damage,
        extra: Option<u8>,
    },
}

struct Fixture {
    hosts: Hosts,
    task: Task,
    devices: Vec<(Device, [PairKey; 2])>,
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let hosts = Hosts::default();
    let plan = Plan { clip: Some(1.0), ..Plan::new(*LIMITS.start() as u32, *LIMITS.end() as u32) };
    let device = |index| {
        let key = SecretKey::from_bytes([index as u8 + 1; 32]);
        let pairs =
            hosts.aggregators.each_ref().map(|own| own.pair_with_device(&key.public()).unwrap());
        (Device::new(key.credentials(&hosts.public()).unwrap()), pairs)
    };
    let devices = (0..DEVICES).map(device).collect();
    Fixture { task: hosts.task(Layout::of(&one_hot(0)).unwrap(), &plan), hosts, devices }
});

fn one_hot(place: usize) -> Tensors {
    let values: [f32; VALUES] = std::array::from_fn(|i| f32::from(i == place));
    Tensors::from([("w".into(), Tensor::new(&[VALUES], &values).unwrap())])
}

#[derive(Clone)]
struct Made {
    device: usize,
    round: Round,
    bytes: Vec<u8>,
}

struct World {
    fleet: Simulation,
    nonces: ChaCha8Rng,
    rounds: Vec<Round>,
    made: Vec<Made>,
    /// The round and the device of each report that was acknowledged.
    stored: BTreeSet<(u32, usize)>,
    released: BTreeMap<u32, MemberList>,
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let mut world = World::new();
    steps.into_iter().take(100).for_each(|step| _ = world.take(step));
    world.rounds.clone().iter().for_each(|round| world.close(round));
});

impl World {
    fn new() -> Self {
        let mut fleet = FIXTURE.hosts.serve(&FIXTURE.task);
        for (index, server) in fleet.servers().iter_mut().enumerate() {
            for (device, pairs) in &FIXTURE.devices[..KNOWN[index]] {
                let record = DeviceRecord {
                    id: device.id(),
                    pair_key: pairs[index].clone(),
                    changes: vec![0],
                };
                server.devices.insert(record.id, record);
            }
        }
        let (rounds, nonces) =
            (vec![fleet.open(Digest([1; 32]), 0).unwrap()], ChaCha8Rng::seed_from_u64(0));
        Self {
            fleet,
            nonces,
            rounds,
            made: Vec::new(),
            stored: BTreeSet::new(),
            released: BTreeMap::new(),
        }
    }

    fn take(&mut self, step: Step) -> Option<()> {
        let round_of = |choice| pick(&self.rounds, choice).cloned();
        let made = |choice| pick(&self.made, choice).cloned();
        match step {
            Step::Open => self.rounds.push(self.fleet.open(Digest([1; 32]), 0).ok()?),
            Step::Make { device, round, clock } => {
                self.make(usize::from(device) % DEVICES, round_of(round)?, clock)
            }
            Step::Body { report, damage } => {
                let report = made(report)?;
                let sent = damage.to(&report.bytes);
                let (is_whole, reply) = (sent == report.bytes, self.fleet.upload(sent).unwrap());
                assert!(is_whole || !matches!(reply, Reply::Stored | Reply::Counted));
                self.note(&report, reply);
            }
            Step::Begin { report, damage } => {
                let report = made(report)?;
                let request = Request::Begin { header: report.bytes.first_chunk()?, asked: 0 };
                let reply = self.send(report.device, request, damage)?;
                self.note(&report, reply);
            }
            Step::Frame { report, index, damage } => {
                let (report, index) = (made(report)?, u32::from(index % 3));
                let (header, segments) = report.bytes.split_first_chunk()?;
                let handle = Handle::of(&FIXTURE.devices[report.device].1[0], header);
                let tagged = segments.chunks(SEGMENT + Tag::LEN).nth(index as usize)?;
                let frame = Frame { handle, index, asks: true, tagged };
                let reply = self.send(report.device, Request::Frame(frame), damage)?;
                self.note(&report, reply);
            }
            Step::Poll { device, damage } => {
                let (index, layout) =
                    (usize::from(device) % DEVICES, FIXTURE.task.fields().layout.prefix());
                let device = FIXTURE.devices[index].0.id();
                self.send(index, Request::Poll { device, layout, nonce: [0; 16] }, damage);
            }
            Step::Fetch { device, round, offset, len } => {
                let (index, digest) = (usize::from(device) % DEVICES, round_of(round)?.digest());
                let device = FIXTURE.devices[index].0.id();
                self.send(
                    index,
                    Request::Fetch { device, nonce: [0; 16], digest, offset, len },
                    Damage::None,
                );
            }
            Step::Settle { round } => self.fleet.settle(&round_of(round)?).ok()?,
            Step::Close { round } => self.close(&round_of(round)?),
            Step::Abandon { round } => self.fleet.abandon(&round_of(round)?).ok()?,
            Step::Forge { round, reports, sorted, tag, extra } => {
                let mut reports = Vec::from_iter(reports.into_iter().take(8).filter_map(made));
                if sorted {
                    reports.sort_by_key(|report| FIXTURE.devices[report.device].0.id());
                }
                self.forge(&round_of(round)?, &reports, tag, extra);
            }
        }
        Some(())
    }

    fn make(&mut self, device: usize, round: Round, clock: u8) {
        let tensors = one_hot(device);
        let mut update = Update::new(round.model(), &tensors);
        (update.options.segment_size, update.options.clock) = (SEGMENT as u32, clock.into());
        let (sender, kernels) = (&FIXTURE.devices[device].0, self.fleet.kernels());
        let report = sender.report(&FIXTURE.task, &round, &update, kernels, &mut self.nonces);
        self.made.push(Made { device, round, bytes: report.unwrap().bytes });
    }

    /// Returns the answer, if it is a reply.
    fn send(&mut self, device: usize, request: Request<'_>, damage: Damage) -> Option<Reply> {
        let mut packet = vec![0; 180];
        let len = request.write(&FIXTURE.devices[device].1[0], &mut packet).unwrap();
        let mut sent = damage.to(&packet[..len]);
        // No tag covers whether a frame asks, and an answer that is not asked for would be missed.
        if sent.get(1) == Some(&3) {
            sent[1] = 4;
        }
        let answer = self.fleet.receive(&sent, Schedule::default()).ok()?.unwrap();
        assert!(sent == packet[..len] && device < KNOWN[0], "a forgery was answered");
        if let Answer::Reply(reply) = Answer::peek(&answer).unwrap() { Some(reply) } else { None }
    }

    fn note(&mut self, report: &Made, reply: Reply) {
        if matches!(reply, Reply::Stored | Reply::Counted) {
            self.stored.insert((report.round.number(), report.device));
        }
    }

    fn close(&mut self, round: &Round) {
        let is_due = |device: &usize| self.stored.contains(&(round.number(), *device));
        let expected = Vec::from_iter((0..KNOWN[1]).filter(is_due));
        let is_open = self.fleet.servers().iter().all(|server| {
            server.round(round.number()).is_ok_and(|stored| stored.record.phase == Phase::Open)
        });
        match self.fleet.close(round) {
            Ok(aggregate) => {
                let exact = (0..VALUES).map(|place| f64::from(expected.contains(&place)));
                assert!(aggregate.sum().unwrap()["w"].values().eq(exact));
                assert!(
                    aggregate.devices() as usize == expected.len()
                        && LIMITS.contains(&expected.len())
                );
            }
            Err(error) => assert!(!is_open || expected.len() < *LIMITS.start(), "{error}"),
        }
        self.check_one_list(round);
    }

    fn forge(&mut self, round: &Round, reports: &[Made], tag: Damage, extra: Option<u8>) {
        let member = |Made { device, round, bytes }: &Made| {
            let (nonce, (device, pairs)) =
                (Header::peek(bytes).unwrap().nonce, &FIXTURE.devices[*device]);
            let binding = Binding { task: FIXTURE.task.digest(), round: round.digest(), nonce };
            Member { device: device.id(), nonce, tag: binding.keys(&pairs[1], 1).admission_tag() }
        };
        let mut members = Vec::from_iter(reports.iter().map(member));
        let mut is_honest = extra.is_none();
        if let Some(Member { tag: Tag(first), .. }) = members.first_mut() {
            let forged = tag.to(first).try_into().unwrap_or(*first);
            is_honest &= std::mem::replace(first, forged) == forged;
        }
        is_honest &= LIMITS.contains(&members.len())
            && members.is_sorted_by(|a, b| a.device < b.device)
            && reports.iter().all(|report| report.round == *round && report.device < KNOWN[1]);

        let named =
            Vec::from_iter(members.iter().flat_map(|member| [member.device.0, member.nonce]));
        let count = members.len() as u32 + extra.map_or(0, |extra| u32::from(extra) + 1);
        let list =
            MemberList { round: round.number(), count, digest: Digest::of(named.as_flattened()) };
        let (batch, kernels) = (Members { round: list.round, members }, Default::default());
        let other = &mut self.fleet.servers()[1];
        if let Ok(step) = other.release(list, [Ok(batch)].into_iter(), &kernels) {
            assert!(is_honest || step.writes.is_empty());
            other.commit(step).unwrap();
        }
        self.check_one_list(round);
    }

    fn check_one_list(&mut self, round: &Round) {
        if let Some(share) = self.fleet.servers()[1]
            .round(round.number())
            .ok()
            .and_then(|stored| stored.share.as_ref())
        {
            assert_eq!(*self.released.entry(round.number()).or_insert(share.list), share.list);
        }
    }
}
