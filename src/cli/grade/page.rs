//! The index page, and each submission's report page. They have no script.

use super::{REPORTS_DIRECTORY, grader::REPORT_PAGE, table::GradeTable};
use crate::guild::escape_control_characters;

const STYLE: &str = include_str!("../../../web/src/grades.css");

/// Escapes `text` for an element's content or a quoted attribute.
fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn escape_name(name: &str) -> String {
    escape_html(&escape_control_characters(name))
}

fn render_page(title: &str, body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>gildia: {title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>\n{body}</html>\n"
    )
}

pub fn render_report(name: &str, report: &str, run_page: Option<&str>) -> String {
    let link =
        run_page.map(|page| format!(" · <a href=\"{}\">The run's diagram</a>", escape_html(page))).unwrap_or_default();
    render_page(
        &escape_name(name),
        &format!("<p><a href=\"../../index.html\">All grades</a>{link}</p>\n<pre>{}</pre>\n", escape_html(report)),
    )
}

pub fn render_index(table: &GradeTable<'_>) -> String {
    let names = table.rule_names.iter().map(String::as_str).chain(table.figure_names.iter().copied());
    let headers: String = names
        .map(|name| format!("<th>{}</th>", escape_name(name).replace('.', ".<wbr>").replace('_', "_<wbr>")))
        .collect();
    let mut body = format!("<p>{}. A pass is a test, not a proof.</p>\n", table.describe_verdicts());
    body += &format!("<table>\n<thead><tr><th>submission</th><th>verdict</th>{headers}<th>why</th></tr></thead>\n");
    for (submission, grade) in &table.rows {
        let (name, verdict) = (escape_name(&submission.name), escape_html(&grade.verdict));
        body += &format!(
            "<tr><th><a href=\"{REPORTS_DIRECTORY}/{}/{REPORT_PAGE}\">{name}</a></th>",
            submission.directory_name
        );
        body += &format!("<td class=\"{verdict}\">{verdict}</td>");
        for result in table.rule_names.iter().map(|name| grade.rules.get(name)) {
            body += &result.map_or("<td></td>".into(), |result| {
                let why = escape_html(result.why.as_deref().unwrap_or_default());
                format!("<td class=\"{0}\" title=\"{why}\">{0}</td>", result.verdict)
            });
        }
        body.extend(table.format_figures(grade).iter().map(|figure| format!("<td class=\"figure\">{figure}</td>")));
        body += &format!("<td class=\"why\">{}</td></tr>\n", escape_html(&grade.why));
    }
    render_page("Grades", &(body + "</table>\n"))
}
