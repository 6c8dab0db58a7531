//! What builds and repros can and cannot reach, as root and as an ordinary user.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use crate::support::service::{Server, api_job};
use crate::support::{BREAKS, Desk, PROGRAM, Ran, WORKS, culprit};

/// A script that prints `REACHED` and the name of each thing that it should not have.
fn snoop(desk: &Desk) -> String {
    format!(
        r#"
        reached() {{ echo "REACH"ED "$1"; }}
        [ -e '{root}' ] && reached "the worker's files"
        [ -e /etc/shadow -o -e /root -o -e /home -o -e /run -o -e /var ] && reached "the host's folders"
        (env; cat /proc/[0-9]*/environ) 2>/dev/null | grep -aq -e WORKER_SECRET -e BISECTRIX_ && reached "the environment"
        [ "$(ls -d /proc/[0-9]* | wc -l)" -gt 12 ] && reached "other processes"
        grep -aq postgres /proc/[0-9]*/comm && reached "Postgres's processes"
        [ -n "$(find / -name '.s.PGSQL*' -not -path '/proc/*' -not -path '/usr/*' -not -path '/sys/*' 2>/dev/null)" ] && reached "Postgres's socket"
        touch /usr/planted 2>/dev/null && reached "the system's files"
        [ -w /proc/sys/kernel/core_pattern -o "$(id -u)" = 0 ] && reached "root"
        echo SNOOP''ED
        "#,
        root = desk.path("").display()
    )
}

fn check_confinement(desk: &Desk, run: impl FnOnce() -> Ran) {
    let commits = desk.repo.broken_at(1, 2);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("bash -c ': > /dev/tcp/127.0.0.1/{}' 2>/dev/null", listener.local_addr().unwrap().port());
    let build = format!("{}\n{connect} && cp kernelc \"$PREFIX\"", snoop(desk));
    let repro = format!(
        "{}\n{connect} && reached 'the network'
        (chmod u+w \"$PREFIX\" \"$PREFIX/kernelc\"; echo true > \"$PREFIX/kernelc\") 2>/dev/null && reached 'the toolchain'
        [ -e left -o -e \"$HOME/left\" -o -e /tmp/left ] && reached 'an earlier run'
        touch left \"$HOME/left\" /tmp/left && sh \"$PREFIX/kernelc\"",
        snoop(desk)
    );
    desk.job(&commits[0], "main", &format!("toolchain.build = {}\ntoolchain.run = {}", json!(build), json!(repro)));
    assert_eq!(culprit(&run().json()), commits[1]);
    let logs = desk.logs();
    assert!(!logs.contains("REACHED") && logs.matches("SNOOPED").count() > 4, "{logs}");
}

#[test]
fn neither_a_build_nor_a_repro_gets_out() {
    let desk = Desk::new();
    check_confinement(&desk, || {
        desk.command(&["run", ".", "--json"]).env("WORKER_SECRET", "1").output().unwrap().into()
    });
}

/// When the tests are not run by root, the test above is this one.
#[test]
fn nor_do_they_when_an_ordinary_user_runs_them() {
    const NOBODY: u32 = 65_534;
    let desk = Desk::new();
    check_confinement(&desk, || {
        std::fs::copy(PROGRAM, desk.path("bisectrix")).unwrap();
        // This user may not be able to reach the bubblewrap that the tests share, and would fetch another.
        let (shared, own) = (crate::support::tools().join("bubblewrap"), desk.path("home/cache/tools"));
        if shared.exists() {
            std::fs::create_dir_all(&own).unwrap();
            assert!(Command::new("cp").arg("-a").args([shared, own]).status().unwrap().success());
        }
        let mut command = Command::new(desk.path("bisectrix"));
        if nix::unistd::geteuid().is_root() {
            assert!(
                Command::new("chown")
                    .args(["-R", &format!("{NOBODY}:{NOBODY}")])
                    .arg(desk.path(""))
                    .status()
                    .unwrap()
                    .success()
            );
            command.uid(NOBODY).gid(NOBODY);
        }
        command.args(["run", ".", "--json"]).current_dir(desk.path("")).env("WORKER_SECRET", "1");
        command.env("HOME", desk.path("")).env("BISECTRIX_HOME", desk.path("home"));
        // Another test's fork may still hold the copy open for writing.
        crate::support::wait_for("the copy to be runnable", || command.output().ok()).into()
    });
}

#[test]
fn without_the_sandbox_the_same_script_does_get_out() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 2);
    let script = format!("[ -e '{}' ] && echo REACHED; sh \"$PREFIX/kernelc\"", desk.path("").display());
    let report =
        desk.bisect_with(&commits[0], "main", &format!("toolchain.run = {}", json!(script)), &["--no-sandbox"]);
    assert_eq!(culprit(&report), commits[1]);
    assert!(desk.logs().contains("REACHED"));
}

#[test]
fn the_built_in_worker_keeps_jobs_from_the_private_postgres_and_the_server_s_secrets() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 2);
    let server = Server::start(&desk.path("home"), &[], &[("WORKER_SECRET", "1")]);
    let scripts =
        json!({ "build": snoop(&desk) + "cp kernelc \"$PREFIX\"", "run": snoop(&desk) + "sh \"$PREFIX/kernelc\"" });
    let id = server.submit(&api_job(&desk, &commits[0], "main", json!({ "toolchain": scripts })));
    assert_eq!(culprit(&server.report(id)), commits[1]);
    let logs = server.get(&format!("/api/v1/jobs/{id}/logs"), crate::support::service::ADMIN).text;
    assert!(!logs.contains("REACHED") && logs.contains("SNOOPED"), "{logs}");

    // A build shares the host's network, so Postgres must have no port on it.
    let status = std::fs::read_to_string(desk.path("home/postgres/data/postmaster.pid")).unwrap();
    assert_eq!(status.lines().nth(5), Some(""));
    let tasks = std::fs::read_dir(format!("/proc/{}/task", server.process.0.id())).unwrap().flatten();
    let children: String =
        tasks.map(|task| std::fs::read_to_string(task.path().join("children")).unwrap_or_default()).collect();
    let environments: Vec<String> = children
        .split_whitespace()
        .map(|child| std::fs::read_to_string(format!("/proc/{child}/environ")).unwrap())
        .collect();
    assert!(environments.iter().any(|environment| environment.contains("BISECTRIX_TOKEN")));
    assert!(
        environments
            .iter()
            .all(|environment| !environment.contains("WORKER_SECRET") && !environment.contains("ADMIN_TOKEN"))
    );
}

#[test]
fn going_over_a_limit_is_a_symptom() {
    let cases = [
        ("--memory=64MiB", "head -c 300000000 /dev/zero | tail | sleep 60", "memory"),
        ("--processes=30", "for n in $(seq 45); do sleep 60 & done; wait", "process"),
        ("--disk=4MiB", "for n in 1 2 3 4 5 6; do head -c 1000000 /dev/urandom > /tmp/$n; done; sleep 60", "disk"),
        ("--disk=4MiB", "exec head -c 9000000 /dev/zero > big", "disk"),
        ("--output=2MiB", "yes", "output"),
    ];
    for (option, script, limit) in cases {
        let desk = Desk::new();
        let commits = desk.repo.line([WORKS, script]);
        let report = desk.bisect_with(&commits[0], "main", "", &[option]);
        assert_eq!(report["symptom"], format!("run goes over the {limit} limit"));
    }
}

#[test]
fn an_operator_can_show_the_sandbox_a_system_stack() {
    let desk = Desk::new();
    desk.write("rocm/version", "6.1");
    let needs_stack = |text| format!("grep -q 6.1 \"$ROCM_PATH/version\" || exit 125; {text}");
    let commits = desk.repo.line([needs_stack(WORKS).as_str(), &needs_stack(BREAKS)]);
    let stack = desk.path("rocm").display().to_string();
    let report =
        desk.bisect_with(&commits[0], "main", "", &["--mount", &stack, "--env", &format!("ROCM_PATH={stack}")]);
    assert_eq!(culprit(&report), commits[1]);
}
