//! The keys and configs of the aggregators, a collector and perhaps a dealer on this machine.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use anyhow::Context;
use hushsum::paillier::PrivateKey;
use hushsum::round::Task;
use hushsum::service::{Identity, x25519};
use hushsum_core::keys::SecretKey;
use rand::RngExt;

use super::files;
use super::task::Keys;

pub const ROSTER: &str = "devices/roster.txt";

/// How many ports a deployment takes, one after another.
pub const PORTS: u16 = 6;

const HOSTS: [&str; 3] = ["leader", "helper", "collector"];

pub struct Deployment {
    /// In the order of `HOSTS`.
    pub keys: [SecretKey; 3],
    identities: [Identity; 3],
    /// With this there is no helper.
    paillier: Option<PrivateKey>,
    pub port: u16,
}

impl Deployment {
    /// A `port` of 0 stands for any that are free.
    pub fn new(port: u16, paillier: Option<PrivateKey>) -> anyhow::Result<Self> {
        let rng = &mut rand::rng();
        let is_free = |first: &u16| {
            (*first..first + PORTS)
                .all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        };
        // These lie below the ports that the system hands to clients.
        let free = || (0..100).map(|_| rand::rng().random_range(1700..5000) * PORTS).find(is_free);
        Ok(Self {
            keys: HOSTS.map(|_| SecretKey::random(rng)),
            identities: HOSTS.map(|_| Identity::random(rng)),
            paillier,
            port: (port != 0).then_some(port).or_else(free).context("no ports are free")?,
        })
    }

    /// The aggregators' names.
    pub fn servers(&self) -> &'static [&'static str] {
        &HOSTS[..if self.paillier.is_some() { 1 } else { 2 }]
    }

    pub fn public_keys(&self) -> Keys {
        Keys {
            aggregators: self.keys[..self.servers().len()].iter().map(SecretKey::public).collect(),
            collector: self.keys[2].public(),
            paillier: self.paillier.as_ref().map(|key| key.public().clone()),
        }
    }

    pub fn leader_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port + 2)
    }

    /// `more` is further tables for the leader.
    pub fn write(&self, folder: &Path, task: &Task, more: &str) -> anyhow::Result<()> {
        files::new_folder(&folder.join("keys"))?;
        files::write(&folder.join("task.bin"), &task.to_file_bytes())?;
        let (collector, port) = (self.identities[2].public(), self.port);
        let entries =
            self.identities[..self.servers().len()].iter().zip(port..).map(|(identity, port)| {
                format!(
                    "  {{ address = \"127.0.0.1:{port}\", identity = \"{}\" }},\n",
                    identity.public()
                )
            });
        let aggregators = format!("aggregators = [\n{}]\n", String::from_iter(entries));
        let dealer = if task.is_checked() { self.write_dealer(folder)? } else { String::new() };
        let is_present =
            |(_, host): &(u16, &str)| *host == "collector" || self.servers().contains(host);
        for (index, host) in (0..).zip(HOSTS).filter(is_present) {
            let (key, identity) = (format!("keys/{host}.pem"), format!("keys/{host}-identity.pem"));
            files::write_private(
                &folder.join(&key),
                x25519::to_pem(&self.keys[usize::from(index)]).as_bytes(),
            )?;
            files::write_private(
                &folder.join(&identity),
                self.identities[usize::from(index)].to_pem().as_bytes(),
            )?;
            let server = format!(
                "data = \"{host}-data\"\n\
                 marks = \"{host}-marks\" # never restore this from a backup\n\
                 listen = \"127.0.0.1:{}\"   # for the collector and the leader\n\
                 monitor = \"127.0.0.1:{}\"  # /healthz and /metrics\n\
                 keep = \"1d\"                 # how long a round is kept once it has ended\n",
                port + index,
                port + 3 + index,
            );
            let devices = format!(
                "poll = \"1s\"                 # how often devices ask for news\n\n\
                 [http]\nlisten = \"127.0.0.1:{}\"   # for devices\n\n\
                 # [mqtt]\n# broker = \"127.0.0.1:1883\"\n{more}",
                port + 2
            );
            let vetting = format!(
                "roster = \"{ROSTER}\"\ncollector = {{ identity = \"{collector}\" }}\n{dealer}"
            );
            let (own, vetting) = match host {
                "leader" => (server + &devices, vetting),
                "helper" => (server, vetting),
                _ => (String::new(), self.write_paillier_key(folder)?),
            };
            let config = format!(
                "key = \"{key}\"\nidentity = \"{identity}\"\n{own}\n[[task]]\nfile = \"task.bin\"\n{vetting}{aggregators}"
            );
            files::write(&folder.join(format!("{host}.toml")), config.as_bytes())?;
        }
        Ok(())
    }

    /// Returns the line by which the collector's config names it, if there is one.
    fn write_paillier_key(&self, folder: &Path) -> anyhow::Result<String> {
        let (Some(key), file) = (&self.paillier, "keys/collector-paillier.json") else {
            return Ok(String::new());
        };
        files::write_private(&folder.join(file), key.to_json().as_bytes())?;
        Ok(format!("paillier_key = \"{file}\"\n"))
    }

    /// Returns the line by which an aggregator's config names it.
    fn write_dealer(&self, folder: &Path) -> anyhow::Result<String> {
        let (identity, file) = (Identity::random(&mut rand::rng()), "keys/dealer-identity.pem");
        files::write_private(&folder.join(file), identity.to_pem().as_bytes())?;
        let ([leader, helper, _], port) =
            (self.identities.each_ref().map(Identity::public), self.port + 5);
        let config = format!(
            "identity = \"{file}\"\nlisten = \"127.0.0.1:{port}\"\ndeals_to = [\n  \"{leader}\",\n  \"{helper}\",\n]\n"
        );
        files::write(&folder.join("dealer.toml"), config.as_bytes())?;
        Ok(format!(
            "dealer = {{ address = \"127.0.0.1:{port}\", identity = \"{}\" }}\n",
            identity.public()
        ))
    }
}
