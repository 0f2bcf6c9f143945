//! Parsing and formatting of transitions. docs/check.md lists the syntax.

use itertools::Itertools;

use super::{Action, Channel, InFlightMessage, Stepper, Transition};
use crate::driver::Timer;
use crate::guild::{House, InputError, Rank, Task, escape_control_characters};

const TRANSITION_SYNTAX: &str = "`0 -> 1`, `0 -> 1 KIND`, `0 ends rest` (or paperwork, robbery, quarantine, timeout ID), `0 stops`, `0 crashes` or `lose 0 -> 1`";

impl Stepper {
    /// Parses `text` as a transition, which must be enabled in the current state.
    pub fn parse_transition(&self, text: &str) -> Result<Transition, InputError> {
        let tokens: Vec<&str> = text.split_whitespace().collect();
        let (tokens, draws) = match tokens.iter().position(|&token| token == "draws") {
            Some(index) => (&tokens[..index], &tokens[index + 1..]),
            None => (&tokens[..], &[][..]),
        };
        let action = match *tokens {
            [from, "->", to, ref kind @ ..] => Action::Deliver(self.resolve_channel(from, to, kind)?),
            ["lose", from, "->", to, ref kind @ ..] => Action::Lose(self.resolve_channel(from, to, kind)?),
            [rank, "crashes"] => Action::Crash(self.parse_rank(rank)?),
            [rank, "ends", "timeout", id] => Action::Expire(self.parse_rank(rank)?, Timer::Timeout(parse_number(id)?)),
            [rank, "ends", "rest"] => Action::Expire(self.parse_rank(rank)?, Timer::Task(Task::Rest)),
            [rank, "ends", "paperwork"] => Action::Expire(self.parse_rank(rank)?, Timer::Task(Task::Paperwork)),
            [rank, "ends", "robbery"] => Action::Expire(self.parse_rank(rank)?, Timer::Task(Task::Robbery)),
            [rank, "ends", "quarantine"] => self.resolve_single_quarantine(self.parse_rank(rank)?)?,
            [rank, "ends", "quarantine", house_number] => {
                Action::Expire(self.parse_rank(rank)?, Timer::Quarantine(parse_house(house_number)?))
            }
            [rank, "stops"] => Action::Stop(self.parse_rank(rank)?),
            [rank, "starts"] => Action::Start(self.parse_rank(rank)?),
            _ => {
                return Err(InputError(format!(
                    "invalid move `{}`: write {TRANSITION_SYNTAX}",
                    escape_control_characters(text.trim())
                )));
            }
        };
        let transition = Transition { action, draws: draws.iter().copied().map(parse_house).try_collect()? };
        self.validate_transition(&transition)?;
        Ok(transition)
    }

    /// Formats an enabled transition in the syntax of [`Stepper::parse_transition`].
    pub fn format_transition(&self, transition: &Transition) -> String {
        let rank = transition.action.get_rank().0;
        let mut text = match transition.action {
            Action::Deliver(channel) => self.format_channel(channel),
            Action::Lose(channel) => format!("lose {}", self.format_channel(channel)),
            Action::Crash(_) => format!("{rank} crashes"),
            Action::Expire(_, Timer::Timeout(id)) => format!("{rank} ends timeout {id}"),
            Action::Expire(_, Timer::Task(task)) => format!("{rank} ends {task}"),
            Action::Expire(_, Timer::Quarantine(house)) => format!("{rank} ends quarantine {}", house.0),
            Action::Stop(_) => format!("{rank} stops"),
            Action::Start(_) => format!("{rank} starts"),
        };
        if !transition.draws.is_empty() {
            text += &format!(" draws {}", transition.draws.iter().map(|house| house.0).join(" "));
        }
        text
    }

    fn parse_rank(&self, token: &str) -> Result<Rank, InputError> {
        let max_rank = self.scenario.charter.sizes.thieves - 1;
        match token.parse() {
            Ok(number) if number <= max_rank => Ok(Rank(number)),
            _ => Err(InputError(format!(
                "invalid rank `{}`: ranks run from 0 to {max_rank}",
                escape_control_characters(token)
            ))),
        }
    }

    /// Lists the messages from `from` to `to` that are first on their channels, oldest first.
    fn list_heads(&self, from: Rank, to: Rank) -> Vec<InFlightMessage<'_>> {
        let mut heads = self.list_messages();
        heads.retain(|message| message.channel.from == from && message.channel.to == to);
        heads.dedup_by_key(|message| message.channel);
        heads.sort_by_key(|message| message.id);
        heads
    }

    fn format_channel(&self, channel: Channel) -> String {
        let (heads, text) =
            (self.list_heads(channel.from, channel.to), format!("{} -> {}", channel.from.0, channel.to.0));
        let Some(index) = heads.iter().position(|head| head.channel == channel) else { return text };
        let kind = heads[index].message.get_kind_name();
        match heads[..index].iter().filter(|head| head.message.get_kind_name() == kind).count() {
            0 => format!("{text} {kind}"),
            older_count => format!("{text} {kind} @{}", older_count + 1),
        }
    }

    /// Selects the oldest head between `from` and `to` of the kind in `tokens`, or of any kind. `@2` selects the second.
    fn resolve_channel(&self, from: &str, to: &str, mut tokens: &[&str]) -> Result<Channel, InputError> {
        let (from, to) = (self.parse_rank(from)?, self.parse_rank(to)?);
        let mut older_count = 0;
        if let Some(ordinal) = tokens.last().and_then(|token| token.strip_prefix('@')) {
            older_count = (parse_number(ordinal)? as usize).wrapping_sub(1);
            tokens = &tokens[..tokens.len() - 1];
        }
        let (heads, kind) = (self.list_heads(from, to), &tokens.join(" "));
        let mut candidates = heads.iter().filter(|head| kind.is_empty() || head.message.get_kind_name() == kind);
        if let Some(head) = candidates.nth(older_count) {
            return Ok(head.channel);
        }
        if heads.is_empty() {
            return Err(InputError(format!("no message from {from} is in flight to {to}")));
        }
        if older_count > 0 {
            return Err(InputError(format!("fewer such messages from {from} can reach {to} next")));
        }
        let kinds = heads.iter().map(|head| head.message.get_kind_name()).join("` or `");
        Err(InputError(format!(
            "the next message from {from} to {to} is `{kinds}`, not `{}`",
            escape_control_characters(kind)
        )))
    }

    fn resolve_single_quarantine(&self, rank: Rank) -> Result<Action, InputError> {
        let mut timers = self.get_thief_status(rank).timers;
        timers.retain(|timer| matches!(timer, Timer::Quarantine(_)));
        match timers[..] {
            [single_timer] => Ok(Action::Expire(rank, single_timer)),
            [] => Err(InputError(format!("{rank} has no quarantine timer"))),
            _ => Err(InputError(format!("{rank} has several quarantine timers: add the house number"))),
        }
    }
}

fn parse_house(token: &str) -> Result<House, InputError> {
    token.parse().map(House).map_err(|_| {
        InputError(format!("invalid house `{}`: expected a house number", escape_control_characters(token)))
    })
}

fn parse_number(token: &str) -> Result<u32, InputError> {
    token.parse().map_err(|_| InputError(format!("invalid number `{}`", escape_control_characters(token))))
}
