//! `hushsum_patch`

use core::ffi::c_void;

use hushsum_core::patch::{Download, Patcher, Patches};
use hushsum_core::wire::Digest;

use crate::context::{self, Context};
use crate::hash::hushsum_digest;
use crate::pointer;
use crate::result::{hushsum_result, run};

/// A patch that the leader has.
#[repr(C)]
pub struct hushsum_download {
    /// What it is fetched by.
    pub digest: hushsum_digest,
    /// Its bytes.
    pub size: u64,
    /// 1 if it starts from the model that the device holds.
    pub is_difference: u8,
}

/// The context that turns a patch into a round's model.
#[repr(C)]
pub struct hushsum_patch {
    opaque: [usize; 12],
}

impl Context for hushsum_patch {
    type State = Patcher<'static>;
    const KIND: usize = 0x4853_7061;
}

/// Finds the shortest patch that gives the model of a round, from that round's `bytes`. `held` is the digest of the
/// model that the device has, or zeros. The size is 0 if the round has none, and the model itself must be fetched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_patch_find(
    bytes: *const u8,
    size: usize,
    held: *const hushsum_digest,
    patch: *mut hushsum_download,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        let (output, held) = (pointer::output(patch)?, pointer::one(held)?.as_core());
        let none = (Download { digest: Digest([0; _]), len: 0 }, false);
        let (patch, is_difference) = Patches::of(pointer::array(bytes, size)?)
            .map_or(none, |patches| patches.shortest(Some(held)));
        output.write(hushsum_download {
            digest: patch.digest.into(),
            size: patch.len,
            is_difference: is_difference.into(),
        });
        Ok(())
    })
}

/// Begins to apply the patch that was `found` to the `size` bytes of the `model`, in place. The context refers to them
/// until it is finished. Hash the model afterwards, as if it had been fetched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_patch_begin(
    patch: *mut hushsum_patch,
    found: *const hushsum_download,
    model: *mut c_void,
    size: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers, for as long as it uses the context.
    run(|| unsafe {
        context::clear(patch)?;
        let is_difference = pointer::one(found)?.is_difference != 0;
        context::begin(patch, Patcher::new(pointer::array_mut(model.cast(), size)?, is_difference))
    })
}

/// Applies the patch's next `size` bytes, which must not lie in the model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_patch_push(
    patch: *mut hushsum_patch,
    bytes: *const c_void,
    size: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers.
    run(|| unsafe {
        context::with(patch, |patcher| Ok(patcher.push(pointer::array(bytes.cast(), size)?)?))
    })
}

/// Ends the context, and fails unless the whole patch has been pushed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_patch_finish(patch: *mut hushsum_patch) -> hushsum_result {
    // SAFETY: the caller vouches for its pointer.
    run(|| unsafe {
        let outcome = context::with(patch, |patcher| Ok(patcher.finish()?));
        context::clear(patch).and(outcome)
    })
}
