//! Builds kept in S3, as SeaweedFS speaks it.

use std::process::Command;

use serde_json::json;

use crate::support::service::{HTTP, RUNTIME, Server, api_job, send, spawn, try_send};
use crate::support::{Desk, culprit, reserved_port, tools, wait_for};

#[test]
fn builds_pass_from_one_worker_to_another_through_a_bucket() {
    let (desk, prefix) = (Desk::new(), tools().join("seaweedfs"));
    RUNTIME.block_on(bisectrix_conda::ensure_tool(&prefix, &["seaweedfs"], &prefix)).unwrap();
    // The test itself makes and lists the bucket unsigned. The server signs its requests.
    let key = json!({ "name": "server", "credentials": [{ "accessKey": "access", "secretKey": "secret" }], "actions": ["Read", "Write"] });
    desk.write("s3.json", json!({ "identities": [key, { "name": "anonymous", "actions": ["Admin"] }] }).to_string());
    let mut weed = Command::new(prefix.join("bin/weed"));
    weed.args([
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.volumeSizeLimitMB=64",
        "-volume.minFreeSpace=0",
    ]);
    weed.args(["-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=s3.json", "-dir=."])
        .current_dir(desk.path(""));
    let parts = [
        "s3.port",
        "s3.port.grpc",
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
    ];
    let ports = parts.map(|_| reserved_port());
    let _weed =
        spawn(weed.args(parts.iter().zip(ports).map(|(part, port)| format!("-{part}={port}"))), &desk.path("weed.log"));
    let endpoint = format!("http://127.0.0.1:{}", ports[0]);
    wait_for("the bucket", || try_send(HTTP.put(format!("{endpoint}/builds"))).filter(|reply| reply.status == 200));

    let env = [
        ("BISECTRIX_STORE", "s3://builds/ours"),
        ("AWS_ENDPOINT", &endpoint),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "access"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ];
    for wrong in [("AWS_SECRET_ACCESS_KEY", "a-guess"), ("AWS_ACCESS_KEY_ID", "a-guess")] {
        let ran = Server::refusal(&desk.path("service"), &[&env[..], &[wrong]].concat());
        assert!(ran.contains("cannot use the store s3://builds/ours") && ran.contains("403"), "{ran}");
    }
    let server = Server::start(&desk.path("service"), &["--workers", "0"], &env);
    let commits = desk.repo.broken_at(1, 2);
    // Large enough to be uploaded in parts.
    let build = "cp kernelc \"$PREFIX\"; head -c 20000000 /dev/urandom > \"$PREFIX/bulk\"";
    for (name, builds) in [("first", 2), ("second", 0)] {
        let _worker = server.worker(&desk, name, &["--label", name]);
        let report = server.report(server.submit(&api_job(
            &desk,
            &commits[0],
            "main",
            json!({ "labels": [name], "toolchain": { "build": build } }),
        )));
        assert_eq!((culprit(&report), &report["stats"]["builds"]), (commits[1].as_str(), &json!(builds)));
        server.post(
            &format!("/api/v1/workers/{}/drain", server.workers()[0]["id"]),
            crate::support::service::ADMIN,
            &json!({}),
        );
    }
    assert_eq!(send(HTTP.get(format!("{endpoint}/builds?list-type=2&prefix=ours/"))).text.matches("<Key>").count(), 2);
}
