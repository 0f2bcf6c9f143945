//! Serializes the state of a game and its enabled transitions for the page. move_panel.js declares the same JSON schema.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Game;
use crate::driver::Timer;
use crate::driver::stepper::{Action, InFlightMessage, Stepper};
use crate::guild::Rank;

pub fn serialize_move_panel(game: &Game) -> Value {
    let stepper = &game.stepper;
    let thieves = game.config.scenario.charter.sizes.ranks().map(|rank| serialize_thief(game, rank));
    let applied_count = game.count_applied_transitions();
    json!({
        "appliedMoveCount": applied_count,
        "totalMoveCount": game.transitions.len(),
        "lastMove": applied_count.checked_sub(1).map(|last_index| &game.transitions[last_index].1),
        "hasNewViolation": !stepper.failures().is_empty(),
        "isTerminal": stepper.list_actions().is_empty(),
        "canStep": game.find_next_action().is_some(),
        "channels": serialize_channels(game),
        "thieves": thieves.collect::<Value>(),
    })
}

/// Serializes the channels that are non-empty or held.
fn serialize_channels(game: &Game) -> Value {
    let messages = game.stepper.list_messages();
    let mut channels: BTreeMap<(Rank, Rank), Vec<&InFlightMessage<'_>>> =
        game.held_channels.iter().map(|&endpoints| (endpoints, vec![])).collect();
    for message in &messages {
        channels.entry((message.channel.from, message.channel.to)).or_default().push(message);
    }
    let serialize_channel = |((sender, recipient), mut channel_messages): ((Rank, Rank), Vec<&InFlightMessage<'_>>)| {
        channel_messages.sort_by_key(|message| message.id);
        let options = channel_messages.iter().enumerate().map(|(index, message)| {
            let is_queue_head =
                channel_messages[..index].iter().all(|earlier_message| earlier_message.channel != message.channel);
            let transitions = if is_queue_head {
                format_transitions(&game.stepper, Action::Deliver(message.channel))
            } else {
                Vec::new()
            };
            let loss = format_transitions(&game.stepper, Action::Lose(message.channel)).pop().filter(|_| is_queue_head);
            let (label, kind) = (message.message.to_string(), message.message.get_kind_name());
            json!({"label": label, "kind": kind, "moves": transitions, "lossMove": loss})
        });
        let is_held = game.held_channels.contains(&(sender, recipient));
        json!({"from": sender, "to": recipient, "isHeld": is_held, "options": options.collect::<Value>()})
    };
    channels.into_iter().map(serialize_channel).collect()
}

fn serialize_thief(game: &Game, rank: Rank) -> Value {
    let status = game.stepper.get_thief_status(rank);
    let mut actions = vec![(Action::Start(rank), "start".to_string())];
    actions.extend(status.timers.iter().map(|&timer| match timer {
        Timer::Task(task) => (Action::Expire(rank, timer), format!("end {task}")),
        Timer::Quarantine(house) => (Action::Expire(rank, timer), format!("end quarantine of {house}")),
        Timer::Timeout(id) => (Action::Expire(rank, timer), format!("end timeout {id}")),
    }));
    if game.config.can_stop_anytime && status.wait_reason.is_some() {
        actions.push((Action::Stop(rank), "ask to stop".into()));
    }
    let serialize_option = |(action, label)| {
        let transitions = format_transitions(&game.stepper, action);
        (!transitions.is_empty()).then(|| json!({"label": label, "moves": transitions}))
    };
    let options: Value = actions.into_iter().filter_map(serialize_option).collect();
    json!({
        "waitReason": status.wait_reason,
        "hasCrashed": status.has_crashed,
        "isFrozen": game.frozen_ranks.contains(&rank),
        "options": options,
        "crashMove": format_transitions(&game.stepper, Action::Crash(rank)).pop(),
    })
}

/// Formats the transitions of `action` in script syntax, one per combination of random draws.
fn format_transitions(stepper: &Stepper, action: Action) -> Vec<String> {
    stepper
        .list_action_transitions(action)
        .unwrap_or_default()
        .iter()
        .map(|transition| stepper.format_transition(transition))
        .collect()
}
