//! The devices' privacy budgets, in a task with turns.

use std::collections::HashMap;

use hushsum_core::keys::DeviceId;

use hushsum_engine::round::budget::{Accounts, BOOK, Charge, Spending, Turn};
use hushsum_engine::round::record::{TaskRecord, Write};
use hushsum_engine::round::{self, Kind};

use super::ledger::Ledger;
use super::{Node, PAGE, Served};
use crate::Error;
use crate::store::{self, Blob, Damage, OF_TASK, Records, Scope, Transaction};

/// Few, since a round can open as soon as enough devices are found.
const FIRST_PAGE: usize = 256;

type TurnOf = Box<dyn Fn(&DeviceId) -> Turn>;

impl Served {
    pub(super) fn accounts(&self, records: &dyn Records) -> Result<Option<Accounts>, Error> {
        let task = self.aggregator.task();
        if task.turns().is_none() {
            return Ok(None);
        }
        Ok(Accounts::read(task, &records.task(self.id)?.record, book(records)?.as_deref())?)
    }

    /// Says when each of these devices can take part in a round of this `kind`.
    pub(super) fn turns(
        &self,
        records: &dyn Records,
        kind: Kind,
        ids: impl Iterator<Item = DeviceId>,
    ) -> Result<TurnOf, Error> {
        let Some(accounts) = self.accounts(records)? else { return Ok(Box::new(|_| Turn::Now)) };
        let rows = rows(records, &Vec::from_iter(ids))?;
        Ok(Box::new(move |id| accounts.turn(kind, rows.get(id).map(Vec::as_slice))))
    }

    /// Writes all of a release's `charge` but the state of its noise.
    pub(super) fn charge(
        &self,
        transaction: &mut dyn Transaction,
        kind: Kind,
        charge: &Charge,
    ) -> Result<(), Error> {
        let accounts = self
            .accounts(transaction)?
            .ok_or(round::Error::Inconsistent("a task without turns"))?;
        let book = charge.book(&accounts)?;
        for page in charge.members.chunks(PAGE) {
            let rows = rows(transaction, page)?;
            let charged = |&id| {
                let row = accounts.charged(kind, rows.get(&id).map(Vec::as_slice));
                row.map(|row| (id, row)).ok_or(round::Error::NotAdmitted(id))
            };
            transaction.apply(
                self.id,
                vec![Write::Accounts(page.iter().map(charged).collect::<Result<_, _>>()?)],
            )?;
        }
        Ok(transaction.apply(self.id, vec![Write::Accounts(vec![(BOOK, book)])])?)
    }
}

impl Node {
    /// Leaves the task's prices with its marks, where they outlast the store. A new key takes over those of
    /// all the old one's tasks.
    pub(super) fn note_prices(&self, served: &Served) -> Result<(), Error> {
        let (task, index) = (served.aggregator.task(), usize::from(served.aggregator.index()));
        if served.first_key() != self.key.public() && self.settings.marks_trouble.is_none() {
            let earlier = Vec::from_iter(task.earlier_aggregators().map(|keys| keys[index]));
            let leave = |(_, ledger): &(_, Ledger)| ledger.leave_to(&self.key.public());
            self.in_ledger(served, |_| {
                Ledger::all(&self.settings.marks, &earlier)?.iter().try_for_each(leave)
            })?;
        }
        let Some(prices) = task.prices() else { return Ok(()) };
        match &self.settings.marks_trouble {
            Some(trouble) => {
                Err(Error::Store(format!("a task with turns needs its marks, but {trouble}")))
            }
            None => self.in_ledger(served, |ledger| ledger.note_prices(prices)),
        }
    }

    /// Has every device pay for the releases that the store has lost, in any task.
    pub(super) fn recover_accounts(&self, served: &Served) -> Result<(), Error> {
        if served.aggregator.task().turns().is_none() {
            return Ok(());
        }
        let keys = [self.key.public()];
        let in_marks = |error| {
            Error::Store(format!("its marks in {}: {error}", self.settings.marks.display()))
        };
        // Marks are made from what is committed, so they are read first.
        for (lineage, ledger) in Ledger::all(&self.settings.marks, &keys).map_err(in_marks)? {
            let Some(prices) = ledger.prices().map_err(in_marks)? else { continue };
            let marks = ledger.marks().map_err(in_marks)?.into_iter().flatten();
            let mut record =
                marks.fold(TaskRecord::default(), |record, mark| mark.counts.raise(record));
            if lineage == served.lineage.prefix() {
                record = self.store.read()?.task(served.id)?.record;
            }
            let recover = |records: &dyn Records| {
                let debts = ledger.debts().map_err(in_marks)?;
                Ok::<_, Error>(Accounts::recover(
                    book(records)?.as_deref(),
                    lineage,
                    &record,
                    prices,
                    &debts,
                )?)
            };
            if recover(&*self.store.read()?)?.is_none() {
                continue;
            }
            self.transact(Scope::All, |transaction| {
                let Some((book, rho)) = recover(transaction)? else { return Ok(()) };
                ledger.note_debt(record.releases, rho).map_err(in_marks)?;
                tracing::warn!(
                    rho,
                    "releases were lost with the store, so every device pays for them"
                );
                Ok(transaction.apply(served.id, vec![Write::Accounts(vec![(BOOK, book)])])?)
            })?;
        }
        Ok(())
    }

    /// Refuses a round of this `kind` that too few devices could join.
    pub(super) fn check_opening(&self, served: &Served, kind: Kind) -> Result<(), Error> {
        self.recover_accounts(served)?;
        let Some(accounts) = served.accounts(&*self.store.read()?)? else { return Ok(()) };
        let mut after = None;
        let mut next_page = || {
            let records = &*self.store.read()?;
            let page = records.devices(served.id, after, after.map_or(FIRST_PAGE, |_| PAGE))?;
            let Some(last) = page.last() else { return Ok(None) };
            after = Some(last.id);
            let ids =
                Vec::from_iter(page.iter().filter(|it| it.on_roster(u64::MAX)).map(|it| it.id));
            let mut rows = rows(records, &ids)?;
            Ok(Some(Vec::from_iter(ids.iter().map(|id| Ok(rows.remove(id))))))
        };
        let pages = std::iter::from_fn(|| {
            next_page().unwrap_or_else(|error: Error| Some(vec![Err(error)]))
        });
        accounts.check_opening(kind, pages.flatten())
    }

    pub(super) fn spending(&self, served: &Served, kind: Kind) -> Result<Option<Spending>, Error> {
        self.recover_accounts(served)?;
        let Some(accounts) = served.accounts(&*self.store.read()?)? else { return Ok(None) };
        let blob = self.store.read()?.blob(served.id, OF_TASK, Blob::Noise);
        let state = match blob
            .and_then(|blob| blob.map(|blob| blob.into_bytes(Damage::Noise)).transpose())
        {
            Err(store::Error::Damaged(cause)) => {
                tracing::warn!(
                    task = served.name(),
                    "{cause}, so the noise so far stays in the model"
                );
                None
            }
            state => state?.map(zeroize::Zeroizing::new),
        };
        Ok(Some(Spending::new(accounts, kind, state.as_deref().map(Vec::as_slice))?))
    }
}

fn rows(records: &dyn Records, ids: &[DeviceId]) -> Result<HashMap<DeviceId, Vec<u8>>, Error> {
    Ok(records.accounts_of(ids)?.into_iter().collect())
}

fn book(records: &dyn Records) -> Result<Option<Vec<u8>>, Error> {
    Ok(rows(records, &[BOOK])?.remove(&BOOK))
}
