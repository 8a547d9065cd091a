//! The embedded store: a SQLite database, and beside it a folder of files for the long bytes.

mod lease;
mod read;
mod spool;
mod write;

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hushsum_core::wire::Digest;
use hushsum_engine::round::record::TaskRecord;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row};

pub use self::spool::Provisional;
use self::spool::{Folder, sync_folder};
use super::{Board, Error, Lease, Records, Result, Scope, Spool, Store, TaskId, Transaction, Work};

/// Schema `n` is made by the first `n` of these. One that has been released never changes.
const MIGRATIONS: [&str; 2] = [include_str!("1.sql"), include_str!("2.sql")];

const DATABASE: &str = "hushsum.sqlite";

/// The database's log is cut back to this, and written over from about half of it.
const MAX_LOG: u64 = 64 << 20;

pub struct Sqlite {
    database: PathBuf,
    blobs: Arc<Folder>,
    leased: Mutex<HashSet<(TaskId, Work)>>,
    /// Whether the log may still have pair keys that were deleted.
    has_keys_in_log: AtomicBool,
    /// The idle ones. They come first, so that the writer closes last and removes the log.
    readers: Mutex<Vec<Connection>>,
    writer: Mutex<Connection>,
    _lock: File,
}

impl Sqlite {
    pub fn open(folder: &Path) -> Result<Self> {
        Self::open_with(folder, &MIGRATIONS)
    }

    /// The tasks that have opened a round in the store in `folder`, if there is one, of any schema.
    pub fn used_tasks(folder: &Path) -> Result<Vec<(Digest, TaskRecord)>> {
        let database = folder.join(DATABASE);
        if !database.exists() {
            return Ok(Vec::new());
        }
        let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let sql =
            "SELECT digest, last_round, releases, abandoned FROM tasks WHERE last_round NOT NULL";
        let used = |row: &Row<'_>| {
            let (last_round, releases, abandoned) = (row.get(1)?, row.get(2)?, row.get(3)?);
            Ok((
                Digest(row.get(0)?),
                TaskRecord { last_round, releases, abandoned, ..TaskRecord::default() },
            ))
        };
        Ok(connection.prepare(sql)?.query_map([], used)?.collect::<Result<_, _>>()?)
    }

    fn open_with(folder: &Path, migrations: &[&str]) -> Result<Self> {
        let (database, blobs) = (folder.join(DATABASE), folder.join("blobs"));
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&blobs)?;
        // The database holds pair keys, and its log takes its mode.
        let mut private = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut private, 0o600);
        let lock = private.create(true).append(true).open(folder.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        private.open(&database)?;
        sync_folder(folder)?;

        let mut writer = connect(&database)?;
        migrate(&mut writer, migrations)?;
        writer.pragma_update(None, "cache_size", -65_536)?;
        writer.pragma_update(None, "journal_size_limit", MAX_LOG as i64)?;
        writer.pragma_update(None, "wal_autocheckpoint", MAX_LOG as i64 / 2 / 4096)?;
        sweep(&writer, &blobs)?;
        let ((leased, readers), writer) = (Default::default(), Mutex::new(writer));
        let (blobs, has_keys_in_log) = (Arc::new(Folder(blobs)), AtomicBool::new(true));
        Ok(Self { database, blobs, leased, has_keys_in_log, readers, writer, _lock: lock })
    }
}

fn connect(database: &Path) -> Result<Connection> {
    let connection = Connection::open(database)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON",
    )?;
    Ok(connection)
}

fn migrate(connection: &mut Connection, migrations: &[&str]) -> Result<()> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let pending = migrations.get(version as usize..).ok_or(Error::Newer(version))?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    if version == 1 {
        // That schema's free pages still have what was deleted, pair keys too.
        connection.execute_batch("VACUUM")?;
    }
    for (migration, version) in pending.iter().zip(version + 1..) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}

/// Removes the files that a crash left without a row.
fn sweep(connection: &Connection, blobs: &Path) -> Result<()> {
    let mut query = connection.prepare("SELECT file FROM blobs WHERE file IS NOT NULL")?;
    let kept = query.query_map([], |row| row.get(0))?.collect::<Result<HashSet<String>, _>>()?;
    for entry in blobs.read_dir()? {
        let entry = entry?;
        let is_stray =
            |name: &str| name.len() == 32 && hex::decode(name).is_ok() && !kept.contains(name);
        if entry.file_name().to_str().is_some_and(is_stray) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

impl Store for Sqlite {
    fn read(&self) -> Result<Box<dyn Records + '_>> {
        let idle = self.readers.lock().pop();
        let connection = Some(idle.map_or_else(|| connect(&self.database), Ok)?);
        Ok(Box::new(Open::begin(self, Borrowed { store: self, connection }, "BEGIN", 0)?))
    }

    fn write(&self, now: u64, _: Scope<'_>) -> Result<Box<dyn Transaction + '_>> {
        Ok(Box::new(Open::begin(self, self.writer.lock(), "BEGIN IMMEDIATE", now)?))
    }

    fn lease(&self, task: TaskId, work: Work) -> Result<Option<Box<dyn Lease + '_>>> {
        lease::take(self, task, work)
    }

    fn board(&self) -> Option<&dyn Board> {
        None
    }

    fn spool(&self) -> Spool {
        Spool::new(self.blobs.clone())
    }

    fn sweep(&self) -> Result<()> {
        if self.has_keys_in_log.load(Ordering::Relaxed) { self.flush() } else { Ok(()) }
    }

    fn flush(&self) -> Result<()> {
        let writer = self.writer.lock();
        let is_busy = writer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        self.has_keys_in_log.fetch_and(is_busy, Ordering::Relaxed);
        Ok(())
    }
}

/// A reader that goes back to the idle ones.
struct Borrowed<'a> {
    store: &'a Sqlite,
    connection: Option<Connection>,
}

impl Deref for Borrowed<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("it is taken only by the drop")
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        self.store.readers.lock().extend(self.connection.take());
    }
}

/// A transaction on a reader or on the writer.
struct Open<'a, C: Deref<Target = Connection>> {
    store: &'a Sqlite,
    connection: C,
    now: i64,
    /// The files that the commit keeps, and those that it removes.
    added: Vec<Provisional>,
    dropped: Vec<String>,
}

impl<'a, C: Deref<Target = Connection>> Open<'a, C> {
    fn begin(store: &'a Sqlite, connection: C, begin: &str, now: u64) -> Result<Self> {
        let open =
            Self { store, connection, now: now as i64, added: Vec::new(), dropped: Vec::new() };
        open.run(begin, []).map(|()| open)
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read)?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_map(params, read)?
            .collect::<Result<_, _>>()?)
    }
}

impl<C: Deref<Target = Connection>> Drop for Open<'_, C> {
    fn drop(&mut self) {
        if !self.connection.is_autocommit() {
            _ = self.run("ROLLBACK", []);
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            _ => Self::Failed(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests;
