//! How the leader takes packets and reports in, on any transport.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use hushsum_client::http::reply_code;
use hushsum_core::keys::DeviceId;
use hushsum_core::link::radio::TicketRequest;
use hushsum_core::link::{Answer, Request};
use hushsum_core::report::{Header, Nonce, Reply, Tag};
use hushsum_engine::framing::MAX_PACKET;
use hushsum_engine::round::Upload;
use hyper::body::Body as _;
use parking_lot::Mutex;

use super::answer::blocking;
use super::committer::Committer;
use super::gate::Pass;
use crate::Error;
use crate::error::Limit;
use crate::node::{Node, Served};
use crate::store::{Sender, Spool};

/// How many bodies one device may have under way in a round.
const MAX_UPLOADS: u8 = 4;

/// How many bodies that were cut off are remembered.
const MAX_UNFINISHED: usize = 1 << 16;

/// A body makes progress with this many bytes, and is written with that many.
const PROGRESS: usize = 1024;
const PIECE: usize = 256 << 10;

pub struct Front {
    pub node: Arc<Node>,
    committer: Committer,
    uploads: Mutex<HashMap<(DeviceId, u32), u8>>,
    /// The bodies that have begun and are not stored, each with the tags of its header and its first segment.
    unfinished: Mutex<HashMap<(DeviceId, u32, Nonce), Vec<u8>>>,
}

type Answered = Result<Option<Vec<u8>>, Error>;

impl Front {
    pub fn new(node: Arc<Node>) -> Self {
        let (uploads, unfinished) = Default::default();
        Self { committer: Committer::new(node.clone()), node, uploads, unfinished }
    }

    /// Packets that write do so in the order of these calls.
    pub fn packet(&self, packet: Bytes) -> impl Future<Output = Answered> + use<> {
        let (node, request) = (self.node.clone(), Request::peek(&packet));
        let sender = request.as_ref().ok().and_then(Node::sender);
        let answer: Pin<Box<dyn Future<Output = Answered> + Send>> = match request {
            _ if packet.len() > MAX_PACKET => {
                Box::pin(async { Err(Error::TooLarge(MAX_PACKET as u64)) })
            }
            Err(_) if let Some(request) = TicketRequest::parse(&packet) => {
                let node = node.clone();
                Box::pin(async move { Ok(Some(node.ticket(&request))) })
            }
            Err(error) => Box::pin(async move { Err(error.into()) }),
            Ok(_) if let Some(sender) = sender => Box::pin(
                self.committer
                    .commit(sender, move |node, transaction| node.take(transaction, &packet)),
            ),
            Ok(_) => {
                let node = node.clone();
                Box::pin(blocking(move || node.answer(&packet).map(Some)))
            }
        };
        async move {
            let answer = answer.await;
            node.metrics.packet(if answer.is_ok() { "taken" } else { "ignored" });
            if let Ok(Some(answer)) = &answer
                && let (true, Ok(Answer::Reply(reply))) = (sender.is_some(), Answer::peek(answer))
            {
                node.metrics.replied(reply_code(reply).0);
            }
            answer
        }
    }

    pub async fn report(&self, mut body: Body, pass: &Pass) -> Result<Reply, Error> {
        let (stated, mut bytes) = (body.size_hint().exact(), Vec::new());
        while bytes.len() < Header::LEN && read_more(&mut body, &mut bytes).await? {}
        let (node, start) = (self.node.clone(), bytes[..bytes.len().min(Header::LEN)].to_vec());
        let (served, upload) = match blocking(move || node.begin_upload(&start)).await? {
            Ok(begun) => begun,
            Err(reply) => return Ok(reply),
        };
        let header = *upload.header();
        let _turn = Turn::take(self, (header.device, header.round))?;
        let reply = match stated.is_none_or(|len| len == upload.geometry().report()) {
            true => self.receive(served.clone(), upload, bytes, body, pass).await?,
            false => Reply::BeginAgain,
        };
        if reply != Reply::BeginAgain {
            self.unfinished.lock().remove(&(header.device, header.round, header.nonce));
        }
        served.note_reply(header.device, header.round, reply);
        Ok(reply)
    }

    /// Whether another report has begun with this nonce. The same one may be sent again.
    fn repeats_nonce(&self, header: &Header, tags: Vec<u8>) -> bool {
        let mut unfinished = self.unfinished.lock();
        if unfinished.len() == MAX_UNFINISHED {
            unfinished.clear();
        }
        *unfinished
            .entry((header.device, header.round, header.nonce))
            .or_insert_with(|| tags.clone())
            != tags
    }

    /// `bytes` are what has come of `body`, from the header on.
    async fn receive(
        &self,
        served: Arc<Served>,
        upload: Upload,
        mut bytes: Vec<u8>,
        mut body: Body,
        pass: &Pass,
    ) -> Result<Reply, Error> {
        let (header, blocks) = (*upload.header(), Spool::blocks_at(upload.geometry().report()));
        let first_len = upload.geometry().payload.min(header.segment_size.into()) as usize;
        let mut header_tag = Some(bytes[Header::LEN - Tag::LEN..Header::LEN].to_vec());
        let (mut intake, mut spool) = (upload.in_pieces(), self.node.store.spool());
        spool.push(bytes.drain(..Header::LEN).as_slice())?;
        let (mut verified, mut unnoted, mut is_over) = (0, PROGRESS, false);
        loop {
            if unnoted >= PROGRESS {
                pass.note_progress();
                unnoted = 0;
            }
            let Ok(more) = intake.verify_next(&bytes[verified..], &self.node.kernels) else {
                return Ok(Reply::BeginAgain);
            };
            if let Some(tag) = header_tag.take_if(|_| more != 0)
                && self.repeats_nonce(&header, [&tag, &bytes[first_len..][..Tag::LEN]].concat())
            {
                served.note_repeated_nonce(header.device, header.round);
                return Ok(Reply::BeginAgain);
            }
            verified += more;
            if verified >= PIECE || is_over {
                self.write(blocks, || {
                    spool.push(bytes.drain(..std::mem::take(&mut verified)).as_slice())
                })?;
            }
            if is_over {
                break;
            }
            let before = bytes.len();
            is_over = !read_more(&mut body, &mut bytes).await?;
            unnoted += bytes.len() - before;
        }
        let Some(report) = intake.finish().ok().filter(|_| bytes.is_empty()) else {
            return Ok(Reply::BeginAgain);
        };
        let staged = self.write(blocks, || spool.finish())?;
        pass.note_progress();
        self.committer
            .commit(Sender::Device(header.device), move |_, transaction| {
                served.store(transaction, &header, report, staged)
            })
            .await
    }

    fn write<T>(
        &self,
        blocks: bool,
        write: impl FnOnce() -> crate::store::Result<T>,
    ) -> Result<T, Error> {
        let outcome = if blocks { tokio::task::block_in_place(write) } else { write() };
        outcome.map_err(Error::from).inspect_err(|error| self.node.note_failure(error))
    }
}

/// One of a device's uploads in a round.
struct Turn<'a>(&'a Front, (DeviceId, u32));

impl<'a> Turn<'a> {
    fn take(front: &'a Front, of: (DeviceId, u32)) -> Result<Self, Error> {
        match front.uploads.lock().entry(of).or_default() {
            &mut MAX_UPLOADS => return Err(Error::Busy(Limit::Uploads)),
            count => *count += 1,
        }
        Ok(Self(front, of))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut uploads = self.0.uploads.lock();
        if let Some(count @ 2..) = uploads.remove(&self.1) {
            uploads.insert(self.1, count - 1);
        }
    }
}

/// Returns whether there was more.
pub async fn read_more(body: &mut Body, bytes: &mut Vec<u8>) -> Result<bool, Error> {
    let frame =
        body.frame().await.transpose().map_err(|error| Error::BadRequest(error.to_string()))?;
    Ok(frame
        .inspect(|frame| bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data)))
        .is_some())
}
