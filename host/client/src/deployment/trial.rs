//! What `hushsum init` writes.

use std::path::Path;

use hushsum_engine::round::{Scheme, Task};
use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_engine::workflow::{
    self, ProvisionOptions, Provisioned, ServerOptions, Servers, Source, TaskOptions, Trust,
};
use hushsum_engine::{Result, Warning, ensure, files};
use smart_default::SmartDefault;

use super::Deployment;

/// How to set a [`Trial`] up.
#[derive(Clone, SmartDefault)]
pub struct TrialOptions {
    /// By default a line, as `torch.nn.Linear(2, 1)` with the metric `loss`.
    pub model: Option<Source>,
    /// How many get keys. By default 3, which is also the default minimum here.
    #[default(3)]
    pub devices: u32,
    /// The first of six ports, or 0 for any that are free. By default 7400.
    #[default(7400)]
    pub port: u16,
    /// See [`Deployment::poll`]. By default 1.
    #[default(1)]
    pub poll: u32,
    /// The scheme. There are two aggregators, or under Paillier one.
    pub servers: ServerOptions,
    /// The task.
    pub task: TaskOptions,
    /// The devices' keys. With `c`, the layout is written as `layout.h` too.
    pub keys: ProvisionOptions,
}

/// A whole deployment in one folder. Whoever can read that has every key, so it is for trying things out.
#[non_exhaustive]
pub struct Trial {
    /// Its hosts. The collector's config is `collector.toml`.
    pub deployment: Deployment,
    /// What `task.bin` holds. The model is `model.safetensors`.
    pub task: Task,
    /// What the folder `devices` holds.
    pub devices: Provisioned,
    /// What the user should know of the task.
    pub warnings: Vec<Warning>,
}

impl Trial {
    /// Writes one to a new or empty `folder`.
    pub fn write(folder: &Path, options: TrialOptions) -> Result<Self> {
        let TrialOptions { model, devices, port, poll, servers, task: mut choices, keys } = options;
        ensure!(Options, servers.aggregators.is_none(), "a trial takes no option `aggregators`");
        keys.check(servers.scheme == Scheme::Paillier)?;
        files::expect_empty(folder)?;
        let servers = Servers::new(servers, choices.has_safeguards(), &keys.progress)?;
        let deployment = Deployment { poll, ..Deployment::new(port, servers.paillier)? };
        let model = match model {
            Some(model) => Source::Memory(model.to_string(), model.read()?),
            None => line(&mut choices)?,
        };
        choices.min_devices = choices
            .min_devices
            .or(Some(devices.min(3).min(choices.per_round.unwrap_or(choices.most_devices()))));
        choices.fleet = choices.fleet.max(devices);
        let (task, warnings) = workflow::new_task(&model, deployment.public_keys(), &choices)?;
        let minimum = task.fields().min_devices;
        ensure!(
            Options,
            minimum <= devices,
            "a round needs {minimum} devices, and option `devices` is {devices}"
        );

        files::new_folder(folder)?;
        model.read()?.write(folder.join("model.safetensors"))?;
        deployment.write(folder, &task)?;
        let devices = workflow::provision(
            workflow::Batch::Count(devices),
            Trust::Task(&task),
            &folder.join("devices"),
            &keys,
        )?;
        if keys.c {
            let header = workflow::c_header(task.layout(), Some(&task), workflow::DEFAULT_PREFIX)?;
            files::write(&folder.join("layout.h"), header.as_bytes())?;
        }
        Ok(Self { deployment, task, devices, warnings })
    }
}

fn line(choices: &mut TaskOptions) -> Result<Source> {
    if choices.fixed_scales && choices.sample.is_empty() && choices.norm_bound.is_none() {
        choices.clip.get_or_insert(1.0);
    }
    if choices.metric.is_empty() && choices.noise.is_none() {
        choices.metric.push(("loss".into(), Some(100.0)));
    }
    let (weight, bias) = (Tensor::new(&[1, 2], &[0.25f32, -0.5])?, Tensor::new(&[1], &[0.125f32])?);
    Ok(Source::named(
        "the model",
        Tensors::from([("weight".into(), weight), ("bias".into(), bias)]),
    ))
}
