//! The generator: each device makes a real report, and posts it.

use std::cell::RefCell;

use anyhow::ensure;
use futures_util::future::try_join_all;
use hushsum::kernel::Kernels;
use hushsum::round::{Device, Round, Task, Update};
use hushsum::tensor::Tensors;
use indicatif::ProgressBar;

pub struct Load<'a> {
    pub task: &'a Task,
    pub round: &'a Round,
    pub tensors: &'a Tensors,
    pub kernels: Kernels,
    pub connections: usize,
}

impl Load<'_> {
    /// Any answer but success is an error.
    pub fn send(
        &self,
        url: &str,
        devices: &[Device],
        progress: &ProgressBar,
    ) -> anyhow::Result<()> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let (url, update) = (
            reqwest::Url::parse(url)?.join("v1/reports")?,
            Update::new(self.round.model(), self.tensors),
        );
        let devices = RefCell::new(progress.wrap_iter(devices.iter()));
        let next = || devices.borrow_mut().next();
        let connection = async |_| {
            while let Some(device) = next() {
                let report = device.report(
                    self.task,
                    self.round,
                    &update,
                    &self.kernels,
                    &mut rand::rng(),
                )?;
                let response = client.post(url.clone()).body(report.bytes).send().await?;
                let (status, text) = (response.status(), response.text().await?);
                ensure!(status.is_success(), "the leader answered {text}");
            }
            Ok(())
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(try_join_all((0..self.connections).map(connection))).map(drop)
    }
}
