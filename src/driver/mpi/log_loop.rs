//! Log handling in a rank's main loop.

use std::io;

use super::{link::Packet, log::Log, world::MpiWorld};
use crate::driver::{RunError, Signals};
use crate::guild::{MILLISECOND, Message, Nanos};

/// Timeout of each log shutdown phase on a failed rank: collecting the last batches, and writing them.
const SHUTDOWN_PHASE_TIMEOUT: Nanos = 100 * MILLISECOND;

impl<M: Message> MpiWorld<'_, M> {
    /// Returns the next packet that is not a log packet.
    #[inline(always)]
    pub fn receive_packet(&mut self) -> Option<Packet<M>> {
        if self.log.is_none() {
            return self.link.receive_packet();
        }
        self.deferred_packets.pop_front().or_else(|| self.receive_with_log())
    }

    /// Polls the log, and blocks while its flow-control window is full.
    #[inline(always)]
    pub fn update_log(&mut self, signals: &Signals) -> Result<(), RunError> {
        let Some(log) = &mut self.log else { return Ok(()) };
        log.poll(self.now, &mut self.link)?;
        if log.is_blocked() {
            self.observers.flush()?;
            let start_time = self.now;
            self.wait_for_log(signals, |log| !log.is_blocked())?;
            // Exclude the blocked time from stall detection.
            self.state_entry_time += self.now - start_time;
        }
        Ok(())
    }

    /// Sends the final batch of a finished rank. Rank 0 blocks until it has written every line.
    pub fn finish_log(&mut self, signals: &Signals) -> Result<(), RunError> {
        self.log.iter_mut().for_each(|log| log.send_final_batch(&mut self.link));
        self.wait_for_log(signals, |log| log.is_complete() != Some(false))
    }

    /// Flushes a failed job's log, with a timeout. All ranks wait, so that the launcher does not kill rank 0 early.
    pub fn abort_log(&mut self) {
        self.log.iter_mut().for_each(|log| log.send_final_batch(&mut self.link));
        for _phase in ["collect", "write"] {
            let deadline = self.read_clock() + SHUTDOWN_PHASE_TIMEOUT;
            // An error here is ignored, so that the job's original error is reported.
            self.serve_log(deadline, |log| log.is_complete() == Some(true)).ok();
            self.log.iter_mut().for_each(Log::release_all_records);
        }
    }

    #[inline(never)]
    fn receive_with_log(&mut self) -> Option<Packet<M>> {
        loop {
            let packet = self.link.receive_packet()?;
            let now = self.read_clock();
            match (&packet, self.log.as_mut()?) {
                (&Packet::Log(packet), log) => log.handle_packet(now, packet, self.link.get_payload()),
                (Packet::Message(envelope), log) => {
                    let send_time = Nanos::from_le_bytes(
                        *self.link.get_payload().first_chunk().expect("the payload must contain the send time"),
                    );
                    log.record_receive(now, envelope.from, send_time);
                    return Some(packet);
                }
                _ => return Some(packet),
            }
        }
    }

    fn wait_for_log(&mut self, signals: &Signals, condition: impl Fn(&Log<'_>) -> bool) -> Result<(), RunError> {
        self.serve_log(Nanos::MAX, |log| condition(log) || signals.check_termination().is_err())?;
        signals.check_termination()
    }

    /// Handles log packets until `is_done` or `deadline`, and queues other packets in `deferred_packets`.
    fn serve_log(&mut self, deadline: Nanos, is_done: impl Fn(&Log<'_>) -> bool) -> io::Result<()> {
        let start_time = self.now;
        while self.log.is_some() && self.read_clock() < deadline {
            while let Some(packet) = self.receive_with_log() {
                self.deferred_packets.push_back(packet);
            }
            self.log.iter_mut().try_for_each(|log| log.poll(self.now, &mut self.link))?;
            if self.log.as_ref().is_some_and(&is_done) {
                break;
            }
            self.sleep_until(deadline, self.now - start_time);
        }
        Ok(())
    }
}
