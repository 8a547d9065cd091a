//! Where a command's words go. Results go to standard output, as text or as one JSON object;
//! warnings, errors and progress go to standard error.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use std::process::ExitCode;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use hushsum::kernel::Kernels;
use hushsum::text::{printable, without_secrets};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

pub struct Console {
    json: bool,
    /// Draws nothing unless standard error is a terminal.
    bars: MultiProgress,
    warnings: Mutex<Vec<String>>,
    /// The first failure to write a result.
    broken: OnceLock<std::io::Error>,
}

impl Console {
    /// Also receives the library's warnings from now on.
    pub fn start(json: bool) -> &'static Self {
        let console = Self {
            json,
            bars: MultiProgress::new(),
            warnings: Mutex::default(),
            broken: OnceLock::new(),
        };
        let console = Box::leak(Box::new(console));
        if log::set_logger(console).is_ok() {
            log::set_max_level(log::LevelFilter::Warn);
        }
        console
    }

    /// For a command that runs until it is stopped: the library's log goes to standard error, with
    /// `--json` as an object on each line.
    pub fn start_log(&self, verbose: bool) {
        let ours =
            Targets::new().with_target("hushsum", if verbose { Level::DEBUG } else { Level::INFO });
        let (log, lines) = (
            tracing_subscriber::registry().with(ours),
            fmt::layer().with_writer(|| LogLine).with_target(false),
        );
        let lines = lines.log_internal_errors(false);
        _ = match self.json {
            true => log.with(lines.json().flatten_event(true)).try_init(),
            false => log.with(lines).try_init(),
        };
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Lines for people; `--json` leaves them out.
    pub fn say(&self, lines: impl Display) {
        if !self.json {
            self.print(printable_lines(&lines.to_string()));
        }
    }

    /// A line of a two-column summary.
    pub fn row(&self, label: &str, value: impl Display) {
        self.say(format_args!("  {label:<14}{value}"));
    }

    /// Columns as wide as their widest cells.
    pub fn table<const N: usize>(&self, head: [&str; N], rows: impl Iterator<Item = [String; N]>) {
        let rows: Vec<_> = [head.map(String::from)].into_iter().chain(rows).collect();
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count().min(80)).max().unwrap_or(0)
        });
        for row in rows {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}"));
            self.say(cells.collect::<String>().trim_end());
        }
    }

    /// A remark for a person at a terminal, beside a result that a script may capture.
    pub fn note(&self, remark: &str) {
        if !self.json && stderr().is_terminal() {
            _ = writeln!(stderr(), "{remark}");
        }
    }

    /// Once there is a log, that takes it.
    pub fn warn(&self, warning: impl Display) {
        let warning = one_line(warning);
        if tracing::dispatcher::has_been_set() {
            return tracing::warn!("{warning}");
        }
        self.bars.suspend(|| _ = writeln!(stderr(), "warning: {warning}"));
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }

    /// A bar that clears itself when dropped.
    pub fn progress(&self, label: &'static str, steps: u64) -> ProgressBar {
        self.show(ProgressBar::new(steps), label, "{msg} [{bar:40}] {percent}% in {elapsed}")
    }

    /// Shows a bar whenever `kernels` are at work on a job of so many `bytes`.
    pub fn watch(&'static self, kernels: &mut Kernels, label: &'static str, bytes: u64) {
        let shown = Mutex::new(None);
        kernels.on_progress(move |done| {
            let mut shown = shown.lock().unwrap_or_else(PoisonError::into_inner);
            let bar = shown.get_or_insert_with(|| self.progress(label, bytes));
            bar.inc(done);
            shown.take_if(|bar| bar.position() >= bytes);
        });
    }

    /// A turning mark for work whose length is not known here.
    pub fn spinner(&self, label: &'static str) -> ProgressBar {
        self.show(ProgressBar::no_length(), label, "{spinner} {msg} for {elapsed}")
    }

    fn show(&self, bar: ProgressBar, label: &'static str, template: &str) -> ProgressBar {
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = bar.with_style(style.progress_chars("=> ")).with_message(label);
        let bar = self.bars.add(bar.with_finish(ProgressFinish::AndClear));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        bar
    }

    pub fn finish(&self, outcome: anyhow::Result<Value>) -> ExitCode {
        let mut succeeded = outcome.is_ok();
        let mut object = outcome.unwrap_or_else(|error| {
            let error = one_line(format_args!("{error:#}"));
            _ = writeln!(stderr(), "error: {error}");
            json!({ "error": error })
        });
        if self.json {
            object["warnings"] =
                json!(*self.warnings.lock().unwrap_or_else(PoisonError::into_inner));
            self.print(printable(&object.to_string()));
        }
        // A reader that leaves early, such as `head`, has what it wanted.
        if let Some(error) = self.broken.get().filter(|error| error.kind() != ErrorKind::BrokenPipe)
        {
            _ = writeln!(stderr(), "error: standard output: {error}");
            succeeded = false;
        }
        if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    fn print(&self, line: impl Display) {
        if let Err(error) = self.bars.suspend(|| writeln!(stdout(), "{line}")) {
            _ = self.broken.set(error);
        }
    }
}

impl log::Log for Console {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("hushsum")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            self.warn(record.args());
        }
    }

    fn flush(&self) {}
}

/// An error or a warning may quote a name from any file, or a key that was given in place of one.
fn one_line(message: impl Display) -> String {
    printable(&without_secrets(&message.to_string()))
}

pub fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(printable)).join("\n")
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

/// `1 value` or `2,410 values`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// The name of an enum's variant in kebab case, without its fields.
pub fn variant(value: impl std::fmt::Debug) -> String {
    let name = format!("{value:?}");
    let letters =
        name.chars().take_while(char::is_ascii_alphanumeric).enumerate().flat_map(|(i, c)| {
            (i != 0 && c.is_uppercase()).then_some('-').into_iter().chain([c.to_ascii_lowercase()])
        });
    letters.collect()
}
