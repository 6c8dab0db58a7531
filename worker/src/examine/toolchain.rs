//! Tries what one recipe needs, so that a job does not find it missing after hours.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bisectrix_engine::task::Exit;
use bisectrix_engine::toolchain::Toolchain;
use lazy_regex::regex;

use super::Finding;
use crate::build::tools;
use crate::environment::{self, prefix_name};
use crate::sandbox::{INSIDE, SandboxCommand};
use crate::source::address::without_credentials;
use crate::source::{self, remote};
use crate::{Log, Worker, host};

const TIME_TO_ANSWER: Duration = Duration::from_secs(60);

/// Takes programs, and prints those that are missing.
const FIND_MISSING: &str = r#"for program; do command -v "$program" > /dev/null || echo "$program"; done"#;
/// Prints the C++ compiler's name, if there is one and its programs run.
const TRY_COMPILER: &str = r#"
command -v "${CXX:=c++}" > /dev/null || exit 0
printf '#include <iostream>\nint main() { std::cout << ""; }\n' > test.cpp
"$CXX" $CPPFLAGS $LDFLAGS test.cpp -o test && ./test && "$CXX" --version | head -n 1
"#;

impl Worker {
    pub async fn examine_toolchain(&self, toolchain: &Toolchain) -> Vec<Finding> {
        let (recipe, mut checks) = (&toolchain.recipe, Vec::new());
        if recipe.has_releases() {
            checks.push(("releases", self.examine_releases(toolchain).await));
        }
        if let Some(git) = &recipe.git {
            checks.push(("repository", examine_repository(git).await));
        }
        if recipe.build.is_some() {
            checks.push(("build", self.examine_build(toolchain).await));
        }
        checks
    }

    async fn examine_releases(&self, toolchain: &Toolchain) -> Result<String> {
        let releases = source::releases(self, toolchain, &[], &Log::discard()).await?.releases;
        ensure!(!releases.is_empty(), "there are none for this platform; check the recipe's package name");
        Ok(format!("{} are listed", releases.len()))
    }

    /// In the sandbox of a build of today's commit.
    async fn examine_build(&self, toolchain: &Toolchain) -> Result<String> {
        let scratch = self.cache.scratch().await?;
        let (mut command, prefix) = (self.sandbox.command(scratch.path(), 0)?, scratch.path().join("prefix"));
        command.writable("PREFIX", &prefix, &prefix_name(&toolchain.name))?;
        let mut found = Vec::new();
        if let Some(specs) = toolchain.recipe.tools.as_ref().filter(|specs| !specs.is_empty()) {
            let solution = tools::solve(self, specs, chrono::Utc::now().timestamp()).await?;
            let is_named = |name: &str| specs.iter().any(|spec| spec.split([' ', '=', '<', '>']).next() == Some(name));
            let named = solution.packages().filter(|(name, ..)| is_named(name));
            let mut versions: Vec<String> = named.map(|(name, version, _)| format!("{name} {version}")).collect();
            versions.sort();
            found.push(format!("its tools install ({})", versions.join(", ")));
            let inside = Path::new(INSIDE).join(prefix_name(&toolchain.name));
            tools::add(self, solution, &mut command, &prefix, &inside).await?;
        }
        environment::add_environment(self, &mut command, toolchain, "PREFIX").await?;
        let programs = programs_named(toolchain);
        let missing = output(&command, FIND_MISSING, &programs).await?.replace('\n', ", ");
        ensure!(missing.is_empty(), "the sandbox lacks {missing}; add to the recipe's `tools`, or install under /usr");
        if !programs.is_empty() {
            found.push(format!("the sandbox has {}", programs.join(", ")));
        }
        let compiler = output(&command, TRY_COMPILER, &[]).await.context("the C++ compiler does not work")?;
        found.push(if compiler.is_empty() { "there is no C++ compiler".into() } else { format!("{compiler} works") });
        Ok(found.join("; "))
    }
}

async fn output(command: &SandboxCommand<'_>, script: &str, arguments: &[String]) -> Result<String> {
    let ended = command.run(script, arguments, TIME_TO_ANSWER, &Log::discard()).await?;
    ensure!(ended.exit == Exit::SUCCESS, "{}", host::last_lines(&ended.stderr, 3));
    Ok(ended.stdout.trim().to_owned())
}

/// The usual build programs that the recipe's build scripts, and the helpers that they name, call.
fn programs_named(toolchain: &Toolchain) -> Vec<String> {
    let recipe = &toolchain.recipe;
    let mut scripts: Vec<&String> = recipe.build.iter().chain(recipe.pins.iter().map(|pin| &pin.r#override)).collect();
    let is_called = |name: &str| name.ends_with(".sh") && scripts.iter().any(|script| script.contains(name));
    let helpers: Vec<&String> =
        toolchain.helpers.iter().filter(|(name, _)| is_called(name)).map(|(_, text)| text).collect();
    scripts.extend(helpers);
    let called = regex!(
        r"(?:^|[;&|(]|\b(?:exec|then|do) )\s*(autoreconf|bazel|bison|cargo|cc|c\+\+|clang|clang\+\+|cmake|flex|gcc|g\+\+|gfortran|m4|make|meson|ninja|patch|perl|python3|scons)(?:$|[\s;])|-G\s*(Ninja)"
    );
    let lines = scripts.iter().flat_map(|script| script.lines()).filter(|line| !line.trim_start().starts_with('#'));
    let mut programs: Vec<String> = lines
        .flat_map(|line| called.captures_iter(line))
        .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str().to_lowercase()))
        .collect();
    programs.sort();
    programs.dedup();
    programs
}

async fn examine_repository(url: &str) -> Result<String> {
    let address = without_credentials(url);
    let Ok(listed) = tokio::time::timeout(TIME_TO_ANSWER, remote::object_format(url, &Log::discard())).await else {
        bail!("{address} does not answer; check the address and the network");
    };
    listed?;
    Ok(format!("{address} can be read"))
}
