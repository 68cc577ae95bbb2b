//! Estimates the memory that a document would take as a `Value`, without building it.
//!
//! A file's length says little: a map of one field takes 8 bytes as text, and over 600 in memory.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// A list doubles its room as it grows, so each item may take twice its size.
const ITEM: usize = 2 * size_of::<Value>();
/// A map has room for 11 fields in each of its nodes, and keeps them at least half full.
const MAP_NODE: usize = 11 * (size_of::<String>() + size_of::<Value>()) + ALLOCATION;
const FIELDS_PER_NODE: usize = 6;
/// What the allocator needs for even the shortest text.
const ALLOCATION: usize = 32;

/// A number of bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Footprint(pub usize);

impl Footprint {
    pub(super) fn of(value: &Value) -> usize {
        Self::deserialize(value).unwrap_or_default().0
    }
}

impl<'de> Deserialize<'de> for Footprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0))
    }
}

impl<'de> Visitor<'de> for Footprint {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_none<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(ALLOCATION + text.len()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        // Even a list of one item gets room for four.
        let mut bytes = 2 * ITEM;
        while let Some(Self(item)) = items.next_element()? {
            bytes += ITEM + item;
        }
        Ok(Self(bytes))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let (mut bytes, mut count) = (0, 0_usize);
        while let Some((Self(key), Self(value))) = fields.next_entry()? {
            bytes += key + value;
            count += 1;
        }
        Ok(Self(bytes + count.div_ceil(FIELDS_PER_NODE) * MAP_NODE))
    }
}
