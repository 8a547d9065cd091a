//! Descriptions of tensors, models, keys and configs.

use hushsum::mpc::{self, Record, RecordFile};
use hushsum::onnx::Model;
use hushsum::paillier;
use hushsum::service::session::{Config, Work};
use hushsum::service::{Identity, x25519};
use hushsum::workflow::shares::{OperationConfig, Reveal};
use hushsum_core::keys::SecretKey;
use serde_json::{Map, Value, json};

/// How many of a tensor's values `--secrets` shows.
const SHOWN: usize = 16;

pub fn tensors(RecordFile { records, metadata }: RecordFile, secrets: bool) -> Value {
    let has_shares = records.values().any(|record| matches!(record.value, mpc::Value::Share(_)));
    let tensors =
        Map::from_iter(records.into_iter().map(|(name, entry)| (name, record(&entry, secrets))));
    let kind = if has_shares { "shares" } else { "tensors" };
    json!({ "kind": kind, "metadata": metadata, "tensors": tensors })
}

pub fn record(record: &Record, secrets: bool) -> Value {
    let Record { id, tags, description, requires_grad, gradient, .. } = record;
    let mut fields = value(&record.value, secrets);
    let optional = [
        ("id", (!id.is_empty()).then(|| json!(id))),
        ("tags", (!tags.is_empty()).then(|| json!(tags))),
        ("description", (!description.is_empty()).then(|| json!(description))),
        ("requires_grad", requires_grad.then_some(json!(true))),
        ("gradient", gradient.as_ref().map(|gradient| value(gradient, secrets))),
    ];
    for (key, field) in optional.into_iter().filter_map(|(key, field)| Some((key, field?))) {
        fields[key] = field;
    }
    fields
}

fn value(value: &mpc::Value, secrets: bool) -> Value {
    let mut fields = match value {
        mpc::Value::Plain(tensor) => {
            json!({ "form": "plain", "dtype": tensor.dtype().to_string() })
        }
        mpc::Value::Fixed(fixed) => json!({
            "form": "fixed-point",
            "dtype": fixed.dtype().to_string(),
            "frac_bits": fixed.frac_bits(),
            "bound": fixed.bound(),
        }),
        mpc::Value::Share(share) => json!({
            "form": "share",
            "dtype": share.dtype().to_string(),
            "frac_bits": share.frac_bits(),
            "bound": share.bound(),
            "party": share.seat().index(),
            "parties": share.seat().parties(),
            "sharing": hex::encode(share.sharing()),
        }),
    };
    fields["shape"] = json!(value.shape());
    if secrets {
        fields["first_values"] = match (value, value.to_tensor()) {
            (mpc::Value::Share(share), _) => share.expose().iter().take(SHOWN).copied().collect(),
            (_, Ok(tensor)) => tensor.values().take(SHOWN).collect(),
            (_, Err(error)) => error.to_string().into(),
        };
    }
    fields
}

pub fn model(model: &Model) -> Value {
    json!({
        "kind": "onnx-model",
        "inputs": Vec::from_iter(model.inputs()),
        "outputs": Vec::from_iter(model.outputs()),
        "weight_count": model.weights().count(),
        "weights_withheld": !model.has_weights(),
    })
}

pub fn identity(identity: &Identity, secrets: bool) -> Value {
    let mut fields = json!({ "kind": "identity", "public_key": identity.public().to_string() });
    if secrets {
        fields["private_key"] = identity.to_pem().as_str().into();
    }
    fields
}

pub fn x25519_key(key: &SecretKey, secrets: bool) -> Value {
    let private = secrets.then(|| x25519::to_pem(key).to_string());
    json!({ "kind": "x25519-key", "public_key": hex::encode(key.public().0), "private_key": private })
}

pub fn paillier_key(text: &str, secrets: bool) -> anyhow::Result<Value> {
    let public = paillier::PublicKey::from_json(text)?;
    let private =
        text.contains("\"pub\"").then(|| paillier::PrivateKey::from_json(text)).transpose()?;
    Ok(json!({
        "kind": if private.is_some() { "paillier-key" } else { "paillier-public-key" },
        "key_bits": public.bits(),
        "fingerprint": public.fingerprint(),
        "private_key": private.filter(|_| secrets).map(|key| key.to_json().to_string()),
    }))
}

pub fn config(Config { peers, patience, work, .. }: &Config) -> Value {
    let hosts = peers.iter().map(|(host, peer)| {
        let address = Some(&peer.address).filter(|address| !address.is_empty());
        (host.to_string(), json!({ "address": address, "identity": peer.identity.to_string() }))
    });
    let mut fields = match work {
        Work::Operation(config) => operation(config),
        Work::Program => json!({ "kind": "session-config", "operation": "program" }),
        Work::Training(settings, clients) => json!({
        "kind": "session-config",
        "operation": "train",
        "bound": settings.bound,
        "clients": clients.iter().map(|it| it.identity.to_string()).collect::<Value>(),
        "reveal": clients.iter().filter(|it| it.may_see).map(|it| it.identity.to_string()).collect::<Value>(),
        }),
        Work::Inference(settings, clients) => json!({
            "kind": "session-config",
            "operation": "infer",
            "frac_bits": settings.frac_bits,
            "bound": settings.bound,
            "owner": settings.owner,
            "clients": clients.iter().map(ToString::to_string).collect::<Value>(),
        }),
    };
    fields["wait_seconds"] = patience.wait.as_secs_f64().into();
    fields["timeout_seconds"] = patience.timeout.as_secs_f64().into();
    fields["hosts"] = hosts.collect::<Map<_, _>>().into();
    fields
}

fn operation(
    OperationConfig { operation, frac_bits, reveal, operands }: &OperationConfig,
) -> Value {
    let operands = ["a", "b"].into_iter().zip(operands).map(|(name, operand)| {
        let mut fields = operand.private.as_ref().map_or(json!({ "owner": "shares" }), |private| {
            json!({ "owner": private.owner, "shape": private.shape, "bound": private.bound })
        });
        fields["tensor"] = json!(operand.tensor);
        (name.to_owned(), fields)
    });
    json!({
        "kind": "session-config",
        "operation": operation.name(),
        "frac_bits": frac_bits,
        "reveal": match reveal {
            Reveal::All => json!("all"),
            Reveal::To(party) => json!(party),
            Reveal::None => json!("none"),
        },
        "operands": operands.collect::<Map<_, _>>(),
    })
}

pub fn server_config(config: &hushsum::config::Config) -> Value {
    let tasks = config.tasks.iter().map(|task| {
        let aggregators = task.aggregators.iter().map(|host| {
            json!({ "address": host.address.to_string(), "identity": host.identity.to_string() })
        });
        json!({ "file": task.file.to_string_lossy(), "aggregators": aggregators.collect::<Value>() })
    });
    json!({
        "kind": "server-config",
        "data": config.database.is_none().then(|| config.data.to_string_lossy()),
        "has_database": config.database.is_some(),
        "tasks": tasks.collect::<Value>(),
    })
}

pub fn dealer_config(config: &hushsum::config::DealerConfig) -> Value {
    let keys = Vec::from_iter(config.deals_to.iter().map(ToString::to_string));
    json!({ "kind": "dealer-config", "listen": config.listen.to_string(), "deals_to": keys })
}
