//! The life of an object: staged, kept by a commit, dropped once no row names it, and then deleted.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::bucket::{Bucket, PART};
use super::database::Database;
use super::missing_row;
use crate::store::damage::verify;
use crate::store::spool::{Held, Overflow, Place};
use crate::store::{BlobReader, Damage, Error, Result, Staged};

/// Shows that a bucket is the one that belongs to the database.
const MARK: &str = "hushsum";

/// A model that nobody has fetched for this long loses its copy here.
const COPY_LIFE: Duration = Duration::from_secs(300);

/// Some bytes of an object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Span {
    pub object: i64,
    pub start: u64,
    pub len: u64,
    pub checksum: Option<u32>,
}

type LocalCopy = Arc<Mutex<Option<File>>>;

pub struct Objects {
    database: Arc<Database>,
    bucket: Bucket,
    /// Every device fetches the model in small pieces, so each replica reads it once.
    copies: Mutex<HashMap<Span, (LocalCopy, Instant)>>,
}

/// Reversed, so that names spread over the partitions of a bucket.
fn name(object: i64) -> String {
    format!("{:016x}", object.reverse_bits())
}

impl Objects {
    pub fn open(database: Arc<Database>, bucket: Bucket) -> Result<Self> {
        let server = database
            .query("SELECT folder, marked FROM server", &[])?
            .pop()
            .ok_or_else(missing_row)?;
        let bucket = bucket.within(server.try_get(0)?);
        if !server.try_get(1)? {
            bucket.put(MARK, b"These objects belong to one database.\n".into())?;
            database.query("UPDATE server SET marked = true", &[])?;
        }
        if !bucket.has(MARK)? {
            return Err(Error::Failed(
                "`objects` is not the place that this `database` was first used with".into(),
            ));
        }
        Ok(Self { database, bucket, copies: Mutex::default() })
    }

    fn stage(&self, put: impl FnOnce(&str) -> Result<()>) -> Result<i64> {
        let sql = "INSERT INTO objects (due) VALUES (now() + interval '6 hours') RETURNING id";
        let object = self.database.query(sql, &[])?.pop().ok_or_else(missing_row)?.try_get(0)?;
        put(&name(object)).map(|()| object)
    }

    /// Stages those that are still in memory as one object.
    pub fn pack(&self, all: Vec<Staged>) -> Result<Vec<Span>> {
        let (mut pack, mut spans) = (Vec::new(), Vec::new());
        for Staged { held, len, checksum } in all {
            spans.push(match held {
                Held::Object(object) => (Some(object), 0, len, checksum),
                Held::Inline(bytes) => {
                    pack.extend_from_slice(&bytes);
                    (None, pack.len() as u64 - len, len, checksum)
                }
                Held::File(_) => return Err(crate::store::misuse("a file")),
            });
        }
        let packed = match spans.iter().any(|span| span.0.is_none()) {
            true => self.stage(|name| self.bucket.put(name, pack))?,
            false => 0,
        };
        let span = |(object, start, len, checksum): (Option<i64>, _, _, _)| Span {
            object: object.unwrap_or(packed),
            start,
            len,
            checksum: Some(checksum),
        };
        Ok(spans.into_iter().map(span).collect())
    }

    /// With one request for each run of spans that follow one another. `damage` says what is lost with
    /// the span in some place.
    pub fn read(&self, spans: &[Span], damage: impl Fn(usize) -> Damage) -> Result<Vec<Vec<u8>>> {
        let (mut sorted, mut runs) = (spans.to_vec(), Vec::<Span>::new());
        sorted.sort_by_key(|span| (span.object, span.start));
        for span in sorted {
            match runs.last_mut() {
                Some(run) if (run.object, run.start + run.len) == (span.object, span.start) => {
                    run.len += span.len
                }
                _ => runs.push(span),
            }
        }
        let mut runs = BTreeMap::from_iter(
            runs.iter().map(|run| ((run.object, run.start), vec![0; run.len as usize])),
        );
        let wanted =
            runs.iter_mut().map(|(&(object, start), bytes)| (name(object), start, &mut bytes[..]));
        self.fill(wanted.collect())?;
        let mut cut = |span: &Span| {
            let (&(_, start), run) = runs.range_mut(..=(span.object, span.start)).next_back()?;
            Some(match run.len() as u64 == span.len {
                true => std::mem::take(run),
                false => {
                    run.get((span.start - start) as usize..)?.get(..span.len as usize)?.to_vec()
                }
            })
        };
        let read = |(place, span)| {
            verify(cut(span).ok_or_else(missing_row)?, span.checksum, damage(place))
        };
        spans.iter().enumerate().map(read).collect()
    }

    /// An object is lost only if the rest of the bucket is there.
    fn fill(&self, wanted: Vec<(String, u64, &mut [u8])>) -> Result<()> {
        match self.bucket.read(wanted) {
            Err(Error::Damaged(_)) if !self.bucket.has(MARK)? => {
                Err(Error::Failed("the object store: the bucket is missing".into()))
            }
            outcome => outcome,
        }
    }

    pub fn reader(self: &Arc<Self>, span: Span, is_copied: bool) -> BlobReader {
        let copy = is_copied.then(|| {
            let mut copies = self.copies.lock();
            let (copy, used) =
                copies.entry(span).or_insert_with(|| (LocalCopy::default(), Instant::now()));
            *used = Instant::now();
            copy.clone()
        });
        BlobReader {
            len: span.len,
            checksum: span.checksum,
            source: Box::new(Reader { objects: self.clone(), span, at: 0, copy }),
        }
    }

    /// One that is dropped stays for a lease, for those who are just reading it.
    pub fn sweep(&self) -> Result<()> {
        self.copies.lock().retain(|_, (_, used)| used.elapsed() < COPY_LIFE);
        // These are two statements, so that neither judges an object that was kept while it ran.
        for dead in [
            "state = 0 AND due < now()",
            "state = 1 AND NOT EXISTS (SELECT FROM bodies WHERE object = id OFFSET 0)
                       AND NOT EXISTS (SELECT FROM blobs WHERE object = id OFFSET 0)",
        ] {
            let sql = format!(
                "UPDATE objects SET state = 2, due = now() + make_interval(secs => $1)
                 WHERE id = ANY (ARRAY(SELECT id FROM objects WHERE {dead} FOR UPDATE SKIP LOCKED))"
            );
            self.database.query(&sql, &[&self.database.lease.as_secs_f64()])?;
        }
        loop {
            let sql = "UPDATE objects SET due = now() + interval '1 minute' WHERE id = ANY (ARRAY(
                           SELECT id FROM objects WHERE state = 2 AND due < now() LIMIT 1000 FOR UPDATE SKIP LOCKED
                       )) RETURNING id";
            let due = self.database.query(sql, &[])?;
            let due = due.iter().map(|row| row.try_get(0)).collect::<Result<Vec<i64>, _>>()?;
            if due.is_empty() {
                return Ok(());
            }
            self.bucket.delete(due.iter().copied().map(name))?;
            self.database.query("DELETE FROM objects WHERE id = ANY ($1)", &[&due])?;
        }
    }
}

/// A file without a name, which is uploaded once it is whole.
struct Upload(Arc<Objects>, File);

impl Place for Objects {
    fn create(self: Arc<Self>) -> Result<Box<dyn Overflow>> {
        Ok(Box::new(Upload(self, tempfile::tempfile()?)))
    }
}

impl Overflow for Upload {
    fn file(&mut self) -> &mut File {
        &mut self.1
    }

    fn finish(self: Box<Self>, len: u64) -> Result<Held> {
        let Self(objects, mut file) = *self;
        file.rewind()?;
        objects.stage(|name| objects.bucket.put_file(name, &file, len)).map(Held::Object)
    }
}

struct Reader {
    objects: Arc<Objects>,
    span: Span,
    at: u64,
    copy: Option<LocalCopy>,
}

impl Reader {
    fn fetch(&self, at: u64, buffer: &mut [u8]) -> io::Result<()> {
        let wanted = vec![(name(self.span.object), self.span.start + at, buffer)];
        self.objects.fill(wanted).map_err(io::Error::other)
    }

    fn download(&self) -> io::Result<File> {
        let mut file = tempfile::tempfile()?;
        for at in (0..self.span.len).step_by(PART as usize) {
            let mut part = vec![0; PART.min(self.span.len - at) as usize];
            self.fetch(at, &mut part)?;
            io::Write::write_all(&mut file, &part)?;
        }
        Ok(file)
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.span.len.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        match self.copy.as_deref().map(Mutex::lock) {
            None => self.fetch(self.at, &mut buffer[..len])?,
            Some(mut copy) => {
                let file = match &mut *copy {
                    Some(file) => file,
                    none => none.insert(self.download()?),
                };
                file.seek(SeekFrom::Start(self.at))?;
                file.read_exact(&mut buffer[..len])?;
            }
        }
        self.at += len as u64;
        Ok(len)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.span.len.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
