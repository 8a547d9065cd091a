//! Long-lived keys: X25519 identities, and the pair key of a device and an aggregator.

use core::fmt;

use heapless::Vec;
use serde::{Deserialize, Serialize};

use crate::secret::secret;
use crate::wire::{self, Digest};
use crate::{Error, MAX_PARTIES, share};

/// The X25519 public key of a device, an aggregator or a collector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    PairKey
}

/// What a device is provisioned with.
#[derive(Debug)]
pub struct Credentials {
    id: DeviceId,
    pub(crate) aggregators: Vec<(PublicKey, PairKey), MAX_PARTIES>,
}

impl Credentials {
    /// Takes the public key and the pair key of each aggregator, the leader first.
    pub fn new(id: DeviceId, aggregators: &[(PublicKey, PairKey)]) -> Result<Self, Error> {
        share::check_parties(aggregators.len())?;
        Ok(Self { id, aggregators: aggregators.iter().cloned().collect() })
    }

    /// The device's id.
    pub fn id(&self) -> DeviceId {
        self.id
    }
}

#[cfg(feature = "x25519")]
pub use exchange::SecretKey;

#[cfg(feature = "x25519")]
mod exchange {
    use hkdf::Hkdf;
    use rand_core::CryptoRng;
    use sha2::Sha256;
    use x25519_dalek::StaticSecret;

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
            let public = PublicKey(x25519_dalek::PublicKey::from(&secret).to_bytes());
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
            let mut pairs = Vec::new();
            share::check_parties(aggregators.len())?;
            for aggregator in aggregators {
                let pair = self.pair_key(aggregator, [&self.public, aggregator])?;
                pairs.push((*aggregator, pair)).map_err(|_| Error::Parties)?;
            }
            Ok(Credentials { id: DeviceId::of(&self.public), aggregators: pairs })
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
            if !shared.was_contributory() {
                return Err(Error::WeakKey);
            }
            let hkdf = Hkdf::<Sha256>::new(None, shared.as_bytes());
            let mut key = PairKey([0; 32]);
            let info: [&[u8]; 4] =
                [b"hushsum pair key", &[wire::VERSION], &device.0, &aggregator.0];
            expand(&hkdf, &info, &mut key.0);
            Ok(key)
        }
    }

    impl fmt::Debug for SecretKey {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("SecretKey(..)")
        }
    }
}

/// HKDF-Expand over the concatenation of `info`.
pub(crate) fn expand<const N: usize>(
    hkdf: &hkdf::Hkdf<sha2::Sha256>,
    info: &[&[u8]],
    key: &mut [u8; N],
) {
    const { assert!(N <= 32) };
    hkdf.expand_multi_info(info, key).expect("one block of output is never too long");
}
