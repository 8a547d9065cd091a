//! A whole report in memory: the way from a payload to tagged segments, and back.

use hushsum_core::report::{Geometry, Header, Part, SegmentKey, Tag};

use crate::kernel::Kernels;

/// Lays `report` out in place. It holds the payload at its end, and room before that.
pub fn assemble(
    report: &mut [u8],
    header: &[u8],
    geometry: Geometry,
    key: &SegmentKey,
    kernels: &Kernels,
) {
    let (size, len) = (geometry.segment as usize, report.len());
    let sources = (len - geometry.payload as usize..len).step_by(size);
    for (from, to) in sources.zip((Header::LEN..).step_by(size + Tag::LEN)) {
        report.copy_within(from..len.min(from + size), to);
    }
    let tag = key.one_time(Part::Header).tag(header);
    report[..Header::LEN].copy_from_slice(&[header, &tag.0].concat());
    let segments: Vec<_> = segments(report, geometry).map(|(bytes, _)| bytes).collect();
    let tags = kernels.tags(key, 0, &segments);
    for (tagged, tag) in report[Header::LEN..].chunks_mut(size + Tag::LEN).zip(tags) {
        let at = tagged.len() - Tag::LEN;
        tagged[at..].copy_from_slice(&tag.0);
    }
}

/// Each segment's bytes and tag. `report` must have the geometry's length.
pub fn segments(report: &[u8], geometry: Geometry) -> impl Iterator<Item = (&[u8], &[u8])> {
    let tagged = report[Header::LEN..].chunks(geometry.segment as usize + Tag::LEN);
    tagged.map(|tagged| tagged.split_at(tagged.len() - Tag::LEN))
}

/// The pieces of the vector, and a copy of the short rest of the payload.
pub fn payload(report: &[u8], geometry: Geometry) -> (Vec<&[u8]>, Vec<u8>) {
    let (mut vector, mut trailer) = (Vec::new(), Vec::new());
    let mut remaining = geometry.vector as usize;
    for (bytes, _) in segments(report, geometry) {
        let (words, rest) = bytes.split_at(bytes.len().min(remaining));
        remaining -= words.len();
        vector.push(words);
        trailer.extend_from_slice(rest);
    }
    (vector, trailer)
}
