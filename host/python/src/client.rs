//! A PC as a device.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hushsum::round::{Entry, Reply, Role, Round, Task};
use hushsum::service::{self, DeviceClient, Invite};
use hushsum::tensor::TensorFile;
use hushsum::workflow::{Source, Submission};
use hushsum_engine::ensure;
use hushsum_engine::text::name_of;
use parking_lot::Mutex;
use pyo3::prelude::*;
use serde_json::json;

use crate::calling::{Held, call};
use crate::options::Options;
use crate::tensors::{Tensors, source};

#[pyclass(frozen, module = "hushsum._native")]
pub struct Client(Held<DeviceClient>);

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python<'_>, invite: PathBuf, options: Options<'_>) -> PyResult<Self> {
        let patience: Option<f64> = options.take("patience")?;
        call(py, "opening", move |_| {
            let mut client = Invite::read(&invite)?.accept()?;
            if let Some(seconds) = patience {
                ensure!(Options, seconds >= 0.0, "option `patience` must be a number of seconds");
                client.patience = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            }
            Ok(Self(Held::new(client)))
        })
    }

    /// `None` once the training is over.
    fn fetch(&self, py: Python<'_>) -> PyResult<Option<Work>> {
        let client = self.0.clone();
        call(py, "waiting for a round", move |_| {
            Ok(client.lock()?.fetch(Duration::MAX)?.map(|work| Work::new(&client, &work)))
        })
    }

    fn latest(&self, py: Python<'_>) -> PyResult<Option<Tensors>> {
        let client = self.0.clone();
        call(py, "fetching", move |_| {
            Ok(client.lock()?.latest()?.map(|work| Tensors(work.to_file())))
        })
    }
}

#[pyclass(frozen, module = "hushsum._native")]
pub struct Work {
    client: Held<DeviceClient>,
    task: Task,
    round: Round,
    /// Until the round is answered. Its memory then goes to the report.
    model: Arc<Mutex<Option<TensorFile>>>,
}

impl Work {
    fn new(client: &Held<DeviceClient>, work: &service::Work) -> Self {
        let (task, round, model) =
            (work.task.clone(), work.round.clone(), Mutex::new(Some(work.to_file())));
        Self { client: client.clone(), task, round, model: model.into() }
    }
}

#[pymethods]
impl Work {
    /// What the round asks, as JSON.
    fn about(&self) -> String {
        let Self { task, round, .. } = self;
        let names = |is_wanted: fn(&&Entry) -> bool| {
            Vec::from_iter(
                task.layout().entries().iter().filter(is_wanted).map(|entry| &entry.name),
            )
        };
        let about = json!({
            "number": round.number(),
            "kind": if round.kind().is_sum() { "sum".into() } else { name_of(&round.kind()) },
            "name": round.sum_name(),
            "metrics": task.metrics_to_give(round),
            "update": name_of(&task.fields().update),
            "config": round.config(),
        "buffers": names(|entry| entry.role == Role::Buffer),
            "tensors": names(|_| true),
        });
        about.to_string()
    }

    fn model(&self) -> Option<Tensors> {
        self.model.lock().clone().map(Tensors)
    }

    fn submit(
        &self,
        py: Python<'_>,
        trained: Option<Bound<'_, PyAny>>,
        options: Options<'_>,
    ) -> PyResult<()> {
        let mut submission = Submission {
            is_delta: options.take("is_delta")?.unwrap_or_default(),
            is_model: options.take("is_model")?.unwrap_or_default(),
            weight: options.take("weight")?,
            metric: options.take("metrics")?.unwrap_or_default(),
            trained: trained.map(|trained| source("the update", &trained)).transpose()?,
            base: None,
        };
        let (client, model) = (self.client.clone(), self.model.clone());
        call(py, "reporting", move |caller| {
            let (client, base) = (client.lock()?, model.lock().clone());
            submission.base = base.map(|base| Source::named("the round's model", base));
            ensure!(Refused, submission.base.is_some(), "this round has been answered");
            let prepared = client.prepare(submission)?;
            *model.lock() = None;
            caller.warn(&prepared.warnings);
            let has_turns = prepared.task.turns().is_some();
            match client.send(&prepared) {
                // With turns, most rounds fill up.
                Err(full)
                    if has_turns
                        && matches!(
                            full.downcast_ref(),
                            Some(service::Error::Reply(Reply::Full))
                        ) => {}
                // The next round is no worse off.
                Err(missed)
                    if matches!(
                        missed.downcast_ref(),
                        Some(service::Error::Reply(Reply::Late | Reply::Full))
                    ) =>
                {
                    caller.warn([format!("this answer is not used: {missed}")]);
                }
                receipt => caller.warn(receipt?.warnings),
            }
            Ok(())
        })
    }
}
