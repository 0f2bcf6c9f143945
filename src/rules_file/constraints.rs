//! The tables that state what a run must satisfy: `[resource.NAME]`, `[agreement.NAME]` and `[guild]`.

use indexmap::IndexMap;
use serde::Deserialize;
use toml::{Spanned, de::DeTable};

use super::{ParseError, deserialize_text, keys::find_span};
use crate::guild::{
    Agreement, Constraints, GuildConstraints, Reentry, Requirements, SharedResource, Sizes, parse_time,
};

#[derive(Deserialize)]
struct ConstraintTables {
    #[serde(default)]
    resource: IndexMap<Spanned<String>, ResourceTable>,
    #[serde(default)]
    agreement: IndexMap<String, Agreement>,
    guild: Option<Spanned<GuildTable>>,
}

/// A second view of the same tables, because a flattened field would lose the positions of its errors.
#[derive(Deserialize)]
struct RequirementTables {
    #[serde(default)]
    resource: IndexMap<String, Requirements>,
}

#[derive(Deserialize)]
struct ResourceTable {
    capacity: Option<Spanned<u32>>,
    cooldown: Option<Spanned<toml::Value>>,
}

#[derive(Deserialize)]
struct GuildTable {
    desks: Spanned<u32>,
    houses: Spanned<u32>,
    quarantine: Option<Spanned<toml::Value>>,
}

pub fn parse_constraints(text: &str, document: &DeTable<'_>) -> Result<Constraints, ParseError> {
    let (tables, RequirementTables { resource: all_requirements }): (ConstraintTables, _) =
        (deserialize_text(text)?, deserialize_text(text)?);
    let mut constraints = Constraints { agreements: tables.agreement, ..Constraints::default() };
    for (spanned_name, table) in &tables.resource {
        let name = spanned_name.get_ref();
        let requirements = all_requirements[name].clone();
        let Requirements { group_size, group_units, once, requires, reenter, .. } = &requirements;
        let has_other_limit = group_size.or(*group_units).is_some()
            || *once == Some(true)
            || requires.is_some()
            || *reenter == Some(Reentry::Error);
        let capacity = match &table.capacity {
            Some(capacity) => validate_range(capacity, "capacity", 1, SharedResource::MAX_CAPACITY)?,
            None if has_other_limit => SharedResource::MAX_CAPACITY,
            None => {
                return Err((
                    spanned_name.span(),
                    format!("[resource.{name}] has no capacity: add one, as in capacity = 1"),
                ));
            }
        };
        requirements
            .validate(name, capacity, |other_name| all_requirements.contains_key(other_name))
            .map_err(|(key, message)| (find_span(document, &["resource", name, key]), message))?;
        let cooldown = table.cooldown.as_ref().map(parse_duration).transpose()?.unwrap_or(0);
        constraints.resources.push(SharedResource { name: name.clone(), capacity, cooldown, requirements });
    }
    if let Some(table) = &tables.guild {
        let guild = table.get_ref();
        let message = "[guild] has no quarantine: add one, as in quarantine = \"3s\", or quarantine = 0";
        let quarantine = guild.quarantine.as_ref().ok_or((table.span(), message.into()))?;
        constraints.guild = Some(GuildConstraints {
            desk_count: validate_range(&guild.desks, "desks", 2, Sizes::MAX_COUNT)?,
            house_count: validate_range(&guild.houses, "houses", 1, Sizes::MAX_COUNT)?,
            quarantine: parse_duration(quarantine)?,
        });
    }
    if constraints == Constraints::default() {
        return Err((0..0, "there is no [resource.NAME], no [agreement.NAME] and no [guild]".into()));
    }
    Ok(constraints)
}

fn parse_duration(value: &Spanned<toml::Value>) -> Result<u64, ParseError> {
    match value.get_ref() {
        toml::Value::String(text) => parse_time(text).map_err(|message| (value.span(), message.0)),
        toml::Value::Integer(0) | toml::Value::Float(0.0) => Ok(0),
        _ => Err((
            value.span(),
            "a time needs a unit and quotes, as in \"3s\" or \"300ms\"; only 0 needs neither".into(),
        )),
    }
}

fn validate_range(number: &Spanned<u32>, key: &str, min: u32, max: u32) -> Result<u32, ParseError> {
    match *number.get_ref() {
        value if (min..=max).contains(&value) => Ok(value),
        value => Err((number.span(), format!("{key} is {value}, but must be from {min} to {max}"))),
    }
}
