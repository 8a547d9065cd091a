//! `hushsum bench service`

mod load;
mod process;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::ensure;
use cpu_time::ProcessTime;
use hushsum::round::budget::Fleet;
use hushsum::round::{Device, Layout, Plan, Privacy, Round};
use hushsum::service::{Collector, Deployment, read_config};
use hushsum::tensor::{Tensor, Tensors};
use hushsum_console::options::{self, KernelArgs};
use hushsum_console::{Console, count};
use hushsum_core::keys::{Credentials, DeviceId, PublicKey};
use hushsum_engine::files;
use indicatif::HumanBytes;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, value};

use self::load::Load;
use self::process::Process;
pub use self::process::sink;

/// The load on the peer stops here, which is enough for its rate.
const PEER_REPORTS: usize = 100_000;

/// Run one round on two real servers, with a real report from every device, and check its result
///
/// The servers are processes of their own, on loopback and on a disk. The same load then goes to a
/// handler that only reads the body.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hushsum bench service --devices 50000 --values 1000")]
pub struct Args {
    /// Reports
    #[arg(long, value_name = "N", default_value = "20000", value_parser = options::at_least_one())]
    devices: u32,
    /// Values in each report
    #[arg(long, value_name = "D", default_value = "1000", value_parser = options::at_least_one())]
    values: u32,
    /// Reports under way at once, as far as they fit in 1 GiB
    #[arg(long, value_name = "C", default_value = "128", value_parser = clap::value_parser!(u16).range(1..=1000))]
    connections: u16,
    /// The servers' stores go in a temporary folder in this one, which should be on a real disk
    #[arg(long, value_name = "DIR", default_value = ".")]
    data: PathBuf,
    /// Keep them in PostgreSQL instead; give an empty database for each of the two servers
    #[arg(long, value_name = "URL", requires = "objects")]
    database: Vec<String>,
    /// The bucket that goes with --database
    #[arg(long, value_name = "URL", requires = "database")]
    objects: Option<String>,
    /// Have the scale follow the update, with weights, as in a default task
    #[arg(long)]
    following: bool,
    /// Give each device a privacy budget, and add a little correlated noise
    #[arg(long, conflicts_with = "following")]
    turns: bool,
    #[command(flatten)]
    kernels: KernelArgs,
}

/// No update is scaled.
fn plan_with_turns(devices: u32, values: u32) -> Plan {
    Plan {
        norm_bound: Some(1.1 * f64::from(values).sqrt()),
        max_rounds: Some(100),
        privacy: Some(Privacy::for_fleet(1e6, devices)),
        fleet: Some(Fleet {
            devices: devices.saturating_mul(20),
            per_round: devices,
            questions: 0,
        }),
        ..Plan::new(devices, devices)
    }
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let Args { devices, values, .. } = args;
    ensure!(matches!(args.database.len(), 0 | 2), "give --database twice, once for each server");
    let vector = 4 * u64::from(values);
    super::check_memory(8 * vector + 400 * u64::from(devices))?;
    let floats = ChaCha8Rng::seed_from_u64(0).random_iter().map(|x: f32| 2.0 * x - 1.0);
    let tensor = Tensor::new(&[values as usize], &Vec::from_iter(floats.take(values as usize)))?;
    let tensors = Tensors::from([("update".into(), tensor)]);

    let (deployment, folder) = (
        Deployment::new(0, None)?,
        tempfile::Builder::new().prefix("hushsum-bench").tempdir_in(&args.data)?,
    );
    let keys = deployment.public_keys();
    let plan = match args.turns {
        true => plan_with_turns(devices, values),
        false => super::plan(devices, args.following),
    };
    let task =
        plan.task(Layout::of(&tensors)?, &keys.aggregators, keys.collector, &mut rand::rng())?;
    deployment.write(folder.path(), &task)?;
    for (index, host) in Deployment::servers(&task).enumerate() {
        let path = folder.path().join(format!("{host}.toml"));
        let mut config: DocumentMut = std::fs::read_to_string(&path)?.parse()?;
        // All devices have one address.
        config["limits"]["rate"] = value(1_000_000);
        config["limits"]["connections_per_address"] = value(4096);
        if let Some((database, objects)) = args.database.get(index).zip(args.objects.as_ref()) {
            (config["database"], config["objects"]) = (value(database), value(objects));
        }
        files::write_private(&path, config.to_string().as_bytes())?;
    }
    let spinner = console.spinner("enrolling");
    let fleet = fleet(&deployment, devices, folder.path())?;
    let enrolling = Instant::now();
    let start = |config| Process::server(&folder.path().join(config), &args.kernels);
    let mut servers = [start("leader.toml")?, start("helper.toml")?];
    servers.iter_mut().try_for_each(|server| server.wait_for_listening().map(drop))?;
    let enroll_seconds = enrolling.elapsed().as_secs_f64();
    drop(spinner);

    let config = read_config(&folder.path().join("collector.toml"))?;
    let (collector, model) =
        (Collector::new(&config, &config.tasks[0])?, task.layout().publish(&tensors)?);
    let round = Round::new(1, model.digest(), 0, &[])?;
    collector.open(&round, model, u32::MAX)?;

    let connections = u64::from(args.connections).min((1 << 30) / vector).max(1) as usize;
    let load = Load {
        task: &task,
        round: &round,
        tensors: &tensors,
        kernels: args.kernels.open()?,
        connections,
    };
    let busy_before = servers.each_ref().map(Process::cpu_seconds);
    let (generating, started) = (ProcessTime::now(), Instant::now());
    load.send(&deployment.leader_url(), &fleet, &console.progress("reporting", devices.into()))?;
    let (seconds, generator_cpu) =
        (started.elapsed().as_secs_f64(), generating.elapsed().as_secs_f64());
    let aggregate = collector.close(&round)?;
    let close_seconds = started.elapsed().as_secs_f64() - seconds;
    let [leader_cpu, helper_cpu] =
        [0, 1].map(|i| Some(servers[i].cpu_seconds()? - busy_before[i]?));
    let [leader_peak, helper_peak] = servers.each_ref().map(Process::peak_bytes);
    drop(servers);

    let (mean, unit) = (aggregate.mean()?, task.units(0).map(|(_, unit)| unit).sum::<f64>());
    let noise = task.noise(devices).map_or(0.0, |noise| 15.0 * noise.sigma / f64::from(devices));
    let max_error = mean["update"]
        .values()
        .zip(tensors["update"].values())
        .map(|(found, sent)| (found - sent).abs())
        .fold(0.0, f64::max);
    ensure!(
        aggregate.devices() == devices && max_error <= noise + unit + f64::from(f32::EPSILON),
        "the mean is off by {max_error:e}"
    );

    let (mut peer, few) = (Process::sink()?, &fleet[..fleet.len().min(PEER_REPORTS)]);
    let (url, started) = (format!("http://{}", peer.wait_for_listening()?), Instant::now());
    load.send(&url, few, &console.progress("the peer", few.len() as u64))?;
    let (rate, peer_rate) =
        (f64::from(devices) / seconds, few.len() as f64 / started.elapsed().as_secs_f64());

    console.say(format_args!(
        "A round of {} with {}, over {connections} connections\n",
        count(devices, "report"),
        count(values, "value")
    ));
    console.row("enrolling", format_args!("{enroll_seconds:.1} s"));
    console.row("reporting", format_args!("{seconds:.1} s: {rate:.1} durable reports a second"));
    console.row(
        "peer",
        format_args!("{:.2} of the rate of a handler that only reads the body", rate / peer_rate),
    );
    console.row("closing", format_args!("{close_seconds:.1} s"));
    console.row("generator", format_args!("{generator_cpu:.1} s of CPU time"));
    for (name, cpu, peak) in
        [("leader", leader_cpu, leader_peak), ("helper", helper_cpu, helper_peak)]
    {
        if let Some((cpu, peak)) = cpu.zip(peak) {
            let vectors = if vector < 1 << 24 {
                String::new()
            } else {
                format!(", or {:.2} vectors", peak as f64 / vector as f64)
            };
            console.row(
                name,
                format_args!(
                    "{cpu:.1} s of CPU time; at most {} of memory{vectors}",
                    HumanBytes(peak)
                ),
            );
        }
    }
    Ok(json!({
        "devices": devices,
        "values": values,
        "connections": connections,
        "enroll_seconds": enroll_seconds,
        "seconds": seconds,
        "close_seconds": close_seconds,
        "reports_per_s": rate,
        "peer_reports_per_s": peer_rate,
        "generator_cpu_seconds": generator_cpu,
        "leader": { "cpu_seconds": leader_cpu, "peak_bytes": leader_peak },
        "helper": { "cpu_seconds": helper_cpu, "peak_bytes": helper_peak },
        "max_error": max_error,
    }))
}

/// Writes the roster. With the aggregators' secrets at hand, any bytes will do for a device's key,
/// which saves a third of the X25519.
fn fleet(deployment: &Deployment, devices: u32, folder: &Path) -> anyhow::Result<Vec<Device>> {
    let keys = Vec::from_iter(rand::rng().random_iter().take(devices as usize).map(PublicKey));
    std::fs::create_dir(folder.join("devices"))?;
    let mut roster =
        std::io::BufWriter::new(std::fs::File::create(folder.join("devices/roster.txt"))?);
    keys.iter().try_for_each(|key| writeln!(roster, "{}", hex::encode(key.0)))?;
    roster.flush()?;
    let device = |key: &PublicKey| {
        let pairs =
            deployment.keys[..2].iter().map(|own| Ok((own.public(), own.pair_with_device(key)?)));
        Ok(Device::new(Credentials::new(
            DeviceId::of(key),
            &pairs.collect::<anyhow::Result<Vec<_>>>()?,
        )?))
    };
    keys.par_iter().map(device).collect()
}
