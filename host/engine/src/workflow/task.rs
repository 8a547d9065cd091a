//! From a model and a few choices to a task.

use std::ops::{Range, RangeInclusive};
use std::path::Path;

use hushsum_core::encode::Rounding;
use hushsum_core::frozen::Frozen;
use hushsum_core::layout::Role;
use hushsum_core::ring::Ring;
use hushsum_core::task::{BITS, OVER_BOUND, UpdateKind};
use smart_default::SmartDefault;
use wildmatch::WildMatch;

use super::{Keys, NormBound, Source, samples};
use crate::round::budget::Fleet;
use crate::round::{Entry, Layout, MOST_IN_32_BITS, Plan, Privacy, Step, Task};
use crate::tensor::Tensors;
use crate::{Context, Result, Warning, bail, ensure, files};

/// What a user chooses about a task, apart from its model and its keys. Most are as in [`Plan`].
#[derive(Clone, Debug, SmartDefault)]
pub struct TaskOptions {
    /// Typical updates, which set each tensor's first scale and so may save a repeat. Scales are public, so use
    /// public data.
    pub sample: Vec<Source>,
    /// No sum over fewer devices is released. By default 10.
    pub min_devices: Option<u32>,
    /// The ring has room for this many. By default 1,000, or as many as the `bits` allow if that is fewer.
    pub max_devices: Option<u32>,
    /// The bits that a report has for each trained value, from 4 to 32. By default 32.
    #[default(32)]
    pub bits: u8,
    /// How many devices there are in all, or 0 for `max_devices`. The default delta and the turns depend on it.
    pub fleet: u32,
    /// The greatest weight of a device, which must then give one. By default any weight will do while scales
    /// follow the updates, and otherwise all devices count the same.
    pub max_weight: Option<u32>,
    /// What devices send. By default deltas.
    pub update: UpdateKind,
    /// One bound for all trained values, in place of scales that follow them.
    pub clip: Option<f32>,
    /// With `fixed_scales`, one bound for all float buffers.
    pub buffer_clip: Option<f32>,
    /// Makes a task of format 1, as a norm bound does too. Its scales never change: a trained tensor is clipped at
    /// 4 to 8 times its peak in the samples, and a buffer at 16 to 32 times that in the model and the samples.
    pub fixed_scales: bool,
    /// By default that of 32 bits, or of 64 if scales follow the updates of over 4,096 devices.
    pub ring: Option<Ring>,
    /// By default stochastic in the 16-bit ring, and to the nearest in the others.
    pub rounding: Option<Rounding>,
    /// Each metric's name, and the bound that it needs at fixed scales.
    pub metric: Vec<(String, Option<f32>)>,
    /// It rules out `clip`, `buffer_clip` and `max_weight`.
    pub norm_bound: Option<NormBound>,
    /// Leaves the norm bound to the devices, so that no dealer is needed.
    pub unchecked: bool,
    /// It needs `max_rounds`. Without a `norm_bound`, a training finds that by itself.
    pub noise: Option<Noise>,
    /// With noise, the most devices in a round of training. By default the `fleet`, or `max_devices` if that is less.
    /// Giving it gives each device a budget of its own. So do `questions`, a metric, and a bound that finds itself.
    pub per_round: Option<u32>,
    /// How many evaluations and sums each device may then answer. By default 2.
    pub questions: Option<u32>,
    /// The most rounds that are ever released.
    pub max_rounds: Option<u32>,
    /// Which tensors are not trained.
    pub roles: Roles,
}

/// Noise that makes all rounds together differentially private for each device.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// One of [`EPSILONS`](Self::EPSILONS).
    pub epsilon: f64,
    /// By default that [for the fleet](Privacy::for_fleet).
    pub delta: Option<f64>,
    /// See [`Plan::checked`].
    pub checked: bool,
}

impl Noise {
    /// What epsilon may be.
    pub const EPSILONS: RangeInclusive<f64> = 1e-6..=1e6;
    /// What delta may be.
    pub const DELTAS: Range<f64> = 1e-100..1.0;

    /// Adds it to a `plan` for a fleet of so many `devices`.
    pub fn add_to(self, plan: &mut Plan, devices: u32) -> Result<()> {
        let needed = [
            ("option `norm_bound`", plan.norm_bound.is_none()),
            ("option `max_rounds`", plan.max_rounds.is_none()),
        ];
        let missing = Vec::from_iter(needed.iter().filter(|need| need.1).map(|need| need.0));
        ensure!(
            Options,
            missing.is_empty(),
            "option `epsilon` needs {}, on which the noise depends",
            missing.join(" and ")
        );
        let usual = Privacy::for_fleet(self.epsilon, devices);
        let delta = self.delta.unwrap_or(usual.delta);
        ensure!(
            Options,
            Self::EPSILONS.contains(&self.epsilon) && Self::DELTAS.contains(&delta),
            "option `epsilon` or option `delta` is out of range"
        );
        plan.privacy = Some(Privacy { delta, ..usual });
        plan.checked |= self.checked;
        Ok(())
    }
}

/// Patterns for the names of tensors, in which `*` stands for anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    /// These are left out.
    pub freeze: Vec<String>,
    /// These are only averaged, as integers and batch-norm statistics always are.
    pub buffer: Vec<String>,
}

impl Roles {
    /// The layout of `model`. A pattern that matches nothing is refused, as it is most likely misspelt.
    pub fn layout(&self, model: &Tensors) -> Result<Layout> {
        for (option, patterns) in [("freeze", &self.freeze), ("buffer", &self.buffer)] {
            for one in patterns.chunks(1) {
                let is_used = model.keys().any(|name| matches(one, name));
                ensure!(Options, is_used, "option `{option}` {:?} matches no tensor", one[0]);
            }
        }
        let mut entries = Layout::of(model)?.entries().to_vec();
        entries.retain(|entry| !matches(&self.freeze, &entry.name));
        for entry in entries.iter_mut().filter(|entry| matches(&self.buffer, &entry.name)) {
            entry.role = Role::Buffer;
        }
        ensure!(Options, !entries.is_empty(), "option `freeze` leaves no tensor");
        Ok(Layout::new(entries)?)
    }

    /// Refuses batch-norm statistics that are frozen as they were made. A model trains with them, and then fails.
    fn check_statistics(&self, model: &Tensors) -> Result<()> {
        let layout = Layout::of(model)?;
        let frozen = layout.entries().iter().filter(|entry| {
            entry.role == Role::Buffer
                && entry.dtype.is_float()
                && matches(&self.freeze, &entry.name)
        });
        let is_fresh = |entry: &Entry| {
            [0.0, 1.0].iter().any(|&first| model[&entry.name].values().all(|value| value == first))
        };
        match frozen.clone().next().filter(|_| frozen.clone().all(is_fresh)) {
            Some(Entry { name, .. }) => bail!(
                Options,
                "option `freeze`: batch-norm statistics such as {name:?} have never seen data, and would stay so; \
                 use GroupNorm in place of batch norm, or first compute them on public data"
            ),
            None => Ok(()),
        }
    }

    /// The frozen tensors as the `model`'s file has them, since a device keeps quantized ones as they are.
    fn frozen(&self, model: &Source) -> Result<Frozen> {
        let mut frozen = Frozen::default();
        if !self.freeze.is_empty() {
            let file = model.read()?;
            let tensors = file.tensors.iter().filter(|(name, _)| matches(&self.freeze, name));
            tensors.for_each(|(name, tensor)| frozen.add(name, tensor.bytes()));
        }
        Ok(frozen)
    }

    /// The layout of `task`, which no pattern can change.
    pub fn layout_of_task(&self, task: &Task) -> Result<Layout> {
        ensure!(
            Options,
            *self == Self::default(),
            "a task has fixed its layout; option `freeze` and option `buffer` are for a model"
        );
        Ok(task.layout().clone())
    }
}

fn matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|text| WildMatch::new(text).matches(name))
}

impl TaskOptions {
    /// What `max_devices` comes to.
    pub fn most_devices(&self) -> u32 {
        let is_compact = (*BITS.start()..32).contains(&self.bits);
        self.max_devices.unwrap_or_else(|| {
            let usual = self.per_round.unwrap_or(0).max(1000);
            if is_compact { Step { bits: self.bits.into() }.most_devices(usual) } else { usual }
        })
    }

    /// `None` unless each device is to have a budget of its own.
    fn fleet(&self) -> Result<Option<Fleet>> {
        let is_asked = self.per_round.or(self.questions).is_some();
        ensure!(
            Options,
            self.noise.is_some() || !is_asked,
            "option `per_round` and option `questions` need option `epsilon`"
        );
        ensure!(
            Options,
            self.fleet != 0 || self.per_round.is_none(),
            "option `per_round` needs option `fleet`, the number of devices in all"
        );
        let devices = if self.fleet == 0 { self.most_devices() } else { self.fleet };
        let per_round = self.per_round.unwrap_or(devices.min(self.most_devices()));
        let is_needed =
            self.noise.is_some() && (self.norm_bound.is_none() || !self.metric.is_empty());
        Ok((is_asked || is_needed).then_some(Fleet {
            devices,
            per_round,
            questions: self.questions.unwrap_or(2),
        }))
    }

    /// Whether they ask for a norm bound or noise.
    pub fn has_safeguards(&self) -> bool {
        self.norm_bound.is_some() || self.noise.is_some()
    }
}

/// Makes a task for `model`.
pub fn new_task(model: &Source, keys: Keys, options: &TaskOptions) -> Result<(Task, Vec<Warning>)> {
    let TaskOptions { ref sample, bits, max_weight, update, clip, buffer_clip, norm_bound, .. } =
        *options;
    keys.check()?;
    let (max_devices, fleet) = (options.most_devices(), options.fleet()?);
    let finds_bound = options.noise.is_some() && norm_bound.is_none();
    let norm_bound = norm_bound.or(finds_bound.then_some(if sample.is_empty() {
        NormBound::Given(1.0)
    } else {
        NormBound::Auto
    }));
    let own_metric = finds_bound.then(|| (OVER_BOUND.to_string(), Some(1.0)));
    ensure!(
        Options,
        bits == 32 || update != UpdateKind::Weights,
        "option `bits` would drown the change in the weights; send deltas"
    );
    let (file, mut quantized) = model.read_model()?;
    let layout = options.roles.layout(&file.tensors).at(model)?;
    norm_bound.map_or(Ok(()), |_| options.roles.check_statistics(&file.tensors)).at(model)?;
    let fewest =
        options.min_devices.unwrap_or(fleet.map_or(max_devices, |fleet| fleet.per_round).min(10));
    ensure!(
        Options,
        fewest <= max_devices,
        "the minimum of {fewest} devices is above option `max_devices` {max_devices}"
    );
    ensure!(
        Options,
        norm_bound.is_none() || (clip, buffer_clip, max_weight) == (None, None, None),
        "option `norm_bound` rules out option `clip`, option `buffer_clip` and option `max_weight`"
    );
    let self_scaling = !options.fixed_scales && norm_bound.is_none();
    let follows = self_scaling && clip.is_none() && options.ring != Some(Ring::Z16);
    let metric = |(name, bound): &(String, Option<f32>)| match bound.or(self_scaling.then_some(1.0))
    {
        Some(bound) => Ok((name.clone(), bound)),
        None => bail!(
            Options,
            "option `metric` {name:?}: at fixed scales or under a norm bound, give its clip too"
        ),
    };
    let mut plan = Plan {
        self_scaling,
        bits,
        norm_bound: norm_bound
            .map(|bound| samples::norm_bound(bound, &layout, sample))
            .transpose()?,
        unchecked: options.unchecked,
        max_rounds: options.max_rounds,
        order: file.own_order().into_iter().flatten().map(String::from).collect(),
        frozen: options.roles.frozen(model)?,
        paillier: keys.paillier,
        max_weight: max_weight.or(follows.then_some(u32::MAX)),
        update,
        ring: options.ring.unwrap_or(if follows && max_devices > MOST_IN_32_BITS && bits == 32 {
            Ring::Z64
        } else {
            Ring::Z32
        }),
        rounding: options.rounding,
        clip,
        metrics: options.metric.iter().chain(&own_metric).map(metric).collect::<Result<_>>()?,
        fleet,
        ..Plan::new(fewest, max_devices)
    };
    options
        .noise
        .iter()
        .try_for_each(|noise| noise.add_to(&mut plan, max_devices.max(options.fleet)))?;
    plan.peaks = samples::peaks(&layout, (&file.tensors, model), sample, &plan, buffer_clip)?;
    let task = plan.task(layout, &keys.aggregators, keys.collector, &mut rand::rng())?;

    let entries = task.layout().entries();
    let is_scaled_by_samples =
        !follows && clip.is_none() && norm_bound.is_none() && update != UpdateKind::Weights;
    let is_the_model = |sample| {
        samples::read(task.layout(), sample)
            .is_ok_and(|own| own.iter().all(|(name, own)| *own == file.tensors[name]))
    };
    let of_scales = match is_scaled_by_samples {
        _ if entries.iter().all(|entry| entry.role == Role::Buffer) => {
            Some(Warning::NothingTrained)
        }
        true if sample.is_empty() => Some(Warning::NoScale),
        true if sample.iter().any(is_the_model) => Some(Warning::ModelAsSample),
        _ => None,
    };
    let is_unscaled = |entry: &&Entry| {
        !self_scaling
            && entry.role == Role::Buffer
            && entry.dtype.is_float()
            && plan.peaks.of(&entry.name) == 0.0
    };
    let of_buffers = entries
        .iter()
        .find(is_unscaled)
        .map(|entry| Warning::NoBufferScale { tensor: entry.name.clone() });
    quantized.retain(|name| entries.iter().any(|entry| entry.name == *name));
    let of_codes = quantized.into_iter().next().map(|tensor| Warning::TrainedAsFloats { tensor });
    let warnings = [of_codes, of_scales, of_buffers, (fewest < 3).then_some(Warning::SmallMinimum)]
        .into_iter()
        .flatten();
    let warnings = warnings
        .chain(samples::warnings(&task, sample)?)
        .chain(task.noise_warnings(task.usual_devices()))
        .collect();
    Ok((task, warnings))
}

/// A [renewed](Task::renewed) task.
pub fn renew_task(task: &Task) -> (Task, Vec<Warning>) {
    let of_workers = task.paillier_key().map(|_| Warning::WorkersNeedKeys);
    let warnings = of_workers.into_iter().chain(task.noise_warnings(task.usual_devices()));
    (task.renewed(&mut rand::rng()), warnings.collect())
}

/// Writes `task` to a new file. Keys and stores depend on a task, so none is ever overwritten.
pub fn write_task(task: &Task, out: &Path) -> Result<()> {
    files::expect_new(out, "a task")?;
    files::write(out, &task.to_file_bytes())
}
