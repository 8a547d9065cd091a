//! The two roles of a round with one operator, for `hushsum.flower`.

use std::sync::Arc;

use hushsum::Result;
use hushsum::kernel::Kernels;
use hushsum::round::committee::{self, Answer, Letter, Mean, Node, Turn};
use hushsum_engine::bail;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::calling::{Caller, Held, call};
use crate::tensors::{Tensors, file};

/// The node's model, its tensors, its metrics, its weight and its note.
type Worked<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>, Bound<'py, PyAny>, u32, String);

/// Returns the node's next state, and its reply.
#[pyfunction]
pub fn node_reply<'py>(
    py: Python<'py>,
    state: Option<PyBackedBytes>,
    request: PyBackedBytes,
    minimum: u32,
    work: Py<PyAny>,
) -> PyResult<(Bound<'py, PyBytes>, Bound<'py, PyBytes>)> {
    let (state, reply) = call(py, "masking", move |caller| {
        let mut node = state.map_or(Ok(Node::default()), |state| Node::from_bytes(&state))?;
        let work = || {
            caller.ask(move |py| {
                let (model, tensors, metrics, weight, note): Worked<'_> =
                    work.bind(py).call0()?.extract()?;
                let (tensors, metrics) = (file(&tensors)?.tensors, file(&metrics)?.tensors);
                Ok((file(&model)?.tensors, Answer { tensors, metrics, weight, note }))
            })
        };
        let reply = node.reply(&request, minimum, &Kernels::default(), work)?;
        Ok((node.to_bytes(), reply))
    })?;
    Ok((PyBytes::new(py, &state), PyBytes::new(py, &reply)))
}

/// A mean's tensors, metrics, weight and note, its nodes, and those whose answers were unlike.
type Finished = (Tensors, Tensors, u64, String, Vec<u64>, Vec<u64>);

#[pyclass(frozen, module = "hushsum._native")]
pub struct Coordinator(Held<(committee::Coordinator, Option<Turn>)>);

#[pymethods]
impl Coordinator {
    #[new]
    fn new(py: Python<'_>, minimum: u32) -> PyResult<Self> {
        call(py, "starting", move |_| {
            Ok(Self(Held::new((committee::Coordinator::new(minimum)?, None))))
        })
    }

    fn begin(
        &self,
        py: Python<'_>,
        topic: String,
        model: &Bound<'_, PyAny>,
        connected: Vec<u64>,
        exchange: Py<PyAny>,
    ) -> PyResult<Vec<u8>> {
        let (own, model) = (self.0.clone(), file(model)?.tensors);
        call(py, "choosing helpers", move |caller| {
            let (coordinator, pending) = &mut *own.lock()?;
            let (turn, request) =
                coordinator.begin(&topic, model, &connected, &mut through(caller, exchange))?;
            *pending = Some(turn);
            Ok(request)
        })
    }

    fn finish(
        &self,
        py: Python<'_>,
        replies: Vec<(u64, PyBackedBytes)>,
        exchange: Py<PyAny>,
    ) -> PyResult<Finished> {
        let own = self.0.clone();
        call(py, "aggregating", move |caller| {
            let (coordinator, pending) = &mut *own.lock()?;
            let Some(turn) = pending.take() else { bail!(Options, "no round has been configured") };
            let Mean { tensors, metrics, weight, note, nodes, unlike, .. } =
                coordinator.finish(turn, owned(replies), &mut through(caller, exchange))?;
            Ok((tensors.into(), metrics.into(), weight, note, nodes, unlike))
        })
    }
}

/// Has the caller's thread carry the letters.
fn through(caller: &Caller, exchange: Py<PyAny>) -> impl FnMut(Vec<Letter>) -> Result<Vec<Letter>> {
    let exchange = Arc::new(exchange);
    move |letters| {
        let exchange = exchange.clone();
        caller.ask(move |py| exchange.bind(py).call1((letters,))?.extract()).map(owned)
    }
}

fn owned(letters: Vec<(u64, PyBackedBytes)>) -> Vec<Letter> {
    letters.into_iter().map(|(node, bytes)| (node, bytes.to_vec())).collect()
}
