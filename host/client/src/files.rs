//! The files that a config names. Errors name the file.

use std::path::Path;

use hushsum_core::keys::SecretKey;
use hushsum_core::wire::VERSION;
use hushsum_engine::config::{Config, DealerConfig, TaskConfig, read_text};
use hushsum_engine::files::read_up_to;
use hushsum_engine::paillier;
use hushsum_engine::round::Task;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;

use crate::trust::{self, Names};
use crate::{Error, Identity, x25519};

/// Room for the most tensors, with names of over 1,000 bytes each.
const MAX_TASK_MIB: u64 = 128;

/// Reads the config of a server or a collector.
pub fn read_config(path: &Path) -> Result<Config, Error> {
    match read_any_config(path)? {
        AnyConfig::WithTasks(config) => Ok(*config),
        AnyConfig::Dealer(_) => {
            Err(Error::in_file(path, "this is a dealer's config, which has no tasks"))
        }
    }
}

/// A config of either kind.
pub enum AnyConfig {
    /// An aggregator's or a collector's.
    WithTasks(Box<Config>),
    /// A dealer's.
    Dealer(DealerConfig),
}

/// Reads the config of any host.
pub fn read_any_config(path: &Path) -> Result<AnyConfig, Error> {
    let (text, folder) = (
        read_text(path).map_err(|error| Error::in_file(path, error))?,
        path.parent().unwrap_or(path),
    );
    let config = DealerConfig::parse(&text, folder).and_then(|dealer| match dealer {
        Some(dealer) => Ok(AnyConfig::Dealer(dealer)),
        None => Config::parse(&text, folder).map(|config| AnyConfig::WithTasks(config.into())),
    });
    config.map_err(|error| Error::in_file(path, error))
}

/// Reads a file from `hushsum task new`.
pub fn read_task(path: &Path) -> Result<Task, Error> {
    let bytes = read_up_to(path, MAX_TASK_MIB).map_err(|error| Error::in_file(path, error))?;
    let foreign = "this is no file from `hushsum task new`";
    Task::from_file_bytes(&bytes).map_err(|error| match bytes.first() {
        Some(&VERSION) => Error::in_file(path, format!("{foreign}: {error}")),
        _ => Error::in_file(path, format!("{foreign}, or one from another version")),
    })
}

/// A task, if its config lists each of its aggregators.
pub fn listed_task(config: &TaskConfig) -> Result<Task, Error> {
    let task = read_task(&config.file)?;
    match (task.fields().aggregators.len(), config.aggregators.len()) {
        (named, listed) if named == listed => Ok(task),
        (named, listed) => Err(Error::in_file(
            &config.file,
            format!("it has {named} aggregators, and the config lists {listed}"),
        )),
    }
}

/// The X25519 key that `config` names.
pub fn secret_key(config: &Config) -> Result<SecretKey, Error> {
    read(&config.key, x25519::from_pem)
}

/// Reads an Ed25519 key.
pub fn identity(path: &Path) -> Result<Identity, Error> {
    read(path, Identity::from_pem)
}

pub(crate) fn paillier_key(path: &Path) -> Result<paillier::PrivateKey, Error> {
    read(path, paillier::PrivateKey::from_json)
}

/// Reads certificates in PEM.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    trust::certificates(path).map_err(|cause| Error::in_file(path, cause))
}

/// For calls to a server that the certificates in the file `ca` vouch for.
pub fn trusting(ca: &Path) -> Result<ClientConfig, Error> {
    Ok(trust::client(certificates(ca)?, Names::Checked).with_no_client_auth())
}

pub(crate) fn read<K, E: ToString>(
    path: &Path,
    parse: fn(&str) -> Result<K, E>,
) -> Result<K, Error> {
    let text = read_text(path).map_err(|error| Error::in_file(path, error))?;
    parse(&text).map_err(|error| Error::in_file(path, error))
}
