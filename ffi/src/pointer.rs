//! From C's pointers to Rust's references. Each function needs a pointer that is null or valid.

use core::ffi::c_char;
use core::ptr::NonNull;

use crate::result::{HUSHSUM_ERROR_LENGTH, HUSHSUM_ERROR_POINTER, Outcome};

#[inline(always)]
pub fn check<T>(pointer: *const T) -> Outcome {
    check_address(pointer.addr(), align_of::<T>())
}

#[inline(always)]
pub fn check_address(address: usize, align: usize) -> Outcome {
    if address == 0 || address & (align - 1) != 0 {
        Err(HUSHSUM_ERROR_POINTER.into())
    } else {
        Ok(())
    }
}

#[inline(always)]
pub unsafe fn one<'a, T>(pointer: *const T) -> Outcome<&'a T> {
    // SAFETY: it is not null, so the caller vouches for it.
    check(pointer).map(|()| unsafe { &*pointer })
}

/// A place for a result, which may not be initialised.
#[inline(always)]
pub unsafe fn output<'a, T>(pointer: *mut T) -> Outcome<&'a mut core::mem::MaybeUninit<T>> {
    // SAFETY: as above.
    check(pointer).map(|()| unsafe { &mut *pointer.cast() })
}

/// An empty array may be null.
#[inline(always)]
pub unsafe fn array<'a, T>(pointer: *const T, len: usize) -> Outcome<&'a [T]> {
    // SAFETY: as above.
    Ok(unsafe { core::slice::from_raw_parts(start(pointer.cast_mut(), len)?, len) })
}

#[inline(always)]
pub unsafe fn array_mut<'a, T>(pointer: *mut T, len: usize) -> Outcome<&'a mut [T]> {
    // SAFETY: as above.
    Ok(unsafe { core::slice::from_raw_parts_mut(start(pointer, len)?, len) })
}

/// A C string's bytes.
#[inline(never)]
pub unsafe fn text<'a>(pointer: *const c_char) -> Outcome<&'a [u8]> {
    check(pointer)?;
    // SAFETY: as above. A plain read would become a call to `strlen`, which firmware may lack.
    unsafe {
        let len = (0..usize::MAX).take_while(|&at| pointer.add(at).read_volatile() != 0).count();
        Ok(core::slice::from_raw_parts(pointer.cast(), len))
    }
}

#[inline(always)]
fn start<T>(pointer: *mut T, len: usize) -> Outcome<*mut T> {
    check_array(pointer.addr(), align_of::<T>(), len, isize::MAX as usize / size_of::<T>())?;
    // With a length, it is not null.
    Ok(NonNull::new(pointer).filter(|_| len != 0).unwrap_or(NonNull::dangling()).as_ptr())
}

#[inline(never)]
fn check_array(address: usize, align: usize, len: usize, most: usize) -> Outcome {
    match len {
        0 => Ok(()),
        // Most likely a negative number.
        _ if len > most => Err(HUSHSUM_ERROR_LENGTH.into()),
        _ => check_address(address, align),
    }
}
