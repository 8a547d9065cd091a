//! Descriptions of the messages of a round and of a session.

use clap::ValueEnum;
use hushsum::mpc::Record;
use hushsum::round::Round;
use hushsum::round::message::{MemberList, Members, Message as _, SealedShare, Verdicts};
use hushsum_client::http::reply_code;
use hushsum_console::explain;
use hushsum_core::keys::Credentials;
use hushsum_core::link::{Answer, Frame, Request};
use hushsum_core::mpc::{Hello, Message};
use hushsum_core::report::{Geometry, Header};
use hushsum_core::task::Task;
use hushsum_core::wire;
use hushsum_engine::text::name_of;
use serde_json::{Map, Value, json};

use super::files;
use crate::cli::layout;
use crate::cli::task::explain::scales_name;

/// In the order in which they are tried: those that may hold a secret, and then the strictest first.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    DeviceKeys,
    Record,
    Session,
    TaskFile,
    Task,
    SealedShare,
    Members,
    Verdicts,
    Round,
    MemberList,
    Request,
    Answer,
    Report,
}

impl Kind {
    pub fn describe(self, bytes: &[u8], secrets: bool) -> anyhow::Result<Value> {
        let mut fields = match self {
            Self::DeviceKeys => device_keys(&Credentials::from_bytes(bytes)?, bytes, secrets),
            Self::TaskFile => {
                let file = hushsum::round::Task::from_file_bytes(bytes)?;
                json!({
                    "task": task(file.core()),
                    "paillier_key": explain::key_to_json(&file),
                    "safeguards": explain::safeguards_to_json(&file, file.usual_devices()),
                    "task_bytes": hex::encode(file.bytes()),
                    "layout": layout::describe(file.layout()),
                })
            }
            Self::Request => request(Request::peek(bytes)?)?,
            Self::Answer => answer(Answer::peek(bytes)?),
            Self::Record => files::record(&Record::from_bytes(bytes)?, secrets),
            Self::Session => session(wire::decode(bytes)?, secrets),
            Self::Task => task(&Task::parse(bytes)?),
            Self::SealedShare => {
                let share = SealedShare::from_bytes(bytes)?;
                json!({ "aggregator": share.aggregator, "list": list(share.list) })
            }
            Self::Members => {
                let Members { round, members } = Members::from_bytes(bytes)?;
                let devices = members.iter().map(|member| member.device.to_string());
                json!({ "round": round, "devices": devices.collect::<Value>() })
            }
            Self::Verdicts => json!({ "accepted": Verdicts::from_bytes(bytes)?.0 }),
            Self::Round => round(&Round::parse(bytes.into())?),
            Self::MemberList => list(MemberList::from_bytes(bytes)?),
            Self::Report => report(&Header::peek(bytes)?)?,
        };
        let name = self.to_possible_value().map(|value| value.get_name().to_owned());
        let mut description = json!({ "kind": name, "bytes": bytes.len() });
        for (key, field) in fields.as_object_mut().into_iter().flatten() {
            description[key] = field.take();
        }
        Ok(description)
    }
}

fn session(message: Message<'_>, secrets: bool) -> Value {
    let secret = |bytes: &[u8]| secrets.then(|| hex::encode(&bytes[..bytes.len().min(128)]));
    match message {
        Message::Hello(Hello { program, sharings, nonce }) => json!({
            "message": "hello",
            "program": program.to_string(),
            "sharings": sharings.to_string(),
            "nonce": hex::encode(nonce),
        }),
        Message::Pad(seed) => json!({ "message": "pad", "seed": secret(&seed) }),
        Message::Deal { run, seed } => {
            json!({ "message": "deal", "run": run.to_string(), "seed": secret(&seed) })
        }
        Message::Orders(_) => json!({ "message": "orders" }),
        Message::Correction(bytes) => {
            json!({ "message": "correction", "words": bytes.len() / 8, "start": secret(bytes) })
        }
        Message::Opening(bytes) => {
            json!({ "message": "opening", "words": bytes.len() / 8, "start": secret(bytes) })
        }
        Message::Abort(host, fault) => {
            json!({ "message": "abort", "cause": format!("{host} {fault}") })
        }
        other => json!({ "message": name_of(&other) }),
    }
}

fn task(task: &Task<'_>) -> Value {
    let fields = task.fields();
    let metrics = task
        .metrics()
        .map(|metric| (String::from_utf8_lossy(metric.name).into(), json!(metric.bound.get())));
    json!({
        "digest": task.digest().to_string(),
        "scheme": name_of(&fields.scheme),
        "aggregators": fields.aggregators.iter().map(|key| hex::encode(key.0)).collect::<Value>(),
        "collector": hex::encode(fields.collector.0),
        "layout_digest": fields.layout.to_string(),
        "tensor_count": fields.prescales.len() / 2 - task.scales().map_or(0, |_| task.metrics().count()),
        "scales": scales_name(task.scales()),
        "update": name_of(&fields.update),
        "ring": fields.ring.bits(),
        "frac_bits": fields.frac_bits,
        "clip": fields.clip.get(),
        "rounding": name_of(&fields.rounding),
    "bits": task.bits(),
        "min_devices": fields.min_devices,
        "max_devices": fields.max_devices,
        "max_weight": std::num::NonZero::new(fields.max_weight),
        "norm_bound_units": fields.norm_bound,
        "metrics": metrics.collect::<Map<_, _>>(),
    })
}

fn round(round: &Round) -> Value {
    json!({
        "digest": round.digest().to_string(),
        "round": round.number(),
        "model_digest": round.model().to_string(),
        "for": round.kind(),
        "attempt": round.brief().attempt,
        "name": round.sum_name(),
        "shift": round.shift(),
        "settings": hex::encode(round.settings()),
    })
}

fn list(MemberList { round, count, digest }: MemberList) -> Value {
    json!({ "round": round, "counted": count, "digest": digest.to_string() })
}

/// Only the leader could check the tags.
fn report(header: &Header) -> anyhow::Result<Value> {
    anyhow::ensure!(
        Geometry::is_segment_size(header.segment_size),
        hushsum_core::Error::SegmentSize
    );
    Ok(json!({
        "task_prefix": hex::encode(header.task),
        "device": header.device.to_string(),
        "round": header.round,
        "round_prefix": hex::encode(header.round_digest),
        "nonce": hex::encode(header.nonce),
        "segment_size": header.segment_size,
        "clock": header.clock,
    }))
}

fn device_keys(credentials: &Credentials, bytes: &[u8], secrets: bool) -> Value {
    let aggregators = credentials.aggregator_keys().map(|key| hex::encode(key.0));
    json!({
        "device": credentials.id().to_string(),
        "aggregators": aggregators.collect::<Value>(),
        "worker_task": credentials.worker_task().map(|digest| digest.to_string()),
        "secret": secrets.then(|| hex::encode(bytes)),
    })
}

fn request(request: Request<'_>) -> anyhow::Result<Value> {
    Ok(match request {
        Request::Poll { device, layout, .. } | Request::Latest { device, layout, .. } => {
            let message = if matches!(request, Request::Poll { .. }) { "poll" } else { "latest" };
            json!({ "message": message, "device": device.to_string(), "layout_prefix": hex::encode(layout) })
        }
        Request::Fetch { device, digest, offset, len, .. } => json!({
            "message": "fetch",
            "device": device.to_string(),
            "digest": digest.to_string(),
            "offset": offset,
            "len": len,
        }),
        Request::Begin { header, .. } => {
            json!({ "message": "begin", "header": report(&Header::peek(header)?)? })
        }
        Request::Burst(burst) => json!({
            "message": "burst",
            "device": burst.device.to_string(),
            "digest_prefix": hex::encode(burst.digest),
            "offset": burst.offset,
            "len": burst.len,
            "packet_size": burst.packet_size,
            "wanted": burst.wanted,
        }),
        Request::Open(opening) => json!({
            "message": "open",
            "device": opening.device.to_string(),
            "task_prefix": hex::encode(opening.task),
            "round": opening.round,
            "clock": opening.clock,
            "segment_size": opening.segment_size,
            "packet_size": opening.packet_size,
        }),
        Request::Frame(Frame { handle, index, asks, .. }) => {
            json!({ "message": "frame", "handle": hex::encode(handle.0), "index": index, "asks": asks })
        }
        _ => json!({ "message": "unknown" }),
    })
}

fn answer(answer: Answer<'_>) -> Value {
    match answer {
        Answer::News(news) => json!({
            "message": "news",
            "task_digest": news.task.to_string(),
            "clock": news.clock,
            "round": news.round.map(|round| round.number),
        }),
        Answer::Reply(reply) => json!({ "message": "reply", "reply": reply_code(reply).0 }),
        Answer::Chunk(_) => json!({ "message": "chunk" }),
        Answer::Progress(_) => json!({ "message": "progress" }),
        _ => json!({ "message": "unknown" }),
    }
}
