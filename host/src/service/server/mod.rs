//! An aggregator as a process: its ports, its threads, and its stop.

mod answer;
mod committer;
mod devices;
mod gate;
mod hosts;
mod install;
mod listener;
mod monitor;
mod mqtt;

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::devices::Front;
use self::gate::Gate;
use self::install::Installer;
use self::listener::Port;
use super::node::{Node, Settings};
use super::{Error, keys, now, tls};
use crate::config::{Config, Limits};
use crate::kernel::Kernels;
use crate::store::Sqlite;

/// How long requests under way get to finish at a stop.
const GRACE: Duration = Duration::from_secs(10);

/// How many connections that have shown no key the ports for hosts and for monitoring each have.
const STRANGERS: NonZeroU32 = NonZeroU32::new(256).unwrap();

/// Where a server listens.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Listening {
    /// For the collector, the leader and its operator.
    pub hosts: SocketAddr,
    /// For devices.
    pub devices: Option<SocketAddr>,
    /// For health and metrics.
    pub monitor: Option<SocketAddr>,
}

/// Runs the aggregator that the file `config` describes, until SIGTERM or Ctrl-C. It follows changes
/// to the file's tasks and to their rosters. `ready` is called once it serves. It logs through `tracing`.
pub fn serve(config: &Path, kernels: Kernels, ready: impl FnOnce(Listening)) -> Result<(), Error> {
    let (path, config) = (config, keys::read_config(config)?);
    let (key, identity) = (keys::secret_key(&config)?, Arc::new(keys::identity(&config)?));
    let Config { keep, poll, limits, .. } = config;
    let wanted = u64::from(limits.connections.get()) * 2 + 2048;
    if let Ok(allowed) = rlimit::increase_nofile_limit(wanted)
        && allowed < wanted
    {
        tracing::warn!(allowed, wanted, "the limit on open files is low for this many connections");
    }

    let store = Sqlite::open(&config.data).map_err(|error| Error::in_file(&config.data, error))?;
    let settings = Settings { keep, poll, partial_reports: limits.partial_reports.get() };
    let node = Arc::new(Node::new(Box::new(store), key, settings, kernels, now));
    let mut installer = Installer::new(path, &config, node.clone(), identity.clone());
    installer.load()?;

    // A thread ends once its sender is dropped.
    let ((reload, reloads), (_tidying, tidies)) = (mpsc::channel(), mpsc::channel::<()>());
    std::thread::spawn(move || installer.watch(&reloads));
    let tidied = node.clone();
    std::thread::spawn(move || tidy(&tidied, keep, &tidies));

    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.enable_all().max_blocking_threads(64).build();
    let runtime = runtime.map_err(|error| Error::Setup(error.to_string()))?;
    let outcome = runtime.block_on(async {
        let (stopper, stop) = watch::channel(false);
        let signal =
            signal(move || _ = reload.send(())).map_err(|error| Error::Setup(error.to_string()))?;
        let (mut running, listening) = start(&config, &node, &identity, &stop).await?;
        let [devices, monitor] =
            [listening.devices, listening.monitor].map(|at| at.map(tracing::field::display));
        tracing::info!(hosts = %listening.hosts, devices, monitor, "listening");
        ready(listening);

        signal.await;
        tracing::info!("stopping");
        stopper.send_replace(true);
        _ = tokio::time::timeout(GRACE, async { while running.join_next().await.is_some() {} })
            .await;
        Ok(())
    });
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome.and_then(|()| Ok(node.store.flush()?)).inspect(|()| tracing::info!("stopped"))
}

async fn start(
    config: &Config,
    node: &Arc<Node>,
    identity: &super::Identity,
    stop: &watch::Receiver<bool>,
) -> Result<(JoinSet<()>, Listening), Error> {
    let mut running = JoinSet::new();
    let mut open = async |address: SocketAddr, port: Port| {
        let fail = |error| Error::Setup(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(address).await.map_err(fail)?;
        let address = listener.local_addr().map_err(fail)?;
        running.spawn(port.listen(listener, stop.clone()));
        Ok::<_, Error>(address)
    };
    // Each port has a gate of its own, so that no crowd at one shuts the others.
    let gate = |limits| Arc::new(Gate::new(limits));
    let few = Limits { connections: STRANGERS, ..Limits::default() };
    let (crowd, front) = (gate(config.limits), Arc::new(Front::new(node.clone())));
    let port = |router, gate, tls| Port { router, gate, tls, node: node.clone() };

    let (known, own) = (node.clone(), identity.public());
    let tls =
        tls::server_for(identity, move |key| hosts::is_known(&known, own, key), tls::HTTP.into());
    let hosts =
        open(config.listen, port(hosts::router(node.clone(), own), gate(few), Some(tls))).await?;
    let mut listening = Listening { hosts, devices: None, monitor: None };
    if let Some(http) = &config.http {
        let tls = http
            .certificate
            .as_deref()
            .map(|chain| tls::https(chain, http.certificate_key.as_deref().unwrap_or(chain)));
        listening.devices = Some(
            open(
                http.listen,
                port(devices::router(front.clone()), crowd.clone(), tls.transpose()?),
            )
            .await?,
        );
    }
    if let Some(address) = config.monitor {
        let router = monitor::router(node.clone(), crowd.clone());
        listening.monitor = Some(open(address, port(router, gate(few), None)).await?);
    }
    if let Some(broker) = &config.mqtt {
        running.spawn(mqtt::bridge(
            mqtt::options(broker)?,
            broker.topic.clone(),
            front,
            crowd,
            stop.clone(),
        ));
    }
    Ok((running, listening))
}

fn tidy(node: &Node, keep: Duration, stop: &Receiver<()>) {
    let period = (keep / 4).clamp(Duration::from_millis(100), Duration::from_secs(5));
    while stop.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
        _ = node.tidy().inspect_err(|error| node.note_failure(error));
    }
}

/// Ends at a signal to stop, and calls `reload` at each SIGHUP.
#[cfg(unix)]
fn signal(reload: impl Fn()) -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut term, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        loop {
            tokio::select! {
                _ = term.recv() => return,
                _ = interrupt.recv() => return,
                _ = hangup.recv() => reload(),
            }
        }
    })
}

#[cfg(not(unix))]
fn signal(reload: impl Fn()) -> std::io::Result<impl Future<Output = ()>> {
    Ok(async move {
        _ = tokio::signal::ctrl_c().await;
        drop(reload);
    })
}
