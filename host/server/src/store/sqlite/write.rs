//! From writes to rows.

use std::sync::atomic::Ordering;

use hushsum_core::keys::{DeviceId, PublicKey};
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::{
    DeviceRecord, PartialReport, ReportRecord, RoundRecord, Stage, TaskRecord, VerdictShare, Write,
};
use parking_lot::MutexGuard;
use rusqlite::{Connection, Params, ffi, named_params};

use super::Open;
use super::read::{Key, blob_key, body_key};
use crate::store::columns::{phase_columns, stage_number};
use crate::store::damage::verdict_checksum;
use crate::store::spool::Held;
use crate::store::{
    Blob, Error, Lease, Records, Result, Staged, Store, TaskId, Transaction, misuse,
};

type Writer<'a> = Open<'a, MutexGuard<'a, Connection>>;

impl Transaction for Writer<'_> {
    fn fence(&mut self, lease: &dyn Lease) -> Result<()> {
        lease.confirm()
    }

    /// There is only one writer.
    fn count_alone(&mut self) -> Result<()> {
        Ok(())
    }

    fn claim(&mut self, key: &PublicKey, replaced: &[PublicKey]) -> Result<()> {
        for old in replaced {
            self.run("UPDATE server SET key = ? WHERE key = ?", [key.0, old.0])?;
        }
        self.run("UPDATE server SET key = ? WHERE key IS NULL", [key.0])?;
        let is_ours = self.one("SELECT key = ? FROM server", [key.0], |row| row.get(0))?;
        if is_ours { Ok(()) } else { Err(Error::OtherKey) }
    }

    fn serve(&mut self, task: &Digest, lineage: &Digest) -> Result<TaskId> {
        self.run(
            include_str!("../join_lineage.sql"),
            named_params! { "$1": task.0, "$2": lineage.0 },
        )?;
        self.run(
            "INSERT OR IGNORE INTO tasks (digest, lineage, last_round, releases, abandoned, reveals)
             SELECT ?1, ?2, max(last_round), ifnull(max(releases), 0), ifnull(max(abandoned), 0), ifnull(max(reveals), 0)
             FROM tasks WHERE lineage = ?2",
            [task.0, lineage.0],
        )?;
        self.run(
            "UPDATE tasks SET retired = NULL WHERE digest = ? AND retired IS NOT NULL",
            [task.0],
        )?;
        self.one("SELECT id FROM tasks WHERE digest = ?", [task.0], |row| row.get(0).map(TaskId))
    }

    fn retire(&mut self, TaskId(task): TaskId) -> Result<()> {
        self.run("UPDATE tasks SET retired = ? WHERE id = ? AND retired IS NULL", (self.now, task))
    }

    fn clear(&mut self, TaskId(task): TaskId) -> Result<()> {
        for table in ["devices", "rounds", "reports", "verdicts", "partials"] {
            self.run(&format!("DELETE FROM {table} WHERE task = ?"), [task])?;
        }
        self.drop_blobs("DELETE FROM blobs WHERE task = ? RETURNING file", [task])?;
        self.store.has_keys_in_log.store(true, Ordering::Relaxed);
        let record = self.task(TaskId(task))?.record;
        self.write_task(task, record.without_open_rounds())?;
        self.run("UPDATE tasks SET devices = 0, roster = NULL WHERE id = ?", [task])
    }

    fn set_roster(&mut self, TaskId(task): TaskId, text: Option<Digest>) -> Result<()> {
        self.run("UPDATE tasks SET roster = ? WHERE id = ?", (text.map(|digest| digest.0), task))
    }

    fn set_collected(&mut self, TaskId(task): TaskId, round: Option<u32>) -> Result<()> {
        self.run("UPDATE tasks SET collected = ? WHERE id = ?", (round, task))
    }

    fn set_mark(&mut self, TaskId(task): TaskId, aggregator: u8, mark: &[u8]) -> Result<()> {
        self.run(
            "REPLACE INTO marks SELECT lineage, ?, ? FROM tasks WHERE id = ?",
            (aggregator, mark, task),
        )
    }

    fn apply(&mut self, task: TaskId, writes: Vec<Write>) -> Result<()> {
        writes.into_iter().try_for_each(|write| self.write(task, write))
    }

    fn attach(&mut self, task: TaskId, round: u32, blob: Blob, bytes: Staged) -> Result<()> {
        self.drop_blob(task.0, round, blob_key(blob))?;
        self.insert_blob(task, round, blob_key(blob), bytes)
    }

    fn attach_body(
        &mut self,
        task: TaskId,
        round: u32,
        device: DeviceId,
        body: Staged,
    ) -> Result<()> {
        self.insert_blob(task, round, body_key(&device), body)
    }

    fn set_deadline(&mut self, TaskId(task): TaskId, round: u32, seconds: u32) -> Result<()> {
        self.run(
            "UPDATE rounds SET deadline = ?1 + 1000 * ?2, seconds = ?2 WHERE task = ?3 AND round = ?4",
            (self.now, seconds, task, round),
        )
    }

    fn set_lost(&mut self, TaskId(task): TaskId, round: u32, cause: &str) -> Result<()> {
        self.run("UPDATE rounds SET lost = ? WHERE task = ? AND round = ?", (cause, task, round))
    }

    fn drop_idle_partials(&mut self, until: u64) -> Result<()> {
        self.run("DELETE FROM partials WHERE touched <= ?", [until as i64])
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        let outcome = self.connection.execute_batch("COMMIT");
        let code = outcome
            .as_ref()
            .err()
            .and_then(rusqlite::Error::sqlite_error)
            .map(|error| error.extended_code.get());
        // After any other failure the commit may yet have reached the disk, and need its files.
        if !matches!(code, Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE)) {
            self.added.drain(..).for_each(|file| file.keep());
        }
        outcome?;
        let (dropped, folder) = (std::mem::take(&mut self.dropped), &self.store.blobs.0);
        drop(self);
        dropped.iter().for_each(|file| _ = std::fs::remove_file(folder.join(file)));
        Ok(())
    }
}

impl Writer<'_> {
    fn write(&mut self, id @ TaskId(task): TaskId, write: Write) -> Result<()> {
        match write {
            Write::Task(record) => self.write_task(task, record),
            Write::Device(device) => self.write_device(id, device),
            Write::Round(round) => self.write_round(task, round),
            Write::Report(report) => self.write_report(task, report),
            Write::Body(round, device, bytes) => self.attach_body(id, round, device, self.store.stage(&bytes)?),
            Write::DropBody(round, device) => self.drop_blob(task, round, body_key(&device)),
            Write::Partial(partial) => self.write_partial(task, partial),
            Write::Segment(round, device, index, bytes) => self.run(
                "INSERT INTO segments SELECT handle, ?, ? FROM partials WHERE task = ? AND round = ? AND device = ?",
                (index, bytes, task, round, device.0),
            ),
            Write::RepeatedNonce(..) => Ok(()),
            Write::Accounts(rows) => {
                rows.iter().try_for_each(|(id, row)| self.run("REPLACE INTO accounts VALUES (?, ?)", (id.0, row)))
            }
            Write::DropPartial(round, device) => {
                self.run("DELETE FROM partials WHERE task = ? AND round = ? AND device = ?", (task, round, device.0))
            }
            Write::Verdict(verdict @ VerdictShare { round, device, check, share, is_revealed }) => self.run(
                "REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?)",
                (task, round, device.0, check.0, share, is_revealed, verdict_checksum(&verdict)),
            ),
            Write::DropVectors(round) => {
                self.run("DELETE FROM verdicts WHERE task = ? AND round = ?", (task, round))?;
                self.run("DELETE FROM partials WHERE task = ? AND round = ?", (task, round))?;
                self.drop_blobs("DELETE FROM blobs WHERE task = ? AND round = ? AND kind < 3 RETURNING file", (task, round))
            }
            Write::DropRound(round) => {
                self.run("DELETE FROM rounds WHERE task = ? AND round = ?", (task, round))?;
                self.run("DELETE FROM reports WHERE task = ? AND round = ?", (task, round))?;
                self.drop_blobs("DELETE FROM blobs WHERE task = ? AND round = ? AND kind < 5 RETURNING file", (task, round))
            }
            Write::DropShares(round) => {
                [Blob::Share, Blob::Tallies].into_iter().try_for_each(|blob| self.drop_blob(task, round, blob_key(blob)))
            }
            Write::Sum(..) | Write::Share(_) | Write::Tallies(_) | Write::Noise(_) => {
                Err(misuse("a vector that was not staged"))
            }
        }
    }

    fn write_task(&self, task: i64, record: TaskRecord) -> Result<()> {
        let TaskRecord { roster_version, last_round, open_rounds, releases, abandoned, reveals } =
            record;
        self.run(
            "UPDATE tasks SET roster_version = ?, open_rounds = ? WHERE id = ?",
            (roster_version as i64, open_rounds, task),
        )?;
        self.run(
            "UPDATE tasks SET last_round = ?, releases = ?, abandoned = ?, reveals = ?
             WHERE lineage = (SELECT lineage FROM tasks WHERE id = ?)",
            (last_round, releases, abandoned, reveals, task),
        )
    }

    fn write_device(
        &self,
        task: TaskId,
        DeviceRecord { id, pair_key, changes }: DeviceRecord,
    ) -> Result<()> {
        let was_on = self.device(task, &id)?.is_some_and(|known| known.on_roster(u64::MAX));
        let more = (changes.len() % 2) as i64 - i64::from(was_on);
        self.run("UPDATE tasks SET devices = devices + ? WHERE id = ?", (more, task.0))?;
        let changes = Vec::from_iter(changes.into_iter().flat_map(u64::to_le_bytes));
        self.run(
            "REPLACE INTO devices VALUES (?, ?, ?, ?)",
            (task.0, id.0, pair_key.expose(), changes),
        )
    }

    fn write_round(
        &self,
        task: i64,
        RoundRecord { round, roster_version, phase }: RoundRecord,
    ) -> Result<()> {
        let (phase, list, ended) = phase_columns(phase, self.now);
        self.run(
            "INSERT INTO rounds (task, round, message, roster_version, phase, list, ended, devices)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, (SELECT devices FROM tasks WHERE id = ?1))
             ON CONFLICT DO UPDATE SET phase = ?5, list = ?6, ended = ?7",
            (task, round.number(), round.bytes(), roster_version as i64, phase, list, ended),
        )
    }

    /// A report reaches each stage once, so its round counts it then.
    fn write_report(
        &self,
        task: i64,
        ReportRecord { round, device, nonce, tags, stage }: ReportRecord,
    ) -> Result<()> {
        let tags = Vec::from_iter(tags.into_iter().flat_map(|tag| tag.0));
        self.run(
            "INSERT INTO reports VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET stage = ?6",
            (task, round, device.0, nonce, tags, stage_number(stage)),
        )?;
        let count = match stage {
            Stage::Stored => "UPDATE rounds SET reports = reports + 1 WHERE task = ? AND round = ?",
            Stage::Admitted | Stage::Checking | Stage::Checked => return Ok(()),
            Stage::Rejected => {
                "UPDATE rounds SET rejected = rejected + 1 WHERE task = ? AND round = ?"
            }
            Stage::Summed => "UPDATE rounds SET summed = summed + 1 WHERE task = ? AND round = ?",
            Stage::Refused => {
                "UPDATE rounds SET refused = refused + 1 WHERE task = ? AND round = ?"
            }
        };
        self.run(count, (task, round))
    }

    fn write_partial(&self, task: i64, partial: PartialReport) -> Result<()> {
        let PartialReport {
            round,
            device,
            handle,
            header,
            clock,
            segments,
            missing,
            later,
            nonces,
        } = partial;
        let later = Vec::from_iter(later.into_iter().flat_map(u32::to_le_bytes));
        self.run(
            "INSERT INTO partials VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
             ON CONFLICT (task, round, device) DO UPDATE SET missing = ?8, later = ?9, touched = ?10, nonces = ?11",
            (task, round, device.0, handle.0, header, clock.cast_signed(), segments, missing, later, self.now, nonces.as_flattened()),
        )
    }

    fn insert_blob(
        &mut self,
        task: TaskId,
        round: u32,
        (kind, device): Key<'_>,
        Staged { held, len, checksum }: Staged,
    ) -> Result<()> {
        let (file, inline) = match &held {
            Held::Inline(bytes) => (None, Some(bytes)),
            Held::File(file) => (file.name(), None),
            #[cfg(feature = "replicas")]
            Held::Object(_) => return Err(misuse("an object")),
        };
        self.run(
            "INSERT INTO blobs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (task.0, round, kind, device, len as i64, file, inline, checksum),
        )?;
        if let Held::File(file) = held {
            self.added.push(file);
        }
        Ok(())
    }

    fn drop_blob(&mut self, task: i64, round: u32, (kind, device): Key<'_>) -> Result<()> {
        let sql = "DELETE FROM blobs WHERE task = ? AND round = ? AND kind = ? AND device = ? RETURNING file";
        self.drop_blobs(sql, (task, round, kind, device))
    }

    fn drop_blobs(&mut self, sql: &str, params: impl Params) -> Result<()> {
        let files = self.all(sql, params, |row| row.get::<_, Option<String>>(0))?;
        self.dropped.extend(files.into_iter().flatten());
        Ok(())
    }
}
