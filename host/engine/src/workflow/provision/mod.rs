//! The keys of new devices, and their roster.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use hushsum_core::keys::{Credentials, PublicKey, SecretKey};
use zeroize::Zeroizing;

use super::Progress;
use super::c_header::byte_rows;
use crate::round::{Device, Task};
use crate::{Context, Error, Result, ensure, files};

/// The most that are provisioned into one folder.
pub const MAX_DEVICES: u32 = 1_000_000;

/// What new devices will accept.
#[derive(Clone, Copy, Debug)]
pub enum Trust<'a> {
    /// Any task of shares with these, the leader first.
    Aggregators(&'a [PublicKey]),
    /// The same with this task's aggregators; but under Paillier, only this very task.
    Task(&'a Task),
}

/// How to [`provision`].
#[derive(Clone, Default)]
pub struct ProvisionOptions {
    /// Writes each device's keys as a C header, and not as raw bytes.
    pub c: bool,
    /// A step for each device.
    pub progress: Progress,
}

impl ProvisionOptions {
    /// Refuses keys that no firmware could use.
    pub fn check(&self, is_paillier: bool) -> Result<()> {
        ensure!(
            Options,
            !(self.c && is_paillier),
            "option `c`: Paillier is for PCs and gateways; firmware takes part on shares"
        );
        Ok(())
    }
}

/// What [`provision`] has written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Provisioned {
    /// The public keys, for every aggregator's operator.
    pub roster: PathBuf,
    /// The name of each device's file in the folder.
    pub names: Vec<String>,
}

/// Writes the keys of `count` devices to a new or empty folder. Only their owner can read them.
pub fn provision(
    count: u32,
    trust: Trust<'_>,
    out: &Path,
    options: &ProvisionOptions,
) -> Result<Provisioned> {
    ensure!(
        Options,
        (1..=MAX_DEVICES).contains(&count),
        "1 to {MAX_DEVICES} devices can be provisioned at once"
    );
    match trust {
        Trust::Task(task) => options.check(task.paillier_key().is_some())?,
        Trust::Aggregators(keys) => {
            ensure!(
                Options,
                (2..=4).contains(&keys.len()),
                "give option `aggregator` 2 to 4 times; the workers of a Paillier task need option `task`"
            );
            ensure!(
                Input,
                HashSet::<_>::from_iter(keys).len() == keys.len(),
                "every aggregator needs a key of its own"
            );
        }
    }
    let device = || {
        let key = SecretKey::random(&mut rand::rng());
        let device = match trust {
            Trust::Aggregators(aggregators) => Device::new(key.credentials(aggregators)?),
            Trust::Task(task) => Device::provision(&key, task)?,
        };
        Ok::<_, Error>((key.public(), device))
    };
    // A weak key is refused before anything is written.
    device().at("an aggregator's key")?;

    files::new_folder(out)?;
    let mut roster = String::from("# One device's public key on each line.\n");
    let (digits, extension) =
        (count.to_string().len().max(4), if options.c { "h" } else { "keys" });
    let names =
        Vec::from_iter((1..=count).map(|number| format!("device-{number:0digits$}.{extension}")));
    let stage = options.progress.stage("provisioning", Some(count.into()));
    for name in &names {
        let (public, device) = device()?;
        files::write_private(&out.join(name), &contents(device.credentials(), options.c))?;
        roster += &format!("{} # {name}, id {}\n", hex::encode(public.0), device.id());
        stage.done(1);
    }
    let path = out.join("roster.txt");
    files::write(&path, roster.as_bytes())?;
    Ok(Provisioned { roster: path, names })
}

fn contents(credentials: &Credentials, as_c: bool) -> Zeroizing<Vec<u8>> {
    let bytes = credentials.expose();
    if !as_c {
        return bytes.to_vec().into();
    }
    let start = format!(
        "/* The secret keys of device {}, from `hushsum provision`. */\n\
         #ifndef DEVICE_KEYS_H\n#define DEVICE_KEYS_H\n\n#include \"hushsum.h\"\n\n\
         static const hushsum_keys device_keys = {{{{\n",
        credentials.id()
    );
    [start.as_bytes(), Zeroizing::new(byte_rows(bytes)).as_bytes(), b"}};\n\n#endif\n"]
        .concat()
        .into()
}
