//! The parts of a release, as jobs.

use hushsum_core::keys::DeviceId;
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::Phase;

use super::lease::PART;
use super::objects::Span;
use super::pending::Target;
use super::{Postgres, missing_row, rows};
use crate::store::{
    Board, Damage, Error, JobId, Lease, Progress, Records, Result, Scope, Store, TaskId,
    Transaction,
};

/// The kinds of a part's blobs.
const INPUT: i16 = 0;
const OUTPUT: i16 = 1;

impl Board for Postgres {
    fn post(&self, task: TaskId, round: u32, input: &[u8], most: u32) -> Result<Option<JobId>> {
        let (number, name) = (i64::from(round), Digest::of(input).0);
        let key: super::Params<'_> = &[&task.0, &PART, &number, &&name[..]];
        let find = "SELECT id FROM jobs WHERE task = $1 AND kind = $2 AND round = $3 AND name = $4";
        if let Some(known) = self.database.query(find, key)?.pop() {
            return Ok(Some(JobId(known.try_get(0)?)));
        }
        let count = "SELECT count(*) FROM jobs WHERE task = $1 AND kind = $2 AND round = $3";
        if self.reader().one(count, &key[..3])?.try_get::<_, i64>(0)? >= most.into() {
            return Ok(None);
        }
        let (input, open) = (self.stage(input)?, self.begin(0, Scope::Senders(&[]))?);
        let phase = open.round(task, round)?.map(|round| round.record.phase);
        if !matches!(phase, Some(Phase::Open | Phase::Frozen(_))) {
            return Ok(None);
        }
        let insert = "INSERT INTO jobs (task, kind, round, name) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        open.run(insert, key)?;
        let job = open.one(find, key)?.try_get(0)?;
        open.pending.borrow_mut().attach((task, round), Target::Blob(INPUT, job), input);
        Box::new(open).commit().map(|()| Some(JobId(job)))
    }

    fn take(&self, task: TaskId) -> Result<Option<(Box<dyn Lease + '_>, Vec<u8>)>> {
        let Some(lease) = self.leases.take_any("NOT done", &[&task.0, &PART])? else {
            return Ok(None);
        };
        let span = self.span(lease.job(), INPUT)?.ok_or(Error::LeaseLost)?;
        Ok(Some((lease, self.bytes(span)?)))
    }

    fn finish(&self, lease: &dyn Lease, outcome: Result<&[u8], DeviceId>) -> Result<()> {
        let output = outcome.ok().map(|bytes| self.stage(bytes)).transpose()?;
        let (open, JobId(job), refused) =
            (self.begin(0, Scope::Job(lease))?, lease.job(), outcome.err());
        let sql = "UPDATE jobs SET done = true, refused = $2 WHERE id = $1 RETURNING task, round";
        let row = open.one(sql, &[&job, &refused.as_ref().map(|device| &device.0[..])])?;
        if let Some(output) = output {
            let round = (TaskId(row.try_get("task")?), rows::count(&row, "round")?);
            open.pending.borrow_mut().attach(round, Target::Blob(OUTPUT, job), output);
        }
        Box::new(open).commit()
    }

    fn progress(&self, job: JobId) -> Result<Progress> {
        let Some(row) =
            self.database.query("SELECT done, refused FROM jobs WHERE id = $1", &[&job.0])?.pop()
        else {
            return Ok(Progress::Gone);
        };
        Ok(match (row.try_get("done")?, row.try_get::<_, Option<&[u8]>>("refused")?) {
            (false, _) => Progress::Pending,
            (true, Some(_)) => Progress::Done(Err(DeviceId(rows::array(&row, "refused")?))),
            (true, None) => match self.span(job, OUTPUT)? {
                Some(span) => Progress::Done(Ok(self.bytes(span)?)),
                None => Progress::Gone,
            },
        })
    }
}

impl Postgres {
    fn bytes(&self, span: Span) -> Result<Vec<u8>> {
        self.objects.read(&[span], |_| Damage::Sum)?.pop().ok_or_else(missing_row)
    }

    fn span(&self, JobId(job): JobId, kind: i16) -> Result<Option<Span>> {
        let sql = "SELECT object, start, len, checksum FROM blobs
                   WHERE (task, round) = (SELECT task, round FROM jobs WHERE id = $1) AND kind = $2 AND job = $1";
        self.database.query(sql, &[&job, &kind])?.first().map(rows::span).transpose()
    }
}
