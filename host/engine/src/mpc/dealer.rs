//! The dealer, who learns the kinds and sizes of the operations and nothing else.

use std::collections::BTreeMap;

use hushsum_core::mask::Seed;
use hushsum_core::mpc::{Message, Tape};
use hushsum_core::wire::{self, VERSION};

use super::algebra::Multiplier;
use super::network::MESSAGE_WORDS;
use super::protocol::{Corrections, Order, Randomness};
use super::{Error, Failure, Fault, Host, Network, Traffic, handshake};
use crate::kernel::Kernels;

/// Room for millions of operations.
const MAX_ORDERS_BYTES: usize = 256 << 20;

/// Each operation with the round in which it starts, in the order of the parties' draws.
pub(crate) type Orders = Vec<(u32, Order)>;

/// Deals for every program that the parties run, until they finish. It works ahead of them, as
/// far as the last party has room. Nothing is stored, so no session can be resumed.
pub fn deal(network: Network, kernels: &Kernels) -> Result<Traffic, Error> {
    if network.me() != Host::Dealer {
        return Err(Error::Role(network.me()));
    }
    network.check_complete()?;
    while network.has_more(Host::Party(0), None)? {
        deal_one(&network, kernels)
            .inspect_err(|_| _ = network.fail(Host::Dealer, Fault::Failed))?;
    }
    // The dealer finishes last, so that nobody takes it for the one who left.
    for party in network.parties() {
        if network.has_more(party, None)? {
            return Err(network.fail(Host::Party(0), Fault::Left).into());
        }
    }
    network.finish()?;
    Ok(Traffic { bytes_sent: network.bytes_sent(), round_trips: 0 })
}

fn deal_one(network: &Network, kernels: &Kernels) -> Result<(), Error> {
    let run = handshake::agree(network, None, None)?;
    let mut tapes = Vec::new();
    for party in network.parties() {
        let seed = Seed::random(&mut rand::rng());
        network.send(party, &Message::Deal { run, seed: *seed.expose() })?;
        tapes.push(Tape::new(seed));
    }

    let orders = receive_orders(network)?;
    let mut rounds = BTreeMap::<_, Vec<_>>::new();
    let mut randomness = Vec::new();
    for (index, (start, order)) in orders.iter().enumerate() {
        let draws = tapes.iter_mut().map(Tape::draw).collect::<Result<_, _>>()?;
        randomness.push(Randomness { kernels, draws });
        for step in 0..order.rounds() {
            rounds.entry(start.saturating_add(step)).or_default().push((index, step));
        }
    }
    let mut corrections = Corrections::new(Multiplier { kernels, network });
    for steps in rounds.into_values() {
        for (index, step) in steps {
            orders[index].1.deal(step, &randomness[index], &mut corrections)?;
        }
        corrections.flush()?;
    }
    Ok(())
}

/// As party 0, tells the dealer what to make.
pub(super) fn send_orders(network: &Network, orders: &Orders) -> Result<(), Failure> {
    let bytes = postcard::to_allocvec(&(VERSION, orders)).expect("every list has a known length");
    let mut pieces = bytes.chunks(8 * MESSAGE_WORDS).chain([&[][..]]);
    pieces.try_for_each(|piece| network.send(Host::Dealer, &Message::Orders(piece)))
}

fn receive_orders(network: &Network) -> Result<Orders, Failure> {
    let mut bytes = Vec::new();
    while network.receive(Host::Party(0), |message| match message {
        Message::Orders(piece) if bytes.len() + piece.len() <= MAX_ORDERS_BYTES => {
            bytes.extend_from_slice(piece);
            Some(!piece.is_empty())
        }
        _ => None,
    })? {}
    let fits =
        |orders: &Orders| orders.iter().all(|(_, order)| order.fits(network.parties().len()));
    read_orders(&bytes).filter(fits).ok_or_else(|| network.fail(Host::Party(0), Fault::Garbled))
}

/// `None` unless a program could have made them.
pub(crate) fn read_orders(bytes: &[u8]) -> Option<Orders> {
    let orders = wire::decode::<Orders>(bytes).ok();
    orders.filter(|orders| orders.iter().all(|(_, order)| order.is_valid()))
}
