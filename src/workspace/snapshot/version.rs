//! One state of one file.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::util::files;

/// A larger file is known by its size and time alone, so its change is reported but cannot be undone.
const MAX_READ_BYTES: u64 = 8 * 1024 * 1024;

pub type Digest = [u8; 32];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub digest: Digest,
    pub mode: u32,
    /// Its content is then the link's target, which is never followed.
    pub is_link: bool,
}

impl Version {
    /// With the content, unless the file is large or unreadable.
    pub(super) fn read(path: &Path, metadata: &Metadata) -> (Self, Option<Vec<u8>>) {
        let content = match metadata.is_symlink() {
            true => files::link_target(path).ok(),
            false => (metadata.len() <= MAX_READ_BYTES).then(|| read_whole(path, metadata.len()).ok()).flatten(),
        };
        let digest = match &content {
            Some(content) => blake3::hash(content).into(),
            None => blake3::derive_key(
                "unread file",
                format!("{} {:?}", metadata.len(), metadata.modified().ok()).as_bytes(),
            ),
        };
        (Self { digest, mode: files::mode(metadata), is_link: metadata.is_symlink() }, content)
    }
}

/// Bounded, since the file may be growing.
fn read_whole(path: &Path, length: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(length as usize + 1);
    File::open(path)?.take(2 * MAX_READ_BYTES).read_to_end(&mut content)?;
    Ok(content)
}

/// Whether any change after `moment` will show in the file's time, however coarse the file system's clock.
pub fn is_settled(metadata: &Metadata, moment: SystemTime) -> bool {
    let changed_at = files::changed_at(metadata);
    let has_fine_clock = changed_at.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() != 0);
    let tick = Duration::from_millis(if has_fine_clock { 20 } else { 2000 });
    moment.duration_since(changed_at).is_ok_and(|age| age > tick)
}
