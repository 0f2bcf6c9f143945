//! Rejects an unknown key or a misplaced table, and suggests what was meant.

use std::ops::Range;

use itertools::Itertools;
use toml::de::{DeTable, DeValue};

use super::ParseError;
use crate::guild::{Agreement, Requirements};

const TABLES: [&str; 5] = ["resource", "agreement", "guild", "line", "tags"];
const LINE_KEYS: [&str; 16] = [
    "match",
    "request",
    "enter",
    "leave",
    "decide",
    "fact",
    "for",
    "optional",
    "as_printed",
    "tag",
    "instance",
    "units",
    "class",
    "value",
    "rank",
    "ranks",
];

/// Words that users write for a key, and that are not spelled like it.
const SYNONYMS: [(&str, &[&str]); 7] = [
    ("capacity", &["limit", "max", "size", "slots", "count"]),
    ("match", &["pattern", "regex", "regexp", "text"]),
    ("enter", &["entry", "acquire", "lock"]),
    ("leave", &["exit", "release", "unlock"]),
    ("request", &["want", "wait", "ask"]),
    ("order", &["fifo", "fair"]),
    ("requires", &["inside", "needs"]),
];

fn list_valid_keys(table_name: &str) -> Vec<&'static str> {
    match table_name {
        "resource" => [&["capacity", "cooldown"][..], &Requirements::KEYS].concat(),
        "agreement" => Agreement::KEYS.into(),
        "guild" => vec!["desks", "houses", "quarantine"],
        "line" => LINE_KEYS.into(),
        _ => Vec::new(),
    }
}

fn format_header(table_name: &str) -> String {
    match table_name {
        "resource" | "agreement" => format!("[{table_name}.NAME]"),
        "line" => "[[line]]".into(),
        _ => format!("[{table_name}]"),
    }
}

/// Returns the end of an error message about `word`: the most similar of `candidates`, or else all of them.
pub fn suggest_word(word: &str, candidates: &[&str]) -> String {
    match find_similar_word(word, candidates) {
        Some(candidate) => format!(": did you mean {candidate}?"),
        None if candidates.is_empty() => String::new(),
        None => format!(": expected one of {}", candidates.join(", ")),
    }
}

fn find_similar_word<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let compute_distance = |candidate: &str| strsim::osa_distance(&word, &candidate.to_lowercase());
    let is_similar = |candidate: &&str| {
        let is_part = word.len().min(candidate.len()) > 3 && (word.contains(candidate) || candidate.contains(&word));
        let is_synonym = SYNONYMS.iter().any(|(key, synonyms)| key == candidate && synonyms.contains(&word.as_str()));
        is_part || is_synonym || compute_distance(candidate) <= candidate.len().div_ceil(4)
    };
    candidates.iter().copied().filter(is_similar).min_by_key(|candidate| compute_distance(candidate))
}

/// Checks the names of all tables, and the keys of those that `is_used` accepts.
pub fn check_keys(document: &DeTable<'_>, is_used: impl Fn(&str) -> bool) -> Result<(), ParseError> {
    check_table(document, &TABLES)?;
    for (name, value) in document.iter().filter(|(name, _)| is_used(name.get_ref())) {
        let (table_name, value): (&str, _) = (name.get_ref(), value.get_ref());
        let create_error =
            |span: Range<usize>| (span, format!("{table_name} must be written {}", format_header(table_name)));
        let tables = match (table_name, value) {
            ("tags", DeValue::Table(_)) => continue,
            ("guild", DeValue::Table(_)) => vec![(name.span(), value)],
            ("line", DeValue::Array(tables)) => tables.iter().map(|table| (table.span(), table.get_ref())).collect(),
            ("resource" | "agreement", DeValue::Table(tables)) => {
                tables.iter().map(|(key, table)| (key.span(), table.get_ref())).collect()
            }
            _ => return Err(create_error(name.span())),
        };
        for (span, table) in tables {
            check_table(table.as_table().ok_or_else(|| create_error(span))?, &list_valid_keys(table_name))?;
        }
    }
    Ok(())
}

fn check_table(table: &DeTable<'_>, valid_keys: &[&str]) -> Result<(), ParseError> {
    let unknown_keys = table.keys().filter(|key| !valid_keys.contains(&key.get_ref().as_ref()));
    let Some(key) = unknown_keys.min_by_key(|key| key.span().start) else { return Ok(()) };
    let word: &str = key.get_ref();
    let owners = TABLES.into_iter().filter(|table_name| list_valid_keys(table_name).contains(&word));
    let headers = owners.map(format_header).join(" or ");
    let message = match find_similar_word(word, valid_keys) {
        None if !headers.is_empty() => format!("the key {word} belongs in a {headers}"),
        _ => format!("the key {word} is unknown{}", suggest_word(word, valid_keys)),
    };
    Err((key.span(), message))
}

/// Returns the position of the value at `path`, or of its closest ancestor.
pub fn find_span(document: &DeTable<'_>, path: &[&str]) -> Range<usize> {
    let Some((key, value)) = path.first().and_then(|&name| document.get_key_value(name)) else { return 0..0 };
    value
        .get_ref()
        .as_table()
        .map(|table| find_span(table, &path[1..]))
        .filter(|span| !span.is_empty())
        .unwrap_or(key.span())
}
