//! Starts the processes of `hushsum compute` and `infer`, and sees to it that none outlives the command.

pub mod child;

use std::process::{ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hushsum::mpc::{Fault, Host, Patience};
use hushsum::service::Peers;
use hushsum_console::Console;
use hushsum_console::options::KernelArgs;
use serde::de::DeserializeOwned;

use self::child::{Assignment, Contact, Duty, Report, Trouble};
use crate::cli::process::{Owned, own_command};

/// After the first bad news, how long the child that caused it has to give its own account.
const GRACE: Duration = Duration::from_secs(1);

/// A child ends when `to` closes.
struct Pipes {
    to: ChildStdin,
    from: ChildStdout,
}

impl Pipes {
    fn receive<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        child::receive(&mut self.from)
    }
}

/// A process for each party and the dealer, on loopback.
pub struct LocalHosts {
    pub peers: Peers,
    hosts: Vec<Host>,
    pipes: Vec<Pipes>,
    processes: Vec<Owned>,
}

impl LocalHosts {
    /// Takes each party's duty, and returns once all hosts are connected.
    pub fn start(duties: Vec<Duty>, kernels: &KernelArgs) -> anyhow::Result<Self> {
        let hosts: Vec<_> =
            (0..duties.len() as u8).map(Host::Party).chain([Host::Dealer]).collect();
        let (mut processes, mut pipes) = (Vec::new(), Vec::new());
        for host in &hosts {
            let mut command = own_command()?;
            command
                .arg("local-host")
                .args(kernels.to_args())
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            let mut child = command.spawn().with_context(|| format!("cannot start {host}"))?;
            pipes.extend(
                child.stdin.take().zip(child.stdout.take()).map(|(to, from)| Pipes { to, from }),
            );
            processes.push(Owned(child));
        }

        let greetings = pipes.into_iter().map(|mut pipes| {
            move || pipes.receive::<Contact>().map(|contact| Ok((contact, pipes)))
        });
        let (contacts, pipes): (Vec<_>, Vec<_>) =
            gather(&hosts, greetings, Patience::default().wait)?.into_iter().unzip();

        let duties = duties.into_iter().chain([Duty::Deal]);
        let starts = hosts.iter().zip(duties).zip(pipes).map(|((&me, duty), mut pipes)| {
            let assignment = Assignment { me, contacts: contacts.clone(), duty };
            move || {
                child::send(&mut pipes.to, &{ assignment })?;
                Ok(pipes.receive::<Result<(), Trouble>>()?.map(|()| pipes))
            }
        });
        // The children watch each other, so from here on the first to notice a failure reports it.
        let pipes = gather(&hosts, starts, Duration::MAX)?;
        Ok(Self { peers: child::peers(contacts)?, hosts, pipes, processes })
    }

    /// Waits for the report of each party, and then the dealer's.
    pub fn finish(self, console: &Console) -> anyhow::Result<Vec<Report>> {
        let Self { hosts, pipes, processes: _running, .. } = self;
        let reports = pipes.into_iter().map(|mut pipes| move || pipes.receive());
        let reports: Vec<Report> = gather(&hosts, reports, Duration::MAX)?;
        reports
            .iter()
            .flat_map(|report| &report.warnings)
            .for_each(|warning| console.warn(warning));
        Ok(reports)
    }
}

/// Talks to each child on a thread of its own, so that one that is stuck cannot block the parent.
fn gather<T: Send + 'static>(
    hosts: &[Host],
    talks: impl Iterator<Item = impl FnOnce() -> anyhow::Result<Result<T, Trouble>> + Send + 'static>,
    mut limit: Duration,
) -> anyhow::Result<Vec<T>> {
    let (sender, news) = mpsc::channel();
    for (index, talk) in talks.enumerate() {
        let sender = sender.clone();
        thread::spawn(move || _ = sender.send((index, talk())));
    }
    drop(sender);
    let (mut answers, mut hearsay): (Vec<_>, _) = (hosts.iter().map(|_| None).collect(), None);
    while let Ok((index, outcome)) = news.recv_timeout(limit) {
        match outcome.map_err(|_| anyhow!("{} {}", hosts[index], Fault::Lost))? {
            Ok(answer) => answers[index] = Some(answer),
            Err(Trouble { message, is_secondhand: false }) => return Err(anyhow!(message)),
            Err(Trouble { message, .. }) => _ = hearsay.get_or_insert(message),
        }
        limit = if hearsay.is_some() { GRACE } else { Patience::default().wait };
    }
    if let Some(message) = hearsay {
        return Err(anyhow!(message));
    }
    let answers = answers.into_iter().zip(hosts);
    answers
        .map(|(answer, host)| answer.with_context(|| format!("{host} {}", Fault::Stalled)))
        .collect()
}
