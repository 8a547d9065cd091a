//! For the checks of the C client: a leader with one round, and engines as a chip would have them.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use hushsum_core::keys::{Consent, Credentials, PairKey, PublicKey, Replacement};
use hushsum_core::link::radio::{Stranger, TicketRequest};
use hushsum_core::link::{Answer, News, OpenRound, Progress, Request};
use hushsum_core::report::Reply;
use hushsum_core::wire::Digest;

/// `leader` in `turn.h`.
#[repr(C)]
pub struct Leader {
    keys: [u8; Credentials::LEN],
    /// The first byte of the key that it has in place of that in `keys`; else 0.
    new_key: u8,
    task: *const u8,
    task_len: usize,
    round: *const u8,
    round_len: usize,
    model_len: usize,
    packet_size: usize,
}

/// Every byte of the model.
const MODEL: u8 = 0x3c;

/// Writes the packets that answer a `request`, and returns their length.
///
/// # Safety
///
/// Each pointer has its length.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probe_serve(
    leader: &Leader,
    request: *const u8,
    len: usize,
    packets: &mut [u8; 512],
) -> usize {
    // SAFETY: the caller vouches for them.
    let [request, task, round] =
        [(request, len), (leader.task, leader.task_len), (leader.round, leader.round_len)]
            .map(|(at, len)| unsafe { core::slice::from_raw_parts(at, len) });
    let pair = PairKey::from_bytes(leader.keys[50..82].try_into().unwrap());
    let mut copy =
        |bytes: &[u8]| packets.iter_mut().zip(bytes).map(|(to, from)| *to = *from).count();
    if let Some(request) = TicketRequest::parse(request) {
        return copy(&request.answer(&ticket(leader)));
    }
    let answer = match Request::peek(request).unwrap() {
        _ if leader.new_key != 0 => {
            return copy(&Stranger::answer(request, &PublicKey([leader.new_key; 32])).unwrap());
        }
        Request::Poll { .. } => Answer::News(News {
            task: Digest::of(task),
            task_len: task.len() as u32,
            clock: 2,
            poll_after: 3,
            round: Some(OpenRound {
                number: 5,
                digest: Digest::of(round),
                len: round.len() as u32,
                model_len: leader.model_len as u64,
                seconds_left: 9,
                reply: None,
            }),
        }),
        Request::Burst(burst) => {
            let (mut digest, bytes) =
                (Digest(round[5..37].try_into().unwrap()), &mut [MODEL; 400][..burst.len.into()]);
            for message in [task, round]
                .into_iter()
                .filter(|message| Digest::of(message).prefix() == burst.digest)
            {
                digest = Digest::of(message);
                bytes.copy_from_slice(&message[burst.offset as usize..][..bytes.len()]);
            }
            return burst.answer(&pair, &digest, bytes, packets).unwrap();
        }
        Request::Frame(frame) if !frame.asks => return 0,
        Request::Frame(_) if request.len() < leader.packet_size => Answer::Reply(Reply::Stored),
        Request::Frame(frame) => Answer::Progress(Progress { missing: frame.index + 1, held: 0 }),
        _ => Answer::Progress(Progress { missing: 0, held: 0 }),
    };
    answer.write(&pair, request, packets).unwrap()
}

/// The leader's new pair key is its old one reversed.
fn ticket(leader: &Leader) -> hushsum_core::keys::Ticket {
    let slots = &leader.keys[18..].as_chunks::<32>().0[..2 * usize::from(leader.keys[1])];
    let before = Replacement::digest_of(slots.iter().step_by(2).map(bytemuck::cast_ref));
    let replacement = Replacement { before, index: 0, key: PublicKey([leader.new_key; 32]) };
    let (new, mut joined) =
        (PairKey::from_bytes(core::array::from_fn(|at| slots[1][31 - at])), Consent([0; _]));
    for (index, &pair) in slots.iter().skip(1).step_by(2).enumerate() {
        joined.join(&replacement.consent(&PairKey::from_bytes(pair), (index == 0).then_some(&new)));
    }
    replacement.ticket(&joined.0)
}

#[unsafe(no_mangle)]
extern "C" fn probe_aes(key: &[u8; 32], blocks: &mut [u8; 64]) -> i32 {
    aes::Aes256Enc::new(key.into()).encrypt_blocks(aes::Block::slice_as_chunks_mut(blocks).0);
    0
}

#[unsafe(no_mangle)]
extern "C" fn probe_x25519(product: &mut [u8; 32], secret: &[u8; 32], point: &[u8; 32]) -> i32 {
    *product = x25519_dalek::x25519(*secret, *point);
    0
}
