//! What a device does and sends, on `hushsum-core` alone.

use std::convert::Infallible;

use hushsum_core::Error;
use hushsum_core::dtype::DType;
use hushsum_core::keys::{Credentials, PairKey, PublicKey, SecretKey};
use hushsum_core::layout::{Layout, Role, Span};
use hushsum_core::link::{Exchange, Fetch, News, PACKET_SIZE, Poll, Request, Upload};
use hushsum_core::mask::Cipher;
use hushsum_core::report::{Binding, Draft, Nonce, Quantization, Report, ReportOptions};
use hushsum_core::round::Round;
use hushsum_core::task::Task;
use hushsum_core::wire::Digest;
use serde::Deserialize;
use serde_json::{Value, json};

use super::forms::{Hex, Key, Named, Outcome, name_of, values};

#[derive(Deserialize)]
pub struct Provisioning {
    secret: Key,
    aggregators: Vec<Key>,
}

pub fn keys(Provisioning { secret, aggregators }: Provisioning) -> Outcome {
    let secret = SecretKey::from_bytes(*secret);
    let credentials =
        secret.credentials(&Vec::from_iter(aggregators.iter().map(|key| PublicKey(key.0))))?;
    Ok(
        json!({ "public": hex::encode(secret.public().0), "keys": hex::encode(credentials.expose()) }),
    )
}

#[derive(Deserialize)]
pub struct Derivation {
    pair: Key,
    task: Key,
    round: Key,
    nonce: Hex<Nonce>,
    index: u8,
}

pub fn report_keys(Derivation { pair, task, round, nonce, index }: Derivation) -> Outcome {
    let (binding, pair) = (
        Binding { task: Digest(*task), round: Digest(*round), nonce: *nonce },
        PairKey::from_bytes(*pair),
    );
    let keys = binding.keys(&pair, index);
    Ok(json!({
        "vector_seed": hex::encode(keys.vector_seed().expose()),
        "scalar_seed": hex::encode(keys.scalar_seed().expose()),
        "segment_key": hex::encode(keys.segment_key().expose()),
        "admission_tag": hex::encode(keys.admission_tag().0),
    }))
}

/// A device's keys and layout, and the rest of a case.
#[derive(Deserialize)]
pub struct OnDevice<Rest> {
    keys: Hex,
    layout: Key,
    tensors: Vec<Tensor>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Deserialize)]
struct Tensor {
    len: u32,
    role: Named<Role>,
}

impl<Rest> OnDevice<Rest> {
    pub fn run(&self, work: impl FnOnce(&Credentials, Layout<'_>, &Rest) -> Outcome) -> Outcome {
        let spans = Vec::from_iter(
            self.tensors.iter().map(|tensor| Span { len: tensor.len, role: tensor.role.0 }),
        );
        work(
            &Credentials::from_bytes(&self.keys)?,
            Layout::new(&Digest(*self.layout), &spans)?,
            &self.rest,
        )
    }
}

#[derive(Deserialize)]
pub struct TaskBytes {
    task: Hex,
}

pub fn task(case: OnDevice<TaskBytes>) -> Outcome {
    case.run(|credentials, layout, TaskBytes { task }| {
        let task = Task::parse(task)?;
        credentials.check_task(&task)?;
        task.check_layout(&layout)?;
        let (update, max_weight) = (task.fields().update as u8, task.fields().max_weight);
        Ok(json!({ "digest": task.digest().to_string(), "update": update, "max_weight": max_weight }))
    })
}

#[derive(Deserialize)]
pub struct RoundBytes {
    round: Hex,
}

pub fn round(RoundBytes { round }: RoundBytes) -> Outcome {
    let (round, settings) = Round::parse_with_settings(&round)?;
    Ok(json!({
        "digest": round.digest().to_string(),
        "number": round.number(),
        "model": round.model().to_string(),
        "shift": round.shift(),
        "settings": hex::encode(settings),
    }))
}

#[derive(Deserialize)]
pub struct Reporting {
    task: Hex,
    round: Hex,
    model: Key,
    weight: u32,
    segment_size: u32,
    clock: Hex<[u8; 8]>,
    nonce: Hex<Nonce>,
    measures: Vec<Push>,
    pushes: Vec<Push>,
    metrics: Vec<Metric>,
}

#[derive(Deserialize)]
struct Push {
    dtype: Named<DType>,
    values: Hex,
    base: Option<Hex>,
    scale: Option<Hex<[u8; 4]>>,
    zero_point: Option<i8>,
}

#[derive(Deserialize)]
struct Metric {
    name: String,
    value: Hex<[u8; 4]>,
}

pub fn report(case: OnDevice<Reporting>) -> Outcome {
    report_under(Cipher::ChaCha20, case)
}

pub fn report_under(cipher: Cipher, case: OnDevice<Reporting>) -> Outcome {
    case.run(|credentials, layout, case| {
        let (task, (round, _, brief)) =
            (Task::parse(&case.task)?, Round::parse_with_brief(&case.round)?);
        let mut options = ReportOptions::new(Digest(*case.model));
        (options.weight, options.segment_size) = (case.weight, case.segment_size);
        options.clock = u64::from_le_bytes(*case.clock);
        let draft = Draft::with_brief(
            credentials,
            &task,
            layout,
            (&round, &brief),
            options,
            &mut Given(*case.nonce),
        )?
        .masked_with(cipher)?;

        let mut sent = Vec::new();
        let sink = &mut |bytes: &[u8]| sent.extend_from_slice(bytes);
        let mut report = Report::begin(draft, sink);
        case.measures.iter().try_for_each(|piece| piece.measure(&mut report))?;
        case.pushes.iter().try_for_each(|push| push.to(&mut report, sink))?;
        let metrics =
            case.metrics.iter().map(|metric| (&*metric.name, f32::from_le_bytes(*metric.value)));
        let clipped = report.clipped();
        report.finish(&Vec::from_iter(metrics), sink)?;
        Ok(json!({ "report": hex::encode(sent), "clipped": clipped }))
    })
}

impl Push {
    fn scale(&self) -> f32 {
        self.scale.map_or(1.0, |scale| f32::from_le_bytes(*scale))
    }

    fn quantization(&self) -> Quantization {
        Quantization { scale: self.scale(), zero_point: self.zero_point.unwrap_or(0) }
    }

    fn measure(&self, report: &mut Report<'_>) -> Result<(), Error> {
        let given = &self.values;
        match (self.dtype.0, &self.base) {
            (DType::F32, None) => report.measure(&values::<f32>(given)),
            (DType::F64, None) => report.measure(&values::<f64>(given)),
            (DType::F32, Some(base)) => {
                report.measure_difference(&values::<f32>(given), &values(base))
            }
            (DType::F64, Some(base)) => {
                report.measure_difference(&values::<f64>(given), &values(base))
            }
            (_, Some(base)) => {
                report.measure_quantized_difference(&values(given), &values(base), self.scale())
            }
            (_, None) => report.measure_quantized(&values(given), self.quantization()),
        }
    }

    fn to(&self, report: &mut Report<'_>, sink: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
        let given = &self.values;
        match (self.dtype.0, &self.base) {
            (DType::F32, None) => report.push(&values::<f32>(given), sink),
            (DType::F64, None) => report.push(&values::<f64>(given), sink),
            (DType::F32, Some(base)) => {
                report.push_difference(&values::<f32>(given), &values(base), sink)
            }
            (DType::F64, Some(base)) => {
                report.push_difference(&values::<f64>(given), &values(base), sink)
            }
            (DType::I8, Some(base)) => {
                report.push_quantized_difference(&values(given), &values(base), self.scale(), sink)
            }
            (DType::I8, None) => report.push_quantized(&values(given), self.quantization(), sink),
            _ => report.push(&values::<i64>(given), sink),
        }
    }
}

#[derive(Deserialize)]
pub struct Polling {
    nonce: Hex<Nonce>,
    answer: Hex,
}

pub fn poll(case: OnDevice<Polling>) -> Outcome {
    case.run(|credentials, layout, Polling { nonce, answer }| {
        let mut poll = Poll::new(credentials, &layout, &mut Given(nonce.0))?;
        let (request, reply) = ask(&mut poll, PACKET_SIZE, answer)?;
        Ok(json!({ "request": request, "reply": reply, "news": poll.news().map(describe) }))
    })
}

pub fn describe(news: &News) -> Value {
    let round = news.round.map(|round| {
        json!({
            "number": round.number,
            "digest": round.digest.to_string(),
            "len": round.len,
            "model_len": hex::encode(round.model_len.to_le_bytes()),
            "seconds_left": round.seconds_left,
            "reply": round.reply.map(name_of),
        })
    });
    json!({
        "task": news.task.to_string(),
        "task_len": news.task_len,
        "clock": hex::encode(news.clock.to_le_bytes()),
        "poll_after": news.poll_after,
        "round": round,
    })
}

#[derive(Deserialize)]
pub struct Fetching {
    nonce: Hex<Nonce>,
    digest: Key,
    offset: Hex<[u8; 8]>,
    len: usize,
    answer: Hex,
}

pub fn fetch(case: OnDevice<Fetching>) -> Outcome {
    case.run(|credentials, layout, Fetching { nonce, digest, offset, len, answer }| {
        let (caller, mut bytes) = (Poll::new(credentials, &layout, &mut Given(nonce.0))?.caller(), vec![0; *len]);
        let mut fetch = Fetch::new(caller, Digest(digest.0), u64::from_le_bytes(offset.0), &mut bytes);
        let (request, reply) = ask(&mut fetch, PACKET_SIZE, answer)?;
        bytes.truncate(answer.len() - hushsum_core::link::Answer::CHUNK_OVERHEAD);
        Ok(json!({ "request": request, "reply": reply, "bytes": reply.is_none().then(|| hex::encode(bytes)) }))
    })
}

#[derive(Deserialize)]
pub struct Uploading {
    report: Hex,
    answer: Hex,
}

pub fn upload(case: OnDevice<Uploading>) -> Outcome {
    case.run(|credentials, _, Uploading { report, answer }| {
        let size = hushsum_core::report::Header::peek(report)?.segment_size as usize + PACKET_SIZE;
        let (mut window, packet, mut frames) = (vec![0; 32 * size], &mut vec![0; size], Vec::new());
        let mut upload = Upload::new(credentials, &mut window);
        upload.write(report)?;
        upload.end();
        let (begin, reply) = ask(&mut upload, size, answer)?;
        while let Some(len) = upload.transmit(packet)? {
            frames.push(hex::encode(&packet[..len]));
        }
        Ok(json!({ "begin": begin, "reply": reply, "frames": frames }))
    })
}

#[derive(Deserialize)]
pub struct Packet {
    pair: Key,
    packet: Hex,
}

pub fn request(Packet { pair, packet }: Packet) -> Outcome {
    let is_radio = hushsum_core::link::radio::packet_size(&packet).is_some();
    if !matches!(Request::peek(&packet)?, Request::Frame(_)) || is_radio {
        Request::verify(&packet, &PairKey::from_bytes(*pair))?;
    }
    Ok(json!({ "kind": packet[usize::from(!is_radio)] }))
}

/// Returns the first request, and the reply if the `answer` is one.
fn ask(
    exchange: &mut dyn Exchange,
    packet_size: usize,
    answer: &[u8],
) -> Outcome<(String, Option<String>)> {
    let packet = &mut vec![0; packet_size];
    let len = exchange.transmit(packet)?.unwrap_or(0);
    exchange.receive(answer)?;
    let reply = match (exchange.outcome(), hushsum_core::link::Answer::peek(answer)?) {
        (Some(_), hushsum_core::link::Answer::Reply(reply)) | (Some(Err(reply)), _) => {
            Some(name_of(reply))
        }
        _ => None,
    };
    Ok((hex::encode(&packet[..len]), reply))
}

/// The case's nonce, as a source of nonces.
pub struct Given(pub Nonce);

impl rand::TryRng for Given {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        rand::rand_core::utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        rand::rand_core::utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.iter_mut().zip(self.0).for_each(|(byte, given)| *byte = given);
        Ok(())
    }
}
