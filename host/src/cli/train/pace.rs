//! The options that say when rounds close, and what they announce.

use std::time::Duration;

use clap::value_parser;
use hushsum::config::parse_duration;
use hushsum::round::Settings;
use hushsum::service::Pace;

use super::inherit::inherit;
use crate::cli::options;

#[derive(clap::Args)]
#[command(next_help_heading = "Pace")]
pub struct PaceArgs {
    /// Stop once the model has had this many rounds in all [default: 10]
    #[arg(long, value_name = "R", value_parser = options::at_least_one())]
    rounds: Option<u32>,
    /// Close a round once it has counted this many devices [default: all]
    #[arg(long, value_name = "N|all", value_parser = close_at)]
    close_at: Option<CloseAt>,
    /// Or after this long, if it has the task's minimum [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    deadline: Option<Duration>,
    /// Keep this many rounds open at once, so that late devices count in the round they trained for
    /// [default: 1]
    #[arg(long, value_name = "K", value_parser = value_parser!(u8).range(1..=8))]
    open_rounds: Option<u8>,
    /// Up to 64 bytes for the devices' application, in hexadecimal
    #[arg(long, value_name = "HEX", value_parser = bytes)]
    settings: Option<Box<[u8]>>,
    /// Multiply trained tensors by 2^S before they are clipped, for updates that have shrunk. That
    /// divides any norm bound and noise by as much [default: 0]
    #[arg(long, value_name = "S", allow_negative_numbers = true)]
    shift: Option<i8>,
}

/// `None` for the whole roster.
#[derive(Clone, Copy)]
struct CloseAt(Option<u32>);

impl PaceArgs {
    pub fn inherit(&mut self, saved: &Settings) -> anyhow::Result<()> {
        inherit(&mut self.rounds, (saved, "rounds"), str::parse)?;
        inherit(&mut self.close_at, (saved, "close-at"), close_at)?;
        inherit(&mut self.deadline, (saved, "deadline"), parse_duration)?;
        inherit(&mut self.open_rounds, (saved, "open-rounds"), str::parse)?;
        inherit(&mut self.settings, (saved, "settings"), bytes)?;
        inherit(&mut self.shift, (saved, "shift"), str::parse)
    }

    pub fn rounds(&self) -> u32 {
        self.rounds.unwrap_or(10)
    }

    pub fn close_at(&self) -> Option<u32> {
        self.close_at?.0
    }

    pub fn pace(&self) -> Pace {
        let mut pace = Pace::default();
        pace.close_at = self.close_at();
        pace.deadline = self.deadline.unwrap_or(pace.deadline);
        pace.open_rounds = self.open_rounds.unwrap_or(pace.open_rounds);
        pace.shift = self.shift.unwrap_or(pace.shift);
        pace.settings = self.settings.clone().unwrap_or_default().into();
        pace
    }
}

fn close_at(text: &str) -> Result<CloseAt, &'static str> {
    match text.trim().parse() {
        Ok(devices @ 1..) => Ok(CloseAt(Some(devices))),
        _ if text.trim().eq_ignore_ascii_case("all") => Ok(CloseAt(None)),
        _ => Err("it must be a number of devices, or `all`"),
    }
}

fn bytes(text: &str) -> Result<Box<[u8]>, hex::FromHexError> {
    hex::decode(text.trim()).map(Box::from)
}
