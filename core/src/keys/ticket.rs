//! Tickets, which give a device its pair key with an aggregator whose key has been replaced.
//!
//! Every aggregator adds a pad and a tag to a ticket, from its own pair key with the device. So no aggregator
//! can make one alone, and neither the others nor a thief of the old key can read it.

use zeroize::ZeroizeOnDrop;

use super::{Credentials, PairKey, PublicKey};
use crate::wire::{self, Digest, Hasher};
use crate::{Error, ct};

static PADS: [u8; 16] = *b"hushsum new pair";
static CONSENTS: [u8; 16] = *b"hushsum consents";

/// That one aggregator is to have another key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replacement {
    /// The [digest](Self::digest_of) of the aggregators' keys until then.
    pub before: Digest,
    /// The aggregator's place among them.
    pub index: u8,
    /// Its new key.
    pub key: PublicKey,
}

/// One aggregator's part of a ticket: a pad and a tag. It is secret until all are joined.
#[derive(Clone, ZeroizeOnDrop)]
pub struct Consent(pub [u8; Self::LEN]);

impl Consent {
    /// Its bytes.
    pub const LEN: usize = 32 + 16;

    /// Joins `other` to it.
    pub fn join(&mut self, other: &Self) {
        wire::xor(&mut self.0, &other.0);
    }
}

/// The aggregator's index, its new key, and everyone's consents joined.
#[derive(Clone, Copy)]
pub struct Ticket(pub [u8; Self::LEN]);

impl Ticket {
    /// Its bytes.
    pub const LEN: usize = 1 + 32 + Consent::LEN;
}

impl Replacement {
    /// Names a list of aggregators.
    pub fn digest_of<'a>(aggregators: impl IntoIterator<Item = &'a PublicKey>) -> Digest {
        let mut hasher = Hasher::new();
        aggregators.into_iter().for_each(|key| hasher.update(&key.0));
        hasher.finish()
    }

    /// The part of the aggregator that has had `pair` with the device. The one whose key is replaced also
    /// gives its `new` pair key.
    #[inline(never)]
    pub fn consent(&self, pair: &PairKey, new: Option<&PairKey>) -> Consent {
        let (mut consent, new) = (Consent([0; _]), new.map_or(&[][..], |new| &new.0));
        let (context, (pad, tag)) =
            ([&self.before.0[..], &[self.index], &self.key.0, new], consent.0.split_at_mut(32));
        pair.derive(&PADS, &context[..3], pad);
        pair.derive(&CONSENTS, &context, tag);
        wire::xor(pad, new);
        consent
    }

    /// The ticket that has these `joined` consents.
    pub fn ticket(&self, joined: &[u8; Consent::LEN]) -> Ticket {
        let mut ticket = Ticket([0; _]);
        _ = wire::join(&mut ticket.0, &[&[self.index], &self.key.0, joined]);
        ticket
    }
}

impl Credentials {
    /// Takes the new key from a `ticket`, unless that lacks the consent of any of these aggregators.
    pub fn redeem(&mut self, ticket: &Ticket) -> Result<(), Error> {
        let [index, rest @ ..] = &ticket.0;
        let ([key, wrapped], joined) = ([0, 1].map(|at| rest.as_chunks().0[at]), &rest[32..]);
        let before = Replacement::digest_of(self.aggregator_keys());
        let replacement = Replacement { before, index: *index, key: PublicKey(key) };
        let mut new = PairKey(wrapped);
        self.pair_keys().for_each(|pair| wire::xor(&mut new.0, &replacement.consent(pair, None).0));

        let (mut expected, mut has_place) = (Consent([0; _]), false);
        for (pair, place) in self.pair_keys().zip(0..) {
            has_place |= place == *index;
            expected.join(&replacement.consent(pair, (place == *index).then_some(&new)));
        }
        if !has_place || self.is_worker() || ct::declassify(ct::differ(&expected.0, joined)) {
            return Err(Error::OldKeys);
        }
        self.replace(*index, &replacement.key, &new);
        Ok(())
    }
}
