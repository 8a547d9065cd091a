//! `hushsum party`

use std::io;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use hushsum::mpc::{self, Host, Party, Seat};
use hushsum::onnx::{self, Served, Settings, training};
use hushsum::service::session::{Client, Member, Work};
use hushsum::service::{self, IdentityKey};
use hushsum::workflow::inference::{self, ServingOptions};
use hushsum::workflow::shares::{OperationConfig, Part};
use hushsum_console::Console;
use hushsum_console::options::KernelArgs;
use hushsum_engine::files;
use serde_json::{Value, json};

use super::session::{self, HostArgs};

/// Be one computing party of a session between hosts
///
/// The identity tells which party this is. All hosts may start in any order. If the session's operation is
/// "infer", the party runs a model for the clients of `hushsum infer` until it is stopped. If it is "train", it
/// trains a network for clients in Python, and goes on from its last whole step.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum party session.toml --identity alice.pem x.npy -o product.npy"
)]
pub struct Args {
    #[command(flatten)]
    host: HostArgs,
    /// A file for each operand that this party owns or has a share of, A before B; or else the model
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where the result, or this party's share of it, goes
    #[arg(short, long, value_name = "OUT")]
    out: Option<PathBuf>,
    /// In a training, keep this party's shares here [default: NAME.checkpoints beside the key, for CONFIG NAME.toml]
    #[arg(long, value_name = "FOLDER")]
    checkpoints: Option<PathBuf>,
    /// As party 0 of a model, end the session after this many requests, answered or not
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_requests: Option<u64>,
    /// With a model, refuse a request that needs a tensor of more values [default: 67108864]
    #[arg(long, value_name = "N")]
    max_values: Option<usize>,
    #[command(flatten)]
    kernels: KernelArgs,
}

impl Args {
    fn serving(&self) -> ServingOptions {
        ServingOptions { max_requests: self.max_requests, max_values: self.max_values }
    }
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let member = args.host.read()?;
    let Host::Party(index) = member.me else {
        bail!("this is the dealer's key; run `hushsum dealer`");
    };
    let seat = Seat::new(index.into(), member.config.peers.parties.len())?;
    let is_training = matches!(member.config.work, Work::Training(..));
    ensure!(
        is_training || args.checkpoints.is_none(),
        "--checkpoints is for a session whose operation is \"train\""
    );
    match &member.config.work {
        Work::Training(settings, clients) => {
            train(&args, &member, (*settings, clients), seat, console)
        }
        Work::Operation(config) => operate(&args, &member, config, seat, console),
        Work::Program => bail!(
            "in this session each party is a program of its own, such as one with hushsum.Session in Python"
        ),
        Work::Inference(settings, clients) => {
            serve(&args, &member, (*settings, clients), seat, console)
        }
    }
}

fn operate(
    args: &Args,
    member: &Member,
    config: &OperationConfig,
    seat: Seat,
    console: &Console,
) -> anyhow::Result<Value> {
    ensure!(
        args.max_requests.is_none() && args.max_values.is_none(),
        "--max-requests and --max-values are for a session whose operation is \"infer\" or \"train\""
    );
    let kernels = args.kernels.open()?;
    let HostArgs { config: path, identity, .. } = &args.host;
    args.out.iter().try_for_each(|out| files::check_out_tensors(out, [identity, path]))?;
    let mut part = Part::new((config, path), seat, &args.files, args.out.as_deref(), &kernels)?;
    console.warn_all(&part.warnings);

    let party = Party::new(session::connect(member, member.listen()?, console)?, &kernels)?;
    let (spinner, inputs, out) =
        (console.spinner("computing"), std::mem::take(&mut part.inputs), part.out);
    let (outputs, traffic) = part.plan.run(party, inputs).map_err(|error| member.explain(error))?;
    spinner.finish_and_clear();
    part.finish(outputs?)?;
    session::say_sent(console, traffic);
    console.row("round trips", traffic.round_trips);
    out.iter().for_each(|out| console.row("wrote", out.display()));
    Ok(json!({
        "party": seat.index(),
        "bytes_sent": traffic.bytes_sent,
        "round_trips": traffic.round_trips,
        "out": out.map(|out| out.display().to_string()),
    }))
}

fn serve(
    args: &Args,
    member: &Member,
    (settings, clients): (Settings, &[IdentityKey]),
    seat: Seat,
    console: &Console,
) -> anyhow::Result<Value> {
    let [path] = &args.files[..] else {
        bail!("in this session a party needs one file, the model")
    };
    ensure!(args.out.is_none(), "only the client gets a result, so a party takes no -o");
    let (server, warnings) = inference::server(path, settings, seat, args.serving())?;
    console.warn_all(warnings);
    let (server, timeout) = (Arc::new(server), member.config.patience.timeout);
    answer(args, member, console, |listener, party, log| {
        service::accept_clients(listener, &member.identity, clients, timeout, server.clone())?;
        console.say("ready for clients");
        Ok(server.run(party, args.max_requests, log))
    })
}

fn train(
    args: &Args,
    member: &Member,
    (settings, clients): (training::Settings, &[Client]),
    seat: Seat,
    console: &Console,
) -> anyhow::Result<Value> {
    ensure!(
        args.files.is_empty() && args.out.is_none(),
        "a client brings the network, so a party takes no file and no -o"
    );
    let (places, timeout) =
        ([&*args.host.config, &args.host.identity], member.config.patience.timeout);
    let (server, folder, warning) = inference::training_server(
        settings,
        seat,
        args.checkpoints.as_deref(),
        places,
        args.serving(),
    )?;
    console.warn_all(warning);
    console.row("checkpoints", folder.display());
    let server = Arc::new(server);
    answer(args, member, console, |listener, party, log| {
        service::accept_trainers(listener, &member.identity, clients, timeout, server.clone())?;
        let ready = |steps| match steps {
            Some(steps) => console.say(format_args!("ready for clients, after step {steps}")),
            None => console.say("ready for clients, without weights yet"),
        };
        Ok(server.run(party, args.max_requests, ready, log))
    })
}

type Log<'a> = &'a mut dyn FnMut(Result<Served, onnx::Error>);

/// Joins the session, and has `run` answer clients until that ends.
fn answer(
    args: &Args,
    member: &Member,
    console: &Console,
    run: impl FnOnce(TcpListener, &mut Party<'_>, Log<'_>) -> io::Result<Result<(), mpc::Error>>,
) -> anyhow::Result<Value> {
    let (kernels, listener) = (args.kernels.open()?, member.listen()?.context("it has no port")?);
    let mut party =
        Party::new(session::connect(member, Some(listener.try_clone()?), console)?, &kernels)?;
    super::log::start(console, false);
    let (mut answers, index) = (0u64, party.seat().index());
    let served = run(listener, &mut party, &mut |outcome| match outcome {
        Ok(served) => {
            answers += 1;
            tracing::info!(seconds = served.time.as_secs_f64(), "answered a request");
        }
        Err(error) => tracing::warn!(cause = error.to_string(), "refused a request"),
    })?;
    let traffic = served.and_then(|()| party.finish()).map_err(|error| member.explain(error))?;
    console.row("answers", answers);
    session::say_sent(console, traffic);
    Ok(json!({ "party": index, "answers": answers, "bytes_sent": traffic.bytes_sent }))
}
