//! The bytes and the round trips of one round, on links of several kinds. The clock is simulated. An argument says
//! how many rounds to average.

#[path = "../tests/common/air.rs"]
mod air;
#[path = "../tests/common/chip.rs"]
#[allow(dead_code, reason = "other programs use the rest")]
mod chip;

#[path = "../tests/common/radio_round.rs"]
mod radio_round;

use self::air::{Air, Traffic};
use self::radio_round::Setting;

fn main() {
    let rounds =
        std::env::args().nth(1).map_or(50, |rounds| rounds.parse().expect("a number of rounds"));
    let show = |name: &str, setting: Setting, air| print(name, setting.traffic(air, rounds));
    let (compact, clean) = (Setting::COMPACT, || Air::new(0, 20, 0.0));
    let plain = Setting { bits: 32, model_bits: 32, burst: None, ..compact };
    println!("{:54} {:>7} {:>7} {:>7} {:>5}", "", "up", "down", "both", "trips");
    show("plain packets, whole words", plain, clean());
    for round_trip in [200, 1500] {
        let mut air = Air::new(0, round_trip, 0.0);
        air.fixed_wait = Some(60);
        show(&format!("the same, {round_trip} ms and a time-out of 60"), plain, air);
    }
    for bits in [32, 12, 8, 6] {
        show(
            &format!("radio packets, {bits} bits up and 32 down"),
            Setting { bits, model_bits: 32, ..compact },
            clean(),
        );
    }
    show("8 bits up and 8 down", Setting { model_bits: 8, ..compact }, clean());
    show("8 bits up and 4 down", compact, clean());
    show("the same in bursts of 32", Setting { burst: Some(32), ..compact }, clean());
    show(
        "the same in packets of 51 bytes",
        Setting { burst: Some(32), packet_size: 51, ..compact },
        clean(),
    );
    for round_trip in [20, 200, 1500, 3000] {
        show(
            &format!("8 up and 4 down, 5% loss, {round_trip} ms"),
            compact,
            Air::new(round_trip.into(), round_trip, 0.05),
        );
    }
    for (link, packet_size) in
        [("LoRaWAN", 51), ("LoRaWAN", 222), ("BLE", 244), ("MQTT", 200), ("MQTT", 1024)]
    {
        for (bits, model_bits) in [(32, 32), (8, 4)] {
            for burst in [None, Some(32)] {
                let arena = if burst.is_some() { "bursts of 32" } else { "least arena" };
                let traffic = Setting { bits, model_bits, packet_size, burst }
                    .traffic_of_client(rounds.min(10));
                print(
                    &format!(
                        "client, {link} {packet_size}, {bits} up and {model_bits} down, {arena}"
                    ),
                    traffic,
                );
            }
        }
    }
}

fn print(name: &str, traffic: anyhow::Result<Traffic>) {
    match traffic {
        Ok(Traffic { up, down, round_trips, .. }) => {
            println!("{name:54} {up:7} {down:7} {:7} {round_trips:5}", up + down)
        }
        Err(error) => println!("{name:54} {error}"),
    }
}
