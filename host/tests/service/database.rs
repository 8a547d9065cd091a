//! Giving an aggregator its store on PostgreSQL and S3.

use std::path::PathBuf;
use std::process::Command;

use crate::site::Site;

/// The endings of the names of a copy's source and target.
pub const BACK_UP: [&str; 2] = ["", "_backup"];
pub const RESTORE: [&str; 2] = ["_backup", ""];

/// A program from the conda-forge prefix `HUSHSUM_BACKENDS`.
pub fn backend(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("HUSHSUM_BACKENDS").unwrap()).join(path)
}

/// What `psql` prints; `None` if it fails.
pub fn sql(database: &str, statement: &str) -> Option<String> {
    let output =
        Command::new(backend("bin/psql")).args([database, "-XAtc", statement]).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().into())
}

impl Site {
    /// Moves each aggregator to a new database on `server`.
    pub fn use_databases(&self, server: &str, objects: &str) {
        for host in self.aggregators() {
            let name = format!("{host}_{}", rand::random::<u64>());
            sql(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}")).unwrap();
            let lines =
                format!("database = \"{server}/{name}\"\nobjects = \"{objects}\"\nlease = 3\n");
            self.write(&format!("{host}.toml"), lines + &self.text(&format!("{host}.toml")));
        }
    }

    /// The leader's, unless it is on SQLite.
    pub fn database(&self) -> Option<String> {
        self.database_of("leader")
    }

    pub fn database_of(&self, host: &str) -> Option<String> {
        let config = self.text(&format!("{host}.toml"));
        Some(config.strip_prefix("database = \"")?.split('"').next()?.into())
    }

    /// Changes the store of `host`, on either kind of database.
    pub fn change_store(&self, host: &str, statement: &str) {
        match self.database_of(host) {
            Some(database) => {
                _ = sql(&database, &format!("SET search_path = hushsum; {statement}")).unwrap()
            }
            None => self.sqlite(host).execute_batch(statement).unwrap(),
        }
    }

    pub fn sqlite(&self, host: &str) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path(&format!("{host}-data/hushsum.sqlite"))).unwrap()
    }

    /// Copies the store of `host`, which must have stopped, to or from its backup.
    pub fn copy_store(&self, host: &str, [from, to]: [&str; 2]) {
        let Some(database) = self.database_of(host) else {
            return self.copy_folder(&format!("{host}-data"), [from, to]);
        };
        let (server, name) = database.rsplit_once('/').unwrap();
        let ask = |statement: String| sql(&format!("{server}/postgres"), &statement);
        ask(format!("DROP DATABASE IF EXISTS {name}{to} (FORCE)")).unwrap();
        ask(format!("CREATE DATABASE {name}{to} TEMPLATE {name}{from}")).unwrap();
    }

    pub fn empty_store(&self, host: &str) {
        match self.database() {
            Some(_) => self.change_store(host, "DROP SCHEMA hushsum CASCADE"),
            None => std::fs::remove_dir_all(self.path(&format!("{host}-data"))).unwrap(),
        }
    }

    pub fn copy_folder(&self, name: &str, ends: [&str; 2]) {
        let [from, to] = ends.map(|end| self.path(&format!("{name}{end}")));
        _ = std::fs::remove_dir_all(&to);
        assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
    }

    pub fn aggregators(&self) -> &'static [&'static str] {
        &["leader", "helper"][..self.task.fields().aggregators.len()]
    }
}
