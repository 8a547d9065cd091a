//! Replacing an aggregator's key. Each other aggregator consents, and the one that has the new key joins the
//! consents into a ticket for each device, which the leader hands out.

use hkdf::Hkdf;
use hushsum_core::keys::{Consent, DeviceId, PublicKey, Replacement, SecretKey, Ticket};
use hushsum_core::link::radio::TicketRequest;
use hushsum_core::wire::Digest;
use rayon::prelude::*;
use sha2::Sha256;

use super::{Task, seal};
use crate::kernel::SecretBytes;
use crate::{Error, ErrorKind, Result, bail, ensure};

const CONSENTS: &[u8] = b"hushsum consents 1\n";
const TICKETS: &[u8] = b"hushsum tickets 1\n";

/// A device's id, and one consent or all joined. A list of them is sorted.
type Record = [u8; 16 + Consent::LEN];

/// The latest replacement of a key in a task.
pub struct Handover {
    replacement: Replacement,
    before: Vec<PublicKey>,
}

impl Handover {
    /// Refuses a task in which no key has been replaced.
    pub fn of(task: &Task) -> Result<Self> {
        let Some((replacement, before)) = task.replacement() else {
            bail!(
                Input,
                "no key was replaced in this task; make one with `hushsum task renew --replace`"
            );
        };
        Ok(Self { replacement, before })
    }

    /// The aggregator's index, its old key and its new one.
    pub fn keys(&self) -> (u8, PublicKey, PublicKey) {
        let Replacement { index, key, .. } = self.replacement;
        (index, self.before[usize::from(index)], key)
    }

    /// The consent of another aggregator, which has `key`, for the devices of its `roster`. Only the new key
    /// opens it.
    pub fn consent(&self, key: &SecretKey, roster: &[PublicKey]) -> Result<Vec<u8>> {
        let index = match self.before.iter().position(|&public| public == key.public()) {
            Some(index) if index != usize::from(self.replacement.index) => index as u8,
            _ => bail!(Input, "option `key` is not that of an aggregator whose key stays"),
        };
        let devices = by_id(roster);
        let mut records = SecretBytes::zeros(devices.len() * size_of::<Record>());
        records.par_chunks_mut(size_of::<Record>()).zip(&devices).for_each(
            |(record, (id, device))| {
                // A key of low order is on no aggregator's roster, and gets no ticket.
                if let Ok(pair) = key.pair_with_device(device) {
                    record[16..].copy_from_slice(&self.replacement.consent(&pair, None).0);
                }
                record[..16].copy_from_slice(&id.0);
            },
        );
        let sealed = seal::seal_for(&self.replacement.key, key, &self.info(), records)?;
        Ok([CONSENTS, &[index], &sealed].concat())
    }

    /// The tickets of those devices of the `roster` that all the others' `consents` have. Each comes with its name.
    pub fn tickets(
        &self,
        [old, new]: [&SecretKey; 2],
        roster: &[PublicKey],
        consents: &[(String, Vec<u8>)],
    ) -> Result<Tickets> {
        let (index, old_public, new_public) = self.keys();
        ensure!(
            Input,
            old.public() == old_public,
            "option `old_key` is not the key that the task has replaced"
        );
        ensure!(Input, new.public() == new_public, "option `key` is not the task's new key");
        let mut opened = Vec::new();
        for (name, bytes) in consents {
            let open = || {
                let (&from, sealed) = bytes.strip_prefix(CONSENTS)?.split_first()?;
                Some((
                    from,
                    seal::open_from(
                        self.before.get(usize::from(from))?,
                        new,
                        &self.info(),
                        sealed,
                    )?,
                ))
            };
            let fault =
                || format!("{name}: this is no consent to this replacement, or it is damaged");
            opened.push(open().ok_or_else(|| Error::new(ErrorKind::Input, fault()))?);
        }
        let of = |other: u8| match opened.iter().find(|(from, _)| *from == other) {
            Some((_, records)) => Ok(records.as_chunks().0),
            None => bail!(Input, "the consent of aggregator {other} is missing"),
        };
        let others = (0..self.before.len() as u8).filter(|&other| other != index).map(of);
        let others = others.collect::<Result<Vec<&[Record]>>>()?;
        let ticket = |(id, device): &(DeviceId, PublicKey)| {
            let [old, new] = [old, new].map(|key| key.pair_with_device(device).ok());
            let mut joined = self.replacement.consent(&old?, Some(&new?));
            for records in &others {
                joined.join(&Consent(*find(records, id)?));
            }
            [&id.0[..], &joined.0].concat().try_into().ok()
        };
        let (mut after, mut decoys) = (self.before.clone(), [0; _]);
        after[usize::from(index)] = new_public;
        Hkdf::<Sha256>::new(Some(b"hushsum decoys"), new.expose())
            .expand(&name(&self.replacement), &mut decoys)
            .expect("it is short");
        Ok(Tickets {
            replacement: self.replacement,
            after: Replacement::digest_of(&after),
            decoys,
            records: by_id(roster).par_iter().filter_map(ticket).collect(),
        })
    }

    fn info(&self) -> Vec<u8> {
        [CONSENTS, &name(&self.replacement)].concat()
    }
}

/// A fleet's tickets for one replacement. They tell who is on the roster.
pub struct Tickets {
    replacement: Replacement,
    /// The digest of the aggregators' keys from then on.
    after: Digest,
    /// The seed of what strangers get, which must change no more than tickets do.
    decoys: [u8; 32],
    records: Vec<Record>,
}

impl Tickets {
    /// The most that their file may have, which is room for 16 million devices.
    pub const MAX_MIB: u64 = 1024;

    /// How many devices have one.
    pub fn devices(&self) -> usize {
        self.records.len()
    }

    /// As their file has them.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [
            TICKETS,
            &name(&self.replacement),
            &self.after.0,
            &self.decoys,
            self.records.as_flattened(),
        ]
        .concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads their file.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let read = || {
            let (body, checksum) = bytes.split_last_chunk()?;
            let body = body
                .strip_prefix(TICKETS)
                .filter(|_| crc32fast::hash(body).to_le_bytes() == *checksum)?;
            let (before, rest) = body.split_first_chunk()?;
            let ([index, key @ ..], rest) = rest.split_first_chunk::<33>()?;
            let (after, rest) = rest.split_first_chunk()?;
            let (&decoys, records) = rest.split_first_chunk()?;
            let replacement =
                Replacement { before: Digest(*before), index: *index, key: PublicKey(*key) };
            Some(Self {
                replacement,
                after: Digest(*after),
                decoys,
                records: records.as_chunks().0.into(),
            })
        };
        let fault = "this is no file from `hushsum handover finish`, or it is damaged";
        read().ok_or_else(|| Error::new(ErrorKind::Input, fault))
    }

    /// Refuses tickets that lead neither to the aggregators of `task`, nor to any of the `others`.
    pub fn check(&self, task: &Task, others: &[Self]) -> Result<()> {
        let leads_on = others.iter().any(|other| other.replacement.before == self.after);
        ensure!(
            Input,
            leads_on || self.after == Replacement::digest_of(task.fields().aggregators),
            "these tickets do not lead to the task's keys; list those of every later replacement too"
        );
        Ok(())
    }

    /// `None` if the device that asks has other aggregators. One that has no ticket gets bytes that look like
    /// one, and `false`.
    pub fn answer(&self, request: &TicketRequest) -> Option<(Ticket, bool)> {
        let (found, mut decoy) = (find(&self.records, &request.device), [0; Consent::LEN]);
        Hkdf::<Sha256>::new(None, &self.decoys)
            .expand(&request.device.0, &mut decoy)
            .expect("it is short");
        let ticket = self.replacement.ticket(found.unwrap_or(&decoy));
        (self.replacement.before.prefix() == request.before).then_some((ticket, found.is_some()))
    }
}

fn name(Replacement { before, index, key }: &Replacement) -> Vec<u8> {
    [&before.0[..], &[*index], &key.0].concat()
}

fn by_id(roster: &[PublicKey]) -> Vec<(DeviceId, PublicKey)> {
    let mut devices = Vec::from_iter(roster.iter().map(|key| (DeviceId::of(key), *key)));
    devices.sort_unstable_by_key(|device| device.0);
    devices.dedup_by_key(|device| device.0);
    devices
}

fn find<'a>(records: &'a [Record], id: &DeviceId) -> Option<&'a [u8; Consent::LEN]> {
    records[records.binary_search_by(|record| record[..16].cmp(&id.0)).ok()?].last_chunk()
}
