//! What a relay and a site say to each other about the archive.
//!
//! The relay asks for an [`Offer`], fetches the batch part by part, writes it, and sends a [`Report`]. The site leases
//! one batch at a time, so two relays never write the same file. Writing a batch replaces whatever the archive has for
//! its tags and time, so a batch that is sent twice leaves the same rows as one that is sent once.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tagbridge_core::series::{Time, Window};

use crate::TagName;

pub const OFFER_PATH: &str = "/archive/offer";
pub const PART_PATH: &str = "/archive/part";
pub const REPORT_PATH: &str = "/archive/report";

/// A lease ends this long after the relay's last request for a part.
pub const LEASE: Duration = Duration::from_secs(15);

/// A part fits in one chunk of the link, so a tool's answer never waits behind more than one chunk of archive data.
pub const PART_BYTES: usize = 90 << 10;
pub const MAX_BATCH_BYTES: usize = 128 << 20;

const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
pub struct OfferRequest {
    /// The random id that is stored in the archive. A changed id means a new archive, to which the site sends all its
    /// history again.
    pub archive_id: String,
}

#[derive(Serialize, Deserialize)]
pub enum Offer {
    Batch {
        lease: u64,
        bytes: usize,
    },
    /// The site is still searching for the next batch, or another relay has the lease.
    AskAgain,
    /// All history that the site had when this round of archiving began has been written.
    Nothing,
}

/// Asks for the bytes of a batch from `offset` on. If `offset` is the batch's length, the request only renews the
/// lease.
#[derive(Serialize, Deserialize)]
pub struct PartRequest {
    pub lease: u64,
    pub offset: usize,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Written {
        lease: u64,
    },
    /// The site's `status` command shows `problem`. There is no lease if the archive failed before the relay asked for
    /// one.
    Failed {
        lease: Option<u64>,
        problem: String,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Batch {
    History(HistoryBatch),
    /// The file of tags, as the model had them from `since` on.
    Tags {
        since: Time,
        #[serde(with = "serde_bytes")]
        file: Vec<u8>,
    },
}

/// All that a site has for some tags during part of one UTC day.
#[derive(Serialize, Deserialize)]
pub struct HistoryBatch {
    /// Tags are archived in groups, each with files of its own. A rename does not change a tag's group.
    pub group: u32,
    pub window: Window,
    /// For each tag, its name and then its former names.
    pub tags: Vec<Vec<TagName>>,
    /// The windows whose history the site lost when a backup was restored. A gap within them does not replace archived
    /// samples.
    pub lost: Vec<Window>,
    #[serde(with = "serde_bytes")]
    pub samples: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub gaps: Vec<u8>,
}

impl Batch {
    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_extend(self, vec![VERSION])?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Batch> {
        ensure!(
            bytes.first() == Some(&VERSION),
            "the site runs a newer release of tagbridge. Upgrade the relay"
        );
        Ok(postcard::from_bytes(&bytes[1..])?)
    }
}
