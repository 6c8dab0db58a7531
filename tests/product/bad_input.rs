//! Mistakes get a message that names the cause and the cure, before anything is built.

use crate::support::{Desk, culprit, reserved_port};

#[track_caller]
fn check(desk: &Desk, status: i32, parts: &[&str]) {
    let ran = desk.call(&["run", "."]);
    assert_eq!(ran.status, status, "{}", ran.stderr);
    for part in parts {
        assert!(ran.stderr.contains(part), "{part:?} is not in {:?}", ran.stderr);
    }
    assert!(ran.stdout.is_empty() && !ran.stderr.contains("building"), "{}", ran.stderr);
}

#[test]
fn mistakes_in_a_job_exit_2() {
    let desk = Desk::new();
    check(&desk, 2, &["bisect.toml", "No such file"]);
    let commits = desk.repo.broken_at(1, 3);
    let cases: [(&str, &[&str]); 14] = [
        ("flgas = []", &["unknown key `flgas`", "did you mean `flags`"]),
        ("toolchain.biuld = ''", &["`toolchain.biuld`", "did you mean `build`"]),
        ("check.fail_with = 'x'", &["`check.fail_with`", "`fails_with`"]),
        ("repro = 'missing.cu'", &["missing.cu", "check the path"]),
        ("check.expect = 'missing.txt'", &["missing.txt"]),
        ("check.fails_with = 'error: ('", &["`check.fails_with` is not a valid regex", "backslash"]),
        ("check.metric = 'took'", &["needs a group"]),
        ("timeout = 'soon'", &["`timeout`", "\"90s\""]),
        ("confidence = 99", &["`confidence`", "0.999999"]),
        ("gpu = 'nvida'", &["did you mean `nvidia`"]),
        ("flags = '-O3'", &["`flags`", "sequence"]),
        ("depth = 1.9.1", &["line 6", "quotes"]),
        ("skip = ['nowhere']", &["`skip`", "no revision nowhere"]),
        ("toolchain.extends = 'jullia'", &["unknown toolchain `jullia`", "did you mean `julia`"]),
    ];
    for (keys, parts) in cases {
        desk.job(&commits[0], "main", keys);
        check(&desk, 2, parts);
    }
}

#[test]
fn mistakes_in_the_ends_exit_2() {
    let desk = Desk::new();
    desk.repo.broken_at(1, 3);
    desk.repo.git(&["switch", "-q", "--orphan", "island"]);
    desk.repo.commit("Alone", &[]);
    for (good, part) in [
        ("mian", "did you mean `main`"),
        ("island", "no common history"),
        ("main", "both"),
        ("--all", "give a release"),
    ] {
        desk.job(good, "main", "");
        check(&desk, 2, &[part]);
    }
}

#[test]
fn a_source_that_is_not_there_is_named() {
    let desk = Desk::new();
    let closed = reserved_port();
    for (git, status, part) in [
        ("nowhere".to_owned(), 2, "does not exist"),
        (format!("http://user:hunter2@127.0.0.1:{closed}/k.git"), 3, "cannot reach"),
    ] {
        desk.write("bisect.toml", format!("good = 'a'\n[toolchain]\ngit = '{git}'\nbuild = 'true'\nrun = 'true'"));
        check(&desk, status, &[part]);
    }
    assert!(!desk.logs().contains("hunter2"));
}

#[test]
fn a_job_saved_on_windows_works_and_an_unquoted_version_keeps_its_zero() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(3, 5);
    desk.repo.git(&["tag", "1.1", &commits[4]]);
    desk.repo.git(&["tag", "1.10", &commits[0]]);
    let job = "\u{feff}good = 1.10\n[toolchain]\ngit = 'kernelc'\nbuild = '''\ncd .\ncp kernelc \"$PREFIX\"\n'''\nrun = 'sh \"$PREFIX/kernelc\"'\n";
    desk.write("bisect.toml", job.replace('\n', "\r\n"));
    assert_eq!(culprit(&desk.call(&["run", ".", "--json"]).json()), commits[3]);
}

#[test]
fn a_toolchain_file_can_be_named_and_a_broken_one_spoils_no_other() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 4);
    desk.write("home/toolchains/broken.toml", "gti = 'x'");
    desk.write("home/toolchains/try.sh", "sh \"$PREFIX/kernelc\" && cat \"$REPRO\"");
    let recipe =
        "git = '../../kernelc'\nbuild = 'cp kernelc \"$PREFIX\"'\nhelpers = ['try.sh']\nrun = 'sh \"$HELPERS/try.sh\"'";
    desk.write("home/toolchains/toy.toml", recipe);
    desk.write("kernel.txt", "text");
    let repro = desk.path("kernel.txt");
    let ran = desk.call(&["run", "-t", "toy", "--good", &commits[0], "--json", repro.to_str().unwrap(), "--", "-O2"]);
    assert_eq!(culprit(&ran.json()), commits[2]);
    let listed = desk.call(&["toolchains"]).stdout;
    assert!(
        ["julia", "nvrtc", "pocl", "toy", "did you mean `git`"].iter().all(|part| listed.contains(part)),
        "{listed}"
    );
    let with_pins: toml::Table = desk.call(&["toolchains", "triton"]).stdout.parse().unwrap();
    assert!(with_pins["pins"][0]["toolchain"]["git"].is_str());
}
