//! An online safety monitor for the five rules, for drivers that observe all facts in one total order.

use std::collections::BTreeMap;

use crate::guild::{
    Fact, House, Nanos, Rank, Rule, Sizes, Violation, format_measured_time, format_thief_list, format_time,
};

/// Tracks pairs, office occupancy and house status. Depends only on facts, and is independent of the protocol.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Monitor {
    office_capacity: u32,
    house_count: u32,
    quarantine_duration: Nanos,
    thief_states: Vec<ThiefState>,
    office_pair_count: u32,
    house_statuses: BTreeMap<(House, Rank), HouseStatus>,
    robbery_count: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct ThiefState {
    /// The thief that this thief declared as its partner, or that declared this thief. Reset when their robbery ends.
    partner: Option<Rank>,
    has_declared_partner: bool,
    is_in_office: bool,
    has_completed_paperwork: bool,
    awaited_house: Option<House>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum HouseStatus {
    Occupied,
    QuarantinedSince(Nanos),
}

impl Monitor {
    /// Creates a monitor in the initial state: no pairs, an empty office and all houses open.
    pub fn new(sizes: &Sizes, quarantine_duration: Nanos) -> Self {
        Self {
            office_capacity: sizes.places(),
            house_count: sizes.houses,
            quarantine_duration,
            thief_states: vec![ThiefState::default(); sizes.thieves as usize],
            office_pair_count: 0,
            house_statuses: BTreeMap::new(),
            robbery_count: 0,
        }
    }

    /// Applies `fact`, recorded by `rank` at `time`, and calls `report_violation` for each rule that it violates. The
    /// monitor remains usable after a violation.
    pub fn observe_fact(&mut self, rank: Rank, time: Nanos, fact: Fact, mut report_violation: impl FnMut(Violation)) {
        let mut report_if_violated =
            |result: CheckResult| result.unwrap_or_else(|violation| report_violation(*violation));
        match fact {
            Fact::Paired { partner } => report_if_violated(self.record_pairing(rank, partner)),
            Fact::OfficeEnter => {
                report_if_violated(self.check_paired(rank, "enters the office"));
                report_if_violated(self.enter_office(rank));
            }
            Fact::OfficeLeave => report_if_violated(self.leave_office(rank)),
            Fact::Assigned { house } => self.thief_states[rank.to_index()].awaited_house = Some(house),
            Fact::HouseEnter { house } => {
                if house.0 >= self.house_count {
                    report_if_violated(create_violation(
                        Rule::House,
                        [rank],
                        format!("{rank} enters {house}, and there is no such house"),
                    ));
                }
                report_if_violated(self.check_paired(rank, "robs"));
                report_if_violated(self.consume_paperwork(rank, house));
                for (holder, status) in self.list_holders(house) {
                    report_if_violated(create_entry_violation(rank, house, holder, status));
                }
                self.thief_states[rank.to_index()].awaited_house = None;
                self.house_statuses.insert((house, rank), HouseStatus::Occupied);
            }
            Fact::HouseLeave { house } => report_if_violated(self.leave_house(rank, house, time)),
            Fact::HouseReopen { house } => report_if_violated(self.reopen_house(rank, house, time)),
            Fact::Rests | Fact::Drew { .. } | Fact::Joined | Fact::Retired => {}
        }
    }

    /// Returns the number of completed robberies.
    pub fn robbery_count(&self) -> u64 {
        self.robbery_count
    }

    /// Returns the number of pairs currently in the office.
    pub fn office_pair_count(&self) -> u32 {
        self.office_pair_count
    }

    /// Whether a burglar is waiting for a house that is occupied or in quarantine.
    pub fn has_contested_house(&self) -> bool {
        self.thief_states
            .iter()
            .filter_map(|state| state.awaited_house)
            .any(|house| self.list_holders(house).next().is_some())
    }

    fn list_holders(&self, house: House) -> impl Iterator<Item = (Rank, HouseStatus)> {
        self.house_statuses
            .range((house, Rank(0))..=(house, Rank(u32::MAX)))
            .map(|(&(_, rank), &status)| (rank, status))
    }

    fn update_pair(&mut self, rank: Rank, update: impl Fn(&mut ThiefState)) {
        let partner = self.thief_states[rank.to_index()].partner;
        for pair_rank in partner.into_iter().chain([rank]) {
            update(&mut self.thief_states[pair_rank.to_index()]);
        }
    }

    fn record_pairing(&mut self, rank: Rank, partner: Rank) -> CheckResult {
        if partner == rank || partner.to_index() >= self.thief_states.len() {
            return create_violation(
                Rule::Pairing,
                [rank],
                format!("{rank} pairs with {partner}, which is no other thief"),
            );
        }
        let (own_state, partner_state) = (self.thief_states[rank.to_index()], self.thief_states[partner.to_index()]);
        self.thief_states[rank.to_index()] =
            ThiefState { partner: Some(partner), has_declared_partner: true, ..own_state };
        self.thief_states[partner.to_index()].partner.get_or_insert(rank);
        match (own_state.partner, partner_state.partner) {
            (Some(existing_partner), _) if existing_partner != partner || own_state.has_declared_partner => {
                let description =
                    format!("{rank} pairs with {partner}, but is already in a pair with {existing_partner}");
                create_violation(Rule::Pairing, [rank, partner, existing_partner], description)
            }
            (_, Some(existing_partner)) if existing_partner != rank => {
                let description =
                    format!("{rank} pairs with {partner}, who is already in a pair with {existing_partner}");
                create_violation(Rule::Pairing, [rank, partner, existing_partner], description)
            }
            _ => Ok(()),
        }
    }

    /// Returns the partner that `rank` declared in its own [`Fact::Paired`].
    fn get_declared_partner(&self, rank: Rank) -> Option<Rank> {
        let state = &self.thief_states[rank.to_index()];
        if state.has_declared_partner { state.partner } else { None }
    }

    fn check_paired(&self, rank: Rank, action: &str) -> CheckResult {
        match self.get_declared_partner(rank) {
            Some(partner) if self.get_declared_partner(partner) == Some(rank) => Ok(()),
            _ => create_violation(Rule::Pairing, [rank], format!("{rank} {action} without a partner that agrees")),
        }
    }

    fn enter_office(&mut self, rank: Rank) -> CheckResult {
        self.thief_states[rank.to_index()].is_in_office = true;
        self.office_pair_count += 1;
        if self.office_pair_count <= self.office_capacity {
            return Ok(());
        }
        let ranks = (0..self.thief_states.len() as u32).map(Rank);
        let occupants: Vec<Rank> = ranks.filter(|rank| self.thief_states[rank.to_index()].is_in_office).collect();
        let (occupants_text, office_capacity) = (format_thief_list(occupants.clone()), self.office_capacity);
        let description =
            format!("the pairs of {occupants_text} are in the office at once, and it has room for {office_capacity}");
        create_violation(Rule::Office, occupants, description)
    }

    fn leave_office(&mut self, rank: Rank) -> CheckResult {
        if !self.thief_states[rank.to_index()].is_in_office {
            return create_violation(Rule::Paperwork, [rank], format!("{rank} leaves an office that it never entered"));
        }
        self.thief_states[rank.to_index()].is_in_office = false;
        self.office_pair_count -= 1;
        self.update_pair(rank, |state| state.has_completed_paperwork = true);
        Ok(())
    }

    fn consume_paperwork(&mut self, rank: Rank, house: House) -> CheckResult {
        if !self.thief_states[rank.to_index()].has_completed_paperwork {
            let description = format!("{rank} enters {house} before its pair has done the paperwork");
            return create_violation(Rule::Paperwork, [rank], description);
        }
        self.update_pair(rank, |state| state.has_completed_paperwork = false);
        Ok(())
    }

    fn leave_house(&mut self, rank: Rank, house: House, time: Nanos) -> CheckResult {
        if self.house_statuses.insert((house, rank), HouseStatus::QuarantinedSince(time)) != Some(HouseStatus::Occupied)
        {
            return create_violation(Rule::House, [rank], format!("{rank} leaves {house}, which it had not entered"));
        }
        self.update_pair(rank, |state| {
            *state = ThiefState { is_in_office: state.is_in_office, ..ThiefState::default() }
        });
        self.robbery_count += 1;
        Ok(())
    }

    fn reopen_house(&mut self, rank: Rank, house: House, time: Nanos) -> CheckResult {
        let description = match self.house_statuses.remove(&(house, rank)) {
            Some(HouseStatus::QuarantinedSince(start_time)) if time - start_time >= self.quarantine_duration => {
                return Ok(());
            }
            Some(HouseStatus::QuarantinedSince(start_time)) if time == start_time => {
                format!("{rank} reopens {house} with no quarantine")
            }
            Some(HouseStatus::QuarantinedSince(start_time)) => {
                let (elapsed, required) =
                    (format_measured_time(time - start_time), format_time(self.quarantine_duration));
                format!("{rank} reopens {house} after {elapsed} of a quarantine of {required}")
            }
            _ => format!("{rank} reopens {house}, which it had not closed"),
        };
        create_violation(Rule::Quarantine, [rank], description)
    }
}

type CheckResult = Result<(), Box<Violation>>;

#[cold]
fn create_violation(rule: Rule, thieves: impl IntoIterator<Item = Rank>, description: String) -> CheckResult {
    Err(Violation::new(rule, thieves, description).into())
}

/// Returns the violation for `rank` entering `house` while `holder` occupies it or has it in quarantine.
fn create_entry_violation(rank: Rank, house: House, holder: Rank, status: HouseStatus) -> CheckResult {
    match status {
        HouseStatus::Occupied => {
            create_violation(Rule::House, [rank, holder], format!("{rank} enters {house} while {holder} is inside"))
        }
        HouseStatus::QuarantinedSince(_) => create_violation(
            Rule::Quarantine,
            [rank, holder],
            format!("{rank} enters {house} before {holder} reopens it"),
        ),
    }
}
