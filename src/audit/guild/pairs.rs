//! The pairing and paperwork rules: matches each guild fact to a visit, and checks the order of a pair's visits.

use std::collections::{BTreeMap, VecDeque};

use smallvec::{SmallVec, smallvec};

use crate::audit::{traversal::FactContext, violations::ViolationSet, visits::Visit};
use crate::guild::{EventId, InstanceId, Rank, Rule, Violation};

#[derive(Debug, Default)]
pub struct Pair {
    /// The `paired` event of each partner that has recorded one.
    pub paired_events: SmallVec<[EventId; 2]>,
    /// The indexes of the pair's visits. A pair may persist across several robberies.
    pub visit_indexes: SmallVec<[usize; 2]>,
    /// The first `paired` event with which either partner joined another pair.
    dissolving_event: Option<EventId>,
}

/// A thief's membership in its current pair.
#[derive(Clone, Copy)]
struct Membership {
    paired_event: EventId,
    partner: Rank,
    pair_index: usize,
    /// The thief's current position in `Pair::visit_indexes`. The partner's cursor may be ahead.
    visit_cursor: usize,
}

pub struct PairTracker {
    pairs: Vec<Pair>,
    memberships: Vec<Option<Membership>>,
    /// Keyed by `(offering rank, partner)`: the pairings that the partner has not yet confirmed, oldest first.
    unmatched_offers: BTreeMap<(Rank, Rank), VecDeque<Membership>>,
}

impl PairTracker {
    pub fn new(thief_count: u32) -> Self {
        Self { pairs: Vec::new(), memberships: vec![None; thief_count as usize], unmatched_offers: BTreeMap::new() }
    }

    pub fn into_vec(self) -> Vec<Pair> {
        self.pairs
    }

    pub fn record_pairing(&mut self, partner: Rank, context: FactContext<'_>) {
        let FactContext { event, clock, visits, violations, .. } = context;
        let rank = event.rank;
        if partner == rank {
            violations.add(Rule::Pairing, [event], || format!("{rank} names itself as its partner"));
        }
        if let Some(old_membership) = self.memberships[rank.to_index()] {
            let pair = &mut self.pairs[old_membership.pair_index];
            pair.dissolving_event.get_or_insert(event);
            let last_visit = pair.visit_indexes.last().map(|&visit_index| &visits.list[visit_index]);
            if !last_visit.is_some_and(|visit| visit.instance != InstanceId::OFFICE && visit.is_exit_known(clock)) {
                let last_event = last_visit.and_then(|visit| visit.iter_events().last());
                violations.add(Rule::Pairing, [old_membership.paired_event].into_iter().chain(last_event).chain([event]), || {
                    format!("{rank} pairs with {partner} without having heard that its last pair left its house, so it may be in two pairs at once")
                });
            }
        }
        let mut membership = Membership { paired_event: event, partner, pair_index: self.pairs.len(), visit_cursor: 0 };
        if let Some(offer) = self.take_unmatched_offer(partner, rank) {
            membership.pair_index = offer.pair_index;
        } else {
            self.pairs.push(Pair::default());
            self.unmatched_offers.entry((rank, partner)).or_default().push_back(membership);
        }
        self.pairs[membership.pair_index].paired_events.push(event);
        self.memberships[rank.to_index()] = Some(membership);
    }

    /// Returns the index of the entry's visit: the partner's visit if no exit of it happens before the entry, otherwise
    /// a new visit.
    pub fn match_entry(&mut self, instance: InstanceId, context: &mut FactContext<'_>) -> usize {
        let (event, rank) = (context.event, context.event.rank);
        let (membership, pair) = self.get_or_create_membership(event, context.violations);
        let can_join = |visit: &Visit| {
            let is_new_to_rank = visit.iter_events().all(|event| event.rank != rank);
            visit.instance == instance && is_new_to_rank && !visit.is_exit_known(context.clock)
        };
        while pair
            .visit_indexes
            .get(membership.visit_cursor)
            .is_some_and(|&visit_index| !can_join(&context.visits.list[visit_index]))
        {
            membership.visit_cursor += 1;
        }
        if membership.visit_cursor == pair.visit_indexes.len() {
            if let Some(dissolving_event) = pair.dissolving_event {
                context.violations.add(Rule::Pairing, [dissolving_event, event], || {
                    format!(
                        "{rank} enters {} for a pair that {} has left for another",
                        context.trace.format_instance(instance),
                        dissolving_event.rank
                    )
                });
            }
            let visitors =
                if membership.partner == rank { smallvec![rank] } else { smallvec![rank, membership.partner] };
            pair.visit_indexes.push(context.visits.add_visit(instance, visitors));
        }
        let previous_visit_index = membership.visit_cursor.checked_sub(1).map(|cursor| pair.visit_indexes[cursor]);
        check_entry(previous_visit_index, instance, context);
        check_partner_not_ahead(pair, membership.visit_cursor, context);
        pair.visit_indexes[membership.visit_cursor]
    }

    /// Returns the index of the exit's visit: the pair's latest visit to `instance` whose entry happens before the exit.
    pub fn match_exit(&mut self, instance: InstanceId, context: &mut FactContext<'_>) -> Option<usize> {
        let (event, rank) = (context.event, context.event.rank);
        let (membership, pair) = self.get_or_create_membership(event, context.violations);
        let mut exited_cursor = None;
        for cursor in membership.visit_cursor..pair.visit_indexes.len() {
            let visit = &context.visits.list[pair.visit_indexes[cursor]];
            if !visit.is_entry_known(context.clock) {
                break;
            }
            membership.visit_cursor = cursor;
            if visit.instance == instance && visit.exits.iter().all(|exit| exit.event.rank != rank) {
                exited_cursor = Some(cursor);
            }
        }
        let Some(cursor) = exited_cursor else {
            let rule = if instance == InstanceId::OFFICE { Rule::Paperwork } else { Rule::House };
            context.violations.add(rule, [event], || {
                format!("{rank} leaves {}, but its pair had not entered it", context.trace.format_instance(instance))
            });
            return None;
        };
        check_partner_not_ahead(pair, cursor, context);
        Some(pair.visit_indexes[cursor])
    }

    /// Records a pairing violation if a thief's partner finished without a matching `paired` event.
    pub fn check_unmatched_offers(&self, has_finished: impl Fn(Rank) -> bool, violations: &mut ViolationSet) {
        for (&(rank, partner), offers) in &self.unmatched_offers {
            if has_finished(partner) {
                let description =
                    format!("{rank} takes {partner} as its partner, but {partner} finishes without agreeing");
                let events = vec![offers[0].paired_event];
                return violations
                    .insert(Violation { events, ..Violation::new(Rule::Pairing, [rank, partner], description) });
            }
        }
    }

    /// Returns the membership and pair of `event.rank`. For an unpaired thief, records a pairing violation and creates
    /// a single-member pair.
    fn get_or_create_membership(
        &mut self,
        event: EventId,
        violations: &mut ViolationSet,
    ) -> (&mut Membership, &mut Pair) {
        let rank = event.rank;
        let membership = self.memberships[rank.to_index()].get_or_insert_with(|| {
            violations.add(Rule::Pairing, [event], || format!("{rank} acts for a pair, but has no partner"));
            self.pairs.push(Pair::default());
            Membership { paired_event: event, partner: rank, pair_index: self.pairs.len() - 1, visit_cursor: 0 }
        });
        let pair = &mut self.pairs[membership.pair_index];
        (membership, pair)
    }

    fn take_unmatched_offer(&mut self, offering_rank: Rank, offered_partner: Rank) -> Option<Membership> {
        let offers = self.unmatched_offers.get_mut(&(offering_rank, offered_partner))?;
        let oldest_offer = offers.pop_front();
        if offers.is_empty() {
            self.unmatched_offers.remove(&(offering_rank, offered_partner));
        }
        oldest_offer
    }
}

/// Checks the paperwork rule at an entry: a pair's visits are sequential, and each house visit follows an office visit.
fn check_entry(previous_visit_index: Option<usize>, instance: InstanceId, context: &mut FactContext<'_>) {
    let (event, rank, clock) = (context.event, context.event.rank, context.clock);
    let previous_visit = previous_visit_index.map(|visit_index| &context.visits.list[visit_index]);
    let is_fully_known =
        |visit: &Visit| !visit.exits.is_empty() && visit.iter_events().all(|event| clock.includes_event(event));
    let reason = match (previous_visit, instance) {
        (None, InstanceId::OFFICE) => return,
        (None, _) => ", but no office_leave of its pair comes before that, so it may rob without papers",
        (Some(visit), _) if visit.instance == InstanceId::OFFICE && is_fully_known(visit) => return,
        (Some(visit), _) if visit.instance == InstanceId::OFFICE => {
            " without having heard that its pair left the office"
        }
        (Some(visit), InstanceId::OFFICE) if visit.is_exit_known(clock) => return,
        (Some(_), InstanceId::OFFICE) => " without having heard that its pair left its house",
        (Some(_), _) => " for a second robbery on the same papers",
    };
    let events = previous_visit.into_iter().flat_map(Visit::iter_events).chain([event]);
    context
        .violations
        .add(Rule::Paperwork, events, || format!("{rank} enters {}{reason}", context.trace.format_instance(instance)));
}

/// Records a paperwork violation if the visit at `cursor` is an office visit and the partner has begun the next visit.
/// The office visit ends only when both have exited, and the current fact cannot happen before that entry.
fn check_partner_not_ahead(pair: &Pair, cursor: usize, context: &mut FactContext<'_>) {
    let Some(&next_visit_index) = pair.visit_indexes.get(cursor + 1) else { return };
    if context.visits.list[pair.visit_indexes[cursor]].instance == InstanceId::OFFICE {
        let next_visit = &context.visits.list[next_visit_index];
        context.violations.add(Rule::Paperwork, [context.event, next_visit.get_first_entry()], || {
            format!(
                "{} enters {} while {} may still be in the office",
                next_visit.get_first_entry().rank,
                context.trace.format_instance(next_visit.instance),
                context.event.rank
            )
        });
    }
}
