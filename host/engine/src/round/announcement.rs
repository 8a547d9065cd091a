//! The message that announces a round.

use std::ops::Deref;
use std::sync::Arc;

use hushsum_core::brief::{Brief, Kind};
use hushsum_core::patch::{Download, Patches};
use hushsum_core::round::{MAX_SETTINGS, Round as CoreRound, RoundFields};
use hushsum_core::wire::Digest;

use super::Error;
use super::extension::Extension;
use super::message::encode;

const MAX_CONFIG: usize = 64 << 10;

type Read<'a> = (CoreRound, &'a [u8], Brief<'a>);

self_cell::self_cell! {
    struct Parsed {
        owner: Vec<u8>,
        #[covariant]
        dependent: Read,
    }
    impl {Debug, PartialEq, Eq}
}

/// A checked round with its bytes, from the collector to every aggregator and device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Round(Arc<Parsed>);

impl Round {
    /// A round of training at the task's own scales, with these fields; see [`RoundFields`]. A
    /// [`Question`](super::Question) makes any other.
    pub fn new(number: u32, model: Digest, shift: i8, settings: &[u8]) -> Result<Self, Error> {
        Self::with_brief(number, model, shift, settings, None)
    }

    /// A notice of this `kind`, that round `number` has made `model`.
    pub fn notice(kind: Kind, number: u32, model: Digest) -> Result<Self, Error> {
        let mut brief = Brief::default();
        brief.kind = kind;
        Self::with_brief(number, model, 0, &[], Some(brief))
    }

    pub(super) fn with_brief(
        number: u32,
        model: Digest,
        shift: i8,
        settings: &[u8],
        brief: Option<Brief<'_>>,
    ) -> Result<Self, Error> {
        if settings.len() > MAX_SETTINGS {
            return Err(Error::Settings);
        }
        let write = |brief| postcard::to_allocvec(&brief).expect("its lists have known lengths");
        let extensions = &brief.map_or(Vec::new(), |brief| Extension::Scaling.write(&write(brief)));
        Self::parse(encode(&RoundFields { number, model: &model, shift, settings, extensions }))
    }

    /// Reads and checks a round.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Error> {
        Ok(Self(Parsed::try_new(bytes, |bytes| CoreRound::parse_with_brief(bytes))?.into()))
    }

    /// See [`RoundFields::settings`].
    pub fn settings(&self) -> &[u8] {
        self.0.borrow_dependent().1
    }

    /// The same round with a `config` for the application, such as JSON. Unlike the settings it can be long, and
    /// firmware passes it over. An empty one is left out.
    pub fn with_config(self, config: &str) -> Result<Self, Error> {
        if config.is_empty() {
            return Ok(self);
        }
        if config.len() > MAX_CONFIG || !self.config().is_empty() {
            return Err(Error::Plan("a round has one config, of at most 65,536 bytes"));
        }
        self.with_extension(Extension::Config, config.as_bytes())
    }

    /// The same round with the `patches` of its model, if that [has any](super::Published::patches).
    pub fn with_patches(self, patches: Option<Patches>) -> Result<Self, Error> {
        match patches {
            Some(patches) => self.with_extension(Extension::Patches, &patch_bytes(patches)),
            None => Ok(self),
        }
    }

    /// The shorter ways to its model.
    pub fn patches(&self) -> Option<Patches> {
        Patches::of(self.bytes())
    }

    fn with_extension(&self, extension: Extension, bytes: &[u8]) -> Result<Self, Error> {
        let extensions = &[self.extensions(), &extension.write(bytes)].concat();
        let (number, model, shift, settings) =
            (self.number(), &self.model(), self.shift(), self.settings());
        Self::parse(encode(&RoundFields { number, model, shift, settings, extensions }))
    }

    /// Its [config](Self::with_config); empty if it has none that is text.
    pub fn config(&self) -> &str {
        let bytes = Extension::Config.find_in(self.extensions()).ok().flatten();
        bytes.and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }

    fn extensions(&self) -> &[u8] {
        // The version, the number, the model and the shift come first.
        let lists = postcard::from_bytes::<(&[u8], &[u8])>(&self.bytes()[1 + 4 + 32 + 1..]);
        lists.expect("it has been parsed").1
    }

    /// What it asks for.
    pub fn brief(&self) -> &Brief<'_> {
        &self.0.borrow_dependent().2
    }

    /// What it is for.
    pub fn kind(&self) -> Kind {
        self.brief().kind
    }

    /// Whether it asks again what an `earlier` round did, so that the same answer will do.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let first = |round: &Self| round.number().checked_sub(round.brief().attempt.into());
        let [ours, theirs] = [self, earlier].map(|round| {
            let Brief { kind, values, integers, names, .. } = *round.brief();
            (first(round), round.model(), round.settings(), kind, values, integers, names)
        });
        ours == theirs && ours.0.is_some() && self.number() > earlier.number()
    }

    /// The message.
    pub fn bytes(&self) -> &[u8] {
        self.0.borrow_owner()
    }
}

impl Deref for Round {
    type Target = CoreRound;

    fn deref(&self) -> &CoreRound {
        &self.0.borrow_dependent().0
    }
}

/// What [`Patches::parse`] reads.
pub fn patch_bytes(Patches { whole, difference }: Patches) -> Vec<u8> {
    let bytes = |Download { digest, len }| [&digest.0[..], &len.to_le_bytes()].concat();
    let rest = difference.map_or(vec![0], |(base, own)| [&[1], &base[..], &bytes(own)].concat());
    [bytes(whole), rest].concat()
}
