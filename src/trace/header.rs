//! The first line of every trace file.

use std::ops::Range;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{field::Field, spelling::MisspelledKey};
use crate::guild::{
    Agreement, Constraints, GuildConstraints, Nanos, Rank, Requirements, Scenario, SharedResource, Sizes,
    format_rank_list, format_thief_list,
};

const GUILD_KEYS: [&str; 3] = ["desks", "houses", "quarantine_ns"];
const CLOCK_KEYS: [&str; 2] = ["one_clock", "tolerance_ns"];
const COOLDOWN_KEY: &str = "cooldown_ns";

/// The metadata of a trace's run.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    /// The format's version: 1, 2 or 3.
    pub version: u64,
    /// Z, the number of ranks.
    pub thief_count: u32,
    /// The constraints that the audit checks.
    pub constraints: Constraints,
    /// Whether all ranks' timestamps come from the same clock.
    pub has_shared_clock: bool,
    /// The amount by which a cooldown measured on the shared clock may be shorter than required.
    pub tolerance: Nanos,
    /// The timestamp at which the run began, if that is before its first event.
    pub time_origin: Option<Nanos>,
    /// The number of the first house: 0 or 1.
    pub first_house: u32,
    /// The identifier that distinguishes this run's files from those of other runs.
    pub run_id: Option<Value>,
    /// The whole scenario, if gildia wrote the trace.
    pub scenario: Option<Scenario>,
    /// Maps each resource name to its index in `constraints.resources`.
    resource_indexes: HashMap<String, u32>,
    pub(super) misspelled_keys: Vec<MisspelledKey>,
}

impl Header {
    /// The maximum `thief_count` of a readable trace. Each thief needs a vector clock with one entry per thief.
    pub const THIEF_LIMIT: u32 = 16_384;

    /// Creates the version 1 header of a run of `scenario` with the given `run_id`.
    pub(crate) fn with_run_id(scenario: &Scenario, run_id: u64) -> Self {
        let Sizes { thieves: thief_count, desks: desk_count, houses: house_count } = scenario.charter.sizes;
        let guild = GuildConstraints { desk_count, house_count, quarantine: scenario.times.quarantine };
        Self {
            version: 1,
            thief_count,
            constraints: Constraints { guild: Some(guild), ..Constraints::default() },
            has_shared_clock: false,
            tolerance: 0,
            time_origin: None,
            first_house: 0,
            run_id: Some(format!("{run_id:016x}").into()),
            scenario: Some(scenario.clone()),
            resource_indexes: HashMap::default(),
            misspelled_keys: Vec::new(),
        }
    }

    /// The version 3 header of a run whose ranks share a clock that starts at 0.
    pub(crate) fn with_shared_clock(
        thief_count: u32,
        constraints: &Constraints,
        tolerance: Nanos,
        run_id: &str,
    ) -> Self {
        Self {
            version: 3,
            thief_count,
            constraints: constraints.clone(),
            has_shared_clock: true,
            tolerance,
            time_origin: Some(0),
            first_house: 0,
            run_id: Some(run_id.into()),
            scenario: None,
            resource_indexes: index_resources(constraints),
            misspelled_keys: Vec::new(),
        }
    }

    /// Creates the header of a deterministic run, whose run id is derived from `scenario`.
    pub fn repeatable(scenario: &Scenario) -> Self {
        let mut checksum = flate2::Crc::new();
        checksum.update(json!(scenario).to_string().as_bytes());
        Self::with_run_id(scenario, scenario.seed.rotate_left(32) ^ u64::from(checksum.sum()))
    }

    /// Iterates over the ranks in ascending order.
    pub(crate) fn iter_ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.thief_count).map(Rank)
    }

    /// Returns Z, P and D, or `None` if the constraints declare no guild.
    pub(crate) fn get_sizes(&self) -> Option<Sizes> {
        self.constraints.guild.map(|guild| Sizes {
            thieves: self.thief_count,
            desks: guild.desk_count,
            houses: guild.house_count,
        })
    }

    /// Returns the numbers of the houses. The range is empty if the constraints declare no guild.
    pub(crate) fn get_house_numbers(&self) -> Range<u32> {
        self.first_house..self.first_house + self.constraints.guild.map_or(0, |guild| guild.house_count)
    }

    /// Returns the quarantine duration, or 0 if the constraints declare no guild.
    pub(crate) fn get_quarantine_duration(&self) -> Nanos {
        self.constraints.guild.map_or(0, |guild| guild.quarantine)
    }

    /// "thief 3" in a guild, and otherwise "rank 3".
    pub(crate) fn format_rank(&self, rank: Rank) -> String {
        self.format_ranks([rank])
    }

    /// "thieves 0 and 3" in a guild, and otherwise "ranks 0 and 3".
    pub(crate) fn format_ranks(&self, ranks: impl IntoIterator<Item = Rank>) -> String {
        if self.constraints.guild.is_some() { format_thief_list(ranks) } else { format_rank_list(ranks) }
    }

    /// Finds the index of the resource `name` in `constraints.resources`.
    pub(super) fn find_resource_index(&self, name: &str) -> Option<u32> {
        self.resource_indexes.get(name).copied()
    }

    /// Replaces the header's constraints with `constraints`.
    pub(super) fn with_constraints(mut self, constraints: &Constraints) -> Self {
        if self.constraints.guild != constraints.guild {
            // The scenario's bounds and protocol transitions do not apply to different guild constraints.
            self.scenario = None;
        }
        self.constraints = constraints.clone();
        self.resource_indexes = index_resources(constraints);
        self.misspelled_keys.retain(|key| CLOCK_KEYS.contains(&key.expected_key));
        // Cap the tolerance, so that a header cannot mask cooldown violations.
        self.tolerance = self.tolerance.min(constraints.compute_tolerance(true));
        self
    }

    pub(super) fn to_json(&self) -> Value {
        let mut json = json!({"gildia_trace": self.version, "thieves": self.thief_count});
        if self.version > 1 {
            let serialize_resource = |resource: &SharedResource| {
                let mut keys = json!({"capacity": resource.capacity, COOLDOWN_KEY: resource.cooldown});
                insert_present_keys(&mut keys, json!(resource.requirements));
                (resource.name.clone(), keys)
            };
            json["resources"] = self.constraints.resources.iter().map(serialize_resource).collect();
        }
        for (name, agreement) in &self.constraints.agreements {
            json["agreements"][name] = json!({});
            insert_present_keys(&mut json["agreements"][name], json!(agreement));
        }
        if let Some(guild) = self.constraints.guild {
            json["desks"] = json!(guild.desk_count);
            json["houses"] = json!(guild.house_count);
            json["quarantine_ns"] = json!(guild.quarantine);
        }
        if self.version > 1 {
            json["one_clock"] = json!(self.has_shared_clock);
            json["tolerance_ns"] = json!(self.tolerance);
        }
        insert_present_keys(
            &mut json,
            json!({"start_ns": self.time_origin, "first_house": (self.first_house > 0).then_some(self.first_house)}),
        );
        json["run"] = json!(self.run_id);
        if let Some(scenario) = &self.scenario {
            json["scenario"] = json!(scenario);
        }
        json
    }

    pub(super) fn from_json(json: &Value) -> Result<Self, String> {
        let Some(version @ 1..=3) = parse_integer(&json["gildia_trace"]) else {
            let version = &json["gildia_trace"];
            return Err(format!("trace format version {version} is unknown: this gildia reads versions 1 to 3"));
        };
        let min_thief_count = if version == 1 { 2 } else { 1 };
        let mut header = Self {
            version,
            thief_count: parse_bounded_integer(json, "thieves", min_thief_count, Self::THIEF_LIMIT.into())? as u32,
            constraints: Constraints::default(),
            has_shared_clock: false,
            tolerance: 0,
            time_origin: None,
            first_house: 0,
            run_id: json.get("run").cloned(),
            // Another program may use this key for something else.
            scenario: serde_json::from_value(json["scenario"].clone()).ok(),
            resource_indexes: HashMap::default(),
            misspelled_keys: Vec::new(),
        };
        if version == 1 || GUILD_KEYS.iter().any(|&key| !json[key].is_null()) {
            header.constraints.guild = Some(GuildConstraints {
                desk_count: parse_bounded_integer(json, "desks", 2, Sizes::MAX_COUNT.into())? as u32,
                house_count: parse_bounded_integer(json, "houses", 1, Sizes::MAX_COUNT.into())? as u32,
                quarantine: parse_bounded_integer(json, "quarantine_ns", 0, u64::MAX)?,
            });
        }
        if version > 1 {
            header.scenario = None;
            header.constraints.resources = parse_resources(&json["resources"], version)?;
            if version > 2 && !json["agreements"].is_null() {
                header.constraints.agreements = Deserialize::deserialize(&json["agreements"])
                    .map_err(|error| format!("the header's \"agreements\": {error}"))?;
                header.constraints.agreements.sort_keys();
            }
            header.resource_indexes = index_resources(&header.constraints);
            header.misspelled_keys = find_misspelled_keys(json, &header.constraints, version);
            header.tolerance = parse_duration_or_zero(json, "tolerance_ns")?;
            header.has_shared_clock = match &json["one_clock"] {
                Value::Null => false,
                Value::Bool(has_shared_clock) => *has_shared_clock,
                other_value => {
                    return Err(format!("the header's \"one_clock\" is {other_value}, but must be true or false"));
                }
            };
        }
        if version > 2 && !json["start_ns"].is_null() {
            header.time_origin = Some(parse_duration_or_zero(json, "start_ns")?);
        }
        if version > 2 && !json["first_house"].is_null() {
            header.first_house = parse_bounded_integer(json, "first_house", 0, 1)? as u32;
        }
        Ok(header)
    }
}

/// Returns the resources sorted by name, so that the result is independent of JSON key order.
fn parse_resources(json: &Value, version: u64) -> Result<Vec<SharedResource>, String> {
    if !json.is_null() && !json.is_object() {
        return Err("the header's \"resources\" must be an object, such as {\"boat\":{\"capacity\":2}}".into());
    }
    let mut resources = Vec::new();
    for (name, resource_json) in json.as_object().into_iter().flatten() {
        let add_context = |error_message| format!("resource \"{name}\": {error_message}");
        resources.push(SharedResource {
            name: name.clone(),
            capacity: parse_bounded_integer(resource_json, "capacity", 1, SharedResource::MAX_CAPACITY.into())
                .map_err(add_context)? as u32,
            cooldown: parse_duration_or_zero(resource_json, COOLDOWN_KEY).map_err(add_context)?,
            requirements: match version {
                2 => Requirements::default(),
                _ => Requirements::deserialize(resource_json).map_err(|error| add_context(error.to_string()))?,
            },
        });
    }
    resources.sort_by(|left, right| left.name.cmp(&right.name));
    for resource in &resources {
        let is_declared = |name: &str| json.get(name).is_some();
        resource
            .requirements
            .validate(&resource.name, resource.capacity, is_declared)
            .map_err(|(_, message)| format!("resource \"{}\": {message}", resource.name))?;
    }
    Ok(resources)
}

/// Copies the keys of `source` that are not null to `target`.
fn insert_present_keys(target: &mut Value, source: Value) {
    for (key, value) in source.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        target[key] = value.clone();
    }
}

fn index_resources(constraints: &Constraints) -> HashMap<String, u32> {
    constraints.resources.iter().map(|resource| resource.name.clone()).zip(0..).collect()
}

fn find_misspelled_keys(json: &Value, constraints: &Constraints, version: u64) -> Vec<MisspelledKey> {
    let find_in_object = |object: &Value, expected_key, resource_index| {
        let keys = object.as_object().filter(|object| !object.contains_key(expected_key))?.keys();
        MisspelledKey::find(keys.map(String::as_str), expected_key, resource_index)
    };
    let mut misspelled_keys: Vec<_> = CLOCK_KEYS.iter().filter_map(|key| find_in_object(json, key, None)).collect();
    let iter_resource_tables = || constraints.resources.iter().map(|resource| &json["resources"][&resource.name]);
    misspelled_keys.extend(
        iter_resource_tables().zip(0..).filter_map(|(table, index)| find_in_object(table, COOLDOWN_KEY, Some(index))),
    );
    if version > 2 {
        misspelled_keys.extend(find_in_object(json, "agreements", None));
        for (table, index) in iter_resource_tables().zip(0..) {
            misspelled_keys.extend(Requirements::KEYS.iter().filter_map(|key| find_in_object(table, key, Some(index))));
        }
        for table in constraints.agreements.keys().map(|name| &json["agreements"][name]) {
            misspelled_keys.extend(Agreement::KEYS.iter().filter_map(|key| find_in_object(table, key, None)));
        }
    }
    // At the header's top level, even a correctly spelled `COOLDOWN_KEY` has no effect.
    if iter_resource_tables().all(|table| table.get(COOLDOWN_KEY).is_none()) {
        let keys = json.as_object().into_iter().flat_map(|object| object.keys());
        misspelled_keys.extend(MisspelledKey::find(keys.map(String::as_str), COOLDOWN_KEY, None));
    }
    misspelled_keys
}

fn parse_duration_or_zero(json: &Value, key: &str) -> Result<Nanos, String> {
    if json[key].is_null() { Ok(0) } else { parse_bounded_integer(json, key, 0, u64::MAX) }
}

fn parse_bounded_integer(json: &Value, key: &str, min: u32, max: u64) -> Result<u64, String> {
    let value = parse_integer(&json[key]).filter(|value| (min.into()..=max).contains(value));
    value.ok_or_else(|| format!("the header's \"{key}\" is {}, but must be an integer from {min} to {max}", json[key]))
}

fn parse_integer(json: &Value) -> Option<u64> {
    Field::deserialize(json).ok()?.as_number()
}
