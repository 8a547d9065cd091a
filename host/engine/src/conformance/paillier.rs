//! What only a Paillier task has.

use hushsum_core::keys::SecretKey;
use serde::Deserialize;
use serde_json::json;

use super::forms::{Hex, Key, Outcome};
use crate::round::{Device, Error, Task};

#[derive(Deserialize)]
pub struct Offer {
    secret: Key,
    file: Hex,
    offered: Hex,
}

pub fn worker(Offer { secret, file, offered }: Offer) -> Outcome {
    let device =
        Device::provision(&SecretKey::from_bytes(secret.0), &Task::from_file_bytes(&file)?)?;
    device.check_task(&Task::from_file_bytes(&offered)?)?;
    Ok(json!({ "keys": hex::encode(device.credentials().expose()) }))
}

#[derive(Deserialize)]
pub struct Words {
    file: Hex,
    words: Hex,
}

pub fn pack(Words { file, words }: Words) -> Outcome {
    let task = Task::from_file_bytes(&file)?;
    let shape = task.plain_shape();
    if words.len() != shape.words_len() {
        return Err(hushsum_core::Error::Length.into());
    }
    let plaintexts =
        shape.packing().ok_or(Error::WrongScheme)?.plaintexts(&shape.plain_words(&words));
    Ok(
        json!({ "plaintexts": Vec::from_iter(plaintexts.iter().map(|bytes| hex::encode(&**bytes))) }),
    )
}
