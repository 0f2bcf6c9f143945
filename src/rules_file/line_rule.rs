//! One `[[line]]` table: a pattern, and what a matching line means.

use regex::Regex;
use serde::Deserialize;
use toml::Spanned;

use super::{ParseError, expression::Expression, keys::suggest_word};
use crate::guild::{Constraints, Label, Rank, RankSet};

/// The capture groups that have a meaning.
pub const CAPTURE_GROUPS: [&str; 7] = ["instance", "units", "class", "value", "rank", "partner", "house"];

#[derive(Clone, Debug)]
pub struct LineRule {
    pub pattern: Regex,
    pub action: LineAction,
    pub options: LineOptions,
    /// The groups whose values are computed, and not captured.
    pub expressions: Vec<(&'static str, Expression)>,
    pub class: Option<String>,
    /// The ranks whose lines it reads. `None` means all.
    pub ranks: Option<RankSet>,
    /// The pattern's line number in the rules file.
    pub line_number: usize,
}

/// The keys that say when a line takes effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineOptions {
    /// Whether a leave event is ordered at its print call, instead of at the end of its thread's last work.
    /// `None` leaves open whether a receive is work.
    pub uses_print_time: Option<bool>,
    /// Whether a leave line only shows that the rank is outside. A visit then ends with its first work.
    pub is_optional: bool,
    /// The tag of a request's messages.
    pub request_tag: Option<i32>,
}

/// What a line is about. Each has its own stored captures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// An index into [`Constraints::resources`].
    Resource(usize),
    /// An index into [`Constraints::agreements`].
    Agreement(usize),
    Guild,
}

/// The action for a matching line. Each `usize` is an index, as in [`Scope`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineAction {
    /// Stores the captured values for one scope, or for all if `None`.
    StoreCaptures(Option<Scope>),
    Request(usize),
    Enter(usize),
    Leave(usize),
    Decide(usize),
    Fact(GuildFact),
}

impl LineAction {
    pub fn get_scope(self) -> Option<Scope> {
        match self {
            Self::StoreCaptures(scope) => scope,
            Self::Request(index) | Self::Enter(index) | Self::Leave(index) => Some(Scope::Resource(index)),
            Self::Decide(index) => Some(Scope::Agreement(index)),
            Self::Fact(_) => Some(Scope::Guild),
        }
    }
}

/// A fact of the guild, without its partner or house.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum GuildFact {
    Paired,
    OfficeEnter,
    OfficeLeave,
    HouseEnter,
    HouseLeave,
    HouseReopen,
}

impl GuildFact {
    /// Returns the capture group whose value this fact requires.
    pub fn get_required_group(self) -> Option<&'static str> {
        match self {
            Self::Paired => Some("partner"),
            Self::OfficeEnter | Self::OfficeLeave => None,
            Self::HouseEnter | Self::HouseLeave | Self::HouseReopen => Some("house"),
        }
    }
}

#[derive(Deserialize)]
pub struct LineTable {
    pub r#match: Spanned<String>,
    request: Option<Spanned<String>>,
    enter: Option<Spanned<String>>,
    leave: Option<Spanned<String>>,
    decide: Option<Spanned<String>>,
    fact: Option<Spanned<String>>,
    r#for: Option<Spanned<String>>,
    optional: Option<Spanned<bool>>,
    as_printed: Option<bool>,
    tag: Option<Spanned<i32>>,
    instance: Option<Spanned<Label>>,
    units: Option<Spanned<Label>>,
    value: Option<Spanned<Label>>,
    rank: Option<Spanned<Label>>,
    class: Option<Label>,
    ranks: Option<RankSet>,
}

impl LineRule {
    pub fn applies_to(&self, rank: u32) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.contains(Rank(rank)))
    }

    /// Whether a matching line gives `group` a value.
    pub fn defines_group(&self, group: &str) -> bool {
        self.pattern
            .capture_names()
            .flatten()
            .chain(self.expressions.iter().map(|(name, _)| *name))
            .any(|name| name == group)
    }
}

impl LineTable {
    pub fn to_rule(&self, constraints: &Constraints, line_number: usize) -> Result<LineRule, ParseError> {
        let (pattern, action) = (self.compile_pattern()?, self.parse_action(constraints)?);
        if let Some(optional) = self.optional.as_ref().filter(|_| !matches!(action, LineAction::Leave(_))) {
            return Err((optional.span(), "optional applies only to a [[line]] with leave".into()));
        }
        if let Some(tag) = self.tag.as_ref().filter(|_| !matches!(action, LineAction::Request(_))) {
            return Err((tag.span(), "tag applies only to a [[line]] with request".into()));
        }
        let expressions = self.parse_expressions(&pattern)?;
        let variables: Vec<&str> = expressions.iter().flat_map(|(_, expression)| expression.list_variables()).collect();
        let is_unused = |name: &&str| !CAPTURE_GROUPS.contains(name) && !variables.contains(name);
        if let Some(name) = pattern.capture_names().flatten().find(is_unused) {
            let message = format!("the group (?<{name}>…) is unknown{}", suggest_word(name, &CAPTURE_GROUPS));
            return Err((self.r#match.span(), message));
        }
        let options = LineOptions {
            uses_print_time: self.as_printed,
            is_optional: self.optional.as_ref().is_some_and(|optional| *optional.get_ref()),
            request_tag: self.tag.as_ref().map(|tag| *tag.get_ref()),
        };
        Ok(LineRule {
            pattern,
            action,
            options,
            expressions,
            class: self.class.clone().map(|label| label.0),
            ranks: self.ranks.clone(),
            line_number,
        })
    }

    fn compile_pattern(&self) -> Result<Regex, ParseError> {
        Regex::new(self.r#match.get_ref()).map_err(|error| {
            // The last line of the regex error is the message. The preceding lines show the pattern.
            let message = error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
            (self.r#match.span(), format!("match is not a valid regular expression: {message}"))
        })
    }

    fn parse_action(&self, constraints: &Constraints) -> Result<LineAction, ParseError> {
        let keys = [
            ("request", &self.request),
            ("enter", &self.enter),
            ("leave", &self.leave),
            ("decide", &self.decide),
            ("fact", &self.fact),
            ("for", &self.r#for),
        ];
        let mut actions = keys.into_iter().filter_map(|(key, name)| Some((key, name.as_ref()?)));
        let Some((key, name)) = actions.next() else { return Ok(LineAction::StoreCaptures(None)) };
        if let Some((other_key, _)) = actions.next() {
            let message =
                format!("a [[line]] takes one action, but this has {key} and {other_key}: write one for each");
            return Err((self.r#match.span(), message));
        }
        resolve_action(key, name.get_ref(), constraints).map_err(|message| (name.span(), message))
    }

    fn parse_expressions(&self, pattern: &Regex) -> Result<Vec<(&'static str, Expression)>, ParseError> {
        let variables: Vec<&str> = ["rank", "size"].into_iter().chain(pattern.capture_names().flatten()).collect();
        let mut expressions = Vec::new();
        for (key, text) in
            [("instance", &self.instance), ("units", &self.units), ("value", &self.value), ("rank", &self.rank)]
        {
            let Some(text) = text else { continue };
            let expression = Expression::parse(&text.get_ref().0)
                .map_err(|message| (text.span(), format!("{key} is not a valid expression: {message}")))?;
            if let Some(name) = expression.list_variables().into_iter().find(|name| !variables.contains(name)) {
                return Err((
                    text.span(),
                    format!("{key} uses {name}, which is unknown{}", suggest_word(name, &variables)),
                ));
            }
            expressions.push((key, expression));
        }
        // Any other class is plain text.
        let is_computed = |expression: &Expression| {
            let names = expression.list_variables();
            !names.is_empty() && names.iter().all(|name| variables.contains(name))
        };
        let class = self.class.as_ref().and_then(|label| Expression::parse(&label.0).ok()).filter(is_computed);
        expressions.extend(class.map(|expression| ("class", expression)));
        Ok(expressions)
    }
}

/// Returns the action that a `[[line]]` writes as `key = "name"`.
pub fn resolve_action(key: &str, name: &str, constraints: &Constraints) -> Result<LineAction, String> {
    let find_index = |table_name: &str, names: Vec<&str>| {
        let index = names.iter().position(|&candidate| candidate == name);
        index.ok_or_else(|| format!("there is no [{table_name}.{name}]{}", suggest_word(name, &names)))
    };
    let find_resource =
        || find_index("resource", constraints.resources.iter().map(|resource| &*resource.name).collect());
    let find_agreement = || find_index("agreement", constraints.agreements.keys().map(String::as_str).collect());
    match key {
        "request" => find_resource().map(LineAction::Request),
        "enter" => find_resource().map(LineAction::Enter),
        "leave" => find_resource().map(LineAction::Leave),
        "decide" => find_agreement().map(LineAction::Decide),
        "for" => {
            let scope = find_resource().map(Scope::Resource);
            let scope = scope.or_else(|message| find_agreement().map(Scope::Agreement).map_err(|_| message))?;
            Ok(LineAction::StoreCaptures(Some(scope)))
        }
        _ => match name.parse() {
            Ok(fact) if constraints.guild.is_some() => Ok(LineAction::Fact(fact)),
            Ok(_) => Err("a fact needs a [guild] table".into()),
            Err(_) => {
                let facts = <GuildFact as strum::VariantNames>::VARIANTS;
                Err(format!("\"{name}\" is not a fact of the guild{}", suggest_word(name, facts)))
            }
        },
    }
}
