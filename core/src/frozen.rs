//! Frozen tensors, which no round trains or sends. An update is of use only beside the right ones.

use crate::Error;
use crate::task::Task;
use crate::wire::{self, Digest, Hasher};

/// The id of the extension in which a task names its frozen tensors. It is not critical.
pub const EXTENSION: u16 = 9;

/// Stands for a set of frozen tensors. The default is that of none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frozen(pub [u8; 32]);

impl Frozen {
    /// Adds a tensor, with its `bytes` as the model's file has them. The order does not matter.
    pub fn add(&mut self, name: impl AsRef<[u8]>, bytes: &[u8]) {
        let mut hasher = Hasher::new();
        hasher.update(&Digest::of(name.as_ref()).0);
        hasher.update(bytes);
        wire::xor(&mut self.0, &hasher.finish().0);
    }

    /// Refuses a `task` that names other frozen tensors. One that names none takes any.
    pub fn check(&self, task: &Task<'_>) -> Result<(), Error> {
        let named = wire::extension(task.fields().extensions, EXTENSION);
        named.is_none_or(|named| named == self.0).then_some(()).ok_or(Error::WrongFrozen)
    }
}
