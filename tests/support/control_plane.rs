//! Kubernetes's own etcd, API server, controllers and scheduler, on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::service::{RUNTIME, spawn};
use crate::support::{Process, Ran, reserved_port, tools, wait_for};

const PACKAGES: [&str; 4] = ["kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "etcd", "openssl"];
const CONTROLLERS: &str = "deployment,replicaset,statefulset,job,serviceaccount,garbagecollector";

pub struct ControlPlane {
    processes: Vec<Process>,
    folder: PathBuf,
    programs: PathBuf,
    url: String,
    admin: String,
}

impl ControlPlane {
    pub fn start(folder: &Path) -> Self {
        let prefix = tools().join("kubernetes-1.34");
        RUNTIME.block_on(bisectrix_conda::ensure_tool(&prefix, &PACKAGES, &prefix)).unwrap();
        std::fs::create_dir_all(folder).unwrap();
        let (api, etcd, peer) = (reserved_port(), reserved_port(), reserved_port());
        let mut plane = ControlPlane {
            processes: Vec::new(),
            folder: folder.to_owned(),
            programs: prefix.join("bin"),
            url: format!("https://127.0.0.1:{api}"),
            admin: format!("{:032x}", rand::random::<u128>()),
        };
        std::fs::write(folder.join("tokens.csv"), format!("{},admin,admin,system:masters\n", plane.admin)).unwrap();
        assert!(plane.command("openssl genrsa -out accounts.key 2048").output().unwrap().status.success());
        let etcd = format!("http://127.0.0.1:{etcd}");
        plane.keep(&format!(
            "etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls=http://127.0.0.1:{peer}"
        ));
        // No node controller runs to take off the taint that a new node would get.
        plane.keep(&format!(
            "kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={api} --permit-address-sharing --cert-dir=.
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
             --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged --service-account-issuer={}
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
             --disable-admission-plugins=TaintNodesByCondition",
            plane.url
        ));
        wait_for("the API server", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            assert!(plane.processes.iter_mut().all(|process| process.0.try_wait().unwrap().is_none()));
            (plane.try_kubectl("get --raw=/readyz").status == 0).then_some(())
        });
        let common =
            format!("--kubeconfig={} --leader-elect=false --secure-port=0", plane.config(&plane.admin).display());
        plane.keep(&format!("kube-controller-manager {common} --controllers={CONTROLLERS}"));
        plane.keep(&format!("kube-scheduler {common}"));
        plane
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(self.programs.join(words.next().unwrap()));
        command.args(words).current_dir(&self.folder).env_clear();
        command
    }

    fn keep(&mut self, line: &str) {
        self.processes.push(spawn(&mut self.command(line), &self.folder.join("log")));
    }

    fn config(&self, token: &str) -> PathBuf {
        let cluster = json!({ "server": self.url, "certificate-authority": self.folder.join("apiserver.crt") });
        let config = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "test", "user": { "token": token } }],
        });
        let file = self.folder.join(format!("config-{}", rand::random::<u32>()));
        std::fs::write(&file, config.to_string()).unwrap();
        file
    }

    /// Points a command's kubectl at this cluster, as the holder of `token`.
    pub fn authorize(&self, command: &mut Command, token: &str) {
        let path = format!("{}:{}", self.programs.display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("KUBECONFIG", self.config(token)).env("KUBECACHEDIR", self.folder.join("cache"));
    }

    pub fn try_kubectl(&self, line: &str) -> Ran {
        let mut command = self.command(&format!("kubectl {line}"));
        self.authorize(&mut command, &self.admin);
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        let ran = self.try_kubectl(line);
        assert_eq!(ran.status, 0, "kubectl {line}: {}", ran.stderr);
        ran.stdout
    }

    #[track_caller]
    pub fn script(&self, script: &str) {
        let mut shell = Command::new("sh");
        self.authorize(&mut shell, &self.admin);
        let ran: Ran = shell.args(["-ec", script]).output().unwrap().into();
        assert_eq!(ran.status, 0, "{script}: {}", ran.stderr);
    }

    #[track_caller]
    pub fn items(&self, options: &str) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.kubectl(&format!("get {options} --output=json"))).unwrap();
        list["items"].as_array().unwrap().clone()
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        let log = std::fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        log.lines()
            .filter(|line| line.starts_with(['E', 'F']) && !line.contains("watchlist"))
            .for_each(|line| eprintln!("{line}"));
    }
}
