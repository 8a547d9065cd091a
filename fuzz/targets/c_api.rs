//! The C API as any sequence of calls, each with arrays of exactly the size that it is told.
//!
//! Beside the sanitizer, a real leader is the judge: it must store every report that finished, and
//! no other.

#![no_main]

use std::ffi::{CStr, c_int, c_void};
use std::mem::zeroed;
use std::sync::LazyLock;

use arbitrary::Arbitrary;
use hushsum_core::keys::SecretKey;
use hushsum_core::report::Reply;
use hushsum_core::ring::Ring;
use hushsum_engine::round::{Layout, Plan, Published, Round, Schedule, Simulation, Task};
use hushsum_engine::tensor::{Tensor, Tensors};
use hushsum_ffi::*;
use hushsum_fuzz::{Damage, Hosts, pick};

#[derive(Arbitrary, Debug)]
enum Call {
    Check {
        task: Damage,
        round: Damage,
        keys: Damage,
    },
    Begin {
        weight: u8,
        segment_size: u8,
        wrong_model: bool,
        writes_left: Option<u8>,
    },
    Push(Push),
    /// Pushes zeros for the values that are still due, and finishes.
    Finish {
        fill: bool,
        loss: Option<f32>,
    },
    Wipe,
    Link(Link),
    Shares(Shares),
    Measure(Push),
}

#[derive(Arbitrary, Debug)]
enum Push {
    F32(Vec<f32>),
    F64(Vec<f64>),
    I64(Vec<i64>),
    I8(Vec<i8>, f32, i8),
    F32Difference(Vec<(f32, f32)>),
    F64Difference(Vec<(f64, f64)>),
    I8Difference(Vec<(i8, i8)>, f32),
}

#[derive(Arbitrary, Debug)]
enum Link {
    Poll,
    Fetch {
        offset: u8,
        size: u8,
    },
    Upload {
        window: u16,
    },
    Write(u8),
    End,
    /// Sends a packet to the leader, and takes the answer.
    Exchange {
        capacity: u8,
        damage: Damage,
    },
    Timeout,
    PollRadio {
        packet_size: u8,
        burst: u8,
    },
}

#[derive(Arbitrary, Debug)]
enum Shares {
    Begin { index: u8, parties: u8 },
    Multiply { shape: [u8; 3], counts: [u8; 2] },
    Divide { divisor: u64, count: u8 },
    Combine { counts: [u8; 3] },
    Encode { values: Vec<f64>, frac_bits: u8, bound: f32, seeds: u8 },
}

/// A trained tensor, and a buffer.
static TENSORS: [hushsum_tensor; 2] = [
    hushsum_tensor { len: 18, role: HUSHSUM_TRAINED },
    hushsum_tensor { len: 2, role: HUSHSUM_BUFFER },
];

/// For the task with a norm bound.
static TRAINED: [hushsum_tensor; 1] = [hushsum_tensor { len: 20, role: HUSHSUM_TRAINED }];

static FIXTURE: LazyLock<(Hosts, Vec<Task>, SecretKey, [u8; 278])> = LazyLock::new(|| {
    let (hosts, key) = (Hosts::default(), SecretKey::from_bytes([1; 32]));
    let model = [("a", &[0f32; 18][..]), ("running_mean", &[0.0; 2])];
    let model =
        model.map(|(name, values)| (name.into(), Tensor::new(&[values.len()], values).unwrap()));
    let layout = Layout::of(&Tensors::from(model)).unwrap();
    let plain = Plan { clip: Some(8.0), ..Plan::new(1, 10) };
    let full = Plan {
        ring: Ring::Z64,
        max_weight: Some(100),
        metrics: vec![("loss".into(), 9.0)],
        ..plain.clone()
    };
    let tasks = [Plan { ring: Ring::Z16, ..plain.clone() }, plain, full]
        .map(|plan| hosts.task(layout.clone(), &plan));
    let trained =
        Layout::of(&Tensors::from([("a".into(), Tensor::new(&[20], &[0f32; 20]).unwrap())]))
            .unwrap();
    let following =
        hosts.task(layout, &Plan { self_scaling: true, max_weight: Some(100), ..Plan::new(1, 10) });
    let bounded = hosts.task(trained, &Plan { norm_bound: Some(1.0), ..Plan::new(1, 10) });
    let keys = *key.credentials(&hosts.public()).unwrap().expose();
    (hosts, tasks.into_iter().chain([bounded, following]).collect(), key, keys)
});

/// What the callbacks write to.
#[derive(Default)]
struct Wire {
    sent: Vec<u8>,
    writes_left: Option<u8>,
    nonces: u128,
}

unsafe extern "C" fn draw(wire: *mut c_void, nonce: *mut u8) -> c_int {
    unsafe {
        let wire = &mut *wire.cast::<Wire>();
        wire.nonces += 1;
        nonce.cast::<u128>().write_unaligned(wire.nonces);
    }
    0
}

unsafe extern "C" fn write(wire: *mut c_void, bytes: *const u8, size: usize) -> c_int {
    let (wire, bytes) =
        unsafe { (&mut *wire.cast::<Wire>(), std::slice::from_raw_parts(bytes, size)) };
    assert!(size <= 64);
    if wire.writes_left == Some(0) {
        return 1;
    }
    wire.writes_left = wire.writes_left.map(|left| left - 1);
    wire.sent.extend_from_slice(bytes);
    0
}

/// Each context has an allocation of its own, so that the sanitizer sees a write past its end.
struct Firmware {
    fleet: Simulation,
    open: Round,
    model: Published,
    keys: Box<hushsum_keys>,
    layout: Box<hushsum_layout>,
    task: Box<hushsum_task>,
    round: Box<hushsum_round>,
    report: Box<hushsum_report>,
    link: Box<hushsum_link>,
    party: Box<hushsum_party>,
    dealer: Box<hushsum_dealer>,
    wire: Box<Wire>,
    /// Buffers that a context may still refer to.
    lent: Vec<Vec<u8>>,
    /// The values that the report has taken, while it is under way.
    pushed: Option<usize>,
    uploaded: usize,
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Call>)| {
    let mut firmware = Firmware::new(pick(&FIXTURE.1, input.0).unwrap());
    // SAFETY: every call keeps the rules at the top of the header.
    input.1.into_iter().take(60).for_each(|call| unsafe { firmware.call(call) });
});

/// Whether a call went well. Its code must be one that the header lists.
fn ok(result: hushsum_result) -> bool {
    let text = |result| unsafe { CStr::from_ptr(hushsum_result_text(result)) };
    assert!(text(result) != text(u32::MAX) && result != HUSHSUM_ERROR_POINTER, "{result}");
    result == HUSHSUM_OK
}

/// Gives the result and the count.
macro_rules! with_values {
    ($call:ident, $report:expr, $values:expr $(, $more:expr)*) => {{
        let values: Box<[_]> = $values.into();
        (unsafe { $call($report, values.as_ptr(), values.len() $(, $more)*) }, values.len())
    }};
}

macro_rules! with_pairs {
    ($call:ident, $report:expr, $pairs:expr $(, $more:expr)*) => {{
        let (values, base): (Vec<_>, Vec<_>) = $pairs.into_iter().unzip();
        let (values, base) = (values.into_boxed_slice(), base.into_boxed_slice());
        (unsafe { $call($report, values.as_ptr(), base.as_ptr(), base.len() $(, $more)*) }, base.len())
    }};
}

impl Firmware {
    fn new(task: &Task) -> Self {
        let (hosts, _, key, keys) = &*FIXTURE;
        let (mut fleet, model) = (hosts.serve(task), Published::new((0..200).collect()));
        fleet.enroll_key(&key.public()).unwrap();
        let digest = hushsum_digest { bytes: task.fields().layout.0 };
        let tensors = if task.is_checked() { &TRAINED[..] } else { &TENSORS };
        // SAFETY: a context is plain words.
        let (task, round, report, link, party, dealer) = unsafe { zeroed() };
        Self {
            open: fleet.publish(model.clone(), b"settings").unwrap(),
            fleet,
            model,
            keys: Box::new(hushsum_keys { bytes: *keys }),
            layout: Box::new(hushsum_layout {
                digest,
                tensors: tensors.as_ptr(),
                count: tensors.len(),
            }),
            task: Box::new(task),
            round: Box::new(round),
            report: Box::new(report),
            link: Box::new(link),
            party: Box::new(party),
            dealer: Box::new(dealer),
            wire: Box::default(),
            lent: Vec::new(),
            pushed: None,
            uploaded: 0,
        }
    }

    fn lend(&mut self, bytes: Vec<u8>) -> (*mut u8, usize) {
        let bytes = self.lent.push_mut(bytes);
        bytes.shrink_to_fit();
        (bytes.as_mut_ptr(), bytes.len())
    }

    unsafe fn call(&mut self, call: Call) {
        let (report, wire) = (&raw mut *self.report, (&raw mut *self.wire).cast());
        unsafe {
            match call {
                Call::Check { task, round, keys } => {
                    // A report refers to the task, so it must end first.
                    self.call(Call::Wipe);
                    let mut keys = keys.to(&self.keys.bytes);
                    keys.resize(size_of::<hushsum_keys>(), 0);
                    let (keys, task) =
                        (self.lend(keys).0, self.lend(task.to(self.fleet.task().bytes())));
                    ok(hushsum_task_check(
                        &mut *self.task,
                        task.0,
                        task.1,
                        keys.cast(),
                        &*self.layout,
                    ));
                    let round = self.lend(round.to(self.open.bytes()));
                    ok(hushsum_round_check(&mut *self.round, round.0, round.1));
                }
                Call::Begin { weight, segment_size, wrong_model, writes_left } => {
                    (self.wire.sent, self.wire.writes_left, self.uploaded) =
                        (Vec::new(), writes_left, 0);
                    let options = hushsum_report_options {
                        model: hushsum_digest {
                            bytes: self.model.digest().0.map(|byte| byte ^ u8::from(wrong_model)),
                        },
                        weight: weight.into(),
                        segment_size: 32 * u32::from(segment_size % 8),
                        clock: self.wire.nonces as u64,
                        nonce: Some(draw),
                        write: Some(write),
                        context: wire,
                    };
                    let began =
                        ok(hushsum_report_begin(report, &*self.task, &*self.round, &options));
                    self.pushed = began.then_some(0);
                }
                Call::Push(push) => self.push(push),
                Call::Finish { fill, loss } => self.finish(fill, loss),
                Call::Wipe => {
                    assert!(ok(hushsum_report_wipe(report)));
                    self.pushed = None;
                }
                Call::Link(call) => self.link(call),
                Call::Shares(call) => self.shares(call),
                Call::Measure(values) => self.measure(values),
            }
        }
    }

    unsafe fn measure(&mut self, values: Push) {
        let report = &mut *self.report;
        let (result, _) = match values {
            Push::F32(values) => with_values!(hushsum_report_measure_f32, report, values),
            Push::F64(values) => with_values!(hushsum_report_measure_f64, report, values),
            Push::I64(_) => return,
            Push::I8(values, scale, zero) => {
                with_values!(hushsum_report_measure_i8, report, values, scale, zero)
            }
            Push::F32Difference(pairs) => {
                with_pairs!(hushsum_report_measure_f32_difference, report, pairs)
            }
            Push::F64Difference(pairs) => {
                with_pairs!(hushsum_report_measure_f64_difference, report, pairs)
            }
            Push::I8Difference(pairs, scale) => {
                with_pairs!(hushsum_report_measure_i8_difference, report, pairs, scale)
            }
        };
        assert_eq!(result == HUSHSUM_ERROR_ORDER, self.pushed.is_none());
        self.pushed = self.pushed.filter(|_| ok(result));
    }

    unsafe fn push(&mut self, push: Push) {
        let report = &mut *self.report;
        let (result, count) = match push {
            Push::F32(values) => with_values!(hushsum_report_push_f32, report, values),
            Push::F64(values) => with_values!(hushsum_report_push_f64, report, values),
            Push::I64(values) => with_values!(hushsum_report_push_i64, report, values),
            Push::I8(values, scale, zero) => {
                with_values!(hushsum_report_push_i8, report, values, scale, zero)
            }
            Push::F32Difference(pairs) => {
                with_pairs!(hushsum_report_push_f32_difference, report, pairs)
            }
            Push::F64Difference(pairs) => {
                with_pairs!(hushsum_report_push_f64_difference, report, pairs)
            }
            Push::I8Difference(pairs, scale) => {
                with_pairs!(hushsum_report_push_i8_difference, report, pairs, scale)
            }
        };
        assert_eq!(result == HUSHSUM_ERROR_ORDER, self.pushed.is_none());
        self.pushed = self.pushed.filter(|_| ok(result)).map(|pushed| pushed + count);
        let mut clipped = 0;
        assert_eq!(
            ok(unsafe { hushsum_report_clipped(&*self.report, &mut clipped) }),
            self.pushed.is_some()
        );
        assert!(clipped as usize <= self.pushed.unwrap_or(0));
    }

    unsafe fn finish(&mut self, fill: bool, loss: Option<f32>) {
        let Some(pushed) = self.pushed else {
            return assert_eq!(
                unsafe { hushsum_report_finish(&mut *self.report, std::ptr::null(), 0) },
                HUSHSUM_ERROR_ORDER
            );
        };
        if fill {
            unsafe { self.push(Push::F32(vec![0.0; 20 - pushed])) };
        }
        let metrics =
            Box::from_iter(loss.map(|value| hushsum_metric { name: c"loss".as_ptr(), value }));
        let finished = ok(unsafe {
            hushsum_report_finish(&mut *self.report, metrics.as_ptr(), metrics.len())
        });
        self.pushed = None;
        // A damaged task or round may still be a valid one, though not the leader's.
        match self.fleet.upload(self.wire.sent.clone()).unwrap() {
            Reply::Stored => assert!(finished),
            Reply::BeginAgain => assert!(!finished),
            reply => assert!(matches!(reply, Reply::UnknownTask | Reply::WrongModel | Reply::Late)),
        }
    }

    unsafe fn link(&mut self, call: Link) {
        let (link, mut size) = (&raw mut *self.link, 0);
        unsafe {
            ok(match call {
                Link::Poll => hushsum_link_poll(
                    link,
                    &*self.keys,
                    &*self.layout,
                    Some(draw),
                    (&raw mut *self.wire).cast(),
                ),
                Link::PollRadio { packet_size, burst } => {
                    let radio = hushsum_radio { packet_size: packet_size.into(), burst, latest: 0 };
                    hushsum_link_poll_radio(
                        link,
                        &radio,
                        &*self.keys,
                        &*self.layout,
                        Some(draw),
                        (&raw mut *self.wire).cast(),
                    )
                }
                Link::Fetch { offset, size } => {
                    let (digest, buffer) = (
                        hushsum_digest { bytes: self.model.digest().0 },
                        self.lend(vec![0; size.into()]),
                    );
                    hushsum_link_fetch(link, &digest, offset.into(), buffer.0.cast(), buffer.1)
                }
                Link::Upload { window } => {
                    let window = self.lend(vec![0; usize::from(window % 512)]);
                    self.uploaded = 0;
                    hushsum_link_upload(link, window.0, window.1)
                }
                Link::Write(most) => {
                    let bytes = Box::from_iter(
                        self.wire.sent[self.uploaded..].iter().copied().take(most.into()),
                    );
                    let result = hushsum_link_write(link, bytes.as_ptr(), bytes.len(), &mut size);
                    assert!(size <= bytes.len());
                    self.uploaded += size;
                    result
                }
                Link::End => hushsum_link_end(link),
                Link::Exchange { capacity, damage } => {
                    let mut packet = vec![0; capacity.into()];
                    ok(hushsum_link_transmit(link, packet.as_mut_ptr(), packet.len(), &mut size));
                    let answer = self.fleet.receive(&packet[..size], Schedule::default());
                    let answer = answer.ok().flatten().unwrap_or_default();
                    for answer in hushsum_core::link::radio::packets(&packet[..size], &answer) {
                        let received = Box::from(damage.to(answer));
                        let result =
                            hushsum_link_receive(link, <[u8]>::as_ptr(&received), received.len());
                        assert!(!ok(result) || *received == *answer);
                    }
                    hushsum_link_lacking(link, &mut size)
                }
                Link::Timeout => hushsum_link_timeout(link),
            });
            ok(hushsum_link_status(link));
            ok(hushsum_link_news(link, &mut zeroed()));
        }
    }

    unsafe fn shares(&mut self, call: Shares) {
        let (party, dealer) = (&raw mut *self.party, &raw mut *self.dealer);
        let words = |count: usize| vec![0x9e37_79b9_7f4a_7c15_u64; count];
        let seeds = |count: u8| {
            Box::from_iter((0..count % 6).map(|byte| hushsum_seed { bytes: [byte; 32] }))
        };
        unsafe {
            match call {
                Shares::Begin { index, parties } => {
                    let seeds = seeds(parties);
                    ok(hushsum_party_begin(
                        party,
                        &hushsum_seed { bytes: [1; 32] },
                        usize::from(index % 6),
                        seeds.len(),
                    ));
                    ok(hushsum_dealer_begin(dealer, seeds.as_ptr(), seeds.len()));
                }
                Shares::Multiply { shape, counts } => {
                    let [rows, inner, columns] = shape.map(|size| usize::from(size % 5));
                    let lens = if inner == 0 {
                        [rows * columns; 2]
                    } else {
                        [rows * inner, inner * columns]
                    };
                    let ([x, y], [mut opening, mut correction]) =
                        (lens.map(words), counts.map(usize::from).map(words));
                    let product = hushsum_product { rows, inner, columns };
                    ok(hushsum_party_multiply(
                        party,
                        &product,
                        x.as_ptr(),
                        y.as_ptr(),
                        opening.as_mut_ptr(),
                        opening.len(),
                    ));
                    ok(hushsum_dealer_multiply(
                        dealer,
                        &product,
                        correction.as_mut_ptr(),
                        correction.len(),
                    ));
                }
                Shares::Divide { divisor, count } => {
                    let [x, mut out] = [count.into(); 2].map(words);
                    ok(hushsum_party_divide(party, divisor, x.as_ptr(), out.as_mut_ptr(), x.len()));
                    ok(hushsum_dealer_divide(dealer, divisor, out.as_mut_ptr(), out.len()));
                }
                Shares::Combine { counts } => {
                    let [opened, dealt, mut result] = counts.map(usize::from).map(words);
                    ok(hushsum_party_combine(
                        party,
                        opened.as_ptr(),
                        opened.len(),
                        dealt.as_ptr(),
                        dealt.len(),
                        result.as_mut_ptr(),
                        result.len(),
                    ));
                }
                Shares::Encode { values, frac_bits, bound, seeds: count } => {
                    round_trip(&values, frac_bits, bound, &seeds(count))
                }
            }
        }
    }
}

/// Encodes, splits, joins and decodes.
unsafe fn round_trip(values: &[f64], frac_bits: u8, bound: f32, seeds: &[hushsum_seed]) {
    let count = values.len();
    let (mut words, mut share, mut decoded) = (vec![0; count], vec![0; count], vec![0.0; count]);
    unsafe {
        if !ok(hushsum_fixed_encode_f64(
            words.as_mut_ptr(),
            values.as_ptr(),
            count,
            frac_bits,
            bound,
        )) || !ok(hushsum_share_split(words.as_mut_ptr(), count, seeds.as_ptr(), seeds.len()))
        {
            return;
        }
        for seed in seeds {
            assert!(ok(hushsum_share_expand(share.as_mut_ptr(), count, seed)));
            assert!(ok(hushsum_share_add(words.as_mut_ptr(), share.as_ptr(), count)));
        }
        assert!(ok(hushsum_fixed_decode_f64(
            decoded.as_mut_ptr(),
            words.as_ptr(),
            count,
            frac_bits
        )));
    }
    let scale = 2f64.powi(frac_bits.into());
    assert!(values.iter().map(|value| (value * scale).round_ties_even() / scale).eq(decoded));
}
