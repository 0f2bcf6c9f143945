//! Text formatting for messages and reports.

use super::Rank;

/// Formats `count` with the singular or plural noun: "1 house", "5 houses".
pub fn format_count(count: u64, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

/// Formats `ranks` as "thief 3" or "thieves 0, 1 and 4". A long list is truncated.
pub fn format_thief_list(ranks: impl IntoIterator<Item = Rank>) -> String {
    format_numbered_list(ranks, "thief", "thieves")
}

/// Formats `ranks` as "ranks 0, 1 and 4", for a trace without a guild.
pub fn format_rank_list(ranks: impl IntoIterator<Item = Rank>) -> String {
    format_numbered_list(ranks, "rank", "ranks")
}

/// Formats one line for each of the first 64 `items`, and a final line with the omitted count.
pub fn format_truncated_lines<T>(mut items: impl Iterator<Item = T>, format_item: impl Fn(T) -> String) -> Vec<String> {
    let mut lines: Vec<String> = items.by_ref().take(64).map(format_item).collect();
    match items.count() {
        0 => {}
        omitted_count => lines.push(format!("and {omitted_count} more")),
    }
    lines
}

fn format_numbered_list(ranks: impl IntoIterator<Item = Rank>, singular: &str, plural: &str) -> String {
    const MAX_LISTED_RANKS: usize = 8;
    let mut ranks = ranks.into_iter();
    let mut names: Vec<String> = ranks.by_ref().take(MAX_LISTED_RANKS).map(|rank| rank.0.to_string()).collect();
    match ranks.count() {
        0 => {}
        omitted_count => names.push(format!("{omitted_count} more")),
    }
    match names.as_slice() {
        [] => "nobody".into(),
        [single_name] => format!("{singular} {single_name}"),
        [leading_names @ .., last_name] => format!("{plural} {} and {last_name}", leading_names.join(", ")),
    }
}

/// Escapes control characters, so that untrusted `text` prints on one line and contains no terminal escape sequence.
pub fn escape_control_characters(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_control_character(character) { escaped.extend(character.escape_debug()) } else { escaped.push(character) }
    }
    escaped
}

/// Matches control codes, line separators, and zero-width or bidirectional formatting characters. Combining marks and
/// joiners do not match, because words contain them.
fn is_control_character(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
}

/// Converts the first character of `text` to upper case.
pub fn capitalize_first_letter(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// Formats `bytes` in MiB or GiB.
pub fn format_bytes(bytes: u64) -> String {
    const MIB: f64 = (1 << 20) as f64;
    match bytes as f64 / MIB {
        mebibytes @ ..1024.0 => format!("{mebibytes:.0} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thief_list_is_pluralized_and_truncated() {
        assert_eq!(format_thief_list([Rank(3)]), "thief 3");
        assert_eq!(format_thief_list([0, 1, 4].map(Rank)), "thieves 0, 1 and 4");
        assert_eq!(format_thief_list((0..10).map(Rank)), "thieves 0, 1, 2, 3, 4, 5, 6, 7 and 2 more");
    }

    #[test]
    fn byte_count_uses_gibibytes_from_1024_mebibytes() {
        assert_eq!(format_bytes(1023 << 20), "1023 MiB");
        assert_eq!(format_bytes(1536 << 20), "1.5 GiB");
    }
}
