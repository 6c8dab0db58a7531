//! A task's log.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Arc, Mutex};

/// Output past this is dropped, and the task goes on.
pub const LOG_LIMIT_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Log(Arc<Mutex<Sink>>);

struct Sink {
    writer: Box<dyn Write + Send>,
    written: usize,
}

impl Log {
    pub fn to(writer: impl Write + Send + 'static) -> Self {
        Log(Arc::new(Mutex::new(Sink { writer: Box::new(writer), written: 0 })))
    }

    pub fn discard() -> Self {
        Log::to(std::io::sink())
    }

    pub fn line(&self, text: impl Display) {
        self.bytes(format!("--- {text}\n").as_bytes());
    }

    /// A log that cannot be written does not fail its task.
    pub fn bytes(&self, bytes: &[u8]) {
        let Ok(mut sink) = self.0.lock() else { return };
        if sink.written < LOG_LIMIT_BYTES {
            sink.written += bytes.len();
            let _ = sink.writer.write_all(bytes);
            if sink.written >= LOG_LIMIT_BYTES {
                let _ = sink.writer.write_all(b"\n--- the log is full; the rest is left out\n");
            }
        }
    }
}
