//! What the commands that compute on shares have in common.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use hushsum::config::parse_listen;
use hushsum::mpc::{Network, Traffic};
use hushsum::service::session::Member;
use hushsum_console::Console;
use indicatif::HumanCount;

/// How a host finds its place in a session.
#[derive(clap::Args)]
pub struct HostArgs {
    /// The session's TOML file, which is the same on every host
    #[arg(value_name = "CONFIG")]
    pub config: PathBuf,
    /// This host's private key, from `hushsum keygen`
    #[arg(long, value_name = "FILE")]
    pub identity: PathBuf,
    /// Listen here, such as 0.0.0.0:7400, and not at this host's address in CONFIG
    #[arg(long, value_name = "ADDRESS", value_parser = parse_listen)]
    listen: Option<SocketAddr>,
}

impl HostArgs {
    pub fn read(&self) -> hushsum::Result<Member> {
        Member::read(&self.config, &self.identity, self.listen)
    }
}

pub fn connect(
    member: &Member,
    listener: Option<TcpListener>,
    console: &Console,
) -> hushsum::Result<Network> {
    console.say(format_args!(
        "{} waits for the others, for up to {:?}",
        member.me, member.config.patience.wait
    ));
    let _spinner = console.spinner("waiting");
    member.connect(listener).inspect(|_| console.say("all hosts are connected"))
}

pub fn say_sent(console: &Console, traffic: Traffic) {
    console.row("sent", format_args!("{} bytes", HumanCount(traffic.bytes_sent)));
}
