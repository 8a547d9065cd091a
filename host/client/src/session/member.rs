//! A host or a client that has read its session's config and its key.

use std::net::{SocketAddr, TcpListener};
use std::path::{Display, Path};

use hushsum_engine::config::read_text;
use hushsum_engine::mpc::{self, Failure, Fault, Host, Network};
use hushsum_engine::onnx::Settings;
use hushsum_engine::onnx::training::Trainer;
use hushsum_engine::{Context, Error, Result, bail, ensure};

use super::{Config, Work, call_parties, connect};
use crate::{Identity, files};

/// A party or the dealer of a session.
pub struct Member {
    /// The session.
    pub config: Config,
    /// Which host this is.
    pub me: Host,
    /// Its key.
    pub identity: Identity,
    address: String,
}

fn read(config: &Path, key: &Path) -> Result<(Config, Identity)> {
    let text = read_text(config).at(config.display())?;
    Ok((Config::parse(&text).at(config.display())?, files::identity(key)?))
}

/// Reads the config of a session that runs a model, and the `key` of one of its clients.
pub fn read_as_client(path: &Path, key: &Path) -> Result<(Config, Settings, Identity)> {
    let ((config, identity), path, key) = (read(path, key)?, path.display(), key.display());
    let Work::Inference(settings, ref clients) = config.work else {
        bail!(Options, "{path}: this session runs no model; its operation must be \"infer\"");
    };
    check_listed(clients.contains(&identity.public()), &identity, path, key)?;
    Ok((config, settings, identity))
}

/// The client that has this `key`, and whether it may see the weights. `None` unless the session is a training.
pub fn trainer(path: &Path, key: &Path) -> Result<Option<(Trainer, bool)>> {
    let (Config { peers, patience, work }, identity) = read(path, key)?;
    let Work::Training(settings, clients) = work else { return Ok(None) };
    let mut own = clients.iter().filter(|client| client.identity == identity.public()).peekable();
    check_listed(own.peek().is_some(), &identity, path.display(), key.display())?;
    let may_see = own.any(|client| client.may_see);
    Ok(Some((Trainer::new(settings, move || call_parties(&peers, &identity, patience))?, may_see)))
}

fn check_listed(
    is_listed: bool,
    identity: &Identity,
    path: Display<'_>,
    key: Display<'_>,
) -> Result<()> {
    let public = identity.public();
    ensure!(Input, is_listed, "{key}: this is the wrong key; `clients` in {path} lacks {public}");
    Ok(())
}

impl Member {
    /// The host that has the `key`. It listens at its address in the config, unless it is given another.
    pub fn read(path: &Path, key: &Path, listen: Option<SocketAddr>) -> Result<Self> {
        let ((config, identity), path, key) = (read(path, key)?, path.display(), key.display());
        let Some((me, peer)) =
            config.peers.iter().find(|(_, peer)| peer.identity == identity.public())
        else {
            bail!(
                Input,
                "{key}: this is the wrong key; no host in {path} has {}",
                identity.public()
            );
        };
        let address = listen.map_or(peer.address.clone(), |address| address.to_string());
        Ok(Self { config, me, identity, address })
    }

    /// Opens its port; `None` if nobody calls this host.
    pub fn listen(&self) -> Result<Option<TcpListener>> {
        let Self { config: Config { peers, work, .. }, address, .. } = self;
        let is_called = matches!(work, Work::Inference(..) | Work::Training(..))
            || self.me != Host::Party(peers.parties.len() as u8 - 1);
        let listener = is_called.then(|| TcpListener::bind(address)).transpose();
        listener
            .at(format_args!("cannot listen at {address:?} (option `listen` can choose another)"))
    }

    /// Waits until all hosts are connected.
    pub fn connect(&self, listener: Option<TcpListener>) -> Result<Network> {
        let Self { config: Config { peers, patience, .. }, me, identity, .. } = self;
        connect(peers, *me, identity, listener, *patience).map_err(|error| self.explain(error))
    }

    /// Where two hosts disagree, the one that is named need not be the one that is wrong.
    pub fn explain(&self, error: mpc::Error) -> Error {
        let hint = match (&error, self.config.peers.parties.len()) {
            (mpc::Error::Session(Failure { fault: Fault::OtherProgram, .. }), 2) => {
                "party 0's differs, so compare both configs"
            }
            (mpc::Error::Session(Failure { fault: Fault::OtherSharing, .. }), 2) => {
                "party 0's differs, so inspect both files"
            }
            (mpc::Error::Session(Failure { fault: Fault::WrongKey, .. }), _) => {
                "or a config has the wrong key or address for it"
            }
            _ => return error.into(),
        };
        Error::new(error.kind(), format!("{error}; {hint}"))
    }
}
