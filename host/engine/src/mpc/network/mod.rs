//! One host's links to all the others, which fail together.

mod channel;
mod hub;

use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hushsum_core::mpc::Message;
use hushsum_core::wire;
use smart_default::SmartDefault;

pub use self::channel::{Channel, MemoryChannel};
use self::hub::{Hub, Link, State};
use super::{Error, Failure, Fault, Host, Seat};
use crate::interrupt::{self, Interrupt};
use crate::kernel::SecretBytes;

/// The words in a full message.
pub(super) const MESSAGE_WORDS: usize = 8192;

/// The most bytes in a message: 64 KiB of words, and what frames them.
pub const MAX_MESSAGE: usize = 8 * MESSAGE_WORDS + 5;

/// How many messages may be on their way to a peer, or wait there: 8 MiB.
pub(super) const WINDOW: u32 = 128;

/// How long a host that leaves waits for its peers to hear why.
const LINGER: Duration = Duration::from_secs(2);

/// How long a host waits for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SmartDefault)]
pub struct Patience {
    /// For each to connect, to start the next program, and to finish. The default is 60 s.
    #[default(Duration::from_secs(60))]
    pub wait: Duration,
    /// For any sign of life from a host that is connected. Hosts send one by themselves, however
    /// long they compute. The default is 10 s.
    #[default(Duration::from_secs(10))]
    pub timeout: Duration,
}

impl Patience {
    /// With these two times.
    pub fn new(wait: Duration, timeout: Duration) -> Self {
        Self { wait, timeout }
    }
}

/// What one host has spent on a session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The bytes of its messages, without heartbeats or what the channel adds.
    pub bytes_sent: u64,
    /// How often the parties opened values to each other. A run also takes one to start, and one to end.
    pub round_trips: u64,
}

/// One host's links to all the others in a session. When any host fails, all learn which.
pub struct Network {
    me: Host,
    parties: usize,
    patience: Patience,
    hub: Arc<Hub>,
    threads: Vec<JoinHandle<()>>,
    bytes_sent: AtomicU64,
    /// That of the thread which made it, since parties in memory run on others.
    interrupt: Interrupt,
}

impl Network {
    /// A network without links yet, for host `me` in a session of 2 to 4 `parties` and a dealer.
    pub fn new(me: Host, parties: usize, patience: Patience) -> Result<Self, Error> {
        Seat::new(if let Host::Party(index) = me { index.into() } else { 0 }, parties)?;
        let (hub, watched) = twice(Arc::<Hub>::default());
        let threads = vec![thread::spawn(move || watched.watch(patience.timeout))];
        Ok(Self {
            me,
            parties,
            patience,
            hub,
            threads,
            bytes_sent: AtomicU64::new(0),
            interrupt: Interrupt::current(),
        })
    }

    /// The hosts to which it has no link yet.
    pub fn missing(&self) -> Vec<Host> {
        let links = &self.hub.lock().links;
        let hosts = (0..self.parties as u8).map(Host::Party).chain([Host::Dealer]);
        hosts.filter(|host| *host != self.me && !links.contains_key(host)).collect()
    }

    /// Takes the link to one of the [`missing`](Self::missing) hosts, and watches it from now on.
    ///
    /// # Panics
    /// If `peer` is not one of those.
    pub fn attach(&mut self, peer: Host, channel: impl Channel) {
        assert!(self.missing().contains(&peer), "{peer} is not a host that lacks a link");
        let channel = Arc::new(channel);
        self.hub.lock().links.insert(peer, Link::new(channel.clone()));
        let ((hub, to_read), (other_hub, to_write)) = twice((self.hub.clone(), channel));
        let timeout = self.patience.timeout;
        self.threads.push(thread::spawn(move || hub.read(peer, &*to_read)));
        self.threads.push(thread::spawn(move || other_hub.write(peer, &*to_write, timeout)));
    }

    /// Whether the session is still sound.
    pub fn check(&self) -> Result<(), Failure> {
        self.check_state(&mut self.hub.lock())
    }

    fn check_state(&self, state: &mut State) -> Result<(), Failure> {
        if self.interrupt.is_raised() || interrupt::check().is_err() {
            self.hub.fail(state, self.me, Fault::Failed, None);
        }
        state.failure.map_or(Ok(()), Err)
    }

    /// Ends the session on every host. Returns this failure, or an earlier one.
    pub fn fail(&self, host: Host, fault: Fault) -> Failure {
        self.hub.fail(&mut self.hub.lock(), host, fault, None)
    }

    pub(super) fn me(&self) -> Host {
        self.me
    }

    pub(super) fn parties(&self) -> impl ExactSizeIterator<Item = Host> + use<> {
        (0..self.parties as u8).map(Host::Party)
    }

    pub(super) fn other_parties(&self) -> impl Iterator<Item = Host> {
        self.parties().filter(|&party| party != self.me)
    }

    pub(super) fn bytes_sent(&self) -> u64 {
        self.bytes_sent.load(Ordering::Relaxed)
    }

    pub(super) fn check_complete(&self) -> Result<(), Failure> {
        self.missing().first().map_or(Ok(()), |&host| Err(self.fail(host, Fault::Absent)))
    }

    /// By when the other parties must catch up. It is later than their own limit for connecting,
    /// since they know better whom they wait for.
    pub(super) fn deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.patience.wait.saturating_add(self.patience.timeout))
    }

    /// Waits only while the peer has no room.
    pub(super) fn send(&self, peer: Host, message: &Message<'_>) -> Result<(), Failure> {
        let mut bytes = Some(encode(message));
        let len = bytes.as_ref().map_or(0, |bytes| bytes.len() as u64);
        let sent = self.wait(None, |state| match state.link(peer) {
            link if link.peer_finished => Some(false),
            link if link.has_room() => bytes.take().map(|bytes| link.queue(bytes)).map(|()| true),
            _ => None,
        })?;
        self.bytes_sent.fetch_add(len, Ordering::Relaxed);
        if sent == Some(true) { Ok(()) } else { Err(self.fail(peer, Fault::Left)) }
    }

    /// Waits until `peer` sends a message, which stays queued, or says that it has finished.
    pub(super) fn has_more(&self, peer: Host, deadline: Option<Instant>) -> Result<bool, Failure> {
        let more = self.wait(deadline, |state| match state.link(peer) {
            link if !link.inbox.is_empty() => Some(true),
            link => link.peer_finished.then_some(false),
        });
        more?.ok_or_else(|| self.fail(peer, Fault::Absent))
    }

    /// Shows the next message from `peer` to `read`, which returns `None` if it does not belong.
    pub(super) fn receive<T>(
        &self,
        peer: Host,
        read: impl FnOnce(Message<'_>) -> Option<T>,
    ) -> Result<T, Failure> {
        self.has_more(peer, None)?;
        let bytes = self.hub.lock().link(peer).take();
        let bytes = bytes.ok_or_else(|| self.fail(peer, Fault::Left))?;
        wire::decode(&bytes).ok().and_then(read).ok_or_else(|| self.fail(peer, Fault::Garbled))
    }

    /// Says that this host has finished, and waits until all others have.
    pub(super) fn finish(&self) -> Result<(), Failure> {
        self.set(|state| state.finished = true);
        let deadline = self.deadline();
        let dealer = (self.me != Host::Dealer).then_some(Host::Dealer);
        for peer in self.other_parties().chain(dealer) {
            if self.has_more(peer, deadline)? {
                return Err(self.fail(self.me, Fault::Left));
            }
        }
        Ok(())
    }

    /// Waits for `ready` to give something, or gives `None` at the deadline.
    fn wait<T>(
        &self,
        deadline: Option<Instant>,
        mut ready: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        let mut state = self.hub.lock();
        loop {
            self.check_state(&mut state)?;
            let left = deadline.map_or(LINGER, |at| at.saturating_duration_since(Instant::now()));
            match ready(&mut state) {
                None if !left.is_zero() => {
                    _ = self.hub.changed.wait_for(&mut state, left.min(LINGER))
                }
                outcome => return Ok(outcome),
            }
        }
    }

    fn set(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.hub.lock();
        change(&mut state);
        self.hub.wake_all(&state);
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        if !self.hub.lock().finished {
            self.fail(self.me, Fault::Failed);
        }
        let is_open = |state: &mut State| {
            let deaf = state.failure.filter(|failure| failure.fault == Fault::Stalled);
            let mut links = state.links.iter().filter(|(_, link)| link.running_threads > 0);
            links.any(|(&peer, _)| deaf.is_none_or(|failure| failure.host != peer))
        };
        self.hub.changed.wait_while_for(&mut self.hub.lock(), is_open, LINGER);

        let mut channels = Vec::new();
        self.set(|state| {
            state.torn_down = true;
            channels.extend(state.links.values().map(|link| link.channel.clone()));
        });
        channels.iter().for_each(|channel| channel.shutdown(Shutdown::Both));
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl std::fmt::Debug for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Network({} of {} parties)", self.me, self.parties)
    }
}

pub fn encode(message: &impl serde::Serialize) -> SecretBytes {
    const FITS: &str = "the buffer has the size of the message";
    let size = postcard::serialize_with_flavor(message, postcard::ser_flavors::Size::default());
    let mut bytes = SecretBytes::zeros(1 + size.expect(FITS));
    wire::encode(message, &mut bytes).expect(FITS);
    bytes
}

fn twice<T: Clone>(value: T) -> (T, T) {
    (value.clone(), value)
}
