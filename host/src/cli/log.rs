//! The log of a command that runs until it is stopped.

use std::io::{Write, stderr};

use hushsum_console::Console;
use hushsum_engine::text::printable;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

/// The library's log and all warnings go to standard error, with `--json` as an object on each line.
pub fn start(console: &Console, verbose: bool) {
    let ours =
        Targets::new().with_target("hushsum", if verbose { Level::DEBUG } else { Level::INFO });
    let (log, lines) = (
        tracing_subscriber::registry().with(ours),
        fmt::layer().with_writer(|| LogLine).with_target(false),
    );
    let lines = lines.log_internal_errors(false);
    _ = match console.is_json() {
        true => log.with(lines.json().flatten_event(true)).try_init(),
        false => log.with(lines).try_init(),
    };
    console.redirect_warnings(|warning| tracing::warn!("{warning}"));
}

/// Takes each entry of the log in one write.
struct LogLine;

impl Write for LogLine {
    fn write(&mut self, entry: &[u8]) -> std::io::Result<usize> {
        let line = printable(String::from_utf8_lossy(entry).trim_end()) + "\n";
        stderr().write_all(line.as_bytes()).map(|()| entry.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
