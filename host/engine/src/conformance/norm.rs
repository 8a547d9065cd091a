//! The norm check.

use hushsum_core::keys::DeviceId;
use hushsum_core::mask::Seed;
use hushsum_core::report::Nonce;
use hushsum_core::wire::Digest;
use serde::Deserialize;
use serde_json::json;

use super::Engine;
use super::forms::{Hex, Key, Outcome, Refusal};
use super::servers::{InRound, open};
use crate::kernel::{Kernels, Projection};
use crate::mpc::norm::{self, Dealer, OPENINGS, Order, Party};
use crate::round::message::{Message, Nonces, Opening, Reveal};
use crate::round::{Error, Link};

#[derive(Deserialize)]
pub struct Projecting {
    seed: Key,
    shares: Vec<Hex>,
}

pub fn project(Projecting { seed, shares }: Projecting, engine: Engine<'_>) -> Outcome {
    let shares = Vec::from_iter(shares.iter().map(|share| &share[..]));
    let projections =
        engine.with_kernels(|kernels| kernels.project(&Seed::from_bytes(*seed), &shares))?;
    let projections = projections.bytes().chunks(size_of::<Projection>()).map(hex::encode);
    Ok(json!({ "projections": Vec::from_iter(projections) }))
}

#[derive(Deserialize)]
pub struct Judging {
    bound: u32,
    projections: Vec<Hex>,
    dealer: Key,
    seeds: Vec<Key>,
}

pub fn verdict(case: Judging, engine: Engine<'_>) -> Outcome {
    engine.with_kernels(|kernels| transcript(&case, kernels).ok_or(Refusal("length".into())))
}

fn transcript(case: &Judging, kernels: &Kernels) -> Option<serde_json::Value> {
    let projections = case.projections.iter().map(|bytes| {
        Vec::from_iter(
            bytes
                .chunks_exact(size_of::<Projection>())
                .map(bytemuck::pod_read_unaligned::<Projection>),
        )
    });
    let (projections, seeds) = (
        Vec::from_iter(projections),
        Vec::from_iter(case.seeds.iter().map(|seed| Seed::from_bytes(seed.0))),
    );
    let reports = projections.first()?.len();
    let correction = norm::correction(&Seed::from_bytes(*case.dealer), &seeds, reports, kernels);
    let shares = case.seeds.iter().map(|seed| &seed[..]).chain([&correction[..]]).enumerate();
    let parties = shares.map(|(seat, share)| {
        Party::new([seat, projections.len()], case.bound, reports, share, kernels)
    });
    let mut parties = parties.collect::<Option<Vec<_>>>()?;

    let mut openings =
        Vec::from_iter(parties.iter().zip(&projections).map(|(party, own)| party.start(own)));
    let mut sent = Vec::new();
    for step in 0..OPENINGS {
        sent.push(Vec::from_iter(openings.iter().map(hex::encode)));
        let mut opened = openings.pop()?;
        openings.iter().for_each(|opening| norm::combine(step, &mut opened, opening));
        openings = parties.iter_mut().map(|party| party.take(&opened)).collect();
    }
    let shares = Vec::from_iter(
        parties.into_iter().map(|party| Vec::from_iter(party.finish().into_iter().map(u8::from))),
    );
    let passes = Vec::from_iter(
        (0..reports).map(|report| shares.iter().fold(0, |bit, shares| bit ^ shares[report])),
    );
    Some(
        json!({ "correction": hex::encode(correction), "openings": sent, "shares": shares, "passes": passes }),
    )
}

#[derive(Deserialize)]
pub struct Following {
    secret: Key,
    roster: Vec<Key>,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Step {
    Check { proposal: Hex, broken: u8 },
    Reveal { of: usize, devices: Vec<Hex<[u8; 16]>> },
}

pub fn follow(case: InRound<Following>) -> Outcome {
    let ((task, round), Following { secret, roster, steps }) = (case.parse()?, &case.rest);
    let mut server = open(&task, &round, secret, roster)?;
    let (dealer, kernels) = (Dealer::new(&mut rand::rng()), &Kernels::default());
    let (mut names, mut answers) = (vec![Digest([0; 32]); steps.len()], Vec::new());
    for (index, step) in steps.iter().enumerate() {
        let outcome = match step {
            Step::Check { proposal, broken } => {
                let leader = &mut Echo {
                    next: proposal.to_vec(),
                    messages: 2 + OPENINGS - usize::from(*broken),
                };
                let deal = |reports, nonces: &[Nonce]| {
                    let order = Order {
                        reports,
                        parties: vec![([0; 32], nonces[0]), ([1; 32], nonces[1])],
                    };
                    let deal = dealer.deal(&order, &[1; 32], kernels).ok_or(Error::BadList)?;
                    names[index] = deal.name;
                    Ok(deal)
                };
                server.follow(leader, deal, kernels).or_else(|error| {
                    if leader.messages == 0 && *broken == 1 { Ok(()) } else { Err(error) }
                })
            }
            Step::Reveal { of, devices } => {
                let (check, devices) =
                    (names[*of], devices.iter().map(|id| DeviceId(id.0)).collect());
                server.reveal(&Reveal { round: round.number(), check, devices }).map(drop)
            }
        };
        answers.push(outcome.map_or_else(|error| Refusal::from(error).0, |()| "ok".into()));
    }
    Ok(json!({ "answers": answers }))
}

/// A leader whose own openings are zeros, and who leaves after so many messages.
struct Echo {
    next: Vec<u8>,
    messages: usize,
}

impl Link for Echo {
    type Error = Error;

    fn send(&mut self, message: Vec<u8>) -> Result<(), Error> {
        self.next = match Opening::from_bytes(&message) {
            Ok(_) => message,
            Err(_) => Nonces(Nonces::from_bytes(&message)?.0.repeat(2)).to_bytes(),
        };
        Ok(())
    }

    fn receive(&mut self) -> Result<Vec<u8>, Error> {
        self.messages =
            self.messages.checked_sub(1).ok_or(Error::Inconsistent("the leader has left"))?;
        Ok(std::mem::take(&mut self.next))
    }
}
