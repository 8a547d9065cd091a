//! One round trip: the parties open everything that is ready, in place, as one stream of words.

use std::ops::Range;

use hushsum_core::mpc::Message;

use super::network::{MESSAGE_WORDS, WINDOW};
use super::{Failure, Host, Network};
use crate::kernel::SecretWords;

/// How many messages a party sends before it reads the first. All parties keep to the same order,
/// and a link has room for more, so the slowest of them can always go on.
const LEAD: usize = WINDOW as usize / 2;

/// A party's share of masked words, which becomes the words themselves.
pub struct Opening {
    pub words: SecretWords,
    /// Whether the shares are bits that combine by exclusive or, and not words that add up.
    pub bitwise: bool,
    /// The one party that gets the words, if not all do.
    pub only_for: Option<Host>,
}

impl Opening {
    pub fn sum(words: SecretWords) -> Self {
        Self { words, bitwise: false, only_for: None }
    }

    pub fn bits(words: SecretWords) -> Self {
        Self { words, bitwise: true, only_for: None }
    }
}

/// What one message holds: parts of openings.
type Packing = Vec<(usize, Range<usize>)>;

pub fn exchange(network: &Network, openings: &mut [&mut Opening]) -> Result<(), Failure> {
    // With the common openings first, each word of them is sent before anything is added to it.
    openings.sort_by_key(|opening| opening.only_for.is_some());
    let incoming = pack(openings, network.me());
    let outgoing: Vec<_> =
        network.other_parties().map(|peer| (peer, pack(openings, peer))).collect();
    let steps = outgoing.iter().map(|(_, messages)| messages.len()).max().unwrap_or(0);

    let mut buffer = SecretWords::zeros(MESSAGE_WORDS);
    for step in 0..steps.max(LEAD + incoming.len()) {
        for (peer, messages) in &outgoing {
            let Some(parts) = messages.get(step) else { continue };
            let mut len = 0;
            for (opening, part) in parts {
                buffer[len..][..part.len()]
                    .copy_from_slice(&openings[*opening].words[part.clone()]);
                len += part.len();
            }
            network.send(*peer, &Message::Opening(&buffer.bytes()[..8 * len]))?;
        }
        let Some(parts) = step.checked_sub(LEAD).and_then(|step| incoming.get(step)) else {
            continue;
        };
        for peer in network.other_parties() {
            network.receive(peer, |message| match message {
                Message::Opening(bytes) => absorb(openings, parts, bytes),
                _ => None,
            })?;
        }
    }
    Ok(())
}

/// Waits until every party has come this far, however long that takes one that lives.
pub fn barrier(network: &Network) -> Result<(), Failure> {
    network.other_parties().try_for_each(|peer| network.send(peer, &Message::Opening(&[])))?;
    let is_empty = |message: Message<'_>| matches!(message, Message::Opening([])).then_some(());
    network.other_parties().try_for_each(|peer| network.receive(peer, is_empty))
}

fn pack(openings: &[&mut Opening], receiver: Host) -> Vec<Packing> {
    let (mut messages, mut room) = (Vec::<Packing>::new(), 0);
    for (index, opening) in openings.iter().enumerate() {
        let mut start = 0;
        while start < opening.words.len() && opening.only_for.is_none_or(|only| only == receiver) {
            if room == 0 {
                messages.push(Packing::new());
                room = MESSAGE_WORDS;
            }
            let (len, last) = (room.min(opening.words.len() - start), messages.len() - 1);
            messages[last].push((index, start..start + len));
            (start, room) = (start + len, room - len);
        }
    }
    messages
}

fn absorb(openings: &mut [&mut Opening], parts: &Packing, mut bytes: &[u8]) -> Option<()> {
    for (opening, part) in parts {
        let theirs = bytes.split_off(..8 * part.len())?.as_chunks().0.iter();
        let Opening { words, bitwise, .. } = openings[*opening];
        let pairs =
            words[part.clone()].iter_mut().zip(theirs.map(|&word| u64::from_le_bytes(word)));
        match bitwise {
            true => pairs.for_each(|(ours, theirs)| *ours ^= theirs),
            false => pairs.for_each(|(ours, theirs)| *ours = ours.wrapping_add(theirs)),
        }
    }
    bytes.is_empty().then_some(())
}
