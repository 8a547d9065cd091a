//! A task's scheme and safeguards, in its user's terms.

use hushsum_engine::round::Task;
use hushsum_engine::round::budget::{OVER_BOUND, Turns};
use hushsum_engine::text::name_of;
use hushsum_engine::workflow::NoiseEstimate;
use serde_json::{Value, json};

use crate::{Console, count};

pub fn scheme(task: &Task) -> String {
    name_of(&task.fields().scheme)
}

pub fn key_to_json(task: &Task) -> Option<Value> {
    task.paillier_key()
        .map(|key| json!({ "key_bits": key.bits(), "fingerprint": key.fingerprint() }))
}

/// `2 aggregators`, and under Paillier the key's size too.
pub fn servers(task: &Task) -> String {
    let aggregators = count(task.fields().aggregators.len(), "aggregator");
    match task.paillier_key() {
        Some(key) => format!("{aggregators} under a {}-bit Paillier key", key.bits()),
        None => aggregators,
    }
}

/// What whoever accepts a Paillier task must know, and can check with its collector.
pub fn trust(task: &Task, console: &Console) {
    if let Some(key) = task.paillier_key() {
        console.row("Paillier key", key.fingerprint());
        console.row("trust", "the aggregator and the collector together can read any one update");
    }
}

/// What the safeguards mean for a round of so many `devices`.
pub fn safeguards_to_json(task: &Task, devices: u32) -> Value {
    json!({
        "norm_bound": task.norm_bound(),
        "checked": task.is_checked(),
        "max_rounds": task.max_rounds(),
        "noise": task.noise(devices),
    "statement": task.statement(),
    })
}

/// Says so too.
pub fn safeguards(task: &Task, devices: u32, console: &Console) -> Value {
    let (object, cap) = (safeguards_to_json(task, devices), task.max_rounds().unwrap_or(0));
    if let Some(bound) = task.norm_bound() {
        let who = match task.is_checked() {
            true => "the aggregators reject any from twice that",
            false => "the aggregators do not check that",
        };
        let finds = if task.metric_names().any(|name| name == OVER_BOUND) {
            " at first, and then to about the median"
        } else {
            ""
        };
        console.row(
            "norm bound",
            format_args!("devices scale an update down to {}{finds}; {who}", short(bound)),
        );
    }
    let Some((bound, noise)) = task.norm_bound().zip(task.noise(devices)) else {
        if cap != 0 {
            console.row("cap", count(cap, "round"));
        }
        return object;
    };
    let NoiseEstimate { epsilon, delta, sigma, .. } = noise;
    console.row(
        "privacy",
        format_args!(
            "epsilon {} at delta {delta:e} for each device, over the cap of {}",
            short(epsilon),
            count(cap, "round")
        ),
    );
    if let Some(Turns { turns, spacing, questions, .. }) = task.turns() {
        let (turns, questions) = (count(turns, "round"), count(questions, "question"));
        console.row(
            "turns",
            format_args!(
                "a device joins up to {turns}, at least {spacing} apart, and answers {questions}"
            ),
        );
    }
    let correlated = if task.turns().is_some_and(|turns| turns.is_correlated()) {
        "; later rounds take most of it back"
    } else {
        ""
    };
    console.row(
        "noise",
        format_args!(
            "sigma {} from each aggregator, which is {} times the bound{correlated}",
            short(sigma),
            short(sigma / bound)
        ),
    );
    console.row(
        "",
        format_args!(
            "a mean of {} is off by {} in each value,",
            count(devices, "device"),
            short(noise.deviation_of_mean)
        ),
    );
    console.row(
        "",
        format_args!(
            "and in all by {} times the longest that it can be",
            short(noise.norm_in_bounds)
        ),
    );
    object
}

/// About three digits.
pub fn short(x: f64) -> String {
    match format!("{x:.2e}").parse::<f64>().unwrap_or(x) {
        rounded if rounded == 0.0 || (1e-3..1e6).contains(&rounded) => rounded.to_string(),
        rounded => format!("{rounded:e}"),
    }
}
