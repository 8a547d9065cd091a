//! A device as firmware would be: packets of 180 bytes, and a window of 1 KiB.

use std::time::{Duration, Instant};

use hushsum::round::Round;
use hushsum::service::LeaderLink;
use hushsum_core::link::{Exchange, Fetch, PACKET_SIZE, Poll, Upload};
use hushsum_core::report::Reply;
use hushsum_core::wire::Digest;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::site::{PATIENCE, Site};

pub const TIMEOUT: Duration = Duration::from_millis(30);

pub trait Line {
    fn send(&mut self, packet: &[u8]);
    /// `None` after a time-out.
    fn receive(&mut self) -> Option<Vec<u8>>;
}

/// Each packet is an HTTP request.
pub struct Posts(LeaderLink, Vec<Vec<u8>>);

impl Posts {
    pub fn new(site: &Site) -> Self {
        Self(LeaderLink::new(&site.url(), None).unwrap(), Vec::new())
    }
}

impl Line for Posts {
    fn send(&mut self, packet: &[u8]) {
        self.1.extend(self.0.exchange(packet).ok().filter(|answer| !answer.is_empty()));
    }

    fn receive(&mut self) -> Option<Vec<u8>> {
        self.1.pop()
    }
}

pub struct Firmware<'a> {
    site: &'a Site,
    device: usize,
    line: &'a mut dyn Line,
    /// The chance that a packet is lost, each way.
    pub loss: f64,
    rng: ChaCha8Rng,
    started: Instant,
}

impl<'a> Firmware<'a> {
    pub fn new(site: &'a Site, device: usize, line: &'a mut dyn Line) -> Self {
        Self {
            site,
            device,
            line,
            loss: 0.0,
            rng: ChaCha8Rng::seed_from_u64(device as u64),
            started: Instant::now(),
        }
    }

    /// Polls, fetches the task, the round and the model, and reports. The power fails after `bytes`.
    pub fn take_part(&mut self, bytes: usize) -> Option<Result<(), Reply>> {
        let (task, keys) = (&self.site.task, self.site.keys(self.device));
        let mut poll = Poll::new(&keys, &task.layout().core(), &mut rand::rng()).unwrap();
        self.complete(&mut poll).unwrap();
        let (news, open) = (poll.news().unwrap(), poll.news().unwrap().round.unwrap());
        let mut fetch = |digest, len: u64| {
            let mut bytes = vec![0; len as usize];
            self.complete(&mut Fetch::new(poll.caller(), digest, 0, &mut bytes)).unwrap();
            assert_eq!(Digest::of(&bytes), digest);
            bytes
        };
        assert_eq!(fetch(news.task, news.task_len.into()), task.bytes());
        let round = Round::parse(fetch(open.digest, open.len.into())).unwrap();
        fetch(round.model(), open.model_len);

        let (report, window) =
            (self.site.report(self.device, &round, news.clock).unwrap(), &mut [0; 1024]);
        let (mut upload, mut rest) =
            (Upload::new(&keys, window), &report[..bytes.min(report.len())]);
        while !rest.is_empty() {
            rest = &rest[upload.write(rest).unwrap()..];
            self.step(&mut upload);
        }
        (bytes >= report.len()).then(|| {
            upload.end();
            self.complete(&mut upload)
        })
    }

    fn complete(&mut self, exchange: &mut dyn Exchange) -> Result<(), Reply> {
        while exchange.outcome().is_none() {
            self.step(exchange);
        }
        exchange.outcome().unwrap()
    }

    fn step(&mut self, exchange: &mut dyn Exchange) {
        assert!(self.started.elapsed() < PATIENCE);
        let packet = &mut [0; PACKET_SIZE];
        while let Some(len) = exchange.transmit(packet).unwrap() {
            if !self.rng.random_bool(self.loss) {
                self.line.send(&packet[..len]);
            }
        }
        while let Some(answer) = self.line.receive() {
            assert!(answer.len() <= PACKET_SIZE);
            if !self.rng.random_bool(self.loss) && exchange.receive(&answer).is_ok() {
                return;
            }
        }
        _ = exchange.timeout();
    }
}
