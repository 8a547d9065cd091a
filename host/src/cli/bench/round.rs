//! `hushsum bench round`

use std::time::Instant;

use anyhow::ensure;
use cpu_time::ProcessTime;
use hushsum::round::{Layout, Plan, Update};
use hushsum::tensor::{Tensor, Tensors};
use hushsum::workflow::Servers;
use hushsum_console::options::{self, KernelArgs, SchemeArgs};
use hushsum_console::{Console, count, explain};
use hushsum_core::mask::Cipher;
use hushsum_core::report::Reply;
use hushsum_core::ring::Ring;
use hushsum_core::wire::Digest;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde::Serialize;
use serde_json::{Value, json};

/// Time each role of a whole round, and check its result
///
/// Every device reports the same random floats under its own keys. There is no network or disk.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum bench round --devices 100 --values 1000000 --threads 1"
)]
pub struct Args {
    /// Reports
    #[arg(long, value_name = "N", default_value = "100", value_parser = options::at_least_one())]
    devices: u32,
    /// Values in each report
    #[arg(long, value_name = "D", default_value = "1000000", value_parser = options::at_least_one())]
    values: u32,
    /// Bits in a ring word
    #[arg(long, value_name = "BITS", default_value = "32", value_parser = options::ring())]
    ring: Ring,
    #[command(flatten)]
    scheme: SchemeArgs,
    /// Servers for shares, 2 to 4 [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=4))]
    aggregators: Option<u8>,
    /// Bytes of a report under one tag
    #[arg(long, value_name = "BYTES", default_value = "65536", value_parser = options::segment_size)]
    segment_size: u32,
    /// Give the task a norm bound, which the aggregators check with a dealer
    #[arg(long, conflicts_with = "ring")]
    checked: bool,
    /// Have the scale follow the update, with weights, as in a default task
    #[arg(long, conflicts_with = "checked")]
    following: bool,
    /// Send only so many bits of each value; under 32 needs --following or --checked
    #[arg(long, value_name = "B", default_value = "32", value_parser = options::bits())]
    bits: u8,
    /// The devices' cipher; aes needs --following [default: the faster that the task allows]
    #[arg(long, value_parser = super::cipher(), ignore_case = true)]
    cipher: Option<Cipher>,
    #[command(flatten)]
    kernels: KernelArgs,
}

/// The time spent on one stage. CPU time counts all threads.
#[derive(Clone, Copy, Default, Serialize)]
struct Spent {
    cpu_seconds: f64,
    seconds: f64,
}

impl Spent {
    fn on<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (cpu, wall) = (ProcessTime::now(), Instant::now());
        let result = work();
        self.seconds += wall.elapsed().as_secs_f64();
        self.cpu_seconds += cpu.elapsed().as_secs_f64();
        result
    }
}

#[derive(Default, Serialize)]
struct Stages {
    enroll: Spent,
    devices: Spent,
    verify: Spent,
    sum: Spent,
    leader_release: Spent,
    others_release: Spent,
    collect: Spent,
}

pub fn run(args: Args, console: &'static Console) -> anyhow::Result<Value> {
    let Args { devices, values, ring, segment_size, .. } = args;
    let servers =
        Servers::new(args.scheme.options(args.aggregators), args.checked, &console.stages())?;
    let aggregators = servers.aggregators;
    super::check_memory(
        u64::from(values) * (8 + 10 * ring.bytes() as u64) + 1000 * u64::from(devices),
    )?;
    let floats = ChaCha8Rng::seed_from_u64(0).random_iter().map(|x: f32| 2.0 * x - 1.0);
    let tensor =
        Tensor::new(&[values as usize], &floats.take(values as usize).collect::<Vec<_>>())?;
    let tensors = Tensors::from([("update".into(), tensor)]);
    // No value is beyond 1, so none is scaled.
    let norm_bound = args.checked.then(|| 1.1 * f64::from(values).sqrt());
    let plan = Plan { ring, norm_bound, bits: args.bits, ..super::plan(devices, args.following) };
    let mut fleet = servers.simulation(Layout::of(&tensors)?, &plan, args.kernels.open()?)?;

    let mut stages = Stages::default();
    let progress = console.progress("enrolling", devices.into());
    let enrolled = progress.wrap_iter(0..devices).map(|_| stages.enroll.on(|| fleet.enroll()));
    let mut enrolled = enrolled.collect::<Result<Vec<_>, _>>()?;
    if let Some(cipher) = args.cipher {
        enrolled = enrolled.into_iter().map(|device| device.with_cipher(cipher)).collect();
    }
    drop(progress);

    let model = Digest::of(&[]);
    let mut update = Update::new(model, &tensors);
    update.options.segment_size = segment_size;
    let round = fleet.open(model, 0)?;
    let mut report_bytes = 0;
    let progress = console.progress("reporting", u64::from(devices) + 1);
    for device in &enrolled {
        let report = stages.devices.on(|| {
            device.report(fleet.task(), &round, &update, fleet.kernels(), &mut rand::rng())
        })?;
        report_bytes = report.bytes.len();
        let reply = stages.verify.on(|| fleet.upload(report.bytes))?;
        ensure!(reply == Reply::Stored, "the leader answered {reply:?}");
        stages.sum.on(|| fleet.settle_backlog(&round))?;
        progress.inc(1);
    }
    stages.sum.on(|| fleet.settle(&round))?;
    let list = stages.leader_release.on(|| fleet.freeze(&round))?;
    stages.leader_release.on(|| fleet.release(0, list))?;
    for other in 1..aggregators {
        stages.others_release.on(|| fleet.release(other, list))?;
    }
    if fleet.task().plain_shape().is_held() {
        stages.collect.on(|| fleet.tallies(&round).and_then(|_| fleet.accept(&round)))?;
    }
    let mean = stages.collect.on(|| fleet.collect(&round)?.mean())?;
    drop(progress);

    let errors = mean["update"]
        .values()
        .zip(tensors["update"].values())
        .map(|(found, sent)| (found - sent).abs());
    let max_error = errors.fold(0.0, f64::max);
    let unit = fleet.task().units_in(&round)?[0] * f64::from(1u32 << (32 - args.bits));
    ensure!(max_error <= unit + f64::from(f32::EPSILON), "the mean is off by {max_error:e}");

    let servers = [stages.verify, stages.sum, stages.leader_release, stages.others_release];
    let servers_cpu_seconds: f64 = servers.iter().map(|spent| spent.cpu_seconds).sum();
    let device_cpu_seconds = stages.devices.cpu_seconds / f64::from(devices);
    let bytes_per_value = report_bytes as f64 / f64::from(values);
    let (backend, device) = options::backend_used(fleet.kernels());
    console.say(format_args!(
        "A round of {} with {}, on the {backend} ({device})\n",
        count(devices, "report"),
        count(values, "value")
    ));
    stages.show(console);
    console.row(
        "one device",
        format_args!(
            "{:.3} ms of CPU time, {bytes_per_value:.3} bytes a value",
            1e3 * device_cpu_seconds
        ),
    );
    console.row("all servers", format_args!("{:.1} ms of CPU time", 1e3 * servers_cpu_seconds));
    console.row("worst error", format_args!("{max_error:.2e}"));
    Ok(json!({
        "devices": devices,
        "values": values,
        "ring": ring.bits(),
        "scheme": explain::scheme(fleet.task()),
        "aggregator_count": aggregators,
        "segment_size": segment_size,
        "backend": backend,
        "processor": device,
        "device_cpu_seconds": device_cpu_seconds,
        "servers_cpu_seconds": servers_cpu_seconds,
        "report_bytes": report_bytes,
        "bytes_per_value": bytes_per_value,
        "server_bytes": fleet.server_bytes(),
        "max_error": max_error,
        "stages": stages,
    }))
}

impl Stages {
    fn show(&self, console: &Console) {
        console.say(format_args!("  {:<44}{:>10}{:>10}", "", "CPU ms", "wall ms"));
        for (label, Spent { cpu_seconds, seconds }) in [
            ("everyone, once: X25519 pair keys", self.enroll),
            ("devices: encode, mask or encrypt, tag", self.devices),
            ("leader: check tags, store", self.verify),
            ("aggregators: vet, check; leader: add", self.sum),
            ("leader: freeze, sum masks, seal", self.leader_release),
            ("other aggregators: sum masks, seal", self.others_release),
            ("collector: open, add or decrypt, decode", self.collect),
        ] {
            console.say(format_args!(
                "  {label:<44}{:10.1}{:10.1}",
                1e3 * cpu_seconds,
                1e3 * seconds
            ));
        }
        console.say("");
    }
}
