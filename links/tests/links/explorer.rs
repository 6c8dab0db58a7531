use std::io::Write;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bisectrix_reader::Linked;
use serde_json::{Value, json};

use crate::stand_in::{World, assert_fails, names, text};

async fn world() -> World {
    let world = World::start().await;
    let compiler = |id: &str, exe: &str, semver: &str, options: &str| {
        let exe = format!("/opt/{exe}");
        json!({"id": id, "exe": exe, "semver": semver, "options": options, "compilerType": ""})
    };
    let lists = json!({
        "llvm": [
            compiler("llc1701", "clang-17.0.1/bin/llc", "17.0.1", ""),
            compiler("opt-assertions-trunk", "clang-trunk/bin/opt", "(assertions trunk)", ""),
        ],
        "cuda": [
            compiler("cuclang1810", "clang/bin/clang++", "18.1.0", "--cuda-path=/opt/cuda --cuda-gpu-arch=sm_90"),
            compiler("hip", "clang-rocm-6.0.2/bin/clang++", "6.0.2", "-x hip -O3 -isystem /opt/include"),
            compiler("nvcc124", "cuda/bin/nvcc", "12.4.0", "--compiler-bindir /opt/gcc/bin"),
            compiler("nvrtc124", "cuda/bin/nvrtc_cli", "12.4.0", ""),
        ],
        "c++": [
            compiler("arm", "clang/bin/clang++", "18.1.0", "-target aarch64-linux-gnu --sysroot=/opt/arm"),
            {"id": "g132", "alias": ["old"], "exe": "/opt/gcc/bin/g++", "semver": "13.2"},
        ],
        "triton": [{
            "id": "amd", "name": "Triton 3.3.0 (AMD)", "compilerType": "triton", "exe": "/opt/bin/python3",
            "semver": "", "options": "--backend hip --arch gfx942",
        }],
        "julia": [compiler("julia_nightly", "julia/bin/julia", "nightly", "")],
    });
    for (language, list) in lists.as_object().unwrap() {
        let route = format!("/api/compilers/{language}?fields=id,alias,name,compilerType,exe,semver,options");
        world.explorer.json(&route, list.clone());
    }
    world
}

async fn shared(world: &World, state: Value) -> Linked {
    world.explorer.json("/api/shortlinkinfo/abc", state);
    world.one("https://godbolt.org/z/abc").await
}

#[tokio::test]
async fn a_pane_becomes_a_shell_line() {
    let world = world().await;
    for (language, id, options, line) in [
        ("llvm", "llc1701", "-mcpu=gfx90a", "llc-17.0.1 -mcpu=gfx90a example.ll"),
        ("llvm", "opt-assertions-trunk", "-passes=default<O2>", "opt-trunk '-passes=default<O2>' example.ll"),
        ("llvm", "retired", "-O1\n'open", "retired -O1 \"'open\" example.ll"),
        ("cuda", "cuclang1810", "-O2", "clang-18.1.0 --cuda-gpu-arch=sm_90 -O2 example.cu"),
        ("cuda", "cuclang1810", "--offload-arch=sm_70", "clang-18.1.0 --offload-arch=sm_70 example.cu"),
        ("cuda", "hip", "-O1", "amdclang-6.0.2 -x hip -O1 example.cu"),
        ("cuda", "nvcc124", "-arch=sm_80", "nvcc-12.4.0 -arch=sm_80 example.cu"),
        ("cuda", "nvrtc124", "", "nvrtc-12.4.0 example.cu"),
        ("c++", "arm", "", "clang-18.1.0 --target=aarch64-linux-gnu example.cpp"),
        ("c++", "arm", "-target nvptx64", "clang-18.1.0 -target nvptx64 example.cpp"),
        ("c++", "old", "", "g++-13.2 example.cpp"),
        ("triton", "amd", "", "triton-3.3.0 --backend hip --arch gfx942 example.py"),
        ("julia", "julia_nightly", "", "julia-trunk example.jl"),
    ] {
        let session = json!({"language": language, "source": "code", "compilers": [{"id": id, "options": options}]});
        let linked = shared(&world, json!({"sessions": [session]})).await;
        assert_eq!(linked.commands, [line]);
        assert_eq!(linked.files[line.rsplit(' ').next().unwrap()], text("code"));
    }
    assert!(world.explorer.asked().iter().all(|(_, token)| !token));
}

#[tokio::test]
async fn every_editor_and_kind_of_pane_is_taken() {
    let world = world().await;
    let overrides = json!([{"name": "arch", "value": "amdgcn"}, {"name": "stdver", "value": "c++20"}]);
    let sessions = json!([
        {"language": "c++", "source": "a", "conformanceview": false, "compilers": [{"id": "g132", "options": null}],
         "executors": [{"compiler": {"id": "g132"}}, {"compiler": {"id": "g132", "options": "-O3"}}]},
        {"language": "c++", "source": "a", "compilers": [{"id": "arm", "overrides": overrides}]},
        {"language": "c++", "source": "b", "conformanceview": {"compilers": [{"compilerId": "g132"}]}},
        {"language": "openclc", "source": "c", "compilers": []},
        {"language": "c++", "source": "\n"},
    ]);
    let linked = shared(&world, json!({"sessions": sessions})).await;
    assert_eq!(names(&linked), ["example.cl", "example.cpp", "example2.cpp"]);
    assert_eq!(
        linked.commands,
        [
            "g++-13.2 example.cpp",
            "g++-13.2 -O3 example.cpp",
            "clang-18.1.0 -std=c++20 --target=amdgcn example.cpp",
            "g++-13.2 example2.cpp"
        ]
    );
    assert_eq!(world.explorer.asked().len(), 2);
}

#[tokio::test]
async fn a_project_keeps_the_names_of_its_files() {
    let files = json!([
        {"filename": "main.cpp", "isIncluded": true, "isMainSource": true, "isOpen": true, "editorId": 1},
        {"filename": "a.h", "isIncluded": true, "editorId": -1, "content": "header"},
        {"filename": "unused.h", "isIncluded": false, "editorId": -1, "content": "x"},
    ]);
    let state = json!({
        "sessions": [{"id": 1, "language": "c++", "source": "main", "filename": "main.cpp"}],
        "trees": [{"compilerLanguageId": "c++", "files": files, "compilers": [{"id": "g132"}]}],
    });
    let linked = shared(&world().await, state).await;
    assert_eq!(names(&linked), ["a.h", "main.cpp"]);
    assert_eq!(linked.commands, ["g++-13.2 main.cpp"]);
}

#[tokio::test]
async fn a_state_is_read_from_the_link_itself() {
    let world = world().await;
    let session = json!({"language": "llvm", "source": "???>>>???", "compilers": [{"id": "llc1701"}]});
    let state = json!({"sessions": [session]}).to_string();
    let mut deflated = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    deflated.write_all(state.as_bytes()).unwrap();
    let plain = STANDARD.encode(&state);
    for encoded in [&plain, &plain.replace('/', "%2F"), &URL_SAFE_NO_PAD.encode(deflated.finish().unwrap())] {
        let linked = world.one(&format!("{}/clientstate/{encoded}", world.explorer.url)).await;
        assert_eq!(linked.commands, ["llc-17.0.1 example.ll"]);
        assert_eq!(linked.files["example.ll"], text("???>>>???"));
    }
    assert_fails(&world.one(&format!("https://godbolt.org/clientstate/{}", &plain[..40])).await, "cut short");
}

#[tokio::test]
async fn failures_name_their_cause() {
    let world = world().await;
    assert_fails(&world.one("https://godbolt.org/z/none").await, "no such link");
    assert_fails(&world.one("https://godbolt.org/#z:OYLghAFBqd5").await, "short link");
    assert_fails(&shared(&world, json!({"sessions": []})).await, "no files");
    assert_fails(&shared(&world, json!([1])).await, "no files");
    assert_fails(&shared(&world, json!({"sessions": vec![json!({"source": "x"}); 65]})).await, "too many editors");
    let named = json!({"language": "c", "source": "x", "filename": "../a.c"});
    assert_fails(&shared(&world, json!({"sessions": [named]})).await, "plain relative path");
    let strange = json!({"language": "../other", "source": "x", "compilers": [{"id": "a"}]});
    assert_fails(&shared(&world, json!({"sessions": [strange]})).await, "unknown language");
}
