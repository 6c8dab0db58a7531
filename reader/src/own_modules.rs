//! The blocks of Python that another block imports as a module, though the report never names their file.

use std::collections::HashMap;

use crate::document::{Code, Part};
use crate::uncalled::definitions;

/// For each name that the report takes from a module, that module.
pub struct Imported<'a>(HashMap<&'a str, &'a str>);

impl<'a> Imported<'a> {
    pub fn of(parts: &'a [Part]) -> Self {
        let texts =
            || parts.iter().filter_map(|part| if let Part::Code(code) = part { Some(&code.text) } else { None });
        let pairs = |pattern: &'static regex::Regex| {
            texts().flat_map(|text| pattern.captures_iter(text)).map(|found| found.extract().1).map(|[a, b]| (b, a))
        };
        let modules: std::collections::HashSet<&str> =
            pairs(regex!(r"(?m)^(import) (\w+)\s*$")).map(|(module, _)| module).collect();
        let members = pairs(regex!(r"\b(\w+)\.(\w+)")).filter(|(_, module)| modules.contains(module));
        Imported(members.chain(pairs(regex!(r"(?m)^from (\w+) import (\w+)"))).collect())
    }

    /// The file that a block must be, if it defines one of those names.
    pub fn file_of(&self, code: &Code) -> Option<String> {
        let is_foreign = |module: &str| code.text.contains(module) || crate::components::is_python_library(module);
        let mut modules = definitions(&code.text).filter_map(|name| self.0.get(name));
        let module = modules.find(|module| code.text.contains("def ") && !code.is_typed() && !is_foreign(module))?;
        Some(format!("{module}.py"))
    }
}
