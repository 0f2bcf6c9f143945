//! The HTTP endpoints of `gildia play`.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard},
};

use serde::Deserialize;
use serde_json::json;

use super::{
    Command, Game,
    http::{Api, Request, Response, Status},
    lock_ignoring_poison, parse_client_version,
};
use crate::check::{Goal, Limits};

/// The number of latest commands whose repetition is recognized.
const MAX_REMEMBERED_COMMANDS: usize = 256;

/// The body of `api/command`.
#[derive(Deserialize)]
struct CommandRequest {
    command: Command,
    /// Identifies the command, so that it is applied once even if a lost response makes the client repeat it.
    id: Option<String>,
    /// The version that the client displays.
    version: Option<i64>,
}

/// The game that all tabs share.
pub struct SharedGame {
    pub game: Game,
    /// The number of applied commands.
    version: i64,
    /// The ids of the latest applied commands, newest first.
    command_ids: VecDeque<String>,
}

/// Serializes and persists a game.
pub trait GameStore: Send + Sync {
    /// Formats the applied transitions of `game` as a script.
    fn format_script(&self, game: &Game) -> String;

    /// Persists `game`. Called after each successful command, with the game locked.
    fn save_game(&self, game: &Game) -> anyhow::Result<()>;
}

/// The game and the search parameters that the connection threads share.
pub struct PlayApi<Store> {
    shared_game: Mutex<SharedGame>,
    store: Store,
    goal: Goal,
    limits: Limits,
    /// Serializes the searches, because each may use the entire memory limit.
    search_lock: Mutex<()>,
}

impl<Store: GameStore> PlayApi<Store> {
    /// `goal` and `limits` apply to each check request.
    pub fn new(game: Game, store: Store, goal: Goal, limits: Limits) -> Self {
        let shared_game = Mutex::new(SharedGame { game, version: 0, command_ids: VecDeque::new() });
        Self { shared_game, store, goal, limits, search_lock: Mutex::new(()) }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn lock_game(&self) -> MutexGuard<'_, SharedGame> {
        lock_ignoring_poison(&self.shared_game)
    }

    /// Responds with the page's data and the move panel's. The latter has the script, so that a tab can always save it.
    fn serve_frame(&self, SharedGame { game, version, .. }: &SharedGame) -> Response {
        let (page_data, mut move_panel) = game.build_frame();
        move_panel["version"] = json!(version);
        move_panel["script"] = json!(self.store.format_script(game));
        Response::from_json(&(page_data, move_panel))
    }

    fn handle_command(&self, CommandRequest { command, id, version }: CommandRequest) -> Result<Response, Response> {
        let shared_game = &mut *self.lock_game();
        let create_conflict = |message: String| Response::from_text(Status::Conflict, message);
        if id.as_ref().is_some_and(|id| shared_game.command_ids.contains(id)) {
            return Ok(self.serve_frame(shared_game));
        }
        if command.can_discard_moves() && version.is_some_and(|version| version != shared_game.version) {
            return Err(create_conflict("another tab has changed the game, so the move was not made".into()));
        }
        shared_game.game.apply_command(command).map_err(|error| create_conflict(error.to_string()))?;
        shared_game.version += 1;
        shared_game.command_ids.push_front(id.unwrap_or_default());
        shared_game.command_ids.truncate(MAX_REMEMBERED_COMMANDS);
        self.store.save_game(&shared_game.game).map_err(|error| create_conflict(format!("{error:#}")))?;
        Ok(self.serve_frame(shared_game))
    }

    /// Runs the search without the game lock, so that frames and commands are served concurrently.
    fn serve_check(&self) -> Response {
        let check_request = self.lock_game().game.create_check_request(self.goal, self.limits);
        let _search_guard = lock_ignoring_poison(&self.search_lock);
        Response::from_json(&check_request.run_check())
    }
}

impl<Store: GameStore> Api for PlayApi<Store> {
    fn handle_request(&self, endpoint: &str, request: &Request) -> Result<Response, Response> {
        match endpoint {
            "command" => request.require_post().and_then(|()| self.handle_command(request.parse_json()?)),
            "check" => request.require_post().map(|()| self.serve_check()),
            _ => {
                let client_version = parse_client_version(endpoint, request)?;
                let shared_game = self.lock_game();
                let is_current = client_version == shared_game.version;
                Ok(if is_current { Response::new(Status::NoContent) } else { self.serve_frame(&shared_game) })
            }
        }
    }
}
