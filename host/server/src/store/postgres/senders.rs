//! The records of a transaction's senders. Nobody else can begin or store their reports meanwhile, so
//! each kind is loaded once for all of them, and the statements do not grow with the batch.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use hushsum_core::keys::DeviceId;
use hushsum_core::link::Handle;
use hushsum_engine::round::record::{DeviceRecord, PartialReport, ReportRecord};

use super::pending::RoundKey;
use super::{Open, rows};
use crate::store::{Result, Sender, StoredRound, TaskId};

pub struct Senders {
    /// Sorted.
    pub ids: Vec<DeviceId>,
    pub handles: Vec<Handle>,
    pub partials: HashMap<(RoundKey, DeviceId), PartialReport>,
    pub devices: Loaded<TaskId, HashMap<DeviceId, DeviceRecord>>,
    pub reports: Loaded<RoundKey, HashMap<DeviceId, ReportRecord>>,
    /// These two are without the transaction's own counts.
    pub rounds: Loaded<RoundKey, Option<StoredRound>>,
    pub partial_count: Loaded<(), i64>,
    pub counts_alone: bool,
}

pub struct Loaded<K, V>(pub RefCell<HashMap<K, V>>);

impl<K: Eq + Hash + Copy, V> Loaded<K, V> {
    fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn with<T>(
        &self,
        key: K,
        load: impl FnOnce() -> Result<V>,
        then: impl FnOnce(&mut V) -> T,
    ) -> Result<T> {
        let known = self.0.borrow_mut().remove(&key);
        let mut value = known.map_or_else(load, Ok)?;
        let output = then(&mut value);
        self.0.borrow_mut().insert(key, value);
        Ok(output)
    }
}

impl Senders {
    pub fn lock(open: &Open<'_>, senders: &[Sender]) -> Result<Self> {
        let (mut ids, mut handles) = (BTreeSet::new(), Vec::new());
        for sender in senders {
            match *sender {
                Sender::Device(id) => _ = ids.insert(id),
                Sender::Handle(handle) => handles.push(handle),
            }
        }
        if !handles.is_empty() {
            let handles = Vec::from_iter(handles.iter().map(|handle| &handle.0[..]));
            let sql = "SELECT device FROM partials WHERE handle = ANY ($1)";
            ids.extend(open.all(sql, &[&handles], |row| rows::array(row, "device").map(DeviceId))?);
        }
        let (ids, mut partials) = (Vec::from_iter(ids), HashMap::new());
        if !ids.is_empty() {
            // All take them in one order, so none can deadlock.
            let locks =
                Vec::from_iter(ids.iter().map(|id| (u128::from_be_bytes(id.0) >> 64) as i64));
            open.run(
                "SELECT count(pg_advisory_xact_lock(key)) FROM unnest($1::bigint[]) AS key",
                &[&locks],
            )?;
            let found = open.all(
                "SELECT * FROM partials WHERE device = ANY ($1)",
                &[&rows::ids(&ids)],
                rows::partial,
            )?;
            partials.extend(
                found
                    .into_iter()
                    .map(|(task, partial)| (((task, partial.round), partial.device), partial)),
            );
        }
        Ok(Self {
            ids,
            handles,
            partials,
            devices: Loaded::new(),
            reports: Loaded::new(),
            rounds: Loaded::new(),
            partial_count: Loaded::new(),
            counts_alone: false,
        })
    }

    pub fn has(&self, id: &DeviceId) -> bool {
        self.ids.binary_search(id).is_ok()
    }
}
