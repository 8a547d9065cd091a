//! The servers under load, and the peer that they are compared with.

use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use axum::body::Body;
use axum::routing::post;
use http_body_util::BodyExt;
use hushsum_console::options::KernelArgs;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};

use crate::cli::process::{self, Owned};

pub struct Process(Owned);

impl Process {
    pub fn server(config: &Path, kernels: &KernelArgs) -> anyhow::Result<Self> {
        Self::start(
            process::own_command()?.args(["serve", "--json"]).arg(config).args(kernels.to_args()),
        )
    }

    pub fn sink() -> anyhow::Result<Self> {
        Self::start(process::own_command()?.args(["bench", "sink"]))
    }

    fn start(command: &mut Command) -> anyhow::Result<Self> {
        Ok(Self(Owned(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?)))
    }

    /// Returns its address for devices, if it has one.
    pub fn wait_for_listening(&mut self) -> anyhow::Result<String> {
        let mut last = String::new();
        for line in BufReader::new(self.0.0.stderr.as_mut().context("it has no log")?).lines() {
            last = line?;
            let entry: Value = serde_json::from_str(&last).unwrap_or_default();
            if entry["message"] == "listening" {
                return Ok(entry["devices"].as_str().unwrap_or_default().into());
            }
        }
        bail!("a server did not start: {last}")
    }

    pub fn cpu_seconds(&self) -> Option<f64> {
        process::usage(self.0.0.id()).map(|(seconds, _)| seconds)
    }

    pub fn peak_bytes(&self) -> Option<u64> {
        process::usage(self.0.0.id()).map(|(_, bytes)| bytes)
    }
}

/// The same HTTP stack as a server's, with a handler that only reads the body.
pub fn sink() -> anyhow::Result<Value> {
    let read = async |mut body: Body| while let Some(Ok(_)) = body.frame().await {};
    let service = TowerToHyperService::new(axum::Router::new().route("/v1/reports", post(read)));
    tokio::runtime::Runtime::new()?.block_on(async {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        eprintln!("{}", json!({ "message": "listening", "devices": listener.local_addr()? }));
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service.clone()),
            );
        }
    })
}
