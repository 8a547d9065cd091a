//! The start of a run: all hosts check that the parties agree, and give the run a fresh name.

use std::time::Instant;

use hushsum_core::mpc::{Hello, Message};
use hushsum_core::wire::Digest;

use super::{Failure, Fault, Host, Network};

/// Takes the other parties' hellos, and returns the run's name. A party passes its `own`.
pub fn agree(
    network: &Network,
    own: Option<Hello>,
    deadline: Option<Instant>,
) -> Result<Digest, Failure> {
    let hellos = network.parties().map(|party| match own {
        Some(own) if party == network.me() => Ok(own),
        _ => network.has_more(party, deadline).and_then(|_| {
            network.receive(party, |message| match message {
                Message::Hello(hello) => Some(hello),
                _ => None,
            })
        }),
    });
    let hellos: Vec<Hello> = hellos.collect::<Result<_, _>>()?;
    let (programs, sharings): (Vec<_>, Vec<_>) =
        hellos.iter().map(|hello| (hello.program, hello.sharings)).unzip();
    for (digests, fault) in [(programs, Fault::OtherProgram), (sharings, Fault::OtherSharing)] {
        if let Some(party) = odd_one_out(&digests) {
            return Err(network.fail(Host::Party(party as u8), fault));
        }
    }
    let fields = hellos.iter().map(|hello| [&hello.program.0[..], &hello.sharings.0, &hello.nonce]);
    Ok(Digest::of(&fields.flatten().collect::<Vec<_>>().concat()))
}

/// The first that differs from the most common one. In a tie, the earlier counts as right, so
/// every host blames the same party.
fn odd_one_out(digests: &[Digest]) -> Option<usize> {
    let votes = |digest: &&Digest| digests.iter().filter(|other| other == digest).count();
    let common = digests.iter().rev().max_by_key(votes)?;
    digests.iter().position(|digest| digest != common)
}
