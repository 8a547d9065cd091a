//! `hushsum conformance`

mod exec;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use hushsum::config::{parse_duration, read_text};
use hushsum::conformance::{Answer, Case, Engine, cases, parse};
use hushsum::kernel::{Backend, Isa, Kernels, Options};
use hushsum_console::{Console, count};
use serde::Serialize;
use serde_json::{Value, json};

use self::exec::Other;

/// How many failures of one runner are described.
const SHOWN: usize = 10;

/// Run the protocol's test vectors, on this machine or on another implementation
///
/// Without --exec they run on the device's code, on each instruction set of this CPU, and on the GPU
/// if there is one.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hushsum conformance\n  hushsum conformance --exec 'python -m reference'"
)]
pub struct Args {
    /// Test this shell command, which speaks the line protocol of docs/conformance.md
    #[arg(long, value_name = "CMD")]
    exec: Option<String>,
    /// Let it pass although it does not support some cases
    #[arg(long, requires = "exec")]
    partial: bool,
    /// How long it may take for one case
    #[arg(long, value_name = "TIME", default_value = "60s", requires = "exec", value_parser = parse_duration)]
    timeout: Duration,
    /// Fail if there is no GPU
    #[arg(long, conflicts_with = "exec")]
    gpu: bool,
    /// Run only these operations
    #[arg(long, value_name = "OPERATION,..", value_delimiter = ',')]
    only: Vec<String>,
    /// Run the vectors in this folder, in place of those that are built in
    #[arg(long, value_name = "DIR")]
    vectors: Option<PathBuf>,
}

#[derive(Serialize)]
struct Tally {
    runner: String,
    passed: u64,
    #[serde(rename = "failed_cases")]
    failed: Vec<String>,
    unsupported: u64,
    /// The operations of those.
    lacking: BTreeSet<&'static str>,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    let cases = args.cases()?;
    let invalid = cases.iter().filter(|case| matches!(case.expected, Answer::Error(_))).count();
    console.say(format_args!("{}, of which {invalid} must be refused", count(cases.len(), "case")));
    let tallies = match &args.exec {
        Some(command) => {
            let mut other = Other::start(command, args.timeout)?;
            vec![tally(command, cases.iter(), console, |case| other.ask(case))?]
        }
        None => here(&cases, args.gpu, console)?,
    };
    let rows = tallies.iter().map(|Tally { runner, passed, failed, unsupported, .. }| {
        [runner.clone(), passed.to_string(), failed.len().to_string(), unsupported.to_string()]
    });
    console.table(["runner", "passed", "failed", "unsupported"], rows);

    for Tally { runner, passed, failed, lacking, .. } in &tallies {
        ensure!(
            failed.is_empty(),
            "{runner} failed {}, first {}",
            count(failed.len(), "case"),
            failed[0]
        );
        let lacking = Vec::from_iter(lacking.iter().copied()).join(", ");
        ensure!(
            lacking.is_empty() || args.partial,
            "{runner} lacks some of {lacking}; --partial allows that"
        );
        ensure!(*passed != 0, "{runner} supports no case");
    }
    Ok(json!({ "cases": cases.len(), "invalid": invalid, "runners": tallies }))
}

impl Args {
    fn cases(&self) -> anyhow::Result<Vec<Case>> {
        let mut cases = self.vectors.as_deref().map_or_else(|| Ok(cases()), read_folder)?;
        let known = BTreeSet::from_iter(cases.iter().map(|case| case.operation));
        if let Some(unknown) = self.only.iter().find(|name| !known.contains(name.as_str())) {
            anyhow::bail!(
                "there is no operation {unknown:?}; there are {}",
                Vec::from_iter(known).join(", ")
            );
        }
        cases.retain(|case| {
            self.only.is_empty() || self.only.iter().any(|name| name == case.operation)
        });
        Ok(cases)
    }
}

fn read_folder(folder: &Path) -> anyhow::Result<Vec<Case>> {
    let paths = || folder.read_dir()?.map(|entry| Ok(entry?.path())).collect();
    let paths: std::io::Result<BTreeSet<_>> = paths();
    let mut cases = Vec::new();
    for path in paths.with_context(|| folder.display().to_string())? {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            let read = || anyhow::Ok(parse(&read_text(&path)?)?);
            cases.extend(read().with_context(|| path.display().to_string())?);
        }
    }
    ensure!(!cases.is_empty(), "{}: no .json file here has a case", folder.display());
    Ok(cases)
}

fn here(cases: &[Case], needs_gpu: bool, console: &Console) -> anyhow::Result<Vec<Tally>> {
    let mut tallies =
        vec![tally("core", cases.iter(), console, |case| Ok(case.answer(Engine::Core)))?];
    let bulk = || cases.iter().filter(|case| case.uses_kernels());
    if bulk().next().is_none() {
        ensure!(!needs_gpu, "--gpu: none of these operations runs on a GPU");
        return Ok(tallies);
    }
    let open = |backend, isa| Kernels::new(Options { backend, isa, ..Options::default() });
    let mut backends = Vec::new();
    for isa in Isa::available() {
        backends.push((format!("cpu: {isa}"), open(Backend::Cpu, Some(isa))?));
    }
    match open(Backend::Gpu, None) {
        Ok(gpu) => backends.push((format!("gpu: {}", gpu.gpu_name().unwrap_or_default()), gpu)),
        Err(error) if needs_gpu => return Err(error).context("--gpu"),
        Err(error) => console.warn(format_args!("the GPU kernels were not run: {error}")),
    }
    for (name, kernels) in &backends {
        tallies
            .push(tally(name, bulk(), console, |case| Ok(case.answer(Engine::Kernels(kernels))))?);
    }
    Ok(tallies)
}

fn tally<'a>(
    runner: &str,
    cases: impl Iterator<Item = &'a Case>,
    console: &Console,
    mut answer: impl FnMut(&Case) -> anyhow::Result<Answer>,
) -> anyhow::Result<Tally> {
    let (failed, lacking) = Default::default();
    let mut tally = Tally { runner: runner.into(), passed: 0, failed, unsupported: 0, lacking };
    let _spinner = console.spinner("testing");
    for case in cases {
        match answer(case).with_context(|| format!("case {}", case.id))? {
            right if right == case.expected => tally.passed += 1,
            Answer::Unsupported(_) => {
                tally.unsupported += 1;
                tally.lacking.insert(case.operation);
            }
            wrong => {
                if tally.failed.len() < SHOWN {
                    console.warn(format_args!(
                        "{runner}: {} ({}): {}",
                        case.id,
                        case.comment,
                        difference(&case.expected, &wrong)
                    ));
                }
                tally.failed.push(case.id.clone());
            }
        }
    }
    Ok(tally)
}

fn difference(expected: &Answer, found: &Answer) -> String {
    let short = |value: Value| format!("{:.200}", value.to_string());
    if let (Answer::Output(Value::Object(expected)), Answer::Output(found)) = (expected, found)
        && let Some((name, value)) =
            expected.iter().find(|(name, value)| found.get(name) != Some(value))
    {
        return format!(
            "{name} is {}, and not {}",
            short(json!(found.get(name))),
            short(value.clone())
        );
    }
    format!("{}, and not {}", short(json!(found)), short(json!(expected)))
}
