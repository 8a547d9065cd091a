//! Where the words of a round lie, and sums as the servers hold them: masked words, or under Paillier
//! ciphertexts.

use std::ops::Range;

use hushsum_core::layout::Role;
use hushsum_core::mask::BLOCK;
use hushsum_core::report::{Contents, Geometry, MAX_SEGMENT_SIZE, Section};
use hushsum_core::ring::Ring;
use hushsum_core::task::Scales;

use super::Error;
use super::compact::Step;
use super::masks::Masks;
use super::record::PartialSum;
use crate::kernel::{Kernels, SecretBytes};
use crate::mpc::norm::MAX_REPORTS;
use crate::paillier::{self, Packing, PrivateKey};

/// The most bytes of vectors that a norm check projects at once, unless one alone has more.
const PROJECTED_AT_ONCE: usize = 64 << 20;

/// A stretch of up to this many bytes is masked block by block.
const SHORT_STRETCH: usize = 2 * BLOCK;

/// The sizes of one round's reports, sums and shares. Its *words* are the vector, and in format 1 then the
/// scalars.
#[derive(Debug)]
pub struct Shape {
    pub(super) sections: Vec<Place>,
    /// The runs of the vector that are in one ring. Each starts a block.
    stretches: Vec<(Ring, Range<usize>)>,
    /// The same as they are sent: a compact report has its trained values in runs of their own, with their step.
    runs: Vec<(Ring, Option<Step>, Range<usize>)>,
    pub(super) vector_len: usize,
    words_len: usize,
    geometry: Geometry,
    is_checked: bool,
    /// Of the words. In a round that is held, copies of the tallies go first, in plaintexts of their own.
    packing: Option<Packing>,
    tally_packing: Option<Packing>,
}

/// Where a section lies in the vector.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub ring: Ring,
    pub scales: Option<Scales>,
    /// Of its values, in a compact report.
    pub step: Option<Step>,
    pub values: Range<usize>,
    pub tallies: Range<usize>,
}

impl Shape {
    /// `has_check` says whether the task's aggregators check a norm bound, where that applies.
    pub(super) fn new(
        contents: &Contents<'_>,
        has_check: bool,
        step: Option<Step>,
        key: Option<&paillier::PublicKey>,
    ) -> Result<Self, Error> {
        let mut geometry = Geometry::of(contents, MAX_SEGMENT_SIZE)?;
        let mut sections = Vec::new();
        let vector_len =
            contents.lay_out(&mut |section @ Section { ring, role, scales, len, .. }, start| {
                let values = start as usize..start as usize + len as usize * ring.bytes();
                let tallies = values.end..values.end + section.tallies() * ring.bytes();
                sections.push(Place {
                    ring,
                    scales,
                    step: step.filter(|_| role == Role::Trained),
                    values,
                    tallies,
                });
            }) as usize;
        let weight = contents.ends_in_weight().then(|| (Ring::Z64, vector_len - 8));
        let mut starts =
            Vec::from_iter(sections.iter().map(|it| (it.ring, it.values.start)).chain(weight));
        starts.dedup_by_key(|(ring, _)| *ring);
        let ends = starts.iter().skip(1).map(|&(_, start)| start).chain([vector_len]);
        let stretches =
            Vec::from_iter(starts.iter().zip(ends).map(|(&(ring, start), end)| (ring, start..end)));

        let mut shape = Self {
            runs: runs(&stretches, &sections),
            sections,
            stretches,
            vector_len,
            words_len: vector_len + geometry.scalars,
            geometry,
            is_checked: has_check && contents.norm_bound() != 0,
            packing: None,
            tally_packing: None,
        };
        if let Some(key) = key {
            let tallies =
                shape.is_held().then(|| Packing::of_whole_plaintexts(key.clone(), shape.tallies()));
            let scalars = tallies.as_ref().map_or(geometry.scalars / 8, Packing::scalars);
            let ends = shape.stretches.iter().map(|(ring, bytes)| (*ring, bytes.end)).collect();
            let packing = Packing::new(key.clone(), ends, scalars);
            geometry = Geometry::of_ciphertexts(packing.len() as u64, MAX_SEGMENT_SIZE)?;
            (shape.geometry, shape.packing, shape.tally_packing) =
                (geometry, Some(packing), tallies);
        }
        Ok(shape)
    }

    /// The bytes of the words, before any encryption.
    pub fn words_len(&self) -> usize {
        self.words_len
    }

    /// The bytes of a partial sum or a share.
    pub fn sum_len(&self) -> usize {
        self.packing().map_or(self.words_len, Packing::len)
    }

    /// The sizes of a report, in segments of `segment_size`.
    pub fn geometry(&self, segment_size: u32) -> Result<Geometry, hushsum_core::Error> {
        self.geometry.with_segment(segment_size)
    }

    /// Whether some scale follows its values. The aggregators then hold their shares back until the collector
    /// has seen the tallies, and accepts them.
    pub fn is_held(&self) -> bool {
        self.sections.iter().any(|section| section.scales == Some(Scales::Following))
    }

    /// Whether the aggregators check each report against a norm bound.
    pub fn is_checked(&self) -> bool {
        self.is_checked
    }

    /// How many reports make a full norm check.
    pub fn reports_in_a_check(&self) -> usize {
        (PROJECTED_AT_ONCE / self.vector_len).clamp(1, MAX_REPORTS)
    }

    /// Adds one sum or share to another.
    pub fn add(&self, sum: &mut [u8], addend: &[u8]) -> Result<(), Error> {
        match self.packing() {
            Some(packing) => packing.add(sum, addend, &Kernels::on_one_core())?,
            None => self
                .all_stretches()
                .for_each(|(ring, at)| ring.add(&mut sum[at.clone()], &addend[at])),
        }
        Ok(())
    }

    pub(crate) fn packing(&self) -> Option<&Packing> {
        self.packing.as_ref()
    }

    fn all_stretches(&self) -> impl Iterator<Item = (Ring, Range<usize>)> {
        self.stretches.iter().cloned().chain([(Ring::Z64, self.vector_len..self.words_len)])
    }

    pub(super) fn negate(&self, words: &mut [u8]) {
        self.all_stretches().for_each(|(ring, at)| ring.negate(&mut words[at]));
    }

    /// Adds the mask of every seed to the vector.
    pub(super) fn mask(
        &self,
        seeds: &Masks,
        words: &mut [u8],
        kernels: &Kernels,
    ) -> Result<(), Error> {
        for (ring, at) in self.stretches.iter().cloned() {
            let (first, stretch) = ((at.start / BLOCK) as u32, &mut words[at]);
            match stretch.len() <= SHORT_STRETCH && self.stretches.len() > 1 {
                true => seeds.add_to_few(ring, first, stretch),
                false => seeds.add_to(ring, first, stretch, kernels)?,
            }
        }
        Ok(())
    }

    /// Whether a report has only the top bits of some words.
    pub(super) fn is_compact(&self) -> bool {
        self.runs.iter().any(|(_, step, _)| step.is_some())
    }

    /// Writes the masked `vector` as a report has it.
    pub(super) fn pack(&self, vector: &[u8], mut sent: &mut [u8], kernels: &Kernels) {
        for (_, step, at) in self.runs.iter().cloned() {
            let own =
                sent.split_off_mut(..sent_len(step, &at)).expect("it has the geometry's length");
            match step {
                Some(step) => kernels.pack(step.bits, &vector[at], own),
                None => own.copy_from_slice(&vector[at]),
            }
        }
    }

    /// Adds to the vector the one of a report, which `pieces` make when joined.
    pub(super) fn add_pieces(
        &self,
        words: &mut [u8],
        pieces: &[&[u8]],
        kernels: &Kernels,
    ) -> Result<(), Error> {
        let (mut pieces, mut piece) = (pieces.iter().copied(), &[][..]);
        for (ring, step, at) in self.runs.iter().cloned() {
            let (mut own, mut wanted) = (Vec::new(), sent_len(step, &at));
            while wanted != 0 {
                if piece.is_empty() {
                    piece = pieces.next().ok_or(Error::Inconsistent("a vector is cut short"))?;
                }
                let taken;
                (taken, piece) = piece.split_at(piece.len().min(wanted));
                wanted -= taken.len();
                own.push(taken);
            }
            match step {
                Some(step) => kernels.add_packed(step.bits, &mut words[at], &own),
                // After compact words, a segment may end inside a whole one.
                None if own.iter().any(|piece| piece.len() % ring.bytes() != 0) => {
                    kernels.add(ring, &mut words[at], &[&own.concat()])?
                }
                None => kernels.add(ring, &mut words[at], &own)?,
            }
        }
        Ok(())
    }

    pub(super) fn empty_sum(&self) -> PartialSum {
        let zeros = || SecretBytes::zeros(self.words_len).declassify();
        PartialSum { count: 0, bytes: self.packing().map_or_else(zeros, Packing::zero) }
    }

    pub(super) fn expect_sum(&self, sum: &PartialSum) -> Result<(), Error> {
        let fits = sum.bytes.len() == self.sum_len();
        fits.then_some(()).ok_or(Error::Inconsistent("a partial sum of another task"))
    }

    /// What a worker encrypts.
    pub(crate) fn plain_words(&self, words: &[u8]) -> SecretBytes {
        let copies = self.tally_packing.as_ref().map_or(0, Packing::scalars);
        let mut plain = SecretBytes::zeros(words.len() + 8 * copies);
        plain[..words.len()].copy_from_slice(words);
        if copies != 0 {
            let tallies = self.gather_tallies(words);
            plain[words.len()..][..tallies.len()].copy_from_slice(&tallies);
        }
        plain
    }

    /// The words of a sum of shares or, given the `key`, of ciphertexts.
    pub(super) fn open(
        &self,
        sum: SecretBytes,
        key: Option<&PrivateKey>,
        kernels: &Kernels,
    ) -> Result<SecretBytes, Error> {
        let Some((packing, key)) = self.packing().zip(key) else { return Ok(sum) };
        Ok(SecretBytes::copy_of(&packing.decrypt(key, &sum, kernels)?[..self.words_len]))
    }

    fn tallies(&self) -> usize {
        self.sections.iter().map(|place| place.tallies.len() / place.ring.bytes()).sum()
    }

    /// The tallies among `words`, each in 64 bits.
    pub(crate) fn gather_tallies(&self, words: &[u8]) -> SecretBytes {
        let own = |place: &Place| words[place.tallies.clone()].chunks(place.ring.bytes());
        let mut tallies = SecretBytes::zeros(8 * self.tallies());
        for (tally, word) in tallies.chunks_mut(8).zip(self.sections.iter().flat_map(own)) {
            tally[..word.len()].copy_from_slice(word);
        }
        tallies
    }

    /// The same of the sum of the masks of all `seeds`, without expanding the rest of those.
    pub(super) fn masks_of_tallies(&self, seeds: &Masks) -> Vec<u8> {
        let mut tallies = Vec::new();
        for Place { ring, tallies: at, .. } in &self.sections {
            let first = at.start / BLOCK;
            let mut masks = SecretBytes::zeros(at.end - first * BLOCK);
            seeds.add_to_few(*ring, first as u32, &mut masks);
            for word in masks[at.start % BLOCK..].chunks(ring.bytes()) {
                tallies.extend(word.iter().chain(&[0; 8]).take(8));
            }
        }
        tallies
    }

    /// The bytes of a share of the tallies.
    pub fn tallies_len(&self) -> usize {
        self.tally_packing.as_ref().map_or(8 * self.tallies(), Packing::len)
    }

    /// The part of a `share` that tells of the tallies, and of nothing else.
    pub(super) fn share_of_tallies(&self, share: &[u8]) -> SecretBytes {
        match &self.tally_packing {
            Some(packing) => SecretBytes::copy_of(&share[..packing.len()]),
            None => self.gather_tallies(share),
        }
    }

    /// The same as [`open`](Self::open) for the tallies. They are yet to be reduced to their rings.
    pub(super) fn open_tallies(
        &self,
        sum: SecretBytes,
        key: Option<&PrivateKey>,
        kernels: &Kernels,
    ) -> Result<SecretBytes, Error> {
        let Some((packing, key)) = self.tally_packing.as_ref().zip(key) else { return Ok(sum) };
        Ok(packing.decrypt(key, &sum, kernels)?)
    }
}

/// Cuts the `stretches` where compact values begin and end. Those that no tally parts make one run.
fn runs(
    stretches: &[(Ring, Range<usize>)],
    sections: &[Place],
) -> Vec<(Ring, Option<Step>, Range<usize>)> {
    let mut compact = sections.iter().filter(|place| place.step.is_some()).peekable();
    let mut runs = Vec::new();
    for (ring, Range { mut start, end }) in stretches.iter().cloned() {
        while let Some(first) =
            compact.next_if(|place| place.ring == ring && place.values.end <= end)
        {
            let mut values = first.values.clone();
            while let Some(next) = compact.next_if(|next| next.values.start == values.end) {
                values.end = next.values.end;
            }
            runs.extend([(ring, None, start..values.start), (ring, first.step, values.clone())]);
            start = values.end;
        }
        runs.push((ring, None, start..end));
    }
    runs
}

fn sent_len(step: Option<Step>, words: &Range<usize>) -> usize {
    step.map_or(words.len(), |step| (words.len() / 4 * step.bits as usize).div_ceil(8))
}
