//! Selects the stream from which each rule reads. A program may write one line both to the terminal and to a log file,
//! and it must count once.

use foldhash::{HashMap, HashSet};

use super::line_parser::FIXED_FORMAT_PREFIX;
use super::lines::Line;
use crate::rules_file::Rules;

/// A rule is identified by its index, and the fixed format by `None`.
#[derive(Default)]
pub struct LineSources {
    /// For each rule that matches no standard stream, the first file of each rank that it matches.
    files: HashMap<(Option<usize>, u32), u8>,
}

impl LineSources {
    pub fn new(rules: &Rules, lines: &[Line]) -> Self {
        let mut sources = Self::default();
        if !lines.iter().any(Line::is_from_file) {
            return sources;
        }
        for rule_index in (0..rules.line_rules.len()).map(Some).chain([None]) {
            let is_match = |line: &&Line| match rule_index {
                Some(index) => {
                    let rule = &rules.line_rules[index];
                    rule.applies_to(line.thread.rank) && rule.pattern.is_match(&line.text)
                }
                None => line.text.contains(FIXED_FORMAT_PREFIX),
            };
            if lines.iter().filter(|line| !line.is_from_file()).find(is_match).is_some() {
                continue;
            }
            let mut ranks = HashSet::default();
            for line in lines.iter().filter(|line| line.is_from_file()) {
                if !ranks.contains(&line.thread.rank) && is_match(&line) {
                    ranks.insert(line.thread.rank);
                    sources.files.insert((rule_index, line.thread.rank), line.stream);
                }
            }
        }
        sources
    }

    pub fn is_applied(&self, rule_index: Option<usize>, line: &Line) -> bool {
        !line.is_from_file() || self.files.get(&(rule_index, line.thread.rank)) == Some(&line.stream)
    }
}
