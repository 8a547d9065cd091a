//! What operators change, and what time does: which tasks are served, and clearing what is old.

use std::sync::Arc;

use hushsum_engine::round::record::Phase;
use hushsum_engine::round::{Aggregator, Task};
use parking_lot::Mutex;

use super::{Hosts, Node, PAGE, Roster, Served};
use crate::Error;
use crate::store::{Records, Scope, StoredRound, TaskId, Work};

/// After an hour without a frame, a partial report gives up its place.
const PARTIAL_LIFE: u64 = 3_600_000;

/// So many sums wait for their collector beyond `keep`. No more rounds can be open at once, so one that
/// never says what it has saved cannot want any that are older.
const MAX_UNCOLLECTED: usize = 8;

/// How far replicas' clocks may differ, in milliseconds.
const CLOCK_SLACK: u64 = 5000;

impl Node {
    /// This server's role in `task`, unless the task does not name its key.
    pub fn role(&self, task: Task) -> Option<Aggregator> {
        Aggregator::new(task, self.key.clone()).ok()
    }

    /// Serves exactly these tasks from now on, and retires all others.
    pub fn serve(&self, tasks: Vec<(Aggregator, Hosts, Roster)>) -> Result<(), Error> {
        let _changing = self.changing.lock();
        let (before, mut after) = (self.tasks(), Vec::new());
        for (aggregator, hosts, roster) in tasks {
            let (digest, lineage) = (aggregator.task().digest(), aggregator.task().lineage());
            let id = self.transact(Scope::All, |transaction| {
                let earlier = aggregator
                    .task()
                    .earlier_aggregators()
                    .map(|keys| keys[usize::from(aggregator.index())]);
                transaction.claim(&self.key.public(), &Vec::from_iter(earlier))?;
                Ok(transaction.serve(&digest, &lineage)?)
            })?;
            let (hosts, known) = (Arc::new(hosts), before.iter().find(|served| served.id == id));
            let served = known.cloned().unwrap_or_else(|| {
                let (vector_work, checks, roster, refusals, trouble) = Default::default();
                let hosts = Mutex::new(hosts.clone());
                Arc::new(Served {
                    id,
                    aggregator,
                    lineage,
                    hosts,
                    vector_work,
                    checks,
                    roster,
                    sound_model: Mutex::default(),
                    refusals,
                    trouble,
                })
            });
            *served.hosts.lock() = hosts;
            let mut left_behind =
                self.settings.left_behind.iter().filter(|(task, _)| *task == lineage);
            left_behind.try_for_each(|&(_, counts)| self.catch_up(&served, counts))?;
            self.in_ledger(&served, |ledger| ledger.claim(lineage))?;
            self.inherit_mark(&served)?;
            self.note_prices(&served)?;
            self.remember(&served)?;
            self.set_roster(&served, &roster)?;
            if known.is_none() {
                tracing::info!(
                    task = served.name(),
                    aggregator = served.aggregator.index(),
                    "serving"
                );
            }
            after.push(served);
        }
        let after = Arc::<[_]>::from(after);
        *self.tasks.lock() = after.clone();
        let is_gone = |id| after.iter().all(|served| served.id != id);
        self.transact(Scope::All, |transaction| {
            let mut gone = transaction.tasks()?.into_iter().filter(|&id| is_gone(id));
            Ok(gone.try_for_each(|id| transaction.retire(id))?)
        })?;
        for served in before.iter().filter(|served| is_gone(served.id)) {
            tracing::info!(task = served.name(), "retired");
        }
        Ok(())
    }

    /// Clears old rounds, retired tasks and idle partial reports, and sees whether a failed store works
    /// again. It writes only what it has found due, since a write here holds up every replica.
    pub fn tidy(&self) -> Result<(), Error> {
        let now = (self.clock)();
        let old = now.saturating_sub(self.settings.keep.as_millis() as u64);
        for served in &*self.tasks() {
            self.remember(served)?;
            self.forget_old_rounds(served, old)?;
            self.mend_deadlines(served, now)?;
            self.check_overdue_models(served, now)?;
        }
        let (tasks, idle) = (self.store.read()?.tasks()?, now.saturating_sub(PARTIAL_LIFE));
        if let Some(_changing) = self.changing.try_lock() {
            tasks.into_iter().try_for_each(|id| self.tidy_task(id, old))?;
        }
        if self.store.read()?.has_idle_partials(idle)? {
            self.transact(Scope::All, |transaction| Ok(transaction.drop_idle_partials(idle)?))?;
        }
        self.store.sweep()?;
        if self.last_failure().is_some() {
            self.store.stage(&vec![0; 1 << 20])?;
            *self.store_trouble.lock() = None;
            tracing::info!("the store works again");
        }
        Ok(())
    }

    fn forget_old_rounds(&self, served: &Served, old: u64) -> Result<(), Error> {
        let records = self.store.read()?;
        let (collected, rounds) =
            (records.task(served.id)?.collected, records.ended_rounds(served.id, old, PAGE)?);
        drop(records);
        let mut waiting = 0;
        for StoredRound { record, .. } in rounds.iter().rev() {
            if matches!(record.phase, Phase::Released(_))
                && collected < Some(record.round.number())
                && waiting < MAX_UNCOLLECTED
            {
                waiting += 1;
                continue;
            }
            let step = served.aggregator.forget(record)?;
            self.transact(
                Scope::All,
                |transaction| Ok(transaction.apply(served.id, step.writes)?),
            )?;
        }
        Ok(())
    }

    /// After the clock has been set back, a round's time runs again from now.
    fn mend_deadlines(&self, served: &Served, now: u64) -> Result<(), Error> {
        let rounds = self.store.read()?.live_rounds(served.id)?;
        for round in rounds {
            let is_ahead =
                |&seconds: &u32| round.deadline > now + 1000 * u64::from(seconds) + CLOCK_SLACK;
            if let Some(seconds) = round.seconds.filter(is_ahead) {
                let number = round.record.round.number();
                self.transact(Scope::All, |transaction| {
                    Ok(transaction.set_deadline(served.id, number, seconds)?)
                })?;
            }
        }
        Ok(())
    }

    /// Each replica retires what it does not serve and brings back what it does, so a task is cleared only
    /// once none has served it since `old`.
    fn tidy_task(&self, id: TaskId, old: u64) -> Result<(), Error> {
        let served = self.tasks().iter().find(|served| served.id == id).cloned();
        let is_due = |records: &dyn Records| {
            let task = records.task(id)?;
            let is_empty = task.roster.is_none()
                && task.record.open_rounds == 0
                && records.devices(id, None, 1)?.is_empty()
                && records.ended_rounds(id, u64::MAX, 1)?.is_empty();
            Ok::<_, Error>(task.retired.is_some_and(|since| since <= old) && !is_empty)
        };
        let retired = self.store.read()?.task(id)?.retired;
        match (served, retired) {
            (Some(_), None) => Ok(()),
            (Some(served), Some(_)) => self.transact(Scope::All, |transaction| {
                Ok(transaction
                    .serve(&served.aggregator.task().digest(), &served.lineage)
                    .map(drop)?)
            }),
            (None, None) => self.transact(Scope::All, |transaction| Ok(transaction.retire(id)?)),
            (None, Some(_)) => {
                if !is_due(&*self.store.read()?)? {
                    return Ok(());
                }
                // Another replica may be enrolling its devices, and about to serve it.
                let Some(_roster) = self.store.lease(id, Work::Roster)? else { return Ok(()) };
                self.transact(Scope::All, |transaction| match is_due(transaction)? {
                    true => Ok(transaction.clear(id)?),
                    false => Ok(()),
                })
            }
        }
    }
}
