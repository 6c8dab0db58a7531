//! `bisectrix here`: bisects the user's own checkout with a command, as `git bisect run` does.

mod build_line;
mod carried;
mod checkout;
mod hidden;
mod named;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bisectrix_engine::job::JobRequest;
use bisectrix_engine::report::Outcome;
use bisectrix_engine::toolchain::Recipe;
use bisectrix_worker::user_checkout::{self, UserCheckout};
use bisectrix_worker::{Settings, content_hash};
use lazy_regex::regex_is_match;

use super::{machine, run};
use crate::arguments::Here;
use crate::home::Home;
use crate::job_file;
use crate::text::printable;
use carried::Carried;
use checkout::Checkout;
use hidden::Hidden;
use named::Named;

/// Without --build, the command is likely to compile the project too.
const TIMEOUT_WITHOUT_A_BUILD: &str = "2h";

pub async fn here(options: Here) -> Result<u8> {
    let (home, checkout) = (Home::find()?, Checkout::find()?);
    let command = command_words(&options.command);
    let mut settings = machine::settings(&home, &options.local.machine)?;
    let (by_command, by_build) = (Named::by_command(&command, &checkout), Named::by_line(&options.build, &checkout));
    let carried = Carried::gather(&checkout, [&by_build, &by_command], &options.files, &settings)?;
    give_checkout(&mut settings, &checkout, &carried, options.network);

    let hidden = Hidden::new(&checkout, &settings, &carried);
    hidden.require_program(command[0])?;
    if command[0].contains('/') && options.build.is_none() {
        hidden.require_file(command[0], options.search.bad.as_deref().unwrap_or("HEAD"))?;
    }
    let mut advice: Vec<String> = [&by_build, &by_command].into_iter().flat_map(|named| hidden.advice(named)).collect();
    advice.extend(build_line::offer(&checkout).filter(|_| options.build.is_none()));
    carried.notes.iter().chain(&advice).for_each(|note| eprintln!("{}", printable(note)));

    let job = request(&options, &command, &checkout, &carried, &settings.mounts)?.freeze(&home.catalog())?;
    let worker = machine::start_worker_with(settings.clone(), &options.local.machine).await?;
    let mut searched = run::search(job, worker, &home, &options.local).await?;
    if ![Outcome::Found, Outcome::Cancelled].contains(&searched.report.outcome) {
        for line in hidden.advice_from_logs(&searched.logs) {
            advice.extend((!advice.contains(&line)).then_some(line));
        }
        searched.report.notes.extend(advice);
    }
    searched.deliver(&options.local.output)
}

/// A whole shell line in one pair of quotes is taken as it was meant.
fn command_words(typed: &[String]) -> Vec<&str> {
    match typed {
        [line] if line.contains(char::is_whitespace) && !Path::new(line).exists() => vec!["sh", "-c", line],
        words => words.iter().map(String::as_str).collect(),
    }
}

fn give_checkout(settings: &mut Settings, checkout: &Checkout, carried: &Carried, has_network: bool) {
    let own_variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| !regex_is_match!("^(PWD|GIT_(DIR|WORK_TREE|INDEX_FILE))$", name));
    // A script may merge a fix, which git does only for someone with a name.
    let identity = ["AUTHOR", "COMMITTER"].into_iter().flat_map(|role| {
        [(format!("GIT_{role}_NAME"), "Bisectrix".into()), (format!("GIT_{role}_EMAIL"), "bisectrix@localhost".into())]
    });
    let mut env: BTreeMap<String, String> = identity.collect();
    for (name, value) in own_variables {
        // These choose the tools, so they are part of what a cached build is found by.
        if regex_is_match!(r"^(CC|CXX|FC|(C|CPP|CXX|F|LD|RUST)FLAGS|(LD_LIBRARY_|PKG_CONFIG_|PYTHON)?PATH)$", &name) {
            settings.env.entry(name).or_insert(value);
        } else if settings.no_sandbox {
            env.insert(name, value);
        }
    }
    settings.checkout = Some(UserCheckout {
        folder: checkout.top.clone(),
        home: checkout.home.clone(),
        files: carried.folder().to_owned(),
        outside_files: carried.outside.clone(),
        env,
        has_network,
    });
}

fn request(
    options: &Here,
    command: &[&str],
    checkout: &Checkout,
    carried: &Carried,
    mounts: &[PathBuf],
) -> Result<JobRequest> {
    let in_checkout = mounts.iter().filter_map(|mount| mount.strip_prefix(&checkout.top).ok());
    let mounted: Vec<&Path> = in_checkout.filter(|path| !path.as_os_str().is_empty()).collect();
    let build = user_checkout::build_script(options.build.as_deref(), &checkout.start, &mounted);
    // A build is found by its script, so the script names the files that the build is given.
    let files = content_hash(&carried.folder().join(user_checkout::FOR_BUILD))?;
    let recipe = Recipe {
        git: Some(checkout.top.to_string_lossy().into_owned()),
        build: Some(format!("# {files}\n{build}")),
        incremental: Some(options.build.is_some()),
        run: Some(user_checkout::run_script(command, &checkout.start)),
        ..Recipe::default()
    };
    let mut request = JobRequest {
        toolchain: serde_json::to_value(recipe)?,
        // The engine asks for a repro where a script has this word, and a user's command may have it.
        repro: Some("command".into()),
        contents: [("command".into(), bisectrix_engine::job::Content::Text(command.join(" ")))].into(),
        timeout: options.build.is_none().then(|| TIMEOUT_WITHOUT_A_BUILD.into()),
        ..JobRequest::default()
    };
    job_file::apply_search(&options.search, &mut request)?;
    request.check.judges_itself = true;
    for name in [&mut request.good, &mut request.bad, &mut request.test].into_iter().flatten() {
        *name = checkout.commit(name).unwrap_or(name.clone());
    }
    job_file::with_files(request, PathBuf::new())
}
