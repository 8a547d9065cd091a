//! One attempt at a link, from either end.
//!
//! A party says who it is in the name of the application protocol, so that the listener knows
//! which key to demand. The link stands once the listener has sent an empty message.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use hushsum_engine::mpc::{Channel, Host};
use rustls::server::Acceptor;
use rustls::{AlertDescription, ClientConfig, ClientConnection, Connection, ServerConfig};

use super::channel::TlsChannel;

pub fn protocol(caller: Host) -> Vec<u8> {
    format!("hushsum/{} {caller}", hushsum_core::wire::VERSION).into()
}

/// Which side's key an error is about, if any.
pub fn wrong_key(error: &io::Error, me: Host, peer: Host) -> Option<Host> {
    match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(_) => Some(peer),
        rustls::Error::AlertReceived(AlertDescription::AccessDenied) => Some(me),
        _ => None,
    }
}

/// To the first of a name's addresses that answers.
pub fn connect(address: &str, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    outcome
}

pub fn dial(
    address: &str,
    config: &Arc<ClientConfig>,
    timeout: Duration,
) -> io::Result<TlsChannel> {
    let socket = prepare(connect(address, timeout)?, timeout)?;
    let tls = ClientConnection::new(config.clone(), socket.peer_addr()?.ip().into());
    let channel = complete(socket, tls.map_err(io::Error::other)?.into())?;
    channel.receive()?;
    channel.set_timeouts(None).map(|()| channel)
}

/// Fails if the caller claims to be none of `callers`, and else tells how its handshake went.
pub fn answer(
    socket: TcpStream,
    callers: &BTreeMap<Host, Arc<ServerConfig>>,
    timeout: Duration,
) -> io::Result<(Host, io::Result<TlsChannel>)> {
    let (mut socket, mut acceptor) = (prepare(socket, timeout)?, Acceptor::default());
    let accepted = loop {
        if acceptor.read_tls(&mut socket)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
            break accepted;
        }
    };
    let claim = accepted.client_hello().alpn().and_then(|mut names| names.next().map(Vec::from));
    let caller = callers.iter().find(|(caller, _)| claim == Some(protocol(**caller)));
    let (&caller, config) = caller.ok_or(ErrorKind::PermissionDenied)?;
    let tls =
        accepted.into_connection(config.clone()).map_err(|(error, _)| io::Error::other(error));
    Ok((caller, tls.and_then(|tls| complete(socket, tls.into()))))
}

/// Tells the caller that its link is taken.
pub fn welcome(channel: &TlsChannel) -> io::Result<()> {
    channel.send(hushsum_engine::kernel::SecretBytes::zeros(0)).and(channel.set_timeouts(None))
}

pub fn prepare(socket: TcpStream, timeout: Duration) -> io::Result<TcpStream> {
    socket.set_nonblocking(false)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}

pub fn complete(mut socket: TcpStream, mut tls: Connection) -> io::Result<TlsChannel> {
    while tls.is_handshaking() {
        tls.complete_io(&mut socket)?;
    }
    Ok(TlsChannel::new(socket, tls))
}
