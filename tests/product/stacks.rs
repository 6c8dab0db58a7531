//! Searching back and forward, flags, layers, and going inside a change, on toy toolchains in real repositories.

use serde_json::{Value, json};

use crate::support::gpus::Machine;
use crate::support::service::{Server, api_job};
use crate::support::{BREAKS, Desk, Repo, WORKS, answer, changes, culprit, serve_in_background};

fn without_good(desk: &Desk, bad: &str, keys: &str) -> Value {
    desk.job("", bad, keys);
    desk.write("bisect.toml", std::fs::read_to_string(desk.path("bisect.toml")).unwrap().replace("good = ''\n", ""));
    desk.call(&["run", ".", "--json"]).json()
}

/// A repository of one file, `value`, with a commit for each text.
fn library(desk: &Desk, name: &str, values: &[&str]) -> Vec<String> {
    let repo = Repo::new(desk.path(name));
    values.iter().map(|value| repo.commit(&format!("Set {name} to {value}"), &[("value", value)])).collect()
}

fn layer(name: &str, ends: &str) -> String {
    format!("[[layers]]\nname = '{name}'\ntoolchain = {{ git = '{name}', build = 'cp value \"$PREFIX\"' }}\n{ends}\n")
}

fn changed(name: &str, commits: &[String]) -> String {
    layer(name, &format!("good = '{}'\nbad = 'main'", commits[0]))
}

#[test]
fn a_good_revision_is_searched_for_when_there_is_none_or_it_fails_too() {
    let desk = Desk::new();
    let commits = desk.repo.numbered(400);
    let keys = "toolchain.build = 'cp number \"$PREFIX\"'\ntoolchain.run = '[ $(cat \"$PREFIX/number\") -lt 290 ]'";
    let report = without_good(&desk, "main", keys);
    assert_eq!(culprit(&report), commits[290]);
    assert!(report["stats"]["builds"].as_u64().unwrap() <= 14, "{report:#}");

    let report = desk.bisect(&commits[300], "main", keys);
    assert_eq!(culprit(&report), commits[290]);
    assert!(report["notes"].to_string().contains("given as `good` fails too"), "{report:#}");
}

#[test]
fn with_no_good_revision_a_run_that_exits_0_needs_a_check() {
    let desk = Desk::new();
    let commits = desk.repo.line(["echo 42", "echo 42", "echo 41"]);
    let report = without_good(&desk, "main", "");
    assert!(report["reason"].as_str().unwrap().contains("`passes_with` in [check]"), "{report:#}");
    assert_eq!(report["stats"]["builds"], 1);
    assert_eq!(culprit(&without_good(&desk, "main", "check.passes_with = '42'")), commits[2]);
}

#[test]
fn the_layers_under_a_toolchain_that_never_worked_are_searched() {
    let desk = Desk::new();
    desk.repo.line(["! grep -q new \"$PREFIX_RUNTIME/value\""; 3]);
    let runtime = library(&desk, "runtime", &["old", "older", "new", "newer"]);
    let report = without_good(&desk, "main", &layer("runtime", "version = 'main'"));
    assert_eq!((culprit(&report), &report["changes"][0]["toolchain"]), (runtime[2].as_str(), &json!("runtime")));

    desk.repo.line(["exit 1"]);
    let report =
        without_good(&desk, "main", &format!("toolchain.run = 'exit 1'\n{}", layer("runtime", "version = 'main'")));
    assert_eq!(report["outcome"], "never_worked", "{report:#}");
}

#[test]
fn find_all_gives_the_cause_the_fix_and_the_relapse() {
    let desk = Desk::new();
    let commits = desk.repo.line((0..40).map(|at| if (7..16).contains(&at) || at >= 29 { BREAKS } else { WORKS }));
    let expected = [("regression", &*commits[7]), ("fix", &*commits[16]), ("regression", &*commits[29])];
    assert_eq!(changes(&desk.bisect(&commits[0], &commits[10], "find = 'all'")), expected);
    assert_eq!(changes(&desk.bisect(&commits[0], "main", "find = 'all'")), expected);
}

#[test]
fn the_flags_that_matter_are_found_without_a_build() {
    let desk = Desk::new();
    let fails = format!("case \"$* $MODE\" in *-O3*'-arch sm_80'*fast) {BREAKS};; esac");
    let commits = desk.repo.line([WORKS, &fails]);
    let keys = "flags = ['-g', '-O3', '-Wall', '-arch', 'sm_80']\nenv = { MODE = 'fast', TRACE = '1' }";
    let report = desk.bisect(&commits[0], "main", keys);
    let needed = json!({ "needed": ["-O3", "-arch", "sm_80", "MODE=fast"], "irrelevant": ["-g", "-Wall", "TRACE=1"] });
    assert_eq!((&report["flags"], &report["stats"]["builds"]), (&needed, &json!(2)));
    assert_eq!(report["trials"].as_array().unwrap().len(), 2);
}

#[test]
fn the_guilty_layer_is_bisected_and_two_that_fail_only_together_are_named() {
    let desk = Desk::new();
    let values = "$(cat \"$PREFIX_DRIVER/value\" \"$PREFIX_RUNTIME/value\")";
    let commits = desk.repo.line([&*format!("case {values} in $1) {BREAKS};; esac"); 2]);
    let (driver, runtime) =
        (library(&desk, "driver", &["a", "b", "X", "X"]), library(&desk, "runtime", &["a", "Y", "Y"]));
    let layers = changed("driver", &driver) + &changed("runtime", &runtime);
    let bisect = |pattern: &str| desk.bisect(&commits[0], "main", &format!("flags = ['{pattern}']\n{layers}"));

    let report = bisect("X?");
    assert_eq!(
        (changes(&report), &report["cleared"]),
        (vec![("regression", &*driver[2])], &json!(["kernelc", "runtime"]))
    );
    let report = bisect("XY");
    assert_eq!(changes(&report), [("regression", &*driver[2]), ("regression", &*runtime[1])]);
    assert_eq!((&report["together"], &report["cleared"]), (&json!(["driver", "runtime"]), &json!(["kernelc"])));
    let report = bisect("*[XY]*");
    assert_eq!((changes(&report).len(), &report["together"], &report["cleared"]), (2, &json!([]), &json!(["kernelc"])));
}

#[test]
fn layers_that_cannot_be_tried_apart_blame_neither() {
    let desk = Desk::new();
    let needs = |value| format!("grep -q {value} \"$PREFIX_RUNTIME/value\" || exit 125");
    let commits = desk.repo.line([&*needs("one"), &format!("{}; {BREAKS}", needs("two"))]);
    let report = desk.bisect(&commits[0], "main", &changed("runtime", &library(&desk, "runtime", &["one", "two"])));
    assert!(report["reason"].as_str().unwrap().contains("cannot be tested separately"), "{report:#}");
    let unbuildable = report["trials"].as_array().unwrap().iter().filter(|trial| trial["verdict"] == "unbuildable");
    assert_eq!(unbuildable.count(), 2);
}

#[test]
fn a_commit_that_bumps_a_submodule_is_entered_only_if_the_bump_is_guilty() {
    let desk = Desk::new();
    let backend = library(&desk, "backend", &["ok", "fine", "wrong", "wrong still"]);
    desk.repo.git(&["submodule", "add", "-q", "../backend", "backend"]);
    let at = |commit: &str, text: &str| {
        desk.repo.git(&["-C", "backend", "checkout", "-q", commit]);
        desk.repo.commit("Update the backend", &[("kernelc", text)])
    };
    let check = "! grep -q wrong \"$PREFIX/value\"";
    let commits = [
        at(&backend[0], check),
        at(&backend[1], &format!("{check} && {BREAKS}")),
        at(&backend[0], check),
        at(&backend[3], check),
    ];
    let build = "toolchain.build = 'cp kernelc backend/value \"$PREFIX\"'";

    let report = desk.bisect(&commits[2], "main", build);
    assert_eq!((culprit(&report), answer(&report)), (&*commits[3], ("backend", &*backend[2])));
    assert_eq!(answer(&desk.bisect(&commits[2], "main", &format!("depth = 'commit'\n{build}"))).1, commits[3]);
    let report = desk.bisect(&commits[0], &commits[1], build);
    assert_eq!((answer(&report).1, &report["cleared"]), (&*commits[1], &json!(["backend"])));
}

#[test]
fn a_listed_release_is_entered_and_stands_when_its_commits_cannot_be_reached() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(5, 9);
    let mut releases = Vec::new();
    for (version, at) in [("1.0", 0), ("1.1", 3), ("1.2", 7)] {
        desk.repo.git(&["tag", &format!("v{version}"), &commits[at]]);
        desk.repo.git(&["archive", "-o", &format!("../{version}.tar"), &commits[at]]);
        releases.push(version);
    }
    let folder = desk.path("");
    let archive = move |axum::extract::Path(name): axum::extract::Path<String>| async move {
        std::fs::read(folder.join(name)).unwrap()
    };
    let url = serve_in_background(axum::Router::new().route("/{name}", axum::routing::get(archive)));
    let releases: Vec<Value> =
        releases.iter().map(|version| json!({ "version": version, "url": format!("{url}/{version}.tar") })).collect();
    let keys = format!("toolchain.releases = '''echo '{}' '''", json!({ "releases": releases }));

    let report = desk.bisect("1.0", "1.2", &keys);
    assert_eq!((culprit(&report), answer(&report).1), ("1.2", &*commits[5]));
    // The last release before a bad commit is tried before anything older is built.
    let report = without_good(&desk, "main", &keys);
    assert_eq!((culprit(&report), answer(&report).1), ("1.2", &*commits[5]));

    desk.repo.git(&["tag", "-d", "v1.1"]);
    let report = desk.bisect("1.0", "1.2", &keys);
    assert!(report["changes"][0]["stopped"].as_str().unwrap().contains("no revision 1.1"), "{report:#}");
    assert_eq!(answer(&report).1, "1.2");
}

#[test]
fn a_commit_that_forces_other_packages_is_not_proved_unless_they_can_be_cleared() {
    let desk = Desk::new();
    let commits = [("1.0", WORKS), ("1.0", WORKS), ("2.0", BREAKS)]
        .map(|(needs, text)| desk.repo.commit("Change", &[("kernelc", text), ("needs", needs)]));
    let keys = r#"
        packages = ['blas']
        toolchain.build = 'cp kernelc needs "$PREFIX"'
        toolchain.setup = 'sleep 4; echo "$PACKAGES $(cat "$PREFIX/needs")" > "$DEPS/versions"'
        timeout = '3s'"#;
    let report = desk.bisect(&commits[0], "main", keys);
    let change = &report["changes"][0];
    assert_eq!((&report["outcome"], &change["candidates"]), (&json!("narrowed"), &json!([commits[2]])));
    assert_eq!(change["also_changed"], json!([{ "name": "blas", "before": "1.0", "after": "2.0" }]));
    assert_eq!(desk.logs().matches("--- setup").count(), 3, "{}", desk.logs());
}

#[test]
fn the_service_follows_a_stack_across_workers_and_tries_the_controls_that_it_can() {
    let desk = Desk::new();
    let on_amd = format!("[ -e /dev/kfd ] && grep -q X \"$PREFIX_RUNTIME/value\" || exit 0; {BREAKS}");
    let commits = desk.repo.line([&*on_amd; 2]);
    let runtime = library(&desk, "runtime", &["a", "b", "X"]);
    let server = Server::start(&desk.path("service"), &[], &[("BISECTRIX_PACKAGES", "CUDA, AMDGPU")]);
    let amd = Machine(desk.path("amd"));
    let nvidia = Machine(desk.path("nvidia"));
    let _workers = [("amd", amd.amd(128, "Instinct MI210", 90_010)), ("nvidia", nvidia.nvidia(0, "Tesla T4"))]
        .map(|(name, machine)| server.worker(&desk, name, &[&machine.option(), "--jobs", "0"]));
    let recipe = json!({ "git": desk.path("runtime"), "build": "cp value \"$PREFIX\"" });
    let keys = json!({
        "gpu": "amd",
        "layers": [{ "name": "runtime", "toolchain": recipe, "good": runtime[0], "bad": "main" }],
        "controls": [{ "gpu": "nvidia" }, { "gpu": "intel" }],
    });
    let id = server.submit(&api_job(&desk, &commits[0], "main", keys));
    let report = server.report(id);
    assert_eq!((answer(&report), &report["cleared"]), (("runtime", &*runtime[2]), &json!(["kernelc"])));
    let verdicts = |at: usize| ["model", "verdict", "baseline"].map(|key| report["controls"][at][key].clone());
    assert_eq!(
        (verdicts(0), verdicts(1)),
        ([json!("Tesla T4"), json!("good"), json!("good")], [(); 3].map(|()| Value::Null))
    );
    let page = server.get(&format!("/jobs/{id}"), crate::support::service::ADMIN).text;
    for shown in ["2 commits of runtime", "Ruled out", "nvidia (Tesla T4): good on both sides", "intel: not run"] {
        assert!(page.contains(shown), "{shown}\n{page}");
    }

    let user = server.token("user");
    let post = |job: Value| server.post("/api/v1/jobs", &user, &job).status;
    let job = |packages| json!({ "toolchain": "julia", "repro": "r.jl", "contents": { "r.jl": "" }, "gpu": "intel", "packages": packages });
    assert_eq!((post(job(["CUDA@5.2"])), post(job(["Flux"]))), (201, 403));
    let mut with_recipe = job(["CUDA"]);
    with_recipe["layers"] = json!([{ "name": "runtime", "toolchain": recipe }]);
    assert_eq!(post(with_recipe), 403);
}

#[test]
fn the_service_steers_a_layer_s_search_to_its_cached_builds() {
    let desk = Desk::new();
    let own = desk.repo.line(["! grep -q bad \"$PREFIX_RUNTIME/value\""]);
    let runtime = library(&desk, "runtime", &["0", "1", "2", "bad 3", "bad 4", "bad 5", "bad 6", "bad 7", "bad 8"]);
    let server = Server::start(&desk.path("service"), &[], &[]);
    let bisect = |good: &str, bad: &str| {
        let toolchain = json!({ "git": desk.path("runtime"), "build": "sleep 1; cp value \"$PREFIX\"" });
        let layers = json!([{ "toolchain": toolchain, "good": good, "bad": bad }]);
        server.report(server.submit(&api_job(&desk, &own[0], "main", json!({ "layers": layers }))))
    };
    bisect(&runtime[2], &runtime[3]);
    // Halving would build commit 4 as well as the two ends.
    let report = bisect(&runtime[0], &runtime[8]);
    assert_eq!((culprit(&report), &report["stats"]["builds"]), (runtime[3].as_str(), &json!(2)));
}
