//! The norm bound and the noise, as several commands take and explain them.

use std::str::FromStr;

use hushsum::round::{Privacy, Task};
use hushsum::tensor::Tensor;
use indicatif::HumanCount;
use serde::Serialize;
use serde_json::{Value, json};

use super::console::{Console, count};
use super::options;

#[derive(Clone, Copy)]
pub enum NormBound {
    Auto,
    Given(f64),
}

impl FromStr for NormBound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().eq_ignore_ascii_case("auto") {
            true => Ok(Self::Auto),
            false => norm_bound(text)
                .map(Self::Given)
                .map_err(|_| "it must be `auto`, or a positive number"),
        }
    }
}

#[derive(Clone, Copy, clap::Args)]
#[command(about = None, long_about = None)]
pub struct NoiseArgs {
    /// Add noise, so that all rounds together are differentially private for each device
    #[arg(long, value_name = "E", value_parser = epsilon, allow_negative_numbers = true)]
    epsilon: Option<f64>,
    /// The delta that goes with --epsilon [default: 0.01 / devices, and at most 1e-5]
    #[arg(long, value_name = "D", value_parser = delta, requires = "epsilon", allow_negative_numbers = true)]
    delta: Option<f64>,
    /// Have the aggregators check the norm bound beside the noise. Epsilon then does not hold against a
    /// server that cheats
    #[arg(long, requires = "epsilon")]
    pub checked: bool,
}

impl NoiseArgs {
    pub fn is_wanted(self) -> bool {
        self.epsilon.is_some()
    }

    /// For a fleet of so many `devices`.
    pub fn privacy(self, devices: u32) -> Option<Privacy> {
        let usual = Privacy::for_fleet(self.epsilon?, devices);
        Some(Privacy { delta: self.delta.unwrap_or(usual.delta), ..usual })
    }
}

pub fn norm_bound(text: &str) -> Result<f64, &'static str> {
    options::bound(text).and_then(|_| text.trim().parse().map_err(|_| "it must be a number"))
}

fn epsilon(text: &str) -> Result<f64, &'static str> {
    let epsilon = text.trim().parse().ok().filter(|epsilon| (1e-6..=1e6).contains(epsilon));
    epsilon.ok_or("it must be a number from 0.000001 to 1000000")
}

fn delta(text: &str) -> Result<f64, &'static str> {
    let delta = text.trim().parse().ok().filter(|delta| (1e-100..1.0).contains(delta));
    delta.ok_or("it must be a number above 0 and below 1, such as 1e-5")
}

/// The Euclidean norm of all values together.
pub fn norm<'a>(tensors: impl Iterator<Item = &'a Tensor> + Clone) -> f64 {
    let values = || tensors.clone().flat_map(Tensor::values);
    // Measured against the peak, no square overflows.
    let peak = values().fold(f64::MIN_POSITIVE, |peak, x| peak.max(x.abs()));
    peak * values().map(|x| (x / peak).powi(2)).sum::<f64>().sqrt()
}

/// What `auto` stands for, given the norms of sample updates: half of those keep their length.
pub fn median(mut norms: Vec<f64>) -> Option<f64> {
    norms.sort_by(f64::total_cmp);
    norms.get(norms.len() / 2).copied().filter(|norm| (1e-37..1e38).contains(norm))
}

pub const CHECK_AND_NOISE: &str = "with the norm check, epsilon holds against the collector, the devices \
    and servers that follow the protocol, but not against an aggregator or a dealer that cheats: that can \
    learn one bit of each update in each round";

/// What a task's noise does to the mean of some devices, in the model's units.
#[derive(Serialize)]
struct Noise {
    epsilon: f64,
    delta: f64,
    sigma: f64,
    devices: u32,
    deviation_of_mean: f64,
    norm_in_bounds: f64,
    devices_needed: u64,
    holds_against_cheating_servers: bool,
}

impl Noise {
    fn of(task: &Task, devices: u32) -> Option<Self> {
        let (fields, cap, bound) = (task.fields(), task.max_rounds()?, task.norm_bound()?);
        let Privacy { epsilon, delta } = task.privacy_after(cap)?;
        let sigma = f64::from(task.safeguards().sigma) / f64::from(fields.norm_bound) * bound;
        let deviation_of_mean =
            sigma * (fields.aggregators.len() as f64).sqrt() / f64::from(devices);
        let norm_in_bounds = deviation_of_mean * f64::from(task.layout().values()).sqrt() / bound;
        // Over k rounds the noise grows as the root of k, and the means can add up to k bounds.
        let devices_needed =
            (f64::from(devices) * norm_in_bounds / f64::from(cap).sqrt()).ceil() as u64;
        Some(Self {
            epsilon,
            delta,
            sigma,
            devices,
            deviation_of_mean,
            norm_in_bounds,
            devices_needed,
            holds_against_cheating_servers: !task.is_checked(),
        })
    }
}

/// What the safeguards mean for a round of so many `devices`.
pub fn describe(task: &Task, devices: u32) -> Value {
    json!({
        "norm_bound": task.norm_bound(),
        "checked": task.is_checked(),
        "max_rounds": task.max_rounds(),
        "noise": Noise::of(task, devices),
    })
}

/// Says so too, and warns if they are too few.
pub fn explain(task: &Task, devices: u32, console: &Console) -> Value {
    let (object, cap) = (describe(task, devices), task.max_rounds().unwrap_or(0));
    if let Some(bound) = task.norm_bound() {
        let who = match task.is_checked() {
            true => "the aggregators reject any from twice that",
            false => "the aggregators do not check that",
        };
        console.row(
            "norm bound",
            format_args!("devices scale an update down to {}; {who}", short(bound)),
        );
    }
    let Some((bound, noise)) = task.norm_bound().zip(Noise::of(task, devices)) else {
        if cap != 0 {
            console.row("cap", count(cap.into(), "round"));
        }
        return object;
    };
    let Noise { epsilon, delta, sigma, .. } = noise;
    console.row(
        "privacy",
        format_args!(
            "epsilon {} at delta {delta:e} for each device, over the cap of {}",
            short(epsilon),
            count(cap.into(), "round")
        ),
    );
    if task.is_checked() {
        console.warn(CHECK_AND_NOISE);
    }
    console.row(
        "noise",
        format_args!(
            "sigma {} from each aggregator, which is {} times the bound",
            short(sigma),
            short(sigma / bound)
        ),
    );
    console.row(
        "",
        format_args!(
            "a mean of {} is off by {} in each value,",
            count(devices.into(), "device"),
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
    if noise.devices_needed > devices.into() {
        console.warn(format_args!(
            "the noise will swamp the mean of {}; it takes over {} in a round, or a smaller model or a larger epsilon",
            count(devices.into(), "device"),
            HumanCount(noise.devices_needed),
        ));
    }
    if delta * f64::from(task.fields().max_devices) >= 1.0 {
        console.warn(format_args!(
            "a delta of {delta:e} would allow one of {} to be given away outright",
            count(task.fields().max_devices.into(), "device")
        ));
    }
    object
}

/// About three digits.
pub fn short(x: f64) -> String {
    match format!("{x:.2e}").parse::<f64>().unwrap_or(x) {
        rounded if rounded == 0.0 || (1e-3..1e6).contains(&rounded) => rounded.to_string(),
        rounded => format!("{rounded:e}"),
    }
}
