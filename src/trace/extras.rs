//! The event keys that versions 2 and 3 add. They are parsed in a separate pass, which version 1 traces skip.

use std::{borrow::Cow, fmt, mem};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor},
};
use smallvec::SmallVec;

use super::{Header, Instance, RecordKind, field::Field, spelling::MisspelledKey};
use crate::guild::{Nanos, Rank, ResourceId};

/// The fields of a version 2 or 3 event that are not in its [`RecordKind`].
#[derive(Default)]
pub struct Extras {
    /// Set for `enter`, `leave` and `reopen` events.
    pub instance: Option<Instance>,
    /// Empty if the event has no class.
    pub class: String,
    pub text: Option<Box<str>>,
    pub delay: Nanos,
    /// 0 for the main thread.
    pub thread: u32,
    /// The instance and the value of a `decide` event.
    pub decision: (String, String),
    pub subject: Option<Rank>,
    /// The resource whose request a send carries.
    pub requested_resource: Option<ResourceId>,
    pub misspelled_keys: Vec<MisspelledKey>,
}

impl Extras {
    /// Returns an upper bound on the heap bytes retained for the instance name and `text`.
    pub fn count_text_bytes(&self) -> u64 {
        let name = self.instance.as_ref().and_then(|instance| instance.name.as_deref());
        [name, self.text.as_deref()].into_iter().flatten().map(|text| text.len() as u64).sum()
    }
}

#[derive(Default)]
pub struct ExtraKeys<'a> {
    resource: Field<'a>,
    instance: Field<'a>,
    units: Field<'a>,
    class: Field<'a>,
    text: Field<'a>,
    delayed_ns: Field<'a>,
    thread: Field<'a>,
    agreement: Field<'a>,
    value: Field<'a>,
    request: Field<'a>,
    r#for: Field<'a>,
    unknown_keys: SmallVec<[Cow<'a, str>; 4]>,
}

impl<'de> Deserialize<'de> for ExtraKeys<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

/// Serde's derive could list the unknown keys only by buffering every value.
impl<'de> Visitor<'de> for ExtraKeys<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Field::Text(key), value)) = map.next_entry()? {
            let field = match key.as_ref() {
                "resource" => &mut self.resource,
                "instance" => &mut self.instance,
                "units" => &mut self.units,
                "class" => &mut self.class,
                "text" => &mut self.text,
                "delayed_ns" => &mut self.delayed_ns,
                "thread" => &mut self.thread,
                "agreement" => &mut self.agreement,
                "value" => &mut self.value,
                "request" => &mut self.request,
                "for" => &mut self.r#for,
                "rank" | "t" | "clock" | "ev" => continue,
                _ => {
                    self.unknown_keys.push(key);
                    continue;
                }
            };
            if !matches!(mem::replace(field, value), Field::Missing) {
                return Err(de::Error::custom(format!("duplicate field `{key}`")));
            }
        }
        Ok(self)
    }
}

impl ExtraKeys<'_> {
    /// Returns the record kind if `event_name` is an event of the header's version. Indexes of names are placeholders.
    pub fn parse_record_kind(&self, event_name: &str, header: &Header) -> Result<Option<RecordKind>, String> {
        Ok(Some(match event_name {
            "enter" => {
                let unit_count = if let Field::Missing = self.units {
                    1
                } else {
                    self.units.require_number_below("units", u32::MAX)?
                };
                RecordKind::Enter { instance: 0, units: unit_count, class: 0 }
            }
            "leave" => RecordKind::Leave { instance: 0 },
            "reopen" => RecordKind::Reopen { instance: 0 },
            "line" => self.text.require_text("text").map(|_| RecordKind::Line)?,
            "cut" => RecordKind::Cut,
            "request" if header.version > 2 => {
                RecordKind::Request { resource: resolve_resource(&self.resource, "resource", header)? }
            }
            "decide" if header.version > 2 => {
                let name = self.agreement.require_text("agreement")?;
                let index = header.constraints.agreements.get_index_of(name.as_ref()).ok_or_else(|| {
                    format!("the agreement \"{name}\" is not declared in the header or the rules file")
                })?;
                RecordKind::Decide { agreement: index as u32, instance: 0, value: 0 }
            }
            _ => return Ok(None),
        }))
    }

    pub fn parse_extras(&self, kind: RecordKind, header: &Header) -> Result<Extras, String> {
        let mut extras = Extras::default();
        if kind.get_instance_index().is_some() {
            let resource = resolve_resource(&self.resource, "resource", header)?;
            extras.instance = Some(Instance { resource, name: self.instance.parse_label("instance")? });
            extras.misspelled_keys = self.find_misspelled_keys(kind, resource.to_named_index());
        }
        if header.version > 2 {
            self.parse_version_3_keys(kind, header, &mut extras)?;
        }
        if let RecordKind::Enter { .. } = kind {
            extras.class = self.class.parse_label("class")?.unwrap_or_default();
        }
        match (kind, &self.text) {
            (RecordKind::Receive { .. }, _) => extras.delay = self.delayed_ns.require_nanos("delayed_ns").unwrap_or(0),
            (RecordKind::Send { .. }, _) if header.version < 3 => {}
            (_, Field::Text(text)) => extras.text = Some(text.as_ref().into()),
            _ => {}
        }
        Ok(extras)
    }

    fn parse_version_3_keys(&self, kind: RecordKind, header: &Header, extras: &mut Extras) -> Result<(), String> {
        use RecordKind::{Decide, Enter, Leave, Request, Send};
        extras.thread = self.thread.as_number().and_then(|thread| thread.try_into().ok()).unwrap_or(0);
        if let Decide { .. } = kind {
            let value =
                self.value.parse_label("value")?.ok_or("\"value\" is missing: it must be a string or an integer")?;
            extras.decision = (self.instance.parse_label("instance")?.unwrap_or_default(), value);
            extras.misspelled_keys = self.find_misspelled_keys(kind, None);
        }
        match (kind, &self.r#for, &self.request) {
            (Enter { .. } | Leave { .. } | Request { .. } | Decide { .. }, subject, _)
                if !matches!(subject, Field::Missing) =>
            {
                extras.subject = Some(Rank(subject.require_number_below("for", header.thief_count)?));
            }
            (Send { .. }, _, name) if !matches!(name, Field::Missing) => {
                extras.requested_resource = Some(resolve_resource(name, "request", header)?);
            }
            _ => {}
        }
        Ok(())
    }

    fn find_misspelled_keys(&self, kind: RecordKind, resource_index: Option<u32>) -> Vec<MisspelledKey> {
        if self.unknown_keys.is_empty() {
            return Vec::new();
        }
        let optional_keys = [("instance", &self.instance), ("units", &self.units), ("class", &self.class)];
        let used_count = if let RecordKind::Enter { .. } = kind { optional_keys.len() } else { 1 };
        let missing_keys = optional_keys[..used_count].iter().filter(|(_, field)| matches!(field, Field::Missing));
        let iter_unknown_keys = || self.unknown_keys.iter().map(AsRef::as_ref);
        missing_keys.filter_map(|(key, _)| MisspelledKey::find(iter_unknown_keys(), key, resource_index)).collect()
    }
}

/// Returns the resource that `field`, the value of `key`, names.
fn resolve_resource(field: &Field<'_>, key: &str, header: &Header) -> Result<ResourceId, String> {
    let name = field.require_text(key)?;
    header.find_resource_index(&name).map(ResourceId::from_named_index).ok_or_else(|| {
        format!("the resource \"{name}\" is not declared: the header or the rules file must specify its capacity")
    })
}
