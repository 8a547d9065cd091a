//! NumPy's `.npy` format: one array, in either byte order and either memory order.

use std::io::{Read, Write};

use ndarray::{ArrayViewD, ShapeBuilder};
use npyz::{Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};

use super::file::expect_end;
use super::{DType, Error, Tensor};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy itself refuses headers over 10,000 bytes.
const MAX_HEADER: usize = 65_535;

/// NumPy's code for a type, without the byte order.
pub fn type_code(dtype: DType) -> Result<String, Error> {
    let kind = match dtype {
        DType::BF16 => return Err(Error::Unwritable("NumPy has no bf16; write .safetensors")),
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.sign_bit() != 0 => 'i',
        _ => 'u',
    };
    Ok(format!("{kind}{}", dtype.bytes()))
}

pub fn read(mut reader: impl Read) -> Result<Tensor, Error> {
    let header = read_header(&mut reader)?;
    let npyz::DType::Plain(stored) = header.dtype() else {
        return Err(Error::Unsupported("(a structured array)".into()));
    };
    let code = &stored.to_string()[1..];
    let dtype =
        DType::ALL.into_iter().find(|&dtype| type_code(dtype).is_ok_and(|ours| ours == code));
    let dtype = dtype.ok_or_else(|| {
        Error::Unsupported(match code {
            "O" => "object (a pickle; save a dict with numpy.savez(path, **arrays))".into(),
            "V2" => "V2 (NumPy does not record that it is bf16; save it as safetensors)".into(),
            _ => match code.split_at(1) {
                ("c", _) => "complex".into(),
                ("f", _) => "longdouble".into(),
                ("S" | "U", _) => "string".into(),
                _ => format!("{stored} (as NumPy calls it)"),
            },
        })
    })?;
    let shape: Vec<_> =
        header.shape().iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
    let tensor = Tensor::read(dtype, &shape, &mut reader)?;
    expect_end(reader)?;

    let big_endian = stored.endianness() == Endianness::Big;
    if header.order() == Order::C && !big_endian {
        return Ok(tensor);
    }
    let is_transposed = header.order() != Order::C && !tensor.bytes().is_empty();
    let mut bytes = if is_transposed { row_major(&tensor) } else { tensor.bytes().into() };
    if big_endian {
        bytes.chunks_exact_mut(dtype.bytes()).for_each(<[u8]>::reverse);
    }
    Tensor::from_bytes(dtype, &shape, bytes)
}

/// npyz trusts a header's length, nesting and sizes, so they are bounded before it parses.
fn read_header(mut reader: impl Read) -> Result<NpyHeader, Error> {
    let mut bytes = vec![0; 8];
    reader.read_exact(&mut bytes)?;
    if !bytes.starts_with(MAGIC) {
        return Err(Error::damaged("it does not start like a .npy array"));
    }
    let mut len = [0; 4];
    let len_size = if bytes[6] == 1 { 2 } else { 4 };
    reader.read_exact(&mut len[..len_size])?;
    bytes.extend(&len[..len_size]);
    let (start, len) = (bytes.len(), u32::from_le_bytes(len) as usize);
    if len > MAX_HEADER {
        return Err(Error::Limit("its header is over 65,535 bytes"));
    }
    bytes.resize(start + len, 0);
    reader.read_exact(&mut bytes[start..])?;

    let text = String::from_utf8_lossy(&bytes[start..]);
    if text.contains("[(") {
        return Err(Error::Unsupported("(a structured array)".into()));
    }
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
    let product =
        numbers.try_fold(1u64, |product, run| product.checked_mul(run.parse::<u64>().ok()?.max(1)));
    let plain = |c: char| c.is_ascii_alphanumeric() || " \n'\"{}()[]:,<>|=".contains(c);
    let unusual = text.replace("fortran_order", "").contains(|c| !plain(c))
        || text.to_lowercase().contains("0x");
    if unusual || product.is_none() || text.matches(['(', '[', '{']).count() > 4 {
        return Err(Error::damaged("its header does not describe an array of a possible size"));
    }
    Ok(NpyHeader::from_reader(bytes.as_slice())?)
}

/// The bytes of a tensor that is `stored` with its first axis running fastest, in row-major order.
fn row_major(stored: &Tensor) -> Vec<u8> {
    // The bytes of one value are an axis too, and the fastest.
    let shape = [&[stored.dtype().bytes()], stored.shape()].concat();
    let axes = Vec::from_iter((1..shape.len()).chain([0]));
    let view = ArrayViewD::from_shape(shape.f(), stored.bytes()).expect("it has those values");
    view.permuted_axes(axes).iter().copied().collect()
}

pub fn write(tensor: &Tensor, writer: impl Write) -> Result<(), Error> {
    let order = if tensor.dtype().bytes() == 1 { '|' } else { '<' };
    let stored =
        format!("{order}{}", type_code(tensor.dtype())?).parse().map_err(Error::damaged)?;
    let shape: Vec<_> = tensor.shape().iter().map(|&size| size as u64).collect();
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(stored)).shape(&shape);
    Ok(options.writer(writer).write_header_only()?.write_all(tensor.bytes())?)
}
