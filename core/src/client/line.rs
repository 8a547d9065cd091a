//! Drives one exchange after another, on the caller's clock.

use super::{Event, Outcome};
use crate::Error;
use crate::link::{Exchange, Timer};

#[derive(Default)]
pub struct Line {
    timer: Timer,
    deadline: Option<u32>,
    has_sent: bool,
    /// The time-outs since the last answer.
    pub silences: u8,
}

impl Line {
    /// What the `exchange` needs next; `None` once it has ended well.
    #[inline(never)]
    pub fn drive(
        &mut self,
        exchange: &mut dyn Exchange,
        most_silences: u8,
        now: u32,
        packet: &mut [u8],
    ) -> Result<Option<Event<'static>>, Outcome> {
        loop {
            if let Some(outcome) = exchange.outcome() {
                return outcome.map(|()| None).map_err(Outcome::Refused);
            }
            if let Some(len) = exchange.transmit(packet)? {
                (self.has_sent, self.deadline) = (true, None);
                return Ok(Some(Event::Send(len)));
            }
            let start =
                || now.wrapping_add(self.timer.start(now, core::mem::take(&mut self.has_sent)));
            if let left @ 1.. = self.deadline.get_or_insert_with(start).wrapping_sub(now) as i32 {
                return Ok(Some(Event::Wait(left as u32)));
            }
            (self.deadline, self.silences) = (None, self.silences.saturating_add(1));
            self.timer.expired();
            exchange.timeout()?;
            if self.silences >= most_silences {
                return Err(Error::NoAnswer.into());
            }
        }
    }

    /// The exchange has taken a packet.
    pub fn answered(&mut self, now: u32) {
        self.timer.answered(now);
        self.restart();
    }

    pub fn restart(&mut self) {
        (self.deadline, self.silences) = (None, 0);
    }
}
