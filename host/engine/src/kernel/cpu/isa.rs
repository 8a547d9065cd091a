//! The choice of an instruction set at run time.

use std::fmt;

use hushsum_core::mask::Cipher;
use hushsum_core::report::Tag;

use super::encode::Encode;
use super::mask::Mask;
use super::matmul::MatMul;
use super::simd::Kernel;
use super::tag::Tagging;
use crate::kernel::Tally;

/// An instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512Zen,
    #[cfg(target_arch = "x86_64")]
    Avx512Ifma,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2Vaes,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Ssse3,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

impl Isa {
    /// Those that this CPU has, the fastest first. The last is always the portable one.
    pub fn available() -> impl Iterator<Item = Self> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512Zen, super::avx512::zen::detected()),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512Ifma, super::avx512::ifma::detected()),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, super::avx512::detected()),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2Vaes, super::avx2::detected() && is_x86_feature_detected!("vaes")),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, super::avx2::detected()),
            #[cfg(target_arch = "x86_64")]
            (Kind::Ssse3, super::ssse3::detected()),
            #[cfg(target_arch = "aarch64")]
            (Kind::Neon, super::neon::detected()),
            (Kind::Portable, true),
        ];
        kinds.into_iter().filter_map(|(kind, detected)| detected.then_some(Self(kind)))
    }

    pub(crate) fn fastest() -> Self {
        Self::available().next().unwrap_or(Self(Kind::Portable))
    }

    /// Roughly the bytes of ChaCha20 that one core expands in a second.
    pub(crate) fn typical_rate(self) -> f64 {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Zen | Kind::Avx512Ifma | Kind::Avx512 => 8e9,
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2Vaes | Kind::Avx2 => 3e9,
            #[cfg(target_arch = "x86_64")]
            Kind::Ssse3 => 1.2e9,
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => 1.5e9,
            Kind::Portable => 0.7e9,
        }
    }

    #[allow(unsafe_code, reason = "enters code that is compiled for the instruction set")]
    pub(super) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self.0 {
            // SAFETY: `available` makes these kinds only after detecting their features.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Zen | Kind::Avx512Ifma | Kind::Avx512 => unsafe {
                super::avx512::run(kernel)
            },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2Vaes | Kind::Avx2 => unsafe { super::avx2::run(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Kind::Ssse3 => unsafe { super::ssse3::run(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => unsafe { super::neon::run(kernel) },
            Kind::Portable => kernel.portable(),
        }
    }

    /// Instructions for AES win, unless theirs are 128 bits wide and ChaCha20 has 512.
    pub(crate) fn faster_cipher(self) -> Cipher {
        #[cfg(target_arch = "x86_64")]
        if self.0 == Kind::Avx512 {
            return Cipher::ChaCha20;
        }
        if self.aes_kernel().is_some() { Cipher::Aes } else { Cipher::ChaCha20 }
    }

    #[allow(unsafe_code, reason = "names code that is compiled for the instruction set")]
    fn aes_kernel(self) -> Option<unsafe fn(Mask<'_>)> {
        match self.0 {
            Kind::Portable => None,
            #[cfg(target_arch = "x86_64")]
            _ if !is_x86_feature_detected!("aes") => None,
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Zen | Kind::Avx512Ifma if is_x86_feature_detected!("vaes") => {
                Some(super::avx512::aes)
            }
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2Vaes => Some(super::avx2::aes),
            #[cfg(target_arch = "x86_64")]
            Kind::Ssse3 => Some(super::ssse3::aes),
            #[cfg(target_arch = "x86_64")]
            _ => Some(super::ssse3::aes_with_avx),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon => {
                std::arch::is_aarch64_feature_detected!("aes").then_some(super::neon::aes)
            }
        }
    }

    #[allow(unsafe_code, reason = "enters code that is compiled for the instruction set")]
    pub(super) fn mask(self, cipher: Cipher, work: Mask<'_>) {
        match (cipher, self.aes_kernel()) {
            (Cipher::ChaCha20, _) => self.run(work),
            // SAFETY: it was chosen for its features, and AVX-512 includes AVX2.
            (_, Some(kernel)) => unsafe { kernel(work) },
            (_, None) => work.aes_without_simd(),
        }
    }

    /// With 512 bits the general encoder is fast enough.
    #[allow(unsafe_code, reason = "enters code that is compiled for the instruction set")]
    pub(super) fn encode(self, work: Encode<'_>) -> Tally {
        #[cfg(target_arch = "x86_64")]
        if matches!(self.0, Kind::Avx2Vaes | Kind::Avx2) && super::avx2::narrow::suits(&work) {
            // SAFETY: `available` makes these kinds only after detecting their features.
            return unsafe { super::avx2::narrow::run(work) };
        }
        self.run(work)
    }

    #[allow(unsafe_code, reason = "enters code that is compiled for the instruction set")]
    pub(super) fn tag(self, tagging: Tagging<'_>) -> Tag {
        #[cfg(target_arch = "x86_64")]
        if matches!(self.0, Kind::Avx512Zen | Kind::Avx512Ifma) {
            // SAFETY: `available` makes these kinds only after detecting their features.
            return unsafe { super::avx512::ifma::tag(tagging) };
        }
        self.run(tagging)
    }

    #[allow(unsafe_code, reason = "enters code that is compiled for the instruction set")]
    pub(super) fn matmul(self, work: MatMul<'_>) {
        match self.0 {
            // SAFETY: `available` makes these kinds only after detecting their features.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Zen => unsafe { super::avx512::zen::matmul(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Ifma => unsafe { super::avx512::ifma::matmul(work) },
            _ => self.run(work),
        }
    }
}

impl fmt::Display for Isa {
    /// `avx512zen`, `avx512ifma`, `avx512`, `avx2vaes`, `avx2`, `ssse3`, `neon` or `portable`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:?}", self.0).to_lowercase())
    }
}
