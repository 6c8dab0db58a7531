//! What a worker in a service keeps in its cache for the jobs that it has worked on lately.
//!
//! It is told neither a job's verdicts nor when the job ends, so it goes by what was used last. A wrong guess costs
//! only a download, since the service stores every build.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bisectrix_engine::job::Job;
use bisectrix_protocol::work::Lease;

use crate::cache::{Cache, Claim, key_of, revisions_of};

/// A job that has had no task here for this long is taken to have ended.
const QUIET: Duration = Duration::from_secs(600);
const JOBS_FOR_A_SLOT: usize = 2;
/// Besides a job's first two, which are usually its ends, and two for each layer.
const LATEST_REVISIONS: usize = 4;

pub struct RecentJobs {
    cache: Cache,
    most: usize,
    /// The latest is last.
    jobs: Mutex<Vec<RecentJob>>,
}

struct RecentJob {
    key: String,
    claim: Claim,
    active_at: Instant,
    ends: Vec<String>,
    /// The latest is last.
    others: Vec<String>,
}

impl RecentJobs {
    pub fn new(cache: &Cache, slots: usize) -> Self {
        RecentJobs { cache: cache.clone(), most: slots * JOBS_FOR_A_SLOT, jobs: Mutex::default() }
    }

    pub fn claim_for(&self, lease: &Lease) -> Claim {
        // A lease has no job's number, and only a run has its files.
        let Job { toolchain, layers, good, bad, test, repro, flags, packages, .. } = &lease.job;
        let key = key_of(&(&toolchain.name, &toolchain.recipe.git, good, bad, test, repro, flags, packages));
        let mut jobs = self.jobs();
        let mut job = match jobs.iter().position(|job| job.key == key) {
            Some(at) => jobs.remove(at),
            None => {
                let claim = Claim::new(&self.cache);
                RecentJob { key, claim, active_at: Instant::now(), ends: Vec::new(), others: Vec::new() }
            }
        };
        job.active_at = Instant::now();
        for revision in revisions_of(&lease.task) {
            if !job.ends.contains(&revision) {
                job.others.retain(|other| *other != revision);
                if job.ends.len() < 2 { &mut job.ends } else { &mut job.others }.push(revision);
            }
        }
        let surplus = job.others.len().saturating_sub(LATEST_REVISIONS + 2 * layers.len());
        job.claim.release(&job.others.drain(..surplus).collect());
        let claim = job.claim.clone();
        jobs.push(job);
        if jobs.len() > self.most
            && let Some(oldest) = jobs.iter().position(|job| !job.claim.is_shared())
        {
            jobs.remove(oldest);
        }
        claim
    }

    /// Brings the cache back to its size once jobs have ended.
    pub async fn forget_quiet_ones(&self) -> ! {
        loop {
            tokio::time::sleep(QUIET / 10).await;
            let is_quiet = |job: &mut RecentJob| {
                if job.claim.is_shared() {
                    job.active_at = Instant::now();
                }
                job.active_at.elapsed() > QUIET
            };
            let forgotten = self.jobs().extract_if(.., is_quiet).count();
            if forgotten > 0
                && let Err(error) = self.cache.trim().await
            {
                tracing::warn!("{error:#}");
            }
        }
    }

    fn jobs(&self) -> MutexGuard<'_, Vec<RecentJob>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
