//! The test vectors of `docs/conformance.md`, and this implementation's answers to them.

// The tests of `hushsum-core` include `device`, `forms`, `patch`, `radio` and `shares`, so those use nothing else here.

mod arithmetic;
mod device;
mod forms;
mod norm;
mod paillier;
mod parties;
mod patch;
mod primitives;
mod radio;
mod servers;
mod shares;
mod transports;

use hushsum_core::mask::Cipher;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::forms::{Outcome, Refusal, name_of};
use crate::kernel::{GpuError, Kernels};
use crate::round;

/// One test vector.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the schema describes them")]
pub struct Case {
    #[serde(skip)]
    pub operation: &'static str,
    pub id: String,
    pub comment: String,
    pub input: Value,
    #[serde(flatten)]
    pub expected: Answer,
}

/// What an implementation makes of a case. As JSON, it is a line of the line protocol.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// The result.
    Output(Value),
    /// The name of a refusal.
    Error(String),
    /// It has no such operation.
    Unsupported(bool),
}

/// What does the bulk arithmetic.
#[derive(Clone, Copy)]
pub enum Engine<'a> {
    /// `hushsum-core`, as a device has it. The servers' steps, which it lacks, use any kernels.
    Core,
    /// These kernels.
    Kernels(&'a Kernels),
}

struct Operation {
    name: &'static str,
    run: fn(&Value, Engine<'_>) -> Outcome,
    uses_kernels: bool,
}

macro_rules! operations {
    ($($name:literal => $run:expr $(, $kernels:ident)?;)*) => {
        const OPERATIONS: &[Operation] = &[$(Operation {
            name: $name,
            run: |input, _engine| {
                let input = Deserialize::deserialize(input).map_err(Refusal::bad_case)?;
                $run(input $(, operations!(@$kernels _engine))?)
            },
            uses_kernels: !stringify!($($kernels)?).is_empty(),
        }),*];
    };
    (@kernels $engine:ident) => { $engine };
}

operations! {
    "chacha20" => primitives::chacha20;
    "poly1305" => primitives::poly1305;
    "hkdf" => primitives::hkdf;
    "x25519" => primitives::x25519;
    "ring" => arithmetic::ring, kernels;
    "matmul" => arithmetic::matmul, kernels;
    "mask" => |case, engine| arithmetic::mask(Cipher::ChaCha20, case, engine), kernels;
    "aes-mask" => |case, engine| arithmetic::mask(Cipher::Aes, case, engine), kernels;
    "encode" => arithmetic::encode, kernels;
    "fixed" => shares::fixed;
    "unfixed" => shares::unfixed;
    "share" => shares::share;
    "keys" => device::keys;
    "report-keys" => device::report_keys;
    "layout" => servers::layout;
    "task" => device::task;
    "task-file" => servers::task_file;
    "round" => device::round;
    "report" => device::report;
    "aes-report" => |case| device::report_under(Cipher::Aes, case);
    "poll" => device::poll;
    "fetch" => device::fetch;
    "upload" => device::upload;
    "radio-poll" => radio::poll;
    "radio-fetch" => radio::fetch;
    "radio-upload" => radio::upload;
    "request" => device::request;
    "patches" => patch::find;
    "patch" => patch::apply;
    "message" => servers::message;
    "lead" => servers::lead, kernels;
    "release" => servers::release, kernels;
    "collect" => servers::collect;
    "judge" => servers::judge;
    "open" => servers::open_round;
    "worker" => paillier::worker;
    "pack" => paillier::pack;
    "project" => norm::project, kernels;
    "verdict" => norm::verdict, kernels;
    "follow" => norm::follow;
    "slip" => transports::slip;
    "parts" => transports::parts;
    "roster" => transports::roster;
    "product" => shares::product;
    "division" => shares::division;
    "orders" => parties::orders;
    "joint" => parties::joint, kernels;
    "record" => parties::record;
}

/// Every vector that this build was made with.
pub fn cases() -> Vec<Case> {
    let of = |operation: &Operation| {
        let text = hushsum_vectors::of(operation.name).expect("each operation has vectors");
        parse(text).expect("the tests read them")
    };
    OPERATIONS.iter().flat_map(of).collect()
}

/// The vectors in the text of one file.
pub fn parse(text: &str) -> serde_json::Result<Vec<Case>> {
    #[derive(Deserialize)]
    struct File {
        operation: String,
        cases: Vec<Case>,
    }
    let File { operation, cases } = serde_json::from_str(text)?;
    let known = OPERATIONS.iter().find(|known| known.name == operation);
    let unknown = || serde::de::Error::custom(format_args!("there is no operation {operation:?}"));
    let operation = known.ok_or_else(unknown)?.name;
    Ok(cases.into_iter().map(|case| Case { operation, ..case }).collect())
}

impl Case {
    /// Whether its answer depends on the kernels.
    pub fn uses_kernels(&self) -> bool {
        self.find().is_some_and(|operation| operation.uses_kernels)
    }

    /// This implementation's answer.
    pub fn answer(&self, engine: Engine<'_>) -> Answer {
        match self.find().map(|operation| (operation.run)(&self.input, engine)) {
            Some(Ok(output)) => Answer::Output(output),
            Some(Err(refusal)) => Answer::Error(refusal.0),
            None => Answer::Unsupported(true),
        }
    }

    fn find(&self) -> Option<&'static Operation> {
        OPERATIONS.iter().find(|operation| operation.name == self.operation)
    }
}

impl Engine<'_> {
    fn with_kernels<T>(self, work: impl FnOnce(&Kernels) -> T) -> T {
        match self {
            Self::Core => work(&Kernels::default()),
            Self::Kernels(kernels) => work(kernels),
        }
    }
}

impl From<round::Error> for Refusal {
    fn from(error: round::Error) -> Self {
        match error {
            round::Error::Protocol(error) => error.into(),
            round::Error::Paillier(error) => Self(name_of(error)),
            round::Error::Gpu(error) => error.into(),
            round::Error::OutOfReach => hushsum_core::Error::Overflow.into(),
            other => Self(name_of(other)),
        }
    }
}

impl From<GpuError> for Refusal {
    fn from(error: GpuError) -> Self {
        Self(error.to_string())
    }
}
