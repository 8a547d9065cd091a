//! What a host adds to computing on shares: orders, their operations, and records.

use serde::Deserialize;
use serde_json::json;

use super::Engine;
use super::forms::{Hex, Key, Outcome, Refusal};
use super::shares::draws;
use crate::kernel::SecretWords;
use crate::mpc::transcript::{Exchange, transcript};
use crate::mpc::{Error, Record, Value, read_orders};

#[derive(Deserialize)]
pub struct Bytes {
    message: Hex,
}

fn garbled() -> Refusal {
    Refusal("garbled".into())
}

pub fn orders(Bytes { message }: Bytes) -> Outcome {
    let orders = read_orders(&message).ok_or_else(garbled)?.into_iter().map(
        |(start, order)| json!({ "start": start, "rounds": order.rounds(), "values": order.values() }),
    );
    Ok(json!({ "orders": Vec::from_iter(orders) }))
}

#[derive(Deserialize)]
pub struct Joint {
    orders: Hex,
    seeds: Vec<Key>,
    operation: u32,
    x: Vec<Hex>,
    y: Option<Vec<Hex>>,
}

pub fn joint(case: Joint, engine: Engine<'_>) -> Outcome {
    let (_, order) = read_orders(&case.orders)
        .and_then(|mut orders| orders.pop())
        .filter(|(_, order)| order.fits(case.seeds.len()))
        .ok_or_else(garbled)?;
    let words = |bytes: &Hex| {
        let mut words = SecretWords::zeros(bytes.len() / 8);
        words.bytes_mut().copy_from_slice(bytes);
        words
    };
    let operands = (0..case.seeds.len()).map(|party| {
        [&case.x].into_iter().chain(&case.y).map(|shares| words(&shares[party])).collect()
    });
    let draws = [draws(&case.seeds, case.operation)?, draws(&case.seeds, case.operation)?];
    let outcome =
        engine.with_kernels(|kernels| transcript(&order, operands.collect(), draws, kernels));
    let (rounds, results) = outcome.map_err(|error| Refusal(error.to_string()))?;
    let round = |Exchange { openings, correction }| json!({ "openings": Vec::from_iter(openings.iter().map(hex::encode)), "correction": hex::encode(correction) });
    Ok(json!({
        "rounds": Vec::from_iter(rounds.into_iter().map(round)),
        "results": Vec::from_iter(results.iter().map(|words| hex::encode(words.bytes()))),
    }))
}

pub fn record(Bytes { message }: Bytes) -> Outcome {
    use hushsum_core::Error::{Malformed, TrailingBytes, Version};
    let record = Record::from_bytes(&message).map_err(|error| match error {
        Error::Core(error @ (Malformed | TrailingBytes | Version(_))) => error.into(),
        _ => Refusal("bad-record".into()),
    })?;
    Ok(json!({
        "id": record.id,
        "tags": record.tags,
        "description": record.description,
        "requires_grad": u8::from(record.requires_grad),
        "value": describe(&record.value),
        "gradient": record.gradient.as_ref().map(describe),
    }))
}

fn describe(value: &Value) -> serde_json::Value {
    let (dtype, frac_bits, holder) = match value {
        Value::Plain(tensor) => (tensor.dtype(), None, None),
        Value::Fixed(fixed) => (fixed.dtype(), Some(fixed.frac_bits()), None),
        Value::Share(share) => {
            let (sharing, seat) = (hex::encode(share.sharing()), share.seat());
            let holder =
                json!({ "sharing": sharing, "party": seat.index(), "parties": seat.parties() });
            (share.dtype(), Some(share.frac_bits()), Some(holder))
        }
    };
    json!({ "dtype": dtype.to_string(), "shape": value.shape(), "frac_bits": frac_bits, "holder": holder })
}
