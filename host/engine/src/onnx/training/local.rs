//! All parties of a training and their dealer, on threads of this process.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use super::{Server, Settings, Trainer};
use crate::kernel::Kernels;
use crate::mpc::{self, MemoryChannel, Seat};
use crate::onnx::error::Result;

struct Hosts {
    servers: Arc<Vec<Server>>,
    session: Option<JoinHandle<()>>,
}

impl Trainer {
    /// With parties in this process, which show it the weights and end with it. They keep their shares in the folder
    /// `checkpoints`, if there is one.
    pub fn local(settings: Settings, checkpoints: Option<&Path>) -> Result<Self> {
        let server = |index| {
            Server::new(
                settings,
                Seat::new(index, settings.parties).map_err(mpc::Error::from)?,
                checkpoints,
            )
        };
        let servers =
            Arc::new((0..settings.check()?.parties).map(server).collect::<Result<Vec<_>>>()?);
        let (own, (news, heard)) = (servers.clone(), mpsc::channel());
        let session = thread::spawn(move || {
            let ready = |_| _ = news.send(Ok(()));
            let play = |party: &mut mpc::Party<'_>| {
                own[party.seat().index()].run(party, None, ready, &mut drop)
            };
            // Once they are ready, the servers tell their client what has ended the session.
            _ = news.send(mpc::in_memory(own.len(), &Kernels::default(), play).map(drop));
        });
        heard.iter().take(settings.parties).try_for_each(|outcome| outcome)?;
        let hosts = Hosts { servers, session: Some(session) };
        Self::new(settings, move || Ok(hosts.connect()))
    }
}

impl Hosts {
    fn connect(&self) -> Vec<MemoryChannel> {
        let connect = |party: usize| {
            let ([near, far], servers) = (MemoryChannel::pair(), self.servers.clone());
            thread::spawn(move || servers[party].attend(&far, true));
            near
        };
        (0..self.servers.len()).map(connect).collect()
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        self.servers[0].lobby.close(None);
        _ = self.session.take().map(JoinHandle::join);
    }
}
