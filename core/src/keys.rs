//! Long-lived keys: X25519 identities, and the pair key of a device and an aggregator.

use core::fmt;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::secret::secret;
use crate::task::Task;
use crate::wire::{self, Digest, Reader, VERSION};
use crate::{Error, MAX_PARTIES, hkdf, share};

/// The X25519 public key of a device, an aggregator or a collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Pod, Zeroable)]
#[repr(transparent)]
pub struct PublicKey(pub [u8; 32]);

/// A device's name: the first 16 bytes of the SHA-256 of its public key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[repr(transparent)]
pub struct DeviceId(pub [u8; 16]);

impl DeviceId {
    /// The id of the device that has `key`.
    pub fn of(key: &PublicKey) -> Self {
        let digest = Digest::of(&key.0);
        Self(core::array::from_fn(|i| digest.0[i]))
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        wire::write_hex(f, &self.0)
    }
}

impl fmt::Debug for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        wire::write_hex(f, &self.0)
    }
}

secret! {
    /// The secret that one device and one aggregator share. All report keys derive from it.
    #[repr(transparent)]
    PairKey
}

impl PairKey {
    /// See [`hkdf::expand`].
    #[inline(always)]
    pub(crate) fn derive(&self, label: &[u8; 16], context: &[&[u8]], key: &mut [u8]) {
        hkdf::expand(&self.0, label, context, key);
    }
}

/// What a device is provisioned with: its id, and each aggregator's public key and pair key.
// In memory this is its stored form, so that firmware can use it straight from flash.
#[derive(Debug)]
#[repr(C)]
pub struct Credentials {
    version: u8,
    count: u8,
    pub(crate) id: DeviceId,
    aggregators: [Aggregator; MAX_PARTIES],
}

#[derive(Debug)]
#[repr(C)]
pub(crate) struct Aggregator {
    pub key: PublicKey,
    pub pair: PairKey,
}

impl Credentials {
    /// The size of the stored form.
    pub const LEN: usize = size_of::<Self>();

    /// Takes the public key and the pair key of each aggregator, the leader first.
    pub fn new(id: DeviceId, aggregators: &[(PublicKey, PairKey)]) -> Result<Self, Error> {
        let mut credentials = Self::blank(id, aggregators.len())?;
        for (slot, (key, pair)) in credentials.aggregators.iter_mut().zip(aggregators) {
            *slot = Aggregator { key: *key, pair: pair.clone() };
        }
        Ok(credentials)
    }

    fn blank(id: DeviceId, count: usize) -> Result<Self, Error> {
        share::check_parties(count)?;
        let blank = || Aggregator { key: PublicKey([0; 32]), pair: PairKey([0; 32]) };
        Ok(Self {
            version: VERSION,
            count: count as u8,
            id,
            aggregators: [(); _].map(|()| blank()),
        })
    }

    /// Reads the stored form.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader::message(bytes)?;
        let (count, id) = (reader.int(1), DeviceId(reader.array()));
        let mut credentials = Self::blank(id, count as usize)?;
        for slot in &mut credentials.aggregators {
            *slot = Aggregator { key: PublicKey(reader.array()), pair: PairKey(reader.array()) };
        }
        reader.end().map(|()| credentials)
    }

    /// Writes the stored form, which is secret: the version, the number of aggregators, the id, and
    /// four places for a public key and a pair key.
    pub fn expose(&self, bytes: &mut [u8; Self::LEN]) {
        let (start, slots) = bytes.split_at_mut(18);
        _ = wire::join(start, &[&[self.version, self.count], &self.id.0]);
        for (slot, Aggregator { key, pair }) in slots.chunks_mut(64).zip(&self.aggregators) {
            _ = wire::join(slot, &[&key.0, &pair.0]);
        }
    }

    /// The device's id.
    pub fn id(&self) -> DeviceId {
        self.id
    }

    /// The aggregators' public keys, the leader first.
    pub fn aggregator_keys(&self) -> impl Iterator<Item = &PublicKey> {
        self.aggregators().iter().map(|aggregator| &aggregator.key)
    }

    /// Refuses a task whose aggregators are other than these.
    pub fn check_task(&self, task: &Task<'_>) -> Result<(), Error> {
        let same = self.aggregator_keys().eq(task.fields().aggregators);
        same.then_some(()).ok_or(Error::WrongAggregators)
    }

    pub(crate) fn aggregators(&self) -> &[Aggregator] {
        &self.aggregators[..usize::from(self.count).min(MAX_PARTIES)]
    }

    pub(crate) fn leader(&self) -> &PairKey {
        &self.aggregators[0].pair
    }
}

#[cfg(feature = "x25519")]
pub use exchange::SecretKey;

#[cfg(feature = "x25519")]
mod exchange {
    use rand_core::CryptoRng;
    use x25519_dalek::{StaticSecret, X25519_BASEPOINT_BYTES};

    use super::*;
    use crate::ct;

    /// The X25519 secret key of a device, an aggregator or a collector. It is wiped when dropped.
    #[derive(Clone)]
    pub struct SecretKey {
        secret: StaticSecret,
        public: PublicKey,
    }

    impl SecretKey {
        /// A fresh key.
        pub fn random(rng: &mut (impl CryptoRng + ?Sized)) -> Self {
            Self::new(StaticSecret::random_from_rng(rng))
        }

        /// Takes the key's bytes. Wiping any copy is up to the caller.
        pub fn from_bytes(bytes: [u8; 32]) -> Self {
            Self::new(bytes.into())
        }

        fn new(secret: StaticSecret) -> Self {
            // The ladder is linked anyway; the crate's own way to a public key adds code and stack.
            let public =
                PublicKey(secret.diffie_hellman(&X25519_BASEPOINT_BYTES.into()).to_bytes());
            Self { secret, public }
        }

        /// The key's bytes.
        pub fn expose(&self) -> &[u8; 32] {
            self.secret.as_bytes()
        }

        /// The public half.
        pub fn public(&self) -> PublicKey {
            self.public
        }

        /// As a device, derives the pair key with each of its `aggregators`, the leader first.
        pub fn credentials(&self, aggregators: &[PublicKey]) -> Result<Credentials, Error> {
            let mut credentials =
                Credentials::blank(DeviceId::of(&self.public), aggregators.len())?;
            for (slot, key) in credentials.aggregators.iter_mut().zip(aggregators) {
                *slot = Aggregator { key: *key, pair: self.pair_key(key, [&self.public, key])? };
            }
            Ok(credentials)
        }

        /// As an aggregator, derives the pair key with `device`.
        pub fn pair_with_device(&self, device: &PublicKey) -> Result<PairKey, Error> {
            self.pair_key(device, [device, &self.public])
        }

        fn pair_key(
            &self,
            peer: &PublicKey,
            [device, aggregator]: [&PublicKey; 2],
        ) -> Result<PairKey, Error> {
            let shared = self.secret.diffie_hellman(&peer.0.into());
            if !ct::declassify(ct::differ(shared.as_bytes(), &[0; 32])) {
                return Err(Error::WeakKey);
            }
            let (mut extracted, mut key) = (PairKey([0; 32]), PairKey([0; 32]));
            hkdf::extract(&[shared.as_bytes()], &mut extracted.0);
            extracted.derive(b"hushsum pair key", &[&device.0, &aggregator.0], &mut key.0);
            Ok(key)
        }
    }

    impl fmt::Debug for SecretKey {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("SecretKey(..)")
        }
    }
}
