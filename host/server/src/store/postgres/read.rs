//! The statements that read.

use std::collections::HashMap;

use hushsum_core::keys::DeviceId;
use hushsum_core::link::Handle;
use hushsum_engine::round::record::{
    DeviceRecord, PartialReport, ReportRecord, Stage, VerdictShare,
};
use tokio_postgres::Row;

use super::lease::{CLOSE, IS_HELD, LANE};
use super::objects::Span;
use super::pending::blob_key;
use super::senders::Senders;
use super::{Open, Params, rows};
use crate::store::columns::stage_number;
use crate::store::{
    Blob, BlobReader, Caller, Damage, JobId, Records, Result, StoredRound, StoredTask, TaskId,
};

/// Task `$1`'s rounds with their counts, as far as they are `wanted`.
fn rounds(wanted: &str) -> String {
    format!(
        "SELECT message, roster_version, phase, list, devices, deadline, seconds, lost, counts.*, EXISTS (
             SELECT FROM jobs WHERE task = $1 AND kind = {CLOSE} AND round = rounds.round
             AND {IS_HELD} OFFSET 0
         ) AS closing FROM rounds, LATERAL (
             SELECT coalesce(sum(reports), 0)::bigint AS reports, coalesce(sum(summed), 0)::bigint AS summed,
                    coalesce(sum(refused), 0)::bigint AS refused, coalesce(sum(rejected), 0)::bigint AS rejected
             FROM tallies WHERE task = $1 AND round = rounds.round
         ) AS counts WHERE task = $1 AND {wanted}"
    )
}

/// Every id is greater than no bytes.
fn start(after: &Option<DeviceId>) -> &[u8] {
    after.as_ref().map_or(&[], |id| &id.0)
}

impl Records for Open<'_> {
    /// The room is the database's and the bucket's to watch.
    fn has_room(&self, _: u64, _: u64) -> Result<bool> {
        Ok(true)
    }

    fn tasks(&self) -> Result<Vec<TaskId>> {
        self.all("SELECT id FROM tasks ORDER BY id", &[], |row| Ok(TaskId(row.try_get(0)?)))
    }

    fn task(&self, task: TaskId) -> Result<StoredTask> {
        rows::task(&self.one("SELECT * FROM tasks WHERE id = $1", &[&task.0])?)
    }

    fn mark(&self, task: TaskId, aggregator: u8) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT mark FROM marks WHERE lineage = (SELECT lineage FROM tasks WHERE id = $1) AND aggregator = $2";
        Ok(self.all(sql, &[&task.0, &i16::from(aggregator)], |row| Ok(row.try_get(0)?))?.pop())
    }

    fn accounts_of(&self, ids: &[DeviceId]) -> Result<Vec<(DeviceId, Vec<u8>)>> {
        let sql = "SELECT device, account FROM accounts WHERE device = ANY ($1)";
        self.all(sql, &[&rows::ids(ids)], |row| {
            Ok((DeviceId(rows::array(row, "device")?), row.try_get("account")?))
        })
    }

    fn device(&self, task: TaskId, id: &DeviceId) -> Result<Option<DeviceRecord>> {
        let Some(senders) = self.senders_with(id) else {
            return Ok(self.devices_of(task, &[*id])?.pop());
        };
        let load = || {
            Ok(self
                .devices_of(task, &senders.ids)?
                .into_iter()
                .map(|device| (device.id, device))
                .collect())
        };
        senders.devices.with(task, load, |devices| devices.get(id).cloned())
    }

    fn devices_of(&self, task: TaskId, ids: &[DeviceId]) -> Result<Vec<DeviceRecord>> {
        let sql = "SELECT id, pair_key, changes FROM devices WHERE task = $1 AND id = ANY ($2)";
        self.all(sql, &[&task.0, &rows::ids(ids)], rows::device)
    }

    fn devices(
        &self,
        task: TaskId,
        after: Option<DeviceId>,
        most: usize,
    ) -> Result<Vec<DeviceRecord>> {
        let sql = "SELECT id, pair_key, changes FROM devices WHERE task = $1 AND id > $2 ORDER BY id LIMIT $3";
        self.all(sql, &[&task.0, &start(&after), &(most as i64)], rows::device)
    }

    fn round(&self, task: TaskId, number: u32) -> Result<Option<StoredRound>> {
        let load = || {
            Ok(self.all(&rounds("round = $2"), &[&task.0, &i64::from(number)], rows::round)?.pop())
        };
        let round = match &self.senders {
            Some(senders) => senders.rounds.with((task, number), load, |round| round.clone()),
            None => load(),
        };
        Ok(round?.map(|round| self.pending.borrow().counted(task, round)))
    }

    fn live_rounds(&self, task: TaskId) -> Result<Vec<StoredRound>> {
        self.rounds(task, "ended IS NULL", &[&task.0])
    }

    fn ended_rounds(&self, task: TaskId, until: u64, most: usize) -> Result<Vec<StoredRound>> {
        let until = i64::try_from(until).unwrap_or(i64::MAX);
        self.rounds(
            task,
            "ended <= $2 ORDER BY ended DESC, round DESC LIMIT $3",
            &[&task.0, &until, &(most as i64)],
        )
    }

    fn caller(&self, task: TaskId, round: u32, device: &DeviceId) -> Result<Caller> {
        let sql = format!(
            "SELECT * FROM (SELECT) AS one LEFT JOIN ({}) AS round ON true
             LEFT JOIN (SELECT id, pair_key, changes FROM devices WHERE task = $1 AND id = $3) AS device ON true
             LEFT JOIN (SELECT device, nonce, tags, stage FROM reports WHERE task = $1 AND round = $2 AND device = $3)
             AS report ON true",
            rounds("round = $2")
        );
        let row = &self.one(&sql, &[&task.0, &i64::from(round), &&device.0[..]])?;
        Ok((
            rows::optional(row, "message", rows::round)?
                .map(|round| self.pending.borrow().counted(task, round)),
            rows::optional(row, "id", rows::device)?,
            rows::optional(row, "device", |row| rows::report(round, row))?,
        ))
    }

    fn report(&self, task: TaskId, round: u32, device: &DeviceId) -> Result<Option<ReportRecord>> {
        let Some(senders) = self.senders_with(device) else {
            return Ok(self.reports_of(task, round, &[*device])?.pop());
        };
        let load = || {
            Ok(self
                .reports_of(task, round, &senders.ids)?
                .into_iter()
                .map(|report| (report.device, report))
                .collect())
        };
        senders.reports.with((task, round), load, |reports| reports.get(device).cloned())
    }

    fn reports_of(&self, task: TaskId, round: u32, ids: &[DeviceId]) -> Result<Vec<ReportRecord>> {
        self.of_devices("device, nonce, tags, stage FROM reports", (task, round), ids, |row| {
            rows::report(round, row)
        })
    }

    fn reports(
        &self,
        task: TaskId,
        round: u32,
        stage: Stage,
        after: Option<DeviceId>,
        most: usize,
    ) -> Result<Vec<ReportRecord>> {
        let sql = "SELECT device, nonce, tags, stage FROM reports
                   WHERE task = $1 AND round = $2 AND device > $3 AND stage = $4 ORDER BY device LIMIT $5";
        let params: Params<'_> =
            &[&task.0, &i64::from(round), &start(&after), &stage_number(stage), &(most as i64)];
        self.all(sql, params, |row| rows::report(round, row))
    }

    fn waiting(
        &self,
        task: TaskId,
        round: u32,
        lane: JobId,
        most: usize,
    ) -> Result<Vec<ReportRecord>> {
        let sql = "SELECT device FROM bodies WHERE lane = $1 ORDER BY object LIMIT $2";
        let ids = self
            .all(sql, &[&lane.0, &(most as i64)], |row| rows::array(row, "device").map(DeviceId))?;
        let (places, mut reports) =
            (HashMap::<_, _>::from_iter(ids.iter().zip(0..)), self.reports_of(task, round, &ids)?);
        reports.sort_by_cached_key(|report| places.get(&report.device).copied());
        Ok(reports)
    }

    fn bodies(&self, task: TaskId, round: u32, ids: &[DeviceId]) -> Result<Option<Vec<Vec<u8>>>> {
        let place = |row: &Row| Ok((DeviceId(rows::array(row, "device")?), rows::span(row)?));
        let places = self.of_devices(
            "device, object, start, len, checksum FROM bodies",
            (task, round),
            ids,
            place,
        )?;
        let places = HashMap::<_, _>::from_iter(places);
        let spans = ids.iter().map(|id| places.get(id).copied()).collect::<Option<Vec<_>>>();
        spans
            .map(|spans| self.store.objects.read(&spans, |place| Damage::Report(ids[place])))
            .transpose()
    }

    fn lanes(&self, task: TaskId, round: u32) -> Result<Vec<(JobId, u32)>> {
        let sql = "SELECT id, summed FROM jobs WHERE task = $1 AND kind = $2 AND round = $3";
        self.all(sql, &[&task.0, &LANE, &i64::from(round)], |row| {
            Ok((JobId(row.try_get("id")?), rows::count(row, "summed")?))
        })
    }

    fn verdicts_of(&self, task: TaskId, round: u32, ids: &[DeviceId]) -> Result<Vec<VerdictShare>> {
        self.of_devices(
            "device, name, share, revealed, checksum FROM verdicts",
            (task, round),
            ids,
            |row| rows::verdict(round, row),
        )
    }

    fn partial(
        &self,
        task: TaskId,
        round: u32,
        device: &DeviceId,
    ) -> Result<Option<PartialReport>> {
        if let Some(senders) = self.senders_with(device) {
            return Ok(senders.partials.get(&((task, round), *device)).cloned());
        }
        let found =
            self.of_devices("* FROM partials", (task, round), &[*device], rows::partial)?.pop();
        Ok(found.map(|(_, partial)| partial))
    }

    fn partial_with(&self, handle: &Handle) -> Result<Option<(TaskId, PartialReport)>> {
        if let Some(senders) = &self.senders {
            let own = senders.partials.iter().find(|(_, partial)| partial.handle == *handle);
            if own.is_some() || senders.handles.contains(handle) {
                return Ok(own.map(|(&((task, _), _), partial)| (task, partial.clone())));
            }
        }
        let found = self.ask("SELECT * FROM partials WHERE handle = $1", &[&&handle.0[..]])?;
        let found = found.iter().map(rows::partial).collect::<Result<Vec<_>>>()?;
        Ok(found.into_iter().find(|(_, partial)| self.senders_with(&partial.device).is_none()))
    }

    fn partial_count(&self) -> Result<u64> {
        let sql = "SELECT coalesce(sum(partials), 0)::bigint FROM tasks, LATERAL (
                       SELECT round FROM rounds WHERE task = id AND ended IS NULL OFFSET 0
                   ) AS live, LATERAL (SELECT partials FROM tallies WHERE task = id AND round = live.round OFFSET 0) AS counts";
        let load = || Ok(self.one(sql, &[])?.try_get(0)?);
        let count = match &self.senders {
            Some(senders) => senders.partial_count.with((), load, |count| *count),
            None => load(),
        };
        Ok((count? + self.pending.borrow().more_partials()).max(0) as u64)
    }

    fn has_idle_partials(&self, until: u64) -> Result<bool> {
        Ok(!self
            .query("SELECT FROM partials WHERE touched <= $1 LIMIT 1", &[&(until as i64)])?
            .is_empty())
    }

    fn segments(&self, task: TaskId, partial: &PartialReport) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT bytes FROM segments WHERE task = $1 AND round = $2 AND device = $3 ORDER BY number";
        self.all(sql, &[&task.0, &i64::from(partial.round), &&partial.device.0[..]], |row| {
            Ok(row.try_get(0)?)
        })
    }

    fn blob_len(&self, task: TaskId, round: u32, blob: Blob) -> Result<Option<u64>> {
        Ok(self.span(task, round, blob)?.map(|span| span.len))
    }

    fn blob(&self, task: TaskId, round: u32, blob: Blob) -> Result<Option<BlobReader>> {
        Ok(self.span(task, round, blob)?.map(|span| {
            self.store
                .objects
                .reader(span, matches!(blob, Blob::Model | Blob::Notice | Blob::Latest))
        }))
    }
}

impl Open<'_> {
    fn senders_with(&self, id: &DeviceId) -> Option<&Senders> {
        self.senders.as_ref().filter(|senders| senders.has(id))
    }

    fn rounds(&self, task: TaskId, wanted: &str, params: Params<'_>) -> Result<Vec<StoredRound>> {
        let read = |row: &Row| Ok(self.pending.borrow().counted(task, rows::round(row)?));
        let mut rounds = self.all(&rounds(wanted), params, read)?;
        rounds.sort_by_key(|stored| stored.record.round.number());
        Ok(rounds)
    }

    fn of_devices<T>(
        &self,
        what: &str,
        (task, round): (TaskId, u32),
        ids: &[DeviceId],
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let sql = format!("SELECT {what} WHERE task = $1 AND round = $2 AND device = ANY ($3)");
        self.all(&sql, &[&task.0, &i64::from(round), &rows::ids(ids)], read)
    }

    fn span(&self, task: TaskId, round: u32, blob: Blob) -> Result<Option<Span>> {
        let sql = "SELECT object, start, len, checksum FROM blobs WHERE task = $1 AND round = $2 AND kind = $3 AND job = $4";
        let (kind, job) = blob_key(blob);
        Ok(self.all(sql, &[&task.0, &i64::from(round), &kind, &job], rows::span)?.pop())
    }
}
