//! The client of a training on shares.

use std::path::PathBuf;

use hushsum::mpc::Optimizer;
use hushsum::onnx::{self, Model, training};
use hushsum::service::session;
use hushsum::workflow::shares::ShareOptions;
use hushsum::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::calling::{Held, call, raised};
use crate::options::Options;
use crate::tensors::{Tensors, file};

#[pyclass(frozen, module = "hushsum._native")]
pub struct Graph(Model);

#[pymethods]
impl Graph {
    #[new]
    fn new(py: Python<'_>, onnx: Vec<u8>) -> PyResult<Self> {
        call(py, "reading the graph", move |_| Ok(Self(Model::from_bytes(onnx)?)))
    }
}

#[pyclass(frozen, module = "hushsum._native")]
pub struct Ticket(training::Ticket);

#[pyclass(frozen, module = "hushsum._native")]
pub struct Trainer {
    trainer: Held<training::Trainer>,
    #[pyo3(get)]
    may_see: bool,
}

impl Trainer {
    fn with<T: Send + 'static>(
        &self,
        py: Python<'_>,
        label: &str,
        work: impl FnOnce(&mut training::Trainer) -> Result<T, onnx::Error> + Send + 'static,
    ) -> PyResult<T> {
        let trainer = self.trainer.clone();
        call(py, label, move |_| Ok(work(&mut *trainer.lock()?)?))
    }
}

#[pymethods]
impl Trainer {
    #[staticmethod]
    fn local(py: Python<'_>, options: Options<'_>) -> PyResult<Self> {
        let mut settings = training::Settings::new(
            options.take("parties")?.unwrap_or(ShareOptions::default().parties.into()),
        );
        settings.bound = options.take("bound")?.unwrap_or(settings.bound);
        let checkpoints: Option<PathBuf> = options.take("checkpoints")?;
        call(py, "starting the parties", move |_| {
            Ok(Self {
                trainer: Held::new(training::Trainer::local(settings, checkpoints.as_deref())?),
                may_see: true,
            })
        })
    }

    /// `None` unless the session is a training.
    #[staticmethod]
    fn remote(py: Python<'_>, config: PathBuf, identity: PathBuf) -> PyResult<Option<Self>> {
        call(py, "reading the config", move |_| {
            Ok(session::trainer(&config, &identity)?
                .map(|(trainer, may_see)| Self { trainer: Held::new(trainer), may_see }))
        })
    }

    fn start(&self, weights: &Bound<'_, PyAny>, graphs: Vec<PyRef<'_, Graph>>) -> PyResult<bool> {
        let (tensors, models) =
            (file(weights)?.tensors, Vec::from_iter(graphs.iter().map(|graph| graph.0.clone())));
        self.with(weights.py(), "sharing the weights", move |trainer| {
            trainer.start(&tensors, &models)
        })
    }

    fn forward(
        &self,
        graph: &Graph,
        inputs: &Bound<'_, PyAny>,
        wanted: Vec<String>,
    ) -> PyResult<(Tensors, Ticket)> {
        let (tensors, model) = (file(inputs)?.tensors, graph.0.clone());
        let (outputs, ticket) = self.with(inputs.py(), "the forward pass", move |trainer| {
            trainer.forward(&model, &tensors, &wanted)
        })?;
        Ok((outputs.into(), Ticket(ticket)))
    }

    fn backward(&self, ticket: &Ticket, gradients: &Bound<'_, PyAny>) -> PyResult<Tensors> {
        let (tensors, ticket) = (file(gradients)?.tensors, ticket.0.clone());
        self.with(gradients.py(), "the backward pass", move |trainer| {
            trainer.backward(&ticket, &tensors)
        })
        .map(Into::into)
    }

    fn accept(
        &self,
        py: Python<'_>,
        ticket: &Ticket,
        weights: Vec<(String, bool)>,
    ) -> PyResult<()> {
        let ticket = ticket.0.clone();
        self.with(py, "adding gradients", move |trainer| trainer.accept(&ticket, weights))
    }

    /// Each group has its `Optimizer` as JSON.
    fn step(
        &self,
        py: Python<'_>,
        groups: Vec<(String, Vec<String>)>,
        afresh: Vec<String>,
    ) -> PyResult<()> {
        let parse = |(optimizer, names): (String, _)| {
            Ok((serde_json::from_str::<Optimizer>(&optimizer)?, names))
        };
        let groups = groups.into_iter().map(parse).collect::<serde_json::Result<Vec<_>>>();
        let groups = groups.map_err(|error| {
            raised(
                py,
                Error::new(
                    ErrorKind::Options,
                    format!("a setting of the optimizer is no finite number: {error}"),
                ),
            )
        })?;
        self.with(py, "the optimizer's step", move |trainer| trainer.step(groups, afresh))
    }

    fn weights(&self, py: Python<'_>) -> PyResult<Tensors> {
        self.with(py, "fetching the weights", training::Trainer::weights).map(Into::into)
    }

    fn gradients(&self, py: Python<'_>) -> PyResult<Tensors> {
        self.with(py, "fetching the gradients", training::Trainer::gradients).map(Into::into)
    }

    /// The steps and the round trips.
    fn counts(&self, py: Python<'_>) -> PyResult<(u64, u64)> {
        self.with(py, "waiting", |trainer| Ok((trainer.steps(), trainer.round_trips())))
    }
}
