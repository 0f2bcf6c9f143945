//! Derives patterns, and a rules file to edit, from a program's own lines.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;

use super::Evaluation;
use super::lines::{assemble_lines, quote_line};
use super::protocol::{EventKind, MessageLabel};
use crate::guild::{escape_control_characters, format_count};

const MAX_COUNTED_PATTERNS: usize = 1000;
const MAX_LISTED_PATTERNS: usize = 25;
const MAX_PATTERN_CHARACTERS: usize = 160;
const MAX_LISTED_TAGS: usize = 16;

const TEMPLATE_HEADER: &str = "\
# Give each line that matters one action: request, enter or leave. Delete the others.
# A number that matters is a group: (?<instance>\\d+) for which one, or (?<units>\\d+) for how many.

[resource.section]
capacity = 1
# min_peak = 1       # some run has so many inside at once
# order = \"causal\"   # no request overtakes one that its rank has received
";

/// The lines that differ only in their numbers.
pub struct LinePattern {
    pub pattern: String,
    pub count: u64,
    example: String,
}

/// Returns the most common patterns, in the order of their first lines.
pub fn list_line_patterns(evaluation: &Evaluation) -> Vec<LinePattern> {
    let number = Regex::new("[0-9]+").expect("the pattern is valid");
    // Programs indent their lines by rank, and pad their numbers.
    let padding = Regex::new(r"\s{2,}|\t").expect("the pattern is valid");
    let mut patterns = IndexMap::<String, (u64, String, bool)>::new();
    for line in assemble_lines(&evaluation.recording.events) {
        let text: String = line.text.trim().chars().take(MAX_PATTERN_CHARACTERS).collect();
        // A literal string of TOML cannot hold an apostrophe, and a dot matches one.
        let pattern = number.split(&text).map(regex::escape).join(r"\d+").replace('\'', ".");
        let pattern = padding.replace_all(&pattern, r"\s+").replace(r"\#", "#").replace(r"\-", "-");
        if patterns.len() < MAX_COUNTED_PATTERNS || patterns.contains_key(&pattern) {
            let is_from_file = line.is_from_file();
            let (count, _, is_only_in_files) = patterns.entry(pattern).or_insert((0, line.text, true));
            *count += 1;
            *is_only_in_files &= is_from_file;
        }
    }
    // A data file must not displace the terminal's lines.
    let by_count = (0..patterns.len()).sorted_by_key(|&index| (patterns[index].2, Reverse(patterns[index].0)));
    let convert_pattern = |index: usize| {
        let (pattern, (count, example, _)) = patterns.get_index(index).expect("the index is valid");
        let pattern = escape_control_characters(pattern);
        // "enters" must not also match "enters the queue".
        let count_matches = |regex: Regex| patterns.values().filter(|(_, other, _)| regex.is_match(other)).count();
        let is_ambiguous =
            Regex::new(&pattern).map_or(0, count_matches) > 1 && example.chars().count() < MAX_PATTERN_CHARACTERS;
        let pattern = if is_ambiguous { format!(r"^\s*{pattern}$") } else { pattern };
        LinePattern { pattern, count: *count, example: quote_line(example) }
    };
    by_count.take(MAX_LISTED_PATTERNS).sorted().map(convert_pattern).collect()
}

/// Returns a valid rules file that has each of `patterns`, with no action yet.
pub fn create_rules_template(evaluation: &Evaluation, patterns: &[LinePattern]) -> String {
    let mut text = String::from(TEMPLATE_HEADER);
    for LinePattern { pattern, count, example } in patterns {
        let count = format_count(*count, "time", "times");
        text += &format!("\n[[line]]   # {count}, as in: {example}\nmatch = '{pattern}'\n# enter = \"section\"\n");
    }
    let get_tag = |kind: &EventKind| match *kind {
        EventKind::Send { label: MessageLabel::Tag { tag }, .. } => Some(tag),
        _ => None,
    };
    let tags: BTreeSet<i32> = evaluation.recording.events.iter().filter_map(|event| get_tag(&event.kind)).collect();
    if !tags.is_empty() {
        text += "\n[tags]   # names for reports\n";
        text.extend(tags.iter().take(MAX_LISTED_TAGS).map(|tag| format!("{tag} = \"tag {tag}\"\n")));
    }
    text
}
