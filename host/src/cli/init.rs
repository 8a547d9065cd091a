//! `hushsum init`

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::value_parser;
use hushsum::tensor::{Tensor, TensorFile, Tensors};
use serde_json::{Value, json};

use super::console::{Console, count};
use super::deployment::{Deployment, PORTS};
use super::layout::c;
use super::scheme::{Scheme, SchemeArgs};
use super::task::{Choices, explain};
use super::{files, provision};

/// Write the keys and configs of a deployment on this machine, and say how to start it
///
/// It has two aggregators or under Paillier one, a collector, a task, some devices and for a norm check a
/// dealer, all on loopback. Whoever can read the folder has every key, so it is for trying things out;
/// docs/operating.md has the real thing.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum init local --model model.safetensors --clip 1")]
pub struct Args {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A safetensors, .npy or .npz file [default: a line, as torch.nn.Linear(2, 1) with the metric loss]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// How many devices get keys
    #[arg(long, value_name = "N", default_value = "3", value_parser = value_parser!(u32).range(1..=1_000_000))]
    devices: u32,
    /// Write the layout and the devices' keys as C headers, for firmware
    #[arg(long)]
    c: bool,
    /// The first of six ports, or 0 for any that are free
    #[arg(long, default_value = "7400", value_parser = value_parser!(u16).range(..=i64::from(u16::MAX - PORTS)))]
    port: u16,
    #[command(flatten)]
    scheme: SchemeArgs,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(mut args: Args, console: &Console) -> anyhow::Result<Value> {
    args.scheme.scheme.check_safeguards(args.choices.has_safeguards())?;
    ensure!(!args.c || args.scheme.scheme == Scheme::Shares, provision::NO_FIRMWARE);
    files::expect_empty(&args.folder)?;
    let (folder, deployment) =
        (&args.folder, Deployment::new(args.port, args.scheme.new_key(console)?)?);
    let model = match &args.model {
        Some(path) => TensorFile::read(path)?,
        None => line(&mut args.choices)?,
    };
    let (source, fewest) =
        (args.model.as_deref().unwrap_or(Path::new("the model")), args.devices.min(3));
    let task = args.choices.task(
        (&model, source),
        deployment.public_keys(),
        [fewest, args.devices],
        console,
    )?;
    let minimum = task.fields().min_devices;
    ensure!(
        minimum <= args.devices,
        "a round needs {minimum} devices, and --devices is {}",
        args.devices
    );

    files::new_folder(folder)?;
    model.write(folder.join("model.safetensors"))?;
    deployment.write(folder, &task, "")?;
    let (_, [first, _]) = provision::provision(
        args.devices,
        provision::Trust::Task(&task),
        args.c,
        &folder.join("devices"),
        console,
    )?;

    if args.c {
        files::write(
            &folder.join("layout.h"),
            c::header(task.layout(), Some(&task), "model").as_bytes(),
        )?;
    }

    let explained = explain::explain(&task, Some(&folder.join("task.bin")), console);
    let url = deployment.leader_url();
    let servers = deployment.servers().iter().copied().chain(task.is_checked().then_some("dealer"));
    let train = format!(
        "hushsum train collector.toml --model model.safetensors --rounds {}",
        args.choices.max_rounds.unwrap_or(10)
    );
    let start =
        Vec::from_iter(servers.map(|host| format!("hushsum serve {host}.toml")).chain([train]));
    console.say(format_args!(
        "\nIn {}, start each of these in a terminal of its own:\n",
        folder.display()
    ));
    start.iter().for_each(|command| console.say(format_args!("  {command}")));
    if args.c {
        console.say(format_args!(
            "\nThen carry the packets of a board that has layout.h and devices/{first}:\n"
        ));
        console.say(format_args!(
            "  hushsum relay --leader {url} --serial /dev/ttyUSB0    # or --listen PORT"
        ));
    } else {
        console.say(format_args!(
            "\nThen in each round, for each of the {}:\n",
            count(args.devices.into(), "device")
        ));
        console.say(format_args!(
            "  export HUSHSUM_LEADER={url} HUSHSUM_TASK=task.bin HUSHSUM_KEYS=devices/{first}"
        ));
        console.say("  hushsum fetch --wait -o base.safetensors");
        console.say("  cp base.safetensors trained.safetensors    # or train it");
        let metrics = task
            .metric_names()
            .filter(|name| name != "clipped")
            .map(|name| format!(" --metric {}=0", name.escape_debug()));
        console.say(format_args!(
            "  hushsum submit trained.safetensors --base base.safetensors{}{}",
            if task.core().has_weights() { " --weight 1" } else { "" },
            String::from_iter(metrics)
        ));
    }
    console.say("\n`hushsum status collector.toml` says where things stand.");
    Ok(json!({
        "out": folder.to_string_lossy(),
        "leader": url,
        "port": deployment.port,
        "commands": start,
        "task": explained,
    }))
}

fn line(choices: &mut Choices) -> anyhow::Result<TensorFile> {
    if choices.sample.is_empty() && choices.norm_bound.is_none() {
        choices.clip.get_or_insert(1.0);
    }
    if choices.metric.is_empty() && !choices.noise.is_wanted() {
        choices.metric.push(("loss".into(), 100.0));
    }
    let (weight, bias) = (Tensor::new(&[1, 2], &[0.25f32, -0.5])?, Tensor::new(&[1], &[0.125f32])?);
    Ok(Tensors::from([("weight".into(), weight), ("bias".into(), bias)]).into())
}
