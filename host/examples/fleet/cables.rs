//! Bad cables between the boards and `hushsum relay`.

use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};

use anyhow::bail;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::device::{self, Device, END, Event, Trained};

const LOSS: f64 = 0.1;

/// What a frame starts with, unless it ends a burst.
const FRAME: u8 = 0x24;

/// The first device loses power at this frame of its second report.
const POWER_CUT: u32 = 14;

/// Boots the device in each folder, and carries packets until one fails. What a device has trained
/// goes to `updates`, with its number.
pub fn carry(
    folders: &[PathBuf],
    relay: &str,
    updates: &Sender<(usize, Trained)>,
) -> anyhow::Result<()> {
    let ((sender, events), mut devices) = (mpsc::channel(), Vec::new());
    for (index, folder) in folders.iter().enumerate() {
        let line = TcpStream::connect(relay)?;
        line.set_nodelay(true)?;
        device::listen(line.try_clone()?, index, sender.clone(), Event::Answer);
        devices.push((Device::boot(index, folder.clone(), sender.clone())?, line));
    }
    let (rng, mut frames_left, mut has_cut) = (&mut ChaCha8Rng::seed_from_u64(2), None, false);
    for (index, event) in events {
        let (device, line) = &mut devices[index];

        if let (0, Event::Packet(packet), Some(left)) = (index, &event, frames_left) {
            frames_left = Some(left - u32::from(packet[0] == FRAME));
        }
        match event {
            _ if frames_left == Some(0) => {
                println!("       ({} loses power in mid-report)", device.name());
                (frames_left, has_cut) = (None, true);
                device.reboot()?;
            }
            Event::Packet(_) | Event::Answer(_) if rng.random_bool(LOSS) => (),
            Event::Packet(packet) => line.write_all(&[&packet[..], &[END]].concat())?,
            Event::Answer(answer) => device.send(&answer)?,
            Event::Trained(trained) => {
                if index == 0 && trained.round >= 2 && !has_cut {
                    frames_left = Some(POWER_CUT);
                }
                updates.send((index, trained))?;
            }
            Event::Said(text) => println!("       ({}: {text})", device.name()),
            Event::Stopped => bail!("{} has stopped", device.name()),
        }
    }
    Ok(())
}
