//! `hushsum relay`

use std::io::{self, ErrorKind, Read};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use hushsum::config::parse_listen;
use hushsum::service::Relay;
use hushsum_console::Console;
use serde_json::Value;
use serial2::SerialPort;

use super::device::LeaderArgs;

/// Carry the packets of firmware between a serial port or TCP and the leader
///
/// Packets are framed as in RFC 1055 (SLIP). A relay has no keys, and runs until it is stopped.
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("lines").args(["serial", "listen"]).required(true).multiple(true),
    after_help = "Example:\n  hushsum relay --serial /dev/ttyUSB0 --leader http://127.0.0.1:7402"
)]
pub struct Args {
    /// A serial port, which is opened again whenever it is lost; give it once for each
    #[arg(long, value_name = "PORT")]
    serial: Vec<PathBuf>,
    /// Its bits a second, with 8 data bits, no parity and 1 stop bit
    #[arg(long, value_name = "RATE", default_value = "115200")]
    baud: u32,
    /// Take TCP connections at this IP:PORT, or at this port on loopback
    #[arg(long, value_name = "ADDRESS", value_parser = parse_listen)]
    listen: Option<SocketAddr>,
    /// Also log each packet that the leader ignores
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    leader: LeaderArgs,
}

pub fn run(args: Args, console: &Console) -> anyhow::Result<Value> {
    super::log::start(console, args.verbose);
    let relay = &Relay::new(args.leader.link()?);
    let ports = args.serial.iter().map(|path| {
        Ok((path, SerialPort::open(path, args.baud).with_context(|| path.display().to_string())?))
    });
    let ports = ports.collect::<anyhow::Result<Vec<_>>>()?;
    let bind =
        |address| TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"));
    let listener = args.listen.map(bind).transpose()?;
    let address = listener.as_ref().map(TcpListener::local_addr).transpose()?;
    tracing::info!(tcp = address.map(tracing::field::display), serial = ports.len(), "listening");

    thread::scope(|scope| {
        for (path, port) in ports {
            scope.spawn(move || keep_open(relay, path, port, args.baud));
        }
        listener.iter().for_each(|listener| relay.listen(listener));
    });
    Ok(Value::Object(Default::default()))
}

fn keep_open(relay: &Relay, path: &Path, mut port: SerialPort, baud: u32) {
    loop {
        let cause = relay.carry(Patient(&port), &port).err().map(tracing::field::display);
        tracing::warn!(port = ?path, cause, "the port is lost");
        // While it is held, the system would give the board another name when it returns.
        drop(port);
        port = loop {
            thread::sleep(Duration::from_millis(500));
            if let Ok(port) = SerialPort::open(path, baud) {
                break port;
            }
        };
        tracing::info!(port = ?path, "the port is back");
    }
}

/// A serial port on which silence is no error.
struct Patient<'a>(&'a SerialPort);

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => ErrorKind::Interrupted.into(),
            _ => error,
        })
    }
}
