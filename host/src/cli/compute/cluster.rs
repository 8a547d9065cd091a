//! Starts the processes of `hushsum compute`, and sees to it that none outlives the command.

use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hushsum::mpc::{Fault, Host, Patience};

use super::worker::{self, Assignment, Contact, Records, Report, Trouble};
use crate::cli::options::KernelArgs;
use crate::cli::session::job::Job;

/// After the first bad news, how long the worker that caused it has to give its own account.
const GRACE: Duration = Duration::from_secs(1);

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

struct Pipes {
    to: ChildStdin,
    from: ChildStdout,
}

/// Returns the report of each party, and then the dealer's.
pub fn run(job: &Job, inputs: Vec<Records>, kernels: &KernelArgs) -> anyhow::Result<Vec<Report>> {
    let hosts: Vec<_> = (0..job.parties as u8).map(Host::Party).chain([Host::Dealer]).collect();
    let (mut processes, mut pipes) = (Vec::new(), Vec::new());
    for host in &hosts {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("worker").args(kernels.to_args()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot start {host}"))?;
        pipes.extend(
            child.stdin.take().zip(child.stdout.take()).map(|(to, from)| Pipes { to, from }),
        );
        processes.push(Process(child));
    }

    let greetings = pipes.into_iter().map(|mut pipes| {
        move || worker::receive::<Contact>(&mut pipes.from).map(|contact| Ok((contact, pipes)))
    });
    let (contacts, pipes): (Vec<_>, Vec<_>) =
        gather(&hosts, greetings, Patience::default().wait)?.into_iter().unzip();

    let mut inputs = inputs.into_iter();
    let runs = hosts.iter().zip(pipes).map(|(&me, mut pipes)| {
        let inputs = inputs.next().unwrap_or_default();
        let assignment = Assignment { me, contacts: contacts.clone(), job: job.clone(), inputs };
        move || {
            worker::send(&mut pipes.to, &{ assignment })?;
            worker::receive::<Result<Report, Trouble>>(&mut pipes.from)
        }
    });
    // The workers watch each other, so from here on the first to notice a failure reports it.
    gather(&hosts, runs, Duration::MAX)
}

/// Talks to each worker on a thread of its own, so that one that is stuck cannot block the parent.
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
