//! Many devices' writes in one transaction, so that they share its sync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};

use tokio::sync::oneshot;

use crate::Error;
use crate::error::Limit;
use crate::node::Node;
use crate::store::{Scope, Sender, Transaction};

const QUEUE: usize = 2048;

/// PostgreSQL has room for so many locks with its default settings.
const BATCH: usize = 512;

/// It fails only if the store does, and returns what to do after the commit.
type Job = Box<dyn FnOnce(&Node, &mut dyn Transaction) -> Result<Box<dyn FnOnce()>, Error> + Send>;

pub struct Committer {
    queue: SyncSender<(Sender, Job)>,
    node: Arc<Node>,
}

impl Committer {
    pub fn new(node: Arc<Node>) -> Self {
        let (queue, queued) = mpsc::sync_channel::<(Sender, Job)>(QUEUE);
        let committer = Self { queue, node: node.clone() };
        std::thread::spawn(move || {
            for first in &queued {
                let (senders, jobs): (Vec<_>, Vec<_>) =
                    [first].into_iter().chain(queued.try_iter()).take(BATCH).unzip();
                let batch = || {
                    node.transact(Scope::Senders(&senders), |transaction| {
                        jobs.into_iter()
                            .map(|job| job(&node, transaction))
                            .collect::<Result<Vec<_>, _>>()
                    })
                    .inspect_err(|error| node.note_failure(error))
                };
                // After a failure the replies are dropped, which their receivers notice.
                if let Ok(Ok(replies)) = catch_unwind(AssertUnwindSafe(batch)) {
                    replies.into_iter().for_each(|reply| reply());
                }
            }
        });
        committer
    }

    /// Queues `work` at once, so that a device's frames keep their order. It must write nothing if it
    /// fails for any other cause than the store.
    pub fn commit<T: Send + 'static, Work>(
        &self,
        from: Sender,
        work: Work,
    ) -> impl Future<Output = Result<T, Error>> + use<T, Work>
    where
        Work: FnOnce(&Node, &mut dyn Transaction) -> Result<T, Error> + Send + 'static,
    {
        let ((sender, receiver), node) = (oneshot::channel(), self.node.clone());
        let job: Job = Box::new(move |node, transaction| match work(node, transaction) {
            Err(error @ Error::Store(_)) => Err(error),
            outcome => Ok(Box::new(move || _ = sender.send(outcome))),
        });
        let queued = self.queue.try_send((from, job)).map_err(|_| Error::Busy(Limit::Writes));
        async move {
            queued?;
            let failure =
                || node.last_failure().unwrap_or(Error::Store("a write was broken off".into()));
            receiver.await.unwrap_or_else(|_| Err(failure()))
        }
    }
}
