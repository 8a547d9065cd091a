//! An aggregator's store, threads and ports, as its config has them.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use hushsum_client::mark::Counts;
use hushsum_client::{Identity, files, now, tls};
use hushsum_engine::config::Config;
use hushsum_engine::kernel::Kernels;
use hushsum_engine::round::Digest;
use hushsum_engine::tensor::OutputFile;

use super::front::Front;
use super::gate::{Gate, Room};
use super::install::Installer;
use super::life::{Life, Ports};
use super::listener::Port;
use super::{Listening, devices, hosts, monitor, mqtt};
use crate::Error;
use crate::node::{Node, Settings};
use crate::peers::check_link;
use crate::store::{Sqlite, Store};

pub fn serve(
    path: &Path,
    config: Config,
    kernels: Kernels,
    reloads: Receiver<()>,
    life: Life,
) -> Result<(), Error> {
    let (key, identity) =
        (files::secret_key(&config)?, Arc::new(files::identity(&config.identity)?));
    let Config { keep, poll, limits, .. } = config;
    let room = Room::claim(limits);
    let marks = config.marks.clone().unwrap_or_else(|| config.key.with_extension("marks"));
    let settings = Settings {
        keep,
        poll,
        partial_reports: limits.partial_reports.get(),
        marks_trouble: trouble_with_marks(&marks).inspect(|cause| tracing::error!("{cause}")),
        marks,
        left_behind: left_behind(&config)?,
    };
    let node = Arc::new(Node::new(open_store(path, &config)?, key, settings, kernels, now));
    let mut installer = Installer::new(path, &config, node.clone(), identity.clone());
    installer.load()?;

    // A thread ends once its sender is dropped.
    let (_tidying, tidies) = mpsc::channel::<()>();
    std::thread::spawn(move || installer.watch(&reloads));
    let tidied = node.clone();
    std::thread::spawn(move || tidy(&tidied, keep, &tidies));

    life.run(async |ports| start(&config, &node, &identity, room, ports).await)?;
    Ok(node.store.flush()?)
}

/// Keys are often mounted read-only, and the peers and the collector keep its marks too. So if it cannot
/// write to this folder it goes on, and says so.
fn trouble_with_marks(folder: &Path) -> Option<String> {
    let trial =
        std::fs::create_dir_all(folder).and_then(|()| OutputFile::create(&folder.join("trial")));
    let (folder, error) = (folder.display(), trial.err()?);
    Some(format!(
        "it cannot keep its marks in {folder}: {error}; set `marks` to a folder that is not restored with its store"
    ))
}

/// The tasks of the folder `data`, if a database has taken its place.
fn left_behind(config: &Config) -> Result<Vec<(Digest, Counts)>, Error> {
    let used =
        config.database.as_ref().map_or(Ok(Vec::new()), |_| Sqlite::used_tasks(&config.data));
    let used = used.map_err(|error| Error::in_file(&config.data, error))?;
    Ok(used.iter().map(|(task, record)| (*task, Counts::of(record))).collect())
}

fn open_store(path: &Path, config: &Config) -> Result<Box<dyn Store>, Error> {
    match config.database.as_ref().zip(config.objects.as_deref()) {
        None => Ok(Box::new(
            Sqlite::open(&config.data).map_err(|error| Error::in_file(&config.data, error))?,
        )),
        #[cfg(feature = "replicas")]
        Some((database, objects)) => {
            let folder = path.parent().unwrap_or(path);
            let store = crate::store::Postgres::open(database.url(), objects, config.lease, folder);
            Ok(Box::new(store.map_err(|error| {
                Error::in_file(path, format!("its store cannot be used: {error}"))
            })?))
        }
        #[cfg(not(feature = "replicas"))]
        Some(_) => {
            Err(Error::in_file(path, "`database` needs a build with the feature `replicas`"))
        }
    }
}

async fn start(
    config: &Config,
    node: &Arc<Node>,
    identity: &Identity,
    room: Room,
    ports: &mut Ports,
) -> Result<Listening, Error> {
    let (crowd, front) =
        (Arc::new(Gate::new(config.limits, room)), Arc::new(Front::new(node.clone())));
    let port = |router, tls| Port {
        metrics: node.metrics.clone(),
        crowd: Some(crowd.clone()),
        ..Port::for_few(router, tls, room)
    };

    let (known, own) = (node.clone(), identity.public());
    let tls = tls::server_for(
        identity,
        move |key| hosts::is_known(&known, own, key),
        &[tls::HTTP, check_link::PROTOCOL],
    );
    let hosts =
        Port { follower: Some(node.clone()), ..port(hosts::router(node.clone(), own), Some(tls)) };
    let mut listening =
        Listening { hosts: ports.open(config.listen, hosts).await?, devices: None, monitor: None };
    if let Some(http) = &config.http {
        let tls = http
            .certificate
            .as_deref()
            .map(|chain| tls::https(chain, http.certificate_key.as_deref().unwrap_or(chain)));
        let devices =
            Port { gate: crowd.clone(), ..port(devices::router(front.clone()), tls.transpose()?) };
        listening.devices = Some(ports.open(http.listen, devices).await?);
    }
    if let Some(address) = config.monitor {
        let router = monitor::router(node.clone(), crowd.clone());
        listening.monitor = Some(ports.open(address, port(router, None)).await?);
    }
    if let Some(broker) = &config.mqtt {
        let (options, stop) = (mqtt::options(broker)?, ports.stop.clone());
        ports.running.spawn(mqtt::bridge(options, broker.topic.clone(), front, crowd, stop));
    }
    Ok(listening)
}

fn tidy(node: &Node, keep: Duration, stop: &Receiver<()>) {
    let period = (keep / 4).clamp(Duration::from_millis(100), Duration::from_secs(5));
    while stop.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
        _ = node.tidy().inspect_err(|error| node.note_failure(error));
    }
}
