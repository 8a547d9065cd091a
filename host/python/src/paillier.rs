//! Single numbers under Paillier. These classes are public, as `hushsum.paillier`.

use hushsum::paillier::{self, DEFAULT_BITS, Number};
use hushsum::rand;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};
use zeroize::Zeroizing;

use crate::calling::{call, raised};

/// The key that decrypts. `PrivateKey(bits)` makes a new one, of 2048 to 8192 bits.
#[pyclass(frozen, module = "hushsum.paillier")]
pub struct PrivateKey(paillier::PrivateKey);

/// The key under which anyone can encrypt.
#[pyclass(frozen, module = "hushsum.paillier")]
pub struct PublicKey(paillier::PublicKey);

/// An encrypted int or float. Two under the same key can be added with `+`, exactly.
#[pyclass(frozen, module = "hushsum.paillier")]
pub struct EncryptedNumber(paillier::EncryptedNumber);

#[pymethods]
impl PrivateKey {
    #[new]
    #[pyo3(signature = (bits = None))]
    fn new(py: Python<'_>, bits: Option<u32>) -> PyResult<Self> {
        call(py, "finding primes", move |_| {
            Ok(Self(paillier::PrivateKey::generate(
                bits.unwrap_or(DEFAULT_BITS),
                &mut rand::rng(),
            )?))
        })
    }

    /// Read the text of a key from `hushsum paillier keygen` or from python-paillier.
    #[staticmethod]
    fn from_json(py: Python<'_>, text: String) -> PyResult<Self> {
        call(py, "reading", move |_| {
            Ok(Self(paillier::PrivateKey::from_json(&Zeroizing::new(text))?))
        })
    }

    /// The key as text, which must stay secret.
    fn to_json(&self) -> String {
        self.0.to_json().to_string()
    }

    /// The public half.
    #[getter]
    fn public(&self) -> PublicKey {
        PublicKey(self.0.public().clone())
    }

    /// Return an int if the number is whole, and else the nearest float.
    fn decrypt<'py>(
        &self,
        py: Python<'py>,
        number: &EncryptedNumber,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (key, number) = (self.0.clone(), number.0.clone());
        let text = call(py, "decrypting", move |_| Ok(number.decrypt(&key)?.to_string()))?;
        let class = if text.contains(['.', 'e']) {
            py.get_type::<PyFloat>()
        } else {
            py.get_type::<PyInt>()
        };
        class.call1((text,))
    }
}

#[pymethods]
impl PublicKey {
    /// Read a public key, or the public half of a private one.
    #[staticmethod]
    fn from_json(py: Python<'_>, text: &str) -> PyResult<Self> {
        paillier::PublicKey::from_json(text).map(Self).map_err(|error| raised(py, error))
    }

    /// The key as text, which python-paillier can read.
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    /// Encrypt an int or a finite float, without rounding it.
    fn encrypt(&self, py: Python<'_>, number: &Bound<'_, PyAny>) -> PyResult<EncryptedNumber> {
        let number = match py.import("operator")?.call_method1("index", (number,)) {
            Ok(whole) => py.get_type::<PyInt>().call1((whole,))?.to_string().parse(),
            Err(_) => Number::try_from(number.extract::<f64>()?),
        };
        let key = self.0.clone();
        call(py, "encrypting", move |_| {
            Ok(EncryptedNumber(paillier::EncryptedNumber::encrypt(
                &key,
                &number?,
                &mut rand::rng(),
            )?))
        })
    }
}

#[pymethods]
impl EncryptedNumber {
    /// Read the text of a number under `key`.
    #[staticmethod]
    fn from_json(py: Python<'_>, key: &PublicKey, text: &str) -> PyResult<Self> {
        paillier::EncryptedNumber::from_json(&key.0, text)
            .map(Self)
            .map_err(|error| raised(py, error))
    }

    /// The number as text, which python-paillier can read.
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn __add__(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        py.detach(|| self.0.add(&other.0)).map(Self).map_err(|error| raised(py, error))
    }
}
