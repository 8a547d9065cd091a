//! A layout with its tensors' names and shapes.

use hushsum_core::layout::{self, Role, Span};
use hushsum_core::wire::Digest;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{Error, Published};
use crate::tensor::{DType, Tensor, Tensors};

/// How PyTorch and Keras end the names of batch-norm statistics.
const BUFFER_NAMES: [&str; 4] = ["running_mean", "running_var", "moving_mean", "moving_variance"];

/// One tensor of a [`Layout`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub role: Role,
}

impl Entry {
    pub(super) fn of(name: &str, tensor: &Tensor) -> Self {
        let statistic = BUFFER_NAMES.iter().any(|end| name.trim_end_matches(":0").ends_with(end));
        let role =
            if statistic || !tensor.dtype().is_float() { Role::Buffer } else { Role::Trained };
        Self { name: name.into(), shape: tensor.shape().into(), dtype: tensor.dtype(), role }
    }

    /// The number of its values.
    pub fn values(&self) -> usize {
        // Saturating, since a later dimension may be 0.
        self.shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size))
    }

    /// This tensor among `tensors`. Its floats or integers may be of any width.
    pub fn find<'a>(&self, tensors: &'a Tensors) -> Result<&'a Tensor, Error> {
        let name = || self.name.clone();
        let tensor = tensors.get(&self.name).ok_or_else(|| Error::MissingTensor(name()))?;
        if tensor.shape() != self.shape {
            let (expected, found) = (self.shape.clone(), tensor.shape().into());
            return Err(Error::WrongShape { name: name(), expected, found });
        }
        if tensor.dtype().is_float() != self.dtype.is_float() {
            return Err(Error::WrongType {
                name: name(),
                expected: self.dtype,
                found: tensor.dtype(),
            });
        }
        Ok(tensor)
    }
}

/// The tensors that a task aggregates, sorted by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    entries: Vec<Entry>,
    spans: Vec<Span>,
    digest: Digest,
}

impl Layout {
    /// A layout of `entries`, in any order. Leave frozen tensors out.
    pub fn new(mut entries: Vec<Entry>) -> Result<Self, Error> {
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Self::in_order(entries)
    }

    /// Refuses `entries` that are not sorted already.
    pub(crate) fn in_order(entries: Vec<Entry>) -> Result<Self, Error> {
        let digest = layout::digest(entries.iter().map(|Entry { name, shape, dtype, role }| {
            layout::Entry { name, shape, dtype: *dtype, role: *role }
        }))?;
        let span = |entry: &Entry| {
            let times = |len: u64, &size: &usize| len.saturating_mul(size as u64);
            let len = u32::try_from(entry.shape.iter().fold(1, times)).ok();
            len.map(|len| Span { len, role: entry.role }).ok_or(hushsum_core::Error::LayoutSize)
        };
        let spans = entries.iter().map(span).collect::<Result<Vec<_>, _>>()?;
        layout::Layout::new(&digest, &spans)?;
        Ok(Self { entries, spans, digest })
    }

    /// The layout of a whole model. Integers and batch-norm statistics become buffers.
    pub fn of(model: &Tensors) -> Result<Self, Error> {
        Self::new(model.iter().map(|(name, tensor)| Entry::of(name, tensor)).collect())
    }

    /// Its tensors, in order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The number of values in all tensors.
    pub fn values(&self) -> u32 {
        self.spans.iter().map(|span| span.len).sum()
    }

    /// A model as firmware fetches it: the layout's tensors one after another, little-endian, each
    /// in its very type.
    pub fn publish(&self, model: &Tensors) -> Result<Published, Error> {
        Ok(Published::new(self.pieces(model)?.concat()))
    }

    /// The digest of a [published](Self::publish) model, without a copy of it.
    pub(crate) fn digest_of(&self, model: &Tensors) -> Result<Digest, Error> {
        let hash = self.pieces(model)?.into_iter().fold(Sha256::new(), Sha256::chain_update);
        Ok(Digest(hash.finalize().into()))
    }

    fn pieces<'a>(&self, model: &'a Tensors) -> Result<Vec<&'a [u8]>, Error> {
        let piece = |entry: &Entry| match entry.find(model)? {
            tensor if tensor.dtype() == entry.dtype => Ok(tensor.bytes()),
            tensor => Err(Error::WrongType {
                name: entry.name.clone(),
                expected: entry.dtype,
                found: tensor.dtype(),
            }),
        };
        self.entries.iter().map(piece).collect()
    }

    /// The bytes of a [published](Self::publish) model.
    pub fn model_len(&self) -> u64 {
        self.entries.iter().map(|entry| entry.values() as u64 * entry.dtype.bytes() as u64).sum()
    }

    /// The tensors of a [published](Self::publish) model.
    pub fn unpack(&self, mut bytes: &[u8]) -> Result<Tensors, Error> {
        if bytes.len() as u64 != self.model_len() {
            return Err(hushsum_core::Error::Length.into());
        }
        let tensor = |entry @ Entry { name, shape, dtype, .. }: &Entry| {
            let own = bytes.split_off(..entry.values() * dtype.bytes()).unwrap_or_default();
            Ok((name.clone(), Tensor::from_bytes(*dtype, shape, own.into())?))
        };
        self.entries.iter().map(tensor).collect()
    }

    /// The [names](hushsum_core::client::Spec::names) by which firmware is asked for its tensors. A zero in one
    /// becomes U+FFFD.
    pub fn names(&self) -> Vec<u8> {
        let own = |Entry { name, dtype, .. }: &Entry| {
            [&[dtype.bytes() as u8], name.replace('\0', "\u{fffd}").as_bytes(), &[0]].concat()
        };
        self.entries.iter().flat_map(own).collect()
    }

    /// The layout as a device holds it.
    pub fn core(&self) -> layout::Layout<'_> {
        layout::Layout::new(&self.digest, &self.spans).expect("checked when it was made")
    }
}
