//! The leader's connection for a norm check, at another aggregator.

use std::sync::Arc;

use hushsum_client::{IdentityKey, http};
use hushsum_engine::round::Link;
use hushsum_engine::round::message::{Message, Proposal};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::Instant;

use super::answer::blocking;
use super::bridges::Blocking;
use crate::Error;
use crate::node::Node;
use crate::peers::check_link::{CheckLink, patience};

/// Gives the stream back once the check is over.
pub async fn follow<S>(node: Arc<Node>, stream: S, caller: IdentityKey) -> Option<S>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let stream = Blocking::new(stream, http::TIMEOUT);
    let mut link = CheckLink { stream, peer: "the leader".into() };
    let work = move || {
        if let Err(error) = take_part(&node, &mut link, caller) {
            node.note_failure(&error);
            link.refuse(&error);
        }
        Ok(link.stream.stream)
    };
    blocking(work).await.ok()
}

fn take_part<S: AsyncRead + AsyncWrite + Unpin>(
    node: &Node,
    link: &mut CheckLink<Blocking<S>>,
    caller: IdentityKey,
) -> Result<(), Error> {
    let proposal = Proposal::from_bytes(&link.receive()?)?;
    let served = node.task(&proposal.task)?;
    if served.leader().is_ok() || served.hosts().leader != caller {
        return Err(Error::Forbidden);
    }
    link.stream.deadline = Instant::now() + patience(served.aggregator.task());
    node.follow(&served, &proposal, link)
}
