//! A board as a child process. Its standard input and output are its serial port, and its standard
//! error is its console.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread;

use anyhow::Context;

/// What ends a packet in SLIP.
pub const END: u8 = 0xc0;

pub enum Event {
    /// From the board and from the relay, both still escaped.
    Packet(Vec<u8>),
    Answer(Vec<u8>),
    Trained(Trained),
    Said(String),
    Stopped,
}

/// What the example firmware reveals on its console, so that the sum can be checked.
pub struct Trained {
    /// The round that it has trained in.
    pub round: u32,
    /// 0 for the last model, which it has only fetched.
    pub weight: u32,
    pub values: Vec<f32>,
}

pub struct Device {
    index: usize,
    folder: PathBuf,
    events: Sender<(usize, Event)>,
    /// Until this is dropped, the child is meant to run.
    power: Option<Arc<()>>,
    child: Child,
}

impl Device {
    pub fn boot(
        index: usize,
        folder: PathBuf,
        events: Sender<(usize, Event)>,
    ) -> anyhow::Result<Self> {
        let mut command = Command::new(std::path::absolute(folder.join("boot"))?);
        command
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| folder.display().to_string())?;
        let (serial, console) = child.stdout.take().zip(child.stderr.take()).context("no pipes")?;

        let (sender, power) = (events.clone(), Arc::new(()));
        listen(serial, index, sender, Event::Packet);
        let (sender, has_power) = (events.clone(), Arc::downgrade(&power));
        thread::spawn(move || {
            for line in BufReader::new(console).lines().map_while(Result::ok) {
                _ = sender.send((index, trained(&line).map_or(Event::Said(line), Event::Trained)));
            }
            if has_power.upgrade().is_some() {
                _ = sender.send((index, Event::Stopped));
            }
        });
        Ok(Self { index, folder, events, power: Some(power), child })
    }

    pub fn name(&self) -> String {
        self.folder.display().to_string()
    }

    pub fn reboot(&mut self) -> anyhow::Result<()> {
        self.cut_power();
        *self = Self::boot(self.index, self.folder.clone(), self.events.clone())?;
        Ok(())
    }

    pub fn send(&mut self, escaped: &[u8]) -> anyhow::Result<()> {
        Ok(self
            .child
            .stdin
            .as_mut()
            .context("no pipe")?
            .write_all(&[&[END], escaped, &[END]].concat())?)
    }

    fn cut_power(&mut self) {
        self.power = None;
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.cut_power();
    }
}

/// Makes an `event` of each packet on a `line`.
pub fn listen(
    line: impl Read + Send + 'static,
    index: usize,
    events: Sender<(usize, Event)>,
    event: fn(Vec<u8>) -> Event,
) {
    thread::spawn(move || {
        let packets = BufReader::new(line).split(END).map_while(Result::ok);
        packets
            .filter(|packet| !packet.is_empty())
            .try_for_each(|packet| events.send((index, event(packet))).ok())
    });
}

fn trained(line: &str) -> Option<Trained> {
    let bytes = hex::decode(line.strip_prefix("trained ")?).ok()?;
    let mut words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    Some(Trained {
        round: words.next()?,
        weight: words.next()?,
        values: words.map(f32::from_bits).collect(),
    })
}
