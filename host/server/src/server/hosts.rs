//! The routes for the collector, the leader and this server's own operator, who have shown their keys.

use std::io::{self, Read};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Query, RawPathParams};
use axum::http::request::Parts;
use axum::http::{Uri, header};
use axum::response::IntoResponse;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use hushsum_client::mark::Marks;
use hushsum_client::{Absent, IdentityKey, RoundStatus, Status};
use hushsum_core::keys::DeviceId;
use hushsum_core::wire::Digest;
use hushsum_engine::framing;
use hushsum_engine::round::Round;
use hushsum_engine::round::message::{MemberList, Members, Message, Reveal};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::answer::blocking;
use super::bridges::{Incoming, Outgoing};
use crate::Error;
use crate::node::{Node, Served};
use crate::store::Blob;

/// Whether `key` has any role here. Nobody else gets past the handshake.
pub fn is_known(node: &Node, own: IdentityKey, key: IdentityKey) -> bool {
    key == own
        || node
            .tasks()
            .iter()
            .map(|served| served.hosts())
            .any(|hosts| [hosts.collector, hosts.leader].contains(&key))
}

pub fn router(node: Arc<Node>, own: IdentityKey) -> Router {
    Router::new()
        .route("/v1/tasks/{task}", get(status))
        .route("/v1/tasks/{task}/marks", post(marks))
        .route("/v1/tasks/{task}/model", put(announce))
        .route("/v1/tasks/{task}/rounds/{round}", get(round_status).put(open))
        .route("/v1/tasks/{task}/rounds/{round}/absent", get(absent))
        .route("/v1/tasks/{task}/rounds/{round}/close", post(close))
        .route("/v1/tasks/{task}/rounds/{round}/abandon", post(abandon))
        .route("/v1/tasks/{task}/rounds/{round}/tallies", get(|by| share(by, Blob::Tallies)))
        .route("/v1/tasks/{task}/rounds/{round}/accept", post(accept))
        .route("/v1/tasks/{task}/rounds/{round}/share", get(|by| share(by, Blob::Share)))
        .route("/v1/tasks/{task}/rounds/{round}/vet", post(vet))
        .route("/v1/tasks/{task}/rounds/{round}/reveal", post(reveal))
        .route("/v1/tasks/{task}/rounds/{round}/release", post(release))
        .with_state((node, own))
}

/// Two marks have about 300 bytes.
const MAX_MARKS: u64 = 4096;

const COLLECTOR: u8 = 1;
const LEADER: u8 = 2;
const OPERATOR: u8 = 4;

/// A request about one task, from a caller that has one of `ROLES` in it.
struct By<const ROLES: u8> {
    node: Arc<Node>,
    served: Arc<Served>,
    round: u32,
    role: u8,
}

impl<const ROLES: u8> FromRequestParts<(Arc<Node>, IdentityKey)> for By<ROLES> {
    type Rejection = Error;

    async fn from_request_parts(
        parts: &mut Parts,
        (node, own): &(Arc<Node>, IdentityKey),
    ) -> Result<Self, Error> {
        let params = RawPathParams::from_request_parts(parts, &()).await.map_err(bad_request)?;
        let mut params = params.iter().map(|(_, value)| value);
        let digest: [u8; 32] =
            hex::FromHex::from_hex(params.next().unwrap_or_default()).map_err(bad_request)?;
        let round = params.next().map_or(Ok(0), str::parse).map_err(bad_request)?;
        let served = node.task(&Digest(digest))?;

        let (hosts, caller) =
            (served.hosts(), parts.extensions.get::<IdentityKey>().ok_or(Error::Forbidden)?);
        let leader = Some(hosts.leader).filter(|_| served.leader().is_err());
        let roles = [(COLLECTOR, Some(hosts.collector)), (LEADER, leader), (OPERATOR, Some(*own))];
        let own =
            roles.into_iter().find(|(role, key)| ROLES & role != 0 && key.as_ref() == Some(caller));
        Ok(Self { node: node.clone(), served, round, role: own.ok_or(Error::Forbidden)?.0 })
    }
}

impl<const ROLES: u8> By<ROLES> {
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Arc<Node>, &Arc<Served>, u32) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        blocking(move || {
            work(&self.node, &self.served, self.round)
                .inspect_err(|error| self.node.note_failure(error))
        })
        .await
    }

    /// The rest of the body is read too, or its sender might never see the answer.
    async fn read<T: Send + 'static>(
        self,
        body: Body,
        work: impl FnOnce(&Node, &Served, u32, &mut Incoming) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let mut incoming = Incoming::from(body);
        self.run(move |node, served, round| {
            let outcome = work(node, served, round, &mut incoming);
            _ = io::copy(&mut incoming, &mut io::sink());
            // A body that broke off is the link's fault, and worth another try.
            outcome.map_err(|error| {
                if incoming.has_failed {
                    Error::Interrupted("the request broke off")
                } else {
                    error
                }
            })
        })
        .await
    }
}

async fn status(by: By<{ COLLECTOR | OPERATOR }>) -> Result<Json<Status>, Error> {
    by.run(|node, served, _| node.status(served)).await.map(Json)
}

async fn marks(by: By<{ COLLECTOR | LEADER }>, body: Body) -> Result<Json<Marks>, Error> {
    let from_leader = by.role == LEADER;
    by.read(body, move |node, served, _, body| {
        let shown = serde_json::from_reader(body.take(MAX_MARKS)).map_err(bad_request)?;
        node.show_marks(served, shown, from_leader).map(Json)
    })
    .await
}

async fn round_status(by: By<{ COLLECTOR | OPERATOR }>) -> Result<Json<RoundStatus>, Error> {
    by.run(|node, served, round| node.round_status(served, round)).await.map(Json)
}

async fn absent(by: By<{ COLLECTOR | OPERATOR }>, uri: Uri) -> Result<Json<Vec<Absent>>, Error> {
    #[derive(Deserialize)]
    struct Page {
        after: Option<String>,
    }
    let after =
        query::<Page>(&uri)?.after.map(hex::FromHex::from_hex).transpose().map_err(bad_request)?;
    by.run(move |node, served, round| node.absent(served, round, after.map(DeviceId)))
        .await
        .map(Json)
}

async fn open(by: By<COLLECTOR>, uri: Uri, body: Body) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Deadline {
        seconds: u32,
    }
    let Deadline { seconds } = query(&uri)?;
    by.read(body, move |node, served, number, body| {
        let round = Round::parse(body.first_part()?)?;
        expect_round(round.number(), number)?;
        node.open(served, &round, seconds, body)
    })
    .await
}

async fn close(by: By<COLLECTOR>) -> Result<Vec<u8>, Error> {
    by.run(|node, served, round| Ok(node.close(served, round)?.to_bytes())).await
}

async fn abandon(by: By<COLLECTOR>) -> Result<(), Error> {
    by.run(|node, served, round| node.abandon(served, round)).await
}

async fn accept(by: By<COLLECTOR>) -> Result<(), Error> {
    by.run(|node, served, round| node.accept(served, round)).await
}

async fn announce(by: By<COLLECTOR>, body: Body) -> Result<(), Error> {
    by.read(body, |node, served, _, body| {
        let notice = serde_json::from_slice(&body.first_part()?).map_err(bad_request)?;
        node.announce(served, &notice, body)
    })
    .await
}

async fn share(by: By<COLLECTOR>, of: Blob) -> Result<impl IntoResponse, Error> {
    let share = by.run(move |node, served, round| node.share(served, round, of)).await?;
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::new(Outgoing(share))))
}

async fn vet(by: By<LEADER>, body: Body) -> Result<Vec<u8>, Error> {
    by.read(body, |node, served, round, body| {
        let batch = Members::from_bytes(&body.first_part()?)?;
        expect_round(batch.round, round)?;
        Ok(node.vet(served, &batch)?.to_bytes())
    })
    .await
}

async fn reveal(by: By<LEADER>, body: Body) -> Result<Vec<u8>, Error> {
    by.read(body, |node, served, round, body| {
        let request = Reveal::from_bytes(&body.first_part()?)?;
        expect_round(request.round, round)?;
        Ok(node.reveal(served, &request)?.to_bytes())
    })
    .await
}

async fn release(by: By<LEADER>, body: Body) -> Result<(), Error> {
    by.read(body, |node, served, round, body| {
        let list = MemberList::from_bytes(&body.first_part()?)?;
        expect_round(list.round, round)?;
        let parts =
            std::iter::from_fn(|| framing::read_part(body).map_err(bad_request).transpose());
        node.release(served, list, parts.map(|part| Ok(Members::from_bytes(&part?)?)))
    })
    .await
}

fn bad_request(cause: impl ToString) -> Error {
    Error::BadRequest(cause.to_string())
}

fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Error> {
    Query::try_from_uri(uri).map(|Query(query)| query).map_err(bad_request)
}

fn expect_round(in_body: u32, in_path: u32) -> Result<(), Error> {
    (in_body == in_path).then_some(()).ok_or_else(|| bad_request("the body is of another round"))
}

impl Incoming {
    fn first_part(&mut self) -> Result<Vec<u8>, Error> {
        framing::read_part(self)
            .map_err(bad_request)?
            .ok_or_else(|| bad_request("the body is empty"))
    }
}
