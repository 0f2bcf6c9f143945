//! Compares the simulator's message throughput with that of the `simcore` crate.
//!
//! gildia runs the complete `classic` protocol, with its monitor and statistics. The simcore model only delivers
//! messages: a node broadcasts a request, every other node confirms, and the node repeats the request after a delay.
//! The delays stagger the requests as in the guild, so both event queues have the same length. The model's channels
//! need not be FIFO.

use std::{cell::RefCell, rc::Rc};

use gildia::driver::{Observers, Signals, sim};
use gildia::guild::Scenario;
use gildia::protocol::classic::Classic;
use serde::Serialize;
use simcore::{Event, EventHandler, Simulation, SimulationContext, cast};

use crate::measure::{measure_medians, measure_seconds, print_table_header};

const MESSAGE_COUNT: u32 = 20_000_000;

#[derive(Clone, Serialize)]
struct Request {}
#[derive(Clone, Serialize)]
struct Confirm {}
#[derive(Clone, Serialize)]
struct Wake {}

struct Node {
    context: SimulationContext,
    node_count: u32,
    pending_confirm_count: u32,
    remaining_rounds: u32,
}

impl Node {
    fn sample_latency(&self) -> f64 {
        self.context.gen_range(50e-6..150e-6)
    }
}

impl EventHandler for Node {
    fn on(&mut self, event: Event) {
        cast!(match event.data {
            Wake {} => {
                (self.pending_confirm_count, self.remaining_rounds) = (self.node_count - 1, self.remaining_rounds - 1);
                for node_id in (0..self.node_count).filter(|&node_id| node_id != self.context.id()) {
                    self.context.emit(Request {}, node_id, self.sample_latency());
                }
            }
            Request {} => {
                self.context.emit(Confirm {}, event.src, self.sample_latency());
            }
            Confirm {} => {
                self.pending_confirm_count -= 1;
                if self.pending_confirm_count == 0 && self.remaining_rounds > 0 {
                    self.context.emit_self(Wake {}, 1.0);
                }
            }
        })
    }
}

fn measure_simcore_rate(node_count: u32) -> f64 {
    let round_count = MESSAGE_COUNT / (2 * node_count * (node_count - 1));
    let mut simulation = Simulation::new(1);
    for node_id in 0..node_count {
        let context = simulation.create_context(node_id.to_string());
        // Both nodes of a pair send their requests at the same time.
        context.emit_self(Wake {}, f64::from(node_id / 2 * 2) / f64::from(node_count));
        simulation.add_handler(
            node_id.to_string(),
            Rc::new(RefCell::new(Node {
                context,
                node_count,
                pending_confirm_count: 0,
                remaining_rounds: round_count,
            })),
        );
    }
    f64::from(round_count * 2 * node_count * (node_count - 1)) / measure_seconds(|| simulation.step_until_no_events())
}

fn measure_gildia_rate(thief_count: u32) -> f64 {
    let mut scenario = Scenario::default();
    (scenario.charter.sizes.thieves, scenario.charter.robberies) =
        (thief_count, Some((MESSAGE_COUNT / (7 * thief_count)).into()));
    let mut message_count = 0;
    let seconds = measure_seconds(|| {
        message_count =
            sim::run::<Classic>(&scenario, Observers::default(), &Signals::default()).unwrap().summary.messages
    });
    message_count as f64 / seconds
}

pub fn compare_with_simcore() {
    print_table_header("Millions of simulated messages per second", "Z | simcore | gildia | ratio");
    for thief_count in [10, 64, 256] {
        let [simcore_rate, gildia_rate, ratio] = measure_medians(|| {
            let (simcore_rate, gildia_rate) = (measure_simcore_rate(thief_count), measure_gildia_rate(thief_count));
            [simcore_rate / 1e6, gildia_rate / 1e6, gildia_rate / simcore_rate]
        });
        println!("| {thief_count} | {simcore_rate:.1} | {gildia_rate:.1} | {ratio:.1}x |");
    }
}
