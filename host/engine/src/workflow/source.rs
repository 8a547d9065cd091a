//! The tensors that a workflow is given.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::round::Layout;
use crate::tensor::{TensorFile, Tensors, UNNAMED, dequantize};
use crate::{Context, Result};

/// Tensors in a file, which is read when they are needed, or in memory.
#[derive(Clone, Debug)]
pub enum Source {
    /// Whatever [`TensorFile::read`] takes.
    File(PathBuf),
    /// With what messages call them.
    Memory(String, Arc<TensorFile>),
}

impl Source {
    /// `tensors` that messages call `name`.
    pub fn named(name: &str, tensors: impl Into<TensorFile>) -> Self {
        Self::Memory(name.into(), tensors.into().into())
    }

    /// Its tensors and its metadata.
    pub fn read(&self) -> Result<Arc<TensorFile>> {
        Ok(match self {
            Self::File(path) => TensorFile::read(path)?.into(),
            Self::Memory(_, file) => file.clone(),
        })
    }

    /// The same for a model to train, in which 8-bit tensors that have scales become f32. Also returns their names.
    pub fn read_model(&self) -> Result<(TensorFile, Vec<String>)> {
        let mut file = Arc::unwrap_or_clone(self.read()?);
        let names = dequantize(&mut file.tensors, |_| true).at(self)?;
        Ok((file, names))
    }

    /// The same as far as a `layout` has floats there. An unnamed tensor matches its only one, whatever that is called.
    pub fn read_for(&self, layout: &Layout) -> Result<TensorFile> {
        let mut file = Arc::unwrap_or_clone(self.read()?);
        name_the_only_tensor(&mut file.tensors, layout);
        let is_float = |name: &str| {
            layout.entries().iter().any(|entry| entry.name == name && entry.dtype.is_float())
        };
        dequantize(&mut file.tensors, is_float).at(self)?;
        Ok(file)
    }

    /// Its file, if it has one.
    pub fn path(&self) -> Option<&PathBuf> {
        if let Self::File(path) = self { Some(path) } else { None }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Memory(name, _) => name.fmt(f),
        }
    }
}

pub(super) fn name_the_only_tensor(tensors: &mut Tensors, layout: &Layout) {
    if let ([only], 1) = (layout.entries(), tensors.len())
        && (only.name == UNNAMED || tensors.contains_key(UNNAMED))
    {
        let tensor = tensors.pop_first().map(|(_, tensor)| (only.name.clone(), tensor));
        tensors.extend(tensor);
    }
}
