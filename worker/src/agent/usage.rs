//! The machine's load and free disk, as last measured. Reading them never waits, so a slow disk delays no heartbeat.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bisectrix_protocol::work::Usage;
use procfs::{CpuInfo, Current, LoadAverage};

use crate::host;

const MEASURE_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct UsageMeter {
    folder: PathBuf,
    cores: Option<u32>,
    latest: Arc<Mutex<Usage>>,
}

impl UsageMeter {
    pub fn new(folder: &Path) -> Self {
        let cores = CpuInfo::current().ok().map(|info| info.num_cores() as u32);
        let meter = UsageMeter { folder: folder.to_owned(), cores, latest: Arc::default() };
        meter.measure();
        meter
    }

    pub fn latest(&self) -> Option<Usage> {
        self.latest.lock().ok().map(|usage| *usage)
    }

    pub async fn keep_measuring(&self) -> ! {
        loop {
            tokio::time::sleep(MEASURE_EVERY).await;
            let meter = self.clone();
            let _ = tokio::task::spawn_blocking(move || meter.measure()).await;
        }
    }

    fn measure(&self) {
        // The kernel gives two decimals, which widening would blur.
        let load = LoadAverage::current().ok().map(|load| (f64::from(load.one) * 100.0).round() / 100.0);
        let usage = Usage { load, cores: self.cores, free_disk_bytes: host::free_disk_bytes(&self.folder).ok() };
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = usage;
    }
}
