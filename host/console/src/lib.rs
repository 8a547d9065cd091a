//! What the `hushsum` command and its demo share: their common [`options`], and the [`Console`].
//!
//! A console is where a command's words go. Results go to standard output, as text or as one JSON object;
//! warnings, errors and progress go to standard error.

#![allow(missing_docs, reason = "only the command and the demo use this crate")]

pub mod explain;
pub mod options;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};

use std::sync::OnceLock;
use std::time::Duration;

use hushsum_engine::Warning;
use hushsum_engine::kernel::Kernels;
pub use hushsum_engine::text::count;
use hushsum_engine::text::{printable, without_secrets};
use hushsum_engine::workflow::{Progress, Step};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub struct Console {
    json: bool,
    /// Draws nothing unless standard error is a terminal.
    bars: MultiProgress,
    warnings: Mutex<Vec<String>>,
    /// The first failure to write a result.
    broken: OnceLock<std::io::Error>,
    log: OnceLock<fn(&str)>,
}

impl Console {
    /// Also receives the library's warnings from now on.
    pub fn start(json: bool) -> &'static Self {
        let console = Self {
            json,
            bars: MultiProgress::new(),
            warnings: Mutex::default(),
            broken: OnceLock::new(),
            log: OnceLock::new(),
        };
        let console = Box::leak(Box::new(console));
        if log::set_logger(console).is_ok() {
            log::set_max_level(log::LevelFilter::Warn);
        }
        console
    }

    /// Hands all further warnings to `log`.
    pub fn redirect_warnings(&self, log: fn(&str)) {
        _ = self.log.set(log);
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
        if let Some(log) = self.log.get() {
            return log(&warning);
        }
        self.bars.suspend(|| _ = writeln!(stderr(), "warning: {warning}"));
        self.warnings.lock().push(warning);
    }

    pub fn warn_all(&self, warnings: impl IntoIterator<Item = impl std::borrow::Borrow<Warning>>) {
        warnings.into_iter().for_each(|warning| self.warn(warning.borrow()));
    }

    /// Shows each stage of a workflow.
    pub fn stages(&'static self) -> Progress {
        let shown = Mutex::new(None::<ProgressBar>);
        Progress::new(move |step| match step {
            Step::Begin(label, Some(steps)) => *shown.lock() = Some(self.progress(label, steps)),
            Step::Begin(label, None) => *shown.lock() = Some(self.spinner(label)),
            Step::Done(steps) => shown.lock().iter().for_each(|bar| bar.inc(steps)),
            Step::End => *shown.lock() = None,
        })
    }

    /// A bar that clears itself when dropped.
    pub fn progress(&self, label: &'static str, steps: u64) -> ProgressBar {
        self.show(ProgressBar::new(steps), label, "{msg} [{bar:40}] {percent}% in {elapsed}")
    }

    /// Shows a bar whenever `kernels` are at work on a job of so many `bytes`.
    pub fn watch(&'static self, kernels: &mut Kernels, label: &'static str, bytes: u64) {
        let shown = Mutex::new(None);
        kernels.on_progress(move |done| {
            let mut shown = shown.lock();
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

    /// Returns the exit status.
    pub fn finish(&self, outcome: anyhow::Result<Value>) -> u8 {
        let mut succeeded = outcome.is_ok();
        let mut object = outcome.unwrap_or_else(|error| {
            let error = one_line(format_args!("{error:#}"));
            _ = writeln!(stderr(), "error: {error}");
            json!({ "error": error })
        });
        if self.json {
            object["warnings"] = json!(*self.warnings.lock());
            self.print(printable(&object.to_string()));
        }
        // A reader that leaves early, such as `head`, has what it wanted.
        if let Some(error) = self.broken.get().filter(|error| error.kind() != ErrorKind::BrokenPipe)
        {
            _ = writeln!(stderr(), "error: standard output: {error}");
            succeeded = false;
        }
        u8::from(!succeeded)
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
    printable(&without_secrets(&with_flags(&message.to_string())))
}

/// What the library calls "option `max_devices`" is `--max-devices` here.
fn with_flags(message: &str) -> String {
    let mut pieces = message.split("option `");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.split_once('`') {
        Some(("out", rest)) => format!("{text}-o{rest}"),
        Some((name, rest)) => format!("{text}--{}{rest}", name.replace('_', "-")),
        None => format!("{text}option `{piece}"),
    })
}

fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(printable)).join("\n")
}

/// Reads the command line, and ends the process if that is wrong.
pub fn parse<A: clap::Parser>(arguments: &[OsString]) -> A {
    A::try_parse_from(arguments).unwrap_or_else(|error| refuse(&error, arguments))
}

/// A script that asks for JSON gets it for a wrong command line too.
fn refuse(error: &clap::Error, arguments: &[OsString]) -> ! {
    if !error.use_stderr() {
        error.exit()
    }
    // It quotes the argument, which may be a key in place of its file.
    let text = printable_lines(&without_secrets(&error.to_string()));
    if arguments.iter().any(|argument| argument == "--json") {
        let cause = text.trim_start_matches("error: ").split("\n\n").next();
        _ = writeln!(
            std::io::stdout(),
            "{}",
            serde_json::json!({ "error": cause, "warnings": [] })
        );
    }
    _ = write!(std::io::stderr(), "{text}");
    std::process::exit(error.exit_code())
}

/// For a command that a signal simply ends. Some file systems give a file a hidden name while it is written.
#[cfg(unix)]
pub fn leave_no_file_half_written() -> std::io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let end = move || {
        for signal in signals.forever() {
            hushsum_engine::tensor::OutputFile::discard_all();
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().spawn(end).map(drop)
}
