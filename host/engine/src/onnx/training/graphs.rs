//! The graphs that a client may run although it may not see the weights. Any other could put those out as they are.

use std::collections::BTreeSet;

use hushsum_core::wire::Digest;

/// In a checkpoint's note, it follows graphs that a client who may see the weights has brought.
const VOUCHED: &str = "vouched";

pub struct Graphs {
    digests: BTreeSet<String>,
    is_vouched: bool,
}

impl Graphs {
    pub fn new(digests: &[Digest], is_vouched: bool) -> Self {
        Self { digests: digests.iter().map(Digest::to_string).collect(), is_vouched }
    }

    pub fn from_note(note: &str) -> Self {
        let mut digests = BTreeSet::from_iter(note.split_whitespace().map(String::from));
        Self { is_vouched: digests.remove(VOUCHED), digests }
    }

    pub fn note(&self) -> String {
        let words = self.digests.iter().map(String::as_str);
        Vec::from_iter(words.chain(self.is_vouched.then_some(VOUCHED))).join(" ")
    }

    pub fn allows(&self, graph: Digest) -> bool {
        self.digests.contains(&graph.to_string())
    }

    /// Whether a client that brings its `own` has no reason to distrust them.
    pub fn are_safe_beside(&self, own: &[Digest]) -> bool {
        self.is_vouched || self.digests.is_subset(&Self::new(own, false).digests)
    }

    /// The first client that may see the weights leaves only those among its `own`. Returns whether it is the first.
    pub fn vouch_for(&mut self, own: &[Digest]) -> bool {
        let is_first = !std::mem::replace(&mut self.is_vouched, true);
        if is_first {
            self.digests = &self.digests & &Self::new(own, true).digests;
        }
        is_first
    }
}
