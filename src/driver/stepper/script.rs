//! The script format: a `guild` line with the parameters, followed by one transition per line.

use std::str::FromStr;

use strum::VariantArray;

use super::{Stepper, THIEF_LIMIT};
use crate::driver::Observers;
use crate::guild::{
    Assign, FailureModel, FailureScope, Fault, InputError, Scenario, Sizes, Times, escape_control_characters,
    format_time, parse_time,
};

const GUILD_SYNTAX: &str = "`guild Z=3 P=2 D=1 N=2`, and optionally `protocol=`, `assign=`, `fault=`, `house-lock=`, `channels=`, `max-drops=`, `max-crashes=`, `failure-scope=` and times such as `rest-time=`";

/// A parsed script. Its transitions depend on the state, so they are parsed only when applied.
#[derive(Clone, Debug)]
pub struct Script {
    /// The scenario. The caller must validate it against the protocol.
    pub scenario: Scenario,
    /// The `assign=` value. If `None`, the protocol's default policy applies.
    pub assign: Option<Assign>,
    /// The line number of the `guild` line.
    pub guild_line_number: usize,
    /// The line number and text of each transition.
    transition_lines: Vec<(usize, String)>,
}

impl Script {
    /// Formats the `guild` line of a scenario.
    pub(crate) fn format_guild_line(Scenario { protocol, house_lock, charter, times, .. }: &Scenario) -> String {
        let Sizes { thieves: thief_count, desks: desk_count, houses: house_count } = charter.sizes;
        let robbery_count_text = charter.robberies.map_or("forever".into(), |count| count.to_string());
        let fault_text = charter.fault.map(|fault| format!(" fault={fault}")).unwrap_or_default();
        let assign = charter.assign;
        let sizes_text = format!("Z={thief_count} P={desk_count} D={house_count} N={robbery_count_text}");
        let mut line = format!("guild {sizes_text} protocol={protocol} assign={assign}{fault_text}");
        line.extend(house_lock.iter().map(|name| format!(" house-lock={name}")));
        if charter.failures.is_enabled() {
            let FailureModel { channels, scope, max_drops, max_crashes } = charter.failures;
            line +=
                &format!(" channels={channels} max-drops={max_drops} max-crashes={max_crashes} failure-scope={scope}");
        }
        let default_settings = format_times(&Scenario::default().times);
        line.extend(format_times(times).into_iter().filter(|setting| !default_settings.contains(setting)));
        line
    }

    /// Applies the transitions to `stepper`, which must be new and use this scenario. Stops at the first error.
    pub fn apply_transitions(&self, stepper: &mut Stepper, observers: &mut Observers<'_>) -> Result<(), InputError> {
        self.for_each_transition(|text| stepper.apply_transition(&stepper.parse_transition(text)?, observers))
    }

    /// Calls `handle_line` with the text of each transition. Stops at the first error and prefixes its line number.
    pub(crate) fn for_each_transition(
        &self,
        mut handle_line: impl FnMut(&str) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        self.transition_lines
            .iter()
            .try_for_each(|(line_number, line)| handle_line(line).map_err(|error| add_line_number(*line_number, error)))
    }
}

impl FromStr for Script {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let mut lines = Vec::new();
        for (line_number, line) in
            (1..).zip(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").split(['\n', '\r']))
        {
            let content = line.split('#').next().unwrap_or_default().trim();
            if content.contains(char::REPLACEMENT_CHARACTER) {
                return Err(add_line_number(line_number, InputError("invalid UTF-8: save the script as UTF-8".into())));
            }
            if !content.is_empty() {
                lines.push((line_number, content.to_string()));
            }
        }
        let Some(((line_number, guild_line), transition_lines)) = lines.split_first() else {
            return Err(InputError(format!("the script is empty: begin it with {GUILD_SYNTAX}")));
        };
        let scenario = parse_guild(guild_line).map_err(|error| add_line_number(*line_number, error))?;
        let assign = guild_line.contains("assign=").then_some(scenario.charter.assign);
        Ok(Self { scenario, assign, guild_line_number: *line_number, transition_lines: transition_lines.to_vec() })
    }
}

fn format_times(times: &Times) -> [String; 4] {
    [
        format!(" paperwork-time={}", times.paperwork),
        format!(" robbery-time={}", times.robbery),
        format!(" rest-time={}", times.rest),
        format!(" quarantine-time={}", format_time(times.quarantine)),
    ]
}

fn add_line_number(line_number: usize, error: InputError) -> InputError {
    InputError(format!("line {line_number}: {error}"))
}

fn parse_guild(line: &str) -> Result<Scenario, InputError> {
    let tokens: Vec<&str> = line.split_whitespace().collect();
    let has_key = |key: &&str| tokens.iter().any(|token| token.starts_with(key));
    if tokens[0] != "guild" || !["Z=", "P=", "D=", "N="].iter().all(has_key) {
        return Err(InputError(format!("the first line must be a `guild` line: write {GUILD_SYNTAX}")));
    }
    let mut scenario = Scenario { latency: None, ..Scenario::default() };
    if has_key(&"house-lock=") {
        scenario.charter.failures.scope = FailureScope::Lock;
    }
    for token in &tokens[1..] {
        if apply_setting(&mut scenario, token).is_none() {
            return Err(InputError(format!(
                "invalid setting `{}`: write {GUILD_SYNTAX}",
                escape_control_characters(token)
            )));
        }
    }
    scenario.validate()?;
    let thief_count = scenario.charter.sizes.thieves;
    if thief_count > THIEF_LIMIT {
        return Err(InputError(format!("Z is {thief_count}, but a script supports at most {THIEF_LIMIT} thieves")));
    }
    Ok(scenario)
}

/// Applies a `key=value` token to `scenario`. Returns `None` if `token` is invalid.
fn apply_setting(scenario: &mut Scenario, token: &str) -> Option<()> {
    let charter = &mut scenario.charter;
    match token.split_once('=')? {
        ("Z", count) => charter.sizes.thieves = count.parse().ok()?,
        ("P", count) => charter.sizes.desks = count.parse().ok()?,
        ("D", count) => charter.sizes.houses = count.parse().ok()?,
        ("N", "forever") => charter.robberies = None,
        ("N", count) => charter.robberies = Some(count.parse().ok()?),
        ("protocol", name) => scenario.protocol = escape_control_characters(name),
        ("house-lock", name) => scenario.house_lock = Some(escape_control_characters(name)),
        ("channels", order) => charter.failures.channels = order.parse().ok()?,
        ("max-drops", count) => charter.failures.max_drops = count.parse().ok()?,
        ("max-crashes", count) => charter.failures.max_crashes = count.parse().ok()?,
        ("failure-scope", scope) => charter.failures.scope = scope.parse().ok()?,
        ("paperwork-time", time) => scenario.times.paperwork = time.parse().ok()?,
        ("robbery-time", time) => scenario.times.robbery = time.parse().ok()?,
        ("rest-time", time) => scenario.times.rest = time.parse().ok()?,
        ("quarantine-time", time) => scenario.times.quarantine = parse_time(time).ok()?,
        ("assign", "rotate") => charter.assign = Assign::Rotate,
        ("assign", "random") => charter.assign = Assign::Random,
        ("assign", "free") => charter.assign = Assign::Free,
        ("fault", name) => charter.fault = Some(*Fault::VARIANTS.iter().find(|fault| fault.to_string() == name)?),
        _ => return None,
    }
    Some(())
}
