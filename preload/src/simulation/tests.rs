//! Runs scripted ranks on the simulation, with no process or thread.

use std::collections::{BTreeMap, VecDeque};

use super::*;
use crate::protocol::{Adversary, ChoiceKind, SECOND, Schedule, Snapshot, ThreadStatus, decode_all, mix_hash};

const CONTEXT: Context = Context { communicator: Simulation::WORLD, is_collective: false };

#[derive(Clone, Copy)]
enum Instruction {
    Send {
        to: u32,
        tag: i32,
    },
    Receive {
        source: Option<u32>,
    },
    Sleep(Nanos),
    /// Sleeps for a second, again and again.
    SleepForever,
    Await(TransferId),
}

fn create_simulation(rank_count: usize, adversary: Adversary) -> Simulation {
    let schedule = Schedule {
        seed: 1,
        adversary,
        time_limit: 600 * SECOND,
        step_limit: 1 << 20,
        fair_phase_factor: 1,
        is_throttled: true,
    };
    let rank_count = rank_count as u32;
    Simulation::new(RunOptions {
        rank_count,
        schedule,
        has_details: false,
        debugged_rank: None,
        real_time_limit: 0,
        memory_limit: 0,
    })
}

fn create_calm_adversary() -> Adversary {
    Adversary::Replay { choices: Vec::new() }
}

/// Executes the next instruction of the current rank, and ends its turn.
fn execute_instruction(simulation: &mut Simulation, script: &mut VecDeque<Instruction>) {
    simulation.begin_call(&FunctionName::new("call"), script.len() as u64);
    if let Some(deadline) = simulation.choose_stall() {
        return simulation.suspend(Wait::Stall, Some(deadline));
    }
    let transfer = match script.pop_front() {
        Some(Instruction::Send { to, tag }) => {
            let (bytes, fields) = Default::default();
            simulation.start_send(OutgoingMessage {
                context: CONTEXT,
                to,
                tag,
                bytes,
                fields,
                mode: SendMode::Standard,
            })
        }
        Some(Instruction::Receive { source }) => {
            Some(simulation.start_receive(Pattern { context: CONTEXT, source, tag: None }))
        }
        Some(Instruction::Await(id)) => Some(id),
        Some(Instruction::Sleep(duration)) => {
            let deadline = simulation.compute_sleep_deadline(duration);
            return simulation.suspend(Wait::Sleep, Some(deadline));
        }
        Some(Instruction::SleepForever) => {
            script.extend([Instruction::Sleep(SECOND), Instruction::SleepForever]);
            None
        }
        None => {
            simulation.initialize_mpi(0);
            simulation.finalize_mpi();
            return simulation.exit_rank(String::new(), true, true);
        }
    };
    if let Some(id) = transfer.filter(|&id| !simulation.is_transfer_complete(id)) {
        script.push_front(Instruction::Await(id));
        return simulation.suspend(Wait::Transfers(vec![id]), None);
    }
    transfer.map(|id| simulation.finish_transfer(id));
    simulation.yield_current();
}

fn run_scripts(scripts: &[Vec<Instruction>], adversary: Adversary) -> (Vec<Event>, Snapshot) {
    let mut simulation = create_simulation(scripts.len(), adversary);
    let mut scripts: Vec<VecDeque<_>> = scripts.iter().map(|script| script.clone().into()).collect();
    while let Some(index) = simulation.select_next_thread() {
        execute_instruction(&mut simulation, &mut scripts[index]);
    }
    (decode_all(&simulation.log), simulation.take_snapshot())
}

/// Every rank sends all its messages before it receives, so only a synchronous send can deadlock.
fn create_random_scripts(seed: u64) -> Vec<Vec<Instruction>> {
    let (mut scripts, mut receives) = (vec![Vec::new(); 4], vec![Vec::new(); 4]);
    for index in 0..60 {
        let draw = |salt, count| (mix_hash(mix_hash(seed, index), salt) % count) as u32;
        let (from, to) = (draw(0, 4), draw(1, 4));
        scripts[from as usize].extend([
            Instruction::Sleep(u64::from(draw(2, 3)) * SECOND),
            Instruction::Send { to, tag: draw(3, 3) as i32 },
        ]);
        receives[to as usize].push(Instruction::Receive { source: None });
    }
    scripts.into_iter().zip(receives).map(|(sends, receives)| [sends, receives].concat()).collect()
}

fn list_choices(events: &[Event]) -> Vec<crate::protocol::Choice> {
    let get_choice =
        |event: &Event| if let EventKind::Choice { choice } = &event.kind { Some((**choice).clone()) } else { None };
    events.iter().filter_map(get_choice).collect()
}

#[test]
fn adversary_delivers_each_message_once_and_in_order() {
    let mut kinds = std::collections::BTreeSet::new();
    for seed in 0..200 {
        let adversary = if seed % 2 == 0 { Adversary::Delay { seed } } else { Adversary::Stall { seed } };
        let (events, snapshot) = run_scripts(&create_random_scripts(seed), adversary);
        assert_eq!((snapshot.ending, snapshot.warnings), (Some(Ending::Completed), vec![]));
        assert!(events.is_sorted_by_key(|event| event.time));
        let mut channels = BTreeMap::<_, VecDeque<_>>::new();
        for event in &events {
            match event.kind {
                EventKind::Send { id, to, .. } => channels.entry((event.thread.rank, to)).or_default().push_back(id),
                EventKind::Receive { from, id, .. } => {
                    assert_eq!(channels.get_mut(&(from, event.thread.rank)).unwrap().pop_front(), Some(id))
                }
                _ => {}
            }
        }
        assert!(channels.values().all(VecDeque::is_empty));
        kinds.extend(list_choices(&events).iter().map(|choice| choice.kind));
    }
    assert_eq!(Vec::from_iter(kinds), [ChoiceKind::Stall, ChoiceKind::MessageDelay, ChoiceKind::SleepExtension]);
}

#[test]
fn recorded_choices_repeat_a_run() {
    for seed in 0..50 {
        for adversary in [Adversary::Delay { seed }, Adversary::Stall { seed }, Adversary::Synchronous { seed }] {
            let (events, snapshot) = run_scripts(&create_random_scripts(seed), adversary);
            let replay = Adversary::Replay { choices: list_choices(&events) };
            assert_eq!(run_scripts(&create_random_scripts(seed), replay), (events, snapshot));
        }
    }
}

#[test]
fn sends_to_each_other_deadlock_only_without_buffering() {
    let scripts = [1, 0].map(|to| vec![Instruction::Send { to, tag: 0 }, Instruction::Receive { source: None }]);
    assert_eq!(run_scripts(&scripts, create_calm_adversary()).1.ending, Some(Ending::Completed));
    assert!(
        (0..8).any(|seed| run_scripts(&scripts, Adversary::Synchronous { seed }).1.ending == Some(Ending::Blocked))
    );
}

#[test]
fn only_threads_that_wait_for_each_other_are_deadlocked() {
    let receive = |source| vec![Instruction::Receive { source }];
    let scripts = [
        receive(Some(1)),
        receive(Some(0)),
        receive(Some(0)),
        receive(None),
        receive(Some(5)),
        vec![Instruction::SleepForever],
    ];
    let (_, snapshot) = run_scripts(&scripts, create_calm_adversary());
    assert_eq!((&snapshot.ending, snapshot.end_time), (&Some(Ending::TimeLimit), 633 * SECOND));
    assert_eq!(
        Vec::from_iter(snapshot.threads.iter().map(|thread| thread.is_deadlocked)),
        [true, true, true, false, false, false]
    );
}

#[test]
fn loop_is_a_wait_only_if_all_its_memory_repeats() {
    for (is_memory_constant, expected_status) in [(true, ThreadStatus::Blocked), (false, ThreadStatus::Computing)] {
        let (mut simulation, mut counter) = (create_simulation(1, create_calm_adversary()), 0);
        while simulation.select_next_thread().is_some() {
            let deadline = loop {
                counter += u64::from(!is_memory_constant);
                simulation.begin_call(&FunctionName::new("poll"), 0);
                let hash_state = |scope| if scope == HashScope::Stack { 7 } else { counter };
                if let Some(deadline) = simulation.record_idle_call(IdleCall::Poll, hash_state) {
                    break deadline;
                }
            };
            simulation.suspend(Wait::Idle, Some(deadline));
        }
        assert_eq!(simulation.take_snapshot().threads[0].status, expected_status);
    }
}
