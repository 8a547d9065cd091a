//! The first pass over the files: that they agree with one another, and how large their values are.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use hushsum::round::{Entry, Layout, Peaks};
use hushsum::tensor::{DType, TensorFile, Tensors};
use hushsum_core::layout::Role;

use super::infinities::Infinities;
use crate::cli::console::Console;
use crate::cli::overwriting;

/// Files beyond this many bytes are read again in the second pass, so memory stays bounded.
const KEPT_BYTES: usize = 64 << 20;

pub struct Inputs<'a> {
    /// With the types that the result will have.
    pub layout: Layout,
    pub peaks: Peaks,
    /// The metadata that all files agree on, and the first one's order.
    result: TensorFile,
    /// `None` if they are refused.
    infinities: Option<Infinities>,
    paths: &'a [PathBuf],
    kept: Vec<Option<Tensors>>,
    /// For each tensor, the file that set its peak.
    peak_files: Vec<usize>,
}

impl<'a> Inputs<'a> {
    /// Also checks early that the result can be written to `out`. If all values are to be `bounded`, none
    /// may be infinite.
    pub fn survey(
        paths: &'a [PathBuf],
        out: &Path,
        bounded: bool,
        console: &Console,
    ) -> anyhow::Result<Self> {
        overwriting::check_tensors(out, paths)?;
        let progress = console.progress("reading", paths.len() as u64);
        let first = TensorFile::read(&paths[0])?;
        let holds_values = first.tensors.values().any(|tensor| !tensor.bytes().is_empty());
        ensure!(holds_values, "{}: the file holds no values", paths[0].display());
        first.check_writable(out)?;
        let layout = Layout::of(&first.tensors).with_context(|| paths[0].display().to_string())?;
        let mut inputs = Self {
            peak_files: vec![0; layout.entries().len()],
            layout,
            peaks: Peaks::default(),
            result: TensorFile { metadata: first.metadata.clone(), ..TensorFile::default() },
            infinities: (!bounded).then(|| Infinities::of(&first.tensors)),
            paths,
            kept: Vec::new(),
        };

        let order =
            first.own_order().map(|names| Vec::from_iter(names.into_iter().map(String::from)));
        let (mut first, mut entries) = (Some(first), inputs.layout.entries().to_vec());
        let mut room = KEPT_BYTES;
        for (index, path) in paths.iter().enumerate() {
            let TensorFile { tensors, metadata } =
                first.take().map_or_else(|| TensorFile::read(path), Ok)?;
            let tensors = inputs.conform(index, tensors)?;
            inputs.observe(index, &tensors).with_context(|| path.display().to_string())?;
            inputs.result.metadata.retain(|key, value| metadata.get(key) == Some(value));
            for (entry, tensor) in entries.iter_mut().zip(tensors.values()) {
                entry.dtype = common_type(entry.dtype, tensor.dtype());
            }
            room = room.saturating_sub(tensors.values().map(|tensor| tensor.bytes().len()).sum());
            // A pipe cannot be read twice.
            inputs.kept.push((room > 0 || !path.is_file()).then_some(tensors));
            progress.inc(1);
        }
        inputs.settle_layout(entries, console)?;
        order.inspect(|order| inputs.result.set_order(order));
        Ok(inputs)
    }

    /// The file of a result, with the infinities that the inputs had.
    pub fn file_of(&self, mut tensors: Tensors) -> anyhow::Result<TensorFile> {
        self.infinities.iter().try_for_each(|infinities| infinities.put_back(&mut tensors))?;
        Ok(TensorFile { tensors, ..self.result.clone() })
    }

    /// The tensors of file number `index`, which are exactly the layout's, with zeros for infinities.
    pub fn load(&self, index: usize) -> anyhow::Result<Cow<'_, Tensors>> {
        match &self.kept[index] {
            Some(tensors) => Ok(Cow::Borrowed(tensors)),
            None => {
                self.conform(index, TensorFile::read(&self.paths[index])?.tensors).map(Cow::Owned)
            }
        }
    }

    pub fn file_with_peak(&self, name: &str) -> &Path {
        let tensor = self.layout.entries().iter().position(|entry| entry.name == name);
        &self.paths[tensor.map_or(0, |tensor| self.peak_files[tensor])]
    }

    fn conform(&self, index: usize, mut tensors: Tensors) -> anyhow::Result<Tensors> {
        let (entries, path, first) =
            (self.layout.entries(), self.paths[index].display(), self.paths[0].display());
        crate::cli::files::name_the_only_tensor(&mut tensors, &self.layout);
        if let Some(error) = entries.iter().find_map(|entry| entry.find(&tensors).err()) {
            bail!("{path}: {error} (compared with {first})");
        }
        let known = |name: &String| entries.binary_search_by(|entry| entry.name.cmp(name)).is_ok();
        if let Some(extra) = tensors.keys().find(|name| !known(name)) {
            bail!("{first}: tensor {extra:?} is missing (compared with {path})");
        }
        if let Some(infinities) = &self.infinities {
            infinities
                .take_out(&mut tensors)
                .with_context(|| format!("{path} (compared with {first})"))?;
        }
        Ok(tensors)
    }

    fn observe(&mut self, index: usize, tensors: &Tensors) -> anyhow::Result<()> {
        let before = self.peaks.clone();
        self.peaks.observe(tensors)?;
        for (name, file) in tensors.keys().zip(&mut self.peak_files) {
            if self.peaks.of(name) > before.of(name) {
                *file = index;
            }
        }
        Ok(())
    }

    fn settle_layout(&mut self, mut entries: Vec<Entry>, console: &Console) -> anyhow::Result<()> {
        let mut pairs = entries.iter().zip(self.layout.entries());
        if let Some((wide, narrow)) = pairs.find(|(wide, narrow)| wide != narrow) {
            console.warn(format_args!(
                "the files differ in their types, so the result has the wider ones: tensor {:?} is {} in {}, and becomes {}",
                wide.name, narrow.dtype, self.paths[0].display(), wide.dtype,
            ));
        }
        // `--clip` is for every float, whatever its name suggests.
        entries
            .iter_mut()
            .filter(|entry| entry.dtype.is_float())
            .for_each(|entry| entry.role = Role::Trained);
        self.layout = Layout::new(entries)?;
        Ok(())
    }
}

/// A type for the values of both, which are both floats or both integers.
fn common_type(a: DType, b: DType) -> DType {
    match (a, b) {
        _ if a == b => a,
        (DType::F64, _) | (_, DType::F64) => DType::F64,
        _ if a.is_float() => DType::F32,
        _ => DType::I64,
    }
}
