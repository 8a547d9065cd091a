//! Tensors on their way from Python and back, as a type's name, a shape and bytes.

use hushsum::tensor::{self, DType, Tensor, TensorFile};
use hushsum::workflow::Source;
use hushsum::{Error, ErrorKind};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};

use crate::calling::raised;

/// As NumPy and PyTorch call them.
const NAMES: [(DType, &str); 13] = [
    (DType::F16, "float16"),
    (DType::BF16, "bfloat16"),
    (DType::F32, "float32"),
    (DType::F64, "float64"),
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::I32, "int32"),
    (DType::I64, "int64"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
    (DType::Bool, "bool"),
];

/// A copy of the tensor in a `Raw`, or in the bytes of a `.npy` file.
pub fn tensor(name: &str, raw: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    if let Ok(npy) = raw.cast::<PyBytes>() {
        let only = TensorFile::from_reader(npy.as_bytes())
            .and_then(|mut file| file.tensors.remove(tensor::UNNAMED).ok_or(tensor::Error::Cut));
        return only.map_err(|error| raised(raw.py(), error.in_tensor(name)));
    }
    let (py, (dtype, shape, bytes)): (_, (String, Vec<usize>, PyBuffer<u8>)) =
        (raw.py(), raw.extract()?);
    let (known, bytes) = (NAMES.iter().find(|(_, name)| *name == dtype), bytes.to_vec(py)?);
    let tensor = known
        .ok_or(tensor::Error::Unsupported(dtype))
        .and_then(|&(dtype, _)| Tensor::from_bytes(dtype, &shape, bytes));
    tensor.map_err(|error| raised(py, error.in_tensor(name)))
}

/// Takes names with their `Raw`s one at a time, so that Python holds at most one tensor's copy.
pub fn file(named: &Bound<'_, PyAny>) -> PyResult<TensorFile> {
    let (mut file, mut order) = (TensorFile::default(), Vec::new());
    for item in named.try_iter()? {
        named.py().check_signals()?;
        let (name, raw): (String, Bound<'_, PyAny>) = item?.extract()?;
        if file.tensors.insert(name.clone(), tensor(&name, &raw)?).is_some() {
            return Err(raised(
                named.py(),
                Error::new(ErrorKind::Input, format!("two tensors are called {name:?}")),
            ));
        }
        order.push(name);
    }
    file.set_order(&order);
    Ok(file)
}

/// A path, or else tensors that messages call `name`.
pub fn source(name: &str, given: &Bound<'_, PyAny>) -> PyResult<Source> {
    given.extract().map(Source::File).or_else(|_| Ok(Source::named(name, file(given)?)))
}

/// Tensors of the library's, which Python copies one at a time.
#[pyclass(frozen, module = "hushsum._native")]
pub struct Tensors(pub TensorFile);

#[pymethods]
impl Tensors {
    fn shapes(&self) -> Vec<(&str, &[usize])> {
        self.0.names().into_iter().map(|name| (name, self.0.tensors[name].shape())).collect()
    }

    fn is_float(&self, name: &str) -> bool {
        self.0.tensors.get(name).is_some_and(|tensor| tensor.dtype().is_float())
    }

    fn raw<'py>(
        &self,
        py: Python<'py>,
        name: &str,
    ) -> PyResult<(&'static str, &[usize], Bound<'py, PyByteArray>)> {
        let tensor =
            self.0.tensors.get(name).ok_or_else(|| PyKeyError::new_err(name.to_owned()))?;
        let (_, dtype) =
            NAMES.iter().find(|(dtype, _)| *dtype == tensor.dtype()).expect("all are listed");
        Ok((dtype, tensor.shape(), PyByteArray::new(py, tensor.bytes())))
    }
}

impl From<Tensor> for Tensors {
    fn from(only: Tensor) -> Self {
        tensor::Tensors::from([(tensor::UNNAMED.into(), only)]).into()
    }
}

impl From<tensor::Tensors> for Tensors {
    fn from(tensors: tensor::Tensors) -> Self {
        Self(tensors.into())
    }
}
