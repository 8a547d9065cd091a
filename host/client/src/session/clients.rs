//! The links between the parties that run or train a model and their clients, on the parties' own ports.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use backon::{BlockingRetryable, ConstantBuilder};
use hushsum_engine::mpc::{Channel, Host, Patience};
use hushsum_engine::onnx::{Error, Server, training};
use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection};

use super::channel::TlsChannel;
use super::pending::Pending;
use super::{Client, handshake};
use crate::{Identity, IdentityKey, Peers, tls};

const PROTOCOL: &[u8] = b"hushsum/1 client";

/// For each key, so that no client can take the others' turns or the party's memory.
const MAX_LINKS: usize = 8;

const REDIAL: Duration = Duration::from_millis(50);

/// From now on, and on threads of its own, has `server` attend to each caller that shows one of the keys
/// of `clients`. One that stalls its upload or its download for `timeout` is dropped.
pub fn accept_clients(
    listener: TcpListener,
    identity: &Identity,
    clients: &[IdentityKey],
    timeout: Duration,
    server: Arc<Server>,
) -> io::Result<()> {
    accept(listener, identity, clients, timeout, Arc::new(move |link, _| server.attend(link)))
}

/// The same for a training.
pub fn accept_trainers(
    listener: TcpListener,
    identity: &Identity,
    clients: &[Client],
    timeout: Duration,
    server: Arc<training::Server>,
) -> io::Result<()> {
    let (keys, clients) =
        (Vec::from_iter(clients.iter().map(|client| client.identity)), clients.to_vec());
    let may_see = move |key| clients.iter().any(|client| client.identity == key && client.may_see);
    accept(
        listener,
        identity,
        &keys,
        timeout,
        Arc::new(move |link, key| server.attend(link, may_see(key))),
    )
}

type Attend = dyn Fn(&dyn Channel, IdentityKey) + Send + Sync;

fn accept(
    listener: TcpListener,
    identity: &Identity,
    clients: &[IdentityKey],
    timeout: Duration,
    attend: Arc<Attend>,
) -> io::Result<()> {
    let listed = clients.to_vec();
    let config = tls::server_for(identity, move |key| listed.contains(&key), &[PROTOCOL]);
    let callers = Arc::new(Mutex::new(Pending::default()));
    // Each link holds a clone of its client's token.
    let tokens = Arc::new(Vec::from_iter(clients.iter().map(|&key| (key, Arc::new(())))));
    listener.set_nonblocking(false)?;
    thread::spawn(move || {
        loop {
            let accepted = listener.accept();
            let Ok((call, socket)) =
                accepted.and_then(|(socket, _)| Ok((callers.lock().add(&socket)?, socket)))
            else {
                // Most likely there are no file descriptors left.
                thread::sleep(REDIAL);
                continue;
            };
            let (config, callers, attend, tokens) =
                (config.clone(), callers.clone(), attend.clone(), tokens.clone());
            thread::spawn(move || {
                let client = welcome(socket, config, timeout);
                callers.lock().remove(call);
                let Ok(client) = client else { return };
                let Some((key, token)) = tokens.iter().find(|(key, _)| Some(*key) == client.peer())
                else {
                    return;
                };
                let token = token.clone();
                if Arc::strong_count(&token) > 1 + MAX_LINKS {
                    drop(token);
                    let cause = format!("this client has {MAX_LINKS} requests open already");
                    Server::turn_away(&client, &Error::Invalid(cause));
                    // Closing with bytes unread would reset the connection, and lose the refusal.
                    return (0..2).for_each(|_| _ = client.receive());
                }
                attend(&client, *key);
                while client.receive().is_ok() {}
            });
        }
    });
    Ok(())
}

fn welcome(
    socket: TcpStream,
    config: Arc<ServerConfig>,
    timeout: Duration,
) -> io::Result<TlsChannel> {
    let tls = ServerConnection::new(config).map_err(io::Error::other)?;
    let channel = handshake::complete(handshake::prepare(socket, timeout)?, tls.into())?;
    handshake::welcome(&channel)?;
    channel.set_timeouts(Some(timeout)).map(|()| channel)
}

/// As a client, calls every party, and waits for those that are not there yet.
pub fn call_parties(
    peers: &Peers,
    identity: &Identity,
    patience: Patience,
) -> Result<Vec<impl Channel + use<>>, Error> {
    let call = |party: usize| {
        let (peer, started) = (&peers.parties[party], Instant::now());
        let config = tls::client(identity, peer.identity, PROTOCOL.into());
        let dial = || {
            let channel = handshake::dial(&peer.address, &config, patience.timeout)?;
            channel.set_timeouts(Some(patience.timeout)).map(|()| channel)
        };
        let wrong_key = |error: &_| handshake::wrong_key(error, Host::Dealer, Host::Party(0));
        let link = dial
            .retry(ConstantBuilder::new().with_delay(REDIAL).without_max_times())
            .when(|error| wrong_key(error).is_none() && started.elapsed() < patience.wait);
        link.call().map_err(|error| {
            let cause = match wrong_key(&error) {
                Some(Host::Dealer) => format!(
                    "it does not have this client's key, {}, in `clients`",
                    identity.public()
                ),
                Some(_) => format!("{} has another key than the config's", peer.address),
                None => format!("{}: {error}", peer.address),
            };
            Error::Link { party, cause }
        })
    };
    // A party drops a client that is silent, so the links that are kept are made once all are known to be there.
    let started = Instant::now();
    let links = (0..peers.parties.len()).map(call).collect::<Result<Vec<_>, _>>()?;
    if started.elapsed() < patience.timeout / 2 {
        return Ok(links);
    }
    drop(links);
    (0..peers.parties.len()).map(call).collect()
}
