//! Reading a file by its content, and writing one by its name.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Cursor, Read, Seek, Write};
use std::path::Path;

use hushsum_core::wire::Digest;
use sha2::{Digest as _, Sha256};

use super::{Error, FileError, OutputFile, Tensors, npy, npz, pytorch, safetensors, shards};

/// The name of the one tensor in a `.npy` file. `numpy.savez` gives an unnamed array the same.
pub const UNNAMED: &str = "arr_0";

/// The contents of a file of tensors. Files that differ only in their [order](Self::names) are equal.
#[derive(Clone, Debug, Default, Eq)]
pub struct TensorFile {
    /// The tensors.
    pub tensors: Tensors,
    /// Free text, which only safetensors can hold. The key `hushsum.order` keeps the tensors' order.
    pub metadata: BTreeMap<String, String>,
}

impl PartialEq for TensorFile {
    fn eq(&self, other: &Self) -> bool {
        self.tensors == other.tensors && self.free_text().eq(other.free_text())
    }
}

impl From<Tensors> for TensorFile {
    fn from(tensors: Tensors) -> Self {
        Self { tensors, metadata: BTreeMap::new() }
    }
}

impl TensorFile {
    /// Reads safetensors, a PyTorch state dict, `.npy` or `.npz`, whatever the file is called. `path` may also be
    /// a Hugging Face folder, or the index of a sharded checkpoint. One shard alone is refused.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, FileError> {
        shards::read(path.as_ref())
    }

    /// Reads that one file, even if it is a shard.
    pub fn read_alone(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let read = || {
            let mut file = File::open(path).map_err(Error::Io)?;
            match Format::of(&mut file)? {
                (Format::Npz, _) if path.is_file() => Self::from_zip(BufReader::new(file)),
                (_, start) => Self::from_reader(start.as_slice().chain(BufReader::new(file))),
            }
        };
        read().map_err(|cause| FileError { path: path.into(), cause })
    }

    /// Reads one file from a stream.
    pub fn from_reader(mut reader: impl Read) -> Result<Self, Error> {
        let (format, start) = Format::of(&mut reader)?;
        let mut whole = start.as_slice().chain(reader);
        match format {
            Format::Npy => Ok(Tensors::from([(UNNAMED.into(), npy::read(whole)?)]).into()),
            Format::Safetensors => safetensors::read(whole),
            Format::Npz => {
                // A zip archive has its directory at the end.
                let mut bytes = Vec::new();
                whole.read_to_end(&mut bytes)?;
                Self::from_zip(Cursor::new(bytes))
            }
        }
    }

    fn from_zip(reader: impl Read + Seek) -> Result<Self, Error> {
        let archive = npz::open(reader)?;
        if !pytorch::is_its(&archive) {
            return npz::read(archive);
        }
        let (mut reader, mut bytes) = (archive.into_inner(), Vec::new());
        reader.rewind()?;
        reader.read_to_end(&mut bytes)?;
        pytorch::read(bytes)
    }

    /// The metadata of a file that [`write`](Self::write) could have made, without reading its tensors. Any other
    /// file is an error.
    pub fn read_metadata(path: &Path) -> Result<BTreeMap<String, String>, Error> {
        shards::expect_whole(path)?;
        let mut file = File::open(path).map_err(Error::Io)?;
        match Format::of(&mut file)? {
            (Format::Safetensors, start) => {
                safetensors::read_metadata(start.as_slice().chain(file))
            }
            (Format::Npz, _) => npz::members(&npz::open(file)?).map(|_| BTreeMap::new()),
            (Format::Npy, _) => Ok(BTreeMap::new()),
        }
    }

    /// A checksum of the tensors, of the metadata but for the entry `apart`, and of `more`.
    pub fn checksum(&self, apart: &str, more: &str) -> String {
        let text = Vec::from_iter(self.free_text().filter(|(key, _)| *key != apart));
        let all = serde_json::json!([digest(&self.tensors).to_string(), text, more]);
        Digest::of(all.to_string().as_bytes()).to_string()
    }

    /// The file as safetensors.
    pub fn to_safetensors(&self) -> Result<Vec<u8>, Error> {
        safetensors::to_bytes(self)
    }

    /// Checks, before any work is spent, that tensors like these could be written to `path`.
    pub fn check_writable(&self, path: impl AsRef<Path>) -> Result<(), FileError> {
        let path = path.as_ref();
        self.prepare(path).map(drop).map_err(|cause| FileError { path: path.into(), cause })
    }

    /// Writes `.npy` or `.npz` if the name ends so, and else safetensors. The file appears whole
    /// or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), FileError> {
        let path = path.as_ref();
        let write = || {
            let (format, mut file) = self.prepare(path)?;
            let mut writer = BufWriter::new(&mut file);
            match format {
                Format::Safetensors => writer.write_all(&self.to_safetensors()?)?,
                Format::Npy => {
                    self.tensors.values().try_for_each(|only| npy::write(only, &mut writer))?
                }
                Format::Npz => npz::write(self, &mut writer)?,
            }
            writer.flush()?;
            drop(writer);
            file.commit().map_err(Error::Io)
        };
        write().map_err(|cause| FileError { path: path.into(), cause })
    }

    /// Whether it would be [written](Self::write) to `path` in one of NumPy's formats, which have no metadata.
    pub fn is_numpy(path: &Path) -> bool {
        path.extension().is_some_and(|extension| {
            ["npy", "npz"].iter().any(|name| extension.eq_ignore_ascii_case(name))
        })
    }

    fn prepare(&self, path: &Path) -> Result<(Format, OutputFile), Error> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = match &*extension {
            "npy" if self.tensors.len() != 1 => {
                return Err(Error::Unwritable(
                    "a .npy file holds one tensor; write .safetensors or .npz",
                ));
            }
            "npy" => Format::Npy,
            "npz" => Format::Npz,
            "pt" | "pth" | "ckpt" | "pkl" | "h5" | "keras" | "onnx" | "tflite" | "gguf" => {
                return Err(Error::Unwritable(
                    "this format is not written; use .safetensors, .npy or .npz",
                ));
            }
            _ => Format::Safetensors,
        };
        if format == Format::Safetensors {
            safetensors::check_names(self)?;
        } else {
            for (name, tensor) in &self.tensors {
                npy::type_code(tensor.dtype()).map_err(|error| error.in_tensor(name))?;
            }
        }
        Ok((format, OutputFile::create(path).map_err(Error::Io)?))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Safetensors,
    Npy,
    Npz,
}

impl Format {
    /// Also gives back the bytes that it has read.
    fn of(reader: impl Read) -> Result<(Self, Vec<u8>), Error> {
        let mut start = Vec::new();
        reader.take(32).read_to_end(&mut start)?;
        let format = match start[..] {
            _ if start.starts_with(npy::MAGIC) => Self::Npy,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Npz,
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            _ => return Err(Error::Foreign(guess(&start))),
        };
        Ok((format, start))
    }
}

/// Of the names, types, shapes and values, whatever file they came from.
pub fn digest(tensors: &Tensors) -> Digest {
    let mut hash = Sha256::new();
    for (name, tensor) in tensors {
        hash.update(serde_json::json!([name, tensor.dtype(), tensor.shape()]).to_string());
        hash.update(tensor.bytes());
    }
    Digest(hash.finalize().into())
}

/// Says what a foreign file seems to be, and what to do about it.
fn guess(start: &[u8]) -> &'static str {
    match start {
        [] => "it is empty",
        [0x80, 2..=5, ..] => {
            "it is a plain pickle, and loading one runs code; save the state dict with PyTorch 1.6 or later"
        }
        [0x1f, 0x8b, ..] => "it is compressed with gzip; unpack it first",
        [0x89, b'H', b'D', b'F', ..] => "it is HDF5; save the weights with numpy.savez",
        _ if start.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer; run `git lfs pull`"
        }
        _ if start.len() < 9 => "it is too short",
        _ => "its first bytes match none of them",
    }
}

/// Fails if `reader` has anything left.
pub(super) fn expect_end(mut reader: impl Read) -> Result<(), Error> {
    match reader.read(&mut [0])? {
        0 => Ok(()),
        _ => Err(Error::damaged("more bytes follow the data")),
    }
}
