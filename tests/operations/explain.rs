//! From a culprit to its cause, on a toy compiler that has passes.

use std::fs;

use serde_json::{Value, json};

use crate::support::conversation::{Conversation, deliver};
use crate::support::service::{ADMIN, Server};
use crate::support::{BUILD, Desk, FEW_RUNS, culprit, wait_for};

/// `{pass}` is what it does in each pass, which has its name in `$pass`. The code is the repro's lines, numbered.
const COMPILER: &str = r#"
number=0 size=10
for pass in fold inline hoist sink select; do
    number=$((number + 1))
    [ -z "$PASS_LIMIT" ] || echo "pass $number: $pass on k" >&2
    [ "$number" -le "${PASS_LIMIT:-9}" ] && [ "$pass" != "$WITHOUT_PASS" ] || continue
    {pass}
    ran="$ran $pass"
done
[ "$1" = --code ] || exec echo "size $size"
printf '; registers: %s\n  ran%s\n' "$size" "$ran"
awk -v from="$size" '/barrier/ { print "  %r" NR + from, "=", $1 }' "$REPRO"
"#;

const CRASHES_IN_HOIST: &str = r#"
if [ $pass = hoist ] && grep -q loop "$REPRO" && grep -q barrier "$REPRO" && [ "$1" != --code ]; then
    echo "$REPRO:$(grep -n -m 1 barrier "$REPRO" | cut -d : -f 1): error: cannot hoist a barrier" >&2; exit 1
fi
[ $pass != hoist ] || size=12"#;

const RECIPE: &str = r#"
run = 'sh "$PREFIX/kernelc"'
code = 'sh "$PREFIX/kernelc" --code'
passes = '^pass (?<number>\d+): (?<name>\w+) on (?<unit>\w+)'
command = 'echo kernelc "$REPRO"'
"#;

fn compiler(pass: &str) -> String {
    COMPILER.replace("{pass}", pass)
}

fn padded_repro() -> String {
    let padding =
        |from: usize| (from..from + 20).map(|n| format!("void f{n}() {{\n  work({n});\n}}\n")).collect::<String>();
    format!("{}void k() {{\n  loop;\n  work(0);\n  barrier;\n}}\n{}", padding(0), padding(20))
}

/// The commits before the third do `good` in each pass, and the others `bad`.
fn bisect(desk: &Desk, [good, bad]: [&str; 2], keys: &str) -> (Vec<String>, Value) {
    let commit = |(number, pass): (usize, &str)| {
        desk.repo.commit(&format!("Change {number}"), &[("kernelc", &compiler(pass)), (&format!("file{number}"), "")])
    };
    let commits: Vec<String> = [good, good, bad, bad].into_iter().enumerate().map(commit).collect();
    desk.write("k.c", padded_repro());
    let recipe = RECIPE.replace('\n', "\ntoolchain.");
    let report = desk.bisect(&commits[0], &commits[3], &format!("repro = 'k.c'\n{keys}{recipe}description = ''"));
    (commits, report)
}

#[test]
fn a_culprit_comes_with_its_code_and_its_pass_and_on_request_with_the_rest() {
    let desk = Desk::new();
    let (commits, report) = bisect(&desk, ["", CRASHES_IN_HOIST], "");
    let (change, diagnosis) = (&report["changes"][0], &report["diagnosis"]);
    assert_eq!((culprit(&report), &change["files"]), (&*commits[2], &json!(["file2", "kernelc"])));
    assert!(change["patch"].as_str().unwrap().contains("+if [ $pass = hoist ]"));
    let diff = diagnosis["code"]["diff"].as_str().unwrap();
    assert!(diff.contains("-; registers: 10\n+; registers: 12\n") && !diff.contains("-  %r"), "{diff}");
    assert_eq!(diagnosis["code"]["statistics"][0], json!({ "name": "registers", "good": 10, "bad": 12 }));
    let pass = &diagnosis["pass"];
    assert_eq!([&pass["name"], &pass["number"], &pass["unit"]], [&json!("hoist"), &json!(3), &json!("k")]);
    assert!(pass["diff"].as_str().unwrap().contains("+  ran fold inline hoist\n"), "{pass:#}");
    assert!(diagnosis["reduced"].is_null() && diagnosis["revert"].is_null() && !report.to_string().contains("pass 1"));

    let fix = desk.repo.commit("Mend hoisting", &[("kernelc", &compiler(""))]);
    let diagnosis = &desk.call(&["explain", ".", "--json"]).json()["diagnosis"];
    let reduced = (&diagnosis["reduced"]["text"], &diagnosis["reduced"]["possibly_undefined"]);
    assert_eq!(reduced, (&json!("  loop;\n  barrier;\n"), &json!(false)));
    assert_eq!((&diagnosis["revert"]["result"], &diagnosis["revert"]["onto"]), (&json!("cures"), &json!(commits[3])));
    assert_eq!((&diagnosis["newest"]["revision"], &diagnosis["newest"]["still_shows"]), (&json!(fix), &json!(false)));

    let markdown = desk.call(&["run", ".", "--markdown"]).stdout;
    let parts =
        ["# `kernelc`: ", "```c\n  loop;\n  barrier;\n```", "```sh\nkernelc k.c\n```", "hoist on k", &commits[1]];
    assert!(parts.iter().all(|part| markdown.contains(part)), "{markdown}");
}

fn pass_and_notes(passes: [&str; 2], keys: &str) -> (Value, String) {
    let (commits, report) = bisect(&Desk::new(), passes, &format!("{FEW_RUNS}\nexplain = ['pass']\n{keys}"));
    assert_eq!(culprit(&report), commits[2]);
    (report["diagnosis"]["pass"]["name"].clone(), report["notes"].to_string())
}

#[test]
fn no_pass_is_named_for_a_bug_that_needs_none_or_a_symptom_that_half_the_passes_give_anywhere() {
    let (pass, notes) = pass_and_notes(["", "done; echo 'error: no' >&2; exit 1; for pass in; do"], "");
    assert!(pass.is_null() && notes.contains("No guilty pass was found"), "{notes}");

    // Both revisions are wrong from `inline` on, and only the good one puts that right again.
    let half_done = "[ $pass != inline ] || size=99";
    let good = format!("{half_done}; [ $pass != sink ] || size=10");
    let (pass, notes) = pass_and_notes([&good, half_done], "check.fails_with = 'size 99'");
    assert!(pass.is_null() && notes.contains("the good revision shows the symptom too"), "{notes}");
}

#[test]
fn a_check_that_unoptimised_code_fails_on_any_revision_still_leads_to_the_pass() {
    let folds = "[ $pass != fold ] || size=5";
    assert_eq!(
        pass_and_notes([folds, &format!("{folds}; [ $pass != sink ] || size=7")], "check.passes_with = 'size 5'").0,
        "sink"
    );
}

#[test]
fn a_measurement_is_compared_at_the_same_pass_and_a_later_pass_is_not_blamed_for_an_earlier_one() {
    // Few passes give more than the bad end measures, on both revisions.
    let shrinks = "[ $pass != select ] || size=$((size / 5))";
    let repacks = format!("[ $pass != hoist ] || size=20; {shrinks}");
    assert_eq!(pass_and_notes([shrinks, &repacks], "check.metric = 'registers'").0, "hoist");

    // `inline` seems to help, and keeps `select` from doing its work.
    let selects = "[ $pass != select ] || [ $size != 10 ] || size=2";
    let spoils = format!("[ $pass != inline ] || size=9; {selects}");
    let metric = r"check.metric = 'size (\d+)'";
    assert_eq!(pass_and_notes([selects, &spoils], metric).0, "inline");
    let cannot_be_left_out = format!("WITHOUT_PASS=; {spoils}");
    let (pass, notes) = pass_and_notes([selects, &cannot_be_left_out], metric);
    assert!(pass.is_null() && notes.contains("first differ at pass 2"), "{pass} {notes}");
}

#[test]
fn a_flaky_wrong_result_is_reduced_by_the_recipe_s_script_which_keeps_its_best_when_time_runs_out() {
    let sometimes =
        r#"grep -q barrier "$REPRO" && [ $pass = hoist ] && [ $(od -An -N1 -tu1 /dev/urandom) -lt 160 ] && size=0"#;
    let script = r#"grep -v work "$REPRO" > a; grep -v barrier a > b; "$INTERESTING" b && exit; sed 9q a > c; grep barrier a >> c
        until "$INTERESTING" c; do echo >> c; done; sleep 600"#;
    let keys = format!(
        "check.fails_with = 'size 0'\nexplain = 'reduce'\nreduce_time = '8s'\ntoolchain.reduce = '''{script}'''"
    );
    let (_, report) = bisect(&Desk::new(), ["", sometimes], &keys);
    let reduced = &report["diagnosis"]["reduced"];
    assert_eq!(reduced["text"].as_str().map(|text| text.trim_end().lines().count()), Some(10), "{report:#}");
    assert_eq!((&reduced["timed_out"], &reduced["possibly_undefined"]), (&json!(true), &json!(true)));
}

#[test]
fn a_bug_that_never_worked_is_explained_and_a_step_that_fails_costs_nothing() {
    let keys = format!("{FEW_RUNS}\nexplain = 'all'\ntoolchain.reduce = 'no-such-reducer'");
    let (_, report) = bisect(&Desk::new(), [CRASHES_IN_HOIST; 2], &keys);
    let diagnosis = &report["diagnosis"];
    assert_eq!(
        (&report["outcome"], &diagnosis["pass"]["name"]),
        (&json!("never_worked"), &json!("hoist")),
        "{report:#}"
    );
    assert_eq!(
        (&diagnosis["reduced"]["text"], &diagnosis["newest"]["still_shows"]),
        (&json!("  loop;\n  barrier;\n"), &json!(true))
    );
    assert!(diagnosis["code"]["bad"]["text"].is_string() && diagnosis["code"]["diff"].is_null());
}

#[test]
fn exec_runs_a_command_in_the_sandbox_of_a_revision() {
    let desk = Desk::new();
    let (commits, _) = bisect(&desk, ["", CRASHES_IN_HOIST], &format!("{FEW_RUNS}\nexplain = []\nenv.LEVEL = '3'"));
    let exec = |revision: &str, script: &str| desk.call(&["exec", ".", revision, "--", "sh", "-c", script]);
    let seen = exec(&commits[1], &format!("echo $LEVEL $(ls . $PREFIX); ! ls {}; exit 7", desk.repo.path.display()));
    assert_eq!(
        (seen.status, seen.stdout.trim()),
        (7, "3 .: k.c /opt/bisectrix/prefix/kernelc: kernelc"),
        "{}",
        seen.stderr
    );
    assert_eq!(exec("good", "run-repro").stdout, "size 10\n");
    let bad = exec("bad", "run-repro || { sed -i /loop/d k.c; run-repro; }");
    assert!(bad.status == 0 && bad.stderr.contains("cannot hoist"), "{}", bad.stderr);
    assert_eq!(exec("no-such-tag", "true").status, 2);
}

/// kernelc 3.1 crashes in a pass. Its reducer waits until the file `gate/closed` is gone.
fn with_passes(talk: &Conversation) {
    let desk = &talk.desk;
    for (tag, pass) in [("3.0", ""), ("3.1", CRASHES_IN_HOIST)] {
        desk.repo.commit("Work on the passes", &[("kernelc", &compiler(pass))]);
        desk.repo.git(&["tag", tag]);
    }
    let file = desk.path("service/toolchains/kernelc.toml");
    let source = fs::read_to_string(&file).unwrap().lines().next().unwrap().to_owned();
    fs::write(file, format!("{source}\nbuild = '{BUILD}'\nreduce = 'sleep \"${{PAUSE:-0}}\"; exit 125'{RECIPE}"))
        .unwrap();
}

#[test]
fn a_comment_brings_the_culprit_at_once_and_then_its_pass_and_a_reduced_repro() {
    let talk = Conversation::start();
    with_passes(&talk);
    let body = format!("This works on kernelc 3.0 and fails on kernelc 3.1.\n\n```c\n{}```\n", padded_repro());
    let (name, commit) = ("gpu-org/kernels#1", talk.desk.repo.git(&["rev-parse", "--short=12", "3.1"]));
    deliver(&talk.server, "issue_comment", &talk.issue(name, &body).write("writer", "/bisect env.PAUSE=4"));
    let answer_when = |is_ready: fn(&String) -> bool| {
        wait_for("the answer", || talk.github.comments_on(name).get(1).cloned().filter(is_ready))
    };
    let early = answer_when(|_| true);
    assert!(early.contains(&commit) && early.contains("Still looking") && !early.contains("Reduced"), "{early}");
    let job = talk.server.job(1);
    assert_eq!((&job["report"], &job["report_so_far"]["outcome"]), (&Value::Null, &json!("found")));

    let answer = answer_when(|text| !text.contains("Still looking"));
    let parts = [
        &*commit,
        "- Pass: `hoist on k, pass number 3",
        "```c\n  loop;\n  barrier;\n```",
        "- Revert: `removes the symptom",
    ];
    assert!(parts.iter().all(|part| answer.contains(part)), "{answer}");
    assert_eq!(talk.github.comments_on(name).len(), 2);

    // A job that was not explained is taken up again, and cancelling that keeps its answer.
    let (name, issue) = ("gpu-org/kernels#2", talk.issue("gpu-org/kernels#2", &body));
    assert!(!issue.ask("/bisect explain=none env.PAUSE=600").contains("Pass"));
    let runs_of_search = talk.server.report(2)["stats"]["runs"].clone();
    assert!(issue.say("writer", "/bisect explain", 1).starts_with("Looking for the cause"));
    wait_for("the pass", || talk.github.comments_on(name)[1].contains("- Pass:").then_some(()));
    assert_eq!(talk.server.post("/api/v1/jobs/2/cancel", ADMIN, &json!({})).status, 200);
    let report = talk.server.report(2);
    assert_eq!((&report["outcome"], &report["diagnosis"]["pass"]["name"]), (&json!("found"), &json!("hoist")));
    assert_eq!(report["stats"]["runs"], runs_of_search);
}

#[test]
fn a_service_s_finished_job_is_explained_and_entered_from_the_command_line() {
    let desk = Desk::new();
    bisect(&desk, ["", CRASHES_IN_HOIST], &format!("{FEW_RUNS}\nexplain = []"));
    let server = Server::start(&desk.path("service"), &[], &[]);
    let client = |words: &[&str]| server.client(&desk, ADMIN, words);
    assert!(client(&["submit", ".", "--wait", "--json"]).json()["diagnosis"].is_null());
    let diagnosis = &client(&["explain", "1", "--explain", "pass,reduce", "--json"]).json()["diagnosis"];
    assert_eq!((&diagnosis["pass"]["name"], &diagnosis["code"]), (&json!("hoist"), &Value::Null));
    assert!(client(&["status", "1", "--markdown"]).stdout.contains("```c\n  loop;\n  barrier;\n```"));
    assert_eq!(client(&["exec", "1", "good", "--", "run-repro"]).stdout, "size 10\n");
    let refused = client(&["explain", "1", "--explain", "redcue"]);
    assert!(refused.status == 2 && refused.stderr.contains("did you mean `reduce`"), "{}", refused.stderr);
}
