//! Records the turns of a simulated run as transitions, so that the stepper can replay a failure.

use crate::driver::{
    Envelope, Input,
    stepper::{Action, Channel, Channels, THIEF_LIMIT, TRANSITION_LIMIT, Transition},
};
use crate::guild::{Charter, House, Message, Rank};

pub struct ScheduleRecorder {
    /// `None` if recording is disabled or the run exceeds `THIEF_LIMIT` or `TRANSITION_LIMIT`.
    transitions: Option<Vec<Transition>>,
    /// The ids of the messages in flight, on the lanes that the stepper gives them.
    message_ids: Channels<u64>,
}

impl ScheduleRecorder {
    pub fn new(is_enabled: bool, charter: &Charter) -> Self {
        let transitions = (is_enabled && charter.sizes.thieves <= THIEF_LIMIT).then(Vec::new);
        Self { transitions, message_ids: Channels::new() }
    }

    pub fn is_recording(&self) -> bool {
        self.transitions.is_some()
    }

    #[cold]
    pub fn record_send<M: Message>(&mut self, to: Rank, envelope: Envelope<M>, charter: &Charter) {
        let channel = Channel { to, from: envelope.from, lane: envelope.get_lane(charter) };
        self.message_ids.enqueue_message(channel, envelope.id);
    }

    #[cold]
    pub fn record_turn<M: Message>(&mut self, rank: Rank, input: Input<M>) {
        let Some(transitions) = &mut self.transitions else { return };
        let mut take_channel = |envelope: Envelope<M>| {
            let is_match =
                |&(channel, id): &(Channel, u64)| (channel.to, channel.from, id) == (rank, envelope.from, envelope.id);
            let (channel, _) = self.message_ids.as_slice().iter().copied().find(is_match).expect("it has been sent");
            self.message_ids.remove_head(channel);
            channel
        };
        transitions.push(Transition::from(match input {
            Input::Start => Action::Start(rank),
            Input::Message(envelope) => Action::Deliver(take_channel(envelope)),
            Input::Loss(envelope) => Action::Lose(take_channel(envelope)),
            Input::Timer(timer) => Action::Expire(rank, timer),
            Input::Crash => Action::Crash(rank),
            Input::Stop => Action::Stop(rank),
        }));
        self.transitions.take_if(|transitions| transitions.len() > TRANSITION_LIMIT);
    }

    pub fn record_draw(&mut self, house: House) {
        if let Some(current_transition) = self.transitions.as_mut().and_then(|transitions| transitions.last_mut()) {
            current_transition.draws.push(house);
        }
    }

    pub fn into_transitions(self) -> Option<Vec<Transition>> {
        self.transitions
    }
}
