//! The links between aggregators in a seeded simulation.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use hushsum_engine::mpc::norm::{Dealer, Order};
use hushsum_engine::round::message::{Message, Proposal};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;

/// The way to the other aggregator, on which a request or its answer may be lost.
#[derive(Clone)]
pub struct Wire(pub Arc<Mutex<WireState>>);

pub struct WireState {
    pub other: Option<Arc<Node>>,
    rng: ChaCha8Rng,
    pub loss: f64,
    dealer: Dealer,
    /// The check whose share the other aggregator has given out, for each round and device.
    pub revealed: BTreeMap<(u32, DeviceId), Digest>,
    pub checks: usize,
    /// Each list that the other aggregator has released, and its devices.
    pub released: Vec<(MemberList, Vec<DeviceId>)>,
}

fn lost() -> Error {
    hushsum_client::Error::Unavailable {
        host: "it".into(),
        cause: "lost".into(),
        retry_after: None,
    }
    .into()
}

impl Wire {
    pub fn new(seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(!seed);
        let (dealer, revealed, released) = (Dealer::new(&mut rng), BTreeMap::new(), Vec::new());
        Self(Arc::new(Mutex::new(WireState {
            other: None,
            rng,
            loss: 0.0,
            dealer,
            revealed,
            checks: 0,
            released,
        })))
    }

    /// Those of aggregator `index`.
    pub fn hosts(&self, index: usize) -> Hosts {
        Hosts {
            tickets: Vec::new(),
            collector: IdentityKey([0; 32]),
            leader: IdentityKey([1; 32]),
            dealer: Some(Box::new(ToDealer(self.clone(), index as u8))),
            others: Vec::from_iter((index == 0).then(|| Box::new(self.clone()) as _)),
        }
    }

    fn call<T>(
        &self,
        request: impl FnOnce(&Node, &Served) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let WireState { other, rng, loss, .. } = &mut *self.0.lock();
        let other = other.as_ref().filter(|_| !rng.random_bool(*loss)).ok_or_else(lost)?;
        let answer = request(other, &other.tasks()[0]);
        if rng.random_bool(*loss) { Err(lost()) } else { answer }
    }
}

impl Other for Wire {
    fn marks(&self, shown: Marks) -> Result<Marks, Error> {
        self.call(|node, served| node.show_marks(served, shown, true))
    }

    fn vet(&self, batch: &Members) -> Result<Verdicts, Error> {
        self.call(|node, served| node.vet(served, batch))
    }

    fn check(&self) -> Result<Box<dyn Link<Error = Error>>, Error> {
        let WireState { other, rng, loss, checks, .. } = &mut *self.0.lock();
        let (node, (there, from_here), (back, from_there)) =
            (other.clone().ok_or_else(lost)?, mpsc::channel(), mpsc::channel());
        let follower = thread::spawn(move || {
            let link = &mut Pipe {
                outgoing: Some(back),
                incoming: from_here,
                left: usize::MAX,
                follower: None,
            };
            let Ok(proposal) = link.receive() else { return };
            _ = node.follow(&node.tasks()[0], &Proposal::from_bytes(&proposal).unwrap(), link);
        });
        // A check has 22 messages, and the last says that the other has recorded it.
        let left =
            if rng.random_bool(*loss) { rng.random_range(0..40).min(21) } else { usize::MAX };
        *checks += 1;
        Ok(Box::new(Pipe {
            outgoing: Some(there),
            incoming: from_there,
            left,
            follower: Some(follower),
        }))
    }

    fn reveal(&self, request: &Reveal) -> Result<Verdicts, Error> {
        let mut is_given = false;
        let answer =
            self.call(|node, served| node.reveal(served, request).inspect(|_| is_given = true));
        for &device in request.devices.iter().filter(|_| is_given) {
            assert_eq!(
                *self.0.lock().revealed.entry((request.round, device)).or_insert(request.check),
                request.check
            );
        }
        answer
    }

    fn release(&self, list: MemberList, batches: Batches) -> Result<(), Error> {
        let (batches, mut is_released) = (batches.collect::<Result<Vec<_>, _>>()?, false);
        let devices = batches.iter().flat_map(ids).collect();
        let release =
            |node: &Node, served: &Served| node.release(served, list, batches.into_iter().map(Ok));
        let answer =
            self.call(|node, served| release(node, served).inspect(|()| is_released = true));
        let released = &mut self.0.lock().released;
        if is_released && released.iter().all(|(known, _)| *known != list) {
            released.push((list, devices));
        }
        answer
    }
}

/// One aggregator's way to a dealer that may be down, or have just restarted.
struct ToDealer(Wire, u8);

impl Dealing for ToDealer {
    fn deal(&self, reports: u32, nonces: &[Nonce]) -> Result<Deal, Error> {
        let WireState { rng, loss, dealer, .. } = &mut *self.0.0.lock();
        if rng.random_bool(*loss / 3.0) {
            *dealer = Dealer::new(rng);
        }
        let order = Order { reports, parties: vec![([0; 32], nonces[0]), ([1; 32], nonces[1])] };
        dealer
            .deal(&order, &[self.1; 32], &Kernels::default())
            .filter(|_| !rng.random_bool(*loss / 3.0))
            .ok_or_else(lost)
    }
}

/// A link that breaks once it has no messages left.
pub struct Pipe {
    outgoing: Option<mpsc::Sender<Vec<u8>>>,
    incoming: mpsc::Receiver<Vec<u8>>,
    left: usize,
    follower: Option<JoinHandle<()>>,
}

impl Pipe {
    pub fn broken() -> Self {
        Self { outgoing: None, incoming: mpsc::channel().1, left: 0, follower: None }
    }
}

impl Link for Pipe {
    type Error = Error;

    fn send(&mut self, message: Vec<u8>) -> Result<(), Error> {
        self.left = self.left.checked_sub(1).ok_or_else(lost)?;
        self.outgoing.as_ref().and_then(|outgoing| outgoing.send(message).ok()).ok_or_else(lost)
    }

    fn receive(&mut self) -> Result<Vec<u8>, Error> {
        self.left = self.left.checked_sub(1).ok_or_else(lost)?;
        self.incoming.recv().map_err(|_| lost())
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.outgoing = None;
        self.follower.take().into_iter().for_each(|follower| follower.join().unwrap());
    }
}
