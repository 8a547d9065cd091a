//! A PC as a device: the bytes of `hushsum_core::report::Report`, made by the bulk kernels.

use std::num::NonZeroU32;

use hushsum_core::keys::{Credentials, DeviceId};
use hushsum_core::report::{Draft, NormCheck, ReportOptions};
use hushsum_core::wire::Digest;
use rand::TryRng;

use super::{Error, Round, Task, body};
use crate::kernel::{Dither, Kernels, SecretBytes};
use crate::tensor::{DType, Tensor, Tensors};

/// The metric that a device fills in by itself.
const CLIPPED: &str = "clipped";

/// What a device has to report.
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

    /// The same with another weight.
    pub fn weighted(mut self, weight: u32) -> Self {
        self.options.weight = weight;
        self
    }
}

/// A finished report.
#[derive(Clone)]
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

    /// Its keys.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// Its id.
    pub fn id(&self) -> DeviceId {
        self.credentials.id()
    }

    /// Encodes, masks and tags `update`. `nonces` must never repeat; see [`Draft::new`].
    pub fn report(
        &self,
        task: &Task,
        round: &Round,
        update: &Update<'_>,
        kernels: &Kernels,
        nonces: &mut impl TryRng,
    ) -> Result<Report, Error> {
        let (ring, entries) = (task.fields().ring, task.layout().entries());
        let draft = Draft::new(
            &self.credentials,
            task.core(),
            task.layout().core(),
            round,
            update.options,
            nonces,
        )?;
        let tensors = entries.iter().map(|entry| entry.find(update.tensors));
        let tensors = tensors.collect::<Result<Vec<_>, _>>()?;
        let scaled = scale_to_norm_bound(task, round, &tensors);

        let geometry = draft.geometry();
        let mut report = SecretBytes::zeros(geometry.report() as usize);
        let payload = &mut report[(geometry.report() - geometry.payload) as usize..];
        let (vector, trailer) = payload.split_at_mut(task.vector_len());

        let (seed, mut first, mut clipped) = (draft.rounding_seed(), 0, Vec::new());
        for (index, (entry, tensor)) in entries.iter().zip(&tensors).enumerate() {
            let (dtype, values) = match &scaled {
                Some(scaled) => (DType::F64, &*scaled[index]),
                None => (tensor.dtype(), tensor.bytes()),
            };
            let encoder = draft.encoder(index, dtype)?;
            let dither = seed.as_ref().map(|seed| Dither { seed, first: first as u32 });
            let words = &mut vector[first * ring.bytes()..][..entry.values() * ring.bytes()];
            let tally = kernels.encode(ring, &encoder, dither, values, words)?;
            if tally.not_finite != 0 {
                return Err(Error::NotFinite(entry.name.clone()));
            }
            clipped.push(tally.clipped);
            first += entry.values();
        }
        if let Some(mut norm) = NormCheck::new(task.core()) {
            ring.signed(vector).for_each(|word| norm.add(word as u32));
            norm.finish()?;
        }
        kernels.mask(ring, &draft.vector_seeds().collect::<Vec<_>>(), vector)?;

        let (metrics, mut rest) = (metrics(task, update, clipped.iter().sum())?, Vec::new());
        let mut metrics = metrics.into_iter();
        draft.trailer(&mut |_| metrics.next(), &mut |bytes| rest.extend_from_slice(bytes))?;
        trailer.copy_from_slice(&rest);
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
        return Err(Error::Metric((*name).into()));
    }
    let value = |name: &str| match update.metrics.iter().find(|(given, _)| *given == name) {
        Some(&(_, value)) => Ok(value),
        None if name == CLIPPED => Ok(clipped as i64 as f32),
        None => Err(Error::Metric(name.into())),
    };
    wanted.iter().map(|name| value(name)).collect()
}

/// Under a norm bound, each tensor as `f64`, and scaled down as far as it takes for even the worst
/// rounding to stay within the bound.
fn scale_to_norm_bound(
    task: &Task,
    round: &Round,
    tensors: &[&Tensor],
) -> Option<Vec<SecretBytes>> {
    let bound = f64::from(NonZeroU32::new(task.fields().norm_bound)?.get());
    let (_, unit) = task.units(round.shift()).next()?;
    // The last factor covers the rounding of the sum of squares.
    let target = (bound - f64::from(task.layout().values()).sqrt()) * unit * (1.0 - 1e-6);
    let values = || tensors.iter().flat_map(|tensor| tensor.values());
    // Measured against the peak, no square overflows.
    let peak = values().fold(target, |peak, x| peak.max(x.abs()));
    let norm = values().map(|x| (x / peak).powi(2)).sum::<f64>().sqrt();
    // Exactly 1 for a short update. For zeros the quotient is infinite, which `min` passes over.
    let factor = (target / peak / norm).min(1.0);
    let scale = |tensor: &&Tensor| {
        let mut scaled = SecretBytes::zeros(8 * tensor.values().len());
        for (bytes, x) in scaled.as_chunks_mut().0.iter_mut().zip(tensor.values()) {
            *bytes = (x * factor).to_le_bytes();
        }
        scaled
    };
    Some(tensors.iter().map(scale).collect())
}
