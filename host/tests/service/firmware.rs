//! A device as firmware would be: packets of 180 bytes in either form, and a window of 1 KiB.

use std::time::{Duration, Instant};

use hushsum::round::Round;
use hushsum::service::LeaderLink;
use hushsum_core::link::radio::{self, Radio};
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
        let answer = self.0.exchange(packet).unwrap_or_default();
        self.1.extend(radio::packets(packet, &answer).rev().map(Vec::from));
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
    radio: Option<Radio>,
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
            radio: None,
            rng: ChaCha8Rng::seed_from_u64(device as u64),
            started: Instant::now(),
        }
    }

    pub fn on_radio(self, is_on: bool) -> Self {
        Self { radio: is_on.then(|| Radio::new(PACKET_SIZE as u16, 16).unwrap()), ..self }
    }

    /// Polls, fetches the task, the round and the model, and reports. The power fails after `bytes`.
    pub fn take_part(&mut self, bytes: usize) -> Option<Result<(), Reply>> {
        let (task, keys) = (&self.site.task, self.site.keys(self.device));
        let (layout, nonces) = (task.layout().core(), &mut rand::rng());
        let (caller, news) = if let Some(radio) = self.radio {
            let mut poll = radio::Poll::new(&keys, &layout, radio, nonces).unwrap();
            self.complete(&mut poll).map(|()| (poll.caller(), poll.news().unwrap())).unwrap()
        } else {
            let mut poll = Poll::new(&keys, &layout, nonces).unwrap();
            self.complete(&mut poll).map(|()| (poll.caller(), *poll.news().unwrap())).unwrap()
        };
        let open = news.round.unwrap();
        let mut fetch = |digest, len: u64| {
            let mut bytes = vec![0; len as usize];
            match self.radio {
                Some(radio) => {
                    self.complete(&mut radio::Fetch::new(caller, radio, digest, 0, &mut bytes))
                }
                None => self.complete(&mut Fetch::new(caller, digest, 0, &mut bytes)),
            }
            .unwrap();
            assert_eq!(Digest::of(&bytes), digest);
            bytes
        };
        assert_eq!(fetch(news.task, news.task_len.into()), task.bytes());
        let round = Round::parse(fetch(open.digest, open.len.into())).unwrap();
        fetch(round.model(), open.model_len);

        let (report, window) =
            (self.site.report(self.device, &round, news.clock).unwrap(), &mut [0; 1024]);
        macro_rules! send {
            ($upload:expr) => {{
                let (mut upload, mut rest) = ($upload, &report[..bytes.min(report.len())]);
                while !rest.is_empty() {
                    rest = &rest[upload.write(rest).unwrap()..];
                    self.step(&mut upload);
                }
                (bytes >= report.len()).then(|| {
                    upload.end();
                    self.complete(&mut upload)
                })
            }};
        }
        match self.radio {
            Some(radio) => send!(radio::Upload::new(&keys, radio, window).unwrap()),
            None => send!(Upload::new(&keys, window)),
        }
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
