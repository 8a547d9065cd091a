//! The store of replicas: records in PostgreSQL, and the long bytes in an S3-compatible bucket.
//!
//! Transactions are at `READ COMMITTED`, and kept apart by locks that the database holds for them. One
//! with [`Scope::All`] has the store's lock to itself; the others share it, and lock their senders or
//! their job. An object is written once, before the commit of the first row that names it.

mod board;
mod bucket;
mod database;
mod lease;
mod objects;
mod pending;
mod read;
mod rows;
mod schema;
mod senders;
mod sweep;
#[cfg(test)]
pub mod tests;
mod url;
mod write;

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hushsum_client::trust;
use tokio_postgres::Row;

use self::bucket::Bucket;
use self::database::{Connection, Database, Params};
use self::lease::Leases;
use self::objects::Objects;
use self::pending::Pending;
use self::senders::Senders;
use super::spool::Held;
use super::{
    Board, Error, Lease, Records, Result, Scope, Spool, Staged, Store, TaskId, Transaction, Work,
};

pub struct Postgres {
    database: Arc<Database>,
    objects: Arc<Objects>,
    leases: Leases,
    /// Names the lanes of this process.
    process: [u8; 16],
    version: i32,
}

impl Postgres {
    /// The paths in the URL `database` start from `folder`. A replica that is silent for the time of a
    /// `lease` loses its jobs and its locks.
    pub fn open(database: &str, objects: &str, lease: Duration, folder: &Path) -> Result<Self> {
        Self::open_with(database, objects, lease, folder, &schema::MIGRATIONS)
    }

    fn open_with(
        database: &str,
        objects: &str,
        lease: Duration,
        folder: &Path,
        migrations: &[&str],
    ) -> Result<Self> {
        let database = Arc::new(Database::new(database, lease, folder)?);
        let bucket = Bucket::new(objects, database.runtime())?;
        // Later errors can reach devices, and so name no address.
        let at = |place: &str, error| match error {
            Error::Failed(cause) => Error::Failed(format!("{cause} (at {place})")),
            error => error,
        };
        let version =
            schema::migrate(&database, migrations).map_err(|error| at(&database.hosts, error))?;
        let opened = Objects::open(database.clone(), bucket).map_err(|error| at(objects, error))?;
        Ok(Self {
            objects: Arc::new(opened),
            leases: Leases::new(database.clone()),
            database,
            process: rand::random(),
            version,
        })
    }

    fn reader(&self) -> Open<'_> {
        let (pending, senders) = Default::default();
        Open { store: self, connection: None, now: 0, pending, senders }
    }

    fn begin(&self, now: u64, scope: Scope<'_>) -> Result<Open<'_>> {
        let connection = self.database.begin(matches!(scope, Scope::All))?;
        let mut open = Open { connection: Some(connection), now: now as i64, ..self.reader() };
        // A later version may have migrated the store since this one started.
        match open.one("SELECT version FROM server", &[])?.try_get(0)? {
            version if version == self.version => (),
            version => return Err(Error::Newer(i32::cast_unsigned(version))),
        }
        match scope {
            Scope::All => (),
            Scope::Senders(senders) => open.senders = Some(Senders::lock(&open, senders)?),
            Scope::Job(lease) => open.fence(lease)?,
        }
        Ok(open)
    }
}

impl Store for Postgres {
    fn read(&self) -> Result<Box<dyn Records + '_>> {
        Ok(Box::new(self.reader()))
    }

    fn write(&self, now: u64, scope: Scope<'_>) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(self.begin(now, scope)?))
    }

    fn lease(&self, task: TaskId, work: Work) -> Result<Option<Box<dyn Lease + '_>>> {
        self.leases.take(task, work)
    }

    fn board(&self) -> Option<&dyn Board> {
        Some(self)
    }

    fn spool(&self) -> Spool {
        Spool::new(self.objects.clone())
    }

    fn set_aside(&self, bytes: Staged) -> Result<Staged> {
        let Staged { len, checksum, .. } = bytes;
        let span = self.objects.pack(vec![bytes])?.pop().ok_or_else(missing_row)?;
        Ok(Staged { held: Held::Object(span.object), len, checksum })
    }

    fn sweep(&self) -> Result<()> {
        // A later schema may name objects in tables that this version does not know.
        self.begin(0, Scope::Senders(&[]))?;
        sweep::rows(&self.database)?;
        self.objects.sweep()
    }
}

/// A transaction, or without a connection a reader, whose statements each take any that is free.
struct Open<'a> {
    store: &'a Postgres,
    connection: Option<Connection<'a>>,
    now: i64,
    pending: RefCell<Pending>,
    senders: Option<Senders>,
}

impl Open<'_> {
    /// It does not see the rows that are pending.
    fn ask(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        match &self.connection {
            Some(connection) => connection.query(sql, params),
            None => self.store.database.query(sql, params),
        }
    }

    fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        self.send_rows()?;
        self.ask(sql, params)
    }

    fn run(&self, sql: &str, params: Params<'_>) -> Result<()> {
        self.query(sql, params).map(drop)
    }

    fn one(&self, sql: &str, params: Params<'_>) -> Result<Row> {
        self.query(sql, params)?.pop().ok_or_else(missing_row)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: Params<'_>,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.query(sql, params)?.iter().map(read).collect()
    }
}

fn missing_row() -> Error {
    Error::Failed("a row is missing from the database".into())
}

/// The innermost cause says the most, and names no address.
fn failure(of: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    let cause = trust::explain(error).unwrap_or_else(|| root.to_string());
    Error::Failed(format!("{of}: {}", cause.replace(char::is_control, " ")))
}
