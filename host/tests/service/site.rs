//! A deployment from `hushsum init`, in a temporary folder.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output};
use std::time::{Duration, Instant};

use hushsum::round::{Device, Error as RoundError, Published, Round, Task, Update};
use hushsum::service::{
    Collector, DeviceClient, Error, LeaderLink, Receipt, Work, read_config, read_task,
};
use hushsum::tensor::{Tensor, TensorFile, Tensors};
use hushsum::workflow::Submission;
use hushsum_core::keys::Credentials;
use serde_json::Value;
use tempfile::TempDir;

use crate::ports::Ports;

/// Only so that a test which hangs ends.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// It is killed when this is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }

    pub fn wait(&mut self) -> ExitStatus {
        until(|| self.0.try_wait().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[track_caller]
pub fn until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = ready() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Site {
    folder: TempDir,
    pub port: u16,
    pub task: Task,
    _ports: Ports,
}

impl Site {
    /// For a model of `values` zeros, with further `options` of `init`.
    pub fn new(values: usize, options: &str) -> Self {
        Self::with_model(vector(vec![0.0; values]), &format!("--clip 1 {options}"))
    }

    pub fn with_model(model: Tensors, options: &str) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        TensorFile::from(model).write(file.path()).unwrap();
        Self::init(&format!("--model {} {options}", file.path().display()))
    }

    pub fn init(options: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut init = Command::new(env!("CARGO_BIN_EXE_hushsum"));
        let ports = Ports::reserve();
        let line = format!("init . --port {} --json {options}", ports.first);
        json(&init.args(line.split_whitespace()).current_dir(&folder).output().unwrap());
        let task = read_task(&folder.path().join("task.bin")).unwrap();
        let site = Self { port: ports.first, task, folder, _ports: ports };
        site.edit("leader.toml", "poll = \"1s\"", "poll = 0");
        if let Ok(server) = std::env::var("HUSHSUM_DATABASE") {
            site.use_databases(&server, &std::env::var("HUSHSUM_OBJECTS").unwrap());
        }
        site
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(file), text).unwrap();
    }

    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        assert!(self.text(file).contains(old));
        self.write(file, self.text(file).replacen(old, new, 1));
    }

    /// Adds a table to the leader's config.
    pub fn configure(&self, table: &str) {
        self.edit("leader.toml", "[[task]]", &format!("{table}\n[[task]]"));
    }

    /// Gives `host` a roster of its own, with only the first `devices`.
    pub fn shorten_roster(&self, host: &str, devices: usize) {
        let roster = self.text("devices/roster.txt");
        self.write(
            &format!("{host}.txt"),
            Vec::from_iter(roster.lines().take(1 + devices)).join("\n"),
        );
        self.edit(&format!("{host}.toml"), "devices/roster.txt", &format!("{host}.txt"));
    }

    /// Ports that nothing listens on. A `Rig` takes all but the first.
    pub fn spare_ports(&self) -> [u16; 2] {
        [self.port + 6, self.port + 7]
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port + 2)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hushsum"));
        command.args(line.split_whitespace()).current_dir(&self.folder);
        command
            .env("HUSHSUM_LEADER", self.url())
            .env("HUSHSUM_TASK", "task.bin")
            .env("HUSHSUM_KEYS", keys_file(0));
        command
    }

    pub fn json(&self, line: &str) -> Value {
        json(&self.command(line).arg("--json").output().unwrap())
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        let Output { status, stderr, .. } = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&stderr);
        assert!(
            matches!(status.code(), Some(1 | 2)) && message.contains(cause),
            "{line}: {message}"
        );
    }

    /// What it prints is added to `NAME.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path(&format!("{name}.log")))
            .unwrap();
        Process(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub fn launch(&self, host: &str) -> Process {
        self.spawn(host, &mut self.command(&format!("serve {host}.toml --json")))
    }

    /// Returns once it listens.
    pub fn serve(&self, host: &str) -> Process {
        // The port that it opens last.
        let place = ["leader", "helper", "dealer"].iter().position(|&name| name == host);
        let (mut server, last) = (self.launch(host), self.port + 3 + place.unwrap_or(0) as u16);
        until(|| {
            assert_eq!(server.0.try_wait().unwrap(), None, "{}", self.text(&format!("{host}.log")));
            TcpStream::connect(("127.0.0.1", last)).ok()
        });
        server
    }

    pub fn servers(&self) -> [Process; 2] {
        ["leader", "helper"].map(|host| self.serve(host))
    }

    pub fn train(&self, options: &str) -> Process {
        self.spawn(
            "train",
            &mut self.command(&format!("train collector.toml --model model.safetensors {options}")),
        )
    }

    /// Waits for a training, and returns its model.
    #[track_caller]
    pub fn trained(&self, mut training: Process) -> Tensors {
        assert!(training.wait().success(), "{}", self.text("train.log"));
        TensorFile::read(self.path("run/model.safetensors")).unwrap().tensors
    }

    pub fn collector(&self) -> Collector {
        let config = read_config(&self.path("collector.toml")).unwrap();
        Collector::new(&config, &config.tasks[0]).unwrap()
    }

    /// Each round has another model.
    pub fn model(&self, number: u32) -> Published {
        self.task.layout().publish(&vector(vec![number as f32; self.values()])).unwrap()
    }

    pub fn open(&self, number: u32) -> Round {
        let round = Round::new(number, self.model(number).digest(), 0, &[]).unwrap();
        self.collector().open(&round, self.model(number), 600).unwrap();
        round
    }

    /// The devices in the round's sum.
    pub fn close(&self, round: &Round) -> Result<Vec<usize>, Error> {
        Ok(ones(&self.collector().close(round)?.sum()?))
    }

    pub fn keys(&self, device: usize) -> Credentials {
        Credentials::from_bytes(&fs::read(self.path(&keys_file(device))).unwrap()).unwrap()
    }

    pub fn client(&self, device: usize) -> DeviceClient {
        let leader = LeaderLink::new(&self.url(), None).unwrap();
        let mut client = DeviceClient::new(leader, self.keys(device), self.task.layout().clone());
        client.patience = PATIENCE;
        client
    }

    pub fn one_hot(&self, place: usize) -> Tensors {
        vector(Vec::from_iter((0..self.values()).map(|i| f32::from(i == place))))
    }

    pub fn submit(&self, device: usize, round: &Round) -> Result<Receipt, Error> {
        self.client(device).submit(
            &self.task,
            round,
            &Update::new(round.model(), &self.one_hot(device)),
        )
    }

    /// Through `fetch` and `submit`, with further `options` of that. Returns its answer.
    #[track_caller]
    pub fn take_part(&self, device: usize, delta: Tensors, options: &str) -> Value {
        let keys = keys_file(device);
        self.json(&format!("fetch --wait --keys {keys}"));
        self.write_tensors("delta.safetensors", delta);
        self.json(&format!(
            "submit delta.safetensors --is-delta --base base.safetensors --keys {keys} {options}"
        ))
    }

    /// Has each of the first so many `devices` `answer` every round, until the training is over. Returns the last model.
    pub fn answer_all(
        &self,
        devices: usize,
        answer: impl Fn(usize, &Work) -> Submission + Sync,
    ) -> Tensors {
        let take_part = |device| {
            let client = self.client(device);
            while let Some(work) = client.fetch(PATIENCE).unwrap() {
                client.report(&answer(device, &work)).unwrap();
            }
        };
        std::thread::scope(|scope| {
            (0..devices).for_each(|device| _ = scope.spawn(move || take_part(device)))
        });
        self.client(0).latest().unwrap().unwrap().model
    }

    pub fn write_tensors(&self, file: &str, tensors: Tensors) {
        TensorFile::from(tensors).write(self.path(file)).unwrap();
    }

    #[track_caller]
    pub fn wait_for(&self, log: &str, text: &str) {
        until(|| self.text(&format!("{log}.log")).contains(text).then_some(()));
    }

    /// What an aggregator says of the first task.
    pub fn status(&self, host: &str) -> Value {
        self.json(&format!("status {host}.toml"))["tasks"][0]["aggregators"][0].take()
    }

    /// A fresh report, in segments of 128 bytes.
    pub fn report(&self, device: usize, round: &Round, clock: u64) -> Result<Vec<u8>, RoundError> {
        let tensors = self.one_hot(device);
        let mut update = Update::new(round.model(), &tensors);
        (update.options.segment_size, update.options.clock) = (128, clock);
        Ok(Device::new(self.keys(device))
            .report(&self.task, round, &update, &Default::default(), &mut rand::rng())?
            .bytes)
    }

    fn values(&self) -> usize {
        self.task.layout().values() as usize
    }
}

pub fn keys_file(device: usize) -> String {
    format!("devices/device-{:04}.keys", device + 1)
}

pub fn vector(values: Vec<f32>) -> Tensors {
    Tensors::from([("w".into(), Tensor::new(&[values.len()], &values).unwrap())])
}

/// The places of the 1s. All else must be 0.
#[track_caller]
pub fn ones(sum: &Tensors) -> Vec<usize> {
    assert!(sum["w"].values().all(|value| value == 0.0 || value == 1.0));
    sum["w"]
        .values()
        .enumerate()
        .filter(|(_, value)| *value == 1.0)
        .map(|(place, _)| place)
        .collect()
}

/// The protocol's name for a server's refusal.
#[track_caller]
pub fn code<T: std::fmt::Debug>(outcome: Result<T, Error>) -> String {
    match outcome {
        Err(Error::Refused { code, .. }) => code,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
pub fn json(output: &Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
