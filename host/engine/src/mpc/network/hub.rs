//! The threads behind a network: a reader and a writer for each link, and a watchdog.
//!
//! A host sends only what its peer has room for. So a reader never waits for the program, and
//! sees a heartbeat or an abort at once, however much data is on its way.

use std::collections::{BTreeMap, VecDeque};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use hushsum_core::mpc::Message;
use hushsum_core::wire;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Channel, WINDOW, encode};
use crate::kernel::SecretBytes;
use crate::mpc::{Failure, Fault, Host};

/// A host reports what it has taken at least every so many messages.
const REPORT_EVERY: u32 = WINDOW / 4;

/// The longest pause between two messages of a live host.
const HEARTBEAT: Duration = Duration::from_millis(250);

/// Silence is counted in the watchdog's own ticks and not by the clock, so that a host that was
/// itself suspended does not blame its peers.
const TICKS: u32 = 10;

#[derive(Default)]
pub struct Hub {
    state: Mutex<State>,
    /// Wakes the program.
    pub changed: Condvar,
    /// Wakes the watchdog.
    ended: Condvar,
}

#[derive(Default)]
pub struct State {
    pub links: BTreeMap<Host, Link>,
    pub failure: Option<Failure>,
    /// This host has no more to send.
    pub finished: bool,
    pub torn_down: bool,
}

pub struct Link {
    pub channel: Arc<dyn Channel>,
    pub inbox: VecDeque<SecretBytes>,
    outbox: VecDeque<SecretBytes>,
    wake_writer: Arc<Condvar>,
    /// Messages for the peer: how many were queued, and how many of them it has taken.
    queued: u32,
    delivered: u32,
    /// Messages from the peer: how many the program has taken, and how many of those it knows of.
    taken: u32,
    reported: u32,
    silent_ticks: u32,
    pub peer_finished: bool,
    pub running_threads: u8,
}

impl Link {
    pub fn new(channel: Arc<dyn Channel>) -> Self {
        Self {
            channel,
            inbox: VecDeque::new(),
            outbox: VecDeque::new(),
            wake_writer: Arc::default(),
            queued: 0,
            delivered: 0,
            taken: 0,
            reported: 0,
            silent_ticks: 0,
            peer_finished: false,
            running_threads: 2,
        }
    }

    pub fn has_room(&self) -> bool {
        self.queued.wrapping_sub(self.delivered) < WINDOW
    }

    pub fn queue(&mut self, message: SecretBytes) {
        self.outbox.push_back(message);
        self.queued = self.queued.wrapping_add(1);
        self.wake_writer.notify_one();
    }

    pub fn take(&mut self) -> Option<SecretBytes> {
        let message = self.inbox.pop_front()?;
        self.taken = self.taken.wrapping_add(1);
        if self.owes_report() {
            self.wake_writer.notify_one();
        }
        Some(message)
    }

    fn owes_report(&self) -> bool {
        self.taken.wrapping_sub(self.reported) >= REPORT_EVERY
    }
}

impl State {
    pub fn link(&mut self, peer: Host) -> &mut Link {
        self.links.get_mut(&peer).expect("a role starts only when all links are there")
    }
}

impl Hub {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn wake_all(&self, state: &State) {
        state.links.values().for_each(|link| _ = link.wake_writer.notify_one());
        self.changed.notify_all();
        self.ended.notify_all();
    }

    /// Ends the session, unless it has failed before, and returns the first failure.
    pub fn fail(
        &self,
        state: &mut State,
        host: Host,
        fault: Fault,
        witness: Option<Host>,
    ) -> Failure {
        let first = *state.failure.get_or_insert(Failure { host, fault, witness });
        self.wake_all(state);
        first
    }

    /// Reads to the very end even after a failure: closing a socket with unread bytes would
    /// reset it, and the peer could lose this host's last words.
    pub fn read(&self, peer: Host, channel: &dyn Channel) {
        let ending = loop {
            match channel.receive() {
                Ok(bytes) => self.arrived(peer, bytes),
                Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                    break Fault::Garbled;
                }
                Err(_) => break Fault::Lost,
            }
        };
        let mut state = self.lock();
        if !state.link(peer).peer_finished {
            self.fail(&mut state, peer, ending, None);
        }
        self.thread_ends(&mut state, peer);
    }

    fn arrived(&self, peer: Host, bytes: SecretBytes) {
        let message = wire::decode::<Message<'_>>(&bytes);
        let mut state = self.lock();
        let link = state.link(peer);
        link.silent_ticks = 0;
        match message {
            Ok(Message::Alive(taken)) => link.delivered = taken,
            Ok(Message::Bye) => {
                link.peer_finished = true;
                link.wake_writer.notify_one();
            }
            Ok(Message::Abort(host, fault)) => _ = self.fail(&mut state, host, fault, Some(peer)),
            Ok(_) if link.inbox.len() < WINDOW as usize => link.inbox.push_back(bytes),
            _ => _ = self.fail(&mut state, peer, Fault::Garbled, None),
        }
        self.changed.notify_all();
    }

    /// A failed write blames nobody: the reader learns the cause, which may be a third host.
    pub fn write(&self, peer: Host, channel: &dyn Channel, timeout: Duration) {
        let (mut said_bye, mut aborted) = (false, false);
        let heartbeat = HEARTBEAT.min(timeout / 4);
        while !aborted {
            let mut state = self.lock();
            let wake = state.link(peer).wake_writer.clone();
            let is_idle = |state: &mut State| {
                let (stopped, finished) =
                    (state.failure.is_some() || state.torn_down, state.finished);
                let link = state.link(peer);
                let closing = finished && (!said_bye || link.peer_finished);
                !(stopped || closing || link.owes_report()) && link.outbox.is_empty()
            };
            wake.wait_while_for(&mut state, is_idle, heartbeat);

            let State { failure, finished, torn_down, .. } = *state;
            let link = state.link(peer);
            let message = match failure {
                Some(Failure { host, fault, .. }) => {
                    aborted = true;
                    encode(&Message::Abort(host, fault))
                }
                None if torn_down || (said_bye && link.peer_finished) => break,
                None => match (!link.owes_report()).then(|| link.outbox.pop_front()).flatten() {
                    Some(message) => message,
                    None if finished && !said_bye && link.outbox.is_empty() => {
                        said_bye = true;
                        encode(&Message::Bye)
                    }
                    None => {
                        link.reported = link.taken;
                        encode(&Message::Alive(link.taken))
                    }
                },
            };
            drop(state);
            if channel.send(message).is_err() {
                break;
            }
        }
        channel.shutdown(Shutdown::Write);
        self.thread_ends(&mut self.lock(), peer);
    }

    pub fn watch(&self, timeout: Duration) {
        let mut state = self.lock();
        let goes_on = |state: &mut State| state.failure.is_none() && !state.torn_down;
        while goes_on(&mut state) {
            self.ended.wait_while_for(&mut state, goes_on, timeout / TICKS);
            let mut stalled = None;
            for (&peer, link) in state.links.iter_mut().filter(|(_, link)| !link.peer_finished) {
                link.silent_ticks += 1;
                stalled = stalled.or((link.silent_ticks > TICKS).then_some(peer));
            }
            if let Some(peer) = stalled {
                self.fail(&mut state, peer, Fault::Stalled, None);
            }
        }
    }

    fn thread_ends(&self, state: &mut State, peer: Host) {
        state.link(peer).running_threads -= 1;
        self.changed.notify_all();
    }
}
