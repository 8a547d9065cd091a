//! `hushsum task`

pub mod explain;

use std::path::{Path, PathBuf};

use hushsum::config::read_text;
use hushsum::paillier;
use hushsum::round::{PublicKey, Ring, Rounding, Scheme, UpdateKind};
use hushsum::service::{read_task, x25519};
use hushsum::workflow::{self, Keys, NormBound, Source, TaskOptions};
use hushsum_console::Console;
use hushsum_console::options::{self, NoiseArgs};
use hushsum_engine::text::name_of;
use serde_json::Value;

use super::layout::RoleArgs;

/// Make a task: the public message that fixes who aggregates what, and how precisely
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum task new --model model.safetensors")]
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
    /// An aggregator's public key that is to go; `hushsum handover` then tells the devices
    #[arg(long, value_name = "KEY", value_parser = public_key, requires = "with")]
    replace: Option<PublicKey>,
    /// That aggregator's new public key
    #[arg(long, value_name = "KEY", value_parser = public_key, requires = "replace")]
    with: Option<PublicKey>,
}

/// Make a task for a model, and explain the precision and the capacity that it has
///
/// Without --out it only explains, and needs no keys.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum task new --model model.safetensors \\\n    \
    --aggregator leader.pem --aggregator helper.pub --collector collector.pem -o task.bin")]
struct NewArgs {
    /// A safetensors, .pt, .npy or .npz file, or a Hugging Face folder
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// How updates are hidden
    #[arg(long, default_value = name_of(&workflow::ServerOptions::default().scheme), value_parser = options::scheme(), ignore_case = true)]
    scheme: Scheme,
    /// Each of 2 to 4 aggregators, the leader first, or the one of Paillier: a public key, or a file with one
    #[arg(long, value_name = "KEY", value_parser = public_key)]
    aggregator: Vec<PublicKey>,
    /// The collector, who owns the model and learns the sums
    #[arg(long, value_name = "KEY", value_parser = public_key)]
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

/// What a user chooses about a task, apart from its model and its keys.
#[derive(clap::Args)]
#[command(next_help_heading = "Task", about = None, long_about = None)]
pub struct Choices {
    /// A typical update, such as trained minus model under the same names, which may save the first
    /// round a repeat. Scales are public, so use public data
    #[arg(long, value_name = "UPDATE", num_args = 1..)]
    sample: Vec<PathBuf>,
    /// Release no sum over fewer devices [default: 10, and for `init` 3]
    #[arg(long, value_name = "N", value_parser = options::at_least_one())]
    min_devices: Option<u32>,
    /// Leave room in the ring for this many devices in a round [default: 1000, or as many as --bits allows]
    #[arg(long, value_name = "N", value_parser = options::at_least_one())]
    max_devices: Option<u32>,
    /// Send only so many bits of each trained value, from 4 to 32; the error has no bias
    #[arg(long, value_name = "B", default_value_t = TaskOptions::default().bits, value_parser = options::bits())]
    bits: u8,
    /// Have each device give a weight up to this [default: any weight, or with --clip or fixed scales none]
    #[arg(long, value_name = "W", value_parser = options::at_least_one())]
    max_weight: Option<u32>,
    /// What devices send for the trained tensors
    #[arg(long, value_name = "KIND", default_value = name_of(&TaskOptions::default().update), value_parser = options::one_of::<UpdateKind>(["delta", "weights", "gradient"]))]
    update: UpdateKind,
    /// Clip every trained value to this magnitude [default: scales follow the updates, and nothing is clipped]
    #[arg(long, value_name = "C", value_parser = options::bound, allow_negative_numbers = true)]
    clip: Option<f32>,
    /// Make a task of format 1, for servers and firmware of version 0.1. Tensors are clipped at 4 to 8 times
    /// their peak in the samples, and buffers at 16 to 32 times
    #[arg(long)]
    fixed_scales: bool,
    /// At fixed scales, leave room for float buffers, such as batch-norm statistics, up to this magnitude
    #[arg(long, value_name = "C", value_parser = options::bound, allow_negative_numbers = true)]
    buffer_clip: Option<f32>,
    /// Bits in a ring word [default: 32, or 64 if scales follow the updates of over 4,096 devices]
    #[arg(long, value_name = "BITS", value_parser = options::ring())]
    ring: Option<Ring>,
    /// How values are rounded [default: stochastic in the 16-bit ring, else nearest]
    #[arg(long, value_name = "HOW", value_parser = options::one_of::<Rounding>(["nearest", "stochastic"]))]
    rounding: Option<Rounding>,
    /// A number that each device reports, such as loss. At fixed scales, give its clip too: loss=10
    #[arg(long, value_name = "NAME[=CLIP]", value_delimiter = ',', value_parser = metric)]
    metric: Vec<(String, Option<f32>)>,
    /// Have devices scale a longer update down to this Euclidean norm, and the aggregators check that with
    /// a dealer, unless there is noise; `auto` takes the median of the samples. With --epsilon, it otherwise
    /// finds itself
    #[arg(long, value_name = "auto|B", value_parser = options::norm_bound_or_auto, allow_negative_numbers = true, conflicts_with_all = ["clip", "max_weight", "buffer_clip"])]
    norm_bound: Option<NormBound>,
    /// Leave the norm bound to the devices, so that no dealer is needed
    #[arg(long, requires = "norm_bound", conflicts_with = "checked")]
    unchecked: bool,
    #[command(flatten)]
    noise: NoiseArgs,
    /// With --epsilon: how many devices take part in all. For `init` that is --devices
    #[arg(long, value_name = "N", requires = "per_round", value_parser = options::at_least_one())]
    fleet: Option<u32>,
    /// With --epsilon: the most devices in a round. Each then pays only for its own turns, so the noise is far less
    #[arg(long, value_name = "N", requires = "epsilon", value_parser = options::at_least_one())]
    per_round: Option<u32>,
    /// With --epsilon: how many evaluations and sums a device may answer, for 5% of its budget [default: 2]
    #[arg(long, value_name = "N", requires = "epsilon")]
    questions: Option<u32>,
    /// Let no aggregator release more than this many rounds
    #[arg(long, value_name = "R", value_parser = options::at_least_one())]
    max_rounds: Option<u32>,
    #[command(flatten)]
    roles: RoleArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    match args.command {
        Command::New(args) => new(*args, console),
        Command::Renew(args) => renew(&args, console),
    }
}

fn renew(args: &RenewArgs, console: &Console) -> anyhow::Result<Value> {
    let (mut task, warnings) = workflow::renew_task(&read_task(&args.task)?);
    if let Some((old, new)) = args.replace.zip(args.with) {
        task = workflow::replace_key(&task, old, new)?;
    }
    workflow::write_task(&task, &args.out)?;
    console.warn_all(warnings);
    Ok(explain::explain(&task, Some(&args.out), console))
}

fn new(args: NewArgs, console: &Console) -> anyhow::Result<Value> {
    let (options, read) = (args.choices.options(), |path| {
        super::paillier::read(path, paillier::PublicKey::from_json)
    });
    workflow::check_scheme(args.scheme, options.has_safeguards())?;
    let paillier = args.paillier_key.as_deref().map(read).transpose()?;
    let keys =
        Keys::complete(args.scheme, args.aggregator, args.collector, paillier, args.out.is_none())?;
    let (task, warnings) = workflow::new_task(&Source::File(args.model), keys, &options)?;
    args.out.iter().try_for_each(|out| workflow::write_task(&task, out))?;
    console.warn_all(warnings);
    Ok(explain::explain(&task, args.out.as_deref(), console))
}

impl Choices {
    pub fn options(self) -> TaskOptions {
        let Self { min_devices, max_devices, max_weight, update, clip, buffer_clip, ring, .. } =
            self;
        let Self { sample, rounding, metric, norm_bound, unchecked, max_rounds, .. } = self;
        TaskOptions {
            sample: sample.into_iter().map(Source::File).collect(),
            min_devices,
            max_devices,
            max_weight,
            update,
            clip,
            buffer_clip,
            ring,
            rounding,
            metric,
            norm_bound,
            unchecked,
            max_rounds,
            bits: self.bits,
            fleet: self.fleet.unwrap_or(0),
            per_round: self.per_round,
            questions: self.questions,
            fixed_scales: self.fixed_scales,
            noise: self.noise.noise(),
            roles: self.roles.roles(),
        }
    }
}

/// A key as it is given on the command line: 64 hexadecimal digits, or a file.
pub fn public_key(argument: &str) -> Result<PublicKey, String> {
    let path = Path::new(argument);
    let digits = argument.trim().bytes().all(|byte| byte.is_ascii_hexdigit());
    let read = || match digits && !path.exists() {
        true => Ok(x25519::public_key(argument)?),
        false => anyhow::Ok(x25519::public_key(&read_text(path)?)?),
    };
    read().map_err(|error| format!("{error:#}"))
}

fn metric(text: &str) -> Result<(String, Option<f32>), &'static str> {
    let (name, bound) =
        text.rsplit_once('=').map_or((text, None), |(name, bound)| (name, Some(bound)));
    Ok((name.trim().into(), bound.map(options::bound).transpose()?))
}
