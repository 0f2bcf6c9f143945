//! The table of grades, with a row for each submission and a column for each rule and figure.

use std::io::{self, Write};

use itertools::Itertools;

use super::{grader::Grade, submission::Submission};
use crate::cli::judge::list_judged_rules;
use crate::guild::{escape_control_characters, format_count};
use crate::rules_file::Rules;

pub struct GradeTable<'a> {
    pub rule_names: Vec<String>,
    pub figure_names: Vec<&'a str>,
    pub rows: Vec<(&'a Submission, &'a Grade)>,
}

impl<'a> GradeTable<'a> {
    pub fn new(rules: &Rules, submissions: &'a [Submission], grades: &'a [Grade]) -> Self {
        let other_rules = grades.iter().flat_map(|grade| grade.rules.keys().cloned());
        let by_figure_count = grades.iter().sorted_by_key(|grade| std::cmp::Reverse(grade.figures.len()));
        Self {
            rule_names: list_judged_rules(rules).into_iter().chain(other_rules).unique().collect(),
            figure_names: by_figure_count.flat_map(|grade| grade.figures.keys().map(String::as_str)).unique().collect(),
            rows: submissions.iter().zip(grades).collect(),
        }
    }

    /// Formats the number of submissions with each verdict: "30 submissions: 12 pass, 9 broken, …".
    pub fn describe_verdicts(&self) -> String {
        let counts = self.rows.iter().map(|(_, grade)| &grade.verdict).sorted().dedup_with_count();
        let counts = counts
            .sorted_by_key(|(_, verdict)| *verdict != "pass")
            .map(|(count, verdict)| format!("{count} {verdict}"))
            .join(", ");
        format!("{}: {counts}", format_count(self.rows.len() as u64, "submission", "submissions"))
    }

    /// Formats each figure of `grade` to three decimal places, with an empty cell for one that it lacks.
    pub fn format_figures(&self, grade: &Grade) -> Vec<String> {
        let format_figure =
            |name: &&str| grade.figures.get(*name).map(|value| ((value * 1000.0).round() / 1000.0).to_string());
        self.figure_names.iter().map(|name| format_figure(name).unwrap_or_default()).collect()
    }

    pub fn write_csv(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(output);
        let names = self.rule_names.iter().map(String::as_str).chain(self.figure_names.iter().copied());
        writer.write_record(["submission", "verdict"].into_iter().chain(names).chain(["why"]).map(escape_formula))?;
        for (submission, grade) in &self.rows {
            let mut cells = vec![escape_formula(&submission.name), grade.verdict.clone()];
            let format_result =
                |name| grade.rules.get(name).map(|result| result.verdict.to_string()).unwrap_or_default();
            cells.extend(self.rule_names.iter().map(format_result));
            cells.extend(self.format_figures(grade));
            cells.push(escape_formula(&grade.why));
            writer.write_record(cells)?;
        }
        writer.flush()
    }
}

/// Keeps a spreadsheet from evaluating `text`, also in a locale that splits cells at semicolons.
fn escape_formula(text: &str) -> String {
    let is_formula = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    let escape_part = |part: &str| if is_formula(part) { format!("'{part}") } else { part.into() };
    escape_control_characters(text).split(';').map(escape_part).join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formula_becomes_text() {
        for (text, expected) in [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("a;-2", "a;'-2"),
            ("\t=1", "\\t=1"),
            ("Anna-Maria", "Anna-Maria"),
        ] {
            assert_eq!(escape_formula(text), expected);
        }
    }
}
