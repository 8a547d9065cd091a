//! A board as a child process. Its standard input and output are its serial port, with packets
//! framed as in RFC 1055, and its standard error is its console.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread;

use anyhow::Context;

const END: u8 = 0xc0;
const ESCAPE: u8 = 0xdb;
const ESCAPED_END: u8 = 0xdc;
const ESCAPED_ESCAPE: u8 = 0xdd;

pub enum Event {
    Packet(Vec<u8>),
    Trained(Trained),
    Said(String),
    Stopped,
}

/// What the example firmware reveals on its console, so that the sum can be checked.
pub struct Trained {
    pub round: u32,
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
        thread::spawn(move || {
            let packets = BufReader::new(serial).split(END).map_while(Result::ok);
            for packet in packets.filter(|packet| !packet.is_empty()) {
                _ = sender.send((index, Event::Packet(unescape(&packet))));
            }
        });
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

    pub fn send(&mut self, packet: &[u8]) -> anyhow::Result<()> {
        let escaped = packet.iter().flat_map(|&byte| match byte {
            END => vec![ESCAPE, ESCAPED_END],
            ESCAPE => vec![ESCAPE, ESCAPED_ESCAPE],
            _ => vec![byte],
        });
        let framed: Vec<_> = [END].into_iter().chain(escaped).chain([END]).collect();
        Ok(self.child.stdin.as_mut().context("no pipe")?.write_all(&framed)?)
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

fn unescape(escaped: &[u8]) -> Vec<u8> {
    let mut bytes = escaped.iter().copied();
    let next = || match bytes.next()? {
        ESCAPE => bytes.next().map(|byte| if byte == ESCAPED_END { END } else { ESCAPE }),
        byte => Some(byte),
    };
    std::iter::from_fn(next).collect()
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
