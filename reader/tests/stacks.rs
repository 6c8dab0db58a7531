//! The whole stack of a report, and the GPU that it needs.

use bisectrix_reader::{Overrides, Thread, read};
use serde_json::{Value, json};

const TOOLCHAINS: [&str; 6] = ["julia", "python", "llvm", "nvrtc", "pocl", "triton"];

/// The job without its files and its check.
fn job(text: &str) -> Value {
    let reading = read(&Thread::from_file(text), &TOOLCHAINS, None);
    assert_eq!(reading.question(), None, "{text}");
    let mut job = reading.job;
    job.retain(|key, _| !["contents", "repro", "check"].contains(&key.as_str()));
    json!(job)
}

#[test]
fn with_no_good_version_every_part_is_held_where_the_reporter_has_it() {
    let wanted = json!({
        "toolchain": "AMDGPU.jl", "bad": "1.2.3", "layers": [{ "toolchain": "julia", "version": "1.10.7" }],
        "flags": ["--inline=no"], "gpu": "amd",
    });
    assert_eq!(job(include_str!("reports/unfenced-repl.md")), wanted);
}

#[test]
fn packages_that_make_no_difference_and_a_pull_request_are_part_of_the_bad_stack() {
    let wanted = json!({
        "toolchain": "julia", "good": "1.10", "bad": "1.12", "flags": ["--check-bounds=yes"], "gpu": "intel",
        "packages": ["GPUArrays@11.3.1", "GPUCompiler@1.7.2", "KernelAbstractions@0.9.38", "LLVM@9.4.2", "oneAPI#pull/702"],
    });
    assert_eq!(job(include_str!("reports/unfenced-wrong-result.md")), wanted);
    let undecided = "# Wrong sum on Julia 1.12\nI see it with GPUArrays 11 and with 12.1.0.\n```julia\nusing oneAPI\n@show sum(oneArray([1]))\n```";
    let job = job(undecided);
    assert_eq!([&job["toolchain"], &job["bad"], &job["good"]], [&json!("julia"), &json!("1.12"), &json!(null)]);
    assert_eq!(job["packages"], json!(["GPUArrays@12.1.0", "oneAPI"]));
}

#[test]
fn a_word_with_a_dash_is_no_flag_and_an_old_package_s_arrays_need_their_gpu() {
    let text = "Fine with Julia 1.0, broken with 1.1:\n```julia\nusing CuArrays\nCuArray([1.0])[1:1] .= 2\n```\n\
                Start it as `julia --check-bounds=yes`. It is why CI is red with -dev.";
    let wanted = json!({
        "toolchain": "julia", "good": "1.0", "bad": "1.1", "packages": ["CuArrays"], "flags": ["--check-bounds=yes"],
        "gpu": "nvidia",
    });
    assert_eq!(job(text), wanted);
}

#[test]
fn two_upgrades_at_once_are_for_the_engine_to_tell_apart() {
    let job = job(include_str!("reports/two-upgrades.md"));
    assert_eq!(job["layers"], json!([{ "toolchain": "julia", "good": "1.10.5", "bad": "1.11.1" }]));
}

#[test]
fn a_script_that_loads_no_package_is_about_its_host() {
    let text = "Seen with AMDGPU.jl 0.8.4 on Julia 1.9.1 and an MI100.\n```julia\nf(x) = x + 1\n@show f(1)\n```";
    assert_eq!(job(text), json!({ "toolchain": "julia", "bad": "1.9.1" }));
}

#[test]
fn a_dump_of_versions_gives_the_host_and_what_the_repro_may_load() {
    let text = "jax 0.4.30 works and 0.4.31 fails.\n```python\nimport jax\nprint(jax.numpy.ones(1))\n```\n\
                ```\njaxlib: 0.4.31\nnumpy: 1.26.4\ntorch: 2.3.0\npython: 3.11.9 (main) [GCC 11.4.0]\n```";
    let job = job(text);
    assert_eq!(job["layers"], json!([{ "toolchain": "python", "version": "3.11.9" }]));
    assert_eq!(job["packages"], json!(["jaxlib@0.4.31", "numpy@1.26.4"]));
}

#[test]
fn a_pull_request_that_is_only_cited_is_not_installed() {
    let text = "Julia 1.9 works and 1.10 fails. Support was added in https://github.com/JuliaGPU/CUDA.jl/pull/12.\n\
                ```julia\nusing CUDA\ncu([1])\n```";
    assert_eq!(job(text)["packages"], json!(["CUDA"]));
}

#[test]
fn a_version_with_the_fix_is_no_good_end() {
    let job = job("It throws on Julia 1.9.2, and is fixed in 1.10.0.\n```julia\nx = 1\nerror(x)\n```");
    assert_eq!(job, json!({ "toolchain": "julia", "bad": "1.9.2" }));
}

#[test]
fn a_gpu_is_needed_by_code_that_runs_on_one() {
    let cases = [
        ("from numba import njit\nprint(njit(lambda: 1)())", "On my RTX 4090 box", None),
        ("from numba import cuda\nk = cuda.jit(lambda: None)\nk[1, 1]()", "", Some("nvidia")),
        ("import torch, triton\nprint(torch.ones(1, device='cuda'))", "On an MI300X", Some("amd")),
        ("import triton\nprint(triton.compile(k, target=GPUTarget('cuda', 80, 32)))", "For an A100", None),
        ("import jax\nprint(jax.numpy.ones(1))", "", None),
        ("import jax\nprint(jax.numpy.ones(1))", "It is only slow on the GPU, an H100", Some("nvidia")),
    ];
    for (code, words, gpu) in cases {
        let text = format!("0.5.1 works and 0.6.0 fails. {words}.\n```python\n{code}\n```");
        assert_eq!(job(&text)["gpu"], json!(gpu), "{text}");
    }
}

#[test]
fn versions_are_read_from_builds_paths_and_templates() {
    let ends = |text: &str| {
        let job = job(&format!("{text}\n```python\nimport triton\nprint(triton.cdiv(1, 1))\n```"));
        json!([job["good"], job["bad"], job["layers"][0]["version"]])
    };
    assert_eq!(ends("triton 3.0.0 works, 3.1.0+git1a2b3c4d fails."), json!(["3.0.0", "1a2b3c4d", null]));
    assert_eq!(ends("triton 3.0-12-g0a1b2c3 works, 3.0-40-g1a2b3c4 fails."), json!(["0a1b2c3", "1a2b3c4", null]));
    assert_eq!(
        ends("With triton 3.0 they give the same result. On 3.1 they don't match."),
        json!(["3.0", "3.1", null])
    );
    assert_eq!(ends("triton 3.0 works. It fails on 3.1, also with GameReady 581.29."), json!(["3.0", "3.1", null]));
    let listed = "triton 3.0 works, 3.1 fails.\nMinimal working example:\n```\ntriton==3.1\n```\n\
                  ```\nTraceback (most recent call last):\n  File \"/env/lib/python3.11/site-packages/a.py\", line 1\n```";
    assert_eq!(ends(listed), json!(["3.0", "3.1", "3.11"]));
}

#[test]
fn numbers_that_cannot_both_be_julia_s_or_jax_s_are_another_part_s() {
    let of_package = job("It broke going from 1.7.3 to 2.x.y.\n```julia\nusing CuArrays\nx = cu([1])\n```");
    assert_eq!([&of_package["toolchain"], &of_package["good"], &of_package["bad"]], ["CuArrays.jl", "1.7.3", "2"]);
    let old = job("# Crash in jaxlib-0.1.68\n```python\nimport absl, jax\nprint(jax.devices())\n```");
    assert_eq!([&old["toolchain"], &old["bad"], &old["packages"][0]], ["pypi:jaxlib", "0.1.68", "absl-py"]);
}

#[test]
fn a_bare_version_is_of_the_part_whose_release_it_follows() {
    let text = "It works with CUDA 1.2.1 and Julia 1.4 but errors on 1.5.\n```julia\nusing CUDA\nsum(cu([1]))\n```\n\
                ```\n  [052768ef] CUDA v1.2.1\n```";
    let wanted =
        json!({ "toolchain": "julia", "good": "1.4", "bad": "1.5", "packages": ["CUDA@1.2.1"], "gpu": "nvidia" });
    assert_eq!(job(text), wanted);
}

#[test]
fn one_digit_is_a_version_after_a_compiler_s_name() {
    let text = "pocl 7 hangs, and pocl 6 is fine.\n```c\nkernel void k(global int *out) { out[0] = 1; }\n```";
    assert_eq!(job(text), json!({ "toolchain": "pocl", "good": "6", "bad": "7" }));
}

#[test]
fn a_script_that_waits_for_the_device_needs_one() {
    let text = "triton 3.1 works and 3.3 fails.\n```python\nimport torch, triton\ntorch.cuda.synchronize()\n```";
    assert_eq!(job(text)["gpu"], "nvidia");
}

#[test]
fn a_traceback_alone_names_its_package() {
    let text = "0.45.0 works and 0.46.0 fails.\n```\nTraceback (most recent call last):\n  \
                File \"/env/site-packages/numba/nvvm.py\", line 1, in load\nOSError: no library\n```";
    assert_eq!(read(&Thread::from_file(text), &TOOLCHAINS, None).job["toolchain"], "pypi:numba");
}

#[test]
fn the_reporter_s_branch_is_tried_after_the_newest_release() {
    let text = "On triton master it prints 2. On triton 3.2 it gives the correct answer.\n\
                ```python\nimport triton\nprint(triton.cdiv(3, 1))\n```";
    let job = json!(read(&Thread::from_file(text), &TOOLCHAINS, None).rehearsed().unwrap());
    assert_eq!([&job["bad"], &job["rehearsal"]["readings"][0]["keys"]["bad"]], [&json!(null), &json!("master")]);
}

#[test]
fn a_star_stands_for_a_series() {
    for (good, bad) in [("16.*", "17.*"), (r"16.\*", r"17.\*")] {
        let text = format!(
            "A regression from {good}, which affects {bad} too.\n```llvm\ndefine void @k() {{\n  ret void\n}}\n```"
        );
        assert_eq!(job(&text), json!({ "toolchain": "llvm", "good": "16", "bad": "17" }));
    }
}

#[test]
fn how_things_were_up_to_a_version_makes_it_the_good_one() {
    let script = "```python\nimport numba\nprint(numba.njit(lambda: 1)())\n```";
    assert_eq!(
        job(&format!("Up to numba 0.57, I got 1.\n{script}")),
        json!({ "toolchain": "pypi:numba", "good": "0.57" })
    );
    for words in ["Up to numba 0.57, it crashes.", "It crashes everywhere, up to numba 0.57."] {
        assert_eq!(job(&format!("{words}\n{script}"))["bad"], "0.57", "{words}");
    }
}

#[test]
fn the_commit_of_a_development_build_is_the_last_reading_and_none_at_release_depth() {
    let text = "It was fine in 18.1.0.\n```\n$ clang -v\n\
                clang version 19.0.0git (https://github.com/llvm/llvm-project.git 0a1b2c3d4e5f)\n\
                $ clang -O1 -S k.c\n$ clang -O2 -S k.c\nerror: cannot select\n```\n```c\nint main() {\n  return 1;\n}\n```";
    let mut reading = read(&Thread::from_file(text), &TOOLCHAINS, None);
    let others = |job: Value| -> Vec<Value> {
        job["rehearsal"]["readings"].as_array().unwrap().iter().map(|other| other["keys"].clone()).collect()
    };
    let flags = json!({ "flags": ["-O1", "-S"] });
    assert_eq!(others(json!(reading.rehearsed().unwrap())), [flags.clone(), json!({ "bad": "0a1b2c3d4e5f" })]);
    let mut overrides = Overrides::default();
    overrides.keys.insert("depth".to_owned(), json!("release"));
    reading.apply(&overrides);
    assert_eq!(others(json!(reading.rehearsed().unwrap())), [flags]);
}

#[test]
fn a_script_that_blames_a_kernel_compiler_gets_a_question() {
    let text = "This hangs with the main branch of PoCL.\n```julia\nusing OpenCL\nsum(CLArray([1]))\n```";
    let question = read(&Thread::from_file(text), &TOOLCHAINS, None).rehearsed().unwrap_err();
    assert!(question.text.contains("`pocl`, whose toolchain cannot run this script"), "{question:?}");
    assert_eq!(question.command, "/bisect pocl bad=main");
    let text = "It works with LLVM 14 and fails with LLVM 15.\n```python\nimport pyopencl\nprint(pyopencl.get_platforms())\n```";
    let question = read(&Thread::from_file(text), &TOOLCHAINS, None).rehearsed().unwrap_err();
    assert!(question.text.contains("`llvm`, whose toolchain cannot run this script"), "{question:?}");
}

#[test]
fn a_constant_of_the_code_is_no_variable_of_its_environment() {
    let env = |line: &str| {
        job(&format!("triton 3.1 works and 3.3 fails with `TILE_SIZE=64`.\n```python\nimport triton\n{line}\n```"))["env"].clone()
    };
    assert_eq!(env("TILE_SIZE = 32"), json!(null));
    assert_eq!(env("import os\nTILE_SIZE = os.environ['TILE_SIZE']"), json!({ "TILE_SIZE": "64" }));
}

#[test]
fn a_major_version_or_a_branch_alone_is_the_bad_end() {
    for (words, bad) in [("It is broken in CUDA.jl v5.", "5"), ("The bug shows only in the master branch.", "master")] {
        let job = job(&format!("{words}\n```julia\nusing CUDA\nsum(cu([1]))\n```"));
        assert_eq!([&job["toolchain"], &job["bad"]], ["CUDA.jl", bad]);
    }
}

#[test]
fn a_package_that_is_named_with_the_good_host_only_is_held() {
    let text = "With CUDA v5.4.2 and Julia 1.9.4 this works:\n```julia\nusing CUDA\nsum(cu([1]))\n```\nOn Julia 1.10.0 it fails.";
    let wanted =
        json!({ "toolchain": "julia", "good": "1.9.4", "bad": "1.10.0", "packages": ["CUDA@5.4.2"], "gpu": "nvidia" });
    assert_eq!(job(text), wanted);
}
