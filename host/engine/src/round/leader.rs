//! What only the leader does: a report goes from stored to admitted to summed, and then the
//! round's members are frozen.

use std::borrow::Borrow;

use hushsum_core::keys::DeviceId;
use hushsum_core::report::{Header, Reply};
use hushsum_core::ring::Ring;

use super::aggregator::on_roster;
use super::message::{ListHasher, Member, MemberList, Members, Verdicts};
use super::record::{
    DeviceRecord, PartialSum, Phase, ReportRecord, RoundRecord, Stage, Step, Write,
};
use super::{Aggregator, Error, Shape, Task, Upload, VerifiedReport, body};
use crate::kernel::Kernels;

/// The further duties of a task's first [`Aggregator`].
#[derive(Clone, Copy, Debug)]
pub struct Leader<'a>(&'a Aggregator);

impl<'a> Leader<'a> {
    /// `None` unless `aggregator` is the first of its task.
    pub fn new(aggregator: &'a Aggregator) -> Option<Self> {
        (aggregator.index == 0).then_some(Self(aggregator))
    }

    pub(super) fn aggregator(self) -> &'a Aggregator {
        self.0
    }

    pub(super) fn task(self) -> &'a Task {
        &self.0.task
    }

    /// Checks the header at the `start` of a report, given the records that [`Header::peek`] names.
    pub fn upload(
        self,
        start: &[u8],
        round: Option<&RoundRecord>,
        device: Option<&DeviceRecord>,
    ) -> Result<Upload, Reply> {
        Upload::new(self.0, start, round, device)
    }

    /// The answer to a device, unless a report from it would be stored. A transport can ask as soon
    /// as it has an [`Upload`], and spare the device the rest. `earlier` is that device's report in
    /// the round, and `held` counts the round's reports that are not refused.
    pub fn answer(
        self,
        round: &RoundRecord,
        earlier: Option<&ReportRecord>,
        held: u32,
    ) -> Option<Reply> {
        match earlier.map(|earlier| earlier.stage) {
            _ if round.phase == Phase::Abandoned => Some(Reply::Late),
            Some(Stage::Summed) => Some(Reply::Counted),
            Some(Stage::Refused | Stage::Rejected) => Some(Reply::Refused),
            _ if round.phase != Phase::Open => Some(Reply::Late),
            Some(_) => Some(Reply::Stored),
            None => (held >= self.0.task.most_devices(round.round.kind())).then_some(Reply::Full),
        }
    }

    /// Keeps a device's first complete report, and otherwise gives the [`answer`](Self::answer).
    pub fn store(
        self,
        round: &RoundRecord,
        report: VerifiedReport,
        earlier: Option<&ReportRecord>,
        held: u32,
    ) -> Result<Step<Reply>, Error> {
        let VerifiedReport { record, bytes } = report;
        round.expect_number(record.round)?;
        if let Some(reply) = self.answer(round, earlier, held) {
            return Ok(Step::unchanged(reply));
        }
        let body = bytes.map(|bytes| Write::Body(record.round, record.device, bytes));
        let unfinished = Write::DropPartial(record.round, record.device);
        let writes = [Write::Report(record), unfinished].into_iter().chain(body).collect();
        Ok(Step { writes, output: Reply::Stored })
    }

    /// A batch of `reports` for aggregator number `to`, with its own tags only.
    pub fn members(
        self,
        round: &RoundRecord,
        reports: &[&ReportRecord],
        to: u8,
    ) -> Result<Members, Error> {
        let member = |report: &&ReportRecord| {
            round.expect_number(report.round)?;
            let tag = *report
                .tags
                .get(usize::from(to))
                .ok_or(Error::Inconsistent("no such aggregator"))?;
            Ok(Member { device: report.device, nonce: report.nonce, tag })
        };
        let members = reports.iter().map(member).collect::<Result<_, Error>>()?;
        Ok(Members { round: round.round.number(), members })
    }

    /// Admits the stored `reports` that every other aggregator accepts, and refuses the rest.
    pub fn admit(
        self,
        round: &RoundRecord,
        reports: &[&ReportRecord],
        verdicts: &[Verdicts],
    ) -> Result<Step, Error> {
        self.expect_verdicts(reports.len(), verdicts)?;
        expect_stage(round, reports.iter().copied(), Stage::Stored)?;
        let mut writes = Vec::new();
        for (i, report) in reports.iter().enumerate() {
            if verdicts.iter().all(|verdicts| verdicts.0[i]) {
                writes.push(report.moved_to(Stage::Admitted));
            } else {
                writes.extend([
                    report.moved_to(Stage::Refused),
                    Write::DropBody(report.round, report.device),
                ]);
            }
        }
        Ok(Step { writes, output: () })
    }

    /// The stage from which reports are summed: checked if `round` has a norm check, and else admitted.
    pub fn stage_to_sum(self, round: &RoundRecord) -> Result<Stage, Error> {
        Ok(if self.task().shape(&round.round)?.is_checked() {
            Stage::Checked
        } else {
            Stage::Admitted
        })
    }

    /// Adds reports at [that stage](Self::stage_to_sum), given with their bodies in the order of their
    /// ids, to one of the round's partial sums or to a new one. Only under Paillier are their `devices`
    /// looked up, and is a report refused here: for a ciphertext that is not valid.
    pub fn sum<'d>(
        self,
        round: &RoundRecord,
        reports: &[(&ReportRecord, &[u8])],
        devices: impl Fn(&DeviceId) -> Option<&'d DeviceRecord>,
        partial: Option<PartialSum>,
        kernels: &Kernels,
    ) -> Result<Step, Error> {
        expect_stage(round, reports.iter().map(|&(report, _)| report), self.stage_to_sum(round)?)?;
        let shape = &*self.task().shape(&round.round)?;
        let mut sum = partial.unwrap_or_else(|| shape.empty_sum());
        shape.expect_sum(&sum)?;
        let mut writes = Vec::new();
        for &(report, bytes) in reports {
            let (pieces, trailer) = payload(shape, report, bytes)?;
            let is_added = match shape.packing() {
                Some(packing) => {
                    let ciphertexts =
                        self.unmask(round, report, devices(&report.device), &pieces)?;
                    packing.add(&mut sum.bytes, &ciphertexts, kernels).is_ok()
                }
                None => {
                    let (vector, scalars) = sum.bytes.split_at_mut(shape.vector_len);
                    shape.add_pieces(vector, &pieces, kernels)?;
                    Ring::Z64.add(scalars, &trailer);
                    true
                }
            };
            sum.count = sum.count.saturating_add(is_added.into());
            writes.extend([
                report.moved_to(if is_added { Stage::Summed } else { Stage::Refused }),
                Write::DropBody(report.round, report.device),
            ]);
        }
        writes.push(Write::Sum(round.round.number(), sum));
        Ok(Step { writes, output: () })
    }

    /// The ciphertexts in the `pieces` of a worker's report.
    fn unmask(
        self,
        round: &RoundRecord,
        report: &ReportRecord,
        device: Option<&DeviceRecord>,
        pieces: &[&[u8]],
    ) -> Result<Vec<u8>, Error> {
        let device =
            on_roster(round, report.device, device).ok_or(Error::UnknownDevice(report.device))?;
        let seed = self.0.binding(round, report.nonce).keys(&device.pair_key, 0).vector_seed();
        // c = -(-(c + mask) + mask)
        let mut ciphertexts = pieces.concat();
        Ring::Z64.negate(&mut ciphertexts);
        seed.add_mask(Ring::Z64, 0, &mut ciphertexts);
        Ring::Z64.negate(&mut ciphertexts);
        Ok(ciphertexts)
    }

    /// Fixes the round's members as all its summed reports, among `reports` in the order of their
    /// ids. Below the minimum the round stays open. A repeat gives the same list.
    pub fn freeze(
        self,
        round: &RoundRecord,
        reports: impl IntoIterator<Item: Borrow<ReportRecord>>,
    ) -> Result<Step<MemberList>, Error> {
        let number = round.round.number();
        match round.phase {
            Phase::Open => (),
            Phase::Frozen(list) | Phase::Released(list) => return Ok(Step::unchanged(list)),
            Phase::Abandoned => return Err(Error::Abandoned(number)),
        }
        let mut hasher = ListHasher::default();
        for report in reports.into_iter().filter(|report| report.borrow().stage == Stage::Summed) {
            let report = report.borrow();
            round.expect_number(report.round)?;
            hasher.push(report.device, &report.nonce)?;
        }
        let list = hasher.finish(number);
        self.0.task.check_count(list.count)?;
        Ok(Step { writes: vec![round.moved_to(Phase::Frozen(list))], output: list })
    }

    pub(super) fn expect_others(self, count: usize) -> Result<(), Error> {
        let is_all = count + 1 == self.task().fields().aggregators.len();
        is_all.then_some(()).ok_or(Error::Inconsistent("each other aggregator must take part"))
    }

    pub(super) fn expect_verdicts(
        self,
        reports: usize,
        verdicts: &[Verdicts],
    ) -> Result<(), Error> {
        self.expect_others(verdicts.len())?;
        let is_each = verdicts.iter().all(|verdicts| verdicts.0.len() == reports);
        is_each
            .then_some(())
            .ok_or(Error::Inconsistent("an aggregator owes a verdict on each report"))
    }
}

/// Reports move on only in an open round, each from the right stage, and none twice in a step.
pub(super) fn expect_stage<'r>(
    round: &RoundRecord,
    reports: impl Iterator<Item = &'r ReportRecord>,
    stage: Stage,
) -> Result<(), Error> {
    round.expect_open()?;
    let mut last = None;
    for report in reports {
        round.expect_number(report.round)?;
        if report.stage != stage || last.replace(report.device) >= Some(report.device) {
            return Err(Error::Inconsistent(
                "reports must be at one stage, in the order of their ids",
            ));
        }
    }
    Ok(())
}

/// The pieces of a report's vector, and the rest of its payload.
pub(super) fn payload<'b>(
    shape: &Shape,
    report: &ReportRecord,
    bytes: &'b [u8],
) -> Result<(Vec<&'b [u8]>, Vec<u8>), Error> {
    let header = Header::peek(bytes)?;
    let geometry = shape.geometry(header.segment_size)?;
    match (header.device, header.nonce, bytes.len() as u64)
        == (report.device, report.nonce, geometry.report())
    {
        true => Ok(body::payload(bytes, geometry)),
        false => Err(Error::Inconsistent("the body of another report")),
    }
}
