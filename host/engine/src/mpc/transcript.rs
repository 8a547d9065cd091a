//! One operation with every host in turn, which shows what each sends. It is for the test vectors.

use hushsum_core::mpc::{Draw, Message};

use super::algebra::Multiplier;
use super::exchange::Opening;
use super::network::MESSAGE_WORDS;
use super::protocol::{Corrections, Order, Randomness, Step, Supply};
use super::{Error, Host, Network, Seat, local};
use crate::kernel::{Kernels, SecretWords};

/// What is sent in one round.
pub struct Exchange {
    pub openings: Vec<Vec<u8>>,
    pub correction: Vec<u8>,
}

/// Takes each party's operands, and twice its draw: for the dealer and for itself. Returns the
/// rounds, and each party's share of the result.
pub fn transcript(
    order: &Order,
    operands: Vec<Vec<SecretWords>>,
    [dealt, drawn]: [Vec<Draw>; 2],
    kernels: &Kernels,
) -> Result<(Vec<Exchange>, Vec<SecretWords>), Error> {
    let (networks, dealer) = local::linked(drawn.len())?;
    let mut parties = Vec::new();
    for (index, (draw, operands)) in drawn.into_iter().zip(operands).enumerate() {
        let multiplier = Multiplier { kernels, network: &networks[index] };
        let supply = Supply::new(Seat::new(index, networks.len())?, multiplier);
        let (mut operands, randomness) =
            (operands.into_iter(), Randomness { kernels, draws: vec![draw] });
        let next = || operands.next().unwrap_or_else(|| SecretWords::zeros(0));
        parties.push((order.start(next, randomness, &supply), supply));
    }

    let (dealt, mut rounds) = (Randomness { kernels, draws: dealt }, Vec::new());
    for round in 0..order.rounds() {
        let mut corrections = Corrections::new(Multiplier { kernels, network: &dealer });
        order.deal(round, &dealt, &mut corrections)?;
        corrections.flush()?;
        let correction = overhear(&dealer, &networks[networks.len() - 1])?;

        let shares = Vec::from_iter(parties.iter().map(|(step, _)| openings(step)));
        let sent = |(party, share): (u8, &&[Opening])| {
            let is_sent = |part: &&Opening| {
                dealer.parties().any(|peer| part.route.links(Host::Party(party), peer))
            };
            share.iter().filter(is_sent).flat_map(|part| part.words.bytes()).copied().collect()
        };
        rounds.push(Exchange { openings: (0..).zip(&shares).map(sent).collect(), correction });
        let opened = Vec::from_iter(shares.iter().map(|_| open(&shares)));
        for ((step, supply), opened) in parties.iter_mut().zip(opened) {
            if let Step::Open(_, resume) =
                std::mem::replace(step, Step::Done(SecretWords::zeros(0)))
            {
                *step = resume(opened, supply)?;
            }
        }
    }
    let result = |(step, _)| if let Step::Done(words) = step { Some(words) } else { None };
    Ok((rounds, parties.into_iter().filter_map(result).collect()))
}

fn openings<'s>(step: &'s Step<'_>) -> &'s [Opening] {
    if let Step::Open(openings, _) = step { openings } else { &[] }
}

fn open(shares: &[&[Opening]]) -> Vec<Opening> {
    let open = |(index, first): (usize, &Opening)| {
        let mut opened = Opening { words: first.words.clone(), ..*first };
        shares[1..].iter().for_each(|share| opened.absorb(0, share[index].words.iter().copied()));
        opened
    };
    shares[0].iter().enumerate().map(open).collect()
}

/// Takes the corrections that wait for the `last` party, and sends them again.
fn overhear(dealer: &Network, last: &Network) -> Result<Vec<u8>, Error> {
    dealer.send(last.me(), &Message::Orders(&[]))?;
    let mut heard = Vec::new();
    while last.receive(Host::Dealer, |message| match message {
        Message::Correction(bytes) => {
            heard.extend_from_slice(bytes);
            Some(true)
        }
        _ => Some(false),
    })? {}
    for piece in heard.chunks(8 * MESSAGE_WORDS) {
        dealer.send(last.me(), &Message::Correction(piece))?;
    }
    Ok(heard)
}
