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
        Ok(Tickets {
            replacement: self.replacement,
            records: by_id(roster).par_iter().filter_map(ticket).collect(),
        })
    }

    fn info(&self) -> Vec<u8> {
        [CONSENTS, &name(&self.replacement)].concat()
    }
}

/// A fleet's tickets for one replacement. They are no secret.
pub struct Tickets {
    replacement: Replacement,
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
        let mut bytes = [TICKETS, &name(&self.replacement), self.records.as_flattened()].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads a file of tickets, which must lead to the aggregators of `task`.
    pub fn parse(bytes: &[u8], task: &Task) -> Result<Self> {
        let read = || {
            let (body, checksum) = bytes.split_last_chunk()?;
            let body = body
                .strip_prefix(TICKETS)
                .filter(|_| crc32fast::hash(body).to_le_bytes() == *checksum)?;
            let (before, rest) = body.split_first_chunk()?;
            let ([index, key @ ..], records) = rest.split_first_chunk::<33>()?;
            let replacement =
                Replacement { before: Digest(*before), index: *index, key: PublicKey(*key) };
            Some(Self { replacement, records: records.as_chunks().0.into() })
        };
        let Some(tickets) = read() else {
            bail!(Input, "this is no file from `hushsum handover finish`, or it is damaged");
        };
        let mut after = task.fields().aggregators.to_vec();
        for before in task.earlier_aggregators() {
            let Replacement { index, key, .. } = tickets.replacement;
            if Replacement::digest_of(&before) == tickets.replacement.before
                && after.get(usize::from(index)) == Some(&key)
            {
                return Ok(tickets);
            }
            after = before;
        }
        bail!(Input, "these tickets are for a replacement that the task has not had")
    }

    /// `None` if the device that asks has other aggregators. One that has no ticket gets bytes that only the
    /// leader, which has `key`, can tell from one, and `false`.
    pub fn answer(&self, request: &TicketRequest, key: &SecretKey) -> Option<(Ticket, bool)> {
        let (found, mut decoy) = (find(&self.records, &request.device), [0; Consent::LEN]);
        Hkdf::<Sha256>::new(Some(b"hushsum no ticket"), key.expose())
            .expand_multi_info(&[&name(&self.replacement), &request.device.0], &mut decoy)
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
