//! What a HAL would give on a real board: a clock for Embassy, and packets on a serial port, framed as in RFC 1055.

use core::cell::RefCell;
use core::sync::atomic::{AtomicU32, Ordering};
use core::task::Waker;

use cortex_m::peripheral::syst::SystClkSource;
use cortex_m_semihosting::{debug, heprint, heprintln};
use critical_section::Mutex;
use embassy_time::{Instant, Timer};
use embassy_time_queue_utils::Queue;

use crate::network::Network;

const HERTZ: u32 = 25_000_000;
const END: u8 = 0xc0;
const ESCAPE: u8 = 0xdb;
const ESCAPED_END: u8 = 0xdc;
const ESCAPED_ESCAPE: u8 = 0xdd;

/// The bits of the UART's state and control.
const SENDING: u32 = 1;
const RECEIVING: u32 = 2;

#[derive(Clone, Copy)]
enum Uart {
    Data = 0x4000_4000,
    State = 0x4000_4004,
    Control = 0x4000_4008,
    Divider = 0x4000_4010,
}

impl Uart {
    fn read(self) -> u32 {
        // SAFETY: it is a register of this board, which nothing else uses.
        unsafe { (self as usize as *const u32).read_volatile() }
    }

    fn write(self, word: u32) {
        // SAFETY: as above.
        unsafe { (self as usize as *mut u32).write_volatile(word) }
    }
}

struct Clock {
    millis: AtomicU32,
    sleepers: Mutex<RefCell<Queue>>,
}

embassy_time_driver::time_driver_impl!(
    static CLOCK: Clock = Clock { millis: AtomicU32::new(0), sleepers: Mutex::new(RefCell::new(Queue::new())) }
);

impl embassy_time_driver::Driver for Clock {
    fn now(&self) -> u64 {
        self.millis.load(Ordering::Relaxed).into()
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|section| {
            self.sleepers.borrow_ref_mut(section).schedule_wake(at, waker)
        });
    }
}

#[cortex_m_rt::exception]
fn SysTick() {
    let now = CLOCK.millis.fetch_add(1, Ordering::Relaxed) + 1;
    critical_section::with(|section| {
        CLOCK.sleepers.borrow_ref_mut(section).next_expiration(now.into())
    });
}

pub fn start() {
    let mut tick = cortex_m::Peripherals::take().expect("it starts once").SYST;
    tick.set_clock_source(SystClkSource::Core);
    tick.set_reload(HERTZ / 1000 - 1);
    tick.enable_interrupt();
    tick.enable_counter();
    Uart::Divider.write(16);
    Uart::Control.write(SENDING | RECEIVING);
}

pub fn send(packet: &[u8]) {
    let escaped = packet.iter().flat_map(|byte| match *byte {
        END => &[ESCAPE, ESCAPED_END],
        ESCAPE => &[ESCAPE, ESCAPED_ESCAPE],
        _ => core::slice::from_ref(byte),
    });
    for &byte in [END].iter().chain(escaped).chain(&[END]) {
        while Uart::State.read() & SENDING != 0 {}
        Uart::Data.write(byte.into());
    }
}

/// Returns the packet's length.
pub async fn receive(packet: &mut [u8]) -> usize {
    let (mut len, mut is_escaped) = (0, false);
    loop {
        let since = Instant::now();
        while Uart::State.read() & RECEIVING == 0 {
            // Within a packet the next byte is about to come.
            if len == 0 || since.elapsed().as_millis() > 50 {
                Timer::after_millis(1).await;
            }
        }
        let byte = match (Uart::Data.read() as u8, core::mem::take(&mut is_escaped)) {
            (END, _) if len == 0 => continue,
            (END, _) => return len,
            (ESCAPE, _) => {
                is_escaped = true;
                continue;
            }
            (ESCAPED_END, true) => END,
            (_, true) => ESCAPE,
            (byte, false) => byte,
        };
        if let Some(place) = packet.get_mut(len) {
            (*place, len) = (byte, len + 1);
        }
    }
}

/// Only so that the emulator's host can check each sum. A real device must not do this.
pub fn reveal(round_and_weight: [u32; 2], network: &Network) {
    heprint!("trained ");
    let words = round_and_weight.iter().chain(bytemuck::cast_slice(core::slice::from_ref(network)));
    words.for_each(|word| heprint!("{:08x}", word.swap_bytes()));
    heprintln!();
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    heprintln!("{}", info);
    loop {
        debug::exit(debug::EXIT_FAILURE);
    }
}
