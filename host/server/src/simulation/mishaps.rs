//! What befalls a deployment.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use hushsum_client::Phase;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rusqlite::Connection;
use rusqlite::types::Value;

use super::deployment::Deployment;
use crate::Error;

/// In one training.
const MOST: usize = 3;

/// Each kind of stored thing: its table and its column, and which rows.
const STORED: [(&str, &str, &str); 25] = [
    ("blobs", "bytes", "kind = 0"),
    ("blobs", "bytes", "kind = 1"),
    ("blobs", "bytes", "kind = 2"),
    ("blobs", "bytes", "kind = 3"),
    ("blobs", "bytes", "kind = 4"),
    ("blobs", "bytes", "kind = 5"),
    ("blobs", "checksum", "true"),
    ("devices", "pair_key", "true"),
    ("devices", "changes", "true"),
    ("reports", "nonce", "true"),
    ("reports", "tags", "true"),
    ("reports", "stage", "true"),
    ("verdicts", "share", "true"),
    ("verdicts", "name", "true"),
    ("partials", "header", "true"),
    ("segments", "bytes", "true"),
    ("rounds", "message", "true"),
    ("rounds", "list", "true"),
    ("rounds", "phase", "true"),
    ("rounds", "summed", "true"),
    ("rounds", "reports", "true"),
    ("tasks", "releases", "true"),
    ("tasks", "last_round", "true"),
    ("tasks", "reveals", "true"),
    ("marks", "mark", "true"),
];

const FILES: [&str; 3] =
    ["checkpoint.safetensors", "previous-checkpoint.safetensors", "planned.json"];

/// Which folders go back to their backups.
const RESTORES: [&[&str]; 7] = [
    &["store0"],
    &["store1"],
    &["run"],
    &["store0", "store1"],
    &["store0", "run"],
    &["store1", "run"],
    &["store0", "store1", "run"],
];

pub fn all() -> impl Iterator<Item = String> {
    let flips = STORED
        .map(|kind| format!("flip {kind:?}"))
        .into_iter()
        .chain(FILES.map(|file| format!("flip {file}")));
    let others = ["flip a mark", "clock ahead", "clock back", "crash", "empty", "marks too"]
        .map(String::from);
    flips.chain(RESTORES.map(|folders| format!("restore {folders:?}"))).chain(others)
}

pub enum Collapse {
    Crash,
    Restore,
    Flip(&'static str),
}

impl Deployment {
    /// Fails once the collector has crashed.
    pub fn tempt_fate(&mut self) -> Result<(), Error> {
        if self.collapse.is_none() {
            match self.rng.random_range(0..120) {
                0..3 => self.back_up()?,
                _ if self.mishaps.len() >= MOST => (),
                3..5 => self.restore()?,
                5..8 => self.flip_in_store()?,
                8 => self.lesser_mishap()?,
                _ => (),
            }
        }
        self.collapse.as_ref().map_or(Ok(()), |_| Err(Error::setup("the collector has crashed")))
    }

    fn while_stopped(&mut self, work: impl FnOnce(&mut Self)) -> Result<(), Error> {
        self.stop();
        work(self);
        self.start()
    }

    /// Not every folder each time, so the backups differ in age.
    fn back_up(&mut self) -> Result<(), Error> {
        self.while_stopped(|this| {
            for folders in [&["store0", "marks0"][..], &["store1", "marks1"], &["run"]] {
                let is_due = this.rng.random_bool(0.8);
                for folder in folders.iter().filter(|_| is_due) {
                    copy(&this.path(folder), &this.path("backup").join(folder));
                }
            }
        })
    }

    /// A folder without a backup is emptied.
    fn put_back(&self, folder: &str) {
        copy(&self.path("backup").join(folder), &self.path(folder));
    }

    fn released(&self) -> Vec<u32> {
        let (leader, served) = self.node(0);
        let is_released = |&round: &u32| {
            leader.round_status(&served, round).is_ok_and(|round| round.phase == Phase::Released)
        };
        self.sums().into_keys().filter(is_released).collect()
    }

    fn restore(&mut self) -> Result<(), Error> {
        let (folders, before) = (*RESTORES.choose(&mut self.rng).unwrap(), self.released());
        self.mishaps.push(format!("restore {folders:?}"));
        self.mishaps.extend((!self.path("backup").exists()).then(|| "empty".into()));
        self.collapse = folders.contains(&"run").then_some(Collapse::Restore);
        self.stop();
        for index in (0..2).filter(|index| folders.contains(&&*format!("store{index}"))) {
            self.put_back(&format!("store{index}"));
            if index == self.careless {
                self.put_back(&format!("marks{index}"));
                self.mishaps.push("marks too".into());
            }
        }
        self.start()?;
        // Only the leader's marks say who was in a sum.
        if self.careless != 0 && folders.contains(&"store0") && !self.has_flipped {
            let (after, next) = (self.released(), self.next_round());
            self.forgotten.extend(
                before
                    .into_iter()
                    .filter(|round| !after.contains(round))
                    .map(|round| (round, next)),
            );
        }
        Ok(())
    }

    fn flip_in_store(&mut self) -> Result<(), Error> {
        self.while_stopped(|this| {
            let index = usize::from(this.rng.random_bool(0.3));
            let database =
                Connection::open(this.path(&format!("store{index}/hushsum.sqlite"))).unwrap();
            let mut kinds = STORED;
            kinds.shuffle(&mut this.rng);
            for kind @ (table, column, rows) in kinds {
                let mut query = database
                    .prepare(&format!(
                        "SELECT {column} FROM {table} WHERE {rows} AND length({column}) > 0"
                    ))
                    .unwrap();
                let values = Vec::from_iter(
                    query.query_map([], |row| row.get::<_, Value>(0)).unwrap().flatten(),
                );
                let Some(value) = values.choose(&mut this.rng) else { continue };
                let flipped = match value.clone() {
                    Value::Integer(number) => {
                        Value::Integer(number ^ 1 << this.rng.random_range(0..2))
                    }
                    Value::Blob(bytes) => Value::Blob(this.flip(bytes)),
                    other => panic!("{other:?}"),
                };
                let update =
                    format!("UPDATE {table} SET {column} = ?2 WHERE {rows} AND {column} = ?1");
                database.execute(&update, (value, flipped)).unwrap();
                this.has_flipped = true;
                return this.mishaps.push(format!("flip {kind:?}"));
            }
        })
    }

    fn flip(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        let bit = self.rng.random_range(0..8 * bytes.len());
        bytes[bit / 8] ^= 1 << (bit % 8);
        bytes
    }

    fn flip_file(&mut self, path: &Path) {
        let bytes = self.flip(fs::read(path).unwrap());
        fs::write(path, bytes).unwrap();
    }

    fn lesser_mishap(&mut self) -> Result<(), Error> {
        let step = self.rng.random_range(1..200_000_000);
        match self.rng.random_range(0..7) {
            0 => {
                self.clock.fetch_add(step, Ordering::Relaxed);
                self.mishaps.push("clock ahead".into());
            }
            1 => {
                self.clock.fetch_sub(step, Ordering::Relaxed);
                self.mishaps.push("clock back".into());
            }
            2 => {
                self.collapse = Some(Collapse::Crash);
                self.mishaps.push("crash".into());
            }
            3 => self.while_stopped(|this| {
                let marks = files(&this.path(&format!("marks{}", step % 2)));
                this.flip_file(marks.iter().find(|file| file.extension().is_some()).unwrap());
                this.mishaps.push("flip a mark".into());
            })?,
            file => self.collapse = Some(Collapse::Flip(FILES[file - 4])),
        }
        Ok(())
    }

    /// Returns whether it had crashed.
    pub fn revive_collector(&mut self) -> bool {
        match self.collapse.take() {
            None => return false,
            Some(Collapse::Restore) => self.put_back("run"),
            Some(Collapse::Flip(name)) if self.path("run").join(name).exists() => {
                let file = self.path("run").join(name);
                self.flip_file(&file);
                self.damaged_files.push(file);
                self.mishaps.push(format!("flip {name}"));
            }
            Some(_) => (),
        }
        true
    }

    /// Returns whether `error` has named one.
    pub fn remove_damaged_file(&mut self, error: &str) -> bool {
        let named = self.damaged_files.iter().find(|file| error.contains(file.to_str().unwrap()));
        named.is_some_and(|file| fs::remove_file(file).is_ok())
    }
}

/// At any depth, in order.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut all = Vec::from_iter(
        entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }),
    );
    all.sort();
    all
}

fn copy(from: &Path, to: &Path) {
    _ = fs::remove_dir_all(to);
    for file in files(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}
