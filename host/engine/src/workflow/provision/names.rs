//! What the files of new devices are called.

use std::collections::HashSet;
use std::path::Path;

use super::{Batch, MAX_DEVICES};
use crate::{Result, ensure};

const PREFIX: &str = "device-";
const LONGEST_SERIAL: usize = 64;

/// What follows the prefix, in lower case, since some file systems know no other.
pub struct Names(HashSet<String>);

impl Names {
    /// A device's file is deleted once it is flashed, and a batch that was cut off has no lines in the roster.
    pub fn in_use(roster: &str, folder: &Path) -> Self {
        let in_roster = roster
            .lines()
            .filter_map(|line| Some(line.split_once('#')?.1.split(',').next()?.trim().to_owned()));
        let in_folder = folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned());
        let own =
            |file: String| Some(file.strip_prefix(PREFIX)?.rsplit_once('.')?.0.to_lowercase());
        Self(in_roster.chain(in_folder).filter_map(own).collect())
    }

    /// Those of a `batch`, without their extension.
    pub fn of(self, batch: Batch<'_>) -> Result<Vec<String>> {
        let check_count = |count: usize| {
            ensure!(
                Options,
                (1..=MAX_DEVICES as usize).contains(&count),
                "1 to {MAX_DEVICES} devices can be provisioned at once, and not {count}"
            );
            Ok(())
        };
        match batch {
            Batch::Count(count) => check_count(count as usize).map(|()| self.numbered(count)),
            Batch::Serials(text) => {
                self.of_serials(text).and_then(|names| check_count(names.len()).map(|()| names))
            }
        }
    }

    fn numbered(&self, count: u32) -> Vec<String> {
        let before = u128::from(
            self.0.iter().filter_map(|name| name.parse::<u64>().ok()).max().unwrap_or(0),
        );
        let last = before + u128::from(count);
        let digits = last.to_string().len().max(4);
        (before + 1..=last).map(|number| format!("{PREFIX}{number:0digits$}")).collect()
    }

    fn of_serials(mut self, text: &str) -> Result<Vec<String>> {
        let (mut names, has_digit) =
            (Vec::new(), |text: &str| text.contains(|c: char| c.is_ascii_digit()));
        for (line, number) in text.lines().zip(1..) {
            // A spreadsheet may quote a cell, and add empty ones.
            let serial = line
                .split('#')
                .next()
                .unwrap_or_default()
                .trim_matches(|c: char| c.is_whitespace() || "\",;".contains(c));
            let is_heading =
                names.is_empty() && !has_digit(serial) && serial.to_lowercase().contains("serial");
            if serial.is_empty() || is_heading {
                continue;
            }
            let name = serial.replace(':', "-");
            let is_number =
                has_digit(serial) || name.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
            ensure!(
                Input,
                is_number
                    && name.len() <= LONGEST_SERIAL
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)),
                "line {number} of the serials: each line has one, of up to {LONGEST_SERIAL} letters, digits and . _ - or :, with a digit among them"
            );
            ensure!(
                Input,
                self.0.insert(name.to_lowercase()),
                "line {number} of the serials: {serial} comes twice, or has its keys already"
            );
            names.push([PREFIX, &name].concat());
        }
        Ok(names)
    }
}
