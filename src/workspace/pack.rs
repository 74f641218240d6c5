//! File contents, one after another in a file that only grows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::version::Digest;
use crate::util::private;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    offset: u64,
    pub length: u64,
}

impl Place {
    pub fn end(self) -> u64 {
        self.offset + self.length
    }
}

/// Only one process at a time may append. Any number may read.
pub struct Pack {
    file: Mutex<File>,
    length: u64,
}

impl Pack {
    pub fn open(path: &Path) -> io::Result<Self> {
        private::open(path)?;
        let file = File::options().read(true).append(true).open(path)?;
        Ok(Self { length: file.metadata()?.len(), file: Mutex::new(file) })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Returns `None` if the pack would grow beyond `max_bytes`.
    pub fn append(&mut self, content: &[u8], max_bytes: u64) -> io::Result<Option<Place>> {
        let place = Place { offset: self.length, length: content.len() as u64 };
        if place.end() > max_bytes {
            return Ok(None);
        }
        let file = self.file.get_mut();
        if let Err(error) = file.write_all(content) {
            self.length = file.metadata()?.len();
            return Err(error);
        }
        self.length = place.end();
        Ok(Some(place))
    }

    /// Returns `None` unless what lies there is still the content with this digest.
    pub fn read(&self, place: Place, digest: &Digest) -> Option<Vec<u8>> {
        let (mut file, mut content) = (self.file.lock(), Vec::new());
        file.seek(SeekFrom::Start(place.offset)).ok()?;
        (&*file).take(place.length).read_to_end(&mut content).ok()?;
        (blake3::hash(&content) == *digest).then_some(content)
    }
}
