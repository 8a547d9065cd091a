//! Nonces that follow from all that a report holds, so that none needs a counter or randomness.
//!
//! A device goes over its update twice. The first pass gives the nonce, which the second must give again.

use super::segment::Mac;
use super::{Binding, Draft, Nonce, OneTimeKey, Report};
use crate::engines::{Aes, Masker};
use crate::mask::{BLOCK, Block};
use crate::task::Scheme;
use crate::{Error, ct, wire};

static KEYS: [u8; 16] = *b"hushsum an input";
static NONCES: [u8; 16] = *b"hushsum a nonce.";

/// Poly1305 under a key that no aggregator has. Its tag stays secret, so that key may serve many.
pub struct Fingerprint(Mac);

impl Fingerprint {
    pub fn new(report: &Report<'_>) -> Self {
        let (mut key, draft) = (OneTimeKey([0; _]), &report.draft);
        Binding { nonce: [0; _], ..draft.binding }.derive_own(draft.credentials, &KEYS, &mut key.0);
        let mut fingerprint = Self(Mac::new(&key));
        fingerprint.add(&[draft.is_aes.into()]);
        fingerprint.add(&draft.clock);
        fingerprint
    }

    /// Both passes must cut their bytes alike.
    #[inline(never)]
    pub fn add(&mut self, bytes: &[u8]) {
        let mut block = Block::default();
        for piece in bytes.chunks(BLOCK) {
            let len = wire::copy(block.bytes_mut(), piece);
            self.0.update(&mut block, len);
        }
    }

    #[inline(never)]
    fn nonce(&mut self, draft: &Draft<'_>) -> Nonce {
        let mut nonce = [0; _];
        let binding = Binding { nonce: self.0.finish(&mut Block::default()).0, ..draft.binding };
        binding.derive_own(draft.credentials, &NONCES, &mut nonce);
        nonce
    }
}

impl Report<'_> {
    /// Readies an [unstarted](Self::unstarted) report for the first pass, in which it only measures.
    pub(crate) fn prepare(&mut self, aes: Option<Aes>) {
        let task = self.draft.task();
        let aes = aes.filter(|_| task.scales().is_some() && task.fields().scheme == Scheme::Shares);
        self.output.engine = [aes.map(Masker::new); _];
        (self.draft.is_aes, self.failure) = (aes.is_some(), None);
    }

    /// Starts it with the nonce of the `first` pass.
    pub(crate) fn start_after(&mut self, first: &mut Fingerprint, sink: &mut dyn FnMut(&[u8])) {
        self.draft.binding.nonce = first.nonce(&self.draft);
        self.start(sink);
    }

    /// Refuses a `second` pass over other values.
    pub(crate) fn check_same(&self, second: &mut Fingerprint) -> Result<(), Error> {
        let differs = ct::differ(&second.nonce(&self.draft), &self.draft.binding.nonce);
        (!ct::declassify(differs)).then_some(()).ok_or(Error::Changed)
    }

    pub(crate) fn over_bound(&self) -> f32 {
        self.draft.over_bound()
    }

    /// Refuses to go on once an engine has failed.
    pub(crate) fn check_engine(&self) -> Result<(), Error> {
        let has_engine = self.output.engine.iter().any(Option::is_some);
        (has_engine == self.draft.is_aes).then_some(()).ok_or(Error::Engine)
    }
}
