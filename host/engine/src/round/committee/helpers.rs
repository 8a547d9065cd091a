//! The committee as the coordinator sees it: how one is formed, and how it is asked.

use hushsum_core::keys::PublicKey;
use rand::seq::SliceRandom;

use super::messages::{Closing, Key, Reply, Request, decode, encode};
use super::{Exchange, HELPERS, keys_of};
use crate::{Result, ensure};

pub struct Helpers {
    /// In the order of their seats; `None` for one that has failed.
    nodes: [Option<u64>; HELPERS],
    pub keys: [PublicKey; HELPERS],
}

impl Helpers {
    /// Draws them from `nodes`. One that does not answer gives way to the next.
    pub fn form(nodes: &[u64], minimum: u32, exchange: Exchange<'_>) -> Result<Self> {
        let mut candidates = nodes.to_vec();
        candidates.shuffle(&mut rand::rng());
        loop {
            let Some(&chosen) = candidates.first_chunk::<HELPERS>() else {
                crate::bail!(
                    Unavailable,
                    "fewer than {HELPERS} nodes have answered the call for helpers"
                );
            };
            let stood =
                ask(chosen, &Request::Stand { minimum }, exchange)?.map(|reply| match reply {
                    Some(Reply::Stands(key)) => Some(key),
                    _ => None,
                });
            let mut has_answered = stood.map(|key| key.is_some());
            if let [Some(a), Some(b), Some(c)] = stood {
                let joined =
                    ask(chosen, &Request::Join([a, b, c]), exchange)?.map(|reply| match reply {
                        Some(Reply::Joined(keys)) => Some(keys),
                        _ => None,
                    });
                if let [Some(a), Some(b), Some(c)] = joined {
                    return Self::seated(chosen, [a, b, c]);
                }
                has_answered = joined.map(|keys| keys.is_some());
            }
            candidates.retain(|node| {
                chosen.iter().zip(has_answered).all(|(own, is_there)| own != node || is_there)
            });
        }
    }

    fn seated(nodes: [u64; HELPERS], keys: [[Key; 2]; HELPERS]) -> Result<Self> {
        let agree = (0..HELPERS).all(|seat| keys[seat][1] == keys[keys_of(seat)[1]][0]);
        ensure!(Damaged, agree, "the helpers disagree about their keys");
        Ok(Self { nodes: nodes.map(Some), keys: keys.map(|[own, _]| PublicKey(own)) })
    }

    /// Whether it could lose one more of the `connected` nodes.
    pub fn is_whole(&self, connected: &[u64]) -> bool {
        self.nodes.iter().all(|node| node.is_some_and(|node| connected.contains(&node)))
    }

    /// Returns masks of `len` bytes that cover each key once. It asks two helpers, first those that are known to
    /// be `alive`, and the third only if one of them fails. With the tallies, the third shows that it could.
    pub fn masks(
        &mut self,
        closing: &Closing,
        len: usize,
        alive: &[u64],
        exchange: Exchange<'_>,
    ) -> Result<Vec<Vec<u8>>> {
        let (mut is_missing, mut masks) = ([true; HELPERS], Vec::new());
        while is_missing.contains(&true) {
            let mut seats =
                Vec::from_iter((0..HELPERS).filter_map(|seat| Some((seat, self.nodes[seat]?))));
            seats.sort_by_key(|&(seat, node)| {
                (!alive.contains(&node), !keys_of(seat).iter().all(|&key| is_missing[key]))
            });
            let (mut is_unasked, mut asked, mut letters) = (is_missing, Vec::new(), Vec::new());
            for (seat, node) in seats {
                let wanted = keys_of(seat).map(|key| std::mem::take(&mut is_unasked[key]));
                if wanted.contains(&true) || (masks.is_empty() && !closing.is_final) {
                    asked.push((seat, node, wanted));
                    letters.push((
                        node,
                        encode(&Request::Close(Closing { wanted, ..closing.clone() })),
                    ));
                }
            }
            ensure!(
                Unavailable,
                !is_unasked.contains(&true),
                "two of the {HELPERS} helpers are gone"
            );
            let replies = exchange(letters)?;
            for (seat, node, wanted) in asked {
                match replies.iter().find(|(from, _)| *from == node).map(|(_, bytes)| decode(bytes))
                {
                    Some(Ok(Reply::Masks(_))) if !wanted.contains(&true) => (),
                    Some(Ok(Reply::Masks(own))) if own.len() == len => {
                        masks.push(own);
                        keys_of(seat)
                            .into_iter()
                            .zip(wanted)
                            .for_each(|(key, is_in)| is_missing[key] &= !is_in);
                    }
                    _ => self.nodes[seat] = None,
                }
            }
        }
        Ok(masks)
    }
}

fn ask(
    nodes: [u64; HELPERS],
    request: &Request,
    exchange: Exchange<'_>,
) -> Result<[Option<Reply>; HELPERS]> {
    let replies = exchange(nodes.map(|node| (node, encode(request))).into())?;
    Ok(nodes.map(|node| decode(&replies.iter().find(|(from, _)| *from == node)?.1).ok()))
}
