//! The example firmware in async Rust. The folder `DEVICE` has its keys, its recordings and the module from
//! `hushsum layout --rust`.

#![no_std]
#![no_main]

mod board;
mod network;

#[allow(dead_code, reason = "this firmware has its own names for the lengths")]
mod layout {
    include!(concat!(env!("DEVICE"), "/layout.rs"));
}

use embassy_executor::Spawner;
use embassy_time::{Duration, Instant, Timer, with_timeout};
use hushsum_core::Error;
use hushsum_core::client::{Client, Config, Event, Outcome, Room, Turn};
use hushsum_core::keys::Credentials;

use self::network::Network;

const PACKET_SIZE: usize = 180;

static KEYS: &[u8] = include_bytes!(concat!(env!("DEVICE"), "/device.keys"));
static RECORDINGS: &[u8] = include_bytes!(concat!(env!("DEVICE"), "/recordings.bin"));

#[embassy_executor::main]
async fn main(_spawner: Spawner) {
    board::start();
    let Err(error) = take_part().await;
    panic!("{error}");
}

async fn take_part() -> Result<core::convert::Infallible, Error> {
    let (mut arena, mut packet) = ([0; layout::arena_len(PACKET_SIZE)], [0; PACKET_SIZE]);
    let config = Config::new(layout::spec()?, PACKET_SIZE as u16);
    let mut client = Client::new(&Credentials::from_bytes(KEYS)?, &config, arena.len())?;
    let (mut networks, now) = (bytemuck::Zeroable::zeroed(), || Instant::now().as_millis() as u32);
    loop {
        let mut room = Room::new(&mut arena);
        let mut turn = client.turn(&mut room, now());
        let (millis, outcome) = loop {
            match turn.next(now(), &mut packet) {
                Event::Send(len) => board::send(&packet[..len]),
                Event::Wait(millis) => {
                    let patience = Duration::from_millis(millis.into());
                    if let Ok(len) = with_timeout(patience, board::receive(&mut packet)).await {
                        _ = turn.receive(&packet[..len], now());
                    }
                }
                Event::Sleep { millis, outcome } => break (millis, outcome),
                // An error comes again as the turn's outcome.
                event => _ = handle(event, &mut turn, &mut networks),
            }
        };
        if let Outcome::Failed(error) = outcome {
            cortex_m_semihosting::heprintln!("{}", error);
        }
        Timer::after_millis(millis.into()).await;
    }
}

fn handle(
    event: Event<'_>,
    turn: &mut Turn<'_>,
    [published, trained]: &mut [Network; 2],
) -> Result<(), Error> {
    match event {
        Event::Model(_) => {
            published.tensors().into_iter().try_for_each(|(name, array)| turn.store(name, array))?
        }
        Event::Train(ask) => {
            // This firmware's rounds have a learning rate as their settings. Without an answer it sits out.
            let Ok(rate) = ask.settings.try_into().map(f32::from_le_bytes) else { return Ok(()) };
            let recordings = RECORDINGS.as_chunks().0;
            *trained = *published;
            let (loss, weight) = (trained.train(recordings, rate), recordings.len() as u32);
            board::reveal([ask.round, weight], trained);
            turn.answer(weight, &[("loss", loss)])?;
        }
        Event::Values(_) => {
            for ((name, trained), (_, base)) in
                trained.tensors().into_iter().zip(published.tensors())
            {
                turn.give(name, trained, Some(base))?;
            }
        }
        Event::Finished => board::reveal([0, 0], published),
        _ => (),
    }
    Ok(())
}
