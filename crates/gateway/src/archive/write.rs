//! Writes one batch into a site's files.
//!
//! A group's samples of one day are in `GROUP-0.parquet`, `GROUP-1.parquet` and so on. Old rows are removed first, and
//! the new ones are then added to the last file, each file in one step. So a scan never sees a row twice, wherever the
//! relay is stopped.

use anyhow::{Context, Result, ensure};
use object_store::UpdateVersion;
use object_store::path::Path;
use tagbridge_archive::gaps;
use tagbridge_archive::protocol::{Batch, HistoryBatch};
use tagbridge_archive::samples;
use tokio::task::block_in_place;

use super::ArchiveStore;
use super::replace::Replacement;
use super::store::StoredFile;

/// A new file is started when a batch would take the last one past this many rows.
const MAX_FILE_ROWS: usize = 2_000_000;
const MAX_FOOTER_BYTES: u64 = 64 << 10;

pub(super) struct SiteWriter<'a> {
    pub store: &'a ArchiveStore,
    pub site: &'a str,
    pub has_lease: &'a (dyn Fn() -> bool + Sync),
}

struct SampleFile {
    path: Path,
    rows: usize,
    exists: bool,
    /// Whether it has rows in the batch's time.
    overlaps: bool,
}

impl SiteWriter<'_> {
    pub async fn write(&self, batch: Batch) -> Result<()> {
        let _lock = self.store.lock(self.site).await?;
        match batch {
            Batch::History(batch) => self.write_history(batch).await,
            Batch::Tags { since, file } => {
                let (site, since) = (self.site, since.timestamp().strftime("%Y%m%dT%H%M%S%.3fZ"));
                for path in [
                    format!("tag_versions/site={site}/since={since}/tags.parquet"),
                    format!("tags/site={site}/tags.parquet"),
                ] {
                    let path = Path::from(path);
                    let version = self.store.get(&path, Some(1)).await?.map(|file| file.version);
                    self.put(&path, file.clone(), version).await?;
                }
                Ok(())
            }
        }
    }

    async fn write_history(&self, batch: HistoryBatch) -> Result<()> {
        let (group, window) = (batch.group, batch.window);
        let folder = format!("site={}/date={}", self.site, window.start().timestamp().strftime("%Y-%m-%d"));
        let sample_path = |number: usize| Path::from(format!("samples/{folder}/{group}-{number}.parquet"));
        let mut replacement = block_in_place(|| Replacement::of(batch))?;

        let mut files = Vec::new();
        while let Some(tail) = self.store.get(&sample_path(files.len()), Some(MAX_FOOTER_BYTES)).await? {
            let path = sample_path(files.len());
            let footer = samples::contents(&tail.bytes, tail.size).with_context(|| unreadable(&path))?;
            let overlaps = footer.window.is_some_and(|held| held.overlap(window).is_some());
            if overlaps && replacement.has_loss_at_site() {
                let file = self.read(&path).await?.bytes;
                block_in_place(|| {
                    for group in samples::row_groups(file)? {
                        replacement.keep_rows_lost_at_site(&group?);
                    }
                    anyhow::Ok(())
                })
                .with_context(|| unreadable(&path))?;
            }
            files.push(SampleFile { path, rows: footer.rows, exists: true, overlaps });
        }

        let added: usize = replacement.samples.values().map(Vec::len).sum();
        if added > 0 && files.last().is_none_or(|last| last.rows + added > MAX_FILE_ROWS) {
            let path = sample_path(files.len());
            files.push(SampleFile { path, rows: 0, exists: false, overlaps: false });
        }
        for (number, file) in files.iter().enumerate() {
            let adds = added > 0 && number + 1 == files.len();
            if adds || file.overlaps {
                let old = if file.exists { Some(self.read(&file.path).await?) } else { None };
                let (bytes, version) = old.map(|old| (old.bytes, old.version)).unzip();
                let new = block_in_place(|| replacement.rewrite(bytes, adds))
                    .with_context(|| unreadable(&file.path))?;
                if let Some(bytes) = new {
                    self.put(&file.path, bytes, version).await?;
                }
            }
        }
        self.write_gaps(&Path::from(format!("gaps/{folder}/{group}.parquet")), &replacement).await
    }

    async fn write_gaps(&self, path: &Path, replacement: &Replacement) -> Result<()> {
        let (bytes, version) =
            self.store.get(path, None).await?.map(|file| (file.bytes, file.version)).unzip();
        let archived = bytes.map(gaps::decode).transpose().with_context(|| unreadable(path))?;
        let merged = replacement.merged_gaps(archived.as_ref().unwrap_or(&Default::default()));
        // A day with no gaps gets an empty file, since engines refuse a pattern that matches none.
        if Some(&merged) != archived.as_ref() {
            self.put(path, gaps::encode(&merged)?, version).await?;
        }
        Ok(())
    }

    async fn read(&self, path: &Path) -> Result<StoredFile> {
        self.store.get(path, None).await?.with_context(|| format!("{path} has been removed meanwhile"))
    }

    async fn put(&self, path: &Path, bytes: Vec<u8>, read: Option<UpdateVersion>) -> Result<()> {
        ensure!((self.has_lease)(), "the lease on the batch ended before it was written");
        self.store.put(path, bytes, read).await
    }
}

fn unreadable(path: &Path) -> String {
    format!("{path} is not a file that a relay wrote, or is damaged")
}
