//! A run's summary as a CSV row.

use serde_json::{Map, Value, json};

use crate::driver::sim::Outcome;

/// The scalar fields of a run's JSON summary, by key.
pub type Row = Map<String, Value>;

pub fn build_row(outcome: &Outcome) -> Row {
    let Value::Object(mut row) = json!(outcome.summary) else { unreachable!("a summary serializes as a JSON object") };
    row.retain(|_, value| !value.is_array() && !value.is_object());
    // Scripts select columns by index, so the verdict keeps its index and later columns follow it.
    let column_index = row.keys().position(|name| name == "share_of_bound").unwrap_or(row.len());
    let verdict = outcome.failure.as_ref().map_or(json!("pass"), |violation| json!(violation.rule));
    row.shift_insert(column_index, "verdict".into(), verdict);
    row
}

/// Formats `value` as an unquoted CSV cell.
pub fn format_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub fn format_csv_line(cells: impl Iterator<Item = String>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells).expect("writing to a Vec cannot fail");
    writer.into_inner().expect("flushing to a Vec cannot fail")
}
