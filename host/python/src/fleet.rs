//! The collector, and servers on this machine.

use std::path::PathBuf;

use hushsum::kernel::Kernels;
use hushsum::round::{Ring, Rule, Summands};
use hushsum::service::{
    self, Deployment, Invite, Outcome, Pace, Server, TrainOptions, Trial, TrialOptions,
};
use hushsum::workflow::{Noise, NormBound, Roles, TaskOptions};
use hushsum::{Result, Warning};
use hushsum_engine::{Context, bail};
use pyo3::prelude::*;

use crate::calling::{Caller, Held, call};
use crate::options::Options;
use crate::tensors::{Tensors, source};

/// The servers of a trial.
#[pyclass(frozen, module = "hushsum._native")]
pub struct Local {
    servers: Held<Vec<Server>>,
    #[pyo3(get)]
    invites: Vec<PathBuf>,
    #[pyo3(get)]
    minimum: u32,
}

#[pymethods]
impl Local {
    #[new]
    fn new(
        py: Python<'_>,
        folder: PathBuf,
        model: Option<Bound<'_, PyAny>>,
        options: Options<'_>,
    ) -> PyResult<Self> {
        let (usual, metrics) = (TrialOptions::default(), options.take::<Vec<String>>("metrics")?);
        let delta = options.take("delta")?;
        let task = TaskOptions {
            min_devices: options.take("min_devices")?,
            update: options
                .choose("update", "delta, gradient or weights")?
                .unwrap_or(usual.task.update),
            metric: metrics.into_iter().flatten().map(with_bound).collect(),
            norm_bound: options.take("norm_bound")?.map(NormBound::Given),
            noise: options.take("epsilon")?.map(|epsilon| Noise { epsilon, delta, checked: false }),
            max_rounds: options.take("max_rounds")?,
            per_round: options.take("per_round")?,
            questions: options.take("questions")?,
            bits: options.take("bits")?.unwrap_or(usual.task.bits),
            ring: options.take("is_wide")?.filter(|&is_wide| is_wide).map(|_: bool| Ring::Z64),
            roles: Roles {
                buffer: options.take("buffer")?.unwrap_or_default(),
                ..Roles::default()
            },
            ..usual.task
        };
        if delta.is_some() && task.noise.is_none() {
            return Err(options.fault("delta", "it needs option `epsilon`"));
        }
        let mut trial = TrialOptions {
            devices: options.take("clients")?.unwrap_or(usual.devices),
            servers: options.servers()?,
            model: model.map(|model| source("the model", &model)).transpose()?,
            port: 0,

            task,
            ..usual
        };
        // With no pause, the polls of many clients would leave no time to train.
        trial.poll = u32::from(trial.devices > 8);
        trial.task.max_devices = Some(trial.devices.max(1));
        options.finish()?;
        call(py, "starting", move |caller| {
            trial.keys.progress = caller.progress();
            let Trial { deployment, task, devices, warnings, .. } = Trial::write(&folder, trial)?;
            caller.warn(warnings);
            let keys =
                Vec::from_iter(devices.names.iter().map(|name| folder.join("devices").join(name)));
            let invites = Vec::from_iter(keys.iter().map(|keys| keys.with_extension("invite")));
            for (invite, path) in
                Invite::all(&deployment.leader_url(), None, &task, &keys)?.iter().zip(&invites)
            {
                invite.write(path)?;
            }
            let start =
                |name| Server::start(&folder.join(format!("{name}.toml")), Kernels::default());
            let mut names = Vec::from_iter(Deployment::servers(&task));
            // The leader calls the others.
            names.reverse();
            Ok(Self {
                servers: Held::new(names.into_iter().map(start).collect::<Result<_, _>>()?),
                invites,
                minimum: task.fields().min_devices,
            })
        })
    }

    fn stop(&self, py: Python<'_>) -> PyResult<()> {
        let servers = self.servers.clone();
        call(py, "stopping", move |_| {
            Ok(servers.lock()?.drain(..).rev().try_for_each(Server::stop)?)
        })
    }
}

/// The files of a collector. Each call opens them anew, and so has connections of its own.
#[pyclass(frozen, module = "hushsum._native")]
#[derive(Clone)]
pub struct Collector {
    config: PathBuf,
    task: Option<PathBuf>,
}

impl Collector {
    fn open(&self) -> Result<service::Collector> {
        Ok(service::Collector::from_file(&self.config, self.task.as_deref())?)
    }
}

#[pymethods]
impl Collector {
    #[new]
    fn new(py: Python<'_>, config: PathBuf, task: Option<PathBuf>) -> PyResult<Self> {
        let own = Self { config, task };
        call(py, "opening", move |_| own.open().map(|_| own))
    }

    fn tensors(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let own = self.clone();
        call(py, "opening", move |_| {
            Ok(own.open()?.task().layout().entries().iter().map(|it| it.name.clone()).collect())
        })
    }

    fn train(
        &self,
        py: Python<'_>,
        folder: PathBuf,
        model: Option<Bound<'_, PyAny>>,
        options: Texts,
    ) -> PyResult<Training> {
        let (own, model) =
            (self.clone(), model.map(|model| source("the model", &model)).transpose()?);
        call(py, "starting", move |caller| {
            let options = TrainOptions { model, ..parse(options)? };
            let (training, warnings) = service::Training::start(own.open()?, &folder, options)?;
            // Here the caller counts the rounds.
            caller.warn(
                warnings.iter().filter(|warning| !matches!(warning, Warning::RoundsOverCap { .. })),
            );
            Ok(Training(Held::new(Some(training))))
        })
    }

    fn evaluate(
        &self,
        py: Python<'_>,
        model: &Bound<'_, PyAny>,
        metrics: Vec<String>,
        options: Texts,
        config: String,
    ) -> PyResult<String> {
        let (own, model) = (self.clone(), source("the model", model)?);
        call(py, "evaluating", move |caller| {
            let (collector, pace) = (own.open()?, Pace { config, ..parse(options)?.pace() });
            let tensors = model.read_for(collector.task().layout())?.tensors;
            collector.task().layout().publish(&tensors).at(model)?;
            Ok(json(
                &collector
                    .evaluate(&tensors, &metrics, &pace, &mut |event| caller.observe(event))?,
            ))
        })
    }

    /// `summands` has whether they are floats, and any bound.
    fn sum(
        &self,
        py: Python<'_>,
        name: String,
        shape: Vec<usize>,
        summands: (bool, Option<f64>),
        options: Texts,
        config: String,
    ) -> PyResult<Tensors> {
        let (own, summands) = (
            self.clone(),
            match summands {
                (_, Some(bound)) => Summands::Within(bound),
                (true, None) => Summands::Floats,
                (false, None) => Summands::Integers,
            },
        );
        call(py, "summing", move |caller| {
            let pace = Pace { config, ..parse(options)?.pace() };
            Ok(own
                .open()?
                .sum(&name, &shape, summands, &pace, &mut |event| caller.observe(event))?
                .0
                .into())
        })
    }
}

/// Options by name, as the command line has them.
type Texts = Vec<(String, String)>;

fn parse(texts: Texts) -> Result<TrainOptions> {
    let mut options = TrainOptions::default();
    for (name, text) in texts {
        if let Err(cause) = options.fill(&name.replace('_', "-"), &text) {
            bail!(Options, "option `{name}`: {cause}");
        }
    }
    Ok(options)
}

fn json(outcome: &Outcome) -> String {
    serde_json::json!(outcome).to_string()
}

type Running = service::Training<Box<dyn Rule + Send>>;

/// `None` once it is closed, which frees its folder.
#[pyclass(frozen, module = "hushsum._native")]
pub struct Training(Held<Option<Running>>);

impl Training {
    fn with<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Running, &Caller) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let training = self.0.clone();
        call(py, "training", move |caller| match &mut *training.lock()? {
            Some(training) => work(training, caller),
            None => bail!(Refused, "this training has been closed"),
        })
    }
}

#[pymethods]
impl Training {
    fn round(&self, py: Python<'_>, config: String) -> PyResult<String> {
        self.with(py, move |training, caller| {
            training.round(&config, &mut |event| caller.observe(event)).map(json)
        })
    }

    fn evaluate(&self, py: Python<'_>, metrics: Vec<String>, config: String) -> PyResult<String> {
        self.with(py, move |training, caller| {
            training.configure(&config)?;
            Ok(json(&training.evaluate(&metrics, &mut |event| caller.observe(event))?))
        })
    }

    fn model(&self, py: Python<'_>) -> PyResult<Tensors> {
        self.with(py, |training, _| Ok(Tensors(training.model_file())))
    }

    fn history(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.with(py, |training, _| Ok(training.history().iter().map(json).collect()))
    }

    /// If it `is_over`, the devices are told so.
    fn close(&self, py: Python<'_>, is_over: bool) -> PyResult<()> {
        let training = self.0.clone();
        call(py, "closing", move |caller| {
            if let Some(mut training) = training.lock()?.take().filter(|_| is_over) {
                let told = training.abandon_open_rounds().and_then(|()| training.end());
                caller
                    .warn(told.err().map(|error| Warning::EndUntold { cause: error.to_string() }));
            }
            Ok(())
        })
    }
}

/// A metric's name, and the bound in `loss=10`.
fn with_bound(metric: String) -> (String, Option<f32>) {
    let parts = metric
        .rsplit_once('=')
        .and_then(|(name, bound)| Some((name.into(), Some(bound.parse().ok()?))));
    parts.unwrap_or((metric, None))
}
