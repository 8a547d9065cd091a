//! A link on a clock of its own, and firmware that drives it with the calls below the client.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow};
use hushsum::round::{Digest, Schedule, SecretKey, Simulation};
use hushsum_core::keys::Credentials;
use hushsum_core::link::radio::{self, Radio};
use hushsum_core::link::{self, Caller, Exchange, News, Timer};
use hushsum_core::patch::{Patcher, Patches};
use hushsum_core::report::{Draft, Report, ReportOptions};
use hushsum_core::round::Round;
use hushsum_core::task::Task;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

pub use super::chip::Traffic;

pub struct Air {
    /// In milliseconds. Each takes up to a fifth longer.
    pub round_trip: u32,
    /// The chance that a packet is lost; and that a damaged copy and an old packet come with it.
    pub loss: f64,
    pub mischief: f64,
    /// In place of the timer's.
    pub fixed_wait: Option<u32>,
    pub traffic: Traffic,
    now: u32,
    timer: Timer,
    /// By their time of arrival, and then in order.
    inbox: BTreeMap<(u32, usize), Vec<u8>>,
    /// All that went up, and down.
    logs: [Vec<Vec<u8>>; 2],
    delivered: usize,
    rng: ChaCha8Rng,
}

impl Air {
    pub fn new(seed: u64, round_trip: u32, loss: f64) -> Self {
        let (traffic, timer, inbox, logs) = Default::default();
        let rng = ChaCha8Rng::seed_from_u64(seed);
        Self {
            round_trip,
            loss,
            mischief: 0.0,
            fixed_wait: None,
            traffic,
            now: 0,
            timer,
            inbox,
            logs,
            delivered: 0,
            rng,
        }
    }

    /// Sends what there is to send, and waits for one answer.
    pub fn step(
        &mut self,
        leader: &mut Simulation,
        exchange: &mut dyn Exchange,
        size: usize,
    ) -> anyhow::Result<()> {
        let (mut packet, mut has_sent) = (vec![0; size], false);
        let arrival = self.now + self.round_trip + self.rng.random_range(0..=self.round_trip / 5);
        while let Some(len) = exchange.transmit(&mut packet)? {
            (has_sent, self.traffic.up) = (true, self.traffic.up + len);
            for request in self.carry(0, &packet[..len]) {
                let answer = leader
                    .receive(&request, Schedule::default())
                    .ok()
                    .flatten()
                    .unwrap_or_default();
                for packet in radio::packets(&request, &answer) {
                    self.traffic.down += packet.len();
                    for packet in self.carry(1, packet) {
                        self.delivered += 1;
                        self.inbox.insert((arrival, self.delivered), packet);
                    }
                }
            }
        }
        self.traffic.round_trips += usize::from(has_sent);
        let deadline = self.now + self.fixed_wait.unwrap_or(self.timer.start(self.now, has_sent));
        while let Some(next) = self.inbox.first_entry().filter(|next| next.key().0 <= deadline) {
            self.now = self.now.max(next.key().0);
            if exchange.receive(&next.remove()).is_ok() {
                self.timer.answered(self.now);
                return Ok(());
            }
        }
        self.now = deadline;
        self.timer.expired();
        Ok(exchange.timeout()?)
    }

    /// What arrives of a `packet`.
    fn carry(&mut self, direction: usize, packet: &[u8]) -> Vec<Vec<u8>> {
        let (log, rng, mut arriving) =
            (&mut self.logs[direction], &mut self.rng, vec![packet.to_vec()]);
        self.traffic.longest_packet = self.traffic.longest_packet.max(packet.len());
        log.push(packet.into());
        if rng.random_bool(self.mischief) {
            let mut damaged = packet.to_vec();
            damaged[rng.random_range(0..packet.len())] ^= 1 << rng.random_range(0..8);
            arriving.insert(0, damaged);
            let old = log[log.len().saturating_sub(rng.random_range(1..200))].clone();
            arriving.insert(rng.random_range(0..3), old);
        }
        arriving.retain(|_| !rng.random_bool(self.loss));
        arriving
    }

    pub fn complete(
        &mut self,
        leader: &mut Simulation,
        exchange: &mut dyn Exchange,
        size: usize,
    ) -> anyhow::Result<()> {
        loop {
            match exchange.outcome() {
                Some(outcome) => return outcome.map_err(|reply| anyhow!("{reply:?}")),
                None => self.step(leader, exchange, size)?,
            }
        }
    }
}

pub struct Board {
    pub keys: Credentials,
    pub air: Air,
    pub packet_size: u16,
    /// Without one it uses the plain packets, and no patch.
    pub burst: Option<u8>,
    pub model: Vec<u8>,
    pub held: Option<Digest>,
}

impl Board {
    pub fn new(
        leader: &mut Simulation,
        air: Air,
        packet_size: u16,
        burst: Option<u8>,
    ) -> anyhow::Result<Self> {
        let key = SecretKey::random(&mut rand::rng());
        leader.enroll_key(&key.public())?;
        let keys = key.credentials(leader.task().fields().aggregators)?;
        Ok(Self { keys, air, packet_size, burst, model: Vec::new(), held: None })
    }

    /// Polls, fetches the task, the round and its model, and reports this `update`.
    pub fn take_part(&mut self, leader: &mut Simulation, update: &[f32]) -> anyhow::Result<()> {
        let (known, size) = (leader.task().clone(), self.packet_size.into());
        let radio = self.burst.map(|burst| Radio::new(self.packet_size, burst)).transpose()?;
        let (layout, nonces) = (known.layout().core(), &mut rand::rng());
        let mut line = Line { air: &mut self.air, leader, size, radio };
        let (caller, news) = line.poll(&self.keys, &layout)?;
        let open = news.round.context("no round is open")?;
        let task = line.fetch(caller, news.task, 0, news.task_len.into())?;
        let bytes = line.fetch(caller, open.digest, 0, open.len.into())?;
        let (task, (round, _, brief)) = (Task::parse(&task)?, Round::parse_with_brief(&bytes)?);

        let window = usize::from(self.burst.unwrap_or(8)) * (size - 11);
        if self.held != Some(round.model()) {
            self.model.resize(open.model_len as usize, 0);
            let held = self.held.take();
            match radio.and(Patches::of(&bytes)).map(|patches| patches.shortest(held.as_ref())) {
                None => self.model = line.fetch(caller, round.model(), 0, open.model_len)?,
                Some((patch, is_difference)) => {
                    let mut patcher = Patcher::new(&mut self.model, is_difference);
                    for at in (0..patch.len).step_by(window) {
                        patcher.push(&line.fetch(
                            caller,
                            patch.digest,
                            at,
                            (patch.len - at).min(window as u64),
                        )?)?;
                    }
                }
            }
        }

        let mut options = ReportOptions::new(*self.held.insert(Digest::of(&self.model)));
        (options.segment_size, options.clock) =
            (if radio.is_some() { 4096 } else { 128 }, news.clock);
        let draft =
            Draft::with_brief(&self.keys, &task, layout, (&round, &brief), options, nonces)?;
        let mut bytes = Vec::new();
        let sink = &mut |more: &[u8]| bytes.extend_from_slice(more);
        let mut report = Report::begin(draft, sink);
        report.push(update, sink)?;
        report.finish(&[], sink)?;
        line.upload(&self.keys, &bytes, &mut vec![0; window])
    }
}

/// The three errands, in either form of packets.
struct Line<'a> {
    air: &'a mut Air,
    leader: &'a mut Simulation,
    size: usize,
    radio: Option<Radio>,
}

impl Line<'_> {
    fn complete(&mut self, exchange: &mut dyn Exchange) -> anyhow::Result<()> {
        self.air.complete(self.leader, exchange, self.size)
    }

    fn poll<'k>(
        &mut self,
        keys: &'k Credentials,
        layout: &hushsum_core::layout::Layout<'_>,
    ) -> anyhow::Result<(Caller<'k>, News)> {
        let Some(radio) = self.radio else {
            let mut poll = link::Poll::new(keys, layout, &mut rand::rng())?;
            self.complete(&mut poll)?;
            return Ok((poll.caller(), *poll.news().context("no news")?));
        };
        let mut poll = radio::Poll::new(keys, layout, radio, &mut rand::rng())?;
        self.complete(&mut poll)?;
        Ok((poll.caller(), poll.news().context("no news")?))
    }

    fn fetch(
        &mut self,
        caller: Caller<'_>,
        digest: Digest,
        at: u64,
        len: u64,
    ) -> anyhow::Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        match self.radio {
            Some(radio) => {
                self.complete(&mut radio::Fetch::new(caller, radio, digest, at, &mut bytes))
            }
            None => self.complete(&mut link::Fetch::new(caller, digest, at, &mut bytes)),
        }
        .map(|()| bytes)
    }

    fn upload(
        &mut self,
        keys: &Credentials,
        mut report: &[u8],
        window: &mut [u8],
    ) -> anyhow::Result<()> {
        macro_rules! send {
            ($upload:expr) => {{
                let mut upload = $upload;
                report = &report[upload.write(report)?..];
                while !report.is_empty() {
                    self.air.step(self.leader, &mut upload, self.size)?;
                    report = &report[upload.write(report)?..];
                }
                upload.end();
                self.complete(&mut upload)
            }};
        }
        match self.radio {
            Some(radio) => send!(radio::Upload::new(keys, radio, window)?),
            None => send!(link::Upload::new(keys, window)),
        }
    }
}
