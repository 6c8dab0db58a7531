//! A depot with a local registry, which the Julia tests fill with packages and run their jobs on.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{FEW_RUNS, JULIA_FROM_CONDA, Ran, Repo, bisectrix};

pub const JULIA: &str = "[[layers]]\ntoolchain = 'julia'\nversion = '1.10'\n";

/// The tests share one depot and one home, so that Julia is installed once.
static BENCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let bench = Path::new(env!("CARGO_TARGET_TMPDIR")).join("julia");
    let _ = fs::remove_dir_all(bench.join("depot"));
    start_registry(&bench.join("depot/registries/Local"));
    bench
});

pub fn depot() -> PathBuf {
    BENCH.join("depot")
}

pub fn uuid(name: &str) -> String {
    let sum = name.bytes().fold(1u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(u32::from(byte)));
    format!("{sum:08x}-0000-4000-8000-000000000000")
}

/// Other tests are reading the registry meanwhile, so its files only ever grow.
fn append(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    File::options().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

pub fn start_registry(folder: &Path) {
    let name = folder.file_name().unwrap().to_str().unwrap();
    append(&folder.join("Registry.toml"), &format!("name = \"{name}\"\nuuid = \"{}\"\n[packages]\n", uuid(name)));
}

#[track_caller]
pub fn shell(folder: &Path, script: &str) -> String {
    let ran = Ran::from(Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap());
    assert_eq!(ran.status, 0, "{script}: {}", ran.stderr);
    ran.stdout.trim().to_owned()
}

/// A package, and the one X.Y series of it that will do.
type Needs<'a> = Option<(&'a str, &'a str)>;

pub struct Package {
    name: String,
    pub repo: Repo,
    /// Where it is in its repository: empty, or a path that ends in a slash.
    folder: String,
    /// Its folder in the registry.
    entry: PathBuf,
}

impl Package {
    pub fn new(name: &str) -> Self {
        Package::listed(&depot().join("registries/Local"), name, &uuid(name))
    }

    pub fn listed(registry: &Path, name: &str, uuid: &str) -> Self {
        Package::inside(registry, name, uuid, depot().join("sources").join(name), String::new())
    }

    /// Another package, in a folder of this one's repository.
    pub fn part(&self, name: &str, uuid: &str, folder: &str) -> Self {
        let part =
            Package::inside(self.entry.parent().unwrap(), name, uuid, self.repo.path.clone(), format!("{folder}/"));
        part.register("Package.toml", &format!("subdir = \"{folder}\"\n"));
        part
    }

    fn inside(registry: &Path, name: &str, uuid: &str, repo: PathBuf, folder: String) -> Self {
        let package = Package { name: name.to_owned(), repo: Repo::new(repo), folder, entry: registry.join(name) };
        let repo = package.repo.path.display();
        package.register("Package.toml", &format!("name = \"{name}\"\nuuid = \"{uuid}\"\nrepo = \"{repo}\"\n"));
        append(&registry.join("Registry.toml"), &format!("{uuid} = {{ name = \"{name}\", path = \"{name}\" }}\n"));
        package
    }

    pub fn register(&self, file: &str, text: &str) {
        append(&self.entry.join(file), text);
    }

    /// Changes its files, for the repository's next commit.
    pub fn write(&self, version: &str, needs: Needs, code: &str) {
        let (name, folder) = (&self.name, self.repo.path.join(&self.folder));
        let needs = needs.map(|(other, series)| {
            format!("[deps]\n{other} = \"{}\"\n[compat]\n{other} = \"~{series}\"\n", uuid(other))
        });
        let project = format!(
            "name = \"{name}\"\nuuid = \"{}\"\nversion = \"{version}\"\n{}",
            uuid(name),
            needs.unwrap_or_default()
        );
        fs::create_dir_all(folder.join("src")).unwrap();
        fs::write(folder.join("Project.toml"), project).unwrap();
        fs::write(folder.join(format!("src/{name}.jl")), format!("module {name}\n{code}\nend\n")).unwrap();
    }

    pub fn commit(&self, version: &str, needs: Needs, code: &str) -> String {
        self.write(version, needs, code);
        self.repo.commit(&format!("Work on {}", self.name), &[])
    }

    /// Makes its last commit a release. It is left untagged, as many are, and so must be found by its tree.
    pub fn publish(&self, version: &str, needs: Needs) {
        let tree = self.repo.git(&["rev-parse", &format!("HEAD:{}", self.folder)]);
        self.register("Versions.toml", &format!("\n[\"{version}\"]\ngit-tree-sha1 = \"{tree}\"\n"));
        if let Some((other, series)) = needs {
            self.register("Deps.toml", &format!("[\"{version}\"]\n{other} = \"{}\"\n\n", uuid(other)));
            self.register("Compat.toml", &format!("[\"{version}\"]\n{other} = \"{series}\"\n\n"));
        }
    }

    pub fn release(&self, version: &str, needs: Needs, code: &str) -> String {
        let commit = self.commit(version, needs, code);
        self.publish(version, needs);
        commit
    }

    pub fn yank_last(&self) {
        self.register("Versions.toml", "yanked = true\n");
    }
}

pub fn run(repro: &str, keys: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("repro.jl"), repro).unwrap();
    fs::write(folder.path().join("bisect.toml"), format!("repro = 'repro.jl'\nexplain = []\n{FEW_RUNS}\n{keys}"))
        .unwrap();
    let depot = depot().display().to_string();
    let stack = ["--mount", &depot, "--env", &format!("JULIA_DEPOT_PATH={depot}"), "--env", "JULIA_PKG_SERVER="];
    bisectrix(&BENCH.join("home"))
        .args(["run", "--json", JULIA_FROM_CONDA])
        .arg(folder.path())
        .args(stack)
        .output()
        .unwrap()
        .into()
}
