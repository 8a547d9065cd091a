//! What several targets share: a small deployment with fixed keys, and damage to bytes.

use arbitrary::Arbitrary;
use hushsum_core::keys::{PublicKey, SecretKey};
use hushsum_engine::kernel::Kernels;
use hushsum_engine::round::{Collector, Layout, Plan, Simulation, Task};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

/// Two aggregators and a collector. Their keys are made once, since X25519 would slow every run.
pub struct Hosts {
    pub aggregators: [SecretKey; 2],
    collector: SecretKey,
}

impl Default for Hosts {
    fn default() -> Self {
        let key = |byte| SecretKey::from_bytes([byte; 32]);
        Self { aggregators: [key(0xa0), key(0xa1)], collector: key(0xc0) }
    }
}

impl Hosts {
    pub fn public(&self) -> [PublicKey; 2] {
        self.aggregators.each_ref().map(SecretKey::public)
    }

    pub fn task(&self, layout: Layout, plan: &Plan) -> Task {
        let salt = &mut ChaCha8Rng::seed_from_u64(0);
        plan.task(layout, &self.public(), self.collector.public(), salt).unwrap()
    }

    pub fn serve(&self, task: &Task) -> Simulation {
        let (aggregators, collector) = (self.aggregators.to_vec(), self.collector.clone());
        let collector = Collector::new(task.clone(), collector).unwrap();
        Simulation::with_keys(collector, aggregators, Kernels::default()).unwrap()
    }
}

/// What the network does to some bytes.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Damage {
    None,
    Flip { at: u16, bits: u8 },
    Cut(u16),
    Append(u8),
}

impl Damage {
    pub fn to(self, bytes: &[u8]) -> Vec<u8> {
        let (mut bytes, place) = (bytes.to_vec(), |at| usize::from(at) % bytes.len().max(1));
        match self {
            Self::None => (),
            Self::Flip { at, bits } => {
                bytes.iter_mut().skip(place(at)).take(1).for_each(|byte| *byte ^= bits)
            }
            Self::Cut(at) => bytes.truncate(place(at)),
            Self::Append(byte) => bytes.push(byte),
        }
        bytes
    }
}

/// Any of `items`, unless there is none.
pub fn pick<T>(items: &[T], choice: u8) -> Option<&T> {
    items.get(usize::from(choice).checked_rem(items.len())?)
}
