//! Two aggregators and their devices, which move on whenever the collector calls.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hushsum_client::mark::Marks;
use hushsum_client::{AggregatorLink, Notice, RoundStatus, Status};
use hushsum_core::keys::{Credentials, SecretKey};
use hushsum_core::link::{Exchange, PACKET_SIZE, Request, Upload};
use hushsum_core::wire::Digest;
use hushsum_engine::kernel::Kernels;
use hushsum_engine::round::message::{MemberList, Message, SealedShare};
use hushsum_engine::round::record::{Phase, RoundRecord};
use hushsum_engine::round::{Device, Layout, Plan, Published, Round, Task, Update};
use hushsum_engine::tensor::{Tensor, Tensors};
use parking_lot::Mutex;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::mishaps::Collapse;
use crate::Error;
use crate::node::wire::Wire;
use crate::node::{Node, Roster, Served, Settings};
use crate::store::{Blob, Damage, Scope, Sqlite};

pub const DEVICES: usize = 7;
pub const MINIMUM: usize = 3;
pub const CAP: usize = 4;

/// A training that takes more between two rounds' openings, or more rounds, has hung.
const MOST_CALLS: usize = 90;
const MOST_ROUNDS: usize = 60;

pub fn key(index: usize) -> SecretKey {
    SecretKey::from_bytes([index as u8 + 1; 32])
}

pub fn weights(value: impl Fn(usize) -> f32) -> Tensors {
    Tensors::from([("w".into(), Tensor::new(&[60], &Vec::from_iter((0..60).map(value))).unwrap())])
}

pub struct Deployment {
    seed: u64,
    pub task: Task,
    pub rng: ChaCha8Rng,
    pub clock: Arc<AtomicU64>,
    folder: tempfile::TempDir,
    keys: Vec<Credentials>,
    leader: Option<Arc<Node>>,
    wire: Wire,
    /// Every round that the leader was asked to open.
    rounds: BTreeMap<u32, Round>,
    /// The lists of held rounds that some aggregator has accepted. One that was only sealed has had no sum.
    accepted: Vec<MemberList>,
    /// Frames that have yet to reach the leader.
    air: Vec<Vec<u8>>,
    calls: usize,
    last_opening: usize,
    pub mishaps: Vec<String>,
    /// What the collector has said.
    pub troubles: Vec<String>,
    pub has_flipped: bool,
    /// What is to happen to the collector, once it has stopped.
    pub collapse: Option<Collapse>,
    pub damaged_files: Vec<PathBuf>,
    /// The released rounds that the leader's store has lost, and the first round after that.
    pub forgotten: Vec<(u32, u32)>,
    /// The one aggregator whose marks may go back with its store.
    pub careless: usize,
}

impl Drop for Deployment {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("seed {} has met {:?}, and said {:?}", self.seed, self.mishaps, self.troubles);
        }
    }
}

impl Deployment {
    pub fn new(seed: u64) -> Self {
        let (mut rng, aggregators) =
            (ChaCha8Rng::seed_from_u64(seed), [key(100).public(), key(101).public()]);
        let mut plan = Plan {
            clip: Some(1.0),
            norm_bound: rng.random_bool(0.3).then_some(1.5),
            max_rounds: Some(CAP as u32),
            ..Plan::new(MINIMUM as u32, 100)
        };
        if seed % 2 == 1 && plan.norm_bound.is_none() {
            // The first scale is far too fine, so that a round is repeated.
            (plan.clip, plan.self_scaling) = (None, true);
            plan.peaks.observe(&weights(|_| 1e-9)).unwrap();
        }
        let layout = Layout::of(&weights(|_| 0.0)).unwrap();
        let mut deployment = Self {
            seed,
            task: plan.task(layout, &aggregators, key(102).public(), &mut rng).unwrap(),
            careless: rng.random_range(0..4),
            rng,
            clock: Arc::new(AtomicU64::new(1 << 40)),
            folder: tempfile::tempdir().unwrap(),
            keys: (0..DEVICES).map(|index| key(index).credentials(&aggregators).unwrap()).collect(),
            leader: None,
            wire: Wire::new(seed),
            rounds: BTreeMap::new(),
            accepted: Vec::new(),
            air: Vec::new(),
            calls: 0,
            last_opening: 0,
            mishaps: Vec::new(),
            troubles: Vec::new(),
            has_flipped: false,
            collapse: None,
            damaged_files: Vec::new(),
            forgotten: Vec::new(),
        };
        deployment.start().unwrap();
        deployment
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn stop(&mut self) {
        (self.leader, self.wire.0.lock().other) = (None, None);
    }

    pub fn start(&mut self) -> Result<(), Error> {
        let roster = String::from_iter(
            (0..DEVICES).map(|device| hex::encode(key(device).public().0) + "\n"),
        );
        let start = |index: usize| {
            let (store, clock) =
                (Sqlite::open(&self.path(&format!("store{index}")))?, self.clock.clone());
            let settings = Settings {
                keep: Duration::ZERO,
                poll: Duration::ZERO,
                partial_reports: 20,
                marks: self.path(&format!("marks{index}")),
                marks_trouble: None,
                left_behind: Vec::new(),
            };
            let now = move || clock.load(Ordering::Relaxed);
            let node =
                Node::new(Box::new(store), key(100 + index), settings, Kernels::default(), now);
            node.serve(vec![(
                node.role(self.task.clone()).unwrap(),
                self.wire.hosts(index),
                Roster::parse(&roster).unwrap(),
            )])?;
            Ok::<_, Error>(Some(Arc::new(node)))
        };
        let nodes = (start(0)?, start(1)?);
        (self.leader, self.wire.0.lock().other) = nodes;
        Ok(())
    }

    pub fn node(&self, index: usize) -> (Arc<Node>, Arc<Served>) {
        let node = if index == 0 { self.leader.clone() } else { self.wire.0.lock().other.clone() }
            .unwrap();
        (node.clone(), node.tasks()[0].clone())
    }

    /// The devices in each round's sum. No round may have two.
    pub fn sums(&self) -> BTreeMap<u32, BTreeSet<usize>> {
        let mut sums = BTreeMap::new();
        for (list, ids) in &self.wire.0.lock().released {
            if self.task.plain_shape().is_held() && !self.accepted.contains(list) {
                continue;
            }
            let devices = (0..DEVICES).filter(|&device| ids.contains(&self.keys[device].id()));
            assert!(
                sums.insert(list.round, devices.collect()).is_none(),
                "round {} has two sums",
                list.round
            );
        }
        sums
    }

    /// Devices send the same again in a repeat, so the round before it must have had no sum.
    pub fn repeats_a_sum(&self) -> bool {
        self.rounds.values().any(|round| {
            round.brief().attempt != 0
                && self.accepted.iter().any(|list| list.round == round.number() - 1)
        })
    }

    pub fn next_round(&self) -> u32 {
        self.rounds.last_key_value().map_or(0, |(last, _)| last + 1)
    }

    pub fn forgotten_and_later_rounds_on_one_model(&self) -> Vec<(u32, u32)> {
        let (sums, model) = (self.sums(), |round: u32| self.rounds[&round].model());
        let pairs = self
            .forgotten
            .iter()
            .flat_map(|&(round, next)| sums.range(next..).map(move |(&later, _)| (round, later)));
        pairs.filter(|&(round, later)| model(round) == model(later)).collect()
    }

    /// What the servers' own threads and the devices do between two calls. They tell nobody of errors.
    fn move_on(&mut self) {
        self.clock.fetch_add(1, Ordering::Relaxed);
        let (leader, served) = self.node(0);
        let live = leader.store.read().and_then(|records| records.live_rounds(served.id));
        let is_idle = self.air.is_empty();
        for RoundRecord { round, phase, .. } in live.into_iter().flatten().map(|live| live.record) {
            if phase != Phase::Open || !is_idle {
                continue;
            }
            let model = || {
                let stored = leader.store.read().ok()?.blob(served.id, round.number(), Blob::Model);
                stored.ok()??.into_bytes(Damage::Model).ok()
            };
            for device in 0..DEVICES {
                if self.rng.random_bool(0.5)
                    && model().is_some_and(|model| Digest::of(&model) == round.model())
                {
                    self.report(device, &round);
                }
            }
        }
        let arrived = self.rng.random_range(0..10).min(self.air.len());
        self.air.drain(..arrived).for_each(|frame| _ = deliver(&leader, &frame));
        match self.rng.random_range(0..6) {
            0..2 => _ = leader.settle(&served),
            2..4 => _ = self.node(self.calls % 2).0.tidy(),
            _ => (),
        }
    }

    fn report(&mut self, device: usize, round: &Round) {
        let (tensors, keys) = (weights(|place| f32::from(place == device)), &self.keys[device]);
        let mut update = Update::new(round.model(), &tensors);
        (update.options.segment_size, update.options.clock) = (128, self.calls as u64);
        let sender = Device::new(Credentials::from_bytes(keys.expose()).unwrap());
        let report =
            sender.report(&self.task, round, &update, &Kernels::default(), &mut self.rng).unwrap();
        let (buffer, packet) = (&mut [0; 1024], &mut [0; PACKET_SIZE]);
        let mut upload = Upload::new(keys, buffer);
        assert_eq!(upload.write(&report.bytes), Ok(report.bytes.len()));
        upload.end();
        let len = upload.transmit(packet).unwrap().unwrap();
        let Some(answer) = deliver(&self.node(0).0, &packet[..len]) else { return };
        _ = upload.receive(&answer);
        while let Ok(Some(len)) = upload.transmit(packet) {
            self.air.push(packet[..len].into());
        }
    }
}

fn deliver(leader: &Node, packet: &[u8]) -> Option<Vec<u8>> {
    let senders = [Node::sender(&Request::peek(packet).unwrap()).unwrap()];
    leader
        .transact(Scope::Senders(&senders), |transaction| leader.take(transaction, packet))
        .ok()?
}

/// The collector's way to one aggregator.
pub struct Way(pub Arc<Mutex<Deployment>>, pub usize);

impl Way {
    /// As over HTTP, the aggregator sends its bytes unseen.
    fn sealed(&self, round: &Round, of: Blob) -> Result<SealedShare, hushsum_client::Error> {
        let (mut share, mut bytes) =
            (self.call(|node, served| node.share(served, round.number(), of))?, Vec::new());
        share.source.read_to_end(&mut bytes).unwrap();
        SealedShare::from_bytes(&bytes).map_err(|_| hushsum_client::Error::DamagedShare)
    }

    fn call<T>(
        &self,
        request: impl FnOnce(&Arc<Node>, &Arc<Served>) -> Result<T, crate::Error>,
    ) -> Result<T, hushsum_client::Error> {
        let mut deployment = self.0.lock();
        deployment.calls += 1;
        let is_hung = deployment.calls > deployment.last_opening + MOST_CALLS
            || deployment.rounds.len() > MOST_ROUNDS;
        assert!(
            !is_hung,
            "the training hangs: {:?}",
            deployment.node(0).0.status(&deployment.node(0).1)
        );
        deployment.tempt_fate()?;
        deployment.move_on();
        let (node, served) = deployment.node(self.1);
        Ok(request(&node, &served)?)
    }
}

impl AggregatorLink for Way {
    fn name(&self) -> &str {
        ["the leader", "aggregator 1"][self.1]
    }

    fn status(&self) -> Result<Status, hushsum_client::Error> {
        self.call(|node, served| node.status(served))
    }

    fn round(&self, number: u32) -> Result<RoundStatus, hushsum_client::Error> {
        self.call(|node, served| node.round_status(served, number))
    }

    fn marks(&self, shown: Marks) -> Result<Marks, hushsum_client::Error> {
        self.call(|node, served| node.show_marks(served, shown, false))
    }

    fn open(
        &self,
        round: &Round,
        model: Option<Published>,
        seconds: u32,
    ) -> Result<(), hushsum_client::Error> {
        let model = model.map(Published::into_bytes).unwrap_or_default();
        self.call(|node, served| node.open(served, round, seconds, &mut &model[..]))?;
        let deployment = &mut *self.0.lock();
        deployment.rounds.insert(round.number(), round.clone());
        deployment.last_opening = deployment.calls;
        Ok(())
    }

    fn close(&self, number: u32, _: u32) -> Result<(), hushsum_client::Error> {
        self.call(|node, served| node.close(served, number).map(drop))
    }

    fn abandon(&self, number: u32) -> Result<(), hushsum_client::Error> {
        self.call(|node, served| node.abandon(served, number))
    }

    fn tallies(&self, round: &Round) -> Result<SealedShare, hushsum_client::Error> {
        self.sealed(round, Blob::Tallies)
    }

    fn accept(&self, number: u32) -> Result<(), hushsum_client::Error> {
        let phase = self.call(|node, served| {
            node.accept(served, number)?;
            Ok(node.store.read()?.round(served.id, number)?.map(|round| round.record.phase))
        })?;
        let Some(Phase::Released(list)) = phase else { panic!("round {number} is {phase:?}") };
        self.0.lock().accepted.push(list);
        Ok(())
    }

    fn share(&self, round: &Round) -> Result<SealedShare, hushsum_client::Error> {
        self.sealed(round, Blob::Share)
    }

    fn announce(&self, notice: &Notice, model: Published) -> Result<(), hushsum_client::Error> {
        let bytes = model.into_bytes();
        self.call(|node, served| node.announce(served, notice, &mut &bytes[..]))
    }
}
