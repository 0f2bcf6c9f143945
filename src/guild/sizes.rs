//! Thief and house identifiers, and the guild's sizes.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

use super::{ScenarioError, SizeField, format_count};

/// A thief's zero-based identifier. Under MPI it is the process's rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)] //
#[derive(Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Rank(pub u32);

impl Rank {
    /// The rank as an index into a list of all thieves.
    pub fn to_index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thief {}", self.0)
    }
}

/// A house's zero-based identifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)] //
#[derive(Serialize, BorshSerialize, BorshDeserialize)]
pub struct House(pub u32);

impl fmt::Display for House {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "house {}", self.0)
    }
}

/// Z, P and D.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    /// Z, the number of thieves.
    pub thieves: u32,
    /// P, the number of desks in the office.
    pub desks: u32,
    /// D, the number of houses.
    pub houses: u32,
}

impl Sizes {
    /// The maximum number of thieves, desks or houses.
    pub const MAX_COUNT: u32 = 100_000_000;

    /// The office's capacity in pairs: ⌊P/2⌋.
    pub fn places(&self) -> u32 {
        self.desks / 2
    }

    /// Iterates over all ranks in ascending order.
    pub fn ranks(&self) -> impl Iterator<Item = Rank> + use<> {
        (0..self.thieves).map(Rank)
    }

    /// Fails if a size is too small for any robbery, or exceeds [`Sizes::MAX_COUNT`].
    pub fn validate(&self) -> Result<(), ScenarioError> {
        for (field, value, min) in [
            (SizeField::Thieves, self.thieves, 2),
            (SizeField::Desks, self.desks, 2),
            (SizeField::Houses, self.houses, 1),
        ] {
            if value < min {
                return Err(ScenarioError::SizeTooSmall { field, value, min });
            }
            if value > Self::MAX_COUNT {
                return Err(ScenarioError::SizeTooLarge { field, value, max: Self::MAX_COUNT });
            }
        }
        Ok(())
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let houses_text = format_count(self.houses.into(), "house", "houses");
        write!(f, "{} thieves, {} desks, {houses_text}", self.thieves, self.desks)
    }
}
