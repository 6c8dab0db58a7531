//! What `/metrics` tells Prometheus.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels = [(&'static str, String); 1];

pub struct Metrics {
    registry: Registry,
    pub requests: Family<Labels, Counter>,
    pub jobs_finished: Family<Labels, Counter>,
    pub tasks_finished: Family<Labels, Counter>,
    pub leases_lost: Counter,
    pub decision_seconds: Histogram,
    pub queue_seconds: Histogram,
    /// Read from the database at each scrape, so they are the same on every server.
    pub levels: Vec<(&'static str, Gauge<f64, AtomicU64>)>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Metrics {
            registry: Registry::with_prefix("bisectrix"),
            requests: Family::default(),
            jobs_finished: Family::default(),
            tasks_finished: Family::default(),
            leases_lost: Counter::default(),
            decision_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 12)),
            queue_seconds: Histogram::new(exponential_buckets(0.01, 4.0, 10)),
            levels: Vec::new(),
        };
        let registry = &mut metrics.registry;
        registry.register("http_requests", "Requests answered", metrics.requests.clone());
        registry.register("jobs_finished", "Jobs that this server finished", metrics.jobs_finished.clone());
        registry.register("tasks_finished", "Tasks whose result this server took", metrics.tasks_finished.clone());
        registry.register("leases_lost", "Leases that ran out", metrics.leases_lost.clone());
        registry.register("decision_seconds", "Time to decide a job's next step", metrics.decision_seconds.clone());
        registry.register("queue_seconds", "Time from queueing a task to leasing it", metrics.queue_seconds.clone());
        for (name, help) in [
            ("jobs_active", "Jobs that have not finished"),
            ("tasks_queued", "Tasks that wait for a worker"),
            ("tasks_leased", "Tasks that workers are doing"),
            ("workers_connected", "Workers heard from lately"),
            ("workers_sick", "Connected workers that have taken themselves out"),
            ("artifact_bytes", "Size of the stored builds"),
            ("comments_pending", "Comments that wait to be posted"),
            ("deliveries_pending", "Webhooks that wait to be acted on"),
        ] {
            let gauge = Gauge::default();
            registry.register(name, help, gauge.clone());
            metrics.levels.push((name, gauge));
        }
        metrics
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
