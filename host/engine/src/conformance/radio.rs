//! A device's errands in radio packets.

use hushsum_core::link::radio::{Fetch, Poll, Radio, Upload};
use hushsum_core::link::{Answer, Exchange};
use hushsum_core::report::Nonce;
use hushsum_core::wire::Digest;
use serde::Deserialize;
use serde_json::json;

use super::device::{Given, OnDevice, describe};
use super::forms::{Hex, Key, Outcome, name_of};

#[derive(Deserialize)]
pub struct Polling {
    packet_size: u16,
    latest: u8,
    nonce: Hex<Nonce>,
    answers: Vec<Hex>,
}

pub fn poll(case: OnDevice<Polling>) -> Outcome {
    case.run(|credentials, layout, Polling { packet_size, latest, nonce, answers }| {
        let poll = Poll::new(credentials, &layout, Radio::new(*packet_size, 1)?, &mut Given(nonce.0))?;
        let mut poll = if *latest == 0 { poll } else { poll.for_latest() };
        let (request, reply) = ask(&mut poll, *packet_size, answers)?;
        Ok(json!({ "request": request, "reply": reply, "news": poll.news().as_ref().map(describe) }))
    })
}

#[derive(Deserialize)]
pub struct Fetching {
    packet_size: u16,
    burst: u8,
    nonce: Hex<Nonce>,
    digest: Key,
    offset: Hex<[u8; 8]>,
    len: usize,
    answers: Vec<Hex>,
}

pub fn fetch(case: OnDevice<Fetching>) -> Outcome {
    case.run(|credentials, layout, Fetching { packet_size, burst, nonce, digest, offset, len, answers }| {
        let (radio, mut bytes) = (Radio::new(*packet_size, *burst)?, vec![0; *len]);
        let caller = Poll::new(credentials, &layout, radio, &mut Given(nonce.0))?.caller();
        let mut fetch = Fetch::new(caller, radio, Digest(digest.0), u64::from_le_bytes(offset.0), &mut bytes);
        let (request, reply) = ask(&mut fetch, *packet_size, answers)?;
        fetch.timeout()?;
        let (again, filled) = (next(&mut fetch, *packet_size)?, len - fetch.lacking());
        Ok(json!({ "request": request, "reply": reply, "bytes": hex::encode(&bytes[..filled]), "again": again }))
    })
}

#[derive(Deserialize)]
pub struct Uploading {
    packet_size: u16,
    report: Hex,
    answer: Hex,
}

pub fn upload(case: OnDevice<Uploading>) -> Outcome {
    case.run(|credentials, _, Uploading { packet_size, report, answer }| {
        let window = &mut vec![0; 32 * usize::from(*packet_size)];
        let mut upload = Upload::new(credentials, Radio::new(*packet_size, 1)?, window)?;
        upload.write(report)?;
        upload.end();
        let (open, mut reply) = ask(&mut upload, *packet_size, std::slice::from_ref(answer))?;
        if let Answer::Reply(said) = Answer::peek(answer)? {
            reply = Some(name_of(said));
        }
        let frames = std::iter::from_fn(|| next(&mut upload, *packet_size).transpose());
        Ok(json!({ "open": open, "reply": reply, "frames": frames.collect::<Outcome<Vec<_>>>()? }))
    })
}

/// Returns the first request, and the reply if the `answers` end in a refusal.
fn ask(
    exchange: &mut dyn Exchange,
    size: u16,
    answers: &[Hex],
) -> Outcome<(Option<String>, Option<String>)> {
    let request = next(exchange, size)?;
    answers.iter().try_for_each(|answer| exchange.receive(answer))?;
    Ok((request, exchange.outcome().and_then(Result::err).map(name_of)))
}

fn next(exchange: &mut dyn Exchange, size: u16) -> Outcome<Option<String>> {
    let packet = &mut vec![0; size.into()];
    Ok(exchange.transmit(packet)?.map(|len| hex::encode(&packet[..len])))
}
