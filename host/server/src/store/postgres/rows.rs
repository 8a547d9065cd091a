//! From rows to records.

use hushsum_core::keys::{DeviceId, PairKey};
use hushsum_core::link::Handle;
use hushsum_core::report::Tag;
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::{
    DeviceRecord, PartialReport, ReportRecord, RoundRecord, TaskRecord, VerdictShare,
};
use tokio_postgres::Row;

use super::objects::Span;
use crate::store::columns::{self, damaged, items};
use crate::store::damage::verify_verdict;
use crate::store::{Result, StoredRound, StoredTask, TaskId};

pub fn array<const N: usize>(row: &Row, column: &str) -> Result<[u8; N]> {
    row.try_get::<_, &[u8]>(column)?.try_into().map_err(|_| damaged(column))
}

pub fn wide(row: &Row, column: &str) -> Result<u64> {
    Ok(row.try_get(column).map(i64::cast_unsigned)?)
}

pub fn count(row: &Row, column: &str) -> Result<u32> {
    wide(row, column)?.try_into().map_err(|_| damaged(column))
}

fn number(row: &Row, column: &str) -> Result<Option<u32>> {
    row.try_get::<_, Option<i64>>(column)?.map(|_| count(row, column)).transpose()
}

/// `read`, unless the row has no bytes in `column`.
pub fn optional<T>(
    row: &Row,
    column: &str,
    read: impl FnOnce(&Row) -> Result<T>,
) -> Result<Option<T>> {
    row.try_get::<_, Option<&[u8]>>(column)?.map(|_| read(row)).transpose()
}

pub fn task(row: &Row) -> Result<StoredTask> {
    let record = TaskRecord {
        roster_version: wide(row, "roster_version")?,
        last_round: number(row, "last_round")?,
        open_rounds: count(row, "open_rounds")?,
        releases: count(row, "releases")?,
        abandoned: count(row, "abandoned")?,
        reveals: count(row, "reveals")?,
    };
    Ok(StoredTask {
        record,
        devices: wide(row, "devices")?,
        roster: optional(row, "roster", |row| array(row, "roster").map(Digest))?,
        retired: row.try_get::<_, Option<_>>("retired")?.map(i64::cast_unsigned),
        lineage: Digest(array(row, "lineage")?),
        collected: number(row, "collected")?,
    })
}

pub fn device(row: &Row) -> Result<DeviceRecord> {
    Ok(DeviceRecord {
        id: DeviceId(array(row, "id")?),
        pair_key: PairKey::from_bytes(array(row, "pair_key")?),
        changes: items(row.try_get("changes")?, u64::from_le_bytes),
    })
}

pub fn round(row: &Row) -> Result<StoredRound> {
    let record = RoundRecord {
        round: columns::round(row.try_get("message")?)?,
        roster_version: wide(row, "roster_version")?,
        phase: columns::phase(row.try_get("phase")?, row.try_get("list")?)?,
    };
    Ok(StoredRound {
        record,
        devices: wide(row, "devices")?,
        reports: count(row, "reports")?,
        summed: count(row, "summed")?,
        refused: count(row, "refused")?,
        rejected: count(row, "rejected")?,
        deadline: wide(row, "deadline")?,
        seconds: number(row, "seconds")?,
        lost: row.try_get("lost")?,
        is_closing: row.try_get("closing")?,
    })
}

pub fn report(round: u32, row: &Row) -> Result<ReportRecord> {
    Ok(ReportRecord {
        round,
        device: DeviceId(array(row, "device")?),
        nonce: array(row, "nonce")?,
        tags: items(row.try_get("tags")?, Tag),
        stage: columns::stage(row.try_get("stage")?)?,
    })
}

pub fn verdict(round: u32, row: &Row) -> Result<VerdictShare> {
    let share = VerdictShare {
        round,
        device: DeviceId(array(row, "device")?),
        check: Digest(array(row, "name")?),
        share: row.try_get("share")?,
        is_revealed: row.try_get("revealed")?,
    };
    verify_verdict(share, number(row, "checksum")?)
}

pub fn partial(row: &Row) -> Result<(TaskId, PartialReport)> {
    let partial = PartialReport {
        round: count(row, "round")?,
        device: DeviceId(array(row, "device")?),
        handle: Handle(array(row, "handle")?),
        header: array(row, "header")?,
        clock: wide(row, "clock")?,
        segments: count(row, "segments")?,
        missing: count(row, "missing")?,
        later: items(row.try_get("later")?, u32::from_le_bytes),
        nonces: items(row.try_get("nonces")?, |nonce| nonce),
    };
    Ok((TaskId(row.try_get("task")?), partial))
}

pub fn span(row: &Row) -> Result<Span> {
    Ok(Span {
        object: row.try_get("object")?,
        start: wide(row, "start")?,
        len: wide(row, "len")?,
        checksum: number(row, "checksum")?,
    })
}

/// Ids as the parameter of a statement.
pub fn ids(ids: &[DeviceId]) -> Vec<&[u8]> {
    ids.iter().map(|id| &id.0[..]).collect()
}
