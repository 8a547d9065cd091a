//! One local host. It talks to its parent over standard input and output, so
//! its key and its tensors never touch a disk, and it ends when the parent does.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use cpu_time::ProcessTime;
use hushsum::mpc::{self, Host, Party, Patience, Record, Values};
use hushsum::onnx::{Model, Server, Settings};
use hushsum::service::{self, Identity, Peer, Peers};
use hushsum::workflow::shares::Job;
use hushsum_console::Console;
use hushsum_console::options::KernelArgs;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::cli::process;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    kernels: KernelArgs,
}

/// Values by name, each as the bytes of a record.
pub type Records = Vec<(String, ByteBuf)>;

/// A child's first words.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    address: String,
    key: String,
}

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub me: Host,
    /// The parties, and then the dealer.
    pub contacts: Vec<Contact>,
    pub duty: Duty,
}

#[derive(Serialize, Deserialize)]
pub enum Duty {
    Deal,
    Compute {
        job: Job,
        inputs: Records,
    },
    /// For one request, from the client with this key.
    Infer {
        model: ByteBuf,
        settings: Settings,
        client: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub outputs: Records,
    pub bytes_sent: u64,
    pub round_trips: u64,
    /// From when it is connected to the end of the session.
    pub cpu_seconds: f64,
    pub peak_bytes: Option<u64>,
    /// For the parent to pass on.
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Trouble {
    pub message: String,
    /// Whether it only follows from another host's.
    pub is_secondhand: bool,
}

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn run(args: Args, console: &Console) -> anyhow::Result<serde_json::Value> {
    console.redirect_warnings(|warning| {
        WARNINGS.lock().iter_mut().for_each(|all| all.push(warning.into()))
    });
    let identity = Identity::random(&mut rand::rng());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("listening on loopback")?;
    let (address, key) = (listener.local_addr()?.to_string(), identity.public().to_string());
    // Without a parent, there is nobody to tell.
    let assignment =
        send(io::stdout(), &Contact { address, key }).and_then(|()| receive(io::stdin()));
    let assignment: Assignment = assignment.unwrap_or_else(|_| std::process::exit(1));
    std::thread::spawn(|| {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1);
    });

    let me = assignment.me;
    let report = work(assignment, &identity, listener, &args.kernels).map_err(|error| {
        let is_secondhand = matches!(error.downcast_ref(), Some(mpc::Error::Session(_)));
        let message = if is_secondhand { format!("{error:#}") } else { format!("{me}: {error:#}") };
        Trouble { message, is_secondhand }
    });
    _ = send(io::stdout(), &report);
    Ok(serde_json::json!({}))
}

fn work(
    Assignment { me, contacts, duty }: Assignment,
    identity: &Identity,
    listener: TcpListener,
    kernels: &KernelArgs,
) -> anyhow::Result<Report> {
    let (peers, kernels, patience) = (peers(contacts)?, kernels.open()?, Patience::default());
    let connect = || {
        let network =
            service::connect(&peers, me, identity, Some(listener.try_clone()?), patience)?;
        send(io::stdout(), &Ok::<_, Trouble>(()))?;
        anyhow::Ok((network, ProcessTime::now()))
    };
    let (started, (outputs, traffic)) = match duty {
        Duty::Deal => {
            let (network, started) = connect()?;
            (started, (Values::new(), mpc::deal(network, &kernels)?))
        }
        Duty::Compute { job, inputs } => {
            let (plan, inputs) = (job.plan()?, unpack(inputs)?);
            let (network, started) = connect()?;
            let (outputs, traffic) = plan.run(Party::new(network, &kernels)?, inputs)?;
            (started, (outputs?, traffic))
        }
        Duty::Infer { model, settings, client } => {
            let model = Model::from_bytes(model.into_vec())?;
            let (network, started) = connect()?;
            let mut party = Party::new(network, &kernels)?;
            let mut server = Server::new(model, settings, party.seat())?;
            // The client is the parent, which has the weights anyway.
            server.allows_traces = true;
            let server = Arc::new(server);
            service::accept_clients(
                listener,
                identity,
                &[client.parse()?],
                patience.timeout,
                server.clone(),
            )?;
            server.run(&mut party, Some(1), &mut drop)?;
            (started, (Values::new(), party.finish()?))
        }
    };
    Ok(Report {
        cpu_seconds: started.elapsed().as_secs_f64(),
        peak_bytes: process::usage(std::process::id()).map(|(_, bytes)| bytes),
        outputs: pack(outputs),
        warnings: WARNINGS
            .lock()
            .iter()
            .flat_map(|all| all.iter())
            .map(|warning| format!("{me}: {warning}"))
            .collect(),
        bytes_sent: traffic.bytes_sent,
        round_trips: traffic.round_trips,
    })
}

pub fn peers(contacts: Vec<Contact>) -> anyhow::Result<Peers> {
    let peer = |Contact { address, key }| anyhow::Ok(Peer::new(&address, key.parse()?));
    let mut parties: Vec<_> = contacts.into_iter().map(peer).collect::<Result<_, _>>()?;
    let dealer = parties.pop().context("there is no dealer")?;
    Ok(Peers::new(parties, dealer))
}

pub fn pack(values: Values) -> Records {
    values.into_iter().map(|(name, value)| (name, Record::new(value).to_bytes().into())).collect()
}

pub fn unpack(records: Records) -> Result<Values, mpc::Error> {
    records.into_iter().map(|(name, bytes)| Ok((name, Record::from_bytes(&bytes)?.value))).collect()
}

pub fn send(mut pipe: impl Write, message: &impl Serialize) -> anyhow::Result<()> {
    let bytes = postcard::to_allocvec(message)?;
    pipe.write_all(&bytes.len().to_le_bytes())?;
    pipe.write_all(&bytes)?;
    Ok(pipe.flush()?)
}

pub fn receive<T: DeserializeOwned>(mut pipe: impl Read) -> anyhow::Result<T> {
    let (mut len, mut bytes) = (0usize.to_le_bytes(), Vec::new());
    pipe.read_exact(&mut len)?;
    pipe.take(usize::from_le_bytes(len) as u64).read_to_end(&mut bytes)?;
    Ok(postcard::from_bytes(&bytes)?)
}
