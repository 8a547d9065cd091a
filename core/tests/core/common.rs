//! A small valid task, for tests to vary.

use hushsum_core::Bound;
use hushsum_core::encode::Rounding;
use hushsum_core::keys::{PublicKey, SecretKey};
use hushsum_core::ring::Ring;
use hushsum_core::round::RoundFields;
use hushsum_core::task::{Metric, Scheme, TaskFields, UpdateKind};
use hushsum_core::wire::{self, Digest};

pub const LAYOUT: Digest = Digest([3; 32]);
pub const MODEL: Digest = Digest([4; 32]);

pub fn aggregator(index: u8) -> SecretKey {
    SecretKey::from_bytes([10 + index; 32])
}

pub fn aggregators(indices: impl IntoIterator<Item = u8>) -> &'static [PublicKey] {
    Vec::from_iter(indices.into_iter().map(|index| aggregator(index).public())).leak()
}

pub fn metrics(names: &[&str], bound: f32) -> &'static [u8] {
    let bound = Bound::new(bound).unwrap();
    Vec::from_iter(
        names.iter().flat_map(|name| bytes(&Metric { name: name.as_bytes(), bound }).split_off(1)),
    )
    .leak()
}

/// For three tensors, with prescales 0, 1 and -2.
pub fn task_fields() -> TaskFields<'static> {
    TaskFields {
        salt: &[1; 16],
        scheme: Scheme::Shares,
        aggregators: aggregators(0..2),
        collector: Box::leak(SecretKey::from_bytes([2; 32]).public().into()),
        layout: &LAYOUT,
        update: UpdateKind::Delta,
        ring: Ring::Z32,
        frac_bits: 4,
        clip: Bound::new(8.0).unwrap(),
        rounding: Rounding::Nearest,
        min_devices: 2,
        max_devices: 10,
        max_weight: 0,
        norm_bound: 0,
        metrics: Default::default(),
        prescales: &[0, 0, 1, 0, 0xfe, 0xff],
        extensions: &[],
    }
}

pub fn round_fields() -> RoundFields<'static> {
    RoundFields {
        number: 7,
        model: &MODEL,
        shift: 0,
        settings: Default::default(),
        extensions: &[],
    }
}

pub fn bytes(message: &impl serde::Serialize) -> Vec<u8> {
    wire::encode(message, &mut [0; 1024]).unwrap().to_vec()
}

/// Checks that `value` holds `secret`, and that the place where it lay does not once it is dropped.
/// The kernel reads that place, since safe Rust may not.
#[cfg(target_os = "linux")]
#[track_caller]
pub fn assert_wiped<T>(value: T, secret: &[u8]) {
    use std::os::unix::fs::FileExt;
    let (memory, mut place) = (std::fs::File::open("/proc/self/mem").unwrap(), vec![value]);
    let address = std::hint::black_box(&mut place).as_ptr().addr() as u64;
    let holds = || {
        let mut bytes = vec![0; size_of::<T>()];
        memory.read_exact_at(&mut bytes, address).unwrap();
        bytes.windows(secret.len()).any(|bytes| bytes == secret)
    };
    assert!(holds());
    place.clear();
    assert!(!holds());
}
