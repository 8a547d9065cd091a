//! Every decoder gets the same bytes. What one accepts must encode to those very bytes.

#![no_main]

use hushsum_core::keys::{Credentials, PairKey};
use hushsum_core::link::{Answer, Request, radio};
use hushsum_core::patch::Patches;
use hushsum_core::report::{Header, Tag};
use hushsum_core::round::{Round, RoundFields};
use hushsum_core::task::{Task, TaskFields};
use hushsum_core::{mpc, wire};
use hushsum_engine::mpc::Record;
use hushsum_engine::mpc::norm::{Deal, Order};
use hushsum_engine::round::committee::Node;
use hushsum_engine::round::message::{
    MemberList, Members, Message, Nonces, Opening, Proposal, Reveal, SealedShare, Verdicts,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let decoders: [(_, Decoder); _] = [
        ("task", task),
        ("task file", |bytes| {
            Some(hushsum_engine::round::Task::from_file_bytes(bytes).ok()?.to_file_bytes())
        }),
        ("round", round),
        ("header", header),
        ("request", request),
        ("answer", answer),
        ("patches", |bytes| Patches::parse(bytes).ok().map(hushsum_engine::round::patch_bytes)),
        ("keys", |bytes| Some(Credentials::from_bytes(bytes).ok()?.expose().into())),
        ("members", between_servers::<Members>),
        ("verdicts", between_servers::<Verdicts>),
        ("member list", between_servers::<MemberList>),
        ("sealed share", between_servers::<SealedShare>),
        ("proposal", between_servers::<Proposal>),
        ("nonces", between_servers::<Nonces>),
        ("order", between_servers::<Order>),
        ("deal", between_servers::<Deal>),
        ("opening", between_servers::<Opening>),
        ("reveal", between_servers::<Reveal>),
        ("session", |bytes| Some(encode(&wire::decode::<mpc::Message<'_>>(bytes).ok()?, bytes))),
        ("client", hushsum_engine::fuzzing::client_message),
        ("orders", hushsum_engine::fuzzing::orders),
        ("record", |bytes| Some(Record::from_bytes(bytes).ok()?.to_bytes())),
    ];
    // What a node of a committee is sent, and what it keeps.
    let answer = || Ok(Default::default());
    _ = Node::from_bytes(bytes).unwrap_or_default().reply(bytes, 3, &Default::default(), answer);
    for (name, decode) in decoders {
        assert!(decode(bytes).is_none_or(|again| again == bytes), "{name}");
    }
});

type Decoder = fn(&[u8]) -> Option<Vec<u8>>;

fn encode(message: &impl serde::Serialize, bytes: &[u8]) -> Vec<u8> {
    wire::encode(message, &mut bytes.to_vec()).unwrap().into()
}

fn between_servers<M: Message>(bytes: &[u8]) -> Option<Vec<u8>> {
    Some(M::from_bytes(bytes).ok()?.to_bytes())
}

/// A device reads this by hand, and postcard writes it.
fn task(bytes: &[u8]) -> Option<Vec<u8>> {
    let task = Task::parse(bytes).ok()?;
    let fields: &TaskFields<'_> = task.fields();
    assert_eq!(task.scalars(), usize::from(task.has_weights()) + task.metrics().count());
    // The promise of every task, worked out in floats.
    let largest = f64::from(fields.clip.get()) * f64::from(fields.max_weight.max(1));
    let worst = largest.log2() + f64::from(fields.frac_bits) + f64::from(fields.max_devices).log2();
    assert!(worst < f64::from(fields.ring.bits() - 1) + 1e-9);
    Some(encode(fields, bytes))
}

fn round(bytes: &[u8]) -> Option<Vec<u8>> {
    let (round, settings, brief) = Round::parse_with_brief(bytes).ok()?;
    let written = postcard::to_allocvec(&brief).unwrap();
    assert!(!round.has_brief() || bytes.windows(written.len()).any(|part| part == written));
    // A round does not keep its extensions, so they are taken from the bytes.
    let extensions: &[u8] = postcard::from_bytes(&bytes[39 + settings.len()..]).unwrap();
    let (number, model, shift) = (round.number(), &round.model(), round.shift());
    Some(encode(&RoundFields { number, model, shift, settings, extensions }, bytes))
}

fn header(bytes: &[u8]) -> Option<Vec<u8>> {
    let Header { task, device, round, round_digest, nonce, segment_size, clock, .. } =
        Header::peek(bytes).ok()?;
    let numbers = (round.to_le_bytes(), segment_size.to_le_bytes(), clock.to_le_bytes());
    let fields = (task, device, numbers.0, round_digest, nonce, numbers.1, numbers.2);
    Some([&encode(&fields, bytes), &bytes[Header::LEN - Tag::LEN..]].concat())
}

fn request(bytes: &[u8]) -> Option<Vec<u8>> {
    let (request, pair) = (Request::peek(bytes).ok()?, PairKey::from_bytes([1; 32]));
    let mut again = vec![0; bytes.len()];
    if radio::packet_size(bytes).is_some() {
        // Its polls and frames would be written in the other form.
        matches!(request, Request::Burst(_) | Request::Open(_)).then_some(())?;
        assert_eq!(request.write(&pair, &mut again), Ok(bytes.len()));
        assert_eq!(Request::verify(bytes, &pair).is_ok(), again == bytes);
        return Some([&again[..bytes.len() - 8], &bytes[bytes.len() - 8..]].concat());
    }
    assert_eq!(request.write(&pair, &mut again), Ok(bytes.len()));
    if matches!(request, Request::Frame(_)) {
        return Some(again);
    }
    assert_eq!(Request::verify(&again, &pair), Ok(()));
    assert_eq!(Request::verify(bytes, &pair).is_ok(), again == bytes);
    Some(with_tag_of(again, bytes))
}

fn answer(bytes: &[u8]) -> Option<Vec<u8>> {
    let answer = Answer::peek(bytes).ok().filter(|_| bytes[0] == wire::VERSION)?;
    let mut again = vec![0; bytes.len()];
    assert_eq!(answer.write(&PairKey::from_bytes([1; 32]), bytes, &mut again), Ok(bytes.len()));
    Some(with_tag_of(again, bytes))
}

fn with_tag_of(packet: Vec<u8>, other: &[u8]) -> Vec<u8> {
    let end = packet.len() - Tag::LEN;
    [&packet[..end], &other[end..]].concat()
}
