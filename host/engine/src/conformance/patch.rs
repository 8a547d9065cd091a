//! The operations on patches.

use hushsum_core::patch::{Patcher, Patches};
use hushsum_core::wire::Digest;
use serde::Deserialize;
use serde_json::json;

use super::forms::{Hex, Key, Outcome};

#[derive(Deserialize)]
pub struct Finding {
    round: Hex,
    held: Key,
}

pub fn find(Finding { round, held }: Finding) -> Outcome {
    let patch = Patches::of(&round).map(|patches| patches.shortest(Some(&Digest(held.0))).0);
    Ok(json!({
        "digest": patch.map(|patch| patch.digest.to_string()),
        "len": patch.map(|patch| hex::encode(patch.len.to_le_bytes())),
    }))
}

#[derive(Deserialize)]
pub struct Applying {
    model: Hex,
    patch: Hex,
}

pub fn apply(Applying { model: Hex(mut model), patch }: Applying) -> Outcome {
    let mut patcher = Patcher::new(&mut model, true);
    patcher.push(&patch)?;
    patcher.finish()?;
    Ok(json!({ "model": hex::encode(model) }))
}
