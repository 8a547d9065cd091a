//! Getting a round's model into firmware's own arrays, with as few bytes as will do.

use core::ops::Range;

use super::Memory;
use super::config::Setup;
use super::tensors::{Cursor, Tensor};
use crate::engines::{Hash, Hashing};
use crate::link::Caller;
use crate::link::radio::Fetch;
use crate::patch::{Decoder, Patches};
use crate::wire::Digest;
use crate::{Error, ct};

pub struct Model<'t> {
    step: Step,
    cursor: Cursor<'t>,
    /// What it fetches: how much so far, and how much in all.
    fetched: u32,
    len: u32,
    /// The bytes of the `window` that wait for their tensor. While it fetches, the `fetch` has the window.
    waiting: Range<usize>,
    window: &'t mut [u8],
    fetch: Option<Fetch<'t>>,
    decoder: Decoder,
    source: Digest,
    hash: Hash,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// Hashing the arrays, which may have been trained in place since they were stored.
    Recognising,
    Fetching,
    /// Hashing them as they are now, which also shows any that overlap.
    Verifying,
}

/// What the work on a model needs from its turn.
pub struct Wanted<'w, 't> {
    pub setup: &'t Setup<'t>,
    pub caller: &'w Caller<'t>,
    pub round: &'t [u8],
    pub digest: &'w Digest,
}

pub enum Need<'t> {
    Link,
    /// Its name, and how many of its bytes are done.
    Tensor(&'t [u8], usize),
    /// The model is verified, and the window is free.
    Nothing(&'t mut [u8]),
}

impl<'t> Model<'t> {
    #[inline(always)]
    pub fn new(setup: &'t Setup<'t>, window: &'t mut [u8]) -> Self {
        Self {
            step: Step::Recognising,
            cursor: Cursor::new(&setup.spec, true),
            fetched: 0,
            len: 0,
            waiting: 0..0,
            window,
            fetch: None,
            decoder: Decoder::new(false, 0),
            source: Digest([0; _]),
            // Pieces are hashed as they come, while the engine makes the packets' tags.
            hash: Hash::new(setup.engines.sha256.filter(|_| !setup.in_pieces)),
        }
    }

    pub fn fetch(&mut self) -> Option<&mut Fetch<'t>> {
        self.fetch.as_mut()
    }

    #[inline(never)]
    pub fn advance(
        &mut self,
        wanted: &Wanted<'_, 't>,
        memory: &mut Memory,
    ) -> Result<Need<'t>, Error> {
        let setup = wanted.setup;
        loop {
            match (self.step, self.cursor.tensor()) {
                (Step::Recognising, _) if memory.held.is_none() || setup.in_pieces => {
                    self.begin_fetching(wanted, memory)
                }
                (Step::Recognising, None) => {
                    // Only a digest of its own may be compared, or a leader could test guesses of what was trained.
                    let held = memory.held.take().filter(|held| self.has_digest(held));
                    memory.held = held;
                    if held.as_ref() == Some(wanted.digest) {
                        break;
                    }
                    self.begin_fetching(wanted, memory);
                }
                (Step::Fetching, None) if !setup.in_pieces => {
                    (self.step, self.cursor) = (Step::Verifying, Cursor::new(&setup.spec, true));
                }
                (_, None) if self.has_digest(wanted.digest) => break,
                (_, None) => return Err(Error::WrongModel),
                (Step::Fetching, Some(tensor))
                    if self.fetch.is_some() || self.waiting.len() < least(setup, &tensor) =>
                {
                    self.refill(wanted)?;
                    if self.fetch.is_some() {
                        return Ok(Need::Link);
                    }
                }
                (_, Some(tensor)) => return Ok(Need::Tensor(tensor.name, self.cursor.at)),
            }
        }
        memory.held = Some(*wanted.digest);
        Ok(Need::Nothing(core::mem::take(&mut self.window)))
    }

    #[inline(never)]
    fn has_digest(&mut self, expected: &Digest) -> bool {
        let mut digest = [0; 32];
        self.hash.finish_into(&mut digest);
        !ct::declassify(ct::differ(&digest, &expected.0))
    }

    #[inline(never)]
    fn begin_fetching(&mut self, wanted: &Wanted<'_, 't>, memory: &mut Memory) {
        let (setup, held) = (wanted.setup, memory.held.take());
        let patch = Patches::of(wanted.round).map(|patches| patches.shortest(held.as_ref()));
        (self.source, self.len, self.decoder) = match patch {
            Some((patch, is_difference))
                if patch.len < setup.model_len.into() && !setup.in_pieces =>
            {
                (patch.digest, patch.len as u32, Decoder::new(is_difference, 0))
            }
            _ => (*wanted.digest, setup.model_len, Decoder::new(false, setup.model_len)),
        };
        (self.step, self.cursor) = (Step::Fetching, Cursor::new(&setup.spec, true));
    }

    /// Begins the fetch of the next burst, or takes the window back from one that has ended.
    #[inline(never)]
    fn refill(&mut self, wanted: &Wanted<'_, 't>) -> Result<(), Error> {
        match &mut self.fetch {
            Some(fetch) if fetch.lacking() == 0 => {
                (self.window, self.fetch) = (fetch.take_buffer(), None)
            }
            Some(_) => (),
            None => {
                // A piece has whole values, so the start of one is fetched again.
                let (radio, start) = (wanted.setup.radio, self.fetched - self.waiting.len() as u32);
                let len = radio.burst_len(self.window.len()).min((self.len - start) as usize);
                if len <= self.waiting.len() {
                    return Err(Error::Malformed);
                }
                (self.waiting, self.fetched) = (0..len, start + len as u32);
                let window = core::mem::take(&mut self.window);
                self.fetch = Some(Fetch::of_start(
                    wanted.caller,
                    radio,
                    &self.source,
                    start.into(),
                    len,
                    window,
                ));
            }
        }
        Ok(())
    }

    /// The piece that it has said there is.
    pub fn piece(&mut self) -> &[u8] {
        let Some(tensor) = self.cursor.tensor() else { return &[] };

        let (offset, whole) = (self.cursor.at, self.waiting.len() & tensor.unit.wrapping_neg());
        let (start, len) = (self.waiting.start, whole.min(tensor.len - offset));
        let bytes = self.window.get(start..start + len).unwrap_or_default();
        self.hash.update(bytes);
        (self.waiting.start, self.cursor.at) = (start + len, offset + len);
        bytes
    }

    /// Takes the array of the tensor that was asked for.
    #[inline(never)]
    pub fn store(&mut self, array: &mut [u8]) -> Result<(), Error> {
        let len = self.cursor.tensor().ok_or(Error::Ended)?.len;
        let mut rest = (array.len() == len)
            .then(|| array.get_mut(self.cursor.at..))
            .flatten()
            .ok_or(Error::Length)?;
        if self.step != Step::Fetching {
            self.hash.update(rest);
            self.cursor.at = len;
            return Ok(());
        }
        let mut bytes = self.window.get(self.waiting.clone()).unwrap_or_default();
        self.decoder.apply(&mut bytes, &mut rest)?;
        (self.waiting.start, self.cursor.at) = (self.waiting.end - bytes.len(), len - rest.len());
        Ok(())
    }
}

/// The fewest bytes that are of use to `tensor`.
fn least(setup: &Setup<'_>, tensor: &Tensor<'_>) -> usize {
    if setup.in_pieces { tensor.unit } else { 1 }
}
