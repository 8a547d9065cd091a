//! From writes to statements, or to rows that are pending.

use std::collections::HashMap;

use hushsum_core::keys::{DeviceId, PublicKey};
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::{DeviceRecord, RoundRecord, Stage, TaskRecord, Write};

use super::database::LOCK_COUNTING;
use super::pending::{RoundKey, Target, blob_key};
use super::senders::Senders;
use super::{Open, Params, rows, sweep};
use crate::store::columns::phase_columns;
use crate::store::{
    Blob, Error, Lease, OF_TASK, Records, Result, Staged, Store, TaskId, Transaction, misuse,
};

impl Transaction for Open<'_> {
    fn fence(&mut self, lease: &dyn Lease) -> Result<()> {
        let sql = "SELECT FROM jobs WHERE id = $1 AND turn = $2 FOR UPDATE";
        self.query(sql, &[&lease.job().0, &lease.turn()])?.pop().ok_or(Error::LeaseLost)?;
        self.pending.get_mut().job = Some(lease.job());
        Ok(())
    }

    fn count_alone(&mut self) -> Result<()> {
        if let Some(senders) = self.senders.as_mut().filter(|senders| !senders.counts_alone) {
            senders.counts_alone = true;
            senders.rounds.0.get_mut().clear();
            self.run(LOCK_COUNTING, &[])?;
        }
        Ok(())
    }

    fn claim(&mut self, key: &PublicKey, replaced: &[PublicKey]) -> Result<()> {
        for old in replaced {
            self.run("UPDATE server SET key = $1 WHERE key = $2", &[&&key.0[..], &&old.0[..]])?;
        }
        self.run("UPDATE server SET key = $1 WHERE key IS NULL", &[&&key.0[..]])?;
        let is_ours = self.one("SELECT key = $1 FROM server", &[&&key.0[..]])?.try_get(0)?;
        if is_ours { Ok(()) } else { Err(Error::OtherKey) }
    }

    fn serve(&mut self, task: &Digest, lineage: &Digest) -> Result<TaskId> {
        self.run(include_str!("../join_lineage.sql"), &[&&task.0[..], &&lineage.0[..]])?;
        let sql = "INSERT INTO tasks (digest, lineage, last_round, releases, abandoned, reveals)
                   SELECT $1, $2, max(last_round), coalesce(max(releases), 0), coalesce(max(abandoned), 0),
                       coalesce(max(reveals), 0) FROM tasks WHERE lineage = $2
                   ON CONFLICT (digest) DO UPDATE SET retired = NULL RETURNING id";
        Ok(TaskId(self.one(sql, &[&&task.0[..], &&lineage.0[..]])?.try_get(0)?))
    }

    fn retire(&mut self, task: TaskId) -> Result<()> {
        self.run(
            "UPDATE tasks SET retired = $2 WHERE id = $1 AND retired IS NULL",
            &[&task.0, &self.now],
        )
    }

    fn clear(&mut self, task: TaskId) -> Result<()> {
        let sql = "SELECT round FROM rounds WHERE task = $1 ORDER BY ended DESC LIMIT 100";
        for round in self.all(sql, &[&task.0], |row| rows::count(row, "round"))? {
            self.drop_vectors((task, round))?;
            self.drop_round((task, round))?;
        }
        self.drop_from((task, OF_TASK), &["blobs WHERE kind >= 5 AND"], &[])?;
        self.write_task(task, self.task(task)?.record.without_open_rounds())?;
        self.run(
            "WITH deleted AS (
                 DELETE FROM devices WHERE ctid = ANY (ARRAY(SELECT ctid FROM devices WHERE task = $1 LIMIT 50000))
                 RETURNING length(changes) / 8 % 2 AS was_on
             ) UPDATE tasks SET roster = NULL,
                 devices = devices - (SELECT coalesce(sum(was_on), 0) FROM deleted) WHERE id = $1",
            &[&task.0],
        )
    }

    fn set_roster(&mut self, task: TaskId, text: Option<Digest>) -> Result<()> {
        self.run(
            "UPDATE tasks SET roster = $2 WHERE id = $1",
            &[&task.0, &text.as_ref().map(|text| &text.0[..])],
        )
    }

    fn set_collected(&mut self, task: TaskId, round: Option<u32>) -> Result<()> {
        self.run("UPDATE tasks SET collected = $2 WHERE id = $1", &[&task.0, &round.map(i64::from)])
    }

    fn set_mark(&mut self, task: TaskId, aggregator: u8, mark: &[u8]) -> Result<()> {
        let sql = "INSERT INTO marks SELECT lineage, $2, $3 FROM tasks WHERE id = $1
                   ON CONFLICT (lineage, aggregator) DO UPDATE SET mark = $3";
        self.run(sql, &[&task.0, &i16::from(aggregator), &mark])
    }

    fn apply(&mut self, task: TaskId, writes: Vec<Write>) -> Result<()> {
        let (mut record, mut devices) = (None, HashMap::new());
        for write in writes {
            match write {
                Write::Task(newer) => record = Some(newer),
                Write::Device(device) => _ = devices.insert(device.id, device),
                write => self.write(task, write)?,
            }
        }
        if !devices.is_empty() {
            self.write_devices(task, &Vec::from_iter(devices.into_values()))?;
        }
        record.map_or(Ok(()), |record| self.write_task(task, record))
    }

    fn attach(&mut self, task: TaskId, round: u32, blob: Blob, bytes: Staged) -> Result<()> {
        let (kind, job) = blob_key(blob);
        self.pending.get_mut().attach((task, round), Target::Blob(kind, job), bytes);
        Ok(())
    }

    fn attach_body(
        &mut self,
        task: TaskId,
        round: u32,
        device: DeviceId,
        body: Staged,
    ) -> Result<()> {
        self.pending.get_mut().attach((task, round), Target::Body(device), body);
        Ok(())
    }

    fn set_deadline(&mut self, task: TaskId, round: u32, seconds: u32) -> Result<()> {
        let (sql, seconds) = (
            "UPDATE rounds SET (deadline, seconds) = ($3, $4) WHERE task = $1 AND round = $2",
            i64::from(seconds),
        );
        self.run(sql, &[&task.0, &i64::from(round), &(self.now + 1000 * seconds), &seconds])
    }

    fn set_lost(&mut self, task: TaskId, round: u32, cause: &str) -> Result<()> {
        let sql = "UPDATE rounds SET lost = $3 WHERE task = $1 AND round = $2";
        self.run(sql, &[&task.0, &i64::from(round), &cause])
    }

    fn drop_idle_partials(&mut self, until: u64) -> Result<()> {
        let sql = "SELECT * FROM partials WHERE touched <= $1 LIMIT 1000";
        for (task, partial) in self.all(sql, &[&(until as i64)], rows::partial)? {
            self.drop_partial((task, partial.round), partial.device);
        }
        Ok(())
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        self.send_rows()?;
        self.send_bytes()?;
        self.send_counts()?;
        self.connection.take().ok_or_else(|| misuse("without a transaction"))?.commit()
    }
}

impl Open<'_> {
    fn write(&mut self, task: TaskId, write: Write) -> Result<()> {
        match write {
            Write::Round(round) => self.write_round(task, round)?,
            Write::Report(report) => {
                if report.stage == Stage::Stored {
                    let loaded = self
                        .sender(&report.device)?
                        .reports
                        .0
                        .get_mut()
                        .get_mut(&(task, report.round));
                    loaded.map(|reports| reports.insert(report.device, report.clone()));
                }
                self.pending.get_mut().report(task, report);
            }
            Write::Body(round, device, bytes) => {
                self.attach_body(task, round, device, self.store.stage(&bytes)?)?
            }
            Write::DropBody(round, device) => {
                self.pending.get_mut().rows((task, round)).dropped_bodies.push(device)
            }
            Write::Partial(partial) => {
                let (round, device) = ((task, partial.round), partial.device);
                let is_new = self
                    .sender(&device)?
                    .partials
                    .insert((round, device), partial.clone())
                    .is_none();
                self.pending.get_mut().rows(round).partials.insert(device, partial);
                if is_new {
                    self.pending.get_mut().counts(round).partials += 1;
                }
            }
            Write::Segment(round, device, index, bytes) => {
                self.pending.get_mut().rows((task, round)).segments.push((device, index, bytes));
            }
            Write::RepeatedNonce(..) => (),
            Write::Accounts(accounts) => {
                let (ids, accounts): (Vec<_>, Vec<_>) = accounts.into_iter().unzip();
                let sql = "INSERT INTO accounts SELECT * FROM unnest($1::bytea[], $2::bytea[])
                           ON CONFLICT (device) DO UPDATE SET account = excluded.account";
                self.run(sql, &[&rows::ids(&ids), &accounts])?;
            }
            Write::DropPartial(round, device) => {
                if self.sender(&device)?.partials.remove(&((task, round), device)).is_some() {
                    self.drop_partial((task, round), device);
                }
            }
            Write::Verdict(share) => {
                _ = self
                    .pending
                    .get_mut()
                    .rows((task, share.round))
                    .verdicts
                    .insert(share.device, share)
            }
            Write::DropVectors(round) => self.drop_vectors((task, round))?,
            Write::DropRound(round) => self.drop_round((task, round))?,
            Write::DropShares(round) => {
                self.drop_from((task, round), &["blobs WHERE kind IN (3, 4) AND"], &[])?
            }
            Write::Task(_)
            | Write::Device(_)
            | Write::Sum(..)
            | Write::Share(_)
            | Write::Noise(_)
            | Write::Tallies(_) => {
                return Err(misuse("a vector that was not staged"));
            }
        }
        Ok(())
    }

    fn sender(&mut self, id: &DeviceId) -> Result<&mut Senders> {
        let senders = self.senders.as_mut().filter(|senders| senders.has(id));
        senders.ok_or_else(|| misuse("a report without its device's lock"))
    }

    fn write_task(&self, task: TaskId, record: TaskRecord) -> Result<()> {
        let TaskRecord { roster_version, last_round, open_rounds, releases, abandoned, reveals } =
            record;
        let [open_rounds, releases, abandoned, reveals] =
            [open_rounds, releases, abandoned, reveals].map(i64::from);
        self.run(
            "UPDATE tasks SET (roster_version, open_rounds) = ($2, $3) WHERE id = $1",
            &[&task.0, &(roster_version as i64), &open_rounds],
        )?;
        self.run(
            "UPDATE tasks SET (last_round, releases, abandoned, reveals) = ($2, $3, $4, $5)
             WHERE lineage = (SELECT lineage FROM tasks WHERE id = $1)",
            &[&task.0, &last_round.map(i64::from), &releases, &abandoned, &reveals],
        )
    }

    fn write_devices(&self, task: TaskId, devices: &[DeviceRecord]) -> Result<()> {
        let ids = Vec::from_iter(devices.iter().map(|device| device.id));
        let on_roster = |devices: &[DeviceRecord]| {
            devices.iter().filter(|device| device.on_roster(u64::MAX)).count() as i64
        };
        let more = on_roster(devices) - on_roster(&self.devices_of(task, &ids)?);
        self.run("UPDATE tasks SET devices = devices + $2 WHERE id = $1", &[&task.0, &more])?;
        let changes = |device: &DeviceRecord| {
            Vec::from_iter(device.changes.iter().flat_map(|change| change.to_le_bytes()))
        };
        self.run(
            "INSERT INTO devices SELECT $1, * FROM unnest($2::bytea[], $3::bytea[], $4::bytea[])
             ON CONFLICT (task, id) DO UPDATE SET changes = excluded.changes",
            &[
                &task.0,
                &rows::ids(&ids),
                &Vec::from_iter(devices.iter().map(|device| &device.pair_key.expose()[..])),
                &Vec::from_iter(devices.iter().map(changes)),
            ],
        )
    }

    fn write_round(
        &self,
        task: TaskId,
        RoundRecord { round, roster_version, phase }: RoundRecord,
    ) -> Result<()> {
        let (phase, list, ended) = phase_columns(phase, self.now);
        self.run(
            "INSERT INTO rounds (task, round, message, roster_version, phase, list, ended, devices)
             VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT devices FROM tasks WHERE id = $1))
             ON CONFLICT (task, round) DO UPDATE SET (phase, list, ended) = ($5, $6, $7)",
            &[
                &task.0,
                &i64::from(round.number()),
                &round.bytes(),
                &(roster_version as i64),
                &phase,
                &list,
                &ended,
            ],
        )
    }

    fn drop_partial(&mut self, round: RoundKey, device: DeviceId) {
        let pending = self.pending.get_mut();
        pending.counts(round).partials -= 1;
        let rows = pending.rows(round);
        rows.partials.remove(&device);
        rows.segments.retain(|segment| segment.0 != device);
        rows.dropped_partials.push(device);
    }

    fn drop_vectors(&self, round: RoundKey) -> Result<()> {
        self.drop_from(
            round,
            &["partials WHERE", "jobs WHERE", "blobs WHERE kind < 3 AND"],
            &sweep::AT_END,
        )
    }

    fn drop_round(&self, round: RoundKey) -> Result<()> {
        self.drop_from(
            round,
            &["rounds WHERE", "tallies WHERE", "jobs WHERE", "blobs WHERE kind < 5 AND"],
            &sweep::AT_CLEARING,
        )
    }

    /// Deletes a round's rows from some tables `now`, and leaves those in others for `later`.
    fn drop_from(&self, (task, round): RoundKey, now: &[&str], later: &[&str]) -> Result<()> {
        let key: Params<'_> = &[&task.0, &i64::from(round)];
        now.iter().try_for_each(|rows| {
            self.run(&format!("DELETE FROM {rows} task = $1 AND round = $2"), key)
        })?;
        let sql = "INSERT INTO litter SELECT $1, $2, unnest($3::text[]) ON CONFLICT DO NOTHING";
        self.run(sql, &[key[0], key[1], &later])
    }
}
