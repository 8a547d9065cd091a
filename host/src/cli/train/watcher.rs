//! What the collector's commands show while a round runs.

use std::cell::RefCell;

use hushsum::service::Event;
use hushsum_console::Console;
use indicatif::ProgressBar;

pub struct Watcher {
    console: &'static Console,
    close_at: Option<u32>,
    waiting: RefCell<Option<ProgressBar>>,
}

impl Watcher {
    pub fn new(console: &'static Console, close_at: Option<u32>) -> Self {
        Self { console, close_at, waiting: RefCell::default() }
    }

    pub fn show(&self, event: Event<'_>) {
        match event {
            Event::Waiting(round) => {
                let mut waiting = self.waiting.borrow_mut();
                let progress = waiting.get_or_insert_with(|| self.console.progress("reports", 1));
                progress.set_message(format!("round {} waits for reports", round.round));
                progress.set_length(self.close_at.map_or(round.roster, u64::from));
                progress.set_position((round.counted + round.waiting).into());
            }
            Event::Repeat(round, misfit) => {
                self.clear();
                self.console.say(format_args!("Round {round} is asked again, as {misfit}"));
            }
            Event::Trouble(trouble) => self.console.warn(trouble),
            Event::Warning(warning) => self.console.warn(warning),
            _ => (),
        }
    }

    pub fn clear(&self) {
        self.waiting.take();
    }
}
