//! Tests of the HTTP server of `watch` and `play`.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::support::{
    TestDirectory, create_gildia_command,
    server::{TestServer, send_request},
    wait_until,
};

#[test]
fn request_without_secret_is_rejected() {
    let directory = TestDirectory::new();
    let mut secrets = Vec::new();
    for (command, path) in [("watch later", "api/frame/-1"), ("play", "api/frame/-1")] {
        let server = TestServer::start(&directory, command);
        let (host, secret) = server.url.trim_end_matches('/').rsplit_once('/').unwrap();
        assert_eq!(secret.len(), 32);
        assert!(server.get_text("").contains("<canvas") && server.get_json(path).is_array());
        assert!(send_request(&format!("{host}/{secret}"), None).1.contains("<canvas"));
        let wrong_secret = format!("{}x/", &secret[..31]);
        for path_prefix in ["", "x/", &wrong_secret, &format!("{secret}0/")] {
            for (endpoint, body) in [("", None), (path, None), ("api/command", Some(json!("step")))] {
                let (status, response_body) = send_request(&format!("{host}/{path_prefix}{endpoint}"), body);
                assert!(
                    [403, 404].contains(&status) && response_body.len() < 50,
                    "{path_prefix}{endpoint}: {status} {response_body}"
                );
            }
        }
        secrets.push(secret.to_owned());
        server.interrupt().assert_exit_code(130);
    }
    assert_ne!(secrets[0], secrets[1]);
}

#[test]
fn endpoints_return_expected_status_codes() {
    let directory = TestDirectory::new();
    let play_server = TestServer::start(&directory, "play");
    let watch_server = TestServer::start(&directory, "watch later");
    let current_frame_path = format!("api/frame/{}", watch_server.get_json("api/frame/-1")[0]);
    for (server, path, body, expected_status) in [
        (&play_server, "api/unknown", None, 404),
        (&play_server, "api/command", None, 405),
        (&play_server, "api/check", None, 405),
        (&play_server, "api/frame/-1", Some(json!(null)), 405),
        (&play_server, "api/command", Some(json!({"command": {"move": "2 -> 0"}})), 409),
        (&play_server, "api/command", Some(json!("unknown")), 422),
        (&watch_server, &current_frame_path, None, 204),
        (&watch_server, "api/frame/latest", None, 400),
        (&watch_server, "api/command", Some(json!("step")), 404),
    ] {
        assert_eq!(send_request(&format!("{}{path}", server.url), body).0, expected_status, "{path}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn server_listens_only_on_loopback() {
    let server = TestServer::start(&TestDirectory::new(), "play");
    let port: u16 = server.url.split([':', '/']).nth(4).unwrap().parse().unwrap();
    let socket_tables = ["tcp", "tcp6"].map(|file| fs::read_to_string(format!("/proc/net/{file}")).unwrap_or_default());
    let rows =
        socket_tables.iter().flat_map(|table| table.lines()).map(|row| row.split_whitespace().collect::<Vec<_>>());
    let listening_rows = rows.filter(|row| row[3] == "0A" && row[1].ends_with(&format!(":{port:04X}")));
    assert_eq!(listening_rows.map(|row| row[1]).collect::<Vec<_>>(), [format!("0100007F:{port:04X}")]);
}

#[cfg(target_os = "linux")]
#[test]
fn browser_receives_secret_through_private_file_not_arguments() {
    let directory = TestDirectory::new();
    directory.write_file("bin/xdg-open", "#!/bin/sh\necho \"$@\" >opened\n");
    fs::set_permissions(directory.resolve_path("bin/xdg-open"), fs::Permissions::from_mode(0o755)).unwrap();
    let server = TestServer::from_command(
        &directory,
        create_gildia_command("play --open").env("PATH", directory.resolve_path("bin")),
    );
    wait_until("the mock xdg-open has run", || {
        fs::read_to_string(directory.resolve_path("opened")).is_ok_and(|content| content.ends_with('\n'))
    });
    let redirect_path = directory.read_file("opened").trim().to_owned();
    assert!(fs::read_to_string(&redirect_path).unwrap().contains(&server.url));
    assert_eq!(fs::metadata(&redirect_path).unwrap().permissions().mode() & 0o077, 0);
    server.interrupt();
    assert!(!fs::exists(redirect_path).unwrap());
}

#[test]
fn port_in_use_is_rejected_before_trace_is_replaced() {
    let (directory, listener) = (TestDirectory::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    directory.run_gildia("sim -q --trace t").assert_exit_code(0);
    directory
        .run_gildia(&format!("play --trace t --force --port {port}"))
        .assert_usage_error(&format!("cannot listen on port {port}"));
    directory.run_gildia("audit t").assert_exit_code(0);
}
