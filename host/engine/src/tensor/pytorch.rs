//! State dicts from `torch.save`. The crate that reads them runs no pickle: it knows only how tensors are stored.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{Cursor, Read, Seek};

use anamnesis::{AnamnesisError, ParseLimits, PthDtype, PthTensor};
use zip::ZipArchive;

use super::{DType, Error, Tensor, TensorFile, npz};

/// Tied weights are stored once, and read for each of their names.
const MOST_GROWTH: u64 = 64;

const NOT_A_STATE_DICT: &str = "it holds more than a state dict, such as a whole module or a checkpoint with \
    an optimizer; save only the weights, with torch.save(model.state_dict(), path)";

/// Whether this zip archive is from `torch.save`.
pub fn is_its(archive: &ZipArchive<impl Read + Seek>) -> bool {
    archive.file_names().flatten().any(|name| name.ends_with("data.pkl"))
}

pub fn read(bytes: Vec<u8>) -> Result<TensorFile, Error> {
    let mut unused = storages(&bytes)?;
    let limits = ParseLimits::unbounded()
        .with_max_total_bytes((MOST_GROWTH * bytes.len() as u64).max(64 << 20));
    let parsed = anamnesis::parse_pth_bytes_with_limits(bytes, &limits).map_err(explain)?;
    let (mut file, mut order, mut rearranged) = (TensorFile::default(), Vec::new(), 0);
    let mut room = limits.max_total_bytes();
    for PthTensor { name, shape, dtype, data, .. } in parsed.tensors().map_err(explain)? {
        match &data {
            Cow::Borrowed(view) => {
                let at = view.as_ptr().addr();
                let own = unused.range(..=at).next_back().filter(|&(_, &end)| at < end);
                own.map(|(&start, _)| start).inspect(|start| _ = unused.remove(start));
            }
            Cow::Owned(_) => rearranged += 1,
        }
        room = room
            .checked_sub(data.len() as u64)
            .ok_or(Error::Limit("its tensors have over 64 times its size"))?;
        let tensor =
            dtype_of(dtype).and_then(|dtype| Tensor::from_bytes(dtype, &shape, data.into()));
        file.tensors.insert(name.clone(), tensor.map_err(|error| error.in_tensor(&name))?);
        order.push(name);
    }
    // The crate passes over a dict within the dict, so only its storages show that there was one.
    if unused.len() > rearranged {
        return Err(Error::Incomplete(NOT_A_STATE_DICT.into()));
    }
    file.set_order(&order);
    Ok(file)
}

/// The addresses at which each storage starts and ends in `bytes`. This also checks their checksums.
fn storages(bytes: &[u8]) -> Result<BTreeMap<usize, usize>, Error> {
    let (mut archive, mut places) = (npz::open(Cursor::new(bytes))?, BTreeMap::new());
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(npz::convert)?;
        let is_storage = member.name().is_ok_and(|name| name.split('/').nth(1) == Some("data"));
        let (start, len) =
            (member.data_start().unwrap_or(0) as usize, member.compressed_size() as usize);
        if is_storage && len != 0 {
            let stored = bytes.get(start..).and_then(|rest| rest.get(..len)).ok_or(Error::Cut)?;
            // PyTorch can be told to leave checksums out.
            if member.size() == len as u64
                && ![0, crc32fast::hash(stored)].contains(&member.crc32())
            {
                return Err(Error::damaged("a tensor does not match its checksum"));
            }
            places.insert(stored.as_ptr().addr(), stored.as_ptr_range().end.addr());
        }
    }
    Ok(places)
}

fn dtype_of(dtype: PthDtype) -> Result<DType, Error> {
    let known = DType::ALL
        .into_iter()
        .find(|ours| ours.to_string().eq_ignore_ascii_case(&dtype.to_string()));
    known.ok_or_else(|| Error::Unsupported(dtype.to_string()))
}

fn explain(error: AnamnesisError) -> Error {
    match error {
        AnamnesisError::DisallowedGlobal { module, name } => {
            let unknown = format!("{module}.{name}");
            Error::Incomplete(format!(
                "{NOT_A_STATE_DICT} (it names {:.60})",
                unknown.escape_debug().to_string()
            ))
        }
        other => Error::damaged(other),
    }
}
