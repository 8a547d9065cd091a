//! The `hushsum` command, run as its users run it.

mod checkpoints;
mod compact;
mod compute;
mod conformance;
mod faithful;
mod frozen;
mod harmless;
mod hosts;
mod infer;
mod inspect;
mod paillier;
#[path = "../common/ports.rs"]
mod ports;
mod provision;
mod round;
mod safeguards;
mod shares;
mod tasks;

use std::process::{Command, Output};

use hushsum::tensor::{DType, Tensor, TensorFile, Tensors, UNNAMED};
use hushsum_core::dtype::Value as Number;
use serde_json::Value;
use tempfile::TempDir;

/// A folder to run the command in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write<const N: usize>(&self, file: &str, tensors: [(&str, Tensor); N]) -> &Self {
        let tensors = Tensors::from(tensors.map(|(name, tensor)| (name.into(), tensor)));
        TensorFile::from(tensors).write(self.0.path().join(file)).unwrap();
        self
    }

    fn read(&self, file: &str) -> TensorFile {
        TensorFile::read(self.0.path().join(file)).unwrap()
    }

    fn values(&self, file: &str) -> Vec<f64> {
        self.read(file).tensors.values().flat_map(Tensor::values).collect()
    }

    fn path(&self, file: &str) -> std::path::PathBuf {
        self.0.path().join(file)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hushsum"));
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
    }

    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    fn json(&self, line: &str) -> Value {
        let output = self.run(&format!("{line} --json"));
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The command fails with a message that has all of `parts`, and leaves no file behind.
    fn refuses(&self, line: &str, parts: &[&str]) {
        let files = || self.0.path().read_dir().unwrap().count();
        let (before, output) = (files(), self.run(line));
        let message = text(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{line}: {:?} {message}",
            output.status
        );
        assert!(parts.iter().all(|part| message.contains(part)), "{line}: {message}");
        assert_eq!(files(), before, "{line}");
    }
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

fn vector<V: Number>(values: &[V]) -> Tensor {
    Tensor::new(&[values.len()], values).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn matrix<const N: usize>(rows: &[[f32; N]]) -> Tensor {
    Tensor::new(&[rows.len(), N], rows.as_flattened()).unwrap()
}

const X: [[f32; 3]; 3] =
    [[0.9039, 0.6291, 1.0795], [0.1586, 2.1939, -0.49], [-0.1909, -0.7503, 1.9355]];

/// A folder with `X` in x.npy, and its transpose in xt.npy.
fn with_x() -> Folder {
    let (folder, transposed) = (Folder::new(), [0, 1, 2].map(|column| X.map(|row| row[column])));
    folder
        .write("x.npy", [(UNNAMED, matrix(&X))])
        .write("xt.npy", [(UNNAMED, matrix(&transposed))]);
    folder
}

#[track_caller]
fn assert_is_x_times_its_transpose(values: &[f64]) {
    let expected = [2.3781, 0.9946, 1.4448, 0.9946, 5.0785, -2.6248, 1.4448, -2.6248, 4.3456];
    let close =
        values.iter().zip(expected).all(|(value, expected)| (value - expected).abs() < 5e-4);
    assert!(values.len() == 9 && close, "{values:?}");
}

#[test]
fn every_command_has_an_example() {
    let listed = |command: &str| {
        let help = text(&Folder::new().run(&format!("{command} --help")).stdout).to_owned();
        let section =
            help.split("\n\n").find(|section| section.starts_with("Commands:")).unwrap_or("");
        let names = section.split("\n  ").skip(1).filter_map(|line| line.split_once("  "));
        let names = names.filter(|(name, _)| !["", "help"].contains(name));
        Vec::from_iter(names.map(|(name, _)| format!("{command} {name}").trim().to_owned()))
    };
    let commands = ["", "bench", "paillier", "task"].map(listed).concat();
    assert!(commands.len() >= 35);
    for command in commands.iter().map(String::as_str).chain([""]) {
        let help = Folder::new().run(&format!("{command} --help")).stdout;
        assert!(
            text(&help).contains(&format!("Example:\n  hushsum {command}"))
                && text(&help).contains("--json")
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_an_option() {
    let folder = Folder::new();
    let script = text(&folder.run("completions bash").stdout).to_owned();
    let ask = "COMP_WORDS=(hushsum task new --max-d) COMP_CWORD=3; _hushsum hushsum --max-d new; echo $COMPREPLY";
    std::fs::write(folder.path("ask.sh"), script + ask).unwrap();
    let answer = Command::new("bash").arg(folder.path("ask.sh")).output().unwrap();
    assert_eq!(text(&answer.stdout), "--max-devices\n");
}

#[cfg(unix)]
fn is_private(path: &std::path::Path) -> bool {
    std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions()) & 0o077 == 0
}
