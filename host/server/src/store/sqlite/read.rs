//! From rows to records.

use std::fs::File;
use std::io::{Cursor, ErrorKind};
use std::ops::Deref;

use hushsum_core::keys::{DeviceId, PairKey};
use hushsum_core::link::Handle;
use hushsum_core::report::Tag;
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::{
    DeviceRecord, PartialReport, ReportRecord, RoundRecord, Stage, TaskRecord, VerdictShare,
};
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Row};

use super::lease::LANE;
use super::{MAX_LOG, Open};
use crate::store::columns::{self, blob_kind, stage_number};
use crate::store::damage::verify_verdict;
use crate::store::{
    Blob, BlobReader, Caller, Damage, Error, JobId, Records, Result, StoredRound, StoredTask,
    TaskId, Work,
};

/// The kind of a row of `blobs`, and its device.
pub type Key<'a> = (i16, &'a [u8]);

pub fn blob_key(blob: Blob) -> Key<'static> {
    (blob_kind(blob), &[])
}

pub fn body_key(device: &DeviceId) -> Key<'_> {
    (0, &device.0)
}

macro_rules! select {
    (device $($rest:literal)*) => { concat!("SELECT id, pair_key, changes FROM devices " $(, $rest)*) };
    (report $($rest:literal)*) => { concat!("SELECT round, device, nonce, tags, stage FROM " $(, $rest)*) };
    (round $($rest:literal)*) => {
        concat!(
            "SELECT message, roster_version, phase, list, devices, reports, summed, refused, deadline, rejected, seconds, lost ",
            "FROM rounds " $(, $rest)*
        )
    };
    (partial $($rest:literal)*) => {
        concat!("SELECT round, device, handle, header, clock, segments, missing, later, task, nonces FROM partials " $(, $rest)*)
    };
}

impl<C: Deref<Target = Connection>> Records for Open<'_, C> {
    fn has_room(&self, more: u64, needed: u64) -> Result<bool> {
        let (needed, free) =
            (needed + MAX_LOG, fs4::available_space(&self.store.blobs.0)?.saturating_sub(more));
        // The database never shrinks, so its free pages stand in for half of the reserve.
        let spare =
            "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        Ok(free >= 2 * needed
            || free + self.one(spare, [], |row| wide(row, 0))?.min(needed) >= 2 * needed)
    }

    fn tasks(&self) -> Result<Vec<TaskId>> {
        self.all("SELECT id FROM tasks", [], |row| row.get(0).map(TaskId))
    }

    fn task(&self, TaskId(task): TaskId) -> Result<StoredTask> {
        let sql = "SELECT roster_version, last_round, open_rounds, devices, roster, retired, releases, abandoned, reveals, lineage, collected FROM tasks WHERE id = ?";
        self.one(sql, [task], |row| {
            let record = TaskRecord {
                roster_version: wide(row, 0)?,
                last_round: row.get(1)?,
                open_rounds: row.get(2)?,
                releases: row.get(6)?,
                abandoned: row.get(7)?,
                reveals: row.get(8)?,
            };
            let roster = row.get::<_, Option<_>>(4)?.map(Digest);
            Ok(StoredTask {
                record,
                devices: wide(row, 3)?,
                roster,
                retired: row.get::<_, Option<_>>(5)?.map(i64::cast_unsigned),
                lineage: Digest(row.get(9)?),
                collected: row.get(10)?,
            })
        })
    }

    fn mark(&self, TaskId(task): TaskId, aggregator: u8) -> Result<Option<Vec<u8>>> {
        let sql =
            "SELECT mark FROM marks JOIN tasks USING (lineage) WHERE id = ? AND aggregator = ?";
        self.first(sql, (task, aggregator), |row| row.get(0))
    }

    fn accounts_of(&self, ids: &[DeviceId]) -> Result<Vec<(DeviceId, Vec<u8>)>> {
        let sql = "SELECT account FROM accounts WHERE device = ?";
        ids.iter()
            .filter_map(|id| self.first(sql, [id.0], |row| Ok((*id, row.get(0)?))).transpose())
            .collect()
    }

    fn device(&self, TaskId(task): TaskId, id: &DeviceId) -> Result<Option<DeviceRecord>> {
        self.first(select!(device "WHERE task = ? AND id = ?"), (task, id.0), device)
    }

    fn devices_of(&self, task: TaskId, ids: &[DeviceId]) -> Result<Vec<DeviceRecord>> {
        ids.iter().filter_map(|id| self.device(task, id).transpose()).collect()
    }

    fn devices(
        &self,
        TaskId(task): TaskId,
        after: Option<DeviceId>,
        most: usize,
    ) -> Result<Vec<DeviceRecord>> {
        let sql = select!(device "WHERE task = ? AND id > ? ORDER BY id LIMIT ?");
        self.all(sql, (task, start(&after), most as i64), device)
    }

    fn round(&self, task: TaskId, number: u32) -> Result<Option<StoredRound>> {
        let sql = select!(round "WHERE task = ? AND round = ?");
        self.first(sql, (task.0, number), |row| self.round_in(task, row))
    }

    fn live_rounds(&self, task: TaskId) -> Result<Vec<StoredRound>> {
        let sql = select!(round "INDEXED BY rounds_by_end WHERE task = ? AND ended IS NULL ORDER BY round");
        self.all(sql, [task.0], |row| self.round_in(task, row))
    }

    fn ended_rounds(&self, task: TaskId, until: u64, most: usize) -> Result<Vec<StoredRound>> {
        let sql =
            select!(round "WHERE task = ? AND ended <= ? ORDER BY ended DESC, round DESC LIMIT ?");
        let until = i64::try_from(until).unwrap_or(i64::MAX);
        let mut rounds =
            self.all(sql, (task.0, until, most as i64), |row| self.round_in(task, row))?;
        rounds.sort_by_key(|stored| stored.record.round.number());
        Ok(rounds)
    }

    fn caller(&self, task: TaskId, round: u32, device: &DeviceId) -> Result<Caller> {
        Ok((
            self.round(task, round)?,
            self.device(task, device)?,
            self.report(task, round, device)?,
        ))
    }

    fn report(
        &self,
        TaskId(task): TaskId,
        round: u32,
        device: &DeviceId,
    ) -> Result<Option<ReportRecord>> {
        let sql = select!(report "reports WHERE task = ? AND round = ? AND device = ?");
        self.first(sql, (task, round, device.0), report)
    }

    fn reports_of(&self, task: TaskId, round: u32, ids: &[DeviceId]) -> Result<Vec<ReportRecord>> {
        ids.iter().filter_map(|id| self.report(task, round, id).transpose()).collect()
    }

    fn reports(
        &self,
        TaskId(task): TaskId,
        round: u32,
        stage: Stage,
        after: Option<DeviceId>,
        most: usize,
    ) -> Result<Vec<ReportRecord>> {
        let sql = select!(report "reports WHERE task = ? AND round = ? AND device > ? AND stage = ? "
            "ORDER BY device LIMIT ?");
        self.all(sql, (task, round, start(&after), stage_number(stage), most as i64), report)
    }

    fn waiting(
        &self,
        TaskId(task): TaskId,
        round: u32,
        _: JobId,
        most: usize,
    ) -> Result<Vec<ReportRecord>> {
        // The cross join makes SQLite start from the few bodies, and not from all reports.
        let sql = select!(report "blobs CROSS JOIN reports USING (task, round, device) "
            "WHERE task = ? AND round = ? AND kind = 0 ORDER BY device LIMIT ?");
        self.all(sql, (task, round, most as i64), report)
    }

    fn bodies(&self, task: TaskId, round: u32, ids: &[DeviceId]) -> Result<Option<Vec<Vec<u8>>>> {
        let body = |id: &DeviceId| {
            let body = self.open_blob(task, round, body_key(id))?;
            body.map(|body| body.into_bytes(Damage::Report(*id))).transpose()
        };
        ids.iter().map(body).collect()
    }

    fn lanes(&self, task: TaskId, round: u32) -> Result<Vec<(JobId, u32)>> {
        Ok(Vec::from_iter(self.round(task, round)?.map(|round| (LANE, round.summed))))
    }

    fn verdicts_of(
        &self,
        TaskId(task): TaskId,
        round: u32,
        ids: &[DeviceId],
    ) -> Result<Vec<VerdictShare>> {
        let sql = "SELECT name, share, revealed, checksum FROM verdicts WHERE task = ? AND round = ? AND device = ?";
        let verdict = |&device: &DeviceId| {
            self.first(sql, (task, round, device.0), |row| {
                let (check, share, is_revealed) = (Digest(row.get(0)?), row.get(1)?, row.get(2)?);
                Ok((VerdictShare { round, device, check, share, is_revealed }, row.get(3)?))
            })
        };
        let found = ids.iter().filter_map(|id| verdict(id).transpose());
        found
            .map(|found| found.and_then(|(share, checksum)| verify_verdict(share, checksum)))
            .collect()
    }

    fn partial(
        &self,
        TaskId(task): TaskId,
        round: u32,
        device: &DeviceId,
    ) -> Result<Option<PartialReport>> {
        self.first(
            select!(partial "WHERE task = ? AND round = ? AND device = ?"),
            (task, round, device.0),
            partial,
        )
    }

    fn partial_with(&self, handle: &Handle) -> Result<Option<(TaskId, PartialReport)>> {
        self.first(select!(partial "WHERE handle = ?"), [handle.0], |row| {
            Ok((TaskId(row.get(8)?), partial(row)?))
        })
    }

    fn partial_count(&self) -> Result<u64> {
        self.one("SELECT partials FROM server", [], |row| wide(row, 0))
    }

    fn has_idle_partials(&self, until: u64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM partials WHERE touched <= ?)";
        self.one(sql, [until as i64], |row| row.get(0))
    }

    fn segments(&self, _: TaskId, partial: &PartialReport) -> Result<Vec<Vec<u8>>> {
        self.all(
            "SELECT bytes FROM segments WHERE handle = ? ORDER BY number",
            [partial.handle.0],
            |row| row.get(0),
        )
    }

    fn blob_len(&self, TaskId(task): TaskId, round: u32, blob: Blob) -> Result<Option<u64>> {
        let (kind, device) = blob_key(blob);
        let sql = "SELECT len FROM blobs WHERE task = ? AND round = ? AND kind = ? AND device = ?";
        self.first(sql, (task, round, kind, device), |row| wide(row, 0))
    }

    fn blob(&self, task: TaskId, round: u32, blob: Blob) -> Result<Option<BlobReader>> {
        self.open_blob(task, round, blob_key(blob))
    }
}

impl<C: Deref<Target = Connection>> Open<'_, C> {
    fn round_in(&self, task: TaskId, row: &Row<'_>) -> rusqlite::Result<StoredRound> {
        let list = row.get_ref(3)?.as_blob_or_null()?;
        let record = RoundRecord {
            round: columns::round(row.get(0)?).map_err(damaged)?,
            roster_version: wide(row, 1)?,
            phase: columns::phase(row.get(2)?, list).map_err(damaged)?,
        };
        Ok(StoredRound {
            is_closing: self
                .store
                .leased
                .lock()
                .contains(&(task, Work::Close(record.round.number()))),
            record,
            devices: wide(row, 4)?,
            reports: row.get(5)?,
            summed: row.get(6)?,
            refused: row.get(7)?,
            deadline: wide(row, 8)?,
            rejected: row.get(9)?,
            seconds: row.get(10)?,
            lost: row.get(11)?,
        })
    }

    fn open_blob(
        &self,
        TaskId(task): TaskId,
        round: u32,
        (kind, device): Key<'_>,
    ) -> Result<Option<BlobReader>> {
        let sql = "SELECT file, bytes, checksum FROM blobs WHERE task = ? AND round = ? AND kind = ? AND device = ?";
        let found: Option<(Option<String>, Option<Vec<u8>>, _)> =
            self.first(sql, (task, round, kind, device), |row| row.try_into())?;
        let Some((file, bytes, checksum)) = found else { return Ok(None) };
        Ok(Some(
            match (
                file.map(|file| File::open(self.store.blobs.0.join(file))),
                bytes.unwrap_or_default(),
            ) {
                (Some(Err(error)), _) if error.kind() == ErrorKind::NotFound => {
                    return Err(Error::Damaged(Damage::Missing));
                }
                (Some(file), _) => {
                    let file = file?;
                    BlobReader { len: file.metadata()?.len(), source: Box::new(file), checksum }
                }
                (None, bytes) => BlobReader {
                    len: bytes.len() as u64,
                    source: Box::new(Cursor::new(bytes)),
                    checksum,
                },
            },
        ))
    }
}

/// Every id is greater than no bytes.
fn start(after: &Option<DeviceId>) -> &[u8] {
    after.as_ref().map_or(&[], |id| &id.0)
}

fn wide(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

fn items<const N: usize, T, All: FromIterator<T>>(
    row: &Row<'_>,
    column: usize,
    item: fn([u8; N]) -> T,
) -> rusqlite::Result<All> {
    Ok(columns::items(row.get_ref(column)?.as_blob()?, item))
}

fn damaged(error: Error) -> rusqlite::Error {
    FromSqlError::other(error).into()
}

fn device(row: &Row<'_>) -> rusqlite::Result<DeviceRecord> {
    let (id, pair_key) = (DeviceId(row.get(0)?), PairKey::from_bytes(row.get(1)?));
    Ok(DeviceRecord { id, pair_key, changes: items(row, 2, u64::from_le_bytes)? })
}

fn report(row: &Row<'_>) -> rusqlite::Result<ReportRecord> {
    Ok(ReportRecord {
        round: row.get(0)?,
        device: DeviceId(row.get(1)?),
        nonce: row.get(2)?,
        tags: items(row, 3, Tag)?,
        stage: columns::stage(row.get(4)?).map_err(damaged)?,
    })
}

fn partial(row: &Row<'_>) -> rusqlite::Result<PartialReport> {
    Ok(PartialReport {
        round: row.get(0)?,
        device: DeviceId(row.get(1)?),
        handle: Handle(row.get(2)?),
        header: row.get(3)?,
        clock: wide(row, 4)?,
        segments: row.get(5)?,
        missing: row.get(6)?,
        later: items(row, 7, u32::from_le_bytes)?,
        nonces: items(row, 9, |nonce| nonce)?,
    })
}
