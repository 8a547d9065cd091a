//! The safetensors format: a length, a JSON header, and the tensors' bytes one after another.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use indexmap::IndexMap;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorView};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Map, Value};

use super::file::expect_end;
use super::order::ORDER_KEY;
use super::{DType, Error, Tensor, TensorFile};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

fn stored_as(dtype: DType) -> Dtype {
    match dtype {
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::Bool => Dtype::BOOL,
        other => unreachable!("{other} is newer than this crate"),
    }
}

const METADATA: &str = "__metadata__";

/// The header, and its text.
fn read_header(mut reader: impl Read) -> Result<(Metadata, Vec<u8>), Error> {
    let mut len = [0; 8];
    reader.read_exact(&mut len)?;
    let len = u64::from_le_bytes(len);
    if len > MAX_HEADER {
        return Err(Error::Limit("its header is over 100 MB"));
    }
    let mut header = Vec::new();
    if reader.by_ref().take(len).read_to_end(&mut header)? < len as usize {
        return Err(Error::Cut);
    }
    // This also checks that the tensors' offsets follow one another and suit their shapes.
    Ok((serde_json::from_slice(&header).map_err(Error::damaged)?, header))
}

pub fn read_metadata(reader: impl Read) -> Result<BTreeMap<String, String>, Error> {
    Ok(read_header(reader)?.0.metadata().clone().into_iter().flatten().collect())
}

/// Reads tensor by tensor, so that a cut file names the one that it ends in.
pub fn read(mut reader: impl Read) -> Result<TensorFile, Error> {
    let (header, text) = read_header(&mut reader)?;
    let mut entries: Vec<_> = header.tensors().into_iter().collect();
    entries.sort_by_key(|(_, info)| info.data_offsets);
    let mut file = TensorFile::default();
    file.metadata.extend(header.metadata().clone().unwrap_or_default());
    for (name, info) in entries {
        let dtype = DType::ALL.into_iter().find(|&dtype| stored_as(dtype) == info.dtype);
        let tensor = dtype
            .ok_or_else(|| Error::Unsupported(info.dtype.to_string()))
            .and_then(|dtype| Tensor::read(dtype, &info.shape, &mut reader))
            .map_err(|error| error.in_tensor(&name))?;
        file.tensors.insert(name, tensor);
    }
    let listed: IndexMap<String, IgnoredAny> =
        serde_json::from_slice(&text).map_err(Error::damaged)?;
    let order = Vec::from_iter(listed.keys().filter(|name| file.tensors.contains_key(*name)));
    file.metadata.remove(ORDER_KEY);
    // The format's own library lists them so, whatever their order was.
    if !order.is_sorted_by_key(|&name| (Reverse(stored_as(file.tensors[name].dtype())), name)) {
        file.set_order(&order);
    }
    expect_end(reader).map(|()| file)
}

pub fn check_names(file: &TensorFile) -> Result<(), Error> {
    match file.tensors.contains_key(METADATA) {
        true => Err(Error::Unwritable("safetensors reserves this name").in_tensor(METADATA)),
        false => Ok(()),
    }
}

pub fn to_bytes(file: &TensorFile) -> Result<Vec<u8>, Error> {
    check_names(file)?;
    let views = file.tensors.iter().map(|(name, tensor)| {
        let view =
            TensorView::new(stored_as(tensor.dtype()), tensor.shape().into(), tensor.bytes());
        view.map(|view| (name, view))
    });
    let metadata =
        HashMap::from_iter(file.free_text().map(|(key, text)| (key.clone(), text.clone())));
    let metadata = Some(metadata).filter(|metadata| !metadata.is_empty());
    let mut bytes = views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize(views, metadata))
        .map_err(|error| Error::Io(std::io::Error::other(error)))?;
    arrange(&mut bytes[8..], file.own_order()).expect("the header is JSON, and keeps its length");
    Ok(bytes)
}

/// Lists the tensors in `order`; their bytes stay where they are aligned. The crate writes the metadata in
/// a random order, which would give equal files different bytes.
fn arrange(from_header_on: &mut [u8], order: Option<Vec<&str>>) -> serde_json::Result<()> {
    let mut header = Map::deserialize(&mut Deserializer::from_slice(from_header_on))?;
    header.get_mut(METADATA).into_iter().for_each(Value::sort_all_objects);
    if let Some(order) = order {
        let keys = [METADATA].into_iter().chain(order);
        header = keys.filter_map(|key| header.swap_remove_entry(key)).collect();
    }
    serde_json::to_writer(from_header_on, &header)
}
