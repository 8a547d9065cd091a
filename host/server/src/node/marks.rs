//! How an aggregator notices that its store has gone back in time, and goes on safely.
//!
//! A mark is made only from what is committed, so a store that is behind one has been restored. It then
//! takes the mark's counts, and abandons its open rounds, since it may have released them.

use hushsum_client::mark::{Counts, Mark, Marks};
use hushsum_engine::round::record::{Phase, TaskRecord, Write};
use hushsum_engine::round::{self, Kind, MAX_OPEN_ROUNDS, Round};

use super::ledger::{Crowd, Ledger};
use super::{Node, Served};
use crate::Error;
use crate::store::{Records, Scope};

const RESTORED: &str = "its store has gone back in time, as after a restore";

impl Node {
    /// Brings the store and the mark beside the key level. Call it before and after each step that counts.
    pub(super) fn remember(&self, served: &Served) -> Result<Mark, Error> {
        let verify = |mark: Option<Mark>| mark?.verify(served.lineage, &self.key);
        let kept = self.in_ledger(served, Ledger::marks)?;
        kept.iter().try_for_each(|&mark| self.heed(served, mark))?;
        let counts = Counts::of(&self.store.read()?.task(served.id)?.record);
        let mark = Mark::new(counts, served.lineage, &self.key);
        if kept.iter().any(|&mark| verify(mark).is_none()) {
            tracing::warn!(
                task = served.name(),
                "a mark beside the key is damaged, and is written again"
            );
        }
        if kept != [Some(mark)] {
            let is_outdated = |other| verify(other).is_none_or(|other| counts.covers(other));
            self.in_ledger(served, |ledger| ledger.add(mark, is_outdated))?;
        }
        Ok(mark)
    }

    /// Takes over the mark of a key that this one has replaced. Nobody else can show it one that it could check.
    pub(super) fn inherit_mark(&self, served: &Served) -> Result<(), Error> {
        let kept = Vec::from_iter(self.in_ledger(served, Ledger::marks)?.into_iter().flatten());
        let is_own = |mark: &Mark| mark.verify(served.lineage, &self.key).is_some();
        if served.first_key() == self.key.public() || kept.iter().any(is_own) {
            return Ok(());
        }
        if kept.is_empty() {
            return Err(Error::Store(format!(
                "{} lacks the marks of the key that this one has replaced; set `marks` to the old key's folder",
                self.settings.marks.display()
            )));
        }
        kept.iter().try_for_each(|mark| self.catch_up(served, mark.counts))?;
        let counts = Counts::of(&self.store.read()?.task(served.id)?.record);
        let mark = Mark::new(counts, served.lineage, &self.key);
        self.in_ledger(served, |ledger| {
            ledger.add(mark, |other| !other.as_ref().is_some_and(is_own))
        })
    }

    /// Answers the collector, or the leader if the marks are `from_leader`.
    pub fn show_marks(
        &self,
        served: &Served,
        shown: Marks,
        from_leader: bool,
    ) -> Result<Marks, Error> {
        self.heed(served, shown.yours)?;
        let mut answer = Marks { mine: Some(self.remember(served)?), ..Marks::default() };
        if from_leader {
            answer.yours = self.keep_mark(served, 0, shown.mine)?;
        } else {
            self.note_collected(served, shown.collected)?;
        }
        Ok(answer)
    }

    /// A collector that has fewer sums than it had has been restored, or has begun again.
    fn note_collected(&self, served: &Served, collected: Option<u32>) -> Result<(), Error> {
        let before = self.store.read()?.task(served.id)?.collected;
        if collected < before {
            self.in_ledger(served, |ledger| ledger.lose_sums(|sum| Some(sum.round) > collected))?;
        }
        match collected == before {
            true => Ok(()),
            false => self.transact(Scope::All, |transaction| {
                Ok(transaction.set_collected(served.id, collected)?)
            }),
        }
    }

    /// As the leader, trades marks with every other aggregator.
    pub(super) fn trade_marks(&self, served: &Served) -> Result<(), Error> {
        let mine = Some(self.remember(served)?);
        for (other, index) in served.hosts().others.iter().zip(1..) {
            let yours = self.keep_mark(served, index, None)?;
            let answer = other.marks(Marks { mine, yours, collected: None })?;
            self.heed(served, answer.yours)?;
            self.keep_mark(served, index, answer.mine)?;
        }
        Ok(())
    }

    /// Keeps the later of another aggregator's marks, and returns it.
    fn keep_mark(
        &self,
        served: &Served,
        of: u8,
        shown: Option<Mark>,
    ) -> Result<Option<Mark>, Error> {
        let kept = |records: &dyn Records| {
            let bytes = records.mark(served.id, of)?;
            Ok::<Option<Mark>, Error>(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
        };
        let later = |kept: Option<Mark>| {
            shown.filter(|shown| {
                kept.is_none_or(|kept| kept != *shown && shown.counts.covers(kept.counts))
            })
        };
        let before = kept(&*self.store.read()?)?;
        if later(before).is_none() {
            return Ok(before);
        }
        self.transact(Scope::All, |transaction| {
            if let Some(mark) = later(kept(transaction)?) {
                transaction.set_mark(served.id, of, &mark.to_json())?;
            }
            kept(transaction)
        })
    }

    /// One that is not authentic is passed over, or its holder could spend the budget.
    fn heed(&self, served: &Served, mark: Option<Mark>) -> Result<(), Error> {
        let counts = mark.and_then(|mark| mark.verify(served.lineage, &self.key));
        counts.map_or(Ok(()), |counts| self.catch_up(served, counts))
    }

    pub(super) fn catch_up(&self, served: &Served, counts: Counts) -> Result<(), Error> {
        let own =
            |records: &dyn Records| records.task(served.id).map(|task| Counts::of(&task.record));
        if own(&*self.store.read()?)?.covers(counts) {
            return Ok(());
        }
        self.transact(Scope::All, |transaction| {
            let before = own(transaction)?;
            if before.covers(counts) {
                return Ok(());
            }
            self.in_ledger(served, |ledger| ledger.lose_sums(|sum| sum.release > before.releases))?;
            for task in transaction.tasks()? {
                if transaction.task(task)?.lineage == served.lineage {
                    for round in transaction.live_rounds(task)? {
                        served.lose(transaction, task, &round, RESTORED)?;
                    }
                }
            }
            // Rounds that were open when the mark was made are gone without a trace, but for their numbers.
            let record = transaction.task(served.id)?.record;
            let (mut raised, numbers) = (counts.raise(record), counts.next_round.saturating_sub(before.next_round));
            let ended = |record: TaskRecord| u64::from(record.releases) + u64::from(record.abandoned);
            let erased = numbers.saturating_sub(ended(raised) - ended(record)).min(MAX_OPEN_ROUNDS.into());
            raised.abandoned = raised.abandoned.saturating_add(erased as u32);
            tracing::warn!(
                task = served.name(),
                releases = raised.releases,
                "the store has gone back in time; it takes its mark's counts, and abandons its open rounds"
            );
            Ok(transaction.apply(served.id, vec![Write::Task(raised)])?)
        })
    }

    /// If the collector was restored too, it opens a round on a model that has had its sum. Without noise,
    /// the difference of the two must hide as many devices as a sum does, or none.
    pub(super) fn check_and_note_sum(
        &self,
        served: &Served,
        round: &Round,
        crowd: &Crowd,
    ) -> Result<(), Error> {
        let task = served.aggregator.task();
        if task.safeguards().sigma != 0 {
            return Ok(());
        }
        let (too_few, stored) = (
            1..task.fields().min_devices.min(Crowd::RESOLUTION),
            self.store.read()?.task(served.id)?,
        );
        let is_near = |other: &Crowd| too_few.contains(&other.difference(crowd));
        if round.kind() != Kind::Train {
            // Devices give the same answer each time, so only a round that is known to have had no sum is harmless.
            let had_none = |number| {
                let round = self.store.read().and_then(|records| records.round(served.id, number));
                round
                    .ok()
                    .flatten()
                    .is_some_and(|it| it.record.phase == Phase::Abandoned && it.lost.is_none())
            };
            let is_too_near = |number, other: &Crowd| is_near(other) && !had_none(number);
            let is_noted =
                self.in_ledger(served, |ledger| ledger.note_answer(round, crowd, is_too_near))?;
            return is_noted.then_some(()).ok_or(round::Error::SecondAnswer.into());
        }
        if self.in_ledger(served, |ledger| ledger.lost_sums(round.model()))?.iter().any(is_near) {
            // A collector that has saved a sum on this model, and asks again, means to.
            let last =
                |ledger: &Ledger| stored.collected.map_or(Ok(None), |round| ledger.model_of(round));
            if self.in_ledger(served, last)? != Some(round.model()) {
                return Err(round::Error::SecondSum.into());
            }
        }
        self.in_ledger(served, |ledger| {
            ledger.note_sum(stored.record.releases.saturating_add(1), round, crowd)
        })
    }

    pub(super) fn in_ledger<T>(
        &self,
        served: &Served,
        work: impl FnOnce(&Ledger) -> std::io::Result<T>,
    ) -> Result<T, Error> {
        let (folder, is_writable) = (&self.settings.marks, self.settings.marks_trouble.is_none());

        work(&Ledger::new(folder, is_writable, served.first_key(), served.lineage))
            .map_err(|error| Error::Store(format!("its marks in {}: {error}", folder.display())))
    }
}
