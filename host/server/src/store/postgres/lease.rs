//! Leases, by the database's clock. A thread renews those that are held.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};

use parking_lot::Mutex;

use super::database::{Database, Params};
use crate::store::{Error, JobId, Lease, Result, TaskId, Work};

/// The kinds of job.
const ROSTER: i16 = 0;
pub const LANE: i16 = 1;
pub const CLOSE: i16 = 2;
pub const PART: i16 = 3;

/// Whether a job's lease is running. None lasts over an hour, so one that seems to is from before the
/// database's clock was set back.
pub const IS_HELD: &str =
    "until BETWEEN statement_timestamp() AND statement_timestamp() + interval '61 minutes'";

/// A job, and the turn of its lease.
type Turn = (i64, i64);

pub struct Leases {
    database: Arc<Database>,
    held: Arc<Mutex<HashSet<Turn>>>,
    _renewing: mpsc::Sender<()>,
}

struct Held<'a>(&'a Leases, Turn);

pub type Taken<'a> = Result<Option<Box<dyn Lease + 'a>>>;

impl Leases {
    pub fn new(database: Arc<Database>) -> Self {
        let (_renewing, stop) = mpsc::channel();
        let leases = Self { database: database.clone(), held: Arc::default(), _renewing };
        let held = leases.held.clone();
        std::thread::spawn(move || {
            while stop.recv_timeout(database.lease / 4) == Err(RecvTimeoutError::Timeout) {
                let (jobs, turns): (Vec<_>, Vec<_>) = held.lock().iter().copied().unzip();
                // A job that is locked is in its holder's transaction, where nobody can take it.
                let sql = "UPDATE jobs SET until = now() + make_interval(secs => $1) WHERE id = ANY (ARRAY(
                               SELECT id FROM jobs JOIN unnest($2::bigint[], $3::bigint[]) AS held (id, turn)
                               USING (id, turn) FOR UPDATE OF jobs SKIP LOCKED))";
                if !jobs.is_empty() {
                    _ = database.query(sql, &[&database.lease.as_secs_f64(), &jobs, &turns]);
                }
            }
        });
        leases
    }

    pub fn take(&self, TaskId(task): TaskId, work: Work) -> Taken<'_> {
        let (kind, round) = match work {
            Work::Roster => (ROSTER, -1i64),
            Work::Close(round) => (CLOSE, round.into()),
            Work::Sum(round) => {
                let has_work =
                    "round = $4 AND EXISTS (SELECT FROM bodies WHERE lane = id OFFSET 0)";
                return self.take_any(has_work, &[&task, &LANE, &i64::from(round)]);
            }
        };
        let sql = "INSERT INTO jobs (task, kind, round, name) SELECT $1, $2, $3, ''
                   WHERE NOT EXISTS (SELECT FROM jobs WHERE task = $1 AND kind = $2 AND round = $3)
                   ON CONFLICT DO NOTHING";
        self.database.query(sql, &[&task, &kind, &round])?;
        self.take_any("round = $4", &[&task, &kind, &round])
    }

    /// Of the free jobs that are `wanted`, the one that has been free the longest. The `params` count
    /// from `$2`, and start with the task and the kind.
    pub fn take_any(&self, wanted: &str, params: Params<'_>) -> Taken<'_> {
        let sql = format!(
            "UPDATE jobs SET turn = turn + 1, until = now() + make_interval(secs => $1) WHERE id = (
                 SELECT id FROM jobs WHERE task = $2 AND kind = $3 AND NOT {IS_HELD} AND {wanted}
                 ORDER BY until, id LIMIT 1 FOR UPDATE SKIP LOCKED
             ) RETURNING id, turn"
        );
        let seconds = self.database.lease.as_secs_f64();
        let Some(row) = self.database.query(&sql, &[&[&seconds as _], params].concat())?.pop()
        else {
            return Ok(None);
        };
        let turn = (row.try_get(0)?, row.try_get(1)?);
        self.held.lock().insert(turn);
        Ok(Some(Box::new(Held(self, turn))))
    }
}

impl Lease for Held<'_> {
    fn job(&self) -> JobId {
        JobId(self.1.0)
    }

    fn turn(&self) -> i64 {
        self.1.1
    }

    fn confirm(&self) -> Result<()> {
        let Self(leases, (job, turn)) = self;
        let found =
            leases.database.query("SELECT FROM jobs WHERE id = $1 AND turn = $2", &[job, turn])?;
        if found.is_empty() { Err(Error::LeaseLost) } else { Ok(()) }
    }
}

impl Drop for Held<'_> {
    /// It ends the turn too, so that no late renewal brings it back. Should this fail, the lease runs out.
    fn drop(&mut self) {
        let Self(leases, held @ (job, turn)) = &*self;
        leases.held.lock().remove(held);
        // Far enough back to stay in the past, wherever the clock is set.
        let sql = "UPDATE jobs SET turn = turn + 1, until = now() - interval '1 year' WHERE id = $1 AND turn = $2";
        _ = leases.database.query(sql, &[job, turn]);
    }
}
