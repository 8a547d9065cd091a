//! Keeps the node's tasks and rosters as the operator's files have them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, SystemTime};

use hushsum_client::{Identity, IdentityKey, files};
use hushsum_engine::config::{Config, Floors, MAX_ROSTER_MIB, TaskConfig, decode_text};
use hushsum_engine::files::read_up_to;
use hushsum_engine::round::handover::Tickets;
use hushsum_engine::round::{Aggregator, Task};

use super::summing::work;
use crate::Error;
use crate::node::{Dealing, Hosts, Node, Other, Roster, Served};
use crate::peers::{RemoteAggregator, RemoteDealer};

/// A change is taken once the files have stayed the same for this long, so never half saved.
const TICK: Duration = Duration::from_millis(250);

/// A file that has shrunk may be in the middle of a slow save, and would retire what it lacks. So it must
/// stay the same for this many ticks, and an empty one is not taken at all.
const TICKS_IF_SHRUNK: u32 = 20;

type Stamp = Option<(SystemTime, u64)>;

pub struct Installer {
    path: PathBuf,
    /// The config at the start, without its tasks. The rest cannot change.
    fixed: Config,
    node: Arc<Node>,
    identity: Arc<Identity>,
    /// The files of the last load, as they were just before it read them.
    loaded: Vec<(PathBuf, Stamp)>,
}

impl Installer {
    pub fn new(path: &Path, config: &Config, node: Arc<Node>, identity: Arc<Identity>) -> Self {
        let fixed = Config { tasks: Vec::new(), ..config.clone() };
        Self { path: path.into(), fixed, node, identity, loaded: Vec::new() }
    }

    /// A fault in any file changes nothing.
    pub fn load(&mut self) -> Result<(), Error> {
        self.loaded = vec![(self.path.clone(), stamp(&self.path))];
        let mut config = files::read_config(&self.path)?;
        let listed = std::mem::take(&mut config.tasks);
        let files = listed
            .iter()
            .flat_map(|task| [&task.file].into_iter().chain(&task.roster).chain(&task.tickets));
        self.loaded.extend(files.map(|path| (path.clone(), stamp(path))));

        let mut tasks: Vec<(Aggregator, _, _)> = Vec::new();
        for task in &listed {
            let (aggregator, hosts, roster) = self.read(task)?;
            if tasks.iter().any(|other| other.0.task().digest() == aggregator.task().digest()) {
                return Err(Error::in_file(&task.file, "this task is listed twice"));
            }
            // Another server may still be at work on that store.
            if self
                .node
                .settings
                .left_behind
                .iter()
                .any(|(task, _)| *task == aggregator.task().digest())
            {
                return Err(Error::in_file(
                    &task.file,
                    format!(
                        "this task has had rounds in {}, which `database` knows nothing of; go on under a new one, from `hushsum task renew`",
                        self.fixed.data.display()
                    ),
                ));
            }
            tasks.push((aggregator, hosts, roster));
        }
        if config != self.fixed {
            tracing::warn!(
                "settings outside [[task]] have changed, and take effect at the next start"
            );
        }
        if tasks.iter().any(|task| task.0.index() == 0)
            && config.http.is_none()
            && config.mqtt.is_none()
        {
            tracing::warn!("this is a leader, but without [http] or [mqtt] no device can reach it");
        }

        let before = self.node.tasks();
        let outcome = self.node.serve(tasks);
        let is_new = |served: &&Arc<Served>| !before.iter().any(|other| Arc::ptr_eq(served, other));
        for served in self.node.tasks().iter().filter(is_new) {
            let (node, served) = (Arc::downgrade(&self.node), Arc::downgrade(served));
            thread::spawn(move || work(&node, &served));
        }
        outcome
    }

    fn read(&self, config: &TaskConfig) -> Result<(Aggregator, Hosts, Roster), Error> {
        let task = files::listed_task(config)?;
        let fault = |cause: &str| {
            Error::in_file(&self.path, format!("the task {}: {cause}", config.file.display()))
        };
        let aggregator = self.node.role(task.clone()).ok_or_else(|| {
            fault("it does not name this server's `key`, the one from `keygen --x25519`")
        })?;
        check_floors(&task, self.fixed.floors).map_err(|cause| fault(&cause))?;
        let index = usize::from(aggregator.index());
        if config.aggregators[index].identity != self.identity.public() {
            let own = self.identity.public();
            return Err(fault(&format!(
                "by its `key` this server is its aggregator {index}, but that entry lacks its identity, {own}"
            )));
        }
        let collector = config
            .collector
            .ok_or_else(|| fault("it needs the identity of its `collector`"))?
            .identity;
        let is_named = |identity: IdentityKey| {
            task.fields()
                .aggregators
                .iter()
                .chain([task.fields().collector])
                .any(|key| key.0 == identity.0)
        };
        if config.aggregators.iter().map(|host| host.identity).chain([collector]).any(is_named) {
            return Err(fault(
                "an `identity` is from `hushsum keygen`, but one is the task's X25519 key",
            ));
        }
        if config.paillier_key.is_some() {
            return Err(fault(
                "`paillier_key` is the collector's; with it, this server could read every update",
            ));
        }
        let roster = config.roster.as_deref().ok_or_else(|| fault("it needs a `roster`"))?;

        let dealer = match config.dealer.as_ref().filter(|_| task.is_checked()) {
            None if task.is_checked() => {
                return Err(fault("it has a norm check, so it needs a `dealer`"));
            }
            Some(dealer)
                if config.aggregators.iter().any(|host| host.identity == dealer.identity) =>
            {
                return Err(fault(
                    "its `dealer` has an aggregator's identity, and needs an operator of its own",
                ));
            }
            dealer => dealer
                .map(|dealer| RemoteDealer::new(&self.identity, dealer, &config.aggregators))
                .transpose()?,
        };
        let others = config.aggregators.iter().enumerate().skip(1).filter(|_| index == 0);
        let others = others.map(|(index, host)| {
            Ok(Box::new(RemoteAggregator::new(&self.identity, &task, index, host)?)
                as Box<dyn Other>)
        });
        let tickets = |path: &PathBuf| {
            let bytes =
                read_up_to(path, Tickets::MAX_MIB).map_err(|error| Error::in_file(path, error))?;
            Tickets::parse(&bytes).map_err(|error| Error::in_file(path, error))
        };
        let tickets = config.tickets.iter().map(tickets).collect::<Result<Vec<_>, _>>()?;
        for (own, path) in tickets.iter().zip(&config.tickets) {
            own.check(&task, &tickets).map_err(|error| Error::in_file(path, error))?;
        }
        let hosts = Hosts {
            tickets,
            collector,
            leader: config.aggregators[0].identity,
            others: others.collect::<Result<_, Error>>()?,
            dealer: dealer.map(|dealer| Box::new(dealer) as Box<dyn Dealing>),
        };
        Ok((aggregator, hosts, read_roster(roster).map_err(|error| Error::in_file(roster, error))?))
    }

    /// Loads again whenever a file has changed or `reloads` says so, until that is closed.
    pub fn watch(mut self, reloads: &Receiver<()>) {
        let (mut earlier, mut still_for, mut retry_in) = (Vec::new(), 0u32, None::<u32>);
        loop {
            let is_asked = match reloads.recv_timeout(TICK) {
                Err(RecvTimeoutError::Disconnected) => return,
                outcome => outcome.is_ok(),
            };
            let now =
                Vec::from_iter(self.loaded.iter().map(|(path, _)| (path.clone(), stamp(path))));
            still_for = if now == earlier { still_for.saturating_add(1) } else { 0 };
            let len = |(_, stamp): &(_, Stamp)| stamp.map(|(_, len)| len);
            let shrunk = Vec::from_iter(
                now.iter().zip(&self.loaded).filter(|(now, then)| len(now) < len(then)),
            );
            let emptied = shrunk.iter().map(|(now, _)| now).find(|file| len(file) == Some(0));
            let is_whole = still_for >= if shrunk.is_empty() { 1 } else { TICKS_IF_SHRUNK };
            retry_in = retry_in.map(|ticks| ticks.saturating_sub(1));
            if let Some((path, _)) = emptied.filter(|_| !is_asked) {
                if is_whole {
                    let cause = "it is empty; if that is meant, put a comment in it";
                    *self.node.config_trouble.lock() =
                        Some(Error::in_file(path, cause).to_string());
                }
            } else if is_asked || (is_whole && (now != self.loaded || retry_in == Some(0))) {
                let failure = self.load().err().inspect(|error| self.node.note_failure(error));
                retry_in =
                    matches!(failure, Some(Error::Store(_) | Error::Interrupted(_))).then_some(40);
                failure.iter().for_each(|error| tracing::error!(%error, "a change was not taken"));
                *self.node.config_trouble.lock() = failure.map(|error| error.to_string());
            }
            earlier = now;
        }
    }
}

fn check_floors(task: &Task, floors: Floors) -> Result<(), String> {
    let (fields, privacy) =
        (task.fields(), task.max_rounds().and_then(|cap| task.privacy_after(cap)));
    let is_over = |own: Option<f64>, most: Option<f64>| {
        most.is_some_and(|most| own.is_none_or(|own| own > most))
    };
    let noise = |name, own: Option<f64>| {
        own.map_or("it has no noise".into(), |own| format!("its {name} is {own}"))
    };
    let [epsilon, delta] =
        [privacy.map(|privacy| privacy.epsilon), privacy.map(|privacy| privacy.delta)];
    let (found, floor) = match floors {
        _ if fields.min_devices < floors.min_devices => {
            (format!("its minimum of devices is {}", fields.min_devices), "min_devices")
        }
        _ if fields.aggregators.len() < floors.min_aggregators => {
            (format!("its aggregators number {}", fields.aggregators.len()), "min_aggregators")
        }
        _ if is_over(epsilon, floors.max_epsilon) => (noise("epsilon", epsilon), "max_epsilon"),
        _ if is_over(delta, floors.max_delta) => (noise("delta", delta), "max_delta"),
        _ => return Ok(()),
    };
    Err(format!("{found}, which `{floor}` in [floors] does not allow"))
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn read_roster(path: &Path) -> std::io::Result<Roster> {
    let text = decode_text(&read_up_to(path, MAX_ROSTER_MIB)?)?;
    Roster::parse(&text).map_err(std::io::Error::other)
}
