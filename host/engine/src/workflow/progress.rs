//! How far long work has come.

use std::sync::Arc;

/// Tells a listener how far a workflow has come. The default tells nobody.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<dyn Fn(Step) + Send + Sync>>);

/// What that listener is told, from any thread.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// A stage with this name begins. It has so many steps, if that is known.
    Begin(&'static str, Option<u64>),
    /// So many more steps are done.
    Done(u64),
    /// The stage is over.
    End,
}

impl Progress {
    /// Tells `listener`.
    pub fn new(listener: impl Fn(Step) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    /// The stage ends when the result is dropped.
    pub(crate) fn stage(&self, name: &'static str, steps: Option<u64>) -> Stage<'_> {
        self.tell(Step::Begin(name, steps));
        Stage(self)
    }

    /// Tells the listener, for work of your own.
    pub fn tell(&self, step: Step) {
        self.0.iter().for_each(|listener| listener(step));
    }
}

pub(crate) struct Stage<'a>(&'a Progress);

impl Stage<'_> {
    pub fn done(&self, steps: u64) {
        self.0.tell(Step::Done(steps));
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        self.0.tell(Step::End);
    }
}
