//! Every text in `reports/` gives its labelled result.

use std::collections::BTreeSet;
use std::fs;

use bisectrix_reader::{Thread, read};
use serde_json::{Value, json};

const TOOLCHAINS: [&str; 4] = ["julia", "nvrtc", "pocl", "ptxas"];

fn reports() -> Vec<(String, String, Value)> {
    let files =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reports")).unwrap().map(|file| file.unwrap().path());
    let labels = files.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    labels
        .map(|path| {
            let text = fs::read_to_string(path.with_extension("md")).unwrap();
            (
                path.file_stem().unwrap().display().to_string(),
                text,
                serde_json::from_slice(&fs::read(path).unwrap()).unwrap(),
            )
        })
        .collect()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// How the reading of `text` differs from its label.
fn check(text: &str, label: &Value) -> Vec<String> {
    let reading = read(&Thread::from_file(text), &TOOLCHAINS, None);
    let job = json!(reading.job);
    let entries =
        |key: &str| job[key].as_object().into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap()));
    let bare =
        |name: &Value| json!(name.as_str().map(|name| name.to_lowercase().replace(".jl", "").replace("pypi:", "")));
    let flags: BTreeSet<String> = texts(&job["flags"])
        .map(str::to_owned)
        .chain(entries("env").map(|(name, value)| format!("{name}={value}")))
        .collect();
    let always = [
        ("ask_about", json!(reading.question().map(|question| question.about)), label["ask_about"].clone()),
        ("good", job["good"].clone(), label["good"].clone()),
        ("gpu", job["gpu"].clone(), label["gpu"].clone()),
        ("flags", json!(flags), json!(texts(&label["flags"]).collect::<BTreeSet<_>>())),
    ];
    let if_settled = [
        ("language", json!(reading.language), label["language"].clone()),
        ("component", bare(&job["toolchain"]), bare(&label["component"])),
        ("bad", job["bad"].clone(), label["bad"].clone()),
    ];
    let compared = always.into_iter().chain(if_settled.into_iter().filter(|(.., wanted)| !wanted.is_null()));
    let mut mistakes: Vec<String> = compared
        .filter(|(_, got, wanted)| got != wanted)
        .map(|(key, got, wanted)| format!("{key} is {got}, not {wanted}"))
        .collect();
    let code: String = entries("contents").map(|(_, text)| text).collect();
    mistakes.extend(
        texts(&label["repro_contains"]).filter(|part| !code.contains(part)).map(|part| format!("lacks {part:?}")),
    );
    mistakes
        .extend(texts(&label["repro_excludes"]).filter(|part| code.contains(part)).map(|part| format!("has {part:?}")));
    mistakes
}

#[test]
fn every_report_gives_its_label() {
    let mistakes = reports().into_iter().flat_map(|(name, text, label)| {
        check(&text, &label).into_iter().map(move |mistake| format!("{name}: {mistake}"))
    });
    let mistakes: Vec<String> = mistakes.collect();
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
}

#[test]
fn line_ends_marks_and_odd_spaces_change_nothing() {
    let job = |text: &str| read(&Thread::from_file(text), &TOOLCHAINS, None).job;
    for (name, text, _) in reports() {
        let variant = format!("\u{feff}{}", text.replace("\r\n", "\n").replace('\n', "\r\n").replace(' ', "\u{a0}"));
        assert_eq!(job(&variant), job(&text), "{name}");
    }
}
