//! From a URL as PostgreSQL's own tools take it to the settings of a connection.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use hushsum_client::trust::{self, Names};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::failure;
use crate::store::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The options about TLS, which the client does not read itself.
#[derive(Default)]
struct Tls<'a> {
    mode: Option<&'a str>,
    roots: Option<&'a str>,
    certificate: Option<&'a str>,
    key: Option<&'a str>,
}

/// Pair keys travel here, so another machine needs TLS unless the URL says otherwise, and TLS always
/// checks the certificate.
pub fn parse(url: &str, folder: &Path) -> Result<(Config, ClientConfig)> {
    let (start, options) = url.split_once('?').unwrap_or((url, ""));
    let (mut kept, mut tls) = (Vec::new(), Tls::default());
    for option in options.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some(("sslmode", mode @ ("disable" | "require" | "verify-ca" | "verify-full"))) => {
                tls.mode = Some(mode)
            }
            Some(("sslmode", _)) => {
                return Err(fault("its sslmode is verify-full, verify-ca or disable"));
            }
            Some(("sslrootcert", file)) => tls.roots = Some(file),
            Some(("sslcert", file)) => tls.certificate = Some(file),
            Some(("sslkey", file)) => tls.key = Some(file),
            // A primary that takes no writes is of no use either.
            Some(("target_session_attrs", "primary")) => {
                kept.push("target_session_attrs=read-write")
            }
            Some(("target_session_attrs", "standby" | "prefer-standby" | "read-only")) => {
                return Err(fault(
                    "a store writes, so its target_session_attrs is primary, read-write or any",
                ));
            }
            _ => kept.push(option),
        }
    }
    let mut config: Config = format!("{start}?{}", kept.join("&"))
        .parse()
        .map_err(|error| failure("`database`", &error))?;
    let [hosts, addresses, ports] =
        [config.get_hosts().len(), config.get_hostaddrs().len(), config.get_ports().len()];
    let count = hosts.max(addresses);
    if count == 0
        || [hosts, addresses].iter().any(|len| ![0, count].contains(len))
        || ![0, 1, count].contains(&ports)
    {
        return Err(fault(
            "it needs a host, and as many addresses and ports as hosts, if it has several",
        ));
    }
    let is_local = config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
    let is_plain = tls
        .mode
        .map_or(is_local && tls.roots.or(tls.certificate).is_none(), |mode| mode == "disable");
    config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
    config.application_name("hushsum").keepalives_idle(Duration::from_secs(30));
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    let tls = if is_plain {
        Ok(trust::client(Vec::new(), Names::Checked).with_no_client_auth())
    } else {
        tls.config(folder)
    };
    Ok((config, tls?))
}

impl Tls<'_> {
    fn config(&self, folder: &Path) -> Result<ClientConfig> {
        let path = |file| folder.join(&*percent_decode_str(file).decode_utf8_lossy());
        let in_file = |file, cause| Error::Failed(format!("{}: {cause}", path(file).display()));
        let certificates =
            |file| trust::certificates(&path(file)).map_err(|cause| in_file(file, cause));
        let builder = match self.roots {
            // Anybody can get a certificate from these, so only the name says whose it is.
            None | Some("system") => {
                trust::client(rustls_native_certs::load_native_certs().certs, Names::Checked)
            }
            Some(file) if self.mode == Some("verify-ca") => {
                trust::client(certificates(file)?, Names::Ignored)
            }
            Some(file) => trust::client(certificates(file)?, Names::Checked),
        };
        let Some(chain) = self.certificate else {
            return self.key.map_or(Ok(builder.with_no_client_auth()), |_| {
                Err(fault("its sslkey needs an sslcert"))
            });
        };
        let file = self.key.unwrap_or(chain);
        let key = trust::private_key(&path(file)).map_err(|cause| in_file(file, cause))?;
        builder
            .with_client_auth_cert(certificates(chain)?, key)
            .map_err(|error| in_file(chain, trust::explain_own(&error)))
    }
}

fn fault(cause: &str) -> Error {
    Error::Failed(format!("`database`: {cause}"))
}

/// The same settings, with one host at a time.
pub fn for_each_host(all: &Config) -> impl Iterator<Item = Config> {
    (0..all.get_hosts().len().max(all.get_hostaddrs().len())).map(|place| {
        let mut one = Config::new();
        match all.get_hosts().get(place) {
            Some(Host::Tcp(name)) => _ = one.host(name),
            #[cfg(unix)]
            Some(Host::Unix(path)) => _ = one.host_path(path),
            None => (),
        }
        all.get_hostaddrs().get(place).map(|&address| one.hostaddr(address));
        all.get_ports().get(place).or(all.get_ports().first()).map(|&port| one.port(port));
        all.get_user().map(|user| one.user(user));
        all.get_password().map(|password| one.password(password));
        all.get_dbname().map(|name| one.dbname(name));
        all.get_options().map(|options| one.options(options));
        all.get_application_name().map(|name| one.application_name(name));
        all.get_connect_timeout().map(|&time| one.connect_timeout(time));
        all.get_tcp_user_timeout().map(|&time| one.tcp_user_timeout(time));
        all.get_keepalives_interval().map(|time| one.keepalives_interval(time));
        all.get_keepalives_retries().map(|retries| one.keepalives_retries(retries));
        one.keepalives(all.get_keepalives()).keepalives_idle(all.get_keepalives_idle());
        one.ssl_mode(all.get_ssl_mode()).ssl_negotiation(all.get_ssl_negotiation());
        one.channel_binding(all.get_channel_binding())
            .target_session_attrs(all.get_target_session_attrs());
        one
    })
}

pub fn hosts(config: &Config) -> String {
    // One port serves every host.
    let ports = config.get_ports().iter().cycle().chain(std::iter::repeat(&5432));
    let name = |(host, port): (&Host, _)| match host {
        Host::Tcp(name) => format!("{name}:{port}"),
        #[cfg(unix)]
        Host::Unix(path) => path.display().to_string(),
    };
    Vec::from_iter(config.get_hosts().iter().zip(ports).map(name)).join(", ")
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machine_needs_tls_unless_the_url_says_otherwise() {
        let mode = |url: &str| parse(url, Path::new("")).map(|(config, _)| config.get_ssl_mode());
        for (url, expected) in [
            ("postgres://u@localhost/d", SslMode::Disable),
            ("postgresql://u:p%40@[::1]:5/d?target_session_attrs=read-write", SslMode::Disable),
            ("postgres://u@127.0.0.1/d?sslmode=verify-full", SslMode::Require),
            ("postgres://u@localhost,db.example.org/d", SslMode::Require),
            ("postgres://u@localhost/d?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://u@db.example.org/d?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(mode(url).unwrap(), expected, "{url}");
        }
        let (config, _) =
            parse("postgres://u:hunter2@localhost:7,127.0.0.1/d", Path::new("")).unwrap();
        assert_eq!(hosts(&config), "localhost:7, 127.0.0.1:5432");
        let error = mode("postgres://u@localhost/d?sslrootcert=no%20such.pem").unwrap_err();
        assert!(error.to_string().contains("no such.pem"), "{error}");
        for option in ["sslmode=prefer", "sslrootcert=Cargo.toml", "colour=red"] {
            let error =
                mode(&format!("postgres://u:hunter2@db.example.org/d?{option}")).unwrap_err();
            assert!(!error.to_string().contains("hunter2"));
        }
    }
}
