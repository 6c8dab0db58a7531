//! What a launcher relies on, with no scheduler: the queue's route, its own options, and a worker's limits.

mod support;

use std::process::Command;

use serde_json::{Value, json};
use support::service::{ADMIN, Server, api_job};
use support::{Desk, Ran, processes_with, wait_for};

fn bare_server(desk: &Desk) -> Server {
    Server::start(&desk.path("service"), &["--workers=0", "--lease=1h"], &[])
}

#[test]
fn the_queue_tells_a_worker_what_tasks_and_jobs_wait_for() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 3);
    let server = bare_server(&desk);
    assert_eq!(
        ["", &server.token("user"), ADMIN].map(|token| server.get("/api/v1/queue", token).status),
        [401, 403, 200]
    );
    let token = server.token("worker");
    let queue = || server.get("/api/v1/queue", &token).json();
    let needs = |wanted: Value| wait_for(&wanted.to_string(), || (queue()["needs"] == wanted).then_some(()));

    let [_, amd] = [(); 2].map(|()| server.submit(&api_job(&desk, &commits[0], "main", json!({ "gpu": "amd" }))));
    let rocm = server.submit(&api_job(&desk, &commits[0], "main", json!({ "labels": ["rocm"] })));
    needs(json!([{ "requires": ["cpu"], "count": 3, "newest_job": rocm }]));
    let mut lister = server.worker(&desk, "lister", &["--gpus=none"]);
    let for_rocm = json!({ "requires": ["rocm", "cpu"], "count": 1, "newest_job": rocm });
    needs(json!([{ "requires": ["gpu=amd"], "count": 2, "newest_job": amd }, for_rocm]));
    lister.signal(nix::sys::signal::Signal::SIGTERM);
    assert_eq!((lister.exit_code(), &queue()["workers"][0]["name"]), (Some(0), &json!("lister")));

    let machine = support::gpus::Machine(desk.path("machine"));
    let _runner = server.worker(&desk, "runner", &["--jobs=0", &machine.amd(128, "MI210", 90010).option()]);
    needs(json!([{ "requires": ["cpu"], "count": 2, "newest_job": amd }, for_rocm]));
}

#[test]
fn a_worker_hands_its_task_back_at_its_time_limit() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 3);
    let server = bare_server(&desk);
    let id = server.submit(&api_job(&desk, &commits[0], "main", json!({ "toolchain": { "build": "sleep 86321" } })));
    assert_eq!(server.worker(&desk, "brief", &["--time-limit=12s"]).exit_code(), Some(0));
    let build = &server.tasks(id)[1];
    assert_eq!((&build["state"], &build["attempt"]), (&json!("queued"), &json!(1)));
    assert_eq!(processes_with("sleep 86321"), 0);
}

#[test]
fn a_worker_with_an_idle_limit_does_not_wait_for_ever_for_its_server() {
    let desk = Desk::new();
    let url = support::serve_in_background(axum::Router::new().fallback(async || reqwest::StatusCode::BAD_GATEWAY));
    let mut worker = desk.command(&["worker", "--server", &url, "--idle-limit=1s"]);
    let ran: Ran = worker.env("BISECTRIX_TOKEN", "any").output().unwrap().into();
    assert!(ran.status == 3 && ran.stderr.contains("error: cannot reach the server"), "{}", ran.stderr);
}

#[test]
fn a_launcher_names_what_is_wrong_before_it_starts_anything() {
    let desk = Desk::new();
    let server = bare_server(&desk);
    let worker = server.token("worker");
    let check = |token: &str, line: &str, pools: &str, status: i32, cause: &str| {
        desk.write("pools.toml", format!("pools = [{pools}]"));
        let mut command = desk.command(&["launch"]);
        command.args(line.split(' ')).env("BISECTRIX_URL", &server.url).env("BISECTRIX_TOKEN", token);
        let ran: Ran = command.env("PATH", desk.path("no-programs")).output().unwrap().into();
        assert!(ran.status == status && ran.stderr.contains(cause), "{line} {pools}: {} {}", ran.status, ran.stderr);
    };
    check("", "slurm", "", 2, "needs a token");
    check(ADMIN, "slurm", "", 2, "a worker's token");
    check(&worker, "slurm", "", 3, "cannot start squeue");
    check(&worker, "kubernetes", "", 3, "cannot start kubectl");
    for (line, cause) in [
        ("slurm --name a-b", "letters and digits"),
        ("slurm --time-limit 5s", "from 1m"),
        ("slurm --sbatch=--array=1-9", "could not count"),
        ("slurm -- --job=2", "unexpected argument '--job'"),
        ("slurm -- --name=mine", "remove --name"),
        ("slurm -- --jobs=0", "could do nothing"),
    ] {
        check(&worker, line, "", 2, cause);
    }
    for (scheduler, pools, cause) in [
        ("slurm", "", "lists no pool"),
        ("slurm", "{ name = 'a', cpu = 2 }", "did you mean `cpus`"),
        ("slurm", "{ name = 'a' }, { name = 'a' }", "two pools"),
        ("slurm", "{ name = 'A b' }", "lower-case"),
        ("slurm", "{ name = 'a', gpu = 'nvida' }", "did you mean `nvidia`"),
        ("slurm", "{ name = 'a', memory = 16 }", "with its unit"),
        ("slurm", "{ name = 'a', pod.nodeName = 'b' }", "for Kubernetes"),
        ("kubernetes", "{ name = 'a', sbatch = ['-c2'] }", "for Slurm"),
        ("kubernetes", "{ name = 'a', gpu = 'any' }", "vendor"),
    ] {
        check(&worker, &format!("{scheduler} --pools pools.toml"), pools, 2, cause);
    }
}

#[test]
fn bash_completes_commands_and_options() {
    let script = Desk::new().call(&["completions", "bash"]).stdout;
    let ask = r#"COMP_WORDS=(bisectrix launch slurm --max); COMP_CWORD=3; _bisectrix bisectrix --max slurm; echo "${COMPREPLY[@]}""#;
    let ran: Ran = Command::new("bash").args(["-c", &format!("{script}\n{ask}")]).output().unwrap().into();
    assert_eq!(ran.stdout, "--max-workers\n", "{}", ran.stderr);
}
