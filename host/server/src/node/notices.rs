//! What the leader keeps of the collector's training between rounds: the latest model, and whether it is the last.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use hushsum_client::Notice;
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::Phase;
use hushsum_engine::round::{Kind, Round, cut};

use super::{Node, Served};
use crate::Error;
use crate::store::{self, Blob, Damage, OF_TASK, Records, Scope, Staged};

const DIGEST_LEN: u64 = 32;
/// In milliseconds.
const TIME_TO_REPEAT: u64 = 60_000;

impl Node {
    /// Keeps a `notice` and its `model`, in place of the last.
    pub fn announce(
        &self,
        served: &Served,
        notice: &Notice,
        model: &mut dyn Read,
    ) -> Result<(), Error> {
        served.leader()?;
        if !notice.kind.is_notice() {
            return Err(Error::BadRequest("a notice is of the kind latest, done or spent".into()));
        }
        let model = self.stage_model(served, Digest(notice.model), &notice.model, model)?;
        let text = self.stage_notice(notice)?;
        self.transact(Scope::All, |transaction| {
            transaction.attach(served.id, OF_TASK, Blob::Latest, model)?;
            Ok(transaction.attach(served.id, OF_TASK, Blob::Notice, text)?)
        })
    }

    /// A training that had ended goes on, so its devices must not leave between two rounds.
    pub(super) fn take_end_back(&self, served: &Served) -> Result<(), Error> {
        let ended =
            served.notice(&*self.store.read()?)?.filter(|notice| notice.kind != Kind::Latest);
        let Some(notice) = ended else { return Ok(()) };
        let text = self.stage_notice(&Notice { kind: Kind::Latest, ..notice })?;
        self.transact(Scope::All, |transaction| match served.notice(transaction)? == Some(notice) {
            true => Ok(transaction.attach(served.id, OF_TASK, Blob::Notice, text)?),
            false => Ok(()),
        })
    }

    /// Whether the `last` round was a question that has just been abandoned. Its devices must stay for the repeat.
    pub(super) fn may_repeat(
        &self,
        records: &dyn Records,
        served: &Served,
        last: Option<u32>,
    ) -> Result<bool, Error> {
        let round = last.map(|last| records.round(served.id, last)).transpose()?.flatten();
        if round.is_none_or(|it| {
            it.record.phase != Phase::Abandoned || it.record.round.kind() == Kind::Train
        }) {
            return Ok(false);
        }
        let long_ended =
            records.ended_rounds(served.id, (self.clock)().saturating_sub(TIME_TO_REPEAT), 1)?;
        Ok(long_ended.last().map(|it| it.record.round.number()) != last)
    }

    fn stage_notice(&self, notice: &Notice) -> Result<Staged, Error> {
        let text = serde_json::to_vec(notice).expect("every key is a string");
        Ok(self.store.set_aside(self.store.stage(&text)?)?)
    }
}

impl Served {
    /// One that is damaged counts as none, since the next takes its place.
    pub(super) fn notice(&self, records: &dyn Records) -> Result<Option<Notice>, Error> {
        let text = records.blob(self.id, OF_TASK, Blob::Notice);
        match text.and_then(|text| text.map(|text| text.into_bytes(Damage::Notice)).transpose()) {
            Err(store::Error::Damaged(_)) => Ok(None),
            text => Ok(text?.and_then(|text| serde_json::from_slice(&text).ok())),
        }
    }

    /// The notice as devices get it, and the length of its model.
    pub(super) fn notice_for_devices(
        &self,
        records: &dyn Records,
    ) -> Result<Option<(Round, u64)>, Error> {
        let Some(Notice { kind, round, model, .. }) = self.notice(records)? else {
            return Ok(None);
        };
        let len = records
            .blob_len(self.id, OF_TASK, Blob::Latest)?
            .unwrap_or(0)
            .saturating_sub(DIGEST_LEN);
        Ok(Some((Round::notice(kind, round, Digest(model))?, len)))
    }

    /// A `range` of the notice or of its model, whichever has this `digest`.
    pub(super) fn read_latest(
        &self,
        records: &dyn Records,
        digest: Digest,
        range: Range<u64>,
    ) -> Result<Vec<u8>, Error> {
        if let Some((notice, _)) =
            self.notice_for_devices(records)?.filter(|(notice, _)| notice.digest() == digest)
        {
            return Ok(cut(notice.bytes(), range));
        }
        let Some(mut model) = records.blob(self.id, OF_TASK, Blob::Latest)? else {
            return Ok(Vec::new());
        };
        // The model names itself, since another may have come since the notice was read.
        let (mut own, mut bytes) = ([0; DIGEST_LEN as usize], Vec::new());
        let mut read = || {
            model.source.read_exact(&mut own)?;
            model
                .source
                .seek(SeekFrom::Start(range.start.saturating_add(DIGEST_LEN).min(model.len)))?;
            model.source.by_ref().take(range.end - range.start).read_to_end(&mut bytes)
        };
        read().map_err(store::Error::from)?;
        Ok(if own == digest.0 { bytes } else { Vec::new() })
    }
}
