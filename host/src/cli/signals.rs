//! How the system asks a command to stop, or to reload.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{self, CtrlC, CtrlClose, CtrlShutdown};

#[cfg(unix)]
pub struct Signals(Signal, Signal, Signal);

#[cfg(windows)]
pub struct Signals(CtrlC, CtrlClose, CtrlShutdown);

impl Signals {
    #[cfg(unix)]
    pub fn listen() -> io::Result<Self> {
        let (interrupt, terminate) = (SignalKind::interrupt(), SignalKind::terminate());
        Ok(Self(signal(interrupt)?, signal(terminate)?, signal(SignalKind::hangup())?))
    }

    #[cfg(windows)]
    pub fn listen() -> io::Result<Self> {
        Ok(Self(windows::ctrl_c()?, windows::ctrl_close()?, windows::ctrl_shutdown()?))
    }

    /// Calls `reload` at each SIGHUP meanwhile.
    pub async fn until_stop(&mut self, reload: impl Fn()) {
        let Self(interrupt, terminate, last) = self;
        loop {
            tokio::select! {
                _ = interrupt.recv() => return,
                _ = terminate.recv() => return,
                _ = last.recv() => if cfg!(unix) { reload() } else { return },
            }
        }
    }
}
