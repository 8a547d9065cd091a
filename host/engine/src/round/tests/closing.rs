//! What an aggregator releases, also to a leader that cheats, and what the collector accepts.

use super::*;
use crate::round::message::{ListHasher, Member, MemberList, Members, SealedShare};
use crate::round::record::Step;

impl Rig {
    /// Four reports, of a minimum of three, summed in the open round 1.
    fn settled() -> (Self, Round) {
        let mut rig = Self::new(4, Plan::new(3, 4));
        let round = rig.open();
        rig.send_all(0..4, &round);
        rig.fleet.settle(&round).unwrap();
        (rig, round)
    }

    /// The members of round 1, with the tags for aggregator `to`.
    fn members(&self, to: u8) -> Vec<Member> {
        let (leader, stored) = (&self.fleet.servers[0], &self.fleet.servers[0].rounds[&1]);
        let reports: Vec<_> = stored.reports.values().collect();
        leader.leader().unwrap().members(&stored.record, &reports, to).unwrap().members
    }

    /// Asks aggregator 1 for its share of round 1, one member at a time.
    fn ask(&self, list: MemberList, members: &[Member]) -> Result<Step, Error> {
        let batches = members.iter().map(|&member| Ok(Members { round: 1, members: vec![member] }));
        self.fleet.servers[1].release(list, batches, self.fleet.kernels())
    }

    fn shares(&self, round: &Round) -> Vec<SealedShare> {
        self.fleet
            .servers
            .iter()
            .filter_map(|server| server.rounds[&round.number()].share.clone())
            .collect()
    }
}

fn list_of(members: &[Member]) -> MemberList {
    let mut hasher = ListHasher::default();
    members.iter().for_each(|member| hasher.push(member.device, &member.nonce).unwrap());
    hasher.finish(1)
}

#[test]
fn a_refused_report_does_not_make_up_the_minimum_and_the_round_stays_open() {
    let mut rig = Rig::new(3, Plan::new(3, 5));
    rig.enroll_with(&[0, 2]);
    let round = rig.open();
    rig.send_all([0, 1, 3], &round);
    assert!(matches!(rig.fleet.close(&round), Err(Error::BelowMinimum { count: 2, minimum: 3 })));
    assert!(rig.shares(&round).is_empty());
    rig.send_all([2], &round);
    assert_eq!(rig.close(&round), [0, 1, 2]);
}

#[test]
fn an_aggregator_checks_the_leaders_list_by_itself() {
    let (rig, _) = Rig::settled();
    let members = rig.members(1);
    let (list, [a, b, c, d]) = (list_of(&members), members[..].try_into().unwrap());
    let three = list_of(&[a, b, c]);
    let ask = |list, members: &[Member]| rig.ask(list, members).unwrap_err();

    assert!(matches!(ask(list_of(&[a, b]), &[a, b]), Error::BelowMinimum { .. }));
    assert!(matches!(ask(MemberList { count: 5, ..list }, &members), Error::AboveMaximum { .. }));
    for wrong in [&[a, a, a][..], &[b, a, c], &[a, b], &[a, b, d], &[a, b, c, d]] {
        assert!(matches!(ask(three, wrong), Error::BadList));
    }
    let invented = Member { nonce: [0; 16], ..c };
    for wrong in [invented, Member { tag: a.tag, ..c }, rig.members(0)[2], rig.members(2)[2]] {
        assert!(
            matches!(ask(list_of(&[a, b, wrong]), &[a, b, wrong]), Error::NotAdmitted(id) if id == c.device)
        );
    }
    assert!(rig.ask(list, &members).is_ok());
}

#[test]
fn a_report_cannot_be_replayed_into_another_round() {
    let (mut rig, _) = Rig::settled();
    rig.open();
    let vet =
        |round| rig.fleet.servers[1].vet(&Members { round, members: rig.members(1) }).unwrap().0;
    assert_eq!([vet(1), vet(2)], [[true; 4], [false; 4]]);
}

#[test]
fn the_same_list_gets_the_same_bytes_and_any_other_is_refused() {
    let (mut rig, round) = Rig::settled();
    assert_eq!(rig.close(&round), [0, 1, 2, 3]);
    let shares = rig.shares(&round);
    assert_eq!(rig.close(&round), [0, 1, 2, 3]);
    assert_eq!(rig.shares(&round), shares);

    let all_but_one = &rig.members(1)[1..];
    assert!(matches!(rig.ask(list_of(all_but_one), all_but_one), Err(Error::OtherList(1))));
}

#[test]
fn of_two_releases_at_once_only_the_first_is_sealed() {
    let (mut rig, _) = Rig::settled();
    let members = rig.members(1);
    let server = &mut rig.fleet.servers[1];
    let aggregator = server.aggregator.clone();
    let [first, same, other] = [&members[..], &members[..], &members[1..]].map(|members| {
        let release =
            aggregator.release(&server.rounds[&1].record, list_of(members)).unwrap().unwrap();
        let batch = Members { round: 1, members: members.into() };
        release.add(&batch, |id| server.devices.get(id), &Kernels::default()).unwrap()
    });
    let rng = &mut rand::rng();
    server.commit(first.finish(&server.task, &server.rounds[&1].record, [], rng).unwrap()).unwrap();
    let (task, record) = (&server.task, &server.rounds[&1].record);
    assert!(same.finish(task, record, [], rng).unwrap().writes.is_empty());
    assert!(matches!(other.finish(task, record, [], rng), Err(Error::OtherList(1))));
}

#[test]
fn the_leader_merges_partial_sums_and_needs_them_all() {
    let mut rig = Rig::new(4, Plan::new(3, 4));
    let round = rig.open();
    let sums = [0..1, 1..4].map(|devices| {
        rig.send_all(devices, &round);
        rig.fleet.settle(&round).unwrap();
        rig.fleet.servers[0].rounds.get_mut(&1).unwrap().sum.take().unwrap()
    });
    let (list, batch) =
        (rig.fleet.freeze(&round).unwrap(), Members { round: 1, members: rig.members(0) });
    let server = &mut rig.fleet.servers[0];
    let finish = |sums| {
        let release = server.aggregator.release(&server.rounds[&1].record, list).unwrap().unwrap();
        let release =
            release.add(&batch, |id| server.devices.get(id), &Kernels::default()).unwrap();
        release.finish(&server.task, &server.rounds[&1].record, sums, &mut rand::rng())
    };
    assert!(matches!(finish(&sums[1..]), Err(Error::Inconsistent(_))));
    let step = finish(&sums[..]).unwrap();
    server.commit(step).unwrap();
    assert_eq!(rig.close(&round), [0, 1, 2, 3]);
}

#[test]
fn an_abandoned_round_releases_nothing() {
    let (mut rig, round) = Rig::settled();
    let list = rig.fleet.freeze(&round).unwrap();
    rig.fleet.abandon(&round).unwrap();
    for aggregator in 0..3 {
        assert!(matches!(rig.fleet.release(aggregator, list), Err(Error::Abandoned(1))));
    }
    assert!(matches!(rig.fleet.close(&round), Err(Error::Abandoned(1))));
    assert!(rig.shares(&round).is_empty() && rig.fleet.servers[0].rounds[&1].sum.is_none());
}

#[test]
fn a_half_released_round_is_abandoned_everywhere_else() {
    let (mut rig, round) = Rig::settled();
    let list = rig.fleet.freeze(&round).unwrap();
    rig.fleet.release(0, list).unwrap();
    assert!(matches!(rig.fleet.abandon(&round), Err(Error::Released(1))));
    assert!(matches!(rig.fleet.release(2, list), Err(Error::Abandoned(1))));
}

#[test]
fn a_round_number_is_used_once_and_few_rounds_are_open() {
    let (mut rig, round) = Rig::settled();
    let server = &mut rig.fleet.servers[1];
    server.open(&round).unwrap();
    assert!(matches!(
        server.open(&Round::new(1, MODEL, 1, &[]).unwrap()),
        Err(Error::RoundConflict(1))
    ));
    rig.close(&round);
    assert!(matches!(rig.fleet.abandon(&round), Err(Error::Released(1))));

    let server = &mut rig.fleet.servers[1];
    server.forget_ended_rounds().unwrap();
    assert!(server.rounds.is_empty());
    assert!(matches!(server.open(&round), Err(Error::RoundConflict(1))));

    let open = [(); 8].map(|()| rig.open());
    assert!(matches!(rig.fleet.open(MODEL, 0), Err(Error::TooManyRounds(8))));
    rig.fleet.abandon(&open[3]).unwrap();
    assert_eq!(rig.open().number(), 10);
}

#[test]
fn a_collection_that_fails_does_not_spoil_the_next() {
    let (mut rig, round) = Rig::settled();
    rig.close(&round);
    let (shares, collector) = (rig.shares(&round), &rig.fleet.collector);
    let collect = |spoil: fn(&mut Vec<SealedShare>)| {
        let mut shares = shares.clone();
        spoil(&mut shares);
        collector.collect(&round, &shares, &Kernels::default())
    };
    assert!(matches!(collect(|shares| shares.clear()), Err(Error::ShareSet)));
    assert!(matches!(collect(|shares| shares.truncate(2)), Err(Error::ShareSet)));
    assert!(matches!(collect(|shares| shares[2] = shares[1].clone()), Err(Error::ShareSet)));
    assert!(matches!(collect(|shares| shares[1].list.digest.0[0] ^= 1), Err(Error::ShareSet)));
    assert!(matches!(collect(|shares| shares[1].ciphertext[9] ^= 1), Err(Error::BadShare(1))));
    assert!(matches!(collect(|shares| shares[2].tags.clear()), Err(Error::BadShare(2))));
    assert!(matches!(
        collect(|shares| (shares[1].aggregator, shares[2].aggregator) = (2, 1)),
        Err(Error::BadShare(2))
    ));
    assert!(matches!(
        collect(|shares| shares.iter_mut().for_each(|share| share.list.count = 3)),
        Err(Error::BadShare(0))
    ));
    assert!(matches!(
        collector.collect(&Round::new(1, MODEL, 1, &[]).unwrap(), &shares, &Kernels::default()),
        Err(Error::BadShare(0))
    ));
    assert_eq!(counted(&collect(|shares| shares.reverse()).unwrap()), [0, 1, 2, 3]);
}

#[test]
fn a_role_needs_its_own_key() {
    let rig = Rig::new(1, Plan::new(1, 1));
    let (task, stranger) = (rig.fleet.task(), &rig.keys[0]);
    assert!(matches!(Aggregator::new(task.clone(), stranger.clone()), Err(Error::WrongKey)));
    assert!(matches!(Collector::new(task.clone(), stranger.clone()), Err(Error::WrongKey)));
    assert!(Leader::new(&rig.fleet.servers[1].aggregator).is_none());
}
