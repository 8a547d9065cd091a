//! Shares on their way to the collector: HPKE (RFC 9180) in auth mode, with X25519, HKDF-SHA256
//! and ChaCha20-Poly1305.

use hpke::aead::{AeadTag, ChaCha20Poly1305 as Aead};
use hpke::kdf::HkdfSha256 as Kdf;
use hpke::kem::X25519HkdfSha256 as Kem;
use hpke::{Deserializable, HpkeError, OpModeR, OpModeS, Serializable};
use hushsum_core::keys::{PublicKey, SecretKey};
use hushsum_core::wire::VERSION;
use rand::CryptoRng;

use super::message::{MemberList, SealedShare};
use super::{Aggregator, Error, Round, Task};
use crate::kernel::SecretBytes;

/// A share is sealed in pieces of this size, so that it can travel in pieces.
const CHUNK: usize = 1 << 20;

/// What a share is of.
#[derive(Clone, Copy)]
pub enum Of {
    Sum,
    Tallies,
}

/// Encrypts `share` in place, so that an aggregator needs no second vector.
pub fn seal(
    sender: &Aggregator,
    round: &Round,
    (of, list): (Of, MemberList),
    mut share: SecretBytes,
    rng: &mut impl CryptoRng,
) -> Result<SealedShare, Error> {
    let seal = || {
        let Aggregator { task, key, index } = sender;
        let mode = OpModeS::<Kem>::Auth((parse(key.expose())?, parse(&key.public().0)?));
        let (collector, info) =
            (parse(&task.fields().collector.0)?, info(of, task, round, *index, list));
        let (key, mut context) =
            hpke::setup_sender_with_rng::<Aead, Kdf, Kem>(&mode, &collector, &info, rng)?;
        let tags = share
            .chunks_mut(CHUNK)
            .map(|chunk| Ok(context.seal_inout_detached(chunk.into(), &[])?.to_bytes().into()));
        let tags = tags.collect::<Result<_, HpkeError>>()?;
        Ok(SealedShare {
            aggregator: *index,
            list,
            encapsulated_key: key.to_bytes().into(),
            tags,
            ciphertext: share.declassify(),
        })
    };
    // Nothing else can make sealing fail.
    seal().map_err(|_: HpkeError| hushsum_core::Error::WeakKey.into())
}

/// `None` unless `sealed` is whole, and from the aggregator that it names, for this very round.
pub fn open(
    task: &Task,
    collector: &SecretKey,
    round: &Round,
    (of, len): (Of, usize),
    sealed: &SealedShare,
) -> Option<SecretBytes> {
    if (sealed.ciphertext.len(), sealed.tags.len()) != (len, len.div_ceil(CHUNK)) {
        return None;
    }
    let sender = task.fields().aggregators.get(usize::from(sealed.aggregator))?;
    let mode = OpModeR::<Kem>::Auth(parse(&sender.0).ok()?);
    let (key, encapsulated) =
        (parse(collector.expose()).ok()?, parse(&sealed.encapsulated_key).ok()?);
    let info = info(of, task, round, sealed.aggregator, sealed.list);
    let mut context =
        hpke::setup_receiver::<Aead, Kdf, Kem>(&mode, &key, &encapsulated, &info).ok()?;

    let mut share = SecretBytes::copy_of(&sealed.ciphertext);
    for (chunk, tag) in share.chunks_mut(CHUNK).zip(&sealed.tags) {
        context.open_inout_detached(chunk.into(), &[], &AeadTag::from_bytes(tag).ok()?).ok()?;
    }
    Some(share)
}

/// Any secret `bytes`, for one `receiver`.
pub fn seal_for(
    receiver: &PublicKey,
    sender: &SecretKey,
    info: &[u8],
    mut bytes: SecretBytes,
) -> Result<Vec<u8>, Error> {
    let seal = || {
        let mode = OpModeS::<Kem>::Auth((parse(sender.expose())?, parse(&sender.public().0)?));
        let (key, mut context) = hpke::setup_sender_with_rng::<Aead, Kdf, Kem>(
            &mode,
            &parse(&receiver.0)?,
            info,
            &mut rand::rng(),
        )?;
        let tag = context.seal_inout_detached((&mut *bytes).into(), &[])?;
        Ok([&key.to_bytes()[..], &tag.to_bytes(), &bytes.declassify()].concat())
    };
    seal().map_err(|_: HpkeError| hushsum_core::Error::WeakKey.into())
}

/// `None` unless `sealed` is whole, from the `sender`, and has this `info`.
pub fn open_from(
    sender: &PublicKey,
    receiver: &SecretKey,
    info: &[u8],
    sealed: &[u8],
) -> Option<SecretBytes> {
    let (encapsulated, (tag, bytes)) = sealed
        .split_first_chunk()
        .and_then(|(key, rest)| Some((key, rest.split_at_checked(16)?)))?;
    let (mode, key) =
        (OpModeR::<Kem>::Auth(parse(&sender.0).ok()?), parse(receiver.expose()).ok()?);
    let mut context =
        hpke::setup_receiver::<Aead, Kdf, Kem>(&mode, &key, &parse(encapsulated).ok()?, info)
            .ok()?;
    let mut bytes = SecretBytes::copy_of(bytes);
    context.open_inout_detached((&mut *bytes).into(), &[], &AeadTag::from_bytes(tag).ok()?).ok()?;
    Some(bytes)
}

fn info(of: Of, task: &Task, round: &Round, aggregator: u8, list: MemberList) -> Vec<u8> {
    let label = match of {
        Of::Sum => b"hushsum share",
        Of::Tallies => b"hushsum tally",
    };
    let count = list.count.to_le_bytes();
    [
        &label[..],
        &[VERSION],
        &task.digest().0,
        &round.digest().0,
        &[aggregator],
        &count,
        &list.digest.0,
    ]
    .concat()
}

fn parse<K: Deserializable>(bytes: &[u8; 32]) -> Result<K, HpkeError> {
    K::from_bytes(bytes)
}
