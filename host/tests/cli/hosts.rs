//! `keygen`, `party` and `dealer`: a process for each host, over TLS on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use hushsum::service::{Peer, Peers};

use super::ports::Ports;
use super::*;

const PRODUCT: &str = "operation = 'matmul'\nreveal = 2\n\
    a = { owner = 0, shape = [3, 3], bound = 4 }\nb = { owner = 1, shape = [3, 3], bound = 2.5 }";

/// Three parties and a dealer, of which the dealer comes last.
pub struct Session {
    pub folder: Folder,
    keys: [String; 4],
    /// The last is nobody's.
    addresses: [String; 5],
    _ports: Ports,
}

impl Session {
    pub fn new(job: &str) -> Self {
        let folder = with_x();
        let keys = [0, 1, 2, 3].map(|host| keygen(&folder, &format!("{host}.pem")));
        let ports = Ports::reserve();
        let addresses = [0, 1, 2, 3, 4].map(|host| format!("127.0.0.1:{}", ports.first + host));
        let session = Self { folder, keys, addresses, _ports: ports };
        session.save("s.toml", session.config(job));
        session
    }

    pub fn config(&self, job: &str) -> String {
        let tables = ["[[party]]", "[[party]]", "[[party]]", "[dealer]"].into_iter().enumerate();
        let hosts = tables.map(|(i, table)| {
            format!("\n{table}\naddress = '{}'\nidentity = '{}'\n", self.addresses[i], self.keys[i])
        });
        format!("{job}\n{}", hosts.collect::<String>())
    }

    pub fn peers(&self) -> Peers {
        let peer = |host: usize| Peer::new(&self.addresses[host], self.keys[host].parse().unwrap());
        Peers::new((0..3).map(peer).collect(), peer(3))
    }

    pub fn save(&self, file: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path(file), contents).unwrap();
    }

    pub fn start_with(&self, host: usize, config: &str, key: &str, arguments: &str) -> Running {
        let role = if host == 3 { "dealer" } else { "party" };
        let mut command =
            self.folder.command(&format!("{role} {config} --identity {key} {arguments}"));
        Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// In its usual role in a product.
    fn start(&self, host: usize) -> Running {
        self.start_with(host, "s.toml", &format!("{host}.pem"), USUAL[host])
    }
}

const USUAL: [&str; 4] = ["x.npy", "xt.npy", "-o z.npy", ""];

pub fn keygen(folder: &Folder, file: &str) -> String {
    folder.json(&format!("keygen -o {file}"))["public_key"].as_str().unwrap().into()
}

pub struct Running(pub Child);

impl Running {
    pub fn wait_for(&mut self, words: &str) {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains(words)), "it never said {words:?}");
    }

    pub fn outcome(mut self) -> (Option<i32>, String) {
        let mut message = String::new();
        self.0.stderr.take().unwrap().read_to_string(&mut message).unwrap();
        (self.0.wait().unwrap().code(), message)
    }

    #[track_caller]
    pub fn succeeds(self) {
        assert_eq!(self.outcome(), (Some(0), String::new()));
    }

    #[track_caller]
    pub fn fails_with(self, cause: &str) {
        let (code, message) = self.outcome();
        assert!(
            code == Some(1) && message.contains(&format!("error: {cause}")),
            "{code:?} {message}"
        );
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn a_product_across_three_hosts_that_start_in_any_order() {
    for order in [[3, 0, 1, 2], [2, 1, 0, 3], [1, 3, 2, 0]] {
        let session = Session::new(PRODUCT);
        let hosts = order.map(|host| {
            let mut running = session.start(host);
            running.wait_for("waits for the others");
            running
        });
        hosts.into_iter().for_each(Running::succeeds);
        assert_is_x_times_its_transpose(&session.folder.values("z.npy"));
    }
}

#[test]
fn share_files_go_in_and_come_out() {
    let session = Session::new(
        "operation = 'matmul'\nreveal = 'none'\na.owner = 'shares'\nb.owner = 'shares'",
    );
    for file in ["x.npy", "xt.npy"] {
        session.folder.json(&format!("share {file} --parties 3"));
    }
    let files = |i| format!("x.share{i}.safetensors xt.share{i}.safetensors");
    let parties = [0, 1, 2].map(|i| {
        session.start_with(i, "s.toml", &format!("{i}.pem"), &format!("{} -o z{i}", files(i)))
    });
    parties.into_iter().chain([session.start(3)]).for_each(Running::succeeds);
    session.folder.json("reveal z0 z1 z2 -o z.npy");
    assert_is_x_times_its_transpose(&session.folder.values("z.npy"));

    let party = "party s.toml --identity 0.pem";
    session.folder.refuses(&format!("{party} {} -o y", files(1)), &["x.share1", "party 1 of 3"]);
    session.folder.refuses(&format!("{party} {} -o y.npy", files(0)), &["only safetensors"]);
}

/// Runs `job` with these arguments for the three parties, and returns how each ended.
fn run_job(session: &Session, job: &str, arguments: [&str; 3]) -> [(Option<i32>, String); 3] {
    session.save("s.toml", session.config(job));
    let parties =
        [0, 1, 2].map(|i| session.start_with(i, "s.toml", &format!("{i}.pem"), arguments[i]));
    session.start(3).succeeds();
    parties.map(Running::outcome)
}

#[test]
fn no_bound_is_needed_and_only_the_receiver_learns_of_a_refusal() {
    let (session, fine) = (Session::new(""), (Some(0), String::new()));
    let job = "operation = 'mul'\nreveal = 2\na = { owner = 0, shape = [2] }\nb = { owner = 1, shape = [2] }";
    let folder = session.folder.write("a", [("x", vector(&[2e-25, 1e-60]))]);
    folder.write("b", [("x", vector(&[3e40, 0.0]))]).write("c", [("x", vector(&[0.0, 1.0]))]);
    assert_eq!(run_job(&session, job, ["a", "b", "-o z"]), [(); 3].map(|()| fine.clone()));
    assert!((folder.values("z")[0] / 6e15 - 1.0).abs() < 1e-14);

    let [first, second, (code, message)] = run_job(&session, job, ["a", "c", "-o y"]);
    assert_eq!((first, second, code), (fine.clone(), fine, Some(1)));
    assert!(message.contains("is too small") && !folder.path("y").exists(), "{message}");
}

#[test]
fn integers_are_exact_between_hosts_if_the_config_says_so() {
    let session = Session::new("");
    let job = "operation = 'mul'\nreveal = 2\na = { owner = 0, shape = [2], integers = true }\nb = { owner = 1, shape = [2], integers = true }";
    let folder = session
        .folder
        .write("a", [("x", vector(&[3_000_000_001i64, -3]))])
        .write("f", [("x", vector(&[1.5, 2.0]))]);
    assert!(run_job(&session, job, ["a", "a", "-o z"]).iter().all(|(code, _)| *code == Some(0)));
    assert_eq!(folder.read("z").tensors[UNNAMED], vector(&[3_000_000_001i64.pow(2), 9]));
    folder.refuses("party s.toml --identity 0.pem f", &["it holds floats"]);
}

#[test]
fn a_training_s_config_must_say_who_sees_the_weights() {
    let session = Session::new("");
    let [client, other] = ["client.pem", "other.pem"].map(|file| keygen(&session.folder, file));
    for (settings, arguments, cause) in [
        (String::new(), "", "missing field `reveal`"),
        (format!("reveal = ['{other}']"), "", "is not among `clients`"),
        ("reveal = []\nbound = 1e9".into(), "", "1 to 1e7"),
        ("reveal = []".into(), "x.npy", "takes no file"),
    ] {
        session.save(
            "s.toml",
            session.config(&format!("operation = 'train'\nclients = ['{client}']\n{settings}")),
        );
        session.folder.refuses(&format!("party s.toml --identity 0.pem {arguments}"), &[cause]);
    }
}

#[test]
fn shares_of_any_form_go_through_one_operation_after_another() {
    let session = Session::new("");
    let folder = session
        .folder
        .write("a", [("x", vector(&[3e-20, -5e-21]))])
        .write("n", [("x", vector(&[7i64, -40_000]))]);
    folder
        .write("old", [("x", vector(&[1.5, 2.0]))])
        .write("lost", [("x", vector(&[1.0, 1e-40]))])
        .write("pick", [("x", vector(&[0.0, 1.0]))]);
    for options in ["a", "n", "lost", "pick", "old --frac-bits 16 --bound 4"] {
        folder.json(&format!("share {options} --parties 3"));
    }
    let multiply = |a: &str, b: &str, out: &str| {
        let files = [0, 1, 2].map(|i| {
            format!(
                "{a}.share{i}.safetensors {b}.share{i}.safetensors -o {out}.share{i}.safetensors"
            )
        });
        let job = "operation = 'mul'\nreveal = 'none'\na.owner = 'shares'\nb.owner = 'shares'";
        assert!(
            run_job(&session, job, files.each_ref().map(String::as_str))
                .iter()
                .all(|outcome| *outcome == (Some(0), String::new()))
        );
        format!(
            "reveal {out}.share0.safetensors {out}.share1.safetensors {out}.share2.safetensors -o {out}"
        )
    };
    folder.json(&multiply("n", "n", "nn"));
    assert_eq!(folder.read("nn").tensors["x"], vector(&[49, 1_600_000_000i64]));
    multiply("a", "nn", "p");
    folder.json(&multiply("p", "old", "q"));
    let expected = [3e-20 * 49.0 * 1.5, -5e-21 * 1.6e9 * 2.0];
    assert!(
        folder.values("q").iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-6),
        "{:?}",
        folder.values("q")
    );

    // The square of 1e-40 is lost beside that of 1, which shows only when it is picked out.
    folder.json(&multiply("lost", "lost", "t"));
    for line in
        [multiply("lost", "pick", "r"), multiply("r", "old", "s"), multiply("t", "pick", "u")]
    {
        folder.refuses(&line, &["overflowed or vanished"]);
    }
}

/// A session that is busy for a good while after it has connected.
fn busy_hosts() -> (Session, Vec<Running>) {
    let session = Session::new(&format!("timeout = 3\n{}", PRODUCT.replace("3, 3", "3000, 3000")));
    let zeros = || [(UNNAMED, Tensor::new(&[3000, 3000], &vec![0u8; 9_000_000]).unwrap())];
    session.folder.write("x.npy", zeros()).write("xt.npy", zeros());
    let mut hosts = Vec::from_iter((0..4).map(|host| session.start(host)));
    hosts.iter_mut().for_each(|host| host.wait_for("connected"));
    (session, hosts)
}

#[test]
fn a_host_that_is_killed_is_named_on_every_other() {
    for (victim, name) in [(1, "party 1"), (3, "the dealer")] {
        let (session, mut hosts) = busy_hosts();
        drop(hosts.remove(victim));
        hosts.into_iter().for_each(|host| host.fails_with(&format!("{name} died")));
        assert!(!session.folder.path("z.npy").exists());
    }
}

#[test]
#[cfg(unix)]
fn a_host_that_is_suspended_is_named_on_every_other() {
    let (_session, mut hosts) = busy_hosts();
    let victim = hosts.remove(0);
    let signal = |name| {
        let line = format!("kill -{name} {}", victim.0.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    };
    signal("STOP");
    hosts.into_iter().for_each(|host| host.fails_with("party 0 stalled"));
    signal("CONT");
    victim.fails_with("");
}

#[test]
fn a_host_with_the_wrong_key_is_named_on_every_host() {
    // The first is only called, the second also calls, and the third only calls.
    for (impostor, name) in [(3, "the dealer"), (1, "party 1"), (2, "party 2")] {
        let session = Session::new(&format!("timeout = 3\n{PRODUCT}"));
        let config = std::fs::read_to_string(session.folder.path("s.toml")).unwrap();
        session.save(
            "own.toml",
            config.replace(&session.keys[impostor], &keygen(&session.folder, "own.pem")),
        );
        let others = Vec::from_iter((0..4).filter(|&host| host != impostor).map(|host| {
            let mut running = session.start(host);
            running.wait_for("waits for the others");
            running
        }));
        let impostor = session.start_with(impostor, "own.toml", "own.pem", USUAL[impostor]);
        for host in others.into_iter().chain([impostor]) {
            host.fails_with(&format!("{name} has the wrong key"));
        }
    }
}

#[test]
fn a_host_with_another_program_is_named_on_every_host() {
    let session = Session::new(PRODUCT);
    session.save("own.toml", session.config(&PRODUCT.replace("matmul", "mul")));
    let odd = session.start_with(0, "own.toml", "0.pem", USUAL[0]);
    for host in [odd, session.start(1), session.start(2), session.start(3)] {
        host.fails_with("party 0 runs a different program");
    }
}

#[test]
fn a_host_that_never_comes_is_named_on_every_other() {
    let session = Session::new(&format!("wait = 4\n{PRODUCT}"));
    for host in [0, 2, 3].map(|host| session.start(host)) {
        host.fails_with("party 1 did not join in time");
    }
}

#[test]
fn a_host_with_a_wrong_address_says_so_even_if_another_gives_up_first() {
    let session = Session::new(&format!("wait = 4\n{PRODUCT}"));
    let nowhere = &session.addresses[4];
    session.save("own.toml", session.config(PRODUCT).replace(&session.addresses[0], nowhere));
    let _others = [0, 1, 3].map(|host| session.start(host));
    let (_, message) = session.start_with(2, "own.toml", "2.pem", USUAL[2]).outcome();
    assert!(message.contains(&format!("no link with party 0 at {nowhere}")), "{message}");
}

#[test]
fn stray_connections_do_not_disturb_a_session() {
    let session = Session::new(PRODUCT);
    let mut dealer = session.start(3);
    dealer.wait_for("waits for the others");
    let mut strays =
        Vec::from_iter((0..100).map(|_| TcpStream::connect(&session.addresses[3]).unwrap()));
    strays[99].write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    sleep(Duration::from_millis(100));
    [0, 1, 2]
        .map(|host| session.start(host))
        .into_iter()
        .chain([dealer])
        .for_each(Running::succeeds);
}

#[test]
fn configs_and_keys_are_read_as_people_save_them() {
    let session = Session::new(PRODUCT);
    let (folder, config) = (&session.folder, session.config(PRODUCT));
    let key = std::fs::read_to_string(folder.path("0.pem")).unwrap();
    let loud = config
        .replace("matmul", "MatMul")
        .replace(&session.keys[1], &session.keys[1].to_uppercase());
    for (file, text) in [("s.toml", format!("# Größe\n\n{loud}")), ("0.pem", key)] {
        let utf16 = |order: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
        };
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
        for saved in [windows, text.trim().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            session.save("saved", saved);
            assert_eq!(folder.json("inspect saved"), folder.json(&format!("inspect {file}")));
        }
    }
}

#[test]
fn the_config_in_the_manual_is_valid() {
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/computing.md");
    let (folder, manual) = (Folder::new(), std::fs::read_to_string(manual).unwrap());
    let config = manual.split("```").find_map(|block| block.strip_prefix("toml")).unwrap();
    std::fs::write(folder.path("s.toml"), config).unwrap();
    assert_eq!(folder.json("inspect s.toml")["hosts"].as_object().unwrap().len(), 4);
}

#[test]
fn a_bad_config_is_named_with_its_line() {
    let session = Session::new(PRODUCT);
    for (from, to, cause) in [
        ("'matmul'", "'add'", "line 1: the operation is"),
        ("'matmul'", "'relu'", "line 1: this operation takes only [a]"),
        ("reveal = 2", "reveal = 3", "line 2: this is a party's number, 0 to 2"),
        ("reveal = 2", "reveal = 2\nfrac-bits = 8", "line 3: unknown field `frac-bits`"),
        ("reveal = 2", "reveal = 2\ntimeout = 0", "line 3: this is 1s to 7d"),
        ("reveal = 2", "reveal = 2\nwait = '8d'", "line 3: this is 1s to 7d"),
        ("reveal = 2", "", "missing field `reveal`"),
        ("shape = [3, 3], bound = 4", "bound = 4", "line 3: a party's tensor needs a shape"),
        ("bound = 2.5", "bound = -1", "a bound must be a positive number"),
        ("[3, 3], bound = 2.5", "[4, 3], bound = 2.5", "3 columns, and the second 4 rows"),
        (&session.addresses[0], "localhost", "line 7: an address is HOST:PORT"),
        (&session.keys[1], "abc", "line 12: a public key is 64"),
        (&session.keys[1], &session.keys[3], "party 1 and the dealer have the same identity"),
    ] {
        session.save("bad.toml", session.config(PRODUCT).replace(from, to));
        session.folder.refuses("party bad.toml --identity 0.pem x.npy", &["bad.toml", cause]);
    }
}

#[test]
fn a_host_checks_its_own_files_before_it_connects() {
    let session = Session::new(PRODUCT);
    let folder = &session.folder;
    keygen(folder, "other.pem");
    folder.write("v", [("v", vector(&[1f32]))]).write("large", [("x", matrix(&[[5.0; 3]; 3]))]);
    folder.write("two", [("v", vector(&[1f32])), ("x", matrix(&X))]);
    let _taken = TcpListener::bind(&session.addresses[0]).unwrap();
    for (line, cause) in [
        ("party s.toml --identity other.pem", "other.pem: this is the wrong key"),
        ("party s.toml --identity s.toml", "no unencrypted Ed25519 private key"),
        ("party s.toml --identity 3.pem", "hushsum dealer"),
        ("dealer s.toml --identity 1.pem", "hushsum party"),
        ("party s.toml --identity 0.pem", "party 0 needs 1 file"),
        ("party s.toml --identity 2.pem", "-o"),
        ("party s.toml --identity 0.pem v", "its shape is [1]"),
        ("party s.toml --identity 0.pem large", "beyond its bound, 4"),
        ("party s.toml --identity 0.pem two", "name one in the config"),
        ("party s.toml --identity 0.pem x.npy", "cannot listen"),
        ("party s.toml --identity 2.pem -o 2.pem", "would overwrite"),
        ("keygen -o 0.pem", "never overwritten"),
    ] {
        folder.refuses(line, &[cause]);
    }
    let key = std::fs::read_to_string(folder.path("0.pem")).unwrap();
    let swapped = folder.run("party 0.pem --identity s.toml");
    assert!(
        !swapped.status.success() && !text(&swapped.stderr).contains(key.lines().nth(1).unwrap())
    );
    #[cfg(unix)]
    assert!(is_private(&folder.path("0.pem")));
}
