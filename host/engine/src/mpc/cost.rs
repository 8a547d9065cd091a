//! What each section of a program costs, though sections share their round trips.

use std::time::{Duration, Instant};

/// What a part of a program has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// At one party, with its share of the waiting.
    pub time: Duration,
    /// The words that all parties and the dealer have sent for it, without what frames them.
    pub bytes: u64,
    /// The rounds in which it opened something.
    pub round_trips: u64,
}

pub struct Meter<'a> {
    sections: Vec<Section>,
    /// Until when the time has been charged.
    charged: Instant,
    observer: &'a mut dyn FnMut(usize, Cost),
}

#[derive(Clone, Default)]
struct Section {
    cost: Cost,
    nodes_left: usize,
    last_round: Option<u32>,
}

impl<'a> Meter<'a> {
    /// Takes the section of each node that will run.
    pub fn new(
        nodes: impl Iterator<Item = usize>,
        observer: &'a mut dyn FnMut(usize, Cost),
    ) -> Self {
        let mut sections = Vec::new();
        for section in nodes {
            sections.resize(sections.len().max(section + 1), Section::default());
            sections[section].nodes_left += 1;
        }
        Self { sections, charged: Instant::now(), observer }
    }

    /// Charges a step of one node, which has just ended.
    pub fn step(&mut self, section: usize, dealt_bytes: u64, is_last: bool) {
        let (time, Section { cost, nodes_left, .. }) = (self.lap(), &mut self.sections[section]);
        (cost.time, cost.bytes) = (cost.time + time, cost.bytes + dealt_bytes);
        *nodes_left -= usize::from(is_last);
        if *nodes_left == 0 {
            (self.observer)(section, *cost);
        }
    }

    /// Charges a round that has just ended, by the bytes that each section opened in it.
    pub fn round(&mut self, round: u32, opened: &[(usize, u64)]) {
        let (time, all) = (self.lap(), opened.iter().map(|(_, bytes)| bytes).sum::<u64>().max(1));
        for &(section, bytes) in opened {
            let Section { cost, last_round, .. } = &mut self.sections[section];
            cost.time += time.mul_f64(bytes as f64 / all as f64);
            cost.bytes += bytes;
            cost.round_trips += u64::from(last_round.replace(round) != Some(round));
        }
    }

    fn lap(&mut self) -> Duration {
        std::mem::replace(&mut self.charged, Instant::now()).elapsed()
    }
}
