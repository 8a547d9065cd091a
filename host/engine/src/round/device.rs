//! A PC as a device: the bytes of `hushsum_core::report::Report`, made by the bulk kernels; or as a
//! worker, the same words encrypted.

use hushsum_core::brief::Kind;
use hushsum_core::keys::{Credentials, DeviceId, SecretKey};
use hushsum_core::mask::Cipher;
use hushsum_core::report::{Draft, NormCheck, Peak, ReportOptions};
use hushsum_core::ring::Ring;
use hushsum_core::task::{OVER_BOUND, Scales};
use hushsum_core::wire::Digest;
use rand::TryRng;

use super::masks::Masks;
use super::scaling::{self, Halvings};
use super::{Error, Round, Shape, Task, body};
use crate::kernel::{Dither, Kernels, SecretBytes, Tally};
use crate::tensor::{Tensor, Tensors};

/// The metric that a device fills in by itself.
const CLIPPED: &str = "clipped";

/// What a device has to report. Start from [`Update::new`].
#[derive(Clone, Copy)]
pub struct Update<'a> {
    /// Every tensor of the layout. Others are taken to be frozen, and are not sent. A sum takes one tensor of
    /// any name and shape, and an evaluation sends none.
    pub tensors: &'a Tensors,
    /// The round's metrics by name, apart from `clipped`.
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
    /// How many values of each tensor were clipped to a stated bound, in the layout's order. This stays with the device.
    pub clipped: Vec<u64>,
}

/// A device with the memory for a whole report.
#[derive(Debug)]
pub struct Device {
    credentials: Credentials,
    cipher: Option<Cipher>,
}

impl Device {
    /// A device that was provisioned with `credentials`.
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, cipher: None }
    }

    /// The same device with this `cipher`, in place of the faster of those that a task allows.
    pub fn with_cipher(self, cipher: Cipher) -> Self {
        Self { cipher: Some(cipher), ..self }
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
    /// the ring, with no clipping and no scaling, and its tallies say that they are all zeros.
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
        task.check_round(round)?;
        let faster = Some(kernels.faster_cipher()).filter(|&cipher| task.core().allows(cipher));
        let cipher = self.cipher.or(faster).unwrap_or_default();
        let mut draft = Draft::for_checked_keys(
            &self.credentials,
            task.core(),
            task.layout().core(),
            (round, Some(round.brief())),
            update.options,
            nonces,
        )?
        .masked_with(cipher)?;
        let (shape, contents, exponents) =
            (task.shape(round)?, task.contents(round)?, task.exponents_in(round)?);
        let tensors = tensors(task, round, update.tensors)?;
        let halvings = match contents.norm_bound() {
            0 => None,
            _ => Some(Halvings::measure(&mut draft, &tensors, exponents[0], kernels)?),
        };
        let geometry = shape.geometry(update.options.segment_size)?;
        let mut report = SecretBytes::zeros(geometry.report() as usize);
        let payload = &mut report[(geometry.report() - geometry.payload) as usize..];
        let mut whole = shape.is_compact().then(|| SecretBytes::zeros(shape.vector_len));
        let (sent, rest) = payload.split_at_mut(if whole.is_some() {
            geometry.vector as usize
        } else {
            shape.vector_len
        });
        let vector = whole.as_deref_mut().unwrap_or(&mut *sent);

        let (names, weight) =
            (Vec::from_iter(task.subjects(round).map(|it| it.name)), update.options.weight);
        let mut writer =
            Writer { task, round, shape: &shape, draft: &draft, halvings, kernels, written: 0 };
        let mut write = |index: usize, tensor: &Tensor| match is_hostile {
            true => Ok(writer.write_unbounded(index, tensor, (exponents[index], weight), vector)),
            false => writer
                .write(index, tensor, vector)?
                .ok_or_else(|| Error::NotFinite(names[index].to_string())),
        };
        let clipped = tensors.iter().enumerate().map(|(index, tensor)| write(index, tensor));
        let mut clipped = clipped.collect::<Result<Vec<_>, _>>()?;
        let metrics = metrics(
            &task.metrics_in(round),
            update.metrics,
            (clipped.iter().sum(), draft.over_bound()),
        )?;
        if !contents.has_scalars() {
            for (&metric, index) in metrics.iter().zip(tensors.len()..) {
                write(index, &Tensor::new(&[], &[metric])?)
                    .or(Err(hushsum_core::Error::NotFinite))?;
            }
        }
        if contents.ends_in_weight() {
            vector[shape.vector_len - 8..].copy_from_slice(&u64::from(weight).to_le_bytes());
        }
        if let (bound @ 1.., false) = (contents.norm_bound(), is_hostile) {
            let mut norm = NormCheck::default();
            vector.as_chunks().0.iter().for_each(|&word| norm.add(u32::from_le_bytes(word)));
            norm.finish(bound)?;
        }

        let mut metrics = metrics.into_iter();
        let (metric, mut rest) = (&mut |_: &[u8]| metrics.next(), rest.iter_mut());
        let append =
            &mut |bytes: &[u8]| bytes.iter().zip(&mut rest).for_each(|(from, to)| *to = *from);
        let seeds = Masks::of(cipher, draft.vector_seeds());
        match shape.packing() {
            None => {
                draft.trailer(metric, append)?;
                shape.mask(&seeds, vector, kernels)?;
                whole
                    .into_iter()
                    .for_each(|masked| shape.pack(&masked.declassify(), sent, kernels));
            }
            Some(packing) => {
                draft.bare_scalars(metric, append)?;
                let ciphertexts =
                    packing.encrypt(&shape.plain_words(&payload[..shape.words_len()]), kernels);
                // The collector could read these on their way, so they get the aggregator's mask.
                payload.copy_from_slice(&ciphertexts);
                seeds.add_to(Ring::Z64, 0, payload, kernels)?;
            }
        }
        let header = draft.header().concat();
        body::assemble(&mut report, &header, geometry, &draft.segment_key(), kernels);
        if round.kind() != Kind::Train {
            clipped = vec![0; task.layout().entries().len()];
        }
        Ok(Report { bytes: report.declassify(), clipped })
    }
}

/// Those of `given` that `round` wants, in order.
fn tensors<'a>(task: &Task, round: &Round, given: &'a Tensors) -> Result<Vec<&'a Tensor>, Error> {
    let brief = round.brief();
    let suits = |tensor: &&Tensor| {
        let is_float = tensor.dtype().is_float();
        tensor.values().len() == brief.values as usize
            && if is_float { !brief.integers } else { brief.kind == Kind::Sum }
    };
    match brief.kind {
        Kind::Train => task.layout().entries().iter().map(|entry| entry.find(given)).collect(),
        Kind::Evaluate => Ok(Vec::new()),
        _ if given.len() == 1 && given.values().all(|tensor| suits(&tensor)) => {
            Ok(given.values().collect())
        }
        _ => Err(Error::WrongSummands(crate::text::count(
            brief.values,
            if brief.integers { "integer" } else { "float" },
        ))),
    }
}

/// The value of each that is `wanted`, in order.
pub(crate) fn metrics(
    wanted: &[String],
    given: &[(&str, f32)],
    (clipped, over_bound): (u64, f32),
) -> Result<Vec<f32>, Error> {
    let unknown = given.iter().find(|(name, _)| wanted.iter().all(|wanted| wanted != name));
    if let Some((name, _)) = unknown {
        return Err(Error::UnknownMetric((*name).into()));
    }
    let value = |name: &str| match given.iter().find(|(given, _)| *given == name) {
        Some(&(_, value)) => Ok(value),
        None if name == OVER_BOUND => Ok(over_bound),
        None if name == CLIPPED => Ok(clipped as i64 as f32),
        None => Err(Error::MissingMetric(name.into())),
    };
    wanted.iter().map(|name| value(name)).collect()
}

/// Puts one section after another into a vector.
struct Writer<'a> {
    task: &'a Task,
    round: &'a Round,
    shape: &'a Shape,
    draft: &'a Draft<'a>,
    halvings: Option<Halvings>,
    kernels: &'a Kernels,
    /// The values so far, each of which has had its dither.
    written: usize,
}

impl Writer<'_> {
    /// Returns how many values were clipped to a stated bound; `None` if any is not finite.
    fn write(
        &mut self,
        index: usize,
        tensor: &Tensor,
        vector: &mut [u8],
    ) -> Result<Option<u64>, Error> {
        let (place, dtype, seed) =
            (&self.shape.sections[index], tensor.dtype(), self.draft.rounding_seed());
        let (encoder, mut tally) = (self.draft.encoder(index, dtype)?, Tally::default());
        let (ring, mut rest) = (place.ring, &mut vector[place.values.clone()]);
        let mut encode = |values: &[u8]| {
            let (dither, len) = (
                seed.as_ref().map(|seed| Dither { seed, first: self.written as u32 }),
                values.len() / dtype.bytes(),
            );
            let words = rest
                .split_off_mut(..len * ring.bytes())
                .expect("the tensor has its section's values");
            tally += self.kernels.encode(ring, &encoder, dither, values, words)?;
            self.written += len;
            Ok(())
        };
        match &self.halvings {
            Some(halvings) => halvings.for_pieces(tensor, encode)?,
            None => encode(tensor.bytes())?,
        }
        let mut peak = Peak::default();
        match place.scales {
            Some(Scales::Following) => peak.observe(dtype, scaling::peak(tensor, self.kernels)),
            _ => peak.observe_clipping(tally.clipped as u32),
        }
        let section = self.task.contents(self.round)?.section(index).expect("it has a place");
        let words = vector[place.tallies.clone()].chunks_mut(ring.bytes());
        for (word, tally) in words.zip(self.draft.tallies(&section, &peak)) {
            word.copy_from_slice(&u64::from(tally).to_le_bytes()[..word.len()]);
        }
        let clipped = if place.scales == Some(Scales::Following) { 0 } else { tally.clipped };
        Ok((tally.not_finite == 0).then_some(clipped))
    }

    /// What a hostile device does. It has no secret to keep, and clips nothing.
    fn write_unbounded(
        &self,
        index: usize,
        tensor: &Tensor,
        (exponent, weight): (i32, u32),
        vector: &mut [u8],
    ) -> u64 {
        let place = &self.shape.sections[index];
        for (value, word) in
            tensor.values().zip(vector[place.values.clone()].chunks_mut(place.ring.bytes()))
        {
            let units = libm::scalbn(value * f64::from(weight), exponent).round() as i128;
            word.copy_from_slice(&units.to_le_bytes()[..word.len()]);
        }
        0
    }
}
