//! Parsing of a single trace line.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use super::{
    Doubt, Header, RecordKind,
    extras::{ExtraKeys, Extras},
    field::Field,
};
use crate::guild::{Audience, Details, Fact, House, Nanos, Rank, Violation, escape_control_characters};

pub const LINE_LIMIT_BYTES: usize = 1 << 20;

/// A parsed trace line.
pub enum Line<'a> {
    /// A blank line, or a `dropped` event with an invalid rank.
    Ignored,
    /// An unknown event or a malformed optional event, with its `ev`.
    Skipped(Cow<'a, str>),
    /// The rank dropped the last message that it received.
    Dropped(Rank),
    /// A violation that the driver detected.
    Verdict(Box<Violation>),
    /// A reason why the trace's writer considers the trace unreliable.
    Doubt(Doubt),
    /// The result of concatenating files without a newline: the last line of one file, then the following headers.
    Concatenated(Vec<Line<'a>>),
    /// An incomplete JSON object.
    Truncated,
    Header(Box<Header>),
    Event(ParsedEvent<'a>),
}

/// An event whose `name` is not yet interned.
pub struct ParsedEvent<'a> {
    pub rank: Rank,
    pub time: Nanos,
    pub clock: Option<u64>,
    pub kind: RecordKind,
    /// A send's kind or a state's name.
    pub name: Cow<'a, str>,
    pub send_id: u64,
    pub details: Details,
    pub extras: Option<Box<Extras>>,
}

/// The union of the version 1 event keys. A key that the line's event does not use may have any value.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Keys<'a> {
    rank: Field<'a>,
    t: Field<'a>,
    clock: Field<'a>,
    ev: Field<'a>,
    id: Field<'a>,
    from: Field<'a>,
    to: Field<'a>,
    kind: Field<'a>,
    name: Field<'a>,
    house: Field<'a>,
    stamp: Field<'a>,
    partner: Field<'a>,
    gildia_trace: Field<'a>,
}

/// Parses the line `bytes`. An event line is an error if `header` is `None`.
pub fn parse_line<'a>(bytes: &'a [u8], header: Option<&Header>) -> Result<Line<'a>, String> {
    // NUL padding after a crash does not count, wherever a block's boundary falls in it.
    if bytes.len() > LINE_LIMIT_BYTES && bytes.iter().filter(|&&byte| byte != 0).count() > LINE_LIMIT_BYTES {
        return Err(format!("this line is longer than the limit of {LINE_LIMIT_BYTES} bytes"));
    }
    match parse_object(bytes, header) {
        Ok(Line::Truncated) | Err(_) if split_off_header(bytes).is_some() => parse_concatenated(bytes, header),
        parse_result => parse_result,
    }
}

fn parse_concatenated<'a>(mut bytes: &'a [u8], header: Option<&Header>) -> Result<Line<'a>, String> {
    let mut parts = Vec::new();
    while let Some((prefix, json)) = split_off_header(bytes) {
        parts.push(Line::Header(Header::from_json(&json)?.into()));
        bytes = prefix;
    }
    parts.push(parse_object(bytes, header)?);
    parts.reverse();
    Ok(Line::Concatenated(parts))
}

/// Splits `bytes` into a prefix and a trailing header object, if there is one.
fn split_off_header(bytes: &[u8]) -> Option<(&[u8], Value)> {
    let key_offset = memchr::memmem::rfind(bytes, b"\"gildia_trace\"")?;
    // Other keys with nested objects may precede "gildia_trace", so try several opening braces.
    memchr::memrchr_iter(b'{', &bytes[..key_offset]).take(16).find_map(|start_offset| {
        let header: Value = serde_json::from_slice(&bytes[start_offset..]).ok()?;
        let prefix = &bytes[..start_offset];
        header.get("gildia_trace")?;
        Some((prefix.strip_suffix("\u{feff}".as_bytes()).unwrap_or(prefix), header))
    })
}

fn parse_object<'a>(bytes: &'a [u8], header: Option<&Header>) -> Result<Line<'a>, String> {
    // After a node crash, a file may contain NULs instead of its unflushed data.
    let first_nul_offset = bytes.trim_ascii_end().ends_with(b"\0").then(|| memchr::memchr(0, bytes)).flatten();
    let text = match str::from_utf8(&bytes[..first_nul_offset.unwrap_or(bytes.len())]) {
        Ok(_) if first_nul_offset.is_some() => return Ok(Line::Truncated),
        Ok(text) => text.trim_start_matches('\u{feff}').trim_ascii(),
        Err(error) if error.error_len().is_none() => return Ok(Line::Truncated),
        Err(error) => return Err(format!("{error}: save the trace as UTF-8")),
    };
    if text.is_empty() {
        return Ok(Line::Ignored);
    }
    if !text.starts_with('{') {
        return Err("this line is not a JSON object".into());
    }
    let keys: Keys = match serde_json::from_str(text) {
        Ok(keys) => keys,
        Err(error) if error.is_eof() => return Ok(Line::Truncated),
        Err(error) => return Err(format_json_error(&error)),
    };
    if matches!(keys.ev, Field::Missing) && !matches!(keys.gildia_trace, Field::Missing) {
        let json = serde_json::from_str(text).map_err(|error| format_json_error(&error))?;
        return Ok(Line::Header(Header::from_json(&json)?.into()));
    }
    let header = header.ok_or("a trace file must start with a header, such as {\"gildia_trace\":1,…}")?;
    let event_name = keys.ev.require_text("ev")?;
    match event_name.as_ref() {
        "gildia_verdict" => parse_verdict(text, header),
        "gildia_doubt" if header.version > 1 => {
            let doubt: Doubt = serde_json::from_str(text).map_err(|error| format_json_error(&error))?;
            Ok(Line::Doubt(Doubt { why: escape_control_characters(&doubt.why), ..doubt }))
        }
        "dropped" => Ok(keys
            .rank
            .require_number_below("rank", header.thief_count)
            .map_or(Line::Ignored, |rank| Line::Dropped(Rank(rank)))),
        "state" | "rests" | "joined" | "drew" | "assigned" | "retired" | "stop" | "line" | "lost" | "timeout" => {
            Ok(keys.to_event(event_name.clone(), text, header).unwrap_or(Line::Skipped(event_name)))
        }
        _ => keys.to_event(event_name, text, header),
    }
}

fn parse_verdict<'a>(text: &str, header: &Header) -> Result<Line<'a>, String> {
    #[derive(Deserialize)]
    struct Verdict {
        violation: Violation,
    }
    let Verdict { mut violation } = serde_json::from_str(text).map_err(|error| format_json_error(&error))?;
    violation.thieves.retain(|rank| rank.0 < header.thief_count);
    for message in violation.waits.iter_mut().chain([&mut violation.why]) {
        *message = escape_control_characters(message);
    }
    Ok(Line::Verdict(violation.into()))
}

fn format_json_error(error: &serde_json::Error) -> String {
    format!("malformed JSON: {}", error.to_string().replace("line 1 column", "column"))
}

impl<'a> Keys<'a> {
    fn to_event(&self, event_name: Cow<'a, str>, line: &str, header: &Header) -> Result<Line<'a>, String> {
        let parse_rank = |field: &Field, key| field.require_number_below(key, header.thief_count).map(Rank);
        let get_guild = || {
            header.constraints.guild.ok_or_else(|| {
                format!(
                    "\"{event_name}\" is the guild's event, but neither the header nor the rules file declares desks, \
                     houses and a quarantine"
                )
            })
        };
        let parse_house =
            || get_guild().and_then(|_| self.house.require_number_in("house", header.get_house_numbers()).map(House));
        let extra_keys: Option<ExtraKeys> = match header.version {
            1 => None,
            _ => Some(serde_json::from_str(line).map_err(|error| format_json_error(&error))?),
        };
        let mut name = Cow::default();
        let mut send_id = 0;
        let mut details = Details::NONE;
        let kind = match event_name.as_ref() {
            "recv" => RecordKind::Receive { from: parse_rank(&self.from, "from")?, id: self.id.require_number("id")? },
            "send" => {
                name = match self.kind {
                    // A numeric MPI tag is accepted as the message kind.
                    Field::Number(tag) => tag.to_string().into(),
                    _ => self.kind.require_text("kind")?,
                };
                send_id = self.id.require_number("id")?;
                details.stamp = self.stamp.as_number();
                details.house = self.house.as_number().and_then(|house| house.try_into().ok()).map(House);
                let to = match &self.to {
                    Field::Text(to) if to == "all" => Audience::All,
                    to => Audience::One(parse_rank(to, "to").map_err(|error_message| error_message + ", or \"all\"")?),
                };
                RecordKind::Send { to, kind: 0 }
            }
            "state" => {
                name = self.name.require_text("name")?;
                RecordKind::State { name: 0 }
            }
            "paired" => RecordKind::Fact(Fact::Paired { partner: parse_rank(&self.partner, "partner")? }),
            "office_enter" => RecordKind::Fact(Fact::OfficeEnter),
            "office_leave" => RecordKind::Fact(Fact::OfficeLeave),
            "house_enter" => RecordKind::Fact(Fact::HouseEnter { house: parse_house()? }),
            "house_leave" => RecordKind::Fact(Fact::HouseLeave { house: parse_house()? }),
            "house_reopen" => RecordKind::Fact(Fact::HouseReopen { house: parse_house()? }),
            "rests" => RecordKind::Fact(Fact::Rests),
            "joined" => RecordKind::Fact(Fact::Joined),
            "drew" => RecordKind::Fact(Fact::Drew { house: parse_house()? }),
            "assigned" => RecordKind::Fact(Fact::Assigned { house: parse_house()? }),
            "retired" => RecordKind::Fact(Fact::Retired),
            "lost" => RecordKind::Lost { from: parse_rank(&self.from, "from")?, id: self.id.require_number("id")? },
            "timeout" => RecordKind::Timeout { id: self.id.require_number_below("id", u32::MAX)? },
            // In another program's trace, it is an unknown event, as it always was.
            "crash" if header.scenario.is_some() => RecordKind::Crash,
            "stop" => RecordKind::Stop,
            "end" => RecordKind::End,
            other_name => {
                match extra_keys.as_ref().map_or(Ok(None), |keys| keys.parse_record_kind(other_name, header))? {
                    Some(kind) => kind,
                    None => return Ok(Line::Skipped(event_name)),
                }
            }
        };
        if let RecordKind::Fact(_) = kind {
            get_guild()?;
        }
        let extras = extra_keys.map(|keys| keys.parse_extras(kind, header).map(Box::new)).transpose()?;
        let (rank, time) = (parse_rank(&self.rank, "rank")?, self.t.require_nanos("t")?);
        Ok(Line::Event(ParsedEvent { rank, time, clock: self.clock.as_number(), kind, name, send_id, details, extras }))
    }
}
