//! Mutation tests: the reduced search must detect each mutant of `classic` at a size where the full search is
//! infeasible.

use std::cell::Cell;

use gildia::check::{CheckConfig, Goal, check_model};
use gildia::guild::{Charter, House, Rank, Rule};
use gildia::lock::RicartAgrawalaMessage::{Confirm, Request};
use gildia::protocol::{
    Description, Effects, Impossible, Thief,
    classic::{Classic, Message},
};

use crate::check::{LIMITS, get_violated_rule};
use crate::support::create_scenario;

/// A bug that a mutant has in exactly one state.
#[derive(Clone, Copy, Debug)]
enum Mutation {
    /// Confirms a house REQUEST instead of deferring it.
    ConfirmsInsteadOfDeferring,
    /// Ignores a house REQUEST.
    DropsHouseRequest,
    /// Ignores a RELEASE.
    DropsRelease,
    /// Confirms a queue REQUEST without enqueuing it.
    SkipsEnqueue,
    /// Handles a house REQUEST, and also counts it as a CONFIRM from the requester.
    TreatsRequestAsConfirm,
}

thread_local! {
    /// The state name and mutation of the current test. The search runs on the test's thread.
    static MUTATION: Cell<(&'static str, Mutation)> = const { Cell::new(("", Mutation::DropsHouseRequest)) };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Mutant(Classic);

impl Thief for Mutant {
    type Message = Message;

    const PROTOCOL: Description = Classic::PROTOCOL;

    fn communicate(
        &mut self,
        from: Rank,
        message: Message,
        effects: &mut impl Effects<Message>,
    ) -> Result<(), Impossible> {
        let (state, mutation) = MUTATION.get();
        match (mutation, message) {
            _ if self.state() != state => self.0.communicate(from, message, effects)?,
            (Mutation::ConfirmsInsteadOfDeferring, Message::House { house, message: Request { .. } }) => {
                effects.send(from, Message::House { house, message: Confirm })
            }
            (Mutation::DropsHouseRequest, Message::House { message: Request { .. }, .. })
            | (Mutation::DropsRelease, Message::Release { .. }) => {}
            (Mutation::SkipsEnqueue, Message::Request { stop, .. }) => effects.send(from, Message::Confirm { stop }),
            (Mutation::TreatsRequestAsConfirm, Message::House { house, message: Request { .. } }) => {
                self.0.communicate(from, message, effects)?;
                self.0.communicate(from, Message::House { house, message: Confirm }, effects)?;
            }
            _ => self.0.communicate(from, message, effects)?,
        }
        Ok(())
    }

    fn new(own_rank: Rank, charter: &Charter) -> Self {
        Self(Classic::new(own_rank, charter))
    }

    fn start(&mut self, effects: &mut impl Effects<Message>) {
        self.0.start(effects);
    }

    fn finish_task(&mut self, effects: &mut impl Effects<Message>) {
        self.0.finish_task(effects);
    }

    fn end_quarantine(&mut self, house: House, effects: &mut impl Effects<Message>) {
        self.0.end_quarantine(house, effects);
    }

    fn request_stop(&mut self) {
        self.0.request_stop();
    }

    fn step(&mut self, effects: &mut impl Effects<Message>) -> bool {
        self.0.step(effects)
    }

    fn is_finished(&self, charter: &Charter) -> bool {
        self.0.is_finished(charter)
    }

    fn state(&self) -> &'static str {
        self.0.state()
    }

    fn commutes(&self, from: Rank, message: &Message, may_be_stopped: bool, charter: &Charter) -> bool {
        self.0.commutes(from, message, may_be_stopped, charter)
    }
}

#[test]
fn reduced_search_detects_each_mutant_with_four_thieves() {
    for (state, mutation, desk_count, rule) in [
        ("House_critical_section", Mutation::ConfirmsInsteadOfDeferring, 2, Rule::House),
        ("House_wait_for_confirm", Mutation::ConfirmsInsteadOfDeferring, 4, Rule::House),
        ("Partnership_wait_for_confirm", Mutation::ConfirmsInsteadOfDeferring, 2, Rule::Quarantine),
        ("Retired", Mutation::ConfirmsInsteadOfDeferring, 2, Rule::Quarantine),
        ("Docs_critical_section", Mutation::DropsHouseRequest, 4, Rule::Deadlock),
        ("Docs_wait_for_top", Mutation::DropsRelease, 2, Rule::Deadlock),
        ("Docs_wait_for_top", Mutation::SkipsEnqueue, 2, Rule::Deadlock),
        ("House_wait_for_confirm", Mutation::TreatsRequestAsConfirm, 4, Rule::Bug),
    ] {
        MUTATION.set((state, mutation));
        let reductions = (Classic::PROTOCOL.reductions)(None);
        let config = CheckConfig { reductions, ..CheckConfig::new(create_scenario([4, desk_count, 1, 2])) };
        let outcome = check_model::<Mutant>(&config, Goal::Rule(rule), LIMITS, drop).outcome;
        assert_eq!(get_violated_rule(outcome), Some(rule), "{mutation:?} in {state}");
    }
}
