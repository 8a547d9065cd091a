//! Calls to an S3-compatible store, for threads that block.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::Handle;

use super::failure;
use crate::store::{Damage, Error, Result};

/// The most bytes in one request.
pub const PART: u64 = 8 << 20;

/// How many requests of one call are under way at once.
const AT_ONCE: usize = 8;

pub struct Bucket {
    client: AmazonS3,
    prefix: Path,
    runtime: Handle,
}

impl Bucket {
    /// `url` is `s3://BUCKET/PREFIX` or `http[s]://HOST/BUCKET/PREFIX`; the rest is in the environment.
    pub fn new(url: &str, runtime: Handle) -> Result<Self> {
        let malformed = || {
            Error::Failed(
                "`objects` is s3://BUCKET or http[s]://HOST/BUCKET, and may go on with /PREFIX"
                    .into(),
            )
        };
        let (scheme, rest) = url
            .split_once("://")
            .filter(|_| !url.contains(['@', '?', '#']))
            .ok_or_else(malformed)?;
        let (mut builder, mut names) =
            (AmazonS3Builder::from_env(), rest.split('/').filter(|name| !name.is_empty()));
        match &*scheme.to_ascii_lowercase() {
            "s3" => (),
            scheme @ ("http" | "https") => {
                let endpoint = format!("{scheme}://{}", names.next().ok_or_else(malformed)?);
                reqwest::Url::parse(&endpoint).map_err(|_| malformed())?;
                builder = builder
                    .with_config(Key::S3Endpoint, endpoint)
                    .with_allow_http(scheme == "http");
            }
            _ => return Err(malformed()),
        }
        let is_name =
            |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let builder = builder.with_bucket_name(names.next().filter(is_name).ok_or_else(malformed)?);

        // Without any, the client would ask a cloud's metadata address, and wait for it.
        let has = |keys: &&[Key]| keys.iter().all(|key| builder.get_config_value(key).is_some());
        let sources: [&[Key]; 5] = [
            &[Key::AccessKeyId, Key::SecretAccessKey],
            &[Key::WebIdentityTokenFile, Key::RoleArn],
            &[Key::ContainerCredentialsRelativeUri],
            &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
            &[Key::MetadataEndpoint],
        ];
        if !sources.iter().any(has) {
            return Err(Error::Failed(
                "`objects` needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment, or a role".into(),
            ));
        }
        // Callers try again themselves, and some of them hold locks meanwhile.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(10),
            ..Default::default()
        };
        Ok(Self {
            // Not every store has the request that deletes many objects at once.
            client: builder.with_retry(retry).with_disable_bulk_delete(true).build()?,
            prefix: Path::from_iter(names),
            runtime,
        })
    }

    pub fn within(self, folder: &str) -> Self {
        Self { prefix: self.prefix.join(folder), ..self }
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.clone().join(name)
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        match self.runtime.block_on(self.client.get(&self.path(name))) {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        Ok(self.runtime.block_on(self.client.put(&self.path(name), bytes.into())).map(drop)?)
    }

    /// The next `len` bytes of `file`.
    pub fn put_file(&self, name: &str, mut file: &File, len: u64) -> Result<()> {
        // An upload can have 10,000 parts.
        let size = PART.max(len.div_ceil(10_000));
        let mut read = |start: u64| {
            let mut part = vec![0; size.min(len - start) as usize];
            file.read_exact(&mut part).map(|()| part)
        };
        if len <= size {
            return self.put(name, read(0)?);
        }
        self.runtime.block_on(async {
            let mut upload = self.client.put_multipart(&self.path(name)).await?;
            let sent = async {
                for start in (0..len).step_by(size as usize) {
                    upload.put_part(read(start)?.into()).await?;
                }
                Ok(upload.complete().await.map(drop)?)
            };
            let outcome = sent.await;
            if outcome.is_err() {
                _ = upload.abort().await;
            }
            outcome
        })
    }

    /// Fills each buffer from its object, from its start on.
    pub fn read(&self, wanted: Vec<(String, u64, &mut [u8])>) -> Result<()> {
        let parts = wanted.into_iter().flat_map(|(name, start, buffer)| {
            let (path, starts) = (self.path(&name), (start..).step_by(PART as usize));
            buffer
                .chunks_mut(PART as usize)
                .zip(starts)
                .map(move |(part, start)| (path.clone(), start, part))
        });
        let fill = async |(path, start, part): (Path, u64, &mut [u8])| {
            let range = Range { start, end: start + part.len() as u64 };
            let bytes = match self.client.get_range(&path, range).await {
                Err(object_store::Error::NotFound { .. }) => {
                    return Err(Error::Damaged(Damage::Missing));
                }
                bytes => bytes?,
            };
            match bytes.len() == part.len() {
                true => {
                    part.copy_from_slice(&bytes);
                    Ok(())
                }
                false => Err(Error::Failed("the object store: an object is cut short".into())),
            }
        };
        self.runtime.block_on(stream::iter(parts).map(fill).buffer_unordered(AT_ONCE).try_collect())
    }

    pub fn delete(&self, names: impl Iterator<Item = String>) -> Result<()> {
        let paths = Vec::from_iter(names.map(|name| Ok(self.path(&name))));
        let mut outcomes = self.client.delete_stream(stream::iter(paths).boxed());
        while let Some(outcome) = self.runtime.block_on(outcomes.next()) {
            if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                outcome?;
            }
        }
        Ok(())
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        match error {
            NotFound { .. } => {
                Self::Failed("the object store: the bucket or an object is missing".into())
            }
            PermissionDenied { .. } | Unauthenticated { .. } => {
                let cause = failure("the object store", &error).to_string();
                let what = match code(&cause) {
                    "RequestTimeTooSkewed" => {
                        "a request, since its clock and this machine's differ"
                    }
                    "" | "AccessDenied" | "InvalidAccessKeyId" | "SignatureDoesNotMatch" => {
                        "the credentials in the AWS_ variables"
                    }
                    _ => "a request",
                };
                Self::Failed(format!("the object store refuses {what}; {}", without_body(&cause)))
            }
            error => Self::Failed(without_body(&failure("the object store", &error).to_string())),
        }
    }
}

/// The XML of a refusal can quote credentials, so only its code is kept.
fn without_body(message: &str) -> String {
    [message.split('<').next().unwrap_or_default(), code(message)].concat()
}

fn code(message: &str) -> &str {
    message.split("<Code>").nth(1).and_then(|rest| rest.split('<').next()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_only_its_code() {
        let message =
            "400: <?xml?><Error><Code>ExpiredToken</Code><Token-0>hunter2</Token-0></Error>";
        assert_eq!(without_body(message), "400: ExpiredToken");
    }
}
