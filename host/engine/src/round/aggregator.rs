//! What every aggregator does: keep a roster, open rounds, vet reports and release one share.

use hushsum_core::keys::{DeviceId, PublicKey, SecretKey};
use hushsum_core::report::{Binding, Nonce, ReportKeys};

use super::message::{Member, MemberList, Members, Verdicts};
use super::record::{DeviceRecord, Phase, RoundRecord, Step, TaskRecord, Write};
use super::{Error, Release, Round, Task};

/// Enough for slow devices, while each open round costs the leader a vector.
pub const MAX_OPEN_ROUNDS: u32 = 8;

/// One aggregator of one task. It holds no state: each step takes the records that it needs.
#[derive(Clone, Debug)]
pub struct Aggregator {
    pub(super) task: Task,
    pub(super) key: SecretKey,
    pub(super) index: u8,
}

impl Aggregator {
    /// The aggregator of `task` that has `key`.
    pub fn new(task: Task, key: SecretKey) -> Result<Self, Error> {
        let index = task.fields().aggregators.iter().position(|&public| public == key.public());
        Ok(Self { index: index.ok_or(Error::WrongKey)? as u8, task, key })
    }

    /// Its task.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Its place in the task; 0 is the leader.
    pub fn index(&self) -> u8 {
        self.index
    }

    /// Puts a device on the roster for rounds that open from now on. `known` is its record, if any.
    pub fn enroll(
        &self,
        task: &TaskRecord,
        key: &PublicKey,
        known: Option<&DeviceRecord>,
    ) -> Result<Step, Error> {
        let id = DeviceId::of(key);
        let device = match known {
            Some(known) if known.id != id => return Err(Error::Inconsistent("another device")),
            Some(known) => known.clone(),
            None => {
                DeviceRecord { id, pair_key: self.key.pair_with_device(key)?, changes: Vec::new() }
            }
        };
        Ok(set_on_roster(task, device, true))
    }

    /// Takes a device off the roster for rounds that open from now on.
    pub fn retire(&self, task: &TaskRecord, device: &DeviceRecord) -> Step {
        set_on_roster(task, device.clone(), false)
    }

    /// Opens `round`. `known` is the record with its number, if any, and `previous` the one before. Opening it
    /// again changes nothing.
    pub fn open(
        &self,
        task: &TaskRecord,
        round: &Round,
        known: Option<&RoundRecord>,
        previous: Option<&RoundRecord>,
    ) -> Result<Step, Error> {
        self.task.check_round(round)?;
        if let Some(known) = known.filter(|known| known.round == *round) {
            return known.expect_open().map(Step::unchanged);
        }
        if task.last_round >= Some(round.number()) {
            return Err(Error::RoundConflict(round.number()));
        }
        // Devices send the same update again, and two sums of it could differ by one device.
        let is_repeated = |previous: &RoundRecord| {
            previous.phase == Phase::Abandoned
                && previous.round.number() == round.number() - 1
                && round.repeats(&previous.round)
        };
        if round.brief().attempt != 0 && (round.number() == 0 || !previous.is_some_and(is_repeated))
        {
            return Err(Error::NotRepeatable(round.number()));
        }
        // Counting those that are open means that every round which opens can be released.
        self.task.check_budget(task.releases.saturating_add(task.open_rounds))?;
        // A norm check can be made to leak a bit in any round, also in one that is never released.
        if let cap @ 1.. = self.task.safeguards().max_rounds
            && self.task.is_checked()
            && task.abandoned >= cap.saturating_add(MAX_OPEN_ROUNDS)
        {
            return Err(Error::TooManyAbandoned(task.abandoned));
        }
        // Whose turn it is depends on the round before.
        if task.open_rounds >= self.task.turns().map_or(MAX_OPEN_ROUNDS, |_| 1) {
            return Err(Error::TooManyRounds(task.open_rounds));
        }
        let record = RoundRecord {
            round: round.clone(),
            roster_version: task.roster_version,
            phase: Phase::Open,
        };
        let task = TaskRecord {
            last_round: Some(round.number()),
            open_rounds: task.open_rounds + 1,
            ..*task
        };
        Ok(Step { writes: vec![Write::Round(record), Write::Task(task)], output: () })
    }

    /// Ends a round for good, without a release.
    pub fn abandon(&self, task: &TaskRecord, round: &RoundRecord) -> Result<Step, Error> {
        match round.phase {
            Phase::Released(_) => Err(Error::Released(round.round.number())),
            Phase::Abandoned => Ok(Step::unchanged(())),
            Phase::Open | Phase::Frozen(_) => {
                Ok(Step { writes: round.ended(Phase::Abandoned, task), output: () })
            }
        }
    }

    /// Clears a round that has ended. Its number stays used.
    pub fn forget(&self, round: &RoundRecord) -> Result<Step, Error> {
        match round.phase {
            Phase::Open | Phase::Frozen(_) => Err(Error::Inconsistent("the round has not ended")),
            Phase::Released(_) | Phase::Abandoned => {
                Ok(Step { writes: vec![Write::DropRound(round.round.number())], output: () })
            }
        }
    }

    /// Says which of the leader's reports this aggregator would count. `devices` looks up the
    /// members' records, which the caller has loaded. This changes no state.
    pub fn vet<'d>(
        &self,
        round: &RoundRecord,
        batch: &Members,
        devices: impl Fn(&DeviceId) -> Option<&'d DeviceRecord>,
    ) -> Result<Verdicts, Error> {
        round.expect_number(batch.round)?;
        round.expect_open()?;
        let accepts =
            |member: &Member| self.admit(round, member, devices(&member.device), |_| ()).is_ok();
        Ok(Verdicts(batch.members.iter().map(accepts).collect()))
    }

    /// Starts on this aggregator's share over `list`; `None` if that very share has been
    /// released, and the stored one is the answer.
    pub fn release(
        &self,
        round: &RoundRecord,
        list: MemberList,
    ) -> Result<Option<Release<'_>>, Error> {
        let pending = self.may_release(round, list)?;
        pending.then(|| Release::new(self, round.clone(), list)).transpose()
    }

    /// Two shares over different members would reveal their difference, so a round has one list.
    pub(super) fn may_release(&self, round: &RoundRecord, list: MemberList) -> Result<bool, Error> {
        round.expect_number(list.round)?;
        self.task.check_count(list.count)?;
        match round.phase {
            Phase::Open if self.index == 0 => {
                Err(Error::Inconsistent("the leader must freeze first"))
            }
            Phase::Open => Ok(true),
            Phase::Frozen(fixed) if fixed == list => Ok(true),
            Phase::Released(fixed) if fixed == list => Ok(false),
            Phase::Frozen(_) | Phase::Released(_) => Err(Error::OtherList(list.round)),
            Phase::Abandoned => Err(Error::Abandoned(list.round)),
        }
    }

    /// Hands a report's keys to `then`, if its device is on the roster and its tag is right.
    pub(super) fn admit<T>(
        &self,
        round: &RoundRecord,
        member: &Member,
        device: Option<&DeviceRecord>,
        then: impl FnOnce(ReportKeys<'_>) -> T,
    ) -> Result<T, Error> {
        let refused = || Error::NotAdmitted(member.device);
        let device = on_roster(round, member.device, device).ok_or_else(refused)?;
        let binding = self.binding(round, member.nonce);
        let keys = self.task.find_cipher(
            || binding.keys(&device.pair_key, self.index),
            |keys| keys.admission_tag().verify(&member.tag.0).is_ok(),
        );
        keys.map(then).ok_or_else(refused)
    }

    pub(super) fn binding(&self, round: &RoundRecord, nonce: Nonce) -> Binding {
        Binding { task: self.task.digest(), round: round.round.digest(), nonce }
    }
}

/// The record of device `id`, if the roster that `round` pinned has it.
pub(super) fn on_roster<'d>(
    round: &RoundRecord,
    id: DeviceId,
    device: Option<&'d DeviceRecord>,
) -> Option<&'d DeviceRecord> {
    device.filter(|device| device.id == id && device.on_roster(round.roster_version))
}

fn set_on_roster(task: &TaskRecord, mut device: DeviceRecord, wanted: bool) -> Step {
    if device.on_roster(task.roster_version) == wanted {
        return Step::unchanged(());
    }
    let task = TaskRecord { roster_version: task.roster_version + 1, ..*task };
    device.changes.push(task.roster_version);
    Step { writes: vec![Write::Device(device), Write::Task(task)], output: () }
}
