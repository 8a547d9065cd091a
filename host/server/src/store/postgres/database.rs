//! Connections to PostgreSQL, for threads that block.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{failure, url};
use crate::store::{Error, Result};

pub type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Transactions have a pool of their own, since one may wait for a statement outside it.
const FOR_STATEMENTS: usize = 12;
const FOR_TRANSACTIONS: usize = 4;

/// No statement touches more than a page of records, so one that takes this long has lost its server.
const PATIENCE: Duration = Duration::from_secs(60);

/// The store's lock and the one for counting. A device's has one number, and so cannot be either.
const LOCK_ALL: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1752527720, 0)";
const LOCK_SHARED: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock_shared(1752527720, 0)";
pub const LOCK_COUNTING: &str = "SELECT pg_advisory_xact_lock(1752527720, 1)";

pub struct Database {
    /// Each has a pool for each host.
    statements: Vec<Pool>,
    transactions: Vec<Pool>,
    /// The host that has answered last, and so is asked first.
    current: AtomicUsize,
    pub lease: Duration,
    /// For errors: the part of its URL that holds no password.
    pub hosts: String,
    runtime: Background,
}

/// A runtime that can be dropped within another.
struct Background(Option<Runtime>, Handle);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Database {
    /// It connects when it is first used, and again whenever it must.
    pub fn new(url: &str, lease: Duration, folder: &Path) -> Result<Self> {
        let (config, tls) = url::parse(url, folder)?;
        let pool = |size, config: Config| {
            let prepare = Hook::async_fn(move |client, _| {
                Box::pin(async move {
                    client.batch_execute(&settings(lease)).await.map_err(HookError::Backend)
                })
            });
            let manager = Manager::new(config.clone(), MakeRustlsConnect::new(tls.clone()));
            // The client's own time-out ends with TCP's handshake, which a hung server still answers.
            let pool = Pool::builder(manager).create_timeout(config.get_connect_timeout().copied());
            let pool = pool
                .runtime(deadpool_postgres::Runtime::Tokio1)
                .max_size(size)
                .post_create(prepare);
            pool.build().map_err(|error| failure("PostgreSQL", &error))
        };
        let pools = |size| {
            url::for_each_host(&config).map(|config| pool(size, config)).collect::<Result<_>>()
        };
        let runtime = Builder::new_multi_thread().enable_all().thread_name("store").build()?;
        let handle = runtime.handle().clone();
        Ok(Self {
            statements: pools(FOR_STATEMENTS)?,
            transactions: pools(FOR_TRANSACTIONS)?,
            current: AtomicUsize::new(0),
            lease,
            hosts: url::hosts(&config),
            runtime: Background(Some(runtime), handle),
        })
    }

    pub fn runtime(&self) -> Handle {
        self.runtime.1.clone()
    }

    /// One statement, as a transaction of its own.
    pub fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        self.connect(&self.statements)?.query(sql, params)
    }

    /// A transaction with the store's lock.
    pub fn begin(&self, is_alone: bool) -> Result<Connection<'_>> {
        let mut connection = self.connect(&self.transactions)?;
        connection.is_in_transaction = true;
        connection.script(if is_alone { LOCK_ALL } else { LOCK_SHARED })?;
        Ok(connection)
    }

    /// If no host will do, the error is that of the last one that has said anything.
    fn connect(&self, pools: &[Pool]) -> Result<Connection<'_>> {
        let (first, mut cause) = (self.current.load(Ordering::Relaxed), silent());
        for host in (first..pools.len()).chain(0..first) {
            cause = match self.wait(pools[host].get()).ok_or_else(silent)? {
                Ok(client) => {
                    self.current.store(host, Ordering::Relaxed);
                    let (client, is_lost) = (Some(client), false.into());
                    return Ok(Connection {
                        database: self,
                        client,
                        is_in_transaction: false,
                        is_lost,
                    });
                }
                Err(PoolError::Timeout(_)) => cause,
                Err(
                    PoolError::Backend(error)
                    | PoolError::PostCreateHook(HookError::Backend(error)),
                ) => error.into(),
                Err(error) => failure("PostgreSQL", &error),
            };
        }
        Err(cause)
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.runtime.1.block_on(async { tokio::time::timeout(PATIENCE, work).await.ok() })
    }
}

/// A replica that stalls loses its locks, whether the server waits to hear from it or to be heard.
///
/// Plans are made while a round's tables are empty, and must still be right once they are large: so
/// each statement is written for an index, and the planner is left no other way. A setting that the
/// server is too old for is passed over.
fn settings(lease: Duration) -> String {
    let (lease, patience) = (lease.as_millis(), PATIENCE.as_millis());
    format!(
        "SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
             ('search_path', 'hushsum'), ('default_transaction_isolation', 'read committed'),
             ('idle_in_transaction_session_timeout', '{lease}'), ('tcp_user_timeout', '{lease}'),
             ('statement_timeout', '{patience}'),
             ('transaction_timeout', '{patience}'), ('jit', 'off'), ('max_parallel_workers_per_gather', '0'),
             ('plan_cache_mode', 'force_generic_plan'), ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'),
             ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'), ('enable_sort', 'off'),
             ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))
         ) AS wanted (name, value) USING (name)"
    )
}

/// Dropped within a transaction, it rolls that back.
pub struct Connection<'a> {
    database: &'a Database,
    client: Option<Object>,
    is_in_transaction: bool,
    is_lost: std::cell::Cell<bool>,
}

impl Connection<'_> {
    pub fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>> {
        self.call(async |client| client.query(&client.prepare_cached(sql).await?, params).await)
    }

    /// Any number of statements, without parameters.
    pub fn script(&self, sql: &str) -> Result<()> {
        self.call(async |client| client.batch_execute(sql).await)
    }

    pub fn commit(mut self) -> Result<()> {
        // After a failed statement PostgreSQL would answer COMMIT with a rollback, and no error.
        if self.is_lost.get() {
            return Err(Error::Failed("PostgreSQL: the transaction has failed".into()));
        }
        self.script("COMMIT")?;
        self.is_in_transaction = false;
        Ok(())
    }

    fn call<T>(
        &self,
        work: impl AsyncFnOnce(&Object) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let client = self.client.as_ref().expect("it is taken only by the drop");
        let outcome =
            self.database.wait(work(client)).ok_or_else(silent).and_then(|outcome| Ok(outcome?));
        outcome.inspect_err(|_| self.is_lost.set(true))
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        if self.is_in_transaction && !self.is_lost.get() {
            _ = self.script("ROLLBACK");
        }
        // Closing it ends whatever it was in the middle of.
        if self.is_lost.get() {
            drop(self.client.take().map(Object::take));
        }
    }
}

fn silent() -> Error {
    Error::Failed("PostgreSQL does not answer".into())
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            Some(error) if *error.code() == SqlState::DISK_FULL => Self::Full,
            // Its details can quote a row.
            Some(error) => Self::Failed(format!("PostgreSQL: {}", error.message())),
            None => failure("PostgreSQL", &error),
        }
    }
}
