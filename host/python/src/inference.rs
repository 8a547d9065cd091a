//! ONNX models on shares.

use std::path::PathBuf;

use hushsum::kernel::Kernels;
use hushsum::onnx::{self, Settings};
use hushsum::service::{self, session};
use hushsum::tensor::TensorFile;
use hushsum::workflow::Step;
use hushsum::workflow::inference::{self, Inputs, Runner};
use hushsum::workflow::shares::ShareOptions;
use hushsum_engine::Context;
use pyo3::prelude::*;

use crate::calling::call;
use crate::options::Options;
use crate::tensors::{Tensors, source};

/// `remote` has a session's config and a client's key. Without them, the parties run in this process.
#[pyfunction]
pub fn infer(
    py: Python<'_>,
    path: PathBuf,
    inputs: &Bound<'_, PyAny>,
    remote: Option<(PathBuf, PathBuf)>,
    options: Options<'_>,
) -> PyResult<Tensors> {
    let mut settings =
        Settings::new(options.take("parties")?.unwrap_or(ShareOptions::default().parties.into()));
    settings.bound = options.take("bound")?.unwrap_or(settings.bound);
    settings.owner = options.take("private_weights")?.unwrap_or(false).then_some(0);
    let inputs = Inputs { name: None, source: source("the inputs", inputs)? };
    call(py, "running the model", move |caller| {
        let remote =
            remote.map(|(config, key)| session::read_as_client(&config, &key)).transpose()?;
        let (settings, runner) = match &remote {
            Some((_, settings, _)) => (*settings, Runner::Client(false)),
            None => (settings.check()?, Runner::Local),
        };
        let (model, of_model) = inference::read_model(&path, settings, runner)?;
        let ((inputs, of_inputs), kernels) =
            (inference::read_inputs(&model, &[inputs])?, Kernels::default());
        caller.warn(of_model.into_iter().chain(of_inputs));
        let answer = match remote {
            Some((config, _, identity)) => {
                let plan =
                    inference::plan(&model, &inputs, settings, runner, false).at(path.display())?;
                let (progress, layers) = (caller.progress(), plan.layers().len() as u64);
                progress.tell(Step::Begin("layers", Some(layers)));
                let connect = || service::call_parties(&config.peers, &identity, config.patience);
                onnx::ask(&plan, &inputs, &kernels, connect, |_, _| progress.tell(Step::Done(1)))?
            }
            None => onnx::in_memory(&model, &inputs, settings, &kernels).at(path.display())?,
        };
        let mut outputs = TensorFile::from(answer.outputs);
        outputs.set_order(&Vec::from_iter(model.outputs()));
        Ok(Tensors(outputs))
    })
}
