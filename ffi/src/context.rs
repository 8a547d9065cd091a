//! Rust state in memory that C owns.
//!
//! A context starts with a tag: its address, mixed with its kind. So a context that was never begun
//! or has been wiped is refused, and so is a copy elsewhere, which could use a mask or a triple
//! twice. One that is copied back cannot be told from the original.

use core::mem::MaybeUninit;

use zeroize::Zeroize;

use crate::pointer;
use crate::result::{HUSHSUM_ERROR_ORDER, Outcome};

/// An array of words, with room for the tag and a `State`.
pub(crate) trait Context: Sized {
    /// It must need no drop but for being wiped.
    type State;
    const KIND: usize;
}

/// The tag's lowest bit is flipped while a call is using the state, and may call back into C.
const BUSY: usize = 1;

#[inline(always)]
fn tag<C: Context>(context: *const C) -> usize {
    context.addr() ^ C::KIND
}

#[inline(always)]
fn state<C: Context>(context: *mut C) -> *mut C::State {
    const {
        assert!(
            align_of::<C>()
                + align_of::<C::State>().saturating_sub(align_of::<C>())
                + size_of::<C::State>()
                <= size_of::<C>()
        )
    };
    let (after_tag, align) = (context.wrapping_byte_add(align_of::<C>()), align_of::<C::State>());
    match align <= align_of::<C>() {
        true => after_tag.cast(),
        false => after_tag.map_addr(|at| at.next_multiple_of(align)).cast(),
    }
}

/// Puts `value` in a context whose pointer has been checked, or cleared.
#[inline(always)]
pub(crate) unsafe fn begin<C: Context>(context: *mut C, value: C::State) -> Outcome {
    // SAFETY: the caller has checked the pointer, and `state` stays within its memory.
    unsafe {
        state(context).write(value);
        context.cast::<usize>().write(tag(context));
    }
    Ok(())
}

/// The state of a context that has begun.
#[inline(always)]
pub(crate) unsafe fn get<'a, C: Context>(context: *const C) -> Outcome<&'a C::State> {
    // SAFETY: the caller vouches for the pointer, and only `begin` writes the tag.
    unsafe {
        expect_tag(context.cast(), align_of::<C>(), C::KIND)?;
        Ok(&*state(context.cast_mut()))
    }
}

/// The same for a state whose parts refer to one another, which a reference to the whole would undo.
#[inline(always)]
pub(crate) unsafe fn parts<C: Context>(context: *mut C) -> Outcome<*mut C::State> {
    // SAFETY: the caller vouches for the pointer.
    unsafe { expect_tag(context.cast(), align_of::<C>(), C::KIND).map(|()| state(context)) }
}

#[inline(never)]
unsafe fn expect_tag(context: *const usize, align: usize, kind: usize) -> Outcome {
    pointer::check_address(context.addr(), align)?;
    // SAFETY: the caller vouches for the pointer.
    if unsafe { *context } == context.addr() ^ kind {
        Ok(())
    } else {
        Err(HUSHSUM_ERROR_ORDER.into())
    }
}

/// Runs `work` on the state of a context that has begun.
#[inline(always)]
pub(crate) unsafe fn with<C: Context, T>(
    context: *mut C,
    work: impl FnOnce(&mut C::State) -> Outcome<T>,
) -> Outcome<T> {
    // SAFETY: as in `get`.
    unsafe {
        get(context)?;
        work(&mut *state(context))
    }
}

/// The same for work that calls back into C.
#[inline(always)]
pub(crate) unsafe fn with_callbacks<C: Context, T>(
    context: *mut C,
    work: impl FnOnce(&mut C::State) -> Outcome<T>,
) -> Outcome<T> {
    // SAFETY: as in `get`; and until the tag is restored, no other call gets at the state.
    unsafe {
        get(context)?;
        context.cast::<usize>().write(tag(context) ^ BUSY);
        let outcome = work(&mut *state(context));
        context.cast::<usize>().write(tag(context));
        outcome
    }
}

/// Wipes a context, unless a call that is using it is calling back.
#[inline(always)]
pub(crate) unsafe fn wipe<C: Context>(context: *mut C) -> Outcome {
    // SAFETY: the caller vouches for the pointer.
    unsafe {
        match expect_tag(context.cast(), align_of::<C>(), C::KIND ^ BUSY) {
            Ok(()) => Err(HUSHSUM_ERROR_ORDER.into()),
            Err(_) => clear(context),
        }
    }
}

/// Wipes a context that may not be initialised.
#[inline(always)]
pub(crate) unsafe fn clear<C: Context>(context: *mut C) -> Outcome {
    // SAFETY: the caller vouches for the pointer, and a context is made of words.
    unsafe { zeroize(context.cast(), align_of::<C>(), size_of::<C>() / size_of::<usize>()) }
}

#[inline(never)]
unsafe fn zeroize(context: *mut MaybeUninit<usize>, align: usize, words: usize) -> Outcome {
    pointer::check_address(context.addr(), align)?;
    // SAFETY: as in `clear`.
    unsafe { core::slice::from_raw_parts_mut(context, words) }.iter_mut().zeroize();
    Ok(())
}
