//! Chooses the subset of a toolchain that serves a job.

use super::job::Job;
use super::toolchain::{Subset, Toolchain};

impl Subset {
    fn serves(&self, job: &Job) -> bool {
        let Ok((name_fits, needs_more)) = self.regexes() else { return false };
        let needs_more = |text: &str| needs_more.as_ref().is_some_and(|regex| regex.is_match(text));
        let is_served = |name: &String| {
            let bytes = job.contents.get(name).and_then(|content| content.bytes().ok());
            name_fits.is_match(name) && bytes.is_some_and(|bytes| !needs_more(&String::from_utf8_lossy(&bytes)))
        };
        let mut repros = job.repro.iter().chain(job.controls.iter().flat_map(|control| &control.repro));
        job.repro.is_some() && repros.all(is_served) && !job.flags.iter().any(|flag| needs_more(flag))
    }
}

impl Toolchain {
    /// As the job uses it: with the first subset that serves the job applied, if it is the job's own toolchain, and
    /// with none left to choose from.
    pub(super) fn narrowed_for(mut self, job: &Job) -> Toolchain {
        let subsets = std::mem::take(&mut self.recipe.subsets);
        if let Some(subset) = subsets.into_iter().find(|subset| self.name == job.toolchain.name && subset.serves(job)) {
            self.recipe.conda = subset.conda.or(self.recipe.conda);
            self.recipe.env.extend(subset.env);
        }
        self
    }
}
