//! The first pass over the files: that they agree with one another, and how large their values are.

use std::borrow::Cow;
use std::sync::Arc;

use hushsum_core::layout::Role;

use super::AverageOptions;
use super::infinities::Infinities;
use crate::round::{Entry, Layout, Peaks};
use crate::tensor::{DType, TensorFile, Tensors};
use crate::workflow::source::{Source, name_the_only_tensor};
use crate::{Context, Result, Warning, bail, ensure, files};

/// Files beyond this many bytes are read again in the second pass, so memory stays bounded.
const KEPT_BYTES: usize = 64 << 20;

pub struct Inputs<'a> {
    /// With the types that the result will have.
    pub layout: Layout,
    pub peaks: Peaks,
    pub warning: Option<Warning>,
    /// The metadata that all files agree on, and the first one's order.
    result: TensorFile,
    /// `None` if they are refused.
    infinities: Option<Infinities>,
    sources: &'a [Source],
    kept: Vec<Option<Tensors>>,
    /// For each tensor, the file that set its peak.
    peak_files: Vec<usize>,
}

impl<'a> Inputs<'a> {
    /// Also checks early that the result can be written.
    pub fn survey(sources: &'a [Source], options: &AverageOptions) -> Result<Self> {
        let out = options.out.iter();
        out.clone().try_for_each(|out| {
            files::check_out_tensors(out, sources.iter().flat_map(Source::path))
        })?;
        // If all values are to be bounded, none may be infinite.
        let bounded = options.clip.is_some() || options.norm_bound.is_some();
        let stage = options.progress.stage("reading", Some(sources.len() as u64));
        let first = sources[0].read()?;
        let holds_values = first.tensors.values().any(|tensor| !tensor.bytes().is_empty());
        ensure!(Input, holds_values, "{}: the file holds no values", &sources[0]);
        out.clone().try_for_each(|out| first.check_writable(out))?;
        let layout = Layout::of(&first.tensors).at(&sources[0])?;
        let mut inputs = Self {
            peak_files: vec![0; layout.entries().len()],
            layout,
            peaks: Peaks::default(),
            result: TensorFile { metadata: first.metadata.clone(), ..TensorFile::default() },
            infinities: (!bounded).then(|| Infinities::of(&first.tensors)),
            sources,
            kept: Vec::new(),
            warning: None,
        };

        let order =
            first.own_order().map(|names| Vec::from_iter(names.into_iter().map(String::from)));
        let (mut first, mut entries) = (Some(first), inputs.layout.entries().to_vec());
        let mut room = KEPT_BYTES;
        for (index, source) in sources.iter().enumerate() {
            crate::interrupt::check()?;
            let TensorFile { tensors, metadata } =
                Arc::unwrap_or_clone(first.take().map_or_else(|| source.read(), Ok)?);
            let tensors = inputs.conform(index, tensors)?;
            inputs.observe(index, &tensors).at(source)?;
            inputs.result.metadata.retain(|key, value| metadata.get(key) == Some(value));
            for (entry, tensor) in entries.iter_mut().zip(tensors.values()) {
                entry.dtype = common_type(entry.dtype, tensor.dtype());
            }
            room = room.saturating_sub(tensors.values().map(|tensor| tensor.bytes().len()).sum());
            // A pipe cannot be read twice.
            inputs.kept.push(
                (room > 0 || source.path().is_some_and(|path| !path.is_file() && !path.is_dir()))
                    .then_some(tensors),
            );
            stage.done(1);
        }
        inputs.settle_layout(entries)?;
        order.inspect(|order| inputs.result.set_order(order));
        Ok(inputs)
    }

    /// The file of a result, with the infinities that the inputs had.
    pub fn file_of(&self, mut tensors: Tensors) -> Result<TensorFile> {
        self.infinities.iter().try_for_each(|infinities| infinities.put_back(&mut tensors))?;
        Ok(TensorFile { tensors, ..self.result.clone() })
    }

    /// The tensors of file number `index`, which are exactly the layout's, with zeros for infinities.
    pub fn load(&self, index: usize) -> Result<Cow<'_, Tensors>> {
        match &self.kept[index] {
            Some(tensors) => Ok(Cow::Borrowed(tensors)),
            None => self
                .conform(index, self.sources[index].read_for(&self.layout)?.tensors)
                .map(Cow::Owned),
        }
    }

    pub fn file_with_peak(&self, name: &str) -> &Source {
        let tensor = self.layout.entries().iter().position(|entry| entry.name == name);
        &self.sources[tensor.map_or(0, |tensor| self.peak_files[tensor])]
    }

    fn conform(&self, index: usize, mut tensors: Tensors) -> Result<Tensors> {
        let (entries, path, first) =
            (self.layout.entries(), &self.sources[index], &self.sources[0]);
        name_the_only_tensor(&mut tensors, &self.layout);
        if let Some(error) = entries.iter().find_map(|entry| entry.find(&tensors).err()) {
            bail!(Input, "{path}: {error} (compared with {first})");
        }
        let known = |name: &String| entries.binary_search_by(|entry| entry.name.cmp(name)).is_ok();
        if let Some(extra) = tensors.keys().find(|name| !known(name)) {
            bail!(Input, "{first}: tensor {extra:?} is missing (compared with {path})");
        }
        if let Some(infinities) = &self.infinities {
            infinities.take_out(&mut tensors).at(format!("{path} (compared with {first})"))?;
        }
        Ok(tensors)
    }

    fn observe(&mut self, index: usize, tensors: &Tensors) -> Result<()> {
        let before = self.peaks.clone();
        self.peaks.observe(tensors)?;
        for (name, file) in tensors.keys().zip(&mut self.peak_files) {
            if self.peaks.of(name) > before.of(name) {
                *file = index;
            }
        }
        Ok(())
    }

    fn settle_layout(&mut self, mut entries: Vec<Entry>) -> Result<()> {
        let mut pairs = entries.iter().zip(self.layout.entries());
        if let Some((wide, narrow)) = pairs.find(|(wide, narrow)| wide != narrow) {
            self.warning = Some(Warning::WiderTypes {
                tensor: wide.name.clone(),
                input: self.sources[0].to_string(),
                narrow: narrow.dtype,
                wide: wide.dtype,
            });
        }
        // A clip is for every float, whatever its name suggests.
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
