//! Parses the rules file: the constraints on a run, and patterns for a program's output lines.

mod constraints;
mod expression;
mod keys;
mod line_rule;

use std::{collections::BTreeMap, fs, ops::Range, path::Path};

use indexmap::IndexMap;
use serde::{Deserialize, de::DeserializeOwned};
use toml::{Spanned, de::DeTable};

use self::line_rule::LineTable;
pub use self::line_rule::{CAPTURE_GROUPS, GuildFact, LineAction, LineOptions, LineRule, Scope, resolve_action};
use crate::guild::{Constraints, InputError, Label, escape_control_characters};

/// A validated rules file.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The constraints that a run must satisfy.
    pub constraints: Constraints,
    /// The rules that map output lines to actions.
    pub line_rules: Vec<LineRule>,
    pub tag_names: BTreeMap<i32, String>,
    /// Whether each pattern has matched in some run, so that one with no match in another run is not mistyped.
    pub has_verified_patterns: bool,
    /// The path of the file that has `line_rules`, for messages.
    file_name: String,
}

/// The tables that describe a program, and set no limit.
#[derive(Deserialize)]
struct ProgramTables {
    #[serde(default)]
    line: Vec<LineTable>,
    #[serde(default)]
    tags: IndexMap<Spanned<String>, Label>,
}

/// The byte range of an error in the rules file, and its message.
type ParseError = (Range<usize>, String);

impl Rules {
    /// Reads and validates a rules file. An error includes `path` and the line number.
    pub fn from_path(path: &Path) -> Result<Self, InputError> {
        parse_file(path, |text, document| {
            keys::check_keys(document, |_| true)?;
            let mut rules = Self { constraints: constraints::parse_constraints(text, document)?, ..Self::default() };
            rules.parse_program_tables(text, path)?;
            Ok(rules)
        })
    }

    /// Takes the `[[line]]` and `[tags]` tables from `path`, if it has any. Its other tables are ignored.
    pub fn replace_lines(&mut self, path: &Path) -> Result<(), InputError> {
        parse_file(path, |text, document| {
            keys::check_keys(document, |table_name| matches!(table_name, "line" | "tags"))?;
            self.parse_program_tables(text, path)
        })
    }

    pub fn check_rank_count(&self, rank_count: u32) -> Result<(), InputError> {
        if self.constraints.guild.is_some() && rank_count < 2 {
            return Err(InputError("-n is 1, but the rules have a [guild], which needs at least 2 ranks".into()));
        }
        Ok(())
    }

    /// Returns these rules without the `min_peak` of each resource whose index `is_kept` rejects.
    pub fn filter_min_peaks(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let mut rules = self.clone();
        for (index, resource) in rules.constraints.resources.iter_mut().enumerate() {
            resource.requirements.min_peak.take_if(|_| !is_kept(index));
        }
        rules
    }

    /// Describes each line rule whose element of `match_counts` is 0, and whose action satisfies `is_included`.
    pub fn describe_unmatched_rules(
        &self,
        match_counts: &[u64],
        is_included: impl Fn(LineAction) -> bool,
    ) -> Vec<String> {
        if self.has_verified_patterns {
            return Vec::new();
        }
        let rules =
            self.line_rules.iter().zip(match_counts).filter(|(rule, count)| **count == 0 && is_included(rule.action));
        let texts = rules.map(|(rule, _)| {
            format!("{}:{}: the pattern '{}' never matched", self.file_name, rule.line_number, rule.pattern)
        });
        texts.map(|text| escape_control_characters(&text)).collect()
    }

    pub fn with_verified_patterns(&self, has_verified_patterns: bool) -> Self {
        Self { has_verified_patterns, ..self.clone() }
    }

    pub fn has_action(&self, action: LineAction) -> bool {
        self.line_rules.iter().any(|rule| rule.action == action)
    }

    fn parse_program_tables(&mut self, text: &str, path: &Path) -> Result<(), ParseError> {
        let tables: ProgramTables = deserialize_text(text)?;
        if !tables.tags.is_empty() {
            let parse_tag = |(tag, Label(name)): (Spanned<String>, Label)| match tag.get_ref().parse() {
                Ok(number) => Ok((number, escape_control_characters(&name))),
                Err(_) => Err((tag.span(), format!("the tag {} is no integer: write 1 = \"REQUEST\"", tag.get_ref()))),
            };
            self.tag_names = tables.tags.into_iter().map(parse_tag).collect::<Result<_, _>>()?;
        }
        if tables.line.is_empty() {
            return Ok(());
        }
        let convert_table =
            |table: &LineTable| table.to_rule(&self.constraints, compute_line_number(text, table.r#match.span()));
        self.line_rules = tables.line.iter().map(convert_table).collect::<Result<_, _>>()?;
        self.file_name = path.to_string_lossy().into();
        for (rule, table) in self.line_rules.iter().zip(&tables.line) {
            self.check_related_lines(rule.action).map_err(|message| (table.r#match.span(), message))?;
        }
        for rule in &self.line_rules {
            if let LineAction::Request(index) = rule.action {
                self.constraints.resources[index].requirements.served.get_or_insert(true);
            }
        }
        Ok(())
    }

    /// Requires the rules and groups without which `action` has no meaning.
    fn check_related_lines(&self, action: LineAction) -> Result<(), String> {
        let require_group =
            |subject: &str, group: &str| match self.line_rules.iter().any(|rule| rule.defines_group(group)) {
                true => Ok(()),
                false => Err(format!("{subject} needs a {group}, but no pattern has a group (?<{group}>…)")),
            };
        match action {
            LineAction::Leave(index) if !self.has_action(LineAction::Enter(index)) => {
                let name = &self.constraints.resources[index].name;
                Err(format!("a [[line]] leaves {name}, but none has enter = \"{name}\""))
            }
            LineAction::Decide(_) => require_group("decide", "value"),
            LineAction::Fact(fact) => {
                let mut facts = <GuildFact as strum::VariantArray>::VARIANTS.iter();
                match facts.find(|&&fact| fact != GuildFact::HouseReopen && !self.has_action(LineAction::Fact(fact))) {
                    Some(fact) => Err(format!(
                        "no [[line]] has fact = \"{fact}\". To check only the office or the houses, declare a [resource]"
                    )),
                    None => fact.get_required_group().map_or(Ok(()), |group| require_group(&fact.to_string(), group)),
                }
            }
            _ => Ok(()),
        }
    }
}

fn parse_file<T>(
    path: &Path,
    parse: impl FnOnce(&str, &DeTable<'_>) -> Result<T, ParseError>,
) -> Result<T, InputError> {
    let text =
        fs::read_to_string(path).map_err(|error| InputError(format!("cannot read {}: {error}", path.display())))?;
    let result = DeTable::parse(&text).map_err(convert_error).and_then(|document| parse(&text, document.get_ref()));
    result.map_err(|(span, message)| {
        InputError(format!("{}:{}: {message}", path.display(), compute_line_number(&text, span)))
    })
}

fn deserialize_text<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    toml::from_str(text).map_err(convert_error)
}

fn convert_error(error: toml::de::Error) -> ParseError {
    (error.span().unwrap_or(0..0), error.message().into())
}

fn compute_line_number(text: &str, span: Range<usize>) -> usize {
    1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
}
