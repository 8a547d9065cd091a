//! The dealer's randomness, as a party and as the dealer see it.

use hushsum_core::mask::{BLOCK, Seed};
use hushsum_core::mpc::{Draw, Message};

use crate::kernel::{Kernels, SecretWords};
use crate::mpc::algebra::Multiplier;
use crate::mpc::network::MESSAGE_WORDS;
use crate::mpc::{Failure, Host, Network, Seat};

/// Long vectors are worked on in pieces of this many values, which stay in the cache.
pub const CHUNK: usize = 8192;

/// The randomness of one operation: a party's own draw, or for the dealer those of all parties.
pub struct Randomness<'a> {
    pub kernels: &'a Kernels,
    pub draws: Vec<Draw>,
}

impl<'a> Randomness<'a> {
    /// A party's share of a random vector; for the dealer, the vector.
    pub fn stream(&self, index: u32) -> Stream<'a> {
        self.stream_of(&self.draws, index)
    }

    /// For the dealer, the shares of all parties that get no correction.
    pub fn others(&self, index: u32) -> Stream<'a> {
        self.stream_of(&self.draws[..self.draws.len() - 1], index)
    }

    /// For the dealer, each party's share by itself.
    pub fn each(&self, index: u32) -> Vec<Stream<'a>> {
        self.draws.chunks(1).map(|draw| self.stream_of(draw, index)).collect()
    }

    fn stream_of(&self, draws: &[Draw], index: u32) -> Stream<'a> {
        let seeds = draws.iter().map(|draw| draw.stream(index)).collect();
        Stream { kernels: self.kernels, seeds, position: 0 }
    }
}

/// Random words, read in order. All reads but the last take a multiple of 8.
pub struct Stream<'a> {
    kernels: &'a Kernels,
    seeds: Vec<Seed>,
    position: usize,
}

impl Stream<'_> {
    pub fn add_to(&mut self, words: &mut [u64]) {
        let block = self.advance(words.len());
        self.kernels.add_masks_from(&self.seeds, block, words);
    }

    pub fn subtract_from(&mut self, words: &mut [u64]) {
        // x - r = !(!x + r)
        for words in words.chunks_mut(CHUNK) {
            words.iter_mut().for_each(|word| *word = !*word);
            self.add_to(words);
            words.iter_mut().for_each(|word| *word = !*word);
        }
    }

    pub fn fill(&mut self, words: &mut [u64]) {
        words.fill(0);
        self.add_to(words);
    }

    pub fn take(&mut self, len: usize) -> SecretWords {
        let mut words = SecretWords::zeros(len);
        self.add_to(&mut words);
        words
    }

    /// For a stream of bits, whose shares combine by exclusive or.
    pub fn xor_into(&mut self, words: &mut [u64]) {
        let mut share = SecretWords::zeros(words.len().min(CHUNK));
        for words in words.chunks_mut(CHUNK) {
            let (block, share) = (self.advance(words.len()), &mut share[..words.len()]);
            for seed in &self.seeds {
                share.fill(0);
                self.kernels.add_masks_from(std::slice::from_ref(seed), block, share);
                words.iter_mut().zip(&*share).for_each(|(word, share)| *word ^= share);
            }
        }
    }

    pub fn take_bits(&mut self, len: usize) -> SecretWords {
        let mut words = SecretWords::zeros(len);
        self.xor_into(&mut words);
        words
    }

    fn advance(&mut self, len: usize) -> u32 {
        // Starting in mid-block would hand out some words a second time.
        assert!(self.position.is_multiple_of(BLOCK / 8), "only the last read ends within a block");
        let block = self.position / (BLOCK / 8);
        self.position += len;
        u32::try_from(block).expect("a tensor has under 2^32 values, with two words for each")
    }
}

/// Where a party gets its shares of what the dealer worked out.
pub struct Supply<'a> {
    pub seat: Seat,
    pub multiplier: Multiplier<'a>,
    /// The dealer's latest message, and what is left of it.
    correction: SecretWords,
    unread: std::ops::Range<usize>,
    /// How many words the dealer has sent the last party, as every party can tell.
    pub dealt: u64,
}

impl<'a> Supply<'a> {
    pub fn new(seat: Seat, multiplier: Multiplier<'a>) -> Self {
        Self {
            seat,
            multiplier,
            correction: SecretWords::zeros(MESSAGE_WORDS),
            unread: 0..0,
            dealt: 0,
        }
    }

    /// All ones for the first party, who adds the public terms, and else zero.
    pub fn first(&self) -> u64 {
        u64::from(self.seat.is_first()).wrapping_neg()
    }

    /// The last party reads its share from the dealer, and the others from their `stream`.
    pub fn fill(&mut self, stream: &mut Stream<'_>, mut words: &mut [u64]) -> Result<(), Failure> {
        self.dealt += words.len() as u64;
        if !self.seat.is_last() {
            stream.fill(words);
            return self.multiplier.network.check();
        }
        while !words.is_empty() {
            if self.unread.is_empty() {
                self.unread = self.multiplier.network.receive(Host::Dealer, |message| {
                    let Message::Correction(bytes) = message else { return None };
                    self.correction.bytes_mut().get_mut(..bytes.len())?.copy_from_slice(bytes);
                    bytes.len().is_multiple_of(8).then_some(0..bytes.len() / 8)
                })?;
            }
            let (len, part) = (words.len().min(self.unread.len()), std::mem::take(&mut words));
            part[..len].copy_from_slice(&self.correction[self.unread.start..][..len]);
            (words, self.unread.start) = (&mut part[len..], self.unread.start + len);
        }
        Ok(())
    }
}

/// Where the dealer puts what it worked out.
pub struct Corrections<'a> {
    pub multiplier: Multiplier<'a>,
    buffer: SecretWords,
    len: usize,
}

impl<'a> Corrections<'a> {
    pub fn new(multiplier: Multiplier<'a>) -> Self {
        Self { multiplier, buffer: SecretWords::zeros(MESSAGE_WORDS), len: 0 }
    }

    /// Shares `words` out: the last party gets what the `others` lack.
    pub fn share(&mut self, others: &mut Stream<'_>, words: &mut [u64]) -> Result<(), Failure> {
        words.chunks_mut(CHUNK).try_for_each(|words| {
            others.subtract_from(words);
            self.push(words)
        })
    }

    /// The same for bits.
    pub fn share_bits(
        &mut self,
        others: &mut Stream<'_>,
        words: &mut [u64],
    ) -> Result<(), Failure> {
        others.xor_into(words);
        self.push(words)
    }

    /// Sends the last party's share.
    pub fn push(&mut self, mut words: &[u64]) -> Result<(), Failure> {
        while !words.is_empty() {
            let (part, rest) = words.split_at(words.len().min(MESSAGE_WORDS - self.len));
            self.buffer[self.len..][..part.len()].copy_from_slice(part);
            (words, self.len) = (rest, self.len + part.len());
            if self.len == MESSAGE_WORDS {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        let network: &Network = self.multiplier.network;
        let last = Host::Party(network.parties().len() as u8 - 1);
        match std::mem::take(&mut self.len) {
            0 => Ok(()),
            len => network.send(last, &Message::Correction(&self.buffer.bytes()[..8 * len])),
        }
    }
}
