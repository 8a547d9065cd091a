//! A PC as a device: the bytes of `hushsum_core::report::Report`, made by the bulk kernels; or as a
//! worker, the same words encrypted.

use hushsum_core::keys::{Credentials, DeviceId, SecretKey};
use hushsum_core::report::{Draft, NormCheck, ReportOptions};
use hushsum_core::ring::Ring;
use hushsum_core::wire::Digest;
use rand::TryRng;

use super::scaling::Halvings;
use super::{Error, Round, Task, body};
use crate::kernel::{Dither, Kernels, SecretBytes, Tally};
use crate::tensor::{Tensor, Tensors};

/// The metric that a device fills in by itself.
const CLIPPED: &str = "clipped";

/// What a device has to report. Start from [`Update::new`].
#[derive(Clone, Copy)]
pub struct Update<'a> {
    /// Every tensor of the layout. Others are taken to be frozen, and are not sent.
    pub tensors: &'a Tensors,
    /// The task's metrics by name, apart from `clipped`.
    pub metrics: &'a [(&'a str, f32)],
    /// The model that it trained from, its weight, and how to cut the report.
    pub options: ReportOptions,
}

impl<'a> Update<'a> {
    /// An update of weight 1 without metrics, in segments of 64 KiB.
    pub fn new(model: Digest, tensors: &'a Tensors) -> Self {
        let mut options = ReportOptions::new(model);
        options.segment_size = 64 << 10;
        Self { tensors, metrics: &[], options }
    }

    /// The same with another weight. With 0 the device abstains: it makes no report, and does not count
    /// toward the minimum.
    pub fn weighted(mut self, weight: u32) -> Self {
        self.options.weight = weight;
        self
    }

    /// Whether its weight is 0. That a device stays away is public, so this may branch on the weight.
    pub fn abstains(&self) -> bool {
        self.options.weight == 0
    }
}

/// A finished report.
#[derive(Clone)]
#[non_exhaustive]
pub struct Report {
    /// What to send to the leader, as often as it takes.
    pub bytes: Vec<u8>,
    /// How many values of each tensor were clipped, in the layout's order. This stays with the device.
    pub clipped: Vec<u64>,
}

/// A device with the memory for a whole report.
#[derive(Debug)]
pub struct Device {
    credentials: Credentials,
}

impl Device {
    /// A device that was provisioned with `credentials`.
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials }
    }

    /// The device that has `key`, provisioned for the aggregators of `task`, or under Paillier for that
    /// very task.
    pub fn provision(key: &SecretKey, task: &Task) -> Result<Self, Error> {
        let aggregators = task.fields().aggregators;
        Ok(Self::new(match task.paillier_key() {
            Some(_) => key.worker_credentials(&aggregators[0], task.digest())?,
            None => key.credentials(aggregators)?,
        }))
    }

    /// Refuses a task that it was not provisioned for.
    pub fn check_task(&self, task: &Task) -> Result<(), Error> {
        match (self.credentials.worker_task(), task.paillier_key()) {
            (None, None) => Ok(self.credentials.check_task(task.core())?),
            (None, Some(_)) => Err(Error::WrongScheme),
            (Some(digest), Some(_)) if digest == task.digest() => Ok(()),
            (Some(_), _) => Err(Error::WrongTask),
        }
    }

    /// Its keys.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// Its id.
    pub fn id(&self) -> DeviceId {
        self.credentials.id()
    }

    /// Encodes, hides and tags `update`, which it scales down to any norm bound. `nonces` must never
    /// repeat; see [`Draft::new`].
    pub fn report(
        &self,
        task: &Task,
        round: &Round,
        update: &Update<'_>,
        kernels: &Kernels,
        nonces: &mut impl TryRng,
    ) -> Result<Report, Error> {
        self.build(task, round, update, kernels, nonces, false)
    }

    /// The report of a hostile device, for trying defences out. It holds the values as they are, modulo
    /// the ring, with no clipping and no scaling.
    pub fn hostile_report(
        &self,
        task: &Task,
        round: &Round,
        update: &Update<'_>,
        kernels: &Kernels,
        nonces: &mut impl TryRng,
    ) -> Result<Report, Error> {
        self.build(task, round, update, kernels, nonces, true)
    }

    fn build(
        &self,
        task: &Task,
        round: &Round,
        update: &Update<'_>,
        kernels: &Kernels,
        nonces: &mut impl TryRng,
        is_hostile: bool,
    ) -> Result<Report, Error> {
        self.check_task(task)?;
        let mut draft = Draft::for_checked_keys(
            &self.credentials,
            task.core(),
            task.layout().core(),
            round,
            update.options,
            nonces,
        )?;
        let tensors = task.layout().entries().iter().map(|entry| entry.find(update.tensors));
        let tensors = tensors.collect::<Result<Vec<_>, _>>()?;
        let halvings = match task.exponents(round.shift()).next() {
            Some((_, exponent)) if task.fields().norm_bound != 0 => {
                Some(Halvings::measure(&mut draft, &tensors, exponent, kernels)?)
            }
            _ => None,
        };

        let geometry = task.geometry(update.options.segment_size)?;
        let mut report = SecretBytes::zeros(geometry.report() as usize);
        let payload = &mut report[(geometry.report() - geometry.payload) as usize..];
        let (vector, rest) = payload.split_at_mut(task.vector_len());

        let clipped = match is_hostile {
            true => encode_unbounded(task, round, update.options.weight, &tensors, vector),
            false => encode(task, &draft, (&tensors, halvings), vector, kernels)?,
        };
        let mut metrics = metrics(task, update, clipped.iter().sum())?.into_iter();
        let (metric, mut rest) = (&mut |_: &[u8]| metrics.next(), rest.iter_mut());
        let append =
            &mut |bytes: &[u8]| bytes.iter().zip(&mut rest).for_each(|(from, to)| *to = *from);
        let seeds = Vec::from_iter(draft.vector_seeds());
        match task.packing() {
            None => {
                draft.trailer(metric, append)?;
                kernels.mask(task.fields().ring, &seeds, vector)?;
            }
            Some(packing) => {
                draft.bare_scalars(metric, append)?;
                let ciphertexts = packing.encrypt(&payload[..task.words_len()], kernels);
                // The collector could read these on their way, so they get the aggregator's mask.
                payload.copy_from_slice(&ciphertexts);
                seeds[0].add_mask(Ring::Z64, 0, payload);
            }
        }
        let header = draft.header().concat();
        body::assemble(&mut report, &header, geometry, &draft.segment_key(), kernels);
        Ok(Report { bytes: report.declassify(), clipped })
    }
}

fn metrics(task: &Task, update: &Update<'_>, clipped: u64) -> Result<Vec<f32>, Error> {
    let wanted: Vec<_> = task.metric_names().collect();
    let unknown =
        update.metrics.iter().find(|(name, _)| wanted.iter().all(|wanted| wanted != name));
    if let Some((name, _)) = unknown {
        return Err(Error::UnknownMetric((*name).into()));
    }
    let value = |name: &str| match update.metrics.iter().find(|(given, _)| *given == name) {
        Some(&(_, value)) => Ok(value),
        None if name == CLIPPED => Ok(clipped as i64 as f32),
        None => Err(Error::MissingMetric(name.into())),
    };
    wanted.iter().map(|name| value(name)).collect()
}

/// Returns how many values of each tensor were clipped.
fn encode(
    task: &Task,
    draft: &Draft<'_>,
    (tensors, halvings): (&[&Tensor], Option<Halvings>),
    vector: &mut [u8],
    kernels: &Kernels,
) -> Result<Vec<u64>, Error> {
    let (ring, seed, mut first, mut clipped) =
        (task.fields().ring, draft.rounding_seed(), 0, Vec::new());
    for (index, (entry, tensor)) in task.layout().entries().iter().zip(tensors).enumerate() {
        let (encoder, mut tally) = (draft.encoder(index, tensor.dtype())?, Tally::default());
        let mut encode = |values: &[u8]| {
            let (dither, len) = (
                seed.as_ref().map(|seed| Dither { seed, first: first as u32 }),
                values.len() / tensor.dtype().bytes(),
            );
            let words = &mut vector[first * ring.bytes()..][..len * ring.bytes()];
            tally += kernels.encode(ring, &encoder, dither, values, words)?;
            first += len;
            Ok(())
        };
        match &halvings {
            Some(halvings) => halvings.for_pieces(tensor, encode)?,
            None => encode(tensor.bytes())?,
        }
        if tally.not_finite != 0 {
            return Err(Error::NotFinite(entry.name.clone()));
        }
        clipped.push(tally.clipped);
    }
    if let bound @ 1.. = task.fields().norm_bound {
        let mut norm = NormCheck::default();
        vector.as_chunks().0.iter().for_each(|&word| norm.add(u32::from_le_bytes(word)));
        norm.finish(bound)?;
    }
    Ok(clipped)
}

/// What a hostile device does. It has no secret to keep, and clips nothing.
fn encode_unbounded(
    task: &Task,
    round: &Round,
    weight: u32,
    tensors: &[&Tensor],
    vector: &mut [u8],
) -> Vec<u64> {
    let mut words = vector.chunks_mut(task.fields().ring.bytes());
    for ((_, exponent), tensor) in task.exponents(round.shift()).zip(tensors) {
        for (value, word) in tensor.values().zip(&mut words) {
            let units = libm::scalbn(value * f64::from(weight), exponent).round() as i128;
            word.copy_from_slice(&units.to_le_bytes()[..word.len()]);
        }
    }
    vec![0; tensors.len()]
}
