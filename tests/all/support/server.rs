//! Runs `watch` or `play` in a temporary directory, and sends HTTP requests to it.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command},
};

use serde_json::Value;

use super::{CommandOutput, TestDirectory, create_gildia_command, send_signal, wait_for_output};

pub struct TestServer {
    child: Option<Child>,
    pub url: String,
}

impl TestServer {
    pub fn start(directory: &TestDirectory, arguments: &str) -> Self {
        Self::from_command(directory, &mut create_gildia_command(arguments))
    }

    pub fn from_command(directory: &TestDirectory, command: &mut Command) -> Self {
        let mut child = directory.spawn_command(command);
        let mut url = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        assert!(url.starts_with("http://127.0.0.1:"), "{:?}", wait_for_output(child));
        Self { child: Some(child), url: url.trim().into() }
    }

    pub fn get_text(&self, path: &str) -> String {
        let (status, text) = send_request(&format!("{}{path}", self.url), None);
        assert_eq!(status, 200, "{text}");
        text
    }

    pub fn get_json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get_text(path)).unwrap()
    }

    /// Returns the parsed response body for status 200, and the error text for any other status.
    pub fn post_json(&self, path: &str, body: Value) -> Result<Value, String> {
        let (status, text) = send_request(&format!("{}{path}", self.url), Some(body));
        if status == 200 { Ok(serde_json::from_str(&text).unwrap()) } else { Err(text) }
    }

    /// Sends `command` to a `play` server, and returns the resulting frame.
    pub fn send_command(&self, command: Value) -> Result<Value, String> {
        self.post_json("api/command", serde_json::json!({"command": command}))
    }

    pub fn interrupt(mut self) -> CommandOutput {
        let child = self.child.take().unwrap();
        send_signal("INT", child.id());
        wait_for_output(child)
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

/// Sends a POST request if `body` is given, otherwise a GET request. Returns the status code and the response body.
pub fn send_request(url: &str, body: Option<Value>) -> (u16, String) {
    let agent: ureq::Agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
    let response = match body {
        Some(body) => agent.post(url).content_type("application/json").send(body.to_string()),
        None => agent.get(url).call(),
    };
    let mut response = response.unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}
