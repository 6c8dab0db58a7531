//! Repositories as people have them: shallow, partial, private, with other hashes, with LFS, or damaged.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{BREAKS, BUILD, Desk, FEW_RUNS, RUN, Ran, Repo, WORKS, answer, culprit, reserved_port};

/// Stands in for ssh, and for a server that keeps its repositories in the desk's folder.
const SSH: &str = r#"
cd "$(dirname "$0")"
for command; do :; done
exec sh -c "$command"
"#;

/// Runs a job on the repository at `git`, with `keys` in place of the ends and of what they name of the toolchain.
fn run(desk: &Desk, git: &str, keys: &str, env: &[(&str, &str)]) -> Ran {
    let build = if keys.contains("toolchain.build") { String::new() } else { format!("toolchain.build = '{BUILD}'") };
    let job = format!("{FEW_RUNS}\ntoolchain.git = '{git}'\ntoolchain.run = '{RUN}'\n{build}\n{keys}\n");
    desk.write("bisect.toml", job);
    if !desk.path("ssh").exists() {
        desk.write("ssh", SSH);
    }
    let mut command = desk.command(&["run", ".", "--json"]);
    command.env("GIT_SSH_COMMAND", format!("sh {}", desk.path("ssh").display())).env("GIT_SSH_VARIANT", "simple");
    command.envs(env.iter().copied()).output().unwrap().into()
}

fn from(good: &str) -> String {
    format!("good = '{good}'\n")
}

fn bisect(desk: &Desk, git: &str, keys: &str) -> Value {
    run(desk, git, keys, &[]).json()
}

#[track_caller]
fn assert_says(ran: &Ran, status: i32, words: &str) {
    let said = format!("{}{}", ran.stdout, ran.stderr);
    assert!(ran.status == status && said.contains(words), "status {}\n{said}", ran.status);
}

/// Clones the desk's repository into `clone`.
fn clone(desk: &Desk, options: &[&str]) {
    desk.repo.git(&["config", "uploadpack.allowFilter", "true"]);
    let url = format!("file://{}", desk.repo.path.display());
    desk.repo.git(&[&["clone", "-q"], options, &[&url, "../clone"]].concat());
}

fn in_cache(desk: &Desk, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(desk.path("home/cache/store")).into_iter().flatten();
    let paths = entries.map(walkdir::DirEntry::into_path);
    let found: Vec<PathBuf> = paths.filter(|path| is_wanted(&path.to_string_lossy())).collect();
    assert!(!found.is_empty());
    found
}

#[test]
fn a_shallow_clone_is_searched_as_far_as_it_goes_and_further_once_it_is_deepened() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(3, 8);
    clone(&desk, &["--depth=1"]);
    assert_says(&run(&desk, "clone", "", &[]), 1, "git fetch --unshallow");
    desk.repo.git(&["-C", "../clone", "fetch", "-q", "--deepen=2"]);
    for keys in [String::new(), from(&commits[5])] {
        let report = bisect(&desk, "clone", &keys);
        assert_eq!(report["outcome"], "inconclusive");
        assert!(report.to_string().contains(&format!("back to {}", &commits[5][..12])), "{report:#}");
    }
    assert_says(&run(&desk, "clone", &from(&commits[0][..8]), &[]), 2, "git fetch --unshallow");

    desk.repo.git(&["-C", "../clone", "fetch", "-q", "--deepen=3"]);
    assert_eq!(culprit(&bisect(&desk, "clone", "")), commits[3]);
    desk.repo.git(&["-C", "../clone", "fetch", "-q", "--unshallow"]);
    assert_eq!(culprit(&bisect(&desk, "clone", &from(&commits[0][..8]))), commits[3]);
}

#[test]
fn the_end_of_a_branch_that_a_shallow_clone_cut_off_is_not_blamed() {
    let desk = Desk::new();
    desk.repo.commit("First", &[("kernelc", WORKS)]);
    desk.repo.git(&["switch", "-q", "-c", "side"]);
    desk.repo.broken_at(0, 3);
    desk.repo.git(&["switch", "-q", "main"]);
    let good = desk.repo.commit("Second", &[("other", "")]);
    desk.repo.git(&["merge", "-q", "--no-edit", "side"]);
    clone(&desk, &["--depth=2"]);
    assert_says(&run(&desk, "clone", &from(&good), &[]), 2, "are missing, since");
}

#[test]
fn either_kind_of_hash_works_whichever_is_git_s_default() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(1, 3);
    let defaults = [("GIT_DEFAULT_HASH", "sha256"), ("GIT_DEFAULT_REF_FORMAT", "reftable")];
    assert_eq!(culprit(&run(&desk, "kernelc", &from(&commits[0]), &defaults).json()), commits[1]);

    fs::remove_dir_all(desk.repo.path.join(".git")).unwrap();
    desk.repo.git(&["init", "-q", "-b", "main", "--object-format=sha256"]);
    let commits = desk.repo.broken_at(2, 4);
    let report = bisect(&desk, "kernelc", &from(&commits[0]));
    assert_eq!((culprit(&report), commits[2].len()), (&*commits[2], 64));
}

#[test]
fn a_partial_clone_is_filled_in_from_its_own_source() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 4);
    clone(&desk, &["--filter=blob:none"]);
    desk.write("clone/notes", "Only here");
    desk.repo.git(&["-C", "../clone", "add", "notes"]);
    desk.repo.git(&["-C", "../clone", "commit", "-q", "-m", "Add notes"]);
    assert_eq!(culprit(&bisect(&desk, "clone", &from(&commits[0]))), commits[2]);
}

#[test]
fn files_in_lfs_are_fetched_from_a_clone_and_from_its_origin() {
    let desk = Desk::new();
    desk.repo.git(&["lfs", "install", "--local"]);
    desk.repo.git(&["lfs", "track", "kernelc"]);
    let commits = desk.repo.broken_at(2, 4);
    assert!(desk.repo.git(&["show", "HEAD:kernelc"]).contains("oid sha256:"));
    clone(&desk, &[]);
    assert_eq!(culprit(&bisect(&desk, "clone", &from(&commits[0]))), commits[2]);

    fs::remove_dir_all(desk.repo.path.join(".git/lfs/objects")).unwrap();
    assert_says(&run(&desk, "kernelc", &from(&commits[0]), &[]), 1, "kernelc is kept in Git LFS");
    let without = "toolchain.env.GIT_LFS_SKIP_SMUDGE = '1'\n\
        toolchain.build = 'echo \"exit $(($(cat number) / 3))\" > \"$PREFIX/kernelc\"'";
    assert_eq!(culprit(&bisect(&desk, "kernelc", &(from(&commits[0]) + without))), commits[3]);
}

#[test]
fn a_damaged_mirror_or_build_is_made_again() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 4);
    let blob = desk.repo.git(&["rev-parse", &format!("{}:number", commits[2])]);
    let mended = || {
        let ran = run(&desk, "kernelc", &from(&commits[0][..8]), &[]);
        assert!(culprit(&ran.json()) == commits[2] && !ran.stderr.contains("the build"), "{}", ran.stderr);
    };
    mended();
    for lost in ["repository/HEAD", &commits[3][2..], &commits[0][2..], &blob[2..]] {
        in_cache(&desk, |path| path.ends_with(lost)).iter().for_each(|file| fs::remove_file(file).unwrap());
        in_cache(&desk, |path| path.ends_with("/prefix")).iter().for_each(|built| fs::remove_dir_all(built).unwrap());
        // The first release recorded nothing of a build's files.
        for file in in_cache(&desk, |path| path.contains("/build-") && path.ends_with("manifest.json")) {
            let mut manifest: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            manifest["build"]["content"].take();
            fs::write(file, manifest.to_string()).unwrap();
        }
        mended();
    }
}

/// Two commits of the desk's repository, with a good and a bad commit of the submodule `backend` at `url`.
fn with_backend(desk: &Desk, url: &str) -> (String, Vec<String>) {
    let backend = Repo::new(desk.path("backend")).broken_at(1, 3);
    desk.repo.commit("Name the backend", &[(".gitmodules", &modules(url))]);
    for commit in [&backend[0], &backend[2]] {
        desk.repo.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{commit},backend")]);
        desk.repo.git(&["commit", "-q", "-m", "Bump the backend"]);
    }
    let good = from(&desk.repo.git(&["rev-parse", "HEAD~"]));
    (good + "toolchain.build = 'cp backend/kernelc \"$PREFIX\"'", backend)
}

fn modules(url: &str) -> String {
    format!("[submodule \"backend\"]\npath = backend\nurl = {url}\n")
}

#[test]
fn submodules_come_over_ssh_with_their_parent_or_with_a_clone_of_it() {
    let desk = Desk::new();
    let (keys, backend) = with_backend(&desk, "../backend");
    assert_eq!(answer(&bisect(&desk, "git@127.0.0.1:kernelc", &keys)), ("backend", &*backend[1]));

    desk.repo.git(&["clone", "-q", ".", "../elsewhere/clone"]);
    desk.repo.git(&["-C", "../elsewhere/clone", "submodule", "init"]);
    let url = format!("file://{}", desk.path("backend").display());
    desk.repo.git(&["clone", "-q", "--depth=1", &url, "../elsewhere/clone/backend"]);
    desk.repo.git(&["-C", "../elsewhere/clone", "remote", "set-url", "origin", "git@127.0.0.1:kernelc"]);
    assert_eq!(answer(&bisect(&desk, "elsewhere/clone", &keys)), ("backend", &*backend[1]));
}

#[test]
fn a_submodule_s_outage_is_a_fault_unless_it_has_moved() {
    let desk = Desk::new();
    let (keys, backend) = with_backend(&desk, &format!("https://127.0.0.1:{}/backend", reserved_port()));
    assert_says(&run(&desk, "kernelc", &keys, &[]), 3, "the submodule backend: cannot reach");

    desk.write("kernelc/.gitmodules", modules("../backend"));
    desk.repo.git(&["commit", "-q", "-m", "Move the backend", ".gitmodules"]);
    assert_eq!(answer(&bisect(&desk, "kernelc", &keys)), ("backend", &*backend[1]));
}

#[test]
fn ssh_has_no_terminal_to_ask_on_and_its_refusal_names_the_cure() {
    let desk = Desk::new();
    // A process that leads no session of its own would be stopped for reading from the user's terminal.
    let leads_session = r#"read -r _ _ _ _ _ session _ < /proc/$$/stat; [ "$(cat /proc/$session/comm)" = git ]"#;
    desk.write("ssh", format!("{leads_session} && echo 'Host key verification failed.' >&2; exit 255"));
    assert_says(&run(&desk, "git@127.0.0.1:kernelc", "", &[]), 3, "run `git ls-remote git@127.0.0.1:kernelc` once");
}

#[test]
fn a_slow_fetch_shows_its_progress_and_leaves_personal_branches_until_one_is_named() {
    let desk = Desk::new();
    let commits = desk.repo.line([WORKS]);
    desk.repo.git(&["switch", "-q", "-c", "users/someone/idea"]);
    let proposed = desk.repo.commit("Try an idea", &[("kernelc", BREAKS)]);
    desk.repo.git(&["switch", "-q", "main"]);
    desk.write("pack", "sleep 3\nexec \"$@\"");
    desk.write("slow", format!("[uploadpack]\npackObjectsHook = sh {}\n", desk.path("pack").display()));
    let (url, slow) = ("git@127.0.0.1:kernelc", desk.path("slow"));
    run(&desk, url, &from(&commits[0]), &[("GIT_CONFIG_GLOBAL", slow.to_str().unwrap())]);
    assert!(desk.logs().contains("--- fetching: remote: "), "{}", desk.logs());
    let branches = fs::read_to_string(&in_cache(&desk, |path| path.ends_with("packed-refs"))[0]).unwrap();
    assert!(branches.contains("main") && !branches.contains("users/"), "{branches}");
    assert_eq!(culprit(&bisect(&desk, url, "good = 'main'\nbad = 'users/someone/idea'")), proposed);
}

#[test]
fn a_release_is_found_by_its_project_s_name_or_by_its_branch() {
    let desk = Desk::new();
    let commits = desk.repo.broken_at(2, 3);
    desk.repo.git(&["tag", "kernelc-1.0.5", &commits[0]]);
    desk.repo.git(&["branch", "release/2.2.x", &commits[1]]);
    for (version, commit) in [("1.0.5", &commits[0]), ("2.2.0", &commits[1])] {
        // With a commit as one end, the releases are never listed.
        let report = bisect(&desk, "kernelc", &(from(version) + "bad = 'main'\ntoolchain.releases = 'false'"));
        assert_eq!((&report["trials"][0]["revision"], culprit(&report)), (&json!(commit), &*commits[2]));
    }
}

#[test]
fn a_release_of_a_package_in_a_folder_is_found_by_its_tree_even_if_a_merge_made_it() {
    let desk = Desk::new();
    desk.repo.commit("First", &[("lib/Core/kernelc", WORKS)]);
    desk.repo.git(&["switch", "-q", "-c", "side"]);
    desk.repo.commit("Set the version", &[("lib/Core/version", "1.0")]);
    desk.repo.git(&["switch", "-q", "main"]);
    desk.repo.commit("Add notes", &[("lib/Core/notes", "")]);
    desk.repo.git(&["merge", "-q", "--no-edit", "side"]);
    let [released, tree] = ["HEAD", "HEAD:lib/Core"].map(|name| desk.repo.git(&["rev-parse", name]));
    desk.repo.commit("Change another package", &[("other", "")]);
    let broken = desk.repo.commit("Break it", &[("lib/Core/kernelc", BREAKS)]);

    let listing = json!({ "git": desk.repo.path, "releases": [{ "version": "1.0", "tree": tree }] });
    let host = format!(
        "git = '{}'\nbuild = 'true'\nrun = 'sh \"$DEPS/kernelc\"'\n\
        setup = 'set -- $LIBRARIES; find \"$3\" -name kernelc -exec cp {{}} \"$DEPS\" \";\"; echo Core 1.0 > \"$DEPS/versions\"'\n\
        [libraries]\nname = '{{name}}.toy'\nreleases = '''echo '{listing}' '''",
        desk.repo.path.display()
    );
    desk.write("home/toolchains/toy.toml", host);
    let layer = "[[layers]]\nname = 'toy'\ntoolchain = 'toy'\nversion = 'main'";
    desk.write("bisect.toml", format!("{FEW_RUNS}\ntoolchain = 'Core.toy'\ngood = '1.0'\nbad = 'main'\n{layer}"));
    let report = desk.call(&["run", ".", "--json", "--mount", desk.repo.path.to_str().unwrap()]).json();
    assert_eq!((&report["trials"][0]["revision"], culprit(&report)), (&json!(released), &*broken));
}
