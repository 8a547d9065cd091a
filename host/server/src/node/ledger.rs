//! The folder beside an aggregator's key, which a restore of its store does not touch. For each lineage of
//! tasks it has the latest mark, and at the leader who was in the latest sums, and in every
//! evaluation and named sum. With turns it also has their prices, and what lost releases have cost.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use hushsum_client::mark::Mark;
use hushsum_core::keys::{DeviceId, PublicKey};
use hushsum_core::wire::Digest;
use hushsum_engine::round::budget::Prices;
use hushsum_engine::round::{Kind, Round};
use hushsum_engine::tensor::OutputFile;
use serde::{Deserialize, Serialize};

/// How many sums back a restore is guarded against a second one.
const SUMS_KEPT: u32 = 1000;

/// A set of devices, in few bytes.
#[derive(Clone)]
pub struct Crowd([u16; 256]);

impl Default for Crowd {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Crowd {
    /// Up to here, [`difference`](Self::difference) is nearly exact.
    pub const RESOLUTION: u32 = 32;

    pub fn add(&mut self, DeviceId([bucket, low, high, ..]): DeviceId) {
        let sum = &mut self.0[usize::from(bucket)];
        *sum = sum.wrapping_add(u16::from_le_bytes([low | 1, high]));
    }

    /// At least so many devices are in one set and not in the other.
    pub fn difference(&self, other: &Self) -> u32 {
        self.0.iter().zip(&other.0).filter(|(a, b)| a != b).count() as u32
    }
}

/// The folder for the answers to an evaluation of one model, or to the sums of one name.
fn answers(round: &Round) -> String {
    match round.kind() {
        Kind::Evaluate => format!("evaluations/{}", round.model()),
        _ => format!("named/{}", Digest::of(round.brief().names)),
    }
}

#[derive(Serialize, Deserialize)]
pub struct Sum {
    pub release: u32,
    pub round: u32,

    model: [u8; 32],
    crowd: Vec<u16>,
}

impl Sum {
    fn to_bytes(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("it has a known length")
    }
}

/// One lineage's part of the folder. Replicas may share it, and need no lock.
pub struct Ledger {
    folder: PathBuf,
    /// If not, what is written is lost.
    is_writable: bool,
}

impl Ledger {
    pub fn new(
        folder: &Path,
        is_writable: bool,
        PublicKey(key): PublicKey,
        lineage: Digest,
    ) -> Self {
        let name = format!("{}-{}", hex::encode(lineage.prefix()), hex::encode(&key[..4]));
        Self { folder: folder.join(name), is_writable }
    }

    /// Each that the `folder` has for any of these `keys`, with the start of its lineage.
    pub fn all(folder: &Path, keys: &[PublicKey]) -> io::Result<Vec<([u8; 8], Self)>> {
        let own = |folder: PathBuf| {
            let (lineage, key) = folder.file_name()?.to_str()?.split_once('-')?;
            let is_heir = |own: &PublicKey| folder.join("heirs").join(hex::encode(own.0)).exists();
            keys.iter().find(|own| hex::encode(&own.0[..4]) == key || is_heir(own))?;
            Some((hex::FromHex::from_hex(lineage).ok()?, Self { folder, is_writable: true }))
        };
        folder
            .read_dir()?
            .filter_map(|entry| entry.map(|entry| own(entry.path())).transpose())
            .collect()
    }

    /// Makes it that of a later `key` too.
    pub fn leave_to(&self, key: &PublicKey) -> io::Result<()> {
        self.write("heirs", &hex::encode(key.0), &[]).map(drop)
    }

    /// Refuses the folder of another `lineage` that starts alike. Whoever makes tasks can find two such.
    pub fn claim(&self, lineage: Digest) -> io::Result<()> {
        let name = lineage.to_string();
        match self.read_all("lineage")?.first() {
            None => self.write("lineage", &name, &[]).map(drop),
            Some((path, _)) if path.ends_with(name) => Ok(()),
            Some(_) => {
                Err(io::Error::other("another task has the folder for this one; make it anew"))
            }
        }
    }

    pub fn note_prices(&self, prices: Prices) -> io::Result<()> {
        self.write("prices", "prices.json", &serde_json::to_vec(&prices)?).map(drop)
    }

    /// `None` unless the lineage has turns.
    pub fn prices(&self) -> io::Result<Option<Prices>> {
        Ok(self
            .read_all("prices")?
            .pop()
            .map(|(_, bytes)| serde_json::from_slice(&bytes))
            .transpose()?)
    }

    /// Notes the `rho` that every device has paid for some lost releases, of so many in all.
    pub fn note_debt(&self, releases: u32, rho: f64) -> io::Result<()> {
        self.write("debts", &format!("{releases}.json"), &serde_json::to_vec(&(releases, rho))?)
            .map(drop)
    }

    pub fn debts(&self) -> io::Result<Vec<(u32, f64)>> {
        let debts = self.read_all("debts")?.into_iter();
        debts.map(|(_, bytes)| Ok(serde_json::from_slice(&bytes)?)).collect()
    }

    /// Mostly one. `None` stands for a file that is no mark.
    pub fn marks(&self) -> io::Result<Vec<Option<Mark>>> {
        Ok(self
            .read_all("marks")?
            .iter()
            .map(|(_, bytes)| serde_json::from_slice(bytes).ok())
            .collect())
    }

    /// Each has a name of its own, so that a slow writer never replaces a later one.
    pub fn add(&self, mark: Mark, is_outdated: impl Fn(Option<Mark>) -> bool) -> io::Result<()> {
        let own = self.write("marks", &format!("{}.json", mark.counts.total()), &mark.to_json())?;
        for (path, bytes) in self.read_all("marks")? {
            if self.is_writable && path != own && is_outdated(serde_json::from_slice(&bytes).ok()) {
                absent_is_fine(fs::remove_file(path))?;
            }
        }
        Ok(())
    }

    /// Notes who is in the sum that will be this `release` of the lineage.
    pub fn note_sum(&self, release: u32, round: &Round, Crowd(crowd): &Crowd) -> io::Result<()> {
        let sum =
            Sum { release, round: round.number(), model: round.model().0, crowd: crowd.into() };
        self.write("sums", &(release % SUMS_KEPT).to_string(), &sum.to_bytes()).map(drop)
    }

    /// Notes that the store or the collector has forgotten some sums.
    pub fn lose_sums(&self, is_forgotten: impl Fn(&Sum) -> bool) -> io::Result<()> {
        let mut forgotten = self.sums("sums")?.filter(is_forgotten);
        forgotten.try_for_each(|sum| {
            self.write("lost", &sum.release.to_string(), &sum.to_bytes()).map(drop)
        })
    }

    /// Who was in the forgotten sums on this `model`.
    pub fn lost_sums(&self, model: Digest) -> io::Result<Vec<Crowd>> {
        let same = self.sums("lost")?.filter(|sum| sum.model == model.0);
        Ok(same.filter_map(|sum| sum.crowd.try_into().ok()).map(Crowd).collect())
    }

    /// Notes who has answered an evaluation or a sum, unless some other round that asked the same `is_too_near`.
    /// The note comes first, so that of two at once neither misses the other.
    pub fn note_answer(
        &self,
        round: &Round,
        Crowd(crowd): &Crowd,
        mut is_too_near: impl FnMut(u32, &Crowd) -> bool,
    ) -> io::Result<bool> {
        let (folder, number) = (answers(round), round.number());
        let sum = Sum { release: 0, round: number, model: round.model().0, crowd: crowd.into() };
        let own = self.write(&folder, &number.to_string(), &sum.to_bytes())?;
        let mut others = self.sums(&folder)?.filter(|sum| sum.round != number);
        let is_refused = others.any(|sum| {
            sum.crowd.try_into().is_ok_and(|crowd| is_too_near(sum.round, &Crowd(crowd)))
        });
        if is_refused && self.is_writable {
            absent_is_fine(fs::remove_file(own))?;
        }
        Ok(!is_refused)
    }

    pub fn model_of(&self, round: u32) -> io::Result<Option<Digest>> {
        Ok(self.sums("sums")?.find(|sum| sum.round == round).map(|sum| Digest(sum.model)))
    }

    fn sums(&self, kind: &str) -> io::Result<impl Iterator<Item = Sum> + use<>> {
        Ok(self
            .read_all(kind)?
            .into_iter()
            .filter_map(|(_, bytes)| postcard::from_bytes(&bytes).ok()))
    }

    fn write(&self, kind: &str, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        let path = self.folder.join(kind).join(name);
        if self.is_writable {
            fs::create_dir_all(self.folder.join(kind))?;
            OutputFile::create(&path)?.finish(bytes)?;
        }
        Ok(path)
    }

    fn read_all(&self, kind: &str) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
        'listing: loop {
            let mut files = Vec::new();
            for entry in absent_is_fine(self.folder.join(kind).read_dir())?.into_iter().flatten() {
                let entry = entry?;
                // A file that is being written is hidden.
                if entry.file_type()?.is_file()
                    && !entry.file_name().as_encoded_bytes().starts_with(b".")
                {
                    // One that has just gone has made way for another.
                    let Some(bytes) = absent_is_fine(fs::read(entry.path()))? else {
                        continue 'listing;
                    };
                    files.push((entry.path(), bytes));
                }
            }
            return Ok(files);
        }
    }
}

fn absent_is_fine<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
