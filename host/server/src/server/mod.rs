//! An aggregator or a dealer at work: its ports, its threads, and its stop.

mod aggregator;
mod answer;
mod bridges;
mod check;
mod committer;
mod dealer;
mod devices;
mod front;
mod gate;
mod hosts;
mod install;
mod life;
mod listener;
mod monitor;
mod mqtt;
mod summing;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::mpsc;
use std::thread::JoinHandle;

use hushsum_client::Error;
use hushsum_client::files::{self, AnyConfig};
use hushsum_engine::kernel::Kernels;
use tokio::sync::watch;

use self::life::Life;

/// Where a server listens.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Listening {
    /// For the collector, the leader and its operator.
    pub hosts: SocketAddr,
    /// For devices.
    pub devices: Option<SocketAddr>,
    /// For health and metrics.
    pub monitor: Option<SocketAddr>,
}

/// An aggregator or a dealer, on threads of its own. It logs through `tracing`, and stops when dropped.
///
/// ```no_run
/// use hushsum::kernel::Kernels;
/// use hushsum::service::Server;
///
/// let server = Server::start("leader.toml".as_ref(), Kernels::default())?;
/// println!("devices report to {:?}", server.listening().devices);
/// std::io::stdin().read_line(&mut String::new())?;
/// server.stop()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Server {
    listening: Listening,
    reload: mpsc::Sender<()>,
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<Result<(), Error>>>,
}

impl Server {
    /// Returns once it serves what the file `config` describes. An aggregator follows changes to that
    /// file's tasks and to their rosters, and raises the process's limit on open files to suit.
    pub fn start(config: &Path, kernels: Kernels) -> Result<Self, Error> {
        let ((stop, stopped), (reload, reloads), (ready, readied)) =
            (watch::channel(false), mpsc::channel(), mpsc::channel());
        let (path, life) = (config.to_owned(), Life { ready, stop: stopped });
        let thread = std::thread::spawn(move || match files::read_any_config(&path)? {
            AnyConfig::WithTasks(config) => {
                Ok(aggregator::serve(&path, *config, kernels, reloads, life)?)
            }
            AnyConfig::Dealer(config) => Ok(dealer::serve(config, kernels, life)?),
        });
        match readied.recv() {
            Ok(listening) => Ok(Self { listening, reload, stop, thread: Some(thread) }),
            Err(_) => Err(join(thread).expect_err("only a failure ends it before it is ready")),
        }
    }

    /// Where it listens.
    pub fn listening(&self) -> Listening {
        self.listening
    }

    /// Has an aggregator read its tasks and rosters again, even if their files look unchanged.
    pub fn reload(&self) {
        _ = self.reload.send(());
    }

    /// Gives the requests under way 10 s, and leaves the store tidy.
    pub fn stop(mut self) -> Result<(), Error> {
        self.end()
    }

    fn end(&mut self) -> Result<(), Error> {
        self.stop.send_replace(true);
        self.thread
            .take()
            .map_or(Ok(()), |thread| join(thread).inspect(|()| tracing::info!("stopped")))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.end();
    }
}

fn join(thread: JoinHandle<Result<(), Error>>) -> Result<(), Error> {
    thread.join().unwrap_or_else(|_| Err(Error::Setup("the server has panicked".into())))
}
