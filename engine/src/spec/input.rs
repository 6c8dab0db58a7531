//! Turns the text of job and toolchain files into typed values, with errors that say what to change.

use serde::de::DeserializeOwned;
use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Something that the user wrote and can mend.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct InputError(pub String);

/// Returns an [`InputError`] with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::spec::input::InputError(format!($($message)*)).into())
    };
}

/// Values under these keys are text even when unquoted, so that `1.10` never becomes 1.1.
const TEXT_KEYS: [&str; 9] = ["title", "good", "bad", "version", "test", "skip", "flags", "env", "pick"];

pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, InputError> {
    // A carriage return left in a multi-line script would reach the shell.
    let text = without_bom_or_crlf(text);
    let table = DeTable::parse(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.and_then(|before| before.rsplit('\n').next());
        let unquoted = line.is_some_and(|line| line.contains('=') && !line.contains(['"', '\'', '#']));
        let advice = if unquoted { "\nText needs straight quotes, as in good = \"1.9.1\"." } else { "" };
        InputError(format!("{}{advice}", error.to_string().trim_end()))
    })?;
    from_json(table_to_json(table.get_ref(), &text, false))
}

pub fn from_json<T: DeserializeOwned>(value: Value) -> Result<T, InputError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, message) = (error.path().to_string(), error.inner().to_string());
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        InputError(match quoted.split_first() {
            Some((key, known)) if message.starts_with("unknown field") => {
                format!("unknown key `{path}`; {}", suggest(key, known))
            }
            Some((key, _)) if message.starts_with("missing field") => format!("the key `{key}` is missing; add it"),
            _ if path == "." => message,
            _ => format!("`{path}`: {message}"),
        })
    })
}

pub fn without_bom_or_crlf(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// "did you mean …" when one of `known` is close to `typed`, and else the whole list.
pub fn suggest(typed: &str, known: &[&str]) -> String {
    let typed: String = typed.chars().take(64).flat_map(char::to_lowercase).collect();
    let nearest = known
        .iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase()), name))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, name)) if likeness >= 0.5 => format!("did you mean `{name}`?"),
        _ => format!("use one of: {}", known.join(", ")),
    }
}

fn table_to_json(table: &DeTable<'_>, source: &str, as_text: bool) -> Value {
    let entries = table.iter().map(|(key, value)| {
        let key: &str = key.get_ref();
        (key.to_owned(), to_json(value, source, as_text || TEXT_KEYS.contains(&key)))
    });
    Value::Object(entries.collect())
}

fn to_json(value: &Spanned<DeValue<'_>>, source: &str, as_text: bool) -> Value {
    let typed = || Value::from(&source[value.span()]);
    match value.get_ref() {
        DeValue::String(text) => Value::from(text.as_ref()),
        DeValue::Array(items) => items.iter().map(|item| to_json(item, source, as_text)).collect(),
        DeValue::Table(table) => table_to_json(table, source, as_text),
        _ if as_text => typed(),
        DeValue::Boolean(flag) => Value::from(*flag),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map_or_else(|_| typed(), Value::from)
        }
        DeValue::Float(number) => {
            let finite = number.as_str().parse::<f64>().ok().filter(|number| number.is_finite());
            finite.map_or_else(typed, Value::from)
        }
        DeValue::Datetime(_) => typed(),
    }
}
