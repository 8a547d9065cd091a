//! `hushsum_keys`

use core::ffi::c_int;
use core::mem::transmute;

use hushsum_core::engines::X25519;
use hushsum_core::keys::{Credentials, PublicKey, SecretKey};

use crate::pointer;
use crate::result::{HUSHSUM_ERROR_POINTER, Outcome, hushsum_result, run};

/// A device's id, and its pair key with each aggregator. This is secret. It is plain bytes, as
/// `hushsum provision` writes them, and may lie in flash.
#[repr(C)]
pub struct hushsum_keys {
    #[allow(missing_docs, reason = "the name says it")]
    pub bytes: [u8; 278],
}

/// An X25519 key, secret or public.
#[repr(C)]
pub struct hushsum_x25519_key {
    #[allow(missing_docs, reason = "the name says it")]
    pub bytes: [u8; 32],
}

/// Derives `keys` on the device, from a `secret` of true random bytes and the public keys of 2 to 4
/// aggregators, the leader first. `public_key` is for their rosters. Only this call links X25519.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_keys_derive(
    keys: *mut hushsum_keys,
    public_key: *mut hushsum_x25519_key,
    secret: *const hushsum_x25519_key,
    aggregators: *const hushsum_x25519_key,
    count: usize,
) -> hushsum_result {
    // SAFETY: the caller vouches for its pointers, and either kind of key is 32 bytes.
    run(|| unsafe {
        let (keys, public_key) = (pointer::output(keys)?, pointer::output(public_key)?);
        let aggregators = pointer::array(aggregators.cast::<PublicKey>(), count)?;
        let secret = SecretKey::from_bytes(pointer::one(secret)?.bytes);
        keys.write(hushsum_keys { bytes: *secret.credentials(aggregators)?.expose() });
        public_key.write(hushsum_x25519_key { bytes: secret.public().0 });
        Ok(())
    })
}

/// The chip's own X25519: writes the 32 bytes of `secret` times `point` as in RFC 7748, and returns 0.
pub type hushsum_x25519_fn =
    Option<unsafe extern "C" fn(product: *mut u8, secret: *const u8, point: *const u8) -> c_int>;

/// The same on an `engine`, which must first give a known answer. This links no curve code.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hushsum_keys_derive_on(
    engine: hushsum_x25519_fn,
    keys: *mut hushsum_keys,
    public_key: *mut hushsum_x25519_key,
    secret: *const hushsum_x25519_key,
    aggregators: *const hushsum_x25519_key,
    count: usize,
) -> hushsum_result {
    // SAFETY: as above; and the caller vouches for the engine, whose pointers are passed as references are.
    run(|| unsafe {
        let (keys, public_key) = (pointer::output(keys)?, pointer::output(public_key)?);
        let engine =
            transmute::<hushsum_x25519_fn, Option<X25519>>(engine).ok_or(HUSHSUM_ERROR_POINTER)?;
        let aggregators = pointer::array(aggregators.cast::<PublicKey>(), count)?;
        let (derived, public) =
            Credentials::derive_on(engine, &pointer::one(secret)?.bytes, aggregators)?;
        keys.write(hushsum_keys { bytes: *derived.expose() });
        public_key.write(hushsum_x25519_key { bytes: public.0 });
        Ok(())
    })
}

/// A poll, a task and a report each check them for themselves.
#[inline(always)]
pub(crate) unsafe fn credentials<'a>(keys: *const hushsum_keys) -> Outcome<&'a Credentials> {
    const { assert!(size_of::<hushsum_keys>() == Credentials::LEN && align_of::<Credentials>() == 1) };
    // SAFETY: the caller vouches for the pointer. `Credentials` are laid out as they are stored,
    // in bytes that may have any value.
    unsafe { pointer::one(keys.cast()) }
}
