//! `hushsum_hash`

use hushsum_core::wire::{Digest, Hasher};

use crate::context::{self, Context};
use crate::pointer;
use crate::result::{hushsum_result, run};

/// A SHA-256 digest.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct hushsum_digest {
    #[allow(missing_docs, reason = "the name says it")]
    pub bytes: [u8; 32],
}

impl hushsum_digest {
    pub(crate) fn as_core(&self) -> &Digest {
        // SAFETY: either is laid out as its 32 bytes.
        unsafe { &*core::ptr::from_ref(self).cast() }
    }
}

impl From<Digest> for hushsum_digest {
    fn from(Digest(bytes): Digest) -> Self {
        Self { bytes }
    }
}

/// The context that hashes a model in pieces.
#[repr(C)]
pub struct hushsum_hash {
    opaque: [u64; 15],
}

impl Context for hushsum_hash {
    type State = Hasher;
    const KIND: usize = 0x4853_6861;
}

/// Starts on a model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_hash_begin(hash: *mut hushsum_hash) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe { pointer::check(hash).and_then(|()| context::begin(hash, Hasher::new())) })
}

/// Takes its next `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_hash_push(
    hash: *mut hushsum_hash,
    bytes: *const core::ffi::c_void,
    size: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        context::with(hash, |hasher| {
            pointer::array(bytes.cast(), size).map(|bytes| hasher.update(bytes))
        })
    })
}

/// Writes the digest, and wipes the context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_hash_finish(
    hash: *mut hushsum_hash,
    digest: *mut hushsum_digest,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        let digest = pointer::output(digest)?;
        context::with(hash, |hasher| {
            hasher.finish_into(&mut digest.write(hushsum_digest { bytes: [0; _] }).bytes);
            Ok(())
        })?;
        context::clear(hash)
    })
}
