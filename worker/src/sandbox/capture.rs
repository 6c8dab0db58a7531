//! Keeps the start and the end of an output stream, in bounded memory.

use std::collections::VecDeque;

use bisectrix_engine::task::KEPT_OUTPUT_BYTES;

const HALF: usize = KEPT_OUTPUT_BYTES / 2;

#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// Of what was left out, so that two outputs that differ only there still differ.
    digest: blake3::Hasher,
    pub total: u64,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(HALF - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let dropped: Vec<u8> = self.tail.drain(..self.tail.len().saturating_sub(HALF)).collect();
        self.digest.update(&dropped);
    }

    pub fn into_text(mut self) -> String {
        if self.digest.count() > 0 {
            let note = format!(
                "\n[{} bytes left out, digest {}]\n",
                self.digest.count(),
                &self.digest.finalize().to_hex()[..16]
            );
            self.head.extend(note.as_bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
