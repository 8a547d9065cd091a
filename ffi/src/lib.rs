//! The C API of hushsum. `include/hushsum.h` is generated from this crate, one module for each C
//! type, and `docs/firmware.md` is its guide.
//!
//! # Safety
//!
//! Every function asks the same of its caller, which the top of the header spells out: a pointer is
//! null or points to as much as its type and length say, and an output overlaps nothing else.

#![cfg_attr(any(target_os = "none", feature = "standalone"), no_std)]
#![allow(unsafe_code, reason = "FFI")]
#![allow(non_camel_case_types, reason = "the names are those of C")]
#![allow(clippy::missing_safety_doc, reason = "it is the same for all, and stands above")]
#![deny(clippy::float_arithmetic)]

mod client;
#[cfg(target_os = "none")]
mod compare;
mod config;
mod context;
mod dealer;
#[cfg(all(target_arch = "arm", target_os = "none"))]
mod eabi;
mod errand;
mod event;
mod hash;
mod keys;
mod link;
mod measure;
mod nonce;
mod party;
mod patch;
mod pointer;
mod release;
mod report;
mod result;
mod round;
mod share;
mod task;
mod timer;

pub use self::client::*;
pub use self::config::*;
pub use self::dealer::*;
pub use self::event::*;
pub use self::hash::*;
pub use self::keys::*;
pub use self::link::*;
pub use self::measure::*;
pub use self::nonce::*;
pub use self::party::*;
pub use self::patch::*;
pub use self::release::*;
pub use self::report::*;
pub use self::result::*;
pub use self::round::*;
pub use self::share::*;
pub use self::task::*;
pub use self::timer::*;

const _: () = assert!(cfg!(target_endian = "little"), "words are passed as they are on the wire");

/// No input leads here: `checks/library.py` says how CI shows that.
#[cfg(any(target_os = "none", feature = "standalone"))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    #[cfg(feature = "panic-symbol")]
    {
        unsafe extern "C" {
            safe fn a_panic_is_possible();
        }
        a_panic_is_possible();
    }
    loop {}
}
