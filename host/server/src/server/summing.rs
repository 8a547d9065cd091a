//! The thread of one task: it sums reports at the leader, and helps other replicas with their releases.

use std::sync::Weak;
use std::thread::sleep;
use std::time::Duration;

use backon::BackoffBuilder;
use hushsum_client::http::pauses;

use crate::Error;
use crate::node::{Node, Served};

/// How long new work may go unnoticed.
const IDLE: Duration = Duration::from_millis(250);

/// A batch of fewer reports shows that the worker is keeping up.
const LARGE_BATCH: usize = 1024;

/// Ends when the task is no longer served.
pub fn work(node: &Weak<Node>, served: &Weak<Served>) {
    let fresh = || (pauses(IDLE * 2 / 3).build(), pauses(5 * IDLE).build());
    let (mut idle, mut failing) = fresh();
    while let Some((node, served)) = node.upgrade().zip(served.upgrade()) {
        let pause = match step(&node, &served) {
            Ok(None) => idle.next(),
            Ok(Some(pause)) => {
                (idle, failing) = fresh();
                Some(pause)
            }
            Err(_) => failing.next(),
        };
        drop((node, served));
        sleep(pause.unwrap_or(IDLE));
    }
}

/// Returns how long to pause, if there was any work.
fn step(node: &Node, served: &Served) -> Result<Option<Duration>, Error> {
    let settled = if served.leader().is_ok() { node.settle(served) } else { Ok(0) };
    let settled = settled.inspect_err(|error| node.note_failure(error));
    if node.help(served).inspect_err(|error| node.note_failure(error))? {
        // Long enough for a request that waits for the vectors to get them.
        return Ok(Some(Duration::from_millis(1)));
    }
    // A pause makes for larger batches, and so for fewer writes of the sum. An object costs more than a file.
    Ok(match settled? {
        0 => None,
        ..LARGE_BATCH if node.store.board().is_some() => Some(IDLE / 2),
        _ => Some(Duration::from_millis(20)),
    })
}
