//! Long-lived keys: X25519 identities, and the pair key of a device and an aggregator.

use core::fmt;

use bytemuck::{Pod, TransparentWrapper, Zeroable};
use serde::{Deserialize, Serialize};

use crate::secret::secret;

use crate::engines::X25519;
use crate::wire::{self, Digest};
use crate::{Error, ct, hkdf};

mod credentials;
mod ticket;

pub use self::credentials::Credentials;
pub use self::ticket::{Consent, Replacement, Ticket};

/// The X25519 public key of a device, an aggregator or a collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Pod, Zeroable)]
#[repr(transparent)]
pub struct PublicKey(pub [u8; 32]);

/// A device's name: the first 16 bytes of the SHA-256 of its public key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    #[derive(TransparentWrapper)]
    #[repr(transparent)]
    PairKey
}

impl PairKey {
    /// See [`hkdf::expand`].
    #[inline(always)]
    pub(crate) fn derive(&self, label: &[u8; 16], context: &[&[u8]], key: &mut [u8]) {
        hkdf::expand(&self.0, label, context, key);
    }

    /// From the X25519 product of the keys of a device and an aggregator.
    fn from_shared(
        shared: &[u8; 32],
        [device, aggregator]: [&PublicKey; 2],
    ) -> Result<Self, Error> {
        if !ct::declassify(ct::differ(shared, &[0; 32])) {
            return Err(Error::WeakKey);
        }
        let (mut extracted, mut key) = (Self([0; 32]), Self([0; 32]));
        hkdf::extract(&[shared], &mut extracted.0);
        extracted.derive(b"hushsum pair key", &[&device.0, &aggregator.0], &mut key.0);
        Ok(key)
    }
}

/// The start of what the secret of 32 ones makes of the point of 32 twos.
static KNOWN_PRODUCT: [u8; 8] = [0x04, 0x7f, 0x03, 0x91, 0x21, 0x18, 0x50, 0x37];

impl Credentials {
    /// Derives a device's keys and its public key from its `secret`, with the chip's own X25519.
    pub fn derive_on(
        engine: X25519,
        secret: &[u8; 32],
        aggregators: &[PublicKey],
    ) -> Result<(Self, PublicKey), Error> {
        let multiply = |secret: &[u8; 32], point: &[u8; 32]| {
            let mut product = PairKey([0; _]);
            (engine(&mut product.0, secret, point) == 0).then_some(product).ok_or(Error::Engine)
        };
        if !multiply(&[1; _], &[2; _])?.0.starts_with(&KNOWN_PRODUCT) {
            return Err(Error::Engine);
        }
        let public =
            PublicKey(multiply(secret, &core::array::from_fn(|i| if i == 0 { 9 } else { 0 }))?.0);
        let pair = |key| {
            Ok((
                key,
                PairKey::from_shared(
                    &multiply(secret, &PublicKey::clone(key).0)?.0,
                    [&public, key],
                )?,
            ))
        };
        Ok((Self::collect(DeviceId::of(&public), aggregators.iter().map(pair))?, public))
    }
}

#[cfg(feature = "x25519")]
pub use exchange::SecretKey;

#[cfg(feature = "x25519")]
mod exchange {
    use rand_core::CryptoRng;
    use x25519_dalek::{StaticSecret, X25519_BASEPOINT_BYTES};

    use super::*;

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
            let pair = |key| Ok((key, self.pair_key(key, [&self.public, key])?));
            Credentials::collect(DeviceId::of(&self.public), aggregators.iter().map(pair))
        }

        /// As a [worker](Credentials::worker_task) in the task with this digest, derives the pair key.
        pub fn worker_credentials(
            &self,
            aggregator: &PublicKey,
            task: Digest,
        ) -> Result<Credentials, Error> {
            let pair = self.pair_key(aggregator, [&self.public, aggregator])?;
            Ok(Credentials::of_worker(DeviceId::of(&self.public), (aggregator, &pair), task))
        }

        /// As an aggregator, derives the pair key with `device`.
        pub fn pair_with_device(&self, device: &PublicKey) -> Result<PairKey, Error> {
            self.pair_key(device, [device, &self.public])
        }

        fn pair_key(&self, peer: &PublicKey, both: [&PublicKey; 2]) -> Result<PairKey, Error> {
            PairKey::from_shared(self.secret.diffie_hellman(&peer.0.into()).as_bytes(), both)
        }
    }

    impl fmt::Debug for SecretKey {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("SecretKey(..)")
        }
    }
}
