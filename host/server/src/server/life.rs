//! From opening a server's ports to their last answers.

use std::net::SocketAddr;
use std::sync::mpsc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Listening;
use super::listener::Port;
use crate::Error;

/// How long requests under way get to finish at a stop.
const GRACE: Duration = Duration::from_secs(10);

/// Whom a server tells that it is ready, and how it hears of a stop.
pub struct Life {
    pub ready: mpsc::Sender<Listening>,
    pub stop: watch::Receiver<bool>,
}

impl Life {
    /// Serves what `start` opens, until the stop.
    pub fn run(
        mut self,
        start: impl AsyncFnOnce(&mut Ports) -> Result<Listening, Error>,
    ) -> Result<(), Error> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.enable_all().max_blocking_threads(64).build();
        let runtime = runtime.map_err(|error| Error::setup(error.to_string()))?;
        let outcome = runtime.block_on(async {
            let mut ports = Ports { running: JoinSet::new(), stop: self.stop.clone() };
            let listening = start(&mut ports).await?;
            _ = self.ready.send(listening);
            let [devices, monitor] =
                [listening.devices, listening.monitor].map(|at| at.map(tracing::field::display));
            tracing::info!(hosts = %listening.hosts, devices, monitor, "listening");

            _ = self.stop.changed().await;
            tracing::info!("stopping");
            _ = tokio::time::timeout(GRACE, async {
                while ports.running.join_next().await.is_some() {}
            })
            .await;
            Ok(())
        });
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    }
}

pub struct Ports {
    pub running: JoinSet<()>,
    pub stop: watch::Receiver<bool>,
}

impl Ports {
    pub async fn open(&mut self, address: SocketAddr, port: Port) -> Result<SocketAddr, Error> {
        let fail = |error| Error::setup(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(address).await.map_err(fail)?;
        let address = listener.local_addr().map_err(fail)?;
        self.running.spawn(port.listen(listener, self.stop.clone()));
        Ok(address)
    }
}
