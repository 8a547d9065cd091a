//! Between the runtime's streams and the threads that block.

use std::io::{self, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes};
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use crate::store::BlobReader;

/// A host that dies in mid-request holds nothing up for longer.
const STALL: Duration = Duration::from_secs(120);

/// A request's body, for a thread that blocks.
pub struct Incoming {
    body: Body,
    unread: Bytes,
    runtime: Handle,
    pub has_failed: bool,
}

impl From<Body> for Incoming {
    fn from(body: Body) -> Self {
        Self { body, unread: Bytes::new(), runtime: Handle::current(), has_failed: false }
    }
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.has_failed {
            match self
                .runtime
                .block_on(async { tokio::time::timeout(STALL, self.body.frame()).await })
            {
                Ok(None) => return Ok(0),
                Ok(Some(Ok(frame))) => self.unread = frame.into_data().unwrap_or_default(),
                Ok(Some(Err(_))) | Err(_) => self.has_failed = true,
            }
        }
        if self.has_failed {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        let piece = self.unread.split_to(buffer.len().min(self.unread.len()));
        buffer[..piece.len()].copy_from_slice(&piece);
        Ok(piece.len())
    }
}

/// A blob as a response's body, a piece at a time.
pub struct Outgoing(pub BlobReader);

impl hyper::body::Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let BlobReader { len, source, .. } = &mut self.get_mut().0;
        let mut piece = vec![0; (*len).min(1 << 20) as usize];
        *len -= piece.len() as u64;
        Poll::Ready((!piece.is_empty()).then(|| {
            tokio::task::block_in_place(|| source.read_exact(&mut piece))
                .map(|()| Frame::data(piece.into()))
        }))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.len)
    }
}

/// A stream for a thread that blocks.
pub struct Blocking<S> {
    pub stream: S,
    runtime: Handle,
    pub deadline: Instant,
}

impl<S> Blocking<S> {
    pub fn new(stream: S, patience: Duration) -> Self {
        Self { stream, runtime: Handle::current(), deadline: Instant::now() + patience }
    }

    fn wait<T>(&mut self, work: impl AsyncFnOnce(&mut S) -> io::Result<T>) -> io::Result<T> {
        self.runtime.block_on(async { timeout_at(self.deadline, work(&mut self.stream)).await? })
    }
}

impl<S: AsyncRead + Unpin> Read for Blocking<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait(async |stream| stream.read(buffer).await)
    }
}

impl<S: AsyncWrite + Unpin> Write for Blocking<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait(async |stream| stream.write(bytes).await)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.wait(async |stream| stream.flush().await)
    }
}
