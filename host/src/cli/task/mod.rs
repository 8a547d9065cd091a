//! `hushsum task`

pub mod explain;
mod samples;

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hushsum::paillier;
use hushsum::round::{Entry, Plan, Task};
use hushsum::tensor::TensorFile;
use hushsum_core::encode::Rounding;
use hushsum_core::keys::{PublicKey, SecretKey};
use hushsum_core::layout::Role;
use hushsum_core::ring::Ring;
use hushsum_core::task::UpdateKind;
use serde_json::Value;

use super::console::Console;
use super::layout::roles::RoleArgs;
use super::safeguards::{NoiseArgs, NormBound};
use super::scheme::Scheme;
use super::{files, options};

/// Make a task: the public message that fixes who aggregates what, and how precisely
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum task new --model model.safetensors --sample update.safetensors"
)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    New(Box<NewArgs>),
    Renew(RenewArgs),
}

/// Make a task with the same terms as another, and a new digest
///
/// It goes on from the round numbers and the privacy budget that the old one has used.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum task renew task.bin -o task-2.bin")]
struct RenewArgs {
    /// The file of the old task
    task: PathBuf,
    /// The file of the new one
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
}

/// Make a task for a model, and explain the precision and the capacity that it has
///
/// Without --out it only explains, and needs no keys.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum task new --model model.safetensors --sample update.safetensors \\\n    \
    --aggregator leader.pem --aggregator helper.pub --collector collector.pem -o task.bin"
)]
struct NewArgs {
    /// A safetensors, .npy or .npz file
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// How updates are hidden
    #[arg(long, value_enum, default_value = "shares", ignore_case = true)]
    scheme: Scheme,
    /// Each of 2 to 4 aggregators, the leader first, or the one of Paillier: a public key, or a file with one
    #[arg(long, value_name = "KEY", value_parser = files::public_key)]
    aggregator: Vec<PublicKey>,
    /// The collector, who owns the model and learns the sums
    #[arg(long, value_name = "KEY", value_parser = files::public_key)]
    collector: Option<PublicKey>,
    /// The file of the collector's public key, from `hushsum paillier keygen` or pheutil
    #[arg(long, value_name = "FILE")]
    paillier_key: Option<PathBuf>,
    /// The new file of the task
    #[arg(short, long, value_name = "FILE", requires_all = ["aggregator", "collector"])]
    out: Option<PathBuf>,
    #[command(flatten)]
    choices: Choices,
}

/// The public keys that a task names.
pub struct Keys {
    pub aggregators: Vec<PublicKey>,
    pub collector: PublicKey,
    pub paillier: Option<paillier::PublicKey>,
}

/// What a user chooses about a task, apart from its model and its keys.
#[derive(clap::Args)]
#[command(next_help_heading = "Task", about = None, long_about = None)]
pub struct Choices {
    /// A typical update, such as trained minus model under the same names, which sets each tensor's
    /// scale. The scales are public, so use public data
    #[arg(long, value_name = "UPDATE", num_args = 1..)]
    pub sample: Vec<PathBuf>,
    /// Release no sum over fewer devices [default: 10, and for `init` 3]
    #[arg(long, value_name = "N", value_parser = options::at_least_one())]
    min_devices: Option<u32>,
    /// Leave room in the ring for this many devices in a round
    #[arg(long, value_name = "N", default_value = "1000", value_parser = options::at_least_one())]
    pub max_devices: u32,
    /// Let each device give a weight up to this, such as its number of examples
    #[arg(long, value_name = "W", value_parser = options::at_least_one())]
    max_weight: Option<u32>,
    /// What devices send for the trained tensors
    #[arg(long, value_name = "KIND", default_value = "delta", value_parser = update_kind())]
    update: UpdateKind,
    /// Clip every trained value to this magnitude [default: 4 to 8 times each tensor's peak in the samples]
    #[arg(long, value_name = "C", value_parser = options::bound, allow_negative_numbers = true)]
    pub clip: Option<f32>,
    /// Leave room for float buffers, such as batch-norm statistics, up to this magnitude [default: 16 to
    /// 32 times each one's peak in the model and the samples, which hold a buffer's values]
    #[arg(long, value_name = "C", value_parser = options::bound, allow_negative_numbers = true)]
    buffer_clip: Option<f32>,
    /// Bits in a ring word
    #[arg(long, value_name = "BITS", default_value = "32", value_parser = options::ring())]
    ring: Ring,
    /// How values are rounded [default: stochastic in the 16-bit ring, else nearest]
    #[arg(long, value_name = "HOW", value_parser = rounding())]
    rounding: Option<Rounding>,
    /// A number that each device reports, and the magnitude to which it is clipped: loss=10
    #[arg(long, value_name = "NAME=CLIP", value_delimiter = ',', value_parser = metric)]
    pub metric: Vec<(String, f32)>,
    /// Have devices scale a longer update down to this Euclidean norm, and the aggregators check that with
    /// a dealer, unless there is noise; `auto` takes the median of the samples
    #[arg(long, value_name = "auto|B", allow_negative_numbers = true, conflicts_with_all = ["clip", "max_weight", "buffer_clip"])]
    pub norm_bound: Option<NormBound>,
    /// Leave the norm bound to the devices, so that no dealer is needed
    #[arg(long, requires = "norm_bound", conflicts_with = "checked")]
    unchecked: bool,
    #[command(flatten)]
    pub noise: NoiseArgs,
    /// Let no aggregator release more than this many rounds
    #[arg(long, value_name = "R", value_parser = options::at_least_one())]
    pub max_rounds: Option<u32>,
    #[command(flatten)]
    roles: RoleArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    match args.command {
        Command::New(args) => new(&args, console),
        Command::Renew(args) => renew(&args, console),
    }
}

fn renew(args: &RenewArgs, console: &Console) -> anyhow::Result<Value> {
    files::expect_new(&args.out, "a task")?;
    let task = hushsum::service::read_task(&args.task)?.renewed(&mut rand::rng());
    files::write(&args.out, &task.to_file_bytes())?;
    if task.paillier_key().is_some() {
        console.warn("a worker takes part in one task only, so each must be provisioned again");
    }
    Ok(explain::explain(&task, Some(&args.out), console))
}

fn new(args: &NewArgs, console: &Console) -> anyhow::Result<Value> {
    args.out.iter().try_for_each(|out| files::expect_new(out, "a task"))?;
    args.scheme.check_safeguards(args.choices.has_safeguards())?;
    let keys = args.keys()?;
    let model = TensorFile::read(&args.model)?;
    let task = args.choices.task((&model, &args.model), keys, [10, 0], console)?;
    args.out.iter().try_for_each(|out| files::write(out, &task.to_file_bytes()))?;
    Ok(explain::explain(&task, args.out.as_deref(), console))
}

impl Choices {
    pub fn has_safeguards(&self) -> bool {
        self.norm_bound.is_some() || self.noise.is_wanted()
    }

    /// `fewest` is the default minimum of devices, and `fleet` how many there are, if that is known.
    pub fn task(
        &self,
        (file, model_path): (&TensorFile, &Path),
        Keys { aggregators, collector, paillier }: Keys,
        [fewest, fleet]: [u32; 2],
        console: &Console,
    ) -> anyhow::Result<Task> {
        let model = &file.tensors;
        let layout = self.roles.layout(model, model_path)?;
        if let Some(fewest) = self.min_devices {
            ensure!(
                fewest <= self.max_devices,
                "the minimum of {fewest} devices is above --max-devices {}",
                self.max_devices
            );
        }
        let privacy = self.noise.privacy(self.max_devices.max(fleet));
        let needed = [
            ("--norm-bound", self.norm_bound.is_none()),
            ("--max-rounds", self.max_rounds.is_none()),
        ];
        let missing = Vec::from_iter(needed.iter().filter(|need| need.1).map(|need| need.0));
        ensure!(
            privacy.is_none() || missing.is_empty(),
            "--epsilon needs {}, on which the noise depends",
            missing.join(" and ")
        );
        let plan = Plan {
            norm_bound: self
                .norm_bound
                .map(|bound| samples::norm_bound(bound, &layout, &self.sample))
                .transpose()?,
            unchecked: self.unchecked,
            max_rounds: self.max_rounds,
            privacy,
            checked: self.noise.checked,
            order: file.own_order().into_iter().flatten().map(String::from).collect(),
            paillier,
            max_weight: self.max_weight,
            update: self.update,
            ring: self.ring,
            rounding: self.rounding,
            clip: self.clip,
            peaks: samples::peaks(
                &layout,
                (model, model_path),
                &self.sample,
                self.update,
                self.buffer_clip,
            )?,
            metrics: self.metric.clone(),
            ..Plan::new(self.min_devices.unwrap_or(self.max_devices.min(fewest)), self.max_devices)
        };
        let task = plan.task(layout, &aggregators, collector, &mut rand::rng())?;

        let scaled_by_samples =
            self.clip.is_none() && self.norm_bound.is_none() && self.update != UpdateKind::Weights;
        if task.layout().entries().iter().all(|entry| entry.role == Role::Buffer) {
            console.warn("no tensor is trained: integers are only averaged, so export a quantized model as floats");
        } else if scaled_by_samples && self.sample.iter().any(|sample| sample == model_path) {
            console.warn(
            "the model is its own sample, but an update is far smaller; give trained minus model",
        );
        } else if scaled_by_samples && self.sample.is_empty() {
            console.warn("without --sample or --clip, each trained value is taken to be within 1");
        }
        let is_unscaled = |entry: &&Entry| {
            entry.role == Role::Buffer
                && entry.dtype.is_float()
                && plan.peaks.of(&entry.name) == 0.0
        };
        if let Some(entry) = task.layout().entries().iter().find(is_unscaled) {
            console.warn(format_args!("buffers of zeros, such as {:?}, are taken to stay within 1; --buffer-clip says otherwise", entry.name));
        }
        if plan.min_devices < 3 {
            console.warn(
            "in a sum over fewer than 3 devices, one that knows its own update can read the rest",
        );
        }
        samples::warn(&task, &self.sample, console)?;
        Ok(task)
    }
}

impl NewArgs {
    /// A task that is only explained can have keys that nobody holds.
    fn keys(&self) -> anyhow::Result<Keys> {
        let random = || SecretKey::random(&mut rand::rng());
        let paillier = match (self.scheme, &self.paillier_key) {
            (Scheme::Shares, None) => None,
            (Scheme::Shares, Some(_)) => bail!("--paillier-key needs --scheme paillier"),
            (Scheme::Paillier, Some(path)) => {
                Some(super::paillier::read(path, paillier::PublicKey::from_json)?)
            }
            (Scheme::Paillier, None) if self.out.is_some() => {
                bail!("--scheme paillier needs --paillier-key; `hushsum paillier keygen` makes one")
            }
            (Scheme::Paillier, None) => {
                Some(paillier::PublicKey::from_bytes(&[0xff; paillier::DEFAULT_BITS as usize / 8])?)
            }
        };
        let (allowed, advice) = match paillier {
            Some(_) => (1..=1, "give --aggregator once; with a second operator, use shares"),
            None => (2..=4, "give --aggregator 2 to 4 times, or once with --scheme paillier"),
        };
        let aggregators = match self.aggregator.len() {
            0 => (0..*allowed.start()).map(|_| random().public()).collect(),
            _ => self.aggregator.clone(),
        };
        ensure!(allowed.contains(&aggregators.len()), advice);
        let collector = self.collector.unwrap_or_else(|| random().public());
        for key in aggregators.iter().chain([&collector]) {
            let is_sound = random().pair_with_device(key).is_ok();
            ensure!(is_sound, "{}: {}", hex::encode(key.0), hushsum_core::Error::WeakKey);
        }
        Ok(Keys { aggregators, collector, paillier })
    }
}

fn update_kind() -> impl TypedValueParser<Value = UpdateKind> {
    PossibleValuesParser::new(["delta", "weights", "gradient"]).map(|kind| match &*kind {
        "delta" => UpdateKind::Delta,
        "weights" => UpdateKind::Weights,
        _ => UpdateKind::Gradient,
    })
}

fn rounding() -> impl TypedValueParser<Value = Rounding> {
    PossibleValuesParser::new(["nearest", "stochastic"])
        .map(|how| if how == "nearest" { Rounding::Nearest } else { Rounding::Stochastic })
}

fn metric(text: &str) -> Result<(String, f32), &'static str> {
    let (name, bound) = text.rsplit_once('=').ok_or("give its clip too, as in loss=10")?;
    Ok((name.trim().into(), options::bound(bound)?))
}
