//! `hushsum infer`

mod report;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Context;
use cpu_time::ProcessTime;
use hushsum::mpc::Patience;
use hushsum::onnx::{self, Drift, Model, Settings};
use hushsum::service::{self, Identity, Peers, session};
use hushsum::tensor::TensorFile;
use hushsum::workflow::Source;
use hushsum::workflow::inference::{self, Inputs, Runner};
use hushsum::workflow::shares::ShareOptions;
use hushsum_console::Console;
use hushsum_console::options::{self, KernelArgs};
use serde_json::Value;

use self::report::Report;
use super::local::LocalHosts;
use super::local::child::Duty;

/// Run an ONNX model on shares, so that no party sees its inputs or its outputs
///
/// It starts a process for each party and the dealer, which talk TLS on loopback. With --config it is
/// the client of parties that run elsewhere.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum infer decoder.onnx features.npz -o mask.npy --check")]
pub struct Args {
    /// An ONNX file; its side files must be in its folder
    model: PathBuf,
    /// Safetensors, .pt, .npy or .npz, each as FILE or NAME=FILE; tensors without names go by the file's name, or in order
    #[arg(value_name = "INPUTS")]
    inputs: Vec<PathBuf>,
    /// The outputs: .npy for only one, .npz, or else safetensors
    #[arg(short, long, value_name = "OUT")]
    out: PathBuf,
    /// Parties, 2 to 4
    #[arg(long, value_name = "N", default_value_t = ShareOptions::default().parties, value_parser = options::parties())]
    parties: u8,
    /// Only party 0 gets the weights, and shares them too
    #[arg(long)]
    private_weights: bool,
    /// How large inputs, activations and private weights may be; values down to 1e-11 of it keep their precision
    #[arg(long, value_name = "C", default_value_t = Settings::new(2).bound, allow_negative_numbers = true)]
    bound: f64,
    /// The fewest fractional bits; values get as many as the bound leaves room for
    #[arg(long, value_name = "F", default_value_t = Settings::new(2).frac_bits)]
    frac_bits: u8,
    /// Compare every layer with a run in the clear, and fail at the first that drifts
    #[arg(long)]
    check: bool,
    /// The session's TOML file, as `hushsum party` has it
    #[arg(long, value_name = "FILE", requires = "identity", conflicts_with_all = ["parties", "private_weights", "bound", "frac_bits"])]
    config: Option<PathBuf>,
    /// This client's private key, from `hushsum keygen`
    #[arg(long, value_name = "FILE", requires = "config")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    kernels: KernelArgs,
}

/// Who this client is, and whom it asks.
struct Client {
    identity: Identity,
    settings: Settings,
    patience: Patience,
    /// `None` if it starts the parties itself.
    remote: Option<Peers>,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let Client { identity, settings, patience, remote } = args.client()?;
    let runner = if remote.is_some() { Runner::Client(args.check) } else { Runner::Local };
    let (model, warning) = inference::read_model(&args.model, settings, runner)?;
    console.warn_all(warning);
    let files = Vec::from_iter(args.inputs.iter().map(|argument| input_file(argument)));
    let (inputs, warning) = inference::read_inputs(&model, &files)?;
    console.warn_all(warning);
    let plan = inference::plan(&model, &inputs, settings, runner, args.check);
    let plan = plan.with_context(|| args.model.display().to_string())?;
    let others = [&args.model].into_iter().chain(&args.config).chain(&args.identity);
    inference::check_out(
        &model,
        &args.out,
        files.iter().filter_map(|file| file.source.path()).chain(others),
    )?;

    if remote.is_some() {
        console.say(format_args!("calling the parties, for up to {:?}", patience.wait));
    }
    let (kernels, started) = (args.kernels.open()?, Instant::now());
    let local = remote
        .is_none()
        .then(|| LocalHosts::start(duties(&model, settings, &identity), &args.kernels))
        .transpose()?;
    let peers = remote
        .as_ref()
        .or(local.as_ref().map(|local| &local.peers))
        .expect("there is one or the other");
    let (bar, own_time) =
        (console.progress("layers", plan.layers().len() as u64), ProcessTime::now());
    let connect = || service::call_parties(peers, &identity, patience);
    let answer = onnx::ask(&plan, &inputs, &kernels, connect, |_, _| bar.inc(1))?;
    let (cpu_seconds, seconds) =
        (own_time.elapsed().as_secs_f64(), started.elapsed().as_secs_f64());
    let hosts = local.map(|local| local.finish(console)).transpose()?.unwrap_or_default();
    bar.finish_and_clear();

    let drifts = args.check.then(|| {
        let _spinner = console.spinner("running in the clear");
        Drift::of(&plan, &inputs, &answer)
    });
    let report = Report {
        layers: plan.layers(),
        settings,
        answer: &answer,
        drifts: drifts.transpose()?,
        hosts,
        seconds,
        cpu_seconds,
    };
    report.say(console);
    if let Some(drifts) = &report.drifts {
        console.warn_all(inference::judge(plan.layers(), drifts, settings)?);
        console.row("check", "no layer drifts");
    }
    if args.check || remote.is_none() && settings.owner.is_some() {
        answer.verify(&plan, &inputs)?;
    }
    let mut object = report.to_json();
    let mut outputs = TensorFile::from(answer.outputs);
    outputs.set_order(&Vec::from_iter(model.outputs()));
    outputs.write(&args.out)?;
    console.row("wrote", args.out.display());
    object["out"] = args.out.display().to_string().into();
    Ok(object)
}

fn duties(model: &Model, settings: Settings, client: &Identity) -> Vec<Duty> {
    let public = settings.owner.map(|_| model.without_weights());
    let duty = |party| {
        let model =
            public.as_ref().filter(|_| settings.owner != Some(party)).unwrap_or(model).to_bytes();
        Duty::Infer { model: model.into(), settings, client: client.public().to_string() }
    };
    (0..settings.parties).map(duty).collect()
}

impl Args {
    fn client(&self) -> anyhow::Result<Client> {
        let Some((path, key)) = self.config.as_ref().zip(self.identity.as_ref()) else {
            let Self { parties, frac_bits, bound, .. } = *self;
            let settings = Settings {
                parties: parties.into(),
                frac_bits,
                bound,
                owner: self.private_weights.then_some(0),
            };
            let identity = Identity::random(&mut rand::rng());
            return Ok(Client {
                identity,
                settings: settings.check().context("--bound and --frac-bits")?,
                patience: Patience::default(),
                remote: None,
            });
        };
        let (config, settings, identity) = session::read_as_client(path, key)?;
        Ok(Client { identity, settings, patience: config.patience, remote: Some(config.peers) })
    }
}

/// `FILE` or `NAME=FILE`.
fn input_file(argument: &Path) -> Inputs {
    match argument.to_str().and_then(|text| text.split_once('=')).filter(|_| !argument.exists()) {
        Some((name, path)) => Inputs { name: Some(name.into()), source: Source::File(path.into()) },
        None => Inputs { name: None, source: Source::File(argument.into()) },
    }
}
