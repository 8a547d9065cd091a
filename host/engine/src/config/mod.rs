//! The files that operators type: the config of a server, a dealer or a collector, and rosters.
//! `docs/operating.md` describes them.

mod dealer;
mod forms;
mod key;
mod roster;
mod text;

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

pub use self::dealer::DealerConfig;
pub use self::forms::{Address, Database, LONGEST_TIME, parse_duration, parse_listen};
pub use self::key::{IdentityKey, KeyError};
pub use self::roster::roster;
pub use self::text::{TextError, from_toml, read_text};
pub use crate::files::{MAX_ROSTER_MIB, decode_text};

/// One aggregator, or a collector, which needs only its keys and its tasks.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The file of its X25519 key, which its tasks name.
    pub key: PathBuf,
    /// The file of its Ed25519 key, by which the other hosts know it.
    pub identity: PathBuf,
    /// The folder of its store.
    #[serde(default = "default_data")]
    pub data: PathBuf,
    /// The folder of its marks, which must not be restored with the store. By default beside the `key`.
    pub marks: Option<PathBuf>,
    /// For replicas, in place of `data`: their PostgreSQL database.
    pub database: Option<Database>,
    /// And the URL of their bucket.
    pub objects: Option<String>,
    /// How long a replica may be silent before the others take its work over.
    #[serde(default = "default_lease", deserialize_with = "forms::lease")]
    pub lease: Duration,
    /// Where the collector and the leader reach it.
    #[serde(default = "default_listen", deserialize_with = "forms::listen")]
    pub listen: SocketAddr,
    /// Where it answers for its health and its metrics.
    #[serde(default, deserialize_with = "forms::some")]
    pub monitor: Option<SocketAddr>,
    /// How long a round is kept once it has ended, or a task once it is retired. A sum also waits for its
    /// collector.
    #[serde(default = "default_keep", deserialize_with = "forms::duration")]
    pub keep: Duration,
    /// How long a device should wait between polls.
    #[serde(default = "default_poll", deserialize_with = "forms::duration")]
    pub poll: Duration,
    /// How devices reach a leader by HTTP.
    pub http: Option<Http>,
    /// And by MQTT.
    pub mqtt: Option<Mqtt>,
    /// What devices may use up.
    #[serde(default)]
    pub limits: Limits,
    /// What no task here may go under.
    #[serde(default)]
    pub floors: Floors,
    /// Where several would do for a device, the last one counts.
    #[serde(default, rename = "task")]
    pub tasks: Vec<TaskConfig>,
}

/// A leader's HTTP port for devices.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Http {
    /// Where.
    #[serde(deserialize_with = "forms::listen")]
    pub listen: SocketAddr,
    /// For HTTPS: a chain of certificates in PEM.
    pub certificate: Option<PathBuf>,
    /// Its private key, unless that is in the same file.
    pub certificate_key: Option<PathBuf>,
}

/// A leader's link to a broker.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Mqtt {
    /// Where it is.
    pub broker: Address,
    /// A device publishes to `TOPIC/up/NAME`, and is answered on `TOPIC/down/NAME`.
    #[serde(default = "default_topic", deserialize_with = "forms::topic")]
    pub topic: String,
    /// To log in with.
    pub user: Option<String>,
    /// The file of that user's password.
    pub password_file: Option<PathBuf>,
    /// For TLS: the certificates to trust, in PEM.
    pub ca: Option<PathBuf>,
}

/// What devices may use up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Connections in all.
    pub connections: NonZeroU32,
    /// Connections from one address.
    pub connections_per_address: NonZeroU32,
    /// Requests in a second, from one address or MQTT topic.
    pub rate: NonZeroU32,
    /// Reports whose frames are still arriving.
    pub partial_reports: NonZeroU32,
    /// How long a connection may go without progress.
    #[serde(deserialize_with = "forms::duration")]
    pub idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let [connections, connections_per_address, rate, partial_reports] =
            [4096, 256, 10_000, 100_000].map(|limit| NonZeroU32::new(limit).expect("none is 0"));
        Self {
            connections,
            connections_per_address,
            rate,
            partial_reports,
            idle: Duration::from_secs(60),
        }
    }
}

/// What an operator asks of every task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Floors {
    /// The least that its minimum of devices may be.
    pub min_devices: u32,
    /// The fewest aggregators; 2 rules Paillier out.
    pub min_aggregators: usize,
    /// It must have noise, with no greater epsilon over all its rounds.
    pub max_epsilon: Option<f64>,
    /// The same for delta.
    pub max_delta: Option<f64>,
}

/// One task, and the hosts that take part in it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TaskConfig {
    /// The file from `hushsum task new`.
    pub file: PathBuf,
    /// The file of the devices that this aggregator accepts.
    pub roster: Option<PathBuf>,
    /// For the leader: the files from `hushsum handover finish`, which give devices the keys that were replaced.
    #[serde(default)]
    pub tickets: Vec<PathBuf>,
    /// Who may open and close its rounds.
    pub collector: Option<Caller>,
    /// All of them, in the task's order.
    pub aggregators: Vec<Host>,
    /// For the aggregators of a task with a norm check.
    pub dealer: Option<Host>,
    /// For the collector of a Paillier task: the file of its private key.
    pub paillier_key: Option<PathBuf>,
}

/// A host that nobody calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { identity = \"...\" }")]
#[non_exhaustive]
pub struct Caller {
    /// Its Ed25519 key.
    pub identity: IdentityKey,
}

/// An aggregator or a dealer, as the others reach it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Host {
    /// Where it listens.
    pub address: Address,
    /// Its Ed25519 key.
    pub identity: IdentityKey,
}

impl Config {
    /// Reads a config whose paths start from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, TextError> {
        let mut config: Self = from_toml(text).map_err(|mut error| {
            let is_late = |key| error.message.starts_with(&format!("unknown field `{key}`"));
            if let Some(key) =
                ["database", "objects", "lease", "marks"].into_iter().find(|key| is_late(*key))
            {
                error.message = format!("`{key}` must come before the first table");
            }
            error
        })?;
        if let Some(message) = config.fault() {
            return Err(TextError { line: None, message: message.into() });
        }
        let mut paths = vec![&mut config.key, &mut config.identity, &mut config.data];
        paths.extend(&mut config.marks);
        if let Some(Http { certificate, certificate_key, .. }) = &mut config.http {
            paths.extend(certificate.iter_mut().chain(certificate_key));
        }
        if let Some(Mqtt { password_file, ca, .. }) = &mut config.mqtt {
            paths.extend(password_file.iter_mut().chain(ca));
        }
        for TaskConfig { file, roster, tickets, paillier_key, .. } in &mut config.tasks {
            paths.extend([file].into_iter().chain(roster).chain(tickets).chain(paillier_key));
        }
        paths.into_iter().try_for_each(|path| forms::resolve(path, folder))?;
        Ok(config)
    }

    fn fault(&self) -> Option<&'static str> {
        Some(match self {
            Self { database: Some(_), objects: None, .. } => "`database` needs `objects` too",
            Self { database: None, objects: Some(_), .. } => "`objects` needs a `database` too",
            Self { floors: Floors { max_epsilon, max_delta, .. }, .. }
                if !max_epsilon.iter().chain(max_delta).all(|&most| most > 0.0) =>
            {
                "`max_epsilon` and `max_delta` are positive numbers"
            }
            _ if self.poll.subsec_nanos() != 0 => "`poll` is whole seconds",
            Self {
                http: Some(Http { certificate: None, certificate_key: Some(_), .. }), ..
            } => "`certificate_key` needs a `certificate`",
            Self { mqtt: Some(Mqtt { user: None, password_file: Some(_), .. }), .. } => {
                "`password_file` needs a `user`"
            }
            _ => return None,
        })
    }
}

fn default_data() -> PathBuf {
    "data".into()
}

fn default_lease() -> Duration {
    Duration::from_secs(15)
}

fn default_listen() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, 7400).into()
}

fn default_keep() -> Duration {
    Duration::from_secs(24 * 3600)
}

fn default_poll() -> Duration {
    Duration::from_secs(10)
}

fn default_topic() -> String {
    "hushsum".into()
}
