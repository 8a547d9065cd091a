//! The leader's check of a report's bytes. It needs no lock on any record, and its results are
//! the only way to get bytes stored.

use hushsum_core::report::{Geometry, Header, Reply, SegmentKey, Tag};

use super::Aggregator;
use super::aggregator::on_roster;
use super::record::{DeviceRecord, ReportRecord, RoundRecord, Stage};
use crate::kernel::Kernels;

/// A report whose header is authentic.
#[derive(Debug)]
pub struct Upload {
    header: Header,
    geometry: Geometry,
    key: SegmentKey,
    own_tag: Tag,
}

/// A complete report whose tags are all right.
pub struct VerifiedReport {
    pub(super) record: ReportRecord,
    /// `None` from an [`Intake`], whose caller has the bytes.
    pub(super) bytes: Option<Vec<u8>>,
}

/// An [`Upload`] that is checked as it streams by, so that it need never be in memory as a whole.
#[derive(Debug)]
pub struct Intake {
    upload: Upload,
    /// The next segment.
    index: u32,
    /// What has come of the payload after the vector.
    trailer: Vec<u8>,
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
        let keys = leader.task.find_cipher(
            || binding.keys(&device.pair_key, 0),
            |keys| Header::verify(start, &keys.segment_key()).is_ok(),
        );
        let keys = keys.ok_or(Reply::BeginAgain)?;
        let shape = leader.task.shape(&round.round).map_err(|_| Reply::Refused)?;
        let geometry = shape.geometry(header.segment_size).map_err(|_| Reply::Refused)?;
        Ok(Self { header, geometry, key: keys.segment_key(), own_tag: keys.admission_tag() })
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
    ) -> Result<&'a [u8], Reply> {
        let len = self.segment_len(index);
        if len == 0 || tagged.len() != len + Tag::LEN {
            return Err(Reply::BeginAgain);
        }
        let (bytes, tag) = tagged.split_at(len);
        self.check_tags(index, [(bytes, tag)].into_iter(), kernels)?;
        Ok(bytes)
    }

    /// Checks the whole report, from its header on.
    pub fn verify(self, bytes: Vec<u8>, kernels: &Kernels) -> Result<VerifiedReport, Reply> {
        if bytes.len() as u64 != self.geometry.report() || Header::peek(&bytes) != Ok(self.header) {
            return Err(Reply::BeginAgain);
        }
        let mut intake = self.in_pieces();
        intake.verify_next(&bytes[Header::LEN..], kernels)?;
        Ok(VerifiedReport { bytes: Some(bytes), ..intake.finish()? })
    }

    /// Goes on to the bytes after the header, in pieces.
    pub fn in_pieces(self) -> Intake {
        Intake { upload: self, index: 0, trailer: Vec::new() }
    }

    /// The payload of segment `index`, which is 0 past the last.
    fn segment_len(&self, index: u32) -> usize {
        let size = u64::from(self.geometry.segment);
        self.geometry.payload.saturating_sub(u64::from(index) * size).min(size) as usize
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

impl Intake {
    /// Checks the whole segments with which `bytes` start, and returns their length. Those bytes
    /// may be kept; the others must be given again, with more.
    pub fn verify_next(&mut self, bytes: &[u8], kernels: &Kernels) -> Result<usize, Reply> {
        let (mut rest, mut segments) = (bytes, Vec::new());
        while !rest.is_empty() {
            let len = self.upload.segment_len(self.index + segments.len() as u32);
            match rest.split_off(..len + Tag::LEN) {
                _ if len == 0 => return Err(Reply::BeginAgain),
                Some(tagged) => segments.push(tagged.split_at(len)),
                None => break,
            }
        }
        self.upload.check_tags(self.index, segments.iter().copied(), kernels)?;
        let Geometry { vector, segment, .. } = self.upload.geometry;
        for (payload, _) in segments {
            let words = vector.saturating_sub(u64::from(self.index) * u64::from(segment));
            self.trailer.extend_from_slice(&payload[words.min(payload.len() as u64) as usize..]);
            self.index += 1;
        }
        Ok(bytes.len() - rest.len())
    }

    /// The report, if every segment has come. It has no bytes, so [`Leader::store`](super::Leader::store)
    /// writes no body: the caller must keep that in the same transaction.
    pub fn finish(self) -> Result<VerifiedReport, Reply> {
        let Upload { header: Header { round, device, nonce, .. }, geometry, own_tag, .. } =
            self.upload;
        if self.index != geometry.segments() {
            return Err(Reply::BeginAgain);
        }
        let others = self.trailer[geometry.scalars..].as_chunks().0.iter().map(|&tag| Tag(tag));
        let tags = [own_tag].into_iter().chain(others).collect();
        let record = ReportRecord { round, device, nonce, tags, stage: Stage::Stored };
        Ok(VerifiedReport { record, bytes: None })
    }
}
