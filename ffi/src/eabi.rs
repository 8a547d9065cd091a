//! The helpers that the compiler calls on Arm, a kilobyte smaller than Rust's own. `archive.sh` makes
//! them local, so they serve this library alone. The accesses are volatile, or the compiler would
//! turn each loop into a call to itself.

use core::mem::MaybeUninit;

#[inline(always)]
unsafe fn copy<T>(to: *mut MaybeUninit<T>, from: *const MaybeUninit<T>, mut count: usize) {
    while count != 0 {
        count -= 1;
        // SAFETY: the compiler asks only for valid memory, aligned as the helper's name says.
        unsafe { to.add(count).write_volatile(from.add(count).read_volatile()) };
    }
}

#[inline(always)]
unsafe fn clear<T: Default>(to: *mut T, mut count: usize) {
    while count != 0 {
        count -= 1;
        // SAFETY: as above.
        unsafe { to.add(count).write_volatile(T::default()) };
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "aapcs" fn __aeabi_memcpy(to: *mut u8, from: *const u8, size: usize) {
    // SAFETY: as above.
    unsafe { copy::<u8>(to.cast(), from.cast(), size) }
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "aapcs" fn __aeabi_memcpy4(to: *mut u8, from: *const u8, size: usize) {
    // SAFETY: as above.
    unsafe {
        copy::<u32>(to.cast(), from.cast(), size / 4);
        __aeabi_memcpy(to.add(size & !3), from.add(size & !3), size % 4);
    }
}

#[unsafe(no_mangle)]
unsafe extern "aapcs" fn __aeabi_memcpy8(to: *mut u8, from: *const u8, size: usize) {
    // SAFETY: as above.
    unsafe { __aeabi_memcpy4(to, from, size) }
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "aapcs" fn __aeabi_memclr(to: *mut u8, size: usize) {
    // SAFETY: as above.
    unsafe { clear(to, size) }
}

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "aapcs" fn __aeabi_memclr4(to: *mut u8, size: usize) {
    // SAFETY: as above.
    unsafe {
        clear::<u32>(to.cast(), size / 4);
        __aeabi_memclr(to.add(size & !3), size % 4);
    }
}

#[unsafe(no_mangle)]
unsafe extern "aapcs" fn __aeabi_memclr8(to: *mut u8, size: usize) {
    // SAFETY: as above.
    unsafe { __aeabi_memclr4(to, size) }
}

// Cortex-M0 has no long multiplication, and Poly1305 calls this 25 times for every 16 bytes. It is
// `r1:r0 * r3:r2`, from the 16-bit halves of r0 and r2, without a branch.
#[cfg(not(target_has_atomic = "32"))]
core::arch::global_asm!(
    ".section .text.__aeabi_lmul, \"ax\", %progbits",
    ".global __aeabi_lmul",
    ".thumb_func",
    "__aeabi_lmul:",
    "muls r1, r2, r1",
    "muls r3, r0, r3",
    "adds r1, r1, r3", // The cross terms, which reach the high word only.
    "push {{r4, r5, lr}}",
    "lsrs r3, r0, #16",
    "lsrs r4, r2, #16",
    "uxth r0, r0",
    "uxth r2, r2",
    "movs r5, r3",
    "muls r5, r4, r5", // high * high
    "adds r1, r1, r5",
    "muls r3, r2, r3", // high * low
    "muls r4, r0, r4", // low * high
    "muls r0, r2, r0", // low * low
    "lsls r2, r3, #16",
    "lsrs r3, r3, #16",
    "adds r0, r0, r2",
    "adcs r1, r3",
    "lsls r2, r4, #16",
    "lsrs r4, r4, #16",
    "adds r0, r0, r2",
    "adcs r1, r4",
    "pop {{r4, r5, pc}}",
    ".size __aeabi_lmul, . - __aeabi_lmul",
    ".text",
);
