//! Links every host of a session to every other, in whatever order they start.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use hushsum_engine::mpc::{Error, Failure, Fault, Host, Network, Patience};
use rustls::ServerConfig;

use super::channel::TlsChannel;
use super::handshake;
use super::pending::{MAX_CALLERS, Pending};
use crate::{Identity, IdentityKey, tls};

/// How often the listener is polled.
const POLL: Duration = Duration::from_millis(5);

/// The pause between two calls to a host that is not there yet.
const REDIAL: Duration = Duration::from_millis(100);

/// Where a host is, and how to know it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peer {
    /// A name or an IP address, and a port. Nobody calls the last party, so its address is not used.
    pub address: String,
    /// Its public key.
    pub identity: IdentityKey,
}

impl Peer {
    /// The host with this `identity`, at this `address`.
    pub fn new(address: &str, identity: IdentityKey) -> Self {
        Self { address: address.into(), identity }
    }
}

/// The hosts of a session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peers {
    /// The 2 to 4 computing parties, in order.
    pub parties: Vec<Peer>,
    /// The dealer.
    pub dealer: Peer,
}

impl Peers {
    /// The `parties` in order, and their `dealer`.
    pub fn new(parties: Vec<Peer>, dealer: Peer) -> Self {
        Self { parties, dealer }
    }

    /// Every host.
    pub fn iter(&self) -> impl Iterator<Item = (Host, &Peer)> {
        (0..=u8::MAX).map(Host::Party).zip(&self.parties).chain([(Host::Dealer, &self.dealer)])
    }
}

/// A party calls the dealer and each earlier party.
fn calls(caller: Host, callee: Host) -> bool {
    caller != Host::Dealer && (callee == Host::Dealer || callee < caller)
}

/// How an attempt ended. One that came in has the number of its call.
struct Attempt {
    call: Option<u64>,
    outcome: Option<(Host, io::Result<TlsChannel>)>,
}

/// Connects host `me` to all others over mutually authenticated TLS 1.3. All but the last party
/// need a `listener` at their address.
///
/// It waits for them as long as `patience.wait`. Once a host has shown the wrong key, the right
/// one has `patience.timeout` more to turn up. Any other stranger is ignored.
///
/// ```no_run
/// use hushsum::mpc::{self, Host, Patience};
/// use hushsum::service::{Identity, Peer, Peers, connect};
/// # let [alice, bob] = [(); 2].map(|()| Identity::random(&mut hushsum::rand::rng()).public());
///
/// let me = Identity::from_pem(&std::fs::read_to_string("dealer.pem")?)?;
/// let parties = vec![Peer::new("alice.example.org:7400", alice), Peer::new("", bob)];
/// let peers = Peers::new(parties, Peer::new("dealer.example.org:7400", me.public()));
/// let listener = std::net::TcpListener::bind("0.0.0.0:7400")?;
///
/// // A party would hand its network to `mpc::Party::new`.
/// let network = connect(&peers, Host::Dealer, &me, Some(listener), Patience::default())?;
/// mpc::deal(network, &Default::default())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Panics
/// If this host needs a listener and has none.
pub fn connect(
    peers: &Peers,
    me: Host,
    identity: &Identity,
    listener: Option<TcpListener>,
    patience: Patience,
) -> Result<Network, Error> {
    let mut network = Network::new(me, peers.parties.len(), patience)?;
    let (report, attempts) = mpsc::channel();
    let mut callers = BTreeMap::new();
    for (host, Peer { address, identity: key }) in peers.iter() {
        if calls(me, host) {
            let config = tls::client(identity, *key, handshake::protocol(me));
            let (address, report) = (address.clone(), report.clone());
            let dial = move || handshake::dial(&address, &config, patience.timeout);
            thread::spawn(move || keep_dialling(host, dial, &report));
        } else if calls(host, me) {
            callers.insert(host, tls::server(identity, *key, handshake::protocol(host)));
        }
    }
    let listener = listener.filter(|listener| listener.set_nonblocking(true).is_ok());
    assert!(listener.is_some() || callers.is_empty(), "{me} is called, and needs a listener");
    let (callers, pending) = (Arc::new(callers), Pending::default());
    let mut door = Door { listener, callers, pending, report, timeout: patience.timeout };

    let mut setbacks = BTreeMap::new();
    let outcome = gather(&mut network, me, &mut door, &attempts, patience, &mut setbacks);
    // Whichever host gave up first, only this one knows what became of its own tries.
    for (host, Peer { address, identity: key }) in peers.iter() {
        let place = if calls(me, host) { format!(" at {address}") } else { String::new() };
        match setbacks.get(&host) {
            Some(Setback::WrongKey(culprit)) if *culprit == me => {
                log::warn!(
                    "{host}{place} expects another key than this host's, {}",
                    identity.public()
                );
            }
            Some(Setback::WrongKey(_)) => {
                log::warn!("{host}{place} showed another key than the one expected here, {key}");
            }
            Some(Setback::Other(error)) => log::warn!("no link with {host}{place}: {error}"),
            None => {}
        }
    }
    Ok(outcome.map(|()| network)?)
}

/// Why there is no link with a host yet.
enum Setback {
    /// Names whose key it is.
    WrongKey(Host),
    Other(io::Error),
}

/// Attaches links as they come about, until none is missing.
fn gather(
    network: &mut Network,
    me: Host,
    door: &mut Door,
    attempts: &Receiver<Attempt>,
    patience: Patience,
    setbacks: &mut BTreeMap<Host, Setback>,
) -> Result<(), Failure> {
    let (started, mut suspected) = (Instant::now(), None);
    while let Some(&first_missing) = network.missing().first() {
        network.check()?;
        let suspect = setbacks.values().find_map(|setback| match setback {
            Setback::WrongKey(culprit) => Some(*culprit),
            Setback::Other(_) => None,
        });
        suspected = suspect.and(suspected.or(Some(Instant::now())));
        let out_of_grace = suspected.is_some_and(|since| since.elapsed() >= patience.timeout);
        if out_of_grace || started.elapsed() >= patience.wait {
            return Err(match suspect {
                Some(culprit) => network.fail(culprit, Fault::WrongKey),
                None => network.fail(first_missing, Fault::Absent),
            });
        }

        door.answer_calls();
        let Ok(Attempt { call, outcome }) = attempts.recv_timeout(POLL) else { continue };
        let was_dropped = call.is_some_and(|call| !door.pending.remove(call));
        let Some((peer, link)) = outcome.filter(|(peer, _)| network.missing().contains(peer))
        else {
            continue;
        };
        match link {
            Ok(channel)
                if !was_dropped && (call.is_none() || handshake::welcome(&channel).is_ok()) =>
            {
                network.attach(peer, channel);
                setbacks.remove(&peer);
            }
            Ok(_) => {}
            Err(error) => match (handshake::wrong_key(&error, me, peer), setbacks.get(&peer)) {
                (Some(culprit), _) => _ = setbacks.insert(peer, Setback::WrongKey(culprit)),
                (None, Some(Setback::WrongKey(_))) => {}
                (None, _) => _ = setbacks.insert(peer, Setback::Other(error)),
            },
        }
    }
    Ok(())
}

/// Ends with a link, or when nobody hears its reports any more.
fn keep_dialling(peer: Host, dial: impl Fn() -> io::Result<TlsChannel>, report: &Sender<Attempt>) {
    loop {
        let link = dial();
        let linked = link.is_ok();
        if report.send(Attempt { call: None, outcome: Some((peer, link)) }).is_err() || linked {
            return;
        }
        thread::sleep(REDIAL);
    }
}

/// The listening side.
struct Door {
    listener: Option<TcpListener>,
    callers: Arc<BTreeMap<Host, Arc<ServerConfig>>>,
    pending: Pending,
    report: Sender<Attempt>,
    timeout: Duration,
}

impl Door {
    fn answer_calls(&mut self) {
        let Some(listener) = &self.listener else { return };
        for socket in listener.incoming().map_while(Result::ok).take(MAX_CALLERS / 4) {
            let Ok(call) = self.pending.add(&socket) else { continue };
            let (call, callers, timeout) = (Some(call), self.callers.clone(), self.timeout);
            let report = self.report.clone();
            thread::spawn(move || {
                let outcome = handshake::answer(socket, &callers, timeout).ok();
                _ = report.send(Attempt { call, outcome });
            });
        }
    }
}
