//! Models averaged through one real round in this process.

mod audit;
mod infinities;
mod inputs;
mod round;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

pub use self::audit::Finding;
use self::inputs::Inputs;
use self::round::Round;
use super::{Noise, Progress, ServerOptions, Servers, Source, check_scheme};
use crate::round::{Error, Ring, Simulation};
use crate::tensor::TensorFile;
use crate::text::count;
use crate::{Result, Warning, bail, ensure, kernel};

/// What is taken of a round's updates. Both are weighted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Of {
    #[default]
    Mean,
    Sum,
}

/// How to [`average`].
#[derive(Clone, SmartDefault)]
pub struct AverageOptions {
    /// Where to write the result too.
    pub out: Option<PathBuf>,
    /// By default the mean.
    pub rule: Of,
    /// One for each input. An input with 0 stays out.
    pub weights: Option<Vec<u32>>,
    /// Clips every float. By default each tensor is scaled so that nothing is clipped.
    pub clip: Option<f32>,
    /// Uses a task of format 1, whose scales have room for `max_devices` of the greatest weight.
    pub fixed_scales: bool,
    /// By default that of 32 bits, or of 64 if a tensor needs it.
    pub ring: Option<Ring>,
    /// The bits that a report has for each value of a float, from 4 to 32. By default 32.
    #[default(32)]
    pub bits: u8,
    /// The ring has room for this many. By default the number of inputs.
    pub max_devices: Option<u32>,
    /// The bytes of a report under one tag. By default 4096.
    #[default(4096)]
    pub segment_size: u32,
    /// A longer input is scaled down to this norm. It rules out `clip`, `weights` and `ring`.
    pub norm_bound: Option<f64>,
    /// The last so many inputs are sent as they are, past the `norm_bound`.
    pub hostile: u32,
    /// It needs a `norm_bound`.
    pub noise: Option<Noise>,
    /// The scheme and the aggregators.
    pub servers: ServerOptions,
    /// Where the work is done.
    pub kernels: kernel::Options,
    /// Who is told how far it has come.
    pub progress: Progress,
}

/// What [`average`] returns.
#[non_exhaustive]
pub struct Average {
    /// With the metadata that all inputs agree on, and the first one's order.
    pub result: TensorFile,
    /// What the user should know of it.
    pub warnings: Vec<Warning>,
    /// How each tensor fared against the exact result.
    pub findings: Vec<Finding>,
    /// The servers, with their task.
    pub fleet: Simulation,
    /// The bits that a value at its clip bound keeps; without one, the [fewest](crate::round::Aggregate::fewest_bits).
    pub value_bits: f64,
    /// See [`Aggregate::compact_error`](crate::round::Aggregate::compact_error).
    pub compact_error: Option<f64>,
    /// How many inputs are in the result.
    pub counted: u32,
    /// The bytes of all reports.
    pub uploaded: u64,
    /// How many inputs were scaled down to the norm bound.
    pub scaled: u64,
    /// The inputs that failed the norm check.
    pub rejected: Vec<String>,
}

/// Averages models that have the same tensors through one real round, with a device for each. Integers get
/// the exact mean.
pub fn average(sources: &[Source], options: &AverageOptions) -> Result<Average> {
    let (all, is_bounded) = (count(sources.len(), "file"), options.norm_bound.is_some());
    let weights = &options.weights.clone().unwrap_or_else(|| vec![1; sources.len()]);
    ensure!(
        Options,
        weights.len() == sources.len(),
        "option `weights` has {} for {all}",
        count(weights.len(), "number")
    );
    ensure!(Input, weights.iter().any(|&weight| weight != 0), "{}", Error::ZeroWeight);
    if let Some(most) = options.max_devices.filter(|&most| (most as usize) < sources.len()) {
        bail!(
            Options,
            "option `max_devices` {most} leaves no room for {all}, so the sum could overflow"
        );
    }
    ensure!(
        Options,
        !is_bounded || (options.clip, &options.weights, options.ring) == (None, &None, None),
        "option `norm_bound` rules out option `clip`, option `weights` and option `ring`"
    );
    ensure!(
        Options,
        is_bounded || options.hostile == 0,
        "option `hostile` needs option `norm_bound`"
    );
    let honest = weights.len().saturating_sub(options.hostile as usize);
    ensure!(Options, honest != 0, "option `hostile` must leave one honest file");

    let has_safeguards = is_bounded || options.noise.is_some();
    check_scheme(options.servers.scheme, has_safeguards)?;
    let inputs = &Inputs::survey(sources, options)?;
    if let Some(entry) =
        inputs.layout.entries().iter().find(|entry| is_bounded && !entry.dtype.is_float())
    {
        bail!(
            Input,
            "option `norm_bound`: tensor {:?} holds integers, which cannot be scaled; leave it out of the files",
            entry.name
        );
    }
    let servers = Servers::new(options.servers, has_safeguards, &options.progress)?;
    let mut average =
        Round { options, sources, inputs, weights, honest, servers }.in_a_ring_that_fits()?;
    options.out.iter().try_for_each(|out| average.result.write(out))?;
    average.warnings.extend(audit::warnings(&average.findings));
    average.warnings.extend(average.fleet.task().noise_warnings(average.counted));
    Ok(average)
}
