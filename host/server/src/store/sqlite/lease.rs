//! With one process, leases are in memory and cannot be lost.

use super::Sqlite;
use crate::store::{JobId, Lease, Result, Store, TaskId, Work};

/// Each round's only one.
pub const LANE: JobId = JobId(0);

struct Held<'a>(&'a Sqlite, (TaskId, Work));

pub fn take(store: &Sqlite, task: TaskId, work: Work) -> Result<Option<Box<dyn Lease + '_>>> {
    if let Work::Sum(round) = work
        && store.read()?.waiting(task, round, LANE, 1)?.is_empty()
    {
        return Ok(None);
    }
    let is_free = store.leased.lock().insert((task, work));
    Ok(is_free.then(|| Box::new(Held(store, (task, work))) as Box<dyn Lease>))
}

impl Lease for Held<'_> {
    fn job(&self) -> JobId {
        LANE
    }

    fn turn(&self) -> i64 {
        1
    }

    fn confirm(&self) -> Result<()> {
        Ok(())
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.leased.lock().remove(&self.1);
    }
}
