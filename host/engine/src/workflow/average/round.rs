//! The inputs' way through a round, and the choice of its ring.

use super::audit::Audit;
use super::inputs::Inputs;
use super::{Average, AverageOptions, Of};
use crate::kernel::Kernels;
use crate::round::{
    self, Digest, MOST_NARROW_DEVICES, Plan, Question, Ring, Scales, Simulation, Update, UpdateKind,
};
use crate::tensor::DType;
use crate::workflow::{Servers, Source, Step, norm};
use crate::{Context, Error, Result, Warning, bail};

pub struct Round<'a> {
    pub options: &'a AverageOptions,
    pub sources: &'a [Source],
    pub inputs: &'a Inputs<'a>,
    pub weights: &'a [u32],
    /// The inputs before this one are honest.
    pub honest: usize,
    pub servers: Servers,
}

impl Round<'_> {
    /// In the ring that the user chose; else in that of 32 bits, unless a tensor needs 64.
    pub fn in_a_ring_that_fits(&self) -> Result<Average> {
        let Self { options, inputs, .. } = self;
        if let Some(ring) = options
            .ring
            .or((options.norm_bound.is_some() || options.bits != 32).then_some(Ring::Z32))
        {
            return self.run(ring);
        }
        // A clip is a choice of precision, and its own cause of error.
        let (is_exact, mut warning) = (options.clip.is_none(), None);
        if is_exact && !options.fixed_scales && self.devices() > MOST_NARROW_DEVICES {
            return self.run(Ring::Z64);
        }
        if !is_exact || inputs.layout.entries().iter().all(|entry| entry.dtype != DType::F64) {
            let (tensor, what) = match self.run(Ring::Z32) {
                Ok(average) => {
                    match average.findings.iter().find(|it| is_exact && it.is_too_coarse()) {
                        Some(finding) => (finding.name.clone(), "values too unlike in size"),
                        None => return Ok(average),
                    }
                }
                Err(error) => match error.downcast_ref() {
                    Some(round::Error::IntegerTooLarge { name, .. }) => {
                        (name.clone(), "integers too large")
                    }
                    _ => return Err(error),
                },
            };
            warning = Some(Warning::WiderRing { tensor, what });
        }
        let mut average = self.run(Ring::Z64)?;
        let mut wrong =
            average.findings.iter().filter_map(|finding| Some((&finding.name, finding.wrong?)));
        if let Some((name, [exact, found])) = wrong.next().filter(|_| is_exact) {
            bail!(
                Input,
                "tensor {name:?} holds values too unlike in size even for the 64-bit ring: {exact:e} would come out \
                 as {found:e}; split the tensor, or give option `ring` 64 to accept that"
            );
        }
        average.warnings.extend(warning);
        Ok(average)
    }

    fn run(&self, ring: Ring) -> Result<Average> {
        let Self { options, sources, inputs, weights, honest, .. } = *self;
        let mut fleet = self.fleet(ring)?;
        // Encryption tells of its progress by itself.
        let (step, by_hand) = fleet.task().ciphertext_bytes().map_or((1, 1), |bytes| (bytes, 0));
        let stage = options.progress.stage("reporting", Some(step * (weights.len() as u64 + 1)));

        let devices = sources.iter().map(|_| fleet.enroll()).collect::<Result<Vec<_>, _>>()?;
        let (model, mut last) = (Digest::of(&[]), None);
        let question = Question::train_on(fleet.task(), &inputs.peaks, weights);
        let aggregate = fleet.ask(question, model, |fleet, round| {
            let (mut audit, mut scaled, mut uploaded) =
                (Audit::new(fleet.task(), fleet.task().units_in(round)?, weights), 0, 0);
            for (index, (source, &weight)) in sources.iter().zip(weights).enumerate() {
                crate::interrupt::check()?;
                let tensors = inputs.load(index)?;
                let mut update = Update::new(model, &tensors).weighted(weight);
                update.options.segment_size = options.segment_size;
                let send = if index < honest { Simulation::send } else { Simulation::send_hostile };
                let sent = send(fleet, &devices[index], round, &update).at(source)?;
                if index < honest {
                    let factor = options
                        .norm_bound
                        .map_or(1.0, |bound| (bound / norm(tensors.values())).min(1.0));
                    scaled += u64::from(factor < 1.0);
                    audit.count(&tensors, weight, factor, &sent.clipped);
                }
                uploaded += sent.size;
                stage.done(by_hand);
            }
            last = Some((audit, scaled, uploaded));
            Ok::<_, Error>(())
        })?;
        let ((mut audit, scaled, uploaded), task) =
            (last.expect("a round has run"), aggregate.task());
        let kept =
            aggregate.fewest_bits().filter(|_| task.core().scales() == Some(Scales::Following));
        let value_bits =
            kept.filter(|_| options.bits == 32).map_or(task.value_bits(), |(_, bits)| bits);
        let (failed, mut rejected) = (fleet.rejected(aggregate.round())?, Vec::new());
        let none_clipped = vec![0; inputs.layout.entries().len()];
        for (index, device) in devices.iter().enumerate().skip(honest) {
            match failed.binary_search(&device.id()) {
                Ok(_) => rejected.push(sources[index].to_string()),
                Err(_) => audit.count(&*inputs.load(index)?, 1, 1.0, &none_clipped),
            }
        }
        let out = options.out.as_ref().map_or(String::new(), |out| format!("{}: ", out.display()));
        let tensors = if options.rule == Of::Mean { aggregate.mean() } else { aggregate.sum() };
        let tensors = tensors.at(out + "the result")?;
        let (findings, counted) = (audit.finish(&tensors, options.rule), aggregate.devices());
        let (result, warnings) = (inputs.file_of(tensors)?, Vec::from_iter(inputs.warning.clone()));
        Ok(Average {
            result,
            warnings,
            value_bits,
            compact_error: aggregate.compact_error(),
            findings,
            fleet,
            counted,
            uploaded,
            scaled,
            rejected,
        })
    }

    fn devices(&self) -> u32 {
        self.options.max_devices.unwrap_or(self.weights.len() as u32)
    }

    fn fleet(&self, ring: Ring) -> Result<Simulation> {
        let Self { options, inputs, weights, servers, .. } = self;
        let devices = self.devices();
        let sure_to_count = weights[..self.honest].iter().filter(|&&weight| weight != 0).count();
        let mut plan = Plan {
            max_weight: options.weights.iter().flatten().copied().max(),
            update: if options.norm_bound.is_some() {
                UpdateKind::Delta
            } else {
                UpdateKind::Weights
            },
            norm_bound: options.norm_bound,
            max_rounds: options.noise.map(|_| 1),
            checked: options.hostile != 0,
            ring,
            bits: options.bits,
            clip: options.clip,
            peaks: inputs.peaks.clone(),
            self_scaling: !options.fixed_scales,
            ..Plan::new(sure_to_count as u32, devices)
        };
        options.noise.iter().try_for_each(|noise| noise.add_to(&mut plan, devices))?;
        let (mut kernels, progress) =
            (Kernels::new(options.kernels).at("option `backend` gpu")?, options.progress.clone());
        if servers.paillier.is_some() {
            kernels.on_progress(move |bytes| progress.tell(Step::Done(bytes)));
        }
        let fleet = servers.simulation(inputs.layout.clone(), &plan, kernels);
        match &fleet {
            Err(round::Error::IntegerTooLarge { name, .. }) => {
                let source = inputs.file_with_peak(name);
                fleet.at(source)
            }
            _ => Ok(fleet?),
        }
    }
}
