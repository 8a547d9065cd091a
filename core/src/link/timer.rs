//! How long to wait for an answer, after RFC 6298.

/// All are in milliseconds.
const FIRST_WAIT: u32 = 1000;
const LEAST_MARGIN: u32 = 30;
const LONGEST_BACKOFF: u32 = 64_000;

/// What is known of the last request.
const ANSWERED: u32 = 0;
const TIMED: u32 = 1;
/// Its answer may be to either copy, so it measures nothing.
const REPEATED: u32 = 2;

/// Learns a link's round trip, and backs off while there is no answer. Keep one for as long as the link, across
/// all exchanges. Its times are milliseconds of any clock, which may wrap.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Timer {
    /// These are 0 at first.
    smoothed: u32,
    variation: u32,
    wait: u32,
    sent_at: u32,
    request: u32,
}

impl Timer {
    /// How long to wait from `now`, once the exchange has nothing more to transmit. Say whether it `has_sent` any
    /// packet since the last wait.
    pub fn start(&mut self, now: u32, has_sent: bool) -> u32 {
        if has_sent && self.request != REPEATED {
            (self.request, self.sent_at) = (TIMED, now);
        }
        self.wait()
    }

    /// The exchange has taken a packet.
    pub fn answered(&mut self, now: u32) {
        if core::mem::replace(&mut self.request, ANSWERED) != TIMED {
            return;
        }
        let sample = now.wrapping_sub(self.sent_at).clamp(1, u32::MAX / 16);
        let blend = |old: u32, new: u32, shift: u32| {
            old.saturating_sub(old.div_ceil(1 << shift)).saturating_add(new.div_ceil(1 << shift))
        };
        (self.smoothed, self.variation) = match self.smoothed {
            0 => (sample, sample / 2),
            smoothed => {
                (blend(smoothed, sample, 3), blend(self.variation, smoothed.abs_diff(sample), 2))
            }
        };
        let margin = self.variation.saturating_mul(4).max(self.smoothed / 2).max(LEAST_MARGIN);
        self.wait = self.smoothed.saturating_add(margin);
    }

    /// The wait has ended with no answer.
    pub fn expired(&mut self) {
        let wait = self.wait();
        (self.wait, self.request) =
            (wait.saturating_mul(2).min(LONGEST_BACKOFF).max(wait), REPEATED);
    }

    fn wait(&self) -> u32 {
        if self.wait == 0 { FIRST_WAIT } else { self.wait }
    }
}
