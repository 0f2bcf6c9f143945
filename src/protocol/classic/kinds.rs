//! Builds the names of `classic`'s message kinds at compile time, because they depend on its house lock.

use std::marker::PhantomData;

use strum::VariantNames;

use crate::guild::HOUSE_LOCK_PREFIX;
use crate::protocol::lock::Lock;

pub const GUILD_KINDS: [&str; 6] = ["request", "confirm", "release", "paired", "papers_done", "robbery_done"];
const MAX_VARIANT_COUNT: usize = 16;
const MAX_NAME_BYTES: usize = 48;

type NameBuffers = [[u8; MAX_NAME_BYTES]; MAX_VARIANT_COUNT];
type NameArray = [&'static str; GUILD_KINDS.len() + MAX_VARIANT_COUNT + 1];

pub struct KindNames<L>(PhantomData<L>);

impl<L: Lock> KindNames<L> {
    const BUFFERS: &'static NameBuffers = &add_prefix(L::Message::VARIANTS);
    const ARRAY: &'static NameArray = &join_names(Self::BUFFERS, L::Message::VARIANTS);
    pub const FAREWELL_INDEX: usize = GUILD_KINDS.len() + L::Message::VARIANTS.len();
    /// The guild's kinds, then the lock's, and then `farewell` if it is used.
    pub const ALL: &'static [&'static str] = Self::ARRAY.split_at(Self::FAREWELL_INDEX + !L::IS_ORIGINAL as usize).0;
}

const fn add_prefix(variants: &[&str]) -> NameBuffers {
    assert!(variants.len() <= MAX_VARIANT_COUNT, "a lock's message may have at most 16 variants");
    let mut buffers = [[0; MAX_NAME_BYTES]; MAX_VARIANT_COUNT];
    let mut index = 0;
    while index < variants.len() {
        let (prefix, suffix) = buffers[index].split_at_mut(HOUSE_LOCK_PREFIX.len());
        assert!(variants[index].len() <= suffix.len(), "the name of a lock's message may have at most 42 bytes");
        prefix.copy_from_slice(HOUSE_LOCK_PREFIX.as_bytes());
        suffix.split_at_mut(variants[index].len()).0.copy_from_slice(variants[index].as_bytes());
        index += 1;
    }
    buffers
}

const fn join_names(buffers: &'static NameBuffers, variants: &[&str]) -> NameArray {
    let mut names: NameArray = ["farewell"; GUILD_KINDS.len() + MAX_VARIANT_COUNT + 1];
    names.split_at_mut(GUILD_KINDS.len()).0.copy_from_slice(&GUILD_KINDS);
    let mut index = 0;
    while index < variants.len() {
        let (bytes, _) = buffers[index].split_at(HOUSE_LOCK_PREFIX.len() + variants[index].len());
        let Ok(name) = str::from_utf8(bytes) else { unreachable!() };
        names[GUILD_KINDS.len() + index] = name;
        index += 1;
    }
    names
}
