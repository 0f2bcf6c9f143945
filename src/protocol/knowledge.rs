//! A protocol-independent snapshot of a thief's local state, as labelled lists for the log and the viewer page.

use std::{collections::BTreeSet, fmt, ops::Range};

use super::Stamp;
use crate::guild::{House, Rank};

/// The category of a list, which determines how it is rendered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Meaning {
    /// A list in no other category.
    Plain,
    /// A queue, head first.
    Queue,
    /// The thieves from which this thief awaits a message.
    Awaits,
    /// The thieves whose requests this thief has deferred.
    Defers,
    /// The tokens, locks and coordinator roles that this thief holds.
    Holds,
    /// The destination of this thief's next request.
    Points,
}

/// An element of a labelled list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    /// A thief.
    Thief(Rank),
    /// A house.
    House(House),
    /// A thief and the house that the entry refers to.
    ThiefForHouse(Rank, House),
    /// A request, identified by its timestamp and its sender's rank.
    Request(Stamp, Rank),
    /// A count.
    Number(u64),
    /// A label and a number, displayed as `label number`.
    Numbered(&'static str, u64),
    /// A static string.
    Word(&'static str),
}

/// One labelled list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnowledgeField<'a> {
    /// The list's label, in lower case.
    pub label: &'static str,
    /// The list's category.
    pub meaning: Meaning,
    /// The list's elements.
    pub items: &'a [Item],
}

/// A snapshot of one thief's local state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Knowledge {
    fields: Vec<(&'static str, Meaning, Range<usize>)>,
    /// The items of all fields, in one reusable buffer that the ranges in `fields` index.
    items: Vec<Item>,
}

impl Knowledge {
    /// Appends a list of `items` under `label`. Every snapshot of a thief should have the same labels, even if a list
    /// is empty.
    pub fn add(&mut self, meaning: Meaning, label: &'static str, items: impl IntoIterator<Item = Item>) {
        let start = self.items.len();
        self.items.extend(items);
        self.fields.push((label, meaning, start..self.items.len()));
    }

    /// Iterates over the lists in insertion order.
    pub(crate) fn fields(&self) -> impl Iterator<Item = KnowledgeField<'_>> {
        self.fields.iter().map(|(label, meaning, range)| KnowledgeField {
            label,
            meaning: *meaning,
            items: &self.items[range.clone()],
        })
    }

    /// Returns the ranks in the [`Meaning::Awaits`] lists.
    pub(super) fn list_awaited_thieves(&self) -> BTreeSet<Rank> {
        let items = self.fields().filter(|field| field.meaning == Meaning::Awaits).flat_map(|field| field.items);
        let get_rank = |item: &Item| match *item {
            Item::Thief(rank) | Item::ThiefForHouse(rank, _) | Item::Request(_, rank) => Some(rank),
            _ => None,
        };
        items.filter_map(get_rank).collect()
    }

    /// Removes all lists and keeps the allocated capacity.
    pub(crate) fn clear(&mut self) {
        self.fields.clear();
        self.items.clear();
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Thief(rank) => write!(f, "{}", rank.0),
            Self::House(house) => write!(f, "{house}"),
            Self::ThiefForHouse(rank, house) => write!(f, "{} ({house})", rank.0),
            Self::Request(stamp, rank) => write!(f, "({},{})", stamp.0, rank.0),
            Self::Number(number) => write!(f, "{number}"),
            Self::Numbered(label, number) => write!(f, "{label} {number}"),
            Self::Word(word) => write!(f, "{word}"),
        }
    }
}

/// Formats each list as `; label [items]`. Omits empty lists, except those with [`Meaning::Queue`].
impl fmt::Display for Knowledge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for KnowledgeField { label, meaning, items } in self.fields() {
            if !items.is_empty() || meaning == Meaning::Queue {
                let items: Vec<String> = items.iter().map(Item::to_string).collect();
                write!(f, "; {label} [{}]", items.join(if meaning == Meaning::Queue { " " } else { ", " }))?;
            }
        }
        Ok(())
    }
}
