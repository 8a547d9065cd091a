//! What an aggregator has spent, in a form that can be kept outside its store. A counter inside a store
//! goes back with it when a backup is restored, and a mark does not.

use hkdf::Hkdf;
use hushsum_core::keys::SecretKey;
use hushsum_core::wire::Digest;
use hushsum_engine::round::record::TaskRecord;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use subtle::ConstantTimeEq;

/// The counters of a task that only ever rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "they are those of a `TaskRecord`")]
pub struct Counts {
    /// The lowest number that no round has had.
    pub next_round: u64,
    pub releases: u32,
    pub abandoned: u32,
    pub reveals: u32,
}

impl Counts {
    /// Those of a record.
    pub fn of(&TaskRecord { last_round, releases, abandoned, reveals, .. }: &TaskRecord) -> Self {
        Self {
            next_round: last_round.map_or(0, |last| u64::from(last) + 1),
            releases,
            abandoned,
            reveals,
        }
    }

    /// `record`, with no counter below these.
    pub fn raise(self, record: TaskRecord) -> TaskRecord {
        TaskRecord {
            last_round: record
                .last_round
                .max(self.next_round.checked_sub(1).map(|last| last as u32)),
            releases: record.releases.max(self.releases),
            abandoned: record.abandoned.max(self.abandoned),
            reveals: record.reveals.max(self.reveals),
            ..record
        }
    }

    /// Whether none is below the `other`'s.
    pub fn covers(self, other: Self) -> bool {
        self.all().into_iter().zip(other.all()).all(|(own, other)| own >= other)
    }

    /// Rises with each of them.
    pub fn total(self) -> u64 {
        self.all().into_iter().fold(0, u64::saturating_add)
    }

    fn all(self) -> [u64; 4] {
        [self.next_round, self.releases.into(), self.abandoned.into(), self.reveals.into()]
    }
}

/// Counts that only their aggregator can have written. Whoever keeps one can lose it, but not raise it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Unchecked, until it is [verified](Self::verify).
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(with = "hex")]
    tag: [u8; 16],
}

impl Mark {
    /// Tags `counts` with the aggregator's `key`.
    pub fn new(counts: Counts, lineage: Digest, key: &SecretKey) -> Self {
        let (info, mut tag) =
            ([&lineage.0, counts.all().map(u64::to_le_bytes).as_flattened()].concat(), [0; 16]);
        Hkdf::<Sha256>::new(Some(b"hushsum mark"), key.expose())
            .expand(&info, &mut tag)
            .expect("it is short");
        Self { counts, tag }
    }

    /// Its counts, if it is from this `key` and for this `lineage`.
    pub fn verify(&self, lineage: Digest, key: &SecretKey) -> Option<Counts> {
        bool::from(Self::new(self.counts, lineage, key).tag.ct_eq(&self.tag)).then_some(self.counts)
    }

    /// As its file has it.
    pub fn to_json(self) -> Vec<u8> {
        serde_json::to_vec(&self).expect("every key is a string")
    }
}

/// What the collector or the leader shows an aggregator, and what that answers.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Marks {
    /// The sender's own, to be kept for it. The collector has none.
    pub mine: Option<Mark>,
    /// The receiver's, which the sender has kept.
    pub yours: Option<Mark>,
    /// From the collector: the last round whose sum it has saved.
    pub collected: Option<u32>,
}
