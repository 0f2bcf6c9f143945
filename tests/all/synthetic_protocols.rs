//! Minimal protocols, each of which exercises one edge case of the model checker.

use std::{cell::Cell, time::Duration};

use borsh::{BorshDeserialize, BorshSerialize};
use gildia::audit::{Audit, Verdict};
use gildia::catalog;
use gildia::check::{CheckConfig, CheckOutcome, Counterexample, Goal, Limit, Limits, check_model};
use gildia::driver::{Observers, stepper::Stepper};
use gildia::guild::{self, Audience, Charter, Fact, House, Rank, Rule, Task};
use gildia::protocol::{Description, Effects, Impossible, Reductions, Resource, Stamp, Thief};
use gildia::server::{Command, Game};
use gildia::trace::{Header, Trace, TraceFolder};

use self::Behavior::*;
use crate::check::{LIMITS, get_violated_rule};
use crate::support::{TestDirectory, create_scenario};

const EAGER_DELIVERY: Reductions = Reductions { eager_delivery: true, ..Reductions::NONE };
const STAMP_ORDER: Reductions = Reductions { stamp_order: true, ..Reductions::NONE };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Behavior {
    /// Forwards a token around the ring indefinitely.
    ForwardsToken,
    /// Like `ForwardsToken`, and each thief makes one request.
    ForwardsAndRequests,
    /// Like `ForwardsToken`, and the last thief enters the office without a partner after its rest.
    ForwardsAndEntersUnpaired,
    /// Like `ForwardsToken`, with an unbounded hop counter in the token.
    CountsHops,
    /// Forwards the token until thief 0 has completed its rest.
    Polls,
    /// Like `Polls`, and every other thief repeats its rest until then.
    PollsAndRepeatsRest,
    /// Fails unless two concurrent requests have equal stamps, as they do with concrete clocks.
    RequiresEqualStamps,
    /// Fails if two concurrent requests have equal stamps.
    RejectsEqualStamps,
    /// Draws one house at the start and two after the rest, and deadlocks on one draw sequence.
    DeadlocksOnDrawSequence,
    /// Draws until the result is house 1.
    RetriesDraw,
    /// Robs house 0, and reopens it after the quarantine timer of the given house and a rest.
    WaitsForTimer(House),
    /// Starts the quarantine timer of house 0 on entry instead of on exit.
    StartsTimerEarly,
    /// Finishes after its rest, with a token in flight.
    FinishesWithMessageInFlight,
    /// Finishes after its rest. After a stop request, first enters the office without a partner.
    EntersUnpairedAfterStop,
    FinishesImmediately,
    Panics,
}

thread_local! {
    /// The behavior of the current test. The search runs on the test's thread.
    static BEHAVIOR: Cell<Behavior> = const { Cell::new(FinishesImmediately) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize, strum::Display)]
enum Message {
    Token { hop_count: u64 },
    Request { stamp: Stamp, has_received_request: bool },
    Shutdown,
}

impl guild::Message for Message {
    const KINDS: &'static [&'static str] = &["synthetic"];

    fn kind(&self) -> usize {
        0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct SyntheticThief {
    rank: u32,
    has_rested: bool,
    has_received_request: bool,
    /// The stamp of this thief's request, if it was made before any request was received.
    initial_stamp: Option<Stamp>,
    first_draw: Option<House>,
    is_stop_requested: bool,
    is_finished: bool,
}

impl SyntheticThief {
    fn forward_token(&self, hop_count: u64, effects: &mut impl Effects<Message>) {
        effects.send(Rank((self.rank + 1) % effects.charter().sizes.thieves), Message::Token { hop_count });
    }

    fn broadcast_request(&mut self, effects: &mut impl Effects<Message>) {
        let has_received_request = self.has_received_request;
        let stamp =
            effects.request(Audience::All, Resource(9), |stamp| Message::Request { stamp, has_received_request });
        self.initial_stamp = if has_received_request { None } else { Some(stamp) };
    }
}

impl Thief for SyntheticThief {
    type Message = Message;

    const PROTOCOL: Description = Description::named("synthetic");

    fn new(own_rank: Rank, _: &Charter) -> Self {
        Self { rank: own_rank.0, ..Self::default() }
    }

    fn start(&mut self, effects: &mut impl Effects<Message>) {
        let house = House(0);
        match BEHAVIOR.get() {
            ForwardsToken
            | ForwardsAndRequests
            | ForwardsAndEntersUnpaired
            | CountsHops
            | Polls
            | PollsAndRepeatsRest
                if self.rank == 0 =>
            {
                self.forward_token(0, effects);
            }
            DeadlocksOnDrawSequence => self.first_draw = Some(effects.draw_house()),
            WaitsForTimer(timer_house) if self.rank == 0 => {
                effects.fact(Fact::HouseEnter { house });
                effects.fact(Fact::HouseLeave { house });
                return effects.quarantine(timer_house);
            }
            StartsTimerEarly if self.rank == 0 => {
                effects.fact(Fact::HouseEnter { house });
                effects.quarantine(house);
            }
            FinishesImmediately => return self.is_finished = true,
            _ => {}
        }
        effects.begin(Task::Rest);
    }

    fn communicate(
        &mut self,
        _: Rank,
        message: Message,
        effects: &mut impl Effects<Message>,
    ) -> Result<(), Impossible> {
        match (message, BEHAVIOR.get()) {
            (Message::Token { .. }, Polls | PollsAndRepeatsRest) if self.rank == 0 && self.has_rested => {
                effects.broadcast(Message::Shutdown);
                self.is_finished = true;
            }
            (Message::Token { hop_count }, CountsHops) => self.forward_token(hop_count + 1, effects),
            (Message::Token { .. }, FinishesWithMessageInFlight) => {}
            (Message::Token { hop_count }, _) => self.forward_token(hop_count, effects),
            (Message::Shutdown, _) => self.is_finished = true,
            (
                Message::Request { stamp, has_received_request },
                behavior @ (RequiresEqualStamps | RejectsEqualStamps),
            ) => {
                let is_tie = self.initial_stamp == Some(stamp);
                if !has_received_request && self.initial_stamp.is_some() && is_tie == (behavior == RejectsEqualStamps) {
                    return Err(Impossible);
                }
                self.has_received_request = true;
                self.is_finished = self.has_rested;
            }
            (Message::Request { .. }, _) => {}
        }
        Ok(())
    }

    fn finish_task(&mut self, effects: &mut impl Effects<Message>) {
        self.has_rested = true;
        match BEHAVIOR.get() {
            ForwardsAndRequests => self.broadcast_request(effects),
            ForwardsAndEntersUnpaired if self.rank == 2 => effects.fact(Fact::OfficeEnter),
            PollsAndRepeatsRest if self.rank != 0 => effects.begin(Task::Rest),
            RequiresEqualStamps | RejectsEqualStamps => {
                self.broadcast_request(effects);
                self.is_finished = self.has_received_request;
            }
            DeadlocksOnDrawSequence => {
                let draws = [self.first_draw.unwrap(), effects.draw_house(), effects.draw_house()];
                self.is_finished = self.rank == 0 || draws != [1, 2, 0].map(House);
            }
            RetriesDraw => while effects.draw_house() != House(1) {},
            WaitsForTimer(_) if self.rank == 0 => effects.fact(Fact::HouseReopen { house: House(0) }),
            StartsTimerEarly if self.rank == 0 => effects.fact(Fact::HouseLeave { house: House(0) }),
            FinishesWithMessageInFlight => {
                self.forward_token(0, effects);
                self.is_finished = true;
            }
            EntersUnpairedAfterStop => {
                self.is_stop_requested.then(|| effects.fact(Fact::OfficeEnter));
                self.is_finished = true;
            }
            Panics => panic!("injected panic"),
            _ => {}
        }
    }

    fn end_quarantine(&mut self, house: House, effects: &mut impl Effects<Message>) {
        match BEHAVIOR.get() {
            StartsTimerEarly if self.has_rested => effects.fact(Fact::HouseReopen { house }),
            StartsTimerEarly => {}
            _ => effects.begin(Task::Rest),
        }
    }

    fn request_stop(&mut self) {
        self.is_stop_requested = BEHAVIOR.get() == EntersUnpairedAfterStop;
    }

    fn is_finished(&self, _: &Charter) -> bool {
        self.is_finished
    }

    fn state(&self) -> &'static str {
        "Running"
    }

    fn commutes(&self, _: Rank, message: &Message, _: bool, _: &Charter) -> bool {
        let may_consume_token = self.rank == 0 && matches!(BEHAVIOR.get(), Polls | PollsAndRepeatsRest);
        matches!(message, Message::Token { .. }) && !may_consume_token
    }
}

fn configure_search(behavior: Behavior, thief_count: u32, reductions: Reductions) -> CheckConfig {
    BEHAVIOR.set(behavior);
    let mut config = CheckConfig { reductions, ..CheckConfig::new(create_scenario([thief_count, 2, 3, 0])) };
    config.scenario.protocol = "synthetic".into();
    config
}

fn run_search(config: &CheckConfig, goal: Goal) -> CheckOutcome {
    check_model::<SyntheticThief>(config, goal, LIMITS, drop).outcome
}

#[track_caller]
fn find_counterexample(config: &CheckConfig) -> Counterexample {
    match run_search(config, Goal::Any) {
        CheckOutcome::Failure(counterexample) => counterexample,
        outcome => panic!("{outcome:?}"),
    }
}

#[test]
fn infinite_forwarding_is_livelock_with_stem_and_loop() {
    for (behavior, stem_length) in [(ForwardsToken, 3), (ForwardsAndRequests, 9)] {
        for reductions in [Reductions::NONE, STAMP_ORDER, EAGER_DELIVERY] {
            let config = configure_search(behavior, 3, reductions);
            let counterexample = find_counterexample(&config);
            assert_eq!(counterexample.failure.rule, Rule::Livelock);
            let loop_start = counterexample.loop_start.unwrap();
            // Fairness requires all rest timers to expire and all requests to be delivered before the cycle.
            assert!((stem_length..stem_length + 6).contains(&loop_start), "{behavior:?} {reductions:?}: {loop_start}");
            assert_eq!(counterexample.transitions.len() - loop_start, 3, "{behavior:?} {reductions:?}");
            assert_eq!(get_violated_rule(run_search(&config, Goal::Rule(Rule::Livelock))), Some(Rule::Livelock));
        }
    }
    assert_eq!(
        get_violated_rule(run_search(
            &configure_search(ForwardsToken, 3, Reductions::NONE),
            Goal::Rule(Rule::Deadlock)
        )),
        None
    );
}

#[test]
fn livelock_is_recorded_in_trace() {
    let config = configure_search(ForwardsToken, 3, Reductions::NONE);
    let directory = TestDirectory::new();
    let writer =
        TraceFolder::open(&directory.resolve_path("t"), false).unwrap().replace(&Header::repeatable(&config.scenario));
    let mut observers = Observers::default().with(writer.ok());
    let mut stepper = Stepper::new::<SyntheticThief>(&config.scenario, &mut observers);
    find_counterexample(&config).replay(&mut stepper, &mut observers, |_, _| ()).unwrap();
    drop(observers);
    assert_eq!(Audit::of(&Trace::read(&directory.resolve_path("t")).unwrap()).unwrap().verdict(), Verdict::Broken);
    directory
        .run_gildia("audit t")
        .assert_exit_code(1)
        .assert_stdout_contains("BROKEN: livelock")
        .assert_stdout_contains("a loop of 3 steps by thieves 0, 1 and 2");
    directory.run_gildia("view t -o t.html").assert_exit_code(0);
}

#[test]
fn unfair_cycle_is_not_livelock() {
    for behavior in [Polls, PollsAndRepeatsRest] {
        for reductions in [Reductions::NONE, EAGER_DELIVERY] {
            for can_stop_anytime in [false, true] {
                let config = CheckConfig { can_stop_anytime, ..configure_search(behavior, 3, reductions) };
                assert_eq!(get_violated_rule(run_search(&config, Goal::Any)), None, "{behavior:?} in {config:?}");
            }
        }
    }
}

#[test]
fn eager_delivery_cycle_does_not_starve_other_transitions() {
    let outcome =
        run_search(&configure_search(ForwardsAndEntersUnpaired, 3, EAGER_DELIVERY), Goal::Rule(Rule::Pairing));
    assert_eq!(get_violated_rule(outcome), Some(Rule::Pairing));
}

#[test]
fn unbounded_states_or_draws_return_no_verdict() {
    let limits = Limits { max_duration: Duration::from_millis(500), ..LIMITS };
    let outcome =
        check_model::<SyntheticThief>(&configure_search(CountsHops, 2, Reductions::NONE), Goal::Any, limits, drop)
            .outcome;
    assert!(matches!(outcome, CheckOutcome::Inconclusive(Limit::Time)), "{outcome:?}");
    let outcome = run_search(&configure_search(RetriesDraw, 2, Reductions::NONE), Goal::Any);
    assert!(matches!(outcome, CheckOutcome::Inconclusive(Limit::Draws)), "{outcome:?}");
}

#[test]
fn concrete_lamport_clocks_determine_verdict() {
    for reductions in [Reductions::NONE, STAMP_ORDER] {
        assert_eq!(
            get_violated_rule(run_search(&configure_search(RequiresEqualStamps, 2, reductions), Goal::Any)),
            None
        );
    }
    assert_eq!(
        get_violated_rule(run_search(&configure_search(RejectsEqualStamps, 2, Reductions::NONE), Goal::Any)),
        Some(Rule::Bug)
    );
}

#[test]
fn search_explores_every_draw_combination() {
    let config = configure_search(DeadlocksOnDrawSequence, 2, Reductions::NONE);
    let observers = &mut Observers::default();
    let mut stepper = Stepper::new::<SyntheticThief>(&config.scenario, observers);
    let mut script = Vec::new();
    find_counterexample(&config)
        .replay(&mut stepper, observers, |current_stepper, transition| {
            script.push(current_stepper.format_transition(transition))
        })
        .unwrap();
    assert_eq!(script, ["0 starts draws 0", "1 starts draws 1", "0 ends rest draws 0 0", "1 ends rest draws 2 0"]);
}

#[test]
fn quarantine_requires_timer_of_same_house_started_after_robbery() {
    for (behavior, expects_violation) in
        [(WaitsForTimer(House(0)), false), (WaitsForTimer(House(1)), true), (StartsTimerEarly, true)]
    {
        let outcome = run_search(&configure_search(behavior, 2, Reductions::NONE), Goal::Rule(Rule::Quarantine));
        assert_eq!(get_violated_rule(outcome), expects_violation.then_some(Rule::Quarantine), "{behavior:?}");
    }
}

#[test]
fn wrong_robbery_count_and_late_message_are_failures() {
    let mut idle_config = configure_search(FinishesImmediately, 2, Reductions::NONE);
    idle_config.scenario.charter.robberies = Some(1);
    assert_eq!(find_counterexample(&idle_config).failure.why, "the guild stopped after 0 robberies, not 1");
    assert!(
        find_counterexample(&configure_search(FinishesWithMessageInFlight, 2, Reductions::NONE))
            .failure
            .why
            .ends_with("in a finished run")
    );
}

#[test]
fn panic_is_reported_as_crash() {
    assert_eq!(
        get_violated_rule(run_search(&configure_search(Panics, 2, Reductions::NONE), Goal::Rule(Rule::House))),
        Some(Rule::Crashed)
    );
}

#[test]
fn advice_finds_violation_after_stop_without_injected_fault() {
    let get_advice = |first_transition: &str| {
        let mut game = Game::new(
            catalog::create_protocol::<SyntheticThief>(),
            configure_search(EntersUnpairedAfterStop, 2, Reductions::NONE),
        );
        game.apply_command(Command::Move(first_transition.into())).unwrap();
        game.create_check_request(Goal::Any, LIMITS).run_check()
    };
    assert!(get_advice("1 ends rest").text.starts_with("No."));
    assert_eq!(get_advice("1 stops").counterexample.last().unwrap(), "1 ends rest");
}
