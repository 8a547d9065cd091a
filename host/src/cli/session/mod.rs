//! What the commands that compute on shares have in common.

pub mod config;
pub mod files;
pub mod job;

use std::net::TcpListener;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use hushsum::config::read_text;
use hushsum::mpc::{Error, Failure, Fault, Host, Network, Traffic};
use hushsum::service::{self, Identity};
use indicatif::HumanCount;

use self::config::Config;
use super::console::Console;

/// How a host finds its place in a session.
#[derive(clap::Args)]
pub struct HostArgs {
    /// The session's TOML file, which is the same on every host
    #[arg(value_name = "CONFIG")]
    pub config: PathBuf,
    /// This host's private key, from `hushsum keygen`
    #[arg(long, value_name = "FILE")]
    pub key: PathBuf,
    /// Listen here, such as 0.0.0.0:7400, and not at this host's address in CONFIG
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
}

/// A host that has read its files.
pub struct Member {
    pub config: Config,
    pub me: Host,
    identity: Identity,
    listen: Option<String>,
}

impl HostArgs {
    pub fn read(&self) -> anyhow::Result<Member> {
        let (config, key) = (self.config.display(), self.key.display());
        let parsed = read_text(&self.config)
            .map_err(anyhow::Error::from)
            .and_then(|text| Config::parse(&text));
        let parsed = parsed.with_context(|| config.to_string())?;
        let identity = read_text(&self.key)
            .map_err(anyhow::Error::from)
            .and_then(|text| Ok(Identity::from_pem(&text)?));
        let identity = identity.with_context(|| key.to_string())?;
        let Some((me, _)) = parsed.peers.iter().find(|(_, peer)| peer.key == identity.public())
        else {
            bail!("{key}: this is the wrong key; no host in {config} has {}", identity.public());
        };
        Ok(Member { config: parsed, me, identity, listen: self.listen.clone() })
    }
}

impl Member {
    pub fn connect(&self, console: &Console) -> anyhow::Result<Network> {
        let Self { config: Config { peers, patience, .. }, me, identity, listen } = self;
        let is_last = *me == Host::Party(peers.parties.len() as u8 - 1);
        let own = peers.iter().find(|(host, _)| host == me && !is_last);
        let listener = own.map(|(_, peer)| {
            let address = listen.as_ref().unwrap_or(&peer.address);
            TcpListener::bind(address).with_context(|| {
                format!("cannot listen at {address:?} (--listen can choose another)")
            })
        });
        let listener = listener.transpose()?;
        console.say(format_args!("{me} waits for the others, for up to {:?}", patience.wait));
        let _spinner = console.spinner("waiting");
        let network = service::connect(peers, *me, identity, listener, *patience);
        let network = network.map_err(|error| self.explain(error))?;
        console.say("all hosts are connected");
        Ok(network)
    }

    /// Where two hosts disagree, the one that is named need not be the one that is wrong.
    pub fn explain(&self, error: Error) -> anyhow::Error {
        let hint = match (&error, self.config.peers.parties.len()) {
            (Error::Session(Failure { fault: Fault::OtherProgram, .. }), 2) => {
                "party 0's differs, so compare both configs"
            }
            (Error::Session(Failure { fault: Fault::OtherSharing, .. }), 2) => {
                "party 0's differs, so inspect both files"
            }
            (Error::Session(Failure { fault: Fault::WrongKey, .. }), _) => {
                "or a config has the wrong key or address for it"
            }
            _ => return error.into(),
        };
        anyhow!("{error}; {hint}")
    }
}

pub fn say_sent(console: &Console, traffic: Traffic) {
    console.row("sent", format_args!("{} bytes", HumanCount(traffic.bytes_sent)));
}
