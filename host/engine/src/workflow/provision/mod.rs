//! The keys of new devices, and their roster.

mod image;
mod names;

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use hushsum_core::keys::{Credentials, PublicKey, SecretKey};
use zeroize::Zeroizing;

pub use self::image::{Image, ImageFormat};
use self::names::Names;
use super::Progress;
use super::c_header::byte_rows;
use crate::round::{Device, Task};
use crate::{Context, Error, Result, ensure, files};

/// The most that are provisioned at once.
pub const MAX_DEVICES: u32 = 1_000_000;

/// The devices to [`provision`].
#[derive(Clone, Copy, Debug)]
pub enum Batch<'a> {
    /// So many, numbered on from the last in the folder.
    Count(u32),
    /// One for each line of this text, which has its serial number.
    Serials(&'a str),
}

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
    /// Writes an image to flash, with the keys and a fresh counter.
    pub image: Option<Image>,
    /// A step for each device.
    pub progress: Progress,
}

impl ProvisionOptions {
    /// Refuses keys that no firmware could use.
    pub fn check(&self, is_paillier: bool) -> Result<()> {
        let option = if self.c { "c" } else { "image" };
        ensure!(
            Options,
            !(self.c && self.image.is_some()),
            "give option `c` or option `image`, and not both"
        );
        ensure!(
            Options,
            !((self.c || self.image.is_some()) && is_paillier),
            "option `{option}`: Paillier is for PCs and gateways; firmware takes part on shares"
        );
        self.image.map_or(Ok(()), Image::check)
    }

    fn extension(&self) -> &'static str {
        self.image.map_or(if self.c { "h" } else { "keys" }, Image::extension)
    }

    fn contents(&self, credentials: &Credentials) -> Zeroizing<Vec<u8>> {
        match self.image {
            Some(image) => image.of(credentials),
            None if self.c => c_header(credentials),
            None => credentials.expose().to_vec().into(),
        }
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

/// Writes the keys of new devices, which only their owner can read. The folder is new or empty, or has the roster of
/// an earlier batch, to which it adds.
pub fn provision(
    batch: Batch<'_>,
    trust: Trust<'_>,
    out: &Path,
    options: &ProvisionOptions,
) -> Result<Provisioned> {
    options.check(matches!(trust, Trust::Task(task) if task.paillier_key().is_some()))?;
    if let Trust::Aggregators(keys) = trust {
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

    let path = out.join("roster.txt");
    let (mut roster, _lock) = match path.exists() {
        true => earlier_roster(&path).map(|(text, lock)| (text, Some(lock)))?,
        false => files::expect_empty(out)
            .map(|()| ("# One device's public key on each line.\n".into(), None))?,
    };
    let names = Names::in_use(&roster, out).of(batch)?;
    let names = Vec::from_iter(names.iter().map(|name| format!("{name}.{}", options.extension())));
    std::fs::create_dir_all(out).at(out.display())?;
    let stage = options.progress.stage("provisioning", Some(names.len() as u64));
    for name in &names {
        let (public, device) = device()?;
        files::write_key(&out.join(name), &options.contents(device.credentials()))?;
        roster += &format!("{} # {name}, id {}\n", hex::encode(public.0), device.id());
        stage.done(1);
    }
    files::write(&path, roster.as_bytes())?;
    Ok(Provisioned { roster: path, names })
}

/// Its text, and a lock without which another batch could write the roster and lose this one's lines.
fn earlier_roster(path: &Path) -> Result<(String, File)> {
    let lock = File::create(path.with_file_name(".lock"))
        .and_then(|file| file.lock().map(|()| file))
        .at(path.display())?;
    let bytes = files::read_up_to(path, files::MAX_ROSTER_MIB).at(path.display())?;
    let text = files::decode_text(&bytes).at(path.display())?;
    Ok((text.lines().flat_map(|line| [line, "\n"]).collect(), lock))
}

fn c_header(credentials: &Credentials) -> Zeroizing<Vec<u8>> {
    let bytes = credentials.expose();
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
