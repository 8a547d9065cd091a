//! The masked sum of one round's reports, and how the masks come off.

use std::collections::BTreeMap;
use std::sync::Arc;

use hushsum_core::keys::{DeviceId, PublicKey, SecretKey};

use hushsum_core::ring::Ring;

use super::Exchange;
use super::helper::admit;
use super::helpers::Helpers;
use super::messages::{Closing, Key, Member, Offer};
use crate::Result;
use crate::kernel::{Kernels, SecretBytes};
use crate::round::leader::payload;
use crate::round::masks::Masks;
use crate::round::record::{DeviceRecord, Phase, RoundRecord};
use crate::round::{Aggregate, Aggregator, Fit, Round, Shape, Task, Upload};

pub struct MaskedSum<'a> {
    leader: Aggregator,
    record: RoundRecord,
    shape: Arc<Shape>,
    kernels: &'a Kernels,
    words: SecretBytes,
    members: BTreeMap<DeviceId, Member>,
    /// Of the leader's own masks.
    seeds: Masks,
    /// The senders, as the transport knows them.
    pub nodes: Vec<u64>,
}

impl<'a> MaskedSum<'a> {
    pub fn new(
        (task, round): (Task, Round),
        key: &SecretKey,
        kernels: &'a Kernels,
    ) -> Result<Self> {
        let shape = task.shape(&round)?;
        Ok(Self {
            leader: Aggregator::new(task, key.clone())?,
            record: RoundRecord { round, roster_version: 0, phase: Phase::Open },
            words: SecretBytes::zeros(shape.words_len()),
            shape,
            kernels,
            members: BTreeMap::new(),
            seeds: Masks::default(),
            nodes: Vec::new(),
        })
    }

    /// A report that is damaged, or not its node's first, is left out.
    pub fn add(&mut self, node: u64, key: Key, bytes: Vec<u8>) -> Result<()> {
        let (id, Aggregator { task, key: own, .. }) = (DeviceId::of(&PublicKey(key)), &self.leader);
        let verify = || {
            let device = DeviceRecord {
                id,
                pair_key: own.pair_with_device(&PublicKey(key)).ok()?,
                changes: vec![0],
            };
            let upload = Upload::new(&self.leader, &bytes, Some(&self.record), Some(&device));
            upload.and_then(|upload| upload.verify(bytes, self.kernels)).ok()
        };
        let is_new = !self.members.contains_key(&id) && !self.nodes.contains(&node);
        let Some(report) = verify().filter(|_| is_new) else { return Ok(()) };
        let (record, bytes) = (report.record, report.bytes.expect("it was verified as a whole"));
        self.shape.add_pieces(
            &mut self.words,
            &payload(&self.shape, &record, &bytes)?.0,
            self.kernels,
        )?;
        admit(
            (task, &self.record.round),
            (0, own),
            (key, record.nonce, record.tags[0]),
            &mut self.seeds,
        )?;
        self.members.insert(
            id,
            Member { key, nonce: record.nonce, tags: [1, 2, 3].map(|at| record.tags[at]) },
        );
        self.nodes.push(node);
        Ok(())
    }

    pub fn offer(&self) -> Offer {
        Offer::new(self.leader.task(), &self.record.round)
    }

    /// What the tallies say.
    pub fn fit(&self, helpers: &mut Helpers, exchange: Exchange<'_>) -> Result<Fit> {
        let (task, count) = (self.leader.task(), self.nodes.len() as u32);
        task.check_count(count)?;
        let mut masks = self.shape.masks_of_tallies(&self.seeds);
        for other in helpers.masks(&self.closing(false), masks.len(), &self.nodes, exchange)? {
            Ring::Z64.add(&mut masks, &other);
        }
        Ring::Z64.negate(&mut masks);
        Ring::Z64.add(&mut masks, &self.shape.gather_tallies(&self.words));
        Ok(Fit::of(task, &self.record.round, &self.shape, &masks, count)?)
    }

    pub fn open(&self, helpers: &mut Helpers, exchange: Exchange<'_>) -> Result<Aggregate> {
        let mut sum = SecretBytes::zeros(self.words.len());
        self.shape.mask(&self.seeds, &mut sum, self.kernels)?;
        for other in helpers.masks(&self.closing(true), sum.len(), &self.nodes, exchange)? {
            self.shape.add(&mut sum, &other)?;
        }
        self.shape.negate(&mut sum);
        self.shape.add(&mut sum, &self.words)?;
        Ok(Aggregate::new(self.leader.task(), &self.record.round, self.nodes.len() as u32, sum)?)
    }

    fn closing(&self, is_final: bool) -> Closing {
        Closing {
            offer: self.offer(),
            members: self.members.values().cloned().collect(),
            is_final,
            wanted: [true; 2],
        }
    }
}
