//! The jobs of `examples/`, which the form offers.

use std::sync::LazyLock;

use bisectrix_engine::input;
use serde_json::{Map, Value, json};

macro_rules! examples {
    ($($folder:literal: $repro:literal),* $(,)?) => {
        [$((
            $folder,
            include_str!(concat!("../../../examples/", $folder, "/bisect.toml")),
            $repro,
            include_str!(concat!("../../../examples/", $folder, "/", $repro)),
        )),*]
    };
}

pub struct Example {
    /// Its folder's.
    pub name: &'static str,
    /// The job, with its repro in `contents`.
    pub keys: Map<String, Value>,
}

pub static EXAMPLES: LazyLock<Vec<Example>> = LazyLock::new(|| {
    let files = examples![
        "nvrtc-offsetof": "kernel.cu",
        "ptxas-registers": "kernel.ptx",
        "llvm-alloca": "kernel.ll",
        "llvm-larger-code": "kernel.ll",
        "julia-cartesian": "repro.jl",
        "triton-global": "repro.py",
        "pocl-reduction": "kernel.cl",
    ];
    let read = |(name, job, repro, text): (&'static str, &str, &str, &str)| {
        let mut keys: Map<String, Value> = input::from_toml(job).ok()?;
        keys.insert("contents".into(), json!({ repro: text }));
        Some(Example { name, keys })
    };
    files.into_iter().filter_map(read).collect()
});

impl Example {
    pub fn text(&self, key: &str) -> &str {
        self.keys.get(key).and_then(Value::as_str).unwrap_or_default()
    }
}
