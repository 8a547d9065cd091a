//! `hushsum submit`

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use hushsum::config::parse_duration;
use hushsum::round::{Layout, Round, Task, Update};
use hushsum::service::Error;
use hushsum::tensor::{Tensor, TensorFile, Tensors};
use hushsum_core::layout::Role;
use hushsum_core::report::Reply;
use hushsum_core::task::UpdateKind;
use serde_json::{Value, json};

use super::console::{Console, count};
use super::device::{self, DeviceArgs, ROUND_KEY, TASK_KEY};
use super::options::KernelArgs;
use super::safeguards::{self, short};
use super::{files, scheme};

/// Twice as far, in squares.
const FAR: f64 = 4.0;

/// As a device, mask or encrypt an update and report it
///
/// It returns once the leader has made a report from this device durable. Only a device's first
/// report in a round counts.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum submit trained.safetensors --base base.safetensors --weight 120 --metric loss=0.4"
)]
pub struct Args {
    /// The trained model, or in a task of gradients the gradient
    file: PathBuf,
    /// The fetched model that it was trained from, which also picks the round. Only a task of weights
    /// can do without
    #[arg(long, value_name = "MODEL")]
    base: Option<PathBuf>,
    /// FILE is already trained minus model
    #[arg(long)]
    is_delta: bool,
    /// FILE is the trained model, even if it is nearer to zero than to the fetched one
    #[arg(long, conflicts_with = "is_delta")]
    is_model: bool,
    /// How much the update counts, such as its number of examples; a task with weights needs it. With
    /// 0 the device abstains
    #[arg(long, value_name = "N")]
    weight: Option<u32>,
    /// The value of one of the task's metrics
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = metric)]
    metric: Vec<(String, f32)>,
    /// Wait until the other aggregators have accepted it too, or only for this long
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true, value_parser = parse_duration)]
    wait: Option<Option<Duration>>,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    kernels: KernelArgs,
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let (mut client, layout) = args.device.client()?;
    client.kernels = args.kernels.open()?;
    let (mut tensors, base) = (
        read(&args.file, &layout)?.tensors,
        args.base.as_deref().map(|path| read(path, &layout)).transpose()?,
    );
    let (task, round) =
        match base.as_ref().map(|base| remembered(base, &layout)).transpose()?.flatten() {
            Some(remembered) => remembered,
            None => {
                let work = client.fetch(Duration::ZERO)?.context(
                    "no round wants a report from this device; it may have reported already",
                )?;
                (work.task, work.round)
            }
        };
    let (model, kind) = (round.model(), task.fields().update);
    ensure!(!args.is_delta || kind == UpdateKind::Delta, "--is-delta: this task takes no deltas");
    ensure!(
        !args.is_model || kind != UpdateKind::Gradient,
        "--is-model: this task takes gradients"
    );
    ensure!(
        base.is_some() || kind == UpdateKind::Weights,
        "an update counts only for the model that it was made from; give the fetched one with --base"
    );
    if let Some((base, path)) = base.zip(args.base.as_ref()) {
        ensure!(
            layout.publish(&base.tensors).with_context(|| path.display().to_string())?.digest()
                == model,
            "{}: this is not the model of round {}; fetch that, and train again",
            path.display(),
            round.number()
        );
        let [from_zero, from_model] = squared_distances(&tensors, &base.tensors, &layout);
        let (file, is_a_change) =
            (args.file.display(), args.is_delta || kind == UpdateKind::Gradient);
        if is_a_change && from_zero > FAR * from_model {
            console.warn(format_args!(
                "{file}: this looks like a trained model, and is sent as a change to one"
            ));
        }
        ensure!(
            is_a_change || args.is_model || from_model <= FAR * from_zero,
            "{file}: this looks like a change to the model, and not like a trained one; {}",
            match kind {
                UpdateKind::Delta => "say which it is, with --is-delta or --is-model",
                _ => "this task takes whole models, so give --is-model if it is one",
            }
        );
        if kind == UpdateKind::Delta && !args.is_delta {
            subtract(&layout, &mut tensors, &base.tensors)?;
        }
    }
    let weight = match (task.fields().max_weight, args.weight) {
        (_, Some(0)) => 0,
        (0, None | Some(1)) => 1,
        (0, Some(_)) => bail!("--weight: this task has no weights"),
        (most, None) => bail!("this task needs --weight, from 0 to {most}"),
        (most, Some(weight)) if weight > most => bail!("--weight: this task's maximum is {most}"),
        (_, Some(weight)) => weight,
    };

    if let Some(bound) =
        task.norm_bound().map(|bound| libm::scalbn(bound, -i32::from(round.shift())))
    {
        let norm =
            safeguards::norm(layout.entries().iter().filter_map(|entry| tensors.get(&entry.name)));
        if norm > bound && norm.is_finite() {
            console.say(format_args!(
                "Scaling the update down from a norm of {} to the bound of {}",
                short(norm),
                short(bound)
            ));
        }
    }

    let metrics = Vec::from_iter(args.metric.iter().map(|(name, value)| (name.as_str(), *value)));
    let update = Update { metrics: &metrics, ..Update::new(model, &tensors).weighted(weight) };
    if let Some(bytes) = scheme::ciphertext_bytes(&task) {
        console.watch(&mut client.kernels, "encrypting", bytes);
    }
    let (spinner, receipt) = (console.spinner("reporting"), client.submit(&task, &round, &update)?);
    for (entry, &clipped) in
        layout.entries().iter().zip(&receipt.clipped).filter(|(_, clipped)| **clipped != 0)
    {
        console.warn(format_args!("tensor {:?}: {} clipped", entry.name, count(clipped, "value")));
    }
    for metric in task.core().metrics() {
        let is_beyond = |(name, value): &&(&str, f32)| {
            name.as_bytes() == metric.name && value.abs() > metric.bound.get()
        };
        if let Some((name, _)) = metrics.iter().find(is_beyond) {
            console.warn(format_args!("metric {name:?}: clipped to {}", metric.bound.get()));
        }
    }
    if receipt.is_repeat {
        console.warn(format_args!(
            "this device has already reported in round {}, so this update is not used",
            round.number()
        ));
    }
    if args.wait.is_some() && !receipt.abstained && task.fields().aggregators.len() > 1 {
        console.say("The leader has stored the report; waiting for the other aggregators");
    }
    let (mut fate, started) = (Reply::Stored, Instant::now());
    while fate == Reply::Stored
        && !receipt.abstained
        && started.elapsed() < device::time_to_wait(args.wait)
    {
        std::thread::sleep(Duration::from_millis(250));
        fate = client.fate(&receipt)?;
    }
    drop(spinner);
    let state = match fate {
        _ if receipt.abstained => "abstained",
        Reply::Stored => "stored",
        Reply::Counted => "counted",
        refusal => bail!(Error::Reply(refusal)),
    };
    let which = if receipt.is_repeat { "earlier report" } else { "report" };
    console.say(match receipt.abstained {
        true => format!("With a weight of 0, this device abstains from round {}", round.number()),
        false => format!("The {which} for round {} is {state}", round.number()),
    });
    Ok(json!({
        "round": round.number(),
        "reply": state,
        "repeat": receipt.is_repeat,
        "report_bytes": receipt.size,
        "clipped": receipt.clipped.iter().sum::<u64>(),
    }))
}

/// A file that has the layout's tensors.
fn read(path: &Path, layout: &Layout) -> anyhow::Result<TensorFile> {
    let mut file = TensorFile::read(path)?;
    files::name_the_only_tensor(&mut file.tensors, layout);
    for entry in layout.entries() {
        entry.find(&file.tensors).with_context(|| path.display().to_string())?;
    }
    Ok(file)
}

/// Those that `base` was fetched for, so that a late device reports in the round that it trained for.
fn remembered(base: &TensorFile, layout: &Layout) -> anyhow::Result<Option<(Task, Round)>> {
    let parse = |(task, round)| {
        anyhow::Ok((
            Task::parse(hex::decode(task)?, layout.clone())?,
            Round::parse(hex::decode(round)?)?,
        ))
    };
    base.metadata
        .get(TASK_KEY)
        .zip(base.metadata.get(ROUND_KEY))
        .map(parse)
        .transpose()
        .context("--base: its metadata is damaged")
}

/// Of the trained `tensors`: from zero, where a change lies, and from `model`, where a trained one does.
fn squared_distances(tensors: &Tensors, model: &Tensors, layout: &Layout) -> [f64; 2] {
    let trained = layout.entries().iter().filter(|entry| entry.role == Role::Trained);
    let pairs =
        trained.flat_map(|entry| tensors[&entry.name].values().zip(model[&entry.name].values()));
    pairs.fold([0.0; 2], |[a, b], (value, model)| [a + value * value, b + (value - model).powi(2)])
}

/// In f64, where the difference of two nearby floats is exact. Buffers travel as their values.
fn subtract(layout: &Layout, tensors: &mut Tensors, base: &Tensors) -> anyhow::Result<()> {
    for entry in layout.entries().iter().filter(|entry| entry.role == Role::Trained) {
        let delta = tensors[&entry.name]
            .values()
            .zip(base[&entry.name].values())
            .map(|(value, base)| value - base);
        tensors.insert(entry.name.clone(), Tensor::new(&entry.shape, &Vec::from_iter(delta))?);
    }
    Ok(())
}

fn metric(text: &str) -> Result<(String, f32), &'static str> {
    let (name, value) = text.rsplit_once('=').ok_or("give its value too, as in loss=0.4")?;
    let value = value.trim().parse().ok().filter(|value: &f32| value.is_finite());
    Ok((name.trim().into(), value.ok_or("its value must be a finite number")?))
}
