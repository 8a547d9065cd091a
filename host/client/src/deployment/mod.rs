//! The keys and configs of the aggregators, a collector and perhaps a dealer on this machine.

mod session;
mod trial;

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use hushsum_engine::paillier::PrivateKey;
use hushsum_engine::round::{SecretKey, Task};
use hushsum_engine::workflow::Keys;
use hushsum_engine::{Result, bail, ensure, files};
use rand::RngExt;
use toml_edit::{DocumentMut, Item};

pub use self::trial::{Trial, TrialOptions};
use crate::{Identity, x25519};

const HOSTS: [&str; 4] = ["leader", "helper", "collector", "dealer"];
/// From the first: each aggregator's port for hosts, the leader's for devices, their monitors, the dealer's.
const PORTS: u16 = 6;

/// All hosts of a task, on loopback and with new keys.
pub struct Deployment {
    /// The leader's, the helper's and the collector's.
    pub keys: [SecretKey; 3],
    /// The first of its six ports.
    pub port: u16,
    /// How often devices ask for news, in seconds. With 0 they hardly pause.
    pub poll: u32,
    /// In the order of `HOSTS`.
    identities: [Identity; 4],
    /// With this there is no helper.
    paillier: Option<PrivateKey>,
}

impl Deployment {
    /// The highest that its first port can be.
    pub const LAST_PORT: u16 = u16::MAX - PORTS;

    /// A `port` of 0 stands for any that are free.
    pub fn new(port: u16, paillier: Option<PrivateKey>) -> Result<Self> {
        let rng = &mut rand::rng();
        let is_free = |first: &u16| {
            (*first..first + PORTS)
                .all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        };
        // These lie below the ports that the system hands to clients.
        let free = || (0..100).map(|_| rand::rng().random_range(1700..5000) * PORTS).find(is_free);
        let Some(port @ ..=Self::LAST_PORT) = (port != 0).then_some(port).or_else(free) else {
            bail!(Options, "no ports are free");
        };
        let (keys, identities) =
            ([(); _].map(|()| SecretKey::random(rng)), HOSTS.map(|_| Identity::random(rng)));
        Ok(Self { keys, port, poll: 1, identities, paillier })
    }

    /// What its task must name.
    pub fn public_keys(&self) -> Keys {
        let count = if self.paillier.is_some() { 1 } else { 2 };
        Keys {
            aggregators: self.keys[..count].iter().map(SecretKey::public).collect(),
            collector: self.keys[2].public(),
            paillier: self.paillier.as_ref().map(|key| key.public().clone()),
        }
    }

    /// The servers that `task` needs. Each has the config `NAME.toml`.
    pub fn servers(task: &Task) -> impl Iterator<Item = &'static str> {
        HOSTS[..task.fields().aggregators.len().min(2)]
            .iter()
            .copied()
            .chain(task.is_checked().then_some("dealer"))
    }

    /// Where devices report.
    pub fn leader_url(&self) -> String {
        format!("http://{}", self.address(2))
    }

    /// Writes the task, and each host's keys and config. The roster is to be `devices/roster.txt`.
    pub fn write(&self, folder: &Path, task: &Task) -> Result<()> {
        let (named, own) = (task.fields().aggregators, self.public_keys().aggregators);
        ensure!(Input, named == own, "the task does not name this deployment's aggregators");
        files::new_folder(&folder.join("keys"))?;
        files::write(&folder.join("task.bin"), &task.to_file_bytes())?;
        let secret = |name: &str, text: &str| {
            files::write_private(&folder.join("keys").join(name), text.as_bytes())
        };
        self.paillier
            .iter()
            .try_for_each(|key| secret("collector-paillier.json", &key.to_json()))?;
        for (index, host) in HOSTS.into_iter().enumerate() {
            if host == "collector" || Self::servers(task).any(|server| server == host) {
                self.keys
                    .get(index)
                    .iter()
                    .try_for_each(|key| secret(&format!("{host}.pem"), &x25519::to_pem(key)))?;
                secret(&format!("{host}-identity.pem"), &self.identities[index].to_pem())?;
                let config =
                    if host == "dealer" { self.dealer_config() } else { self.config(index, task) };
                files::write(&folder.join(format!("{host}.toml")), config.to_string().as_bytes())?;
            }
        }
        Ok(())
    }

    fn address(&self, offset: usize) -> String {
        format!("127.0.0.1:{}", usize::from(self.port) + offset)
    }

    fn config(&self, index: usize, task: &Task) -> DocumentMut {
        let (mut config, host) = (template(include_str!("host.toml")), HOSTS[index]);
        set(&mut config["key"], format!("keys/{host}.pem"));
        set(&mut config["identity"], format!("keys/{host}-identity.pem"));
        set(&mut config["data"], format!("{host}-data"));
        set(&mut config["marks"], format!("{host}-marks"));
        set(&mut config["listen"], self.address(index));
        set(&mut config["poll"], format!("{}s", self.poll));
        set(&mut config["monitor"], self.address(3 + index));
        set(&mut config["http"]["listen"], self.address(2));
        let is_server = host != "collector";
        config.retain(|key, _| match key {
            "key" | "identity" | "task" => true,
            "poll" | "http" => host == "leader",
            _ => is_server,
        });

        let table = &mut config["task"][0];
        set(&mut table["collector"]["identity"], self.identities[2].public());
        set(&mut table["dealer"]["identity"], self.identities[3].public());
        set(&mut table["dealer"]["address"], self.address(5));
        for aggregator in 0..2 {
            set(
                &mut table["aggregators"][aggregator]["identity"],
                self.identities[aggregator].public(),
            );
            set(&mut table["aggregators"][aggregator]["address"], self.address(aggregator));
        }
        let table = table.as_table_mut().expect("the template has it");
        table.retain(|key, _| match key {
            "roster" | "collector" => is_server,
            "dealer" => is_server && task.is_checked(),
            "paillier_key" => !is_server && self.paillier.is_some(),
            _ => true,
        });
        if self.paillier.is_some() {
            table["aggregators"].as_array_mut().expect("the template has it").remove(1);
        }
        if host != "leader" {
            // This is the comment about MQTT.
            table.decor_mut().set_prefix("\n");
        }
        config
    }

    fn dealer_config(&self) -> DocumentMut {
        let mut config = template(include_str!("dealer.toml"));
        set(&mut config["listen"], self.address(5));
        (0..2)
            .for_each(|index| set(&mut config["deals_to"][index], self.identities[index].public()));
        config
    }
}

fn template(text: &str) -> DocumentMut {
    text.parse().expect("the template is TOML")
}

/// Keeps the comment beside it.
fn set(item: &mut Item, text: impl ToString) {
    let old = item.as_value().expect("the template has it").decor().clone();
    let mut value = toml_edit::Value::from(text.to_string());
    *value.decor_mut() = old;
    *item = value.into();
}
