//! Making the store's roster match the operator's text.

use std::thread::sleep;

use hushsum_core::keys::{DeviceId, PublicKey};
use hushsum_core::wire::Digest;
use hushsum_engine::config;
use hushsum_engine::config::TextError;
use hushsum_engine::round::record::{DeviceRecord, Step, TaskRecord, Write};
use rayon::prelude::*;

use super::{GLANCE, Node, PAGE, Served};
use crate::Error;
use crate::store::{Lease, Scope, Transaction, Work};

/// A roster's devices by id, each with its key and its line.
pub struct Roster {
    digest: Digest,
    devices: Vec<(DeviceId, PublicKey, usize)>,
}

impl Roster {
    pub fn parse(text: &str) -> Result<Self, TextError> {
        let devices = config::roster(text)
            .map(|line| line.map(|(number, key)| (DeviceId::of(&key), key, number)));
        let mut devices = devices.collect::<Result<Vec<_>, _>>()?;
        devices.sort_unstable_by_key(|device| device.0);
        devices.dedup_by_key(|device| device.0);
        Ok(Self { digest: Digest::of(text.as_bytes()), devices })
    }
}

impl Node {
    /// Of replicas with the same text, one does the work while the others wait.
    pub(super) fn set_roster(&self, served: &Served, roster: &Roster) -> Result<(), Error> {
        *served.roster.lock() = None;
        while self.store.read()?.task(served.id)?.roster != Some(roster.digest) {
            let Some(lease) = self.store.lease(served.id, Work::Roster)? else {
                sleep(5 * GLANCE);
                continue;
            };
            self.match_roster(served, roster, &*lease)?;
            break;
        }
        *served.roster.lock() = Some(roster.digest);
        Ok(())
    }

    fn match_roster(
        &self,
        served: &Served,
        roster: &Roster,
        lease: &dyn Lease,
    ) -> Result<(), Error> {
        // Should this be cut short, the store matches no text.
        self.fenced(lease, |transaction| Ok(transaction.set_roster(served.id, None)?))?;
        let (mut is_on, mut after, mut retired) = (vec![false; roster.devices.len()], None, 0);
        loop {
            let mut page = self.store.read()?.devices(served.id, after, PAGE)?;
            let Some(last) = page.last() else { break };
            after = Some(last.id);
            page.retain(|known| {
                let listed = roster.devices.binary_search_by_key(&known.id, |device| device.0);
                known.on_roster(u64::MAX) && listed.map(|index| is_on[index] = true).is_err()
            });
            retired += page.len();
            self.change(served, lease, &page, |task, device| {
                Ok(served.aggregator.retire(task, device))
            })?;
        }
        let new = Vec::from_iter(
            roster.devices.iter().zip(is_on).filter(|(_, is_on)| !is_on).map(|(device, _)| device),
        );
        new.chunks(PAGE).try_for_each(|page| self.enroll(served, lease, page))?;
        self.fenced(lease, |transaction| {
            Ok(transaction.set_roster(served.id, Some(roster.digest))?)
        })?;
        tracing::info!(
            task = served.name(),
            added = new.len(),
            retired,
            "the roster is up to date"
        );
        Ok(())
    }

    fn enroll(
        &self,
        served: &Served,
        lease: &dyn Lease,
        devices: &[&(DeviceId, PublicKey, usize)],
    ) -> Result<(), Error> {
        let known = served.devices(&*self.store.read()?, devices.iter().map(|device| device.0))?;
        // X25519 is most of the work, and no other write should wait for it.
        let record = |&&(id, key, line): &&(DeviceId, PublicKey, usize)| {
            let fresh = || {
                let pair_key = self.key.pair_with_device(&key).inspect_err(|_| {
                    tracing::warn!(
                        task = served.name(),
                        line,
                        "a key of low order is left off the roster"
                    )
                });
                Some(DeviceRecord { id, pair_key: pair_key.ok()?, changes: Vec::new() })
            };
            Some((key, known.get(&id).cloned().or_else(fresh)?))
        };
        let records: Vec<_> = devices.par_iter().filter_map(record).collect();
        self.change(served, lease, &records, |task, (key, known)| {
            Ok(served.aggregator.enroll(task, key, Some(known))?)
        })
    }

    /// Takes a `step` for each of some `devices`, in one transaction.
    fn change<T>(
        &self,
        served: &Served,
        lease: &dyn Lease,
        devices: &[T],
        step: impl Fn(&TaskRecord, &T) -> Result<Step, Error>,
    ) -> Result<(), Error> {
        if devices.is_empty() {
            return Ok(());
        }
        self.fenced(lease, |transaction| {
            let (mut task, mut writes) = (transaction.task(served.id)?.record, Vec::new());
            for device in devices {
                for write in step(&task, device)?.writes {
                    match write {
                        Write::Task(newer) => task = newer,
                        write => writes.push(write),
                    }
                }
            }
            writes.push(Write::Task(task));
            Ok(transaction.apply(served.id, writes)?)
        })
    }

    fn fenced(
        &self,
        lease: &dyn Lease,
        work: impl FnOnce(&mut dyn Transaction) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.transact(Scope::All, |transaction| {
            transaction.fence(lease)?;
            work(transaction)
        })
    }
}
