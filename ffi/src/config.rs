//! `hushsum_config`

use core::ffi::c_int;
use core::mem::transmute;

use hushsum_core::client::{Config, Spec};
use hushsum_core::engines::{Aes, Sha256};

use crate::keys::hushsum_keys;
use crate::pointer;
use crate::result::Outcome;
use crate::task::{self, hushsum_frozen, hushsum_layout};

/// A model and its task, as `hushsum layout --c` writes them.
#[repr(C)]
#[allow(missing_docs, reason = "nobody writes one by hand")]
pub struct hushsum_spec {
    pub layout: *const hushsum_layout,
    pub names: *const u8,
    pub names_size: usize,
    pub task: *const u8,
    pub task_size: usize,
}

/// The chip's own AES-256: encrypts four `blocks` of 16 bytes in place, each by itself (ECB), and returns 0.
pub type hushsum_aes_fn = Option<unsafe extern "C" fn(key: *const u8, blocks: *mut u8) -> c_int>;

/// The chip's own SHA-256: hashes `size` more `bytes`, and returns 0. Unless `digest` is null, it then writes that
/// and starts afresh. Nothing else may use the engine between two `HUSHSUM_MODEL` events.
pub type hushsum_sha256_fn =
    Option<unsafe extern "C" fn(bytes: *const u8, size: usize, digest: *mut u8) -> c_int>;

/// How a device takes part. Only the first three fields are needed.
#[repr(C)]
pub struct hushsum_config {
    /// The client keeps a copy of them.
    pub keys: *const hushsum_keys,
    /// What it trains. The client refers to the tables in this from then on.
    pub spec: *const hushsum_spec,
    /// The longest packet in either direction, from 51 bytes.
    pub packet_size: u16,
    /// The most packets that it can receive in a row, up to 32; 0 for as many as the arena holds.
    pub burst: u8,
    /// With 1 it takes the model as `HUSHSUM_PIECE` events, to convert it or write it to flash. It then gets every
    /// model in full.
    pub in_pieces: u8,
    /// Any number that differs from boot to boot, such as a random one or a count. It need not be secret. Without
    /// it, whoever has recorded the link can play an old round back after a reboot.
    pub boot: u32,
    /// All frozen tensors, in any order, if the task was made with `--freeze`.
    pub frozen: *const hushsum_frozen,
    /// Their number.
    pub frozen_count: usize,
    /// For the masks, in a task that allows AES.
    pub aes: hushsum_aes_fn,
    /// For the model's digest and the packets' tags.
    pub sha256: hushsum_sha256_fn,
}

impl hushsum_config {
    #[inline(never)]
    pub(crate) unsafe fn read(&self) -> Outcome<Config<'static>> {
        // SAFETY: the caller vouches for its pointers and its engines, whose pointers are passed as references are.
        unsafe {
            let given = pointer::one(self.spec)?;
            let spec = Spec {
                layout: task::layout(given.layout)?,
                names: pointer::array(given.names, given.names_size)?,
                task: pointer::array(given.task, given.task_size)?,
            };
            let mut config = Config::new(spec, self.packet_size);
            if self.burst != 0 {
                config.burst = self.burst;
            }
            config.in_pieces = self.in_pieces != 0;
            config.boot = u128::from(self.boot).to_le_bytes();
            config.frozen = task::frozen(self.frozen, self.frozen_count)?;
            config.engines.aes = transmute::<hushsum_aes_fn, Option<Aes>>(self.aes);
            config.engines.sha256 = transmute::<hushsum_sha256_fn, Option<Sha256>>(self.sha256);
            Ok(config)
        }
    }
}
