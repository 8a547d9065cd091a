//! The writes of which a transaction can have thousands. They wait here, and go as one statement for each
//! table: rows before the next query, and long bytes and counts at the commit.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;

use hushsum_core::keys::DeviceId;
use hushsum_engine::round::record::{PartialReport, ReportRecord, Stage, VerdictShare};

use super::lease::LANE;
use super::objects::Span;
use super::{Open, Params, rows};
use crate::store::columns::{blob_kind, stage_number};
use crate::store::damage::verdict_checksum;
use crate::store::{Blob, Error, JobId, Result, Staged, StoredRound, TaskId};

pub type RoundKey = (TaskId, u32);

#[derive(Default)]
pub struct Pending {
    rows: HashMap<RoundKey, Rows>,
    attached: Vec<(RoundKey, Target, Staged)>,
    counts: HashMap<RoundKey, Counts>,
    /// The job whose lease the transaction is fenced by.
    pub job: Option<JobId>,
}

#[derive(Default)]
pub struct Rows {
    reports: BTreeMap<DeviceId, ReportRecord>,
    pub verdicts: BTreeMap<DeviceId, VerdictShare>,
    pub dropped_bodies: Vec<DeviceId>,
    /// These go first, so that a device can begin again.
    pub dropped_partials: Vec<DeviceId>,
    pub partials: BTreeMap<DeviceId, PartialReport>,
    pub segments: Vec<(DeviceId, u32, Vec<u8>)>,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    reports: u32,
    summed: u32,
    refused: u32,
    rejected: u32,
    pub partials: i64,
}

#[derive(Clone, Copy)]
pub enum Target {
    Body(DeviceId),
    /// Its kind and its job.
    Blob(i16, i64),
}

pub fn blob_key(blob: Blob) -> (i16, i64) {
    (blob_kind(blob), if let Blob::Sum(JobId(lane)) = blob { lane } else { 0 })
}

impl Pending {
    pub fn rows(&mut self, round: RoundKey) -> &mut Rows {
        self.rows.entry(round).or_default()
    }

    pub fn counts(&mut self, round: RoundKey) -> &mut Counts {
        self.counts.entry(round).or_default()
    }

    pub fn attach(&mut self, round: RoundKey, target: Target, bytes: Staged) {
        self.attached.push((round, target, bytes));
    }

    /// A report reaches each stage once, so its round counts it then.
    pub fn report(&mut self, task: TaskId, report: ReportRecord) {
        let counts = self.counts((task, report.round));
        match report.stage {
            Stage::Stored => counts.reports += 1,
            Stage::Summed => counts.summed += 1,
            Stage::Refused => counts.refused += 1,
            Stage::Rejected => counts.rejected += 1,
            Stage::Admitted | Stage::Checking | Stage::Checked => (),
        }
        self.rows((task, report.round)).reports.insert(report.device, report);
    }

    /// `round`, with this transaction's counts too.
    pub fn counted(&self, task: TaskId, round: StoredRound) -> StoredRound {
        let more =
            self.counts.get(&(task, round.record.round.number())).copied().unwrap_or_default();
        StoredRound {
            reports: round.reports + more.reports,
            summed: round.summed + more.summed,
            refused: round.refused + more.refused,
            rejected: round.rejected + more.rejected,
            ..round
        }
    }

    pub fn more_partials(&self) -> i64 {
        self.counts.values().map(|counts| counts.partials).sum()
    }
}

/// One field of each item, as the parameter of a statement.
fn column<'a, T: 'a, U>(
    items: impl IntoIterator<Item = &'a T>,
    field: impl Fn(&'a T) -> U,
) -> Vec<U> {
    items.into_iter().map(field).collect()
}

impl Open<'_> {
    /// `$1` and `$2` are the task and the round.
    fn in_round(&self, (task, round): RoundKey, sql: &str, params: Params<'_>) -> Result<()> {
        self.ask(sql, &[&[&task.0 as _, &i64::from(round) as _], params].concat()).map(drop)
    }

    pub(super) fn send_rows(&self) -> Result<()> {
        let pending = take(&mut self.pending.borrow_mut().rows);
        for (round, rows) in pending {
            self.send_reports(round, &rows)?;
            self.send_partials(round, &rows)?;
        }
        Ok(())
    }

    fn send_reports(
        &self,
        round: RoundKey,
        Rows { reports, verdicts, dropped_bodies, .. }: &Rows,
    ) -> Result<()> {
        if !reports.is_empty() {
            self.in_round(
                round,
                "INSERT INTO reports SELECT $1, $2, * FROM unnest($3::bytea[], $4::bytea[], $5::bytea[], $6::smallint[])
                 ON CONFLICT (task, round, device) DO UPDATE SET stage = excluded.stage",
                &[
                    &column(reports.keys(), |id| &id.0[..]),
                    &column(reports.values(), |report| &report.nonce[..]),
                    &column(reports.values(), |report| Vec::from_iter(report.tags.iter().flat_map(|tag| tag.0))),
                    &column(reports.values(), |report| stage_number(report.stage)),
                ],
            )?;
        }
        if !verdicts.is_empty() {
            self.in_round(
                round,
                "INSERT INTO verdicts SELECT $1, $2, * FROM unnest($3::bytea[], $4::bytea[], $5::boolean[], $6::boolean[], $7::bigint[])
                 ON CONFLICT (task, round, device) DO UPDATE
                 SET (name, share, revealed, checksum) = (excluded.name, excluded.share, excluded.revealed, excluded.checksum)",
                &[
                    &column(verdicts.keys(), |id| &id.0[..]),
                    &column(verdicts.values(), |verdict| &verdict.check.0[..]),
                    &column(verdicts.values(), |verdict| verdict.share),
                    &column(verdicts.values(), |verdict| verdict.is_revealed),
                    &column(verdicts.values(), |verdict| i64::from(verdict_checksum(verdict))),
                ],
            )?;
        }
        self.drop_rows("bodies", round, dropped_bodies)
    }

    fn send_partials(
        &self,
        round: RoundKey,
        Rows { dropped_partials, partials, segments, .. }: &Rows,
    ) -> Result<()> {
        self.drop_rows("partials", round, dropped_partials)?;
        self.drop_rows("segments", round, dropped_partials)?;
        if !partials.is_empty() {
            self.in_round(
                round,
                "INSERT INTO partials (task, round, touched, device, handle, header, clock, segments, missing, later, nonces)
                 SELECT $1, $2, $11, * FROM unnest(
                     $3::bytea[], $4::bytea[], $5::bytea[], $6::bigint[], $7::bigint[], $8::bigint[], $9::bytea[], $10::bytea[]
                 ) ON CONFLICT (device, task, round) DO UPDATE
                 SET (missing, later, touched, nonces) = (excluded.missing, excluded.later, excluded.touched, excluded.nonces)",
                &[
                    &column(partials.keys(), |id| &id.0[..]),
                    &column(partials.values(), |partial| &partial.handle.0[..]),
                    &column(partials.values(), |partial| &partial.header[..]),
                    &column(partials.values(), |partial| partial.clock.cast_signed()),
                    &column(partials.values(), |partial| i64::from(partial.segments)),
                    &column(partials.values(), |partial| i64::from(partial.missing)),
                    &column(partials.values(), |partial| {
                        Vec::from_iter(partial.later.iter().flat_map(|index| index.to_le_bytes()))
                    }),
&column(partials.values(), |partial| partial.nonces.as_flattened()),
                    &self.now,
                ],
            )?;
        }
        if !segments.is_empty() {
            self.in_round(
                round,
                "INSERT INTO segments SELECT $1, $2, * FROM unnest($3::bytea[], $4::bigint[], $5::bytea[])",
                &[
                    &column(segments, |(id, ..)| &id.0[..]),
                    &column(segments, |&(_, index, _)| i64::from(index)),
                    &column(segments, |(.., bytes)| &bytes[..]),
                ],
            )?;
        }
        Ok(())
    }

    fn drop_rows(&self, table: &str, round: RoundKey, ids: &[DeviceId]) -> Result<()> {
        let sql =
            format!("DELETE FROM {table} WHERE task = $1 AND round = $2 AND device = ANY ($3)");
        if ids.is_empty() { Ok(()) } else { self.in_round(round, &sql, &[&rows::ids(ids)]) }
    }

    /// Bodies are in the order of their ids, in which they will be read.
    pub(super) fn send_bytes(&self) -> Result<()> {
        let mut attached = take(&mut self.pending.borrow_mut().attached);
        if attached.is_empty() {
            return Ok(());
        }
        attached.sort_by_key(|&((task, round), target, _)| {
            (task.0, round, if let Target::Body(id) = target { Some(id) } else { None })
        });
        let (targets, staged): (Vec<_>, Vec<_>) =
            attached.into_iter().map(|(round, target, bytes)| ((round, target), bytes)).unzip();
        let spans = self.store.objects.pack(staged)?;
        let objects = Vec::from_iter(BTreeSet::from_iter(spans.iter().map(|span| span.object)));
        let keep = "UPDATE objects SET state = 1 WHERE id = ANY ($1) AND state = 0 RETURNING 1";
        if self.ask(keep, &[&objects])?.len() != objects.len() {
            return Err(Error::Failed("an object has waited too long for its commit".into()));
        }

        let mut bodies = HashMap::<_, Vec<_>>::new();
        for ((round, target), span) in targets.into_iter().zip(spans) {
            match target {
                Target::Body(id) => bodies.entry(round).or_default().push((id, span)),
                Target::Blob(kind, job) => self.in_round(
                    round,
                    "INSERT INTO blobs VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (task, round, kind, job)
                     DO UPDATE SET (object, start, len, checksum) = ($5, $6, $7, $8)",
                    &[&kind, &job, &span.object, &(span.start as i64), &(span.len as i64), &span.checksum.map(i64::from)],
                )?,
            }
        }
        bodies.into_iter().try_for_each(|(round, bodies)| self.send_bodies(round, &bodies))
    }

    fn send_bodies(&self, round: RoundKey, bodies: &[(DeviceId, Span)]) -> Result<()> {
        let (process, lane) = (
            &self.store.process[..],
            "SELECT id FROM jobs WHERE task = $1 AND round = $2 AND kind = $3 AND name = $4",
        );
        // Without the question, it would wait for whoever is summing the lane.
        let add_lane = format!(
            "INSERT INTO jobs (task, round, kind, name) SELECT $1, $2, $3, $4 WHERE NOT EXISTS ({lane})
             ON CONFLICT DO NOTHING"
        );
        self.in_round(round, &add_lane, &[&LANE, &process])?;
        self.in_round(
            round,
            &format!(
                "INSERT INTO bodies SELECT $1, $2, ({lane}), *
                 FROM unnest($5::bigint[], $6::bigint[], $7::bigint[], $8::bytea[], $9::bigint[])"
            ),
            &[
                &LANE,
                &process,
                &column(bodies, |(_, span)| span.object),
                &column(bodies, |(_, span)| span.start as i64),
                &column(bodies, |(_, span)| span.len as i64),
                &column(bodies, |(id, _)| &id.0[..]),
                &column(bodies, |(_, span)| span.checksum.map(i64::from)),
            ],
        )
    }

    pub(super) fn send_counts(&self) -> Result<()> {
        let Pending { counts, job, .. } = self.pending.take();
        for (round, Counts { reports, summed, refused, rejected, partials }) in counts {
            let [reports, summed, refused, rejected] =
                [reports, summed, refused, rejected].map(i64::from);
            self.in_round(
                round,
                "WITH added AS (
                     UPDATE tallies SET (reports, summed, refused, rejected, partials)
                         = (reports + $3, summed + $4, refused + $5, rejected + $6, partials + $7)
                     WHERE task = $1 AND round = $2 AND slot = (
                         SELECT slot FROM tallies WHERE task = $1 AND round = $2
                         ORDER BY random() LIMIT 1 FOR UPDATE SKIP LOCKED
                     ) RETURNING 1
                 ) INSERT INTO tallies (task, round, reports, summed, refused, rejected, partials)
                 SELECT $1, $2, $3, $4, $5, $6, $7 WHERE NOT EXISTS (SELECT FROM added)",
                &[&reports, &summed, &refused, &rejected, &partials],
            )?;
            if let Some(JobId(lane)) = job.filter(|_| summed != 0) {
                self.ask("UPDATE jobs SET summed = summed + $2 WHERE id = $1", &[&lane, &summed])?;
            }
        }
        Ok(())
    }
}
