//! The `memcmp` that the compiler calls on a microcontroller, a fifth the size of Rust's own. `archive.sh` makes
//! it local.

#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, size: usize) -> i32 {
    // SAFETY: the compiler asks only for valid memory. Plain reads could become a call to this very function.
    let difference =
        |at| unsafe { i32::from(a.add(at).read_volatile()) - i32::from(b.add(at).read_volatile()) };
    (0..size).map(difference).find(|&difference| difference != 0).unwrap_or(0)
}
