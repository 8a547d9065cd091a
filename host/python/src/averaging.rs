//! One round in this process.

use hushsum::workflow::{self, AverageOptions};
use pyo3::prelude::*;

use crate::calling::call;
use crate::options::Options;
use crate::tensors::{Tensors, source};

#[pyfunction]
pub fn average(
    py: Python<'_>,
    models: Vec<Bound<'_, PyAny>>,
    options: Options<'_>,
) -> PyResult<Tensors> {
    let mut chosen = AverageOptions {
        weights: options.take("weights")?,
        rule: options.choose("rule", "mean or sum")?.unwrap_or_default(),
        servers: options.servers()?,
        bits: options.take("bits")?.unwrap_or(AverageOptions::default().bits),
        ..AverageOptions::default()
    };
    options.finish()?;
    let sources =
        models.iter().enumerate().map(|(index, model)| source(&format!("model {index}"), model));
    let sources = sources.collect::<PyResult<Vec<_>>>()?;
    call(py, "averaging", move |caller| {
        chosen.progress = caller.progress();
        let average = workflow::average(&sources, &chosen)?;
        caller.warn(average.warnings);
        Ok(Tensors(average.result))
    })
}
