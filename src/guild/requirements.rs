//! What an assignment requires beyond exclusion. A rules file and a trace's header use the same keys.

use std::{fmt, ops::RangeInclusive};

use serde::{Deserialize, Deserializer, Serialize, de};

use super::Rank;

/// The optional keys of a resource. Each is checked by the file of the same name in `audit::properties`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    /// `None` means that it is required if the run has a request.
    pub served: Option<bool>,
    pub ranks: Option<RankSet>,
    pub min_peak: Option<u32>,
    pub order: Option<ServiceOrder>,
    #[serde(deserialize_with = "deserialize_names")]
    pub requires: Option<Vec<String>>,
    pub group_size: Option<u32>,
    pub group_units: Option<u32>,
    pub once: Option<bool>,
    pub reenter: Option<Reentry>,
}

impl Requirements {
    pub const KEYS: [&str; 9] =
        ["served", "ranks", "min_peak", "order", "requires", "group_size", "group_units", "once", "reenter"];

    /// Rejects requirements of the resource `name` that no program can meet. The error has the key and a message.
    pub fn validate(
        &self,
        name: &str,
        capacity: u32,
        is_declared: impl Fn(&str) -> bool,
    ) -> Result<(), (&'static str, String)> {
        let is_invalid = |required: &&String| *required == name || !is_declared(required);
        if let Some(required) = self.requires.iter().flatten().find(is_invalid) {
            return Err(("requires", format!("requires is \"{required}\", but must name another resource")));
        }
        if let Some(min_peak) = self.min_peak.filter(|min_peak| !(1..=capacity).contains(min_peak)) {
            return Err((
                "min_peak",
                format!("min_peak is {min_peak}, but must be from 1 to the capacity of one instance, {capacity}"),
            ));
        }
        match self.group_size {
            _ if self.group_units == Some(0) => Err(("group_units", "group_units is 0, but must be at least 1".into())),
            Some(0) => Err(("group_size", "group_size is 0, but must be at least 1".into())),
            Some(2..) if self.once == Some(true) => {
                Err(("once", "once allows one entry, but group_size requires several".into()))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServiceOrder {
    Causal,
}

/// The meaning of an entry by a rank that is already inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reentry {
    Ignore,
    Count,
    Error,
}

/// The keys of an `[agreement.NAME]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agreement {
    /// The ranks that must decide. `None` means all.
    pub ranks: Option<RankSet>,
    /// The only valid decision.
    pub value: Option<Label>,
}

impl Agreement {
    pub const KEYS: [&str; 2] = ["ranks", "value"];
}

/// A string, or an integer as its decimal string.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Label(pub String);

impl<'de> Deserialize<'de> for Label {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a string or an integer")]
        enum Value {
            Text(String),
            Number(i64),
        }
        Ok(match Value::deserialize(deserializer)? {
            Value::Text(text) => Self(text),
            Value::Number(number) => Self(number.to_string()),
        })
    }
}

fn deserialize_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected the name of a resource, or a list of names")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(Some(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    }))
}

/// A list of ranks and inclusive ranges, such as `0,2..4,7..`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Label", into = "String")]
pub struct RankSet(Vec<RangeInclusive<u32>>);

impl RankSet {
    pub fn contains(&self, rank: Rank) -> bool {
        self.0.iter().any(|range| range.contains(&rank.0))
    }
}

impl TryFrom<Label> for RankSet {
    type Error = de::value::Error;

    fn try_from(Label(text): Label) -> Result<Self, Self::Error> {
        let parse_bound = |bound: &str, default| if bound.is_empty() { Some(default) } else { bound.parse().ok() };
        let parse_range = |element: &str| match element.split_once("..") {
            Some((first, last)) => Some(parse_bound(first.trim(), 0)?..=parse_bound(last.trim(), u32::MAX)?),
            None => element.trim().parse().ok().map(|rank| rank..=rank),
        };
        let ranges = text.split(',').map(|element| parse_range(element).filter(|range| !range.is_empty()));
        let ranges = ranges.collect::<Option<_>>();
        ranges.map(Self).ok_or_else(|| {
            de::Error::custom(format!(
                "ranks is \"{text}\", but must list ranks and ranges, as in \"0,2..4\" or \"1..\""
            ))
        })
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_range = |range: &RangeInclusive<u32>| match (*range.start(), *range.end()) {
            (first, u32::MAX) => format!("{first}.."),
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}..{last}"),
        };
        f.write_str(&self.0.iter().map(format_range).collect::<Vec<_>>().join(","))
    }
}

impl From<RankSet> for String {
    fn from(ranks: RankSet) -> Self {
        ranks.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rank_ranges_include_both_ends() {
        let ranks = RankSet::try_from(Label("0, 2..3,6..".into())).unwrap();
        assert_eq!((0..8).filter(|&rank| ranks.contains(Rank(rank))).collect::<Vec<_>>(), [0, 2, 3, 6, 7]);
        assert_eq!(ranks.to_string(), "0,2..3,6..");
        for text in ["", "3..1", "1-4", "a", "1,,2"] {
            assert!(RankSet::try_from(Label(text.into())).is_err(), "{text}");
        }
    }

    #[test]
    fn key_lists_match_the_fields() {
        assert!(json!(Requirements::default()).as_object().unwrap().keys().eq(Requirements::KEYS));
        assert!(json!(Agreement::default()).as_object().unwrap().keys().eq(Agreement::KEYS));
    }
}
