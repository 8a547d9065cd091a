//! The config of the dealer of norm checks.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{IdentityKey, TextError, forms, from_toml};

/// A dealer knows no task, so a new task changes nothing here.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DealerConfig {
    /// The file of its Ed25519 key.
    pub identity: PathBuf,
    /// Where the aggregators reach it.
    #[serde(deserialize_with = "forms::listen")]
    pub listen: SocketAddr,
    /// Where it answers for its health.
    #[serde(default, deserialize_with = "forms::some")]
    pub monitor: Option<SocketAddr>,
    /// The identities of the aggregators that may call it.
    pub deals_to: Vec<IdentityKey>,
}

impl DealerConfig {
    /// Reads a config whose paths start from `folder`; `None` if it lacks `deals_to`, and so is no dealer's.
    pub fn parse(text: &str, folder: &Path) -> Result<Option<Self>, TextError> {
        #[derive(Deserialize)]
        struct Any {
            deals_to: Option<IgnoredAny>,
        }
        let Some(_) = from_toml::<Any>(text)?.deals_to else { return Ok(None) };
        let mut config: Self = from_toml(text)?;
        match config.deals_to.len() {
            ..2 => Err(TextError {
                line: None,
                message: "`deals_to` needs the identity of each aggregator".into(),
            }),
            _ => forms::resolve(&mut config.identity, folder).map(|()| Some(config)),
        }
    }
}
