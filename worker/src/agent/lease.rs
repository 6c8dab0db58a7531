//! Does one leased task: keeps the lease alive, streams the log, and reports the fact.

use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bisectrix_engine::task::Fact;
use bisectrix_protocol::work::{Finish, Heartbeat, Lease, MOST_BYTES_IN_A_CHUNK};
use reqwest::Method;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::client::{CallError, Client, retry, send};
use super::store::Store;
use super::usage::UsageMeter;
use crate::cache::Claim;
use crate::{Log, Worker};

/// Heartbeats also bring the news that a task is cancelled, so they are frequent.
const HEARTBEAT: Duration = Duration::from_secs(2);
const HEARTBEAT_WHEN_GIVING_WAY: Duration = Duration::from_millis(250);
const LOG_FLUSH: Duration = Duration::from_secs(1);

/// What has been logged and not yet sent. The log's own limit bounds it.
#[derive(Clone, Default)]
struct UnsentLog(Arc<Mutex<Buffer>>);

#[derive(Default)]
struct Buffer {
    next_chunk: i32,
    bytes: Vec<u8>,
}

impl Write for UnsentLog {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.buffer().bytes.extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl UnsentLog {
    fn buffer(&self) -> MutexGuard<'_, Buffer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next chunk's number and bytes, if more than `keep` bytes are unsent.
    fn next_chunk(&self, keep: usize) -> Option<(i32, Vec<u8>)> {
        let Buffer { next_chunk, bytes } = &*self.buffer();
        (bytes.len() > keep).then(|| (*next_chunk, bytes[..bytes.len().min(MOST_BYTES_IN_A_CHUNK)].to_vec()))
    }

    /// Sends chunks until at most `keep` bytes are left. A chunk sent twice replaces itself.
    async fn send(&self, lease: &Client, keep: usize) -> Result<(), CallError> {
        while let Some((number, chunk)) = self.next_chunk(keep) {
            let length = chunk.len();
            send(lease.request(Method::PUT, &format!("/log/{number}")).body(chunk)).await?;
            let mut buffer = self.buffer();
            buffer.next_chunk += 1;
            buffer.bytes.drain(..length);
        }
        Ok(())
    }
}

/// Returns whether the task ended in a fault of this machine.
pub async fn work_on(
    worker: &Worker,
    server: &Client,
    lease: Lease,
    claim: &Claim,
    usage: &UsageMeter,
    lease_length: Duration,
    abort: &CancellationToken,
) -> bool {
    let client = server.under(&format!("/leases/{}/{}", lease.id, lease.attempt));
    let store = Store {
        lease: client.clone(),
        cache: worker.cache.clone(),
        limit_bytes: worker.sandbox.settings.limits.disk_bytes,
    };
    let (unsent, started) = (UnsentLog::default(), Instant::now());
    tracing::info!(task = lease.id, attempt = lease.attempt, "{}", lease.task);

    let work = async {
        let log = Log::to(unsent.clone());
        let stream_log = async {
            loop {
                sleep(LOG_FLUSH).await;
                let _ = unsent.send(&client, 0).await;
            }
        };
        let fact = tokio::select! {
            fact = claim.cover(&lease.task, worker.perform_with(&lease.job, &lease.task, &log, Some(&store))) => fact,
            never = stream_log => never,
        };
        for shortage in worker.cache.new_shortages() {
            tracing::warn!("{shortage}");
            log.line(shortage);
        }
        let (seconds, is_fault) = (started.elapsed().as_secs_f64(), matches!(fact, Fact::Fault(_)));
        let report = async {
            retry(Duration::MAX, || unsent.send(&client, MOST_BYTES_IN_A_CHUNK / 4)).await?;
            let last_chunk =
                unsent.next_chunk(0).map(|(number, bytes)| (number, String::from_utf8_lossy(&bytes).into()));
            let finish = Finish { fact, seconds, last_chunk };
            retry(Duration::MAX, || send(client.post("/finish").json(&finish))).await
        };
        if let Err(error) = report.await {
            tracing::warn!(task = lease.id, "the result was not taken: {error}");
        }
        is_fault
    };
    // Heartbeats have a task of their own, so that a slot that waits on the disk costs no slot its lease.
    let pause = if lease.gives_way { HEARTBEAT_WHEN_GIVING_WAY } else { HEARTBEAT };
    let heartbeats =
        AbortOnDropHandle::new(tokio::spawn(keep_alive(client.clone(), usage.clone(), pause, lease_length)));
    tokio::select! {
        is_fault = work => return is_fault,
        Ok(why) = heartbeats => tracing::info!(task = lease.id, "dropping the task: {why}"),
        () = abort.cancelled() => drop(send(client.post("/release").timeout(Duration::from_secs(5))).await),
    }
    false
}

/// Returns when the server says that the lease is over. While the server is away the work goes on,
/// since the server honours a lease that it could not hear about.
async fn keep_alive(lease: Client, usage: UsageMeter, pause: Duration, lease_length: Duration) -> CallError {
    loop {
        sleep(pause.min(lease_length / 4)).await;
        let heartbeat = lease.post("/heartbeat").json(&Heartbeat { usage: usage.latest() });
        if let Err(refusal @ CallError::Refused(..)) = send(heartbeat.timeout(lease_length / 2)).await {
            return refusal;
        }
    }
}
