//! NumPy's `.npy` format: one array, in either byte order and either memory order.

use std::io::{Read, Write};

use ndarray::{ArrayViewD, ShapeBuilder};
use npyz::{WriteOptions, WriterBuilder};
use py_literal::Value;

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

/// What follows the array is passed over, as NumPy does.
pub fn read(mut reader: impl Read) -> Result<Tensor, Error> {
    let (code, is_transposed, shape) = read_header(&mut reader)?;
    let (big_endian, code) =
        (code.starts_with('>'), sized_code(code.trim_start_matches(['<', '>', '=', '|'])));
    let mut tensor = match code {
        "f12" | "f16" => {
            read_long(if code == "f12" { 12 } else { 16 }, big_endian, &shape, &mut reader)?
        }
        // Any byte but 0 is true.
        "b1" => {
            let bytes = Tensor::read(DType::U8, &shape, &mut reader)?
                .bytes()
                .iter()
                .map(|&byte| byte.min(1))
                .collect();
            Tensor::from_bytes(DType::Bool, &shape, bytes)?
        }
        _ => {
            let tensor = Tensor::read(dtype_of(code)?, &shape, &mut reader)?;
            match big_endian {
                true => {
                    let mut bytes = tensor.bytes().to_vec();
                    bytes.chunks_exact_mut(tensor.dtype().bytes()).for_each(<[u8]>::reverse);
                    Tensor::from_bytes(tensor.dtype(), &shape, bytes)?
                }
                false => tensor,
            }
        }
    };
    if is_transposed && !tensor.bytes().is_empty() {
        tensor = Tensor::from_bytes(tensor.dtype(), &shape, row_major(&tensor))?;
    }
    Ok(tensor)
}

/// Other writers than NumPy may use any of its names for a type.
fn sized_code(name: &str) -> &str {
    const NAMES: [&str; 13] = [
        "b1 ? bool",
        "i1 b int8 byte",
        "u1 B uint8 ubyte",
        "i2 h int16 short",
        "u2 H uint16 ushort",
        "i4 i int32 intc",
        "u4 I uint32 uintc",
        "i8 l p q int64 int long longlong",
        "u8 L P Q uint64 uint ulong ulonglong",
        "f2 e float16 half",
        "f4 f float32 single",
        "f8 d float64 float double",
        "f16 g float128 longdouble",
    ];
    let names = NAMES.iter().find(|names| names.split(' ').any(|known| known == name));
    names.and_then(|names| names.split(' ').next()).unwrap_or(name)
}

fn dtype_of(code: &str) -> Result<DType, Error> {
    let dtype =
        DType::ALL.into_iter().find(|&dtype| type_code(dtype).is_ok_and(|ours| ours == code));
    dtype.ok_or_else(|| {
        Error::Unsupported(match code {
            "O" => "object (a pickle; save a dict with numpy.savez(path, **arrays))".into(),
            "V2" => "V2 (NumPy does not record that it is bf16; save it as safetensors)".into(),
            _ if code.starts_with('c') => "complex".into(),
            _ if code.starts_with(['S', 'U']) => "string".into(),
            _ => format!("{:.20} (as NumPy calls it)", code.escape_debug().to_string()),
        })
    })
}

/// Reads `longdouble` as f64. The file does not say which format it has, so NumPy takes that of its machine.
fn read_long(
    size: usize,
    big_endian: bool,
    shape: &[usize],
    reader: impl Read,
) -> Result<Tensor, Error> {
    let stored = Tensor::read(DType::U32, &[super::count(shape)?, size / 4], reader)?;
    let values = stored.bytes().chunks_exact(size).map(|bytes| {
        let join = |bits: u128, &byte: &u8| bits << 8 | u128::from(byte);
        let bits =
            if big_endian { bytes.iter().fold(0, join) } else { bytes.iter().rfold(0, join) };
        let (head, mantissa) =
            match size == 12 || cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
                true => ((bits >> 64) as u16, u128::from(bits as u64) << 49),
                false => ((bits >> 112) as u16, bits << 16 >> 16 | 1 << 112),
            };
        let magnitude = match head & 0x7fff {
            0x7fff if mantissa << 16 != 0 => f64::NAN,
            exponent => libm::ldexp(mantissa as f64, i32::from(exponent) - 16383 - 112),
        };
        if head >> 15 == 1 { -magnitude } else { magnitude }
    });
    Tensor::new(shape, &Vec::from_iter(values))
}

/// The type's name, whether the first axis runs fastest, and the shape.
fn read_header(mut reader: impl Read) -> Result<(String, bool, Vec<usize>), Error> {
    let (mut start, mut len) = ([0; 8], [0; 4]);
    reader.read_exact(&mut start)?;
    if !start.starts_with(MAGIC) || !(1..=3).contains(&start[6]) {
        return Err(Error::damaged("it does not start like a .npy array"));
    }
    reader.read_exact(&mut len[..if start[6] == 1 { 2 } else { 4 }])?;
    let len = u32::from_le_bytes(len) as usize;
    if len > MAX_HEADER {
        return Err(Error::Limit("its header is over 65,535 bytes"));
    }
    let mut bytes = vec![0; len];
    reader.read_exact(&mut bytes)?;

    // The parser takes only spaces: no comments, and none of Python 2's marks on texts and long integers.
    let mut text = String::new();
    let header = String::from_utf8_lossy(&bytes).replace("u'", "'");
    for c in header.lines().flat_map(|line| line.chars().take_while(|&c| c != '#').chain([' '])) {
        if c != 'L' || !text.ends_with(|last: char| last.is_ascii_digit()) {
            text.push(if c.is_ascii_whitespace() { ' ' } else { c });
        }
    }
    if text.replace(' ', "").contains("[(") {
        return Err(Error::Unsupported("(a structured array)".into()));
    }
    // Its time grows steeply with the nesting.
    let fields =
        (text.matches(['(', '[', '{']).count() <= 4).then(|| text.trim().parse().ok()).flatten();
    let parse = |fields: Value| {
        let field = |name: &str| {
            Some(
                &fields
                    .as_dict()?
                    .iter()
                    .find(|(key, _)| key.as_string().is_some_and(|key| key == name))?
                    .1,
            )
        };
        let descr = match field("descr")?.as_tuple().map(Vec::as_slice) {
            // A type may come with the shape of each element, which is empty for a number.
            Some([descr, Value::Tuple(inner)]) if inner.is_empty() => descr,
            _ => field("descr")?,
        };
        let shape = field("shape")?
            .as_tuple()
            .or(field("shape")?.as_list())?
            .iter()
            .map(|size| size.as_integer()?.try_into().ok());
        Some((
            descr.as_string()?.clone(),
            field("fortran_order")?.as_boolean()?,
            shape.collect::<Option<_>>()?,
        ))
    };
    fields
        .and_then(parse)
        .ok_or_else(|| Error::damaged("its header does not describe an array of a possible size"))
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
