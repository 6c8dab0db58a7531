//! Writes a compiler pane as a shell line.

use bisectrix_engine::export::shell_line;
use lazy_regex::{regex, regex_captures, regex_is_match};
use serde::Deserialize;

use super::state::Pane;

/// An entry of the site's list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Compiler {
    id: String,
    /// Its earlier ids, which old links still have.
    alias: Vec<String>,
    name: String,
    compiler_type: String,
    exe: String,
    semver: String,
    /// What the site passes before the user's options.
    options: String,
}

impl Compiler {
    pub const FIELDS: &str = "id,alias,name,compilerType,exe,semver,options";

    fn tool(&self) -> &str {
        let program = self.exe.rsplit('/').next().unwrap_or_default();
        match program {
            // The versions of these two are not those of LLVM and CUDA, so they must not pass for clang and nvcc.
            "clang" | "clang++" if self.exe.contains("rocm") => "amdclang",
            "nvcc" if self.compiler_type.starts_with("scale") => "scale",
            "clang++" => "clang",
            "nvrtc_cli" => "nvrtc",
            "" if self.compiler_type.is_empty() => &self.id,
            _ if program.is_empty() || program.starts_with("python") && !self.compiler_type.is_empty() => {
                &self.compiler_type
            }
            _ => program,
        }
    }

    /// `semver` is free text, such as `(assertions trunk)`, and Triton's is only in the name.
    fn version(&self) -> Option<&str> {
        let text = if self.semver.is_empty() { &self.name } else { &self.semver };
        let (_, number) = regex_captures!(r"\b(?:trunk|nightly|([0-9]+(?:\.[0-9]+)+))\b", text)?;
        Some(if number.is_empty() { "trunk" } else { number })
    }

    /// Those of the site's options that choose the target, the language or the optimization. The rest are mostly
    /// paths on its machines.
    fn implied(&self) -> Vec<Vec<String>> {
        let option = regex!(
            r"(?x)(?:^|\s)(?: (?:--?target|-triple)[=\s]+(\S+) | ( (?:-x|--backend|--arch|--warp_size)\s+\S+ | -O\w+
              | (?:--cuda-gpu-arch|--offload-arch|-march|-mcpu|-mabi|-mfpu|-mfloat-abi|-mtriple)=\S+ ))"
        );
        let found = option.captures_iter(&self.options);
        found.map(|found| found.get(1).map_or_else(|| words(&found[2]), |to| vec![target(to.as_str())])).collect()
    }
}

/// A compiler that the site no longer lists goes by its id.
pub fn line(pane: &Pane, compilers: &[Compiler], file: &str) -> String {
    let unlisted = Compiler { id: pane.compiler.clone(), ..Compiler::default() };
    let listed = compilers.iter().find(|listed| listed.id == pane.compiler || listed.alias.contains(&pane.compiler));
    let compiler = listed.unwrap_or(&unlisted);
    let tool = compiler.tool();
    let program = compiler.version().map_or(tool.to_owned(), |version| format!("{tool}-{version}"));

    let mut chosen = Vec::new();
    chosen.extend(pane.standard.iter().map(|standard| format!("-std={standard}")));
    chosen
        .extend(pane.target.iter().map(|to| if tool.ends_with("clang") { target(to) } else { format!("-march={to}") }));
    chosen.extend(words(&pane.options));
    let is_replaced = |option: &[String]| chosen.iter().any(|word| purpose(word) == purpose(&option[0]));
    let implied = compiler.implied().into_iter().filter(|option| !is_replaced(option)).flatten().collect::<Vec<_>>();

    let options = implied.iter().chain(&chosen).map(String::as_str);
    shell_line([program.as_str()].into_iter().chain(options).chain([file]))
}

fn target(triple: &str) -> String {
    format!("--target={triple}")
}

/// The same for two options of which one takes the other's place.
fn purpose(word: &str) -> &str {
    match word.split('=').next().unwrap_or_default() {
        "-target" => "--target",
        "--cuda-gpu-arch" => "--offload-arch",
        name if regex_is_match!(r"^-(?:O|x(?:hip|cuda)?$)", name) => &name[..2],
        name => name,
    }
}

fn words(options: &str) -> Vec<String> {
    let options = options.replace(char::is_control, " ");
    shlex::split(&options).unwrap_or_else(|| options.split_whitespace().map(str::to_owned).collect())
}
