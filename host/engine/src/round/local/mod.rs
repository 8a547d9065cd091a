//! Every role in one process.

mod check;
mod packets;
pub(super) mod server;

use std::sync::atomic::{AtomicU64, Ordering};

use hushsum_core::keys::{DeviceId, PublicKey, SecretKey};
use hushsum_core::patch::Patches;
use hushsum_core::report::Reply;
use hushsum_core::wire::Digest;

use self::server::Server;
use super::budget::Turn;
use super::message::{BATCH, MemberList, Message};
use super::record::{Phase, Stage};
use super::{
    Aggregate, Aggregator, Collector, Device, Error, Fit, Kind, Layout, Plan, Published, Question,
    Report, Round, Schedule, Task, Update,
};
use crate::kernel::Kernels;
use crate::mpc::norm::Dealer;
use crate::paillier;

/// Bodies are summed once this many bytes or reports wait, while they are still in the cache.
const BACKLOG: (usize, usize) = (2 << 20, 1024);

/// The aggregators, the dealer and the collector of one task, with fresh keys and their records in
/// memory. They run the real protocol, and every message between them passes through its bytes.
pub struct Simulation {
    pub(super) servers: Vec<Server>,
    task: Task,
    pub(super) collector: Collector,
    dealer: Dealer,
    kernels: Kernels,
    wire: Wire,
    /// The scales that the training has come to.
    training: Question,
}

/// What [`Simulation::send`] did.
#[derive(Clone)]
#[non_exhaustive]
pub struct Sent {
    /// The size of the report.
    pub size: u64,
    /// How many values of each tensor were clipped.
    pub clipped: Vec<u64>,
}

impl std::fmt::Debug for Sent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sent").field("size", &self.size).finish_non_exhaustive()
    }
}

impl Simulation {
    /// Makes the keys and the task for 2 to 4 `aggregators`.
    pub fn new(
        layout: Layout,
        plan: &Plan,
        aggregators: u8,
        kernels: Kernels,
    ) -> Result<Self, Error> {
        Self::start(layout, plan, (aggregators, None), kernels)
    }

    /// The same for one aggregator, and a collector that has this Paillier `key`.
    ///
    /// ```
    /// # use hushsum_engine as hushsum;
    /// use hushsum::kernel::Kernels;
    /// use hushsum::paillier::PrivateKey;
    /// use hushsum::round::{Digest, Layout, Plan, Simulation, Update};
    /// use hushsum::tensor::{Tensor, Tensors};
    ///
    /// let update = Tensors::from([("w".into(), Tensor::new(&[2], &[0.5f32, -0.25])?)]);
    /// let key = PrivateKey::generate(2048, &mut hushsum::rand::rng())?;
    /// let mut fleet = Simulation::with_paillier(Layout::of(&update)?, &Plan::new(1, 10), key, Kernels::default())?;
    ///
    /// let (worker, model) = (fleet.enroll()?, Digest::of(b"the model"));
    /// let round = fleet.open(model, 0)?;
    /// fleet.send(&worker, &round, &Update::new(model, &update))?;
    /// assert_eq!(fleet.close(&round)?.sum()?, update);
    /// # Ok::<(), hushsum::round::Error>(())
    /// ```
    pub fn with_paillier(
        layout: Layout,
        plan: &Plan,
        key: paillier::PrivateKey,
        kernels: Kernels,
    ) -> Result<Self, Error> {
        let plan = Plan { paillier: Some(key.public().clone()), ..plan.clone() };
        Self::start(layout, &plan, (1, Some(key)), kernels)
    }

    fn start(
        layout: Layout,
        plan: &Plan,
        (aggregators, paillier): (u8, Option<paillier::PrivateKey>),
        kernels: Kernels,
    ) -> Result<Self, Error> {
        let rng = &mut rand::rng();
        let keys: Vec<_> = (0..aggregators).map(|_| SecretKey::random(rng)).collect();
        let (public, collector) =
            (keys.iter().map(SecretKey::public).collect::<Vec<_>>(), SecretKey::random(rng));
        let task = plan.task(layout, &public, collector.public(), rng)?;
        Self::with_keys(Collector::with_keys(task, collector, paillier)?, keys, kernels)
    }

    /// Serves the task of a `collector`, with the keys of its `aggregators`, in order.
    pub fn with_keys(
        collector: Collector,
        aggregators: Vec<SecretKey>,
        kernels: Kernels,
    ) -> Result<Self, Error> {
        let task = collector.task().clone();
        if !aggregators.iter().map(SecretKey::public).eq(task.fields().aggregators.iter().copied())
        {
            return Err(Error::WrongKey);
        }
        let servers =
            aggregators.into_iter().map(|key| Aggregator::new(task.clone(), key).map(Server::new));
        let servers = servers.collect::<Result<_, _>>()?;
        let dealer = Dealer::new(&mut rand::rng());
        let training = Question::train(&task, task.fields().max_devices);
        Ok(Self { servers, task, collector, dealer, kernels, wire: Wire::default(), training })
    }

    /// The task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The aggregators, for a fuzzer to play a hostile leader.
    #[cfg(fuzzing)]
    pub fn servers(&mut self) -> &mut [Server] {
        &mut self.servers
    }

    /// The kernels that all roles share.
    pub fn kernels(&self) -> &Kernels {
        &self.kernels
    }

    /// The bytes that have passed between the aggregators, the dealer and the collector.
    pub fn server_bytes(&self) -> u64 {
        self.wire.0.load(Ordering::Relaxed)
    }

    /// Provisions a new device, and puts it on every roster.
    pub fn enroll(&mut self) -> Result<Device, Error> {
        let key = SecretKey::random(&mut rand::rng());
        self.enroll_key(&key.public())?;
        Device::provision(&key, &self.task)
    }

    /// Puts a device that has its keys on every roster.
    pub fn enroll_key(&mut self, key: &PublicKey) -> Result<(), Error> {
        self.servers.iter_mut().try_for_each(|server| server.enroll(key))
    }

    /// Opens the next round on a `model` that devices can fetch, with `settings` for them.
    pub fn publish(&mut self, model: Published, settings: &[u8]) -> Result<Round, Error> {
        let round =
            self.open_with(&self.training.clone(), (model.digest(), model.patches()), 0, settings)?;
        let Server { models, rounds, .. } = &mut self.servers[0];
        models.retain(|number, _| rounds.contains_key(number));
        models.insert(round.number(), model);
        Ok(round)
    }

    /// Opens the next round of training, and forgets those that have ended.
    pub fn open(&mut self, model: Digest, shift: i8) -> Result<Round, Error> {
        self.open_with(&self.training.clone(), (model, None), shift, &[])
    }

    /// What the next round of training asks.
    pub fn training(&self) -> &Question {
        &self.training
    }

    /// Asks a `question`, and repeats its round until the scales fit. Each time, `report` has the devices
    /// [send](Self::send) their answers.
    pub fn ask<E: From<Error>>(
        &mut self,
        mut question: Question,
        model: Digest,
        mut report: impl FnMut(&mut Self, &Round) -> Result<(), E>,
    ) -> Result<Aggregate, E> {
        loop {
            let round = self.open_with(&question, (model, None), 0, &[])?;
            report(self, &round)?;
            question = match self.close(&round) {
                Err(Error::Misfit(fit)) => fit.repeat()?,
                outcome => return Ok(outcome?),
            };
        }
    }

    fn open_with(
        &mut self,
        question: &Question,
        (model, patches): (Digest, Option<Patches>),
        shift: i8,
        settings: &[u8],
    ) -> Result<Round, Error> {
        let number = self.servers[0].task.last_round.map_or(1, |last| last.saturating_add(1));
        let round = question.round(number, model, shift, settings)?.with_patches(patches)?;
        // The leader comes last, so that no report arrives before the others can vet it.
        self.servers.iter_mut().rev().try_for_each(|server| server.open(&round))?;
        self.servers.iter_mut().try_for_each(Server::forget_ended_rounds)?;
        Ok(round)
    }

    /// When the leader would let `device` take part in a round like this.
    pub fn turn(&self, device: &DeviceId, round: &Round) -> Result<Turn, Error> {
        Ok(self.servers[0].turns(round.kind())?(device))
    }

    /// Has `device` report `update`, and the leader take it. With a weight of 0 it abstains, and sends
    /// nothing.
    pub fn send(
        &mut self,
        device: &Device,
        round: &Round,
        update: &Update<'_>,
    ) -> Result<Sent, Error> {
        if update.abstains() {
            return Ok(Sent { size: 0, clipped: vec![0; self.task.layout().entries().len()] });
        }
        self.take(round, device.report(&self.task, round, update, &self.kernels, &mut rand::rng())?)
    }

    /// The same for a [hostile](Device::hostile_report) device.
    pub fn send_hostile(
        &mut self,
        device: &Device,
        round: &Round,
        update: &Update<'_>,
    ) -> Result<Sent, Error> {
        let rng = &mut rand::rng();
        self.take(round, device.hostile_report(&self.task, round, update, &self.kernels, rng)?)
    }

    fn take(&mut self, round: &Round, report: Report) -> Result<Sent, Error> {
        let sent = Sent { size: report.bytes.len() as u64, clipped: report.clipped };
        match self.upload(report.bytes)? {
            Reply::Stored | Reply::Counted => self.settle_backlog(round).map(|()| sent),
            refusal => Err(Error::Reply(refusal)),
        }
    }

    /// Settles, freezes, releases and collects a round. Below the minimum it stays open, and one whose scales
    /// do not [fit](Error::Misfit) is abandoned.
    pub fn close(&mut self, round: &Round) -> Result<Aggregate, Error> {
        self.settle(round)?;
        let list = self.freeze(round)?;
        // If another aggregator refuses, the leader can still abandon the round.
        (0..self.servers.len() as u8)
            .rev()
            .try_for_each(|aggregator| self.release(aggregator, list))?;
        if self.task.shape(round)?.is_held() {
            let refusal = match self.tallies(round) {
                Ok(fit) => {
                    if round.kind() == Kind::Train {
                        self.training = fit.next.clone().afresh();
                    }
                    fit.misfit.is_some().then(|| Error::Misfit(fit.into()))
                }
                Err(error) => Some(error),
            };
            if let Some(refusal) = refusal {
                return self.abandon(round).and(Err(refusal));
            }
            self.accept(round)?;
        }
        self.collect(round)
    }

    /// Has the collector fetch and read the tallies of a round that is [held](super::Shape::is_held).
    pub fn tallies(&self, round: &Round) -> Result<Fit, Error> {
        let fetch = |server: &Server| {
            self.wire.pass(server.round(round.number())?.tallies.as_ref().ok_or(Error::ShareSet)?)
        };
        let shares = self.servers.iter().map(fetch).collect::<Result<Vec<_>, _>>()?;
        self.collector.judge(round, &shares, &self.kernels)
    }

    /// Has every aggregator release the share that it holds.
    pub fn accept(&mut self, round: &Round) -> Result<(), Error> {
        self.servers.iter_mut().rev().try_for_each(|server| server.accept(round.number()))
    }

    /// Ends a round at every aggregator that has not released it.
    pub fn abandon(&mut self, round: &Round) -> Result<(), Error> {
        let outcomes: Vec<_> =
            self.servers.iter_mut().map(|server| server.abandon(round.number())).collect();
        outcomes.into_iter().collect()
    }

    /// Hands any bytes to the leader as a report.
    pub fn upload(&mut self, report: Vec<u8>) -> Result<Reply, Error> {
        self.servers[0].upload(report, &self.kernels)
    }

    /// Hands a device's packet to the leader, and returns the answer if there is one. That to a radio may be
    /// [several packets](hushsum_core::link::radio::packets). An error says why the packet was ignored.
    pub fn receive(&mut self, packet: &[u8], schedule: Schedule) -> Result<Option<Vec<u8>>, Error> {
        self.servers[0].receive(packet, schedule, &self.kernels)
    }

    /// How many complete reports the leader holds for a round, apart from those that were refused.
    pub fn reports(&self, round: &Round) -> Result<u32, Error> {
        Ok(self.servers[0].round(round.number())?.held())
    }

    /// The devices whose reports have failed a round's norm check, by rising id.
    pub fn rejected(&self, round: &Round) -> Result<Vec<DeviceId>, Error> {
        let reports = self.servers[0].round(round.number())?.reports.values();
        Ok(reports
            .filter(|report| report.stage == Stage::Rejected)
            .map(|report| report.device)
            .collect())
    }

    /// [Settles](Self::settle) a round if many reports wait.
    pub fn settle_backlog(&mut self, round: &Round) -> Result<(), Error> {
        let waiting = self.servers[0].round(round.number())?.bodies.len();
        let shape = self.task.shape(round)?;
        let is_many = match shape.is_checked() {
            true => waiting >= shape.reports_in_a_check(),
            false => waiting * shape.sum_len() >= BACKLOG.0 || waiting >= BACKLOG.1,
        };
        match is_many {
            true => self.settle(round),
            false => Ok(()),
        }
    }

    /// Has the other aggregators vet and check the stored reports, and the leader sum those that pass.
    pub fn settle(&mut self, round: &Round) -> Result<(), Error> {
        let (leader, others) = self.servers.split_first_mut().expect("a task has aggregators");
        loop {
            let (role, stored) = (leader.leader()?, leader.round(round.number())?);
            if stored.record.phase != Phase::Open {
                return Ok(());
            }
            let unvetted: Vec<_> =
                stored.waiting(Stage::Stored).map(|(report, _)| report).take(BATCH).collect();
            if unvetted.is_empty() {
                break;
            }
            let ask = |other: &Server| {
                let batch = role.members(&stored.record, &unvetted, other.aggregator.index())?;
                self.wire.pass(&other.vet(&self.wire.pass(&batch)?)?)
            };
            let mut verdicts = others.iter().map(ask).collect::<Result<Vec<_>, _>>()?;
            let turn = leader.turns(round.kind())?;
            for (verdict, report) in
                verdicts.iter_mut().flat_map(|it| it.0.iter_mut().zip(&unvetted))
            {
                *verdict &= turn(&report.device) == Turn::Now;
            }
            drop(turn);
            leader.commit(role.admit(&stored.record, &unvetted, &verdicts)?)?;
        }
        if self.task.shape(round)?.is_checked() {
            self.check(round.number())?;
        }
        self.servers[0].sum(round.number(), &self.kernels)
    }

    /// Has the leader fix the round's members.
    pub fn freeze(&mut self, round: &Round) -> Result<MemberList, Error> {
        let leader = &mut self.servers[0];
        let stored = leader.round(round.number())?;
        leader.commit(leader.leader()?.freeze(&stored.record, stored.reports.values())?)
    }

    /// Sends the members to one aggregator, which seals and stores its share.
    pub fn release(&mut self, aggregator: u8, list: MemberList) -> Result<(), Error> {
        let (leader, index) = (&self.servers[0], usize::from(aggregator));
        let server = self.servers.get(index).ok_or(Error::Inconsistent("no such aggregator"))?;
        let stored = leader.round(list.round)?;
        let summed: Vec<_> =
            stored.reports.values().filter(|report| report.stage == Stage::Summed).collect();
        let batches = summed.chunks(BATCH).map(|reports| {
            let batch = leader.leader()?.members(&stored.record, reports, aggregator)?;
            if index == 0 { Ok(batch) } else { self.wire.pass(&batch) }
        });
        let step = server.release(self.wire.pass(&list)?, batches, &self.kernels)?;
        self.servers[index].commit(step)
    }

    /// Has the collector fetch, open and add the released shares.
    pub fn collect(&self, round: &Round) -> Result<Aggregate, Error> {
        let fetch = |server: &Server| {
            let stored = server.round(round.number())?;
            let share =
                stored.share.as_ref().filter(|_| matches!(stored.record.phase, Phase::Released(_)));
            self.wire.pass(share.ok_or(Error::ShareSet)?)
        };
        let shares = self.servers.iter().map(fetch);
        self.collector.collect(round, &shares.collect::<Result<Vec<_>, _>>()?, &self.kernels)
    }
}

/// Stands in for the network, and counts its bytes.
#[derive(Default)]
struct Wire(AtomicU64);

impl Wire {
    fn pass<M: Message>(&self, message: &M) -> Result<M, Error> {
        let bytes = message.to_bytes();
        self.count(bytes.len());
        M::from_bytes(&bytes)
    }

    fn count(&self, bytes: usize) {
        self.0.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}
