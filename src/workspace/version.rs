//! One state of one file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::util::files::{self, Metadata};

/// A larger file is known by its size and times alone, so its change is reported but cannot be undone.
const MAX_READ_BYTES: u64 = 8 * 1024 * 1024;
/// A file's time lags behind the system's clock by less than this.
pub const CLOCK_TICK: Duration = Duration::from_millis(20);
/// Some file systems keep whole seconds only, or every other one.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

pub type Digest = [u8; 32];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub digest: Digest,
    pub mode: u32,
    /// Its content is then the link's target, which is never followed.
    pub is_link: bool,
    /// This is set for a file that was not read. It betrays an edit that keeps the size and the modification time.
    #[serde(default)]
    pub changed_at: Option<SystemTime>,
}

/// What is at a path.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Absent,
    #[serde(rename = "was")]
    File(Version),
    /// The file was ignored, or came from elsewhere, and had been written by the time we saw it.
    Unknown,
}

/// This changes whenever the file does, and is known without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    changed_at: SystemTime,
    pub length: u64,
    mode: u32,
    /// This stays the same when the file is renamed.
    pub identity: u64,
}

impl Version {
    /// Returns the content too, unless the file is large or unreadable.
    pub fn read(path: &Path, metadata: &Metadata) -> (Self, Option<Vec<u8>>) {
        let content = if metadata.is_symlink() {
            files::link_target(path).ok()
        } else if metadata.len() <= MAX_READ_BYTES {
            read_whole(path, metadata.len()).ok()
        } else {
            None
        };
        let digest = match &content {
            Some(content) => blake3::hash(content).into(),
            None => blake3::derive_key(
                "unread file",
                format!("{} {:?}", metadata.len(), metadata.modified().ok()).as_bytes(),
            ),
        };
        let changed_at = content.is_none().then_some(metadata.changed_at);
        (Self { digest, mode: files::mode(metadata), is_link: metadata.is_symlink(), changed_at }, content)
    }

    pub fn is_empty(&self) -> bool {
        blake3::hash(&[]) == self.digest
    }

    /// Whether a file that is `now` there is still this one. A record may lack `changed_at`.
    pub fn describes(&self, now: &Self) -> bool {
        *self == Self { changed_at: self.changed_at.and(now.changed_at), ..*now }
    }
}

impl State {
    pub fn version(self) -> Option<Version> {
        if let Self::File(version) = self { Some(version) } else { None }
    }
}

impl From<Option<Version>> for State {
    fn from(version: Option<Version>) -> Self {
        version.map_or(Self::Absent, Self::File)
    }
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            changed_at: metadata.changed_at,
            length: metadata.len(),
            mode: files::mode(metadata),
            identity: metadata.identity,
        }
    }
}

/// The read is bounded, since the file may be growing.
fn read_whole(path: &Path, length: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(length as usize + 1);
    File::open(path)?.take(2 * MAX_READ_BYTES).read_to_end(&mut content)?;
    Ok(content)
}

pub fn last_change(metadata: &Metadata) -> SystemTime {
    rounded_up(metadata.changed_at)
}

/// Where the file system does not know, the last change stands in.
pub fn birth(metadata: &Metadata) -> SystemTime {
    metadata.created().map_or_else(|_| last_change(metadata), rounded_up)
}

fn rounded_up(file_time: SystemTime) -> SystemTime {
    let has_fine_clock = file_time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() != 0);
    if has_fine_clock { file_time } else { file_time + COARSE_CLOCK_TICK }
}

/// Whether any change after `moment` will show in the file's stamp.
pub fn is_settled(metadata: &Metadata, moment: SystemTime) -> bool {
    last_change(metadata) + CLOCK_TICK < moment
}
