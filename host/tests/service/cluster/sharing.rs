//! Work that is spread over the replicas.

use std::net::TcpStream;
use std::process::Command;

use super::close;
use super::rig::Rig;
use crate::firmware::{Firmware, Line, Posts};
use crate::safeguards::poison;
use crate::site::{Site, until, vector};
use crate::transports::Mqtt;

#[test]
#[ignore = "needs PostgreSQL, S3 and nginx: .ci/run cluster"]
fn a_release_is_cut_into_parts_that_are_each_done_once() {
    let site = Site::new(20_000, "--devices 330");
    let (rig, round) = (Rig::start(&site), site.open(1));
    let devices = Vec::from_iter((0..330).filter(|device| device % 50 != 7));
    for &device in &devices {
        assert_eq!(site.post(&site.report(device, &round, 0).unwrap()), "stored");
    }
    assert_eq!(close(&site, &round), devices);
    let parts = |replicas: &[usize]| {
        replicas.iter().map(|&replica| rig.metric(replica, "release_parts")).sum::<u64>()
    };
    until(|| ([parts(&[0, 1, 2]), parts(&[3, 4])] >= [5; 2]).then_some(()));
    assert_eq!([parts(&[0, 1, 2]), parts(&[3, 4])], [5; 2]);
}

/// Counts the packets that a device sends.
struct Counted<L>(L, u64);

impl<L: Line> Line for Counted<L> {
    fn send(&mut self, packet: &[u8]) {
        self.1 += 1;
        self.0.send(packet);
    }

    fn receive(&mut self) -> Option<Vec<u8>> {
        self.0.receive()
    }
}

#[test]
#[ignore = "needs PostgreSQL, S3, nginx and mosquitto: .ci/run cluster"]
fn each_frame_of_a_report_goes_to_any_one_replica_over_mqtt_or_http() {
    let site = Site::new(1000, "--min-devices 2");
    let [port, _] = site.spare_ports();
    site.write(
        "broker.conf",
        format!(
            "user root\nallow_anonymous true\nset_tcp_nodelay true\nlistener {port} 127.0.0.1\n"
        ),
    );
    let _broker =
        site.spawn("broker", Command::new("mosquitto").arg("-c").arg(site.path("broker.conf")));
    until(|| TcpStream::connect(("127.0.0.1", port)).ok());
    site.configure(&format!("[mqtt]\nbroker = '127.0.0.1:{port}'"));
    let (rig, round) = (Rig::start(&site), site.open(1));
    until(|| (0..3).all(|replica| rig.log(replica).contains("subscribed")).then_some(()));
    let packets = || [0, 1, 2].map(|replica| rig.metric(replica, "packets_total"));

    let mut line = Counted(Mqtt::connect(port), 0);
    assert_eq!(Firmware::new(&site, 0, &mut line).take_part(usize::MAX), Some(Ok(())));
    let by_mqtt = packets();
    assert!(
        by_mqtt.iter().all(|&count| count > 5) && by_mqtt.iter().sum::<u64>() <= line.1,
        "{by_mqtt:?}"
    );

    assert_eq!(
        Firmware::new(&site, 1, &mut Posts::new(&site)).on_radio(true).take_part(usize::MAX),
        Some(Ok(()))
    );
    assert!(packets().iter().zip(by_mqtt).all(|(&count, before)| count > before));
    assert_eq!(close(&site, &round), [0, 1]);
}

#[test]
#[ignore = "needs PostgreSQL, S3 and nginx: .ci/run cluster"]
fn replicas_reject_a_hostile_report() {
    let site = Site::with_model(vector(vec![0.0; 40]), "--norm-bound 1.5 --devices 12");
    let (rig, _dealer, round) = (Rig::start(&site), site.serve("dealer"), site.open(1));
    for device in 0..9 {
        assert_eq!(rig.post(device % 3, &site.report(device, &round, 0).unwrap()), "stored");
        (device < 3).then(|| poison(&site, 9 + device, &round));
    }
    assert_eq!(close(&site, &round), Vec::from_iter(0..9));
    assert_eq!(site.collector().aggregators()[0].round(1).unwrap().rejected, 3);
}

#[test]
#[ignore = "needs PostgreSQL, S3 and nginx: .ci/run cluster"]
fn the_paillier_sums_of_three_replicas_make_one() {
    let site = Site::new(500, "--scheme paillier --key-bits 2048 --devices 6");
    let (mut rig, round) = (Rig::start(&site), site.open(1));
    for device in 0..6 {
        assert_eq!(rig.post(device % 3, &site.report(device, &round, 0).unwrap()), "stored");
    }
    rig.replicas[2] = None;
    assert_eq!(close(&site, &round), Vec::from_iter(0..6));
}
