//! Builds the HTML page: one file with the scripts, the stylesheets and the run's data.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use super::{PageData, Timeline};

macro_rules! embed_sources {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../web/src/", $name)))),*] };
}

const STYLES: [(&str, &str); 5] =
    embed_sources!["page.css", "guild_panel.css", "ring.css", "move_panel.css", "cause.css"];
const MODULES: &[(&str, &str)] = &embed_sources![
    "arrows.js",
    "axes.js",
    "caption.js",
    "cause.js",
    "cell_assignment.js",
    "connection.js",
    "controls.js",
    "diagram.js",
    "dom.js",
    "format.js",
    "goto_dialog.js",
    "guild_panel.js",
    "in_flight_messages.js",
    "knowledge.js",
    "lanes.js",
    "legend.js",
    "location_index.js",
    "main.js",
    "move_panel.js",
    "palette.js",
    "panels.js",
    "play.js",
    "player.js",
    "resources.js",
    "ring.js",
    "run.js",
    "saved_game.js",
    "snapshot.js",
    "thief_panel.js",
    "tiles.js",
    "tokens.js",
    "verdict.js",
    "viewport.js",
    "wait_graph.js",
    "watch.js"
];

pub fn write_timeline(timeline: &Timeline<'_>, output: &mut dyn Write) -> io::Result<()> {
    // Base64 encoding prevents the HTML parser from interpreting any text from the trace.
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&serde_json::to_vec(&PageData::from_timeline(timeline))?)?;
    let page = assemble_page("replay", "'none'").replace("<!-- run -->", &BASE64_STANDARD.encode(encoder.finish()?));
    output.write_all(page.as_bytes())
}

/// Whether the file at `path` is a page that gildia generated.
pub fn is_page(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.contains("<title>gildia: ") && text.contains("gildia/main.js"))
}

/// Returns the page without embedded data, which it fetches from the server. `mode` is "watch" or "play".
pub fn render_served_page(mode: &str) -> String {
    assemble_page(mode, "'self'")
}

fn assemble_page(mode: &str, connect_src: &str) -> String {
    include_str!("../../web/src/page.html")
        .replace("data-mode=\"\"", &format!("data-mode=\"{mode}\""))
        .replace("connect-src 'none'", &format!("connect-src {connect_src}"))
        .replace("/* style */", &STYLES.map(|(_, source)| source).concat())
        .replace("{ \"imports\": {} }", &build_import_map().to_string())
}

/// A module in a `data:` URL cannot resolve relative imports, so the import map gives each module a bare specifier.
fn build_import_map() -> Value {
    let encode_module = |&(name, source): &(&str, &str)| {
        let source = BASE64_STANDARD.encode(source.replace("from \"./", "from \"gildia/"));
        (format!("gildia/{name}"), format!("data:text/javascript;charset=utf-8;base64,{source}"))
    };
    json!({"imports": MODULES.iter().map(encode_module).collect::<Value>()})
}
