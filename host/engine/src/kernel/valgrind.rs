//! For tests under Valgrind, with every secret marked as undefined: it then reports any branch or address
//! that depends on one. Its count is one for all threads, so these tests must take turns.

const RUNNING_ON_VALGRIND: u64 = 0x1001;
const COUNT_ERRORS: u64 = 0x1201;
const MAKE_MEM_UNDEFINED: u64 = 0x4d43_0001;

/// A client request; 0 without Valgrind.
fn ask_valgrind(request: u64, [first, second]: [u64; 2]) -> u64 {
    let (arguments, mut answer) = ([request, first, second, 0, 0, 0], 0);
    // SAFETY: the rotations add up to 128 bits, so a real CPU does nothing.
    #[allow(unsafe_code, reason = "FFI: the instructions by which Valgrind is called")]
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(),
            inout("rdx") answer,
        );
    }
    answer
}

pub fn expect_valgrind() {
    assert_ne!(ask_valgrind(RUNNING_ON_VALGRIND, [0; 2]), 0);
}

pub fn mark_secret<T>(values: &mut [T]) {
    ask_valgrind(MAKE_MEM_UNDEFINED, [values.as_mut_ptr() as u64, size_of_val(values) as u64]);
}

pub fn secret<T: Clone>(value: T, len: usize) -> Vec<T> {
    let mut values = vec![value; len];
    mark_secret(&mut values);
    values
}

pub fn errors_in(work: impl FnOnce()) -> u64 {
    let before = ask_valgrind(COUNT_ERRORS, [0; 2]);
    work();
    ask_valgrind(COUNT_ERRORS, [0; 2]) - before
}
