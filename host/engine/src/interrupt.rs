//! Stopping long work from another thread, as Ctrl-C does.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How long a sleeper takes to notice.
const GLANCE: Duration = Duration::from_millis(50);

thread_local! {
    static CURRENT: RefCell<Interrupt> = RefCell::default();
}

/// Ends the work that it [watches](Self::watch) at the next pause or step, with an error. A training and a
/// device can go on afterwards, but a session on shares fails.
///
/// ```
/// # use hushsum_engine as hushsum;
/// # use hushsum::tensor::{Tensor, Tensors};
/// use hushsum::workflow::{self, AverageOptions, Source};
/// # let models = [Source::named("a", Tensors::from([("w".into(), Tensor::new(&[], &[1f32]).unwrap())]))];
///
/// let interrupt = hushsum::Interrupt::default();
/// interrupt.raise();
/// let outcome = interrupt.watch(|| workflow::average(&models, &AverageOptions::default()));
/// assert!(outcome.is_err_and(|error| error.kind() == hushsum::ErrorKind::Interrupted));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

/// The error of work that has been interrupted.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the work was interrupted")]
pub struct Interrupted;

impl Interrupt {
    /// From any thread, and for good.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Does `work` on this thread.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        let (outer, outcome) = (CURRENT.replace(self.clone()), work());
        CURRENT.set(outer);
        outcome
    }

    pub(crate) fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Fails if this thread's work is to end.
pub fn check() -> Result<(), Interrupted> {
    if CURRENT.with_borrow(Interrupt::is_raised) { Err(Interrupted) } else { Ok(()) }
}

/// Sleeps, unless this thread's work is to end.
pub fn sleep(time: Duration) -> Result<(), Interrupted> {
    let started = Instant::now();
    while let Some(left) = check().map(|()| time.checked_sub(started.elapsed()))? {
        std::thread::sleep(left.min(GLANCE));
    }
    Ok(())
}
