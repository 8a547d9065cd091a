//! Everything about a report but its vector. The streaming [`Report`](super::Report) and the
//! host's bulk kernels both start from it, and so produce the same bytes.

use rand_core::TryRng;
use zeroize::Zeroize;

use super::keys::{ADMISSION, ROUNDING, SCALAR_MASK};
use super::norm::{FACTOR_BITS, MEASURED_BITS, Squares};
use super::{Binding, Contents, Geometry, Peak, Section, SegmentKey, TALLIES, Tag, tally};
use crate::brief::Brief;
use crate::dtype::{DType, Value};
use crate::encode::{Encoder, Rounding, Scale};
use crate::keys::Credentials;
use crate::layout::{Layout, Role};
use crate::mask::{BLOCK, Block, Cipher, Seed};
use crate::ring::Ring;
use crate::round::Round;
use crate::task::{Scales, Task};
use crate::wire::{Digest, VERSION};
use crate::{Bound, Error, SELF_SCALING, ct};

/// Gives the value of each of a task's metrics in turn, when told its name.
pub type MetricValues<'a> = &'a mut dyn FnMut(&[u8]) -> Option<f32>;

/// What the device brings to a report.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ReportOptions {
    /// The digest of the model that it trained from, as it computed that itself.
    pub model: Digest,
    /// How much its update counts, such as its number of examples. This is secret, and at least 1.
    pub weight: u32,
    /// The payload bytes in a segment: a multiple of 64, up to 1 MiB.
    pub segment_size: u32,
    /// The leader's clock as the device last heard it.
    pub clock: u64,
}

impl ReportOptions {
    /// For an [`Upload`](crate::link::Upload) after these `news`: weight 1, their clock, and segments whose
    /// frames fit [`PACKET_SIZE`](crate::link::PACKET_SIZE).
    pub fn for_upload(model: Digest, news: &crate::link::News) -> Self {
        Self { segment_size: 128, clock: news.clock, ..Self::new(model) }
    }

    /// For a report that travels as one body: weight 1, segments of 4 KiB and clock 0.
    pub fn new(model: Digest) -> Self {
        Self { model, weight: 1, segment_size: 4096, clock: 0 }
    }
}

/// A report with its nonce drawn and its public inputs checked. Its masks hide one vector only,
/// so it cannot be cloned, and a report consumes it.
#[repr(C)] // See `Output`.
pub struct Draft<'a> {
    pub(super) credentials: &'a Credentials,
    pub(super) contents: Contents<'a>,
    /// 1 in a task without weights, until scaling to a norm bound puts its factor here.
    pub(super) weight: u32,
    // Here these are aligned, and are written a word at a time.
    round: [u8; 4],
    segment_size: [u8; 4],
    pub(super) clock: [u8; 8],
    /// These are the task's, until an update is scaled.
    pub(super) clip: Bound,
    pub(super) frac_bits: i16,
    pub(super) is_weighted: bool,
    pub(super) binding: Binding,
    pub(super) cipher: Cipher,
    /// Whether its masks are AES, from the `cipher` or from an engine.
    pub(super) is_aes: bool,
}

impl<'a> Draft<'a> {
    /// Checks that the task and the round are meant for this device, and draws the nonce.
    ///
    /// `nonces` must never repeat 16 bytes, also across reboots: a true RNG, or a counter that
    /// is saved before it is returned. A repeat reveals the difference of two updates.
    ///
    /// It refuses a round that has a brief, as those of a task with following scales do.
    #[inline(always)]
    pub fn new(
        credentials: &'a Credentials,
        task: &'a Task<'a>,
        layout: Layout<'a>,
        round: &Round,
        options: ReportOptions,
        nonces: &mut (impl TryRng + ?Sized),
    ) -> Result<Self, Error> {
        credentials.check_task(task)?;
        Self::for_checked_keys(credentials, task, layout, (round, None), options, nonces)
    }

    /// The same for any round, given with the brief that [`Round::parse_with_brief`] found in it.
    #[inline(always)]
    pub fn with_brief(
        credentials: &'a Credentials,
        task: &'a Task<'a>,
        layout: Layout<'a>,
        (round, brief): (&Round, &Brief<'a>),
        options: ReportOptions,
        nonces: &mut (impl TryRng + ?Sized),
    ) -> Result<Self, Error> {
        credentials.check_task(task)?;
        Self::for_checked_keys(credentials, task, layout, (round, Some(brief)), options, nonces)
    }

    /// For a Paillier worker, which checks its task itself. Any other device needs [`new`](Self::new).
    #[inline(always)]
    pub fn for_checked_keys(
        credentials: &'a Credentials,
        task: &'a Task<'a>,
        layout: Layout<'a>,
        round: (&Round, Option<&Brief<'a>>),
        options: ReportOptions,
        nonces: &mut (impl TryRng + ?Sized),
    ) -> Result<Self, Error> {
        Self::draw(credentials, task, layout, round, options, |nonce| {
            nonces.try_fill_bytes(nonce).or(Err(Error::Nonce))
        })
    }

    /// For a report that gets its nonce from a [`Fingerprint`](super::Fingerprint).
    #[inline(always)]
    pub(crate) fn without_nonce(
        credentials: &'a Credentials,
        task: &'a Task<'a>,
        layout: Layout<'a>,
        round: (&Round, Option<&Brief<'a>>),
        options: ReportOptions,
    ) -> Result<Self, Error> {
        Self::draw(credentials, task, layout, round, options, |_| Ok(()))
    }

    #[inline(always)]
    fn draw(
        credentials: &'a Credentials,
        task: &'a Task<'a>,
        layout: Layout<'a>,
        (round, brief): (&Round, Option<&Brief<'a>>),
        options: ReportOptions,
        write_nonce: impl FnOnce(&mut [u8]) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let fields = task.fields();
        task.check_layout(&layout)?;
        let mut contents = Contents::plain(task, &layout, round.shift());
        if round.has_brief() {
            contents.follow(brief.ok_or(Error::WrongRound)?)?;
        }
        // So the round's digest, which binds every key, holds the device's own model digest.
        if options.model != round.model {
            return Err(Error::WrongModel);
        }
        // weight == 0 || weight > max(max_weight, 1). A report of no weight would fill the round's
        // minimum, and hide nobody.
        let bad_weight = ct::less(
            contents.max_weight().saturating_sub(1).into(),
            options.weight.wrapping_sub(1).into(),
        );
        if ct::declassify(bad_weight) {
            return Err(Error::Weight);
        }
        Geometry::of(&contents, options.segment_size)?;
        let mut nonce = [0; 16];
        write_nonce(&mut nonce)?;
        Ok(Self {
            credentials,
            contents,
            binding: Binding { task: task.digest, round: round.digest, nonce },

            segment_size: options.segment_size.to_le_bytes(),
            round: round.number().to_le_bytes(),

            clock: options.clock.to_le_bytes(),
            weight: options.weight,
            clip: fields.clip,
            frac_bits: fields.frac_bits,
            is_weighted: contents.max_weight() != 0,
            cipher: Cipher::ChaCha20,
            is_aes: false,
        })
    }

    /// The same report with the masks of `cipher`, if the task allows that.
    pub fn masked_with(mut self, cipher: Cipher) -> Result<Self, Error> {
        (self.cipher, self.is_aes) = (cipher, cipher != Cipher::ChaCha20);
        self.task().allows(cipher).then_some(self).ok_or(Error::Cipher)
    }

    /// The report's sizes.
    #[inline(always)]
    pub fn geometry(&self) -> Geometry {
        Geometry::unchecked(&self.contents, self.segment_size())
    }

    #[inline(always)]
    pub(super) fn segment_size(&self) -> u32 {
        u32::from_le_bytes(self.segment_size)
    }
}

/// For bulk kernels. Prefer [`Report`](super::Report): used wrongly, these reuse a mask
/// or complete a report that should have failed.
impl<'a> Draft<'a> {
    /// The header's fields, without its tag.
    #[inline(always)]
    pub fn header(&self) -> [&[u8]; 8] {
        let Self { binding: Binding { task, round, nonce }, .. } = self;
        let (id, size) = (self.credentials.id_bytes(), &self.segment_size);
        [&[VERSION], &task.0[..8], id, &self.round, &round.0[..8], nonce, size, &self.clock]
    }

    /// The encoder for section number `index`, given as values of `dtype`.
    pub fn encoder(&self, index: usize, dtype: DType) -> Result<Encoder, Error> {
        let section = self.section(index, dtype)?;
        let scale = match section.scales {
            Some(Scales::Following) => {
                Scale::following(dtype, self.exponent(&section), self.limit(&section))
            }
            _ => Scale::new(dtype, section.prescale, self.clip, self.frac_bits),
        };
        Ok(Encoder::new(scale, self.is_weighted.then_some(self.weight)))
    }

    /// The words that follow a `section` with this `peak`, as far as it [has any](Section::tallies).
    #[inline(always)]
    pub fn tallies(&self, section: &Section, peak: &Peak) -> [u32; TALLIES] {
        match section.scales {
            Some(Scales::Following) => peak.tallies(section.ring, self.limit(section)),
            _ => [peak.any(), 0, 0, 0, 0],
        }
    }

    /// What its [`encoder`](Self::encoder) has, in less code.
    #[inline(always)]
    pub(super) fn scale<V: Value>(&self, section: &Section) -> Scale {
        match section.scales {
            Some(Scales::Following) => {
                Scale::following(V::DTYPE, self.exponent(section), self.limit(section))
            }
            _ => Scale::of::<V>(section.prescale, self.clip, self.frac_bits),
        }
    }

    #[inline(always)]
    fn exponent(&self, section: &Section) -> i32 {
        i32::from(section.prescale) + i32::from(self.frac_bits)
    }

    #[inline(never)]
    fn limit(&self, section: &Section) -> i32 {
        tally::limit(section.ring, self.exponent(section), self.weight)
    }

    /// Under a norm bound, what turns any tensor into the words whose squares are measured.
    #[inline(always)]
    pub fn measuring_scale(&self, dtype: DType) -> Result<Scale, Error> {
        let frac_bits = self.task().fields().frac_bits;
        Ok(Scale::new(dtype, self.section(0, dtype)?.prescale, self.measured_clip(), frac_bits))
    }

    /// From now on, encodes an update with these `squares` within the task's norm bound. Such a task
    /// has no weights, so the factor can take the weight's place.
    pub fn scale_to_bound(&mut self, squares: &Squares) {
        let fields = self.task().fields();
        (self.weight, self.is_weighted) = (squares.factor(fields.norm_bound, self.values()), true);
        (self.clip, self.frac_bits) = (self.measured_clip(), fields.frac_bits - FACTOR_BITS);
    }

    /// Once it has been scaled to the bound, the value of [`OVER_BOUND`](crate::task::OVER_BOUND).
    pub fn over_bound(&self) -> f32 {
        // Only a factor of 1 has the bit of a float's sign.
        f32::from_bits(1f32.to_bits() | self.weight & 1 << FACTOR_BITS)
    }

    fn measured_clip(&self) -> Bound {
        Bound::power_of_two(MEASURED_BITS - i32::from(self.task().fields().frac_bits))
    }

    #[inline(always)]
    pub(super) fn section(&self, index: usize, dtype: DType) -> Result<Section, Error> {
        let section = self.contents.section(index).ok_or(Error::Length)?;
        match section.role == Role::Trained && !dtype.is_float() {
            true => Err(Error::TrainedInteger),
            false => Ok(section),
        }
    }

    /// Under stochastic rounding, the seed whose 32-bit word `i` is the dither of value `i`.
    pub fn rounding_seed(&self) -> Option<Seed> {
        let mut seed = Seed([0; _]);
        self.write_rounding_seed(&mut seed).then_some(seed)
    }

    /// Returns whether there is one.
    pub(super) fn write_rounding_seed(&self, seed: &mut Seed) -> bool {
        let stochastic = self.task().fields().rounding == Rounding::Stochastic;
        if stochastic {
            self.binding.derive_own(self.credentials, &ROUNDING, &mut seed.0);
        }
        stochastic
    }

    /// The seeds whose masks are all added to the vector.
    pub fn vector_seeds(&self) -> impl Iterator<Item = Seed> {
        let keys =
            |index| self.binding.keys(self.credentials.pair_key(index), index).under(self.cipher);
        (0..self.aggregators()).map(move |index| keys(index).vector_seed())
    }

    /// The key that tags the segments.
    pub fn segment_key(&self) -> SegmentKey {
        self.binding.keys(self.credentials.leader(), 0).under(self.cipher).segment_key()
    }

    /// Hands on the payload after the vector. Its admission tags make the report count, so call
    /// this only once the whole vector has proved valid, and never again.
    pub fn trailer(
        &self,
        metric: MetricValues<'_>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        self.trailer_in::<true>((&mut Seed([0; _]), &mut Block::default()), metric, sink)
    }

    /// A worker's trailer: the scalars without a mask, which it has to encrypt.
    pub fn bare_scalars(
        &self,
        metric: MetricValues<'_>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        self.trailer_in::<false>((&mut Seed([0; _]), &mut Block::default()), metric, sink)
    }

    /// Either of them, with scratch memory from elsewhere than the stack.
    #[inline(always)]
    pub(super) fn trailer_in<const MASKED: bool>(
        &self,
        (key, block): (&mut Seed, &mut Block),
        metric: MetricValues<'_>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Error> {
        // C may have wiped the keys since the report began, and the scalars would then be unmasked.
        self.credentials.check()?;
        let mut expected = self.task().metrics();
        let mut weight = self.task().has_weights().then_some(self.weight);
        let mut infinite = 0;
        let (mut left, mut index) = (self.contents.scalar_bytes(), 0);
        while left != 0 {
            for slot in block.bytes_mut().as_chunks_mut().0 {
                let mut word = 0;
                if let Some(weight) = weight.take() {
                    word = weight.into();
                } else if let Some(expected) = expected.next() {
                    let value = metric(expected.name).ok_or(Error::MetricCount)?;
                    let frac_bits = Task::metric_frac_bits(&expected);
                    let scale = Scale::of::<f32>(0, expected.bound, frac_bits);
                    let masks;
                    (word, masks) = scale.encode(value, 1, None);
                    infinite |= masks[1];
                }
                *slot = u64::to_le_bytes(word);
            }
            if ct::declassify(infinite) {
                return Err(Error::NotFinite);
            }
            if MASKED {
                for aggregator in 0..self.aggregators() {
                    self.derive(aggregator, &SCALAR_MASK, key);
                    key.add_block(Ring::Z64, index, block);
                }
            }
            sink(&block.bytes()[..left.min(BLOCK)]);
            (left, index) = (left.saturating_sub(BLOCK), index + 1);
        }
        for aggregator in 1..self.aggregators() {
            self.derive(aggregator, &ADMISSION, key);
            sink(&key.0[..Tag::LEN]);
        }
        Ok(())
    }

    pub(super) fn task(&self) -> &'a Task<'a> {
        self.contents.task
    }

    pub(super) fn norm_bound(&self) -> u32 {
        self.contents.norm_bound()
    }

    pub(super) fn values(&self) -> u32 {
        self.contents.values
    }

    #[inline(always)]
    pub(super) fn aggregators(&self) -> u8 {
        self.task().fields().aggregators.len() as u8
    }

    /// One of the keys that it shares with aggregator number `index`.
    #[cfg_attr(feature = "self-scaling", inline(always))]
    #[cfg_attr(not(feature = "self-scaling"), inline(never))]
    pub(super) fn derive(&self, index: u8, label: &[u8; 16], key: &mut Seed) {
        let is_aes = SELF_SCALING && self.is_aes;
        self.binding.derive(
            self.credentials.pair_key(index),
            [index, is_aes.into()],
            label,
            &mut key.0,
        );
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.weight.zeroize();
    }
}
