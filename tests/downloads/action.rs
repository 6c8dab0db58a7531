//! The GitHub Action: its script on a real service, and its file and the manual's workflows under actionlint.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use regex::Regex;
use serde_json::{Value, json};

use crate::deployment::tool;
use crate::support::service::{ADMIN, Server};
use crate::support::{BUILD, Desk, Ran, culprit, serve_in_background};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ACTION: &str = include_str!("../../action.yml");

/// `green` are the commits of the workflow's passed runs on main, the latest run first.
fn github(desk: &Desk, run: Value, green: Vec<String>) -> String {
    let repository = desk.repo.path.clone();
    let is_ancestor = move |older: &str, newer: &str| {
        let mut git = Command::new("git");
        git.current_dir(&repository).args(["merge-base", "--is-ancestor", older, newer]).output().unwrap().status.code()
    };
    let compare = async move |Path(range): Path<String>| {
        let (base, head) = range.split_once("...").unwrap();
        match is_ancestor(base, head) {
            Some(0) => Ok(Json(json!({ "status": if base == head { "identical" } else { "ahead" } }))),
            Some(1) => Ok(Json(json!({ "status": "behind" }))),
            _ => Err(StatusCode::NOT_FOUND),
        }
    };
    let list = async move |headers: HeaderMap, Query(query): Query<HashMap<String, String>>| {
        assert_eq!(headers["authorization"], "Bearer of-github");
        let is_wanted = |_: &&String| query["branch"] == "main" && query["status"] == "success";
        let runs: Vec<Value> = green.iter().filter(is_wanted).map(|commit| json!({ "head_sha": commit })).collect();
        Json(json!({ "workflow_runs": runs }))
    };
    let routes = Router::new()
        .route("/actions/runs/7", get(async move || Json(run)))
        .route("/actions/workflows/3/runs", get(list))
        .route("/compare/{range}", get(compare));
    serve_in_background(Router::new().nest("/repos/gpu-org/kernelc", routes))
}

/// Runs the action's own step as the runner would. Returns its outputs too.
fn run_action(desk: &Desk, github: &str, event: Value, inputs: &[(&str, &str)]) -> (Ran, String) {
    desk.write("event.json", event.to_string());
    desk.write("outputs", "");
    let mut step = Command::new("bash");
    step.args(["-c", &Regex::new(r"(?m)^ +run: (.+)").unwrap().captures(ACTION).unwrap()[1]]);
    for variable in Regex::new(r"(?m)^ +(\w+): \$\{\{ inputs\.([\w-]+) \}\}").unwrap().captures_iter(ACTION) {
        let default = if &variable[2] == "github-token" { "of-github" } else { "" };
        step.env(&variable[1], inputs.iter().find(|(name, _)| *name == &variable[2]).map_or(default, |input| input.1));
    }
    step.current_dir(desk.path("")).envs([("GITHUB_ACTION_PATH", ROOT), ("GITHUB_API_URL", github)]);
    step.envs([("GITHUB_REPOSITORY", "gpu-org/kernelc"), ("GITHUB_RUN_ID", "7"), ("GITHUB_EVENT_PATH", "event.json")]);
    step.envs([("GITHUB_OUTPUT", "outputs"), ("GITHUB_STEP_SUMMARY", "summary"), ("no_proxy", "127.0.0.1")]);
    (step.output().unwrap().into(), fs::read_to_string(desk.path("outputs")).unwrap())
}

#[test]
fn a_failed_workflow_is_bisected_from_its_last_green_ancestor() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(3, 6);
    let run = r#"grep -q barrier "$REPRO" && [ "$1" = "-D A" ] && [ -f data/table ] && sh "$PREFIX/kernelc""#;
    let recipe = format!("git = '{}'\nbuild = '{BUILD}'\nrun = '{run}'", desk.repo.path.display());
    desk.write("service/toolchains/kernelc.toml", recipe);
    desk.write("ci/bisect.toml", "toolchain = 'kernelc'\nrepro = 'k.c'\nfiles = ['data']\ngood = 'ignored'");
    desk.write("ci/k.c", "barrier();");
    desk.write("ci/data/table", [0xff, 0]);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let failed = json!({ "name": "Tests", "workflow_id": 3, "head_branch": "topic", "head_sha": commits[4] });
    let green = vec![commits[5].clone(), "0".repeat(40), commits[1].clone(), commits[0].clone()];
    let github = github(&desk, failed.clone(), green);
    let (event, token) = (json!({ "repository": { "default_branch": "main" } }), server.token("user"));
    let inputs = [("server", &*server.url), ("token", &token), ("job", "ci"), ("flags", "'-D A'")];

    let (ran, outputs) = run_action(&desk, &github, event.clone(), &inputs);
    assert_eq!(
        outputs,
        format!("id=1\nurl={}/jobs/1\ngood={}\n", server.url, commits[1]),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    assert_eq!(culprit(&server.report(1)), commits[3]);
    assert_eq!(server.job(1)["title"], format!("Tests failed on {}", &commits[4][..12]));

    let mut afterwards = event.clone();
    afterwards["workflow_run"] = failed;
    assert_eq!(run_action(&desk, &github, afterwards.clone(), &inputs).1, outputs);
    afterwards["workflow_run"]["head_sha"] = json!(commits[5]);
    let (ran, outputs) = run_action(&desk, &github, afterwards, &inputs);
    assert!(ran.status == 0 && outputs.is_empty() && ran.stdout.contains("no commit to blame"), "{}", ran.stdout);

    for (input, cause) in [(("toolchain", "x\n::add-mask::y"), "unknown toolchain"), (("repro", "gone.c"), "gone.c")] {
        let (ran, _) = run_action(&desk, &github, event.clone(), &[&inputs[..], &[input]].concat());
        assert!(ran.status == 1 && ran.stdout.starts_with("::error::") && ran.stdout.contains(cause), "{}", ran.stdout);
        assert_eq!(ran.stdout.lines().count(), 1);
    }
    assert_eq!(server.get("/api/v1/jobs", ADMIN).json()["jobs"].as_array().unwrap().len(), 1);
}

/// actionlint checks an action's file, and the inputs that a workflow gives it, where the workflow uses it by a path.
#[test]
fn actionlint_accepts_the_action_in_the_manual_s_workflows() {
    let desk = Desk::new();
    desk.write("kernelc/action.yml", ACTION);
    let lint = |workflow: &str| -> Ran {
        desk.write("kernelc/.github/workflows/one.yml", workflow.replace("OWNER/bisectrix@main", "./"));
        let mut actionlint = Command::new(tool("actionlint", "actionlint 1.7.*").join("actionlint"));
        actionlint.current_dir(&desk.repo.path).output().unwrap().into()
    };
    let blocks = include_str!("../../docs/action.md").split("```yaml\n").skip(1);
    let workflows: Vec<&str> = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    assert_eq!(workflows.len(), 2);
    for workflow in workflows {
        let ran = lint(workflow);
        assert_eq!(ran.status, 0, "{}{}", ran.stdout, ran.stderr);
        assert!(lint(&workflow.replace(" server:", " sever:")).stdout.contains("\"sever\" is not defined"));
    }
}
