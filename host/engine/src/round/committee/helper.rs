//! A node's seat on the committee.

use hkdf::Hkdf;
use hushsum_core::keys::{DeviceId, PublicKey, SecretKey};

use hushsum_core::report::{Binding, Nonce, Tag};
use hushsum_core::wire::Digest;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use zeroize::{Zeroize, ZeroizeOnDrop, Zeroizing};

use super::messages::{Closing, Key};
use super::{HELPERS, ROUNDS_IN_A_TURN, keys_of};
use crate::kernel::{Kernels, SecretBytes};
use crate::round::masks::Masks;
use crate::round::message::ListHasher;
use crate::round::{Error, Round, Task};
use crate::{Result, bail, ensure};

#[derive(Serialize, Deserialize, Zeroize, ZeroizeOnDrop)]
pub enum Helper {
    /// With its fresh secret.
    Standing(Key),
    Seated {
        seat: usize,
        secrets: [Key; 2],
        #[zeroize(skip)]
        last: Option<Closed>,
    },
}

/// The last round for which it has given masks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Closed {
    number: u32,
    /// Of the task, the round and the members.
    digest: Digest,
    is_released: bool,
}

impl Helper {
    pub fn stand() -> (Self, Key) {
        let secret = rand::rng().random();
        (Self::Standing(secret), SecretKey::from_bytes(secret).public().0)
    }

    /// A public key by which it is known: its fresh one, or once it is seated its first.
    pub fn key(&self) -> Key {
        let (Self::Standing(secret) | Self::Seated { secrets: [secret, _], .. }) = self;
        SecretKey::from_bytes(*secret).public().0
    }

    /// Key `k` comes from the Diffie-Hellman secret of its two holders, so it never travels.
    pub fn join(&mut self, committee: &[Key; HELPERS]) -> Result<[Key; 2]> {
        let Self::Standing(secret) = *self else { bail!(Refused, "this node has a seat already") };
        let own = SecretKey::from_bytes(secret).public().0;
        let seats = Vec::from_iter((0..HELPERS).filter(|&seat| committee[seat] == own));
        let [seat] = seats[..] else { bail!(Refused, "this node is not once in that committee") };
        let mut secrets = Zeroizing::new([[0; 32]; 2]);
        // The seat before shares the first key, and the seat after the second.
        for ((key, other), into) in
            keys_of(seat).into_iter().zip([seat + 2, seat + 1]).zip(&mut *secrets)
        {
            let shared = x25519_dalek::x25519(secret, committee[other % HELPERS]);
            let (shared, info) =
                (Zeroizing::new(shared), [committee.as_flattened(), &[key as u8]].concat());
            // This also refuses a key of low order.
            SecretKey::from_bytes(secret)
                .pair_with_device(&PublicKey(committee[other % HELPERS]))?;
            Hkdf::<Sha256>::new(Some(b"hushsum committee"), &*shared)
                .expand(&info, into)
                .expect("it is short");
        }
        *self = Self::Seated { seat, secrets: *secrets, last: None };
        Ok(secrets.map(|secret| SecretKey::from_bytes(secret).public().0))
    }

    /// Gives masks for one list in each round, and those of the whole sum for one round in each turn. Two sums of
    /// the same answers would reveal their difference.
    pub fn close(
        &mut self,
        (task, round): (Task, Round),
        closing: &Closing,
        kernels: &Kernels,
    ) -> Result<Vec<u8>> {
        let Self::Seated { seat, secrets, last } = self else {
            bail!(Refused, "this node has no seat")
        };
        let mut list = ListHasher::default();
        for member in &closing.members {
            list.push(DeviceId::of(&PublicKey(member.key)), &member.nonce)?;
        }
        let (list, number) = (list.finish(round.number()), round.number());
        task.check_count(list.count)?;

        let digest = Digest::of([task.digest().0, round.digest().0, list.digest.0].as_flattened());
        let was_released = match *last {
            Some(last) if last.number == number && last.digest == digest => last.is_released,
            Some(last) if last.number >= number => return Err(Error::OtherList(number).into()),
            Some(last)
                if last.is_released
                    && last.number / ROUNDS_IN_A_TURN == number / ROUNDS_IN_A_TURN =>
            {
                return Err(Error::Released(last.number).into());
            }
            _ => false,
        };

        let mut seeds = Masks::default();
        for ((key, secret), is_wanted) in
            keys_of(*seat).into_iter().zip(*secrets).zip(closing.wanted)
        {
            let secret = SecretKey::from_bytes(secret);
            ensure!(
                Refused,
                task.fields().aggregators[1 + key] == secret.public(),
                "the task is another committee's"
            );
            for member in closing.members.iter().filter(|_| is_wanted) {
                admit(
                    (&task, &round),
                    (1 + key, &secret),
                    (member.key, member.nonce, member.tags[key]),
                    &mut seeds,
                )?;
            }
        }
        let shape = task.shape(&round)?;
        let masks = match closing.is_final {
            _ if seeds.is_empty() => Vec::new(),
            true => {
                let mut masks = SecretBytes::zeros(shape.words_len());
                shape.mask(&seeds, &mut masks, kernels)?;
                masks.declassify()
            }
            false => shape.masks_of_tallies(&seeds),
        };
        *last = Some(Closed { number, digest, is_released: was_released || closing.is_final });
        Ok(masks)
    }
}

/// Adds to `seeds` the mask that a node has made for this aggregator, if its `tag` is right.
pub(super) fn admit(
    (task, round): (&Task, &Round),
    (index, secret): (usize, &SecretKey),
    (node, nonce, tag): (Key, Nonce, Tag),
    seeds: &mut Masks,
) -> Result<()> {
    let (node, binding) =
        (PublicKey(node), Binding { task: task.digest(), round: round.digest(), nonce });
    let pair_key = secret.pair_with_device(&node)?;
    let keys = task.find_cipher(
        || binding.keys(&pair_key, index as u8),
        |keys| keys.admission_tag().verify(&tag.0).is_ok(),
    );
    seeds.push(&keys.ok_or(Error::NotAdmitted(DeviceId::of(&node)))?);
    Ok(())
}
