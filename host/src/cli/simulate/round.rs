//! The files' way through a round, and the choice of its ring.

use anyhow::{Context, bail, ensure};
use hushsum::paillier::PrivateKey;
use hushsum::round::{Digest, Error, Plan, Ring, Simulation, Update, UpdateKind};
use hushsum::tensor::{DType, Tensors};
use indicatif::ProgressBar;

use super::audit::{Audit, Findings};
use super::inputs::Inputs;
use super::{Args, Rule};
use crate::cli::console::Console;
use crate::cli::{safeguards, scheme};

pub struct Round<'a> {
    args: &'a Args,
    inputs: &'a Inputs<'a>,
    weights: &'a [u32],
    /// The files before this one are honest.
    honest: usize,
    servers: (u8, Option<PrivateKey>),
    console: &'a Console,
}

pub struct Outcome {
    pub fleet: Simulation,
    pub counted: u32,
    pub tensors: Tensors,
    pub findings: Findings,
    /// The bytes of all reports.
    pub uploaded: u64,
    /// How many files were scaled down to the norm bound.
    pub scaled: u64,
    pub rejected: Vec<String>,
}

impl<'a> Round<'a> {
    pub fn new(
        args: &'a Args,
        inputs: &'a Inputs<'a>,
        weights: &'a [u32],
        console: &'a Console,
    ) -> anyhow::Result<Self> {
        let integers = inputs.layout.entries().iter().find(|entry| !entry.dtype.is_float());
        if args.norm_bound.is_none() {
            ensure!(
                !args.noise.is_wanted(),
                "--epsilon needs --norm-bound, on which the noise depends"
            );
        } else if let Some(entry) = integers {
            bail!(
                "--norm-bound: tensor {:?} holds integers, which cannot be scaled; leave it out of the files",
                entry.name
            );
        }
        let honest = weights.len().saturating_sub(args.hostile.unwrap_or(0) as usize);
        ensure!(honest != 0, "--hostile must leave one honest file");
        let servers = (args.scheme.aggregators(args.aggregators)?, args.scheme.new_key(console)?);
        Ok(Self { args, inputs, weights, honest, servers, console })
    }

    /// In the ring that the user chose; else in that of 32 bits, unless a tensor needs 64.
    pub fn in_a_ring_that_fits(&self) -> anyhow::Result<Outcome> {
        let Self { args, inputs, .. } = self;
        if let Some(ring) = args.ring.or(args.norm_bound.map(|_| Ring::Z32)) {
            return self.run(ring);
        }
        // A clip is a choice of precision, and its own cause of error.
        let is_exact = args.clip.is_none();
        if !is_exact || inputs.layout.entries().iter().all(|entry| entry.dtype != DType::F64) {
            let need = match self.run(Ring::Z32) {
                Ok(outcome) => match outcome.findings.coarse().filter(|_| is_exact) {
                    Some(finding) => {
                        format!("tensor {:?} holds values too unlike in size", finding.name)
                    }
                    None => return Ok(outcome),
                },
                Err(error) => match error.downcast_ref() {
                    Some(Error::IntegerTooLarge { name, .. }) => {
                        format!("tensor {name:?} holds integers too large")
                    }
                    _ => return Err(error),
                },
            };
            self.console.warn(format_args!(
                "{need} for the 32-bit ring; using 64 bits, which doubles the upload"
            ));
        }
        let outcome = self.run(Ring::Z64)?;
        let mut wrong =
            outcome.findings.tensors.iter().filter_map(|finding| Some((finding, finding.wrong?)));
        if let Some((finding, [exact, found])) = wrong.next().filter(|_| is_exact) {
            bail!(
                "tensor {:?} holds values too unlike in size even for the 64-bit ring: {exact:e} would come out \
                 as {found:e}; split the tensor, or give --ring 64 to accept that",
                finding.name
            );
        }
        Ok(outcome)
    }

    fn run(&self, ring: Ring) -> anyhow::Result<Outcome> {
        let Self { args, inputs, weights, honest, .. } = *self;
        let progress = self.console.progress("reporting", 1);
        let mut fleet = self.fleet(ring, &progress)?;
        // Encryption moves the bar by itself.
        let (step, by_hand) =
            scheme::ciphertext_bytes(fleet.task()).map_or((1, 1), |bytes| (bytes, 0));
        progress.set_length(step * (weights.len() as u64 + 1));
        let (mut audit, mut scaled, mut uploaded) = (Audit::new(fleet.task(), weights), 0, 0);

        let devices = args.files.iter().map(|_| fleet.enroll()).collect::<Result<Vec<_>, _>>()?;
        let model = Digest::of(&[]);
        let round = fleet.open(model, 0)?;
        for (index, (path, &weight)) in args.files.iter().zip(weights).enumerate() {
            let tensors = inputs.load(index)?;
            let mut update = Update::new(model, &tensors).weighted(weight);
            (update.options.segment_size, update.is_hostile) = (args.segment_size, index >= honest);
            let sent = fleet
                .send(&devices[index], &round, &update)
                .with_context(|| path.display().to_string())?;
            if !update.is_hostile {
                let factor = args
                    .norm_bound
                    .map_or(1.0, |bound| (bound / safeguards::norm(tensors.values())).min(1.0));
                scaled += u64::from(factor < 1.0);
                audit.count(&tensors, weight, factor, &sent.clipped);
            }
            uploaded += sent.size;
            progress.inc(by_hand);
        }
        let aggregate = fleet.close(&round)?;
        let (failed, mut rejected) = (fleet.rejected(&round)?, Vec::new());
        for (index, device) in devices.iter().enumerate().skip(honest) {
            match failed.binary_search(&device.id()) {
                Ok(_) => rejected.push(args.files[index].to_string_lossy().into()),
                Err(_) => audit.count(
                    &*inputs.load(index)?,
                    1,
                    1.0,
                    &vec![0; inputs.layout.entries().len()],
                ),
            }
        }
        let tensors = match args.rule {
            Rule::Mean => aggregate.mean(),
            Rule::Sum => aggregate.sum(),
        };
        let tensors = tensors.with_context(|| format!("{}: the result", args.out.display()))?;
        let findings = audit.finish(&tensors, args.rule);
        progress.finish_and_clear();
        Ok(Outcome {
            fleet,
            counted: aggregate.devices(),
            tensors,
            findings,
            uploaded,
            scaled,
            rejected,
        })
    }

    fn fleet(&self, ring: Ring, progress: &ProgressBar) -> anyhow::Result<Simulation> {
        let Self { args, inputs, weights, servers, .. } = self;
        let devices = args.max_devices.unwrap_or(weights.len() as u32);
        let sure_to_count = weights[..self.honest].iter().filter(|&&weight| weight != 0).count();
        let plan = Plan {
            max_weight: args.weights.iter().flatten().copied().max(),
            update: if args.norm_bound.is_some() { UpdateKind::Delta } else { UpdateKind::Weights },
            norm_bound: args.norm_bound,
            max_rounds: args.noise.is_wanted().then_some(1),
            privacy: args.noise.privacy(devices),
            checked: args.noise.checked || args.hostile.is_some(),
            ring,
            clip: args.clip,
            peaks: inputs.peaks.clone(),
            ..Plan::new(sure_to_count as u32, devices)
        };
        let (mut kernels, progress) = (args.kernels.open()?, progress.clone());
        if servers.1.is_some() {
            kernels.on_progress(move |bytes| progress.inc(bytes));
        }
        scheme::simulation(inputs.layout.clone(), &plan, servers.clone(), kernels).map_err(
            |error| match &error {
                Error::IntegerTooLarge { name, .. } => {
                    let file = inputs.file_with_peak(name).display().to_string();
                    anyhow::Error::new(error).context(file)
                }
                _ => error.into(),
            },
        )
    }
}
