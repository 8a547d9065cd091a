//! An aggregator whose records are in memory: it loads them, takes a step and commits the writes.

use std::collections::{BTreeMap, HashMap};

use hushsum_core::keys::{DeviceId, PublicKey};
use hushsum_core::link::Handle;
use hushsum_core::report::{Header, Reply};

use crate::kernel::{Kernels, SecretBytes};
use crate::round::budget::{Accounts, BOOK, Spending, Turn};
use crate::round::message::{MemberList, Members, SealedShare, Verdicts};
use crate::round::record::{
    DeviceRecord, PartialReport, PartialSum, ReportRecord, RoundRecord, Stage, Standing, Step,
    TaskRecord, VerdictShare, Write,
};
use crate::round::{Aggregator, Error, Kind, Leader, Published, Round};

pub struct Server {
    pub aggregator: Aggregator,
    pub task: TaskRecord,
    pub devices: HashMap<DeviceId, DeviceRecord>,
    pub rounds: BTreeMap<u32, StoredRound>,
    /// By the number of their round.
    pub models: HashMap<u32, Published>,
    pub handles: HashMap<Handle, (u32, DeviceId)>,
    /// Each device's account, and the book.
    rows: HashMap<DeviceId, Vec<u8>>,
    noise: Option<SecretBytes>,
}

pub struct StoredRound {
    pub record: RoundRecord,
    pub reports: BTreeMap<DeviceId, ReportRecord>,
    pub bodies: BTreeMap<DeviceId, Vec<u8>>,
    /// Each with its segments.
    pub partials: HashMap<DeviceId, (PartialReport, BTreeMap<u32, Vec<u8>>)>,
    pub verdicts: HashMap<DeviceId, VerdictShare>,
    pub sum: Option<PartialSum>,
    pub share: Option<SealedShare>,
    pub tallies: Option<SealedShare>,
    refused: usize,
}

impl StoredRound {
    fn new(record: RoundRecord) -> Self {
        let (reports, bodies, partials, verdicts) = Default::default();
        Self {
            record,
            reports,
            bodies,
            partials,
            verdicts,
            sum: None,
            share: None,
            tallies: None,
            refused: 0,
        }
    }

    /// How many reports are not refused.
    pub fn held(&self) -> u32 {
        (self.reports.len() - self.refused) as u32
    }

    pub fn standing(&self, device: &DeviceId) -> Standing<'_> {
        let partial = self.partials.get(device).map(|(partial, _)| partial);
        Standing {
            round: &self.record,
            report: self.reports.get(device),
            partial,
            held: self.held(),
        }
    }

    /// The reports at `stage` that still have their bodies.
    pub fn waiting(&self, stage: Stage) -> impl Iterator<Item = (&ReportRecord, &[u8])> {
        let all = self.bodies.iter().map(|(device, body)| (&self.reports[device], body.as_slice()));
        all.filter(move |(report, _)| report.stage == stage)
    }
}

impl Server {
    pub fn new(aggregator: Aggregator) -> Self {
        Self {
            aggregator,
            task: TaskRecord::default(),
            devices: HashMap::new(),
            rounds: BTreeMap::new(),
            models: HashMap::new(),
            handles: HashMap::new(),
            rows: HashMap::new(),
            noise: None,
        }
    }

    fn accounts(&self) -> Result<Option<Accounts>, Error> {
        Accounts::read(self.aggregator.task(), &self.task, self.row(&BOOK))
    }

    fn row(&self, id: &DeviceId) -> Option<&[u8]> {
        self.rows.get(id).map(Vec::as_slice)
    }

    /// Says when each device can take part in a round of this `kind`.
    pub fn turns(&self, kind: Kind) -> Result<impl Fn(&DeviceId) -> Turn, Error> {
        let accounts = self.accounts()?;
        Ok(move |id: &DeviceId| {
            accounts.as_ref().map_or(Turn::Now, |accounts| accounts.turn(kind, self.row(id)))
        })
    }

    pub fn leader(&self) -> Result<Leader<'_>, Error> {
        Leader::new(&self.aggregator).ok_or(Error::WrongKey)
    }

    pub fn round(&self, number: u32) -> Result<&StoredRound, Error> {
        self.rounds.get(&number).ok_or(Error::UnknownRound(number))
    }

    pub fn enroll(&mut self, key: &PublicKey) -> Result<(), Error> {
        self.commit(self.aggregator.enroll(
            &self.task,
            key,
            self.devices.get(&DeviceId::of(key)),
        )?)
    }

    pub fn open(&mut self, round: &Round) -> Result<(), Error> {
        let record = |number| self.rounds.get(&number).map(|stored| &stored.record);
        let (known, previous) = (record(round.number()), record(round.number().wrapping_sub(1)));
        let step = self.aggregator.open(&self.task, round, known, previous)?;
        if let Some(accounts) = self.accounts()? {
            let roster = self.devices.keys().map(|id| Ok::<_, Error>(self.rows.get(id).cloned()));
            accounts.check_opening(round.kind(), roster)?;
        }
        self.commit(step)
    }

    pub fn accept(&mut self, number: u32) -> Result<(), Error> {
        let stored = self.round(number)?;
        self.commit(self.aggregator.accept(&self.task, &stored.record, stored.tallies.is_some())?)
    }

    pub fn abandon(&mut self, number: u32) -> Result<(), Error> {
        self.commit(self.aggregator.abandon(&self.task, &self.round(number)?.record)?)
    }

    pub fn forget_ended_rounds(&mut self) -> Result<(), Error> {
        let steps =
            self.rounds.values().filter_map(|stored| self.aggregator.forget(&stored.record).ok());
        steps.collect::<Vec<_>>().into_iter().try_for_each(|step| self.commit(step))
    }

    pub fn upload(&mut self, bytes: Vec<u8>, kernels: &Kernels) -> Result<Reply, Error> {
        let Ok(Header { round, device, .. }) = Header::peek(&bytes) else {
            return Ok(Reply::BeginAgain);
        };
        let (leader, known) =
            (self.leader()?, self.rounds.get(&round).map(|stored| &stored.record));
        let upload = leader.upload(&bytes, known, self.devices.get(&device));
        match upload.and_then(|upload| upload.verify(bytes, kernels)) {
            Ok(report) => {
                let Standing { round, report: earlier, held, .. } =
                    self.round(round)?.standing(&device);
                self.commit(leader.store(round, report, earlier, held)?)
            }
            Err(reply) => Ok(reply),
        }
    }

    /// Sums the reports that are ready. The sum is moved and not copied, so a failing GPU loses it;
    /// the round then refuses to release.
    pub fn sum(&mut self, number: u32, kernels: &Kernels) -> Result<(), Error> {
        let stage = self.leader()?.stage_to_sum(&self.round(number)?.record)?;
        if self.round(number)?.waiting(stage).next().is_none() {
            return Ok(());
        }
        let partial = self.round_mut(number)?.sum.take();
        let stored = self.round(number)?;
        let ready: Vec<_> = stored.waiting(stage).collect();
        self.commit(self.leader()?.sum(
            &stored.record,
            &ready,
            |id| self.devices.get(id),
            partial,
            kernels,
        )?)
    }

    pub fn vet(&self, batch: &Members) -> Result<Verdicts, Error> {
        let round = &self.round(batch.round)?.record;
        let turn = self.turns(round.round.kind())?;
        self.aggregator
            .vet(round, batch, |id| self.devices.get(id).filter(|_| turn(id) == Turn::Now))
    }

    /// The step that releases the share over `list`, whose members come in `batches`.
    pub fn release(
        &self,
        list: MemberList,
        batches: impl Iterator<Item = Result<Members, Error>>,
        kernels: &Kernels,
    ) -> Result<Step, Error> {
        let stored = self.round(list.round)?;
        let Some(release) = self.aggregator.release(&stored.record, list)? else {
            return Ok(Step::unchanged(()));
        };
        let (kind, accounts) = (stored.record.round.kind(), self.accounts()?);
        let spend = |accounts| Spending::new(accounts, kind, self.noise.as_deref());
        let mut release = release.spending(accounts.clone().map(spend).transpose()?);
        for batch in batches {
            release = release.add(&batch?, |id| self.devices.get(id), kernels)?;
        }
        let Step { mut writes, output } =
            release.finish(&self.task, &stored.record, &stored.sum, &mut rand::rng())?;
        if let Some((charge, accounts)) = output.zip(accounts) {
            let charged = |&id| {
                Ok((id, accounts.charged(kind, self.row(&id)).ok_or(Error::NotAdmitted(id))?))
            };
            let rows = charge
                .members
                .iter()
                .map(charged)
                .chain([charge.book(&accounts).map(|book| (BOOK, book))]);
            writes.push(Write::Accounts(rows.collect::<Result<_, _>>()?));
            writes.extend(charge.state.map(Write::Noise));
        }
        Ok(Step { writes, output: () })
    }

    pub fn commit<T>(&mut self, step: Step<T>) -> Result<T, Error> {
        step.writes.into_iter().try_for_each(|write| self.write(write))?;
        Ok(step.output)
    }

    fn write(&mut self, write: Write) -> Result<(), Error> {
        match write {
            Write::Task(task) => self.task = task,
            Write::Device(device) => _ = self.devices.insert(device.id, device),
            Write::Round(record) => match self.rounds.get_mut(&record.round.number()) {
                Some(stored) => stored.record = record,
                None => _ = self.rounds.insert(record.round.number(), StoredRound::new(record)),
            },
            Write::Report(report) => {
                let stored = self.round_mut(report.round)?;
                stored.refused += usize::from(report.stage.is_refused());
                stored.reports.insert(report.device, report);
            }
            Write::Body(round, device, bytes) => {
                _ = self.round_mut(round)?.bodies.insert(device, bytes)
            }
            Write::DropBody(round, device) => _ = self.round_mut(round)?.bodies.remove(&device),
            Write::Partial(partial) => {
                self.handles.insert(partial.handle, (partial.round, partial.device));
                let partials = &mut self.round_mut(partial.round)?.partials;
                let segments = partials.remove(&partial.device).map(|(_, segments)| segments);
                partials.insert(partial.device, (partial, segments.unwrap_or_default()));
            }
            Write::Segment(round, device, index, bytes) => {
                let partial = self.round_mut(round)?.partials.get_mut(&device);
                partial.ok_or(Error::UnknownHandle)?.1.insert(index, bytes);
            }
            Write::RepeatedNonce(..) => (),
            Write::Accounts(rows) => self.rows.extend(rows),
            Write::Noise(state) => self.noise = Some(state),
            Write::DropPartial(round, device) => {
                if let Some((partial, _)) = self.round_mut(round)?.partials.remove(&device) {
                    self.handles.remove(&partial.handle);
                }
            }
            Write::Verdict(share) => {
                _ = self.round_mut(share.round)?.verdicts.insert(share.device, share)
            }
            Write::Sum(round, sum) => self.round_mut(round)?.sum = Some(sum),
            Write::DropVectors(round) => {
                let stored = self.round_mut(round)?;
                (stored.bodies, stored.partials, stored.verdicts, stored.sum) = Default::default();
                self.handles.retain(|_, (of_round, _)| *of_round != round);
            }
            Write::DropRound(round) => _ = self.rounds.remove(&round),
            Write::Share(share) => _ = self.round_mut(share.list.round)?.share.insert(share),
            Write::Tallies(share) => _ = self.round_mut(share.list.round)?.tallies.insert(share),
            Write::DropShares(round) => {
                let stored = self.round_mut(round)?;
                (stored.share, stored.tallies) = (None, None);
            }
        }
        Ok(())
    }

    fn round_mut(&mut self, number: u32) -> Result<&mut StoredRound, Error> {
        self.rounds.get_mut(&number).ok_or(Error::UnknownRound(number))
    }
}
