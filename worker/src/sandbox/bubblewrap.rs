//! The arguments that make bubblewrap confine a command.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::command::SandboxCommand;

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
const SETTINGS: [&str; 9] = [
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/localtime",
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/nsswitch.conf",
    "/sys/devices/system",
];
const NETWORK_SETTINGS: [&str; 9] = [
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/ca-certificates",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
];
const GPU_SETTINGS: [&str; 3] = ["/sys", "/etc/OpenCL", "/etc/vulkan"];

#[derive(Default)]
struct Arguments {
    words: Vec<OsString>,
    made_folders: BTreeSet<PathBuf>,
}

impl Arguments {
    fn add(&mut self, options: &str) {
        self.words.extend(options.split(' ').map(OsString::from));
    }

    fn add_with_path(&mut self, options: &str, path: &Path) {
        self.add(options);
        self.words.push(path.into());
    }

    fn mount(&mut self, option: &str, source: &Path, inside: &Path) {
        // The folders that bubblewrap makes on the way to a mount would be closed to the sandbox's user.
        let above: Vec<&Path> = inside.ancestors().skip(1).filter(|folder| folder.parent().is_some()).collect();
        for folder in above.into_iter().rev() {
            if self.made_folders.insert(folder.to_owned()) {
                self.add_with_path("--perms 0755 --dir", folder);
            }
        }
        self.add_with_path(option, source);
        self.words.push(inside.into());
    }

    fn bind_those_that_exist(&mut self, paths: &[&str]) {
        for path in paths.iter().map(Path::new) {
            self.mount("--ro-bind-try", path, path);
        }
    }
}

/// All that comes between `bwrap` and the program that it runs.
pub fn arguments(command: &SandboxCommand) -> Vec<OsString> {
    let mut arguments = Arguments::default();
    arguments.add("--die-with-parent --new-session --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try");
    arguments.add("--hostname sandbox");
    match command.user {
        // Mounting as root reaches folders closed to other users. The user changes right after.
        Some(_) => arguments.add("--cap-drop ALL --cap-add CAP_SETUID --cap-add CAP_SETGID"),
        None => arguments.add("--unshare-user --disable-userns"),
    }
    add_system(&mut arguments, command);
    let devices = command.gpu.map_or(&[][..], |gpu| &gpu.devices);
    for device in devices {
        arguments.mount("--dev-bind", &device.host, &device.inside);
    }
    add_folders(&mut arguments, command);
    arguments.add_with_path("--remount-ro /dev --remount-ro / --chdir", &command.folder);
    arguments.add("--");
    if let Some(user) = command.user {
        let device_groups = devices.iter().filter_map(|device| Some(device.host.metadata().ok()?.gid()));
        let groups: Vec<String> =
            device_groups.filter(|&gid| gid != 0).chain([user]).map(|gid| gid.to_string()).collect();
        arguments
            .add(&format!("setpriv --reuid={user} --regid={user} --groups={} --inh-caps=-all --", groups.join(",")));
    }
    arguments.words
}

fn add_system(arguments: &mut Arguments, command: &SandboxCommand) {
    for folder in SYSTEM.map(Path::new) {
        match folder.read_link() {
            Ok(target) => arguments.mount("--symlink", &target, folder),
            Err(_) => arguments.mount("--ro-bind-try", folder, folder),
        }
    }
    let own_files = if command.network { &["passwd", "group"][..] } else { &["passwd", "group", "hosts"] };
    for name in own_files {
        arguments.mount("--ro-bind", &command.scratch.join("etc").join(name), &Path::new("/etc").join(name));
    }
    for path in SETTINGS.map(Path::new) {
        // Each mount adds to the time that a sandbox takes to start, and a link does not.
        let is_mounted_over = command.sandbox.settings.mounts.iter().any(|mount| mount.starts_with(path));
        match path.canonicalize() {
            Ok(target) if target.starts_with("/usr") && !is_mounted_over => arguments.mount("--symlink", &target, path),
            _ => arguments.mount("--ro-bind-try", path, path),
        }
    }
    if command.network {
        arguments.bind_those_that_exist(&NETWORK_SETTINGS);
    } else {
        arguments.add("--unshare-net");
    }
    if let Some(gpu) = command.gpu {
        arguments.bind_those_that_exist(&GPU_SETTINGS);
        for folder in &gpu.folders {
            arguments.mount("--ro-bind", &folder.host, &folder.inside);
        }
    }
    let shared_memory = command.sandbox.settings.limits.memory_bytes / 2;
    arguments.add(&format!("--proc /proc --dev /dev --perms 1777 --size {shared_memory} --tmpfs /dev/shm"));
}

/// A later mount covers an earlier one, so the deeper comes later. At one path, the order is the task's `/tmp` and
/// home, the operator's, what is hidden, and the task's own.
fn add_folders(arguments: &mut Arguments, command: &SandboxCommand) {
    let settings = &command.sandbox.settings;
    let own = command.mounts.iter().map(|mount| {
        (if mount.writable { "--bind" } else { "--ro-bind" }, Some(mount.host.as_path()), mount.inside.as_path())
    });
    let operators = settings.mounts.iter().map(|path| ("--ro-bind", Some(path.as_path()), path.as_path()));
    let is_exposed = |path: &&PathBuf| is_shown(path, &settings.mounts) && path.is_dir();
    let hidden = settings.private.iter().filter(is_exposed).map(|path| ("--tmpfs", None, path.as_path()));
    let mut folders: Vec<_> = own.clone().take(2).chain(operators).chain(hidden).chain(own.skip(2)).collect();
    folders.sort_by_key(|(_, _, inside)| inside.components().count());
    for (option, host, inside) in folders {
        match host {
            Some(host) => arguments.mount(option, host, inside),
            None => arguments.add_with_path(option, inside),
        }
    }
}

/// Whether every sandbox has this path of the machine's, with the operator's `mounts`.
pub fn is_shown(path: &Path, mounts: &[PathBuf]) -> bool {
    SYSTEM.iter().chain(&SETTINGS).any(|system| path.starts_with(system))
        || mounts.iter().any(|mount| path.starts_with(mount))
}
