//! Where a task stands.

use std::collections::HashMap;

use hushsum_client::{Absence, Absent, Budget, Phase, RoundStatus, Status};
use hushsum_core::keys::DeviceId;
use hushsum_engine::round::budget::Accounts;
use hushsum_engine::round::record::{self, Stage};

use super::{Node, PAGE, Served};
use crate::Error;
use crate::store::{StoredRound, StoredTask};

const MAX_ABSENT: usize = 1000;

impl Node {
    pub fn status(&self, served: &Served) -> Result<Status, Error> {
        let (health, records) = (self.health(), self.store.read()?);
        let (task, mut rounds) =
            (records.task(served.id)?, records.ended_rounds(served.id, u64::MAX, 10)?);
        rounds.extend(records.live_rounds(served.id)?);
        rounds.sort_by_key(|stored| stored.record.round.number());
        let trouble = [
            health.err().map(|error| error.to_string()),
            served.trouble.lock().as_ref().map(|cause| format!("reports have to wait: {cause}")),
            self.config_trouble
                .lock()
                .as_ref()
                .map(|cause| format!("a change was not taken: {cause}")),
            served
                .roster
                .lock()
                .zip(task.roster)
                .filter(|(own, stored)| own != stored)
                .map(|_| "another replica has another roster, and that one counts".into()),
            self.broker.lock().clone().and_then(Result::err),
            self.settings.marks_trouble.clone(),
            served
                .aggregator
                .task()
                .privacy_after(0)
                .filter(|privacy| privacy.delta * task.devices as f64 >= 1.0)
                .map(|privacy| {
                    format!(
                        "a delta of {:e} would allow one device of this roster to be given away",
                        privacy.delta
                    )
                }),
        ];
        let accounts = served.accounts(&*records)?;
        let used = accounts.as_ref().map_or(task.record.releases, Accounts::rounds);
        let budget = Budget::after(served.aggregator.task(), used).map(|budget| match accounts {
            // Nobody knows who was in the releases that were lost.
            Some(accounts) if accounts.has_debts() => {
                Budget { epsilon: budget.max_epsilon, ..budget }
            }
            _ => budget,
        });
        Ok(Status {
            aggregator: served.aggregator.index(),
            roster: task.devices,
            last_round: task.record.last_round,
            budget,
            statement: served.aggregator.task().statement(),
            notice: served.notice(&*records)?,
            rounds: rounds.iter().map(|round| self.describe(&task, round)).collect(),
            refusals: served.refusals.lock().iter().cloned().collect(),
            unknown: self.strangers.lock().iter().cloned().collect(),
            trouble: trouble.into_iter().flatten().collect(),
        })
    }

    pub fn round_status(&self, served: &Served, number: u32) -> Result<RoundStatus, Error> {
        let records = &*self.store.read()?;
        Ok(self.describe(&records.task(served.id)?, &served.round(records, number)?))
    }

    fn describe(&self, task: &StoredTask, round: &StoredRound) -> RoundStatus {
        let (phase, counted) = match round.record.phase {
            record::Phase::Open => (Phase::Open, round.summed),
            record::Phase::Frozen(list) => (Phase::Frozen, list.count),
            record::Phase::Released(list) => (Phase::Released, list.count),
            record::Phase::Abandoned => (Phase::Abandoned, 0),
        };
        let is_open = phase == Phase::Open;
        RoundStatus {
            round: round.record.round.number(),
            kind: round.record.round.kind(),
            attempt: round.record.round.brief().attempt,
            phase,
            roster: round.devices,
            roster_changed: task.record.roster_version != round.record.roster_version,
            waiting: if is_open { round.waiting() } else { 0 },
            counted,
            refused: round.refused,
            rejected: round.rejected,
            lost: round.lost.clone(),
            seconds_left: if is_open { round.seconds_left((self.clock)()) } else { 0 },
        }
    }

    pub fn absent(
        &self,
        served: &Served,
        number: u32,
        mut after: Option<DeviceId>,
    ) -> Result<Vec<Absent>, Error> {
        served.leader()?;
        let mut absent = Vec::new();
        while absent.len() < MAX_ABSENT {
            let records = self.store.read()?;
            let (round, page) =
                (served.round(&*records, number)?, records.devices(served.id, after, PAGE)?);
            let Some(last) = page.last() else { break };
            after = Some(last.id);
            let reports = records.reports_of(
                served.id,
                number,
                &Vec::from_iter(page.iter().map(|device| device.id)),
            )?;
            let stages = HashMap::<_, _>::from_iter(
                reports.iter().map(|report| (report.device, report.stage)),
            );
            for device in page.iter().filter(|device| device.on_roster(round.record.roster_version))
            {
                let reason = match stages.get(&device.id) {
                    _ if absent.len() == MAX_ABSENT => break,
                    Some(Stage::Refused) => Absence::Refused,
                    Some(Stage::Rejected) => Absence::Rejected,
                    Some(_) => continue,
                    None if records.partial(served.id, number, &device.id)?.is_some() => {
                        Absence::Unfinished
                    }
                    None => Absence::Missing,
                };
                absent.push(Absent { device: device.id.to_string(), reason });
            }
        }
        Ok(absent)
    }
}
