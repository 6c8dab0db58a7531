//! The service. It runs no recipe and no repro: it keeps the evidence, asks the engine, and hands out tasks.

mod access;
mod api;
mod artifacts;
pub mod db;
mod follows;
mod github;
mod metrics;
pub mod postgres;
mod problem;
mod reopening;
mod scheduler;
mod signals;
mod similar;
mod submission;
mod watches;
mod web;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::serve::ListenerExt;
use bisectrix_engine::toolchain::Catalog;
use sqlx::PgPool;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use artifacts::Store;
pub use github::{Credentials as GithubCredentials, Settings as GithubSettings};

pub struct Settings {
    /// Where people reach the service, for the links that it writes.
    pub url: String,
    /// Jobs of public repositories can be read without a token.
    pub public: bool,
    pub store_bytes: u64,
    pub log_life: Duration,
    pub lease: Duration,
    pub active_jobs_per_user: i64,
    pub watches_per_user: i64,
    pub requests_per_second: std::num::NonZeroU32,
    pub tasks_per_job: usize,
    /// The packages that a job may ask for. Absent: any.
    pub packages: Option<Vec<String>>,
    pub github: GithubSettings,
    /// Where the links of a report may be opened.
    pub links: bisectrix_links::Hosts,
    /// Read for each job, so that a new toolchain file needs no restart.
    pub catalog: Box<dyn Fn() -> Catalog + Send + Sync>,
}

struct Service {
    settings: Settings,
    db: PgPool,
    /// Connections for workers and decisions alone, so that people never queue behind a busy fleet.
    queue_db: PgPool,
    store: Store,
    signals: signals::Signals,
    fleet: scheduler::fleet::FleetCache,
    github: github::Connection,
    metrics: metrics::Metrics,
    rate: access::RateLimit,
    stopping: CancellationToken,
}

/// The service as handlers and background loops share it.
type App = Arc<Service>;

/// Serves until `stopping` is cancelled. The database must have been migrated.
pub async fn serve(
    settings: Settings,
    db: PgPool,
    store: Store,
    listener: TcpListener,
    stopping: CancellationToken,
) -> Result<()> {
    let app = Arc::new(Service {
        github: github::Connection::new(&settings.github)?,
        rate: access::RateLimit::new(settings.requests_per_second),
        signals: signals::Signals::default(),
        fleet: Default::default(),
        metrics: metrics::Metrics::new(),
        stopping: stopping.clone(),
        queue_db: db::for_the_queue(&db),
        settings,
        db,
        store,
    });
    // Dropping the set ends the loops. Each step of theirs is one transaction, so none is left half done.
    let mut loops = JoinSet::new();
    loops.spawn(signals::listen(app.clone()));
    loops.spawn(scheduler::upkeep::run(app.clone()));
    loops.spawn(scheduler::watch::run(app.clone()));
    loops.spawn(github::outbox::run(app.clone()));
    loops.spawn(github::inbox::run(app.clone()));
    loops.spawn(github::missed::run(app.clone()));
    scheduler::start_deciders(&app, &mut loops);

    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    let router = api::router(app).into_make_service_with_connect_info::<SocketAddr>();
    let server = axum::serve(listener, router).with_graceful_shutdown(stopping.clone().cancelled_owned());
    let patience = async {
        stopping.cancelled().await;
        tokio::time::sleep(Duration::from_secs(5)).await;
    };
    tokio::select! {
        served = server => Ok(served?),
        () = patience => Ok(()),
        Some(ended) = loops.join_next() => anyhow::bail!("a background loop of the server ended: {ended:?}"),
    }
}
