//! HTTP/1.1 on one port, with or without TLS.

use std::convert::Infallible;
use std::num::NonZeroU32;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use hushsum_client::{IdentityKey, tls};
use hushsum_engine::config::Limits;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::gate::{Gate, Pass, Room};
use super::{answer, check};
use crate::error::Limit;
use crate::node::{Metrics, Node};
use crate::peers::check_link;

/// What a connection may have buffered, which also bounds the head of a request.
const BUFFER: usize = 64 << 10;

/// A host that has shown its key is dropped after this long between requests.
const HOST_IDLE: Duration = Duration::from_secs(120);

/// Closing a socket with bytes unread resets it, which can cost the client its answer.
const LINGER: Duration = Duration::from_secs(2);

/// How many connections that have shown no key the ports for hosts and for monitoring each have.
const STRANGERS: NonZeroU32 = NonZeroU32::new(256).unwrap();

pub struct Port {
    pub router: Router,
    pub gate: Arc<Gate>,
    /// The gate of the devices, whose connections make way for those of any port.
    pub crowd: Option<Arc<Gate>>,
    pub tls: Option<Arc<ServerConfig>>,
    pub metrics: Metrics,
    /// Takes the connections that are for a norm check.
    pub follower: Option<Arc<Node>>,
}

impl Port {
    /// With a gate of its own, so that no crowd at another port shuts it.
    pub fn for_few(router: Router, tls: Option<Arc<ServerConfig>>, room: Room) -> Self {
        let gate =
            Arc::new(Gate::new(Limits { connections: STRANGERS, ..Limits::default() }, room));
        let router = answer::with_fallbacks(router);
        Self { router, gate, crowd: None, tls, metrics: Metrics::default(), follower: None }
    }

    /// Ends once `stop` is set and the requests under way are answered.
    pub async fn listen(self, listener: TcpListener, mut stop: watch::Receiver<bool>) {
        let (port, mut connections) = (Arc::new(self), JoinSet::new());
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                Some(_) = connections.join_next() => continue,
                _ = stop.changed() => break,
            };
            let Ok((stream, from)) = accepted else {
                // Most likely there are no file descriptors left.
                port.crowd.iter().chain([&port.gate]).for_each(|gate| gate.shed());
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let Some(pass) = port.gate.admit(from.ip()).map(Arc::new) else {
                port.metrics.turned_away(Limit::Connections);
                continue;
            };
            let (port, stop) = (port.clone(), stop.clone());
            connections.spawn(async move {
                tokio::select! {
                    () = port.connect(stream, &pass, stop) => (),
                    () = pass.expired() => (),
                }
            });
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
    }

    async fn connect(&self, stream: TcpStream, pass: &Arc<Pass>, mut stop: watch::Receiver<bool>) {
        _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.talk(stream, pass, None, stop).await };
        let mut stream = tokio::select! {
            accepted = TlsAcceptor::from(tls.clone()).accept(stream).into_fallible() => match accepted {
                Ok(stream) => stream,
                Err((_, mut stream)) => return linger(&mut stream).await,
            },
            _ = stop.changed() => return,
        };
        let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let caller = shown.and_then(|key| tls::identity_in(key));
        caller.inspect(|_| pass.trust());
        let is_check = stream.get_ref().1.alpn_protocol() == Some(check_link::PROTOCOL);
        match self.follower.clone().zip(caller).filter(|_| is_check) {
            None => self.talk(&mut stream, pass, caller, stop).await,
            Some((node, caller)) => {
                if let Some(mut stream) = check::follow(node, stream, caller).await {
                    linger(&mut stream).await;
                }
            }
        }
    }

    async fn talk(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        pass: &Arc<Pass>,
        caller: Option<IdentityKey>,
        mut stop: watch::Receiver<bool>,
    ) {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|mut request: hyper::Request<_>| {
            request.extensions_mut().insert(pass.clone());
            caller.map(|key| request.extensions_mut().insert(key));
            let answer = pass.allow().map(|()| router.call(request));
            async {
                let response = match answer {
                    Ok(answer) => answer.await?,
                    Err(error) => error.into_response(),
                };
                response.extensions().get().inspect(|&&limit| self.metrics.turned_away(limit));
                Ok::<_, Infallible>(response)
            }
        });
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(caller.map(|_| HOST_IDLE))
            .max_buf_size(BUFFER);
        {
            let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
            tokio::select! {
                _ = &mut connection => (),
                _ = stop.changed() => {
                    connection.as_mut().graceful_shutdown();
                    return drop(connection.await);
                }
            }
        }
        linger(&mut stream).await;
    }
}

async fn linger(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) {
    let drain = async {
        _ = stream.shutdown().await;
        tokio::io::copy(stream, &mut tokio::io::sink()).await
    };
    _ = timeout(LINGER, drain).await;
}
