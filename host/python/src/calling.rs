//! How Python calls the library: the work runs on a thread of its own, while the caller waits without the GIL,
//! shows what the work tells, and hears Ctrl-C.
//!
//! A new thread also has a new random generator. The caller's would be the same in every forked process.

use std::cell::RefCell;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Once};
use std::time::Duration;

use hushsum::service::Event;
use hushsum::workflow::{Progress, Step};
use hushsum::{Error, ErrorKind, Interrupt, Interrupted, Result};
use hushsum_engine::ensure;
use hushsum_engine::text::{printable, without_secrets};
use parking_lot::{Mutex, MutexGuard};
use pyo3::prelude::*;
use pyo3::types::PyType;

const TICK: Duration = Duration::from_millis(50);
const STACK: usize = 16 << 20;

/// What the work has the caller do with its `Watch`.
type Errand = Box<dyn FnOnce(&Bound<'_, PyAny>) -> PyResult<()> + Send>;

thread_local! {
    static CALLER: RefCell<Option<Caller>> = const { RefCell::new(None) };
}

/// The work's way to the Python thread that waits for it. `None` says that the work is over.
#[derive(Clone)]
pub struct Caller(Sender<Option<Errand>>);

/// Does the `work`, which a display of progress calls `label`.
pub fn call<T: Send + 'static>(
    py: Python<'_>,
    label: &str,
    work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    static LOGGING: Once = Once::new();
    LOGGING.call_once(|| {
        _ = log::set_logger(&Log).map(|()| log::set_max_level(log::LevelFilter::Warn))
    });

    let watch = py.import("hushsum._watching")?.call_method1("Watch", (label,))?;
    let ((sender, mut errands), interrupt) = (mpsc::channel(), Interrupt::default());
    let (caller, watched) = (Over(Caller(sender)), interrupt.clone());
    let worker = std::thread::Builder::new().stack_size(STACK).spawn(move || {
        CALLER.set(Some(caller.0.clone()));
        watched.watch(|| work(&caller.0))
    })?;
    let mut wait = || loop {
        let errands = &mut errands;
        match py.detach(move || errands.recv_timeout(TICK)) {
            Ok(Some(errand)) => errand(&watch)?,
            Err(RecvTimeoutError::Timeout) => (),
            _ => return Ok(()),
        }
        py.check_signals()?;
        watch.call_method0("tick")?;
    };
    let waited: PyResult<()> = wait().inspect_err(|_| interrupt.raise());
    waited.and(watch.call_method0("close"))?;
    let outcome =
        py.detach(|| worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    outcome.map_err(|error| raised(py, error))
}

/// The exception for an error's kind.
pub fn raised(py: Python<'_>, error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let name = match error.kind() {
        ErrorKind::Options => "OptionsError",
        ErrorKind::Input => "InputError",
        ErrorKind::Refused => "RefusedError",
        ErrorKind::Unavailable => "UnavailableError",
        ErrorKind::Damaged => "DamagedError",
        ErrorKind::Machine => "MachineError",
        _ => "Error",
    };
    let class = || Ok(py.import("hushsum._errors")?.getattr(name)?.cast_into::<PyType>()?);
    class().map_or_else(|error| error, |class| PyErr::from_type(class, one_line(error)))
}

fn one_line(message: impl ToString) -> String {
    // Rust's name for the option would be of no use here.
    let message = message.to_string().replace("`Program::checked_within`", "option `bound`");
    printable(&without_secrets(&message))
}

impl Caller {
    /// Has the caller's thread run `errand`. An exception in that ends the whole call.
    pub fn ask<T: Send + 'static>(
        &self,
        errand: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = mpsc::channel();
        self.send(move |watch| errand(watch.py()).map(|outcome| _ = sender.send(outcome)));
        Ok(answer.recv().or(Err(Interrupted))?)
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = impl ToString>) {
        for warning in warnings.into_iter().map(one_line) {
            self.send(move |watch| watch.call_method1("warn", (warning,)).map(drop));
        }
    }

    pub fn progress(&self) -> Progress {
        let (caller, stage) = (self.clone(), Mutex::new(("", 0, None)));
        Progress::new(move |step| {
            let mut stage = stage.lock();
            match step {
                Step::Begin(label, steps) => *stage = (label, 0, steps),
                Step::Done(steps) => stage.1 += steps,
                Step::End => return,
            }
            let shown =
                (stage.0, stage.2.map(|steps| format!("{}%", 100 * stage.1 / steps.max(1))));
            caller.send(move |watch| watch.call_method1("show", shown).map(drop));
        })
    }

    pub fn observe(&self, event: Event<'_>) {
        match event {
            Event::Waiting(round) => {
                let about = (round.round, round.counted + round.waiting, round.roster);
                self.send(move |watch| watch.call_method1("wait", about).map(drop));
            }
            Event::Trouble(trouble) => self.warn([trouble]),
            Event::Warning(warning) => self.warn([warning]),
            _ => (),
        }
    }

    fn send(&self, errand: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<()> + Send + 'static) {
        _ = self.0.send(Some(Box::new(errand)));
    }
}

/// Tells the caller when it is dropped, as it is after a panic too.
struct Over(Caller);

impl Drop for Over {
    fn drop(&mut self) {
        _ = self.0.0.send(None);
    }
}

/// Turns the library's log into warnings of the call at hand.
struct Log;

impl log::Log for Log {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("hushsum")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            _ = CALLER.try_with(|caller| {
                caller.borrow().iter().for_each(|caller| caller.warn([record.args()]))
            });
        }
    }

    fn flush(&self) {}
}

/// What a Python object holds, and lends to one call's work at a time.
pub struct Held<T> {
    value: Option<Arc<Mutex<T>>>,
    process: u32,
}

impl<T> Held<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(Arc::new(Mutex::new(value))), process: std::process::id() }
    }

    /// Only for the work: the caller would wait with the GIL.
    pub fn lock(&self) -> Result<MutexGuard<'_, T>> {
        let is_own = self.process == std::process::id();
        ensure!(
            Options,
            is_own,
            "this object is from before a fork; make it in the process that uses it"
        );
        Ok(self.value.as_ref().expect("only a drop takes it").lock())
    }
}

impl<T> Clone for Held<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), process: self.process }
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        // Its threads have not come through the fork, so it would wait for them for ever.
        if self.process != std::process::id() {
            std::mem::forget(self.value.take());
        }
    }
}
