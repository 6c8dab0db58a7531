use axum::http::StatusCode;
use bisectrix_engine::job::Content;

use crate::stand_in::{World, assert_fails, gzip, names, tar, text, zip};

#[tokio::test]
async fn both_forms_of_link_are_opened_without_the_token() {
    let world = World::start().await;
    world.web.give("/JuliaGPU/CUDA.jl/files/12/input.bin", vec![0xff_u8, 0]);
    let new = world.attach("repro.py", "print(1)");
    let opened = world.open(&format!("[repro.py]({new}) {}/JuliaGPU/CUDA.jl/files/12/input.bin", world.web.url)).await;
    assert_eq!((&opened[0].link, &opened[0].files["repro.py"]), (&new, &text("print(1)")));
    assert_eq!(opened[1].files["input.bin"], Content::from_bytes(vec![0xff, 0]));
    assert!(world.web.asked().iter().all(|(_, token)| !token));
}

#[tokio::test]
async fn a_file_gets_its_real_name() {
    let world = World::start().await;
    for (attached, real) in [
        ("kernel.ll.txt", "kernel.ll"),
        ("Manifest.toml.txt", "Manifest.toml"),
        ("my%20kernel.cu.TXT", "my kernel.cu"),
        ("requirements.txt", "requirements.txt"),
        ("output.good.txt", "output.good.txt"),
    ] {
        assert_eq!(names(&world.one(&world.attach(attached, "x")).await), [real]);
    }
    assert_eq!(world.one(&world.attach("k.ll.txt.gz", gzip(b"ret"))).await.files["k.ll"], text("ret"));
}

#[tokio::test]
async fn archives_lose_their_top_folder_links_and_litter() {
    let world = World::start().await;
    let files: [(&str, &[u8]); 7] = [
        ("./repro/kernel.ll", b"ret"),
        ("repro/include/a.h", b""),
        ("repro/link@", b""),
        ("repro/.DS_Store", b""),
        ("repro/.git/config", b""),
        ("repro/._kernel.ll", b""),
        ("__MACOSX/repro/x", b""),
    ];
    let packed = gzip(&tar(&files));
    for link in [
        world.attach("r.zip", zip(&files)),
        world.attach("r.ZIP.txt", zip(&files)),
        world.attach("r.tar.gz", packed.clone()),
        world.attach("r.tar.1.gz", packed.clone()),
        world.attach("r.tgz", packed),
        world.attach("r.tar.txt", tar(&files)),
    ] {
        let linked = world.one(&link).await;
        assert_eq!(names(&linked), ["include/a.h", "kernel.ll"]);
        assert_eq!(linked.files["kernel.ll"], text("ret"));
    }
    let two_folders = world.attach("two.zip", zip(&[("a\\x.c", b""), ("ab/x.c", b"")]));
    assert_eq!(names(&world.one(&two_folders).await), ["a/x.c", "ab/x.c"]);
}

#[tokio::test]
async fn unsafe_names_are_refused() {
    let world = World::start().await;
    for name in ["../out.c", "/abs.c", "a/../../out.c", "a\nb.c"] {
        let files: [(&str, &[u8]); 1] = [(name, b"x")];
        assert_fails(&world.one(&world.attach("r.zip", zip(&files))).await, "plain relative path");
        assert_fails(&world.one(&world.attach("r.tgz", gzip(&tar(&files)))).await, "plain relative path");
    }
    assert_fails(&world.one(&world.attach("..%2Fout.c", "x")).await, "plain relative path");
    assert_fails(&world.one(&world.attach("r.zip", zip(&[("a", b""), ("a/b", b"")]))).await, "a file and a folder");
}

#[tokio::test]
async fn each_failure_has_its_cause_and_spoils_no_other_link() {
    let world = World::start().await;
    world.web.give("/o/r/files/2/a.c", StatusCode::BAD_GATEWAY);
    let web = &world.web.url;
    let links = [
        format!("{web}/o/r/files/1/a.c"),
        format!("{web}/o/r/files/2/a.c"),
        world.attach("bad.zip", "no zip"),
        world.attach("cut.gz", &gzip(b"some text to cut short")[..15]),
        world.attach("empty.zip", zip(&[])),
        world.attach("good.c", "x"),
    ];
    let opened = world.open(&links.join(" ")).await;
    for (linked, cause) in opened.iter().zip(["browser session", "502", "damaged", "damaged", "no files"]) {
        assert_fails(linked, cause);
    }
    assert_eq!(names(&opened[5]), ["good.c"]);
}
