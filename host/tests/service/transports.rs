//! Firmware through a relay and through a broker, and HTTPS.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use rumqttc::{Broker, Client, Event, MqttOptions, Packet, PublishOptions, QoS};

use crate::firmware::{Firmware, Line, TIMEOUT};
use crate::site::{Site, until};

/// RFC 1055, written again from the specification.
struct Slip<S>(BufReader<S>, Vec<u8>);

impl<S: Read + Write> Line for Slip<S> {
    fn send(&mut self, packet: &[u8]) {
        let escaped = packet.iter().flat_map(|&byte| match byte {
            0xc0 => vec![0xdb, 0xdc],
            0xdb => vec![0xdb, 0xdd],
            _ => vec![byte],
        });
        // A board's boot messages share its line.
        self.0
            .get_mut()
            .write_all(&[b"boot\r\n\xc0", &Vec::from_iter(escaped)[..], &[0xc0]].concat())
            .unwrap();
    }

    fn receive(&mut self) -> Option<Vec<u8>> {
        while self.1.len() < 2 || self.1.last() != Some(&0xc0) {
            self.0.read_until(0xc0, &mut self.1).ok().filter(|&len| len != 0)?;
        }
        let mut bytes = self.1.drain(..).filter(|&byte| byte != 0xc0);
        let next = || {
            bytes.next().map(|byte| {
                if byte != 0xdb {
                    byte
                } else if bytes.next() == Some(0xdc) {
                    0xc0
                } else {
                    0xdb
                }
            })
        };
        Some(std::iter::from_fn(next).collect())
    }
}

fn report_through(site: &Site, device: usize, line: &mut dyn Line) {
    let mut firmware = Firmware::new(site, device, line).on_radio(device == 1);
    firmware.loss = 0.1;
    assert_eq!(firmware.take_part(usize::MAX), Some(Ok(())));
}

#[test]
fn firmware_trains_through_a_relay_on_tcp_while_the_leader_restarts() {
    let site = Site::new(1000, "");
    let ([leader, _helper], round) = (site.servers(), site.open(1));
    let _relay = site.spawn("relay", &mut site.command("relay --listen 0 --json"));
    let entry: serde_json::Value = until(|| serde_json::from_str(&site.text("relay.log")).ok());
    drop(leader);
    let _leader = std::thread::scope(|scope| {
        for device in 0..3 {
            let (stream, site) =
                (TcpStream::connect(entry["tcp"].as_str().unwrap()).unwrap(), &site);
            stream.set_nodelay(true).and(stream.set_read_timeout(Some(TIMEOUT))).unwrap();
            scope.spawn(move || {
                report_through(site, device, &mut Slip(BufReader::new(stream), Vec::new()))
            });
        }
        until(|| site.text("relay.log").contains("packets are lost").then_some(()));
        site.serve("leader")
    });
    assert_eq!(site.close(&round).unwrap(), [0, 1, 2]);
}

#[test]
#[ignore = "needs socat: .ci/run service"]
fn firmware_trains_through_a_serial_port_that_is_unplugged() {
    let site = Site::new(1000, "--min-devices 2");
    let (_servers, round, mut relay) = (site.servers(), site.open(1), None);
    for device in 0..2 {
        let ends =
            ["board", "host"].map(|end| format!("pty,rawer,link={}", site.path(end).display()));
        let mut cable = site.spawn("socat", Command::new("socat").args(ends));
        until(|| (site.path("board").exists() && site.path("host").exists()).then_some(()));
        relay.get_or_insert_with(|| site.spawn("relay", &mut site.command("relay --serial host")));
        let mut port = serial2::SerialPort::open(site.path("board"), 115_200).unwrap();
        port.set_read_timeout(TIMEOUT).unwrap();
        report_through(&site, device, &mut Slip(BufReader::new(port), Vec::new()));
        cable.signal("TERM");
        cable.wait();
    }
    assert_eq!(site.close(&round).unwrap(), [0, 1]);
}

/// A certificate for 127.0.0.1 that is its own authority.
fn certify(site: &Site) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert!(
        site.spawn(
            "openssl",
            Command::new("openssl").args(request.split_whitespace()).current_dir(site.path(""))
        )
        .wait()
        .success()
    );
}

#[test]
#[ignore = "needs openssl: .ci/run service"]
fn a_pc_takes_part_over_https() {
    let site = Site::new(40, "--min-devices 1");
    certify(&site);
    site.edit(
        "leader.toml",
        "[http]",
        "[http]\ncertificate = 'tls.pem'\ncertificate_key = 'tls.key'",
    );
    let (_servers, round, leader) =
        (site.servers(), site.open(1), site.url().replace("http", "https"));
    site.refuses(&format!("fetch --leader {leader} --patience 0"), "certificate");
    site.json(&format!("fetch --leader {leader} --ca tls.pem"));
    site.json(&format!(
        "submit base.safetensors --base base.safetensors --leader {leader} --ca tls.pem"
    ));
    assert_eq!(site.collector().close(&round).unwrap().devices(), 1);
}

pub struct Mqtt(Client, std::sync::mpsc::Receiver<Vec<u8>>);

/// With `hushsum/down/`, 70 bytes.
const NAME: &str = "a-device-whose-name-is-as-long-as-a-name-can-be/012345678";

impl Mqtt {
    pub fn connect(port: u16) -> Self {
        let mut options = MqttOptions::new("device", Broker::tcp("127.0.0.1", port));
        options.set_max_packet_size(253, 253).set_credentials("fleet", "secret");
        let ((client, mut connection), (sender, answers)) =
            (Client::builder(options).capacity(64).build(), std::sync::mpsc::channel());
        connection.eventloop.network_options.set_tcp_nodelay(true);
        client.subscribe(format!("hushsum/down/{NAME}"), QoS::AtMostOnce).unwrap();
        std::thread::spawn(move || {
            for event in connection.iter().map_while(Result::ok) {
                if let Event::Incoming(Packet::Publish(message)) = event {
                    _ = sender.send(message.payload.to_vec());
                }
            }
        });
        Self(client, answers)
    }
}

impl Line for Mqtt {
    fn send(&mut self, packet: &[u8]) {
        self.0
            .publish(
                format!("hushsum/up/{NAME}"),
                packet.to_vec(),
                PublishOptions::new(QoS::AtMostOnce),
            )
            .unwrap();
    }

    fn receive(&mut self) -> Option<Vec<u8>> {
        self.1.recv_timeout(TIMEOUT).ok()
    }
}

#[test]
#[ignore = "needs mosquitto and openssl: .ci/run service"]
fn firmware_trains_through_a_broker_with_small_packets_that_restarts() {
    let site = Site::new(2000, "--min-devices 2");
    crate::neighbours::certify_plainly(&site, "tls", "-subj /CN=broker");
    let [plain, tls] = site.spare_ports();
    let run = |program: &str, args: &str| {
        site.spawn("broker", Command::new(program).args(args.split(' ')).current_dir(site.path("")))
    };
    assert!(run("mosquitto_passwd", "-c -b passwords fleet secret").wait().success());
    site.write("password", "secret\r\n");
    site.write(
        "broker.conf",
        format!(
            "user root\nmax_packet_size 256\nset_tcp_nodelay true\npassword_file passwords\nlistener {plain} 127.0.0.1\n\
             listener {tls} 127.0.0.1\ncertfile tls.pem\nkeyfile tls.key\n"
        ),
    );
    site.configure(&format!("[mqtt]\nbroker = '127.0.0.1:{tls}'\nca = 'tls.pem'\nuser = 'fleet'\npassword_file = 'password'"));
    let (_servers, round) = (site.servers(), site.open(1));
    for device in 0..2 {
        let _broker = run("mosquitto", "-c broker.conf");
        until(|| TcpStream::connect(("127.0.0.1", plain)).ok());
        report_through(&site, device, &mut Mqtt::connect(plain));
    }
    assert_eq!(site.close(&round).unwrap(), [0, 1]);
}
