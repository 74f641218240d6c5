//! Writing server-sent events.

use bytes::Bytes;
use serde::Serialize;

#[derive(Default)]
pub struct SseWriter(Vec<u8>);

impl SseWriter {
    pub fn event(&mut self, name: &str, data: &impl Serialize) {
        self.0.extend_from_slice(b"event: ");
        self.0.extend_from_slice(name.as_bytes());
        self.0.push(b'\n');
        self.data(data);
    }

    /// Writes an event with no name.
    pub fn data(&mut self, data: &impl Serialize) {
        self.0.extend_from_slice(b"data: ");
        // Writing maps with string keys to memory cannot fail.
        serde_json::to_writer(&mut self.0, data).ok();
        self.0.extend_from_slice(b"\n\n");
    }

    /// Writes an event whose data is one line, and no JSON.
    pub fn raw_data(&mut self, line: &str) {
        self.0.extend_from_slice(format!("data: {line}\n\n").as_bytes());
    }

    pub fn unsent_bytes(&self) -> usize {
        self.0.len()
    }

    /// Returns what has been written since the last call.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.0).into()
    }
}
