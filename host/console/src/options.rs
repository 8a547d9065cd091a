//! Options that several commands share.

use std::num::NonZeroUsize;

use anyhow::Context;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ValueEnum, value_parser};
use hushsum_core::Bound;
use hushsum_core::report::Geometry;
use hushsum_core::ring::Ring;
use hushsum_core::task::{BITS, Scheme};
use hushsum_engine::kernel::{Backend, Isa, Kernels, Options};
use hushsum_engine::mpc::MAX_FRAC_BITS;
use hushsum_engine::tensor::bound_at_least;
use hushsum_engine::text::{from_name, name_of};
use hushsum_engine::workflow::shares::ShareOptions;
use hushsum_engine::workflow::{Noise, NormBound, ServerOptions};
use serde::de::DeserializeOwned;

use crate::Console;

#[derive(clap::Args)]
#[command(next_help_heading = "Kernels")]
pub struct KernelArgs {
    /// Where the kernels run
    #[arg(long, value_enum, default_value = "auto", ignore_case = true)]
    backend: BackendName,
    /// CPU threads [default: all cores]
    #[arg(long, value_name = "T", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// CPU instructions: avx512zen, avx512ifma, avx512, avx2vaes, avx2, ssse3, neon or portable [default: the fastest here]
    #[arg(long, value_parser = isa)]
    isa: Option<Isa>,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    /// The CPU, and a real GPU when the work repays opening it
    Auto,
    /// Only the CPU
    Cpu,
    /// The GPU, even a software one, or an error
    Gpu,
}

impl KernelArgs {
    pub fn options(&self) -> Options {
        let backend = match self.backend {
            BackendName::Auto => Backend::Auto,
            BackendName::Cpu => Backend::Cpu,
            BackendName::Gpu => Backend::Gpu,
        };
        Options {
            backend,
            threads: self.threads.and_then(|threads| NonZeroUsize::new(threads.into())),
            isa: self.isa,
        }
    }

    pub fn open(&self) -> anyhow::Result<Kernels> {
        Kernels::new(self.options()).context("--backend gpu")
    }

    /// The same choices, for a child process.
    pub fn to_args(&self) -> impl Iterator<Item = String> {
        let backend =
            self.backend.to_possible_value().map(|name| format!("--backend={}", name.get_name()));
        let threads = self.threads.map(|threads| format!("--threads={threads}"));
        [backend, threads, self.isa.map(|isa| format!("--isa={isa}"))].into_iter().flatten()
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct SharingArgs {
    /// Parties, 2 to 4
    #[arg(long, value_name = "N", default_value_t = ShareOptions::default().parties, value_parser = parties())]
    pub parties: u8,
    /// Round to so many fractional bits [default: the precision follows the values, or the bound]
    #[arg(long, value_name = "F", value_parser = value_parser!(u8).range(..=i64::from(MAX_FRAC_BITS)))]
    pub frac_bits: Option<u8>,
}

impl SharingArgs {
    pub fn options(self, bound: Vec<f32>, console: &'static Console) -> ShareOptions {
        ShareOptions {
            parties: self.parties,
            frac_bits: self.frac_bits,
            bound,
            progress: console.stages(),
        }
    }
}

/// For a command that makes all keys itself.
#[derive(Clone, Copy, clap::Args)]
#[command(about = None, long_about = None)]
pub struct SchemeArgs {
    /// How updates are hidden
    #[arg(long, default_value = name_of(&ServerOptions::default().scheme), value_parser = scheme(), ignore_case = true)]
    pub scheme: Scheme,
    /// The size of the Paillier key, 2048 to 8192 [default: 3072]
    #[arg(long, value_name = "BITS")]
    key_bits: Option<u32>,
}

impl SchemeArgs {
    pub fn options(self, aggregators: Option<u8>) -> ServerOptions {
        ServerOptions { scheme: self.scheme, aggregators, key_bits: self.key_bits }
    }
}

#[derive(Clone, Copy, clap::Args)]
#[command(about = None, long_about = None)]
pub struct NoiseArgs {
    /// Add noise, so that all rounds together are differentially private for each device
    #[arg(long, value_name = "E", value_parser = epsilon, allow_negative_numbers = true)]
    epsilon: Option<f64>,
    /// The delta that goes with --epsilon [default: 0.01 / devices, and at most 1e-5]
    #[arg(long, value_name = "D", value_parser = delta, requires = "epsilon", allow_negative_numbers = true)]
    delta: Option<f64>,
    /// Have the aggregators check the norm bound beside the noise. Epsilon then does not hold against a
    /// server that cheats
    #[arg(long, requires = "epsilon")]
    checked: bool,
}

impl NoiseArgs {
    pub fn noise(self) -> Option<Noise> {
        Some(Noise { epsilon: self.epsilon?, delta: self.delta, checked: self.checked })
    }
}

/// One of an enum's variants, by these names.
pub fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: impl Into<PossibleValuesParser>,
) -> impl TypedValueParser<Value = T> {
    names.into().map(|name| from_name(&name).expect("each is a variant's name"))
}

pub fn scheme() -> impl TypedValueParser<Value = Scheme> {
    one_of([
        PossibleValue::new("shares")
            .help("As secret shares, among aggregators of which one must be honest"),
        PossibleValue::new("paillier").help(
            "Under the collector's key, for one aggregator; those two together can read an update",
        ),
    ])
}

pub fn norm_bound_or_auto(text: &str) -> Result<NormBound, &'static str> {
    match text.trim().eq_ignore_ascii_case("auto") {
        true => Ok(NormBound::Auto),
        false => norm_bound(text)
            .map(NormBound::Given)
            .or(Err("it must be `auto`, or a positive number")),
    }
}

pub fn norm_bound(text: &str) -> Result<f64, &'static str> {
    bound(text).and_then(|_| text.trim().parse().map_err(|_| "it must be a number"))
}

fn epsilon(text: &str) -> Result<f64, &'static str> {
    let epsilon = text.trim().parse().ok().filter(|epsilon| Noise::EPSILONS.contains(epsilon));
    epsilon.ok_or("it must be a number from 0.000001 to 1000000")
}

fn delta(text: &str) -> Result<f64, &'static str> {
    let delta = text.trim().parse().ok().filter(|delta| Noise::DELTAS.contains(delta));
    delta.ok_or("it must be a number above 0 and below 1, such as 1e-5")
}

/// What did the work: `cpu` or `gpu`, and a description.
pub fn backend_used(kernels: &Kernels) -> (&'static str, String) {
    let threads = crate::count(kernels.threads(), "thread");
    kernels
        .gpu_name()
        .map_or(("cpu", format!("{}, {threads}", kernels.isa())), |name| ("gpu", name.into()))
}

fn isa(name: &str) -> Result<Isa, String> {
    let names = || Isa::available().map(|isa| isa.to_string()).collect::<Vec<_>>().join(", ");
    let named = Isa::available().find(|isa| isa.to_string().eq_ignore_ascii_case(name));
    named.ok_or_else(|| format!("this CPU has {}", names()))
}

pub fn ring() -> impl TypedValueParser<Value = Ring> {
    PossibleValuesParser::new(["16", "32", "64"]).map(|bits| match &*bits {
        "16" => Ring::Z16,
        "32" => Ring::Z32,
        _ => Ring::Z64,
    })
}

pub fn bits() -> impl TypedValueParser<Value = u8> {
    value_parser!(u8).range(i64::from(*BITS.start())..=i64::from(*BITS.end()))
}

pub fn parties() -> impl TypedValueParser<Value = u8> {
    value_parser!(u8).range(hushsum_core::MIN_PARTIES as i64..=hushsum_core::MAX_PARTIES as i64)
}

pub fn at_least_one() -> impl TypedValueParser<Value = u32> {
    value_parser!(u32).range(1..)
}

pub fn segment_size(text: &str) -> Result<u32, &'static str> {
    let size = text.parse().ok().filter(|&size| Geometry::is_segment_size(size));
    size.ok_or("it must be a multiple of 64, up to 1048576")
}

/// Rounds up, so that an `f64` that equals the bound as it was typed is within it.
pub fn bound(text: &str) -> Result<f32, &'static str> {
    let bound = text.trim().parse().ok().and_then(bound_at_least);
    bound.map(Bound::get).ok_or("it must be a positive number from 1.2e-38 to 3.4e38")
}
