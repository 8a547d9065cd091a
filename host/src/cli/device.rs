//! What `fetch`, `submit` and `relay` share.

use std::path::PathBuf;
use std::time::Duration;

use hushsum::config::parse_duration;
use hushsum::service::{DeviceClient, LeaderLink};

#[derive(clap::Args)]
#[command(next_help_heading = "Leader")]
pub struct LeaderArgs {
    /// The leader's port for devices, such as http://127.0.0.1:7402
    #[arg(long, value_name = "URL", env = "HUSHSUM_LEADER", hide_env_values = true)]
    pub leader: String,
    /// For HTTPS, trust these certificates and not the system's
    #[arg(long, value_name = "FILE", env = "HUSHSUM_CA")]
    pub ca: Option<PathBuf>,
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
    /// For how long to try while the leader is unavailable or silent [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    patience: Option<Duration>,
    #[command(flatten)]
    leader: LeaderArgs,
}

impl DeviceArgs {
    pub fn client(&self) -> anyhow::Result<DeviceClient> {
        let mut client = DeviceClient::open(self.leader.link()?, &self.keys, &self.task)?;
        client.patience = self.patience.unwrap_or(client.patience);
        client.kept_in = Some(self.keys.with_added_extension("update"));
        Ok(client)
    }
}

/// What `--wait` says, with or without its time.
pub fn time_to_wait(option: Option<Option<Duration>>) -> Duration {
    option.map_or(Duration::ZERO, |time| time.unwrap_or(Duration::MAX))
}
