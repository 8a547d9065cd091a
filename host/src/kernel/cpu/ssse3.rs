//! x86-64 without AVX2: the portable kernels, compiled so that ChaCha20's rotations by whole bytes
//! become one shuffle each.

use super::simd::Kernel;

pub fn detected() -> bool {
    is_x86_feature_detected!("ssse3")
}

#[target_feature(enable = "ssse3")]
pub fn run<K: Kernel>(kernel: K) -> K::Output {
    kernel.portable()
}
