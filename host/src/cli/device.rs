//! What `fetch`, `submit` and `relay` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hushsum::config::{parse_duration, read_up_to};
use hushsum::round::Layout;
use hushsum::service::{DeviceClient, LeaderLink};
use hushsum_core::keys::Credentials;
use zeroize::Zeroizing;

use super::files;

/// Where a fetched model's metadata has its task and its round, in hexadecimal.
pub const TASK_KEY: &str = "hushsum.task";
pub const ROUND_KEY: &str = "hushsum.round";

#[derive(clap::Args)]
#[command(next_help_heading = "Leader")]
pub struct LeaderArgs {
    /// The leader's port for devices, such as http://127.0.0.1:7402
    #[arg(long, value_name = "URL", env = "HUSHSUM_LEADER", hide_env_values = true)]
    leader: String,
    /// For HTTPS, trust these certificates and not the system's
    #[arg(long, value_name = "FILE", env = "HUSHSUM_CA")]
    ca: Option<PathBuf>,
}

impl LeaderArgs {
    pub fn link(&self) -> anyhow::Result<LeaderLink> {
        Ok(LeaderLink::new(&self.leader, self.ca.as_deref())?)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// This device's file from `hushsum provision`
    #[arg(long, value_name = "FILE", env = "HUSHSUM_KEYS", hide_env_values = true)]
    keys: PathBuf,
    /// The task's file. A later task is accepted if it has the same tensors, and no lower minimum or
    /// less noise
    #[arg(long, value_name = "FILE", env = "HUSHSUM_TASK")]
    task: PathBuf,
    /// For how long to try while the leader is unavailable or silent
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_duration)]
    patience: Duration,
    #[command(flatten)]
    leader: LeaderArgs,
}

impl DeviceArgs {
    pub fn client(&self) -> anyhow::Result<(DeviceClient, Layout)> {
        let keys = || {
            let bytes = Zeroizing::new(read_up_to(&self.keys, 1)?);
            Credentials::from_bytes(&bytes).map_err(|_| {
                anyhow!("this is no .keys file from `hushsum provision`, or it is damaged")
            })
        };
        let (keys, task) = (
            keys().with_context(|| self.keys.display().to_string())?,
            files::read_task(&self.task)?,
        );
        let mut client = DeviceClient::for_task(self.leader.link()?, keys, &task);
        client.patience = self.patience;
        Ok((client, task.layout().clone()))
    }
}

/// What `--wait` says, with or without its time.
pub fn time_to_wait(option: Option<Option<Duration>>) -> Duration {
    option.map_or(Duration::ZERO, |time| time.unwrap_or(Duration::MAX))
}
