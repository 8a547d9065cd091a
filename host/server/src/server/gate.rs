//! Who gets a connection, and how often they may ask.
//!
//! When there is no room, the connection that has gone longest without progress gives up its place,
//! so that slow senders cannot keep others out. Only a report's body is progress, since anyone can
//! replay a packet.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hushsum_engine::config::Limits;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Error;
use crate::error::Limit;

/// No connection is displaced sooner than this after its last progress. It is also all the time that
/// one without a place gets to hear so.
const GRACE: Duration = Duration::from_secs(2);

/// How many connections are told at once that there is no room. Further ones are just closed.
const MAX_REFUSING: usize = 256;

/// Sources are hashed onto this many allowances, so that no crowd can use up memory.
const ALLOWANCES: usize = 1 << 16;

/// The descriptors that connections leave to the store, and to calls to other hosts.
const RESERVE: u64 = 64;

/// How much of what its limits allow a server has the file descriptors for.
#[derive(Clone, Copy)]
pub struct Room(f64);

impl Room {
    /// Raises the process's limit as far as it can.
    pub fn claim(limits: Limits) -> Self {
        let wanted = u64::from(limits.connections.get()) * 2 + 2048;
        let allowed = rlimit::increase_nofile_limit(wanted).unwrap_or(wanted).min(wanted);
        let room = Self(allowed.saturating_sub(RESERVE) as f64 / (wanted - RESERVE) as f64);
        if allowed < wanted {
            let connections = room.for_up_to(limits.connections.get() as usize);
            tracing::warn!(
                allowed,
                wanted,
                connections,
                "the limit on open files lowers that on connections"
            );
        }
        room
    }

    fn for_up_to(self, connections: usize) -> usize {
        ((connections as f64 * self.0) as usize).max(connections.min(4))
    }
}

pub struct Gate {
    limits: Limits,
    room: Room,
    epoch: Instant,
    table: Mutex<Table>,
    hasher: RandomState,
    /// For each, the time in nanoseconds up to which it has been spent.
    allowances: Box<[AtomicU64]>,
}

#[derive(Default)]
struct Table {
    places: HashMap<IpAddr, Vec<Arc<Place>>>,
    taken: usize,
    refusing: usize,
}

struct Place {
    /// In nanoseconds, as is the next.
    progress: AtomicU64,
    /// The last progress or authentic packet; `u64::MAX` for a host that has shown its key.
    activity: AtomicU64,
    displaced: Notify,
}

/// One connection's standing with the gate.
pub struct Pass {
    gate: Arc<Gate>,
    address: IpAddr,
    place: Option<Arc<Place>>,
}

impl Gate {
    pub fn new(limits: Limits, room: Room) -> Self {
        let allowances = (0..ALLOWANCES).map(|_| AtomicU64::new(0)).collect();
        Self {
            limits,
            room,
            epoch: Instant::now(),
            table: Mutex::default(),
            hasher: RandomState::new(),
            allowances,
        }
    }

    pub fn connections(&self) -> usize {
        self.table.lock().taken
    }

    pub fn admit(self: &Arc<Self>, address: IpAddr) -> Option<Pass> {
        // One subscriber has a whole /64.
        let address = match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        let (mut table, now) = (self.table.lock(), self.now());
        let own = table.places.get(&address).map_or(0, Vec::len);
        let stale = now.checked_sub(GRACE.as_nanos() as u64);
        let places = self.room.for_up_to(self.limits.connections.get() as usize);
        let has_room = match own >= self.limits.connections_per_address.get() as usize {
            true => table.displace(Some(address), stale),
            false => table.taken < places || table.displace(None, stale),
        };
        let place = has_room.then(|| {
            Arc::new(Place { progress: now.into(), activity: now.into(), displaced: Notify::new() })
        });
        match &place {
            Some(place) => {
                table.places.entry(address).or_default().push(place.clone());
                table.taken += 1;
            }
            None if table.refusing < self.room.for_up_to(MAX_REFUSING) => table.refusing += 1,
            None => return None,
        }
        Some(Pass { gate: self.clone(), address, place })
    }

    /// Closes some of the connections that have gone longest without progress, to free their descriptors.
    pub fn shed(&self) {
        let (mut table, stale) =
            (self.table.lock(), self.now().checked_sub(GRACE.as_nanos() as u64));
        _ = (0..RESERVE / 4).all(|_| table.displace(None, stale));
    }

    /// Spends one request of a source's allowance, of which it can save up a second's worth.
    pub fn allow(&self, source: impl Hash) -> Result<(), Error> {
        const SECOND: u64 = 1_000_000_000;
        let (now, cost) = (self.now(), SECOND / u64::from(self.limits.rate.get()));
        let allowance = &self.allowances[self.hasher.hash_one(source) as usize % ALLOWANCES];
        let spend = |spent: u64| Some(spent.max(now) + cost).filter(|&spent| spent <= now + SECOND);
        allowance
            .try_update(Ordering::Relaxed, Ordering::Relaxed, spend)
            .map(drop)
            .map_err(|_| Error::Busy(Limit::Rate))
    }

    fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }
}

impl Table {
    /// Frees the place with the oldest progress, of one address or of any, if that is `stale`.
    fn displace(&mut self, of: Option<IpAddr>, stale: Option<u64>) -> bool {
        let crowds = self.places.iter().filter(|(address, _)| of.is_none_or(|of| of == **address));
        let places = crowds.flat_map(|(address, places)| {
            places.iter().map(move |place| (place.progress(), *address, place))
        });
        match places.min_by_key(|(progress, ..)| *progress) {
            Some((progress, address, place)) if Some(progress) <= stale => {
                let place = place.clone();
                place.displaced.notify_one();
                self.free(address, &place);
                true
            }
            _ => false,
        }
    }

    fn free(&mut self, address: IpAddr, place: &Arc<Place>) {
        let Some(places) = self.places.get_mut(&address) else { return };
        self.taken -= places.extract_if(.., |other| Arc::ptr_eq(other, place)).count();
        if places.is_empty() {
            self.places.remove(&address);
        }
    }
}

impl Place {
    fn progress(&self) -> u64 {
        self.progress.load(Ordering::Relaxed)
    }
}

impl Pass {
    /// Whether this connection may make one more request.
    pub fn allow(&self) -> Result<(), Error> {
        self.place.as_ref().ok_or(Error::Busy(Limit::Connections))?;
        self.gate.allow(self.address)
    }

    pub fn note_progress(&self) {
        self.place
            .iter()
            .for_each(|place| place.progress.store(self.gate.now(), Ordering::Relaxed));
        self.note_request();
    }

    /// Keeps it from being idle.
    pub fn note_request(&self) {
        self.place
            .iter()
            .for_each(|place| _ = place.activity.fetch_max(self.gate.now(), Ordering::Relaxed));
    }

    /// From now on it takes no place, and may take as long as it likes.
    pub fn trust(&self) {
        if let Some(place) = &self.place {
            place.activity.store(u64::MAX, Ordering::Relaxed);
            self.gate.table.lock().free(self.address, place);
        }
    }

    /// Ends when the connection must.
    pub async fn expired(&self) {
        let Some(place) = &self.place else { return tokio::time::sleep(GRACE).await };
        let idle = async {
            let limit = self.gate.limits.idle.max(GRACE);
            while let Some(left) = limit.checked_sub(Duration::from_nanos(
                self.gate.now().saturating_sub(place.activity.load(Ordering::Relaxed)),
            )) {
                tokio::time::sleep(left).await;
            }
        };
        tokio::select! {
            () = idle => (),
            () = place.displaced.notified() => (),
        }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut table = self.gate.table.lock();
        match &self.place {
            Some(place) => table.free(self.address, place),
            None => table.refusing -= 1,
        }
    }
}
