//! Wakes whoever waits for something, on every server, through Postgres's NOTIFY.
//!
//! A signal only saves time. Everything that waits for one also looks for itself now and then.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::postgres::PgListener;
use tokio::sync::{Notify, broadcast, mpsc};

use crate::App;
use crate::db::tasks::HEAD_START;

pub const CHANNEL: &str = "bisectrix";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Signal {
    Decide,
    Queued(Queued),
    JobChanged(i64),
    FleetChanged,
    Outbox,
    Inbox,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Queued {
    pub requires: Vec<String>,
    pub prefers: Vec<i64>,
    pub avoids: Vec<i64>,
}

pub struct Signals {
    pub decide: Notify,
    pub outbox: Notify,
    pub inbox: Notify,
    /// No slot of this server was idle for a new task.
    pub task_untaken: Notify,
    pub store_grew: Notify,
    pub jobs: broadcast::Sender<i64>,
    /// Slots with an open claim, longest waiting first.
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    worker: i64,
    labels: Vec<String>,
    wake: mpsc::Sender<Queued>,
}

/// A slot's place among the idle. A task that it was woken for and did not look at goes to the next.
pub struct Waiting<'a> {
    signals: &'a Signals,
    pub woken: mpsc::Receiver<Queued>,
}

impl Default for Signals {
    fn default() -> Self {
        Signals {
            decide: Notify::new(),
            outbox: Notify::new(),
            inbox: Notify::new(),
            task_untaken: Notify::new(),
            store_grew: Notify::new(),
            jobs: broadcast::Sender::new(1024),
            idle: Mutex::default(),
        }
    }
}

impl Signal {
    pub fn payload(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Signals {
    fn idle(&self) -> MutexGuard<'_, Vec<Idle>> {
        self.idle.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn wait_for_task(&self, worker: i64, labels: &[String]) -> Waiting<'_> {
        let (wake, woken) = mpsc::channel(1);
        self.idle().push(Idle { worker, labels: labels.to_vec(), wake });
        Waiting { signals: self, woken }
    }

    /// Wakes one slot, not all, so that a large fleet does not storm the database for each task.
    fn offer(&self, task: &Queued, to: impl Fn(i64) -> bool) -> bool {
        let fits = |idle: &&Idle| {
            to(idle.worker)
                && !task.avoids.contains(&idle.worker)
                && task.requires.iter().all(|label| idle.labels.contains(label))
        };
        self.idle().iter().filter(fits).any(|idle| idle.wake.try_send(task.clone()).is_ok())
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.woken.close();
        self.signals.idle().retain(|idle| !idle.wake.is_closed());
        if let Ok(task) = self.woken.try_recv() {
            self.signals.offer(&task, |_| true);
        }
    }
}

pub async fn listen(app: App) {
    loop {
        if let Err(error) = relay(&app).await {
            tracing::warn!("not hearing from the database: {error}");
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn relay(app: &App) -> sqlx::Result<()> {
    let mut listener = PgListener::connect_with(&app.db).await?;
    listener.listen(CHANNEL).await?;
    app.signals.decide.notify_one();
    loop {
        // A newer server may send signals that this one does not know.
        let Ok(signal) = serde_json::from_str(listener.recv().await?.payload()) else { continue };
        match signal {
            Signal::Decide => app.signals.decide.notify_one(),
            Signal::Outbox => app.signals.outbox.notify_one(),
            Signal::Inbox => app.signals.inbox.notify_one(),
            Signal::JobChanged(job) => _ = app.signals.jobs.send(job),
            Signal::FleetChanged => {
                app.fleet.invalidate();
                app.signals.decide.notify_one();
            }
            Signal::Queued(task) => {
                if app.signals.offer(&task, |worker| task.prefers.is_empty() || task.prefers.contains(&worker)) {
                    continue;
                }
                app.signals.task_untaken.notify_one();
                if !task.prefers.is_empty() {
                    let app = Arc::clone(app);
                    tokio::spawn(async move {
                        tokio::time::sleep(HEAD_START).await;
                        app.signals.offer(&task, |_| true);
                    });
                }
            }
        }
    }
}
