//! A site whose ports are nginx's, with replicas behind them and a PostgreSQL and an S3 server of its own.

use std::net::TcpStream;
use std::process::Command;

use crate::database::{backend, sql};
use crate::raw::{self, Answer};
use crate::site::{Process, Site, until};

/// Three replicas of the leader, and two of the other aggregator.
pub const REPLICAS: [&str; 5] = ["leader", "leader", "leader", "helper", "helper"];

const BACKEND: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/backend");

/// Its ports, from the first: three for each replica, PostgreSQL's, and eight for S3.
const POSTGRES: u16 = 15;
const S3: u16 = 16;

pub struct Rig<'a> {
    site: &'a Site,
    port: u16,
    pub replicas: [Option<Process>; 5],
    pub s3: Option<Process>,
    postgres: Option<Process>,
    _balancer: Process,
}

impl<'a> Rig<'a> {
    /// With every replica running.
    pub fn start(site: &'a Site) -> Self {
        let mut rig = Self::without_replicas(site);
        rig.serve(0..1 + 2 * site.aggregators().len());
        rig
    }

    pub fn without_replicas(site: &'a Site) -> Self {
        let [_, port] = site.spare_ports();
        let (replicas, s3, postgres) = Default::default();
        let mut rig = Self { site, port, replicas, s3, postgres, _balancer: balancer(site, port) };
        rig.restart_s3();
        rig.restart_postgres();
        assert!(
            Command::new(BACKEND)
                .args(["warm", &(port + S3).to_string()])
                .status()
                .unwrap()
                .success()
        );
        site.use_databases(&rig.server(), &format!("http://127.0.0.1:{}/hushsum", port + S3));
        rig
    }

    fn server(&self) -> String {
        format!("postgres://hushsum:secret@127.0.0.1:{}", self.port + POSTGRES)
    }

    fn backend(&self, name: &str, place: u16) -> Process {
        let mut command = Command::new(BACKEND);
        self.site.spawn(
            name,
            command.arg(name).arg(self.site.path(name)).arg((self.port + place).to_string()),
        )
    }

    /// After a stop that leaves it to recover from its log.
    pub fn restart_postgres(&mut self) {
        self.stop_postgres();
        self.postgres = Some(self.backend("postgres", POSTGRES));
        until(|| sql(&format!("{}/postgres", self.server()), "SELECT"));
    }

    fn stop_postgres(&mut self) {
        if let Some(mut postgres) = self.postgres.take() {
            postgres.signal("QUIT");
            postgres.wait();
        }
    }

    /// It does not wait for the new one.
    pub fn restart_s3(&mut self) {
        self.s3 = None;
        self.s3 = Some(self.backend("s3", S3));
    }

    /// Starts some replicas, each with a copy of its aggregator's config, and waits until they listen.
    pub fn serve(&mut self, replicas: impl IntoIterator<Item = usize> + Clone) {
        until(|| TcpStream::connect(("127.0.0.1", self.port + S3)).ok());
        replicas.clone().into_iter().for_each(|replica| self.launch(replica));
        for replica in replicas {
            until(|| {
                let ended = self.replicas[replica].as_mut().unwrap().0.try_wait().unwrap();
                assert_eq!(ended, None, "{}", self.log(replica));
                TcpStream::connect(("127.0.0.1", self.port + 3 * replica as u16 + 2)).ok()
            });
        }
    }

    /// Kills the one that was running.
    pub fn launch(&mut self, replica: usize) {
        let (host, own) = (REPLICAS[replica], self.port + 3 * replica as u16);
        let (mut config, index) =
            (self.site.text(&format!("{host}.toml")), u16::from(host == "helper"));
        for (shared, own) in [index, 2, 3 + index].into_iter().zip(own..) {
            let shared = format!("\"127.0.0.1:{}\" ", self.site.port + shared);
            config = config.replacen(&shared, &format!("\"127.0.0.1:{own}\" "), 1);
        }
        self.replicas[replica] = None;
        self.site.write(&format!("replica-{replica}.toml"), config);
        self.replicas[replica] = Some(self.site.launch(&format!("replica-{replica}")));
    }

    pub fn signal(&self, replica: usize, name: &str) {
        self.replicas[replica].as_ref().unwrap().signal(name);
    }

    pub fn log(&self, replica: usize) -> String {
        self.site.text(&format!("replica-{replica}.log"))
    }

    /// Straight to one replica of the leader, and again while it is busy. Returns the reply's name.
    pub fn post(&self, replica: usize, report: &[u8]) -> String {
        until(|| {
            Some(self.ask(replica, 1, "POST /v1/reports", report))
                .filter(|answer| answer.status != 503)
        })
        .name()
    }

    /// The sum of the metrics that start with `name`.
    pub fn metric(&self, replica: usize, name: &str) -> u64 {
        let metrics = self.ask(replica, 2, "GET /metrics", &[]);
        let lines =
            metrics.text().lines().filter(|line| line.starts_with(&format!("hushsum_{name}")));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    fn ask(&self, replica: usize, port: u16, request: &str, body: &[u8]) -> Answer {
        raw::ask(raw::connect(self.port + 3 * replica as u16 + port), request, body).unwrap()
    }
}

impl Drop for Rig<'_> {
    /// A kill would leave PostgreSQL's shared memory behind.
    fn drop(&mut self) {
        self.stop_postgres();
        if std::thread::panicking() {
            (0..REPLICAS.len())
                .for_each(|replica| println!("replica {replica}:\n{}", self.log(replica)));
        }
    }
}

/// With the manual's own config, in which only the addresses differ.
fn balancer(site: &Site, port: u16) -> Process {
    let manual = include_str!("../../../../docs/replicas.md");
    let (_, config) = manual.split_once("```nginx\n").unwrap();
    let (stream, http) = config.split_once("```").unwrap().0.split_once("http {").unwrap();
    let place = |config: &str, public: u16, own: u16, first: u16, step: u16| {
        (0..3).fold(
            config.replace(&format!("listen {public};"), &format!("listen 127.0.0.1:{own};")),
            |config, i| {
                config.replace(
                    &format!("10.0.0.{}:{public}", i + 1),
                    &format!("127.0.0.1:{}", first + 3 * (i % step)),
                )
            },
        )
    };
    let leader = place(stream, 7400, site.port, port, 3);
    let helper = place(stream, 7400, site.port + 1, port + 9, 2).replace("hosts", "others");
    let both = leader.trim_end().trim_end_matches('}').to_owned()
        + helper.split_once("stream {").unwrap().1;
    let folders = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"]
        .map(|kind| format!("{kind}_temp_path .;\n"));
    let config = format!(
        "load_module {};\nuser root;\ndaemon off;\nmaster_process off;\npid nginx.pid;\nevents {{}}\n{both}http {{\naccess_log off;\n{}{}",
        backend("lib/nginx/modules/ngx_stream_module.so").display(),
        folders.concat(),
        place(http, 7402, site.port + 2, port + 1, 3),
    );
    assert!(!config.contains("10.0.0.") && !config.contains("listen 74"));
    site.write("nginx.conf", config);
    let mut nginx = Command::new(backend("sbin/nginx"));
    let mut nginx = site
        .spawn("nginx", nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(site.path("")));
    until(|| {
        assert_eq!(nginx.0.try_wait().unwrap(), None, "{}", site.text("nginx.log"));
        TcpStream::connect(("127.0.0.1", site.port + 2)).ok()
    });
    nginx
}
