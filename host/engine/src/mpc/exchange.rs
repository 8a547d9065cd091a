//! One round trip: the parties open everything that is ready, in place, as one stream of words.

use std::ops::Range;

use hushsum_core::mpc::Message;

use super::network::{MESSAGE_WORDS, WINDOW};
use super::{Failure, Host, Network};
use crate::kernel::{SecretWords, Wide};

/// How many messages a party sends before it reads the first. All parties keep to the same order,
/// and a link has room for more, so the slowest of them can always go on.
const LEAD: usize = WINDOW as usize / 2;

/// A party's share of masked words, which becomes the words themselves.
pub struct Opening {
    pub words: SecretWords,
    pub kind: Kind,
    pub route: Route,
}

/// How the shares combine.
#[derive(Clone, Copy)]
pub enum Kind {
    Sum,
    /// By exclusive or.
    Bits,
    /// Two words at a time, modulo 2^128.
    Wide,
}

/// Who sends its share to whom.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    All,
    To(Host),
    /// The other parties hold zeros.
    From(Host),
}

impl Route {
    pub fn links(self, sender: Host, receiver: Host) -> bool {
        sender != receiver && [Self::All, Self::To(receiver), Self::From(sender)].contains(&self)
    }
}

impl Opening {
    pub fn sum(words: SecretWords) -> Self {
        Self { words, kind: Kind::Sum, route: Route::All }
    }

    pub fn bits(words: SecretWords) -> Self {
        Self { words, kind: Kind::Bits, route: Route::All }
    }

    pub fn wide(words: SecretWords, route: Route) -> Self {
        Self { words, kind: Kind::Wide, route }
    }

    /// Takes in another party's words, from number `start` on.
    pub fn absorb(&mut self, start: usize, theirs: impl Iterator<Item = u64>) {
        let ours = &mut self.words[start..];
        match self.kind {
            Kind::Sum => ours
                .iter_mut()
                .zip(theirs)
                .for_each(|(ours, theirs)| *ours = ours.wrapping_add(theirs)),
            Kind::Bits => ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours ^= theirs),
            // A message may end within a value.
            Kind::Wide => {
                let values = Wide::all_mut(&mut self.words);
                for (place, word) in (start..).zip(theirs) {
                    values[place / 2] =
                        values[place / 2].plus(u128::from(word) << (place % 2 * 64));
                }
            }
        }
    }
}

/// What one message holds: parts of openings.
type Packing = Vec<(usize, Range<usize>)>;

pub fn exchange(network: &Network, openings: &mut [&mut Opening]) -> Result<(), Failure> {
    // With the common openings first, each word of them is sent before anything is added to it.
    openings.sort_by_key(|opening| opening.route != Route::All);
    let me = network.me();
    let incoming =
        Vec::from_iter(network.other_parties().map(|peer| (peer, pack(openings, peer, me))));
    let outgoing =
        Vec::from_iter(network.other_parties().map(|peer| (peer, pack(openings, me, peer))));
    let most = |links: &[(Host, Vec<Packing>)]| {
        links.iter().map(|(_, messages)| messages.len()).max().unwrap_or(0)
    };
    let mut buffer = SecretWords::zeros(MESSAGE_WORDS);
    for step in 0..most(&outgoing).max(LEAD + most(&incoming)) {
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
        for (peer, messages) in &incoming {
            let Some(parts) = step.checked_sub(LEAD).and_then(|step| messages.get(step)) else {
                continue;
            };
            network.receive(*peer, |message| match message {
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

fn pack(openings: &[&mut Opening], sender: Host, receiver: Host) -> Vec<Packing> {
    let (mut messages, mut room) = (Vec::<Packing>::new(), 0);
    for (index, opening) in openings.iter().enumerate() {
        let mut start = 0;
        while start < opening.words.len() && opening.route.links(sender, receiver) {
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
        openings[*opening].absorb(part.start, theirs.map(|&word| u64::from_le_bytes(word)));
    }
    bytes.is_empty().then_some(())
}
