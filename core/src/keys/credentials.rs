//! What a device is provisioned with.

use core::fmt;

use bytemuck::TransparentWrapper;
use zeroize::ZeroizeOnDrop;

use super::{DeviceId, PairKey, PublicKey};
use crate::task::Task;
use crate::wire::{self, Digest, VERSION};
use crate::{Error, MAX_PARTIES, ct, secret, share};

/// Where the aggregators' keys start, and the checksum.
const KEYS: usize = 18;
const CHECKSUM: usize = KEYS + 64 * MAX_PARTIES;

/// A device's id, and each aggregator's public key and pair key. It is wiped when dropped.
// In memory this is its stored form, so that firmware can use it straight from flash.
#[repr(transparent)]
#[doc(alias = "hushsum_keys")]
pub struct Credentials([u8; Self::LEN]);

impl Credentials {
    /// The size of the stored form.
    pub const LEN: usize = CHECKSUM + 4;

    /// Takes the public key and the pair key of each aggregator, the leader first.
    pub fn new(id: DeviceId, aggregators: &[(PublicKey, PairKey)]) -> Result<Self, Error> {
        Self::collect(id, aggregators.iter().map(|(key, pair)| Ok((key, pair.clone()))))
    }

    pub(super) fn collect<'a>(
        id: DeviceId,
        aggregators: impl ExactSizeIterator<Item = Result<(&'a PublicKey, PairKey), Error>>,
    ) -> Result<Self, Error> {
        share::check_parties(aggregators.len())?;
        let mut credentials = Self([0; _]);
        wire::join(&mut credentials.0, &[&[VERSION, aggregators.len() as u8], &id.0])?;
        for (slot, keys) in
            credentials.0[KEYS..].as_chunks_mut::<64>().0.iter_mut().zip(aggregators)
        {
            let (key, pair) = keys?;
            wire::join(slot, &[&key.0, &pair.0])?;
        }
        credentials.write_checksum();
        Ok(credentials)
    }

    #[cfg(feature = "x25519")]
    pub(super) fn of_worker(
        id: DeviceId,
        (key, pair): (&PublicKey, &PairKey),
        task: Digest,
    ) -> Self {
        let mut credentials = Self([0; _]);
        // They fit.
        _ = wire::join(&mut credentials.0, &[&[VERSION, 1], &id.0, &key.0, &pair.0, &task.0]);
        credentials.write_checksum();
        credentials
    }

    #[inline(always)]
    pub(crate) fn copy(&self) -> Self {
        Self(self.0)
    }

    /// Puts other keys in the place of aggregator number `index`.
    pub(super) fn replace(&mut self, index: u8, key: &PublicKey, pair: &PairKey) {
        let slots = self.0[KEYS..].as_chunks_mut::<64>().0;
        _ = wire::join(&mut slots[usize::from(index) % MAX_PARTIES], &[&key.0, &pair.0]);
        self.write_checksum();
    }

    #[inline(always)]
    fn write_checksum(&mut self) {
        let checksum = fnv(&self.0[..CHECKSUM]);
        self.0[CHECKSUM..].copy_from_slice(&checksum.to_le_bytes());
    }

    /// Reads the stored form. Wiping `bytes` is up to the caller.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let credentials = Self(bytes.try_into().map_err(|_| Error::Keys)?);
        credentials.check().map(|()| credentials)
    }

    /// The stored form, which is secret: the version, the number of aggregators, the id, four places
    /// for a public key and a pair key, and a checksum.
    pub fn expose(&self) -> &[u8; Self::LEN] {
        &self.0
    }

    /// Refuses keys that were erased or only half written, whose masks anyone could work out.
    #[inline(never)]
    pub fn check(&self) -> Result<(), Error> {
        let [version, count, .., a, b, c, d] = self.0;
        let known = version == VERSION && (1..=MAX_PARTIES).contains(&count.into());
        let whole =
            known && !ct::declassify(fnv(&self.0[..CHECKSUM]) ^ u32::from_le_bytes([a, b, c, d]));
        whole.then_some(()).ok_or(Error::Keys)
    }

    /// [Checks](Self::check) these keys, and refuses a task whose aggregators are other than theirs. A
    /// worker's keys are refused for any task, since one mask would hide nothing.
    pub fn check_task(&self, task: &Task<'_>) -> Result<(), Error> {
        self.check()?;
        let same = !self.is_worker() && self.aggregator_keys().eq(task.fields().aggregators);
        same.then_some(()).ok_or(Error::WrongAggregators)
    }

    /// The digest of the one Paillier task in which a *worker* takes part; `None` in keys for shares. No
    /// mask protects its reports, so it must not be handed a task with another Paillier key.
    pub fn worker_task(&self) -> Option<Digest> {
        self.is_worker().then(|| Digest(self.0[KEYS..].as_chunks().0[2]))
    }

    pub(super) fn is_worker(&self) -> bool {
        self.0[1] == 1
    }

    /// The device's id.
    pub fn id(&self) -> DeviceId {
        DeviceId(*self.id_bytes())
    }

    /// The aggregators' public keys, the leader first.
    pub fn aggregator_keys(&self) -> impl Iterator<Item = &PublicKey> {
        self.aggregators().iter().map(|[key, _]| bytemuck::must_cast_ref(key))
    }

    pub(crate) fn id_bytes(&self) -> &[u8; 16] {
        &self.0[2..].as_chunks().0[0]
    }

    pub(crate) fn pair_keys(&self) -> impl Iterator<Item = &PairKey> {
        self.aggregators().iter().map(|[_, pair]| PairKey::wrap_ref(pair))
    }

    /// That with an aggregator of a task that has been checked against these keys.
    #[inline(always)]
    pub(crate) fn pair_key(&self, index: u8) -> &PairKey {
        PairKey::wrap_ref(&self.0[KEYS..].as_chunks().0[2 * (usize::from(index) % MAX_PARTIES) + 1])
    }

    pub(crate) fn leader(&self) -> &PairKey {
        self.pair_key(0)
    }

    fn aggregators(&self) -> &[[[u8; 32]; 2]] {
        let all = self.0[KEYS..].as_chunks().0.as_chunks().0;
        &all[..usize::from(self.0[1]).min(MAX_PARTIES)]
    }
}

impl Drop for Credentials {
    fn drop(&mut self) {
        secret::wipe(&mut self.0);
    }
}

impl ZeroizeOnDrop for Credentials {}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credentials({})", self.id())
    }
}

/// FNV-1a.
fn fnv(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
