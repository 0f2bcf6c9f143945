//! The constraints on a recorded run: the guild's sizes, named resources, or both.

use indexmap::IndexMap;

use super::{Agreement, House, Nanos, Requirements, Rule, SECOND};

/// An index into [`Constraints::list_all_resources`]: the office, the houses, and then the named resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId(pub u32);

impl ResourceId {
    /// The office: one instance of capacity ⌊P/2⌋.
    pub const OFFICE: Self = Self(0);
    /// The houses: D instances of capacity 1, with the quarantine as their cooldown.
    pub const HOUSES: Self = Self(1);
    const GUILD_RESOURCE_COUNT: u32 = 2;

    /// The id of the resource at `index` in [`Constraints::resources`].
    pub fn from_named_index(index: u32) -> Self {
        Self(Self::GUILD_RESOURCE_COUNT + index)
    }

    /// The index in [`Constraints::resources`]. `None` for the office and the houses.
    pub fn to_named_index(self) -> Option<u32> {
        self.0.checked_sub(Self::GUILD_RESOURCE_COUNT)
    }

    /// Whether this is the office or the houses, which pairs visit.
    pub fn is_guild(self) -> bool {
        self.to_named_index().is_none()
    }

    /// The rule that concurrent visits above the capacity violate.
    pub fn get_exclusion_rule(self) -> Rule {
        match self.to_named_index() {
            Some(index) => Rule::Resource(index),
            None if self == Self::OFFICE => Rule::Office,
            None => Rule::House,
        }
    }
}

/// One instance of a resource. An instance takes no memory until it is visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstanceId {
    /// The instance's resource.
    pub resource: ResourceId,
    /// A house's number, or an index into the trace's named instances. 0 for the office.
    pub index: u32,
}

impl InstanceId {
    /// The office's only instance.
    pub const OFFICE: Self = Self { resource: ResourceId::OFFICE, index: 0 };
}

impl From<House> for InstanceId {
    fn from(house: House) -> Self {
        Self { resource: ResourceId::HOUSES, index: house.0 }
    }
}

/// A resource whose instances each have a limited number of units.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedResource {
    /// The name in reports.
    pub name: String,
    /// The number of units in each instance.
    pub capacity: u32,
    /// The duration for which a unit remains unavailable after a visit's exit.
    pub cooldown: Nanos,
    /// The properties that its visits must have, apart from exclusion.
    pub(crate) requirements: Requirements,
}

impl SharedResource {
    /// The maximum capacity of a named resource, which is also that of one with no stated capacity.
    pub const MAX_CAPACITY: u32 = 100_000;

    fn new(name: &str, capacity: u32, cooldown: Nanos) -> Self {
        Self { name: name.into(), capacity, cooldown, requirements: Requirements::default() }
    }
}

/// The parameters of the guild's office and houses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GuildConstraints {
    /// P.
    pub desk_count: u32,
    /// D.
    pub house_count: u32,
    /// The cooldown of a house after a robbery.
    pub quarantine: Nanos,
}

/// The constraints that the audit checks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints {
    /// If present, the guild's five rules apply.
    pub guild: Option<GuildConstraints>,
    /// The named resources.
    pub resources: Vec<SharedResource>,
    /// The agreements, by name.
    pub(crate) agreements: IndexMap<String, Agreement>,
}

impl Constraints {
    /// Lists the resources in the order of [`ResourceId`]. Without a guild, the first two are never visited.
    pub fn list_all_resources(&self) -> Vec<SharedResource> {
        let guild = self.guild.unwrap_or_default();
        let office = SharedResource::new("the office", guild.desk_count / 2, 0);
        let houses = SharedResource::new("house", 1, guild.quarantine);
        [office, houses].into_iter().chain(self.resources.iter().cloned()).collect()
    }

    /// Lists the names of the guild's five rules, or none without a guild.
    pub(crate) fn list_guild_rule_names(&self) -> Vec<String> {
        let rules = [Rule::Pairing, Rule::Paperwork, Rule::Office, Rule::House, Rule::Quarantine];
        rules.iter().filter(|_| self.guild.is_some()).map(Rule::to_string).collect()
    }

    /// Computes the amount by which a cooldown may appear too short on a shared clock. A program whose timer has a
    /// resolution of one second can wait up to one second less than the cooldown.
    pub fn compute_tolerance(&self, has_second_resolution: bool) -> Nanos {
        let cooldowns =
            self.resources.iter().map(|resource| resource.cooldown).chain(self.guild.map(|guild| guild.quarantine));
        let rounding_error = if has_second_resolution { SECOND } else { 0 };
        rounding_error + cooldowns.filter(|&cooldown| cooldown > 0).min().unwrap_or(0) / 20
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resource_ids_index_office_houses_and_named_resources() {
        let constraints = Constraints {
            guild: Some(GuildConstraints { desk_count: 5, house_count: 100_000_000, quarantine: 7 }),
            resources: vec![SharedResource::new("boat", 3, 9)],
            ..Constraints::default()
        };
        let resources = constraints.list_all_resources();
        let actual = [ResourceId::OFFICE, ResourceId::HOUSES, ResourceId::from_named_index(0)].map(|id| {
            let resource = &resources[id.0 as usize];
            (id.get_exclusion_rule(), resource.capacity, resource.cooldown)
        });
        assert_eq!(actual, [(Rule::Office, 2, 0), (Rule::House, 1, 7), (Rule::Resource(0), 3, 9)]);
    }
}
