//! A whole update in few ciphertexts.

use crypto_bigint::BoxedUint;
use hushsum_core::ring::Ring;
use zeroize::Zeroizing;

use super::public::Secret;
use super::table::Table;
use super::{Error, PrivateKey, PublicKey};
use crate::kernel::{Kernels, SecretBytes};

/// How the *words* of a round, which are a vector and then 64-bit scalars, lie in plaintexts. Each keeps
/// its width, so a sum that would not wrap the ring cannot carry into the next word.
#[derive(Clone, Debug)]
pub struct Packing {
    key: PublicKey,
    /// The ring of each stretch of the vector, and where it ends.
    stretches: Vec<(Ring, usize)>,
    /// Both in bytes.
    vector: usize,
    scalars: usize,
}

impl Packing {
    pub fn new(key: PublicKey, stretches: Vec<(Ring, usize)>, scalars: usize) -> Self {
        let vector = stretches.last().map_or(0, |&(_, end)| end);
        Self { key, stretches, vector, scalars: 8 * scalars }
    }

    /// For so many scalars alone, with as many more as fill the last plaintext.
    pub fn of_whole_plaintexts(key: PublicKey, scalars: usize) -> Self {
        let scalars = scalars.next_multiple_of(key.capacity() / 8);
        Self::new(key, Vec::new(), scalars)
    }

    /// How many scalars it has.
    pub fn scalars(&self) -> usize {
        self.scalars / 8
    }

    pub fn key(&self) -> &PublicKey {
        &self.key
    }

    /// The bytes of all ciphertexts.
    pub fn len(&self) -> usize {
        (self.scalars + self.vector).div_ceil(self.key.capacity()) * self.key.ciphertext_len()
    }

    /// Little-endian.
    pub fn plaintexts(&self, words: &[u8]) -> Vec<Zeroizing<Box<[u8]>>> {
        let plaintexts = self.pack(0, &self.scalars_first(words));
        plaintexts.iter().map(|plaintext| plaintext.to_le_bytes().into()).collect()
    }

    pub fn encrypt(&self, words: &[u8], kernels: &Kernels) -> Vec<u8> {
        let (key, words) = (&self.key, self.scalars_first(words));
        let count = self.len() / key.ciphertext_len();
        if key.table().get().is_none() && count > Table::COST {
            // Not `get_or_init`: a thread that waits for its jobs may take up another report.
            _ = key.table().set(Table::new(key, kernels));
        }
        let (batch, mut ciphertexts) =
            (count.div_ceil(kernels.threads()).min(Table::BATCH), vec![0; self.len()]);
        let jobs = words
            .chunks(batch * key.capacity())
            .zip(ciphertexts.chunks_mut(batch * key.ciphertext_len()));
        kernels.on_all_cores(jobs.enumerate(), |(job, (words, bytes))| {
            let (plaintexts, rng) = (self.pack(job * batch, words), &mut rand::rng());
            let encrypted = match key.table().get() {
                Some(table) => table.encrypt(key, &plaintexts, rng),
                None => {
                    plaintexts.iter().map(|plaintext| key.encrypt_slowly(plaintext, rng)).collect()
                }
            };
            for (bytes, ciphertext) in bytes.chunks_mut(key.ciphertext_len()).zip(encrypted) {
                bytes.copy_from_slice(&ciphertext.to_le_bytes());
            }
            kernels.note_progress(bytes.len());
        });
        ciphertexts
    }

    /// The sum of nothing, whose ciphertexts are all 1.
    pub fn zero(&self) -> Vec<u8> {
        (0..self.len()).map(|at| at.is_multiple_of(self.key.ciphertext_len()).into()).collect()
    }

    /// Refuses an `addend` with a ciphertext that is not valid, and then changes nothing.
    pub fn add(&self, sum: &mut [u8], addend: &[u8], kernels: &Kernels) -> Result<(), Error> {
        let (key, len) = (&self.key, self.key.ciphertext_len());
        let addend = kernels.on_all_cores(addend.chunks(len), |bytes| key.valid_ciphertext(bytes));
        let addend: Vec<BoxedUint> = addend.into_iter().collect::<Result<_, _>>()?;
        kernels.on_all_cores(sum.chunks_mut(len).zip(addend), |(sum, addend)| {
            let so_far = BoxedUint::from_le_slice_vartime(sum);
            sum.copy_from_slice(&key.add(so_far, addend).to_le_bytes());
        });
        Ok(())
    }

    pub fn decrypt(
        &self,
        key: &PrivateKey,
        sum: &[u8],
        kernels: &Kernels,
    ) -> Result<SecretBytes, Error> {
        let mut words = SecretBytes::zeros(self.scalars + self.vector);
        let jobs = words.chunks_mut(self.key.capacity()).zip(sum.chunks(self.key.ciphertext_len()));
        let outcomes = kernels.on_all_cores(jobs.enumerate(), |(index, (piece, bytes))| {
            kernels.note_progress(bytes.len());
            let ciphertext = self.key.valid_ciphertext(bytes)?;
            key.decrypt_words(&ciphertext, &self.signs(index, piece.len()), piece)
        });
        outcomes.into_iter().collect::<Result<(), Error>>()?;
        words.rotate_left(self.scalars);
        Ok(words)
    }

    /// With the widest words first, none lies in two plaintexts.
    fn scalars_first(&self, words: &[u8]) -> SecretBytes {
        let mut rotated = SecretBytes::copy_of(words);
        rotated.rotate_right(self.scalars);
        rotated
    }

    /// The plaintexts of `words`, from number `first` on.
    fn pack(&self, first: usize, words: &[u8]) -> Vec<Secret> {
        let pieces = words.chunks(self.key.capacity()).zip(first..);
        pieces
            .map(|(piece, index)| self.key.plaintext(piece, &self.signs(index, piece.len())))
            .collect()
    }

    /// The top bit of each word in plaintext number `index`.
    fn signs(&self, index: usize, len: usize) -> Vec<u8> {
        let ends = (index * self.key.capacity() + 1..).take(len);
        let width = |end: usize| {
            let own = self.stretches.partition_point(|stretch| self.scalars + stretch.1 < end);
            if end <= self.scalars { 8 } else { self.stretches[own].0.bytes() }
        };
        ends.map(|end| if end.is_multiple_of(width(end)) { 0x80 } else { 0 }).collect()
    }
}
