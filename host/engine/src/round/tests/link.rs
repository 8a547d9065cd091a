//! A device on a link that loses, repeats, delays and damages packets.

use hushsum_core::keys::Credentials;
use hushsum_core::link::{Exchange, Fetch, News, PACKET_SIZE, Poll, Upload};
use hushsum_core::report::{Draft, Report as Streaming, ReportOptions};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;

pub struct Link {
    pub schedule: Schedule,
    /// The chance that a packet is lost, and that it is repeated late or damaged.
    pub loss: f64,
    pub mischief: f64,
    pub packet_size: usize,
    /// Every packet that the device sent, and that the leader did.
    pub sent: Vec<Vec<u8>>,
    pub answers: Vec<Vec<u8>>,
    rng: ChaCha8Rng,
}

impl Link {
    pub fn new(seed: u64) -> Self {
        let (schedule, rng) = (Schedule::default(), ChaCha8Rng::seed_from_u64(seed));
        Self {
            schedule,
            loss: 0.0,
            mischief: 0.0,
            packet_size: PACKET_SIZE,
            sent: vec![],
            answers: vec![],
            rng,
        }
    }

    /// Sends all that waits, and delivers the answers or a time-out.
    pub fn step(&mut self, fleet: &mut Simulation, exchange: &mut dyn Exchange) {
        let (mut packet, mut heard) = (vec![0; self.packet_size], false);
        let first = self.answers.len();
        while let Some(len) = exchange.transmit(&mut packet).unwrap() {
            self.sent.push(packet[..len].into());
            for request in self.carry(false, self.sent.len() - 1) {
                self.answers.extend(fleet.receive(&request, self.schedule).ok().flatten());
            }
        }
        for index in first..self.answers.len() {
            for answer in self.carry(true, index) {
                heard |= exchange.receive(&answer).is_ok();
            }
        }
        if !heard {
            exchange.timeout().unwrap();
        }
    }

    /// What arrives when a packet is sent.
    fn carry(&mut self, to_device: bool, index: usize) -> Vec<Vec<u8>> {
        let (log, rng) = (if to_device { &self.answers } else { &self.sent }, &mut self.rng);
        let mut arriving = vec![log[index].clone()];
        if rng.random_bool(self.mischief) {
            let mut damaged = log[index].clone();
            damaged[rng.random_range(0..log[index].len())] ^= 1 << rng.random_range(0..8);
            arriving.insert(0, damaged);
            let old = log[index.saturating_sub(rng.random_range(0..30))].clone();
            arriving.insert(rng.random_range(0..3), old);
        }
        arriving.retain(|_| !rng.random_bool(self.loss));
        arriving
    }

    pub fn run(
        &mut self,
        fleet: &mut Simulation,
        exchange: &mut dyn Exchange,
    ) -> Result<(), Reply> {
        loop {
            match exchange.outcome() {
                Some(outcome) => return outcome,
                None => self.step(fleet, exchange),
            }
        }
    }

    pub fn poll(&mut self, fleet: &mut Simulation, device: &Credentials) -> Result<News, Reply> {
        let task = fleet.task().clone();
        let mut poll = Poll::new(device, &task.layout().core(), &mut self.rng).unwrap();
        self.run(fleet, &mut poll).map(|()| *poll.news().unwrap())
    }

    pub fn fetch(
        &mut self,
        fleet: &mut Simulation,
        device: &Credentials,
        digest: Digest,
        range: std::ops::Range<u64>,
    ) -> Result<Vec<u8>, Reply> {
        let poll = Poll::new(device, &fleet.task().layout().core(), &mut self.rng).unwrap();
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.run(fleet, &mut Fetch::new(poll.caller(), digest, range.start, &mut bytes))
            .map(|()| bytes)
    }

    /// Writes the next `bytes` of a report, and drives the link whenever the window is full.
    pub fn write(&mut self, fleet: &mut Simulation, upload: &mut Upload<'_>, mut bytes: &[u8]) {
        loop {
            bytes = &bytes[upload.write(bytes).unwrap()..];
            if bytes.is_empty() {
                return;
            }
            self.step(fleet, upload);
        }
    }

    /// Streams a report through a window, as firmware does.
    pub fn report(
        &mut self,
        fleet: &mut Simulation,
        (device, round, options): (&Credentials, &Round, ReportOptions),
        values: &[f32],
        window: usize,
    ) -> Result<(), Reply> {
        let (task, mut window) = (fleet.task().clone(), vec![0; window]);
        let draft =
            Draft::new(device, task.core(), task.layout().core(), round, options, &mut self.rng);
        let mut upload = Upload::new(device, &mut window);
        let sink = &mut |bytes: &[u8]| self.write(fleet, &mut upload, bytes);
        let mut report = Streaming::begin(draft.unwrap(), sink);
        report.push(values, sink).unwrap();
        report.finish(&[], sink).unwrap();
        upload.end();
        self.run(fleet, &mut upload)
    }
}

pub fn options(round: &Round, segment_size: u32, clock: u64) -> ReportOptions {
    let mut options = ReportOptions::new(round.model());
    (options.segment_size, options.clock) = (segment_size, clock);
    options
}

impl Rig {
    pub fn credentials(&self, device: usize) -> Credentials {
        self.keys[device].credentials(self.fleet.task().fields().aggregators).unwrap()
    }

    /// The bytes of a report in three segments, with this `clock` in its header.
    pub fn report_at(&self, device: usize, round: &Round, clock: u64) -> Vec<u8> {
        let tensors = one_hot(device);
        let update = Update { options: options(round, 64, clock), ..Update::new(MODEL, &tensors) };
        let (task, kernels) = (self.fleet.task(), self.fleet.kernels());
        self.device(device).report(task, round, &update, kernels, &mut rand::rng()).unwrap().bytes
    }

    /// Sends these bytes as frames, through a window of one segment, and then says that there are no more.
    pub fn stream(&mut self, link: &mut Link, device: usize, bytes: &[u8]) -> Result<(), Reply> {
        let (credentials, mut window) = (self.credentials(device), [0; 80]);
        let mut upload = Upload::new(&credentials, &mut window);
        link.write(&mut self.fleet, &mut upload, bytes);
        upload.end();
        link.run(&mut self.fleet, &mut upload)
    }
}
