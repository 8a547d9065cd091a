//! A buffer for secret vectors.

use std::fmt;
use std::ops::{Deref, DerefMut};

/// Bytes that are wiped when dropped and never printed. `Zeroizing<Vec<u8>>` would wipe them one
/// at a time, which takes longer than masking them.
#[derive(Clone)]
pub struct SecretBytes(Vec<u8>);

impl SecretBytes {
    /// `len` zeros.
    pub fn zeros(len: usize) -> Self {
        // Written here and not left to `calloc`, whose untouched pages would each fault twice
        // when they are added to: once for the read and once for the write.
        let mut bytes = Vec::with_capacity(len);
        bytes.resize(len, std::hint::black_box(0));
        Self(bytes)
    }

    /// Gives the bytes up unwiped, once they are safe to publish.
    pub(crate) fn declassify(mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }
}

impl Deref for SecretBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for SecretBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for SecretBytes {
    fn drop(&mut self) {
        self.0.fill(0);
        zeroize::optimization_barrier(self.0.as_slice());
    }
}

impl fmt::Debug for SecretBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretBytes({} bytes)", self.0.len())
    }
}
