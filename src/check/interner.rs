//! Value interning, so that a state refers to each component by a 4-byte id.

use std::{hash::Hash, ops::Index};

use indexmap::IndexSet;

/// The index of a value in its [`Interner`].
pub type Id = u32;

/// An append-only set that assigns consecutive ids to distinct values.
pub struct Interner<V>(IndexSet<V, foldhash::fast::FixedState>);

impl<V: Eq + Hash> Interner<V> {
    pub fn new() -> Self {
        Self(IndexSet::default())
    }

    /// Returns the id of `value`, inserting it if it is new.
    pub fn intern(&mut self, value: V) -> Id {
        let (index, _) = self.0.insert_full(value);
        Id::try_from(index).expect("the interned value count must fit in u32")
    }

    pub fn iter(&self) -> impl Iterator<Item = &V> {
        self.0.iter()
    }
}

impl<V> Index<Id> for Interner<V> {
    type Output = V;

    fn index(&self, id: Id) -> &V {
        &self.0[id as usize]
    }
}
