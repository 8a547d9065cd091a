//! What the leader keeps of the collector's training between rounds: the latest model, and whether it is the last.

use std::io::Read;
use std::ops::Range;

use hushsum_client::Notice;
use hushsum_core::link::Request;
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::Phase;
use hushsum_engine::round::{Kind, Round, cut, patch_bytes};

use super::packets::read_download;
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
        let model = self.stage_model(served, &notice.round()?, &name(&notice.round()?).0, model)?;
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
        let Some(notice) = self.notice(records)?.map(|notice| notice.round()).transpose()? else {
            return Ok(None);
        };
        let len = records
            .blob_len(self.id, OF_TASK, Blob::Latest)?
            .unwrap_or(0)
            .saturating_sub(DIGEST_LEN);
        let len = notice.model_len(len);
        Ok(Some((notice, len)))
    }

    /// A `range` of the notice, of its model or of a patch, whichever the `request` is for.
    pub(super) fn read_latest(
        &self,
        records: &dyn Records,
        request: &Request<'_>,
        range: Range<u64>,
    ) -> Result<Option<(Digest, Vec<u8>)>, Error> {
        let Some((notice, _)) = self.notice_for_devices(records)? else { return Ok(None) };
        if request.is_for(notice.digest()) {
            return Ok(Some((notice.digest(), cut(notice.bytes(), range))));
        }
        let Some(mut model) = records.blob(self.id, OF_TASK, Blob::Latest)? else {
            return Ok(None);
        };
        let mut own = [0; DIGEST_LEN as usize];
        model.source.read_exact(&mut own).map_err(store::Error::from)?;
        if own == name(&notice).0 {
            read_download(model, DIGEST_LEN, &notice, request, range)
        } else {
            Ok(None)
        }
    }
}

/// What the latest model's bytes start with, since others may have come since the `notice` was read.
fn name(notice: &Round) -> Digest {
    notice.patches().map_or(notice.model(), |patches| {
        Digest::of(&[&notice.model().0[..], &patch_bytes(patches)].concat())
    })
}
