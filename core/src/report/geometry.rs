//! Where each part of a report lies. All of it follows from public values.

use super::{Contents, Header, Tag};
use crate::Error;
use crate::layout::{Layout, Role};
use crate::mask::BLOCK;
use crate::task::Task;

/// The largest segment, in bytes of payload.
pub const MAX_SEGMENT_SIZE: u32 = 1 << 20;

/// A segment's index fits the three bytes that a small frame can spare.
const MAX_SEGMENTS: u64 = 1 << 24;

/// The sizes, in bytes, of the reports of one task at one segment size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Geometry {
    /// The masked vector as it is sent, with which the payload starts.
    pub vector: u64,
    /// In format 1 the masked weight and metrics, which follow it.
    pub scalars: usize,
    /// The whole payload, which ends with the admission tags.
    pub payload: u64,
    /// The payload in every segment but the last.
    pub segment: u32,
}

impl Geometry {
    /// Checks `segment_size` and works out the rest, for a task of shares.
    #[inline(always)]
    pub fn new(task: &Task<'_>, layout: &Layout<'_>, segment_size: u32) -> Result<Self, Error> {
        Self::of(&Contents::plain(task, layout, 0), segment_size)
    }

    /// The same for a round with these `contents`.
    #[inline(always)]
    pub fn of(contents: &Contents<'_>, segment_size: u32) -> Result<Self, Error> {
        Self::unchecked(contents, segment_size).checked()
    }

    /// For a Paillier worker, whose payload is all ciphertexts.
    pub fn of_ciphertexts(len: u64, segment: u32) -> Result<Self, Error> {
        Self { vector: len, scalars: 0, payload: len, segment }.checked()
    }

    /// The same payload in segments of another size.
    pub fn with_segment(self, segment: u32) -> Result<Self, Error> {
        Self { segment, ..self }.checked()
    }

    /// Whether any report can have segments of `size` bytes.
    #[inline(always)]
    pub fn is_segment_size(size: u32) -> bool {
        (1..=MAX_SEGMENT_SIZE).contains(&size) && size.is_multiple_of(BLOCK as u32)
    }

    #[inline(always)]
    fn checked(self) -> Result<Self, Error> {
        let fits = Self::is_segment_size(self.segment)
            && self.payload <= MAX_SEGMENTS * u64::from(self.segment);
        fits.then_some(self).ok_or(Error::SegmentSize)
    }

    #[inline(always)]
    pub(super) fn unchecked(contents: &Contents<'_>, segment: u32) -> Self {
        let (fields, scalars, mut saved) = (contents.task.fields(), contents.scalar_bytes(), 0);

        let whole = match contents.has_scalars() {
            true => {
                saved = saved_in(contents, contents.values);
                u64::from(contents.values) * fields.ring.bytes() as u64
            }
            false => whole_len(contents, &mut saved),
        };
        let vector = whole - saved;
        let payload = vector + (scalars + Tag::LEN * (fields.aggregators.len() - 1)) as u64;
        Self { vector, scalars, payload, segment }
    }

    /// The number of segments.
    pub fn segments(&self) -> u32 {
        self.payload.div_ceil(self.segment.into()) as u32
    }

    /// The whole report, with its header and tags.
    pub fn report(&self) -> u64 {
        Header::LEN as u64 + self.payload + u64::from(self.segments()) * Tag::LEN as u64
    }
}

/// The bytes of the vector in whole words. It adds those that a compact report leaves out to `saved`.
#[inline(always)]
fn whole_len(contents: &Contents<'_>, saved: &mut u64) -> u64 {
    contents.lay_out(&mut |section, _| {
        if section.role == Role::Trained {
            *saved += saved_in(contents, section.len);
        }
    })
}

#[inline(always)]
fn saved_in(contents: &Contents<'_>, values: u32) -> u64 {
    (u64::from(values) * u64::from(contents.task.dropped())) >> 3
}
