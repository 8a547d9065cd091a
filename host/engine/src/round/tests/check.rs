//! What an aggregator does in a norm check with a leader that deviates. The vectors of `follow` have
//! the cases in which it keeps to the steps.

use hushsum_core::report::Nonce;

use super::*;
use crate::mpc::norm::{Deal, Dealer, Order};
use crate::round::check::Checked;
use crate::round::message::{Message, Nonces, Opening, Proposal, Reveal};
use crate::round::record::Stage;

/// A leader whose openings are zeros, and whose messages `tamper` may change.
struct Scripted<F> {
    last: Vec<u8>,
    tamper: F,
}

impl<F: FnMut(&mut Nonces, &mut Opening)> Link for Scripted<F> {
    type Error = Error;

    fn send(&mut self, message: Vec<u8>) -> Result<(), Error> {
        self.last = message;
        Ok(())
    }

    fn receive(&mut self) -> Result<Vec<u8>, Error> {
        let mut nonces = Nonces(vec![[0; 16]; 3]);
        let Ok(mut opening) = Opening::from_bytes(&self.last) else {
            nonces.0[1] = Nonces::from_bytes(&self.last)?.0[0];
            (self.tamper)(&mut nonces, &mut Opening { check: MODEL, bytes: Vec::new() });
            return Ok(nonces.to_bytes());
        };
        (self.tamper)(&mut nonces, &mut opening);
        Ok(opening.to_bytes())
    }
}

fn deal(reports: u32, nonces: &[Nonce]) -> Result<Deal, Error> {
    let parties = (0..).map(|seat| [seat; 32]).zip(nonces.iter().copied()).collect();
    Ok(Dealer::new(&mut rand::rng())
        .deal(&Order { reports, parties }, &[1; 32], &Kernels::default())
        .unwrap())
}

/// With one report, which the leader proposes to aggregator 1.
fn proposed() -> (Rig, Proposal) {
    let mut rig = Rig::new(1, Plan { norm_bound: Some(1.5), ..Plan::new(1, 10) });
    let round = rig.open();
    rig.send_all([0], &round);
    let (leader, task) = (&rig.fleet.servers[0], rig.fleet.task().digest());
    let stored = leader.round(1).unwrap();
    let reports = Vec::from_iter(stored.waiting(Stage::Stored).map(|(report, _)| report));
    let members = leader.leader().unwrap().members(&stored.record, &reports, 1).unwrap();
    (rig, Proposal { task, matrix: [7; 32], members })
}

fn run(
    server: &Server,
    proposal: &Proposal,
    tamper: impl FnMut(&mut Nonces, &mut Opening),
) -> Result<Checked, Error> {
    let stored = server.round(1)?;
    let following = server.aggregator.follow(
        &stored.record,
        proposal,
        |id| server.devices.get(id),
        |id| stored.verdicts.get(id).copied(),
    )?;
    following.run(
        &mut Scripted { last: Vec::new(), tamper },
        deal,
        &Kernels::default(),
        &mut rand::rng(),
    )
}

fn record(server: &mut Server, checked: Checked) -> Result<Digest, Error> {
    let stored = server.round(1)?;
    Ok(server.commit(checked.record(&stored.record, |id| stored.verdicts.get(id).copied())?)?.check)
}

#[test]
fn an_aggregator_takes_no_randomness_that_its_own_nonce_has_not_named() {
    let (rig, proposal) = proposed();
    let fails =
        |tamper: fn(&mut Nonces, &mut Opening)| run(&rig.fleet.servers[1], &proposal, tamper).err();
    assert!(fails(|_, _| ()).is_none());
    assert!(matches!(fails(|nonces, _| nonces.0.swap(0, 1)), Some(Error::Inconsistent(_))));
    assert!(matches!(fails(|nonces, _| nonces.0.truncate(2)), Some(Error::Inconsistent(_))));
    assert!(matches!(fails(|nonces, _| nonces.0.clear()), Some(Error::Inconsistent(_))));
    assert!(matches!(fails(|_, opening| opening.check = MODEL), Some(Error::OtherDeal)));
    assert!(matches!(fails(|_, opening| _ = opening.bytes.pop()), Some(Error::Protocol(_))));
}

#[test]
fn of_two_checks_at_once_only_one_is_ever_revealed() {
    let (mut rig, proposal) = proposed();
    let (server, devices) = (&mut rig.fleet.servers[1], vec![proposal.members.members[0].device]);
    let [first, rival] = [(); 2].map(|()| run(server, &proposal, |_, _| ()).unwrap());
    let check = record(server, first).unwrap();
    assert!(matches!(record(server, rival), Err(Error::Overtaken)));

    // This one began while the share could still be replaced.
    let late = run(server, &proposal, |_, _| ()).unwrap();
    let request = Reveal { round: 1, check, devices };
    let share = server.reveal(&request).unwrap();
    assert!(matches!(record(server, late), Err(Error::Overtaken)));
    assert!(matches!(run(server, &proposal, |_, _| ()), Err(Error::SecondVerdict(_))));
    assert_eq!(server.reveal(&request).unwrap(), share);
}

#[test]
fn the_leader_cannot_sum_a_report_that_has_not_passed() {
    let (mut rig, _) = proposed();
    let leader = &mut rig.fleet.servers[0];
    for stage in [Stage::Admitted, Stage::Checking, Stage::Rejected] {
        leader
            .rounds
            .get_mut(&1)
            .unwrap()
            .reports
            .values_mut()
            .for_each(|report| report.stage = stage);
        let stored = leader.round(1).unwrap();
        let reports = Vec::from_iter(stored.waiting(stage));
        assert!(
            leader
                .leader()
                .unwrap()
                .sum(&stored.record, &reports, |_| None, None, &Kernels::default())
                .is_err()
        );
    }
}
