//! Spelling suggestions for unknown event names and keys.

use super::{Doubt, Location};
use crate::guild::{Constraints, Rule, escape_control_characters};

const ENTER_SYNONYMS: &[&str] = &["enter", "entry", "entered", "in"];
const LEAVE_SYNONYMS: &[&str] = &["leave", "left", "exit", "exited", "out"];

/// For each verdict-relevant event: its name, its noun, and the verbs that may precede or follow the noun.
const V1_SPELLINGS: [(&str, &str, &[&str]); 11] = [
    ("send", "", &["send", "sent"]),
    ("recv", "", &["recv", "rcv", "receive", "received"]),
    ("paired", "", &["paired", "pair"]),
    ("office_enter", "office", ENTER_SYNONYMS),
    ("office_leave", "office", LEAVE_SYNONYMS),
    ("house_enter", "house", ENTER_SYNONYMS),
    ("house_leave", "house", LEAVE_SYNONYMS),
    ("house_reopen", "house", &["reopen", "reopened", "open", "opened"]),
    ("house_reopen", "", &["reopen", "reopened"]),
    ("end", "", &["end"]),
    ("gildia_verdict", "gildia", &["verdict"]),
];

/// The spellings of version 2 events. They take precedence, so "reopened" matches `reopen`, not `house_reopen`.
const V2_SPELLINGS: [(&str, &str, &[&str]); 8] = [
    ("enter", "", &["enter", "entry", "entered", "acquire"]),
    ("leave", "", &["leave", "left", "exit", "exited", "release"]),
    ("reopen", "", &["reopen", "reopened"]),
    ("enter", "resource", ENTER_SYNONYMS),
    ("leave", "resource", LEAVE_SYNONYMS),
    ("reopen", "resource", &["reopen", "reopened", "open", "opened"]),
    ("cut", "", &["cut"]),
    ("gildia_doubt", "gildia", &["doubt"]),
];

const V3_SPELLINGS: [(&str, &str, &[&str]); 2] =
    [("request", "", &["request", "requested"]), ("decide", "", &["decide", "decided", "decision"])];

/// The affixes that are ignored when keys are compared.
const KEY_PREFIXES: [&str; 4] = ["", "n", "num", "is"];
const KEY_SUFFIXES: [&str; 14] =
    ["", "id", "name", "no", "count", "time", "ns", "us", "ms", "s", "sec", "seconds", "millis", "nanos"];

/// An unknown key that probably misspells an optional, verdict-relevant key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MisspelledKey {
    pub key: String,
    pub expected_key: &'static str,
    /// The index in `Constraints::resources` of the affected resource.
    pub resource_index: Option<u32>,
}

impl MisspelledKey {
    /// Finds the first of `keys` that is similar to `expected_key`, ignoring case, punctuation and time unit suffixes.
    pub fn find<'a>(
        keys: impl IntoIterator<Item = &'a str>,
        expected_key: &'static str,
        resource_index: Option<u32>,
    ) -> Option<Self> {
        let stem = normalize_word(expected_key.trim_end_matches("_ns"));
        let is_similar_key = |key: &&str| {
            let normalized_word = normalize_word(key);
            let without_prefix = KEY_PREFIXES.iter().filter_map(|prefix| normalized_word.strip_prefix(prefix));
            let mut stems = without_prefix
                .flat_map(|remainder| KEY_SUFFIXES.iter().filter_map(|suffix| remainder.strip_suffix(suffix)));
            stems.any(|candidate| is_similar(candidate, &stem))
        };
        keys.into_iter().find(is_similar_key).map(|key| Self { key: key.into(), expected_key, resource_index })
    }

    /// Creates the [`Doubt`] that reports this key at `first_location`.
    pub fn to_doubt(&self, constraints: &Constraints, first_location: &Location) -> Doubt {
        let resource_text =
            self.resource_index.map(|index| format!(" of {}", constraints.resources[index as usize].name));
        let expected = match (self.expected_key, self.resource_index) {
            ("cooldown_ns", None) => "\"cooldown_ns\" inside a resource".into(),
            (key, _) => format!("\"{key}\""),
        };
        let (key, resource_text) = (&self.key, resource_text.unwrap_or_default());
        let description = escape_control_characters(&format!(
            "the key \"{key}\"{resource_text} is unknown (first at {first_location}): it probably means {expected}"
        ));
        // Any other missing key only weakens a rule, so a detected violation remains valid.
        let may_cause_violation =
            matches!(self.expected_key, "instance" | "class" | "one_clock" | "tolerance_ns" | "reenter");
        let suppressed_rule = self.resource_index.map(Rule::Resource).filter(|_| may_cause_violation);
        Doubt { why: description, withholds: may_cause_violation && self.resource_index.is_none(), suppressed_rule }
    }
}

/// Suggests the event name within edit distance 1 of `word`, ignoring case, punctuation and word order.
pub fn suggest_event_name(word: &str, version: u64) -> Option<&'static str> {
    let normalized_word = normalize_word(word);
    let v2_spellings = if version > 1 { &V2_SPELLINGS[..] } else { &[] };
    let v3_spellings = if version > 2 { &V3_SPELLINGS[..] } else { &[] };
    let matching_spelling = v3_spellings.iter().chain(v2_spellings).chain(&V1_SPELLINGS).find(|(_, noun, verbs)| {
        verbs.iter().any(|verb| {
            is_similar(&normalized_word, &format!("{noun}{verb}"))
                || is_similar(&normalized_word, &format!("{verb}{noun}"))
        })
    });
    matching_spelling.map(|&(event_name, ..)| event_name)
}

fn normalize_word(word: &str) -> String {
    word.to_lowercase().chars().filter(|character| character.is_alphanumeric()).collect()
}

fn is_similar(normalized_word: &str, spelling: &str) -> bool {
    // Short spellings require an exact match, because edit distance 1 would give too many false positives.
    let max_distance = usize::from(spelling.len() > 4);
    normalized_word.chars().count().abs_diff(spelling.len()) <= max_distance
        && strsim::osa_distance(normalized_word, spelling) <= max_distance
}
