//! A report as an issue for the toolchain's own tracker.

use super::data::{Change, ChangeKind, Outcome, Report};
use super::diagnosis::Diagnosis;
use super::markdown::{block, cell, code, folded};
use crate::history::{is_hash, short};
use crate::spec::{Content, Job};
use crate::text::clipped;

const MOST_CHARACTERS_OF_A_REPRO: usize = 20_000;
const MOST_CHARACTERS_OF_A_DIFF: usize = 8000;

impl Report {
    /// Its first line is the issue's title.
    pub fn to_markdown(&self, job: &Job) -> String {
        let (answer, diagnosis) = (self.changes.first().map(Change::answer), &self.diagnosis);
        let mut parts = vec![format!("# {}", self.title(job, answer)), format!("**{}**", self.headline(code))];
        parts.extend(self.reason.as_deref().map(code));
        let given = job.repro.as_ref().and_then(|name| match job.contents.get(name)? {
            Content::Text(text) => Some((name, text)),
            Content::Binary { .. } => None,
        });
        if let Some((name, text)) = diagnosis.reduced.as_ref().map(|reduced| (&reduced.name, &reduced.text)).or(given) {
            parts.push(format!("## To reproduce\n\n{}:\n\n{}", code(name), source_block(name, text)));
        }
        parts.extend(diagnosis.command.as_ref().map(|command| block("sh", command, 4000)));
        let bad = answer.map(|change| if change.kind == ChangeKind::Fix { &change.before } else { &change.after });
        let output =
            bad.and_then(|side| side.output.as_ref()).filter(|_| diagnosis.code.is_none() || diagnosis.has_no_diff());
        let summary = if diagnosis.reduced.is_some() { "The output, before reduction" } else { "The output" };
        parts.extend(output.map(|output| folded(summary, &block("text", output, 4000))));

        let mut facts: Vec<String> =
            self.symptom.iter().map(|symptom| format!("- Symptom: {}", code(symptom))).collect();
        for level in self.changes.iter().flat_map(Change::levels) {
            facts.extend(sides(level));
            facts.extend(compare_url(job, level).map(|url| format!("- Compare: <{url}>")));
        }
        facts.extend(self.stack_facts().iter().map(|(name, value)| format!("- {name}: {}", code(value))));
        let environment = &self.environment;
        let held = job.layers.iter().filter(|layer| layer.good.is_none());
        let held = held.filter_map(|layer| Some(format!("{} {}", layer.toolchain.name, layer.bad.as_ref()?)));
        let packages = environment.packages.iter().map(|(name, version)| format!("{name} {version}"));
        let machine = [("GPU", &environment.gpu), ("Driver", &environment.driver)];
        facts.extend(
            machine.into_iter().filter_map(|(name, value)| Some(format!("- {name}: {}", code(value.as_ref()?)))),
        );
        parts.push(format!("## What is known\n\n{}", facts.join("\n")));
        let versions: Vec<String> = held.chain(packages).collect();
        if !versions.is_empty() {
            parts.push(folded("Other versions", &block("text", &versions.join("\n"), 8000)));
        }
        parts.extend(diagnosis.folded_parts(true));
        parts.push(format!("Found with Bisectrix:\n\n{}", block("sh", &job.command(), 2000)));
        parts.join("\n\n") + "\n"
    }

    fn title(&self, job: &Job, answer: Option<&Change>) -> String {
        let toolchain = answer.map_or(&job.toolchain.name, |change| &change.toolchain);
        let symptom =
            self.symptom.as_deref().and_then(|symptom| symptom.lines().next()).unwrap_or("a change in behaviour");
        let mut title = format!("{}: {}", code(toolchain), code(&clipped(symptom, 100)));
        if let Some(pass) = self.diagnosis.pass.as_ref().filter(|pass| !symptom.contains(&pass.name)) {
            title += &format!(" in {}", code(&pass.name));
        }
        if let Some(change) = answer.filter(|_| self.outcome == Outcome::Found) {
            let word = if change.kind == ChangeKind::Fix { "until" } else { "since" };
            title += &format!(", {word} {}", code(short(&change.after.id)));
        }
        title
    }
}

fn sides(change: &Change) -> Vec<String> {
    let (before, after) = change.side_names();
    let mut lines = Vec::new();
    for (name, side) in [(before, &change.before), (after, &change.after)] {
        let subject = side.subject.as_ref().map_or(String::new(), |subject| format!(" {}", code(subject)));
        lines.push(format!("- {name} {} of {}: {}{subject}", change.unit(), code(&change.toolchain), code(&side.id)));
    }
    lines
}

/// The page that shows what lies between two commits, or between two releases whose tags the recipe tells.
fn compare_url(job: &Job, change: &Change) -> Option<String> {
    let ids = [&change.before.id, &change.after.id];
    let (repository, [before, after]) = if ids.iter().all(|id| is_hash(id)) {
        (change.repository.as_ref()?, ids.map(String::clone))
    } else {
        let mut toolchains = job.toolchains().map(|(_, toolchain)| toolchain);
        let toolchain = toolchains.find(|toolchain| toolchain.name == change.toolchain)?;
        let tag = toolchain.recipe.tag.as_ref()?;
        (toolchain.recipe.git.as_ref()?, ids.map(|id| tag.replace("{version}", id)))
    };
    let url = format!("{}/compare/{before}...{after}", repository.trim_end_matches('/').trim_end_matches(".git"));
    lazy_regex::regex_is_match!(r"^https://[\w.:/+-]+$", &url).then_some(url)
}

fn source_block(name: &str, text: &str) -> String {
    let language = match name.rsplit('.').next() {
        Some("ll") => "llvm",
        Some("jl") => "julia",
        Some("py") => "python",
        Some("cu" | "hip" | "cpp") => "cpp",
        Some("c" | "cl") => "c",
        _ => "text",
    };
    block(language, text, MOST_CHARACTERS_OF_A_REPRO)
}

impl Diagnosis {
    fn has_no_diff(&self) -> bool {
        self.code.as_ref().and_then(|code| code.diff.as_ref()).is_none_or(String::is_empty)
    }

    /// The reduced repro, to stand in a comment.
    pub fn reduced_in_markdown(&self) -> Option<String> {
        let reduced = self.reduced.as_ref()?;
        Some(format!("The reduced {}:\n\n{}", code(&reduced.name), source_block(&reduced.name, &reduced.text)))
    }

    /// The long results, each folded. A patch quotes the toolchain's source, which may be private.
    pub fn folded_parts(&self, with_patch: bool) -> Vec<String> {
        let diff = |text: &String| (!text.is_empty()).then(|| block("diff", text, MOST_CHARACTERS_OF_A_DIFF));
        let of_code = self.code.as_ref().and_then(|generated| {
            let figure = |value: Option<u64>| value.map_or(String::new(), |value| value.to_string());
            let rows = generated
                .statistics
                .iter()
                .map(|row| format!("| {} | {} | {} |\n", cell(&row.title()), figure(row.good), figure(row.bad)));
            let table = Some(rows.collect::<String>()).filter(|rows| !rows.is_empty());
            let table = table.map_or(String::new(), |rows| format!("| | good | bad |\n| --- | --- | --- |\n{rows}\n"));
            Some(table + &diff(generated.diff.as_ref()?)?)
        });
        let of_pass = self.pass.as_ref().and_then(|pass| diff(pass.diff.as_ref()?));
        let of_revert = self.revert.as_ref().filter(|_| with_patch).and_then(|revert| diff(revert.patch.as_ref()?));
        let parts = [("The generated code", of_code), ("What the pass does", of_pass), ("The revert", of_revert)];
        parts.into_iter().filter_map(|(summary, body)| Some(folded(summary, &body?))).collect()
    }
}
