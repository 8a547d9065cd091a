//! Messages on streams of bytes, and rosters.

use serde::Deserialize;
use serde_json::json;

use super::forms::{Hex, Outcome, Refusal};
use crate::{config, framing};

#[derive(Deserialize)]
pub struct Line {
    line: Hex,
}

pub fn slip(Line { line }: Line) -> Outcome {
    let mut unslip = framing::Unslip::default();
    let packets = Vec::from_iter(line.iter().filter_map(|&byte| unslip.push(byte)));
    Ok(json!({
        "packets": Vec::from_iter(packets.iter().map(hex::encode)),
        "framed": Vec::from_iter(packets.iter().map(|packet| hex::encode(framing::slip(packet)))),
    }))
}

#[derive(Deserialize)]
pub struct Body {
    body: Hex,
}

pub fn parts(Body { body }: Body) -> Outcome {
    let (mut rest, mut parts) = (&body[..], Vec::new());
    while let Some(part) =
        framing::read_part(&mut rest).map_err(|_| hushsum_core::Error::Malformed)?
    {
        parts.push(hex::encode(part));
    }
    Ok(json!({ "parts": parts }))
}

#[derive(Deserialize)]
pub struct Text {
    text: String,
}

pub fn roster(Text { text }: Text) -> Outcome {
    let devices =
        config::roster(&text).map(|device| device.map(|(line, key)| (line, hex::encode(key.0))));
    let (lines, keys): (Vec<_>, Vec<_>) =
        devices.collect::<Result<_, _>>().map_err(|_| Refusal("bad-line".into()))?;
    Ok(json!({ "keys": keys, "lines": lines }))
}
