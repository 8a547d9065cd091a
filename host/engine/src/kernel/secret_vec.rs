//! A buffer for secret vectors.

use std::fmt;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

/// Bytes that are wiped when dropped and never printed. `SecretBytes::zeros(len)` makes them, and they
/// dereference to a slice.
pub type SecretBytes = SecretVec<u8>;

/// Secret words of the 64-bit ring.
pub(crate) type SecretWords = SecretVec<u64>;

/// Numbers that are wiped when dropped and never printed.
/// `Zeroizing<Vec<u8>>` would wipe bytes one at a time, which takes longer than masking them.
pub struct SecretVec<T: Pod>(Vec<T>);

impl<T: Pod> SecretVec<T> {
    /// `len` zeros.
    pub fn zeros(len: usize) -> Self {
        // Written here and not left to `calloc`, whose untouched pages would each fault twice
        // when they are added to: once for the read and once for the write.
        let mut values = Vec::with_capacity(len);
        ask_for_huge_pages(&mut values);
        values.resize(len, std::hint::black_box(T::zeroed()));
        Self(values)
    }

    pub(crate) fn copy_of(source: &[T]) -> Self {
        let mut values = Vec::with_capacity(source.len());
        ask_for_huge_pages(&mut values);
        values.extend_from_slice(source);
        Self(values)
    }

    /// Gives the values up unwiped, once they are safe to publish.
    pub(crate) fn declassify(mut self) -> Vec<T> {
        std::mem::take(&mut self.0)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

impl<T: Pod> Clone for SecretVec<T> {
    fn clone(&self) -> Self {
        Self::copy_of(self)
    }
}

/// Faulting a long vector in by small pages takes longer than masking it, above all in a virtual
/// machine. This is only a hint, so its failure is ignored.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "FFI")]
fn ask_for_huge_pages<T>(values: &mut Vec<T>) {
    const HUGE_PAGE: usize = 2 << 20;
    let spare = values.spare_capacity_mut();
    let skipped = spare.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let len = size_of_val(spare).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        let start = spare.as_mut_ptr().wrapping_byte_add(skipped);
        // SAFETY: the pages lie within the allocation, and this advice changes none of their bytes.
        unsafe { libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages<T>(_: &mut Vec<T>) {}

impl<T: Pod> Deref for SecretVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Pod> DerefMut for SecretVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T: Pod> Drop for SecretVec<T> {
    fn drop(&mut self) {
        self.bytes_mut().fill(0);
        zeroize::optimization_barrier(self.bytes());
    }
}

impl PartialEq for SecretWords {
    fn eq(&self, other: &Self) -> bool {
        subtle::ConstantTimeEq::ct_eq(self.0.as_slice(), &other.0).into()
    }
}

impl Eq for SecretWords {}

impl<T: Pod> fmt::Debug for SecretVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretVec({} bytes)", self.bytes().len())
    }
}
