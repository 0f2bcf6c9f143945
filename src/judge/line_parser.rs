//! Parses a job's output lines, by the rules file's patterns or in the fixed format.

use std::collections::HashMap;

use regex::Captures;

use crate::rules_file::{CAPTURE_GROUPS, GuildFact, LineAction, LineOptions, LineRule, Rules, Scope, resolve_action};

/// The prefix of the fixed format, as in `gildia: enter boat instance=2`.
pub const FIXED_FORMAT_PREFIX: &str = "gildia:";

/// The values of capture groups, by name.
type Values = HashMap<&'static str, String>;

/// An event parsed from an output line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub kind: StatementKind,
    /// The rank that it is about, which need not have printed it.
    pub subject: u32,
    pub options: LineOptions,
}

/// The type and payload of a [`Statement`]. The indexes are into the rules' resources and agreements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StatementKind {
    Request {
        resource_index: usize,
    },
    Enter {
        resource_index: usize,
        instance: Option<String>,
        units: Option<u32>,
        class: Option<String>,
    },
    Leave {
        resource_index: usize,
        instance: Option<String>,
    },
    Decide {
        agreement_index: usize,
        instance: Option<String>,
        value: String,
    },
    /// A guild fact, with its partner's rank or its house number.
    Fact(GuildFact, Option<u32>),
}

/// One rule's reading of a line.
struct LineMatch {
    action: LineAction,
    options: LineOptions,
    subject: u32,
    values: Values,
}

struct OpenVisit {
    resource_index: usize,
    instance: Option<String>,
    /// The number of lines before its enter line.
    line_index: u64,
}

/// What the lines so far have said about one rank.
#[derive(Default)]
struct RankState {
    /// The last value of each capture group.
    values_by_scope: HashMap<Scope, Values>,
    open_visits: Vec<OpenVisit>,
}

/// A stateful parser, which takes the lines in output order.
pub struct LineParser<'a> {
    rules: &'a Rules,
    ranks: Vec<RankState>,
    line_count: u64,
    /// The number of matched lines, indexed by line rule.
    pub match_counts: Vec<u64>,
}

impl<'a> LineParser<'a> {
    pub fn new(rules: &'a Rules, rank_count: u32) -> Self {
        let ranks = (0..rank_count).map(|_| RankState::default()).collect();
        Self { rules, ranks, line_count: 0, match_counts: vec![0; rules.line_rules.len()] }
    }

    /// Applies each rule that matches the `text` that `rank` printed, if `is_applied` accepts its index. `None` stands
    /// for the fixed format. Fails if a fixed-format line or a captured value is invalid.
    pub fn parse_line(
        &mut self,
        text: &str,
        rank: u32,
        is_applied: impl Fn(Option<usize>) -> bool,
    ) -> Result<Vec<Statement>, String> {
        self.line_count += 1;
        let mut matches = Vec::new();
        let rules = self.rules.line_rules.iter().enumerate();
        for (index, rule) in rules.filter(|&(index, rule)| rule.applies_to(rank) && is_applied(Some(index))) {
            let Some(captures) = rule.pattern.captures(text) else { continue };
            self.match_counts[index] += 1;
            matches.push(self.apply_rule(rule, &captures, rank)?);
        }
        if let Some((_, text)) = text.split_once(FIXED_FORMAT_PREFIX).filter(|_| matches.is_empty() && is_applied(None))
        {
            matches.push(self.parse_fixed_format(text, rank)?);
        }
        // All captures are stored before any statement is built, so the result is independent of rule order.
        let mut statements = Vec::new();
        for line_match in &matches {
            let is_only_action = matches.iter().filter(|other| other.action == line_match.action).count() == 1;
            let LineMatch { subject, options, .. } = *line_match;
            let kinds = self.ranks[subject as usize].build_statements(line_match, self.line_count, is_only_action)?;
            statements.extend(kinds.into_iter().map(|kind| Statement { kind, subject, options }));
        }
        Ok(statements)
    }

    fn apply_rule(&mut self, rule: &LineRule, captures: &Captures<'_>, rank: u32) -> Result<LineMatch, String> {
        let get_variable = |name: &str| match (captures.name(name), name) {
            (Some(group), _) => group
                .as_str()
                .parse()
                .map_err(|_| format!("its {name} is \"{}\", which is not an integer", group.as_str())),
            (None, "rank") => Ok(rank.into()),
            (None, "size") => Ok(self.ranks.len() as i64),
            (None, _) => Err(format!("it has no {name}")),
        };
        let mut computed_values = Values::from_iter(rule.class.clone().map(|class| ("class", class)));
        for (group, expression) in &rule.expressions {
            computed_values.insert(group, expression.evaluate(&get_variable)?.to_string());
        }
        let groups = CAPTURE_GROUPS.into_iter().filter(|group| !computed_values.contains_key(group));
        let mut values: Values =
            groups.filter_map(|group| Some((group, captures.name(group)?.as_str().into()))).collect();
        let subject =
            self.parse_subject(computed_values.remove("rank").or(values.remove("rank")), rank, rule.action)?;
        self.store_values(subject, rule.action, &values);
        // A writer's `units = 5` must not reach the same rank's next visit as a reader.
        if matches!(rule.action, LineAction::StoreCaptures(_) | LineAction::Request(_)) {
            self.store_values(subject, rule.action, &computed_values);
        }
        values.extend(computed_values);
        Ok(LineMatch { action: rule.action, options: rule.options, subject, values })
    }

    fn parse_fixed_format(&mut self, text: &str, rank: u32) -> Result<LineMatch, String> {
        let mut tokens = text.split_whitespace();
        let action = match tokens.next().unwrap_or_default() {
            key @ ("request" | "enter" | "leave" | "decide") => {
                resolve_action(key, tokens.next().unwrap_or_default(), &self.rules.constraints)?
            }
            fact if fact.parse::<GuildFact>().is_ok() => resolve_action("fact", fact, &self.rules.constraints)?,
            keyword => {
                return Err(format!("\"{keyword}\" is not request, enter, leave, decide or a fact of the guild"));
            }
        };
        let parse_group = |token: &str| {
            let (key, value) = token.split_once('=').unwrap_or_default();
            let group = CAPTURE_GROUPS.into_iter().find(|&group| group == key);
            group
                .map(|group| (group, value.into()))
                .ok_or(format!("\"{token}\" is not one of {}=…", CAPTURE_GROUPS.join("=…, ")))
        };
        let mut values: Values = tokens.map(parse_group).collect::<Result<_, _>>()?;
        let subject = self.parse_subject(values.remove("rank"), rank, action)?;
        // A fixed-format line is self-contained, so it inherits no captured values.
        self.ranks[subject as usize].values_by_scope.retain(|&scope, _| Some(scope) != action.get_scope());
        self.store_values(subject, action, &values);
        Ok(LineMatch { action, options: LineOptions::default(), subject, values })
    }

    fn parse_subject(&self, text: Option<String>, printing_rank: u32, action: LineAction) -> Result<u32, String> {
        let Some(text) = text else { return Ok(printing_rank) };
        match text.parse() {
            Ok(rank) if rank != printing_rank && matches!(action, LineAction::Fact(_)) => {
                Err(format!("it is about rank {rank}, but a fact of the guild must be printed by its thief"))
            }
            Ok(rank) if (rank as usize) < self.ranks.len() => Ok(rank),
            _ => Err(format!("its rank is \"{text}\", but the ranks are 0 to {}", self.ranks.len() - 1)),
        }
    }

    /// Stores `values` in the scope of `action`, so that one resource's captures do not affect another resource.
    fn store_values(&mut self, rank: u32, action: LineAction, values: &Values) {
        let constraints = &self.rules.constraints;
        for (&group, value) in values {
            let own_scope = action.get_scope().filter(|_| group != "partner" && group != "house");
            let resources = (0..constraints.resources.len()).map(Scope::Resource);
            let scopes = resources.chain((0..constraints.agreements.len()).map(Scope::Agreement)).chain([Scope::Guild]);
            for scope in scopes.filter(|&scope| own_scope.is_none_or(|own_scope| own_scope == scope)) {
                self.ranks[rank as usize].values_by_scope.entry(scope).or_default().insert(group, value.clone());
            }
        }
    }
}

impl RankState {
    fn build_statements(
        &mut self,
        line_match: &LineMatch,
        line_index: u64,
        is_only_action: bool,
    ) -> Result<Vec<StatementKind>, String> {
        let stored_values = line_match.action.get_scope().and_then(|scope| self.values_by_scope.get(&scope));
        let get_value = |group: &str| line_match.values.get(group).or_else(|| stored_values?.get(group)).cloned();
        let require_value = |group: &str| get_value(group).ok_or(format!("no {group} has been captured yet"));
        let parse_number = |group: &str, text: String| {
            text.parse::<u32>().map_err(|_| format!("its {group} is \"{text}\", which is not a non-negative integer"))
        };
        let instance = get_value("instance");
        Ok(vec![match line_match.action {
            LineAction::StoreCaptures(_) => return Ok(Vec::new()),
            LineAction::Request(resource_index) => StatementKind::Request { resource_index },
            LineAction::Enter(resource_index) => {
                let (units, class) =
                    (get_value("units").map(|text| parse_number("units", text)).transpose()?, get_value("class"));
                self.open_visits.push(OpenVisit { resource_index, instance: instance.clone(), line_index });
                StatementKind::Enter { resource_index, instance, units, class }
            }
            LineAction::Leave(resource_index) => {
                let has_instance = line_match.values.contains_key("instance");
                let instances = self.close_visits(resource_index, instance, has_instance, is_only_action);
                return Ok(instances
                    .into_iter()
                    .map(|instance| StatementKind::Leave { resource_index, instance })
                    .collect());
            }
            LineAction::Decide(agreement_index) => {
                StatementKind::Decide { agreement_index, instance, value: require_value("value")? }
            }
            LineAction::Fact(fact) => {
                let argument = fact.get_required_group().map(|group| parse_number(group, require_value(group)?));
                StatementKind::Fact(fact, argument.transpose()?)
            }
        }])
    }

    /// Returns the instances that a leave line ends. `has_instance` is whether the line itself names `instance`.
    fn close_visits(
        &mut self,
        resource_index: usize,
        instance: Option<String>,
        has_instance: bool,
        is_only_action: bool,
    ) -> Vec<Option<String>> {
        // A stored `instance` may belong to the rank's next request instead of its open visit.
        let is_of_resource = |visit: &OpenVisit| visit.resource_index == resource_index;
        let matching_index =
            self.open_visits.iter().position(|visit| is_of_resource(visit) && visit.instance == instance);
        let oldest_index = self.open_visits.iter().position(|visit| is_of_resource(visit) && !has_instance);
        let Some(visit) = matching_index.or(oldest_index).map(|index| self.open_visits.remove(index)) else {
            return vec![instance];
        };
        // One line can enter several instances, such as two forks. A line that names none leaves them all.
        let is_sibling = |other: &mut OpenVisit| {
            is_of_resource(other) && other.line_index == visit.line_index && !has_instance && is_only_action
        };
        let mut instances: Vec<_> =
            self.open_visits.extract_if(.., is_sibling).map(|sibling| sibling.instance).collect();
        instances.insert(0, visit.instance);
        instances
    }
}

impl StatementKind {
    /// Whether the statement releases a resource. Programs often print such a line after sending the release messages.
    pub fn is_release(&self) -> bool {
        use GuildFact::{HouseLeave, HouseReopen, OfficeLeave};
        matches!(self, Self::Leave { .. } | Self::Fact(OfficeLeave | HouseLeave | HouseReopen, _))
    }

    /// Returns the resource index of an entry or a leave.
    pub fn get_resource_index(&self) -> Option<usize> {
        match *self {
            Self::Enter { resource_index, .. } | Self::Leave { resource_index, .. } => Some(resource_index),
            Self::Request { .. } | Self::Decide { .. } | Self::Fact(..) => None,
        }
    }
}
