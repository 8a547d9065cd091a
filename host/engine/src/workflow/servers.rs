//! The choice between shares and Paillier, and the keys that go with it.

use std::path::Path;

use hushsum_core::keys::{PublicKey, SecretKey};
use hushsum_core::task::Scheme;
use smart_default::SmartDefault;

use super::Progress;
use crate::kernel::Kernels;
use crate::paillier::{self, DEFAULT_BITS, PrivateKey};
use crate::round::{self, Layout, NOT_UNDER_PAILLIER, Plan, Simulation};
use crate::{Result, bail, ensure, files};

/// Refuses a norm bound or noise under Paillier, before any work is spent on a key or on samples.
pub fn check_scheme(scheme: Scheme, has_safeguards: bool) -> Result<()> {
    ensure!(Options, scheme == Scheme::Shares || !has_safeguards, "{NOT_UNDER_PAILLIER}");
    Ok(())
}

/// The servers of a workflow that makes all keys itself.
#[derive(Clone, Copy, Debug, SmartDefault)]
pub struct ServerOptions {
    /// How updates are hidden. By default as shares.
    #[default(Scheme::Shares)]
    pub scheme: Scheme,
    /// How many; by default 2 for shares. Paillier has 1.
    pub aggregators: Option<u8>,
    /// The size of the Paillier key; by default 3072.
    pub key_bits: Option<u32>,
}

/// What [`ServerOptions`] come to.
#[derive(Clone, Debug)]
pub struct Servers {
    /// How many aggregators there are.
    pub aggregators: u8,
    /// The collector's key, under Paillier.
    pub paillier: Option<PrivateKey>,
}

impl Servers {
    /// Makes the Paillier key, if there is to be one.
    pub fn new(options: ServerOptions, has_safeguards: bool, progress: &Progress) -> Result<Self> {
        let ServerOptions { scheme, aggregators, key_bits } = options;
        let is_alone = scheme == Scheme::Paillier;
        check_scheme(scheme, has_safeguards)?;
        ensure!(
            Options,
            aggregators.is_none_or(|given| (given == 1) == is_alone),
            "option `aggregators`: shares need 2 to 4, and option `scheme` paillier has only one"
        );
        ensure!(
            Options,
            is_alone || key_bits.is_none(),
            "option `key_bits` needs option `scheme` paillier"
        );
        let key = || {
            let _stage = progress.stage("finding primes", None);
            PrivateKey::generate(key_bits.unwrap_or(DEFAULT_BITS), &mut rand::rng())
        };
        Ok(Self {
            aggregators: aggregators.unwrap_or(if is_alone { 1 } else { 2 }),
            paillier: is_alone.then(key).transpose()?,
        })
    }

    /// Those servers in this process.
    pub fn simulation(
        &self,
        layout: Layout,
        plan: &Plan,
        kernels: Kernels,
    ) -> Result<Simulation, round::Error> {
        match self.paillier.clone() {
            Some(key) => Simulation::with_paillier(layout, plan, key, kernels),
            None => Simulation::new(layout, plan, self.aggregators, kernels),
        }
    }
}

/// The public keys that a task names.
#[derive(Clone, Debug)]
pub struct Keys {
    /// The leader's first.
    pub aggregators: Vec<PublicKey>,
    /// The model's owner.
    pub collector: PublicKey,
    /// The collector's other key, under Paillier.
    pub paillier: Option<paillier::PublicKey>,
}

impl Keys {
    /// The keys that a user has given for a `scheme`. If the task `is_only_explained`, and will never be
    /// used, keys that nobody holds stand in for the rest.
    pub fn complete(
        scheme: Scheme,
        mut aggregators: Vec<PublicKey>,
        collector: Option<PublicKey>,
        paillier: Option<paillier::PublicKey>,
        is_only_explained: bool,
    ) -> Result<Self> {
        let stand_in = || is_only_explained.then(|| SecretKey::random(&mut rand::rng()).public());
        let paillier = match (scheme == Scheme::Paillier, paillier) {
            (false, Some(_)) => {
                bail!(Options, "option `paillier_key` needs option `scheme` paillier")
            }
            (true, None) if is_only_explained => {
                Some(paillier::PublicKey::from_bytes(&[0xff; DEFAULT_BITS as usize / 8])?)
            }
            (true, None) => bail!(
                Options,
                "option `scheme` paillier needs option `paillier_key`; `hushsum paillier keygen` makes one"
            ),
            (_, given) => given,
        };
        if aggregators.is_empty() {
            aggregators
                .extend((0..if paillier.is_some() { 1 } else { 2 }).flat_map(|_| stand_in()));
        }
        let Some(collector) = collector.or_else(stand_in) else {
            bail!(Options, "give option `collector`")
        };
        Ok(Self { aggregators, collector, paillier })
    }

    pub(super) fn check(&self) -> Result<()> {
        match (&self.paillier, self.aggregators.len()) {
            (Some(_), 1) | (None, 2..=4) => (),
            (Some(_), _) => {
                bail!(Options, "give option `aggregator` once; with a second operator, use shares")
            }
            (None, _) => bail!(
                Options,
                "give option `aggregator` 2 to 4 times, or once with option `scheme` paillier"
            ),
        }
        for key in self.aggregators.iter().chain([&self.collector]) {
            let is_sound = SecretKey::random(&mut rand::rng()).pair_with_device(key).is_ok();
            ensure!(Input, is_sound, "{}: {}", hex::encode(key.0), hushsum_core::Error::WeakKey);
        }
        Ok(())
    }
}

/// Makes a Paillier key of so many `bits`, and writes both halves to new files, or neither.
pub fn write_paillier_keys(private: &Path, public: &Path, bits: u32) -> Result<PrivateKey> {
    [private, public].into_iter().try_for_each(|path| files::expect_new(path, "a key"))?;
    let key = PrivateKey::generate(bits, &mut rand::rng())?;
    files::write_private(private, key.to_json().as_bytes())?;
    let publish = || {
        // Only now does it show whether the two names are one file's.
        ensure!(
            Options,
            !public.exists(),
            "option `public` must be another file than option `out`"
        );
        files::write(public, key.public().to_json().as_bytes())
    };
    // Half a pair would block the next try.
    publish().inspect_err(|_| _ = std::fs::remove_file(private)).map(|()| key)
}
