//! The norm check within one process, with a thread for each aggregator.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use hushsum_core::report::Nonce;

use super::{Server, Simulation, Wire};
use crate::kernel::Kernels;
use crate::mpc::norm::Order;
use crate::round::message::{Message, Proposal, Reveal, Verdicts};
use crate::round::record::{Stage, Step, VerdictShare};
use crate::round::{AskDealer, Error, Link};

const BROKEN: &str = "the other side broke the check off";

struct MemoryLink<'a> {
    outgoing: Sender<Vec<u8>>,
    incoming: Receiver<Vec<u8>>,
    wire: &'a Wire,
}

impl<'a> MemoryLink<'a> {
    fn pair(wire: &'a Wire) -> (Self, Self) {
        let ((there, from_here), (back, from_there)) = (mpsc::channel(), mpsc::channel());
        (
            Self { outgoing: there, incoming: from_there, wire },
            Self { outgoing: back, incoming: from_here, wire },
        )
    }
}

impl Link for MemoryLink<'_> {
    type Error = Error;

    fn send(&mut self, message: Vec<u8>) -> Result<(), Error> {
        self.wire.count(message.len());
        self.outgoing.send(message).map_err(|_| Error::Inconsistent(BROKEN))
    }

    fn receive(&mut self) -> Result<Vec<u8>, Error> {
        self.incoming.recv().map_err(|_| Error::Inconsistent(BROKEN))
    }
}

impl Simulation {
    /// Takes every admitted report to its verdict.
    pub(super) fn check(&mut self, number: u32) -> Result<(), Error> {
        loop {
            self.judge(number)?;
            if self.servers[0].round(number)?.waiting(Stage::Admitted).next().is_none() {
                return Ok(());
            }
            let step = self.check_batch(number)?;
            self.servers[0].commit(step)?;
        }
    }

    fn check_batch(&mut self, number: u32) -> Result<Step, Error> {
        let Self { servers, task, dealer, kernels, wire, .. } = self;
        let (leader, others) = servers.split_first_mut().expect("a task has aggregators");
        let (stored, keys, wire, kernels) =
            (leader.round(number)?, task.fields().aggregators, &*wire, &*kernels);
        let reports = Vec::from_iter(
            stored
                .waiting(Stage::Admitted)
                .take(task.shape(&stored.record.round)?.reports_in_a_check()),
        );
        let dealer = &*dealer;
        let ask = |seat: u8| {
            move |reports: u32, nonces: &[Nonce]| {
                let parties = keys.iter().map(|key| key.0).zip(nonces.iter().copied()).collect();
                let deal = dealer.deal(
                    &wire.pass(&Order { reports, parties })?,
                    &keys[usize::from(seat)].0,
                    kernels,
                );
                wire.pass(&deal.ok_or(Error::Inconsistent("the dealer refuses the order"))?)
            }
        };
        thread::scope(|scope| {
            let (mut links, mut threads) = (Vec::new(), Vec::new());
            for other in others {
                let ((near, mut far), dealer) =
                    (MemoryLink::pair(wire), ask(other.aggregator.index()));
                links.push(near);
                threads.push(scope.spawn(move || other.follow(&mut far, dealer, kernels)));
            }
            let (devices, hosts) = (|id: &_| leader.devices.get(id), (&mut links[..], ask(0)));
            let step = leader.leader()?.check(
                &stored.record,
                &reports,
                devices,
                hosts,
                kernels,
                &mut rand::rng(),
            );
            drop(links);
            for thread in threads {
                match thread.join().unwrap_or_else(|panic| resume_unwind(panic)) {
                    Ok(()) | Err(Error::Inconsistent(BROKEN)) => (),
                    Err(cause) => return Err(cause),
                }
            }
            step
        })
    }

    /// Opens the verdicts of the last check, if there is one.
    fn judge(&mut self, number: u32) -> Result<(), Error> {
        let (leader, others) = self.servers.split_first_mut().expect("a task has aggregators");
        let (role, stored) = (leader.leader()?, leader.round(number)?);
        let (reports, own): (Vec<_>, Vec<VerdictShare>) = stored
            .waiting(Stage::Checking)
            .map(|(report, _)| (report, stored.verdicts[&report.device]))
            .unzip();
        if reports.is_empty() {
            return Ok(());
        }
        let request = role.ask_to_reveal(&own)?;
        let revealed = others
            .iter_mut()
            .map(|other| self.wire.pass(&other.reveal(&self.wire.pass(&request)?)?));
        let revealed = revealed.collect::<Result<Vec<_>, _>>()?;
        leader.commit(role.judge(&stored.record, &reports, &own, &revealed)?)
    }
}

impl Server {
    /// Takes part in one check, from the leader's proposal to the record.
    pub fn follow(
        &mut self,
        leader: &mut impl Link<Error = Error>,
        dealer: impl AskDealer<Error>,
        kernels: &Kernels,
    ) -> Result<(), Error> {
        let proposal = Proposal::from_bytes(&leader.receive()?)?;
        let stored = self.round(proposal.members.round)?;
        let shares = |id: &_| stored.verdicts.get(id).copied();
        let following =
            self.aggregator.follow(&stored.record, &proposal, |id| self.devices.get(id), shares)?;
        let step = following
            .run(leader, dealer, kernels, &mut rand::rng())?
            .record(&stored.record, shares)?;
        leader.send(self.commit(step)?.to_bytes())
    }

    pub fn reveal(&mut self, request: &Reveal) -> Result<Verdicts, Error> {
        let stored = self.round(request.round)?;
        self.commit(
            self.aggregator
                .reveal(&stored.record, request, |id| stored.verdicts.get(id).copied())?,
        )
    }
}
