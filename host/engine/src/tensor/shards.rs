//! Checkpoints of several files, and the folders in which Hugging Face keeps a model.

use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Error, FileError, TensorFile};

const INDEX: &str = ".index.json";
const MAX_INDEX_BYTES: u64 = 100 << 20;

/// For each kind of model, what its weights may be called in a folder, in the order that its library prefers.
const WEIGHTS: [[&str; 2]; 3] = [
    ["model.safetensors", "pytorch_model.bin"],
    ["adapter_model.safetensors", "adapter_model.bin"],
    ["diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin"],
];

#[derive(Deserialize)]
struct Index {
    /// Each tensor's file.
    weight_map: IndexMap<String, PathBuf>,
}

impl Index {
    fn read(path: &Path) -> Result<Self, Error> {
        if path.metadata().map_err(Error::Io)?.len() > MAX_INDEX_BYTES {
            return Err(Error::Limit("the index is over 100 MiB"));
        }
        let bytes = std::fs::read(path).map_err(Error::Io)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let index: Self = serde_json::from_str(&text).map_err(Error::damaged)?;
        let is_within = |file: &PathBuf| {
            file.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
        };
        match index.weight_map.values().all(is_within) {
            true => Ok(index),
            false => Err(Error::damaged("it names a file outside its folder")),
        }
    }

    fn shards(&self) -> BTreeSet<&PathBuf> {
        self.weight_map.values().collect()
    }
}

pub fn read(path: &Path) -> Result<TensorFile, FileError> {
    let at = |path: &Path, cause| FileError { path: path.into(), cause };
    let path = &weights_of(path).map_err(|cause| at(path, cause))?;
    if !is_index(path) {
        expect_whole(path).map_err(|cause| at(path, cause))?;
        return TensorFile::read_alone(path);
    }
    let (index, mut whole) =
        (Index::read(path).map_err(|cause| at(path, cause))?, TensorFile::default());
    for name in index.shards() {
        let file = path.with_file_name(name);
        let TensorFile { mut tensors, metadata } = TensorFile::read_alone(&file)?;
        if let Some(stray) =
            tensors.keys().find(|tensor| index.weight_map.get(*tensor) != Some(name))
        {
            return Err(at(
                &file,
                Error::Incomplete("the index does not list it for this shard".into())
                    .in_tensor(stray),
            ));
        }
        whole.tensors.append(&mut tensors);
        whole.metadata.extend(metadata);
    }
    if let Some((lost, file)) =
        index.weight_map.iter().find(|(name, _)| !whole.tensors.contains_key(*name))
    {
        return Err(at(
            &path.with_file_name(file),
            Error::Incomplete("the index lists it, but this shard lacks it".into()).in_tensor(lost),
        ));
    }
    whole.set_order(&Vec::from_iter(index.weight_map.keys()));
    Ok(whole)
}

/// Every file that [`read`] would open.
pub fn files_of(path: &Path) -> Vec<PathBuf> {
    let path = weights_of(path).unwrap_or_else(|_| path.into());
    let index = is_index(&path).then(|| Index::read(&path).ok()).flatten();
    let shards = index.iter().flat_map(Index::shards).map(|shard| path.with_file_name(shard));
    shards.chain([path.clone()]).collect()
}

/// Refuses a file that is one shard of several, by its name or by an index beside it.
pub fn expect_whole(path: &Path) -> Result<(), Error> {
    let name = path.file_name().unwrap_or_default();
    let count = name.to_str().and_then(|name| {
        let (start, end) = name.rsplit_once("-of-")?;
        let is_number =
            |text: &str| text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_digit());
        let count = end.split('.').next()?;
        (is_number(start.rsplit('-').next()?) && is_number(count)).then_some(count)
    });
    let indexes =
        WEIGHTS.as_flattened().iter().map(|weights| path.with_file_name([weights, INDEX].concat()));
    let lists_it =
        |index: Index| index.shards().len() > 1 && index.shards().contains(&PathBuf::from(name));
    match count.is_some_and(|count| count != "00001")
        || indexes.flat_map(|index| Index::read(&index)).any(lists_it)
    {
        true => Err(Error::Incomplete(
            "this is only one shard of a checkpoint; give its folder, or its .index.json".into(),
        )),
        false => Ok(()),
    }
}

fn is_index(path: &Path) -> bool {
    path.to_string_lossy().ends_with(INDEX)
}

/// The file or the index of a folder's model. Any other path stands for itself.
fn weights_of(path: &Path) -> Result<PathBuf, Error> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let first = |names: &[&str; 2]| {
        let mut names = names.iter().flat_map(|name| [name.to_string(), [name, INDEX].concat()]);
        names.find(|name| path.join(name).exists())
    };
    let fault = match &Vec::from_iter(WEIGHTS.iter().filter_map(first))[..] {
        [only] => return Ok(path.join(only)),
        [] => "this is a folder without model.safetensors, pytorch_model.bin or an index of either; name a file".into(),
        several => format!("this folder has {}; name one of them", several.join(" and ")),
    };
    Err(Error::Io(io::Error::other(fault)))
}
