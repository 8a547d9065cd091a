//! Keyword arguments, which take the place of the library's defaults.

use hushsum::workflow::ServerOptions;
use hushsum::{Error, ErrorKind};
use hushsum_engine::text::from_name;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::de::DeserializeOwned;

use crate::calling::raised;

/// A dict from which each option is taken once. `None` stands for the default.
#[derive(FromPyObject)]
pub struct Options<'py>(Bound<'py, PyDict>);

impl<'py> Options<'py> {
    pub fn take<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        let value = self.0.call_method1("pop", (name, self.0.py().None()))?;
        let wrong =
            |error: T::Error| self.fault(name, &error.into().value(self.0.py()).to_string());
        (!value.is_none()).then(|| value.extract().map_err(wrong)).transpose()
    }

    /// One of the `choices`, by its name.
    pub fn choose<T: DeserializeOwned>(&self, name: &str, choices: &str) -> PyResult<Option<T>> {
        let choice = |text: String| {
            from_name(&text).ok_or_else(|| self.fault(name, &format!("it must be {choices}")))
        };
        self.take(name)?.map(choice).transpose()
    }

    pub fn servers(&self) -> PyResult<ServerOptions> {
        let usual = ServerOptions::default();
        let scheme = self.choose("scheme", "shares or paillier")?.unwrap_or(usual.scheme);
        Ok(ServerOptions { scheme, key_bits: self.take("key_bits")?, ..usual })
    }

    /// Refuses any that has not been taken.
    pub fn finish(self) -> PyResult<()> {
        let unknown = self.0.keys().into_iter().next();
        unknown.map_or(Ok(()), |name| {
            Err(PyTypeError::new_err(format!("there is no option `{name}`")))
        })
    }

    pub fn fault(&self, name: &str, cause: &str) -> PyErr {
        raised(self.0.py(), Error::new(ErrorKind::Options, format!("option `{name}`: {cause}")))
    }
}
