//! One file with all that a PC needs to take part: the leader's address, the task and the device's keys.

use std::path::{Path, PathBuf};

use hushsum_engine::config::{decode_text, read_text};
use hushsum_engine::files::{self, read_up_to};
use hushsum_engine::round::{Credentials, Device, Task};
use hushsum_engine::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use zeroize::{Zeroize, ZeroizeOnDrop, Zeroizing};

use super::reporting::read_keys;
use crate::{DeviceClient, LeaderLink, trust};

const VERSION: u8 = 1;

/// Room for the largest task, in hexadecimal.
const MAX_MIB: u64 = 260;

/// What a device is given. It holds the device's secret keys.
pub struct Invite {
    /// The leader's port for devices, as for [`LeaderLink::new`].
    pub leader: String,
    /// The task. A later one is accepted as by [`DeviceClient::for_task`].
    pub task: Task,
    /// The device's keys.
    pub keys: Credentials,
    /// The certificates to trust, in PEM.
    ca: Option<String>,
    file: Option<PathBuf>,
}

#[derive(Serialize, Deserialize, Zeroize, ZeroizeOnDrop)]
struct Stored {
    hushsum_invite: u8,
    leader: String,
    ca: Option<String>,
    #[serde(with = "hex")]
    task: Vec<u8>,
    #[serde(with = "hex")]
    keys: Vec<u8>,
    /// Of the task, in which damage might not show.
    checksum: u32,
}

impl Invite {
    /// One for each of these files from `hushsum provision`. They trust the certificates in the file `ca`, and else
    /// the system's.
    pub fn all(
        leader: &str,
        ca: Option<&Path>,
        task: &Task,
        keys: &[PathBuf],
    ) -> Result<Vec<Self>> {
        LeaderLink::new(leader, ca)?;
        let ca = ca
            .map(|path| read_text(path).map(|text| only_certificates(&text)).at(path.display()))
            .transpose()?;
        let invite = |path: &PathBuf| {
            let device = Device::new(read_keys(path)?);
            device.check_task(task).at(path.display())?;
            let keys = Credentials::from_bytes(device.credentials().expose())?;
            Ok(Self {
                leader: leader.trim().into(),
                task: task.clone(),
                keys,
                ca: ca.clone(),
                file: None,
            })
        };
        keys.iter().map(invite).collect()
    }

    /// Reads what [`write`](Self::write) has written.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = Zeroizing::new(read_up_to(path, MAX_MIB).at(path.display())?);
        let invite = Self::parse(&Zeroizing::new(decode_text(&bytes).unwrap_or_default()))
            .at(path.display())?;
        Ok(Self { file: Some(path.into()), ..invite })
    }

    /// The same from its text.
    pub fn parse(text: &str) -> Result<Self> {
        let stored: Stored = match serde_json::from_str(text) {
            Ok(stored) => stored,
            // The parser's own message could quote the keys.
            Err(error) => bail!(
                Input,
                "this is no file from `hushsum invite`, or its JSON is wrong by line {}",
                error.line()
            ),
        };
        let keys = match Credentials::from_bytes(&stored.keys) {
            _ if stored.hushsum_invite != VERSION => {
                bail!(Input, "this is from a later version of hushsum")
            }
            Ok(keys) if stored.checksum == crc32fast::hash(&stored.task) => keys,
            _ => bail!(Input, "this is damaged: it does not match its checksum"),
        };
        let task = Task::from_file_bytes(&stored.task)?;
        Ok(Self { leader: stored.leader.clone(), task, keys, ca: stored.ca.clone(), file: None })
    }

    /// To a new file of JSON, which only its owner can read.
    pub fn write(&self, path: &Path) -> Result<()> {
        let (task, keys) = (self.task.to_file_bytes(), self.keys.expose().to_vec());
        let (leader, ca, checksum) = (self.leader.clone(), self.ca.clone(), crc32fast::hash(&task));
        let stored = Stored { hushsum_invite: VERSION, leader, ca, task, keys, checksum };
        files::write_key(
            path,
            &Zeroizing::new(serde_json::to_vec_pretty(&stored).expect("every key is a string")),
        )
    }

    /// The device. Nothing is sent yet.
    pub fn accept(self) -> Result<DeviceClient> {
        let trusted = self.ca.as_deref().map(trust::certificates_in).transpose();
        let trusted =
            trusted.map_err(|cause| crate::Error::Setup(format!("the invite's `ca`: {cause}")))?;
        let client = DeviceClient::for_task(
            LeaderLink::trusting(&self.leader, trusted)?,
            self.keys,
            &self.task,
        );
        match self.file {
            Some(file) => client.with_tickets_beside(&file),
            None => Ok(client),
        }
    }
}

/// A server's file may hold its private key too, which no device may get.
fn only_certificates(text: &str) -> String {
    const MARKS: [&str; 2] = ["-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"];
    let bodies = text.split(MARKS[0]).skip(1).filter_map(|rest| rest.split_once(MARKS[1]));
    bodies.map(|(body, _)| [MARKS[0], body, MARKS[1], "\n"].concat()).collect()
}
