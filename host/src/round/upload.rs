//! The leader's check of a report's bytes. It needs no lock on any record, and its results are
//! the only way to get bytes stored.

use hushsum_core::report::{Geometry, Header, Reply, SegmentKey, Tag};

use super::aggregator::on_roster;
use super::record::{DeviceRecord, ReportRecord, RoundRecord, Stage};
use super::{Aggregator, body};
use crate::kernel::Kernels;

/// A report whose header is authentic.
#[derive(Debug)]
pub struct Upload {
    header: Header,
    geometry: Geometry,
    key: SegmentKey,
    own_tag: Tag,
}

/// The payload of one segment whose tag is right.
#[non_exhaustive]
pub struct VerifiedSegment<'a> {
    /// Its place in the report.
    pub index: u32,
    /// Its bytes, without the tag.
    pub bytes: &'a [u8],
}

/// A complete report whose tags are all right.
pub struct VerifiedReport {
    pub(super) record: ReportRecord,
    pub(super) bytes: Vec<u8>,
}

impl Upload {
    pub(super) fn new(
        leader: &Aggregator,
        start: &[u8],
        round: Option<&RoundRecord>,
        device: Option<&DeviceRecord>,
    ) -> Result<Self, Reply> {
        let header = Header::peek(start).map_err(|_| Reply::BeginAgain)?;
        if header.task != leader.task.digest().prefix() {
            return Err(Reply::UnknownTask);
        }

        device.ok_or(Reply::Refused)?;
        let round =
            round.filter(|known| known.round.number() == header.round).ok_or(Reply::Late)?;
        let device = on_roster(round, header.device, device).ok_or(Reply::Refused)?;
        if header.round_digest != round.round.digest().prefix() {
            return Err(Reply::WrongModel);
        }
        let binding = leader.binding(round, header.nonce);
        let keys = binding.keys(&device.pair_key, 0);
        let key = keys.segment_key();
        Header::verify(start, &key).map_err(|_| Reply::BeginAgain)?;
        let geometry = leader.task.geometry(header.segment_size).map_err(|_| Reply::Refused)?;
        Ok(Self { header, geometry, key, own_tag: keys.admission_tag() })
    }

    /// Its header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Its sizes, so that a transport can refuse a longer body before reading it.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Checks one segment with its tag, for transports that deliver them in any order.
    pub fn verify_segment<'a>(
        &self,
        index: u32,
        tagged: &'a [u8],
        kernels: &Kernels,
    ) -> Result<VerifiedSegment<'a>, Reply> {
        let size = u64::from(self.geometry.segment);
        let len = self.geometry.payload.saturating_sub(u64::from(index) * size).min(size) as usize;
        if len == 0 || tagged.len() != len + Tag::LEN {
            return Err(Reply::BeginAgain);
        }
        let (bytes, tag) = tagged.split_at(len);
        self.check_tags(index, [(bytes, tag)].into_iter(), kernels)?;
        Ok(VerifiedSegment { index, bytes })
    }

    /// Checks the whole report, from its header on.
    pub fn verify(self, bytes: Vec<u8>, kernels: &Kernels) -> Result<VerifiedReport, Reply> {
        if bytes.len() as u64 != self.geometry.report() || Header::peek(&bytes) != Ok(self.header) {
            return Err(Reply::BeginAgain);
        }
        self.check_tags(0, body::segments(&bytes, self.geometry), kernels)?;
        let (_, trailer) = body::payload(&bytes, self.geometry);
        let others = trailer[self.geometry.scalars..].as_chunks().0.iter().map(|&tag| Tag(tag));
        let Header { round, device, nonce, .. } = self.header;
        let tags = [self.own_tag].into_iter().chain(others).collect();
        Ok(VerifiedReport {
            record: ReportRecord { round, device, nonce, tags, stage: Stage::Stored },
            bytes,
        })
    }

    fn check_tags<'a>(
        &self,
        first: u32,
        segments: impl Iterator<Item = (&'a [u8], &'a [u8])>,
        kernels: &Kernels,
    ) -> Result<(), Reply> {
        let (segments, received): (Vec<_>, Vec<_>) = segments.unzip();
        let expected = kernels.tags(&self.key, first, &segments);
        let verified =
            expected.iter().zip(received).try_for_each(|(tag, received)| tag.verify(received));
        verified.map_err(|_| Reply::BeginAgain)
    }
}
