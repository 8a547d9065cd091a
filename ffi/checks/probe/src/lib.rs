//! For `constant_time.c`: the functions of `hushsum-core` that touch secrets and that no C call
//! reaches, and two planted leaks. Each takes secret words, and keeps its results from the optimiser.

#![cfg_attr(panic = "abort", no_std)]
#![allow(unsafe_code, reason = "FFI")]

mod client;
mod vectors;

use core::convert::Infallible;
use core::hint::black_box;
use core::num::NonZeroU64;

use hushsum_core::dtype::DType;
use hushsum_core::encode::{Encoder, Scale};
use hushsum_core::keys::{PairKey, PublicKey, SecretKey};
use hushsum_core::link::{Answer, News, PACKET_SIZE, Progress, Request};
use hushsum_core::mask::Seed;
use hushsum_core::mpc::{Divisor, Product, Seat, Tape, Triple, Truncation};
use hushsum_core::report::{Binding, Part};
use hushsum_core::ring::{Element, Ring, Word};
use hushsum_core::wire::Digest;
use hushsum_core::{Bound, share};
use rand_core::{TryCryptoRng, TryRng, utils};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};

type Secrets = [u64; 16];

fn bytes<const N: usize>(secrets: &Secrets) -> [u8; N] {
    core::array::from_fn(|i| secrets[i / 8].to_le_bytes()[i % 8])
}

/// Encodes every type, with and without a weight and a dither.
#[unsafe(no_mangle)]
pub extern "C" fn probe_encoder(secrets: &Secrets) {
    for dtype in DType::ALL {
        for (weight, dither) in [(false, false), (false, true), (true, false), (true, true)] {
            let scale = Scale::new(dtype, 0, Bound::new(8.0).unwrap(), 8);
            let encoder = Encoder::new(scale, weight.then_some(secrets[0] as u32));
            for (&bits, &other) in secrets.iter().zip(secrets.iter().rev()) {
                let bits = bits >> (64 - 8 * dtype.bytes());
                black_box(encoder.encode(bits, dither.then_some(other as u32)));
            }
        }
    }
}

/// Ring arithmetic, sharing and the Beaver steps at every width.
#[unsafe(no_mangle)]
pub extern "C" fn probe_rings(secrets: &Secrets) {
    for ring in Ring::ALL {
        let mut vector = bytes::<96>(secrets);
        Seed::from_bytes(bytes(secrets)).add_mask(ring, 1, &mut vector);
        ring.add(&mut vector, &bytes::<96>(secrets));
        ring.negate(&mut vector);
        ring.signed(&vector).for_each(|word| _ = black_box(word));
    }
    elements::<u8>(secrets);
    elements::<u16>(secrets);
    elements::<u32>(secrets);
    elements::<u64>(secrets);
}

fn elements<W: Word>(secrets: &Secrets) {
    let values = secrets.map(|word| Element::<W>::from_signed(word as i64));
    for (&a, &b) in values.iter().zip(values.iter().rev()) {
        let chosen = Element::conditional_select(&a, &b, Choice::from(secrets[1] as u8 & 1));
        black_box((a + b, a - b, a * b, -a, a.signed(), a.ct_eq(&b), chosen));
    }
    let rng = &mut Replay(secrets, 0);
    black_box(share::join(&share::split(values[0], 3, rng).unwrap()).unwrap());

    let (mut tape, seat) = (Tape::new(Seed::random(rng)), Seat::new(0, 2).unwrap());
    let (product, divisor) =
        (Product::Elementwise { len: 2 }, Divisor::new(NonZeroU64::new(10).unwrap()));
    let (words, result) = (&mut [0; 32][..4 * size_of::<W>()], &mut [Element::default(); 2]);
    // What has been opened is public.
    let opened = &[0x9d; 32][..words.len()];
    let triple = Triple::new(tape.draw().unwrap(), seat, product);
    triple.mask(&values[..2], &values[2..4], words).unwrap().combine(opened, &[], result).unwrap();
    let (truncation, half) =
        (Truncation::new(tape.draw().unwrap(), seat, divisor), words.len() / 2);
    truncation
        .mask(result, &mut words[..half])
        .unwrap()
        .combine(&opened[..half], &[], result)
        .unwrap();
    let draws = [tape.draw().unwrap(), tape.draw().unwrap()];
    Triple::<W>::deal(&draws, product, black_box(&mut words[..half])).unwrap();
    Truncation::<W>::deal(&draws, divisor, words).unwrap();
    black_box((words, result));
}

/// An aggregator's keys and tags, with a comparison that fails wherever the secrets say.
#[unsafe(no_mangle)]
pub extern "C" fn probe_aggregator(secrets: &Secrets) {
    let pair = SecretKey::from_bytes(bytes(secrets)).pair_with_device(&PublicKey([9; 32])).unwrap();
    let binding = Binding { task: Digest([1; 32]), round: Digest([2; 32]), nonce: [3; 16] };
    let keys = binding.keys(&pair, 1);
    black_box((keys.vector_seed(), keys.scalar_seed(), keys.admission_tag()));
    let tag = keys.segment_key().one_time(Part::Segment(7)).tag(&bytes::<100>(secrets));
    let mut received = tag.0;
    assert!(tag.verify(&received).is_ok());
    received.iter_mut().zip(bytes::<16>(secrets)).for_each(|(byte, flip)| *byte ^= flip);
    received[15] = !tag.0[15];
    assert!(tag.verify(&received).is_err());
}

/// Answers the request in `packet` as the leader does, and returns the answer's length.
#[unsafe(no_mangle)]
pub extern "C" fn probe_leader(
    pair: &[u8; 32],
    packet: &mut [u8; PACKET_SIZE],
    len: usize,
) -> usize {
    let (pair, request, chunk) =
        (PairKey::from_bytes(*pair), &black_box(*packet)[..len], &mut [5; 100]);
    let answer = match Request::peek(request).unwrap() {
        Request::Frame(frame) => Answer::Progress(Progress { missing: frame.index + 1, held: 0 }),
        _ if Request::verify(request, &pair).is_err() => return 0,
        Request::Poll { .. } => Answer::News(News {
            task: Digest([1; 32]),
            task_len: 1,
            clock: 2,
            poll_after: 3,
            round: None,
        }),
        Request::Burst(burst) => {
            return burst.answer(&pair, &Digest([1; 32]), chunk, packet).unwrap();
        }
        Request::Fetch { digest, offset, .. } => {
            Answer::cipher(&pair, &digest, offset, chunk);
            Answer::Chunk(chunk)
        }
        _ => Answer::Progress(Progress { missing: 0, held: 0 }),
    };
    answer.write(&pair, request, packet).unwrap()
}

/// Must fail the check. Both ways take as many instructions.
#[unsafe(no_mangle)]
pub extern "C" fn probe_planted_branch(secrets: &Secrets) {
    #[inline(never)]
    fn visit<const WAY: u8>() {
        black_box(WAY);
    }
    if secrets[0] & 1 == 0 { visit::<0>() } else { visit::<1>() }
}

/// Must fail the check, though it runs the very same instructions.
#[unsafe(no_mangle)]
pub extern "C" fn probe_planted_look_up(secrets: &Secrets) -> u8 {
    static TABLE: [u8; 4] = [3, 1, 4, 2];
    black_box(&TABLE)[secrets[0] as usize % 4]
}

/// The secrets, as randomness.
struct Replay<'a>(&'a Secrets, usize);

impl TryCryptoRng for Replay<'_> {}

impl TryRng for Replay<'_> {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|word| word as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.1 += 1;
        Ok(self.0[self.1 % 16])
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        safe fn probe_failed() -> !;
    }
    probe_failed()
}

/// A hosted `core` refers to this, though nothing unwinds.
#[cfg(panic = "abort")]
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
