//! Runs one [`Lock`] for each house, and connects it to the thief's effects.

use std::collections::{BTreeMap, VecDeque, btree_map::Entry};

use super::Message;
use crate::guild::{Charter, Fault, House, Nanos, Rank};
use crate::protocol::lock::{Context, Lock, Site, Status};
use crate::protocol::{Effects, Impossible, Stamp};

/// A lock that sends itself more messages in one turn is in an infinite loop.
const MAX_LOCAL_MESSAGES: usize = 10_000;
/// A snapshot lists the locks of so many houses, and those that the thief has claimed. A thief may store millions.
const MAX_REPORTED_HOUSES: u32 = 64;

/// One thief's state of every house lock.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HouseLocks<L> {
    own_rank: Rank,
    /// A house without an entry has its initial state.
    entries: BTreeMap<House, LockEntry<L>>,
    /// The house whose request has not been granted yet.
    awaited_house: Option<House>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct LockEntry<L> {
    lock: L,
    /// True from the request to the release.
    is_claimed: bool,
}

impl<L: Lock> LockEntry<L> {
    #[inline(always)]
    fn is_initial(&self) -> bool {
        !self.is_claimed && self.lock.is_initial()
    }
}

impl<L: Lock> HouseLocks<L> {
    pub fn new(own_rank: Rank) -> Self {
        Self { own_rank, entries: BTreeMap::new(), awaited_house: None }
    }

    /// Whether this thief has requested or holds the lock of `house`.
    pub fn is_claimed(&self, house: House) -> bool {
        self.entries.get(&house).is_some_and(|entry| entry.is_claimed)
    }

    pub fn is_waiting(&self) -> bool {
        self.awaited_house.is_some()
    }

    pub fn request(&mut self, house: House, stamp: Stamp, effects: &mut impl Effects<Message<L>>) {
        self.awaited_house = Some(house);
        self.update_lock(house, effects, |entry, context| {
            entry.is_claimed = true;
            entry.lock.request(stamp, context);
        });
    }

    /// Releases the lock of `house`, unless [`HouseLocks::release_all`] has.
    pub fn release(&mut self, house: House, effects: &mut impl Effects<Message<L>>) {
        self.update_lock(house, effects, |entry, context| {
            if std::mem::take(&mut entry.is_claimed) {
                entry.lock.release(context);
            }
        });
    }

    pub fn release_all(&mut self, effects: &mut impl Effects<Message<L>>) {
        for house in self.list_held_houses().collect::<Vec<_>>() {
            self.release(house, effects);
        }
    }

    #[inline(always)]
    pub fn receive(
        &mut self,
        house: House,
        from: Rank,
        message: L::Message,
        effects: &mut impl Effects<Message<L>>,
    ) -> Result<(), Impossible> {
        self.update_lock(
            house,
            effects,
            #[inline(always)]
            |entry, context| entry.lock.receive(from, message, context),
        )
    }

    pub fn handle_timeout(&mut self, house: House, effects: &mut impl Effects<Message<L>>) {
        self.update_lock(house, effects, |entry, context| entry.lock.handle_timeout(context));
    }

    pub fn commutes(&self, house: House, message: &L::Message, may_request: bool, charter: &Charter) -> bool {
        match self.entries.get(&house) {
            Some(entry) => entry.lock.commutes(message, may_request),
            None => L::new(self.get_site(house, charter)).commutes(message, may_request),
        }
    }

    pub fn list_held_houses(&self) -> impl Iterator<Item = House> {
        let claimed_houses = self.entries.iter().filter(|(_, entry)| entry.is_claimed).map(|(&house, _)| house);
        claimed_houses.filter(|&house| Some(house) != self.awaited_house)
    }

    pub fn get_status(&self, house: House, charter: &Charter) -> Status {
        match self.entries.get(&house) {
            Some(entry) => entry.lock.get_status(),
            None => L::new(self.get_site(house, charter)).get_status(),
        }
    }

    /// Lists the houses of a snapshot. It includes unused ones, because their tokens are somewhere too.
    pub fn list_reported_houses(&self, charter: &Charter) -> impl Iterator<Item = House> {
        let first_count = if L::IS_ORIGINAL { 0 } else { charter.sizes.houses.min(MAX_REPORTED_HOUSES) };
        let later_houses = self.entries.range(House(first_count)..).filter(|(_, entry)| entry.is_claimed);
        (0..first_count).map(House).chain(later_houses.map(|(&house, _)| house))
    }

    #[inline(always)]
    fn get_site(&self, house: House, charter: &Charter) -> Site {
        let rank_count = charter.sizes.thieves;
        Site { rank: self.own_rank, rank_count, first_owner: Rank(house.0 % rank_count) }
    }

    /// Calls `operation` on the lock of `house`, and then delivers the messages that the lock has sent to its own rank.
    #[inline(always)]
    fn update_lock<E: Effects<Message<L>>, R>(
        &mut self,
        house: House,
        effects: &mut E,
        operation: impl FnOnce(&mut LockEntry<L>, &mut HouseContext<'_, E, L>) -> R,
    ) -> R {
        let site = self.get_site(house, effects.charter());
        let mut context = HouseContext { house, site, effects, local_messages: VecDeque::new() };
        let (mut slot, mut new_entry) = (self.entries.entry(house), None);
        let entry = match &mut slot {
            Entry::Occupied(slot) => slot.get_mut(),
            Entry::Vacant(_) => new_entry.insert(LockEntry { lock: L::new(site), is_claimed: false }),
        };
        let result = operation(entry, &mut context);
        if !context.local_messages.is_empty() {
            context.deliver_local_messages(&mut entry.lock);
        }
        if self.awaited_house == Some(house) && entry.lock.is_held() {
            self.awaited_house = None;
        }
        let is_initial = entry.is_initial();
        match (slot, new_entry) {
            (Entry::Occupied(slot), _) if is_initial => drop(slot.remove()),
            (Entry::Vacant(slot), Some(entry)) if !is_initial => drop(slot.insert(entry)),
            _ => {}
        }
        result
    }
}

struct HouseContext<'a, E, L: Lock> {
    house: House,
    site: Site,
    effects: &'a mut E,
    local_messages: VecDeque<L::Message>,
}

impl<E: Effects<Message<L>>, L: Lock> HouseContext<'_, E, L> {
    fn deliver_local_messages(&mut self, lock: &mut L) {
        let rank = self.site.rank;
        for _ in 0..MAX_LOCAL_MESSAGES {
            let Some(message) = self.local_messages.pop_front() else { return };
            let is_valid = lock.receive(rank, message.clone(), self).is_ok();
            assert!(
                is_valid || self.effects.charter().drops_impossible_messages(),
                "{rank} rejects its own {message:?}"
            );
        }
        panic!("the lock of {} sends {rank} itself {MAX_LOCAL_MESSAGES} messages in one turn", self.house);
    }
}

impl<E: Effects<Message<L>>, L: Lock> Context<L::Message> for HouseContext<'_, E, L> {
    fn get_site(&self) -> Site {
        self.site
    }

    #[inline(always)]
    fn send(&mut self, to: Rank, message: L::Message) {
        if to == self.site.rank {
            self.local_messages.push_back(message);
        } else {
            self.effects.send(to, Message::House { house: self.house, message });
        }
    }

    fn broadcast(&mut self, message: L::Message) {
        self.effects.broadcast(Message::House { house: self.house, message });
    }

    fn defer(&mut self, requester: Rank) {
        self.effects.defer(requester, &self.house);
    }

    fn start_timeout(&mut self, duration: Nanos) {
        self.effects.start_timeout(self.house.0, duration);
    }

    fn has_fault(&self, fault: Fault) -> bool {
        self.effects.charter().has_fault(fault)
    }
}
