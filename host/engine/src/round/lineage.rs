//! Tasks that renew one another, and so share their round numbers and their budget.

use std::collections::HashSet;

use hushsum_core::keys::{PublicKey, Replacement};
use hushsum_core::task::TaskFields;
use hushsum_core::wire::Digest;
use rand::{CryptoRng, RngExt};

use super::extension::Extension;
use super::{Error, Task, message};

/// What a renewed task says of those before it.
struct Past<'a> {
    /// Those of the first task.
    salt: &'a [u8; 16],
    extensions: &'a [u8],
    /// Keys that were replaced, in turn, each after its aggregator's index: the first of each, and the latest of all.
    replaced: &'a [[u8; 33]],
}

impl Task {
    /// A task with the same terms and another digest. It goes on from the rounds and the budget that this
    /// one has used.
    pub fn renewed(&self, rng: &mut impl CryptoRng) -> Self {
        self.renew(self.fields().aggregators, self.past().replaced.as_flattened(), rng)
            .expect("any salt will do")
    }

    /// The same, with a `new` key for aggregator number `index`.
    pub fn with_new_key(
        &self,
        index: u8,
        new: PublicKey,
        rng: &mut impl CryptoRng,
    ) -> Result<Self, Error> {
        let mut keys = self.fields().aggregators.to_vec();
        let old = std::mem::replace(keys.get_mut(usize::from(index)).ok_or(Error::WrongKey)?, new);
        // Firmware has room for no more.
        let mut seen = HashSet::new();
        let firsts = self.past().replaced.iter().filter(|[index, ..]| seen.insert(*index));
        self.renew(
            &keys,
            &Vec::from_iter(firsts.flatten().chain(&[index]).chain(&old.0).copied()),
            rng,
        )
    }

    fn renew(
        &self,
        aggregators: &[PublicKey],
        replaced: &[u8],
        rng: &mut impl CryptoRng,
    ) -> Result<Self, Error> {
        let past = self.past();
        let own = Extension::Lineage.write(&[past.salt, replaced].concat());
        let extensions = &[past.extensions, &own].concat();
        let fields = TaskFields { salt: &rng.random(), aggregators, extensions, ..*self.fields() };
        Self::parse(message::encode(&fields), self.layout().clone())
    }

    /// The digest of the first task of those that [renew](Self::renewed) one another.
    pub fn lineage(&self) -> Digest {
        // It names only the first one's salt and keys, so no task with other terms can spend that one's budget.
        let (Past { salt, extensions, .. }, aggregators) = (self.past(), &self.first_aggregators());
        Digest::of(&message::encode(&TaskFields {
            salt,
            extensions,
            aggregators,
            ..*self.fields()
        }))
    }

    /// The aggregators' keys in that first task.
    pub fn first_aggregators(&self) -> Vec<PublicKey> {
        self.earlier_aggregators().last().unwrap_or_else(|| self.fields().aggregators.into())
    }

    /// The aggregators' keys as each replacement that the task names is undone, from the latest back.
    pub fn earlier_aggregators(&self) -> impl Iterator<Item = Vec<PublicKey>> {
        self.past().replaced.iter().rev().scan(
            self.fields().aggregators.to_vec(),
            |keys, [index, key @ ..]| {
                keys[usize::from(*index)] = PublicKey(*key);
                Some(keys.clone())
            },
        )
    }

    /// The latest replacement of a key, and the aggregators' keys before it.
    pub fn replacement(&self) -> Option<(Replacement, Vec<PublicKey>)> {
        let (&[index, ..], before) =
            self.past().replaced.last().zip(self.earlier_aggregators().next())?;
        let key = self.fields().aggregators[usize::from(index)];
        Some((Replacement { before: Replacement::digest_of(&before), index, key }, before))
    }

    fn past(&self) -> Past<'_> {
        let TaskFields { salt, extensions, aggregators, .. } = *self.fields();
        let named = || {
            let own = Extension::Lineage.find(self.core()).ok()??;
            let (salt, replaced) = own.split_first_chunk()?;
            let (replaced, []) = replaced.as_chunks::<33>() else { return None };
            let extensions = extensions.strip_suffix(&*Extension::Lineage.write(own))?;
            let has_places = replaced.iter().all(|entry| usize::from(entry[0]) < aggregators.len());
            has_places.then_some(Past { salt, extensions, replaced })
        };
        named().unwrap_or(Past { salt, extensions, replaced: &[] })
    }
}
