//! The three steps that replace an aggregator's key, from and to files.

use std::path::{Path, PathBuf};

use hushsum_core::keys::{PublicKey, SecretKey};

use crate::config::{self, MAX_ROSTER_MIB, decode_text};
use crate::round::Task;
use crate::round::handover::{Handover, Tickets};
use crate::{Context, Error, ErrorKind, Result, Warning, bail, ensure, files};

/// A [renewed](Task::renewed) task in which the aggregator that had the `old` key has the `new` one.
pub fn replace_key(task: &Task, old: PublicKey, new: PublicKey) -> Result<Task> {
    ensure!(
        Options,
        task.paillier_key().is_none(),
        "under Paillier, make a new task and new keys for its workers"
    );
    let Some(index) = task.fields().aggregators.iter().position(|&key| key == old) else {
        bail!(Options, "option `replace` is no aggregator's key in this task");
    };
    let has_served = |keys: Vec<PublicKey>| keys.contains(&new);
    ensure!(
        Options,
        new != old && !task.earlier_aggregators().any(has_served),
        "option `with` must be a key that is new"
    );
    task.with_new_key(index as u8, new, &mut rand::rng()).at("option `with`")
}

/// Writes the consent of the aggregator that has `key`, and returns the number of devices on its `roster`.
pub fn write_consent(
    handover: &Handover,
    key: &SecretKey,
    roster: &Path,
    out: &Path,
) -> Result<usize> {
    files::expect_new(out, "a consent")?;
    let roster = read_roster(roster)?;
    files::write(out, &handover.consent(key, &roster)?).map(|()| roster.len())
}

/// Writes the tickets, given the aggregator's old and new `keys`, and returns their number.
pub fn write_tickets(
    handover: &Handover,
    keys: [&SecretKey; 2],
    roster: &Path,
    consents: &[PathBuf],
    out: &Path,
) -> Result<(usize, Vec<Warning>)> {
    files::expect_new(out, "tickets")?;
    let read = |path: &PathBuf| {
        Ok((
            path.display().to_string(),
            files::read_up_to(path, Tickets::MAX_MIB).at(path.display())?,
        ))
    };
    let roster = read_roster(roster)?;
    let tickets =
        handover.tickets(keys, &roster, &consents.iter().map(read).collect::<Result<Vec<_>>>()?)?;
    ensure!(Input, tickets.devices() != 0, "no device is on every aggregator's roster");
    files::write(out, &tickets.to_bytes())?;
    let devices = roster.len() - tickets.devices();
    Ok((tickets.devices(), Vec::from_iter((devices != 0).then_some(Warning::NoTicket { devices }))))
}

fn read_roster(path: &Path) -> Result<Vec<PublicKey>> {
    let text = files::read_up_to(path, MAX_ROSTER_MIB)
        .and_then(|bytes| decode_text(&bytes))
        .at(path.display())?;
    let keys = config::roster(&text).map(|line| line.map(|(_, key)| key));
    let keys = keys
        .collect::<std::result::Result<Vec<_>, _>>()
        .map_err(|error| Error::new(ErrorKind::Input, error));
    let mut keys = keys.at(path.display())?;
    keys.sort_unstable_by_key(|key| key.0);
    keys.dedup();
    Ok(keys)
}
